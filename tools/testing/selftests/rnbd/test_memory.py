# SPDX-License-Identifier: GPL-2.0-only
"""RNBD when memory is short."""
import errno

import pytest

from harness import Failure, wait_until
from harness.faults import EVERY_MODULE, Allocator, module_text

from ..rtrs.block import DISK, map_disk
from ..rtrs.util import SERVER, Path, route
from . import state
from .table import Export
from .util import CLIENT_DEVICES, Rig, fio_command

PLENTY = 1000000
MIN_FREE = "/proc/sys/vm/min_free_kbytes"


@pytest.mark.kernel("debug")
@pytest.mark.soak
def test_failed_allocations(guest):
    """Each allocation of loading and of mapping fails in turn, and leaves nothing behind."""
    failslab = Allocator(guest, "failslab", 6)
    rig = Rig(guest, rtrs=("sess_queue_depth=2",))
    for module in ("rnbd_client", "rnbd_server"):
        refusals = 0
        for _ in failslab.walk(module_text(guest, module)):
            try:
                disk = rig.map()
            except OSError as error:
                # A server that cannot set up a session can only hang up.
                assert error.errno in (errno.ENOMEM, errno.ECONNRESET), error
                refusals += 1
            else:
                failslab.stop()
                assert disk.do("write") == 0
                disk.unmap()
            failslab.stop()
            assert not guest.listdir(CLIENT_DEVICES) and not guest.exists("/sys/block/rnbd0")
            wait_until(lambda: not guest.listdir("/sys/class/rtrs-server"), "the session to end")
            assert not rig.exports()
        assert refusals >= 8, (module, refusals)

    for module in ("rnbd_client", "rnbd_server"):
        guest.unload(module)
        refusals = 0
        for _ in failslab.walk(EVERY_MODULE):
            try:
                guest.load(module)
            except Failure as failure:
                assert "Cannot allocate memory" in str(failure) or "Input/output" in str(failure)
                refusals += 1
            else:
                failslab.stop()
                guest.unload(module)
            assert not guest.exists(f"/sys/class/{module.replace('_', '-')}")
        assert refusals >= 4, (module, refusals)


@pytest.mark.kernel("debug")
def test_state_file(guest):
    """Whoever first needs the file hears that memory is short, and not that a disk has failed."""
    failslab = Allocator(guest, "failslab", 6)
    rig = Rig(guest, "state_file=/run/work/state")
    guest.write("/run/work/state", state.claim(bytes(16), b"other", 1, 0))
    export = Export(guest, "a")
    export.set("device", "/dev/ram0")
    for attribute, value in (("enable", 1), ("clients", "192.0.2.1 rw")):
        codes = set()
        for _ in failslab.walk(module_text(guest, "rnbd_server")):
            try:
                export.set(attribute, value)
            except OSError as error:
                codes.add(error.errno)
        assert codes == {errno.ENOMEM}, (attribute, codes)
    assert rig.map("a").do("write") == 0


@pytest.mark.kernel("debug")
@pytest.mark.soak
def test_io_needs_no_memory(guest):
    """Verified I/O goes on while every allocation of RNBD's and every tenth other one fails."""
    failslab = Allocator(guest, "failslab", 6)
    rig = Rig(guest)
    disk = rig.map()
    # Only what cannot sleep: the RAM disk needs the rest.
    failslab.set(ignore_gfp_wait="Y")
    for module, percent in (("rnbd_client", 100), ("rnbd_server", 100), ("rdma_rxe", 10)):
        failslab.fail(module_text(guest, module), percent, times=PLENTY)
        guest.run(fio_command(disk.node, "--size=1M", "--bsrange=4k-64k"))
    assert failslab.failures_left() < PLENTY, "no packet's allocation failed"
    assert "no path left" not in guest.dmesg()


@pytest.mark.kernel("stock")
@pytest.mark.machine(memory=512)
@pytest.mark.soak
def test_memory_pressure(guest):
    """A process larger than the free memory swaps to a mapping, and reads its pages back."""
    rig = Rig(guest)
    # brd would allocate as it is written to.
    guest.run("dd if=/dev/zero of=/dev/ram0 bs=1M count=32 oflag=direct")
    disk = rig.map()
    guest.run(f"mkswap {disk.node}; swapon {disk.node}")
    guest.defer(["swapoff", disk.node])
    out = guest.run(["swap_hog", "8"]).out
    fields = guest.read(f"{disk.dir}/stat").split()
    assert "verified" in out and int(fields[6]) >= 8 * 2048 and int(fields[2]) >= 2048, fields
    assert "no path left" not in guest.dmesg()


@pytest.mark.kernel("stock")
@pytest.mark.machine(memory=512)
@pytest.mark.soak
def test_reconnects_under_memory_pressure(guest, peer):
    """The swap device's server restarts, while a process takes all the memory that is free."""
    net = guest.connect(peer)
    peer.load("brd", "rd_nr=1", "rd_size=32768")
    peer.load("rnbd_server", "dev_search_path=/")
    map_disk(guest, route(net), options="hold_time=600")
    guest.run(f"mkswap {DISK}; swapon {DISK}")
    guest.defer(["swapoff", DISK])
    path = Path(peer, route(net), side=SERVER)
    path.pull("stats/rdma")

    hog = guest.start(["swap_hog", "16"])
    for _ in range(3):
        wait_until(lambda: not hog.running or path.exists and path.requests > 16, "swapping", 60)
        peer.unload("rnbd_server")
        # Time for the process to take what the lost path has freed.
        peer.run(["sleep", "1"])
        peer.load("rnbd_server", "dev_search_path=/")
    assert "verified" in hog.wait().out


@pytest.mark.kernel("stock")
@pytest.mark.machine(memory=512, cards="igb", parallel=True)
def test_swaps_from_the_reserves(guest):
    """Only the reserves are free, so no memory comes back until packets have used them."""
    net = guest.card()
    guest.load("brd", "rd_nr=1", "rd_size=131072")
    # brd would allocate as it is written to.
    guest.run("dd if=/dev/zero of=/dev/ram0 bs=1M count=128 oflag=direct")
    guest.load("rnbd_server", "dev_search_path=/")
    map_disk(guest, route(net), options="hold_time=600")
    guest.run(f"mkswap {DISK}; swapon {DISK}")
    guest.defer(["swapoff", DISK])
    before = int(guest.read(MIN_FREE))
    guest.defer(f"echo {before} >{MIN_FREE}")

    assert "verified" in guest.run(["swap_hog", "48", "starve"], timeout=60).out
    assert int(guest.read(MIN_FREE)) > before
    assert "no path left" not in guest.dmesg()
