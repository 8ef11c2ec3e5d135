# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark's cases, and the contenders that run each."""
from dataclasses import dataclass, field
from typing import Any, Optional

KIB, MIB = 1 << 10, 1 << 20
ROCE = ("ours", "mainline")
ROCE_AND_TCP = (*ROCE, "tcp")
TRANSFERS = ("write", "read", "send")
FEW = {"depth": 4, "signal": 1}

DELAY = "delay 100us"
BOTTLENECK_MBIT = 200
BOTTLENECK = f"{DELAY} rate {BOTTLENECK_MBIT}mbit limit 200"
INCAST_MBIT = 100
REORDER_US = 200
FRESH = 16
# This is selected like a contender. It runs ours and TCP in turns, and times the emulator.
TIME = "time"


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    operation: str
    size: int
    contenders: tuple[str, ...]
    # These are passed to the load generator.
    settings: dict[str, int] = field(default_factory=dict)
    topology: str = "wire"
    mtu: int = 1500
    # The driver of the NICs in the card topology, and whether TSO is on.
    card: Optional[str] = None
    tso: bool = False
    ipv6: bool = False
    netem: Optional[str] = None
    # 1% of packets get an extra delay of shift * REORDER_US, which may be negative.
    shift: int = 0
    # The rate in Mbit/s and the qdisc to set on the sender's netdev.
    shaper: Optional[tuple[int, str]] = None
    ecn: bool = False
    # How many times the case runs, each time on a new connection.
    connections: int = 1
    ipsec: bool = False
    gapped: bool = False
    new_keys: bool = True
    # The case that this one's ratios are relative to.
    base: Optional[str] = None
    # The case runs in a two-CPU guest that does not count instructions.
    by_wall_clock: bool = False
    # The case is too noisy to publish, and runs only when it is named.
    on_request: bool = False
    disks: int = 1
    # The number of CPUs that are online, if by_wall_clock is set.
    cpus: int = 2

    @property
    def runs(self) -> tuple[str, ...]:
        """The contenders, and TIME for the cases whose cost is compared with TCP's."""
        timed = self.group in (*FAMILIES["messages"], "blocks") or \
            self.settings.get("clients") == 64
        return (*self.contenders, TIME) if timed else self.contenders


def rivals(operation: str) -> tuple[str, ...]:
    """TCP has no equivalent of a READ, so it does not run those cases."""
    return ROCE if operation == "read" else ROCE_AND_TCP


def size_name(size: int) -> str:
    return f"{size // MIB}m" if size >= MIB else f"{size // KIB}k" if size >= KIB else str(size)


def message(group: str, operation: str, size: int, suffix: str = "",
            settings: Optional[dict[str, int]] = None, **path: Any) -> Case:
    """A READ is compared with TCP's figure in the WRITE case of the same size."""
    name = f"{size_name(size)}{suffix}"
    with_siw = ("siw",) if group == "wire" else ()
    return Case(f"{operation}-{name}", group, operation, size, (*rivals(operation), *with_siw),
                settings or {}, base=f"write-{name}" if operation == "read" else None, **path)


def host() -> list[Case]:
    return [message("host", operation, size, "-host", settings, topology="host")
            for operations, size, settings in (
                (TRANSFERS, 64 * KIB, None), (TRANSFERS, MIB, FEW), (["write"], 4 * KIB, None),
                (["write", "ping"], 64, None))
            for operation in operations]


def wire() -> list[Case]:
    return [
        *(message("wire", operation, 64 * KIB) for operation in TRANSFERS),
        message("wire", "write", 64 * KIB, "-mtu9000", mtu=9000),
        message("wire", "write", 64 * KIB, "-unaligned", {"offset": 13}),
        message("wire", "write", 64 * KIB, "-depth1", {"depth": 1, "signal": 1}),
        message("wire", "write", MIB, settings=FEW),
        *(message("wire", "write", size) for size in (32 * KIB, 16 * KIB, 4 * KIB, 64)),
        message("wire", "ping", 64),
    ]


def switch() -> list[Case]:
    return [message("switch", operation, size, "-switch", topology="switch")
            for operations, size in ((TRANSFERS, 64 * KIB), (["ping"], 64))
            for operation in operations]


def cards() -> list[Case]:
    return [message("cards", operation, 64 * KIB, f"-{name}{'-ipv6' if ipv6 else ''}",
                    {"ms": 100}, topology="card", card=card, ipv6=ipv6, tso=tso)
            for name, card, tso in (("card", "virtio_net", False), ("card-csum", "e1000e", False),
                                    ("card-tso", "e1000e", True))
            for ipv6 in (False, True) for operation in ("write", "read")
            if not (tso and (ipv6 or operation == "read"))]


def blocks() -> list[Case]:
    return [Case(f"rnbd-{operation}-{size_name(size)}{suffix}", "blocks", operation, size,
                 (*ROCE, "nvme-tcp"), topology=topology, card=card)
            for topology, suffix, card in (("host", "-host", None), ("wire", "", None),
                                           ("card", "-card", "virtio_net"))
            for size in (4 * KIB, 128 * KIB) for operation in ("read", "write")]


