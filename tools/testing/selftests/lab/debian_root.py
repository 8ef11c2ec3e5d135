# SPDX-License-Identifier: GPL-2.0-only
"""A fresh Debian root, with a clone of the project."""
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import TOP, Skip
from harness.host import host_run, prepare


def chroot(root, script):
    """Compiling happens outside the emulator, which would take an hour. Nothing is loaded."""
    return host_run("unshare", "--mount", "--net", "sh", "-c",
                    'mount -t proc proc "$0/proc" && exec chroot "$0" bash -ec "$1"', root, script)


@contextmanager
def fresh_root():
    if os.geteuid():
        raise Skip("a chroot needs root")
    with tempfile.TemporaryDirectory(prefix="rxe-suite-") as directory:
        host_run("cp", "-a", prepare("root") / "root", directory)
        root = Path(directory) / "root"
        host_run("git", "clone", "--bare", f"file://{TOP}", root / "srv/rxe-suite.git")
        chroot(root, "git clone file:///srv/rxe-suite.git /root/rxe-suite")
        yield root
