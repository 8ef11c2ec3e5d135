# SPDX-License-Identifier: GPL-2.0-only
"""The manual's two-host page, typed as it stands into two hosts with systemd and the package."""
import re
import signal
import socket

import pytest

from harness import TOP, wait_until
from harness.host import host_run

from .debian_root import chroot, fresh_root
from .stock_tools import RPING_PORT
from .system_host import SystemHost

PAGE = TOP / "Documentation/admin-guide/two-hosts.rst"
PROMPT = "(server|client|both)#"
COMMAND = re.compile(rf"^  {PROMPT} ((?:.*\\\n)*.*)\n((?:  (?!{PROMPT}).*\n)*)", re.M)
# These only look, so they are repeated until the host has got there.
LOOKS = ("lsblk", "findmnt", "rnbdctl status", "rdma link", "ls ")


class Reader:
    def __init__(self, hosts: dict[str, SystemHost]) -> None:
        self.hosts = hosts
        self.job = None

    def wait_for_io(self, guest) -> None:
        def counts():
            fields = guest.read("/sys/block/rnbd0/stat").split()
            return int(fields[0]), int(fields[4])

        before = counts()
        wait_until(lambda: all(now > then + 200 for now, then in zip(counts(), before)) or
                   not self.job.running, "fio to read and write", 300)
        assert self.job.running, self.job.err

    def shut_down(self, host: SystemHost, command: str) -> None:
        mounted = " /mnt/" in host.guest.read("/proc/mounts")
        console = host.shut_down(command)
        if mounted:
            assert 0 <= console.rfind("Unmounted mnt-") < console.index("Stopping rnbd-client")

    def type(self, host: SystemHost, command: str, shown: str) -> None:
        guest = host.on()
        if command in ("reboot", "poweroff"):
            self.shut_down(host, command)
        elif command.startswith("scp "):
            # The hosts have no sshd.
            path = command.split(":")[1].split()[0]
            guest.write(path, self.hosts["server"].on().read(path))
            guest.run(["chmod", "600", path])
        elif command.startswith("rping -s"):
            guest.start(command.removesuffix("&"))
            guest.wait_rdma_listening(RPING_PORT)
        elif command.endswith("&"):
            self.job = guest.start(f"exec {command[:-1]}")
            self.wait_for_io(guest)
        elif command.startswith("kill -INT %"):
            self.wait_for_io(guest)
            self.job.kill(signal.SIGINT)
            result = self.job.wait(check=False)
            assert "err= 0" in result.out and not result.err, result
        else:
            pattern = ".*".join(map(re.escape, " ".join(shown.split()).split("...")))
            looks = bool(shown) and command.startswith(LOOKS)

            def shows() -> bool:
                result = guest.run(command, check=not shown)
                return bool(re.search(pattern, " ".join((result.out + result.err).split())))

            assert wait_until(shows, shown, 300) if looks else shows(), command


def walk_through(root, log) -> None:
    steps = COMMAND.findall(PAGE.read_text())
    assert len(steps) == len(re.findall(rf"(?m)^ +{PROMPT}", PAGE.read_text())) > 40
    cables = socket.socketpair(type=socket.SOCK_DGRAM)
    hosts = {name: SystemHost(root, name, side, cables[side - 1], log)
             for side, name in enumerate(("server", "client"), 1)}
    reader = Reader(hosts)
    try:
        for name, command, shown, _ in steps:
            for host in hosts.values() if name == "both" else [hosts[name]]:
                reader.type(host, command, shown)
                if command.startswith("rnbdctl map"):
                    for module in ("rdma_rxe", "rtrs_client", "rnbd_client"):
                        host.guest.check_origin(module)
                    hosts["server"].guest.check_origin("rnbd_server")
        assert not any(host.guest for host in hosts.values()), "the page ends with both hosts off"
    finally:
        for host in hosts.values():
            try:
                if host.guest:
                    host.guest.run("journalctl -b --no-pager -n 100; rnbdctl status", check=False)
            finally:
                host.close()


def install(root, log) -> None:
    host_run(TOP / "scripts/package/build-deb.sh", root / "root")
    log(chroot(root, "apt-get -y install /root/*.deb; systemctl enable systemd-networkd"))


@pytest.mark.on_request
def test_two_hosts(log):
    """Each command works, and prints what the page shows. A host boots when it is next needed."""
    with fresh_root() as root:
        install(root, log)
        walk_through(root, log)
