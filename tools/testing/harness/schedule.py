# SPDX-License-Identifier: GPL-2.0-only
"""The order of tests, from how long they took when their durations were last recorded."""
import collections
import json
import threading
from typing import Optional, Sequence

from .host import TESTING
from .outcome import Result, failed
from .registry import Needs, Test

DURATIONS = TESTING / "durations.json"
# So that a new test starts early.
UNKNOWN_SECONDS = 30
# To boot another guest, fill its page cache and scan it for leaks.
GUEST_SECONDS = 20

# By test, then by kernel.
Durations = dict[str, dict[str, float]]


def recorded() -> Durations:
    return dict(json.loads(DURATIONS.read_text()))


def record(results: Sequence[Result], known: Sequence[Test]) -> None:
    """Also forgets the tests that are gone."""
    durations = recorded()
    for result in results:
        if not failed([result]):
            durations.setdefault(result.name, {})[result.kernel or "host"] = round(result.seconds)
    lines = [f"{json.dumps(name)}: {json.dumps(durations[name], sort_keys=True)}"
             for name in sorted(test.name for test in known) if name in durations]
    DURATIONS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


class Queue:
    """Hands tests to workers, each of which keeps its guests while there is work for them."""

    def __init__(self, tests: Sequence[Test], durations: Durations) -> None:
        self._durations = durations
        self._groups: dict[Needs, list[Test]] = collections.defaultdict(list)
        for test in sorted(tests, key=self._seconds):
            self._groups[test.needs].append(test)
        self._workers: collections.Counter[Optional[Needs]] = collections.Counter()
        self._lock = threading.Lock()

    def _seconds(self, test: Test) -> float:
        known = self._durations.get(test.name, {})
        return known.get(test.needs.kernel or "host", max(known.values(), default=UNKNOWN_SECONDS))

    def _left(self, needs: Needs) -> float:
        return sum(map(self._seconds, self._groups[needs]))

    def _is_worth_joining(self, needs: Needs) -> bool:
        return not self._workers[needs] or not needs.kernel or self._left(needs) > GUEST_SECONDS

    def next(self, previous: Optional[Needs]) -> Optional[Test]:
        """The longest test like the worker's previous one, or else of the most loaded group."""
        with self._lock:
            self._workers[previous] -= 1
            waiting = [needs for needs, tests in self._groups.items()
                       if tests and (needs == previous or self._is_worth_joining(needs))]
            if not waiting:
                return None
            needs = max(waiting, key=lambda needs: (
                needs == previous, self._left(needs) / (self._workers[needs] + 1)))
            self._workers[needs] += 1
            return self._groups[needs].pop()
