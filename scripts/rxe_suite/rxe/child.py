# SPDX-License-Identifier: GPL-2.0-only
"""Running the user's command."""
import ctypes
import os
import shutil
import signal
import subprocess
from typing import Optional

from ..errors import Error, explained

PR_SET_CHILD_SUBREAPER = 36


def check(command: list[str]) -> None:
    if not shutil.which(command[0]):
        raise Error(f"there is no program {command[0]}", "check what follows --")


def start(command: list[str], env: Optional[dict[str, str]] = None) -> "subprocess.Popen[bytes]":
    """Start the command.

    Signals are then forwarded to it, so that this process can clean up afterwards.
    """
    # Become a subreaper, so that the command's background processes stay our descendants.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with explained(f"cannot run {command[0]}"):
        process = subprocess.Popen(command, close_fds=False, env=env)

    def forward(number: int, frame: object) -> None:
        # The terminal has already sent Ctrl-C and Ctrl-\ to the whole foreground group.
        if number not in (signal.SIGINT, signal.SIGQUIT) or not in_foreground():
            process.send_signal(number)

    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, forward)
    return process


def in_foreground() -> bool:
    try:
        with open("/dev/tty") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def wait(process: "subprocess.Popen[bytes]") -> int:
    """Wait for the process, and return its status as a shell would report it."""
    status = process.wait()
    return 128 - status if status < 0 else status
