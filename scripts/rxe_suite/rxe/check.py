# SPDX-License-Identifier: GPL-2.0-only
"""rxe check: runs a command with the checker library preloaded."""
import argparse
import errno
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Callable, Iterator, Optional

from ..errors import Error, explained
from ..system import read
from . import child
from .check_library import NAME, library
from .check_log import Log
from .check_report import Run, as_json, as_junit, summary, with_stacks
from .check_suppress import BUILT_IN, Rule, apply_rules, read_rules
from .result import Result, lines

MAX_SEED = (1 << 32) - 1
# How long to keep checking background processes, such as a server, after the command has ended.
BACKGROUND_SECONDS = 2


def add_options(add: Callable[..., object],
                integer: Callable[[int, int], Callable[[str], int]]) -> None:
    add("--runs", type=integer(1, 1000000), default=1, metavar="N",
        help="try N seeds, and stop at the first that fails")
    add("--seed", type=integer(0, MAX_SEED), default=1, metavar="N",
        help="seed for the device's worst-case behaviour (default: 1; 0 turns it off)")
    add("--timeout", type=integer(1, 1000000), metavar="SECONDS", help="kill a run after this long")
    add("--suppressions", type=Path, action="append", default=[], metavar="FILE",
        help="lines of CHECK:PATTERN")
    add("--notes", action="store_true", help="also show notes, and what is suppressed")
    add("--output", type=Path, metavar="FILE", help="write the report there, as JSON")
    add("--junit", type=Path, metavar="FILE", help="write the report there, as JUnit XML")


@contextmanager
def scratch_directory() -> Iterator[Path]:
    """Create a directory for the logs.

    The library is copied there, so that a child can still load it after changing its user.
    """
    built = library()
    with explained("cannot make a temporary directory"):
        directory = tempfile.TemporaryDirectory(prefix="rxe-check.")
    with directory as name:
        if set(name) & set(" :") or os.statvfs(name).f_flag & os.ST_NOEXEC:
            raise Error(f"a library cannot be preloaded from {os.path.dirname(name)}",
                        "set TMPDIR to a directory that allows programs, without spaces or colons")
        with explained("cannot copy the checker"):
            os.chmod(name, 0o711)
            os.chmod(shutil.copyfile(built, Path(name, NAME)), 0o755)
        yield Path(name)


def environment(log: Path, seed: int) -> dict[str, str]:
    # AddressSanitizer normally insists on being loaded first. That is unnecessary here, because the
    # checker forwards every call to it.
    return {**os.environ, "RXE_CHECK_LOG": str(log), "RXE_CHECK_SEED": str(seed),
            "LD_PRELOAD": f"{log.parent / NAME} {os.environ.get('LD_PRELOAD', '')}".strip(),
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}"}


def has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def kill_descendants() -> None:
    """Kill all descendants. This process is a subreaper, so orphans become its children."""
    while pids := read(Path(f"/proc/self/task/{os.getpid()}/children")).split():
        for pid in map(int, pids):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def show(args: argparse.Namespace, text: list[str]) -> None:
    if text and "json" not in args:
        print(lines(text), file=sys.stderr, flush=True)


def follow(args: argparse.Namespace, log: Log, rules: list[Rule]) -> None:
    """Show each error as soon as it is logged, because it may make the command hang."""
    certain = [finding for finding in log.read() if not finding.suspicion]
    apply_rules(certain, rules)
    show(args, with_stacks([finding for finding in certain if finding.level == "error"]))


def run_once(args: argparse.Namespace, seed: int, directory: Path, rules: list[Rule]) -> Run:
    # The log is world-writable, so give it a name that only the command's environment reveals.
    path = directory / secrets.token_hex(16)
    path.touch()
    path.chmod(0o622)
    began, timed_out = time.monotonic(), False
    with open(path, "rb") as file:
        log = Log(file)
        process = child.start(args.command, environment(path, seed))
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
            timed_out = process.returncode is None and time.monotonic() - began > (
                args.timeout or float("inf"))
            if timed_out:
                process.kill()
                process.wait()
                kill_descendants()
            follow(args, log, rules)
        ended = time.monotonic()
        while has_children() and time.monotonic() < ended + BACKGROUND_SECONDS:
            time.sleep(0.05)
        follow(args, log, rules)
    path.unlink()

    suspected = [finding for finding in log.findings if finding.suspicion]
    apply_rules(suspected, rules)
    run = Run(seed, child.wait(process), timed_out, ended - began, log.findings, len(log.opened),
              any(log.opened.values()))
    show(args, with_stacks([finding for finding in suspected if finding.level == "error"] +
                           (run.at("note") + run.at("suppressed")) * args.notes))
    return run


def open_report(files: ExitStack, path: Optional[Path]) -> Optional[BinaryIO]:
    if not path:
        return None
    with explained("cannot write the report", {
            errno.ENOENT: (f"there is no directory {path.parent}", "make it first"),
            errno.EISDIR: (f"{path} is a directory", "name a file")}):
        return files.enter_context(open(path, "wb", buffering=0))


def check(args: argparse.Namespace) -> Result:
    if args.seed + args.runs - 1 > MAX_SEED:
        raise Error(f"the seeds would go past {MAX_SEED}", "give a lower --seed")
    rules = [rule for path in (BUILT_IN, *args.suppressions) for rule in read_rules(path)]
    runs: list[Run] = []
    with ExitStack() as files, scratch_directory() as directory:
        # Open the reports first, so that a bad path fails before the command has run.
        output, junit = (open_report(files, path) for path in (args.output, args.junit))
        while len(runs) < args.runs and not (runs and runs[-1].status):
            runs.append(run_once(args, args.seed and args.seed + len(runs), directory, rules))
        data = as_json(args.command, runs) if output or "json" in args else {}
        with explained("cannot write the report"):
            if output:
                output.write(json.dumps(data).encode() + b"\n")
            if junit:
                junit.write(as_junit(args.command, runs))
    return Result(data, lines(summary(runs)), runs[-1].status)
