# SPDX-License-Identifier: GPL-2.0-only
"""Check a host's Soft-RoCE set-up, and print each problem with the command that fixes it."""
import argparse
import ipaddress
import json
import os
import re
import resource
import shlex
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Iterator, Optional

from ..system import children, read
from ..text import printable
from . import firewall, library, probe, reports, secure_state, subnets
from .addresses import IP, Address, all_addresses
from .devices import (ARPHRD_ETHER, MODULE, NETDEVS, NODES, ROCE_PORT, SUITE_MARK, VERBS, Device,
                      all_devices, output_of, path_mtu)
from .links import PRIVATE
from .rulesets import read_tables
from .silence import MAX_PROBED, SILENT, bad_icrc

MIB = 1 << 20
WANTED_MEMLOCK = 64 * MIB
CAP_IPC_LOCK = 14
# Probe peers that failed to answer within this time.
RECENT_MS = 600000

# Explanations for rising counters. The first pattern that matches a counter's name applies.
COUNTER_CAUSES = (
    ("icrc", "packets arrive damaged, or something on the way rewrites their headers",
     "ethtool -S {netdev}"),
    ("rnr|no_receive", "a receiver has no receive posted", "rxe why"),
    ("stale_response", "responses arrive for PSNs that are not outstanding: they are duplicates, "
     "or the two ends were given different PSNs", "rxe why"),
    ("retry|retrans|seq|duplicate|send_err|hold_full",
     "packets are lost, or the peer does not answer",
     "tc -s qdisc show dev {netdev}; ip -s link show dev {netdev}"),
    ("link_downed", "the link is flapping", "ip monitor link dev {netdev}"),
    ("drop|_err$", "packets are refused",
     "echo 1 >/sys/kernel/tracing/events/rxe/drop/enable; cat /sys/kernel/tracing/trace_pipe"),
)
# These counters also rise with every RNR NAK, even if no packet is lost.
RNR_COMPANIONS = ("completer_retry_err", "retransmitted_pkts", "drop_out_of_sequence",
                  "duplicate_request", "sent_probes")


@dataclass
class Finding:
    check: str
    device: Optional[str]
    status: str
    message: str
    fix: Optional[str] = None


def ok(device: Device, check: str, message: str) -> Finding:
    return Finding(check, device.name, "ok", message)


def problem(device: Device, check: str, message: str, fix: str) -> Finding:
    """Build a finding. {device} and {netdev} in fix are replaced by shell-quoted names."""
    return Finding(check, device.name, "problem", message,
                   fix.format(device=shlex.quote(device.name), netdev=shlex.quote(device.netdev)))


def check_module() -> Finding:
    version = read(MODULE / "version")
    if SUITE_MARK in version:
        return Finding("module", None, "ok", f"rdma_rxe {version} is loaded")

    installed = SUITE_MARK in (output_of("modinfo", "-F", "version", "rdma_rxe") or "")
    steps = [] if installed else ["make -C RXE_SUITE_SOURCE install"]
    if MODULE.exists():
        message = "the kernel's own rdma_rxe is loaded, not rxe-suite's"
        steps.append("modprobe -r rdma_rxe")
    else:
        message = "rdma_rxe is not loaded"
    return Finding("module", None, "problem", message, " && ".join(steps + ["modprobe rdma_rxe"]))


def check_core() -> Iterator[Finding]:
    """Detect MLNX_OFED by its mlx_compat module.

    Its ib_core has different symbol versions from the kernel's.
    """
    if SUITE_MARK not in read(MODULE / "version") and (
            Path("/sys/module/mlx_compat").exists() or
            "mlx_compat" in (output_of("modinfo", "-F", "depends", "ib_core") or "")):
        yield Finding("core", None, "problem", "MLNX_OFED or DOCA has replaced the kernel's "
                      "ib_core, and rdma_rxe cannot be loaded with that one; its removal takes "
                      "the vendor's drivers away", "ofed_uninstall.sh && reboot")


