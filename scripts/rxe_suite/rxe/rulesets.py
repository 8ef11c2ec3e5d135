# SPDX-License-Identifier: GPL-2.0-only
"""Parses the rules of nftables, iptables-nft and iptables-legacy into a common form."""
import json
import re
import shlex
from pathlib import Path
from typing import Any, Iterator, Optional

from ..system import read
from .devices import output_of
from .firewall import Chain, Match, Rule, Table, Value, span

UNKNOWN = Match(None)
IPTABLES = {"ip": "iptables", "ip6": "ip6tables"}
VERDICTS = {"accept": "accept", "drop": "drop", "reject": "drop", "return": "return",
            "queue": "unknown", "nfqueue": "unknown"}
NFT_KEYS = {"l4proto": "protocol", "nfproto": "family", "iif": "iif", "iifname": "iif",
            "oif": "oif", "oifname": "oif"}
NFT_FIELDS = {"dport": "dport", "sport": "sport", "saddr": "saddr", "daddr": "daddr",
              "protocol": "protocol", "nexthdr": "protocol"}
NFT_CONDITIONS = {"limit", "quota", "meter", "ct count"}
IPTABLES_OPTIONS = {"-p": "protocol", "-s": "saddr", "-d": "daddr", "-i": "iif", "-o": "oif",
                    "--dport": "dport", "--dports": "dport", "--sport": "sport",
                    "--sports": "sport", "--ctstate": "state", "--state": "state"}
# These modules restrict nothing by themselves. Only their options do.
IPTABLES_MODULES = ("udp", "tcp", "multiport", "conntrack", "state", "comment")


def values_of(field: str, text: str) -> Value:
    if field in ("saddr", "daddr"):
        return span(text)
    if field in ("dport", "sport"):
        first, _, last = text.partition(":")
        return int(first), int(last or first)
    if field == "protocol":
        return {"17": "udp", "all": "*"}.get(text, text)
    return text.lower() if field == "state" else text


class Nft:
    def __init__(self, objects: list[dict[str, Any]]) -> None:
        self.tables: dict[tuple[str, str], Table] = {}
        self.sets: dict[tuple[str, str, str], Any] = {}
        # Tables with iptables-nft extensions, for which nft shows the names but not the arguments.
        self.opaque: set[tuple[str, str]] = set()
        self.where = ("", "")
        for kind in ("table", "set", "map", "chain", "rule"):
            for each in objects:
                if kind in each:
                    self.add(kind, each[kind])

    def add(self, kind: str, item: dict[str, Any]) -> None:
        self.where = item["family"], item.get("table") or item["name"]
        if kind == "table":
            self.tables[self.where] = Table("nft", *self.where)
        elif kind == "chain":
            self.tables[self.where].chains[item["name"]] = Chain(
                [], item["hook"] if item.get("type") == "filter" else "",
                item.get("policy", "accept"))
        elif kind == "rule":
            self.tables[self.where].chains[item["chain"]].rules += self.rules(item["expr"])
        else:
            self.sets[(*self.where, item["name"])] = item.get("elem", [])

    def members(self, right: Any) -> list[Any]:
        if isinstance(right, str) and right.startswith("@"):
            right = self.sets.get((*self.where, right[1:]), [])
        if isinstance(right, dict) and "set" in right:
            right = right["set"]
        return right if isinstance(right, list) else [right]

    def values(self, field: str, right: Any) -> Iterator[Value]:
        for each in self.members(right):
            if not isinstance(each, dict):
                yield values_of(field, str(each))
            elif "elem" in each:
                yield from self.values(field, each["elem"]["val"])
            elif "prefix" in each:
                yield span("{addr}/{len}".format(**each["prefix"]))
            else:
                first, last = (values_of(field, str(end)) for end in each["range"])
                yield int(first[0]), int(last[1])

    def matches(self, left: Any, op: str, right: Any) -> Iterator[Match]:
        field = None
        if "meta" in left:
            field = NFT_KEYS.get(left["meta"]["key"])
        elif left == {"ct": {"key": "state"}}:
            field = "state"
        elif "payload" in left:
            header = left["payload"].get("protocol")
            if header in ("ip", "ip6"):
                yield Match("family", ("ipv4" if header == "ip" else "ipv6",))
            elif header not in (None, "th", "ether", "vlan"):
                yield Match("protocol", (header,))
            if header not in ("ether", "vlan"):
                field = NFT_FIELDS.get(left["payload"].get("field"))
        try:
            yield Match(field, tuple(self.values(field, right)), op == "!=") \
                if field and op in ("==", "!=", "in") else UNKNOWN
        except (ValueError, LookupError):
            yield UNKNOWN

    def rules(self, statements: list[Any], matches: tuple[Match, ...] = ()) -> Iterator[Rule]:
        """A verdict map becomes one rule for each of its entries."""
        for statement in statements:
            (kind, detail), = statement.items()
            if kind == "xt":
                self.opaque.add(self.where)
                is_target = detail and detail["type"] == "target"
                kind = detail["name"].lower() if is_target else "limit"
            if kind == "match":
                matches += tuple(self.matches(detail["left"], detail["op"], detail["right"]))
            elif kind in NFT_CONDITIONS:
                matches += (UNKNOWN,)
            elif kind == "vmap":
                for key, verdict in self.members(detail["data"]):
                    yield from self.rules([verdict],
                                          (*matches, *self.matches(detail["key"], "==", key)))
            elif kind in ("jump", "goto"):
                yield Rule(matches, kind, detail["target"])
            elif kind in VERDICTS:
                yield Rule(matches, VERDICTS[kind])


