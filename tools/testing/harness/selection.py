# SPDX-License-Identifier: GPL-2.0-only
"""Which tests a run has, and on which kernels."""
import argparse
import configparser
import dataclasses
from typing import Any, Optional

from . import registry
from .host import TESTING
from .registry import Test

GATE = TESTING / "gate.ini"


def needing(test: Test, **needs: Any) -> Test:
    return dataclasses.replace(test, needs=dataclasses.replace(test.needs, **needs))


def kernel_for(test: Test, choice: Optional[str]) -> Optional[str]:
    wanted = test.needs.kernel
    if wanted == "any":
        return choice or "debug"
    if wanted == "stock" and choice != "debug":
        return choice or wanted
    return wanted


def on_kernel(tests: list[Test], choice: Optional[str]) -> list[Test]:
    return [needing(test, kernel=kernel_for(test, choice)) for test in tests]


def gate(choice: Optional[str]) -> tuple[list[Test], list[Test]]:
    """The gate's tests, and those that it ends with."""
    sections = configparser.ConfigParser(allow_no_value=True)
    sections.read_string(GATE.read_text())

    def tests(section: str, kernel: Optional[str] = None) -> list[Test]:
        return on_kernel(registry.find(list(sections[section])), choice or kernel)

    return tests("host") + tests("debug", "debug") + tests("stock", "stock"), tests("last")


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


def by_patterns(options: argparse.Namespace) -> list[Test]:
    tests = [needing(test, parallel=test.needs.parallel or options.soak)
             for test in registry.find(options.patterns) if is_wanted(test, options)]
    if not tests:
        raise LookupError("those options leave no test to run")
    return on_kernel(tests, options.kernel)


def in_shards(tests: list[Test], shards: list[str]) -> list[Test]:
    known = sorted({test.shard for test in tests})
    for shard in shards:
        if shard not in known:
            raise LookupError(f"no shard '{shard}'; choose from {', '.join(known)}")
    return [test for test in tests if not shards or test.shard in shards]
