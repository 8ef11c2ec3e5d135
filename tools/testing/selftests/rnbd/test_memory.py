# SPDX-License-Identifier: GPL-2.0-only
"""RNBD when memory is short."""
import errno

from harness import Failure, test, wait_until
from harness.faults import EVERY_MODULE, Allocator, module_text

from .util import CLIENT_DEVICES, Rig, fio_command

PLENTY = 1000000


@test(kernel="debug", soak=True)
def failed_allocations(guest):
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


@test(kernel="debug", soak=True)
def io_needs_no_memory(guest):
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


@test(kernel="stock", memory=512, soak=True)
def memory_pressure(guest):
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


@test(kernel="stock", memory=512, soak=True)
def reconnects_under_memory_pressure(guest):
    """The only path to the swap device is lost again and again, at the default queue depth."""
    rig = Rig(guest, rtrs=())
    guest.run("dd if=/dev/zero of=/dev/ram0 bs=1M count=32 oflag=direct")
    disk = rig.map("/dev/ram0", "hold_time=600")
    guest.run(f"mkswap {disk.node}; swapon {disk.node}")
    guest.defer(["swapoff", disk.node])
    hog = guest.start(["swap_hog", "8"])

    def requests():
        return sum(map(int, guest.read(f"{disk.dir}/stat").split()[0:5:4]))

    outages = 0
    while hog.running:
        before = requests()
        wait_until(lambda: requests() > before + 8 or not hog.running, "swapping")
        rig.disconnect()
        rig.reconnect()
        outages += 1
    assert "verified" in hog.wait().out and outages > 2, outages
