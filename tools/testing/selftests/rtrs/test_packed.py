# SPDX-License-Identifier: GPL-2.0-only
"""Packed messages: their negotiation, their credits, and peers that break the rules."""

import errno
import itertools
import random
import struct

import pytest

from harness import wait_until

from . import peer as wire
from .peer import PACKED, READ, WRITE, Client, imm, offer, pattern, user_message
from .test_bad_client import CHUNK, server_with_bystander
from .test_bad_server import Setting
from .util import User, fails, route, set_parameter

CREDITS = 28
MAX_IO = 2 * CHUNK - 4096
REQUEST = struct.Struct("<HHIIIQ")
RESPONSE = struct.Struct("<III")
# No side knows this type, so an RDMA WRITE with it only moves data.
IGNORED = imm(5)


def request(kind, chunk, length=0, data=b"", usr=user_message(), rkey=0, usr_len=None):
    usr_len = len(usr) if usr_len is None else usr_len
    return REQUEST.pack(kind, chunk, usr_len, length, rkey, 0) + usr + data


def response(chunk, data=b"", error=0, kind=wire.RESPONSE, length=None):
    length = len(data) if length is None else length
    return RESPONSE.pack(imm(kind, error << 19 | chunk), 1, length) + data


class PackedClient(Client):
    """A path to our server whose second connection, io, uses packed messages."""

    def connect(self, credits=8, **fields):
        super().connect(cons=2, **fields)
        self.io, reply = self.peer.connect(cons=2, cid=1, offer=offer(credits), **fields)
        assert reply.offer == offer(CREDITS), reply

    def pack(self, *records, returned=0):
        self.peer.do("sendimm", self.io, imm(PACKED, returned), b"".join(records))

    def write_chunk(self, chunk, data):
        self.peer.do("write", self.io, IGNORED, *self.chunks[chunk], data)

    def message(self):
        """The next message's [(chunk, errno, data)], or None if the path is closed instead."""
        event = self.peer.wait(self.io, "sendimm", *wire.ENDS)
        if event.kind in wire.ENDS:
            self.peer.close(self.io)
            self.peer.close(self.con)
            return None
        assert event.value >> 28 == PACKED, event
        self.returned = event.value & 0xFFFFFFF
        records, rest = [], event.data
        while rest:
            result, rkey, length = RESPONSE.unpack_from(rest)
            chunk, rest = result & 0x7FFFF, rest[RESPONSE.size:]
            self.chunks[chunk][1] = rkey
            records.append((chunk, result >> 19 & 0x1FF, rest[:length]))
            rest = rest[length:]
        return records


def packed_server(guest, depth=3):
    """The chunks are large enough for requests that are not inline."""
    return server_with_bystander(guest, f"max_chunk_size={2 * CHUNK}", depth=depth)


def fresh_clients(peer):
    for number in itertools.count(100):
        yield PackedClient(peer, f"peer{number}".encode(), session=number)


def mutate(rng, data):
    data = bytearray(data)
    for _ in range(rng.randrange(3)):
        data[rng.randrange(len(data))] = rng.choice((0, 1, 0xFF, rng.randrange(256)))
    return bytes(data[:rng.choice((len(data), len(data), rng.randrange(1, len(data))))])


def test_server_offer(guest):
    """The server makes an offer only in answer to a valid one, and never on connection 0."""
    with packed_server(guest) as (user, peer):
        offers = [offer(8), b"", offer(0), b"PICK\x08", offer(0xFFFF)]
        replies = [peer.connect(cons=len(offers), cid=cid, offer=made)[1]
                   for cid, made in enumerate(offers)]
        assert [reply.offer for reply in replies] == [bytes(8)] * 4 + [offer(CREDITS)]


def test_memory_limit(guest):
    """The buffers count against max_memory_mb. A path with no room for them does without."""
    net = guest.wire()
    user = User(guest)
    # A plain path takes 3.5 MiB here, and one with packed messages just over 5.5.
    user.open(route(net))
    set_parameter(guest, "rtrs_server", "max_memory_mb", 9)
    with fails(errno.ENOMEM):
        user.open(route(net), name="other", id=1)
    set_parameter(guest, "rtrs_server", "max_memory_mb", 10)
    user.open(route(net), name="other", id=1)
    for session in (0, 1):
        user.do("io", id=session, count=8, depth=4)