def encrypted_blocks() -> list[Case]:
    return [Case(f"rnbd-{operation}-{size_name(size)}-ipsec", "blocks", operation, size,
                 ("ours", "nvme-tcp"), ipsec=True)
            for size in (4 * KIB, 128 * KIB) for operation in ("read", "write")]


def registration() -> list[Case]:
    return [Case(f"reg-{operation}-{'gapped' if gapped else 'aligned'}-"
                 f"{'new' if new_keys else 'fixed'}-keys", "registration", operation, 32 * KIB,
                 ("ours", "mem-reg"), gapped=gapped, new_keys=new_keys)
            for new_keys in (True, False) for gapped in (False, True)
            for operation in ("read", "write")]


def loss() -> list[Case]:
    return [Case(f"loss{percent}-{operation}", "loss", operation, 64 * KIB, rivals(operation),
                 {"warmup": 0, "signal": 1, "ms": 3000 if percent else 400, "limit": 6000},
                 "switch", netem=f"{DELAY} limit 100000 loss {percent}%",
                 base=f"loss0-{operation}")
            for operation in ("write", "read") for percent in (0, 1, 5)]


def loss_beside_tcp() -> list[Case]:
    return [Case(f"loss{percent}-beside-tcp", "loss-beside-tcp", "write", 64 * KIB, ROCE_AND_TCP,
                 {"warmup": 0, "depth": 8, "signal": 1, "ms": 8000, "limit": 30000, "tcp": 1},
                 "switch", netem=f"{BOTTLENECK} loss {percent}%") for percent in (1, 5)]


def reordering() -> list[Case]:
    return [Case(f"reorder-{name}-{operation}", "reordering", operation, 64 * KIB,
                 rivals(operation), {"warmup": 100, "signal": 1, "ms": 1500, "limit": 5000},
                 "switch", netem=f"delay {REORDER_US}us limit 100000", shift=shift,
                 base=f"reorder-none-{operation}")
            for operation in ("write", "read")
            for name, shift in (("none", 0), ("early", -1), ("late", 1))]


def long_path() -> list[Case]:
    return [Case(f"rtt20-{operation}", "long-path", operation, MIB, rivals(operation),
                 {"warmup": 300, "depth": 16, "signal": 1, "ms": 700, "limit": 10000}, "switch",
                 netem="delay 10ms limit 100000", connections=FRESH)
            for operation in ("write", "read")]


def lossy_path() -> list[Case]:
    """Bytes bound the cost of a fast connection, and time that of a slow one."""
    return [Case(f"lossy-{percent}%-{rtt_us}us-{name}", "lossy-path", "write", size, ROCE_AND_TCP,
                 {"warmup": 0, "depth": depth, "signal": 1, "messages": 2 * MIB // size,
                  "ms": 1000, "limit": 10000}, "switch",
                 netem=f"delay {rtt_us // 2}us limit 100000 loss {percent}%", connections=FRESH)
            for name, size, depth in (("stream", 64 * KIB, 4), ("single", 16 * KIB, 1))
            for rtt_us in (200, 2000) for percent in (1, 5, 10, 15)]


def incast() -> list[Case]:
    return [Case(f"incast-{operation}{suffix}", "incast", operation, 16 * KIB, rivals(operation),
                 {"rdma": 32, "warmup": 0, "depth": 8, "signal": 1, "stagger": stagger, "ms": 4000,
                  "window": 1, "limit": 15000},
                 "switch", netem=f"{DELAY} rate {INCAST_MBIT}mbit limit 64")
            for operation, suffix, stagger in (("write", "", 0), ("write", "-staggered", 50),
                                               ("read", "", 0))]


def requests() -> list[Case]:
    return [Case(f"request-{clients}-{think}us-{mode}", "requests", mode, 64, ROCE_AND_TCP,
                 {"clients": clients, "think": think})
            for mode in ("unsignalled", "signalled", "awaited") for clients in (1, 8, 64)
            for think in (0, 500, 900, 2000)]


def local_queue() -> list[Case]:
    # One counted CPU cannot send much faster than 1 Gbit/s through tbf.
    shapers = {"pfifo": (400, "pfifo limit 1000"), "fq_codel": (400, "fq_codel"),
               "slow": (100, "pfifo limit 1000")}
    bursts = {("uc", 1): (4 * MIB, 8), ("uc", 16): (MIB, 16), ("ud", 1): (KIB, 8000),
              ("ud", 16): (KIB, 8000), ("read", 1): (4 * MIB, 4), ("read", 16): (MIB, 16)}
    return [Case(f"queue-{name}-{service}-{qps}", "local-queue", service, size, ROCE,
                 {"count": count, "qps": qps}, shaper=shaper)
            for name, shaper in shapers.items() for (service, qps), (size, count) in bursts.items()]


