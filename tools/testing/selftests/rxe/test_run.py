# SPDX-License-Identifier: GPL-2.0-only
"""rxe run, from the host. lab/test_ci.py has it for an ordinary user."""
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import build, test
from harness.host import suite_version

from .util import RETRY_EXC_ERR, RXE, completions, values


def rxe_run(directory, *words, **variables):
    return subprocess.run([RXE, "run", *words], cwd=directory, env={**os.environ, **variables},
                          stdin=subprocess.DEVNULL, capture_output=True, timeout=1800)


@test(kernel=None)
def own_directory(log):
    """The user's tools, variables and files go in; bytes, files and the status come out."""
    with tempfile.TemporaryDirectory(prefix="a dir, 'with' $signs=") as directory:
        tool = Path(directory, "tool")
        tool.write_text('#!/bin/sh\nprintf "\\377%s|" "$@" "$WORD"; echo complaint >&2\n'
                        "cat /sys/module/rdma_rxe/version >result; rm doomed\n"
                        'buggy messages "$RXE_DEVICE" >messages; exit 7\n')
        tool.chmod(0o755)
        Path(directory, "doomed").touch()
        result = rxe_run(directory, "--", "tool", "a b", "$x", "--strict", WORD="é\n",
                         PATH=f"{directory}:{build.programs()}/bin:{os.environ['PATH']}")
        assert result.returncode == 7 and b"complaint\n" in result.stderr, result
        assert result.stdout == b"\xffa b|\xff$x|\xff--strict|\xff\xc3\xa9\n|", result
        assert Path(directory, "result").read_text() == f"{suite_version()}\n"
        assert values(Path(directory, "messages").read_text())["good"] == 10
        assert sorted(os.listdir(directory)) == ["messages", "result", "tool"]


@test(kernel=None)
def fault_and_profile(log):
    buggy = build.programs() / "bin/buggy"
    with tempfile.TemporaryDirectory() as directory:
        result = rxe_run(directory, "--strict", "error", "--nth=4", "--status=RETRY_EXC_ERR", "--",
                         "sh", "-c", '"$0" messages; "$0" reused_buffer >late', buggy)
        assert completions(result.stdout.decode()) == [(RETRY_EXC_ERR, "injected")], result
        assert b"rxe fault: error nth=4 fired 1 time" in result.stderr, result
        assert values(Path(directory, "late").read_text())["received"] == "B"
        assert b"strict: buffer_reused" in result.stderr, result


@test(kernel=None)
def interrupted(log):
    """Output comes while the command runs, and a signal ends the guest."""
    with tempfile.TemporaryDirectory() as directory, subprocess.Popen(
            [RXE, "run", "--", "sh", "-c", "echo running; exec sleep inf"], cwd=directory,
            stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"running\n"
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        finally:
            process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
        assert children and not any(Path("/proc", pid).exists() for pid in children)


@test(kernel=None)
def wrong_arguments(log):
    for directory, words, status, complaint in (
            ("/tmp", "", 2, "after --"), ("/tmp", "-- nope", 1, "no program nope"),
            ("/tmp", "lose -- true", 2, "invalid choice"), ("/", "-- true", 1, "all of /"),
            ("/tmp", "drop --share=5 -- true", 2, "0.0001% to 100%"),
            ("/tmp", "--kernel=5.4 -- true", 2, "invalid choice")):
        result = rxe_run(directory, *words.split())
        assert result.returncode == status and complaint in result.stderr.decode(), result
