# SPDX-License-Identifier: GPL-2.0-only
"""What became of tests, and the closing lines of a run."""
import collections
from dataclasses import dataclass
from typing import Optional, Sequence

SLOWEST = 10


@dataclass(frozen=True)
class Outcome:
    name: str
    status: str  # "passed", "failed" or "skipped"
    detail: str = ""


@dataclass
class Result:
    """One test's outcomes: its own or its KUnit cases', and those of the cases that it skipped."""
    name: str
    kernel: Optional[str]
    seconds: float
    outcomes: list[Outcome]


def failed(results: Sequence[Result]) -> bool:
    return any(outcome.status == "failed" for result in results for outcome in result.outcomes)


def totals(results: Sequence[Result]) -> str:
    count = collections.Counter(outcome.status for result in results for outcome in result.outcomes)
    skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
    return f"{count['passed']} passed, {count['failed']} failed{skipped}"


def summary(results: Sequence[Result]) -> str:
    """Everything but the totals, which come last."""
    lines = ["The slowest tests:"]
    lines += [f"{result.seconds:6.0f} s  {result.name} ({result.kernel or 'host'})"
              for result in sorted(results, key=lambda result: -result.seconds)[:SLOWEST]]
    outcomes = [outcome for result in results for outcome in result.outcomes]
    lines += [f"skipped: {outcome.name}: {outcome.detail}"
              for outcome in outcomes if outcome.status == "skipped"]
    lines += [f"failed: {outcome.name}" for outcome in outcomes if outcome.status == "failed"]
    return "\n".join(lines)
