# SPDX-License-Identifier: GPL-2.0-only
"""Networks for tests.

wire      a0 ------------------------------ b0     one veth pair, which carries batches whole
switch    a0 --- pa0 [ bridge sw0 ] pb0 --- b0     batches are split, and packets can be lost
card      eth0 ---------------------------- eth1   a real driver, with its qdisc and NAPI
host      a0                                       both ends on one device
connect   eth0 ---------------------------- eth0   two guests
"""
import functools
import ipaddress
import json
import signal
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, Optional

from .errors import wait_until

if TYPE_CHECKING:
    from .guest import Guest

PREFIXES = (("192.0.2.", "2001:db8::"), ("198.51.100.", "2001:db8:1::"))
# The size of a device's GID table in tests. No test needs more.
GIDS = 32

# The local table comes late, so that a rule can send local addresses across a wire.
DEFAULT_RULES = ("rule add pref 100 lookup local", "rule add pref 32766 lookup main")
FIRST_TIME = ["rule del pref 0", "link set lo up"]
# A guest has Debian's sysctls. These are set on a topology's own netdevs, and nowhere else.
# IPv6 addresses work at once and survive a link going down, and no router is solicited.
STEADY_IPV6 = {"accept_dad": 0, "router_solicitations": 0, "keep_addr_on_down": 1}
# Both ends of a wire are in one namespace, so each receives from a local address.
ACROSS_IPV4 = {"accept_local": 1, "arp_ignore": 1, "arp_announce": 2}


def ip_batch(guest: "Guest", commands: list[str], *options: str) -> None:
    guest.write("/run/batch", "".join(f"{command}\n" for command in commands))
    guest.run(["ip", *options, "-batch", "/run/batch"])


def has_ipv6(guest: "Guest") -> bool:
    return guest.exists("/proc/net/if_inet6")


def configure(guest: "Guest", netdev: str, family: str, settings: dict[str, int]) -> None:
    """Set the netdev's sysctls. A card outlives the test, and gets its old values back."""
    if family == "ipv6" and not has_ipv6(guest):
        return
    for name, value in settings.items():
        path = f"/proc/sys/net/{family}/conf/{netdev}/{name}"
        if netdev.startswith("eth"):
            guest.defer(functools.partial(guest.write, path, guest.read(path)))
        guest.write(path, value)


def reset_rules(guest: "Guest", first: bool = False) -> None:
    for family in ("-4", "-6") if has_ipv6(guest) else ("-4",):
        ip_batch(guest, ["rule flush", *DEFAULT_RULES] + first * FIRST_TIME, family)
    guest.has_rules = False


@dataclass
class End:
    guest: "Guest"
    dev: str
    netdev: str
    ip: str
    ip6: Optional[str] = None
    port: Optional[str] = None
    gid: int = -1
    gid6: int = -1
    # The ip commands that restore its routes and neighbours after the link has been down.
    routes: list[str] = field(default_factory=list)

    def _wait_gid(self, address: str) -> int:
        wanted = ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}")
        table = f"/sys/class/infiniband/{self.dev}/ports/1/gids"
        return wait_until(lambda: next(
            ([index] for index in range(GIDS)
             if ipaddress.IPv6Address(self.guest.read(f"{table}/{index}").strip()) == wanted),
            None), f"the GID of {address} on {self.dev}")[0]

    def find_gids(self) -> None:
        self.gid = self._wait_gid(self.ip)
        if self.ip6:
            self.gid6 = self._wait_gid(self.ip6)

    def add_link(self) -> None:
        self.guest.run(["rdma", "link", "add", self.dev, "type", "rxe", "netdev", self.netdev])
        self.guest.check_origin("rdma_rxe")
        if self.port and self.guest.switch_checks_icrc and self.guest.provider == "ours":
            # A receiver would skip the ICRC of some packets, because this kernel has made them.
            self.guest.write(f"/sys/class/infiniband/{self.dev}/shortcuts", 0)
        self.find_gids()

    def counters(self) -> dict[str, int]:
        directory = f"/sys/class/infiniband/{self.dev}/ports/1/hw_counters"
        # The core would otherwise answer from a cache for 10 ms.
        self.guest.write(f"{directory}/lifespan", "0")
        return {name: int(self.guest.read(f"{directory}/{name}"))
                for name in self.guest.listdir(directory) if name != "lifespan"}

    def tx_packets(self) -> int:
        return int(self.guest.read(f"/sys/class/net/{self.netdev}/statistics/tx_packets"))

    def queue_statistics(self, netdev: Optional[str] = None) -> dict[str, int]:
        """Return the root qdisc's counters, which include what its children drop."""
        root, = json.loads(self.guest.run(["tc", "-s", "-j", "qdisc", "show", "dev",
                                           netdev or self.netdev, "root"]).out)
        return {name: root[name] for name in ("packets", "drops", "overlimits")}

    def shape(self, mbit: int, queue: str) -> None:
        """Limit what this end sends. The bucket is smaller than a batch, so tbf splits those."""
        self.guest.write("/run/batch",
                         f"qdisc add dev {self.netdev} root handle 1: tbf rate {mbit}mbit "
                         f"burst 32k limit 1\nqdisc add dev {self.netdev} parent 1: {queue}\n")
        self.guest.run(["tc", "-batch", "/run/batch"])

    def set_link(self, up: bool) -> None:
        ip_batch(self.guest, [f"link set {self.netdev} up", *self.routes] if up else
                 [f"link set {self.netdev} down"])


