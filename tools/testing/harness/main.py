# SPDX-License-Identifier: GPL-2.0-only
"""The command line of tools/testing/run."""
import argparse
import itertools
import os
import random
import signal
import time
from typing import Callable, Sequence

from . import build, gcov, outcome, registry, schedule, selection
from .errors import Failure
from .host import KERNELS
from .journal import Journal
from .outcome import Result
from .registry import PACKAGING, Test
from .runner import Runner, Settings


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Run the selftests in QEMU guests.")
    add = parser.add_argument
    one_of = parser.add_mutually_exclusive_group().add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="part of a test's name, or a glob")
    one_of("--gate", action="store_true", help="the tests of gate.ini")
    one_of("--full", nargs="*", metavar="SHARD",
           help="every test, or those of these shards, unless it has run on these sources")
    add("--restart", action="store_true", help="with --full: forget their earlier results")
    add("-l", "--list", action="store_true", help="list the tests and run none")
    add("-v", "--verbose", action="store_true", help="show commands, output and the kernel log")
    add("-j", "--jobs", type=int, default=2, help="tests to run at once (default: 2)")
    add("--kernel", choices=KERNELS, help="use this kernel for the tests that can run on it")
    add("--stock-only", action="store_true", help="only tests that run on a stock kernel")
    add("--guests-only", action="store_true", help="leave out lint and other checks on the host")
    add("--peer-kernel", choices=KERNELS[1:], default="stock", help="the kernel of mainline peers")
    add("--provider", choices=("ours", "mainline"), default="ours", help="whose rdma_rxe to load")
    add("--soak", action="store_true", help="the long forms, on the debug kernel")
    add("--soak-seconds", type=float, default=45, metavar="N",
        help="with --soak: how long a generator goes on (default: 45)")
    add("--minutes", type=float, default=0, help="repeat with new seeds for this long")
    add("--seed", type=int, default=random.randrange(1 << 30),
        help="seed for generated input (default: random)")
    add("--coverage", action="store_true", help="measure line coverage on the debug kernel")
    add("--record", action="store_true", help="put the tests' durations in durations.json")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if (options.gate or options.full is not None) and (
            options.patterns or options.soak or options.minutes or options.coverage or
            options.stock_only or options.guests_only or options.provider != "ours"):
        parser.error("--gate and --full choose their own tests, and run them once")
    if not 0 < options.soak_seconds < float("inf"):
        parser.error("--soak-seconds must be a positive number")
    if options.restart and options.full is None:
        parser.error("--restart goes with --full")
    return options


def list_tests(tests: Sequence[Test]) -> int:
    os.write(1, "".join(f"{test.name}\n" for test in tests).encode())
    return 0


def new_runner(options: argparse.Namespace,
               finished: Callable[[Result], None] = lambda result: None) -> Runner:
    soak = options.soak_seconds if options.soak else 0
    return Runner(Settings(options.verbose, soak, options.provider, options.peer_kernel), finished)


def conclude(results: Sequence[Result], options: argparse.Namespace, *remarks: str) -> int:
    if options.record:
        schedule.record(results, registry.find([]))
    print(outcome.summary(results), *remarks, outcome.totals(results), sep="\n")
    return int(outcome.failed(results))


def run_gate(options: argparse.Namespace) -> int:
    tests, last = selection.gate(options.kernel)
    if options.list:
        return list_tests(tests + last)
    start = time.monotonic()
    runner = new_runner(options)
    for stage in (tests, last):
        runner.run(stage, options.seed, options.jobs)
    return conclude(runner.results, options,
                    f"That took {(time.monotonic() - start) / 60:.1f} minutes.")


def run_full(options: argparse.Namespace) -> int:
    everything = selection.on_kernel(registry.find([]), options.kernel)
    chosen = selection.in_shards(everything, options.full)
    if options.list:
        return list_tests(chosen)
    journal = Journal()
    if options.restart:
        journal.forget(chosen)
    tests = journal.pending(chosen)
    if done := len(chosen) - len(tests):
        print(f"{done} of {len(chosen)} tests have run on these sources; "
              "RESTART=1 forgets their results", flush=True)
    runner = new_runner(options, journal.add)
    runner.run([test for test in tests if test.shard != PACKAGING], options.seed, options.jobs)
    # Each of these compiles on every core.
    runner.run([test for test in tests if test.shard == PACKAGING], options.seed, jobs=1)
    results = journal.results(everything)
    results += [result for result in runner.results if result not in results]
    return conclude(results, options, journal.shards(everything))


def run_patterns(options: argparse.Namespace) -> int:
    tests = selection.by_patterns(options)
    if options.list:
        return list_tests(tests)
    runner = new_runner(options)
    build.coverage = options.coverage
    try:
        if options.coverage:
            gcov.reset()
        end = time.monotonic() + 60 * options.minutes
        for seed in itertools.count(options.seed):
            runner.run(tests, seed, options.jobs)
            if outcome.failed(runner.results) or time.monotonic() >= end:
                break
        if options.coverage:
            gcov.report()
    except Failure as error:
        runner.fail("coverage", error)
    return conclude(runner.results, options)


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    options = parse_arguments()
    try:
        if options.gate:
            return run_gate(options)
        return run_patterns(options) if options.full is None else run_full(options)
    except (LookupError, Failure) as error:
        print(error)
        return 2
