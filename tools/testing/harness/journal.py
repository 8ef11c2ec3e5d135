# SPDX-License-Identifier: GPL-2.0-only
"""The results of the full suite so far, which outlast an interruption."""
import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Optional, Sequence

from .host import BUILD, TOP, host_run
from .outcome import Outcome, Result, totals
from .registry import Test


def fingerprint(top: Path = TOP) -> str:
    """Of every file that git knows or would add. Tests read the manual, too."""
    digest = hashlib.sha256()
    names = host_run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard",
                     "--", ":!tools/testing/durations.json", cwd=top)
    for name in sorted(names.split("\0")):
        if (top / name).is_file():
            digest.update(os.fsencode(name) + hashlib.sha256((top / name).read_bytes()).digest())
    return digest.hexdigest()[:12]


class Journal:
    """A file per test, so that the shards of several machines can be copied together."""

    def __init__(self, directory: Optional[Path] = None) -> None:
        self.directory = directory or BUILD / "full" / fingerprint()
        self.directory.mkdir(parents=True, exist_ok=True)

    def _path(self, name: str, kernel: Optional[str]) -> Path:
        return self.directory / f"{name.replace('/', '_')}@{kernel or 'host'}.json"

    def add(self, result: Result) -> None:
        path = self._path(result.name, result.kernel)
        path.with_suffix(".new").write_text(json.dumps(dataclasses.asdict(result)))
        path.with_suffix(".new").rename(path)

    def forget(self, tests: Sequence[Test]) -> None:
        for test in tests:
            self._path(test.name, test.needs.kernel).unlink(missing_ok=True)

    def pending(self, tests: Sequence[Test]) -> list[Test]:
        return [test for test in tests if not self._path(test.name, test.needs.kernel).exists()]

    def results(self, tests: Sequence[Test]) -> list[Result]:
        paths = (self._path(test.name, test.needs.kernel) for test in tests)
        entries = (json.loads(path.read_text()) for path in paths if path.exists())
        return [Result(entry["name"], entry["kernel"], entry["seconds"],
                       [Outcome(**each) for each in entry["outcomes"]]) for entry in entries]

    def shards(self, tests: Sequence[Test]) -> str:
        lines = []
        for shard in sorted({test.shard for test in tests}):
            own = [test for test in tests if test.shard == shard]
            left = len(self.pending(own))
            lines.append(f"shard {shard:10} {totals(self.results(own))}" +
                         (f"; {left} of its {len(own)} tests are still to run" if left else ""))
        return "\n".join(lines)
