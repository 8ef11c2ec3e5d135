# SPDX-License-Identifier: GPL-2.0-only
"""What an export serves: a block device, or a file behind a loop device."""
import errno
import fcntl
import os
import stat
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Iterator, Optional

from ..errors import Error, explained
from ..system import children, locked, number, read, run

LOOP_SET_CAPACITY, LOOP_SET_DIRECT_IO = 0x4C07, 0x4C08
SECTOR = 512


def _directory(dev: str) -> Path:
    return Path("/sys/dev/block") / dev


def _dev_of(path: str) -> str:
    rdev = os.stat(path).st_rdev
    return f"{os.major(rdev)}:{os.minor(rdev)}"


def exists(dev: str) -> bool:
    return _directory(dev).exists()


def size(dev: str) -> int:
    return number(_directory(dev) / "size") * SECTOR


def backing_file(dev: str) -> str:
    return read(_directory(dev) / "loop/backing_file")


def is_deleted(dev: str) -> bool:
    """Whether it is a loop device whose file will vanish with it."""
    return backing_file(dev).endswith(" (deleted)") and not os.path.exists(backing_file(dev))


def _is_whole_file(dev: str) -> bool:
    return not any(number(_directory(dev) / "loop" / name) for name in ("offset", "sizelimit"))


def check(path: str, where: str) -> None:
    advice = {errno.ENOENT: (f"there is no {path}", "lsblk --paths lists this host's devices")}
    with explained(where, advice):
        mode = os.stat(path).st_mode
    if not stat.S_ISBLK(mode) and not stat.S_ISREG(mode):
        raise Error(f"{where}: {path} is neither a block device nor a file", "name one that is")


def is_same(path: str, dev: str) -> bool:
    """Whether device MAJOR:MINOR is the one at path, or a loop device on all of it."""
    if os.path.isfile(path):
        return backing_file(dev) == os.path.realpath(path) and _is_whole_file(dev)
    return os.path.exists(path) and _dev_of(path) == dev


def has_grown(path: str, dev: str) -> bool:
    """Whether the file has outgrown its loop device, which does not resize itself."""
    return os.path.isfile(path) and os.path.getsize(path) >= size(dev) + SECTOR


def grow(node: str) -> None:
    with open(node, "rb", buffering=0) as device:
        fcntl.ioctl(device, LOOP_SET_CAPACITY)


def stable_name(path: str) -> str:
    """Prefer a link in /dev/disk/by-id, because /dev/sdb may be another disk after a reboot."""
    if os.path.dirname(path) != "/dev" or os.path.islink(path):
        return path
    links = (str(link) for link in children(Path("/dev/disk/by-id"))
             if os.path.realpath(link) == path)
    return next(links, path)


def _file_id(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _bypass_page_cache(node: str) -> None:
    """Turn on direct I/O if the file system supports it.

    This is done after attaching the file, because losetup --direct-io can change the sector size.
    """
    with open(node, "rb", buffering=0) as device:
        try:
            fcntl.ioctl(device, LOOP_SET_DIRECT_IO, 1)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise


class Loops:
    def __init__(self) -> None:
        self._by_file: dict[tuple[int, int], list[str]] = {}
        for disk in children(Path("/sys/block")):
            with suppress(OSError):
                file = _file_id(read(disk / "loop/backing_file"))
                self._by_file.setdefault(file, []).append(f"/dev/{disk.name}")

    def _existing(self, path: str) -> Optional[str]:
        """Return a loop device that already covers the file, if there is one.

        Raise EBUSY if any loop device on the file is in use. A second one would bypass the
        exclusive open that protects a mounted file system.
        """
        nodes = [node for node in self._by_file.get(_file_id(path), ())
                 if backing_file(_dev_of(node))]
        for node in nodes:
            os.close(os.open(node, os.O_RDONLY | os.O_EXCL))
        return next((node for node in nodes if is_same(path, _dev_of(node)) and
                     size(_dev_of(node)) == os.path.getsize(path) // SECTOR * SECTOR), None)

    @contextmanager
    def node_for(self, path: str) -> Iterator[str]:
        """Yield a block device for path.

        A new loop device detaches when its last user closes it.
        """
        if not os.path.isfile(path):
            yield path
            return
        with ExitStack() as stack:
            if not (node := self._existing(path)):
                # 59-rnbd-export.rules waits for this lock, and then does not probe the device.
                stack.enter_context(locked("rnbd-loop"))
                node = run("losetup", "--find", "--show", "--", path,
                           hint="load the loop driver: modprobe loop")
                stack.callback(run, "losetup", "--detach", node)
            _bypass_page_cache(node)
            yield node
