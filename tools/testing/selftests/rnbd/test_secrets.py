# SPDX-License-Identifier: GPL-2.0-only
"""Authentication with a shared secret."""
import errno
import re

import pytest

from harness import wait_until

from . import wire
from .table import Export
from .test_bad_client import RawClient
from .test_bad_server import MockServer
from .test_exports import serve_peer
from .util import MAP_DEVICE, SMALL_SESSIONS, Rig, fails_with, find_disk, first_bytes
from .wire import READ, WRITE

SECRET, OTHER = b"correct-horse-battery-staple", b"another-secret-altogether"
KEY = "key=rnbd:a"


def add_key(guest, name: str, secret: bytes) -> str:
    guest.write("/run/work/secret", secret)
    serial = guest.run(f"keyctl padd logon rnbd:{name} @u <secret; rm secret").out.strip()
    guest.defer(["keyctl", "unlink", serial, "@u"])
    return serial


def protected(guest):
    rig = Rig(guest)
    add_key(guest, "a", SECRET)
    return rig, Export(guest, "a", "/dev/ram0", "192.0.2.1 rw", key="rnbd:a")


def test_both_ways(guest):
    """Each side refuses the other without the secret, and nothing shows it."""
    rig, export = protected(guest)
    guest.trace("rnbd", "rtrs")
    Export(guest, "open", "/dev/ram1", "192.0.2.1 rw")
    add_key(guest, "other", OTHER)
    add_key(guest, "short", b"15 bytes only..")
    for name, option, code in (
            ("a", "", errno.ENOKEY), ("a", "key=rnbd:other", errno.EKEYREJECTED),
            ("a", "key=rnbd:absent", errno.ENOKEY), ("a", "key=rnbd:short", errno.EINVAL),
            ("a", f"key={SECRET.decode()}", errno.EINVAL), ("open", KEY, errno.EPROTONOSUPPORT)):
        with fails_with(code):
            rig.map(name, option)
    with fails_with(errno.EINVAL):
        export.set("key", SECRET.decode())
    assert not rig.exports()

    with rig.net.capture() as capture:
        disk = rig.map("a", KEY, "hold_time=3600")
        rig.drop_session()
        rig.reconnect()
        assert disk.do("write") == 0 and first_bytes(guest, "/dev/ram0", 512) == b"w" * 512
    files = guest.run(f"grep -rs . {export.dir} {disk.dir}/rnbd /sys/module/rnbd_*/parameters "
                      "/proc/keys", check=False).out
    assert "rnbd:a" in files and "rnbd_srv_open" in guest.read_trace()
    for text in (files, guest.dmesg(), guest.read_trace()):
        assert SECRET.decode() not in text and SECRET.hex() not in text
    packets = capture.path.read_bytes()
    assert wire.header(wire.AUTH_OPEN) + b"\1\2a\0" in packets and SECRET not in packets


def challenge(client) -> bytes:
    assert client.send(READ, wire.header(wire.CHALLENGE), 36) == 0
    return client.data()[4:]


def test_replayed_client(guest):
    """The proofs are the documented ones, and each is good for one open of one kind."""
    rig, export = protected(guest)
    client = RawClient(rig)
    recorded = wire.auth_open(SECRET, b"raw", b"a", challenge(client))
    assert client.send(READ, recorded, 88) == 0
    reply = client.data()
    assert reply[56:] == wire.proof(SECRET, b"server", b"raw", recorded[:-32] + reply[:56])
    # Not even the open session gets the id again without one.
    assert client.send(READ, wire.open_request(b"a"), 56) == errno.ENOKEY
    assert client.send(WRITE, wire.header(wire.CLOSE) + reply[4:8]) == 0

    assert client.send(READ, recorded, 88) == errno.ESTALE
    challenge(client)
    assert client.send(READ, recorded, 88) == errno.ESTALE
    for forge in (
            lambda nonce: recorded[:268] + nonce + recorded[300:],
            lambda nonce: wire.auth_open(SECRET, b"another", b"a", nonce),
            lambda nonce: wire.auth_open(SECRET, b"raw", b"a", nonce)[:-32] +
            wire.auth_open(SECRET, b"raw", b"a", nonce, wire.RO)[-32:]):
        nonce = challenge(client)
        assert client.send(READ, forge(nonce), 88) == errno.EKEYREJECTED
        assert client.send(READ, wire.auth_open(SECRET, b"raw", b"a", nonce), 88) == errno.ESTALE

    guest.unload("raw_client")
    assert RawClient(rig).send(READ, recorded, 88) == errno.ESTALE
    assert not rig.exports()


