# SPDX-License-Identifier: GPL-2.0-only
"""The server against a client that sends anything."""
import errno
import random
import struct

import pytest

from . import wire
from .util import SERVER_DEVICES, Rig, first_bytes
from .wire import READ, WRITE

RAW = "/sys/kernel/debug/raw_client"


class RawClient:
    def __init__(self, rig: Rig) -> None:
        self.guest = rig.guest
        self.guest.load_test_module("rnbd/raw_client", f"path={rig.path}")
        assert self.send(READ, wire.sess_info(9), 36) == 0
        assert self.data() == wire.sess_info(2, kind=1)

    def send(self, direction: int, message: bytes, data_length: int = 0) -> int:
        try:
            self.guest.write(RAW, struct.pack("=II", direction, data_length) + message)
        except OSError as error:
            return error.errno
        return 0

    def data(self) -> bytes:
        return self.guest.read_bytes(RAW)

    def open(self, path: bytes, access: int = wire.RW) -> int:
        assert self.send(READ, wire.open_request(path, access), 56) == 0
        return struct.unpack_from("<I", self.data(), 4)[0]


def test_malformed(guest):
    """Each bad message gets its errno and changes nothing; other sessions carry on."""
    rig = Rig(guest)
    bystander, client = rig.map("/dev/ram3"), RawClient(rig)
    rw, ro = client.open(b"/dev/ram0"), client.open(b"/dev/ram1", wire.RO)
    good_open = wire.open_request(b"/dev/ram2")
    guest.trace("rnbd:rnbd_srv_refuse")
    for direction, message, data_length, code in (
            (READ, b"\4", 0, errno.EINVAL),
            (READ, wire.sess_info(kind=1), 36, errno.EINVAL),
            (READ, wire.sess_info(kind=0xffff), 36, errno.EINVAL),
            (READ, wire.sess_info()[:35], 36, errno.EINVAL),
            (READ, wire.sess_info(), 35, errno.EINVAL),
            (READ, good_open[:263], 56, errno.EINVAL),
            (READ, good_open, 55, errno.EINVAL),
            (WRITE, good_open, 56, errno.EINVAL),
            (READ, wire.open_request(b"/" * 255), 56, errno.EINVAL),
            (READ, wire.open_request(b"/dev/ram2", 3), 56, errno.EINVAL),
            (READ, wire.open_request(b"/dev/../dev/ram2"), 56, errno.EINVAL),
            (READ, wire.open_request(b"/dev/ram1", wire.RW), 56, errno.EPERM),
            (WRITE, wire.close(rw)[:7], 0, errno.EINVAL),
            (WRITE, wire.close(rw - 1), 0, 0),
            (WRITE, wire.io(rw, wire.OP_WRITE)[:27], 512, errno.EINVAL),
            (WRITE, wire.io(rw - 1 & 0xffffffff, wire.OP_WRITE), 512, errno.ENOTCONN),
            (WRITE, wire.io(rw, wire.OP_WRITE), 0, errno.EINVAL),
            (WRITE, wire.io(rw, wire.OP_WRITE, length=4096), 512, errno.EINVAL),
            (WRITE, wire.io(rw, wire.OP_WRITE, length=100), 100, errno.EINVAL),
            (WRITE, wire.io(rw, wire.OP_WRITE, sector=65536), 512, errno.EINVAL),
            (WRITE, wire.io(rw, wire.OP_WRITE, sector=2**64 - 1), 512, errno.EINVAL),
            (READ, wire.io(rw, wire.OP_WRITE), 512, errno.EINVAL),
            (WRITE, wire.io(rw, wire.OP_READ), 512, errno.EINVAL),
            (READ, wire.io(rw, wire.OP_FLUSH), 0, errno.EINVAL),
            (READ, wire.io(rw, 6), 512, errno.EOPNOTSUPP),
            (WRITE, wire.io(rw, wire.OP_SECURE_ERASE), 0, errno.EOPNOTSUPP),
            (WRITE, wire.io(ro, wire.OP_WRITE), 512, errno.EROFS),
            (WRITE, wire.io(ro, wire.OP_DISCARD), 0, errno.EROFS),
            (WRITE, wire.io(ro, wire.OP_SECURE_ERASE), 0, errno.EROFS),
            (WRITE, wire.io(ro, wire.OP_WRITE_ZEROES), 0, errno.EROFS)):
        status = client.send(direction, message, data_length)
        assert status == code, (message.hex(), data_length, status, code)
    assert "session=raw type=65535 msg_len=36 data_len=36 err=-22" in guest.read_trace()
    assert rig.exports() == ["ram0", "ram1", "ram3"]
    assert first_bytes(guest, "/dev/ram0", 4096) == first_bytes(guest, "/dev/ram1", 4096) \
        == bytes(4096)
    assert bystander.do("write") == 0


