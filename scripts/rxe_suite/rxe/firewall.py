# SPDX-License-Identifier: GPL-2.0-only
"""Simulates a RoCEv2 packet's path through firewall chains, with three-valued logic."""
import ipaddress
import shlex
from dataclasses import dataclass, field
from typing import Iterator, Optional, Union

from .addresses import IP, Network
from .devices import ROCE_PORT

INCOMING_HOOKS = ("prerouting", "input")
OUTGOING_HOOKS = ("output", "postrouting")

# A name, which may end in "*", or the first and the last of a range of ports or addresses.
Value = Union[str, tuple[int, int]]


@dataclass(frozen=True)
class Match:
    """One condition of a rule.

    field is None if the result cannot be predicted, as for a rate limit.
    """
    field: Optional[str]
    values: tuple[Value, ...] = ()
    negated: bool = False


@dataclass(frozen=True)
class Rule:
    """The action is accept, drop, return, jump, goto or unknown."""
    matches: tuple[Match, ...]
    action: str
    target: str = ""


@dataclass
class Chain:
    rules: list[Rule] = field(default_factory=list)
    hook: str = ""
    policy: str = "accept"


@dataclass
class Table:
    """A firewall table. tool is nft, or the variant of iptables that owns the table."""
    tool: str
    family: str
    name: str
    chains: dict[str, Chain] = field(default_factory=dict)


@dataclass(frozen=True)
class Flow:
    netdev: str
    local: IP
    peers: Network

    @property
    def with_anybody(self) -> "Flow":
        return Flow(self.netdev, self.local, self.peers.supernet(new_prefix=0))


def span(text: str) -> tuple[int, int]:
    network = ipaddress.ip_network(text, strict=False)
    return int(network[0]), int(network[-1])


def covers(wanted: Value, value: Value) -> Optional[bool]:
    """Return whether wanted matches value, or None if it matches only part of a range."""
    if isinstance(wanted, str) and isinstance(value, str):
        return wanted == value or (wanted.endswith("*") and value.startswith(wanted[:-1]))
    if isinstance(wanted, str) or isinstance(value, str):
        return None
    if wanted[0] <= value[0] and value[1] <= wanted[1]:
        return True
    return False if wanted[1] < value[0] or value[1] < wanted[0] else None


class Walk:
    """Explores the paths that a flow's packets can take through one table, in one direction."""

    def __init__(self, table: Table, flow: Flow, incoming: bool) -> None:
        local, peers = span(str(flow.local)), span(str(flow.peers))
        self.table = table
        self.known: dict[str, set[str]] = {}
        # Both ends send to port 4791 from other ports, so conntrack never sees a reply.
        self.packet: dict[str, Value] = {
            "family": f"ipv{flow.local.version}", "protocol": "udp", "state": "new",
            "dport": (ROCE_PORT, ROCE_PORT), "sport": (49152, 65535),
            "iif": flow.netdev if incoming else "", "oif": "" if incoming else flow.netdev,
            "saddr": peers if incoming else local, "daddr": local if incoming else peers}

    def holds(self, match: Match) -> Optional[bool]:
        if not match.field:
            return None
        answers = {covers(wanted, self.packet[match.field]) for wanted in match.values}
        return None if True not in answers and None in answers else \
            (True in answers) != match.negated

    def ends(self, chain: str) -> set[str]:
        """Return the chain's possible outcomes: accept, drop and return.

        The recursion ends, because the kernel rejects loops of jumps.
        """
        if chain not in self.known:
            self.known[chain] = self.follow(self.table.chains[chain].rules)
        return self.known[chain]

    def follow(self, rules: list[Rule]) -> set[str]:
        ends: set[str] = set()
        for rule in rules:
            answers = set(map(self.holds, rule.matches))
            if False in answers:
                continue
            reached = self.ends(rule.target) if rule.target else \
                {"accept", "drop"} if rule.action == "unknown" else {rule.action}
            comes_back = rule.action == "jump" and "return" in reached
            ends |= reached - {"return"} if comes_back else reached
            if None not in answers and not comes_back:
                return ends
        return ends | {"return"}


@dataclass(frozen=True)
class Obstacle:
    """A chain that blocks the flow or, if certain is False, may block it."""
    chain: str
    certain: bool
    fix: str


def allow_command(table: Table, chain: str, flow: Flow, incoming: bool) -> str:
    """Return the command that lets the flow's peers through, and nobody else."""
    peers = str(flow.peers) if flow.peers.prefixlen else "PEER"
    if table.tool == "nft":
        return shlex.join(["nft", "insert", "rule", table.family, table.name, chain,
                           "ip" if flow.local.version == 4 else "ip6",
                           "saddr" if incoming else "daddr", peers,
                           "udp", "dport", str(ROCE_PORT), "accept"])
    return shlex.join([table.tool, "-t", table.name, "-I", chain, "-s" if incoming else "-d", peers,
                       "-p", "udp", "--dport", str(ROCE_PORT), "-j", "ACCEPT"])


def obstacles(tables: list[Table], flow: Flow) -> Iterator[Obstacle]:
    for table in tables:
        if table.family not in ("inet", "ip" if flow.local.version == 4 else "ip6"):
            continue
        for name, chain in table.chains.items():
            incoming = chain.hook in INCOMING_HOOKS
            if not incoming and chain.hook not in OUTGOING_HOOKS:
                continue
            ends = {chain.policy if end == "return" else end
                    for end in Walk(table, flow, incoming).ends(name)}
            if "drop" not in ends:
                continue
            # The subnet is only a guess. The real peers may be other hosts that a rule accepts.
            admits_others = flow.peers.num_addresses > 1 and \
                "accept" in Walk(table, flow.with_anybody, incoming).ends(name)
            owner = table.family if table.tool == "nft" else table.tool
            yield Obstacle(f"{owner} {table.name} {name}", ends == {"drop"} and not admits_others,
                           allow_command(table, name, flow, incoming))
