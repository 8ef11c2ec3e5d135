#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
"""Compares the driver with TCP CUBIC in the simulator, on paths that seeds draw."""
import argparse
import json
import math
import os
import random
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

Settings = dict[str, int]
Run = dict[str, Any]

PROGRAM = Path(__file__).resolve().parents[3] / "build/sim/sim-fast"
PPM = 1_000_000
PACKET_BITS = 8 * (1024 + 82)
MAX_WINDOW = 4096
TIMEOUT_US = 67109
# A run lasts for about this many windows, within these numbers of packets.
WINDOWS, MIN_PACKETS, MAX_PACKETS = 300, 150_000, 1_000_000
MIN_ROUND_TRIPS = 40
# A flow starves if it gets less than this part of the mean of those with its round trip.
STARVATION = 0.05
# Fewer drops than this, in parts of all packets, are too few to compare.
FEW_DROPS = 0.001


def scale(rng: random.Random, low: float, high: float) -> float:
    """Each doubling from low to high is as likely as another."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def draw(seed: int) -> Settings:
    rng = random.Random(seed)
    mbit, classes = scale(rng, 10, 100_000), rng.choice((1, 1, 2, 3))
    rtt_us = scale(rng, 5, 100_000 >> classes - 1)
    queue = max(16, scale(rng, 0.1, 10) * mbit * rtt_us * 2 ** (classes - 1) / PACKET_BITS)
    path = {
        "seed": seed, "mbit": mbit, "card_mbit": mbit * rng.choice((1, 2, 4, 10)),
        "rtt_us": rtt_us, "rtt_classes": classes, "queue": queue, "flows": scale(rng, 1, 129),
        "kib": 1 << rng.randint(0, 12), "depth": 1 << rng.randint(0, 6), "read": rng.randint(0, 1)}
    if rng.random() < 0.25:
        path["mark_above"] = queue * rng.uniform(0.2, 0.6)
    if rng.random() < 0.4:
        path["loss"] = PPM * scale(rng, 0.0001, 0.15)
    if rng.random() < 0.15:
        path.update(burst=PPM * scale(rng, 0.00003, 0.003), burst_len=scale(rng, 2, 32))
    if rng.random() < 0.15:
        path.update(late=PPM * scale(rng, 0.001, 0.05), late_us=1 + rtt_us * scale(rng, 0.1, 1))
    return {name: int(value) for name, value in path.items()}


def with_times(path: Settings) -> Settings:
    """Adds how long to run, from an estimate of what the flows will have in flight."""
    packet_us = PACKET_BITS / path["mbit"]
    rtt_us = (path["rtt_us"] << path["rtt_classes"] - 1) + 2 * packet_us
    loss = (path.get("loss", 0) + path.get("burst", 0)) / PPM
    window = min(MAX_WINDOW, path["kib"] * path["depth"], 2 / math.sqrt(loss or 1e-9))
    in_flight = min(path["flows"] * window, rtt_us / packet_us + path["queue"])
    rtt_us = max(rtt_us, in_flight * packet_us)
    packets = min(max(WINDOWS * in_flight, MIN_PACKETS), MAX_PACKETS)
    total_us = rtt_us * max(packets / in_flight, MIN_ROUND_TRIPS)
    # Heavy loss leaves flows waiting for timeouts most of the time, and sending little.
    timeout_us = 3 * loss ** 2 * TIMEOUT_US / path["flows"]
    total_us = max(total_us, packets * timeout_us)
    times = {
        "stagger_us": 0.15 * total_us, "warm_up_us": 0.25 * total_us, "measure_us": 0.6 * total_us,
        "outage_us": scale(random.Random(-path["seed"]), 2 * rtt_us, 50 * rtt_us + 2e6),
        "bad_spell_us": 20 * rtt_us,
        "step_us": max(rtt_us * max(1, 64 / in_flight), 64 * timeout_us),
        "patience_us": 1.5 * (10 * rtt_us + TIMEOUT_US), "deadline_us": 10 * rtt_us + TIMEOUT_US}
    return {**{name: math.ceil(value) for name, value in times.items()}, **path}


def words(path: Settings) -> list[str]:
    return [f"{name}={value}" for name, value in path.items() if name != "deadline_us"]


def simulate(program: Path, path: Settings) -> Run:
    result = subprocess.run([program, "stream", *words(path)], text=True, capture_output=True)
    if result.returncode:
        sys.exit(f"{program} stream {' '.join(words(path))}\n{result.stdout}{result.stderr}")
    run: Run = json.loads(result.stdout)
    return run


def by_round_trip(path: Settings, run: Run) -> list[list[int]]:
    classes = path["rtt_classes"]
    groups = [[count for index, count in enumerate(run["bytes"]) if index // 2 % classes == own]
              for own in range(classes)]
    return [group for group in groups if group]


def jain(group: list[int]) -> float:
    return sum(group) ** 2 / (len(group) * sum(count ** 2 for count in group)) if any(group) else 0


def starves(path: Settings, run: Run) -> bool:
    return any(min(group) <= STARVATION * statistics.mean(group)
               for group in by_round_trip(path, run))


def drops(run: Run) -> float:
    return float(max(run["dropped"] / max(run["packets"], 1), FEW_DROPS))


def compare(program: Path, path: Settings) -> dict[str, float]:
    """The figures of one path. Each is ours over that of the yardstick."""
    steady = {**path, "outage_us": 0, "bad_spell_us": 0}
    pair = {**steady, "flows": max(2, path["flows"])}
    ours, tcp = simulate(program, path), simulate(program, {**steady, "tcp_every": 1})
    mixed = simulate(program, {**pair, "tcp_every": 2})
    tcp_pair = tcp if pair == steady else simulate(program, {**pair, "tcp_every": 1})
    # Among TCP flows, each can expect the mean of those with its round trip.
    means = [statistics.mean(group) for group in by_round_trip(path, tcp_pair)]
    due = [means[index // 2 % path["rtt_classes"]] for index in range(pair["flows"])]
    fairness = [min(map(jain, by_round_trip(path, run))) for run in (ours, tcp)]
    return {
        "goodput": sum(ours["bytes"]) / max(sum(tcp["bytes"]), 1),
        "jain": fairness[0] / max(min(fairness[1], 0.85), 1e-9),
        "fed": float(not starves(path, ours) or starves(path, tcp)),
        "tcp_share": (sum(mixed["bytes"][1::2]) + 1) / (sum(due[1::2]) + 1),
        "our_share": (sum(mixed["bytes"][::2]) + 1) / (sum(due[::2]) + 1),
        "drops": drops(ours) / drops(tcp),
        "outage": ours.get("after_outage_us", 0) / path["deadline_us"],
        "bad_spell": ours.get("after_bad_spell_us", 0) / path["deadline_us"],
    }


@dataclass(frozen=True)
class Goal:
    """What a figure should be on most paths and on all. The sign is 1 for a floor."""
    title: str
    sign: int
    most: Optional[float]
    every: Optional[float] = None


GOALS = {
    "goodput": Goal("goodput / CUBIC's", 1, 0.95, 0.6),
    "jain": Goal("Jain / min(0.85, CUBIC's)", 1, 1),
    "fed": Goal("no flow starves, or CUBIC's do", 1, None, 1),
    "tcp_share": Goal("TCP's share / beside TCP", 1, 0.7, 0.3),
    "our_share": Goal("our share / TCP's in our place", 1, None),
    "drops": Goal("drop rate / CUBIC's", -1, 2),
    "outage": Goal("time after an outage / allowed", -1, 1),
    "bad_spell": Goal("time after 30% loss / allowed", -1, 1),
}


def report(results: dict[int, dict[str, float]]) -> str:
    lines = [f"{len(results)} paths{'':22} median  worst 5%  worst   paths that meet   worst seeds"]
    for name, goal in GOALS.items():
        seeds = sorted(results, key=lambda seed: goal.sign * results[seed][name])
        values = [results[seed][name] for seed in seeds]
        met = [f"{limit}: {sum(goal.sign * (value - limit) >= 0 for value in values)}"
               for limit in (goal.most, goal.every) if limit]
        lines.append(f"{goal.title:31} {statistics.median(values):6.2f} "
                     f"{values[len(values) // 20]:8.2f} {values[0]:7.2f}   {', '.join(met):20}"
                     f"{' '.join(map(str, seeds[:4]))}")
    return "\n".join(lines)


def setting(word: str) -> tuple[str, int]:
    name, _, value = word.partition("=")
    return name, int(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many paths; for 1, its settings are shown")
    parser.add_argument("settings", type=setting, nargs="*", metavar="NAME=NUMBER",
                        help="replaces what is drawn, on every path")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--json", action="store_true", help="print each path's figures instead")
    args = parser.parse_args()
    if args.count < 1 or args.jobs < 1:
        parser.error("the count and the jobs must be at least 1")

    paths = [with_times({**draw(seed), **dict(args.settings)})
             for seed in range(args.first, args.first + args.count)]
    with ThreadPoolExecutor(args.jobs) as pool:
        results = dict(enumerate(pool.map(lambda path: compare(args.program, path), paths),
                                 args.first))
    if args.count == 1 and not args.json:
        print("sim stream", *words(paths[0]))
    print(json.dumps(results) if args.json else report(results))


if __name__ == "__main__":
    main()
