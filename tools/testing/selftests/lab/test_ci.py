# SPDX-License-Identifier: GPL-2.0-only
"""What a CI job calls, with and without the right to load modules."""
import os
import re
import signal
import textwrap

import pytest

from harness import TOP, Failure
from harness.host import Kernel, host_run, suite_version
from harness.qemu import Hardware
from harness.session import booted

from .debian_root import chroot, fresh_root, use_the_hosts_mirror

PINGPONG = """ibv_rc_pingpong -e -n 20 -d "$RXE_DEVICE" -g "$RXE_GID_INDEX" >/dev/null &
until ibv_rc_pingpong -e -n 20 -d "$RXE_DEVICE" -g "$RXE_GID_INDEX" localhost; do :; done
cat /sys/module/rdma_rxe/version"""


def check_pingpong(out):
    assert "20 iters in" in out and f"\n{suite_version()}\n" in out, out


@pytest.mark.on_request
def test_action(log):
    """In a bare root with the cloud kernel. The build runs outside the emulator."""
    kernel = Kernel.named("cloud")
    with fresh_root("bare-root", "bookworm") as root:
        use_the_hosts_mirror(root)
        chroot(root, "apt-get -qq update; apt-get -qqy --no-install-recommends install "
                     f"linux-image-{kernel.release}", network=True)
        out = chroot(root, "env -i HOME=/root PATH=/usr/bin /root/rxe-suite/scripts/ci-setup.sh "
                           f"--build {kernel.release}", network=True)
        assert f"linux-headers-{kernel.release}" in out and "Building rdma_rxe" in out, out
        module, = (root / "root").rglob("*.ko")
        chroot(root, "rm /usr/bin/*gcc*; mv /root/.cache /tmp/runner")

        steps = re.findall(r"run: \|\n((?: {8}.*\n)+)", (TOP / "action.yml").read_text())
        runner = "export GITHUB_ACTION_PATH=/root/rxe-suite RUNNER_TEMP=/tmp/runner " \
                 "GITHUB_ENV=/run/env GITHUB_OUTPUT=/run/output GITHUB_PATH=/run/path\n"
        with booted(Hardware(kernel, root=root), log, plain=True) as guest:
            for step in 2 * steps:
                assert "Building" not in guest.run(runner + textwrap.dedent(step)).err
            assert guest.read("/run/output") == 2 * (
                f"key={module.parent.name}\nRXE_DEVICE=rxe0\nRXE_GID_INDEX=1\n"
                "RXE_ADDRESS=192.0.2.1\n")
            check_pingpong(guest.run(f"ip link set lo up; set -a; . /run/env\n{PINGPONG}").out)
            wrong = guest.run(["/root/rxe-suite/scripts/ci-setup.sh", "--nope"], check=False)
            assert wrong.status and "usage" in wrong.err and not wrong.out, wrong
            guest.check_kernel_log()


def as_user(root, script):
    return host_run("unshare", "--mount", "sh", "-ec",
                    'mount -t proc proc "$0/proc"; exec chroot --userspec=1000:1000 "$0" '
                    'env -i -C /home/user HOME=/home/user PATH=/usr/bin bash -ec "$1"',
                    root, script)


def refusal(root, script):
    try:
        raise AssertionError(as_user(root, script))
    except Failure as failure:
        return str(failure)


def use_as_user(log, root):
    (root / "home/user/job").write_text(PINGPONG + " | tee result")
    check_pingpong(as_user(root, "rxe-suite/scripts/rxe run -- sh job"))
    assert os.stat(root / "home/user/result").st_uid == 1000
    log(out := as_user(root, "make -C rxe-suite demo"))
    assert "Every step worked" in out


@pytest.mark.on_request
@pytest.mark.parametrize("suite", ["bookworm", "trixie", "other"])
def test_ordinary_user(log, suite):
    """rxe run and make demo. The other distribution is Debian 13 by another name."""
    with fresh_root("bare-root", suite.replace("other", "trixie")) as root:
        use_the_hosts_mirror(root)
        chroot(root, "echo user::1000:1000::/home/user: >>/etc/passwd; mkdir /home/user; "
                     "cp -r /root/rxe-suite /home/user; chown -R 1000:1000 /home/user")
        assert "have root run: apt-get install " in \
            refusal(root, "rxe-suite/scripts/setup.sh base")
        chroot(root, "/root/rxe-suite/scripts/setup.sh base", network=True)
        if suite == "other":
            chroot(root, "apt-get -qqy --no-install-recommends install linux-{image,headers}-amd64;"
                         "rm /usr/bin/apt*; echo ID=other >/etc/os-release; "
                         "mv /usr/bin/{fio,cpio} /root", network=True)
            assert "install these programs first: cpio fio\n" in \
                refusal(root, "make -C rxe-suite demo")
            chroot(root, "mv /root/{fio,cpio} /usr/bin")
        use_as_user(log, root)


@pytest.mark.kernel("stock")
def test_check_input(guest):
    """The action's last step passes, fails for a finding, and explains a hang."""
    guest.host()
    step = re.search(r"run: (exec .*)", (TOP / "action.yml").read_text())[1]
    # Compiling the checker takes minutes under emulation.
    cache = host_run("python3", "-c", "from rxe_suite.rxe.check_library import library; "
                     "print(library().parent)", cwd=TOP / "scripts").strip()

    def start(command, seconds=""):
        return guest.start(["env", f"GITHUB_ACTION_PATH={TOP}", "GITHUB_STEP_SUMMARY=summary",
                            f"RXE_SUITE_CACHE={cache}", f"CHECK={command}", f"TIMEOUT={seconds}",
                            "bash", "-c", step])

    assert "| The command has ended with status 0." in start("buggy messages").wait().out
    result = start("buggy reused_buffer").wait(check=False)
    assert result.status == 66 and "send_buffer_changed" in result.err, result
    assert start("sleep inf", 1).wait(check=False).status == 124

    hung = start("sleep inf | buggy not_armed")
    hung.wait_for("^done")
    hung.kill(signal.SIGTERM)
    result = hung.wait(check=False)
    assert result.status == 143 and "which was not armed" in result.out, result
    summary = guest.read("/run/work/summary")
    assert summary.count("### rxe check") == 4 and "which was not armed" in summary, summary
    result = start("true").wait(check=False)
    assert result.status == 1 and "takes the command to run" in result.err, result
