# SPDX-License-Identifier: GPL-2.0-only
"""What sysfs says about the devices."""
import ipaddress
import os
import subprocess
from pathlib import Path
from typing import Optional

from ..errors import Error
from ..system import children, read

ROCE_PORT = 4791
SUITE_MARK = "rxe-suite"
ARPHRD_ETHER = "1"

MODULE = Path("/sys/module/rdma_rxe")
DEVICES = Path("/sys/class/infiniband")
NETDEVS = Path("/sys/class/net")


def output_of(*command: str) -> Optional[str]:
    """None if it is not installed, or fails."""
    path = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
    try:
        return subprocess.run(command, env={**os.environ, "PATH": path}, capture_output=True,
                              text=True, errors="replace", check=True).stdout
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
        return (NETDEVS / self.netdev).exists()

    def is_ethernet(self) -> bool:
        return read(NETDEVS / self.netdev / "type") == ARPHRD_ETHER

    def gids(self) -> dict[int, ipaddress.IPv6Address]:
        table = {int(path.name): read(path) for path in children(self.port / "gids")}
        return {index: ipaddress.IPv6Address(text) for index, text in sorted(table.items())
                if text.strip("0:")}

    def usable_gids(self) -> dict[int, str]:
        """Best first: IPv4, then IPv6 that can be routed, then link-local addresses that exist."""
        assigned = read(Path("/proc/net/if_inet6"))
        ranked = sorted((gid.ipv4_mapped is None, gid.is_link_local, index, gid)
                        for index, gid in self.gids().items()
                        if not gid.is_link_local or gid.packed.hex() in assigned)
        return {index: str(gid.ipv4_mapped or gid) for *_, index, gid in ranked}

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
    """The device of that name, or all."""
    require_module()
    devices = all_devices()
    if chosen := [device for device in devices if name in (None, device.name)]:
        return chosen
    if not devices:
        raise Error("there is no rxe device", "rxe up")
    raise Error(f"there is no rxe device {name}",
                f"name one of: {', '.join(device.name for device in devices)}")