def test_bad_requests(guest):
    """A malformed message closes its path, and its request never reaches the user."""
    with packed_server(guest) as (user, peer):
        clients = fresh_clients(peer)

        def packed(message, returned=0):
            return lambda c: c.pack(message, returned=returned)

        malformed = {
            "truncated header": packed(request(WRITE, 0)[:REQUEST.size - 1]),
            "truncated user message": packed(request(WRITE, 0)[:-1]),
            "truncated data": packed(request(WRITE, 0, 100, bytes(99))),
            "unknown request type": packed(request(7, 0)),
            "no such chunk": packed(request(WRITE, 3)),
            "request too large": packed(request(READ, 0, MAX_IO + 1)),
            "user message too large": packed(request(WRITE, 0, usr_len=2**32 - 1)),
            "credits that were never spent": packed(b"", returned=1),
            "plain request": lambda c: peer.do("write", c.io, c.request_word(0, 0), *c.chunks[0],
                                               wire.write_header(0)),
            "send without an immediate": lambda c: peer.do("send", c.io, request(WRITE, 0)),
            "send of another type": lambda c: peer.do("sendimm", c.io, 0, request(WRITE, 0)),
            "packed on connection 0": lambda c: peer.do("sendimm", c.con, imm(PACKED), b""),
        }
        for what, act in malformed.items():
            client = next(clients)
            act(client)
            assert client.message() is None, what
        assert user["served"] == 0

        client = next(clients)
        parked = request(WRITE, 1, usr=user_message(park=True))
        client.pack(parked)
        user.wait("parked", 1)
        client.pack(parked)
        assert client.message() is None and user["served"] == 1
        user.do("release")


def test_data_is_out_of_reach(guest):
    """The client can change no request's data while it runs, and reads none of the kernel's."""
    with packed_server(guest) as (user, peer):
        client = PackedClient(peer)
        client.pack(request(READ, 0, 900),
                    request(WRITE, 1, 300, pattern(5, 300), user_message(5, verify=True)),
                    request(WRITE, 2, 300, pattern(6, 300), user_message(5, verify=True)))
        records = []
        while len(records) < 3:
            records += client.message()
        assert records == [(0, 0, bytes(900)), (1, 0, b""), (2, errno.EILSEQ, b"")]

        # The chunk's key stays valid during an inline request, but leads to another buffer.
        client.pack(request(READ, 0, 900, usr=user_message(7, verify=True, park=True)))
        user.wait("parked", 1)
        client.write_chunk(0, b"x" * 900)
        guest.wait_dmesg("ignored a message of type 5")
        user.do("release")
        assert client.message() == [(0, 0, pattern(7, 900))]

        # A long user message makes a request use the chunk, whose key is then invalidated.
        def large(**flags):
            return request(WRITE, 1, 300, usr=user_message(8, verify=True, **flags).ljust(65))

        old = client.chunks[1][1]
        client.write_chunk(1, pattern(8, 300))
        client.pack(large())
        assert client.message() == [(1, 0, b"")] and client.chunks[1][1] != old
        client.pack(large(park=True))
        user.wait("parked", 1)
        client.write_chunk(1, b"x")
        assert client.message() is None
        user.do("release")


