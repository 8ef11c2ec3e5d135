# SPDX-License-Identifier: GPL-2.0-only
"""rxe run: handing a command to the checkout's guest."""
import argparse
import os
from pathlib import Path

from ..errors import Error
from .result import Result

TOP = Path(__file__).resolve().parents[3]
RUNNER = TOP / "tools/testing/run-command"


def run(args: argparse.Namespace) -> Result:
    if not RUNNER.exists():
        raise Error("this needs a checkout, from which it builds the module",
                    "run scripts/rxe of one")
    if Path.cwd() == Path("/"):
        raise Error("the guest cannot be given all of / to write to", "change to a directory")
    command = args.command
    if args.fault:
        command = [str(TOP / "scripts/rxe"), "fault", *args.fault, *["--json"] * ("json" in args),
                   "--", *command]
    os.execv(RUNNER, [str(RUNNER), f"--kernel={args.kernel}", f"--memory={args.memory}",
                      *["--strict"] * args.strict, "--", *command])
