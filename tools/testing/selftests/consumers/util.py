# SPDX-License-Identifier: GPL-2.0-only
"""What some clients need in order to run."""
from pathlib import Path

from harness.guest import Guest
from harness.host import host_run
from harness.topology import Net


def client_wire(guest: Guest) -> Net:
    """What is sent to end a from no particular address leaves from end b."""
    net = guest.wire()
    guest.run(f"ip rule add pref 40 iif lo to {net.a.ip} lookup 40; "
              f"ip route add {net.a.ip} dev {net.b.netdev} src {net.b.ip} table 40")
    return net


def compile_extra(guest: Guest, name: str, *options: str) -> Path:
    """Build extra/NAME.c where the guest sees it."""
    host_run("cc", "-O2", "-Wall", "-Werror", "-D_GNU_SOURCE", "-o", guest.share / name,
             Path(__file__).parent / f"extra/{name}.c", *options)
    return guest.share / name
