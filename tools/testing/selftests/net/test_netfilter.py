# SPDX-License-Identifier: GPL-2.0-only
"""The provider under netfilter, where it is one more user of UDP."""
import re

import pytest

from harness.topology import PREFIXES, ip_batch

from ..verbs import conformance
from .util import Host, namespaces, rping


@pytest.mark.parametrize("options", [(), ("gso",)], ids=["split", "whole_batches"])
def test_nfqueue(guest, options):
    """Every packet waits for a process's verdict."""
    net = guest.wire()
    guest.load("nfnetlink_queue")
    judge = guest.start(["accept_queued", *options])
    judge.wait_for("bound")
    guest.run(["nft", "add table inet t; add chain inet t in { type filter hook input priority 0; }"
               "; add rule inet t in udp dport 4791 queue"])
    conformance.run(guest, conformance.between(net), "model/mix/everything")
    queued = int(guest.read("/proc/net/netfilter/nfnetlink_queue").split()[7])
    assert judge.running and queued > 100, queued


@pytest.mark.kernel("debug")
def test_bottom_halves_on(guest):
    """As after NFQUEUE on the kernels that leave them on, but with lockdep watching."""
    net = guest.wire()
    guest.load_test_module("net/late_hook")
    conformance.run(guest, conformance.between(net), "model/mix/everything")
    assert int(guest.read("/sys/module/late_hook/parameters/resumed")) > 100


def counted(host):
    return int(re.search(r"counter packets (\d+)", host.run("nft list ruleset").out)[1])


@pytest.mark.parametrize("when", ["before", "after"])
def test_nat_table(guest, when):
    """A nat chain sees a flow's first packet only, whether it was made before the device or not."""
    rules = "nft add table ip t; nft add chain ip t in '{ type nat hook prerouting priority " \
            "-100; udp dport 4791 counter; udp dport 9 dnat to 192.0.2.9; }'"
    a, b = hosts = namespaces(guest, "address add {address} dev {veth}")
    if when == "before":
        a.run(rules)
    for host in hosts:
        host.add_link(f"v{host.netns}")
        host.wait_gid()
    if when == "after":
        a.run(rules)
    rping(a, b)
    # The CM is one flow, and the connection may be another.
    assert 1 <= counted(a) <= 2 and a.counter("rcvd_pkts") > 50, counted(a)


@pytest.mark.parametrize("family", ["ip", "ip6"])
def test_forwarded(guest, family):
    """A router that has a device itself does not let GRO merge the RoCE of other hosts."""
    ipv6 = family == "ip6"
    length = 64 if ipv6 else 24
    inside, outside = ([f"{prefixes[ipv6]}{index}" for index in (1, 2)] for prefixes in PREFIXES)
    a, b = Host(guest, "a", "rxea", inside[0]), Host(guest, "b", "rxeb", outside[0])
    router = Host(guest, "r", "rxer", inside[1])
    ip_batch(guest, ["netns add a", "netns add b", "netns add r",
                     *(f"link add v{name} netns {name} type veth peer name to{name} netns r"
                       for name in "ab")])
    for host, (own, gateway) in ((a, inside), (b, outside)):
        router.ip_batch(f"link set to{host.netns} up; "
                        f"address add {gateway}/{length} dev to{host.netns} nodad")
        host.ip_batch(f"link set v{host.netns} up; address add {own}/{length} dev v{host.netns} "
                      f"nodad; route add default via {gateway}")
        host.run(f"ethtool -K v{host.netns} tso off")
        host.add_link(f"v{host.netns}")
    router.run("sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1; "
               "ethtool -K tob gro on; nft add table inet t; nft add chain inet t f "
               "'{ type filter hook forward priority 0; udp dport 4791 meta length gt 1500 "
               "counter; }'")
    router.add_link("tob")
    rping(a, b)
    assert b.counter("sent_batches") and not counted(router)
