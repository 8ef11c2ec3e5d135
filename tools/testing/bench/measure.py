# SPDX-License-Identifier: GPL-2.0-only
"""Sets up one contender in a guest, and measures one case."""
import itertools
import math
import re
import secrets
from dataclasses import replace

from harness import Failure, wait_until
from harness.guest import Guest
from harness.process import Process
from harness.topology import Net, ip_batch, wait_for_carrier

from . import recovery, registration
from .cases import BOTTLENECK_MBIT, DELAY, MIB, REORDER_US, ROCE, TIME, Case
from .sample import Sample, parse_samples

NVMET = "/sys/kernel/config/nvmet"
PERFTEST_PORT = 18515
NETEM_DIST_SCALE = 8192


def words(settings: dict[str, int]) -> list[str]:
    return [f"{name}={value}" for name, value in settings.items()]


def load_arguments(case: Case, contender: str, source: str, target: str) -> list[str]:
    settings = {"size": case.size, **case.settings}
    if contender == "tcp":
        settings.update(rdma=0, tcp=settings.get("rdma", 1))
    return [case.operation, source, target, *words(settings)]


def network(guest: Guest, case: Case, contender: str) -> Net:
    provider = {"ours": "ours", "mem-reg": "ours", TIME: "ours",
                "mainline": "mainline"}.get(contender)
    guest.begin(provider, timeout=1800)
    net: Net = getattr(guest, case.topology)(case.mtu, rdma=bool(provider))
    if contender == "siw":
        guest.load("siw")
        for end in (net.a, net.b):
            guest.run(["rdma", "link", "add", f"siw{end.netdev}", "type", "siw",
                       "netdev", end.netdev])
    if case.card == "e1000e":
        for end in net.ends:
            guest.run(["ethtool", "-K", end.netdev, "tso", "on" if case.tso else "off"])
            wait_for_carrier(guest, end.netdev)
    if case.ecn:
        mark_instead_of_dropping(guest, net)
    elif case.shift:
        shift_one_percent(guest, net, case.shift)
    elif case.netem:
        net.netem(case.netem)
    if case.ipsec:
        encrypt(guest, net)
    if case.shaper:
        net.b.shape(*case.shaper)
    return net


def encrypt(guest: Guest, net: Net) -> None:
    """Put RoCE and TCP under ESP, with the mode and cipher that "rxe secure" negotiates."""
    guest.load("aesni_intel")
    guest.defer("ip xfrm policy flush; ip xfrm state flush")
    for here, there in itertools.permutations(net.ends):
        ends = f"src {here.ip} dst {there.ip}"
        ip_batch(guest, [f"xfrm state add {ends} proto esp spi 1000 mode transport flag esn "
                         f"replay-window 1024 aead rfc4106(gcm(aes)) 0x{secrets.token_hex(36)} 128",
                         *(f"xfrm policy add {ends} dir {direction} tmpl proto esp mode transport"
                           for direction in ("in", "out"))])


def shift_one_percent(guest: Guest, net: Net, shift: int) -> None:
    """netem's own reordering only makes packets early, so this draws delays from a table."""
    guest.write("/run/shift.dist", "0\n" * 99 + f"{shift * NETEM_DIST_SCALE}\n")
    for end in net.ends:
        guest.run(f"TC_LIB_DIR=/run tc qdisc add dev {end.port} root netem limit 100000 "
                  f"delay {REORDER_US}us {REORDER_US}us distribution shift")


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


def serve(guest: Guest, net: Net, case: Case) -> tuple[Process, str, str]:
    """Return the server, the client's address and the server's."""
    target, source = (str(end.ip6) if case.ipv6 else end.ip for end in (net.a, net.b))
    server = guest.start(["rdma-load", "serve", target])
    server.wait_for("serving")
    return server, source, target


def messages(guest: Guest, net: Net, case: Case, contender: str) -> list[Sample]:
    server, source, target = serve(guest, net, case)
    command = ["rdma-load", *load_arguments(case, contender, source, target)]
    try:
        return [sample for _ in range(case.connections)
                for sample in parse_samples(guest.run(command, timeout=1800).out)]
    except Failure as error:
        raise Failure(f"{error}\n{server.err}") from None


def incast(guest: Guest, net: Net, case: Case, contender: str) -> list[Sample]:
    samples = messages(guest, net, case, contender)
    receiver = net.b if case.operation == "read" else net.a
    samples[0].figures.update(receiver.queue_statistics(receiver.port))
    return samples


def cpus(guest: Guest, net: Net, case: Case, contender: str) -> list[Sample]:
    """A CPU is taken offline, because QEMU and the kernel run cheaper code in a one-CPU guest."""
    online = "/sys/devices/system/cpu/cpu1/online"
    guest.write(online, case.cpus - 1)
    samples = messages(guest, net, case, contender)
    guest.kill_processes()
    guest.write(online, 1)
    return samples


def generator(program: str, net: Net, case: Case, **settings: int) -> list[str]:
    """Return the command of a load generator that is both client and server."""
    return [program, case.operation, net.b.ip, net.a.ip, *words({**settings, **case.settings})]


def generate(program: str, guest: Guest, net: Net, case: Case, **settings: int) -> list[Sample]:
    return parse_samples(guest.run(generator(program, net, case, **settings), timeout=1800).out)


