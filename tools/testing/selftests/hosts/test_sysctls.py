# SPDX-License-Identifier: GPL-2.0-only
"""Tests see the sysctls that users' hosts have."""
import pytest

from harness.guest import Guest

DEBIAN = {"ipv4/conf/{}/accept_local": 0, "ipv4/conf/{}/arp_ignore": 0,
          "ipv6/conf/{}/keep_addr_on_down": 0, "ipv6/conf/{}/router_solicitations": -1}


@pytest.mark.provider(None)
def test_are_the_distributions(guest: Guest) -> None:
    """A topology changes those of its own netdevs, and no others."""
    net = guest.wire(rdma=False)
    for name, value in DEBIAN.items():
        found = [int(guest.read(f"/proc/sys/net/{name.format(scope)}"))
                 for scope in ("all", "default", net.a.netdev)]
        assert found[0] == found[1] == value != found[2], (name, found)
    assert guest.read("/proc/sys/net/ipv6/conf/default/accept_dad") == "1\n"
