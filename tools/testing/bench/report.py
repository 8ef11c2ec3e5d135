# SPDX-License-Identifier: GPL-2.0-only
"""Turns figures into tables."""
import textwrap
from dataclasses import dataclass, field
from typing import Optional

from .cases import BOTTLENECK_MBIT, CASES, FRESH, INCAST_MBIT, TIME, Case
from .figures import (Figure, computed, cost, counted, dropped_share, gain, goodput, goodput_of,
                      growth, is_finished, jain_index, link_share, multiple, over_tcp, rate,
                      reported, seconds, share_of_base, share_of_rate, slowest_share, speedup,
                      tcp_share, time_over_tcp, total_rate, worst_goodput)
from .sample import Results
from .stalls import OUTCOMES

# The text of the tables' cells, by case and then by the column's heading.
Cells = dict[str, dict[str, str]]
# This column has its own table, which lists only the cases where it is not zero.
RESENT = "retransmitted"
TIME_RATIO = "time/TCP"


@dataclass(frozen=True)
class Table:
    title: str
    # A contender's cell shows the figures and then the counts, which are whole numbers.
    figures: tuple[Figure, ...] = ()
    counts: tuple[Figure, ...] = ()
    # These extra columns are computed for ours only. The keys are their headings.
    derived: dict[str, Figure] = field(default_factory=dict)


def costs(title: str) -> Table:
    return Table(f"Thousands of instructions per {title}", (cost,), derived={"ours/TCP": over_tcp})


TABLES = {
    "host": costs("message, with both ends on one device"),
    "wire": costs("message, over a veth pair"),
    "switch": costs("message, segmented and through a bridge"),
    "cards": costs("message, between two network cards"),
    "blocks": costs("block request"),
    "registration": Table("Thousands of instructions per 32 KiB at the RTRS API, "
                          "with SG_GAPS (ours) and with MEM_REG", (cost,)),
    "requests": Table("Thousands of requests a second / mean microseconds for each, by clients, "
                      "think time and signalling", (rate, reported("mean_us"))),
    "loss": Table("Percent of own lossless goodput, with 1% and 5% loss each way",
                  (share_of_base,)),
    "loss-beside-tcp": Table(
        f"Beside a TCP flow on a lossy {BOTTLENECK_MBIT} Mbit/s link: RDMA's Mbit/s / TCP's / "
        "TCP's in percent of its fair share", (goodput_of("rdma"), goodput_of("tcp"), tcp_share)),
    "reordering": Table("Percent of own in-order goodput, with 1% of packets early or late",
                        (share_of_base,)),
    "long-path": Table(f"Mbit/s of the worst of {FRESH} connections, over a round trip of 20 ms",
                       (worst_goodput,)),
    "lossy-path": Table(f"Mbit/s of the worst of {FRESH} connections, by loss each way, round trip "
                        "and load", (worst_goodput,)),
    "bottleneck": Table(f"Percent of a {BOTTLENECK_MBIT} Mbit/s link", (share_of_rate,)),
    "fairness": Table("The slowest flow, in percent of an equal share of that link",
                      (slowest_share,)),
    "incast": Table(f"32 flows through {INCAST_MBIT} Mbit/s: percent of the link / percent of "
                    "packets dropped / Jain's index", (link_share, dropped_share, jain_index)),
    "local-queue": Table("Messages lost / packets dropped in the sender's own queue / errors and "
                         "wrong data, by queue, service and QPs",
                         counts=tuple(map(reported, ("lost", "drops", "faults")))),
    "scale": Table("Thousands of instructions per 1 KiB write", (cost,),
                   derived={"growth, %": growth}),
    "disks": Table("Thousands of instructions per 4 KiB request, by the number of busy disks",
                   (cost,), derived={"ours/TCP": over_tcp, "growth, %": growth}),
    "cpus": Table("One flow for each of one and two emulated CPUs: thousands of messages a "
                  "second / multiple of one CPU's", (total_rate, speedup)),
    "deregistration": Table("Thousands of instructions to register and deregister a page", (cost,),
                            derived={"multiple": multiple}),
    "spinning": Table("Microseconds per 1 MiB READ, for a process that spins on its CQ", (cost,),
                      derived={"multiple": multiple}),
    "order": Table("Between lossless NICs, on two emulated CPUs: sequence NAKs / duplicates",
                   counts=(counted("rcvd_seq_err"), counted("duplicate_request"))),
    "stalls": Table("Runs of a mainline requester on a bad network, by responder: completed / "
                    "stalled / failed / wrong data / kernel crashed",
                    counts=tuple(map(reported, OUTCOMES))),
    "recovery": Table("Seconds for RTRS to leave a path, and to have it back", (seconds,)),
    "perftest-bw": Table("ib_write_bw on two emulated CPUs, Mbit/s", (goodput,),
                         derived={"gain": gain}),
    "perftest-lat": Table("ib_write_lat on two emulated CPUs, median microseconds", (cost,),
                          derived={"gain": gain}),
}

