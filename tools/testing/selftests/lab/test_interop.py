# SPDX-License-Identifier: GPL-2.0-only
"""Two guests, ours and mainline's, with scapy checking each ICRC that we send."""
import struct
import zlib

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6

from harness import test

from .stock_tools import perftest, pingpong, rping

ROLES = ["client", "server"]
SEND, WRITE, READ_RESPONSE = {0, 1, 2}, {6, 7, 8}, {13, 14, 15}
READ_REQUEST, ACKNOWLEDGE, UD_SEND = 12, 17, 100


def server_and_client(net, role):
    return (net.a, net.b) if role == "server" else (net.b, net.a)


def icrc_over_ipv6(datagram):
    """Debian's scapy computes only IPv4's, so here it masks the fields and zlib sums them."""
    masked = IPv6(datagram)
    masked.tc, masked.fl, masked.hlim, masked[UDP].chksum = 0xff, 0xfffff, 0xff, 0xffff
    masked[BTH].fecn, masked[BTH].becn, masked[BTH].resv6 = 1, 1, 0x3f
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + bytes(masked)[:-4]))


def checked_opcodes(capture, end):
    """The opcodes of the RoCE packets from this end, all of whose ICRCs are right."""
    opcodes = set()
    for number, frame in enumerate(capture.packets(), 1):
        if UDP not in frame or frame[UDP].dport != 4791 or frame[1].src not in (end.ip, end.ip6):
            continue
        sent = frame.original[14:14 + (frame[IP].len if IP in frame else 40 + frame[IPv6].plen)]
        assert len(sent) <= 1500, f"frame {number} is a whole batch"
        icrc = frame[BTH].compute_icrc(None) if IP in frame else icrc_over_ipv6(sent)
        assert icrc == sent[-4:], f"frame {number}: {sent.hex()}"
        opcodes.add(frame[BTH].opcode)
    return opcodes


@test(peer="mainline", cases=ROLES, cost=30)
def verbs(guest, peer, role):
    """Stock tools, with our end in this role."""
    net = guest.connect(peer)
    server, client = server_and_client(net, role)
    with net.capture() as capture:
        pingpong(server, client, "rc", "-s", 20001, iterations=10)
        pingpong(server, client, "ud", "-s", 1000, iterations=10)
        rping(server, client, size=30000, count=3)
        for operation in ("send", "write", "read"):
            perftest(server, client, f"ib_{operation}_bw", iterations=5)
    with net.capture() as capture6:
        pingpong(server, client, "rc", "-s", 20001, ipv6=True, iterations=10)
        rping(server, client, ipv6=True, size=30000, count=3)

    # rping's server reads and writes, and so does perftest's client.
    expected = SEND | WRITE | READ_RESPONSE | {READ_REQUEST, ACKNOWLEDGE, UD_SEND}
    assert checked_opcodes(capture, net.a) >= expected
    assert checked_opcodes(capture6, net.a) >= SEND | {ACKNOWLEDGE, UD_SEND}
    if guest.provider == "ours":
        assert all(count == 0 for name, count in net.a.counters().items() if "icrc" in name)


@test(peer="mainline", cases=ROLES, cost=20)
def rnbd(guest, peer, role):
    """Verified block I/O, with our end in this role."""
    net = guest.connect(peer)
    server, client = server_and_client(net, role)
    server.guest.load("brd")
    server.guest.load("rnbd_server")
    client.guest.load("rnbd_client")
    with net.capture() as capture:
        client.guest.write("/sys/class/rnbd-client/ctl/map_device",
                           f"sessname=pair path=ip:{client.ip},ip:{server.ip} "
                           "device_path=/dev/ram0")
        client.guest.run(["fio", "--name=pair", "--filename=/dev/rnbd0", "--size=1M", "--direct=1",
                          "--ioengine=libaio", "--iodepth=4", "--rw=randwrite",
                          "--bsrange=512-128k", "--verify=crc32c", f"--randseed={guest.seed}"])
    mapped = client.guest.run("head -c 1M /dev/rnbd0 | sha256sum").out
    assert mapped == server.guest.run("head -c 1M /dev/ram0 | sha256sum").out
    assert checked_opcodes(capture, net.a) >= {6, 7, ACKNOWLEDGE}
