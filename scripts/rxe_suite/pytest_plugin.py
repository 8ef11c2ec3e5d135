# SPDX-License-Identifier: GPL-2.0-only
"""The fixture rxe_check, for "pytest -p rxe_suite.pytest_plugin"."""
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Sequence, Union

import pytest

RXE = Path(__file__).resolve().parents[1] / "rxe"

Word = Union[str, "os.PathLike[str]"]


@dataclass
class Checked:
    returncode: int
    stdout: str
    stderr: str
    # The same JSON that "rxe check --output" writes.
    report: dict[str, Any]

    @property
    def errors(self) -> list[dict[str, Any]]:
        return [finding for run in self.report["runs"] for finding in run["findings"]
                if finding["level"] == "error"]


def run_checked(command: Sequence[Word], *options: Word, check: bool = True,
                **arguments: Any) -> Checked:
    """Run a command under "rxe check" with the given options.

    Other keyword arguments are passed to subprocess.run().
    """
    __tracebackhide__ = True
    if isinstance(command, str):
        raise TypeError("give the command as a list of words")
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "report.json")
        output.touch()
        result = subprocess.run([sys.executable, RXE, "check", "--output", output, *options, "--",
                                 *command], capture_output=True, text=True, errors="replace",
                                **arguments)
        report = output.read_text()
    # An empty report means that the command did not run.
    if not report or (check and result.returncode):
        pytest.fail(result.stdout + result.stderr, pytrace=False)
    return Checked(result.returncode, result.stdout, result.stderr, json.loads(report))


@pytest.fixture
def rxe_check() -> Callable[..., Checked]:
    """Run a command under "rxe check". A non-zero status fails the test, unless check=False."""
    return run_checked
