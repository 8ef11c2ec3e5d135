# SPDX-License-Identifier: GPL-2.0-only
"""A fresh Debian root, with a clone of the project."""
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import TOP
from harness.host import host_run, prepare


def chroot(root, script, network=False):
    """Compiling happens outside the emulator, which would take an hour. Nothing is loaded."""
    return host_run("unshare", "--mount", *["--net"] * (not network), "sh", "-c",
                    'mount -t proc proc "$0/proc" && exec chroot "$0" bash -ec "$1"', root, script)


def use_the_hosts_mirror(root):
    """For chroot() with a network."""
    for name in ("resolv.conf", "hosts"):
        shutil.copy(f"/etc/{name}", root / "etc")
    (root / "etc/apt/apt.conf.d/proxy").write_text(host_run("apt-config", "dump", "Acquire::http"))


@contextmanager
def fresh_root(*which):
    if os.geteuid():
        pytest.skip("a chroot needs root")
    with tempfile.TemporaryDirectory(prefix="rxe-suite-") as directory:
        host_run("cp", "-a", prepare(*which or ["root"]) / "root", directory)
        root = Path(directory) / "root"
        host_run("git", "clone", "--bare", f"file://{TOP}", root / "srv/rxe-suite.git")
        chroot(root, "git clone file:///srv/rxe-suite.git /root/rxe-suite")
        yield root
