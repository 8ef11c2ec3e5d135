# SPDX-License-Identifier: GPL-2.0-only
"""What an export serves: a block device, or a file behind a loop device."""
import errno
import fcntl
import os
import stat
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from ..errors import Error, explained
from ..system import children, number, read, run

LOOP_SET_CAPACITY = 0x4C07
SECTOR = 512


def _directory(dev: str) -> Path:
    return Path("/sys/dev/block") / dev


def _dev_of(path: str) -> str:
    rdev = os.stat(path).st_rdev
    return f"{os.major(rdev)}:{os.minor(rdev)}"


def size(dev: str) -> int:
    return number(_directory(dev) / "size") * SECTOR


def backing_file(dev: str) -> str:
    return read(_directory(dev) / "loop/backing_file")


def check(path: str, where: str) -> None:
    advice = {errno.ENOENT: (f"there is no {path}", "lsblk --paths lists this host's devices")}
    with explained(where, advice):
        mode = os.stat(path).st_mode
    if not stat.S_ISBLK(mode) and not stat.S_ISREG(mode):
        raise Error(f"{where}: {path} is neither a block device nor a file", "name one that is")


def is_same(path: str, dev: str) -> bool:
    """Whether device MAJOR:MINOR is the one at path, or a loop device on it."""
    if os.path.isfile(path):
        return backing_file(dev) == os.path.realpath(path)
    return os.path.exists(path) and _dev_of(path) == dev


def has_grown(path: str, dev: str) -> bool:
    """A loop device does not follow its file."""
    return os.path.isfile(path) and os.path.getsize(path) >= size(dev) + SECTOR


def grow(node: str) -> None:
    with open(node, "rb", buffering=0) as device:
        fcntl.ioctl(device, LOOP_SET_CAPACITY)


def stable_name(path: str) -> str:
    """A name such as /dev/sdb may be another disk's after a reboot."""
    if os.path.dirname(path) != "/dev" or os.path.islink(path):
        return path
    links = (str(link) for link in children(Path("/dev/disk/by-id"))
             if os.path.realpath(link) == path)
    return next(links, path)


class Loops:
    def __init__(self) -> None:
        self._by_file = {read(disk / "loop/backing_file"): f"/dev/{disk.name}"
                         for disk in children(Path("/sys/block"))}

    @contextmanager
    def node_for(self, path: str) -> Iterator[str]:
        """A loop device that is made here goes away with its last user."""
        if not os.path.isfile(path):
            yield path
            return
        # A second device on the file would get round a mount's claim.
        node = self._by_file.get(os.path.realpath(path))
        if node and is_same(path, _dev_of(node)):
            yield node
            return
        node = run("losetup", "--find", "--show", "--", path,
                   hint="load the loop driver: modprobe loop")
        try:
            yield node
        finally:
            run("losetup", "--detach", node)
