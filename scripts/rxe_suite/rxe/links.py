# SPDX-License-Identifier: GPL-2.0-only
"""Adds a device to an existing netdev, or to a new private one."""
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
from .devices import DEVICES, Device, all_devices, link_local
from .made import HINT, Made, identity
from .result import Result, lines

PRIVATE = "rxe-local"
# These addresses are reserved for documentation, so real networks do not use them.
SPARE_ADDRESSES = ("192.0.2.1", "198.51.100.1", "203.0.113.1")
# Large enough for a path MTU of 4096.
MTU = "4200"
# Seconds to wait for a GID. The RDMA core adds it asynchronously, and IPv6 first spends a second on
# duplicate address detection.
GID_TIMEOUT = 5


def ip(*words: str) -> str:
    return run("ip", *words, hint=HINT)


def load(made: Made, name: str, *parameters: str) -> None:
    if not Path("/sys/module", name).exists():
        run("modprobe", name, *parameters, hint="rxe-doctor")
        if identity("module", name):
            made.add("module", name)


def claim(made: Made, kind: str, name: str) -> bool:
    """Return whether the object must still be created. Fail if someone else has created it."""
    if made.has(kind, name):
        return False
    if identity(kind, name):
        raise Error(f'the {kind} {name} exists, and "rxe up" did not make it', "remove it first")
    return True


def random_mac() -> str:
    return ":".join(f"{byte:02x}" for byte in b"\x02" + secrets.token_bytes(5))


def has_ipv6() -> bool:
    return read(Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")) == "0"


def address_commands(netdev: str, mac: str, address: str) -> list[str]:
    """Return "ip" commands that configure a netdev.

    They skip duplicate address detection, which would keep GID 0 from working for a second.
    """
    return [*has_ipv6() * [f"address add {link_local(mac)}/64 dev {netdev} nodad"],
            f"address add {address} dev {netdev}", f"link set dev {netdev} up"]


def spare_address() -> str:
    routed = [ipaddress.ip_network(route["dst"]) for route in
              json.loads(ip("-4", "-json", "route", "show", "table", "all") or "[]")
              if route["dst"] != "default"]
    for address in SPARE_ADDRESSES:
        # Ignore very wide routes, such as the two /1 routes with which a VPN covers everything.
        if not any(ipaddress.ip_address(address) in net and net.prefixlen > 8 for net in routed):
            return f"{address}/32"
    raise Error(f"{', '.join(SPARE_ADDRESSES)} are all in use", "give one with --address")


def add_device(made: Made, netdev: str, name: Optional[str]) -> Device:
    for device in all_devices():
        if device.netdev == netdev and device.netdev_is_here():
            if name not in (None, device.name):
                raise Error(f"{netdev} has the device {device.name} already", "leave --name out")
            return device
    if name and (DEVICES / name).exists():
        raise Error(f"there is another device {name}", "choose another --name")
    name = name or next(free for number in itertools.count()
                        if not (DEVICES / (free := f"rxe{number}")).exists())
    run("rdma", "link", "add", name, "type", "rxe", "netdev", netdev, hint=HINT)
    made.add("device", name)
    return Device(name)


def wait_for_gids(device: Device, address: Optional[str]) -> dict[int, str]:
    """Wait until the device has usable GIDs, or one for the given address. Return {} if not."""
    deadline = time.monotonic() + GID_TIMEOUT
    while read(device.port / "state").endswith("ACTIVE") and time.monotonic() < deadline and \
            ip("-oneline", "address", "show", "dev", device.netdev):
        if usable := {index: own for index, own in device.usable_gids().items()
                      if not address or address.startswith(f"{own}/")}:
            return usable
        time.sleep(0.1)
    return {}


def up_on_netdev(made: Made, netdev: str, address: Optional[str], name: Optional[str]) -> Result:
    if address and not identity("address", f"{address} on {netdev}"):
        ip("address", "add", address, "dev", netdev)
        made.add("address", f"{address} on {netdev}")
    device = add_device(made, netdev, name)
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


def up_private(made: Made, address: Optional[str], name: Optional[str]) -> Result:
    if claim(made, "netdev", PRIVATE):
        mac, address = random_mac(), address or spare_address()
        load(made, "dummy", "numdummies=0")
        ip("link", "add", PRIVATE, "address", mac, "mtu", MTU, "type", "dummy")
        made.add("netdev", PRIVATE)
        for command in address_commands(PRIVATE, mac, address):
            ip(*command.split())
    return up_on_netdev(made, PRIVATE, address, name)
