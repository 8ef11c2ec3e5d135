# SPDX-License-Identifier: GPL-2.0-only
"""A device is opened again only if its disk is the same, and still its own."""
import errno

import pytest

from harness import wait_until

from .table import ROOT, Export
from .util import SERVER_DEVICES, SPY, Rig, fails_with, first_bytes, volume

SIZE = 4 << 20
LINK = "/run/work/disk"


def map_link(rig, node):
    rig.guest.run(["ln", "-s", node, LINK])
    return rig.map(LINK, "hold_time=3600")


def restart_server(rig, script):
    rig.guest.unload("rnbd_server")
    rig.guest.run(script)
    rig.guest.load("rnbd_server")


def expect_refusal(rig, disk, writer, reason):
    assert writer.wait(check=False).status == errno.EIO
    assert (disk.get("state"), disk.get("closed_reason")) == ("closed", reason)
    rig.guest.wait_dmesg(f"{disk.name}: stays closed: ")
    wait_until(lambda: not rig.exports(), "the export to close")


@pytest.mark.parametrize("make_other", [
    pytest.param("head -c 4M /dev/urandom >other", id="other_data"),
    pytest.param("cp backing other", id="snapshot"),
])
def test_swapped_under_a_file_system(guest, make_other):
    """A restart alone is not noticed. After a swap, not one byte reaches the other disk."""
    rig = Rig(guest, net=guest.switch())
    node = rig.loop(SIZE)
    disk = map_link(rig, node)
    guest.run(f"mkfs.ext4 -q {disk.node}; mkdir mnt; mount {disk.node} mnt")
    guest.defer("umount mnt")
    restart_server(rig, ":")
    guest.run(f"echo one >mnt/one; sync mnt/one; {make_other}; cp other before")
    other = rig.loop(SIZE, file="other")
    # The client renews a sample once a second.
    guest.run("sleep 1.1; echo newer >mnt/newer; sync mnt/newer")

    restart_server(rig, f"ln -sfn {other} {LINK}")
    assert guest.run("echo two >mnt/two; sync mnt/two", check=False).status
    assert (disk.get("state"), disk.get("closed_reason")) == ("closed", "other-disk")
    guest.run(["cmp", "before", other])


@pytest.mark.parametrize("how", ["restored", "stale_copy"])
def test_snapshot_on_the_same_disk(guest, how):
    """Its identity is unchanged, and the client's last write is all that it lacks."""
    rig = Rig(guest)
    node = volume(guest, "v", "/dev/ram0")
    disk = map_link(rig, node)
    guest.run(f"""for ((i = 0; i < 8; i++)); do block_op write {disk.node} $((i * 4096)) 4096; done
                  dd if=/dev/ram0 of=/dev/ram1 bs=64k count=1 iflag=direct oflag=direct
                  block_op write {disk.node} 32768 4096""")
    restart_server(rig, {
        "restored": f"dd if=/dev/ram1 of={node} bs=64k count=1 iflag=direct oflag=direct",
        "stale_copy": "dmsetup reload v --table '0 8192 linear /dev/ram1 0'; "
                      "dmsetup resume --noudevsync v"}[how])
    expect_refusal(rig, disk, disk.start("read", 32768), "other-disk")


def test_second_writer_is_no_evidence(guest):
    """What it has overwritten during a migration does not make the disk another."""
    rig = Rig(guest)
    disk = rig.map("/dev/ram0", "hold_time=3600")
    assert disk.do("write") == 0
    other = rig.map("/dev/ram0", "access_mode=migration", session="other")
    assert other.do("zero") == 0
    other.unmap()
    assert disk.do("read", 8192) == 0
    for _ in range(2):
        restart_server(rig, ":")
        assert disk.do("read") == 0


def test_export_remembers_its_disk(guest):
    """A path that has come to mean another volume is offered only under a new uuid."""
    Rig(guest)
    uuid = "0b7c2a6e-3f41-4d58-9c10-5a6b7c8d9e0f"
    nodes = [volume(guest, name, f"/dev/ram{index}", name) for index, name in enumerate("vw")]
    guest.run(["ln", "-s", nodes[0], LINK])
    for _ in range(2):
        export = Export(guest, "a", LINK, uuid=uuid)
        guest.write(f"{ROOT}/listen", 0)
        export.remove()
        guest.unload("rnbd_server")
        guest.load("rnbd_server")
    guest.run(["ln", "-sfn", nodes[1], LINK])
    with fails_with(errno.EMEDIUMTYPE):
        Export(guest, "a", LINK, uuid=uuid)
    guest.wait_dmesg("is not the disk that was exported before; to export it, set a new uuid")
    for attribute, value in (("uuid", uuid.replace("0b", "1b")), ("enable", 1)):
        guest.write(f"{ROOT}/exports/a/{attribute}", value)


def test_attached_anew(guest):
    """A loop device with a new sequence number is known by its file."""
    rig = Rig(guest)
    node = rig.loop(SIZE)
    disk = map_link(rig, node)
    assert disk.do("write") == 0
    restart_server(rig, f"losetup -d {node}; losetup {node} backing")
    assert disk.do("write", 8192) == 0
    assert first_bytes(guest, node, 12288) == b"w" * 4096 + bytes(4096) + b"w" * 4096


