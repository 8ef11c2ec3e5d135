# SPDX-License-Identifier: GPL-2.0-only
"""A disk that stops answering delays its own I/O alone, and every wait for it can be ended."""
import errno

import pytest

from harness import wait_until

from .util import SERVER_DEVICES, SPY, Rig, fails_with, fio_command, first_bytes

SPY_EXPORT = f"{SERVER_DEVICES}/spy/sessions/s"


def number(guest, path):
    return int(guest.read(path))


def is_served(disk):
    return disk.guest.run(fio_command(disk.node, "--size=512k"), timeout=60)


def never_reconnected(rig):
    return rig.guest.read(f"{rig.client_path()}/stats/reconnects") == "0 0\n"


@pytest.mark.parametrize("op", ["read", "write"])
def test_failover(guest, op):
    """Of what follows a failover, only a write to the same blocks waits for the stuck one."""
    rig = Rig(guest)
    disk, neighbour = rig.map(rig.spy()), rig.map("/dev/ram0")
    stuck = rig.stall_spy(disk, op)
    rig.add_path()
    rig.reconnect()
    is_served(neighbour)
    session = "/sys/class/rtrs-server/s"
    assert number(guest, f"{session}/stale_requests") == 1
    assert number(guest, f"{session}/held_requests") == (op == "write")
    assert number(guest, f"{SPY}/stalled") == (1 if op == "write" else 2)
    guest.write(f"{SPY}/stall", 0)
    stuck.wait()
    wait_until(lambda: not number(guest, f"{session}/stale_requests"), "the old path to end")


@pytest.mark.parametrize("op", ["read", "write"])
def test_io_timeout(guest, op):
    """The late request fails, and nothing else does. No newer write can overtake it."""
    rig = Rig(guest, net=guest.switch())
    disk, neighbour = rig.map(rig.spy()), rig.map("/dev/ram0")
    guest.write(f"{disk.dir}/queue/io_timeout", 2000)
    assert rig.stall_spy(disk, op).wait(check=False).status == errno.ETIMEDOUT
    guest.write(f"{disk.dir}/queue/io_timeout", 600000)
    is_served(neighbour)
    assert disk.get("stale_requests") == "1" and never_reconnected(rig)
    assert number(guest, "/sys/class/rtrs-client/s/stale_requests") == 1

    writers = [disk.start_held("write", offset) for offset in (0, 8192)]
    disk.wait("held_reason", "stale-write" if op == "write" else "none")
    wait_until(lambda: number(guest, f"{SPY}/stalled") == (2 if op == "write" else 3),
               "the writes that need not wait to reach the disk")
    guest.write(f"{SPY}/stall", 0)
    for writer in writers:
        writer.wait()
    disk.wait("stale_requests", 0)
    assert first_bytes(guest, "/dev/spy", 4096) == b"w" * 4096


def test_full_queue(guest):
    """It cannot take every permit: another disk can still be mapped, used and unmapped."""
    rig = Rig(guest)
    disk = rig.map(rig.spy())
    guest.write(f"{SPY}/stall", 1)
    fio = guest.start(fio_command(disk.node, "--size=512k", "--iodepth=64"))
    disk.wait("held_reason", "queue-full")
    neighbour = rig.map("/dev/ram0")
    is_served(neighbour)
    neighbour.unmap()
    guest.write(f"{SPY}/stall", 0)
    fio.wait()
    assert never_reconnected(rig)


@pytest.mark.parametrize("company", ["alone", "with_neighbour"])
def test_forced_unmap(guest, company):
    """The client does not wait for the disk, and the server admits no new writer yet."""
    rig = Rig(guest)
    disk = rig.map(rig.spy())
    neighbour = rig.map("/dev/ram0") if company == "with_neighbour" else None
    writer = rig.stall_spy(disk)
    disk.unmap("force")
    assert writer.wait(check=False).status == errno.ETIMEDOUT
    if neighbour:
        assert is_served(neighbour) and never_reconnected(rig)
    with fails_with(errno.EPERM):
        rig.map("/dev/spy", session="next")
    if not neighbour:
        wait_until(lambda: not guest.exists("/sys/class/rtrs-server/s"), "the name to be free")
        assert rig.map("/dev/ram1").do("write") == 0
    guest.write(f"{SPY}/stall", 0)
    wait_until(lambda: "spy" not in rig.exports(), "the export to close")
    assert rig.map("/dev/spy", session="next").do("write") == 0


@pytest.mark.parametrize("fate", ["waited_for", "killed"])
def test_force_close(guest, fate):
    """It takes effect at once, and returns when the I/O has ended. The writer can be killed."""
    rig = Rig(guest)
    disk = rig.map(rig.spy())
    writer = rig.stall_spy(disk)
    closer = guest.start(f"echo 1 >{SPY_EXPORT}/force_close")
    wait_until(lambda: guest.read(f"{SPY_EXPORT}/state") == "closing\n", "closing to begin")
    assert disk.do("read") == errno.EIO and rig.exports() == ["spy"] and closer.running
    if fate == "killed":
        closer.kill()
        closer.wait(check=False)
    assert rig.map("/dev/ram0").do("write") == 0
    guest.write(f"{SPY}/stall", 0)
    writer.wait()
    closer.wait(check=fate != "killed")
    wait_until(lambda: rig.exports() == ["ram0"], "the export to close")


def test_unloading_is_refused(guest):
    rig = Rig(guest)
    disk, neighbour = rig.map(rig.spy()), rig.map("/dev/ram0")
    writer = rig.stall_spy(disk)
    wait_until(lambda: guest.read(f"{SPY_EXPORT}/state") == "stuck\n", "the server to notice")
    assert "in use" in guest.run("rmmod rnbd_server", check=False).err
    is_served(neighbour)
    guest.write(f"{SPY}/stall", 0)
    writer.wait()
    wait_until(lambda: not guest.run("rmmod rnbd_server", check=False).status, "it to unload")


@pytest.mark.kernel("stock")
def test_parked_paths(guest):
    """More closed paths wait for the disk than a workqueue runs items, and new clients get in."""
    rig = Rig(guest, rtrs=("sess_queue_depth=4", "max_chunk_size=8192"))
    disk = rig.map(rig.spy())
    reader = rig.stall_spy(disk, "read")
    rig.add_path()
    # Each reconnect moves the read to the other path.
    guest.run(f"""for ((i = 1; i < 300; )); do
                      for path in /sys/class/rtrs-client/s/paths/*; do
                          echo 1 >"$path/reconnect"
                          read -r i <{SPY}/stalled
                      done
                  done""")
    assert rig.map("/dev/ram0", session="next").do("write") == 0
    guest.write(f"{SPY}/stall", 0)
    reader.wait()