def requests(guest: Guest, net: Net, case: Case, contender: str) -> list[Sample]:
    return generate("request-load", guest, net, case, tcp=int(contender == "tcp"))


def deregistration(guest: Guest, net: Net, case: Case, contender: str) -> list[Sample]:
    return generate("region-load", guest, net, case)


def local_queue(guest: Guest, net: Net, case: Case, contender: str) -> list[Sample]:
    if contender == "mainline":
        # Mainline warns when READ responses are lost. The row should still be measured.
        guest.allow_log(r"WARNING: .* rxe_completer\+")
    before = net.b.queue_statistics()
    samples = generate("burst-load", guest, net, case, size=case.size)
    samples[0].figures.update({name: count - before[name]
                               for name, count in net.b.queue_statistics().items()})
    return samples


def map_rnbd(guest: Guest, net: Net, contender: str, disks: list[str]) -> list[str]:
    for name in ("rtrs_core", "rtrs_server", "rtrs_client", "rnbd_server", "rnbd_client"):
        guest.load(name, origin=contender)
    for disk in disks:
        guest.write("/sys/class/rnbd-client/ctl/map_device",
                    f"sessname=bench path=ip:{net.b.ip},ip:{net.a.ip} device_path={disk}")
    return [f"/dev/rnbd{index}" for index in range(len(disks))]


def connect_nvme(guest: Guest, net: Net, disks: list[str]) -> list[str]:
    guest.load("nvmet_tcp")
    guest.load("nvme_tcp")
    subsystem, port = f"{NVMET}/subsystems/bench", f"{NVMET}/ports/1"
    namespaces = [f"{subsystem}/namespaces/{index + 1}" for index in range(len(disks))]
    guest.run(["mkdir", subsystem, *namespaces, port])
    guest.defer(f"rm {port}/subsystems/bench; rmdir {port} {subsystem}/namespaces/* {subsystem}")
    for namespace, disk in zip(namespaces, disks):
        guest.write(f"{namespace}/device_path", disk)
        guest.write(f"{namespace}/enable", 1)
    for path, value in ((f"{subsystem}/attr_allow_any_host", "1"),
                        (f"{port}/addr_trtype", "tcp"), (f"{port}/addr_adrfam", "ipv4"),
                        (f"{port}/addr_traddr", net.a.ip), (f"{port}/addr_trsvcid", "4420")):
        guest.write(path, value)
    guest.run(["ln", "-s", subsystem, f"{port}/subsystems/bench"])
    guest.write("/dev/nvme-fabrics", f"transport=tcp,nqn=bench,traddr={net.a.ip},trsvcid=4420,"
                                     f"host_traddr={net.b.ip}")
    guest.defer("echo 1 | tee /sys/class/nvme/nvme*/delete_controller")

    def devices() -> list[str]:
        return [f"/dev/{name}" for name in guest.listdir("/dev")
                if re.fullmatch(r"nvme\d+n\d+", name)]

    wait_until(lambda: len(devices()) == len(disks), "the NVMe namespaces", 600)
    return devices()


def attach_disks(guest: Guest, net: Net, case: Case, contender: str, first: int = 0) -> list[str]:
    """Export RAM disks from number first on, attach them, and return block-load's command."""
    guest.load("brd", *([f"rd_nr={case.disks}"] if case.disks > 1 else []))
    disks = [f"/dev/ram{first + index}" for index in range(case.disks)]
    devices = connect_nvme(guest, net, disks) if contender == "nvme-tcp" else \
        map_rnbd(guest, net, contender, disks)
    return ["block-load", case.operation, ",".join(devices),
            *words({"size": case.size, **case.settings})]


def blocks(guest: Guest, net: Net, case: Case, contender: str) -> list[Sample]:
    return parse_samples(guest.run(attach_disks(guest, net, case, contender)).out)


def paired_commands(guest: Guest, net: Net, case: Case,
                    settings: dict[str, int]) -> list[list[str]]:
    """Set up ours and TCP side by side, and return the command of each one's load."""
    case = replace(case, settings={**case.settings, **settings})
    if case.group == "blocks":
        return [attach_disks(guest, net, case, contender, first)
                for first, contender in enumerate(("ours", "nvme-tcp"))]
    if case.group == "requests":
        return [generator("request-load", net, case, tcp=tcp) for tcp in (0, 1)]
    _, source, target = serve(guest, net, case)
    return [["rdma-load", *load_arguments(case, contender, source, target)]
            for contender in ("ours", "tcp")]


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


LOADS = {"blocks": blocks, "incast": incast, "requests": requests, "local-queue": local_queue,
         "deregistration": deregistration, "disks": blocks, "cpus": cpus}


def measure(guest: Guest, net: Net, case: Case, contender: str) -> list[Sample]:
    if case.group.startswith("perftest"):
        return perftest(guest, net, case)
    if case.group == "recovery":
        return [Sample("rdma", 1, 1e9 * recovery.worst_seconds(guest, net, case))]
    if case.group == "registration":
        return [Sample("rdma", *registration.transfer(guest, net, case, contender))]
    before = net.counters() if contender in ROCE else {}
    samples = LOADS.get(case.group, messages)(guest, net, case, contender)
    if before:
        samples[0].counters = {name: count - before[name] for name, count in net.counters().items()}
    return samples
