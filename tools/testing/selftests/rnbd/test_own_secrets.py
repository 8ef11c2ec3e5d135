# SPDX-License-Identifier: GPL-2.0-only
"""A secret for each client, and the proofs with which a path joins a session."""
import errno
import hmac
import re
import struct

import pytest

from harness import wait_until

from ..rtrs import peer as rtrs
from . import wire
from .state import siphash
from .table import CONFIG, Export, Tool
from .test_exports import serve_peer
from .test_secrets import KEY, OTHER, SECRET, add_key, protected
from .util import (MAP_DEVICE, SMALL_SESSIONS, Rig, fails_with, find_disk, fio_command, first_bytes,
                   start_write)

PORT = 1234


class FalseServer(rtrs.Server):
    PORT = PORT


def second_wire(guest):
    net = guest.wire(index=1)
    return net, f"ip:{net.a.ip}@ip:{net.b.ip}"


def test_each_its_own(guest):
    """Neither gets in with the other's secret or the shared one, and each is revoked alone."""
    rig = Rig(guest, net=guest.switch())
    for name, secret in (("a", SECRET), ("b", OTHER), ("all", b"shared by all the others")):
        add_key(guest, name, secret)
    both = "192.0.2.1 rnbd:a, 198.51.100.0/24 rnbd:b"
    export = Export(guest, "a", "/dev/ram0", "0.0.0.0/0 migration", key="rnbd:all",
                    client_keys=both)
    assert export.get("client_keys") == "192.0.2.1/32 rnbd:a\n198.51.100.0/24 rnbd:b"
    for wrong, code in ((f"192.0.2.1 {SECRET.decode()}", errno.EINVAL),
                        (f"{both}, 192.0.2.1 rnbd:b", errno.EINVAL), ("::1 rnbd:c", errno.ENOKEY)):
        with fails_with(code):
            export.set("client_keys", wrong)
    assert SECRET.decode() not in guest.dmesg()
    for option, code in (("", errno.ENOKEY), ("key=rnbd:b", errno.EKEYREJECTED),
                         ("key=rnbd:all", errno.EKEYREJECTED)):
        with fails_with(code):
            rig.map("a", option)
    first = rig.map("a", KEY)

    # A session cannot have the addresses of two clients.
    _, rig.path = second_wire(guest)
    with fails_with(errno.ECONNRESET):
        guest.write("/sys/class/rtrs-client/s/add_path", rig.path)
    with fails_with(errno.EKEYREJECTED):
        rig.map("a", KEY, "access_mode=migration", session="b")
    second = rig.map("a", "key=rnbd:b", "access_mode=migration", session="b")

    export.set("client_keys", "192.0.2.1 rnbd:a")
    assert second.do("write", 4096) == errno.EIO and first.do("write") == 0
    second.wait("closed_reason", "fenced")
    export.set("key", "")
    second.set("key", "")
    with fails_with(errno.ENOKEY):
        second.set("remap_device", 1)
    guest.wait_dmesg("export a has no single secret for all addresses")
    assert first_bytes(guest, "/dev/ram0", 8192) == b"w" * 4096 + bytes(4096)


@pytest.mark.kernel("stock")
def test_rnbdctl(guest):
    """The setting reaches the kernel and the file, and is taken away again."""
    Rig(guest)
    tool = Tool(guest)
    guest.run(f"umask 077; echo {SECRET.decode()} >a.key; echo {OTHER.decode()} >b.key")
    tool("export", "a", "/dev/ram0", "--client", "192.0.2.0/24=rw",
         "--client-secret", "192.0.2.1=a.key", "--client-secret", "192.0.2.9=b.key")
    assert "client_secrets = 192.0.2.1=/run/work/a.key, 192.0.2.9=/run/work/b.key\n" in \
        guest.read(CONFIG)
    tool("map", "a", "192.0.2.1@192.0.2.2", "--secret-file", "a.key")
    assert tool.changes("apply") == []
    tool("export", "a", "--client-secret", "192.0.2.1=")
    status = tool("status")
    assert status["exports"][0]["own_secrets"] == ["192.0.2.9"] and not status["users"]


class Stranger:
    """It has watched a session being opened, and connects a path of its own to that."""

    def __init__(self, net, packets: bytes) -> None:
        self.peer = rtrs.Peer(net.b, net.a)
        hello = re.search(re.escape(struct.pack("<HHH", rtrs.MAGIC, rtrs.VERSION, 0)) +
                          b".{20}(.{16})\x01", packets, re.S)
        self.session, self.attempt = hello[1], 0

    def join(self, key: bytes = b"", prover: int = 0):
        """Returns its connection, or None if it is refused."""
        self.attempt += 1
        con = next(self.peer.numbers)
        self.peer.do("connect", con, self.peer.end.ip, self.peer.other.ip, PORT,
                     rtrs.connect_request(int.from_bytes(self.session, "big"), 7, first=0,
                                          attempt=self.attempt))
        accept = self.peer.wait(con, "established", "rejected").data
        assert accept[28:32] == b"NONC"
        covered = self.session + (7).to_bytes(16, "big") + accept[32:48] + b"n" * 16

        def proof(side: int) -> bytes:
            return struct.pack("<Q", siphash(covered + bytes([side]), key))

        self.peer.answer_heartbeats(con)
        self.peer.do("send", con, rtrs.info_request(b"s") + (key and b"n" * 16 + proof(prover)))
        event = self.peer.wait(con, "send", *rtrs.ENDS)
        if event.kind != "send":
            return None
        assert not key or event.data[-8:] == proof(1)
        return con


