# SPDX-License-Identifier: GPL-2.0-only
"""What this host's own queues and filters drop is loss, and is not offered to them again."""
import json
from socket import IPPROTO_ESP, IPPROTO_TCP

import pytest

from harness.topology import ip_batch

from .load import serve, stream

KEY = "0x" + "5a" * 36


def protect(net):
    """IPsec with fixed keys, and both of its hosts in one guest."""
    ip_batch(net.a.guest, [command for here, there in ((net.a, net.b), (net.b, net.a))
                           for ends in [f"src {here.ip} dst {there.ip}"] for command in (
        f"xfrm state add {ends} proto esp spi 0x4791 mode transport replay-window 1024 "
        f"flag esn aead rfc4106(gcm(aes)) {KEY} 128",
        *(f"xfrm policy add {ends} proto udp dport 4791 dir {direction} "
          "tmpl proto esp mode transport" for direction in ("out", "in")))])
    net.a.guest.defer("ip xfrm policy flush; ip xfrm state flush")


@pytest.mark.parametrize("index", [0, 1], ids=["192.0.2.x", "198.51.100.x"])
def test_under_ipsec(guest, index):
    """xfrm rewrites an skb in place, so one that was sent twice would crash it or leak."""
    net = guest.wire(index=index)
    protect(net)
    guest.run(f"tc qdisc add dev {net.b.netdev} root tbf rate 2mbit burst 2k limit 3k")
    serve(guest, net.b.ip)
    with net.capture() as capture:
        out = guest.run(["burst-load", "uc", net.b.ip, net.a.ip, "size=20000", "count=5",
                         "quiet=200"]).out
        stream(guest, net.a.ip, net.b.ip, operations=["read"])
    assert "faults=0\n" in out and net.b.queue_statistics()["drops"], out
    packets = [frame["IP"] for frame in capture.packets() if "IP" in frame]
    # The load generator sets itself up over TCP.
    assert {packet.proto for packet in packets} == {IPPROTO_ESP, IPPROTO_TCP}
    assert sum(packet.proto == IPPROTO_ESP for packet in packets) > 60
    for packet in packets:
        assert packet.version == 4 and packet.len == len(packet) and \
            {packet.src, packet.dst} == {net.a.ip, net.b.ip}, repr(packet)


def test_by_policy(guest):
    """A filter's drop looks like a full queue's. To wait for room would stall the whole QP."""
    net = guest.wire()
    guest.run(f"tc qdisc add dev {net.b.netdev} root fq_codel; "
              f"tc qdisc add dev {net.b.netdev} clsact; "
              f"tc filter add dev {net.b.netdev} egress protocol ip u32 "
              "match ip dport 4791 0xffff action drop")
    out = guest.run(["burst-load", "ud", net.b.ip, net.a.ip, "count=1", "quiet=1000"]).out
    assert "lost=1\nfaults=0\n" in out, out
    filters = json.loads(guest.run(f"tc -s -j filter show dev {net.b.netdev} egress").out)
    assert filters[-1]["options"]["actions"][0]["stats"]["drops"] == 1, filters
    assert net.b.counters()["send_err"] == 1
