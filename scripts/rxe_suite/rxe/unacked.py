# SPDX-License-Identifier: GPL-2.0-only
"""Finds threads that hang in a destroy call because an event was never acknowledged.

By then the kernel has destroyed the object, and the library waits on a condition variable inside
the object's struct. So the futex that the thread sleeps on gives the address of that struct, and
the pointers in it show its type. This needs permission to trace the process, and a 64-bit glibc.
"""
import os
import platform
import struct
from contextlib import suppress
from pathlib import Path
from typing import Iterator, Optional

from ..system import children, read
from .reports import Record

FUTEX_COMMAND, FUTEX_WAIT_BITSET = 0x7f, 9
# Offset of the futex in a pthread_cond_t, before and since glibc 2.41.
FUTEX_OFFSETS = (40, 32)
MUTEX = 48 if platform.machine() == "aarch64" else 40
# The offsets of the condition variables, and of the fields that point to other objects.
CQ_COND, CQ_CHANNEL = 32 + MUTEX, 8
QP_COND, SRQ_COND, PD = 64 + MUTEX, 32 + MUTEX, 16
CM_ID_COND, CM_ID_CHANNEL = 456, 8
CONTEXT_CMD_FD = 264

ASYNC = "ibv_ack_async_event() for each event of ibv_get_async_event()"


class Memory:
    def __init__(self, process: Path, fd: int) -> None:
        self.process, self.fd = process, fd

    def value(self, address: int, form: str = "Q") -> int:
        """Read a value from the process's memory. Return 0 if the address is not mapped."""
        with suppress(OSError, OverflowError, struct.error):
            return int(struct.unpack(form, os.pread(self.fd, struct.calcsize(form), address))[0])
        return 0

    def names_file(self, address: int, prefix: str) -> bool:
        """Return whether the int at address is a descriptor of a file whose path has this prefix.


        """
        return os.path.realpath(self.process / f"fd/{self.value(address, 'i')}").startswith(prefix)

    def context_of(self, start: int) -> int:
        context = self.value(start)
        return context if self.names_file(context + CONTEXT_CMD_FD, "/dev/infiniband/uverbs") else 0

    def has_sibling(self, start: int, field: int) -> bool:
        """Return whether start is a verbs object whose field points to another in its context."""
        return 0 != self.context_of(start) == self.value(self.value(start + field))

    def awaited(self, cond: int) -> Optional[tuple[str, str]]:
        if self.has_sibling(cond - QP_COND, PD):
            return "ibv_destroy_qp()", ASYNC
        if self.has_sibling(cond - CQ_COND, CQ_CHANNEL):
            return "ibv_destroy_cq()", "ibv_ack_cq_events() for each event of ibv_get_cq_event()"
        if self.has_sibling(cond - SRQ_COND, PD):
            return "ibv_destroy_srq()", ASYNC
        if self.names_file(self.value(cond - CM_ID_COND + CM_ID_CHANNEL),
                           "/dev/infiniband/rdma_cm"):
            return "rdma_destroy_id()", "rdma_ack_cm_event() for each event of rdma_get_cm_event()"
        return None


def futexes(process: Path) -> Iterator[tuple[int, int]]:
    for task in children(process / "task"):
        call = read(task / "syscall").split()
        if len(call) > 3 and int(call[2], 16) & FUTEX_COMMAND == FUTEX_WAIT_BITSET:
            yield int(task.name), int(call[1], 16)


def threads_of(process: Path) -> Iterator[Record]:
    with open(process / "mem", "rb", buffering=0) as file:
        memory = Memory(process, file.fileno())
        for thread, futex in futexes(process):
            found = (memory.awaited((futex & ~7) - offset) for offset in FUTEX_OFFSETS)
            if awaited := next(filter(None, found), None):
                yield {"pid": int(process.name), "comm": read(process / "comm"), "thread": thread,
                       "cause": "event_not_acknowledged",
                       "sentence": "thread {} hangs in {}, which waits for {}".format(
                           thread, *awaited)}


def threads(pid: Optional[int]) -> list[Record]:
    found: list[Record] = []
    for process in [Path(f"/proc/{pid}")] if pid else Path("/proc").glob("[0-9]*"):
        if "/libibverbs.so" in read(process / "maps"):
            with suppress(OSError):
                found += threads_of(process)
    return found
