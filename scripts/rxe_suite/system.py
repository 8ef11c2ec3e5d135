# SPDX-License-Identifier: GPL-2.0-only
"""Helpers for sysfs and procfs files, subprocesses and systemd."""
import fcntl
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from .errors import Error, explained


def read(path: Path) -> str:
    """Return "" if the file cannot be read: a device can disappear while it is being examined."""
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""


def number(path: Path, field: int = 0) -> int:
    fields = read(path).split()
    return int(fields[field]) if field < len(fields) else 0


def children(directory: Path) -> list[Path]:
    try:
        return sorted(directory.iterdir())
    except OSError:
        return []


def write(path: Path, value: object) -> None:
    """Write the value with a single write(), as sysfs and procfs require."""
    with open(path, "r+b", buffering=0) as file:
        file.write(os.fsencode(f"{value}\n"))


def replace_file(target: Path, text: str, mode: int = 0o644) -> None:
    """Replace a file atomically and durably, keeping its owner and permissions."""
    temporary = target.with_name(f".{target.name}.new")
    temporary.unlink(missing_ok=True)
    with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w",
              encoding="utf-8", errors="surrogateescape") as file:
        if target.exists():
            os.fchown(file.fileno(), target.stat().st_uid, target.stat().st_gid)
            shutil.copystat(target, temporary)
        else:
            os.fchmod(file.fileno(), mode)
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    temporary.replace(target)
    sync_directory(target.parent)


def sync_directory(path: Path) -> None:
    directory = os.open(path, os.O_RDONLY)
    os.fsync(directory)
    os.close(directory)


def run(*argv: str, hint: str = "") -> str:
    """Return the program's output. A non-zero status raises Error only if a hint is given."""
    with explained(f"cannot run {argv[0]}"):
        result = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                                errors="replace")
    if result.returncode and hint:
        raise Error(result.stderr.strip() or f"{argv[0]} failed", hint)
    return result.stdout.strip()


def machine_id() -> str:
    return read(Path("/etc/machine-id"))


def has_systemd() -> bool:
    return os.path.isdir("/run/systemd/system")


def is_shutting_down() -> bool:
    return has_systemd() and run("systemctl", "is-system-running") == "stopping"


@contextmanager
def locked(name: str) -> Iterator[None]:
    with explained("cannot take a lock"):
        lock = os.open(f"/run/{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


class Supervisor:
    """Sends status updates to systemd, if it started this process; see sd_notify(3)."""

    def __init__(self) -> None:
        self.address = os.environ.pop("NOTIFY_SOCKET", "")

    def notify(self, *assignments: str) -> None:
        if not self.address:
            return
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(os.fsencode("\n".join(assignments)),
                           "\0" + self.address[1:] if self.address[0] == "@" else self.address)
