# SPDX-License-Identifier: GPL-2.0-only
"""Keeps the results of the full suite, so that an interrupted run resumes where it stopped.

Each test has a file, so the shards of several machines can be copied together. A test that has
one is not run: its saved result is reported again, and counts in the verdict and the JUnit file.
"""
import hashlib
import json
import os
from pathlib import Path
from typing import Optional

import pytest

from ..host import TOP, host_run
from ..kunit import Case
from . import hookimpl, runs_tests
from .cases import as_case, log_result
from .selection import PLAN

# The file of a test's result, and its contents if the test has already run.
FILE = pytest.StashKey[Path]()
SAVED = pytest.StashKey[str]()


def fingerprint(top: Path = TOP) -> str:
    """Hash every file that git tracks or would add. That includes the manual, which tests read."""
    digest = hashlib.sha256()
    names = host_run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard",
                     "--", ":!tools/testing/durations.json", cwd=top)
    for name in sorted(names.split("\0")):
        if (top / name).is_file():
            digest.update(os.fsencode(name) + hashlib.sha256((top / name).read_bytes()).digest())
    return digest.hexdigest()[:12]


def select(config: pytest.Config, items: list[pytest.Item]) -> list[pytest.Item]:
    """Return the tests of the chosen shards, and those of other shards that have a result."""
    directory = config.option.output / "full" / fingerprint()
    chosen = []
    for item in items:
        plan = item.stash[PLAN]
        file = item.stash[FILE] = directory / f"{plan.name.replace('/', '_')}@{plan.kernel}.json"
        if not config.option.full or plan.shard in config.option.full:
            if config.option.restart and runs_tests(config):
                file.unlink(missing_ok=True)
        elif config.option.collectonly or not file.exists():
            continue
        if file.exists():
            item.stash[SAVED] = file.read_text()
        chosen.append(item)
    return chosen


class Recorder:
    """Holds each result back until its guest has gone, because the leak scan comes last."""

    def __init__(self) -> None:
        self._file = Path()
        self._result: Optional[Case] = None
        self._held: dict[Path, str] = {}

    @hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Optional[bool]:
        if SAVED not in item.stash:
            self._file = item.stash[FILE]
            return None
        result, *cases = (Case(*fields) for fields in json.loads(item.stash[SAVED]))
        log_result(item.config, item.nodeid, result, item.user_properties, cases)
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not getattr(report, "has_run", True):
            return
        if report.when == "setup" or not report.passed:
            self._result = as_case(report)
        if report.when == "teardown":
            self._held[self._file] = json.dumps([self._result, *report.cases])
            while self._held and not report.keeps_guest:
                file, text = self._held.popitem()
                file.parent.mkdir(parents=True, exist_ok=True)
                file.with_suffix(".new").write_text(text)
                file.with_suffix(".new").rename(file)


@hookimpl(trylast=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    if session.config.option.full is not None and runs_tests(session.config):
        session.config.pluginmanager.register(Recorder())
