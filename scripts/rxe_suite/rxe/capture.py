# SPDX-License-Identifier: GPL-2.0-only
"""rxe capture: writes each RoCE packet to a pcap file exactly once, as it appears on a wire."""
import argparse
import errno
import fcntl
import os
import select
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, Iterator

from ..errors import Error, explained
from ..system import read, write
from . import child, netns, pcap, reports
from .devices import Device, choose
from .result import Result, counted, lines

SWITCHES = ("shortcuts", "batching")


class Capture:
    def __init__(self, devices: list[Device], stack: ExitStack) -> None:
        nets = {known["device"]: known["net"] for known in reports.records("devices")}
        self.taps: dict[pcap.Tap, set[str]] = {}
        for net in {nets[device.name] for device in devices}:
            with netns.entered(net):
                self.taps[stack.enter_context(pcap.Tap())] = \
                    {"lo", *(device.netdev for device in devices if nets[device.name] == net)}
        self.own_gids = {gid.packed for device in devices for gid in device.gids().values()}
        self.waiting: list[pcap.Frame] = []
        self.written = 0

    def frames(self, until: int) -> Iterator[pcap.Frame]:
        """Yield frames from the captured devices as they leave, and all others as they arrive."""
        for tap, netdevs in self.taps.items():
            for frame in tap.frames(until):
                if frame.netdev in netdevs and frame.outgoing == (frame.source() in self.own_gids):
                    yield frame

    def copy_to(self, file: BinaryIO) -> None:
        """Write frames in time order.

        Newer frames are held back, because another tap may still deliver an older one.
        """
        now = time.time_ns()
        frames = sorted([*self.waiting, *self.frames(now)], key=lambda frame: frame.nanoseconds)
        self.waiting = [frame for frame in frames if frame.nanoseconds > now]
        for frame in frames[:len(frames) - len(self.waiting)]:
            pcap.write_frame(file, frame)
            self.written += 1


def restore(path: Path, value: str) -> None:
    with suppress(FileNotFoundError):
        write(path, value)


def capture(args: argparse.Namespace) -> Result:
    devices = choose(args.device)
    with ExitStack() as stack:
        running = Capture(devices, stack)
        # Allow one capture per device: two would restore each other's switch settings.
        for device in devices:
            with explained(f"cannot capture {device.name}", {errno.EAGAIN: (
                    "it is being captured already", "wait for that, or give another --device")}):
                fcntl.flock(stack.enter_context(open(device.path / SWITCHES[0])),
                            fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            file = stack.enter_context(open(args.file, "wb"))
        except OSError as error:
            raise Error(f"cannot write {args.file}: {error.strerror}",
                        "give another FILE") from None
        pcap.write_header(file)
        for path in (device.path / name for device in devices for name in SWITCHES):
            stack.callback(restore, path, read(path))
            write(path, 0)

        process = child.start(args.command)
        stack.callback(process.wait)
        stack.callback(process.terminate)
        ended = os.pidfd_open(process.pid)
        stack.callback(os.close, ended)
        while process.poll() is None:
            select.select([ended, *running.taps], [], [])
            running.copy_to(file)
        running.copy_to(file)
        missed = sum(tap.missed() for tap in running.taps)
    text = f"rxe capture: {counted(running.written, 'packet')} in {args.file}"
    status = child.wait(process)
    return Result({"packets": running.written, "missed": missed, "status": status},
                  lines([text + (f"; {missed:,} more were missed" if missed else "")]), status)
