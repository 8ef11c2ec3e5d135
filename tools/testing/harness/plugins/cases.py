# SPDX-License-Identifier: GPL-2.0-only
"""Reports the cases inside a test, such as KUnit's, as if each were a test of its own.

Their names are known only once the test has run, so they cannot be pytest's parameters.
"""
from typing import Any, Callable, Generator, Iterable

import pytest

from ..errors import Failure
from ..kunit import Case
from . import hookimpl, is_worker

CASES = pytest.StashKey[list[Case]]()


@pytest.fixture
def report_cases(request: pytest.FixtureRequest) -> Callable[[Iterable[Case]], None]:
    """Adds cases to the test's report. The test fails if one of them has failed."""
    def report(cases: Iterable[Case]) -> None:
        cases = list(cases)
        request.node.stash.setdefault(CASES, []).extend(cases)
        if failed := [case.name for case in cases if case.status == "failed"]:
            raise Failure(f"these cases failed: {', '.join(failed)}")
    return report


def log_result(config: pytest.Config, nodeid: str, result: Case,
               properties: list[tuple[str, object]], cases: Iterable[Case] = ()) -> None:
    """Report a result that does not come from running a test function."""
    path, _, title = nodeid.partition("::")
    location = (path, None, title.replace("::", " "))
    detail = (path, 0, result.detail) if result.status == "skipped" else result.detail or None
    config.hook.pytest_runtest_logreport(report=pytest.TestReport(
        nodeid, location, {}, result.status, detail, "call", user_properties=properties,
        has_run=False))
    # The JUnit writer takes a test's properties from this report.
    config.hook.pytest_runtest_logreport(report=pytest.TestReport(
        nodeid, location, {}, "passed", None, "teardown", user_properties=properties,
        has_run=False, cases=[tuple(case) for case in cases]))


def as_case(report: pytest.TestReport) -> Case:
    if isinstance(report.longrepr, tuple):
        return Case(report.nodeid, report.outcome, report.longrepr[2].removeprefix("Skipped: "))
    return Case(report.nodeid, report.outcome, report.longreprtext)


class Expander:
    """Runs in the process that prints the reports: xdist lets a worker report only real tests."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    @hookimpl(hookwrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, Any, None]:
        if self._config.option.dist == "loadgroup" and hasattr(report, "node"):
            # xdist appends the group, which differs from run to run, to the test's ID.
            report.nodeid = report.nodeid.rpartition("@")[0]
        yield
        properties = dict(report.user_properties)
        for case in (Case(*fields) for fields in getattr(report, "cases", ())):
            log_result(self._config, f"{report.nodeid}::{case.name}", case,
                       [("name", f"{properties['name']}/{case.name}"),
                        ("shard", properties["shard"])])


def pytest_configure(config: pytest.Config) -> None:
    if not is_worker(config):
        config.pluginmanager.register(Expander(config))


@hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.when == "teardown":
        report.cases = [tuple(case) for case in item.stash.get(CASES, [])]
