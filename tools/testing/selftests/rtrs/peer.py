# SPDX-License-Identifier: GPL-2.0-only
"""An RTRS client and server of their own, on rtrs-peer, that say whatever a test wants."""

import collections
import itertools
import struct

from .util import PORT

MAGIC, VERSION = 0x1BBD, 0x0200
REQUEST, RESPONSE, RESPONSE_INVALIDATED, HEARTBEAT, HEARTBEAT_ACK, FENCE = 0, 1, 2, 8, 9, 15
PACKED = 13
INFO_REQ, INFO_RSP, WRITE, READ, RKEY_RSP = range(5)
NEED_INVAL, NEW_RKEY = 1, 2
ENDS = ("closed", "failed", "rejected")

Event = collections.namedtuple("Event", "con kind value data")
Reply = collections.namedtuple("Reply",
                               "magic version error depth max_io max_hdr flags offer token")


def imm(kind, payload=0):
    return kind << 28 | payload


def offer(credits):
    """The offer of packed messages in a connect request or an accept."""
    return struct.pack("<4sH2x", b"PACK", credits)


def connect_request(session=1, path=1, cid=0, cons=1, attempt=1, first=1, magic=MAGIC,
                    version=VERSION, offer=b""):
    return struct.pack("<HHHHHH16s16sB3x8s", 0, magic, version, cid, cons, attempt,
                       path.to_bytes(16, "big"), session.to_bytes(16, "big"), first, offer)


def connect_reply(error=0, depth=4, max_io=61440, max_hdr=4096, flags=0, magic=MAGIC,
                  version=VERSION, offer=b""):
    return struct.pack("<HHhHIII8s28x", magic, version, error, depth, max_io, max_hdr, flags, offer)


def info_request(name, kind=INFO_REQ):
    return struct.pack("<H255s15x", kind, name)


def descriptor(addr, rkey, length):
    return struct.pack("<QII", addr, rkey, length)


def info_response(*descriptors, kind=INFO_RSP, count=None):
    count = len(descriptors) if count is None else count
    return struct.pack("<HH4x", kind, count) + b"".join(descriptors)


def write_header(usr_len, kind=WRITE):
    return struct.pack("<HH", kind, usr_len)


def read_header(usr_len, *descriptors, flags=0):
    return struct.pack("<HHHH", READ, usr_len, flags, len(descriptors)) + b"".join(descriptors)


def user_message(seed=0, verify=False, park=False):
    """What the test user's server expects: see user/user.h."""
    return struct.pack("<IIi", seed, verify | park << 1, 0)