def test_tolerated(guest):
    """What 32-bit clients send works, and no stale byte comes back."""
    rig = Rig(guest)
    client = RawClient(rig)
    device = client.open(b"/dev/ram0")
    for sector, size in enumerate((28, 30, 32)):
        assert client.send(WRITE, wire.io(device, 0x80000001, sector)[:size], 512) == 0
    assert client.send(READ, wire.io(device, 0x302, 2**64 - 1, 0)) == 0
    assert client.send(READ, wire.io(device, wire.OP_READ, 0, 2048, 0xffff), 2048) == 0
    assert client.data() == b"\x5a" * 1536 + bytes(512)

    for _ in range(16):
        assert client.send(READ, wire.open_request(b"/dev/ram0"), 2048) == 0
        reply = client.data()
        assert reply[:16] == struct.pack("<H2xIQ", 3, device, 65536)
        assert reply[46:48] == b"ID" and reply[56:] == bytes(2048 - 56)


def test_ids_are_not_reused(guest):
    """I/O for a closed export never reaches the next one."""
    rig = Rig(guest)
    client = RawClient(rig)
    first = client.open(b"/dev/ram0")
    guest.write(f"{SERVER_DEVICES}/ram0/sessions/raw/force_close", "1")
    second = client.open(b"/dev/ram1")
    assert client.send(WRITE, wire.close(second)) == 0
    assert len({first, second, client.open(b"/dev/ram2")}) == 3
    for stale in (first, second):
        assert client.send(WRITE, wire.io(stale, wire.OP_WRITE), 512) == errno.ENOTCONN


@pytest.mark.soak
def test_generated(guest):
    """Mutated messages are all answered, and never change a read-only export."""
    guest.run("mknod rw b 1 0; mknod ro b 1 1; mknod other b 1 3")
    # No mutated path can lead to another device, and the other session bars writers.
    rig = Rig(guest, "dev_search_path=/run/work")
    bystander, client = rig.map("other"), RawClient(rig)
    rig.map("ro")
    rng = random.Random(guest.seed)
    statuses = set()
    for index in guest.rounds(400):
        if index % 100 == 0:
            ids = [client.open(b"rw"), client.open(b"ro", wire.RO)]
        op = rng.randrange(6)
        length = 0 if op == wire.OP_FLUSH else 512 * rng.randint(1, 8)
        direction, message, data_length = rng.choices((
            (op not in (wire.OP_READ, wire.OP_FLUSH),
             wire.io(rng.choice(ids), op | rng.getrandbits(4) << 8, rng.randrange(64), length),
             length if op <= wire.OP_WRITE else 0),
            (READ, wire.open_request(b"ro", wire.RO), 56), (READ, wire.sess_info(), 36),
            (WRITE, wire.close(ids[0]), 0)), (100, 5, 2, 1))[0]
        message = bytearray(message)
        for _ in range(rng.randrange(3)):
            message[rng.randrange(min(len(message), 28))] = rng.choice((0, 1, 4, 0x80, 0xff))
        if rng.random() < 0.1:
            message = (message + rng.randbytes(300))[:rng.randint(1, 300)]
        if rng.random() < 0.1:
            direction, data_length = rng.getrandbits(1), rng.randrange(5000)
        statuses.add(client.send(direction, bytes(message), data_length))
    assert {0, errno.EINVAL, errno.EROFS, errno.ENOTCONN, errno.EOPNOTSUPP} <= statuses
    assert errno.ECONNABORTED not in statuses
    guest.run("cmp -n 1M /dev/ram1 /dev/zero")
    assert bystander.do("write") == 0