def roce_port_is_bound() -> bool:
    sockets = read(Path("/proc/net/udp")) + "\n" + read(Path("/proc/net/udp6"))
    return bool(re.search(rf"^ *\d+: \w+:{ROCE_PORT:04X} ", sockets, re.M))


def explain_no_device(wanted: Optional[str], others: list[Device]) -> Iterator[Finding]:
    taken = {device.netdev for device in others}
    free = [path.name for path in children(NETDEVS)
            if read(path / "type") == ARPHRD_ETHER and read(path / "carrier") == "1" and
            "DEVTYPE=vlan" not in read(path / "uevent") and path.name not in taken]
    message = f"there is no rxe device {wanted}" if wanted else "there is no rxe device"
    if others:
        message += f" (only {', '.join(device.name for device in others)})"
    yield Finding("device", wanted, "problem", message,
                  shlex.join(["rdma", "link", "add", wanted or "rxe0", "type", "rxe", "netdev",
                              free[0] if free else "NETDEV"]))
    if not others and roce_port_is_bound():
        yield Finding("port", None, "problem",
                      f"something else holds UDP port {ROCE_PORT}; find it and stop it",
                      f"ss -ulpn 'sport = :{ROCE_PORT}'")


def check_link(device: Device) -> Finding:
    if read(device.port / "state").endswith("ACTIVE"):
        return ok(device, "link", f"active on {device.netdev}")
    if not subnets.is_up(device.netdev):
        return problem(device, "link", f"{device.netdev} is down", "ip link set dev {netdev} up")
    return problem(device, "link", f"{device.netdev} has no carrier; connect its cable, or bring "
                   "up its other end", "ip -d link show dev {netdev}")


def check_gids(device: Device, usable: dict[int, str]) -> Finding:
    if not usable:
        return problem(device, "gid", f"no GID is usable, because {device.netdev} has no address",
                       "ip address add ADDRESS/BITS dev {netdev}")
    index, address = next(iter(usable.items()))
    message = f"use GID index {index} ({address}): " \
              f"-g {index} for ibv_rc_pingpong, -x {index} for perftest"
    if 0 not in usable:
        where = device.netdev if device.netdev_is_here() else "this network namespace"
        message += f"; index 0 is no address of {where}, and gives " \
                   '"Failed to modify QP to RTR"'
    return ok(device, "gid", message)


def check_type(device: Device) -> Iterator[Finding]:
    if not device.is_ethernet():
        yield problem(device, "type", f"{device.netdev} is not Ethernet, so rdma_cm (rping, NVMe, "
                      "NFS, RNBD) finds no device on it; within one host use the netdev that "
                      '"rxe up" makes, and between hosts a VXLAN over this one',
                      "rxe up" if device.netdev == "lo" else
                      "ip link add vxlan0 up type vxlan id 1 dstport 4789 dev {netdev} remote PEER "
                      "&& rxe up vxlan0 --address ADDRESS/BITS")


def cards_below(netdev: Path) -> Iterator[Path]:
    """Yield the bus devices under a netdev. A bond or a bridge has several."""
    yield netdev / "device"
    for lower in netdev.glob("lower_*"):
        yield from cards_below(lower)


def check_cards(device: Device) -> Iterator[Finding]:
    for card in cards_below(NETDEVS / device.netdev):
        if (card / "driver").resolve().name != "mlx5_core":
            continue
        handle = f"pci/{card.resolve().name}"
        setting = output_of("devlink", "dev", "param", "show", handle, "name", "enable_roce")
        if "value true" in (setting or ""):
            yield problem(device, "card", f"the ConnectX {handle} has its own RoCE on, and takes "
                          f"UDP port {ROCE_PORT} before this host sees it; the reload takes its "
                          "netdev away for a moment", f"devlink dev param set {handle} name "
                          f"enable_roce value false cmode driverinit "
                          f"&& devlink dev reload {handle}")


