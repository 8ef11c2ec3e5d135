# SPDX-License-Identifier: GPL-2.0-only
"""Finds which object files of a module use each other's symbols, and checks the layering.

A call through a function pointer names no symbol, so a callback may go upward.
"""
import graphlib
import os
from collections import defaultdict
from pathlib import Path
from typing import Iterator, Sequence

from .host import host_run

# The layers, from the top down. Each names directories, or files in the top directory.
RXE_LAYERS = (("main.o", "netdev.o"), ("diag",), ("verbs",), ("transport",), ("transport/rc",),
              ("link", "link/udp"),
              ("memory", "queue", "wire", "counters.o", "device.o", "log.o", "pool.o", "reason.o",
               "refusal.o"))

Layers = Sequence[Sequence[str]]
# For each object file, the others that it uses, with the symbols.
Uses = dict[str, dict[str, list[str]]]


def objects_of(module: Path) -> list[Path]:
    """Read the list of object files that kbuild writes beside the module."""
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
    """Yield at most one cycle, because fixing it often removes the others."""
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1][::-1]
        yield "a circle: " + "; ".join(describe(graph, user, used)
                                       for user, used in zip(circle, circle[1:]))
