# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark between two hosts, which are guests here. The client's guest runs make."""
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import TOP, build, wait_until
from harness.host import host_run, suite_version

MODULE = "/sys/module/rdma_rxe"
# The server is entered as root, and the client as a user of sudo.
HOSTS = "192.0.2.1 bench@192.0.2.2"
SET_UP = """
install -D "$1" "/lib/modules/$(uname -r)/updates/rdma_rxe.ko"
install -D "$2" "/lib/modules/$(uname -r)/kernel/drivers/infiniband/sw/rxe/rdma_rxe.ko"
mkdir -p /root/.ssh /run/bench/.ssh /etc/dropbear
mount -t tmpfs -o mode=700 none /root/.ssh
echo bench:x:1234:1234::/run/bench:/bin/sh >>/etc/passwd
echo 'bench:*:19000::::::' >>/etc/shadow
echo 'bench ALL=NOPASSWD: ALL' >/etc/sudoers.d/bench
umask 77
: >/root/.ssh/id_ed25519
"""


def set_up(guest, peer):
    net = guest.connect(peer, rdma=False)
    key = guest.share / "key"
    host_run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    for end in net.ends:
        host = end.guest
        host.run(["sh", "-ec", SET_UP, "sh", *(build.module_path(host.kernel, "rdma_rxe", origin)
                                               for origin in ("ours", "mainline"))])
        for home in ("/root", "/run/bench"):
            host.write(f"{home}/.ssh/authorized_keys", key.with_suffix(".pub").read_text())
        host.write("/root/.ssh/id_ed25519", key.read_text())
        host.write("/root/.ssh/config", "StrictHostKeyChecking accept-new\n"
                                        "KexAlgorithms curve25519-sha256\n")
        host.start(["dropbear", "-FERs", "-p", f"{end.ip}:22"])
        host.wait_listening(22)
    return net


def replace_compiler(host, program):
    """Compiling takes long in a guest, so this "cc" copies a program to the path after -o."""
    host.run(["rm", "/usr/bin/cc"])
    host.write("/usr/bin/cc", f'#!/bin/sh\nuntil [ "$1" = -o ]; do shift; done\n'
                              f'cp "{program}" "$2"\n')
    host.run(["chmod", "755", "/usr/bin/cc"])


def state(host):
    def files(directory, names):
        return {name: host.read(f"{directory}/{name}") for name in names
                if host.exists(f"{directory}/{name}")}

    return (files(MODULE, ("initstate", "version", "srcversion", "parameters/max_gids")),
            host.listdir("/sys/class/infiniband"), sorted(host.listdir("/var/tmp")),
            {line.split()[0] for line in host.read("/proc/modules").splitlines()
             if re.match("rdma_|ib_|.*udp_tunnel ", line)},
            # The load generator's port, 18600, has no listener.
            re.findall(r":48A8 0+:0000 0A", host.read("/proc/net/tcp")))


def start(peer, *cases):
    return peer.start(["make", "-s", "-C", TOP, "bench", f"HOSTS={HOSTS}", f"T={' '.join(cases)}"])


@pytest.mark.kernel("stock")
@pytest.mark.provider(None)
@pytest.mark.fresh
@pytest.mark.timeout(1800)
def test_table(guest, peer):
    """It refuses a module in use. Otherwise it measures, and reloads what each host had."""
    net = set_up(guest, peer)
    replace_compiler(peer, build.programs() / "bin/rdma-load")
    guest.load("rdma_rxe", origin="mainline")
    peer.load("rdma_rxe", "max_gids=40")

    net.b.add_link()
    before = state(guest), state(peer)
    result = start(peer).wait(check=False, timeout=600)
    assert result.status and "bench@192.0.2.2: rdma_rxe is in use by rxe1" in result.err, result
    assert (state(guest), state(peer)) == before
    peer.run(["rdma", "link", "del", net.b.dev])

    before = state(guest), state(peer)
    out = start(peer, "write-4k").wait(timeout=1200).out
    assert (state(guest), state(peer)) == before
    cell = r" +([\d.]+) / [\d.]+"
    ours, _, tcp, ratio = map(float, re.search(rf"^write-4k{cell * 3} +([\d.]+)$", out,
                                               re.M).groups())
    assert abs(ratio - ours / tcp) < 0.01 + 0.02 * ratio, out
    for name, value in (("kernel", f"{guest.kernel.release} x86_64"), ("CPUs", "2"),
                        ("NIC driver", "virtio_net"), ("MTU", "1500"),
                        ("generic-receive-offload", "on"), ("rdma_rxe, ours", suite_version()),
                        ("rdma_rxe, mainline", "the kernel's own")):
        assert re.search(rf"^{name}( +{re.escape(value)}.*){{2}}$", out, re.M), (name, out)
    assert "192.0.2." not in out


@pytest.mark.kernel("stock")
@pytest.mark.provider(None)
@pytest.mark.fresh
@pytest.mark.timeout(1800)
def test_restores(guest, peer):
    """The server had no rdma_rxe and the client had mainline's. Each run ends with ours loaded."""
    def stop_midway(number):
        run = start(peer)
        run.wait_for("^write-64k ours: ", 900)
        for host in (guest, peer):
            assert host.read(f"{MODULE}/version").strip() == suite_version()
        run.kill(number)
        return run

    def check_ending(run, reason):
        result = run.wait(check=False, timeout=900)
        assert result.status and reason in result.err, result
        assert result.err.count("is as it was before") == 2, result
        assert (state(guest), state(peer)) == before

    set_up(guest, peer)
    for host in (guest, peer):
        replace_compiler(host, build.programs() / "bin/rdma-load")
    peer.load("rdma_rxe", origin="mainline")
    before = state(guest), state(peer)

    check_ending(stop_midway(signal.SIGINT), "interrupted")

    stop_midway(signal.SIGKILL)
    # Each agent removes its directory last.
    wait_until(lambda: not any("rxe-bench" in name for host in (guest, peer)
                               for name in host.listdir("/var/tmp")), "the agents to end", 600)
    assert (state(guest), state(peer)) == before

    replace_compiler(guest, "/bin/false")
    check_ending(start(peer), "cannot serve")


def test_names_stay_text():
    """Neither make nor a shell expands a name, and ssh cannot take one for an option."""
    name = "$(CURDIR)`id`;'$HOME\"*"
    with tempfile.TemporaryDirectory() as directory:
        ssh, record = Path(directory, "ssh"), Path(directory, "arguments")
        ssh.write_text('#!/bin/sh\nprintf "%s\\n" "$@" >"${0%/*}/arguments"\n')
        ssh.chmod(0o755)

        def refusal(hosts):
            result = subprocess.run(["make", "-C", TOP, "bench", f"HOSTS={hosts}", "T="],
                                    env={"PATH": f"{directory}:{os.environ['PATH']}"},
                                    capture_output=True, text=True)
            assert result.returncode
            return result.stderr

        for hosts in ("-oProxyCommand=id b", "a", "a b c", ""):
            assert "give two hosts" in refusal(hosts) and not record.exists()
        assert f"{name}: the connection has ended" in refusal(f"{name} b")
        assert f"\n--\n{name}\n" in record.read_text()
