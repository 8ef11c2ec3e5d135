# SPDX-License-Identifier: GPL-2.0-only
"""Runs "rxe check", and builds the programs of extra/misuse for it."""
import functools
import json
import sys
from pathlib import Path

from harness import TOP
from harness.host import host_run, locked

from .util import RXE

sys.path.append(str(TOP / "scripts"))
from rxe_suite.rxe import check_library, check_log  # noqa: E402, F401

MISUSE = Path(__file__).parent / "extra/misuse"
FOUND_ERRORS = 66


@functools.cache
def programs(asan=False):
    """With line numbers, and each function in a frame of its own."""
    with locked("checked") as directory:
        path = directory / ("misuse-asan" if asan else "misuse")
        if not path.exists() or any(source.stat().st_mtime > path.stat().st_mtime
                                    for source in MISUSE.iterdir()):
            host_run("cc", "-O1", "-g", "-fno-optimize-sibling-calls", "-Wall", "-Werror",
                     "-D_GNU_SOURCE", *["-fsanitize=address"] * asan, "-o", path,
                     *MISUSE.glob("*.c"), "-lrdmacm", "-libverbs")
        return path


def check_command(*words):
    """The library is compiled on the host, where that takes seconds and not minutes."""
    return ["env", f"RXE_SUITE_CACHE={check_library.library().parent}", RXE, "check", *words]


def check(guest, *words, prefix=()):
    """Returns the result, and the report."""
    guest.write("/run/work/report", "")
    guest.run("chmod 666 report")
    result = guest.run([*prefix, *check_command("--output=report", *words)], check=False,
                       timeout=550)
    assert "Traceback" not in result.err, result.err
    return result, json.loads(guest.read("/run/work/report"))


def findings(report, level="error"):
    return [each for run in report["runs"] for each in run["findings"] if each["level"] == level]
