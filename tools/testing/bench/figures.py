# SPDX-License-Identifier: GPL-2.0-only
"""Turns samples into figures."""
import statistics
from typing import Callable, Optional

from .cases import BOTTLENECK_MBIT, CASES, INCAST_MBIT, Case
from .sample import Results, Sample

Figure = Callable[[Results, Case, str], float]


def cost(results: Results, case: Case, contender: str) -> float:
    """Return thousands of instructions per message, or microseconds by the wall clock."""
    sample = results[case.name][contender][0]
    return sample.ns / 1000 / sample.messages


def seconds(results: Results, case: Case, contender: str) -> float:
    return cost(results, case, contender) / 1e6


def mbit(case: Case, sample: Sample) -> float:
    return 8000 * case.size * sample.messages / sample.ns


def goodput(results: Results, case: Case, contender: str) -> float:
    return mbit(case, results[case.name][contender][0])


def worst_goodput(results: Results, case: Case, contender: str) -> float:
    return min(mbit(case, sample) for sample in results[case.name][contender])


class Unfinished(Exception):
    """A run hit its time limit. It may have stalled, so no ratio may be based on it."""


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
    return yardstick(cost, results, case, "mainline") / \
        yardstick(cost, results, case, contender)


def over_tcp(results: Results, case: Case, contender: str) -> float:
    rival = "nvme-tcp" if "nvme-tcp" in case.contenders else "tcp"
    theirs = yardstick(cost, results, case, rival) if rival in case.contenders else \
        at_base(cost, results, case, rival)
    return yardstick(cost, results, case, contender) / theirs


def time_over_tcp(results: Results, case: Case, contender: str) -> float:
    """Divide each of our turns by TCP's next one. The median ignores a disturbed pair."""
    times = [sample.ns / sample.messages for sample in results[case.name][contender]]
    return statistics.median(ours / tcp for ours, tcp in zip(times[::2], times[1::2]))


def total_rate(results: Results, case: Case, contender: str) -> float:
    """Return thousands of messages a second, summed over the flows."""
    return sum(1e6 * sample.messages / sample.ns for sample in results[case.name][contender])


def speedup(results: Results, case: Case, contender: str) -> float:
    return total_rate(results, case, contender) / at_base(total_rate, results, case, contender)


def multiple(results: Results, case: Case, contender: str) -> float:
    return cost(results, case, contender) / at_base(cost, results, case, contender)


def rate(results: Results, case: Case, contender: str) -> float:
    """Return thousands of messages a second."""
    return 1000 / cost(results, case, contender)


def reported(name: str) -> Figure:
    return lambda results, case, contender: results[case.name][contender][0].figures[name]


def counted(name: str) -> Figure:
    return lambda results, case, contender: results[case.name][contender][0].counters[name]


def link_share(results: Results, case: Case, contender: str) -> float:
    """The rates can be added, because all flows were counted over the same interval."""
    return 100 * sum(mbit(case, sample) for sample in results[case.name][contender]) / INCAST_MBIT


def dropped_share(results: Results, case: Case, contender: str) -> float:
    queue = results[case.name][contender][0].figures
    return 100 * queue["drops"] / (queue["drops"] + queue["packets"])


def jain_index(results: Results, case: Case, contender: str) -> float:
    rates = [mbit(case, sample) for sample in results[case.name][contender]]
    return sum(rates) ** 2 / (len(rates) * sum(each ** 2 for each in rates))


def goodput_of(transport: str) -> Figure:
    def figure(results: Results, case: Case, contender: str) -> float:
        flows = {sample.transport: sample for sample in results[case.name][contender]}
        return mbit(case, flows[transport])
    return figure


def tcp_share(results: Results, case: Case, contender: str) -> float:
    """TCP's fair share is half the link, or its goodput alone if loss makes that less."""
    fair = min(BOTTLENECK_MBIT / 2, yardstick(goodput, results, case, "tcp"))
    return 100 * goodput_of("tcp")(results, case, contender) / fair


def computed(function: Figure, results: Results, case: Case, contender: str) -> Optional[float]:
    """Return None if a run that the figure needs is missing, unfinished or empty."""
    try:
        return function(results, case, contender)
    except (KeyError, ZeroDivisionError, Unfinished):
        return None


def is_finished(results: Results, case: Case, contender: str) -> bool:
    return all(sample.finished for sample in results[case.name].get(contender, []))
