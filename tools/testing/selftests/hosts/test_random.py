# SPDX-License-Identifier: GPL-2.0-only
"""Two devices in surroundings that a seed composes, with plain UDP as the oracle."""
import re
import sys
from typing import Iterable

import pytest

from harness.guest import MAX_GIDS, Guest
from harness.host import TESTING, host_run

from .compose import PATIENCE_MS, SHORT_PATIENCE_MS, Plan

LONG_RUN_SEEDS = 200
LONG_RUN_PARTS = 8
GATE_SEEDS = 4
# One CPU, short queues for rdma_cm and a small conntrack table make a seed a third cheaper.
LEAN_GUEST = {"cpus": 1, "cmdline": "ib_core.recv_queue_size=64 "
              "ib_core.send_queue_size=64 nf_conntrack.hashsize=1024"}


def prepare(guest: Guest) -> None:
    guest.write(MAX_GIDS, 8)
    # libibverbs would load every vendor's library for each seed.
    guest.run(["mount", "-t", "tmpfs", "none", "/etc/libibverbs.d"])
    guest.write("/etc/libibverbs.d/rxe.driver", "driver rxe\n")
    guest.defer(["umount", "/etc/libibverbs.d"])


def follow(guest: Guest, plan: str) -> dict[str, str]:
    guest.write("/run/work/plan", plan)
    result = guest.run(["random_host", "/run/work/plan"], timeout=900)
    guest.check_kernel_log()
    return {"errors": result.err, **dict(line.split(": ", 1) for line in result.out.splitlines())}


def faults(plan: Plan, seen: dict[str, str]) -> list[str]:
    """A name that ends in a host's is about what that host sent."""
    wanted = {"errors": "", "traffic": "ran"}
    for host in plan.hosts:
        # If the oracle differs from the composer, the seed does not test what it was meant to.
        wanted |= {f"reach.{host.name}": "unchanged", f"udp.{host.name}": host.fate,
                   f"frames.{host.name}": "right"}
        delivery = "right" if seen[f"udp.{host.name}"] == "unchanged" else "lost"
        wanted |= {f"ud.{host.name}": delivery, f"uc.{host.name}": delivery}
        if host.fate == "unchanged":
            wanted |= {f"bad_icrcs.{host.name}": "0", f"packets.{host.name}": "[1-9][0-9]+"}
    wanted["rc"] = "right" if seen["udp.a"] == seen["udp.b"] == "unchanged" else "lost before .*"
    return [f"{name}: {seen.get(name, 'missing').strip()}, not {pattern or 'none'}"
            for name, pattern in wanted.items() if not re.fullmatch(pattern, seen.get(name, "?"))]


def check(guest: Guest, plan: Plan) -> list[str]:
    guest.log(f"host seed {plan.seed}: {' '.join(plan.ingredients)}\n{plan}")
    try:
        found = faults(plan, follow(guest, str(plan)))
    except AssertionError as error:
        error.add_note(f"in host seed {plan.seed}: {' '.join(plan.ingredients)}")
        raise
    guest.log(f"host seed {plan.seed} ended: {'; '.join(found) or 'ok'}")
    return found


def check_seeds(guest: Guest, seeds: Iterable[int]) -> None:
    prepare(guest)
    failures = [f"host seed {plan.seed}: {' '.join(plan.ingredients)}\n  " + "\n  ".join(found)
                for plan in map(Plan, seeds) if (found := check(guest, plan))]
    assert not failures, "\n".join(failures)


def kinds(plan: Plan) -> set[str]:
    """Its ingredients without their hosts and netdevs, and the mixture that once crashed."""
    found = {name.rpartition(".")[2] for name in plan.ingredients}
    if plan.ipsec == "transport" and any(f"dev {host.top.name} root handle 1: tbf" in line
                                         for host in plan.hosts
                                         for line in plan.early[host.top.netns]):
        found.add("ipsec over tbf")
    return found


def varied_seeds() -> list[int]:
    """Each has the most kinds of ingredient that those before it lack. The first has IPsec."""
    left = {seed: kinds(Plan(seed)) for seed in range(LONG_RUN_SEEDS)
            if "obstacle" not in str(Plan(seed).ingredients)}
    chosen: list[int] = []
    while len(chosen) < GATE_SEEDS:
        chosen.append(max(left, key=lambda seed: ("ipsec over tbf" in left[seed], len(left[seed]))))
        left = {seed: own - left[chosen[-1]] for seed, own in left.items()}
    return chosen


def bare_plan() -> Plan:
    without: list[str] = []
    while (plan := Plan(0, without)).ingredients:
        without += plan.ingredients
    return plan


@pytest.mark.kernel("debug")
def test_few(guest: Guest) -> None:
    """The same seeds each time, which between them have most ingredients."""
    check_seeds(guest, varied_seeds())


