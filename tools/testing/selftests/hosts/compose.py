# SPDX-License-Identifier: GPL-2.0-only
"""Composes the surroundings of two devices from a seed, as a plan for random_host.

    [ VRF ]                                              [ VRF ]
    macvlan, ipvlan or a container's veth                ...
    bond, bridge          \\  these repeat for each      ...
    VLAN or VXLAN         /   encapsulation              VLAN or VXLAN
    bond, bridge                                         ...
    wire ----------------------- veth ------------------ wire

Each choice has a generator of its own, so leaving one ingredient out keeps the others.
"""
import random
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Collection, Optional, Sequence, TypeVar

T = TypeVar("T")

INITIAL_NETNS = 0
# What the initial namespace gets is in this group, and is deleted with it.
GROUP = 9
# A header that has been shifted by mistake reads differently with each of these.
PREFIXES = {4: ("192.0.2.", "198.51.100.", "10.47.91."), 6: ("2001:db8::", "fd47:91::")}
GATEWAYS = {4: "203.0.113.", 6: "2001:db8:ffff::"}
# These leave no room for ESP beside a RoCE packet of 1,024 or 4,096 bytes.
TIGHT_MTUS = (1120, 4192)
MTUS = (576, 800, 1280, 2300, 9000, *TIGHT_MTUS)
OFFLOADS = ("tx-checksum-ip-generic", "rx-checksum", "tx-scatter-gather", "tx-tcp*-segmentation",
            "tx-generic-segmentation", "tx-udp-segmentation", "tx-udp_tnl*-segmentation",
            "tx-gso-list", "rx-gro", "rx-gro-list", "rx-udp-gro-forwarding", "tx-vlan-hw-insert",
            "rx-vlan-hw-parse")
CIPHERS = (f"aead rfc4106(gcm(aes)) 0x{'47' * 36} 128",
           f"enc cbc(aes) 0x{'47' * 16} auth-trunc hmac(sha256) 0x{'91' * 32} 128")
OPEN_PORTS = ("meta l4proto { icmp, ipv6-icmp, igmp, esp } accept; "
              "udp dport { 4789, 4790, 4791 } accept")
# For what must arrive, and for what must not. A lost rdma_cm message costs five seconds.
PATIENCE_MS, SHORT_PATIENCE_MS = 60000, 300


class Dice:
    def __init__(self, seed: int, without: Collection[str]) -> None:
        self.seed = seed
        self.without = without
        self.ingredients: list[str] = []

    def roll(self, name: str) -> random.Random:
        return random.Random(f"{self.seed} {name}")

    def pick(self, name: str, choices: Sequence[T]) -> T:
        return self.roll(name).choice(choices)

    def maybe(self, name: str, chance: float, kinds: Sequence[str] = ()) -> Optional[str]:
        """Whether the seed has this ingredient, and which kind of it."""
        roll = self.roll(name)
        if roll.random() >= chance:
            return None
        kind = roll.choice(kinds) if kinds else name
        ingredient = f"{name}={kind}" if kinds else name
        if ingredient in self.without:
            return None
        self.ingredients.append(ingredient)
        return kind


@dataclass(frozen=True)
class Netdev:
    name: str
    netns: int
    mtu: int


@dataclass
class Host:
    name: str
    # 1 or 2
    side: int
    # From the wire up
    stack: list[Netdev] = field(default_factory=list)
    address: str = ""
    # Differs from the address if the peer is behind a gateway.
    link_address: str = ""
    device_on: str = ""
    vrf: str = ""
    # What becomes of a datagram that it sends to the RoCE port
    fate: str = "unchanged"
    encrypts: bool = False

    @property
    def top(self) -> Netdev:
        return self.stack[-1]