def test_replayed_server(guest):
    """A server's proof from an earlier exchange is refused, and so is the client's own."""
    server = MockServer(guest)
    add_key(guest, "a", SECRET)
    server.set(wire.CHALLENGE, "reply", wire.header(wire.CHALLENGE) + b"n" * 32)
    answer, seen = bytes(32), set()
    for trick in ("replay", "reflect", None):
        server.set(wire.AUTH_OPEN, "reply", wire.open_reply() + answer)
        with fails_with(errno.EKEYREJECTED):
            server.map("a", KEY)
        request = server.last(wire.AUTH_OPEN)[:364]
        assert request[-32:] == wire.proof(SECRET, b"client", b"s", request[:-32])
        seen.add(request[300:332])
        answer = request[-32:] if trick == "reflect" else \
            wire.proof(SECRET, b"server", b"s", request[:-32] + wire.open_reply())
    assert len(seen) == 3 and not server.count(wire.IO) and not server.count(wire.OPEN)
    guest.wait_dmesg("the server has not proved that it has the secret")


def test_rotated(guest):
    """A first secret closes who has proved none. A new one interrupts nobody."""
    rig = Rig(guest)
    add_key(guest, "a", SECRET)
    serial = add_key(guest, "b", OTHER)
    export = Export(guest, "a", "/dev/ram0", "192.0.2.1 rw")
    disk = rig.map("a", "hold_time=3600")
    export.set("key", "rnbd:a")
    assert disk.do("write") == errno.EIO
    disk.wait("closed_reason", "fenced")
    disk.set("key", "rnbd:a")
    disk.set("remap_device", 1)

    export.set("key", "rnbd:b")
    assert disk.do("write") == 0
    rig.drop_session()
    writer = disk.start_held("write")
    rig.reconnect()
    disk.wait("reopen_error", errno.EKEYREJECTED)
    disk.set("key", "rnbd:b")
    writer.wait()

    disk.unmap()
    add_key(guest, "copy", OTHER)
    guest.run(["keyctl", "timeout", serial, 1])
    wait_until(lambda: re.search(r"expd.*rnbd:b", guest.read("/proc/keys")) or
               "rnbd:b" not in guest.read("/proc/keys"), "the key to expire")
    with fails_with(errno.EKEYEXPIRED, errno.ENOKEY):
        rig.map("a", "key=rnbd:copy")


@pytest.mark.peer("mainline")
def test_mainline_peers(guest, peer):
    """Neither its client nor its server can prove a secret."""
    net = serve_peer(guest, peer)
    add_key(guest, "a", SECRET)
    Export(guest, "a", "/dev/ram0", f"{net.b.ip} rw", key="rnbd:a")
    with fails_with(errno.ENOKEY):
        peer.write(MAP_DEVICE, f"sessname=s path=ip:{net.a.ip} device_path=a")

    peer.load("brd", "rd_nr=1", "rd_size=4096")
    peer.load("rtrs_server", *SMALL_SESSIONS)
    peer.load("rnbd_server")
    guest.load("rnbd_client")
    options = f"sessname=t path=ip:{net.b.ip} device_path=/dev/ram0"
    with fails_with(errno.EPROTONOSUPPORT):
        guest.write(MAP_DEVICE, f"{options} {KEY}")
    guest.write(MAP_DEVICE, options)
    assert find_disk(guest, "/dev/ram0", "t").do("write") == 0