# On the slower debug kernel, this seed's bursts get through.
@pytest.mark.kernel("stock")
@pytest.mark.machine(cpus=1)
def test_only_short_bursts_pass(guest: Guest) -> None:
    """A tunnel's packets pass a policer twice, so a READ must be asked for packet by packet."""
    assert {"ipsec=tunnel", "ingress=policer"} <= kinds(Plan(321))
    check_seeds(guest, [321])


@pytest.mark.kernel("debug")
@pytest.mark.machine(**LEAN_GUEST)
def test_slow_connection_to_a_macvlan(guest: Guest) -> None:
    """A reply is dropped, so connecting lasts beyond the time of the first ARP probe."""
    assert {"top=macvlan", "ingress=filter"} <= kinds(Plan(2486))
    check_seeds(guest, [2486])


@pytest.mark.kernel("debug")
@pytest.mark.machine(**LEAN_GUEST)
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("part", range(LONG_RUN_PARTS))
def test_many(guest: Guest, part: int) -> None:
    """Together, 200 seeds from the run's own on."""
    count = LONG_RUN_SEEDS // LONG_RUN_PARTS
    check_seeds(guest, range(guest.seed + part * count, guest.seed + (part + 1) * count))


@pytest.mark.kernel("debug")
@pytest.mark.machine(**LEAN_GUEST)
@pytest.mark.timeout(3600)
def test_one(guest: Guest) -> None:
    """The run's own seed. A failure is reduced to the ingredients that it needs."""
    prepare(guest)
    plan, without = Plan(guest.seed), []
    if not (found := check(guest, plan)):
        return
    for ingredient in plan.ingredients:
        smaller = Plan(guest.seed, [*without, ingredient])
        if still := check(guest, smaller):
            plan, found = smaller, still
            without.append(ingredient)
    raise AssertionError("\n".join([*found, f"with only: {' '.join(plan.ingredients)}", str(plan)]))


@pytest.mark.kernel("debug")
@pytest.mark.machine(**LEAN_GUEST)
def test_a_seed_repeats(guest: Guest) -> None:
    """Another process composes the same plan, and the plan has the same outcome twice."""
    plan = str(Plan(guest.seed))
    script = f"from selftests.hosts.compose import Plan; print(Plan({guest.seed}), end='')"
    assert host_run("env", "PYTHONHASHSEED=random", sys.executable, "-c", script,
                    cwd=TESTING) == plan
    prepare(guest)
    # How many packets are repeated or acknowledged depends on timing.
    first, second = ({name: value for name, value in follow(guest, plan).items()
                      if not name.startswith(("packets", "bad_icrcs"))} for _ in range(2))
    assert first == second and first["traffic"] == "ran", (first, second)


def test_every_ingredient() -> None:
    """The long run has each of them, and most of its seeds let RDMA through."""
    plans = [Plan(seed) for seed in range(LONG_RUN_SEEDS)]
    found = set().union(*map(kinds, plans))
    assert not {
        "firewall=before", "firewall=after", "conntrack=before", "conntrack=after", "nat=before",
        "nat=after", "ipsec=transport", "ipsec=tunnel", "ipsec over tbf", "qdisc=netem_loss",
        "ingress=filter", "egress=filter", "ingress=policer", "egress=policer", "vlan", "bond",
        "bridge", "top=macvlan", "top=ipvlan", "vxlan", "vrf", "offloads", "mtu", "ipv6",
        "initial_netns", "container"} - found
    assert sum(plan.a.fate == plan.b.fate for plan in plans) > 0.8 * len(plans)


def output_rule(rule: str) -> str:
    return ("nft table ip spoil { chain c { type filter hook output priority 0; "
            f"udp dport 4791 {rule}; }}; }}\nend a")


# What to replace in a bare plan, with what, and the fault that this must give.
SPOILED = {
    "icrc": ("end a", output_rule("ip id set 4791"), "frames.a: a wrong ICRC"),
    "length": ("end a", output_rule("udp length set 9"), "frames.a: a wrong UDP length"),
    "clear": ("1500 clear", "1500 esp", "frames.a: RoCE in the clear"),
    "loss": ("end a", output_rule("@th,64,8 0x21 drop"), "uc.a: (partly )?lost"),
}


@pytest.mark.kernel("debug")
@pytest.mark.machine(**LEAN_GUEST)
def test_checks_can_fail(guest: Guest) -> None:
    """Each plan is spoiled behind the composer's back."""
    prepare(guest)
    plan = bare_plan()
    hurried = re.sub(rf"(?m)^(end .*) {PATIENCE_MS}$", rf"\1 {SHORT_PATIENCE_MS}", str(plan))
    for old, new, fault in SPOILED.values():
        found = faults(plan, follow(guest, hurried.replace(old, new, 1)))
        assert any(re.match(fault, text) for text in found), (fault, found)
