# SPDX-License-Identifier: GPL-2.0-only
"""Our server against a client that breaks the rules, while a proper session carries on."""

import contextlib
import errno
import itertools
import random
import re

import pytest

from harness import wait_until

from . import peer as wire
from .peer import Client, Peer, descriptor, imm, read_header, user_message, write_header
from .util import SERVER, Path, User, fails, route, set_parameter

CHUNK = 8192


@contextlib.contextmanager
def server_with_bystander(guest, *parameters, depth=3):
    net = guest.wire()
    user = User(guest, f"max_chunk_size={CHUNK}", *parameters, depth=depth)
    path, = user.open(route(net))
    yield user, Peer(net.a, net.b)
    user.do("io", count=6, depth=min(depth, 3))
    assert path.numbers("stats/reconnects") == [0, 0]


def fresh_clients(peer):
    for number in itertools.count(100):
        yield Client(peer, f"peer{number}".encode(), session=number)


def test_connect_requests(guest):
    """Each bad connect request gets its errno, and each bad info request a closed path."""
    with server_with_bystander(guest) as (user, peer):
        def error(**fields):
            return -peer.connect(**fields)[1].error

        for fields in ({"magic": 0x1BBC}, {"version": 0x0300}, {"cons": 4097}, {"cons": 0},
                       {"cid": 2, "cons": 2}):
            assert error(**fields) == errno.ECONNRESET, fields
        assert -peer.outcome(peer.dial(b"")).error == errno.ECONNRESET
        assert error(first=0) == errno.ENXIO

        assert error(cons=3, version=0x02FF, first=0x80) == 0
        assert error(cons=3) == errno.ECONNRESET
        assert error(cons=2, cid=1) == errno.ECONNRESET
        assert error(cons=3, cid=1, attempt=0) == errno.ECONNRESET
        assert error(path=2) == errno.EEXIST
        guest.wait_dmesg(r"collides with .*, which is connecting and \d+ ms old: -EEXIST")

        good = wire.info_request(b"good")
        cases = [(1, good[:-1]), (1, good + b"x"), (1, b""), (1, wire.info_request(b"x", kind=1)),
                 (2, good)]
        cases += [(1, wire.info_request(name)) for name in (b"", b"a/b", b"..", b"x" * 255, b"s")]
        for session, (cons, message) in enumerate(cases, 10):
            con, _ = peer.connect(session=session, cons=cons)
            peer.do("send", con, message)
            assert peer.wait(con, "send", *wire.ENDS).kind in wire.ENDS, message
            peer.close(con)

        for session, cid in ((30, 0), (31, 1)):
            con, _ = peer.connect(session=session, cid=cid, cons=2)
            peer.do("write", con, imm(wire.REQUEST), 0, 0, b"")
            peer.wait(con, *wire.ENDS)
        assert guest.listdir(SERVER) == ["s"] and user["served"] == 0

        peer.close(Client(peer, b"line\nbreak", session=40).con)
        guest.wait_dmesg(r"line\?break ip:")


