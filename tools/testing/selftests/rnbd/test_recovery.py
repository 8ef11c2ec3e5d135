# SPDX-License-Identifier: GPL-2.0-only
"""A mapping while its link, its server or its server's disk fails."""
import errno
import re

import pytest

from harness import wait_until

from ..rtrs.util import drop_connection
from .util import SPY, Rig, fails_with, fio_command, first_bytes


def test_link_loss(guest):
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


@pytest.mark.soak
def test_hold_through_outages(guest):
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


def test_hold_ends(guest):
    """Held I/O fails when the time is over, and not before."""
    rig = Rig(guest)
    disk = rig.map()
    disk.set("hold_time", "3\n")
    start = guest.uptime()
    rig.disconnect()
    assert disk.do("write") == errno.EIO
    assert guest.uptime() - start >= 3
    guest.wait_dmesg("rnbd0: the hold time has expired")
    rig.reconnect()
    disk.wait_state("open")
    assert disk.do("write") == 0


def test_unmap_while_holding(guest):
    """Neither a device's held I/O nor its neighbour's delays unmapping."""
    rig = Rig(guest)
    disk, neighbour = rig.map("/dev/ram0", "hold_time=3600"), rig.map("/dev/ram1")
    rig.disconnect()
    writer = disk.start_held("write")
    assert (disk.get("closed_reason"), disk.get("held_reason")) == ("outage", "reopen")
    neighbour.unmap()
    with fails_with(errno.EBUSY):
        disk.unmap()
    assert writer.running
    disk.unmap("force")
    assert writer.wait(check=False).status == errno.EIO


def test_reopen_is_retried(guest):
    """A device that the server gets late is opened late. Its new write cache loses no flush."""
    rig = Rig(guest)
    guest.run(["ln", "-s", rig.spy(), "disk"])
    guest.write("/sys/block/spy/queue/write_cache", "write through")
    disk = rig.map("/run/work/disk", "hold_time=600")
    rig.drop_session()
    writer = disk.start_held("fua")
    guest.run("mv disk hidden")
    rig.reconnect()
    guest.wait_dmesg("rnbd0: cannot reopen: -ENOENT")

    guest.write("/sys/block/spy/queue/write_cache", "write back")
    guest.write(f"{SPY}/verbose", 1)
    guest.run("mv hidden disk")
    writer.wait()
    assert first_bytes(guest, "/dev/spy", 4096) == b"w" * 4096
    assert re.search(r"spy: WRITE 0\+8 fua", guest.dmesg()), guest.dmesg()


@pytest.mark.kernel("stock")
@pytest.mark.soak
def test_cut_without_retry_grace(guest):
    """A card gives up after its seven retries. The only path still outlasts a cut of 10 s."""
    guest.write("/sys/module/rdma_rxe/parameters/retry_grace", 0)
    rig = Rig(guest)
    disk = rig.map()
    rig.net.netem("loss 100%")
    writer = disk.start("write")
    # The length of the outage is what is being tested.
    guest.run(["sleep", "10"])
    rig.net.netem(None)
    writer.wait()
    assert first_bytes(guest, "/dev/ram0", 4096) == b"w" * 4096
    assert guest.read(f"{rig.client_path()}/stats/reconnects") == "0 0\n"


def test_one_connection_lost(guest):
    """A path is left in the usual time although only one of its I/O connections is silent."""
    rig = Rig(guest)
    disk = rig.map()
    rig.add_path()
    drop_connection(rig.net, lambda numbers: numbers[-1])
    guest.run(["taskset", "2", *fio_command(disk.node, "--size=1M")])
    assert guest.wait_dmesg(r"192.0.2.2: silent for (\d+) ms")[1] == "3000"


def test_late_request_takes_another_path(guest):
    """A timeout that comes before the failover fails nothing, if the path is to blame."""
    rig = Rig(guest)
    guest.write("/sys/module/rtrs_core/parameters/failover_timeout_ms", 12000)
    disk = rig.map()
    rig.add_path()
    guest.write(f"{disk.dir}/queue/io_timeout", 5000)
    rig.net.netem("loss 100%")
    guest.run(fio_command(disk.node, "--size=1M"))
    assert re.search(r"connection \d+ is silent, and chunk \d+ is late", guest.dmesg())
