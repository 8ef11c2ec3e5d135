# SPDX-License-Identifier: GPL-2.0-only
"""Uses the debug kernel's fault injection to fail the allocations of chosen modules."""
import itertools
import re
from typing import Iterator

import pytest

from .guest import Guest

Text = tuple[int, int]

EVERY_MODULE = (0xffffffffa0000000, 0xffffffffff000000)
SETTINGS = ("probability", "interval", "times", "verbose", "ignore-gfp-wait", "stacktrace-depth",
            "require-start", "require-end")


def module_text(guest: Guest, pattern: str) -> Text:
    """Return the address range that holds the functions of the modules whose names match."""
    found = re.finditer(rf"^(\w+) [tT] \S+\t\[(?:{pattern})\]", guest.read("/proc/kallsyms"), re.M)
    addresses = [int(symbol[1], 16) for symbol in found]
    return min(addresses), max(addresses) + 256


class Allocator:
    """Fails an allocation if one of its nearest callers lies in a given address range."""

    def __init__(self, guest: Guest, kind: str, frames: int) -> None:
        """kind is "failslab" or "fail_page_alloc"."""
        self._guest = guest
        self._kind = kind
        self._directory = f"/sys/kernel/debug/{kind}"
        if not guest.exists(self._directory):
            pytest.skip("this kernel has no fault injection")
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

        fail-nth cannot be set for kernel workers, so this uses the interval instead. The kernel
        counts the matching allocations since boot, and fails one whenever that count is a
        multiple of the interval. guest.fault_candidates mirrors the count.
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
            # With an interval of 1, the kernel does not advance its count.
            counts[self._kind] = interval if interval > 1 else 0
