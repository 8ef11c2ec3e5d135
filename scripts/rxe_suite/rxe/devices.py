# SPDX-License-Identifier: GPL-2.0-only
"""Reads the rxe devices from sysfs."""
import ipaddress
import os
import subprocess
from pathlib import Path
from typing import Optional

from ..errors import Error
from ..system import children, read
from .addresses import all_addresses

ROCE_PORT = 4791
SUITE_MARK = "rxe-suite"
ARPHRD_ETHER = "1"
# Header bytes that the netdev's MTU must allow for in addition to the payload.
HEADER_ROOM = 84
PATH_MTUS = (256, 512, 1024, 2048, 4096)

MODULE = Path("/sys/module/rdma_rxe")
DEVICES = Path("/sys/class/infiniband")
NETDEVS = Path("/sys/class/net")
VERBS = Path("/sys/class/infiniband_verbs")
NODES = Path("/dev/infiniband")


def search_path() -> str:
    return os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"


def path_mtu(netdev_mtu: int) -> int:
    return max((size for size in PATH_MTUS if size + HEADER_ROOM <= netdev_mtu),
               default=PATH_MTUS[0])


def link_local(mac: str) -> str:
    """Return the link-local address that the RDMA core derives from a MAC address as GID 0."""
    raw = bytes.fromhex(mac.replace(":", ""))
    return str(ipaddress.IPv6Address(b"\xfe\x80" + bytes(6) + bytes([raw[0] ^ 2]) + raw[1:3] +
                                     b"\xff\xfe" + raw[3:]))


def verbs_node(device: str) -> Optional[Path]:
    return next((NODES / path.name for path in children(VERBS) if read(path / "ibdev") == device),
                None)


def output_of(*command: str) -> Optional[str]:
    """Return the command's output, or None if it is not installed or fails."""
    try:
        return subprocess.run(command, env={**os.environ, "PATH": search_path()}, check=True,
                              capture_output=True, text=True, errors="replace").stdout
    except (OSError, subprocess.CalledProcessError):
        return None


class Device:
    def __init__(self, name: str) -> None:
        self.name = name
        self.path = DEVICES / name
        self.port = self.path / "ports/1"
        self.netdev = read(self.path / "parent")

    def is_rxe(self) -> bool:
        return bool(self.netdev) and read(self.port / "link_layer") == "Ethernet" and \
            read(self.path / "node_type").endswith(": CA")

    def netdev_is_here(self) -> bool:
        """Return whether the netdev is in this network namespace.

        Names are not unique across namespaces, so compare the MAC address too.
        """
        if not self.is_ethernet():
            return (NETDEVS / self.netdev).exists()
        first = read(self.port / "gids/0")
        return not first.strip("0:") or \
            str(ipaddress.IPv6Address(first)) == link_local(read(NETDEVS / self.netdev / "address"))

    def is_ethernet(self) -> bool:
        return read(NETDEVS / self.netdev / "type") == ARPHRD_ETHER

    def gids(self) -> dict[int, ipaddress.IPv6Address]:
        table = {int(path.name): read(path) for path in children(self.port / "gids")}
        return {index: ipaddress.IPv6Address(text) for index, text in sorted(table.items())
                if text.strip("0:")}

    def usable_gids(self) -> dict[int, str]:
        """Return the GIDs that are addresses in this network namespace, by index, best first."""
        indexes = {gid.ipv4_mapped or gid: index for index, gid in reversed(self.gids().items())}
        return {indexes[own.ip]: str(own.ip) for own in all_addresses() if own.ip in indexes}

    def counters(self) -> dict[str, int]:
        values = {path.name: read(path) for path in children(self.port / "hw_counters")}
        return {name: int(value) for name, value in values.items() if value.isdigit()}


def all_devices() -> list[Device]:
    return [device for path in children(DEVICES) if (device := Device(path.name)).is_rxe()]


def require_module() -> None:
    if not MODULE.exists():
        raise Error("rdma_rxe is not loaded", "rxe up")
    if SUITE_MARK not in read(MODULE / "version"):
        raise Error("the kernel's own rdma_rxe is loaded, not rxe-suite's", "rxe-doctor")


def choose(name: Optional[str]) -> list[Device]:
    """Return the named device, or all devices if name is None. Fail if there is none."""
    require_module()
    devices = all_devices()
    if chosen := [device for device in devices if name in (None, device.name)]:
        return chosen
    if not devices:
        raise Error("there is no rxe device", "rxe up")
    raise Error(f"there is no rxe device {name}",
                f"name one of: {', '.join(device.name for device in devices)}")