def iptables_rule(table: Table, words: list[str]) -> Iterator[Rule]:
    matches: list[Match] = []
    negated, rest = False, iter(words)
    for word in rest:
        if word in ("-j", "-g"):
            target = next(rest)
            if target in table.chains:
                yield Rule(tuple(matches), "jump" if word == "-j" else "goto", target)
            elif target.lower() in VERDICTS:
                yield Rule(tuple(matches), VERDICTS[target.lower()])
            return
        if field := IPTABLES_OPTIONS.get(word):
            texts = re.sub(r"\+$", "*", next(rest)).split(",")
            try:
                matches.append(Match(field, tuple(values_of(field, text) for text in texts),
                                     negated))
            except ValueError:
                matches.append(UNKNOWN)
        elif word == "--comment":
            next(rest)
        elif word != "!" and not (word == "-m" and next(rest) in IPTABLES_MODULES):
            matches.append(UNKNOWN)
        negated = word == "!"


def iptables_tables(tool: str, family: str) -> Optional[list[Table]]:
    if (listing := output_of(f"{tool}-save")) is None:
        return None
    tables: list[Table] = []
    for line in listing.splitlines():
        if line.startswith("*"):
            tables.append(Table(tool, family, line[1:]))
        elif line.startswith(":"):
            name, policy, *_ = line[1:].split()
            hook = name.lower() if policy != "-" and tables[-1].name != "nat" else ""
            tables[-1].chains[name] = Chain([], hook, policy.lower())
        elif line.startswith("-A "):
            _, name, *words = shlex.split(line)
            tables[-1].chains[name].rules += iptables_rule(tables[-1], words)
    return tables


def read_tables() -> tuple[list[Table], list[str]]:
    """Return this namespace's tables, and the missing tools that are needed to read the rest."""
    listing = output_of("nft", "--json", "list", "ruleset")
    nft = Nft(json.loads(listing)["nftables"] if listing else [])
    tables, lacking = dict(nft.tables), [] if listing else ["nft"]
    legacy: list[Table] = []
    for family, tool in IPTABLES.items():
        if not listing or any(where[0] == family for where in nft.opaque):
            for table in iptables_tables(f"{tool}-nft", family) or []:
                tables[family, table.name] = table
        if read(Path(f"/proc/self/net/{family}_tables_names")):
            if (found := iptables_tables(f"{tool}-legacy", family)) is None:
                lacking.append(f"{tool}-legacy-save")
            legacy += found or []
    return [*tables.values(), *legacy], lacking