# The README's table shows these cases, under these labels.
HEADLINES = {
    "one host, 64 KiB RDMA WRITE": "write-64k-host",
    "one host, 64 B ping-pong": "ping-64-host",
    "one host, RNBD 4 KiB read": "rnbd-read-4k-host",
    "veth, 64 KiB RDMA WRITE": "write-64k",
    "veth, 64 B ping-pong": "ping-64",
    "veth, RNBD 4 KiB read": "rnbd-read-4k",
    "card, no offloads, 64 KiB RDMA WRITE": "write-64k-card",
    "card with TSO, 64 KiB RDMA WRITE": "write-64k-card-tso",
    "card, no offloads, RNBD 4 KiB read": "rnbd-read-4k-card",
}


def number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else \
        f"{value:.2f}"


def cell(table: Table, results: Results, case: Case, contender: str) -> str:
    values = [(function, computed(function, results, case, contender))
              for function in (*table.figures, *table.counts)]
    return " / ".join("-" if value is None else f"{value:.0f}" if function in table.counts else
                      number(value) for function, value in values) + \
        ("" if is_finished(results, case, contender) else "*")


def cells_of(results: Results, earlier: Optional[Results] = None) -> Cells:
    """Return the cells that the results change. A ratio takes a missing run from earlier."""
    earlier = earlier or {}
    known = {name: {**earlier.get(name, {}), **results.get(name, {})}
             for name in (*earlier, *results)}
    cells: Cells = {}
    for case in CASES:
        table, runs = TABLES[case.group], results.get(case.name, {})
        row = {contender: cell(table, known, case, contender)
               for contender in case.contenders if contender in runs}
        if TIME in runs:
            row[TIME_RATIO] = number(time_over_tcp(results, case, TIME))
        for heading, function in table.derived.items():
            value = computed(function, known, case, "ours")
            # A new run of the base case changes this ratio too.
            if "ours" in runs or value != computed(function, earlier, case, "ours"):
                row[heading] = "-" if value is None else number(value)
        if "ours" in runs and not (case.netem or case.shaper or case.by_wall_clock):
            if resent := [count for name, count in runs["ours"][0].counters.items()
                          if name.startswith("retrans")]:
                row[RESENT] = str(sum(resent))
        if row:
            cells[case.name] = row
    return cells


def columns(case: Case) -> list[str]:
    return [*case.contenders, *TABLES[case.group].derived, TIME_RATIO, RESENT]


def layout(rows: list[list[str]]) -> str:
    """Format a reStructuredText simple table, which also reads well on a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    rule = ["=" * width for width in widths]
    return "".join("  ".join([cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])])
                   .rstrip() + "\n" for cells in (rule, rows[0], rule, *rows[1:], rule))


def tables(cells: Cells) -> str:
    parts = []
    for group, table in TABLES.items():
        if cases := [case for case in CASES if case.group == group and case.name in cells]:
            contenders = dict.fromkeys(name for case in cases for name in case.contenders)
            headings = [name for name in (*contenders, *table.derived, TIME_RATIO)
                        if any(name in cells[case.name] for case in cases)]
            parts.append(f"{textwrap.fill(table.title, 90)}:\n\n" + layout([
                ["case", *headings],
                *([case.name, *(cells[case.name].get(name, "") for name in headings)]
                  for case in cases)]))
    if any("*" in part for part in parts):
        parts.append("A star marks a run that was stopped at its time limit, with messages "
                     "still in flight.\n")
    if resent := [[name, row[RESENT]] for name, row in cells.items()
                  if row.get(RESENT, "0") != "0"]:
        parts.append("The only cases in which ours retransmitted packets on a clean link:\n\n" +
                     layout([["case", RESENT], *resent]))
    return "\n".join(parts)


def headlines(cells: Cells) -> str:
    cases = {case.name: case for case in CASES}
    ratios = [heading for heading in ("ours/TCP", TIME_RATIO)
              if any(heading in cells.get(name, {}) for name in HEADLINES.values())]
    return layout([["", "ours", "mainline", "TCP", *ratios],
                   *([label, *(cells.get(name, {}).get(heading, "")
                               for heading in (*cases[name].contenders[:3], *ratios))]
                     for label, name in HEADLINES.items())])