def check_mtu(device: Device) -> Finding:
    mtu = int(read(NETDEVS / device.netdev / "mtu") or "0")
    active = path_mtu(mtu)
    message = f"the active MTU is {active}, from {device.netdev}'s {mtu}"
    if active < 1024:
        return problem(device, "mtu", f"{message}; many programs assume 1024",
                       "ip link set dev {netdev} mtu 1500")
    return ok(device, "mtu", message)


def check_node(device: Optional[str], name: str, numbers: str, module: str) -> Finding:
    """Check that a device node can be opened.

    numbers is its MAJOR:MINOR from sysfs, and is empty if the module is not loaded.
    """
    node = NODES / name
    if not numbers:
        message, fix = f"{module} is not loaded", f"modprobe {module}"
    elif os.path.isdir(NODES) and not os.access(NODES, os.X_OK, effective_ids=True):
        message = f"{node} cannot be reached: {NODES} has mode {NODES.stat().st_mode & 0o777:04o}"
        fix = f"chmod 755 {NODES}"
    elif not os.path.exists(node):
        message = f"{node} is missing; a container needs --device {NODES}"
        fix = f"mkdir -p {NODES} && mknod -m 666 {node} c {numbers.replace(':', ' ')}"
    else:
        try:
            os.close(os.open(node, os.O_RDWR))
            return Finding("access", device, "ok", f"{node} can be opened")
        except OSError as error:
            message, fix = f"{node} cannot be opened: {error.strerror}", f"chmod 666 {node}"
    return Finding("access", device, "problem", message, fix)


def check_verbs_node(device: Device) -> Finding:
    for path in children(VERBS):
        if read(path / "ibdev") == device.name:
            return check_node(device.name, path.name, read(path / "dev"), "ib_uverbs")
    return check_node(device.name, "uverbs", "", "ib_uverbs")


def check_library(devices: list[Device]) -> Iterator[Finding]:
    """Check that libibverbs lists the devices. Pass only devices whose node can be opened."""
    if not devices:
        return
    listed = library.listed_devices()
    unlisted = [device.name for device in devices if device.name not in (listed or ())]
    if not unlisted:
        yield Finding("library", None, "ok", "libibverbs finds the devices")
        return
    yield Finding("library", None, "problem", "libibverbs is not installed" if listed is None else
                  f"libibverbs does not find {', '.join(unlisted)}: rdma-core's rxe library, or "
                  "its file in /etc/libibverbs.d, is missing", library.install_command())


def check_card_link(device: Device) -> Finding:
    if os.path.exists(link := device.path / "device"):
        return ok(device, "sysfs", f'its link "device" leads to {link.resolve().name}')
    return ok(device, "sysfs", 'it has no link "device", which only a physical netdev gives, and '
              "only in the initial namespace; NCCL and libfabric cannot tell its NUMA node")


def check_subnet(device: Device, addresses: list[Address],
                 netdevs: list[str]) -> Iterator[Finding]:
    """Check the sysctls for a shared subnet. netdevs lists those that have an rxe device."""
    if lack := subnets.shortfall(device.netdev, addresses, netdevs):
        yield Finding("subnet", device.name, "problem", lack.sentence, lack.command) \
            if lack.hits_every_peer else ok(device, "subnet", lack.sentence)


def check_memlock() -> Finding:
    soft, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    effective = re.search(r"^CapEff:\s*(\w+)", read(Path("/proc/self/status")), re.M)
    # CAP_IPC_LOCK counts only in the initial user namespace, which is the one that maps all IDs.
    initial_ns = read(Path("/proc/self/uid_map")).split() in ([], ["0", "0", str(2**32 - 1)])
    if soft == resource.RLIM_INFINITY or \
            (effective and int(effective[1], 16) >> CAP_IPC_LOCK & 1 and initial_ns):
        return Finding("memlock", None, "ok", "locked memory is unlimited")
    message = f"locked memory is limited to {soft // 1024} KiB"
    if soft >= WANTED_MEMLOCK:
        return Finding("memlock", None, "ok", message)
    return Finding("memlock", None, "problem", f"{message}, so registering more fails with ENOMEM",
                   "ulimit -l unlimited" if hard == resource.RLIM_INFINITY else
                   "sudo prlimit --memlock=unlimited --pid $$")


