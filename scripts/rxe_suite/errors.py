# SPDX-License-Identifier: GPL-2.0-only
"""The error type of the commands: a message, and a hint on what to do next."""
import errno
from contextlib import contextmanager
from typing import Iterator, Mapping

# Maps an errno to a description of the cause and a hint.
Advice = Mapping[int, tuple[str, str]]


class Error(Exception):
    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


@contextmanager
def explained(what: str, advice: Advice = {}) -> Iterator[None]:
    """Convert an OSError to an Error whose message starts with the text in what."""
    try:
        yield
    except OSError as error:
        if error.errno in advice:
            cause, hint = advice[error.errno]
        else:
            cause = ": ".join(str(part) for part in (error.filename, error.strerror) if part)
            hint = "run it as root" if error.errno in (errno.EACCES, errno.EPERM) else \
                "the kernel log may say more: dmesg | tail"
        raise Error(f"{what}: {cause}", hint) from error
