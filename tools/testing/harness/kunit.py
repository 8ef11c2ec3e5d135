# SPDX-License-Identifier: GPL-2.0-only
"""Runs the suite's KUnit modules and reads their results."""
import re
from typing import Iterator

from . import build
from .errors import Failure
from .guest import Guest
from .outcome import Outcome

RESULTS = "/sys/kernel/debug/kunit"


def parse(suite: str, ktap: str) -> Iterator[Outcome]:
    """One outcome per case; a case's parameters count as one."""
    plan = re.search(r"^ {4}1\.\.(\d+)$", ktap, re.M)
    cases = list(re.finditer(r"^ {4}(ok|not ok) \d+ (\S+)(?: # SKIP ?(.*))?$", ktap, re.M))
    if not plan or len(cases) != int(plan[1]):
        raise Failure(f"KUnit suite {suite} did not finish:\n{ktap}")
    start = 0
    for case in cases:
        name = f"kunit.{suite}.{case[2]}"
        if case[1] != "ok":
            yield Outcome(name, "failed", ktap[start:case.end()])
        elif case[3] is not None:
            yield Outcome(name, "skipped", case[3])
        else:
            yield Outcome(name, "passed")
        start = case.end()


def run_module(guest: Guest, name: str) -> list[Outcome]:
    guest.insmod(build.suite_modules(guest.kernel)[name])
    outcomes = [outcome for suite in guest.listdir(RESULTS)
                for outcome in parse(suite, guest.read(f"{RESULTS}/{suite}/results"))]
    if not outcomes:
        raise Failure(f"{name} ran no KUnit case")
    guest.unload(name)
    return outcomes


def modules(guest: Guest) -> set[str]:
    return set(build.suite_modules(guest.kernel)) - set(build.SUITE)
