# SPDX-License-Identifier: GPL-2.0-only
"""The records of the server's state file, written out independently of the driver."""
import struct
from ipaddress import IPv6Address

STATE = "/var/lib/rnbd-server.state"
CLAIM, RESERVATION = 1, 4
UNFLUSHED, MARKS_RESUMES = 1, 2
MASK = 2**64 - 1


def siphash(data: bytes, key: bytes = bytes(16)) -> int:
    """SipHash-2-4."""
    v = [constant ^ word for constant, word in zip(
        struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes"), struct.unpack("<4Q", key * 2))]

    def mix(a, b, bits):
        v[a] = v[a] + v[b] & MASK
        v[b] = (v[b] << bits & MASK | v[b] >> 64 - bits) ^ v[a]

    def rounds(count):
        for _ in range(count):
            mix(0, 1, 13)
            v[0] = v[0] << 32 & MASK | v[0] >> 32
            mix(2, 3, 16)
            mix(0, 3, 21)
            mix(2, 1, 17)
            v[2] = v[2] << 32 & MASK | v[2] >> 32

    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) & 0xff])
    for word, in struct.iter_unpack("<Q", padded):
        v[3] ^= word
        rounds(2)
        v[0] ^= word
    v[2] ^= 0xff
    rounds(4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


def claim(owner: bytes, name: bytes, verifier: int, flags: int, disk_name: bytes = b"",
          version: int = 1) -> bytes:
    """A writer's, on a whole disk, from another boot."""
    body = struct.pack("<4sHBB16s8QIBB2x384x24x", b"RNBD", version, CLAIM, flags, owner,
                       siphash(name), verifier, 0, 1, 1, 0, MASK,
                       siphash(disk_name) if disk_name else 0, 0, 1, 0)
    return body + struct.pack("<Q", siphash(body))


def reservation(name: bytes, kind: int, holder: int, *registrants: tuple[int, bytes, str]) -> bytes:
    """Each registrant is a key, a session's name and an IPv4 address."""
    body = struct.pack("<4sHBB16xQIBB2x8x456s", b"RNBD", 2, RESERVATION, kind, siphash(name), 7,
                       holder, len(registrants), b"".join(
                           struct.pack("<3Q32x", key, siphash(session),
                                       siphash(IPv6Address(f"::ffff:{address}").packed))
                           for key, session, address in registrants))
    return body + struct.pack("<Q", siphash(body))
