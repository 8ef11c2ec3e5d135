# SPDX-License-Identifier: GPL-2.0-only
"""md and dm-multipath leave a dead server at once, while other users' I/O is held."""
import re

import pytest

from harness import wait_until

from .util import Rig, first_bytes, remove_volume

HOLD = "hold_time=600"


def legs(guest, devices, *options):
    """Two sessions, on a wire each. The second is the one that dies."""
    rig = Rig(guest)
    first = rig.map(devices[0], HOLD, *options, session="first")
    rig.net = guest.wire(index=1)
    rig.path = f"ip:{rig.net.a.ip}@ip:{rig.net.b.ip}"
    rig.net.netem("delay 0")
    return rig, first, rig.map(devices[1], HOLD, *options)


def seconds_after_death(rig, script: str, before: str = "") -> float:
    """An idle guest's clock leaps, so the silence starts inside the script."""
    silence = "".join(f"tc qdisc change dev {end.netdev} root netem loss 100%\n"
                      for end in rig.net.ends)
    return rig.guest.seconds_for(f"{before}\n{silence}{script}")


def revive(rig, disk) -> None:
    rig.net.netem(None)
    disk.wait_state("open")


@pytest.mark.kernel("stock")
@pytest.mark.machine(count_instructions=True, cpus=1)
@pytest.mark.parametrize("first_op", ["write", "flush"])
def test_raid1(guest, first_op):
    """md does not mark a flush as failfast. The leg rejoins with what its bitmap names."""
    guest.load("raid1")
    rig, first, second = legs(guest, ["/dev/ram0", "/dev/ram1"])
    mdadm, md = "MDADM_NO_UDEV=1 mdadm", "/sys/block/md0/md"
    guest.run(f"{mdadm} --create /dev/md0 --run --level=1 --raid-devices=2 --assume-clean "
              f"--bitmap=internal --bitmap-chunk=1M --failfast {first.node} {second.node}")
    guest.defer(f"{mdadm} --stop /dev/md0")
    assert seconds_after_death(
        rig, f"block_op {first_op} /dev/md0 {4 << 20} 4096; block_op write /dev/md0 0 4096",
        before=f"block_op write /dev/md0 {8 << 20} 4096") < 10
    assert "faulty" in guest.read(f"{md}/dev-{second.name}/state")

    # An ordinary user of that disk is held all the same.
    reader = second.start("read")
    revive(rig, second)
    reader.wait()
    written = int(guest.read(f"{second.dir}/stat").split()[6])
    guest.run(f"{mdadm} /dev/md0 --remove {second.node} --re-add {second.node}")
    wait_until(lambda: guest.read(f"{md}/degraded") == "0\n", "the leg to rejoin")
    copied = (int(guest.read(f"{second.dir}/stat").split()[6]) - written) * 512
    assert 0 < copied < 8 << 20, copied
    offset = int(guest.read(f"{md}/dev-{second.name}/offset")) * 512
    guest.run(["cmp", "-i", offset, "/dev/ram0", "/dev/ram1"])
    assert first_bytes(guest, "/dev/ram1", offset + 4096).endswith(b"w" * 4096)


@pytest.mark.kernel("stock")
@pytest.mark.machine(count_instructions=True, cpus=1)
def test_multipath(guest):
    guest.load("dm_round_robin")
    rig, first, second = legs(guest, ["/dev/ram0"] * 2, "access_mode=migration")
    groups = " ".join(f"round-robin 0 1 1 {disk.node} 1" for disk in (second, first))
    guest.run(f"dmsetup create --noudevsync m --table '0 8192 multipath 0 0 2 1 {groups}'; "
              "dmsetup mknodes")
    guest.defer(lambda: remove_volume(guest, "m"))
    assert seconds_after_death(rig, "block_op fua /dev/mapper/m 4096 4096",
                               before="block_op write /dev/mapper/m 0 4096") < 10
    assert re.findall(r"\d:\d+ ([AF]) ", guest.run("dmsetup status m").out) == ["F", "A"]

    revive(rig, second)
    guest.run(f"dmsetup message m 0 reinstate_path {second.node}; "
              f"dmsetup message m 0 fail_path {first.node}; block_op write /dev/mapper/m 8192 4096")
    assert first_bytes(guest, "/dev/ram0", 12288) == b"w" * 12288
