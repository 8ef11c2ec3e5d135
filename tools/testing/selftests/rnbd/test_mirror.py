# SPDX-License-Identifier: GPL-2.0-only
"""md and LVM on RNBD disks."""
import signal
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Iterator

import pytest

from harness import wait_until

from ..lab.small_system import SmallSystem
from .power import FileServer, boot
from .site import commands, site, type_in
from .util import Rig, fio_command

PAGE = "admin-guide/blockdev/mirror.rst"
SECTORS = 128 * 2048


@pytest.mark.kernel("stock")
def test_lvm(guest):
    """Debian's lvm.conf, as it is, takes a whole disk and a partition."""
    rig = Rig(guest)
    whole, parted = (rig.map(rig.loop(16 << 20, file=name)) for name in ("whole", "parted"))
    guest.run(f"echo , | sfdisk -q {parted.node}")
    nodes = [whole.node, f"{parted.node}p1"]
    only = f"--devices {','.join(nodes)}"
    guest.run(f"vgcreate {only} remote {' '.join(nodes)}")
    assert guest.run(f"pvs {only} --noheadings -o pv_name").out.split() == nodes


class Mirror:
    """The page's three hosts."""

    def __init__(self, lan, log) -> None:
        self.servers = {name: lan.add(FileServer(lan.directory, lan.cables[side], log, side=side))
                        for side, name in enumerate(("left", "right"), 1)}
        self.guest = guest = boot(lan.cables[3], 3, log, "ours")
        lan.add(SimpleNamespace(guest=guest, close=guest.qemu.close))
        guest.load("rnbd_client")
        guest.run("modprobe -a raid1 ext4; mkdir -p /etc/mdadm; : >/etc/mdadm/mdadm.conf")
        self.client = SmallSystem(guest, "mdadm-last-resort@.*", "6[34]-md-raid-a*.rules")
        self.client.boot()
        for server in self.servers.values():
            server.power_on()

    def follow(self, heading: str) -> None:
        for host, command, shown in commands(PAGE, heading):
            type_in(self.client if host == "client" else self.servers[host].guest, command, shown)

    def wait_for_legs(self, legs: str) -> None:
        wait_until(lambda: f"[{legs}]" in self.guest.read("/proc/mdstat"), legs, 200)

    def written(self, leg: str) -> int:
        index = list(self.servers).index(leg)
        return int(self.guest.read(f"/sys/block/rnbd{index}/stat").split()[6])

    def shut_down(self) -> None:
        self.client.run("umount /srv/mirror; udevadm settle; mdadm --stop /dev/md/mirror\n"
                        "systemctl stop rnbd-client; udevadm settle")
        self.client.halt()


@contextmanager
def built(log) -> Iterator[Mirror]:
    """At the end, both servers must hold the same data."""
    with site(log, 3) as lan:
        mirror = Mirror(lan, log)
        mirror.follow("Build it")
        offset = int(mirror.guest.run("cat /sys/block/md*/md/dev-rnbd0/offset").out)
        for server in mirror.servers.values():
            server.guest.run("sync")
        yield mirror
        mirror.shut_down()
        left, right = (server.guest.run(f"dd if=/srv/{name}.img bs=1M skip={offset * 512}B | cksum")
                       for name, server in mirror.servers.items())
        assert left.out == right.out and int(left.out.split()[1]) == (SECTORS - offset) * 512


@pytest.mark.on_request
def test_lost_server(log):
    """The manual's mirror outlives a power cut of either server, and copies only the changes."""
    def go_on(leg: str) -> None:
        before = mirror.written(leg)
        wait_until(lambda: mirror.written(leg) > before + 256, "more writes", 200)

    with built(log) as mirror:
        load = mirror.guest.start([
            "sh", "-c", 'exec nsenter --mount=/proc/$(cat /etc/systemd/pid)/ns/mnt "$@"', "sh",
            *fio_command("/srv/mirror/data", "--size=1M", "--time_based", "--runtime=1h",
                         "--verify_backlog=16", "--rate_iops=10")])
        for lost, kept, legs in (("left", "right", "_U"), ("right", "left", "U_")):
            go_on(kept)
            mirror.servers[lost].cut()
            mirror.wait_for_legs(legs)
            go_on(kept)
            mirror.servers[lost].power_on()
            before = mirror.written(lost)
            mirror.follow("A server is lost")
            copied = mirror.written(lost) - before
            log(f"the resync wrote {copied} of {SECTORS} sectors")
            assert 0 < copied < SECTORS / 3
        load.kill(signal.SIGINT)
        assert "err= 0" in load.wait(check=False).out


@pytest.mark.on_request
def test_at_boot(log):
    """It is mounted with both servers, and with one. The other rejoins by itself."""
    with built(log) as mirror:
        client, right = mirror.client, mirror.servers["right"]
        digest = client.run("head -c 100k /dev/urandom | tee /srv/mirror/data | cksum").out
        for legs in ("UU", "U_"):
            mirror.shut_down()
            if legs == "U_":
                right.cut()
            client.boot()
            mirror.follow("At boot")
            mirror.wait_for_legs(legs)
            assert client.run("cksum </srv/mirror/data").out == digest
        client.run("head -c 100k /dev/urandom >/srv/mirror/more; sync")
        right.power_on()
        mirror.wait_for_legs("UU")