def test_requests(guest):
    """A malformed request closes its path and never reaches the user."""
    with server_with_bystander(guest) as (user, peer):
        clients = fresh_clients(peer)
        msg = user_message()
        somewhere = descriptor(0, 1, 100)

        def at(offset, header):
            return lambda c: c.send(0, offset, header, offset)

        malformed = {
            "chunk beyond the depth": lambda c: c.signal(c.request_word(3, 0)),
            "offset beyond the chunk": lambda c: c.signal(c.request_word(0, 1 << 25)),
            "header across the end": at(CHUNK - 3, b"\2\0\0"),
            "descriptor across the end": at(CHUNK - 23, read_header(0, somewhere)[:23]),
            "message before the start": at(11, write_header(12)),
            "unknown type": at(0, write_header(0, kind=7)),
            "two descriptors": at(200, read_header(0, somewhere, somewhere)),
            "descriptor longer than the data": at(99, read_header(0, somewhere)),
            "empty descriptor": at(99, read_header(0, descriptor(0, 1, 0))),
            "data without a descriptor": at(99, read_header(0)),
            "nothing to invalidate": at(0, read_header(0, flags=wire.NEED_INVAL)),
            "send": lambda c: peer.do("send", c.con, b""),
            "send with an immediate": lambda c: peer.do("sendimm", c.con, 0, b""),
            "write beyond the chunk": lambda c: c.send(0, CHUNK - 1, b"xx", 0),
        }
        for what, act in malformed.items():
            client = next(clients)
            act(client)
            assert client.response() is None, what
        assert user["served"] == 0

        client = next(clients)
        client.write(1, park=True)
        user.wait("parked", 1)
        client.signal(client.request_word(1, len(msg)))
        assert client.response() is None and user["served"] == 1
        user.do("release")

        # Another session's keys are worth nothing.
        client, victim = next(clients), next(clients)
        client.chunks = victim.chunks
        client.write(0)
        assert client.response() is None

        # Unknown immediates and stray acknowledgements are only ignored.
        for kind in (1, 2, 3, 7, wire.HEARTBEAT_ACK, 10, wire.FENCE):
            victim.signal(imm(kind))
        victim.write(2, wire.pattern(5, 300), seed=5, verify=True)
        assert victim.response() == (2, 0)
        victim.write(2, wire.pattern(6, 300), seed=5, verify=True)
        assert victim.response() == (2, errno.EILSEQ)

        # A chunk starts zeroed, and the descriptor says how much of it is sent.
        victim.send(0, 1000, msg + read_header(len(msg), descriptor(0, victim.rkey, 900)),
                    1000 + len(msg))
        assert victim.response() == (0, 0)
        peer.do("peek", victim.con, 0, 900)
        assert peer.wait(victim.con, "peek").data == bytes(900)
        assert all(addr < 1 << 33 for addr, _ in victim.chunks), "a kernel address has leaked"


def test_stale_key(guest):
    """With always_invalidate, a key is dead once its request has arrived."""
    with server_with_bystander(guest) as (user, peer):
        client = Client(peer)
        old = client.chunks[0][1]
        client.write(0)
        assert client.response() == (0, 0) and client.chunks[0][1] != old
        client.chunks[0][1] = old
        client.write(0)
        assert client.response() is None and user["served"] == 1


@pytest.mark.kernel("debug")
@pytest.mark.soak
def test_generated(guest):
    """Mutated connect requests and request headers get an answer or a closed path."""
    rng = random.Random(guest.seed)

    def mutate(data):
        data = bytearray(data)
        for _ in range(rng.randrange(3)):
            data[rng.randrange(len(data))] = rng.choice((0, 1, 0xFF, rng.randrange(256)))
        return bytes(data)

    with server_with_bystander(guest, "always_invalidate=N") as (user, peer):
        for session in guest.rounds(14):
            hello = wire.connect_request(session=session + 1)
            con = peer.dial(mutate(hello[:12]) + hello[12:])
            if not peer.outcome(con).error:
                peer.close(con)

        clients = fresh_clients(peer)
        client = next(clients)
        for _ in guest.rounds(50):
            size = rng.choice((0, 1, rng.randrange(CHUNK - 36), CHUNK - 36))
            read = read_header(12, descriptor(0, client.rkey, size))
            header = rng.choice((write_header(12), read))
            chunk = rng.randrange(3)
            client.send(chunk, size, user_message() + mutate(header), size + 12)
            response = client.response()
            if response is None:
                client = next(clients)
            else:
                assert response[0] == chunk
            user.do("release")


def test_zombie(guest):
    """A path without an info request is reaped, and a connected one is not."""
    with server_with_bystander(guest) as (user, peer):
        assert guest.read("/sys/module/rtrs_server/parameters/setup_timeout_ms") == "30000\n"
        set_parameter(guest, "rtrs_server", "setup_timeout_ms", 4000)
        live = Client(peer, b"live", session=2)
        con, _ = peer.connect()
        assert peer.connect(path=2)[1].error == -errno.EEXIST
        peer.wait(con, *wire.ENDS)
        age = guest.wait_dmesg(r"set-up not finished after (\d+) ms: -ETIMEDOUT")[1]
        assert int(age) >= 4000

        for client in (live, Client(peer, path=2)):
            client.write(0)
            assert client.response() == (0, 0)


def test_newer_attempt(guest):
    """A newer reconnect count, modulo 2^16, replaces the path at once; an older does not."""
    with server_with_bystander(guest) as (user, peer):
        zombie, _ = peer.connect(attempt=0xFFFE, cons=2)
        old = Client(peer, attempt=0xFFFF)
        peer.wait(zombie, *wire.ENDS)
        new = Client(peer, attempt=0)
        assert old.response() is None
        assert peer.connect(attempt=0xFFFF)[1].error == -errno.ECONNRESET
        new.write(0)
        assert new.response() == (0, 0)
        assert Path(guest, f"ip:{peer.end.ip}@ip:{peer.other.ip}", "peer", SERVER).requests == 1


