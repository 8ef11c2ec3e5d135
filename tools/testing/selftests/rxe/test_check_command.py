# SPDX-License-Identifier: GPL-2.0-only
"""The command line, files and reports of rxe check. The host's tests need no device."""
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import TOP
from harness.host import host_run, locked

from .checked import (FOUND_ERRORS, check, check_command, check_library, check_log, findings,
                      programs)
from .util import RXE

# Writes what the library would, for a program with an odd name.
FINDING = ["sh", "-c", r'printf "error 7 0 buffer_freed a <b> & c\nprogram /opt/x y/\033[é\n\n" '
                       '>>"$RXE_CHECK_LOG"']


def rxe_check(directory, *words, **variables):
    result = subprocess.run([RXE, "check", *words], cwd=directory, capture_output=True, text=True,
                            stdin=subprocess.DEVNULL, env={**os.environ, **variables}, timeout=600)
    assert "Traceback" not in result.stderr, result
    return result


def test_statuses_and_reports():
    with tempfile.TemporaryDirectory() as directory:
        result = rxe_check(directory, "--", "sh", "-c", 'echo "$1"; exit 7', "-", "a b")
        assert (result.returncode, result.stdout) == (7, "a b\n"), result
        assert "nothing was checked" in result.stderr

        result = rxe_check(directory, "--runs=3", "--junit=junit", "--output=json", "--", *FINDING)
        assert result.returncode == FOUND_ERRORS and "\033" not in result.stderr, result
        run, = json.loads(Path(directory, "json").read_text())["runs"]
        assert run["findings"][0]["program"] == "/opt/x y/\033[é" and not run["command_status"]
        failure = ElementTree.parse(f"{directory}/junit").find("testsuite/testcase/failure")
        assert failure.attrib == {"type": "buffer_freed", "message": "a <b> & c"}

        result = rxe_check(directory, "--json", "--runs=3", "--seed=5", "--", "true")
        assert [run["seed"] for run in json.loads(result.stderr)["runs"]] == [5, 6, 7]

        result = rxe_check(directory, "--timeout=1", "--", "sh", "-c", "sleep inf & echo $!; wait")
        assert result.returncode == 124 and not Path("/proc", result.stdout.strip()).exists()


def test_suppression_files():
    """However a file was saved, it gives the same result, or the cause."""
    with tempfile.TemporaryDirectory() as directory:
        for content, status, complaint in (
                (b"buffer_freed:/opt/x y/*", 0, "1 suppressed"),
                (b"\xef\xbb\xbf*:*\xc3\xa9\r\n", 0, "1 suppressed"),
                (b'# caf\xe9\r\r  Buffer_Freed : "*x y*"\t# why\r', 0, "1 suppressed"),
                (b"leak:*\nbuffer_freed:x\nbuffer_freed:*x*x*", FOUND_ERRORS, "1 error"),
                (b"\nbuffer_fred:*", 1, "file:2: there is no check 'buffer_fred'"),
                (b"buffer_freed", 1, "file:1: expected CHECK:PATTERN"),
                ("*:*".encode("utf-16"), 1, "not UTF-8"), (b"#" * (1 << 21), 1, "larger than")):
            Path(directory, "file").write_bytes(content)
            opens = ["sh", "-c", 'printf "opened 7 0\n\n" >>"$RXE_CHECK_LOG"; "$@"', "-"]
            result = rxe_check(directory, "--suppressions=file", "--", *opens, *FINDING)
            assert result.returncode == status and complaint in result.stderr, (content, result)


def test_refusals():
    """None of these runs the command."""
    with tempfile.TemporaryDirectory(prefix="a space") as directory:
        for words, variables, status, complaint in (
                (["--runs=0"], {}, 2, "expected 1 to"),
                (["--seed=4294967295", "--runs=2"], {}, 1, "lower --seed"),
                (["--suppressions=none"], {}, 1, "there is no none"),
                (["--junit=none/report"], {}, 1, "there is no directory none"),
                ([], {"TMPDIR": directory}, 1, "set TMPDIR"),
                ([], {"RXE_SUITE_CACHE": "/dev/null/cache"}, 1, "set RXE_SUITE_CACHE"),
                ([], {"RXE_SUITE_CACHE": directory, "PATH": directory}, 1, "install gcc")):
            result = rxe_check(directory, *words, "--", "/bin/echo", **variables)
            assert (result.returncode, result.stdout) == (status, ""), result
            assert complaint in result.stderr, result


def test_library_and_manual():
    """The library compiles without a warning, and it, the command and the manual agree."""
    with locked("checked") as directory:
        check_library.compile_to(directory / "warnings.so", "-Wall", "-Wextra", "-Werror",
                                 "-Wno-unused-parameter", "-Wno-missing-field-initializers")
    names = {*check_log.ERRORS, *check_log.NOTES}
    source = "".join(path.read_text() for path in check_library.SOURCE.glob("*.c"))
    assert all(f'"{name}"' in source for name in names)
    assert set(re.findall(r'report_(?:error|note)\("(\w+)",', source)) <= names
    page = (TOP / "Documentation/man/rxe-check.1").read_text().replace("\\-", "-")
    options = set(re.findall(r"--[a-z]+", host_run(RXE, "check", "--help"))) - {"--help"}
    assert not [word for word in (*names, *options) if word not in page]


TESTS = """
def test_correct(rxe_check):
    assert "scattered" in rxe_check([{program!r}, {ip!r}, "rxe", "scattered"]).stdout

def test_faulty(rxe_check):
    rxe_check([{program!r}, {ip!r}, "rxe", "send_freed"])
"""


@pytest.mark.kernel("stock")
def test_with_real_findings(guest):
    """Suppressions by function and by file, and the fixture for pytest."""
    ip = guest.host().a.ip
    guest.write("/run/work/known", "buffer_freed:send_free*\nbad_pd:faulty.c\nbad_key:no_such\n")
    result, report = check(guest, "--suppressions=known", "--", programs(), ip, "rxe",
                           "send_freed", "receive_freed", "wrong_pd", "wrong_lkey")
    assert [[each["check"] for each in findings(report, level)]
            for level in ("suppressed", "error")] == [["buffer_freed", "bad_pd"],
                                                      ["buffer_freed", "bad_key"]], result

    guest.write("/run/work/test_it.py", TESTS.format(program=str(programs()), ip=ip))
    out = guest.run([*check_command()[:2], f"PYTHONPATH={RXE.parent}", "/usr/bin/python3", "-m",
                     "pytest", "-p", "rxe_suite.pytest_plugin"], check=False).out
    assert "1 failed, 1 passed" in out and "error: buffer_freed" in out, out
    assert "FAILED test_it.py::test_faulty" in out
