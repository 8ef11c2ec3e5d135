# SPDX-License-Identifier: GPL-2.0-only
"""RNBD when memory is short."""
import errno
import itertools
from typing import Iterator

from harness import Failure, Skip, test, wait_until

from .util import CLIENT_DEVICES, Rig, fio_command

FAILSLAB = "/sys/kernel/debug/failslab"
MODULE_AREA = (0xffffffffa0000000, 0xffffffffff000000)


def module_text(guest, name: str) -> tuple[int, int]:
    lines = guest.run(["grep", rf" [tT] .*\[{name}\]", "/proc/kallsyms"]).out.splitlines()
    addresses = [int(line.split()[0], 16) for line in lines]
    return min(addresses), max(addresses) + 256


class Failslab:
    """Fails allocations made by a range of code, or by the helpers that it calls."""

    def __init__(self, guest) -> None:
        if not guest.exists(FAILSLAB):
            raise Skip("this kernel has no fault injection")
        self.guest = guest
        # The kernel's count of candidates, which only a boot resets.
        self.seen = 0
        guest.defer(lambda: self.set(probability=0))
        self.set(ignore_gfp_wait="N", verbose=0, stacktrace_depth=6)

    def set(self, **settings: object) -> None:
        for name, value in settings.items():
            self.guest.write(f"{FAILSLAB}/{name.replace('_', '-')}", str(value))

    def aim(self, text: tuple[int, int]) -> None:
        self.set(require_start=hex(text[0]), require_end=hex(text[1]))

    def walk(self, text: tuple[int, int]) -> Iterator[int]:
        """Fail the first allocation of the loop's body, then the second, until none is left."""
        self.aim(text)
        for nth in itertools.count(1):
            # One fails when the count is a multiple of the interval; 1 does not count.
            interval = self.seen + nth
            self.set(interval=interval, times=1, probability=100)
            yield nth
            self.set(probability=0)
            if int(self.guest.read(f"{FAILSLAB}/times"), 0):
                self.seen += nth - 1
                return
            self.seen = interval if interval > 1 else 0


@test(fresh=True, soak=True, cost=60)
def failed_allocations(guest):
    """Each allocation of loading and of mapping fails in turn, and leaves nothing behind."""
    failslab = Failslab(guest)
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
                failslab.set(probability=0)
                assert disk.do("write") == 0
                disk.unmap()
            failslab.set(probability=0)
            assert not guest.listdir(CLIENT_DEVICES) and not guest.exists("/sys/block/rnbd0")
            wait_until(lambda: not guest.listdir("/sys/class/rtrs-server"), "the session to end")
            assert not rig.exports()
        assert refusals >= 8, (module, refusals)

    for module in ("rnbd_client", "rnbd_server"):
        guest.unload(module)
        refusals = 0
        for _ in failslab.walk(MODULE_AREA):
            try:
                guest.load(module)
            except Failure as failure:
                assert "Cannot allocate memory" in str(failure) or "Input/output" in str(failure)
                refusals += 1
            else:
                failslab.set(probability=0)
                guest.unload(module)
            assert not guest.exists(f"/sys/class/{module.replace('_', '-')}")
        assert refusals >= 4, (module, refusals)


@test(soak=True, cost=15)
def io_needs_no_memory(guest):
    """Verified I/O goes on while every allocation of RNBD's and every tenth other one fails."""
    failslab = Failslab(guest)
    rig = Rig(guest)
    disk = rig.map()
    for module, percent in (("rnbd_client", 100), ("rnbd_server", 100), ("rdma_rxe", 10)):
        failslab.aim(module_text(guest, module))
        # Only what cannot sleep: the RAM disk needs the rest.
        failslab.set(ignore_gfp_wait="Y", interval=1, times=-1, probability=percent)
        guest.run(fio_command(disk.node, "--size=1M", "--bsrange=4k-64k"))
    assert "no path left" not in guest.dmesg()


@test(kernel="stock", memory=512, cost=30)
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
