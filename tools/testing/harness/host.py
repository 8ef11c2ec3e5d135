# SPDX-License-Identifier: GPL-2.0-only
"""The checkout, and what scripts/lab/prepare.sh keeps in the cache."""
import fcntl
import functools
import os
import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Union

from .errors import Failure

TOP = Path(__file__).resolve().parents[3]
TESTING = TOP / "tools/testing"
BUILD = TOP / "build"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
KERNELS = ("debug", "stock", "rt", "cloud", "6.1", "7.2", "7.3", "7.3-rt", "arm64", "arm64-16k")
JOBS = os.environ.get("JOBS") or str(len(os.sched_getaffinity(0)))


def host_run(*argv: Union[str, Path], cwd: Path = TOP, progress: bool = False) -> str:
    """Return a host command's output. With progress, its stderr goes to ours."""
    environment = {name: value for name, value in os.environ.items()
                   if name not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "V", "O")}
    environment["PATH"] = f"{SYSTEM_PATH}:{os.environ['PATH']}"
    result = subprocess.run(argv, cwd=cwd, env=environment, text=True, errors="replace",
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=None if progress else subprocess.STDOUT)
    if result.returncode:
        raise Failure(f"{' '.join(map(str, argv))} failed\n{result.stdout}".strip())
    return result.stdout


@contextmanager
def locked(name: str) -> Iterator[Path]:
    """Lock build/NAME against other threads and processes."""
    directory = BUILD / name
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield directory


@functools.cache
def prepare(*what: str) -> Path:
    return Path(host_run(TOP / "scripts/lab/prepare.sh", *what, progress=True).strip())


def kernel_source() -> Path:
    return prepare("source")


@functools.cache
def suite_version() -> str:
    header = (TOP / "include/rdma/rxe_suite.h").read_text()
    return str(re.findall(r'#define RXE_SUITE_VERSION "(.*)"', header)[0])


@dataclass(frozen=True)
class Kernel:
    name: str
    directory: Path

    @staticmethod
    def named(name: str) -> "Kernel":
        return Kernel(name, prepare("kernel", name))

    @property
    def is_arm(self) -> bool:
        return self.name.startswith("arm64")

    @property
    def build(self) -> Path:
        return self.directory / "build"

    @property
    def release(self) -> str:
        return next((self.directory / "lib/modules").iterdir()).name