def test_reload_needs_no_proc(guest):
    """An empty disk without a name resumes only if the server knows that it has not rebooted."""
    rig = Rig(guest)
    disk = rig.map("/dev/ram0", "hold_time=3600")
    boot_id = "/proc/sys/kernel/random/boot_id"
    guest.defer(f"umount {boot_id}")
    restart_server(rig, f"mount --bind /dev/null {boot_id}")
    assert disk.do("write") == 0, disk.get("closed_reason")


@pytest.mark.parametrize("how", ["timed_out", "path_lost", "held_too_long"])
def test_late_write(guest, how):
    """A failed write that lands after a read of its block does not make the disk another."""
    rig = Rig(guest)
    node, offset = rig.spy(), 1 << 20
    guest.run(f"dd if=/dev/urandom of={node} bs=4k count=1 seek={offset // 4096} oflag=direct")
    disk = map_link(rig, node)
    assert disk.do("write") == 0
    guest.write(f"{SPY}/pass_reads", 1)
    guest.write(f"{SPY}/stall", 1)
    if how == "timed_out":
        guest.write(f"{disk.dir}/queue/io_timeout", 2000)
        assert disk.do("write", offset) == errno.ETIMEDOUT
        guest.write(f"{disk.dir}/queue/io_timeout", 600000)
    else:
        disk.set("hold_time", int(how == "held_too_long"))
        writer = disk.start("write", offset)
        wait_until(lambda: int(guest.read(f"{SPY}/stalled")), "the write to reach the disk")
        rig.disconnect()
        assert writer.wait(check=False).status == errno.EIO
        disk.set("hold_time", 3600)
        rig.reconnect()
        disk.wait_state("open")
    assert disk.do("read", offset) == 0
    guest.write(f"{SPY}/stall", 0)
    wait_until(lambda: not int(guest.read("/sys/class/rtrs-server/s/stale_requests")) and
               disk.get("stale_requests") == "0", "the write to land")

    restart_server(rig, ":")
    assert disk.do("write", 8192) == 0, disk.get("closed_reason")


@pytest.mark.parametrize("case", ["other_file", "nameless", "shrunk"])
def test_replaced(guest, case):
    """Another empty disk is refused, until the operator accepts it."""
    reason, size = "other-disk", SIZE
    rig = Rig(guest)
    other = "/dev/ram0" if case == "nameless" else rig.loop(SIZE)
    disk = map_link(rig, other)
    rig.drop_session()
    if case == "other_file":
        other = rig.loop(SIZE, file="other")
    elif case == "nameless":
        other, size = "/dev/ram1", 32 << 20
    else:
        reason, size = "shrunk", SIZE // 2
        guest.run(f"truncate -s {size} backing; losetup -c {other}")
    guest.run(["ln", "-sfn", other, LINK])
    writer = disk.start_held("write")
    rig.reconnect()
    expect_refusal(rig, disk, writer, reason)
    assert first_bytes(guest, other, 4096) == bytes(4096)

    disk.set("remap_device", 1)
    assert disk.get("closed_reason") == "none" and disk.number("size") == size // 512
    assert disk.do("write") == 0 and first_bytes(guest, other, 4096) == b"w" * 4096


def test_grown(guest):
    rig = Rig(guest)
    node = rig.loop(SIZE)
    disk = map_link(rig, node)
    rig.drop_session()
    guest.run(f"truncate -s {2 * SIZE} backing; losetup -c {node}")
    rig.reconnect()
    disk.wait_state("open")
    assert disk.do("write", 2 * SIZE - 4096) == 0


def test_block_size_changed(guest):
    """Not even the operator can accept other blocks."""
    rig = Rig(guest)
    node = rig.loop(SIZE)
    disk = map_link(rig, node)
    rig.drop_session()
    guest.run(["losetup", "--sector-size=4096", node])
    writer = disk.start("write")
    rig.reconnect()
    expect_refusal(rig, disk, writer, "block-size")
    with fails_with(errno.EMEDIUMTYPE):
        disk.set("remap_device", 1)
    assert disk.get("state") == "closed" and not rig.exports()


@pytest.mark.parametrize("how", ["another_writer", "force_close"])
def test_fenced(guest, how):
    """A client that has lost its disk replays nothing, however often it reconnects."""
    rig = Rig(guest)
    disk = rig.map("/dev/ram0", "hold_time=3600")
    if how == "force_close":
        guest.write(f"{SERVER_DEVICES}/ram0/sessions/s/force_close", 1)
    rig.drop_session()
    writer = disk.start_held("write")
    if how == "another_writer":
        rig.map(session="other").unmap()
        wait_until(lambda: not rig.exports(), "the other client to go")
    rig.reconnect()
    expect_refusal(rig, disk, writer, "fenced")

    # The neighbour shows when a reopen would be over.
    neighbour = rig.map("/dev/ram1", "hold_time=3600")
    restart_server(rig, ":")
    assert neighbour.do("write") == 0 and disk.do("write") == errno.EIO
    assert rig.exports() == ["ram1"] and first_bytes(guest, "/dev/ram0", 4096) == bytes(4096)
    disk.set("remap_device", 1)
    assert disk.do("write") == 0


def test_reader_fences_nobody(guest):
    rig = Rig(guest)
    disk = rig.map("/dev/ram0", "hold_time=3600")
    rig.drop_session()
    rig.map("/dev/ram0", "access_mode=ro", session="other")
    rig.reconnect()
    assert disk.do("write") == 0
