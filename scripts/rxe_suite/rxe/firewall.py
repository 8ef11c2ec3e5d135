# SPDX-License-Identifier: GPL-2.0-only
"""Which nftables chains stop RoCEv2."""
import json
from contextlib import suppress
from typing import Any, Iterator, Optional

from .devices import ROCE_PORT, output_of


def read_ruleset() -> Optional[list[dict[str, Any]]]:
    """None without nft, or without root."""
    listing = output_of("nft", "--json", "list", "ruleset")
    return None if listing is None else list(json.loads(listing)["nftables"])


def contains(wanted: Any, value: Any) -> bool:
    """Whether the right side of an nftables match covers a value."""
    if isinstance(wanted, list):
        return any(contains(item, value) for item in wanted)
    if isinstance(wanted, dict) and "set" in wanted:
        return contains(wanted["set"], value)
    if isinstance(wanted, dict) and "range" in wanted:
        with suppress(TypeError):
            return bool(wanted["range"][0] <= value <= wanted["range"][1])
    return bool(wanted == value)


class Firewall:
    """Follows a RoCEv2 packet through an nftables ruleset.

    A rule that names the port counts whatever else it asks. Any other counts only if it
    asks nothing but the protocol and the interface.
    """

    HOOKS = ("prerouting", "input", "output", "postrouting")

    def __init__(self, ruleset: list[dict[str, Any]], netdev: str) -> None:
        self.ruleset = ruleset
        self.netdev = netdev

    def objects(self, kind: str, **fields: Any) -> list[dict[str, Any]]:
        return [item[kind] for item in self.ruleset if kind in item and
                all(item[kind].get(name) == value for name, value in fields.items())]

    def packet_field(self, left: Any) -> Any:
        if left in ({"payload": {"protocol": protocol, "field": "dport"}}
                    for protocol in ("udp", "th")):
            return ROCE_PORT
        if left in ({"meta": {"key": "l4proto"}},
                    {"payload": {"protocol": "ip", "field": "protocol"}}):
            return "udp"
        if left in ({"meta": {"key": key}} for key in ("iif", "iifname", "oif", "oifname")):
            return self.netdev
        return None

    def applies(self, rule: dict[str, Any]) -> bool:
        names_port = asks_more = False
        for statement in rule["expr"]:
            match = statement.get("match")
            value = self.packet_field(match["left"]) if match else None
            if value is None or match["op"] not in ("==", "!="):
                asks_more |= bool(match) or "limit" in statement or \
                    statement.get("xt", {}).get("type") == "match"
                continue
            wanted = match["right"]
            if isinstance(wanted, str) and wanted.startswith("@"):
                wanted = [named.get("elem", []) for named in self.objects(
                    "set", family=rule["family"], table=rule["table"], name=wanted[1:])]
            if contains(wanted, value) != (match["op"] == "=="):
                return False
            names_port |= value == ROCE_PORT
        return names_port or not asks_more

    def verdict(self, family: str, table: str, chain: str) -> Optional[str]:
        for rule in self.objects("rule", family=family, table=table, chain=chain):
            if not rule["expr"] or not self.applies(rule):
                continue
            (action, detail), = rule["expr"][-1].items()
            if action == "xt":
                action = detail["name"].lower()
            if action in ("accept", "drop", "reject"):
                return str(action)
            if action in ("jump", "goto"):
                if result := self.verdict(family, table, detail["target"]):
                    return result
            if action in ("return", "goto"):
                break
        return None

    def blocking_chains(self) -> Iterator[tuple[str, str, str]]:
        for chain in self.objects("chain", type="filter"):
            where = chain["family"], chain["table"], chain["name"]
            if chain["family"] in ("ip", "ip6", "inet") and chain["hook"] in self.HOOKS and \
                    (self.verdict(*where) or chain["policy"]) != "accept":
                yield where
