# SPDX-License-Identifier: GPL-2.0-only
"""Goodput and fairness in the simulator, in virtual time, with TCP CUBIC as the yardstick."""
import json
import math
import re

import pytest

from harness.host import TESTING, host_run

from .test_protocol import build

PATHS = 40
# The parts of those paths on which each figure may be below or above its limit.
LIMITS = (("goodput", 0.95, 0.2), ("goodput", 0.6, 0.05), ("jain", 1, 0.15), ("fed", 1, 0.05),
          ("tcp_share", 0.7, 0.15), ("our_share", 0.5, 0.1), ("drops", -2, 0.2),
          ("outage", -1, 0.1))
TO_THE_END = 3

# Each is a seed, a figure, and the range that the figure must lie in.
HARD_PATHS = {
    "writes_are_paced": (15, "goodput", 0.95, math.inf),
    "reads_are_paced": (105, "goodput", 0.9, math.inf),
    "one_reduction_per_recovery": (229, "bad_spell", 0, 1),
    "only_the_gap_of_a_read_is_repeated": (55, "goodput", 0.95, math.inf),
    "small_packets_match_tcp_under_loss": (275, "goodput", 0.95, math.inf),
    "reordering_before_the_first_sample": (400983, "goodput", 0.6, math.inf),
    "one_read_at_a_time_grows_the_window": (500214, "goodput", 0.9, math.inf),
    "lost_read_requests_keep_the_window": (257, "goodput", 0.95, math.inf),
    "read_parts_are_even": (375, "goodput", 0.6, math.inf),
    "large_windows_probe_before_a_timeout": (20, "fed", 1, 1),
    "round_trip_just_above_the_timeout": (400767, "goodput", 0.95, math.inf),
}

CROWDS = {
    "16_flows": "flows=16 mbit=10000 rtt_us=100 queue=100 measure_us=600000",
    "128_flows": "flows=128 mbit=10000 rtt_us=30 queue=500 warm_up_us=200000 measure_us=1500000",
    "2_flows_started_apart": "flows=2 mbit=1000 rtt_us=1000 queue=4000 stagger_us=3000000 "
                             "warm_up_us=20000000 measure_us=10000000",
    "64_flows_on_a_slow_link": "flows=64 mbit=100 queue=200 kib=16 depth=8 measure_us=3000000",
}

# The settings of the simulator, and what netem needs for the same path.
REAL_PATHS = {
    "loss": ("mbit=100 rtt_us=10000 loss=10000", "delay 5ms rate 100mbit limit 10000 loss 1%"),
    "heavy_loss": ("mbit=100 rtt_us=4000 loss=50000", "delay 2ms rate 100mbit limit 10000 loss 5%"),
    "bottleneck": ("mbit=20 rtt_us=200 queue=45 flows=8", "delay 100us rate 20mbit limit 32"),
}
SECONDS = 30


def compare(first, count):
    return json.loads(host_run(TESTING / "sim/paths.py", str(first), str(count), "--json",
                               "--jobs=1", "--program", build("sim", "sim-fast")))


def stream(settings):
    return json.loads(host_run(build("sim", "sim-fast"), "stream", *settings.split()))


def test_drawn_paths(log):
    """A sample of them stays near the figures that the manual gives."""
    results = compare(1, PATHS)
    for name, limit, allowed in LIMITS:
        missed = [seed for seed, figures in results.items()
                  if (figures[name] < limit if limit > 0 else figures[name] > -limit)]
        log(f"{name} misses {abs(limit)} on {missed}")
        assert len(missed) <= allowed * PATHS, (name, limit, missed)


@pytest.mark.parametrize("case", HARD_PATHS.values(), ids=HARD_PATHS)
def test_hard_path(log, case):
    """A drawn path that depends on one rule of the protocol meets its goal."""
    seed, name, low, high = case
    figures = compare(seed, 1)[str(seed)]
    log(str(figures))
    assert low <= figures[name] <= high, (name, figures)


@pytest.mark.parametrize("settings", CROWDS.values(), ids=CROWDS)
def test_crowd(log, settings):
    """Flows of one round trip share a link evenly, and none starves."""
    for read in (0, 1):
        shares = stream(f"{settings} read={read}")["bytes"]
        jain = sum(shares) ** 2 / (len(shares) * sum(share ** 2 for share in shares))
        log(f"read={read}: Jain's index is {jain:.2f}; {shares}")
        assert jain >= 0.85 and min(shares) >= 0.1 * sum(shares) / len(shares), (jain, shares)


