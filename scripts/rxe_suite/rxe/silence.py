# SPDX-License-Identifier: GPL-2.0-only
"""Looks for the cause in the host and the network when the driver reports only "no answer"."""
import ipaddress
from contextlib import suppress
from functools import cache
from typing import Iterator, Optional

from ..errors import Error
from . import firewall, netns, probe, reports, subnets, switch
from .addresses import all_addresses
from .devices import ROCE_PORT
from .reports import Record
from .rulesets import read_tables

# Each probe takes seconds.
MAX_PROBED = 4
# A bad ICRC within this many seconds is reported as a possible cause.
ICRC_MEMORY = 600
SILENT = ("no_answer", "no_neighbour", "firewall")

Cause = Optional[tuple[str, str]]


def bad_icrc(device: Record) -> Optional[str]:
    if device.get("bad_icrc_age_s", ICRC_MEMORY) >= ICRC_MEMORY:
        return None
    return (f"a packet with a wrong ICRC came {device['bad_icrc_age_s']} s ago (drop_bad_icrc): "
            "NAT on the way rewrites the headers, which RoCE cannot survive, or packets arrive "
            "damaged")


class Silence:
    def __init__(self) -> None:
        self.devices = {known["device"]: known for known in reports.records("devices")}
        self.probes_left = MAX_PROBED
        self.explain = cache(self._explain)
        self._tables = cache(lambda net: read_tables()[0])

    def remarks(self) -> Iterator[tuple[str, str]]:
        """Yield (device, problem) for problems that can break a connection before it has a QP."""
        addresses, ours = all_addresses(), netns.OURS.stat().st_ino
        netdevs = [each["netdev"] for each in self.devices.values() if each["net"] == ours]
        for name, device in self.devices.items():
            if text := bad_icrc(device):
                yield name, text
            if device["net"] == ours and \
                    (lack := subnets.shortfall(device["netdev"], addresses, netdevs)):
                yield name, f"{lack.sentence}; run: {lack.command}"

    def _explain(self, device: str, peer_device: str, peer: str, mtu: int) -> Cause:
        """Return a cause and an explanation, or None.

        Namespaces that are gone, or that the user may not enter, are skipped.
        """
        ends = [self.devices[name] for name in (device, peer_device) if name in self.devices]
        for end in ends:
            with suppress(Error, PermissionError), netns.entered(end["net"]):
                if cause := self.blocking_chain(end, peer, end["device"] == device):
                    return cause
        if device not in self.devices:
            return None
        with suppress(Error, PermissionError), netns.entered(ends[0]["net"]):
            return self.check_path(ends[0], peer, mtu)
        return None

    def blocking_chain(self, device: Record, peer: str, is_sender: bool) -> Cause:
        ip = ipaddress.ip_address(peer)
        for own in all_addresses():
            if own.netdev == device["netdev"] and own.ip.version == ip.version:
                flow = firewall.Flow(own.netdev, own.ip,
                                     ipaddress.ip_network(ip) if is_sender else own.network)
                for found in firewall.obstacles(self._tables(device["net"]), flow):
                    if found.certain:
                        return "firewall", (f"the firewall's chain {found.chain}, at "
                                            f"{device['device']}, stops UDP port {ROCE_PORT}")
                break
        return None

    def check_path(self, device: Record, peer: str, mtu: int) -> Cause:
        netdev, addresses = device["netdev"], all_addresses()
        if switch.separates(device["device"], peer):
            return "injected", '"rxe fault partition" has cut the two nodes apart'
        owners = [each.netdev for each in addresses if str(each.ip) == peer]
        others = [each for each in owners or subnets.siblings(netdev, addresses) if each != netdev]
        wanted = {**subnets.ARP, **(subnets.LOCAL if owners else {})}
        unset = subnets.unset([netdev, *others], wanted) if others and "." in peer else []
        cause = None
        if not owners and self.probes_left:
            self.probes_left -= 1
            cause = probe.obstacle(probe.scoped(peer, netdev), mtu)
        if not cause and unset:
            return "sysctl", (f"{netdev} and {others[0]} are in one network namespace, and so need "
                              f"{subnets.names(unset)}; run: {subnets.command(unset)}")
        if not cause and (text := bad_icrc(device)):
            return "bad_icrc", text
        return cause