def flow_of(device: Device, addresses: list[Address],
            peer: Optional[IP]) -> Optional[firewall.Flow]:
    """Return the flow to check against the firewall.

    Without a peer, assume one in the subnet of the best GID.
    """
    gids = device.usable_gids().values()
    for own in addresses:
        # Nothing leaves the private netdev, and a device's traffic to itself passes no firewall.
        if str(own.ip) in gids and own.netdev != PRIVATE and \
                (not peer or peer.version == own.ip.version):
            flow = firewall.Flow(own.netdev, own.ip,
                                 ipaddress.ip_network(peer) if peer else own.network)
            return flow if peer or own.network.num_addresses > 1 else flow.with_anybody
    return None


def check_firewall(flows: list[firewall.Flow]) -> Iterator[Finding]:
    tables, lacking = read_tables()
    found = {obstacle for flow in flows for obstacle in firewall.obstacles(tables, flow)}
    for obstacle in sorted(found, key=lambda each: (each.chain, each.fix)):
        if obstacle.certain:
            yield Finding("firewall", None, "problem",
                          f"chain {obstacle.chain} stops UDP port {ROCE_PORT}", obstacle.fix)
        else:
            yield Finding("firewall", None, "skipped",
                          f"cannot tell whether chain {obstacle.chain} stops UDP port {ROCE_PORT}: "
                          "that depends on the peer, which --peer names, or on more than addresses")
    if lacking:
        yield Finding("firewall", None, "skipped",
                      f"cannot tell: reading the rules needs {' and '.join(lacking)}, and root")
    elif not found:
        yield Finding("firewall", None, "ok", f"no rule stops UDP port {ROCE_PORT}")


def report(name: str) -> list[reports.Record]:
    """Return the records of a report, or [] if the module has no diagnostics."""
    return reports.records(name) if reports.REPORTS.exists() else []


def check_peers(devices: list[Device], addresses: list[Address],
                peer: Optional[IP]) -> Iterator[Finding]:
    """Probe the given peer or, without one, the peers that have recently failed to answer."""
    netdevs = {device.name: device.netdev for device in devices}
    silent = [each for each in (*report("qps"), *report("connections"), *report("failures"))
              if (each.get("cause") in SILENT or each.get("state") == "requested") and
              each["device"] in netdevs and each.get("age_ms", 0) < RECENT_MS and
              all(each["peer"] != str(own.ip) for own in addresses)]
    peers = {str(peer): 0} if peer else {
        probe.scoped(each["peer"], netdevs[each["device"]]): each["mtu"] for each in silent}
    for address, mtu in list(peers.items())[:MAX_PROBED]:
        if found := probe.obstacle(address, mtu):
            yield Finding("peer", None, "problem", found[1],
                          shlex.join(["tracepath", "-n", address]) if found[0] != "no_device" else
                          shlex.join(["ssh", address, "rxe-doctor"]))
        else:
            yield Finding("peer", None, "skipped",
                          f"{'' if peer else 'a QP has had no answer, but '}probes show nothing "
                          f"wrong with the path to {address}; run rxe-doctor there to check its "
                          "firewall, and for NAT")


def check_ipsec() -> Iterator[Finding]:
    if state := secure_state.collect(probe=True):
        yield from (Finding("ipsec", None, "ok", line) for line in secure_state.describe(state))
        for each in state["problems"]:
            yield Finding("ipsec", None, "problem", each["message"], each["hint"])
    elif secure_state.is_on():
        yield Finding("ipsec", None, "skipped", 'only root can read the state of "rxe secure"')


