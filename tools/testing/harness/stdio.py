# SPDX-License-Identifier: GPL-2.0-only
"""Connects our standard input and our terminal to a process in a guest."""
import os
import sys
import termios
import threading
import tty
from contextlib import contextmanager, suppress
from typing import Callable, Iterator

from .errors import Failure
from .process import Process

CHUNK = 32768


def may_read() -> bool:
    """A job in the background would be stopped for reading its terminal."""
    if sys.stdin is None:
        return False
    with suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return True


def is_interactive() -> bool:
    return may_read() and os.isatty(0) and os.isatty(1)


@contextmanager
def raw_terminal() -> Iterator[None]:
    """Put our terminal in raw mode, so that the guest's does the editing, echo and signals."""
    usual = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, usual)


def forward_input(process: Process, inspect: Callable[[bytes], None]) -> None:
    """Copy our input to the process in the background. inspect() sees each piece first."""
    def copy() -> None:
        # The process may end at any time, and its input with it.
        with suppress(Failure):
            with suppress(OSError):
                while may_read() and (data := os.read(0, CHUNK)):
                    inspect(data)
                    process.feed(data)
            process.end_input()

    threading.Thread(target=copy, daemon=True).start()
