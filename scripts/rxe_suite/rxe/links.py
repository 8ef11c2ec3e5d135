# SPDX-License-Identifier: GPL-2.0-only
"""rxe up and rxe down."""
import argparse
import ipaddress
import itertools
import json
import secrets
import shlex
import time
from pathlib import Path
from typing import Optional

from ..errors import Error
from ..system import read, run
from .devices import DEVICES, NETDEVS, Device, all_devices, require_module
from .made import HINT, Made, identity, recording
from .result import Result, lines

PRIVATE = "rxe-local"
# Each end of the pair has a namespace, a veth and a device of its name.
PAIR = {"rxe-a": "192.0.2.1", "rxe-b": "192.0.2.2"}
# RFC 5737 keeps these from real networks.
SPARE_ADDRESSES = ("192.0.2.1", "198.51.100.1", "203.0.113.1")
# It holds the largest path MTU.
MTU = "4200"
# The RDMA core enters a new address a moment later, and IPv6 first checks it for a second.
GID_PATIENCE = 5


def ip(*words: str, namespace: str = "") -> str:
    return run("ip", *(("-netns", namespace) if namespace else ()), *words, hint=HINT)


def load(made: Made, name: str, *parameters: str) -> None:
    if not Path("/sys/module", name).exists():
        run("modprobe", name, *parameters, hint="rxe-doctor")
        if identity("module", name):
            made.add("module", name)


def claim(made: Made, kind: str, name: str) -> bool:
    """Whether it has yet to be made."""
    if made.has(kind, name):
        return False
    if identity(kind, name):
        raise Error(f'the {kind} {name} exists, and "rxe up" did not make it', "remove it first")
    return True


def random_mac() -> str:
    return ":".join(f"{byte:02x}" for byte in b"\x02" + secrets.token_bytes(5))


def link_local(mac: str) -> str:
    """What the RDMA core makes GID 0."""
    raw = bytes.fromhex(mac.replace(":", ""))
    return str(ipaddress.IPv6Address(b"\xfe\x80" + bytes(6) + bytes([raw[0] ^ 2]) + raw[1:3] +
                                     b"\xff\xfe" + raw[3:]))


