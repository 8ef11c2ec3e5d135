# SPDX-License-Identifier: GPL-2.0-only
"""A mapping while its link, its server or its server's disk fails."""
import errno
import re

from harness import test, wait_until

from .util import SERVER_DEVICES, SPY, Rig, fails_with, fio_command, first_bytes


def wait_held(disk, process):
    """The process's request has been issued, and it sleeps on it."""
    wait_until(lambda: "blkdev_direct_IO" in disk.guest.read(f"/proc/{process.pid}/stack") and
               ") D " in disk.guest.read(f"/proc/{process.pid}/stat"), "the I/O to be held")


@test()
def link_loss(guest):
    """Without a hold time I/O fails at once; the device returns by itself, with uevents."""
    rig = Rig(guest)
    monitor = guest.start(["disk_uevents"])
    monitor.wait_for("listening")
    disk = rig.map()
    rig.disconnect()
    disk.wait_state("closed")
    assert disk.do("write") == errno.EIO
    with fails_with(errno.ECONNABORTED):
        disk.set("remap_device", 1)
    with fails_with(errno.ECONNABORTED):
        rig.map("/dev/ram1")

    rig.reconnect()
    disk.wait_state("open")
    assert disk.do("write") == 0
    disk.unmap()
    monitor.wait_for(r"remove@\S*/block/rnbd0\n")
    events = re.findall(r"(\w+)@\S*/block/rnbd0\n", monitor.out)
    assert events == ["add", "online", "offline", "online", "remove"], events


@test(soak=True)
def hold_through_outages(guest):
    """With a hold time, verified I/O sees nothing of a path that comes and goes."""
    rig = Rig(guest)
    disk = rig.map("/dev/ram0", "hold_time=600")
    fio = guest.start(fio_command(disk.node, "--size=2M", "--bsrange=4k-32k", "--loops=1000000",
                                  "--verify_backlog=32"))
    for _ in guest.rounds(4):
        before = int(guest.read(f"{disk.dir}/stat").split()[0])
        wait_until(lambda: int(guest.read(f"{disk.dir}/stat").split()[0]) > before + 64 or
                   not fio.running, "more blocks to be verified")
        rig.disconnect()
        disk.wait_state("closed")
        rig.reconnect()
        disk.wait_state("open")
    assert fio.running, fio.wait()
    assert "I/O error" not in guest.dmesg()


@test()
def hold_ends(guest):
    """Held I/O fails when the time is over, and not before."""
    rig = Rig(guest)
    disk = rig.map()
    disk.set("hold_time", "3\n")
    start = guest.uptime()
    rig.disconnect()
    assert disk.do("write") == errno.EIO
    assert guest.uptime() - start >= 3
    guest.wait_dmesg("rnbd0: the hold time is over")
    rig.reconnect()
    disk.wait_state("open")
    assert disk.do("write") == 0


@test()
def unmap_while_holding(guest):
    """Neither a device's held I/O nor its neighbour's delays unmapping."""
    rig = Rig(guest)
    disk, neighbour = rig.map("/dev/ram0", "hold_time=3600"), rig.map("/dev/ram1")
    rig.disconnect()
    writer = disk.start("write")
    wait_held(disk, writer)
    neighbour.unmap()
    with fails_with(errno.EBUSY):
        disk.unmap()
    assert writer.running
    disk.unmap("force")
    assert writer.wait(check=False).status == errno.EIO


@test()
def reopen_is_retried(guest):
    """A device that the server gets late is opened late, with its new size and limits."""
    rig = Rig(guest)
    guest.run("ln -s /dev/ram0 disk")
    disk = rig.map("/run/work/disk", "hold_time=600")
    assert guest.read(f"{disk.dir}/queue/write_cache") == "write through\n"
    rig.disconnect()
    writer = disk.start("write")
    wait_until(lambda: not rig.exports(), "the server to drop the session")
    guest.run("rm disk")
    rig.reconnect()
    guest.wait_dmesg("rnbd0: cannot open again: -ENOENT")

    guest.run(["ln", "-s", rig.spy(), "disk"])
    writer.wait()
    assert first_bytes(guest, "/dev/spy", 4096) == b"w" * 4096 and disk.number("size") == 8192
    wait_until(lambda: disk.number("queue/fua"), "the new limits")


@test()
def block_size_changed(guest):
    """A device that comes back with other blocks stays closed, on both sides."""
    rig = Rig(guest)
    guest.run("ln -s /dev/ram0 disk")
    disk = rig.map("/run/work/disk", "hold_time=3600")
    rig.disconnect()
    wait_until(lambda: not rig.exports(), "the server to drop the session")
    guest.run(["ln", "-sf", rig.loop(1 << 20, "--sector-size=4096"), "disk"])
    writer = disk.start("write")
    rig.reconnect()
    assert writer.wait(check=False).status == errno.EIO
    with fails_with(errno.EMEDIUMTYPE):
        disk.set("remap_device", 1)
    assert disk.get("state") == "closed" and not rig.exports()


@test()
def io_timeout(guest):
    """A request that outlives queue/io_timeout fails, and the device recovers."""
    rig = Rig(guest)
    disk = rig.map(rig.spy())
    guest.write(f"{disk.dir}/queue/io_timeout", "1000")
    assert rig.stall_spy(disk).wait(check=False).status == errno.ETIMEDOUT
    guest.write(f"{disk.dir}/queue/io_timeout", "600000")
    disk.wait_state("closed")
    guest.write(f"{SPY}/stall", "0")
    disk.wait_state("open")
    assert disk.do("write") == 0


@test()
def force_unmap_with_stuck_io(guest):
    """The client does not wait for a stuck disk, and the server admits no new writer yet."""
    rig = Rig(guest)
    disk = rig.map(rig.spy())
    writer = rig.stall_spy(disk)
    disk.unmap("force")
    assert writer.wait(check=False).status == errno.ETIMEDOUT
    with fails_with(errno.EPERM):
        rig.map("/dev/spy", session="next")
    guest.write(f"{SPY}/stall", "0")
    wait_until(lambda: not rig.exports(), "the export to close")
    assert rig.map("/dev/spy", session="next").do("write") == 0


@test()
def force_close_waits_for_io(guest):
    """force_close takes effect on a busy export, once its I/O has ended."""
    rig = Rig(guest)
    disk = rig.map(rig.spy())
    writer = rig.stall_spy(disk)
    closer = guest.start(f"echo 1 >{SERVER_DEVICES}/spy/sessions/s/force_close")
    wait_until(lambda: ") D " in guest.read(f"/proc/{closer.pid}/stat") and
               "export_close" in guest.read(f"/proc/{closer.pid}/stack"), "closing to begin")
    assert disk.do("read") == errno.EIO and rig.exports() == ["spy"]
    guest.write(f"{SPY}/stall", "0")
    writer.wait()
    closer.wait()
    assert not rig.exports()
