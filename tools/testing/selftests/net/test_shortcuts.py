# SPDX-License-Identifier: GPL-2.0-only
"""What never left memory is not summed, unless the shortcuts are turned off."""
from harness import test, wait_until

from ..lab.icrc import RC_STREAMS, checked_opcodes
from .load import firewall, serve, stream, switch

# Only the ICRC can tell. Single packets are spared, so that a flow can fall back on them.
SPOIL_BATCHES = "meta length gt 2000 ip id set 7"


@test(cases=["ip", "ip6"])
def capture(guest, family):
    """tcpdump on lo sees a device's own traffic packet by packet, with right ICRCs."""
    net = guest.host()
    address = getattr(net.a, family)
    serve(guest, address)
    with net.capture("lo") as hidden:
        stream(guest, address, address)
    assert net.counters()["sent_batches"] and not checked_opcodes(hidden, net.a)
    switch(net, "shortcuts", 0)
    with net.capture("lo") as shown:
        stream(guest, address, address)
    assert checked_opcodes(shown, net.a) >= RC_STREAMS


@test(kernel="stock")
def netem(guest):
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


@test(parallel=True)
def switched_under_traffic(guest):
    """A packet that left without an ICRC is never asked for one."""
    net = guest.host()
    serve(guest, net.a.ip)
    client = guest.start(["rdma-load", "write", net.a.ip, net.a.ip, "warmup=0", "ms=2000"])
    flips = 0
    while client.running:
        switch(net, "shortcuts", flips % 2)
        flips += 1
    assert "finished=1" in client.wait().out
    counters = net.counters()
    assert flips > 2 and counters["sent_batches"] and not counters["drop_bad_icrc"], counters


@test(kernel="stock", cases={"too_long": "0xffffffff", "too_short": "0"})
def length_is_not_trusted(guest, length):
    """A firewall can overwrite the length before the first packet of a shortcut."""
    net = guest.host()
    serve(guest, net.a.ip)
    firewall(guest, "prerouting", f"meta length gt 2000 @th,64,32 set {length}")
    guest.start(["rdma-load", "write", net.a.ip, net.a.ip, "warmup=0", "ms=20"])
    wait_until(lambda: any(count for name, count in net.counters().items() if "drop_bad" in name),
               "a malformed packet")
    guest.run("nft flush ruleset")
    stream(guest, net.a.ip, net.a.ip, operations=["write"])


@test(kernel="stock")
def over_veth(guest):
    """A batch that has crossed no wire is checked only on request."""
    net = guest.wire()
    serve(guest, net.a.ip)
    firewall(guest, "output", SPOIL_BATCHES)
    stream(guest, net.b.ip, net.a.ip)
    assert net.counters()["rcvd_batches"] and not net.counters()["drop_bad_icrc"]
    switch(net, "shortcuts", 0)
    stream(guest, net.b.ip, net.a.ip)
    assert net.counters()["drop_bad_icrc"]


@test(kernel="stock", cards="virtio_net", parallel=True)
def not_behind_gro(guest):
    """What GRO has merged is CHECKSUM_PARTIAL too, but it came over a wire."""
    net = guest.card()
    serve(guest, net.a.ip)
    guest.write(f"/sys/class/net/{net.a.netdev}/gro_flush_timeout", 20_000_000)
    guest.defer(f"echo 0 >/sys/class/net/{net.a.netdev}/gro_flush_timeout")
    firewall(guest, "prerouting", SPOIL_BATCHES)
    stream(guest, net.b.ip, net.a.ip, operations=["write"])
    assert net.counters()["drop_bad_icrc"]
