# SPDX-License-Identifier: GPL-2.0-only
"""A process in a guest."""
import os
import re
import shlex
import signal
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Callable, Sequence, Union

from .channel import Channel, Op
from .errors import Failure, Timeout

Command = Union[str, Sequence[Union[str, int, Path]]]
# pytest leaves this module's frames out of its tracebacks.
__tracebackhide__ = True


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str


class Process:
    def __init__(self, channel: Channel, command: Command, log: Callable[[str], None],
                 op: Op) -> None:
        if isinstance(command, str):
            self.command, argv = command, ["bash", "-e", "-o", "pipefail", "-c", command]
        else:
            argv = [str(word) for word in command]
            self.command = shlex.join(argv)
        log(f"$ {self.command}")
        self._channel = channel
        self._log = log
        self._logged = False
        self._request = channel.send(op, b"".join(os.fsencode(word) + b"\0" for word in argv))

    @property
    def out(self) -> str:
        return bytes(self._request.out).decode(errors="replace")

    @property
    def err(self) -> str:
        return bytes(self._request.err).decode(errors="replace")

    @property
    def running(self) -> bool:
        return self._request.result is None

    @property
    def pid(self) -> int:
        self._wait(lambda: self._request.pid or not self.running, "the start", 300)
        return self._request.pid

    def _wait(self, condition: Callable[[], object], what: str, timeout: float) -> None:
        try:
            self._channel.wait(condition, f"{what} of: {self.command}", timeout)
        except Timeout as error:
            raise Timeout(f"{error}\n{self._tail()}") from None
        if (result := self._request.result or 0) < 0:
            raise Failure(f"cannot run {self.command}: {os.strerror(-result)}")

    def _tail(self) -> str:
        return (self.out[-3000:] + self.err[-3000:]).rstrip()

    def log_output(self) -> None:
        if not self._logged and (text := (self.out + self.err).rstrip()):
            self._log(re.sub(r"(.{400}).+", r"\1...", text))
        self._logged = True

    def wait(self, check: bool = True, timeout: float = 300) -> Result:
        self._wait(lambda: not self.running, "the end", timeout)
        self.log_output()
        status = self._request.result or 0
        if check and status:
            raise Failure(f"exit status {status} from: {self.command}\n{self._tail()}")
        return Result(status, self.out, self.err)

    def wait_for(self, pattern: str, timeout: float = 120) -> re.Match[str]:
        """Wait until stdout or stderr matches."""
        def search() -> Union[re.Match[str], None]:
            return re.search(pattern, self.out, re.M) or re.search(pattern, self.err, re.M)

        self._wait(lambda: search() or not self.running, f"/{pattern}/ in the output", timeout)
        if match := search():
            return match
        raise Failure(f"exit status {self._request.result} before /{pattern}/ from: "
                      f"{self.command}\n{self._tail()}")

    def relay(self, out: BinaryIO, err: BinaryIO, timeout: float) -> int:
        """Copy its output to the files as it arrives, without keeping it. Return its status."""
        def has_ended() -> bool:
            for data, file in ((self._request.out, out), (self._request.err, err)):
                file.write(data)
                file.flush()
                data.clear()
            return not self.running

        self._wait(has_ended, "the end", timeout)
        return self._request.result or 0

    def _control(self, op: Op, data: bytes, value: int, timeout: float = 300) -> None:
        request = self._channel.send(op, data, value)
        self._wait(lambda: request.result is not None, op.name.lower(), timeout)

    def _input(self, op: Op, data: bytes, timeout: float) -> None:
        if not (self.pid and self.running):
            raise Failure(f"no longer reading its input: {self.command}\n{self._tail()}")
        self._control(op, data, self._request.input_fd, timeout)

    def send(self, text: str) -> None:
        self._input(Op.INPUT, text.encode(), 300)

    def feed(self, data: bytes) -> None:
        """Like send(), but the process may take any time to read it."""
        self._input(Op.INPUT, data, threading.TIMEOUT_MAX)

    def end_input(self) -> None:
        self._input(Op.END_INPUT, b"", 300)

    def kill(self, signal: int = signal.SIGKILL) -> None:
        """Signal the process and its group."""
        if self.pid and self.running:
            self._control(Op.KILL, b"%d" % signal, -self.pid)
