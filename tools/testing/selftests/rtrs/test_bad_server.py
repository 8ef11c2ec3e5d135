# SPDX-License-Identifier: GPL-2.0-only
"""Our client against a server that breaks the rules."""

import errno
import random
import struct

import pytest

from harness import wait_until

from . import peer as wire
from .peer import Peer, Server, connect_reply, descriptor, imm, info_response
from .util import CLIENT, Path, User, resources, route, set_parameter, trace_times


class Setting:
    """The test user's client, with one I/O connection, and a server of ours to work."""

    def __init__(self, guest):
        self.net = guest.wire()
        self.user = User(guest)
        set_parameter(guest, "rtrs_client", "max_io_connections", 1)
        self.peer = Peer(self.net.b, self.net.a)
        self.server = Server(self.peer)
        self.path = Path(guest, route(self.net))

    def start_open(self, attempts=0):
        return self.user.start("open", "name=s", f"path={route(self.net)}", port=Server.PORT,
                               attempts=attempts)

    def result(self, process):
        status = process.wait(check=False).status
        self.server.hang_up()
        return status

    def open(self, flags=0, attempts=0, offer=b""):
        opening = self.start_open(attempts)
        self.server.set_up(flags, offer)
        opening.wait()


def test_connect_replies(guest):
    """A reject's errno is returned if it is one, and a bad accept is ECONNRESET."""
    s = Setting(guest)
    rejects = [(connect_reply(error=error), seen) for error, seen in (
        (-errno.EBUSY, errno.EBUSY), (0, errno.ECONNRESET), (5, errno.ECONNRESET),
        (-512, errno.ECONNRESET), (-5000, errno.ECONNRESET))]
    for reply, seen in rejects + [(b"", errno.ECONNRESET)]:
        opening = s.start_open()
        request = s.server.next_request()
        s.peer.do("reject", request.con, reply)
        assert s.result(opening) == seen, reply
    assert request.data[:12] == struct.pack("<6H", 0, wire.MAGIC, wire.VERSION, 0, 2, 1)
    assert request.data[44:56] == b"\1" + bytes(11)

    for fields in ({"magic": 0}, {"version": 0x0100}, {"error": -1}, {"depth": 0}, {"max_io": 0},
                   {"max_hdr": 23}, {"max_io": 0xFFFFF000}, {"depth": 65535}):
        opening = s.start_open()
        s.peer.do("accept", s.server.next_request().con, connect_reply(**fields))
        assert s.result(opening) == errno.ECONNRESET, fields

    opening = s.start_open()
    s.server.next_request()
    opening.kill()
    s.result(opening)
    assert not guest.listdir(CLIENT) and not resources(guest)


def test_info_responses(guest):
    """Descriptors must cover the chunks exactly."""
    s = Setting(guest)

    def run(chunks, addr=0):
        return descriptor(addr, 1, int(chunks * Server.CHUNK))

    cases = [(0, message) for message in (
        b"", info_response(), info_response(run(4), kind=0), info_response(run(4), count=2),
        info_response(run(3)), info_response(run(5)), info_response(run(4), run(0)),
        info_response(run(1.5), run(2.5)), info_response(run(4, addr=2**64 - 1)))]
    for flags, message in cases + [(wire.NEW_RKEY, info_response(run(4)))]:
        opening = s.start_open()
        assert s.server.accept_all(connect_reply(flags=flags)) == wire.info_request(b"s")
        s.peer.do("send", s.server.cons[0], message)
        assert s.result(opening) == errno.EPROTO, message


def key(chunk, kind=wire.RKEY_RSP):
    return struct.pack("<HHI", kind, chunk, 1)


