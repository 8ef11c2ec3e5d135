# SPDX-License-Identifier: GPL-2.0-only
"""Working in the network namespace of a device."""
import ctypes
import os
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Iterator

from ..errors import Error

CLONE_NEWNET = 0x40000000
OURS = Path("/proc/self/ns/net")
NAMED = Path("/run/netns")


def find(inode: int) -> Path:
    for path in chain([OURS], NAMED.glob("*"), Path("/proc").glob("[0-9]*/ns/net")):
        with suppress(OSError):
            if path.stat().st_ino == inode:
                return path
    raise Error(f"network namespace {inode} has no name and no process", "lsns -t net")


def switch(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def entered(inode: int) -> Iterator[None]:
    with open(OURS) as home, open(find(inode)) as target:
        switch(target.fileno())
        try:
            yield
        finally:
            switch(home.fileno())
