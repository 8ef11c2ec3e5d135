# SPDX-License-Identifier: GPL-2.0-only
"""Checks the sysctls that are needed when two netdevs share a subnet."""
import shlex
from pathlib import Path
from typing import Iterable, NamedTuple, Optional

from ..system import number, read
from .addresses import Address
from .devices import NETDEVS

CONF = Path("/proc/sys/net/ipv4/conf")
IFF_UP = 1
# By default, both netdevs answer ARP for both addresses, and may use either one in their requests.
ARP = {"arp_ignore": 1, "arp_announce": 2}
# By default a packet from one of the host's own addresses is dropped.
LOCAL = {"accept_local": 1}


def is_up(netdev: str) -> bool:
    return bool(int(read(NETDEVS / netdev / "flags") or "0", 16) & IFF_UP)


def siblings(netdev: str, addresses: list[Address]) -> list[str]:
    """The other netdevs that have an IPv4 address in a subnet of this one, in the same VRF."""
    own = [each.network for each in addresses if each.netdev == netdev and each.ip.version == 4]
    return sorted({each.netdev for each in addresses
                   if each.netdev not in (netdev, "lo") and any(each.ip in net for net in own) and
                   is_up(each.netdev) and read(NETDEVS / each.netdev / "master/ifindex") ==
                   read(NETDEVS / netdev / "master/ifindex")})


def unset(netdevs: Iterable[str], wanted: dict[str, int]) -> list[tuple[str, str, int]]:
    """Return the settings that are missing.

    The kernel uses the larger of a netdev's own value and the value for "all".
    """
    return [(netdev, name, value) for netdev in netdevs for name, value in wanted.items()
            if max(number(CONF / where / name) for where in ("all", netdev)) < value]


def names(settings: list[tuple[str, str, int]]) -> str:
    return ", ".join(dict.fromkeys(f"{name}={value}" for _, name, value in settings))


def command(settings: list[tuple[str, str, int]]) -> str:
    return shlex.join(["sysctl", "-w", *(f"net/ipv4/conf/{netdev}/{name}={value}"
                                         for netdev, name, value in settings)])


class Shortfall(NamedTuple):
    sentence: str
    command: str
    hits_every_peer: bool


def shortfall(netdev: str, addresses: list[Address], with_device: list[str]) -> Optional[Shortfall]:
    others = siblings(netdev, addresses)
    twins = [name for name in others if name in with_device]
    arp = unset([netdev, *others], ARP) if others else []
    local = unset([netdev, *twins], LOCAL) if twins else []
    effects = [f"without {names(settings)} {effect}" for settings, effect in (
        (arp, "either netdev gets the other's packets"),
        (local, "their devices cannot reach each other")) if settings]
    return Shortfall(f"{netdev} shares a subnet with {', '.join(others)}: {', and '.join(effects)}",
                     command(arp + local), bool(arp)) if effects else None
