# SPDX-License-Identifier: GPL-2.0-only
"""Builds the library that "rxe check" preloads. It is compiled on the host that uses it."""
import errno
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from ..errors import Error, explained

SOURCE = Path(__file__).resolve().parents[2] / "rxe-check"
NAME = "librxe-check.so"
FLAGS = ("-O2", "-g", "-shared", "-fPIC", "-pthread", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE",
         "-fvisibility=hidden", "-ftls-model=initial-exec", "-static-libgcc")
PACKAGES = "install gcc, binutils and libibverbs-dev (or rdma-core-devel)"


def cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return Path(os.environ.get("RXE_SUITE_CACHE") or home / "rxe-suite").absolute()


def compile_to(output: Path, *more_flags: str) -> None:
    with explained("cannot compile the checker", {errno.ENOENT: ("there is no cc", PACKAGES)}):
        result = subprocess.run(["cc", *FLAGS, *more_flags, "-o", str(output),
                                 *map(str, sorted(SOURCE.glob("*.c"))), "-ldl"],
                                stdin=subprocess.DEVNULL, capture_output=True, text=True,
                                errors="replace")
    if result.returncode:
        errors = [line for line in result.stderr.splitlines() if "error" in line]
        raise Error(f"cannot compile the checker: {(errors or [result.stderr])[0]}", PACKAGES)


def library() -> Path:
    """Return the library's path. Compile it first, unless the cache has it for these sources."""
    digest = hashlib.sha256(repr((FLAGS, os.uname().machine)).encode())
    for source in sorted(SOURCE.glob("*.[ch]")):
        digest.update(source.read_bytes())
    path = cache() / f"check-{digest.hexdigest()[:16]}.so"
    if os.path.exists(path):
        return path
    unwritable = (f"{cache()} is not writable", "set RXE_SUITE_CACHE to a directory of yours")
    with explained("cannot cache the checker",
                   dict.fromkeys((errno.EACCES, errno.EROFS, errno.ENOTDIR), unwritable)):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            compile_to(Path(directory, NAME))
            Path(directory, NAME).replace(path)
    return path
