# SPDX-License-Identifier: GPL-2.0-only
"""Records what "rxe up" has created, so that "rxe down" can remove it."""
import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from ..errors import explained
from ..system import locked, read, run
from .devices import DEVICES, NETDEVS, all_devices
from .netns import NAMED

RECORD = Path("/run/rxe-up.json")
HINT = "the kernel log may say more: dmesg | tail"


def identity(kind: str, name: str) -> str:
    """Return a value that distinguishes an object from a later one with the same name.

    Return "" if the object does not exist.
    """
    if kind == "namespace":
        return inode(NAMED / name)
    if kind == "module":
        return inode(Path("/sys/module") / name / "initstate")
    if kind == "device":
        return inode(DEVICES / name / "parent")
    if kind in ("link", "directory"):
        return str(os.lstat(name).st_ino) if os.path.lexists(name) else ""
    if kind == "netdev":
        return read(NETDEVS / name / "ifindex")
    address, netdev = name.split(" on ")
    listed = run("ip", "-brief", "address", "show", "dev", netdev).split()
    return identity("netdev", netdev) if address in listed else ""


def inode(path: Path) -> str:
    return str(path.stat().st_ino) if path.exists() else ""


def remove(kind: str, name: str) -> bool:
    """Remove an object. Return False for a module that is still needed by something else."""
    if kind == "module":
        if not all_devices():
            run("rmmod", name)
        return not identity(kind, name)
    if kind == "device":
        run("rdma", "link", "delete", name, hint=HINT)
    elif kind == "netdev":
        run("ip", "link", "delete", "dev", name, hint=HINT)
    elif kind == "link":
        os.unlink(name)
    elif kind == "directory":
        shutil.rmtree(name)
    elif kind == "address":
        address, netdev = name.split(" on ")
        run("ip", "address", "delete", address, "dev", netdev, hint=HINT)
    else:
        # Delete the veth explicitly: a process that is still in the namespace would keep it alive.
        run("ip", "-netns", name, "link", "delete", "dev", name)
        run("ip", "netns", "delete", name, hint=HINT)
    return True


class Made:
    def __init__(self) -> None:
        self.things: list[list[str]] = [
            [kind, name, known] for kind, name, known in json.loads(read(RECORD) or "[]")
            if identity(kind, name) == known]

    def save(self) -> None:
        if self.things:
            RECORD.with_suffix(".new").write_text(json.dumps(self.things))
            RECORD.with_suffix(".new").replace(RECORD)
        else:
            RECORD.unlink(missing_ok=True)

    def has(self, kind: str, name: str) -> bool:
        return any(thing[:2] == [kind, name] for thing in self.things)

    def add(self, kind: str, name: str) -> None:
        self.things.append([kind, name, identity(kind, name)])
        self.save()

    def undo(self, keep: int = 0) -> list[tuple[str, str]]:
        """Remove all but the oldest keep objects, newest first. Return those that were removed."""
        removed = []
        while len(self.things) > keep:
            kind, name, known = self.things[-1]
            if identity(kind, name) == known and remove(kind, name):
                removed.append((kind, name))
            self.things.pop()
            self.save()
        self.save()
        return removed


@contextmanager
def recording() -> Iterator[Made]:
    """Lock and load the record. On an error, remove the objects that were added in the block."""
    with locked("rxe-up"), explained("failed"):
        made = Made()
        before = len(made.things)
        try:
            yield made
        except BaseException:
            made.undo(before)
            raise