def test_replays_only_to_the_end(log):
    """A responder that drops a repeated READ which stops short costs little."""
    ours, strict = (stream(f"loss=10000 read=1 responder={kind} measure_us=8000000")["bytes"][0]
                    for kind in (0, TO_THE_END))
    log(f"{strict} bytes, against {ours} from our own responder")
    assert strict >= 0.7 * ours


def test_long_reads_are_not_repeated_in_a_storm(log):
    """One flow's READs reach 1 MiB before its first loss, and its responder has a long queue."""
    for seed in range(8):
        run = stream(f"seed={seed} mbit=1000 card_mbit=1000 rtt_us=150 queue=100 flows=6 kib=1024 "
                     "depth=4 read=1 stagger_us=200000 warm_up_us=300000 measure_us=500000")
        log(f"seed {seed}: {run}")
        assert sum(run["bytes"]) >= 0.8 * 1024 * run["packets"], (seed, run)


def test_long_round_trips(log):
    """The first probes come before any answer can, and must not leave the window small."""
    for ms in (20, 30, 45, 52, 70, 80, 100, 140, 200, 300):
        run = stream(f"rtt_us={1000 * ms} mbit=10000 kib=1024 depth=4 warm_up_us={20000 * ms} "
                     f"measure_us={4000 * ms}")
        log(f"{ms} ms: {run}")
        assert run["bytes"][0] >= 0.9 * 4 * (4 << 20), (ms, run)


@pytest.mark.parametrize("setting", ["rtt_us", "detour_us"])
def test_round_trip_beyond_the_timeout(log, setting):
    """From the start or after a sudden change, the QP learns it and stops sending probes."""
    for ms in (60, 70, 90, 140, 300):
        run = stream(f"{setting}={1000 * ms} kib=32 depth=1 warm_up_us=100000 "
                     f"measure_us={200000 * ms}")
        messages = run["bytes"][0] >> 15
        log(f"{ms} ms: {run}")
        assert messages >= 160 and run["packets"] <= 32 * messages + 128, (ms, run)


def test_heavy_loss(log):
    """No connection falls below TCP, at 15% loss with one message at a time."""
    path = "rtt_us=2000 loss=150000 kib=16 depth=1 measure_us=5000000"
    ours, tcp = (sorted(stream(f"{path} seed={seed} tcp_every={every}")["bytes"][0]
                        for seed in range(16)) for every in (0, 1))
    log(f"{ours} against {tcp}")
    assert ours[0] >= tcp[-1]


@pytest.mark.kernel("stock")
@pytest.mark.machine(count_instructions=True, cpus=1)
@pytest.mark.parametrize("case", REAL_PATHS.values(), ids=REAL_PATHS)
def test_yardstick_is_like_linux(guest, case):
    """The simulator's TCP has the goodput of the guest's, and drops as much at a bottleneck."""
    settings, netem = case
    flows = int(dict(word.split("=") for word in settings.split()).get("flows", 1))
    model = stream(f"{settings} tcp_every=1 measure_us={4 * SECONDS * 10 ** 6}")
    net = guest.switch(rdma=False)
    net.netem(netem)
    guest.start(["rdma-load", "serve", net.a.ip]).wait_for("serving")
    out = guest.run(["rdma-load", "write", net.b.ip, net.a.ip, "rdma=0", f"tcp={flows}", "signal=1",
                     "warmup=0", f"ms={1000 * SECONDS}", "limit=600000"], timeout=600).out
    rate = sum(65536e9 * int(messages) / int(ns)
               for messages, ns in re.findall(r"messages=(\d+) ns=(\d+) finished=1", out))
    ratio = sum(model["bytes"]) / (4 * SECONDS) / rate
    guest.log(f"Linux: {8e-6 * rate:.1f} Mbit/s, and the model {ratio:.2f} times that")
    # Under heavy loss, the goodput of either depends on a few long timeouts.
    assert 0.75 <= ratio <= (1.7 if "loss 5%" in netem else 1.33), ratio
    if flows > 1:
        queue = net.a.queue_statistics(net.a.port)
        drops = queue["drops"] / (queue["drops"] + queue["packets"])
        ratio = model["dropped"] / model["packets"] / drops
        guest.log(f"Linux drops {drops:.1%}, and the model {ratio:.2f} times that")
        assert 0.5 <= ratio <= 2, ratio
