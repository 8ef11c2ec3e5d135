# SPDX-License-Identifier: GPL-2.0-only
"""What a NIC is left to do, and that the wire behind it is right."""
import re

import pytest
from scapy.layers.inet import UDP
from scapy.layers.l2 import Dot1Q

from harness import wait_until
from harness.topology import End, Net, force_across, ip_batch, make_end, wait_for_carrier

from ..lab import stock_tools
from ..lab.icrc import RC_STREAMS, checked_opcodes
from ..verbs import conformance
from .load import CHECKSUM_NONE, CHECKSUM_PARTIAL, firewall, handed_to, serve, stream, switch
from .util import Host

WHOLE, SUMMED_BY_NIC, SUMMED_BY_STACK = ((True, CHECKSUM_PARTIAL), (False, CHECKSUM_PARTIAL),
                                         (False, CHECKSUM_NONE))
# Only the ICRC can tell. Single packets are spared, so that a flow can fall back on them.
SPOIL_BATCHES = "meta length gt 2000 ip id set 7"


def check_wire(guest, family, expected):
    """Scapy recomputes every ICRC on the cable, and the receiver's stack every checksum."""
    net = guest.card()
    target, source = (getattr(end, family) for end in net.ends)
    serve(guest, target)
    guest.write(f"/sys/class/net/{net.a.netdev}/gro_flush_timeout", 2_000_000)
    guest.defer(f"echo 0 >/sys/class/net/{net.a.netdev}/gro_flush_timeout")
    with net.capture() as capture, handed_to(guest, net.b.netdev) as kinds:
        stream(guest, source, target)
    assert checked_opcodes(capture, net.a) | checked_opcodes(capture, net.b) >= RC_STREAMS
    assert expected in kinds and WHOLE not in kinds, kinds
    counters = net.counters()
    # The GRO of Linux 6.1 does not compare IPv4 IDs, so there the driver must refuse it.
    merges = family != "ip" or not conformance.is_6_1(guest)
    assert counters["sent_batches"] and bool(counters["rcvd_batches"]) == merges, counters
    assert not counters["drop_bad_icrc"] and not counters["batch_fallbacks"], counters


@pytest.mark.kernel("stock")
@pytest.mark.machine(cards="virtio_net", parallel=True)
@pytest.mark.parametrize("family", ["ip", "ip6"])
def test_without_offloads(guest, family):
    check_wire(guest, family, SUMMED_BY_STACK)


@pytest.mark.kernel("stock")
@pytest.mark.machine(cards="e1000e", parallel=True)
@pytest.mark.parametrize("family", ["ip", "ip6"])
def test_checksums(guest, family):
    """A card that cannot cut a batch computes its packets' checksums."""
    check_wire(guest, family, SUMMED_BY_NIC)


@pytest.mark.kernel("stock")
@pytest.mark.machine(cards="igb", parallel=True)
def test_segmentation_is_withheld(guest):
    """A card that could cut an IPv4 batch gets packets. Linux 6.1 has the driver cut them."""
    check_wire(guest, "ip", SUMMED_BY_NIC if conformance.is_6_1(guest) else SUMMED_BY_STACK)


@pytest.mark.kernel("stock")
@pytest.mark.machine(cards="igb", parallel=True)
@pytest.mark.parametrize("offload", [1, 0], ids=["ip", "ip6"])
def test_segmentation(guest, offload):
    """It gets IPv4 batches on request, and IPv6 ones always."""
    net = guest.card()
    target, source = (end.ip if offload else end.ip6 for end in net.ends)
    serve(guest, target)
    switch(net, "batch_offload", offload)
    with handed_to(guest, net.b.netdev) as kinds:
        stream(guest, source, target)
    assert WHOLE in kinds, kinds


# The ip commands that lead from netdev "top" in namespace "box" to the card.
ABOVE_A_CARD = {
    "macvlan": ["link add link eth1 name top netns box type macvlan"],
    # With ARP, the bridge could answer for eth0's address, and nothing would reach the card.
    "container": ["link add sw up arp off type bridge", "link set eth1 master sw",
                  "link add port up master sw type veth peer name top netns box"],
}


def settle(host, netdev="top"):
    host.ip_batch(f"link set lo up; link set {netdev} up; address add {host.ip}/24 dev {netdev}")
    host.add_link(netdev)
    host.wait_gid()


def write_between(server, client, netdev):
    guest = server.guest
    serve(guest, server.ip, prefix=server.command(""))
    wait_until(lambda: not client.run(f"ping -c1 -W1 {server.ip}", check=False).status,
               f"{server.ip} to answer")
    with handed_to(guest, netdev) as kinds:
        stream(guest, client.ip, server.ip, operations=["write"], prefix=client.command(""))
    return kinds


@pytest.mark.kernel("stock")
@pytest.mark.machine(cards="igb", parallel=True)
@pytest.mark.parametrize("commands", ABOVE_A_CARD.values(), ids=ABOVE_A_CARD)
def test_withheld_below(guest, commands):
    """These netdevs offer segmentation, and would pass the batch on."""
    ip_batch(guest, ["netns add box", "link set eth0 up", "link set eth1 up", *commands,
                     "address add 192.0.2.1/24 dev eth0"])
    wait_for_carrier(guest, "eth1")
    End(guest, "rxe0", "eth0", "192.0.2.1").add_link()
    box = Host(guest, "box", "rxebox", "192.0.2.2")
    settle(box)
    kinds = write_between(Host(guest, None, "rxe0", "192.0.2.1"), box, "eth1")
    assert kinds and WHOLE not in kinds and box.counter("sent_batches"), kinds