def pattern(seed, length):
    return bytes((seed + i + i // 251) & 0xFF for i in range(length))


class Peer:
    """The rtrs-peer process, at one end of a network."""

    def __init__(self, end, other):
        self.end, self.other = end, other
        self.process = end.guest.start(["rtrs-peer"])
        self.events = []
        self.nr_lines = 0
        self.numbers = itertools.cycle(range(512))

    def do(self, *words):
        def text(word):
            if isinstance(word, bytes):
                return word.hex() or "-"
            return f"{word:x}" if isinstance(word, int) else word

        self.process.send(" ".join(map(text, words)) + "\n")

    def wait(self, con, *kinds):
        """Takes the first event of one of these kinds. None is any connection."""
        while True:
            for event in self.events:
                if con in (None, event.con) and event.kind in kinds:
                    self.events.remove(event)
                    return event
            self.process.wait_for(rf"\A(?:.*\n){{{self.nr_lines + 1}}}")
            lines = self.process.out.split("\n")[self.nr_lines:-1]
            self.nr_lines += len(lines)
            for number, kind, value, data in map(str.split, lines):
                self.events.append(Event(int(number, 16), kind, int(value, 16),
                                         bytes.fromhex(data[1:])))

    def close(self, con):
        self.do("close", con)

    def answer_heartbeats(self, con):
        self.do("echo", con, imm(HEARTBEAT), imm(HEARTBEAT_ACK))

    def dial(self, hello):
        con = next(self.numbers)
        self.events = [event for event in self.events if event.con != con]
        self.do("connect", con, self.end.ip, self.other.ip, PORT, hello)
        return con

    def outcome(self, con):
        event = self.wait(con, "established", "rejected")
        reply = Reply(*struct.unpack_from("<HHhHIII8s24xI", event.data))
        assert (reply.magic, reply.version) == (MAGIC, VERSION), event
        assert (event.kind == "rejected") == (reply.error < 0), event
        if reply.error:
            self.close(con)
        return reply

    def connect(self, **fields):
        con = self.dial(connect_request(**fields))
        return con, self.outcome(con)


class Client:
    """A path of one connection to our server, set up properly."""

    def __init__(self, peer, name=b"peer", **fields):
        self.peer = peer
        self.connect(**fields)
        self.rkey = peer.wait(self.con, "memory").value
        self.chunk_size = self.limits.max_io + self.limits.max_hdr
        peer.answer_heartbeats(self.con)
        peer.do("send", self.con, info_request(name))
        event = peer.wait(self.con, "send", *ENDS)
        assert event.data[:4] == struct.pack("<HH", INFO_RSP, self.limits.depth), event
        self.chunks = [list(fields[:2]) for fields in struct.iter_unpack("<QII", event.data[8:])]

    def connect(self, **fields):
        self.con, self.limits = self.peer.connect(**fields)
        assert not self.limits.error, self.limits

    def request_word(self, chunk, offset):
        return imm(REQUEST, chunk << 28 - (self.limits.depth - 1).bit_length() | offset)

    def send(self, chunk, at, data, offset):
        """Writes data at one offset in a chunk, and says that the header is at another."""
        addr, rkey = self.chunks[chunk]
        self.peer.do("write", self.con, self.request_word(chunk, offset), addr + at, rkey, data)

    def write(self, chunk, data=b"", **message):
        body = data + user_message(**message)
        self.send(chunk, 0, body + write_header(len(body) - len(data)), len(body))

    def signal(self, word):
        self.peer.do("write", self.con, word, 0, 0, b"")

    def response(self):
        """(chunk, errno) of the next response, or None if the path is closed instead."""
        event = self.peer.wait(self.con, "write", "sendimm", *ENDS)
        if event.kind in ENDS:
            self.peer.close(self.con)
            return None
        assert event.value >> 28 == RESPONSE, event
        assert (event.kind == "sendimm") == bool(self.limits.flags & NEW_RKEY), event
        chunk = event.value & 0x7FFFF
        if event.kind == "sendimm":
            kind, echoed, self.chunks[chunk][1] = struct.unpack("<HHI", event.data)
            assert (kind, echoed) == (RKEY_RSP, chunk), event
        return chunk, event.value >> 19 & 0x1FF


class Server:
    """Listens for our client, on the port after the test user's."""

    PORT = PORT + 1
    CHUNK = 65536

    def __init__(self, peer):
        self.peer = peer
        self.cons = []
        peer.do("listen", peer.end.ip, self.PORT)
        peer.wait(None, "listening")

    def next_request(self):
        event = self.peer.wait(None, "request")
        self.cons.append(event.con)
        return event

    def accept_all(self, reply):
        """Accepts every connection of a path, and waits for its info request."""
        self.cons = []
        while True:
            event = self.next_request()
            self.peer.do("accept", event.con, reply)
            self.rkey = self.peer.wait(event.con, "memory").value
            if len(self.cons) == struct.unpack_from("<H", event.data, 8)[0]:
                break
        self.peer.answer_heartbeats(self.cons[0])
        return self.peer.wait(self.cons[0], "send").data

    def set_up(self, flags=0, offer=b""):
        """A proper path of four chunks: under one key unless that must change."""
        self.accept_all(connect_reply(flags=flags, offer=offer))
        per_key = 1 if flags & NEW_RKEY else 4
        self.peer.do("send", self.cons[0], info_response(*(
            descriptor(chunk * self.CHUNK, self.rkey, per_key * self.CHUNK)
            for chunk in range(0, 4, per_key))))

    def request(self):
        """(connection, chunk, the first 24 bytes at its header) of the next request"""
        event = self.peer.wait(None, "write")
        chunk, offset = event.value >> 26, event.value & (1 << 26) - 1
        self.peer.do("peek", event.con, chunk * self.CHUNK + offset, 24)
        return event.con, chunk, self.peer.wait(event.con, "peek").data

    def hang_up(self):
        for con in self.cons:
            self.peer.close(con)
        self.cons = []
