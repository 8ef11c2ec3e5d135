# SPDX-License-Identifier: GPL-2.0-only
"""Turns figures into tables, with a verdict on each goal."""
import operator
import textwrap
from dataclasses import dataclass
from functools import partial
from typing import Callable, Optional, Union

from .cases import BOTTLENECK_MBIT, CASES, INCAST_MBIT, Case
from .figures import (Figure, computed, cost, counted, dropped_share, gain, goodput, goodput_of,
                      growth, is_finished, jain_index, link_share, multiple, rate, reported,
                      seconds, share_of_base, share_of_rate, slowest_share, tcp_share, yardstick)
from .sample import Results
from .stalls import OUTCOMES

MAINLINE = "mainline"


@dataclass(frozen=True)
class Table:
    title: str
    cell: Figure
    # What a case's goal is compared with.
    score: Optional[Figure] = None
    score_name: str = ""
    unit: str = "%"
    at_most: bool = False


@dataclass(frozen=True)
class Measure:
    name: str
    figure: Figure
    # Ours must stand in this relation to the goal, which is a number or mainline's figure.
    meets: Optional[Callable[[float, float], bool]] = None
    goal: Union[float, str] = MAINLINE
    is_count: bool = False


@dataclass(frozen=True)
class Panel:
    """A table with several figures in each cell, and the same goals for every case."""
    title: str
    measures: tuple[Measure, ...]


TABLES: dict[str, Union[Table, Panel]] = {
    "messages": Table("Thousands of instructions per message", cost, gain, "gain", "x"),
    "blocks": Table("Thousands of instructions per block request", cost, gain, "gain", "x"),
    "registration": Table("Thousands of instructions per 32 KiB at the RTRS API, "
                          "with SG_GAPS (ours) and with MEM_REG", cost),
    "requests": Panel(
        "Thousands of requests a second / mean microseconds for each, by clients, think time and "
        "signalling. The goal is mainline's figures",
        (Measure("rate", rate, operator.ge), Measure("latency", reported("mean_us"), operator.le))),
    "loss": Table("Percent of own lossless goodput, with 1% and 5% loss each way", share_of_base,
                  share_of_base),
    "loss-beside-tcp": Panel(
        f"Beside a TCP flow on a lossy {BOTTLENECK_MBIT} Mbit/s link: RDMA's Mbit/s / TCP's / "
        "TCP's in percent of its due, for which the goal is 50",
        (Measure("RDMA", goodput_of("rdma")), Measure("TCP", goodput_of("tcp")),
         Measure("share", tcp_share, operator.ge, 50))),
    "reordering": Table("Percent of own in-order goodput, with 1% of packets early or late",
                        share_of_base, share_of_base),
    "long-path": Table("Mbit/s over a round trip of 20 ms", goodput, goodput, unit=" Mbit/s"),
    "bottleneck": Table(f"Percent of a {BOTTLENECK_MBIT} Mbit/s link", share_of_rate,
                        share_of_rate),
    "fairness": Table("The slowest flow, in percent of an equal share of that link",
                      slowest_share, slowest_share),
    "incast": Panel(
        f"32 flows through {INCAST_MBIT} Mbit/s: percent of the link / percent of packets dropped "
        "/ Jain's index. The goals are 85, under 5, and 0.9",
        (Measure("link", link_share, operator.ge, 85),
         Measure("drops", dropped_share, operator.lt, 5),
         Measure("fairness", jain_index, operator.ge, 0.9))),
    "local-queue": Panel(
        "Messages lost / packets dropped in the sender's own queue / errors and wrong data, by "
        "queue, service and QPs. The goal is none",
        (Measure("messages", reported("lost"), operator.eq, 0, is_count=True),
         Measure("packets", reported("drops"), operator.eq, 0, is_count=True),
         Measure("faults", reported("faults"), operator.eq, 0, is_count=True))),
    "scale": Table("Thousands of instructions per 1 KiB write", cost, growth, "growth",
                   at_most=True),
    "deregistration": Table("Thousands of instructions to register and deregister a page", cost,
                            multiple, "multiple", "x", at_most=True),
    "spinning": Table("Microseconds per 1 MiB READ, for a process that spins on its CQ", cost,
                      multiple, "multiple", "x", at_most=True),
    "card": Panel(
        "Between lossless NICs, on two emulated CPUs: microseconds per message / sequence NAKs / "
        "duplicates. The goal is no NAK and no duplicate",
        (Measure("time", cost),
         Measure("NAKs", counted("rcvd_seq_err"), operator.eq, 0, is_count=True),
         Measure("duplicates", counted("duplicate_request"), operator.eq, 0, is_count=True))),
    "stalls": Panel(
        "Runs of a mainline requester on a bad network, by responder: completed / stalled / failed "
        "/ wrong data / kernel crashed. The goal is no more stalls than with mainline's",
        tuple(Measure(name, reported(name), operator.le if name == "stalled" else None,
                      is_count=True) for name in OUTCOMES)),
    "recovery": Table("Seconds for RTRS to leave a path, and to have it back", seconds, seconds,
                      unit=" s", at_most=True),
    "perftest-bw": Table("ib_write_bw on two emulated CPUs, Mbit/s", goodput, gain, "gain", "x"),
    "perftest-lat": Table("ib_write_lat on two emulated CPUs, median microseconds", cost, gain,
                          "gain", "x"),
}


