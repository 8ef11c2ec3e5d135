# SPDX-License-Identifier: GPL-2.0-only
"""A device's traffic to itself stays out of the network, unless the shortcuts are turned off."""
import pytest

from ..lab import stock_tools
from ..lab.icrc import RC_STREAMS, checked_opcodes
from .load import serve, stream, switch

ROCE = "match ip dport 4791 0xffff"
INPUT = "nft add table inet t; nft add chain inet t in '{ type filter hook input priority 0; %s }'"
# Each stops, or copies, what the device's netdev receives or what the host sends.
OBSTACLES = {
    "default_drop": INPUT % "policy drop; iif lo accept;",
    "no_roce": INPUT % "udp dport 4791 drop;",
    "ipsec": "for way in in out; do ip xfrm policy add src 192.0.2.0/24 dst 192.0.2.0/24 "
             "proto udp dir $way tmpl proto esp mode transport; done",
    "ingress_mirror": f"tc qdisc add dev a0 ingress; tc filter add dev a0 ingress u32 {ROCE} "
                      "action mirred egress redirect dev b0",
}


def udp_datagrams(guest):
    """How many the stack has delivered, or found no socket for."""
    _, counts = (line.split() for line in guest.read("/proc/net/snmp").splitlines()
                 if line.startswith("Udp:"))
    return int(counts[1]) + int(counts[2])


@pytest.mark.parametrize("obstacle", OBSTACLES.values(), ids=OBSTACLES)
def test_past(guest, obstacle):
    """rdma_cm connects and data moves, also on GID 0, and the stack sees no packet of it."""
    net = guest.host()
    guest.defer("ip xfrm policy flush")
    guest.run(obstacle)
    before = udp_datagrams(guest)
    with net.capture("b0") as wire:
        serve(guest, net.a.ip)
        stream(guest, net.a.ip, net.a.ip)
        server = guest.start("ibv_rc_pingpong -g 0 -e -c -n 20")
        guest.wait_listening(stock_tools.EXCHANGE_PORT)
        assert "20 iters" in guest.run("ibv_rc_pingpong -g 0 -e -c -n 20 localhost").out
        assert "invalid data" not in server.wait().out
    assert not [frame for frame in wire.packets() if "UDP" in frame]
    assert udp_datagrams(guest) == before


def test_counters(guest):
    """Both links count the same for the same messages. RC's ACKs depend on timing."""
    net = guest.host()
    counted = []
    for shortcuts in (1, 0):
        switch(net, "shortcuts", shortcuts)
        before = net.counters()
        for service, size in (("uc", 5001), ("ud", 333)):
            out = guest.run(["burst-load", service, net.a.ip, net.a.ip, f"size={size}", "count=20"])
            assert "lost=0\nfaults=0\n" in out.out, out
        counted.append({name: count - before[name] for name, count in net.counters().items()})
    assert counted[0] == counted[1] and counted[0]["rcvd_pkts"] == 120, counted


@pytest.mark.parametrize("family", ["ip", "ip6"])
def test_capture(guest, family):
    """tcpdump on lo sees a device's own traffic packet by packet, with right ICRCs."""
    net = guest.host()
    address = getattr(net.a, family)
    serve(guest, address)
    with net.capture("lo") as hidden:
        stream(guest, address, address)
    assert net.counters()["sent_pkts"] and not checked_opcodes(hidden, net.a)
    switch(net, "shortcuts", 0)
    with net.capture("lo") as shown:
        stream(guest, address, address)
    assert checked_opcodes(shown, net.a) >= RC_STREAMS


@pytest.mark.kernel("stock")
def test_netem(guest):
    """A qdisc on lo impairs that traffic."""
    net = guest.host()
    serve(guest, net.a.ip)
    guest.run("tc qdisc add dev lo root handle 1: prio; "
              "tc qdisc add dev lo parent 1:3 netem corrupt 20%; "
              "tc filter add dev lo parent 1: u32 match ip dport 4791 0xffff flowid 1:3")
    guest.defer("tc qdisc del dev lo root")
    stream(guest, net.a.ip, net.a.ip)
    assert not net.counters()["drop_bad_icrc"]
    switch(net, "shortcuts", 0)
    stream(guest, net.a.ip, net.a.ip)
    assert net.counters()["drop_bad_icrc"]


@pytest.mark.machine(parallel=True)
def test_switched_under_traffic(guest):
    """A connection changes links in mid-message, and loses nothing."""
    net = guest.host()
    serve(guest, net.a.ip)
    client = guest.start(["rdma-load", "write", net.a.ip, net.a.ip, "warmup=0", "ms=2000"])
    before, flips = udp_datagrams(guest), 0
    while client.running:
        switch(net, "shortcuts", flips % 2)
        flips += 1
    assert "finished=1" in client.wait().out
    counters = net.counters()
    assert flips > 2 and 0 < udp_datagrams(guest) - before < counters["rcvd_pkts"], counters
    assert not counters["drop_bad_icrc"], counters
