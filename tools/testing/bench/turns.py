# SPDX-License-Identifier: GPL-2.0-only
"""Measures the host's time to emulate a message, for ours and for TCP.

The two take short turns in one guest, so that other load on the host slows both alike. The time
is QEMU's CPU time, which leaves out the time that QEMU waited for a CPU.
"""
from pathlib import Path

from harness import Failure
from harness.guest import Guest
from harness.process import Process
from harness.topology import Net

from . import measure
from .cases import Case
from .profile import Plugin
from .sample import Sample, parse_samples

TURNS = 7
# These are milliseconds of the guest's clock.
SETTINGS = {"paced": 1, "warmup": 5, "ms": 30}


class CpuTimer(Plugin):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory, "cputime")

    def take(self) -> int:
        """Return the nanoseconds of the last turn. A stale figure cannot be read twice."""
        used = int(self.output.read_text())
        self.output.unlink()
        return used


def take_turn(load: Process, number: int, timer: CpuTimer) -> Sample:
    load.send("\n")
    load.wait_for(rf"\A(?:.* finished=\d\n){{{number + 1}}}")
    sample = parse_samples(load.out)[number]
    if not sample.finished:
        raise Failure(f"a turn reached its time limit: {load.command}")
    sample.ns = timer.take()
    return sample


def alternate(guest: Guest, net: Net, case: Case, timer: CpuTimer) -> list[Sample]:
    """Return one sample per turn: ours at the even places, and TCP's at the odd ones."""
    loads = []
    for command in measure.paired_commands(guest, net, case, SETTINGS):
        loads.append(guest.start(command))
        loads[-1].wait_for("^ready$")
    samples = [take_turn(load, number, timer) for number in range(1 + TURNS) for load in loads]
    for load in loads:
        # It checks its data before it exits.
        load.end_input()
        load.wait()
    # The first turn of each is dropped, because QEMU translates the code during it.
    return samples[len(loads):]