def number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else \
        f"{value:.2f}"


def figure(function: Figure, results: Results, case: Case, contender: str) -> str:
    value = computed(function, results, case, contender)
    return "" if value is None else number(value)


def verdict(table: Table, results: Results, case: Case, score: Optional[float]) -> str:
    if not case.goal:
        return ""
    if not is_finished(results, case, "ours"):
        word = "MISSED"
    elif score is None:
        word = "unknown"
    else:
        word = "met" if (score <= case.goal if table.at_most else score >= case.goal) else "MISSED"
    return f"{case.goal:g}{table.unit} {word}"


def row(table: Table, results: Results, case: Case, contenders: list[str]) -> list[str]:
    cells = [case.name]
    for contender in contenders:
        cells.append(figure(table.cell, results, case, contender) +
                     ("" if is_finished(results, case, contender) else "*"))
    if table.score:
        score = computed(table.score, results, case, "ours")
        if table.score_name:
            cells.append("" if score is None else number(score) + table.unit)
        cells.append(verdict(table, results, case, score))
    return cells


def panel_cell(panel: Panel, results: Results, case: Case, contender: str) -> str:
    if contender not in results[case.name]:
        return ""
    values = [(each, computed(each.figure, results, case, contender)) for each in panel.measures]
    return " / ".join("-" if value is None else f"{value:.0f}" if each.is_count else number(value)
                      for each, value in values) + \
        ("" if is_finished(results, case, contender) else "*")


def is_met(measure: Measure, results: Results, case: Case) -> Optional[bool]:
    if not measure.meets:
        return True
    ours = computed(measure.figure, results, case, "ours")
    if isinstance(measure.goal, str):
        goal = computed(partial(yardstick, measure.figure), results, case, measure.goal)
    else:
        goal = measure.goal
    return None if ours is None or goal is None else measure.meets(ours, goal)


def panel_verdict(panel: Panel, results: Results, case: Case) -> str:
    if not is_finished(results, case, "ours"):
        return "MISSED"
    met = {measure.name: is_met(measure, results, case) for measure in panel.measures}
    if missed := [name for name in met if met[name] is False]:
        return f"MISSED {', '.join(missed)}"
    return "met" if all(met.values()) else "unknown"


def rows(table: Union[Table, Panel], results: Results, cases: list[Case]) -> list[list[str]]:
    contenders = list(dict.fromkeys(name for case in cases for name in case.contenders
                                    if name in results[case.name]))
    if isinstance(table, Table):
        return [["case", *contenders, *filter(None, [table.score_name, table.score and "goal"])],
                *(row(table, results, case, contenders) for case in cases)]
    return [["case", *contenders, "goal"],
            *([case.name, *(panel_cell(table, results, case, name) for name in contenders),
               panel_verdict(table, results, case)] for case in cases)]


def layout(rows: list[list[str]]) -> str:
    """A simple table of reStructuredText, which reads well on a terminal too."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    rule = ["=" * width for width in widths]
    return "".join("  ".join([cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])])
                   .rstrip() + "\n" for cells in (rule, rows[0], rule, *rows[1:], rule))


def tables(results: Results) -> str:
    parts = []
    for group, table in TABLES.items():
        if cases := [case for case in CASES if case.group == group and case.name in results]:
            parts.append(f"{textwrap.fill(table.title, 90)}:\n\n" +
                         layout(rows(table, results, cases)))
    if any("*" in part for part in parts):
        parts.append("A star marks a run that was stopped at its time limit, with messages "
                     "still in flight.\n")
    clean = [results[case.name]["ours"][0].counters for case in CASES
             if not (case.netem or case.shaper or case.by_wall_clock)
             and "ours" in results.get(case.name, {})]
    if resent := [count for counters in clean for name, count in counters.items()
                  if name.startswith("retrans")]:
        parts.append(f"Packets that ours sent again, over {len(resent)} runs on a clean link: "
                     f"{sum(resent)}.\n")
    return "\n".join(parts)
