# SPDX-License-Identifier: GPL-2.0-only
"""Helpers to run code and programs in another network namespace."""
import ctypes
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Iterable, Iterator

from ..errors import Error, explained
from .devices import search_path

CLONE_NEWNET = 0x40000000
OURS = Path("/proc/self/ns/net")
NAMED = Path("/run/netns")


def find(inode: int) -> Path:
    for path in chain(NAMED.glob("*"), Path("/proc").glob("[0-9]*/ns/net")):
        with suppress(OSError):
            if path.stat().st_ino == inode:
                return path
    raise Error(f"network namespace {inode} has no name and no process", "lsns -t net")


def call(function: str, *arguments: object) -> None:
    """Call a libc function.

    Python has no mount(), and has setns() and unshare() only since 3.12.
    """
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def switch(namespace: int) -> None:
    call("setns", namespace, CLONE_NEWNET)


@contextmanager
def entered(inode: int) -> Iterator[None]:
    """Enter the network namespace with this inode. No privilege is needed for the current one."""
    if inode == OURS.stat().st_ino:
        yield
        return
    with open(OURS) as home, open(find(inode)) as target:
        switch(target.fileno())
        try:
            yield
        finally:
            switch(home.fileno())


def tool(namespace: str, program: str, *words: str, commands: str = "") -> str:
    """Run an iproute2 program in the named namespace, and return its output."""
    with explained(f"cannot run {program} in {namespace}"), \
            entered((NAMED / namespace).stat().st_ino):
        result = subprocess.run([shutil.which(program, path=search_path()) or program, *words],
                                input=commands, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise Error(f"{program} in {namespace}: {' '.join(result.stderr.split())}",
                    "the kernel log may say more: dmesg | tail")
    return result.stdout


def batch(namespace: str, program: str, commands: Iterable[str]) -> None:
    tool(namespace, program, "-batch", "-", commands="".join(f"{line}\n" for line in commands))
