# SPDX-License-Identifier: GPL-2.0-only
"""The client against a server that answers anything, or nothing."""
import errno
import random
import struct

import pytest

from harness import wait_until
from harness.host import suite_version

from . import wire
from .util import CLIENT_DEVICES, Disk, Rig, fails_with

MOCK = "/sys/kernel/debug/mock_server"
PORT = "dest_port=4321"
ADMIN_TIMEOUT = "/sys/module/rnbd_client/parameters/admin_timeout"


class MockServer:
    def __init__(self, guest) -> None:
        self.guest = guest
        self.rig = Rig(guest)
        guest.load_test_module("rnbd/mock_server")
        guest.defer(lambda: self.silent(False))
        self.set(wire.SESS_INFO, "reply", wire.sess_info(kind=1))
        self.set(wire.OPEN, "reply", wire.open_reply())

    def set(self, kind: int, name: str, value) -> None:
        self.guest.write(f"{MOCK}/{kind}/{name}", value)

    def silent(self, on: bool) -> None:
        self.guest.write("/sys/module/mock_server/parameters/silent", str(int(on)))

    def last(self, kind: int) -> bytes:
        return self.guest.read_bytes(f"{MOCK}/{kind}/request")

    def count(self, kind: int) -> int:
        return int(self.guest.read(f"{MOCK}/{kind}/count"))

    def map(self, device: str = "d", *extra: str) -> Disk:
        return self.rig.map(device, PORT, *extra)


def test_requests(guest):
    """Every byte that the client sends is the protocol's, reserved ones included."""
    server = MockServer(guest)
    disk = server.map("some/disk")
    assert server.last(wire.SESS_INFO) == wire.sess_info(release=suite_version().encode())
    request = server.last(wire.OPEN)
    assert request[:-16] == wire.open_request(b"some/disk") + bytes(4) + b"OWNR"
    for op, flags in {"read": 0x100, "write": 0x101, "discard": 0x103, "erase": 0x104,
                      "zero": 0x905, "punch": 0x105}.items():
        guest.run(["ionice", "-c3", "block_op", op, disk.node, "8192", "4096"])
        assert server.last(wire.IO) == wire.io(7, flags, 16, 4096, 0x6007), op
    # The client's own flush, and then its user's.
    disk.wait("unflushed_writes", 0)
    assert server.last(wire.FLUSH) == wire.io(7, 0x702, 2**64 - 1, 0)
    count = server.count(wire.FLUSH)
    assert disk.do("flush") == 0 and server.count(wire.FLUSH) == count + 1
    assert server.last(wire.FLUSH) == wire.io(7, 0x702, 2**64 - 1, 0)

    server.map("second")
    assert server.last(wire.OPEN)[-16:] != request[-16:]
    disk.unmap()
    assert server.last(wire.CLOSE) == wire.close(7) and server.count(wire.SESS_INFO) == 1


def test_malformed(guest):
    """A bad reply fails the mapping, and no status makes I/O succeed or hang."""
    server = MockServer(guest)
    server.set(wire.SESS_INFO, "reply", wire.sess_info(kind=3))
    with fails_with(errno.EPROTO):
        server.map()
    server.set(wire.SESS_INFO, "reply", wire.sess_info(kind=1))

    disk = server.map("first", "hold_time=1")
    for reply, code in ((wire.open_reply(kind=1), errno.EPROTO),
                        (wire.open_reply(logical=0), errno.EPROTO),
                        (wire.open_reply(logical=520), errno.EPROTO),
                        (wire.open_reply(sectors=2**63), errno.EPROTO),
                        (wire.open_reply(logical=32768), errno.EOPNOTSUPP)):
        server.set(wire.OPEN, "reply", reply)
        with fails_with(code):
            server.map()
    for code in (errno.EAGAIN, errno.ENOMEM, errno.EREMCHG, errno.ECONNABORTED, 511):
        server.set(wire.IO, "errno", str(code))
        assert disk.do("write") == errno.EIO, code
    server.set(wire.CLOSE, "errno", str(errno.EIO))
    disk.unmap()


@pytest.mark.soak
def test_generated(guest):
    """Whatever limits a reply holds, the disk is refused or works."""
    server = MockServer(guest)
    server.map("first")
    rng = random.Random(guest.seed)
    mapped = 0
    for _ in guest.rounds(6):
        reply = bytearray(wire.open_reply(logical=rng.choice((512, 4096))))
        for _ in range(rng.randint(1, 6)):
            value = rng.choice((0, 1, 3, 0x7fff, 0x8000, 0xffff, rng.getrandbits(16)))
            struct.pack_into("<H", reply, rng.randrange(10, 46, 2), value)
        server.set(wire.OPEN, "reply", bytes(reply))
        try:
            disk = server.map()
        except OSError as error:
            assert error.errno in (errno.EPROTO, errno.EOPNOTSUPP), reply.hex()
            continue
        mapped += 1
        statuses = guest.run(f"""for op in write discard erase zero; do
                                     block_op $op {disk.node} 4096 65536 || echo $?
                                 done""").out.split()
        assert set(statuses) <= {str(errno.EOPNOTSUPP)}, reply.hex()
        disk.unmap()
    assert mapped


def test_silence_times_out(guest):
    """An unanswered OPEN fails after admin_timeout, and its path is reset."""
    server = MockServer(guest)
    disk = server.map("first")
    with fails_with(errno.EINVAL):
        guest.write(ADMIN_TIMEOUT, "0")
    guest.write(ADMIN_TIMEOUT, "1")
    server.silent(True)
    with fails_with(errno.ETIMEDOUT):
        server.map()
    disk.wait_state("closed")
    guest.write(ADMIN_TIMEOUT, "60")
    server.silent(False)
    disk.wait_state("open")


def test_silence_is_killable(guest):
    """A killed mapping returns at once, and what it may have opened is closed later."""
    server = MockServer(guest)
    disk = server.map("first")
    guest.write(ADMIN_TIMEOUT, "3600")
    server.silent(True)
    mapper = server.rig.start_map("d", PORT)
    wait_until(lambda: server.count(wire.OPEN) == 2, "the OPEN to arrive")
    mapper.kill()
    mapper.wait(check=False)
    server.silent(False)
    wait_until(lambda: server.count(wire.CLOSE), "the abandoned export to be closed")
    assert guest.listdir(CLIENT_DEVICES) == ["first@s"] and disk.do("write") == 0

    # The last device of a session does not wait for its CLOSE.
    server.silent(True)
    disk.unmap()


def test_leftover_bytes_are_no_identity(guest):
    """A server that does not know DESCRIBE cannot show that unflushed writes have survived."""
    server = MockServer(guest)
    server.set(wire.OPEN, "reply", wire.open_reply()[:46] + b"IDleftover")
    server.set(wire.DESCRIBE, "errno", str(errno.EINVAL))
    # With this error the client retries its idle flush, and the write stays unflushed.
    server.set(wire.FLUSH, "errno", str(errno.EBUSY))
    disk = server.map("d", "access_mode=migration")
    assert disk.do("write") == 0 and disk.get("unflushed_writes") == "1"
    server.rig.disconnect()
    disk.wait_state("closed")
    server.rig.reconnect()
    wait_until(lambda: disk.get("closed_reason") != "outage", "the client to check the disk")
    assert disk.get("closed_reason") == "lost-writes"
