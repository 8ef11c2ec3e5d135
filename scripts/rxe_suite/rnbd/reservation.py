# SPDX-License-Identifier: GPL-2.0-only
"""A disk's persistent reservation: its file in sysfs, and the ioctls of linux/pr.h."""
import errno
import fcntl
import os
import platform
import struct
from typing import NamedTuple

REGISTER, RESERVE, PREEMPT_ABORT = 200, 201, 204
IGNORE_KEY = 1
WRITE_EXCLUSIVE_ALL_REGS = 5
STATUS_CONFLICT = 0x18
IOC_WRITE = 4 << 29 if platform.machine().startswith(("ppc", "mips", "sparc")) else 1 << 30


class Reservation(NamedTuple):
    type: str
    holder: int
    keys: list[int]


def parse(text: str) -> Reservation:
    fields = {name: words for name, *words in map(str.split, text.splitlines())}
    return Reservation(fields["type"][0], int(fields["holder"][0], 16),
                       [int(key, 16) for key in fields["keys"]])


def _ioctl(node: str, number: int, argument: bytes) -> None:
    """Issue a reservation ioctl. A conflict raises EBADE, the errno that forbidden I/O gets."""
    request = IOC_WRITE | len(argument) << 16 | ord("p") << 8 | number
    with open(node, "rb", buffering=0) as device:
        if status := fcntl.ioctl(device, request, bytearray(argument)):
            code = errno.EBADE if status == STATUS_CONFLICT else errno.ENOTCONN
            raise OSError(code, os.strerror(code))


def register(node: str, key: int) -> None:
    _ioctl(node, REGISTER, struct.pack("=QQI4x", 0, key, IGNORE_KEY))


def reserve(node: str, key: int, kind: int) -> None:
    _ioctl(node, RESERVE, struct.pack("=QI4x", key, kind))


def preempt(node: str, key: int, victim: int, kind: int) -> None:
    _ioctl(node, PREEMPT_ABORT, struct.pack("=QQI4x", key, victim, kind))
