# SPDX-License-Identifier: GPL-2.0-only
"""rxe run: runs a command in a QEMU guest that is built from this checkout."""
import argparse
import os
from pathlib import Path

from ..errors import Error
from . import child
from .check_library import library
from .result import Result

TOP = Path(__file__).resolve().parents[3]
RUNNER = TOP / "tools/testing/run-command"
# These commands are on the guest's PATH, even if they are not on the host's.
OWN_COMMANDS = ("rxe", "rxe-doctor")
# QEMU is killed after six hours. Leave ten minutes for the report.
MAX_SECONDS = 6 * 3600 - 600


def run(args: argparse.Namespace) -> Result:
    if not RUNNER.exists():
        raise Error("this needs a checkout, from which it builds the module",
                    "run scripts/rxe from a checkout")
    if Path.cwd() == Path("/"):
        raise Error("the guest cannot be given all of / to write to", "change to a directory")
    command = args.command
    if command[0] not in OWN_COMMANDS:
        child.check(command)
    if args.check or args.strict:
        # Compile the checker on the host. The emulated guest would take minutes.
        library()
        command = [str(TOP / "scripts/rxe"), "check", "--", *command]
    if args.fault:
        command = [str(TOP / "scripts/rxe"), "fault", *args.fault, *["--json"] * ("json" in args),
                   "--", *command]
    os.execv(RUNNER, [str(RUNNER), f"--kernel={args.kernel}", f"--memory={args.memory}",
                      f"--cpus={args.cpus}", f"--nodes={args.nodes or 0}",
                      f"--timeout={args.timeout}", *["--strict"] * args.strict, "--", *command])
