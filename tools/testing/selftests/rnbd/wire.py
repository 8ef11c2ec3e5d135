# SPDX-License-Identifier: GPL-2.0-only
"""RNBD's messages, written out independently of the driver's header."""
import struct

READ, WRITE = 0, 1
SESS_INFO, OPEN, IO, CLOSE = 0, 2, 4, 5
RO, RW = 0, 1
OP_READ, OP_WRITE, OP_FLUSH, OP_DISCARD, OP_SECURE_ERASE, OP_WRITE_ZEROES = range(6)


def sess_info(version: int = 2, kind: int = SESS_INFO) -> bytes:
    return struct.pack("<H2xB31x", kind, version)


def open_request(path: bytes, access: int = RW) -> bytes:
    return struct.pack("<H2xBx255s3x", OPEN, access, path)


def open_reply(kind: int = 3, device: int = 7, sectors: int = 2048, logical: int = 512) -> bytes:
    return struct.pack("<H2xIQ5I4HxB10x", kind, device, sectors, 256, 64, 64, 4096, 0,
                       4096, logical, 128, 1, 3)


def io(device: int, op: int, sector: int = 0, length: int = 512, priority: int = 0) -> bytes:
    return struct.pack("<H2xIQIIH6x", IO, device, sector, op, length, priority)


def close(device: int) -> bytes:
    return struct.pack("<H2xI", CLOSE, device)
