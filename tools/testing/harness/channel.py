# SPDX-License-Identifier: GPL-2.0-only
"""Requests to a guest's agent. guest/agent.c is the other end."""
import enum
import itertools
import socket
import struct
import threading
import time
from dataclasses import dataclass, field
from typing import Callable, Optional

from .errors import Failure, Timeout

HEADER = struct.Struct("<IIiI")
Op = enum.IntEnum("Op", "SPAWN SPAWN_WITH_INPUT INPUT END_INPUT KILL READ WRITE LIST ACCESS "
                        "KERNEL_LOG", start=0)
DONE, STARTED, STDOUT, STDERR = range(4)
# pytest leaves this module's frames out of its tracebacks.
__tracebackhide__ = True


@dataclass
class Request:
    out: bytearray = field(default_factory=bytearray)
    err: bytearray = field(default_factory=bytearray)
    pid: int = 0
    input_fd: int = -1
    result: Optional[int] = None


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.deadline = float("inf")
        self._connection = connection
        self._ids = itertools.count()
        self._pending: dict[int, Request] = {}
        self._closed = False
        self._changed = threading.Condition()
        self._sending = threading.Lock()
        threading.Thread(target=self._receive, daemon=True).start()

    def _receive(self) -> None:
        try:
            with self._connection.makefile("rb") as stream:
                while len(header := stream.read(HEADER.size)) == HEADER.size:
                    kind, number, value, length = HEADER.unpack(header)
                    self._deliver(kind, number, value, stream.read(length))
        except ConnectionResetError:
            pass  # QEMU ended with a request unread.
        finally:
            with self._changed:
                self._closed = True
                self._changed.notify_all()

    def _deliver(self, kind: int, number: int, value: int, data: bytes) -> None:
        with self._changed:
            request = self._pending[number]
            if kind == STDOUT:
                request.out += data
            elif kind == STDERR:
                request.err += data
            elif kind == STARTED:
                request.pid, request.input_fd = value, int.from_bytes(data, "little")
            else:
                request.result = value
                del self._pending[number]
            self._changed.notify_all()

    def send(self, op: Op, data: bytes = b"", value: int = 0) -> Request:
        with self._sending:
            number = next(self._ids)
            request = self._pending[number] = Request()
            try:
                self._connection.sendall(HEADER.pack(op, number, value, len(data)) + data)
            except ConnectionError:
                raise Failure("the guest has died") from None
        return request

    def wait(self, condition: Callable[[], object], what: str, timeout: float) -> None:
        """Wait for a condition on requests, but never past the test's deadline."""
        limit = min(timeout, self.deadline - time.monotonic())
        with self._changed:
            self._changed.wait_for(lambda: condition() or self._closed, limit)
            if condition():
                return
            if self._closed:
                raise Failure(f"the guest died during {what}")
        raise Timeout(f"waited {timeout:g} s for {what}" if limit == timeout else
                      f"the test's time ran out during {what}")
