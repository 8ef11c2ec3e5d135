# SPDX-License-Identifier: GPL-2.0-only
"""Chooses the tests of a run, and works out from their marks which guests they need."""
import configparser
import fnmatch
import re
from dataclasses import dataclass
from typing import Any, Iterable, Optional

import pytest

from ..host import TESTING
from ..rig import Needs

GATE = TESTING / "gate.ini"
# The shard of the tests with long builds, such as whole kernels and root file systems.
PACKAGING = "packaging"


@dataclass(frozen=True)
class Plan:
    """How this run treats one test."""
    name: str
    shard: str
    # None for a test that runs on the host alone.
    needs: Optional[Needs]
    # Whether it belongs to the section [last] of gate.ini.
    last: bool

    @property
    def kernel(self) -> str:
        return self.needs.kernel if self.needs else "host"


PLAN = pytest.StashKey[Plan]()


def short_name(nodeid: str) -> str:
    """Turn rnbd/test_power.py::test_long into rnbd.power.long."""
    return re.sub(r"^(\w+)/test_(\w+)\.py::test_", r"\1.\2.", nodeid)


def mark_value(item: pytest.Item, name: str, default: Any) -> Any:
    mark = item.get_closest_marker(name)
    return mark.args[0] if mark else default


def uses(item: pytest.Item, fixture: str) -> bool:
    return fixture in getattr(item, "fixturenames", ())


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(pattern in name or fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def gate_patterns() -> dict[str, str]:
    """Map each pattern of gate.ini to its section."""
    sections = configparser.ConfigParser(allow_no_value=True)
    sections.read_string(GATE.read_text())
    return {pattern: section for section in sections for pattern in sections[section]}


def needs_of(item: pytest.Item, choice: Optional[str]) -> Needs:
    """A test that is marked for the stock kernel runs on any of Debian's kernels."""
    kernel = mark_value(item, "kernel", choice or "debug")
    if kernel == "stock" and choice not in (None, "debug"):
        kernel = choice
    mark = item.get_closest_marker("machine")
    machine: dict[str, Any] = dict(mark.kwargs) if mark else {}
    if item.config.option.soak:
        machine["parallel"] = True
    return Needs(kernel, mark_value(item, "peer", "ours") if uses(item, "peer") else None,
                 **machine)


def plan_for(item: pytest.Item, gate: dict[str, str]) -> Plan:
    name = short_name(item.nodeid)
    section = next((gate[pattern] for pattern in gate if matches(name, [pattern])), None)
    choice = item.config.option.kernel or (section if section in ("debug", "stock") else None)
    needs = needs_of(item, choice) if uses(item, "guest") else None
    is_packaging = item.get_closest_marker("on_request") and not needs
    return Plan(name, PACKAGING if is_packaging else name.split(".")[0], needs, section == "last")


def is_requested(item: pytest.Item) -> bool:
    """Whether the options ask for a test that is marked on_request."""
    options = item.config.option
    return bool(options.soak or options.gate or options.full is not None or
                item.stash[PLAN].name in options.name or
                any(arg.endswith(f"{item.path.name}::{item.name}") for arg in item.config.args))


def is_wanted(item: pytest.Item, gate: dict[str, str]) -> bool:
    options, plan = item.config.option, item.stash[PLAN]
    if any(patterns and not matches(plan.name, patterns) for patterns in (options.name, gate)):
        return False
    if options.soak and not options.name and not item.get_closest_marker("soak"):
        return False
    if item.get_closest_marker("on_request") and not is_requested(item):
        return False
    if not plan.needs:
        return not (options.guests_only or options.stock_only or options.coverage)
    if options.stock_only:
        return bool(mark_value(item, "kernel", "stock") == "stock")
    return not options.coverage or bool(mark_value(item, "kernel", "debug") == "debug")


def select(config: pytest.Config, items: list[pytest.Item]) -> list[pytest.Item]:
    """Give every test its Plan, and return the wanted ones. A misspelt name is a LookupError."""
    gate = gate_patterns() if config.option.gate else {}
    for item in items:
        item.stash[PLAN] = plan_for(item, gate)
    plans = [item.stash[PLAN] for item in items]
    for pattern in (*config.option.name, *gate):
        if not any(matches(plan.name, [pattern]) for plan in plans):
            raise LookupError(f"no test matches '{pattern}'; \"make list\" shows them")
    shards = sorted({plan.shard for plan in plans})
    for shard in config.option.full or ():
        if shard not in shards:
            raise LookupError(f"no shard '{shard}'; choose from {', '.join(shards)}")
    return [item for item in items if is_wanted(item, gate)]
