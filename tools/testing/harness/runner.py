# SPDX-License-Identifier: GPL-2.0-only
"""Runs tests on guests, some at once."""
import itertools
import re
import threading
import time
import traceback
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Callable, Iterator, Optional, Sequence

from . import build, gcov, schedule
from .errors import Failure, Skip, Timeout
from .host import BUILD, Kernel, prepare
from .outcome import Outcome, Result
from .registry import Test
from .rig import Rig

# A test is not over before its guest's leak scan, so this much work can be lost to an interruption.
MAX_RIG_SECONDS = 300


@dataclass(frozen=True)
class Settings:
    verbose: bool = False
    # How many seconds a generator goes on in its long form; 0 for the short forms.
    soak: float = 0
    provider: str = "ours"
    peer_kernel: str = "stock"
    quiet: bool = False


def describe(error: BaseException) -> str:
    """The error, under the lines of the tests that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, Failure):
        shown = [frame for frame in frames if "/harness/" not in frame.filename]
        return "".join(traceback.format_list(shown)) + str(error)
    return "".join(traceback.format_list(frames[1:]) +
                   traceback.format_exception_only(type(error), error))


def build_for(test: Test) -> None:
    if test.needs.kernel or test.on_request:
        prepare("qemu")
        build.programs()
    if test.needs.kernel:
        kernel = Kernel.named(test.needs.kernel)
        if kernel.is_arm:
            build.programs(arm=True)
        build.suite_modules(kernel)
    if test.needs.peer in ("mainline", "release"):
        prepare(test.needs.peer, "stock")


class Runner:
    def __init__(self, settings: Settings,
                 finished: Callable[[Result], None] = lambda result: None) -> None:
        """finished() gets each result once nothing more can be added to it."""
        self.results: list[Result] = []
        self._settings = settings
        self._finished = finished
        self._seed = 0
        self._lock = threading.Lock()
        self._leak_checks = itertools.count(1)

    def _report(self, result: Result, outcome: Outcome, seconds: Optional[float] = None) -> None:
        word = {"passed": "ok  ", "failed": "FAIL", "skipped": "skip"}[outcome.status]
        text = f"{word} {outcome.name}" + (f" ({seconds:.0f} s)" if seconds is not None else "")
        if outcome.detail:
            text += "\n" + re.sub("(?m)^", "     ", outcome.detail.rstrip())
        with self._lock:
            result.outcomes.append(outcome)
            self._say(text)

    def _say(self, text: str) -> None:
        if not self._settings.quiet:
            print(text, flush=True)

    def fail(self, name: str, error: BaseException) -> None:
        """For what goes wrong outside any test."""
        self.results.append(result := Result(name, None, 0, []))
        self._report(result, Outcome(name, "failed", describe(error)))

    @contextmanager
    def _attempt(self, rig: Rig, name: str) -> Iterator[None]:
        """Log to the file of this name; on an error, report it and discard the guests."""
        path = BUILD / "logs" / f"{name.replace('/', '_')}.log"
        path.parent.mkdir(parents=True, exist_ok=True)
        start = time.monotonic()
        with open(path, "w", buffering=1) as file:
            def log(text: str) -> None:
                if not file.closed:
                    print(f"{time.monotonic() - start:7.2f} {text}", file=file)
                if self._settings.verbose:
                    print(text, flush=True)

            rig.log = log
            try:
                yield
            except Exception as error:
                reports = [guest.post_mortem(isinstance(error, Timeout)) for guest in rig.guests]
                detail = "\n".join(filter(None, [describe(error).rstrip(), *reports]))
                print(detail, file=file)
                self._report(rig.results[-1],
                             Outcome(name, "failed", f"{detail}\nseed {self._seed}, log {path}"),
                             time.monotonic() - start)
                rig.close()

    def _run_test(self, rig: Rig, test: Test) -> None:
        result = Result(test.name, test.needs.kernel, 0, [])
        self.results.append(result)
        rig.results.append(result)
        with self._attempt(rig, test.name):
            rig.boot()
            start = time.monotonic()
            soak = self._settings.soak
            rig.begin(self._settings.provider if test.provider == "ours" else test.provider,
                      test.timeout * (10 if soak else 1) + soak, self._seed, soak)
            try:
                parts = test.function(*(rig.guests or (rig.log,)), *test.arguments)
            except Skip as reason:
                parts = [Outcome(test.name, "skipped", str(reason))]
            rig.finish()
            # After each test, since a later failure discards the guest.
            for guest in rig.guests:
                if build.coverage and guest.origin == "ours":
                    gcov.collect(guest)
            result.seconds = time.monotonic() - start
            if isinstance(parts, list) and parts and isinstance(parts[0], Outcome):
                for part in parts:
                    self._report(result, part)
            else:
                self._report(result, Outcome(test.name, "passed"), result.seconds)
            for guest in rig.guests:
                for case, why in guest.skipped.items():
                    self._report(result, Outcome(f"{test.name}/{case}", "skipped", why))

    def _retire(self, rig: Rig) -> None:
        """A scan takes seconds, so one covers all the tests that a guest ran."""
        if rig.guests:
            with self._attempt(rig, f"leaks{next(self._leak_checks)}"):
                for guest in rig.guests:
                    try:
                        guest.check_leaks()
                    except Failure as error:
                        names = " ".join(result.name for result in rig.results)
                        raise Failure(f"{error}\nafter: {names}") from None
                    guest.check_kernel_log()
        rig.close()
        for result in rig.results:
            self._finished(result)

    def _work(self, queue: schedule.Queue) -> None:
        rig, needs = None, None
        while test := queue.next(needs):
            if rig and (test.fresh or test.needs != needs):
                self._retire(rig)
                rig = None
            needs = test.needs
            rig = rig or Rig(needs, self._settings.peer_kernel)
            self._run_test(rig, test)
            if test.fresh or not rig.guests or \
                    sum(result.seconds for result in rig.results) > MAX_RIG_SECONDS:
                self._retire(rig)
                rig = None
        if rig:
            self._retire(rig)

    def _work_or_report(self, queue: schedule.Queue) -> None:
        try:
            self._work(queue)
        except BaseException as error:
            self.fail("harness", error)

    def _build(self, tests: Sequence[Test]) -> list[Test]:
        """Builds take every core, so they come first. Returns the tests that can run."""
        broken = set()
        for test in tests:
            try:
                if test.needs.kernel not in broken:
                    build_for(test)
            except Exception as error:
                self.fail(f"build[{test.needs.kernel}]", error)
                broken.add(test.needs.kernel)
        return [test for test in tests if test.needs.kernel not in broken]

    def run(self, tests: Sequence[Test], seed: int, jobs: int) -> None:
        if not tests:
            return
        self._seed = seed
        queue = schedule.Queue(self._build(tests), schedule.recorded())
        self._say(f"Running {len(tests)} tests with seed {seed}")
        threads = [threading.Thread(target=self._work_or_report, args=(queue,), daemon=True)
                   for _ in range(jobs)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
