# SPDX-License-Identifier: GPL-2.0-only
"""Processes, files and the kernel log of a running guest."""
import os
import re
from pathlib import Path
from typing import Callable, Optional, Union

from .channel import Channel, Op
from .errors import Failure, wait_until
from .process import Command, Process, Result

GuestPath = Union[str, Path]
# pytest leaves this module's frames out of its tracebacks.
__tracebackhide__ = True

# The first line of anything that a healthy kernel does not print.
REPORT = re.compile("|".join((
    r"WARNING:", r"\bBUG[: ]", r"\bOops\b", r"UBSAN:", r"ODEBUG:", r"Kernel panic",
    r"general protection fault", r"INFO: task .* blocked", r"INFO: trying to register",
    r"rcu.* detected .*stall", r"turning off the locking", r"unregister_netdevice: waiting",
    r"page allocation failure", r"Out of memory", r"hw csum failure", r"Dead loop on",
    r"NOHZ tick-stop error", r"kmemleak: (Trying|Found|Kernel memory leak detector disabled)",
    # Fault injection can fail the allocation of a scan area, which kmemleak survives.
    r"kmemleak: Cannot (?!allocate a scan area)")))


class Shell:
    def __init__(self, channel: Channel, log: Callable[[str], None]) -> None:
        self.log = log
        self._channel = channel
        self._processes: list[Process] = []
        self._commands: list[str] = []
        self._kernel_log: list[str] = []
        self._shown_from = 0
        self._allowed: list[str] = []

    def _spawn(self, command: Command, op: Op) -> Process:
        process = Process(self._channel, command, self.log, op)
        self._commands.append(process.command)
        return process

    def start(self, command: Command) -> Process:
        process = self._spawn(command, Op.SPAWN_WITH_INPUT)
        self._processes.append(process)
        return process

    def run(self, command: Command, check: bool = True, timeout: float = 300) -> Result:
        return self._spawn(command, Op.SPAWN).wait(check, timeout)

    def _call(self, op: Op, path: GuestPath, data: bytes = b"", value: int = 0,
              timeout: float = 300) -> bytes:
        request = self._channel.send(op, os.fsencode(path) + b"\0" + data, value)
        self._channel.wait(lambda: request.result is not None, f"{op.name.lower()} {path}", timeout)
        if request.result:
            raise OSError(-request.result, os.strerror(-request.result), str(path))
        return bytes(request.out)

    def read_bytes(self, path: GuestPath) -> bytes:
        return self._call(Op.READ, path)

    def read(self, path: GuestPath) -> str:
        return self.read_bytes(path).decode(errors="replace")

    def write(self, path: GuestPath, data: Union[str, bytes, int], timeout: float = 300) -> None:
        self.log(f"write {path} {data!r:.200}")
        self._call(Op.WRITE, path, data if isinstance(data, bytes) else str(data).encode(),
                   timeout=timeout)

    def exists(self, path: GuestPath) -> bool:
        try:
            self._call(Op.ACCESS, path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def listdir(self, path: GuestPath) -> list[str]:
        names = self._call(Op.LIST, path).split(b"\0")
        return sorted(os.fsdecode(name) for name in names if name not in (b"", b".", b".."))

    def log_started_output(self) -> None:
        for process in self._processes:
            process.log_output()

    def kill_processes(self) -> None:
        """End everything in the guest but the agent."""
        self._call(Op.KILL, "9", value=-1)
        for process in self._processes:
            process.wait(check=False)
        self._processes.clear()

    def _fetch_kernel_log(self) -> None:
        for record in self._call(Op.KERNEL_LOG, "").decode(errors="replace").splitlines():
            if not record.startswith(" "):
                prefix, _, text = record.partition(";")
                for line in text.replace("\\x09", "\t").split("\\x0a"):
                    self._kernel_log.append(line)
                    self.log(f"[{int(prefix.split(',')[2]) / 1e6:11.6f}] {line}")

    def dmesg(self) -> str:
        self._fetch_kernel_log()
        return "".join(f"{line}\n" for line in self._kernel_log[self._shown_from:])

    def clear_dmesg(self) -> None:
        """Hide the lines so far from dmesg(), but not from check_kernel_log()."""
        self._fetch_kernel_log()
        self._shown_from = len(self._kernel_log)

    def wait_dmesg(self, pattern: str, timeout: float = 120) -> re.Match[str]:
        return wait_until(lambda: re.search(pattern, self.dmesg(), re.M),
                          f"/{pattern}/ in the kernel log", timeout)

    def allow_log(self, pattern: str) -> None:
        self._allowed.append(pattern)

    def check_kernel_log(self) -> None:
        """Fail on any report since the last check."""
        self._fetch_kernel_log()
        lines, allowed = self._kernel_log, self._allowed
        self._kernel_log, self._allowed, self._shown_from = [], [], 0
        for index, line in enumerate(lines):
            if REPORT.search(line) and not any(re.search(pattern, line) for pattern in allowed):
                raise Failure("the kernel reported:\n" + "\n".join(lines[index:index + 70]))

    def wait_listening(self, port: int, netns: Optional[str] = None) -> None:
        tables = ["/proc/net/tcp", "/proc/net/tcp6"]

        def sockets() -> str:
            if netns:
                return self.run(["ip", "netns", "exec", netns, "cat", *tables], check=False).out
            return "".join(self.read(table) for table in tables if self.exists(table))

        wait_until(lambda: re.search(rf":{port:04X} 0+:0000 0A ", sockets()), f"TCP port {port}")

    def wait_rdma_listening(self, port: int, netns: Optional[str] = None) -> None:
        command = ["ip", "netns", "exec", netns] if netns else []
        command += ["rdma", "resource", "show", "cm_id"]
        wait_until(lambda: re.search(rf"state LISTEN .*src-addr \S+:{port}\b",
                                     self.run(command).out), f"rdma_cm port {port}")
