# SPDX-License-Identifier: GPL-2.0-only
"""rxe up --nodes: builds a cluster of network namespaces on one switch, with one device each."""
import ipaddress
import os
import shlex
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from ..errors import Error
from ..system import number, read, run, write
from . import netns, nodes
from .devices import DEVICES, MODULE, NODES, Device, link_local, verbs_node
from .links import MTU, address_commands, claim, has_ipv6, ip, load, random_mac
from .made import HINT, Made
from .nodes import ETC, FILES
from .result import Result, lines
from .switch import SWITCH

# Use small GID tables, because sysfs has a copy of every device's table in every namespace.
GIDS = 32
# "ip netns exec" mounts each file in /etc/netns/NAME over the file of the same name in /etc. These
# two symlinks in /etc make it replace the directories in which programs look for devices.
VIEWS = {"rxe-node-dev": NODES, "rxe-node-sys": DEVICES}


def connect(made: Made, plan: dict[str, str]) -> None:
    macs = {name: random_mac() for name in plan}
    for module in ("veth", "bridge"):
        load(made, module)
    for name in (SWITCH, *plan):
        ip("netns", "add", name)
        made.add("namespace", name)
    netns.batch(SWITCH, "ip", [
        f"link add {SWITCH} up type bridge mcast_snooping 0",
        *(f"link add {name} up mtu {MTU} master {SWITCH} type veth peer name {name} netns {name} "
          f"address {macs[name]} mtu {MTU}" for name in plan)])
    for name, address in plan.items():
        # Add static neighbours. The RDMA core can miss an ARP reply that arrives as quickly as on a
        # veth, and then waits for its whole timeout.
        neighbours = [f"neigh add {theirs} dev {name} lladdr {macs[other]}"
                      for other in plan if other != name
                      for theirs in [plan[other]] + has_ipv6() * [link_local(macs[other])]]
        netns.batch(name, "ip", ["link set dev lo up",
                                 *address_commands(name, macs[name], f"{address}/24"), *neighbours])


@contextmanager
def small_gid_tables() -> Iterator[None]:
    parameter = MODULE / "parameters/max_gids"
    usual = number(parameter)
    write(parameter, min(usual, GIDS))
    try:
        yield
    finally:
        write(parameter, usual)


def add_devices(made: Made, plan: dict[str, str]) -> None:
    exclusive = "exclusive" in run("rdma", "system", "show")
    with small_gid_tables():
        for name in plan:
            if verbs_node(name):
                continue
            netns.tool(name, "rdma", "link", "add", name, "type", "rxe", "netdev", name)
            if exclusive:
                run("rdma", "dev", "set", name, "netns", name, hint=HINT)
            else:
                made.add("device", name)


def link(made: Made, path: Path, target: Path) -> None:
    """Create and record a symlink. Reuse an identical one, which a reboot may have left in /etc."""
    if made.has("link", str(path)):
        return
    if not (path.is_symlink() and path.readlink() == target) and claim(made, "link", str(path)):
        path.symlink_to(target)
    made.add("link", str(path))


def write_node_files(node: str, hosts: str) -> None:
    """Create a node's private files.

    libibverbs lists only devices that have a node in /dev/infiniband, so each cluster node sees
    just its own.
    """
    own = FILES / node
    dev, sysfs = (own / name for name in VIEWS)
    for directory in (own, dev, sysfs):
        directory.mkdir(exist_ok=True)
    for path in (*dev.iterdir(), *sysfs.iterdir()):
        path.unlink()
    for path in filter(None, (NODES / "rdma_cm", verbs_node(node))):
        # Use a hard link, so that it shares the permissions that udev sets on the original.
        os.link(path, dev / path.name)
    (sysfs / node).symlink_to(f"/sys/devices/virtual/infiniband/{node}")
    (own / "hosts").write_bytes(os.fsencode(hosts))


def write_files(made: Made, plan: dict[str, str]) -> None:
    if claim(made, "directory", str(FILES)):
        FILES.mkdir()
        made.add("directory", str(FILES))
        (FILES / "rxe").symlink_to(os.path.realpath(sys.argv[0]))
    hosts = "".join(f"{address} {name}\n" for name, address in plan.items())
    ETC.mkdir(exist_ok=True)
    for name, target in VIEWS.items():
        link(made, Path("/etc", name), target)
    for name in plan:
        write_node_files(name, f"{hosts}{read(Path('/etc/hosts'))}\n")
        link(made, ETC / name, FILES / name)
    (FILES / "slots").write_text("".join(f"{name} slots=1\n" for name in plan))
    (FILES / "names").write_text("".join(f"{name}\n" for name in plan))


def gid_index(name: str, address: str) -> int:
    """Return the GID index of a node's address.

    The RDMA core adds a new device's GIDs before "rdma link add" returns, so it is 0 or 1.
    """
    table = ip("netns", "exec", name, "cat",
               *(f"{Device(name).port}/gids/{index}" for index in range(2)))
    return [ipaddress.IPv6Address(gid).ipv4_mapped for gid in table.split()].index(
        ipaddress.IPv4Address(address))


def up(made: Made, count: int) -> Result:
    plan = nodes.plan(count)
    again = f"rxe down; rxe up --nodes {count}"
    if len(nodes.existing()) not in (0, count):
        raise Error(f"there is a cluster of {len(nodes.existing())} already", again)
    missing = [name for name in (SWITCH, *plan) if claim(made, "namespace", name)]
    if 0 < len(missing) <= count:
        raise Error(f"the namespace {missing[0]} is gone", again)
    if missing:
        connect(made, plan)
    add_devices(made, plan)
    # Programs of all users must be able to read these files.
    mask = os.umask(0o022)
    try:
        write_files(made, plan)
    finally:
        os.umask(mask)

    devices = [{"device": name, "netdev": name, "namespace": name,
                "gid_index": gid_index(name, address), "address": address}
               for name, address in plan.items()]
    pingpongs = [f"{shlex.quote(sys.argv[0])} exec {end['device']} -- ibv_rc_pingpong "
                 f"-g {end['gid_index']}" for end in devices[:2]]
    return Result({"devices": devices}, lines([
        *(f"{end['device']} is in the namespace {end['namespace']}; "
          f"GID index {end['gid_index']} is {end['address']}" for end in devices),
        "Try:", f"  {pingpongs[0]} & sleep 1; {pingpongs[-1]} {devices[0]['device']}"]))
