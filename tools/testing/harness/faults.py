# SPDX-License-Identifier: GPL-2.0-only
"""The debug kernel's fault injection, aimed at some modules."""
import itertools
import re
from typing import Iterator

from .errors import Skip
from .guest import Guest

Text = tuple[int, int]

EVERY_MODULE = (0xffffffffa0000000, 0xffffffffff000000)
SETTINGS = ("probability", "interval", "times", "verbose", "ignore-gfp-wait", "stacktrace-depth",
            "require-start", "require-end")


def module_text(guest: Guest, pattern: str) -> Text:
    """From the first to the last function of the modules whose names match."""
    found = re.finditer(rf"^(\w+) [tT] \S+\t\[(?:{pattern})\]", guest.read("/proc/kallsyms"), re.M)
    addresses = [int(symbol[1], 16) for symbol in found]
    return min(addresses), max(addresses) + 256


class Allocator:
    """Fails allocations that have some text within a number of stack frames of them."""

    def __init__(self, guest: Guest, kind: str, frames: int) -> None:
        """kind is "failslab" or "fail_page_alloc"."""
        self._guest = guest
        self._kind = kind
        self._directory = f"/sys/kernel/debug/{kind}"
        if not guest.exists(self._directory):
            raise Skip("this kernel has no fault injection")
        saved = {name: guest.read(f"{self._directory}/{name}") for name in SETTINGS}
        guest.defer(lambda: self.set(**saved))
        self.set(ignore_gfp_wait="N", verbose=0, stacktrace_depth=frames)

    def set(self, **settings: object) -> None:
        for name, value in settings.items():
            self._guest.write(f"{self._directory}/{name.replace('_', '-')}", str(value))

    def fail(self, text: Text, percent: int = 100, times: int = -1, interval: int = 1) -> None:
        self.set(require_start=hex(text[0]), require_end=hex(text[1]), interval=interval,
                 times=times, probability=percent)

    def stop(self) -> None:
        self.set(probability=0)

    def failures_left(self) -> int:
        return int(self._guest.read(f"{self._directory}/times"), 0)

    def walk(self, text: Text) -> Iterator[int]:
        """Fail the first allocation of the loop's body, then the second, until none is left.

        Workers are out of reach of fail-nth. So this follows the kernel's count of candidates,
        which only a boot resets: one fails when the count is a multiple of the interval.
        """
        counts = self._guest.fault_candidates
        for nth in itertools.count(1):
            interval = counts[self._kind] + nth
            self.fail(text, times=1, interval=interval)
            yield nth
            self.stop()
            if self.failures_left():
                counts[self._kind] += nth - 1
                return
            # An interval of 1 counts nothing.
            counts[self._kind] = interval if interval > 1 else 0