def check_counters(device: Device, before: dict[str, int], seconds: float) -> list[Finding]:
    rises = {name: value - before.get(name, value) for name, value in device.counters().items()}
    rising = [name for name, rise in rises.items() if rise > 0]
    if any("rnr" in name for name in rising):
        rising = [name for name in rising if name not in RNR_COMPANIONS]
    findings = []
    for pattern, cause, command in COUNTER_CAUSES:
        names = [name for name in rising if re.search(pattern, name)]
        rising = [name for name in rising if name not in names]
        if names:
            figures = ", ".join(f"{name} +{rises[name]}" for name in names)
            findings.append(problem(device, "counters", f"{figures}: {cause}", command))
    # A peer behind NAT retries only every few seconds, so its packets may miss the interval.
    for known in report("devices"):
        if known["device"] == device.name and not rises.get("drop_bad_icrc") and \
                (text := bad_icrc(known)):
            findings.append(problem(device, "counters", text,
                                    f"tcpdump -n -i {{netdev}} udp port {ROCE_PORT}"))
    if not findings and not before:
        return [Finding("counters", device.name, "skipped",
                        "they can be read only in the initial network namespace")]
    return findings or [ok(device, "counters", f"no error counter rose in {seconds:g} s")]


def examine(wanted: Optional[str], interval: float, peer: Optional[IP]) -> Iterator[Finding]:
    yield check_module()
    yield from check_core()
    everything = all_devices()
    devices = [device for device in everything if wanted in (None, device.name)]
    if not devices:
        yield from explain_no_device(wanted, everything)
    yield check_memlock()
    yield from check_ipsec()
    if not devices:
        return

    before = [device.counters() for device in devices]
    yield check_node(None, "rdma_cm", read(Path("/sys/class/misc/rdma_cm/dev")), "rdma_ucm")
    access = {device: check_verbs_node(device) for device in devices}
    yield from check_library([device for device in devices if access[device].status == "ok"])
    addresses = all_addresses()
    here = [device for device in everything if device.netdev_is_here()]
    yield from check_firewall([flow for device in devices
                               if (flow := flow_of(device, addresses, peer))])
    time.sleep(interval)
    for device, counters in zip(devices, before):
        yield access[device]
        usable = device.usable_gids()
        if device in here:
            yield from (check_link(device), check_gids(device, usable), check_mtu(device))
            yield from (*check_type(device), *check_cards(device), check_card_link(device))
            yield from check_subnet(device, addresses, [each.netdev for each in here])
        else:
            yield Finding("link", device.name, "skipped",
                          f"{device.netdev} is in another network namespace; run rxe-doctor there")
            # A macvlan gives its address to the device of its parent.
            if usable:
                yield check_gids(device, usable)
        yield from check_counters(device, counters, interval)
    yield from check_peers([device for device in devices if device in here], addresses, peer)


def seconds(text: str) -> float:
    if not 0 <= float(text) <= 3600:
        raise argparse.ArgumentTypeError("must be from 0 to 3600")
    return float(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", metavar="DEVICE", help="check only this rxe device")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--interval", type=seconds, default=1.0, metavar="SECONDS",
                        help="how long to watch the error counters (default: 1)")
    parser.add_argument("--peer", type=ipaddress.ip_address, metavar="ADDRESS",
                        help="also check the firewall for this host, and probe the path to it")
    arguments = parser.parse_args()

    findings = list(examine(arguments.device, arguments.interval, arguments.peer))
    problems = sum(finding.status == "problem" for finding in findings)
    if arguments.json:
        print(json.dumps({"problems": problems, "findings": list(map(asdict, findings))}, indent=2))
        return bool(problems)
    for finding in findings:
        status = "PROBLEM" if finding.status == "problem" else finding.status
        subject = f"{finding.device} {finding.check}" if finding.device else finding.check
        print(printable(f"{status:8}{subject}: {finding.message}"))
        if finding.fix:
            print(printable(f"{'':8}run: {finding.fix}"))
    return bool(problems)