def order() -> list[Case]:
    return [Case(f"order-{operation}-{size_name(size)}", "order", operation, size, ROCE,
                 {"warmup": 200, "ms": 3000}, "card", card="virtio_net", by_wall_clock=True)
            for operation, size in (("write", 64 * KIB), ("write", 4 * KIB), ("write", 64),
                                    ("read", 64 * KIB))]


def deregistration() -> list[Case]:
    return [Case(f"dereg-{kind}-{qps}-qps", "deregistration", kind, 4 * KIB, ROCE, {"qps": qps},
                 base=f"dereg-{kind}-10-qps")
            for kind in ("unused", "used") for qps in (10, 10000)]


def spinning() -> list[Case]:
    return [Case(f"spin-{policy}-{cpus}", "spinning", "read", MIB, ROCE,
                 {"spin": 1, "realtime": realtime, "depth": 1, "signal": 1, "ms": ms,
                  "limit": 2 * ms + 1000},
                 base=f"spin-ordinary-{cpus}", by_wall_clock=timed)
            for cpus, timed, ms in (("1-cpu", False, 200), ("2-cpus", True, 2000))
            for realtime, policy in enumerate(("ordinary", "realtime"))]


def stalls() -> list[Case]:
    """One case has no reordering, which makes mainline fail many runs before they can stall."""
    faults = "loss 2% duplicate 1% delay 500us"
    return [Case(f"stalls-{name}", "stalls", "mixed", 0, ROCE, {"last": 200, "fences": fences},
                 "connect", netem=f"{faults} reorder {percent}%", by_wall_clock=True)
            for name, percent, fences in (("in-order", 0, 0), ("mixed", 1, 0), ("fenced", 1, 5))]


def bottleneck() -> list[Case]:
    return [Case(f"bottleneck-{operation}", "bottleneck", operation, 4 * MIB, rivals(operation),
                 {"warmup": 0, "depth": 4, "signal": 1, "ms": 1000, "limit": 4000},
                 "switch", netem=BOTTLENECK) for operation in ("write", "read")]


def fairness() -> list[Case]:
    return [Case(f"fair-{name}{'-ecn' if ecn else ''}", "fairness", "write", 64 * KIB, ("ours",),
                 {"warmup": 0, "depth": 8, "signal": 1, "ms": 4000, "limit": 10000, **flows},
                 "switch", netem=BOTTLENECK, ecn=ecn)
            for ecn in (False, True)
            for name, flows in (("8-flows", {"rdma": 8}), ("beside-tcp", {"rdma": 1, "tcp": 1}))]


def scale() -> list[Case]:
    variants: dict[str, dict[str, int]] = {
        "1-qp": {}, "1000-qps": {"qps": 1000}, "100000-mrs": {"mrs": 100000}}
    # The warm-up lets every QP send its first message.
    return [Case(f"scale-{name}", "scale", "write", KIB, ("ours",),
                 {"signal": 1, "warmup": 100, **settings}, base="scale-1-qp")
            for name, settings in variants.items()]


def disks() -> list[Case]:
    """The total depth is fixed, so that only the number of disks differs between the cases."""
    return [Case(f"disks-{count}-{operation}", "disks", operation, 4 * KIB, ("ours", "nvme-tcp"),
                 {"depth": 100}, disks=count, base=f"disks-1-{operation}")
            for operation in ("read", "write") for count in (1, 10, 100)]


def cpus() -> list[Case]:
    """Two flows on one CPU would switch address spaces, which is very slow under emulation."""
    return [Case(f"cpus-{count}-write-{size_name(size)}", "cpus", "write", size, ("ours", "tcp"),
                 {"rdma": count, "window": 1, "warmup": 500, "ms": 5000}, by_wall_clock=True,
                 cpus=count, base=f"cpus-1-write-{size_name(size)}")
            for size in (64 * KIB, 4 * KIB) for count in (1, 2)]


def recovery() -> list[Case]:
    return [Case(name, "recovery", name, 0, ("ours",), by_wall_clock=True)
            for name in ("leave-port-down", "leave-silence", "back-port-up", "back-heard")]


def perftest() -> list[Case]:
    return [Case(f"perftest-{kind}-{size_name(1 << power)}", f"perftest-{kind}", "write",
                 1 << power, ROCE, by_wall_clock=True, on_request=True)
            for kind in ("bw", "lat") for power in range(1, 24)]


CASES = [*host(), *wire(), *switch(), *cards(), *blocks(), *encrypted_blocks(),
         *registration(), *requests(), *loss(),
         *loss_beside_tcp(), *reordering(), *long_path(), *lossy_path(), *bottleneck(),
         *fairness(), *incast(), *local_queue(), *scale(), *disks(), *cpus(),
         *deregistration(), *spinning(), *order(), *stalls(), *recovery(), *perftest()]
# Each of these names selects several groups.
FAMILIES = {"messages": ("host", "wire", "switch", "cards")}
