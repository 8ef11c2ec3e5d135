# SPDX-License-Identifier: GPL-2.0-only
"""rxe run, from the host. lab/test_ci.py has it for an ordinary user."""
import fcntl
import os
import select
import signal
import struct
import subprocess
import tempfile
import termios
import time
from pathlib import Path

import pytest

from harness import build
from harness.host import suite_version

from .util import RETRY_EXC_ERR, RXE, completions, values


def rxe_run(directory, *words, **variables):
    return subprocess.run([RXE, "run", *words], cwd=directory, env={**os.environ, **variables},
                          stdin=subprocess.DEVNULL, capture_output=True, timeout=1800)


def test_own_directory():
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
        assert b"has ended with status 7\nno QP is stuck" in result.stderr, result
        assert result.stdout == b"\xffa b|\xff$x|\xff--strict|\xff\xc3\xa9\n|", result
        assert Path(directory, "result").read_text() == f"{suite_version()}\n"
        assert values(Path(directory, "messages").read_text())["good"] == 10
        assert sorted(os.listdir(directory)) == ["messages", "result", "tool"]


def test_clock(tmp_path):
    """The second guest at least starts from a snapshot, whose clock has stood still."""
    for _ in range(2):
        # The host dates the directory, just before the guest reads its own clock.
        result = rxe_run(tmp_path, "--", "sh", "-c", "mktemp -p . >/dev/null; date +%s")
        assert tmp_path.stat().st_mtime - 5 <= int(result.stdout) <= time.time(), result


def test_fault_and_profile():
    buggy = build.programs() / "bin/buggy"
    with tempfile.TemporaryDirectory() as directory:
        result = rxe_run(directory, "--strict", "error", "--nth=4", "--status=RETRY_EXC_ERR", "--",
                         "sh", "-c", '"$0" messages; "$0" reused_buffer >/dev/null', buggy)
        assert completions(result.stdout.decode()) == [(RETRY_EXC_ERR, "injected")], result
        assert b"rxe fault: error nth=4 fired 1 time" in result.stderr, result
        assert result.returncode == 66 and b"error: send_buffer_changed" in result.stderr, result


def test_interrupted():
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


def test_wrong_arguments():
    for directory, words, status, complaint in (
            ("/tmp", "", 2, "after --"), ("/tmp", "-- nope", 1, "no program nope"),
            ("/tmp", "lose -- true", 2, "invalid choice"), ("/", "-- true", 1, "all of /"),
            ("/tmp", "drop --share=5 -- true", 2, "0.0001% to 100%"),
            ("/tmp", "--kernel=5.4 -- true", 2, "invalid choice")):
        result = rxe_run(directory, *words.split())
        assert result.returncode == status and complaint in result.stderr.decode(), result


def test_input_and_user():
    """A user namespace makes this an ordinary user, whose command gets every byte and the end."""
    data = os.urandom(300000)
    with tempfile.TemporaryDirectory() as directory:
        result = subprocess.run(
            ["unshare", "--map-user=1234", "--map-group=567", RXE, "run", "--nodes=2", "--cpus=3",
             "--", "sh", "-ec", "cat >copy; id -u; id -g; nproc; uname -n; "
             "rxe fault shape a --ms 1 -- rxe exec b -- printenv RXE_DEVICE"],
            cwd=directory, input=data, capture_output=True, timeout=1800)
        assert result.stdout.split() == b"1234 567 3 rxe-a rxe-b".split(), result.stderr
        assert not result.returncode and Path(directory, "copy").read_bytes() == data


@pytest.mark.parametrize("how", ["timeout", "signal"])
def test_hang(how):
    """It says why while the command still hangs, also if the whole process group is signalled."""
    with tempfile.TemporaryDirectory() as directory, subprocess.Popen(
            [RXE, "run", *["--timeout=15"] * (how == "timeout"), "--",
             build.programs() / "bin/buggy", "not_armed"], cwd=directory, start_new_session=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"done\n" in iter(process.stdout.readline, b"")
        if how == "signal":
            os.killpg(process.pid, signal.SIGTERM)
        said = process.stderr.read().decode()
        assert process.wait() == (124 if how == "timeout" else 128 + signal.SIGTERM), said
        assert "which was not armed" in said and "IBV_WC_RDMA_WRITE, 8 bytes, not polled" in said


def test_terminal():
    """A shell has job control and the window's size, and Ctrl-C on a hang gets it explained."""
    ours, theirs = os.openpty()
    seen = b""

    def expect(text):
        nonlocal seen
        while text not in seen:
            assert select.select([ours], [], [], 600)[0], (text, seen)
            seen += os.read(ours, 4096)
        seen = seen.partition(text)[2]

    def resize(rows):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", rows, 200, 0, 0))

    resize(31)
    usual = termios.tcgetattr(theirs)
    with tempfile.TemporaryDirectory() as directory, subprocess.Popen(
            ["setsid", "--ctty", RXE, "run", "--", "bash", "--norc"], cwd=directory, stdin=theirs,
            stdout=theirs, stderr=theirs, env={**os.environ, "PS1": "ready> "}) as process:
        try:
            expect(b"ready> ")
            os.write(ours, b"stty size; sh -c 'echo $((6 * 7)); exec sleep inf'\n")
            expect(b"31 200\r\n42")
            os.write(ours, b"\x03")
            expect(b"ready> ")
            resize(45)
            os.write(ours, b"until stty size | grep ^45; do :; done; "
                           b"exec %s/bin/buggy not_armed\n" % bytes(build.programs()))
            expect(b"45 200")
            expect(b"done\r\n")
            os.write(ours, b"\x03")
            expect(b"which was not armed")
            assert process.wait(600) == 128 + signal.SIGINT and termios.tcgetattr(theirs) == usual
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_checked_on_a_node():
    """The checker follows the command to another node, and its finding fails the run."""
    with tempfile.TemporaryDirectory() as directory:
        result = rxe_run(directory, "--check", "--nodes=2", "--", "rxe", "rsh", "b",
                         str(build.programs() / "bin/buggy"), "reused_buffer", "$RXE_DEVICE")
        assert result.returncode == 66 and b"error: send_buffer_changed" in result.stderr, result