@dataclass
class Capture:
    path: Path

    def packets(self) -> Any:
        from scapy.layers import inet, inet6, l2  # noqa: F401 (they register their link types)
        from scapy.utils import rdpcap
        return rdpcap(str(self.path))


@dataclass
class Net:
    a: End
    b: End
    cable: Optional[int] = None

    @property
    def ends(self) -> list[End]:
        return [self.a] if self.a is self.b else [self.a, self.b]

    def counters(self) -> dict[str, int]:
        """Return each counter, summed over the devices of the network."""
        each = [end.counters() for end in self.ends]
        return {name: sum(counters.get(name, 0) for counters in each) for name in each[0]}

    def netem(self, spec: Optional[str], toward: Optional[End] = None) -> None:
        for sender, receiver in ((self.a, self.b), (self.b, self.a)):
            if toward is None or toward is receiver:
                guest, netdev = sender.guest, receiver.port or sender.netdev
                # "replace" would keep an earlier rate.
                guest.run(["tc", "qdisc", "del", "dev", netdev, "root"], check=False)
                if spec:
                    guest.run(["tc", "qdisc", "add", "dev", netdev, "root", "netem", *spec.split()])

    @contextmanager
    def capture(self, netdev: Optional[str] = None) -> Iterator[Capture]:
        """Capture both directions, next to end a or on the given netdev."""
        guest = self.a.guest
        path = guest.share / f"capture{len(list(guest.share.glob('*.pcap')))}.pcap"
        if self.cable is not None and not netdev:
            guest.qemu.command("object-add", {"qom-type": "filter-dump", "id": path.stem,
                                              "netdev": f"cable{self.cable}", "file": str(path)})
            yield Capture(path)
            guest.qemu.command("object-del", {"id": path.stem})
            return
        netdev = netdev or self.a.port or self.a.netdev
        tcpdump = guest.start(["tcpdump", "-Z", "root", "-n", "-B", "65536", "-i", netdev,
                               "-w", path.name, "-U", "--print", "-q", "-l"])
        tcpdump.wait_for("listening on")
        yield Capture(path)
        # Once tcpdump has shown this frame, it has written every earlier one.
        guest.run(["mark_capture", netdev])
        tcpdump.wait_for("0x88b5")
        tcpdump.kill(signal.SIGINT)
        tcpdump.wait()
        guest.run(["mv", path.name, path])


def make_end(guest: "Guest", index: int, side: int, netdev: str) -> End:
    prefix, prefix6 = PREFIXES[index]
    return End(guest, f"rxe{2 * index + side - 1}", netdev, f"{prefix}{side}",
               f"{prefix6}{side}" if has_ipv6(guest) else None)


def address_commands(end: End, mtu: int) -> list[str]:
    commands = [f"link set {end.netdev} mtu {mtu} up", f"address add {end.ip}/24 dev {end.netdev}"]
    if end.ip6:
        commands.append(f"address add {end.ip6}/64 dev {end.netdev} nodad")
    return commands


def mac_address(index: int, side: int) -> str:
    return f"02:00:00:01:{index:02x}:{side:02x}"


