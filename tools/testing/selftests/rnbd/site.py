# SPDX-License-Identifier: GPL-2.0-only
"""Several hosts on one switch, into which a page of the manual is typed."""
import re
import select
import socket
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Iterator

from harness import TOP, Failure, build, wait_until
from harness.errors import Timeout
from harness.host import BUILD

COMMAND = re.compile(r"^  (\w+)# ((?:.*\\\n)*.*)\n((?:  (?!\w+#).*\n)*)", re.M)


class Site:
    """Host number N has the address 192.0.2.N, and N as the last byte of its MAC address."""

    def __init__(self, stack: ExitStack, count: int) -> None:
        self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=BUILD)))
        self.machines = []
        self.cables, self._ports = {}, {}
        for number in range(1, count + 1):
            self.cables[number], self._ports[number] = map(
                stack.enter_context, socket.socketpair(type=socket.SOCK_DGRAM))
        self._running = True
        switch = threading.Thread(target=self._switch)
        switch.start()
        stack.callback(switch.join)
        stack.callback(setattr, self, "_running", False)

    def _switch(self) -> None:
        """A host that takes no more frames, such as one that is off, loses them."""
        while self._running:
            for source in select.select(self._ports.values(), [], [], 0.2)[0]:
                frame = source.recv(65536)
                for number, port in self._ports.items():
                    if port is not source and (frame[0] & 1 or frame[5] == number):
                        with suppress(BlockingIOError):
                            port.send(frame, socket.MSG_DONTWAIT)

    def add(self, machine):
        """It has a guest while it is on, and can be closed."""
        self.machines.append(machine)
        return machine


@contextmanager
def site(log, count: int) -> Iterator[Site]:
    build.programs()
    with ExitStack() as stack:
        made = Site(stack, count)
        try:
            yield made
            for machine in made.machines:
                if machine.guest:
                    machine.guest.check_kernel_log()
        except (Failure, AssertionError, OSError) as error:
            for machine in made.machines:
                if machine.guest:
                    log(machine.guest.post_mortem(isinstance(error, Timeout)))
            raise
        finally:
            for machine in made.machines:
                machine.close()


def commands(page: str, heading: str) -> list[tuple[str, str, str]]:
    """Of one section: each prompt's host, its command, and the output that the page shows."""
    text = (TOP / "Documentation" / page).read_text()
    section = re.search(rf"^{heading}\n[=-]+\n(.*?)(?=^[=-]{{4,}}\n|\Z)", text, re.M | re.S)
    found = COMMAND.findall(section[1])
    assert found, heading
    return found


def type_in(guest, command: str, shown: str) -> None:
    """A command whose output is shown only looks, and is repeated until the host has got there."""
    pattern = ".*".join(map(re.escape, " ".join(shown.split()).split("...")))

    def shows() -> bool:
        result = guest.run(command, check=not shown)
        return bool(re.search(pattern, " ".join((result.out + result.err).split())))

    wait_until(shows, shown, 200)
