# SPDX-License-Identifier: GPL-2.0-only
"""The switch of a cluster, and its faults: partitions and slow links.

The switch is a bridge in its own namespace, so the host's firewall does not affect it. A partition
moves nodes to another bridge there, so they keep their carrier but get no answers.
"""
import argparse
import itertools
import json
from dataclasses import asdict, dataclass, replace
from typing import Iterable, Iterator

from ..errors import Error
from ..system import locked
from . import child, netns, nodes
from .reports import Record, parse
from .result import Result, lines

SWITCH = "rxe-switch"
# netem must be able to queue all packets in flight, and tbf a whole batch.
DELAY_PACKETS = 100000
MIN_QUEUE_BYTES = 128 << 10
MIN_BURST_BYTES = 10000


@dataclass(frozen=True)
class Link:
    bridge: str = SWITCH
    ms: int = 0
    rate: int = 0


def links() -> dict[str, Link]:
    """Return each node's link. Its delay and rate are stored in the alias of its switch port."""
    ports = {port["ifname"]: port for port in json.loads(
        netns.tool(SWITCH, "ip", "-json", "link"))} if nodes.existing() else {}
    return {node: Link(ports[node]["master"], **parse(ports[node].get("ifalias", "")))
            for node in nodes.existing() if "master" in ports.get(node, {})}


def separates(device: str, peer: str) -> bool:
    by_address = {address: node for node, address in nodes.existing().items()}
    if device not in by_address.values() or peer not in by_address:
        return False
    state = links()
    return state.get(device, Link()).bridge != state.get(by_address[peer], Link()).bridge


def qdiscs(netdev: str, link: Link) -> Iterator[str]:
    """Yield the tc commands for a link.

    They remove the old qdisc first, because replacing it with one of the same kind would keep its
    settings.
    """
    yield f"qdisc replace dev {netdev} root pfifo"
    yield f"qdisc delete dev {netdev} root"
    if link.ms:
        yield f"qdisc add dev {netdev} root handle 1: netem delay {link.ms}ms limit {DELAY_PACKETS}"
    if link.rate:
        # Allow a burst of 10 ms of data, and a queue of 50 ms.
        yield (f"qdisc add dev {netdev} {'parent 1:' if link.ms else 'root'} tbf rate {link.rate} "
               f"burst {max(link.rate // 800, MIN_BURST_BYTES)} "
               f"limit {max(link.rate // 160, MIN_QUEUE_BYTES)}")


def change(old: dict[str, Link], new: dict[str, Link]) -> None:
    before, after = ({SWITCH, *(link.bridge for link in state.values())} for state in (old, new))
    commands = [f"link add {name} up type bridge mcast_snooping 0" for name in after - before]
    for node, link in new.items():
        if (link.ms, link.rate) != (old[node].ms, old[node].rate):
            for namespace in (node, SWITCH):
                netns.batch(namespace, "tc", qdiscs(node, link))
        if link != old[node]:
            commands.append(f'link set {node} master {link.bridge} '
                            f'alias "ms={link.ms} rate={link.rate}"')
    netns.batch(SWITCH, "ip", commands + [f"link delete {name}" for name in before - after])


def update(changes: dict[str, Record]) -> dict[str, Record]:
    """Apply changes to links, and return the changes that undo them.

    A bridge of None means a new bridge.
    """
    with locked("rxe-up"):
        old = links()
        used = {link.bridge for link in old.values()}
        unused = next(name for number in itertools.count(1)
                      if (name := f"partition{number}") not in used)
        changes = {node: {name: unused if value is None else value for name, value in own.items()}
                   for node, own in changes.items() if node in old}
        if changes:
            change(old, {node: replace(link, **changes.get(node, {}))
                         for node, link in old.items()})
    return {node: {name: getattr(old[node], name) for name in own} for node, own in changes.items()}


def faults() -> list[Record]:
    state = links() if (netns.NAMED / SWITCH).exists() else {}
    groups: dict[str, list[str]] = {}
    for node, link in state.items():
        groups.setdefault(link.bridge, []).append(node)
    return [*({"fault": "partition", "nodes": group} for bridge, group in groups.items()
              if bridge != SWITCH and len(groups) > 1),
            *({"fault": "shape", "nodes": [node], "ms": link.ms, "rate": link.rate}
              for node, link in state.items() if link.ms or link.rate)]


def describe(fault: Record) -> str:
    settings = [f"ms={fault['ms']}"] if fault.get("ms") else []
    settings += [f"rate={fault['rate'] / 1e6:g}mbit"] if fault.get("rate") else []
    return " ".join([fault["fault"], *fault["nodes"], *settings])


def listing() -> Result:
    found = faults()
    return Result({"links": found}, lines(map(describe, found)) or "every link is healthy")


def inject(args: argparse.Namespace, changes: dict[str, Record]) -> Result:
    undo = update(changes)
    if not args.command:
        return listing()
    try:
        during = listing()
        status = child.wait(child.start(args.command))
    finally:
        update(undo)
    return Result({**during.data, "status": status},
                  lines(f"rxe fault: {line}" for line in during.text.split("\n")), status)


def partition(args: argparse.Namespace) -> Result:
    chosen = set(map(nodes.find, args.nodes))
    if chosen == set(nodes.existing()):
        raise Error("that leaves no node on the other side", "name only those of one side")
    return inject(args, {node: {"bridge": None} for node in chosen})


def shape(args: argparse.Namespace) -> Result:
    given = {name: getattr(args, name) for name in ("ms", "rate") if getattr(args, name)}
    return inject(args, dict.fromkeys(map(nodes.find, args.nodes), given))


def restore(chosen: Iterable[str]) -> None:
    update(dict.fromkeys(chosen, asdict(Link())))


def heal(args: argparse.Namespace) -> Result:
    restore(map(nodes.find, args.nodes or nodes.required()))
    return listing()