@pytest.mark.parametrize("how", ["same_id", "fence", "reconnect"])
def test_resent_request_waits(guest, how):
    """However the server learns that a path was left, its running request ends first."""
    with server_with_bystander(guest) as (user, peer):
        second = guest.wire(index=1)
        old = Client(peer)
        other = Client(Peer(second.a, second.b), path=2)
        old.write(1, park=True)
        user.wait("parked", 1)

        guest.trace("rtrs:rtrs_srv_hold")
        if how == "fence":
            other.signal(imm(wire.FENCE, old.limits.token))
        elif how == "reconnect":
            other = Client(peer, attempt=2)
        chunk = 1 if how == "same_id" else 2
        other.write(chunk)
        wait_until(lambda: "rtrs_srv_hold" in guest.read_trace(), "the request to be held")
        assert old.response() is None and user["served"] == 1
        user.do("release")
        assert other.response() == (chunk, 0)


def test_limits(guest):
    """Each limit refuses with its own errno, which reaches the client's caller."""
    net = guest.wire()
    user = User(guest, "max_sessions=1")
    # Packed messages take more memory if there is room for it; test_packed.py has that case.
    set_parameter(guest, "rtrs_client", "packed_messages", "N")
    user.open(route(net))

    def refused(code):
        with fails(code):
            user.open(route(net), name="other", id=1)

    refused(errno.EUSERS)
    guest.wait_dmesg(r"rejected \(consumer defined\): -EUSERS")
    set_parameter(guest, "rtrs_server", "max_sessions", 9)
    set_parameter(guest, "rtrs_server", "max_path_connections", 2)
    refused(errno.E2BIG)
    set_parameter(guest, "rtrs_server", "max_path_connections", 3)
    set_parameter(guest, "rtrs_server", "max_memory_mb", 6)
    refused(errno.ENOMEM)
    set_parameter(guest, "rtrs_server", "max_memory_mb", 7)
    user.do("refuse", admit=errno.EACCES)
    refused(errno.EACCES)
    user.do("refuse", session=errno.EACCES)
    refused(errno.ECONNRESET)
    user.do("refuse")
    wait_until(lambda: guest.listdir(SERVER) == ["s"], "the refused session to go")
    user.open(route(net), name="other", id=1)
    user.do("io")


def free_kib(guest):
    guest.write("/proc/sys/vm/drop_caches", "3")
    guest.write("/proc/sys/vm/stat_refresh", "1")
    in_lists = sum(map(int, re.findall(r"count: +(\d+)", guest.read("/proc/zoneinfo"))))
    return int(re.search(r"MemFree: +(\d+)", guest.read("/proc/meminfo"))[1]) + 4 * in_lists


@pytest.mark.kernel("stock")
@pytest.mark.machine(memory=512)
def test_memory_and_flood(guest):
    """At the defaults: what a session costs and when, and what a flood of them can take."""
    net = guest.wire()
    user = User(guest, depth=512)
    peer = Peer(net.a, net.b)
    peer.connect(first=0)

    before = free_kib(guest)
    peer.connect()
    assert before - free_kib(guest) < 8 << 10, "chunks came before the info request"
    before = free_kib(guest)
    path, = user.open(route(net))
    cost = before - free_kib(guest)
    guest.run(["echo", f"an idle session takes {cost} KiB"])
    # Packed messages: 1 MiB at each end of two connections, and a page at each end of a chunk.
    packed = 2 * 2 * 1024 + 2 * 512 * 4
    assert 64 << 10 <= cost - packed + 1024 and cost - packed <= 75 << 10, cost

    set_parameter(guest, "rtrs_server", "setup_timeout_ms", 600000)
    guest.clear_dmesg()
    errors = []
    with user.traffic(depth=1):
        for base in range(10, 510, 50):
            cons = [peer.dial(wire.connect_request(session=base + i)) for i in range(50)]
            errors += [-peer.outcome(con).error for con in cons]
    assert set(errors) == {0, errno.ENOMEM}, set(errors)
    assert guest.dmesg().count("refused") < errors.count(errno.ENOMEM)
    assert path.numbers("stats/reconnects") == [0, 0]
