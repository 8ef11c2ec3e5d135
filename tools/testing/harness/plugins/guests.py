# SPDX-License-Identifier: GPL-2.0-only
"""The fixtures guest, peer and log, and the life of the guests behind them.

Consecutive tests with the same needs share their guests. A failure discards the guests.
Otherwise they are scanned for leaks when the last of those tests has ended.
"""
import fcntl
import os
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Callable, Generator, Iterator, Optional

import pytest

from .. import build, gcov
from ..errors import Failure, Timeout
from ..guest import Guest
from ..host import Kernel, prepare
from ..kunit import Case
from ..rig import Needs, Rig
from . import hookimpl, is_worker, runs_tests
from .cases import CASES
from .order import MAX_GUEST_SECONDS
from .resume import SAVED
from .selection import PACKAGING, PLAN, Plan, mark_value


class Log:
    """A test's log file. With pytest -s, each line also goes to the terminal."""

    def __init__(self, path: Path, echo: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.file = open(path, "w", buffering=1, errors="backslashreplace")
        self._echo = echo
        self._start = time.monotonic()

    def __call__(self, text: str) -> None:
        if not self.file.closed:
            print(f"{time.monotonic() - self._start:7.2f} {text}", file=self.file)
        if self._echo:
            # xdist discards a worker's standard output.
            print(text, file=sys.stderr, flush=True)


LOG = pytest.StashKey[Log]()


def build_for(plan: Plan) -> None:
    if plan.needs or plan.shard == PACKAGING:
        prepare("qemu")
        build.programs()
    if plan.needs:
        kernel = Kernel.named(plan.needs.kernel)
        if kernel.is_arm:
            build.programs(arm=True)
        build.suite_modules(kernel)
        if plan.needs.peer in ("mainline", "release"):
            prepare(plan.needs.peer, "stock")


def can_share(item: Optional[pytest.Item], needs: Needs) -> bool:
    return bool(item and item.stash[PLAN].needs == needs and not item.get_closest_marker("fresh"))


def finish(item: pytest.Item, rig: Rig) -> None:
    rig.finish()
    cases = item.stash.setdefault(CASES, list[Case]())
    for guest in rig.guests:
        cases += [Case(name, "skipped", reason) for name, reason in guest.skipped.items()]
        item.user_properties += [("topology", name) for name in sorted(guest.topologies)]
        # The counters are read after each test, since a later failure discards the guest.
        if build.coverage and guest.origin == "ours":
            gcov.collect(guest)


class Guests:
    """The guests of one process."""

    def __init__(self) -> None:
        self._rig: Optional[Rig] = None
        self._tests: list[str] = []
        self._booted = 0.0
        self._build_errors: dict[str, str] = {}

    def _discard(self) -> None:
        if self._rig:
            self._rig.close()
        self._rig = None
        self._tests.clear()

    @hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Builds use every core, so they are all done before the first test starts."""
        for plan in (item.stash[PLAN] for item in session.items if SAVED not in item.stash):
            try:
                if plan.kernel not in self._build_errors:
                    with redirect_stdout(sys.stderr):
                        build_for(plan)
            except Failure as error:
                self._build_errors[plan.kernel] = str(error)
                # pytest shows the errors of tests only when the whole run is over.
                print(error, file=sys.stderr)

    @hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        plan, options = item.stash[PLAN], item.config.option
        item.stash[LOG] = Log(options.output / "logs" / f"{plan.name.replace('/', '_')}.log",
                              echo=options.capture == "no")
        if self._rig:
            self._rig.log = item.stash[LOG]
        if (plan.needs or plan.shard == PACKAGING) and plan.kernel in self._build_errors:
            error = self._build_errors[plan.kernel]
            self._build_errors[plan.kernel] = f"the build failed: see {plan.name}"
            pytest.fail(error, pytrace=False)

    @pytest.fixture
    def rig(self, request: pytest.FixtureRequest) -> Rig:
        """The test's guests. Afterwards they are cleaned up, and their kernel logs are checked."""
        item, options = request.node, request.config.option
        if not self._rig:
            self._rig = Rig(item.stash[PLAN].needs, options.peer_kernel)
            self._rig.log = item.stash[LOG]
            self._rig.boot()
            self._booted = time.monotonic()
        rig = self._rig
        self._tests.append(item.stash[PLAN].name)
        request.addfinalizer(lambda: finish(item, rig))
        provider = mark_value(item, "provider", "ours")
        # pytest-timeout limits the test, so the guests need no deadline.
        rig.begin(options.provider if provider == "ours" else provider, float("inf"), options.seed,
                  options.soak_seconds if options.soak else 0)
        return rig

    @hookimpl(trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: Optional[pytest.Item]) -> None:
        """A leak scan takes seconds, so one scan covers all the tests that a guest has run."""
        if not self._rig or (can_share(item, self._rig.needs) and
                             can_share(nextitem, self._rig.needs) and
                             time.monotonic() - self._booted < MAX_GUEST_SECONDS):
            return
        for guest in self._rig.guests:
            try:
                guest.check_leaks()
            except Failure as error:
                raise Failure(f"{error}\nafter: {' '.join(self._tests)}") from None
            guest.check_kernel_log()
        self._discard()

    def _explain(self, item: pytest.Item, report: pytest.TestReport, error: BaseException) -> None:
        """Add what the guests can still tell, and how to repeat the test, to a failure's report."""
        log, seed = item.stash[LOG], item.config.option.seed
        hung = isinstance(error, Timeout) or str(error).startswith("Timeout >")
        log(report.longreprtext)
        for guest in self._rig.guests if self._rig else ():
            if text := guest.post_mortem(hung):
                log(text)
                report.sections.append(("Guest", text))
        report.sections.append(("To repeat", f"{item.stash[PLAN].name} on "
                                f"{item.stash[PLAN].kernel}, seed {seed}, log {log.file.name}"))

    @hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item,
                                  call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed and call.excinfo:
            self._explain(item, report, call.excinfo.value)
            self._discard()
        if report.when == "teardown":
            report.keeps_guest = bool(self._rig)
            item.stash[LOG].file.close()

    def pytest_sessionfinish(self) -> None:
        self._discard()


@hookimpl(trylast=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    build.coverage = session.config.option.coverage
    if runs_tests(session.config):
        session.config.pluginmanager.register(Guests())


@pytest.fixture
def guest(rig: Rig) -> Guest:
    """A booted guest with rdma_rxe loaded. The marks kernel, machine and provider describe it."""
    return rig.guests[0]


@pytest.fixture
def peer(guest: Guest, rig: Rig) -> Guest:
    """A second guest, for guest.connect(peer). The mark peer says whose modules it runs."""
    return rig.guests[1]


@pytest.fixture
def log(request: pytest.FixtureRequest) -> Callable[[str], None]:
    """Writes a line to the test's file in build/logs."""
    item: pytest.Item = request.node
    return item.stash[LOG]


@pytest.fixture(scope="session")
def cores(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[int]:
    """A lock that each worker of the run shares until it has run its last test."""
    directory = tmp_path_factory.getbasetemp()
    lock = os.open(directory.parent if is_worker(pytestconfig) else directory, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_SH)
    yield lock
    os.close(lock)


@pytest.fixture(autouse=True)
def packaging_runs_alone(request: pytest.FixtureRequest, cores: int) -> None:
    """A packaging test compiles on every core, so it waits for the other workers to finish."""
    if request.node.stash[PLAN].shard == PACKAGING:
        fcntl.flock(cores, fcntl.LOCK_EX)
