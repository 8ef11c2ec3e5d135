# SPDX-License-Identifier: GPL-2.0-only
"""A mapping as the rest of the system sees it: its size, its limits and its names."""
import errno

import pytest

from harness import TOP, wait_until

from .table import Export, Tool
from .util import Rig, first_bytes, remove_volume

MIB = 1 << 20


@pytest.mark.parametrize("how", ["export", "path"])
def test_grows(guest, how):
    """With no command on the client, and no I/O. A capacity that was chosen stays until then."""
    rig = Rig(guest)
    nodes = [rig.loop(MIB, file=name) for name in "ab"]
    if how == "export":
        for name, node in zip("ab", nodes):
            Export(guest, name, node, "192.0.2.1 rw")
    disk, chosen = map(rig.map, "ab" if how == "export" else nodes)
    chosen.set("resize", 1024)
    for size in (2 * MIB, 3 * MIB):
        guest.run(f"truncate -s {size} a; losetup -c {nodes[0]}")
        wait_until(lambda: disk.number("size") == size // 512, "the disk to grow")
    assert disk.do("write", 3 * MIB - 4096) == 0 and chosen.number("size") == 1024
    assert first_bytes(guest, nodes[0], 3 * MIB).endswith(b"w" * 4096)


def test_zeroes_without_support(guest):
    """A loop device over tmpfs offers write-zeroes, and then refuses it."""
    rig = Rig(guest)
    disk = rig.map(rig.loop(8 * MIB))
    assert disk.number("queue/write_zeroes_max_bytes") and disk.do("write", 0, 8192) == 0
    assert disk.do("zero") == 0
    wait_until(lambda: not disk.number("queue/write_zeroes_max_bytes"), "the limit to go")
    assert first_bytes(guest, disk.node, 8192) == bytes(4096) + b"w" * 4096
    guest.run(["mkfs.ext4", "-q", "-E", "lazy_itable_init=0,nodiscard", disk.node])
    assert "rnbd" not in guest.dmesg() and disk.get("io_errors") == "0", guest.dmesg()


def test_topology(guest):
    """It is that of the server's disk, and owes nothing to the size of RTRS's requests."""
    rig = Rig(guest)
    guest.load("dm_mod")
    guest.run("dmsetup create --noudevsync v --table '0 8192 striped 2 128 /dev/ram1 0 /dev/ram2 0'"
              "; dmsetup mknodes")
    guest.defer(lambda: remove_volume(guest, "v"))
    for node, hints in (("/dev/ram0", [4096, 0]), ("/dev/mapper/v", [65536, 131072])):
        disk = rig.map(node)
        assert [disk.number(f"queue/{name}_io_size") for name in ("minimum", "optimal")] == hints


def links(guest, node: str) -> set[str]:
    guest.run(["udevadm", "settle"])
    return set(guest.run(["udevadm", "info", "--query=symlink", node]).out.split())


def start_udev(guest) -> None:
    guest.run(["install", "-Dt", "/run/udev/rules.d", *TOP.glob("scripts/system/*-rnbd*.rules")])
    guest.start(["/lib/systemd/systemd-udevd"])
    wait_until(lambda: not guest.run(["udevadm", "control", "--ping"], check=False).status, "udevd")


@pytest.mark.kernel("stock")
@pytest.mark.fresh
def test_exported_file_is_not_probed(guest):
    """LVM and md would act on what udev finds. Other loop devices keep their links."""
    Rig(guest)
    tool = Tool(guest)
    guest.load("loop")
    guest.run("for name in theirs mine; do mkfs.ext4 -q -L $name /run/work/$name 4M; done")
    start_udev(guest)
    tool("export", "theirs", "/run/work/theirs", "--client", "192.0.2.1=rw")
    mine = guest.run(["losetup", "--find", "--show", "/run/work/mine"]).out.strip()
    guest.defer(["losetup", "--detach", mine])
    assert "disk/by-label/mine" in links(guest, mine)
    tool("export", "mine", "/dev/disk/by-label/mine", "--client", "192.0.2.1=rw")
    theirs = guest.run("losetup -nO NAME -j /run/work/theirs").out.strip()
    for _ in range(2):
        assert "disk/by-label/mine" in links(guest, mine)
        assert "ID_FS_" not in guest.run(["udevadm", "info", theirs]).out
        guest.run(["udevadm", "trigger", mine, theirs])
    for name in ("theirs", "mine"):
        tool("unexport", name)


@pytest.mark.kernel("stock")
@pytest.mark.fresh
def test_udev(guest):
    """Beside Debian's own rules. The links follow mkfs, and outlast an outage."""
    rig = Rig(guest)
    serial = Export(guest, "a", "/dev/ram0", "192.0.2.1 rw").get("uuid")
    start_udev(guest)
    disk = rig.map("a", "alias=data")
    names = {f"disk/by-id/rnbd-{serial}", "disk/by-path/rnbd-data"}
    assert links(guest, disk.node) >= names
    assert guest.run(["lsblk", "-dno", "SERIAL", disk.node]).out.strip() == serial

    part, uuid = f"{disk.node}p1", "11111111-2222-3333-4444-555555555555"
    guest.run(f"printf 'label: gpt\\nname=first' | sfdisk -q --lock {disk.node}; udevadm settle; "
              f"flock {disk.node} mkfs.ext4 -q -L 'my data' -U {uuid} {part}")
    names = {*(f"{name}-part1" for name in names), f"disk/by-uuid/{uuid}",
             r"disk/by-label/my\x20data", "disk/by-partlabel/first"}
    wait_until(lambda: guest.exists(f"/dev/disk/by-uuid/{uuid}") and links(guest, part) >= names,
               "the file system's links")

    rig.disconnect()
    disk.wait_state("closed")
    guest.write(f"{disk.dir}/{disk.name}p1/uevent", "change")
    assert links(guest, part) >= names and disk.do("read") == errno.EIO
    disk.unmap()
    guest.run(["udevadm", "settle"])
    assert not guest.exists(f"/dev/disk/by-uuid/{uuid}")
    rig.map("a")
    assert links(guest, part) >= {f"disk/by-uuid/{uuid}", "disk/by-path/rnbd-a@s-part1"}
    guest.run(["wipefs", "--all", "--lock", part])
    wait_until(lambda: not guest.exists(f"/dev/disk/by-uuid/{uuid}"), "the link to go")
