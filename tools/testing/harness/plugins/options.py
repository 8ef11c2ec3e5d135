# SPDX-License-Identifier: GPL-2.0-only
"""The command-line options that the harness adds to pytest's."""
import random
from pathlib import Path
from typing import Any, Callable, Iterator

import pytest

from ..host import BUILD, KERNELS
from . import hookimpl


def add_options(add: Callable[..., object]) -> None:
    """tools/testing/run takes the same options, so this also works with argparse."""
    add("--name", action="append", default=[], metavar="PATTERN",
        help="tests whose short name contains this text, or matches this glob; may be repeated")
    add("--gate", action="store_true", help="the tests of gate.ini")
    add("--full", nargs="*", metavar="SHARD",
        help="every test, or those of these shards, unless it has run on these sources")
    add("--restart", action="store_true", help="with --full: forget their earlier results")
    add("--kernel", choices=KERNELS, help="use this kernel for the tests that can run on it")
    add("--stock-only", action="store_true", help="only tests that run on a stock kernel")
    add("--guests-only", action="store_true", help="leave out lint and other checks on the host")
    add("--peer-kernel", choices=KERNELS[1:], default="stock", help="the kernel of mainline peers")
    add("--provider", choices=("ours", "mainline"), default="ours", help="whose rdma_rxe to load")
    add("--soak", action="store_true", help="the long forms, on the debug kernel")
    add("--soak-seconds", type=float, default=45, metavar="N",
        help="with --soak: how long a generator goes on (default: 45)")
    add("--seed", type=int, default=random.randrange(1 << 30),
        help="seed for generated input (default: random)")
    add("--coverage", action="store_true", help="measure line coverage on the debug kernel")
    add("--record", action="store_true", help="put the tests' durations in durations.json")
    add("--output", type=Path, default=BUILD, metavar="DIRECTORY",
        help="where logs and results are written (default: build)")


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser.getgroup("rxe-suite").addoption)


def pytest_configure(config: pytest.Config) -> None:
    options = config.option
    if options.full is not None and (options.gate or options.soak or options.coverage or
                                     options.provider != "ours"):
        raise pytest.UsageError("--full keeps the results of plain runs only, so it does not go "
                                "with --gate, --soak, --coverage or --provider")
    if options.restart and options.full is None:
        raise pytest.UsageError("--restart goes with --full")
    if not 0 < options.soak_seconds < float("inf"):
        raise pytest.UsageError("--soak-seconds must be a positive number")
    # A worker parses the command line again, and would draw a seed of its own.
    options.seed = getattr(config, "workerinput", {}).get("seed", options.seed)


@hookimpl(hookwrapper=True)
def pytest_sessionstart(session: pytest.Session) -> Iterator[None]:
    """Hide -v while xdist starts its workers.

    With -v, xdist first asks each worker for its version. If the worker's main thread is still
    busy with that, the tests run on another thread, which a timeout's signal cannot interrupt.
    """
    options = session.config.option
    verbose, options.verbose = options.verbose, min(options.verbose, 0)
    yield
    options.verbose = verbose


def pytest_configure_node(node: Any) -> None:
    node.workerinput["seed"] = node.config.option.seed


def pytest_report_header(config: pytest.Config) -> str:
    return f"seed: {config.option.seed}"
