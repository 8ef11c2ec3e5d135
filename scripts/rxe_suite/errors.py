# SPDX-License-Identifier: GPL-2.0-only
"""What goes wrong, and what to do next."""
import errno
from contextlib import contextmanager
from typing import Iterator, Mapping

# By errno: the cause in the user's terms, and the next step.
Advice = Mapping[int, tuple[str, str]]


class Error(Exception):
    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


@contextmanager
def explained(what: str, advice: Advice = {}) -> Iterator[None]:
    """Turn an OSError into an Error that starts with what."""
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