def force_across(net: Net, index: int, mtu: int, commands: list[str]) -> None:
    """Both addresses are local, so only policy routing keeps their packets off the loopback.

    commands are the ip commands that create the netdevs.
    """
    if commands:
        ip_batch(net.a.guest, commands)
    net.a.guest.has_rules = True
    links: list[str] = []
    rules: list[str] = []
    rules6: list[str] = []
    for side, end, other in ((1, net.a, net.b), (2, net.b, net.a)):
        table = 10 * (index + 1) + side
        configure(end.guest, end.netdev, "ipv4", ACROSS_IPV4)
        configure(end.guest, end.netdev, "ipv6", STEADY_IPV6)
        links += [f"link set {end.netdev} address {mac_address(index, side)}",
                  *address_commands(end, mtu)]
        for family, source, target in ((rules, end.ip, other.ip), (rules6, end.ip6, other.ip6)):
            if target:
                # On veth, ARP is answered before the RDMA core starts to wait for it.
                end.routes += [f"route replace {target} dev {end.netdev} table {table}",
                               f"neigh replace {target} dev {end.netdev} "
                               f"lladdr {mac_address(index, 3 - side)}"]
                family += [f"rule add pref 10 iif {end.netdev} lookup local",
                           f"rule add pref 20 from {source} to {target} lookup {table}",
                           f"rule add pref 30 from {source} to {target} unreachable"]
    ip_batch(net.a.guest, links + net.a.routes + net.b.routes + rules)
    if rules6:
        ip_batch(net.a.guest, rules6, "-6")


def finish(net: Net, kind: str, rdma: bool) -> Net:
    net.a.guest.topologies.add(kind)
    if rdma:
        for end in net.ends:
            end.add_link()
    return net


def wire(guest: "Guest", mtu: int, index: int, rdma: bool) -> Net:
    net = Net(make_end(guest, index, 1, f"a{index}"), make_end(guest, index, 2, f"b{index}"))
    force_across(net, index, mtu, [f"link add {net.a.netdev} type veth peer name {net.b.netdev}"])
    return finish(net, "wire", rdma)


def switch(guest: "Guest", mtu: int, index: int, rdma: bool) -> Net:
    net = Net(make_end(guest, index, 1, f"a{index}"), make_end(guest, index, 2, f"b{index}"))
    commands = [f"link add sw{index} up type bridge mcast_snooping 0"]
    for end in (net.a, net.b):
        end.port = f"p{end.netdev}"
        commands += [f"link add {end.netdev} type veth peer name {end.port}",
                     f"link set {end.port} mtu {mtu} master sw{index} up"]
    ip_batch(guest, commands)
    configure(guest, f"sw{index}", "ipv6", STEADY_IPV6)
    for end in (net.a, net.b):
        configure(guest, str(end.port), "ipv6", STEADY_IPV6)
        guest.run(["ethtool", "-K", end.netdev, "tso", "off", "tx-udp-segmentation", "off",
                   "tx-gso-list", "off", "gro", "on"])
        # veth hands a packet to GRO only if its sender could not have sent a batch.
        guest.run(["ethtool", "-K", str(end.port), "tso", "off"])
    force_across(net, index, mtu, [])
    return finish(net, "switch", rdma)


def wait_for_carrier(guest: "Guest", netdev: str) -> None:
    wait_until(lambda: guest.read(f"/sys/class/net/{netdev}/operstate") != "down\n",
               f"{netdev} to have a link")


def card(guest: "Guest", mtu: int, rdma: bool) -> Net:
    """The cards are the last NICs, after any cables to a peer."""
    first, second = [name for name in guest.listdir("/sys/class/net")
                     if name.startswith("eth")][-2:]
    net = Net(make_end(guest, 0, 1, first), make_end(guest, 0, 2, second),
              cable=guest.qemu.card_cable)
    force_across(net, 0, mtu, [])
    for end in net.ends:
        wait_for_carrier(guest, end.netdev)
    return finish(net, "card", rdma)


def host(guest: "Guest", mtu: int, index: int, rdma: bool) -> Net:
    end = make_end(guest, index, 1, f"a{index}")
    # The other half of the pair only gives it a carrier.
    ip_batch(guest, [f"link add b{index} up type veth peer name {end.netdev}"])
    for netdev in (end.netdev, f"b{index}"):
        configure(guest, netdev, "ipv6", STEADY_IPV6)
    ip_batch(guest, address_commands(end, mtu))
    return finish(Net(end, end), "host", rdma)


def connect(guest: "Guest", peer: "Guest", mtu: int, index: int, rdma: bool) -> Net:
    net = Net(make_end(guest, index, 1, f"eth{index}"), make_end(peer, index, 2, f"eth{index}"),
              cable=index)
    for end in (net.a, net.b):
        ip_batch(end.guest, address_commands(end, mtu))
    # IPv6 starts up to a second after IPv4, and the RDMA core solicits a neighbour only once.
    for address in filter(None, (net.b.ip, net.b.ip6)):
        wait_until(lambda: not guest.run(["ping", "-c1", "-W1", address], check=False).status,
                   f"the peer to answer at {address}")
    return finish(net, "connect", rdma)
