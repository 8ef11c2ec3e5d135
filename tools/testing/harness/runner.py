# SPDX-License-Identifier: GPL-2.0-only
"""Schedules tests onto guests and reports on them."""
import argparse
import collections
import dataclasses
import itertools
import os
import random
import re
import signal
import threading
import time
import traceback
from contextlib import contextmanager
from typing import Any, Iterator, Optional

from . import build, gcov, registry
from .errors import Failure, Skip, Timeout
from .host import BUILD, KERNELS, Kernel, prepare
from .kunit import Outcome
from .registry import Test
from .rig import Rig


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Run the selftests in QEMU guests.")
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="part of a test's name, or a glob")
    add("-l", "--list", action="store_true", help="list the tests and run none")
    add("-v", "--verbose", action="store_true", help="show commands, output and the kernel log")
    add("-j", "--jobs", type=int, default=2, help="tests to run at once (default: 2)")
    add("--kernel", choices=KERNELS, help="use this kernel for the tests that can run on it")
    add("--stock-only", action="store_true", help="only tests that run on a stock kernel")
    add("--guests-only", action="store_true", help="leave out lint and other checks on the host")
    add("--peer-kernel", choices=KERNELS[1:], default="stock", help="the kernel of mainline peers")
    add("--provider", choices=("ours", "mainline"), default="ours", help="whose rdma_rxe to load")
    add("--soak", action="store_true", help="the long forms, on the debug kernel")
    add("--minutes", type=float, default=0, help="repeat with new seeds for this long")
    add("--seed", type=int, help="seed for generated input (default: random)")
    add("--coverage", action="store_true", help="measure line coverage on the debug kernel")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


def needing(test: Test, **needs: Any) -> Test:
    return dataclasses.replace(test, needs=dataclasses.replace(test.needs, **needs))


def is_wanted(test: Test, options: argparse.Namespace) -> bool:
    kernel = test.needs.kernel
    if options.soak and not options.patterns:
        return test.soak
    if test.on_request and not options.soak and test.name not in options.patterns:
        return False
    if options.stock_only:
        return kernel in ("any", "stock")
    if options.coverage:
        return kernel in ("any", "debug")
    return bool(kernel) or not options.guests_only


def kernel_for(test: Test, options: argparse.Namespace) -> Optional[str]:
    wanted = test.needs.kernel
    if wanted == "any":
        return str(options.kernel or "debug")
    if wanted == "stock" and options.kernel != "debug":
        return str(options.kernel or wanted)
    return wanted


def select(options: argparse.Namespace) -> list[Test]:
    tests = [needing(test, kernel=kernel_for(test, options),
                     parallel=test.needs.parallel or options.soak)
             for test in registry.find(options.patterns) if is_wanted(test, options)]
    if not tests:
        raise LookupError("those options leave no test to run")
    return tests


