# SPDX-License-Identifier: GPL-2.0-only
"""RNBD's messages, written out independently of the driver's header."""
import hmac
import struct

READ, WRITE = 0, 1
SESS_INFO, OPEN, IO, CLOSE = 0, 2, 4, 5
# No request has this type. The mock server files flushes under it.
FLUSH = 3
DESCRIBE, LIST, CHALLENGE, AUTH_OPEN, RESERVATION = range(64, 69)
RO, RW, MIGRATION = 0, 1, 2
OP_READ, OP_WRITE, OP_FLUSH, OP_DISCARD, OP_SECURE_ERASE, OP_WRITE_ZEROES = range(6)


def sess_info(version: int = 2, kind: int = SESS_INFO, release: bytes = b"") -> bytes:
    return struct.pack("<H2xB3x28s", kind, version, release and b"VERS" + release)


def open_request(path: bytes, access: int = RW) -> bytes:
    return struct.pack("<H2xBx255s3x", OPEN, access, path)


def resume(path: bytes, owner: bytes) -> bytes:
    return open_request(path) + b"RSUMOWNR" + owner


def open_reply(kind: int = 3, device: int = 7, sectors: int = 2048, logical: int = 512) -> bytes:
    return struct.pack("<H2xIQ5I4HxB10x", kind, device, sectors, 256, 64, 64, 4096, 0,
                       4096, logical, 128, 1, 3)


def io(device: int, op: int, sector: int = 0, length: int = 512, priority: int = 0) -> bytes:
    return struct.pack("<H2xIQIIH6x", IO, device, sector, op, length, priority)


def close(device: int) -> bytes:
    return struct.pack("<H2xI", CLOSE, device)


def header(kind: int) -> bytes:
    return struct.pack("<H2x", kind)


def with_number(kind: int, number: int) -> bytes:
    """A DESCRIBE or a LIST."""
    return struct.pack("<H2xI", kind, number)


def list_reply(name: bytes, cursor: int = 0, access: int = RW, kind: int = LIST) -> bytes:
    return struct.pack("<H2xIQ16sBB255s7x", kind, cursor, 8, b"u" * 16, access, 0, name)


def reservation(device: int, sequence: int, action: int, kind: int = 0, key: int = 0,
                action_key: int = 0) -> bytes:
    return struct.pack("<H2xIIBB2xQQ", RESERVATION, device, sequence, action, kind, key, action_key)


def proof(secret: bytes, side: bytes, session: bytes, covered: bytes) -> bytes:
    return hmac.digest(secret, b"RNBD " + side + b"\0" + session + b"\0" + covered, "sha256")


def auth_open(secret: bytes, session: bytes, path: bytes, nonce: bytes, access: int = RW) -> bytes:
    covered = struct.pack("<H2xBx255s7x32s32s", AUTH_OPEN, access, path, nonce, b"c" * 32)
    return covered + proof(secret, b"client", session, covered)