def has_ipv6() -> bool:
    return read(Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")) == "0"


def configure(netdev: str, mac: str, address: str, namespace: str = "") -> None:
    """Duplicate address detection would keep GID 0 from working for a second."""
    if has_ipv6():
        ip("address", "add", f"{link_local(mac)}/64", "dev", netdev, "nodad", namespace=namespace)
    ip("address", "add", address, "dev", netdev, namespace=namespace)
    ip("link", "set", "dev", netdev, "up", namespace=namespace)


def spare_address() -> str:
    routed = [ipaddress.ip_network(route["dst"]) for route in
              json.loads(ip("-4", "-json", "route", "show", "table", "all") or "[]")
              if route["dst"] != "default"]
    for address in SPARE_ADDRESSES:
        # A VPN covers everything with two halves.
        if not any(ipaddress.ip_address(address) in net and net.prefixlen > 8 for net in routed):
            return f"{address}/32"
    raise Error(f"{', '.join(SPARE_ADDRESSES)} are all in use", "give one with --address")


def device_on(netdev: str) -> Optional[Device]:
    """Other namespaces may have netdevs of that name, but not with that MAC address."""
    mac = read(NETDEVS / netdev / "address")
    for device in all_devices():
        if device.netdev == netdev and \
                (not device.is_ethernet() or link_local(mac) == str(device.gids().get(0))):
            return device
    return None


def add_device(made: Made, netdev: str) -> Device:
    if device := device_on(netdev):
        return device
    name = next(name for number in itertools.count()
                if not (DEVICES / (name := f"rxe{number}")).exists())
    run("rdma", "link", "add", name, "type", "rxe", "netdev", netdev, hint=HINT)
    made.add("device", name)
    return Device(name)


def wait_for_gids(device: Device, address: Optional[str]) -> dict[int, str]:
    """Only that of the address, if one is given."""
    deadline = time.monotonic() + GID_PATIENCE
    while read(device.port / "state").endswith("ACTIVE") and time.monotonic() < deadline and \
            ip("-oneline", "address", "show", "dev", device.netdev):
        if usable := {index: own for index, own in device.usable_gids().items()
                      if not address or address.startswith(f"{own}/")}:
            return usable
        time.sleep(0.1)
    return {}


def up_on_netdev(made: Made, netdev: str, address: Optional[str]) -> Result:
    if address and not identity("address", f"{address} on {netdev}"):
        ip("address", "add", address, "dev", netdev)
        made.add("address", f"{address} on {netdev}")
    device = add_device(made, netdev)
    data = {"device": device.name, "netdev": netdev, "gid_index": None, "address": None}
    if not (usable := wait_for_gids(device, address)):
        return Result({"devices": [data]}, lines([
            f"{device.name} is on {netdev}, which is down or has no address",
            f"  next: rxe-doctor {shlex.quote(device.name)}"]))
    index, own = next(iter(usable.items()))
    pingpong = shlex.join(["ibv_rc_pingpong", "-d", device.name, "-g", str(index)])
    return Result({"devices": [{**data, "gid_index": index, "address": own}]}, lines([
        f"{device.name} is on {netdev}; GID index {index} is {own}. Try:",
        f"  {pingpong} & sleep 1; {pingpong} localhost"]))


def up_private(made: Made, address: Optional[str]) -> Result:
    if claim(made, "netdev", PRIVATE):
        mac, address = random_mac(), address or spare_address()
        load(made, "dummy", "numdummies=0")
        ip("link", "add", PRIVATE, "address", mac, "mtu", MTU, "type", "dummy")
        made.add("netdev", PRIVATE)
        configure(PRIVATE, mac, address)
    return up_on_netdev(made, PRIVATE, address)


def make_pair(made: Made) -> None:
    macs = {name: random_mac() for name in PAIR}
    load(made, "veth")
    for name in PAIR:
        ip("netns", "add", name)
        made.add("namespace", name)
    a, b = ((name, "netns", name, "address", macs[name], "mtu", MTU) for name in PAIR)
    ip("link", "add", *a, "type", "veth", "peer", "name", *b)
    for name, other in itertools.permutations(PAIR):
        ip("link", "set", "dev", "lo", "up", namespace=name)
        configure(name, macs[name], f"{PAIR[name]}/24", name)
        # The RDMA core can miss an answer as quick as a veth's, and then waits out its timeout.
        for address in [PAIR[other]] + has_ipv6() * [link_local(macs[other])]:
            ip("neigh", "add", address, "dev", name, "lladdr", macs[other], namespace=name)


def up_pair(made: Made) -> Result:
    missing = [name for name in PAIR if claim(made, "namespace", name)]
    if len(missing) == 1:
        raise Error(f"the namespace {missing[0]} has been deleted", "rxe down; rxe up --pair")
    if missing:
        make_pair(made)
    exclusive = "exclusive" in run("rdma", "system", "show")
    devices = []
    for name, address in PAIR.items():
        inside = ("netns", "exec", name)
        if not run("ip", *inside, "rdma", "dev", "show", name):
            ip(*inside, "rdma", "link", "add", name, "type", "rxe", "netdev", name)
            if exclusive:
                run("rdma", "dev", "set", name, "netns", name, hint=HINT)
            else:
                made.add("device", name)
        # The core enters a new device's addresses in order, before the link is added.
        table = ip(*inside, "cat", *(f"{Device(name).port}/gids/{index}" for index in range(2)))
        index = [ipaddress.IPv6Address(gid).ipv4_mapped for gid in table.split()].index(
            ipaddress.IPv4Address(address))
        devices.append({"device": name, "netdev": name, "namespace": name, "gid_index": index,
                        "address": address})
    server, client = (f"ip netns exec {end['device']} ibv_rc_pingpong -d {end['device']} "
                      f"-g {end['gid_index']}" for end in devices)
    return Result({"devices": devices}, lines([
        *(f"{end['device']} is in the namespace {end['namespace']}; "
          f"GID index {end['gid_index']} is {end['address']}" for end in devices),
        "Try:", f"  {server} & sleep 1; {client} {devices[0]['address']}"]))


def up(args: argparse.Namespace) -> Result:
    if args.netdev is not None and args.netdev not in (path.name for path in NETDEVS.iterdir()):
        raise Error(f"there is no netdev {args.netdev}", "ip link")
    with recording() as made:
        load(made, "rdma_rxe")
        require_module()
        for name in ("ib_uverbs", "rdma_ucm"):
            load(made, name)
        if args.pair:
            return up_pair(made)
        if args.netdev:
            return up_on_netdev(made, args.netdev, args.address)
        return up_private(made, args.address)


def down(args: argparse.Namespace) -> Result:
    with recording() as made:
        removed = made.undo()
    return Result({"removed": [{"kind": kind, "name": name} for kind, name in removed]},
                  lines(f"removed the {kind} {name}" for kind, name in removed) or
                  'nothing that "rxe up" made is left')
