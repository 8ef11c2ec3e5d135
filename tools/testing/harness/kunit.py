# SPDX-License-Identifier: GPL-2.0-only
"""Runs the suite's KUnit modules and reads their results."""
import re
from typing import Iterator, Literal, NamedTuple

from . import build
from .errors import Failure
from .guest import Guest

RESULTS = "/sys/kernel/debug/kunit"


class Case(NamedTuple):
    """The result of one case inside a test. The fixture report_cases takes these."""
    name: str
    status: Literal["passed", "failed", "skipped"]
    # Why it failed or was skipped.
    detail: str = ""


def parse(suite: str, ktap: str) -> Iterator[Case]:
    """A case with parameters counts as one case."""
    plan = re.search(r"^ {4}1\.\.(\d+)$", ktap, re.M)
    cases = list(re.finditer(r"^ {4}(ok|not ok) \d+ (\S+)(?: # SKIP ?(.*))?$", ktap, re.M))
    if not plan or len(cases) != int(plan[1]):
        raise Failure(f"KUnit suite {suite} did not finish:\n{ktap}")
    start = 0
    for case in cases:
        name = f"kunit.{suite}.{case[2]}"
        if case[1] != "ok":
            yield Case(name, "failed", ktap[start:case.end()])
        elif case[3] is not None:
            yield Case(name, "skipped", case[3])
        else:
            yield Case(name, "passed")
        start = case.end()


def run_module(guest: Guest, name: str) -> list[Case]:
    guest.insmod(build.suite_modules(guest.kernel)[name])
    cases = [case for suite in guest.listdir(RESULTS)
             for case in parse(suite, guest.read(f"{RESULTS}/{suite}/results"))]
    if not cases:
        raise Failure(f"{name} ran no KUnit case")
    guest.unload(name)
    return cases


def modules(guest: Guest) -> set[str]:
    return set(build.suite_modules(guest.kernel)) - set(build.SUITE)