class Plan:
    def __init__(self, seed: int, without: Collection[str] = ()) -> None:
        self.seed = seed
        self.dice = dice = Dice(seed, without)
        self.hosts = self.a, self.b = Host("a", 1), Host("b", 2)
        self.lossy = False
        # Commands by namespace, for before and for after the devices are made.
        self.early: dict[int, list[str]] = defaultdict(list)
        self.late: dict[int, list[str]] = defaultdict(list)

        self.family = 6 if dice.maybe("ipv6", 0.4) else 4
        self.ipsec = dice.maybe("ipsec", 0.3, ("transport", "tunnel"))
        self.mtu = 1500
        if dice.maybe("mtu", 0.5):
            self.mtu = dice.pick("mtu size", [
                mtu for mtu in MTUS if (self.family == 4 or mtu >= 1280) and
                not (self.ipsec and mtu in TIGHT_MTUS)])
        self.add_stacks()
        self.add_addresses()
        for host in self.hosts:
            self.add_ipsec(host)
            self.add_offloads(host)
            self.add_queues(host)
            self.add_netfilter(host)
        self.add_obstacle()

    @property
    def ingredients(self) -> list[str]:
        return self.dice.ingredients

    def peer(self, host: Host) -> Host:
        return self.b if host is self.a else self.a

    def add_netdev(self, host: Host, kind: str, options: str = "", mtu: int = 0,
                   netns: Optional[int] = None) -> None:
        """One that is linked to the top of the stack, perhaps from another namespace."""
        lower = host.top
        netdev = Netdev(f"{kind}{len(host.stack)}", netns or lower.netns, mtu or lower.mtu)
        link = "" if kind in ("vxlan", "veth") else f"link {lower.name}"
        elsewhere = f"netns {netns_path(netns)}" if netns else ""
        self.early[lower.netns].append(f"ip link add {link} name {netdev.name} {elsewhere} "
                                       f"mtu {netdev.mtu} group {GROUP} type {kind} {options}")
        self.early[netdev.netns].append(f"ip link set {netdev.name} up")
        host.stack.append(netdev)

    def add_master(self, host: Host, kind: str, options: str = "") -> None:
        lower, name = host.top, f"{kind}{len(host.stack)}"
        commands = self.early[lower.netns]
        # A bond takes only a netdev that is down.
        commands.remove(f"ip link set {lower.name} up")
        commands += [f"ip link add {name} mtu {lower.mtu} group {GROUP} type {kind} {options}",
                     f"ip link set {lower.name} master {name}", f"ip link set {lower.name} up",
                     f"ip link set {name} up"]
        host.stack.append(Netdev(name, lower.netns, lower.mtu))

    def add_masters(self, host: Host, below: str) -> None:
        if self.dice.maybe(f"{host.name}.{below}.bond", 0.1):
            mode = self.dice.pick(f"{host.name} mode", ("active-backup", "balance-xor"))
            self.add_master(host, "bond", f"mode {mode}")
        if self.dice.maybe(f"{host.name}.{below}.bridge", 0.1):
            self.add_master(host, "bridge")

    def add_vxlan(self, host: Host, family: int, overhead: int) -> None:
        lower = host.top
        prefix, length = ("172.16.0.", "24") if family == 4 else ("fd00::", "64 nodad")
        checksum = self.dice.pick("vxlan checksum", ("udpcsum", "noudpcsum"))
        self.early[lower.netns].append(f"ip address add {prefix}{host.side}/{length} "
                                       f"dev {lower.name}")
        self.add_netdev(host, "vxlan", f"id 47 dstport 4789 local {prefix}{host.side} remote "
                        f"{prefix}{3 - host.side} dev {lower.name} {checksum}",
                        lower.mtu - overhead)

    def add_top(self, host: Host) -> None:
        kind = self.dice.maybe(f"{host.name}.top", 0.35, ("macvlan", "ipvlan", "veth"))
        container = host.side + 2
        if kind == "veth":
            if not host.top.name.startswith("bridge"):
                self.add_master(host, "bridge")
            bridge = host.top
            self.add_netdev(host, kind, f"peer name port mtu {bridge.mtu}", netns=container)
            self.early[bridge.netns].append(f"ip link set port master {bridge.name} "
                                            f"group {GROUP} up")
            host.stack.insert(-1, Netdev("port", bridge.netns, bridge.mtu))
        elif kind:
            moved = self.dice.maybe(f"{host.name}.container", 0.4)
            self.add_netdev(host, kind, "mode l2" if kind == "ipvlan" else "mode bridge",
                            netns=container if moved else None)

    def add_stacks(self) -> None:
        dice = self.dice
        layers = [kind for kind in dice.pick("layers", (("vlan", "vxlan"), ("vxlan", "vlan")))
                  if dice.maybe(kind, 0.2)]
        underlay = dice.pick("underlay", (4, 6)) if self.mtu >= 1280 else 4
        overhead = {4: 50, 6: 70}[underlay] if "vxlan" in layers else 0
        # The end that connects chooses the path's MTU, so it has the smaller one.
        wires = [Netdev("wire", INITIAL_NETNS if dice.maybe("initial_netns", 0.25) else 1,
                        self.mtu + overhead),
                 Netdev("wire", 2, (9000 if dice.maybe("unequal_mtus", 0.1) else self.mtu) +
                        overhead)]
        # With the same index at both ends, the kernel takes a second to report the carrier.
        self.early[2].append(f"ip link add wire index 4791 mtu {wires[1].mtu} type veth peer name "
                             f"wire mtu {wires[0].mtu} netns {netns_path(wires[0].netns)}")
        for host, wire in zip(self.hosts, wires):
            host.stack.append(wire)
            self.early[wire.netns] += [f"ip link set wire group {GROUP}", "ip link set wire up"]
            self.add_masters(host, "wire")
            for kind in layers:
                if kind == "vlan":
                    self.add_netdev(host, "vlan", "id 47")
                else:
                    self.add_vxlan(host, underlay, overhead)
                self.add_masters(host, kind)
            self.add_top(host)

            # A device has the addresses of the netdevs above its own. A VLAN cannot have one.
            kind, below = host.top.name.rstrip("0123456789"), host.stack[-2:][0]
            lower = kind == "vlan" or (
                kind in ("bond", "bridge", "macvlan", "ipvlan") and
                below.netns == host.top.netns and not below.name.startswith("vlan") and
                dice.maybe(f"{host.name}.device_below", 0.3))
            host.device_on = below.name if lower else host.top.name

    def add_addresses(self) -> None:
        dice, v4 = self.dice, self.family == 4
        prefix = dice.pick("prefix", PREFIXES[self.family])
        routed = dice.maybe("gateway", 0.25)
        if not (v4 or routed or self.ipsec) and dice.maybe("link_local", 0.3):
            prefix = "fe80::"
        for host, number in zip(self.hosts, dice.roll("addresses").sample(range(1, 255), 2)):
            host.address = f"{prefix}{number}"
            host.link_address = f"{GATEWAYS[self.family]}{host.side}" if routed else host.address

        for host in self.hosts:
            peer, top, vrf = self.peer(host), host.top.name, ""
            commands = self.early[host.top.netns]
            commands.append("ip link set lo up")
            # A namespace gets its rule for VRFs only once, and the harness flushes the initial's.
            if host.top.netns != INITIAL_NETNS and dice.maybe(f"{host.name}.vrf", 0.2):
                host.vrf, vrf = "red", "vrf red"
                commands += ["ip link add red up type vrf table 47",
                             f"ip link set {top} master red"]
            commands.append(f"ip address add {host.link_address}/{'24' if v4 else '64 nodad'} "
                            f"dev {top}")
            if routed:
                commands += [f"ip address add {host.address} {'' if v4 else 'nodad'} dev {top}",
                             f"ip route add {peer.address} via {peer.link_address} {vrf}"]
            # The netdev under a macvlan answers ARP for it too. The macvlan's first probe would
            # correct the peer's entry, and the RDMA core gives up connecting when a MAC changes.
            if v4 and top.startswith("macvlan"):
                commands.append(f"set /proc/sys/net/ipv4/neigh/{top}/delay_first_probe_time 3600")
            # Debian's is 0, Red Hat's 1 and Ubuntu's 2.
            if v4 and (mode := dice.maybe(f"{host.name}.rp_filter", 0.4, ("1", "2"))):
                commands.append(f"set /proc/sys/net/ipv4/conf/{top}/rp_filter {mode}")

    def protect(self, host: Host, direction: str, mode: str) -> None:
        source, target = (host, self.peer(host)) if direction == "out" else (self.peer(host), host)
        ends = f"src {source.address} dst {target.address}"
        outer = f"src {source.link_address} dst {target.link_address}" if mode == "tunnel" else ends
        # Without a protocol, the policy would cover neighbour discovery too.
        selector = self.dice.pick("selector", ("udp dport 4791", "udp")) if self.ipsec else \
            "udp dport 4791"
        self.early[host.top.netns] += [
            f"ip xfrm state add {outer} proto esp spi 0x4791 mode {mode} replay-window 1024 "
            f"flag esn {self.dice.pick('cipher', CIPHERS)}",
            f"ip xfrm policy add {ends} proto {selector} dir {direction} "
            f"tmpl {outer} proto esp mode {mode}"]

    def add_ipsec(self, host: Host) -> None:
        if self.ipsec:
            host.encrypts = True
            self.protect(host, "out", self.ipsec)
            self.protect(host, "in", self.ipsec)

    def add_offloads(self, host: Host) -> None:
        for netdev in host.stack:
            name = f"{host.name}.{netdev.name}.offloads"
            if self.dice.maybe(name, 0.7 if netdev.name == "wire" else 0.3):
                roll = self.dice.roll(f"{name} signs")
                signs = " ".join(roll.choice("++-") + feature for feature in OFFLOADS)
                self.early[netdev.netns].append(f"offload {netdev.name} {signs}")

    def add_queues(self, host: Host) -> None:
        """Each has room for a whole UC message, and none for a whole RC message."""
        dice = self.dice
        frame = min(self.mtu, 4200) + 200
        rate = f"rate {max(frame // 1000, 1)}mbit"
        bucket = f"tbf {rate} burst {2 * frame} limit {4 * frame}"
        qdiscs = {"fq": ["fq"], "fq_codel": ["fq_codel"], "tbf": [bucket],
                  "tbf+fq_codel": [bucket, "fq_codel limit 6"],
                  "netem_limit": ["netem delay 5ms limit 6"],
                  "netem_loss": ["netem loss 4% duplicate 2% delay 1ms reorder 5%"]}
        if kind := dice.maybe(f"{host.name}.qdisc", 0.4, ("tbf", *qdiscs)):
            self.lossy |= kind not in ("fq", "fq_codel")
            netdev = dice.pick(f"{host.name} qdisc on", (host.top, *host.stack))
            self.early[netdev.netns] += [
                f"tc qdisc add dev {netdev.name} {place} {qdisc}"
                for place, qdisc in zip(("root handle 1:", "parent 1:"), qdiscs[kind])]

        # What comes out of a tunnel passes the ingress again, and a UC message has three packets.
        burst = frame * (7 if self.ipsec == "tunnel" else 5)
        actions = {"filter": "pass random determ drop 13",
                   "policer": f"police {rate} burst {burst} mtu 65535 conform-exceed drop"}
        netdev = dice.pick(f"{host.name} filter on", host.stack)
        filters = [f"tc filter add dev {netdev.name} {side} matchall action {actions[kind]}"
                   for side in ("ingress", "egress")
                   if (kind := dice.maybe(f"{host.name}.{side}", 0.12, tuple(actions)))]
        if filters:
            self.lossy = True
            self.early[netdev.netns] += [f"tc qdisc add dev {netdev.name} clsact", *filters]

    def add_table(self, host: Host, name: str, chains: dict[str, str], late: bool = False) -> None:
        """The keys are what follows "type" in a chain, and the values are the rest of it."""
        (self.late if late else self.early)[host.top.netns].append(
            f"nft table inet {name} {{ " +
            " ".join(f"chain c{number} {{ type {hook}; {rules}; }};"
                     for number, (hook, rules) in enumerate(chains.items())) + " }")

    def add_netfilter(self, host: Host) -> None:
        incoming, outgoing = "filter hook input priority 0", "filter hook output priority 0"
        closed = f"policy drop; iif lo accept; {OPEN_PORTS}"
        # Docker's rules are for other traffic. The second choice maps an address to itself.
        version = "ip" if self.family == 4 else "ip6"
        source_nat = "ip saddr 172.17.0.0/16 masquerade; " + self.dice.pick(
            f"{host.name} snat", ("accept", f"udp dport 4791 snat {version} to {host.address}"))
        tables = {
            "firewall": (0.25, {incoming: closed, outgoing: f"policy drop; {OPEN_PORTS}"}),
            "conntrack": (0.2, {incoming: "policy drop; ct state established,related accept; "
                                f"udp dport 4791 ct state invalid drop; {OPEN_PORTS}"}),
            "nat": (0.25, {
                "nat hook prerouting priority -100": "tcp dport 80 dnat ip to 172.17.0.2",
                "nat hook postrouting priority 100": source_nat}),
            "dropper": (0.08, {self.dice.pick(f"{host.name} dropper", (incoming, outgoing)):
                               "udp dport 4791 numgen inc mod 17 16 drop"}),
        }
        for name, (chance, chains) in tables.items():
            if when := self.dice.maybe(f"{host.name}.{name}", chance, ("before", "after")):
                self.lossy |= name == "dropper"
                self.add_table(host, name, chains, late=when == "after")

    def add_obstacle(self) -> None:
        """Where plain UDP does not get through, RDMA must not either."""
        kind = self.dice.maybe("obstacle", 0.08, ("drop", "reject", "output", "policy", "snat"))
        if not kind:
            return
        sender = self.dice.pick("obstructed", self.hosts)
        sender.fate = "lost"
        if kind == "policy" and not self.ipsec:
            self.protect(self.peer(sender), "in", "transport")
        elif kind == "snat" and not self.ipsec:
            sender.fate = "changed"
            self.add_table(sender, "obstacle", {
                "nat hook postrouting priority 90": "udp dport 4791 snat to :1024-2047"})
        elif kind == "output":
            self.add_table(sender, "obstacle",
                           {"filter hook output priority 1": "udp dport 4791 drop"})
        else:
            verdict = "reject" if kind == "reject" else "drop"
            self.add_table(self.peer(sender), "obstacle",
                           {"filter hook input priority 1": f"udp dport 4791 {verdict}"})

    def roce_datagram(self) -> int:
        """The UDP payload of the longest packet: a full path MTU under a WRITE's headers."""
        return max(size for size in (256, 512, 1024, 2048, 4096) if size + 96 <= self.mtu) + 36

    def __str__(self) -> str:
        tools = ("ip", "set", "offload", "tc", "nft")
        lines = [f"seed {self.seed}", *(f"netns {netns}" for netns in self.early)]

        def add(commands: dict[int, list[str]]) -> None:
            # The wire is made in namespace 2, and a container's netdev in its host.
            for netns in sorted(commands, key=(2, 0, 1, 3, 4).index):
                lines.append(f"netns {netns}")
                lines.extend(sorted(commands[netns], key=lambda line: tools.index(line.split()[0])))

        add(self.early)
        for host in self.hosts:
            patience = PATIENCE_MS if host.fate == "unchanged" else SHORT_PATIENCE_MS
            frames = "esp" if host.encrypts else "rewritten" if host.fate == "changed" else "clear"
            wire = host.stack[0]
            lines += [f"netns {host.top.netns}",
                      f"end {host.name} rxe{host.name} {host.top.name} {host.address} {patience} "
                      f"{host.vrf}",
                      f"device rxe{host.name} {host.device_on}",
                      f"netns {wire.netns}", f"watch {host.name} wire {wire.mtu} {frames}"]
        add(self.late)
        lines += [f"reach {PATIENCE_MS}", f"traffic {'lossy' if self.lossy else 'lossless'}"]
        lines += [f"show bad_icrcs.{host.name} /sys/class/infiniband/rxe{self.peer(host).name}"
                  "/ports/1/hw_counters/drop_bad_icrc" for host in self.hosts]
        lines += ["rdma link del rxea", "rdma link del rxeb", "frames",
                  f"oracle {self.roce_datagram()}"]
        if INITIAL_NETNS in self.early:
            lines += [f"netns {INITIAL_NETNS}", f"ip link del group {GROUP}",
                      "ip xfrm policy flush", "ip xfrm state flush"]
            if any(line.startswith("nft") for line in self.early[0] + self.late.get(0, [])):
                lines.append("nft flush ruleset")
        return "".join(" ".join(line.split()) + "\n" for line in lines)


def netns_path(number: int) -> str:
    return f"/proc/self/fd/{100 + number}"