def test_joining_path(guest, peer):
    """A path that was there before the secret is closed, and a later one must prove the key."""
    net = serve_peer(guest, peer)
    for host in (guest, peer):
        add_key(host, "a", SECRET)
    Export(guest, "a", "/dev/ram0", "0.0.0.0/0 rw", key="rnbd:a")
    Export(guest, "open", "/dev/ram1", "0.0.0.0/0 rw")
    options = f"sessname=s path=ip:{net.a.ip} device_path="
    with net.capture() as capture:
        peer.write(MAP_DEVICE, f"{options}open")
    stranger = Stranger(guest.connect(peer, index=1), capture.path.read_bytes())
    early = stranger.join()
    assert early is not None
    with net.capture() as capture:
        peer.write(MAP_DEVICE, f"{options}a {KEY}")
    stranger.peer.wait(early, *rtrs.ENDS)

    packets = capture.path.read_bytes()
    request = packets[packets.index(wire.header(wire.AUTH_OPEN) + b"\1\2a\0"):][:332]
    key = hmac.digest(SECRET, b"RNBD paths\0s\0" + request, "sha256")[:16]
    assert key not in packets
    for arguments in ((), (bytes(16),), (key, 1)):
        assert stranger.join(*arguments) is None, arguments
    guest.wait_dmesg("the client did not prove the session key")
    assert stranger.join(key) is not None and find_disk(peer, "a", "s").do("write") == 0


def test_two_paths(guest):
    """Both come back with a proof: after the open, a failover, and a restart of the server."""
    rig, export = protected(guest)
    export.set("clients", "0.0.0.0/0 rw")
    _, second = second_wire(guest)
    disk = rig.map("a", KEY, f"path={second}", "hold_time=3600")
    paths = [rig.client_path(), f"/sys/class/rtrs-client/s/paths/{second}"]

    def both_are_up() -> bool:
        return disk.get("state") == "open" and len(guest.listdir(
            "/sys/class/rtrs-server/s/paths")) == 2 and all(
                guest.read(f"{path}/state") == "connected\n" for path in paths)

    wait_until(both_are_up, "both paths")
    for path in paths:
        guest.write(f"{path}/reconnect", 1)
    for listening in (0, 1):
        guest.write("/sys/kernel/config/rnbd-server/listen", listening)
    assert disk.do("write") == 0
    wait_until(both_are_up, "both paths")
    guest.run(fio_command(disk.node, "--size=1M"))


def test_false_server(guest, peer):
    """A host that answers for an address of the server gets no path in its session."""
    net = serve_peer(guest, peer)
    for host in (guest, peer):
        add_key(host, "a", SECRET)
    Export(guest, "a", "/dev/ram0", f"{net.b.ip} rw", key="rnbd:a")
    peer.write(MAP_DEVICE, f"sessname=s path=ip:{net.a.ip} device_path=a {KEY}")
    own = peer.wire(index=1)
    server = FalseServer(rtrs.Peer(own.b, own.a))
    for proof in (b"", bytes(8)):
        adding = start_write(peer, "/sys/class/rtrs-client/s/add_path",
                             f"ip:{own.a.ip}@ip:{own.b.ip}")
        reply = rtrs.connect_reply(depth=16)
        assert len(server.accept_all(reply[:28] + b"NONC" + reply[32:])) == 296
        server.peer.do("send", server.cons[0], rtrs.info_response(
            *(rtrs.descriptor(0, server.rkey, server.CHUNK) for _ in range(16))) + proof)
        assert adding.wait(check=False).status
        peer.wait_dmesg("the server did not prove the session key")
        peer.clear_dmesg()
        server.hang_up()
    assert len(peer.listdir("/sys/class/rtrs-client/s/paths")) == 1


@pytest.mark.peer("release")
def test_release_peers(guest, peer):
    """Its client is told why it gets no secret of its own. Shared ones work both ways."""
    net = serve_peer(guest, peer)
    for host in (guest, peer):
        add_key(host, "a", SECRET)
    export = Export(guest, "a", "/dev/ram0", f"{net.b.ip} rw", client_keys=f"{net.b.ip} rnbd:a")
    options = f"sessname=s path=ip:{net.a.ip} device_path=a {KEY}"
    with fails_with(errno.ENOKEY):
        peer.write(MAP_DEVICE, options)
    guest.wait_dmesg("needs path authentication; upgrade the client")
    export.set("key", "rnbd:a")
    export.set("client_keys", "")
    peer.write(MAP_DEVICE, options)
    assert find_disk(peer, "a", "s").do("write") == 0

    other = guest.connect(peer, index=1)
    peer.load("brd", "rd_nr=1", "rd_size=4096")
    peer.load("rtrs_server", *SMALL_SESSIONS)
    peer.load("rnbd_server")
    guest.load("rnbd_client")
    Export(peer, "b", "/dev/ram0", "0.0.0.0/0 rw", key="rnbd:a")
    guest.write(MAP_DEVICE, f"sessname=t path=ip:{net.b.ip} device_path=b {KEY}")
    guest.write("/sys/class/rtrs-client/t/add_path", f"ip:{other.b.ip}")
    disk = find_disk(guest, "b", "t")
    assert disk.do("write") == 0 and disk.get("server_version") == ""
