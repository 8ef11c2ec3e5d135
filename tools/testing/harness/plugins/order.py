# SPDX-License-Identifier: GPL-2.0-only
"""Sorts tests into groups that share a guest, by how long they took when last recorded.

xdist's "loadgroup" mode gives each group to one worker, in the order of collection.
"""
import collections
import json
from typing import Iterator, Mapping, Sequence

from ..host import TESTING
from .selection import PACKAGING, Plan

DURATIONS = TESTING / "durations.json"
# A test without a record counts as long, so that it starts early.
UNKNOWN_SECONDS = 30
# The cost of one more guest: booting it, filling its page cache and scanning it for leaks.
GUEST_SECONDS = 20
# A result is final only after its guest's leak scan, so an interruption loses this much work.
MAX_GUEST_SECONDS = 300

# Seconds by test, then by kernel.
Durations = dict[str, dict[str, float]]


def recorded() -> Durations:
    return dict(json.loads(DURATIONS.read_text()))


def record(measured: Durations, existing: Sequence[str]) -> None:
    """Update durations.json, and drop the tests that no longer exist."""
    old = recorded()
    new = {name: old.get(name, {}) | measured.get(name, {}) for name in sorted(existing)}
    lines = [f"{json.dumps(name)}: {json.dumps(seconds, sort_keys=True)}"
             for name, seconds in new.items() if seconds]
    DURATIONS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def split(plans: list[Plan], seconds: Mapping[Plan, float], limit: float) -> Iterator[list[Plan]]:
    group: list[Plan] = []
    for plan in plans:
        if group and sum(seconds[each] for each in (*group, plan)) > limit:
            yield group
            group = []
        group.append(plan)
    yield group


def groups(plans: Sequence[Plan], durations: Durations, workers: int) -> list[list[Plan]]:
    """The longest groups come first, so that the workers finish at about the same time."""
    seconds = {}
    for plan in plans:
        known = durations.get(plan.name, {})
        seconds[plan] = known.get(plan.kernel, max(known.values(), default=UNKNOWN_SECONDS))
    # In a short run, smaller groups keep every worker busy.
    limit = min(sum(seconds.values()) / workers + GUEST_SECONDS, MAX_GUEST_SECONDS)

    alike = collections.defaultdict(list)
    for plan in sorted(plans, key=lambda plan: -seconds[plan]):
        if plan.shard != PACKAGING and not plan.last:
            alike[plan.needs or plan.name].append(plan)
    found = [group for same in alike.values() for group in split(same, seconds, limit)]
    found.sort(key=lambda group: -sum(seconds[plan] for plan in group))
    # Packaging tests share their build trees, so one worker runs them all.
    found.append([plan for plan in plans if plan.shard == PACKAGING])
    found.append([plan for plan in plans if plan.last and plan.shard != PACKAGING])
    return [group for group in found if group]
