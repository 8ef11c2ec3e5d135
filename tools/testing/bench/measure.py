# SPDX-License-Identifier: GPL-2.0-only
"""Sets up one contender in a guest, and measures one case."""
import math
import re
from dataclasses import dataclass, field

from harness import Failure, wait_until
from harness.guest import Guest
from harness.topology import Net

from . import recovery, registration
from .cases import BOTTLENECK_MBIT, DELAY, MIB, Case

NVMET = "/sys/kernel/config/nvmet"
PERFTEST_PORT = 18515


@dataclass
class Sample:
    """One flow's result. In a guest that counts instructions, ns is also their number."""
    transport: str
    messages: float
    ns: float
    finished: bool = True
    counters: dict[str, int] = field(default_factory=dict)


def parse_samples(output: str) -> list[Sample]:
    samples = [Sample(transport, int(messages), int(ns), finished == "1")
               for transport, messages, ns, finished in
               re.findall(r"^(\w+) messages=(\d+) ns=(\d+) finished=(\d)$", output, re.M)]
    if not samples:
        raise Failure(f"no result in: {output}")
    return samples


def load_arguments(case: Case, contender: str, source: str, target: str) -> list[str]:
    settings = {"size": case.size, **case.settings}
    if contender == "tcp":
        settings.update(rdma=0, tcp=1)
    return [case.operation, source, target,
            *(f"{name}={value}" for name, value in settings.items())]


def network(guest: Guest, case: Case, contender: str) -> Net:
    provider = {"ours": "ours", "mem-reg": "ours", "mainline": "mainline"}.get(contender)
    guest.begin(provider, timeout=1800)
    net = (guest.wire if case.topology == "wire" else guest.switch)(case.mtu, rdma=bool(provider))
    if contender == "siw":
        guest.load("siw")
        for end in (net.a, net.b):
            guest.run(["rdma", "link", "add", f"siw{end.netdev}", "type", "siw",
                       "netdev", end.netdev])
    if case.ecn:
        mark_instead_of_dropping(guest, net)
    elif case.netem:
        net.netem(case.netem)
    return net


def mark_instead_of_dropping(guest: Guest, net: Net) -> None:
    guest.write("/proc/sys/net/ipv4/tcp_ecn", 1)
    guest.defer(lambda: guest.write("/proc/sys/net/ipv4/tcp_ecn", 2))
    for end in (net.a, net.b):
        guest.write(f"/sys/class/infiniband/{end.dev}/ecn", 1)
        add = f"tc qdisc add dev {end.port}"
        guest.run(f"{add} root handle 1: netem {DELAY}; {add} parent 1: handle 2: "
                  f"tbf rate {BOTTLENECK_MBIT}mbit burst 16k limit 1; {add} parent 2: "
                  "red limit 220k min 30k max 90k avpkt 1100 burst 50 probability 0.1 ecn "
                  f"bandwidth {BOTTLENECK_MBIT}mbit")


def messages(guest: Guest, net: Net, case: Case, contender: str) -> list[Sample]:
    server = guest.start(["rdma-load", "serve", net.a.ip])
    server.wait_for("serving")
    try:
        return parse_samples(guest.run(
            ["rdma-load", *load_arguments(case, contender, net.b.ip, net.a.ip)], timeout=1800).out)
    except Failure as error:
        raise Failure(f"{error}\n{server.err}") from None


def map_rnbd(guest: Guest, net: Net, contender: str) -> str:
    for name in ("rtrs_core", "rtrs_server", "rtrs_client", "rnbd_server", "rnbd_client"):
        guest.load(name, origin=contender)
    guest.write("/sys/class/rnbd-client/ctl/map_device",
                f"sessname=bench path=ip:{net.b.ip},ip:{net.a.ip} device_path=/dev/ram0")
    return "/dev/rnbd0"


def connect_nvme(guest: Guest, net: Net) -> str:
    guest.load("nvmet_tcp")
    guest.load("nvme_tcp")
    subsystem, port = f"{NVMET}/subsystems/bench", f"{NVMET}/ports/1"
    guest.run(["mkdir", subsystem, f"{subsystem}/namespaces/1", port])
    guest.defer(f"rm {port}/subsystems/bench; rmdir {port} {subsystem}/namespaces/1 {subsystem}")
    for path, value in ((f"{subsystem}/attr_allow_any_host", "1"),
                        (f"{subsystem}/namespaces/1/device_path", "/dev/ram0"),
                        (f"{subsystem}/namespaces/1/enable", "1"),
                        (f"{port}/addr_trtype", "tcp"), (f"{port}/addr_adrfam", "ipv4"),
                        (f"{port}/addr_traddr", net.a.ip), (f"{port}/addr_trsvcid", "4420")):
        guest.write(path, value)
    guest.run(["ln", "-s", subsystem, f"{port}/subsystems/bench"])
    guest.write("/dev/nvme-fabrics", f"transport=tcp,nqn=bench,traddr={net.a.ip},trsvcid=4420,"
                                     f"host_traddr={net.b.ip}")
    guest.defer("echo 1 | tee /sys/class/nvme/nvme*/delete_controller")
    return "/dev/" + wait_until(lambda: next((name for name in guest.listdir("/dev")
                                              if re.fullmatch(r"nvme\d+n1", name)), None),
                                "the NVMe namespace")


def blocks(guest: Guest, net: Net, case: Case, contender: str) -> list[Sample]:
    guest.load("brd")
    if contender == "nvme-tcp":
        device = connect_nvme(guest, net)
    else:
        device = map_rnbd(guest, net, contender)
    return parse_samples(guest.run(["block-load", device, case.operation, case.size, 200]).out)


def perftest(guest: Guest, net: Net, case: Case) -> list[Sample]:
    kind = case.group.removeprefix("perftest-")
    iterations = max(5, min(3000, 32 * MIB // case.size) // (4 if kind == "lat" else 1))
    command = f"ib_{case.operation}_{kind} -F -s {case.size} -n {iterations}" + \
        (" -N" if kind == "bw" else "")
    server = guest.start(f"{command} -d {net.a.dev} -x {net.a.gid}")
    guest.wait_listening(PERFTEST_PORT)
    output = guest.run(f"{command} -d {net.b.dev} -x {net.b.gid} {net.a.ip}").out
    server.wait()
    row = re.search(rf"^ *{case.size} +{iterations} .*", output, re.M)
    if not row:
        raise Failure(f"no result in: {output}")
    # The fifth column is millions of messages a second, or the median latency in microseconds.
    value = float(row[0].split()[4])
    if not 0 < value < math.inf:
        raise Failure(f"perftest could not calibrate its clock; run this case again: {row[0]}")
    return [Sample("rdma", 1, 1000 / value if kind == "bw" else 1000 * value)]


def measure(guest: Guest, net: Net, case: Case, contender: str) -> list[Sample]:
    if case.group.startswith("perftest"):
        return perftest(guest, net, case)
    if case.group == "recovery":
        return [Sample("rdma", 1, 1e9 * recovery.worst_seconds(guest, net, case))]
    if case.group == "registration":
        return [Sample("rdma", *registration.transfer(guest, net, case, contender))]
    samples = (blocks if case.group == "blocks" else messages)(guest, net, case, contender)
    if contender == "ours":
        first, second = net.a.counters(), net.b.counters()
        samples[0].counters = {name: first[name] + second[name] for name in first}
    return samples
