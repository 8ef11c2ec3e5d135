# SPDX-License-Identifier: GPL-2.0-only
"""Turns samples into figures, and figures into tables."""
from dataclasses import dataclass
from typing import Callable, Optional

from .cases import BOTTLENECK_MBIT, CASES, Case
from .measure import Sample

# By case, then by contender.
Results = dict[str, dict[str, list[Sample]]]
Figure = Callable[[Results, Case, str], float]


def cost(results: Results, case: Case, contender: str) -> float:
    """Thousands of instructions, or microseconds, per message."""
    sample = results[case.name][contender][0]
    return sample.ns / 1000 / sample.messages


def seconds(results: Results, case: Case, contender: str) -> float:
    return cost(results, case, contender) / 1e6


def mbit(case: Case, sample: Sample) -> float:
    return 8000 * case.size * sample.messages / sample.ns


def goodput(results: Results, case: Case, contender: str) -> float:
    return mbit(case, results[case.name][contender][0])


class Unfinished(Exception):
    """A run that was stopped may have been stuck, which makes anything look good beside it."""


def yardstick(function: Figure, results: Results, case: Case, contender: str) -> float:
    if not is_finished(results, case, contender):
        raise Unfinished
    return function(results, case, contender)


def at_base(function: Figure, results: Results, case: Case, contender: str) -> float:
    base = next(other for other in CASES if other.name == case.base)
    return yardstick(function, results, base, contender)


def share_of_base(results: Results, case: Case, contender: str) -> float:
    return 100 * goodput(results, case, contender) / at_base(goodput, results, case, contender)


def share_of_rate(results: Results, case: Case, contender: str) -> float:
    return 100 * goodput(results, case, contender) / BOTTLENECK_MBIT


def slowest_share(results: Results, case: Case, contender: str) -> float:
    rates = [mbit(case, sample) for sample in results[case.name][contender]]
    return 100 * min(rates) / (BOTTLENECK_MBIT / len(rates))


def growth(results: Results, case: Case, contender: str) -> float:
    return 100 * (cost(results, case, contender) / at_base(cost, results, case, contender) - 1)


def gain(results: Results, case: Case, contender: str) -> float:
    return yardstick(cost, results, case, "mainline") / cost(results, case, contender)


@dataclass(frozen=True)
class Table:
    title: str
    cell: Figure
    # What a case's goal is compared with.
    score: Optional[Figure] = None
    score_name: str = ""
    unit: str = "%"
    at_most: bool = False


TABLES = {
    "messages": Table("Thousands of instructions per message", cost, gain, "gain", "x"),
    "blocks": Table("Thousands of instructions per block request", cost, gain, "gain", "x"),
    "registration": Table("Thousands of instructions per 32 KiB at the RTRS API, "
                          "with SG_GAPS (ours) and with MEM_REG", cost),
    "loss": Table("Percent of own lossless goodput, with 1% and 5% loss each way", share_of_base,
                  share_of_base),
    "bottleneck": Table(f"Percent of a {BOTTLENECK_MBIT} Mbit/s link", share_of_rate,
                        share_of_rate),
    "fairness": Table("The slowest flow, in percent of an equal share of that link",
                      slowest_share, slowest_share),
    "scale": Table("Thousands of instructions per 1 KiB write", cost, growth, "growth",
                   at_most=True),
    "recovery": Table("Seconds for RTRS to leave a path, and to have it back", seconds, seconds,
                      unit=" s", at_most=True),
    "perftest-bw": Table("ib_write_bw on two emulated CPUs, Mbit/s", goodput, gain, "gain", "x"),
    "perftest-lat": Table("ib_write_lat on two emulated CPUs, median microseconds", cost, gain,
                          "gain", "x"),
}


def number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else \
        f"{value:.2f}"


def computed(function: Figure, results: Results, case: Case, contender: str) -> Optional[float]:
    """None if a run that it needs was not selected, failed, or gives no measure."""
    try:
        return function(results, case, contender)
    except (KeyError, ZeroDivisionError, Unfinished):
        return None


def is_finished(results: Results, case: Case, contender: str) -> bool:
    return all(sample.finished for sample in results[case.name].get(contender, []))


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


def layout(rows: list[list[str]]) -> str:
    """A simple table of reStructuredText, which reads well on a terminal too."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    rule = ["=" * width for width in widths]
    return "".join("  ".join([cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])])
                   .rstrip() + "\n" for cells in (rule, rows[0], rule, *rows[1:], rule))


def tables(results: Results) -> str:
    parts = []
    for group, table in TABLES.items():
        cases = [case for case in CASES if case.group == group and case.name in results]
        contenders = list(dict.fromkeys(name for case in cases for name in case.contenders
                                        if name in results[case.name]))
        if cases:
            head = ["case", *contenders, *filter(None, [table.score_name, table.score and "goal"])]
            parts.append(f"{table.title}:\n\n" + layout(
                [head, *(row(table, results, case, contenders) for case in cases)]))
    if any("*" in part for part in parts):
        parts.append("A star marks a run that was stopped at its time limit, with messages "
                     "still in flight.\n")
    clean = [results[case.name]["ours"][0].counters for case in CASES
             if not case.netem and "ours" in results.get(case.name, {})]
    if resent := [count for counters in clean for name, count in counters.items()
                  if name.startswith("retrans")]:
        parts.append(f"Packets that ours sent again, over {len(resent)} runs on a clean link: "
                     f"{sum(resent)}.\n")
    return "\n".join(parts)
