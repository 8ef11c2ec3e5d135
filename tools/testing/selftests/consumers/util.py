# SPDX-License-Identifier: GPL-2.0-only
"""A wire for clients that cannot be told their source address."""
from harness.guest import Guest
from harness.topology import Net


def client_wire(guest: Guest) -> Net:
    """What is sent to end a from no particular address leaves from end b."""
    net = guest.wire()
    guest.run(f"ip rule add pref 40 iif lo to {net.a.ip} lookup 40; "
              f"ip route add {net.a.ip} dev {net.b.netdev} src {net.b.ip} table 40")
    return net
