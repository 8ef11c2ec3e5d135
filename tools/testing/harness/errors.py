# SPDX-License-Identifier: GPL-2.0-only
"""The errors that the harness raises, and waiting for a condition."""
import time
from typing import Callable, Optional, TypeVar

T = TypeVar("T")
# pytest leaves this module's frames out of its tracebacks.
__tracebackhide__ = True


class Failure(AssertionError):
    """Something the harness checks did not hold."""


class Timeout(Failure):
    """Something did not happen in time."""


def wait_until(condition: Callable[[], Optional[T]], what: str, timeout: float = 120) -> T:
    """Return the first true value of condition()."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        late = time.monotonic() > deadline
        if value := condition():
            return value
        if late:
            raise Timeout(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
