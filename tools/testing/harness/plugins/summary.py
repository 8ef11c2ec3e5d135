# SPDX-License-Identifier: GPL-2.0-only
"""Ends a run with the coverage figures, the state of each shard, and one line of totals."""
import collections
from typing import Any, Generator, Iterable

import pytest

from .. import gcov
from ..errors import Failure
from . import hookimpl, is_worker, order
from .collection import COLLECTED


def totals(outcomes: Iterable[str]) -> str:
    count = collections.Counter(outcomes)
    skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
    return f"{count['passed']} passed, {count['failed']} failed{skipped}"


class Summary:
    """Counts each test once: as failed if its set-up, its body or its teardown has failed."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        # Outcomes by shard, then by test or case.
        self._outcomes: dict[str, dict[str, str]] = collections.defaultdict(dict)
        self._tests: dict[str, set[str]] = collections.defaultdict(set)
        self._durations: order.Durations = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._outcomes[""][report.nodeid] = "failed"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # xdist's report on a worker that has crashed has no properties.
        properties = {name: str(value) for name, value in report.user_properties}
        shard = properties.get("shard", "")
        if report.when == "call" or not report.passed:
            self._outcomes[shard][report.nodeid] = report.outcome
        if "kernel" in properties:
            self._tests[shard].add(report.nodeid)
            if report.when == "call" and report.passed and getattr(report, "has_run", True):
                self._durations[properties["name"]] = {properties["kernel"]: round(report.duration)}

    def _print_shards(self, sizes: dict[str, int]) -> None:
        for shard, size in sorted(sizes.items()):
            left = size - len(self._tests[shard])
            print(f"shard {shard:10} {totals(self._outcomes[shard].values())}" +
                  (f"; {left} of its {size} tests are still to run" if left else ""))

    # These lines follow pytest's own summary.
    @hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        yield
        options = self._config.option
        if collected := self._config.stash.get(COLLECTED, None):
            if options.record:
                order.record(self._durations, collected["names"])
            if options.full is not None:
                self._print_shards(collected["shards"])
            try:
                if options.coverage:
                    gcov.report()
            except Failure as error:
                print(error)
                self._outcomes[""]["coverage"] = "failed"
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        print(totals(outcome for shard in self._outcomes.values() for outcome in shard.values()))


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    if not is_worker(config) and not config.option.collectonly:
        config.pluginmanager.register(Summary(config))
        if config.option.coverage:
            gcov.reset()
