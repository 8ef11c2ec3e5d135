# SPDX-License-Identifier: GPL-2.0-only
"""What is measured, on whom, and what the project aims for."""
from dataclasses import dataclass, field
from typing import Optional

KIB, MIB = 1 << 10, 1 << 20
RDMA = ("ours", "mainline", "siw")
EVERYONE = (*RDMA, "tcp")

DELAY = "delay 100us"
BOTTLENECK_MBIT = 200
BOTTLENECK = f"{DELAY} rate {BOTTLENECK_MBIT}mbit limit 200"


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    operation: str
    size: int
    contenders: tuple[str, ...]
    # Settings of rdma-load.
    settings: dict[str, int] = field(default_factory=dict)
    topology: str = "wire"
    mtu: int = 1500
    netem: Optional[str] = None
    ecn: bool = False
    gapped: bool = False
    new_keys: bool = True
    # The case that this one's figure is a share or a multiple of.
    base: Optional[str] = None
    goal: Optional[float] = None

    @property
    def by_wall_clock(self) -> bool:
        return self.group.startswith(("perftest", "recovery"))


def size_name(size: int) -> str:
    return f"{size // MIB}m" if size >= MIB else f"{size // KIB}k" if size >= KIB else str(size)


def message(operation: str, size: int, goal: Optional[float] = None, suffix: str = "",
            topology: str = "wire", mtu: int = 1500, **settings: int) -> Case:
    return Case(f"{operation}-{size_name(size)}{suffix}", "messages", operation, size,
                RDMA if operation == "read" else EVERYONE, settings, topology, mtu, goal=goal)


def messages() -> list[Case]:
    return [
        *(message(operation, 64 * KIB, 5) for operation in ("write", "read", "send")),
        message("write", 64 * KIB, 2.5, "-mtu9000", mtu=9000),
        message("write", 64 * KIB, 1.6, "-switch", topology="switch"),
        message("write", 64 * KIB, None, "-unaligned", offset=13),
        message("write", 64 * KIB, None, "-depth1", depth=1, signal=1),
        message("write", MIB, depth=4, signal=1),
        message("write", 32 * KIB, 3),
        message("write", 16 * KIB, 3),
        message("write", 4 * KIB),
        message("write", 64, 2),
        message("ping", 64, 2.4),
    ]


def blocks() -> list[Case]:
    return [Case(f"rnbd-{operation}-{size_name(size)}", "blocks", operation, size,
                 ("ours", "mainline", "nvme-tcp"), goal=goal)
            for size, goal in ((4 * KIB, 1.7), (128 * KIB, 4)) for operation in ("read", "write")]


def registration() -> list[Case]:
    return [Case(f"reg-{operation}-{'gapped' if gapped else 'aligned'}-"
                 f"{'new' if new_keys else 'fixed'}-keys", "registration", operation, 32 * KIB,
                 ("ours", "mem-reg"), gapped=gapped, new_keys=new_keys)
            for new_keys in (True, False) for gapped in (False, True)
            for operation in ("read", "write")]


def loss() -> list[Case]:
    return [Case(f"loss{percent}-{operation}", "loss", operation, 64 * KIB,
                 ("ours", "mainline", "tcp") if operation == "write" else ("ours", "mainline"),
                 {"warmup": 0, "signal": 1, "ms": 1000 if percent else 400, "limit": 4000},
                 "switch", netem=f"{DELAY} limit 100000 loss {percent}%",
                 base=f"loss0-{operation}", goal=goal)
            for operation in ("write", "read") for percent, goal in ((0, None), (1, 50), (5, 10))]


def bottleneck() -> list[Case]:
    return [Case(f"bottleneck-{operation}", "bottleneck", operation, 4 * MIB,
                 ("ours", "mainline", "tcp") if operation == "write" else ("ours", "mainline"),
                 {"warmup": 0, "depth": 4, "signal": 1, "ms": 1000, "limit": 4000},
                 "switch", netem=BOTTLENECK, goal=80) for operation in ("write", "read")]


def fairness() -> list[Case]:
    return [Case(f"fair-{name}{'-ecn' if ecn else ''}", "fairness", "write", 64 * KIB, ("ours",),
                 {"warmup": 0, "depth": 8, "signal": 1, "ms": 4000, "limit": 10000, **flows},
                 "switch", netem=BOTTLENECK, ecn=ecn, goal=50)
            for ecn in (False, True)
            for name, flows in (("8-flows", {"rdma": 8}), ("beside-tcp", {"rdma": 1, "tcp": 1}))]


def scale() -> list[Case]:
    variants: dict[str, dict[str, int]] = {
        "1-qp": {}, "1000-qps": {"qps": 1000}, "100000-mrs": {"mrs": 100000}}
    # The warm-up lets every QP send its first message.
    return [Case(f"scale-{name}", "scale", "write", KIB, ("ours",),
                 {"signal": 1, "warmup": 100, **settings}, base="scale-1-qp",
                 goal=25 if settings else None)
            for name, settings in variants.items()]


def recovery() -> list[Case]:
    goals = {"leave-port-down": 1, "leave-silence": 4, "back-port-up": 10, "back-heard": 10}
    return [Case(name, "recovery", name, 0, ("ours",), goal=goal) for name, goal in goals.items()]


def perftest() -> list[Case]:
    return [Case(f"perftest-{kind}-{size_name(1 << power)}", f"perftest-{kind}", "write",
                 1 << power, ("ours", "mainline"), goal=1)
            for kind in ("bw", "lat") for power in range(1, 24)]


CASES = [*messages(), *blocks(), *registration(), *loss(), *bottleneck(), *fairness(), *scale(),
         *recovery(), *perftest()]
