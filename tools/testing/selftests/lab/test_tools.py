# SPDX-License-Identifier: GPL-2.0-only
"""Unmodified verbs tools."""
import pytest

from .stock_tools import perftest, pingpong, rping


@pytest.mark.parametrize("topology", ["wire", "switch"])
def test_pingpongs(guest, topology):
    """RC, UC, UD and SRQ ping-pong and rping, in IPv4 and IPv6."""
    net = getattr(guest, topology)()
    for ipv6 in (False, True):
        pingpong(net.a, net.b, "rc", ipv6=ipv6)
        pingpong(net.a, net.b, "uc", ipv6=ipv6)
        pingpong(net.a, net.b, "ud", "-s", 1000, ipv6=ipv6)
        pingpong(net.a, net.b, "srq", "-q", 4, ipv6=ipv6)
        rping(net.a, net.b, ipv6=ipv6)


@pytest.mark.machine(parallel=True)
@pytest.mark.parametrize("operation", ["send", "write", "read"])
def test_perftests(guest, operation):
    """Bandwidth and latency, connected by hand and by rdma_cm."""
    net = guest.wire()
    for rdma_cm in (False, True):
        perftest(net.a, net.b, f"ib_{operation}_bw", rdma_cm=rdma_cm)
        perftest(net.a, net.b, f"ib_{operation}_lat", rdma_cm=rdma_cm, size=64)
