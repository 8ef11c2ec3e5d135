# SPDX-License-Identifier: GPL-2.0-only
"""Which object file of a module uses which, by their symbols, and the rules for that.

A call through a function pointer names no symbol, so a callback may go upward.
"""
import graphlib
import os
from collections import defaultdict
from pathlib import Path
from typing import Iterator, Sequence

from .host import host_run

# From the top: the names of directories, and of files that are in none.
RXE_LAYERS = (("main.o", "netdev.o"), ("diag",), ("verbs",), ("transport",), ("transport/rc",),
              ("link", "link/udp"),
              ("memory", "queue", "wire", "counters.o", "device.o", "log.o", "pool.o", "reason.o",
               "refusal.o"))

Layers = Sequence[Sequence[str]]
# For each object file, the others that it uses, with the symbols.
Uses = dict[str, dict[str, list[str]]]


def objects_of(module: Path) -> list[Path]:
    """kbuild lists them beside the module."""
    return [Path(line) for line in module.with_suffix(".mod").read_text().splitlines()]


def uses(objects: Sequence[Path]) -> Uses:
    top = os.path.commonpath([path.parent for path in objects])
    names = [str(path.relative_to(top)) for path in objects]
    owners, wanted = {}, []
    for line in host_run("nm", "--extern-only", "--portability", "--print-file-name", *names,
                         cwd=Path(top)).splitlines():
        name, symbol, kind = line.replace(":", "", 1).split()[:3]
        if kind in "Uvw":
            wanted.append((name, symbol))
        else:
            owners[symbol] = name

    result: Uses = {name: defaultdict(list) for name in names}
    for name, symbol in wanted:
        if symbol in owners:
            result[name][owners[symbol]].append(symbol)
    return result


def describe(graph: Uses, user: str, used: str) -> str:
    return f"{user} uses {', '.join(graph[user][used])} of {used}"


def climbs(graph: Uses, layers: Layers) -> Iterator[str]:
    depths = {place: depth for depth, places in enumerate(layers) for place in places}
    depth = {name: depths.get(os.path.dirname(name) or name) for name in graph}
    for user, own in depth.items():
        if own is None:
            yield f"{user} is in no layer"
            continue
        for used in graph[user]:
            if (other := depth[used]) is not None and other < own:
                yield f"{describe(graph, user, used)}, in a higher layer"


def circles(graph: Uses) -> Iterator[str]:
    """One at most: mending it often mends the others."""
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1][::-1]
        yield "a circle: " + "; ".join(describe(graph, user, used)
                                       for user, used in zip(circle, circle[1:]))