def test_server_credits(guest):
    """Responses wait for a credit and then share a message. Slow requests hold no credit."""
    with packed_server(guest, depth=16) as (user, peer):
        client = PackedClient(peer, credits=1)
        client.pack(request(WRITE, 0))
        assert client.message() == [(0, 0, b"")]
        for chunk in (1, 2, 3):
            client.pack(request(WRITE, chunk))
        user.wait("served", 4)
        # This one follows them through the server, so their responses are queued by then.
        client.pack(request(WRITE, 4, usr=user_message(park=True)))
        user.wait("parked", 1)
        client.pack(returned=1)
        assert client.message() == [(chunk, 0, b"") for chunk in (1, 2, 3)]
        user.do("release")

        client = PackedClient(peer, b"slow", session=2)
        for chunk in range(CREDITS // 2):
            client.pack(request(WRITE, chunk, usr=user_message(park=True)))
            user.wait("parked", chunk + 1)
        assert client.message() == [] and client.returned == CREDITS // 2
        user.do("release")


def next_requests(setting):
    """The (chunk, length) of each read in the client's next message"""
    event = setting.peer.wait(setting.server.cons[1], "sendimm")
    assert event.value >> 28 == PACKED, event
    size = REQUEST.size + len(user_message())
    records = [REQUEST.unpack_from(event.data, at) for at in range(0, len(event.data), size)]
    assert all(kind == READ and not rkey and not addr for kind, *_, rkey, addr in records), records
    return [(chunk, length) for _, chunk, _, length, _, _ in records]


def answer(setting, *records, returned=0):
    setting.peer.do("sendimm", setting.server.cons[1], imm(PACKED, returned), b"".join(records))


def test_client_batches(guest):
    """Requests share a message if their user says so, or if they waited for a credit."""
    s = Setting(guest)
    s.open(offer=offer(1))
    io = s.user.start("io", reads=100, size=10, verify=0, count=4, depth=4, more=1)
    reads = next_requests(s)
    assert sorted(reads) == [(chunk, 10) for chunk in range(4)]
    answer(s, *(response(chunk, bytes(10)) for chunk, _ in reads), returned=1)
    io.wait()

    io = s.user.start("io", reads=100, size=0, count=4, depth=4)
    first, = next_requests(s)
    wait_until(lambda: s.path.requests == 8, "all four requests to be submitted")
    answer(s, returned=1)
    rest = next_requests(s)
    assert len(rest) == 3
    answer(s, *(response(chunk) for chunk, _ in [first, *rest]))
    io.wait()


def test_bad_responses(guest):
    """A malformed message closes the path, and the request fails once."""
    s = Setting(guest)
    data = bytes(100)
    cases = {
        "truncated header": lambda chunk: answer(s, response(chunk)[:-1]),
        "truncated data": lambda chunk: answer(s, response(chunk, data)[:-1]),
        "huge length": lambda chunk: answer(s, response(chunk, data, length=2**32 - 1)),
        "too much data": lambda chunk: answer(s, response(chunk, bytes(101))),
        "too little data": lambda chunk: answer(s, response(chunk, bytes(99))),
        "success without data": lambda chunk: answer(s, response(chunk)),
        "data with an error": lambda chunk: answer(s, response(chunk, data, error=errno.EIO)),
        "chunk beyond the depth": lambda chunk: answer(s, response(4, data)),
        "idle chunk": lambda chunk: answer(s, response(chunk ^ 1, data)),
        "invalidation claimed": lambda chunk: answer(s, response(chunk, data, kind=2)),
        "credits that were never spent": lambda chunk: answer(s, returned=2),
        "plain response": lambda chunk: s.peer.do("write", s.server.cons[1], imm(1, chunk), 0, 0,
                                                  b""),
    }
    for what, act in cases.items():
        s.open(offer=offer(4))
        io = s.user.start("io", reads=100, size=100, verify=0)
        (chunk, _), = next_requests(s)
        act(chunk)
        assert s.result(io) == errno.ECONNABORTED, what
        s.user.do("close")
    assert s.user["completed"] == len(cases)

    s.open(offer=offer(4))
    io = s.user.start("io", reads=100, size=100, verify=0)
    (chunk, _), = next_requests(s)
    answer(s, response(chunk, data), response(chunk, data))
    io.wait()
    s.path.wait(connected=False)
    assert s.user["completed"] == len(cases) + 1


@pytest.mark.kernel("debug")
@pytest.mark.soak
def test_generated_requests(guest):
    """After a mutated message, the path is either closed or still answers."""
    rng = random.Random(guest.seed)
    with packed_server(guest) as (user, peer):
        clients = fresh_clients(peer)
        client = next(clients)
        for _ in guest.rounds(20):
            size = rng.choice((0, 1, rng.randrange(500), 4097, MAX_IO))
            header = request(rng.choice((READ, WRITE)), 0, size, usr=b"", rkey=client.rkey,
                             usr_len=4)
            # The user refuses a message this short, so it neither parks nor sends data.
            message = mutate(rng, header)
            if len(message) == REQUEST.size:
                message += bytes(4 + (size if header[0] == WRITE and size < 500 else 0))
            client.pack(message)
            records = client.message()
            if records is None:
                client = next(clients)
                continue
            assert [data for _, _, data in records] == [b""], records
            client.pack(request(WRITE, 2), returned=1)
            if client.message() is None:
                client = next(clients)
            else:
                client.pack(returned=1)


@pytest.mark.kernel("debug")
@pytest.mark.soak
def test_generated_responses(guest):
    """Mutated messages never complete a request twice, or not at all."""
    rng = random.Random(guest.seed)
    s = Setting(guest)
    for index in guest.rounds(6):
        s.open(offer=offer(4))
        io = s.user.start("io", reads=100, size=20, count=2, depth=2, verify=0, more=1)
        message = b"".join(response(chunk, bytes(20)) for chunk, _ in next_requests(s))
        for _ in range(3):
            answer(s, mutate(rng, message), returned=rng.choice((0, 0, 0, 1)))
        s.server.hang_up()
        io.wait(check=False)
        s.user.do("close")
        assert s.user["completed"] == 2 * (index + 1)
