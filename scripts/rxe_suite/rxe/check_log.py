# SPDX-License-Identifier: GPL-2.0-only
"""Parses the checker's log, and resolves stack frames to functions and lines."""
import errno
import functools
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Optional

from ..errors import explained
from .check_library import NAME, PACKAGES

ERRORS = ("send_buffer_changed", "receive_buffer_written", "read_buffer_written",
          "buffer_read_early", "posted_twice", "buffer_freed", "buffer_unmapped", "region_in_use",
          "stale_region", "bad_key", "bad_range", "bad_rights", "bad_pd", "failed_request",
          "send_queue_overflow", "cq_overflow", "missing_fence", "missed_event",
          "unacknowledged_events", "destroyed_in_use", "destroyed_twice", "used_after_destroy")
NOTES = ("leak", "outstanding_sends", "shared_buffer", "unmapped_region", "small_cq", "unchecked")

ET_EXEC = 2
LIBC = re.compile(r"/lib(c|pthread)[.-][^/]*$")
RUNTIME = re.compile(rf"/(libasan\.so[^/]*|libclang_rt[^/]*|{NAME})$")
RUNTIME_FUNCTIONS = ("__asan", "__sanitizer", "__interceptor")


@dataclass(frozen=True)
class Frame:
    module: str
    offset: int
    function: Optional[str] = None
    file: Optional[str] = None
    line: Optional[int] = None


@dataclass
class Stack:
    title: str
    frames: list[Frame] = field(default_factory=list)


@dataclass
class Finding:
    level: str  # "error", "note" or "suppressed"
    check: str
    message: str
    pid: int
    # If not 0, an ID with which the process may later downgrade this error to a note.
    suspicion: int
    program: str = ""
    stacks: list[Stack] = field(default_factory=list)
    named: bool = False


def is_relocated(module: str) -> bool:
    try:
        with open(module, "rb") as file:
            return int.from_bytes(file.read(18)[16:], sys.byteorder) != ET_EXEC
    except OSError:
        return True


def without_start_up(frames: list[Frame]) -> list[Frame]:
    """Drop the outermost frames, which are _start and libc's start-up code."""
    end = len(frames)
    if end > 2 and LIBC.search(frames[-2].module):
        end -= 1
    while end > 1 and LIBC.search(frames[end - 1].module):
        end -= 1
    return frames[:end]


class Log:
    """Incremental reader of the log that rxe-check/report.c appends to."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.unfinished = b""
        self.findings: list[Finding] = []
        self.suspected: dict[tuple[int, int], list[Finding]] = {}
        self.relocated: dict[str, bool] = {}
        # Maps each process that has opened a device to whether a device accepted the seed.
        self.opened: dict[int, bool] = {}

    def read(self) -> list[Finding]:
        """Return the findings that are new."""
        known = len(self.findings)
        *records, self.unfinished = (self.unfinished + self.file.read()).split(b"\n\n")
        for record in records:
            first, *rest = os.fsdecode(record).split("\n")
            kind, pid, number, *words = first.split(" ", 4)
            key = (int(pid), int(number))
            if kind == "opened":
                self.opened[key[0]] = self.opened.get(key[0]) or bool(key[1])
            elif kind == "withdraw":
                for finding in self.suspected.pop(key, []):
                    finding.level = "note"
            else:
                finding = Finding(kind, words[0], words[1], *key)
                self.add_details(finding, rest)
                self.findings.append(finding)
                if finding.suspicion:
                    self.suspected.setdefault(key, []).append(finding)
        return self.findings[known:]

    def add_details(self, finding: Finding, lines: list[str]) -> None:
        for line in lines:
            kind, text = line.split(" ", 1)
            if kind == "program":
                finding.program = text
            elif kind == "stack":
                finding.stacks.append(Stack(text))
            else:
                address, base, module = text.split(" ", 2)
                if module not in self.relocated:
                    self.relocated[module] = is_relocated(module)
                finding.stacks[-1].frames.append(
                    Frame(module, int(address, 16) - int(base, 16) * self.relocated[module]))
        for stack in finding.stacks:
            stack.frames = without_start_up([frame for frame in stack.frames
                                             if not RUNTIME.search(frame.module)])


def binutils(*command: str, text: str = "") -> str:
    with explained("cannot name the stack's functions",
                   {errno.ENOENT: (f"there is no {command[0]}", PACKAGES)}):
        return os.fsdecode(subprocess.run(command, input=text.encode(), capture_output=True).stdout)


@functools.cache
def symbols(module: str) -> list[range]:
    """Return the address ranges of functions. For a stripped file, use its dynamic symbols."""
    listing = binutils("nm", "--print-size", "--defined-only", module) or \
        binutils("nm", "--print-size", "--defined-only", "--dynamic", module)
    return [range(int(start, 16), int(start, 16) + int(size, 16))
            for start, size in re.findall(r"^(\w+) (\w+) [TtWwi] ", listing, re.M)]


def named_frame(module: str, offset: int, function: str, file: str, line: str) -> Frame:
    """Build a frame from addr2line's answer.

    Without debug info, addr2line names the preceding symbol even if it is far away, so check that
    the address is inside a function.
    """
    if line not in ("0", "?"):
        return Frame(module, offset, function, file, int(line))
    inside = function != "??" and any(offset in symbol for symbol in symbols(module))
    return Frame(module, offset, function if inside else None)


def look_up(module: str, offsets: set[int]) -> dict[Frame, list[Frame]]:
    """Map each address to its function, followed by the functions that it was inlined into."""
    output = binutils("addr2line", "--addresses", "--functions", "--inlines", "--demangle",
                      f"--exe={module}", text="".join(f"{offset:#x}\n" for offset in offsets))
    return {Frame(module, int(address, 16)): [
        named_frame(module, int(address, 16), *place)
        for place in re.findall(r"(.*)\n(.*):(\d+|\?).*\n", text)]
        for address, text in re.findall(r"^0x(\w+)\n((?:(?!0x).*\n)*)", output, re.M)}


def name_frames(findings: list[Finding]) -> None:
    """Resolve all frames. Those in a missing or symbol-less file keep only their offsets."""
    stacks = [stack for finding in findings if not finding.named for stack in finding.stacks]
    offsets: dict[str, set[int]] = {}
    for stack in stacks:
        for frame in stack.frames:
            offsets.setdefault(frame.module, set()).add(frame.offset)
    names: dict[Frame, list[Frame]] = {}
    for module, wanted in offsets.items():
        names.update(look_up(module, wanted) if Path(module).is_file() else {})
    for stack in stacks:
        stack.frames = [named for frame in stack.frames for named in names.get(frame) or [frame]
                        if not (named.function or "").startswith(RUNTIME_FUNCTIONS)]
    for finding in findings:
        finding.named = True
