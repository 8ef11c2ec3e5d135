# SPDX-License-Identifier: GPL-2.0-only
"""Applies the selection, the time limits and the order to the tests that pytest has collected."""
import collections
import itertools
from typing import Any

import pytest

from . import hookimpl, order, resume
from .selection import PACKAGING, PLAN, mark_value, select

# A test on the host may have to download a kernel, or build something, before it can start.
HOST_TIMEOUT = 3600
SOAK_TIMEOUT_FACTOR = 10
# "names" lists every test that exists, and "shards" counts the wanted ones in each shard.
COLLECTED = pytest.StashKey[dict[str, Any]]()


def set_timeout(item: pytest.Item) -> None:
    """Packaging tests take hours on a small machine, and have no limit unless they are marked."""
    plan, options = item.stash[PLAN], item.config.option
    if plan.needs:
        default = float(item.config.getini("timeout"))
    else:
        default = 0 if plan.shard == PACKAGING else HOST_TIMEOUT
    seconds = mark_value(item, "timeout", default) if options.timeout is None else options.timeout
    if seconds and options.soak:
        seconds = seconds * SOAK_TIMEOUT_FACTOR + options.soak_seconds
    # Booting and cleaning up do not count: the harness limits each of their steps.
    item.add_marker(pytest.mark.timeout(seconds, func_only=True), append=False)


def arrange(config: pytest.Config, items: list[pytest.Item]) -> list[pytest.Item]:
    by_plan = {item.stash[PLAN]: item for item in items if resume.SAVED not in item.stash}
    workers = getattr(config, "workerinput", {}).get("workercount", 1)
    groups = [[item for item in items if resume.SAVED in item.stash]]
    groups += [[by_plan[plan] for plan in group]
               for group in order.groups(list(by_plan), order.recorded(), workers)]
    for number, group in enumerate(groups):
        for item in group:
            item.add_marker(pytest.mark.xdist_group(f"{item.stash[PLAN].kernel}-{number}"
                                                    if number else "saved"))
    return list(itertools.chain(*groups))


# xdist reads the groups in its own implementation of this hook.
@hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    try:
        wanted = select(config, items)
    except LookupError as error:
        # Unlike an exception, a failed report reaches xdist's controller as a plain message.
        config.hook.pytest_collectreport(
            report=pytest.CollectReport("selection", "failed", str(error), []))
        items.clear()
        return
    chosen = wanted if config.option.full is None else resume.select(config, wanted)
    for item in chosen:
        plan = item.stash[PLAN]
        item.user_properties += [("name", plan.name), ("shard", plan.shard),
                                 ("kernel", plan.kernel)]
        set_timeout(item)

    # The controller collects nothing, and needs these for its summary.
    config.stash[COLLECTED] = getattr(config, "workeroutput", {})
    config.stash[COLLECTED].update(
        names=[item.stash[PLAN].name for item in items],
        shards=dict(collections.Counter(item.stash[PLAN].shard for item in wanted)))
    config.hook.pytest_deselected(items=list(set(items) - set(chosen)))
    items[:] = chosen if config.option.collectonly else arrange(config, chosen)


def pytest_testnodedown(node: Any) -> None:
    if "names" in getattr(node, "workeroutput", {}):
        node.config.stash[COLLECTED] = node.workeroutput
