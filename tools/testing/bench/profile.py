# SPDX-License-Identifier: GPL-2.0-only
"""Builds the QEMU plugins, and shows the instructions per message in each kernel function."""
import bisect
import collections
from pathlib import Path
from typing import Optional

from harness.guest import Guest
from harness.host import TESTING, host_run
from harness.qemu import option


class Plugin:
    """Builds plugin/NAME.c, and names the file that it writes."""

    def __init__(self, directory: Path, name: str) -> None:
        library = directory / f"{name}.so"
        host_run("cc", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-o", library,
                 TESTING / f"bench/plugin/{name}.c")
        self.output = directory / f"{name}.counts"
        self.qemu_options = ("-plugin", f"{option(library)},out={option(self.output)}")


class Profiler(Plugin):
    def __init__(self, directory: Path, lines: Optional[int]) -> None:
        super().__init__(directory, "profile")
        self._lines = lines

    def instructions(self) -> int:
        """Return the last run's count. Unlike the guest's clock, it excludes idle time."""
        return sum(map(int, self.output.read_text().split()[1::2]))

    def show(self, guest: Guest, messages: float) -> None:
        """Call this while the modules that were measured are still loaded."""
        if not self._lines:
            return
        table = map(str.split, guest.read("/proc/kallsyms").splitlines())
        symbols = sorted((int(address, 16), " ".join(name))
                         for address, kind, *name in table if kind in "tTwW")
        symbols.insert(0, (0, "(userspace) [user]"))
        functions: collections.Counter[str] = collections.Counter()
        modules: collections.Counter[str] = collections.Counter()
        for address, count in map(str.split, self.output.read_text().splitlines()):
            name = symbols[bisect.bisect(symbols, (int(address, 16) + 1, "")) - 1][1]
            functions[name] += int(count)
            modules[name.partition(" ")[2] or "[kernel]"] += int(count)

        total = sum(modules.values())
        print(f"{total / messages:10.0f} instructions per message, idle time left out")
        for rows in (modules.most_common(6), functions.most_common(self._lines)):
            for name, instructions in rows:
                print(f"{instructions / messages:10.0f} {100 * instructions / total:5.1f}%  {name}")
            print(flush=True)