@pytest.mark.kernel("stock")
def test_whole_between_containers(guest):
    """With the destination in sight on the same bridge, no NIC can come between."""
    hosts = Host(guest, "a", "rxea", "192.0.2.1"), Host(guest, "b", "rxeb", "192.0.2.2")
    ip_batch(guest, ["link add sw up type bridge"])
    for host in hosts:
        ip_batch(guest, [f"netns add {host.netns}", f"link add port{host.netns} up master sw "
                                                    f"type veth peer name top netns {host.netns}"])
        settle(host)
    assert WHOLE in write_between(*hosts, "porta")


@pytest.mark.kernel("stock")
@pytest.mark.machine(cards="igb", parallel=True)
def test_flows_spread_over_queues(guest):
    net = guest.card()
    serve(guest, net.a.ip)

    def sent():
        return [int(count) for count in re.findall(
            r"tx_queue_\d+_bytes: (\d+)", guest.run(["ethtool", "-S", net.b.netdev]).out)]

    def busy_queues(*settings):
        before = sent()
        stream(guest, net.b.ip, net.a.ip, *settings, operations=["write"])
        return sum(now - then > 30000 for now, then in zip(sent(), before))

    assert busy_queues() == 1
    assert busy_queues("qps=32", "depth=32") == len(sent()) > 1


@pytest.mark.kernel("stock")
@pytest.mark.parametrize("operation", ["write", "read", "send"])
def test_peer_refuses_checksums(guest, operation):
    """Both directions are refused, so the ACKs too."""
    net = guest.switch()
    serve(guest, net.a.ip)
    firewall(guest, "prerouting", "udp checksum != 0 drop")
    stream(guest, net.b.ip, net.a.ip, "size=200000", "depth=4", operations=[operation])
    assert (net.a if operation == "read" else net.b).counters()["batch_fallbacks"]


@pytest.mark.kernel("stock")
@pytest.mark.parametrize("mapping", ["4:3", "3:5 4:3", "3:3"], ids=["4:3", "crossed", "identity"])
def test_service_level_is_the_vlan_priority(guest, mapping):
    """rdma_cm has applied the egress map already, when it chose the SL."""
    net = guest.wire()
    tagged = Net(*(End(guest, end.dev, f"{end.netdev}.7", f"198.51.100.{side}")
                   for side, end in enumerate(net.ends, 1)))
    force_across(tagged, 1, 1500, [f"link add link {end.netdev} name {end.netdev}.7 type vlan id 7 "
                                   f"egress-qos-map {mapping}" for end in net.ends])
    for end in tagged.ends:
        end.find_gids()
    with net.capture() as capture:
        stock_tools.pingpong(tagged.a, tagged.b, "rc", "-l", 3, iterations=3)
    assert {frame[Dot1Q].prio for frame in capture.packets()
            if UDP in frame and frame[UDP].dport == 4791} == {3}


@pytest.mark.kernel("stock")
def test_icrc_over_veth(guest):
    """A batch that has crossed no wire is checked only on request."""
    net = guest.wire()
    serve(guest, net.a.ip)
    firewall(guest, "output", SPOIL_BATCHES)
    stream(guest, net.b.ip, net.a.ip)
    assert net.counters()["rcvd_batches"] and not net.counters()["drop_bad_icrc"]
    switch(net, "shortcuts", 0)
    stream(guest, net.b.ip, net.a.ip)
    assert net.counters()["drop_bad_icrc"]


@pytest.mark.kernel("stock")
@pytest.mark.machine(cards="virtio_net", parallel=True)
def test_icrc_behind_gro(guest):
    """What GRO has merged is CHECKSUM_PARTIAL too, but it came over a wire."""
    net = guest.card()
    serve(guest, net.a.ip)
    guest.write(f"/sys/class/net/{net.a.netdev}/gro_flush_timeout", 20_000_000)
    guest.defer(f"echo 0 >/sys/class/net/{net.a.netdev}/gro_flush_timeout")
    firewall(guest, "prerouting", SPOIL_BATCHES)
    stream(guest, net.b.ip, net.a.ip, operations=["write"])
    assert net.counters()["drop_bad_icrc"]


@pytest.mark.parametrize("family", [(), ("-6",)], ids=["ip", "ip6"])
def test_user_space_switch(guest, family):
    """Behind a veth, a program forwards frames as they are. All of them must be finished."""
    net = Net(make_end(guest, 0, 1, "a0"), make_end(guest, 0, 2, "b0"))
    force_across(net, 0, 1500, [f"link add p{name} up type veth peer name {name}"
                                for name in ("a0", "b0")])
    guest.start(["switch_frames", "pa0", "pb0"]).wait_for("switching")
    for end in net.ends:
        end.add_link()
    conformance.run(guest, (*conformance.between(net), *family), "data/sges/*")
    counters = net.counters()
    assert counters["sent_batches"] and not counters["batch_fallbacks"], counters
    assert counters["sent_pkts"] == counters["rcvd_pkts"], counters