def describe(error: BaseException) -> str:
    """The error, under the lines of the tests that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, Failure):
        shown = [frame for frame in frames if "/harness/" not in frame.filename]
        return "".join(traceback.format_list(shown)) + str(error)
    return "".join(traceback.format_list(frames[1:]) +
                   traceback.format_exception_only(type(error), error))


def build_for(tests: list[Test]) -> None:
    """These tests all want the same kernel."""
    if name := tests[0].needs.kernel:
        prepare("qemu")
        build.programs()
        build.suite_modules(Kernel.named(name))
    if any(test.needs.peer == "mainline" for test in tests):
        prepare("mainline", "stock")


class Runner:
    def __init__(self, options: argparse.Namespace) -> None:
        self.totals: collections.Counter[str] = collections.Counter()
        self.notable: list[Outcome] = []
        self._options = options
        self._seed = 0
        self._queue: list[Test] = []
        self._preparing = 0
        self._lock = threading.Condition()
        self._leak_checks = itertools.count(1)

    def report(self, outcome: Outcome, seconds: Optional[float] = None) -> None:
        word = {"passed": "ok  ", "failed": "FAIL", "skipped": "skip"}[outcome.status]
        text = f"{word} {outcome.name}" + (f" ({seconds:.0f} s)" if seconds is not None else "")
        if outcome.detail:
            text += "\n" + re.sub("(?m)^", "     ", outcome.detail.rstrip())
        with self._lock:
            self.totals[outcome.status] += 1
            if outcome.status != "passed":
                self.notable.append(outcome)
            print(text, flush=True)

    def _prepare(self, tests: list[Test]) -> None:
        """Build for one kernel, and only then queue its tests: no time limit pays for a build."""
        try:
            build_for(tests)
        except Exception as error:
            self.report(Outcome(f"build[{tests[0].needs.kernel}]", "failed", describe(error)))
            tests = []
        with self._lock:
            self._queue = sorted(self._queue + tests, key=lambda test: -test.cost)
            self._preparing -= 1
            self._lock.notify_all()

    def _next(self, rig: Optional[Rig]) -> Optional[Test]:
        """Stay on a booted guest while there is work for it; otherwise the longest test."""
        with self._lock:
            self._lock.wait_for(lambda: self._queue or not self._preparing)
            if not self._queue:
                return None
            test = next((test for test in self._queue
                         if rig and test.needs == rig.needs and not test.fresh), self._queue[0])
            self._queue.remove(test)
            return test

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
                if self._options.verbose:
                    print(text, flush=True)

            rig.log = log
            try:
                yield
            except Exception as error:
                reports = [guest.post_mortem(isinstance(error, Timeout)) for guest in rig.guests]
                detail = "\n".join(filter(None, [describe(error).rstrip(), *reports]))
                print(detail, file=file)
                self.report(Outcome(name, "failed", f"{detail}\nseed {self._seed}, log {path}"),
                            time.monotonic() - start)
                rig.close()

    def _run_test(self, rig: Rig, test: Test) -> None:
        start = time.monotonic()
        with self._attempt(rig, test.name):
            provider = self._options.provider if test.provider == "ours" else test.provider
            rig.begin(provider, test.timeout * (10 if self._options.soak else 1), self._seed,
                      self._options.soak)
            rig.tests.append(test.name)
            try:
                subjects = rig.guests if rig.guests else (rig.log,)
                parts = test.function(*subjects, *test.arguments)
            except Skip as reason:
                parts = [Outcome(test.name, "skipped", str(reason))]
            rig.finish()
            # After each test, since a later failure discards the guest.
            for guest in rig.guests:
                if self._options.coverage and guest.origin == "ours":
                    gcov.collect(guest)
            if isinstance(parts, list) and parts and isinstance(parts[0], Outcome):
                for part in parts:
                    self.report(part)
            else:
                self.report(Outcome(test.name, "passed"), time.monotonic() - start)

    def _retire(self, rig: Rig) -> None:
        """A scan takes seconds, so one covers all the tests that a guest ran."""
        if not rig.guests:
            return
        with self._attempt(rig, f"leaks{next(self._leak_checks)}"):
            for guest in rig.guests:
                try:
                    guest.check_leaks()
                except Failure as error:
                    raise Failure(f"{error}\nafter: {' '.join(rig.tests)}") from None
                guest.check_kernel_log()
        rig.close()

    def _work(self) -> None:
        rig = None
        while test := self._next(rig):
            if rig and (test.fresh or test.needs != rig.needs or not rig.guests):
                self._retire(rig)
                rig = None
            rig = rig or Rig(test.needs, self._options.peer_kernel)
            self._run_test(rig, test)
            if test.fresh:
                self._retire(rig)
                rig = None
        if rig:
            self._retire(rig)

    def _work_or_report(self) -> None:
        try:
            self._work()
        except BaseException as error:
            self.report(Outcome("harness", "failed", describe(error)))

    def run(self, tests: list[Test], seed: int) -> None:
        self._seed = seed
        print(f"Running {len(tests)} tests with seed {seed}", flush=True)
        # Other kernels' tests run while the debug kernel is still being built.
        groups = [[test for test in tests if test.needs.kernel == kernel]
                  for kernel in {test.needs.kernel for test in tests}]
        self._preparing = len(groups)
        threads = [threading.Thread(target=self._prepare, args=(group,), daemon=True)
                   for group in groups]
        threads += [threading.Thread(target=self._work_or_report, daemon=True)
                    for _ in range(self._options.jobs)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def summarize(self) -> None:
        for outcome in sorted(self.notable, key=lambda outcome: outcome.status, reverse=True):
            reason = f": {outcome.detail}" if outcome.status == "skipped" else ""
            print(f"{outcome.status}: {outcome.name}{reason}")
        skipped = f", {self.totals['skipped']} skipped" if self.totals["skipped"] else ""
        print(f"{self.totals['passed']} passed, {self.totals['failed']} failed{skipped}")


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    options = parse_arguments()
    try:
        tests = select(options)
    except LookupError as error:
        print(error)
        return 2
    if options.list:
        os.write(1, "".join(f"{test.name}\n" for test in tests).encode())
        return 0

    runner = Runner(options)
    build.coverage = options.coverage
    try:
        if options.coverage:
            gcov.reset()
        end = time.monotonic() + 60 * options.minutes
        for seed in itertools.count(random.randrange(1 << 30) if options.seed is None
                                    else options.seed):
            runner.run(tests, seed)
            if runner.totals["failed"] or time.monotonic() >= end:
                break
        if options.coverage:
            gcov.report()
    except Failure as error:
        runner.report(Outcome("coverage", "failed", str(error)))
    runner.summarize()
    return 1 if runner.totals["failed"] else 0