def test_responses(guest):
    """A malformed response closes the path, and its request fails once."""
    s = Setting(guest)

    def write(con, word):
        s.peer.do("write", con, word, 0, 0, b"")

    def send(message):
        return lambda con, chunk: s.peer.do("sendimm", con, imm(1, chunk), message(chunk))

    cases = {
        "chunk beyond the depth": (0, lambda con, chunk: write(con, imm(1, 4))),
        "idle chunk": (0, lambda con, chunk: write(con, imm(1, chunk ^ 1))),
        "other connection": (0, lambda con, chunk: write(s.server.cons[0], imm(1, chunk))),
        "invalidation claimed": (0, lambda con, chunk: write(con, imm(2, chunk))),
        "plain send": (0, lambda con, chunk: s.peer.do("send", con, b"")),
        "key in plain mode": (0, send(key)),
        "no key": (wire.NEW_RKEY, lambda con, chunk: write(con, imm(1, chunk))),
        "short key": (wire.NEW_RKEY, send(lambda chunk: key(chunk)[:7])),
        "key of another chunk": (wire.NEW_RKEY, send(lambda chunk: key(chunk ^ 1))),
        "key of another type": (wire.NEW_RKEY, send(lambda chunk: key(chunk, kind=1))),
    }
    for what, (flags, act) in cases.items():
        s.open(flags)
        io = s.user.start("io", reads=100)
        act(*s.server.request()[:2])
        assert s.result(io) == errno.ECONNABORTED, what
        s.user.do("close")
    assert s.user["completed"] == len(cases)


@pytest.mark.parametrize("case", ["second_response", "late_write", "overlong_write"])
def test_read_buffer(guest, case):
    """A read's buffer is open to the server for its length, until its response."""
    s = Setting(guest)
    s.open()
    io = s.user.start("io", reads=100, size=100, verify=0)
    con, chunk, header = s.server.request()
    kind, usr_len, flags, count, addr, rkey, length = struct.unpack("<4HQII", header)
    assert (kind, usr_len, flags, count, length) == (wire.READ, 12, 0, 1, 100)

    if case == "overlong_write":
        s.peer.do("write", con, imm(1, chunk), addr, rkey, bytes(101))
        assert io.wait(check=False).status == errno.ECONNABORTED
    else:
        s.peer.do("write", con, imm(5), 0, 0, b"")
        s.peer.do("write", con, imm(1, chunk), addr, rkey, bytes(100))
        io.wait()
        guest.wait_dmesg("ignored a message of type 5")
        if case == "late_write":
            s.peer.do("write", con, imm(5), addr, rkey, b"x")
        else:
            s.peer.do("write", con, imm(1, chunk), 0, 0, b"")
    s.path.wait(connected=False)
    assert s.user["completed"] == 1


def test_reconnects(guest):
    """The same UUIDs with a rising count; a hung attempt is left; a new depth ends it."""
    s = Setting(guest)
    guest.trace("rtrs:rtrs_clt_path_state")
    s.open(attempts=-1)
    s.server.hang_up()

    ignored, refused = s.server.next_request(), s.server.next_request()
    assert ignored.data[12:56] == refused.data[12:56] and refused.data[44] == 1
    assert [r.data[10] for r in (ignored, refused)] == [2, 3]
    assert len(trace_times(guest, ".*waiting -> connecting")) >= 2

    s.peer.do("accept", refused.con, connect_reply(depth=8))
    guest.wait_dmesg("queue depth is 8, the session's is 4")
    wait_until(lambda: "connecting -> idle" in guest.read_trace(), "the path to stay down")
    assert s.path.numbers("stats/reconnects") == [0, 2]


@pytest.mark.kernel("debug")
@pytest.mark.soak
def test_generated(guest):
    """Random immediates and key messages never complete a request twice, or not at all."""
    rng = random.Random(guest.seed)
    s = Setting(guest)
    for index in guest.rounds(6):
        s.open(rng.choice((0, wire.NEW_RKEY)))
        io = s.user.start("io", count=2, depth=2, verify=0)
        s.server.request()
        con = s.server.request()[0]
        for _ in range(6):
            word = imm(rng.choice((1, 1, 1, rng.randrange(16))),
                       rng.randrange(512) << 19 | rng.randrange(5))
            if rng.randrange(2):
                s.peer.do("write", con, word, 0, 0, b"")
            else:
                s.peer.do("sendimm", con, word, key(word & 7)[:rng.choice((8, 8, 0, 4))])
        s.server.hang_up()
        io.wait(check=False)
        s.user.do("close")
        assert s.user["completed"] == 2 * (index + 1)
