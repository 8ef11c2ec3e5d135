# SPDX-License-Identifier: GPL-2.0-only
"""The names and addresses of a cluster's nodes, and running a command on one."""
import argparse
import ctypes
import os
import signal
import socket
import string
from pathlib import Path
from typing import NoReturn

from ..errors import Error, explained
from ..system import children, read
from . import netns
from .devices import DEVICES, Device

MAX_NODES = 64
# Device nodes work only on a file system without nodev, which rules /run out.
FILES = Path("/dev/rxe-nodes")
ETC = Path("/etc/netns")

CLONE_NEWNS, CLONE_NEWUTS = 0x20000, 0x4000000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000
# A new sysfs, which shows the node's netdevs, would hide these mounts.
BELOW_SYSFS = ("/sys/kernel/debug", "/sys/kernel/tracing", "/sys/kernel/config", "/sys/fs/cgroup")

# The nodes share memory and CPUs, which MPI would use in place of the devices, or bind to.
MPI_DEFAULTS = {
    "UCX_TLS": "ib,self",
    # "rxe rsh" passes the variables on. Hydra would also give every rank the first node's device.
    "HYDRA_ENV": "none",
    "HYDRA_HOST_FILE": f"{FILES}/names",
    "HYDRA_LAUNCHER": "rsh",
    "HYDRA_LAUNCHER_EXEC": f"{FILES}/rxe",
    "HYDRA_LAUNCHER_EXTRA_ARGS": "rsh",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_orte_default_hostfile": f"{FILES}/slots",
    "OMPI_MCA_plm_rsh_agent": f"{FILES}/rxe rsh",
    "OMPI_MCA_rmaps_base_mapping_policy": "node",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ucx",
    "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any",
}


def plan(count: int) -> dict[str, str]:
    """Each node's address. Its namespace, netdev, device and port on the switch have its name."""
    letters = [first + second for first in ("", "a", "b") for second in string.ascii_lowercase]
    return {f"rxe-{letters[index]}": f"192.0.2.{index + 1}" for index in range(count)}


def existing() -> dict[str, str]:
    return plan(len(read(FILES / "names").split()))


def required() -> dict[str, str]:
    if not (nodes := existing()):
        raise Error("there is no cluster", "rxe up --nodes N")
    return nodes


def find(word: str) -> str:
    """A node is known by its name, by that without "rxe-", and by its address."""
    nodes = required()
    for name, address in nodes.items():
        if word in (name, name.removeprefix("rxe-"), address):
            return name
    raise Error(f"there is no node {word}", f"name one of: {', '.join(nodes)}")


def is_inside() -> bool:
    return os.path.ismount(DEVICES)


def mount(source: object, target: object, kind: str, flags: int) -> None:
    netns.call("mount", os.fsencode(str(source)), os.fsencode(str(target)), kind.encode(),
               ctypes.c_ulong(flags), None)


def enter(node: str) -> None:
    """As "ip netns exec" does, but with the node's host name, and with debugfs still there."""
    with open(netns.NAMED / node) as namespace:
        netns.switch(namespace.fileno())
    netns.call("unshare", CLONE_NEWNS | CLONE_NEWUTS)
    socket.sethostname(node)
    mount("none", "/", "", MS_REC | MS_SLAVE)
    kept = {path: os.open(path, os.O_PATH) for path in BELOW_SYSFS if os.path.ismount(path)}
    mount(node, "/sys", "sysfs", 0)
    for path, fd in kept.items():
        mount(f"/proc/self/fd/{fd}", path, "", MS_BIND | MS_REC)
    for own in children(ETC / node):
        mount(own, Path("/etc", own.name), "", MS_BIND)


def become(word: str, command: list[str]) -> NoReturn:
    node = find(word)
    with explained(f"cannot enter {node}"):
        enter(node)
    nodes = existing()
    index = next((index for index, address in Device(node).usable_gids().items()
                  if address == nodes[node]), "")
    variables = {**MPI_DEFAULTS, **os.environ, "RXE_DEVICE": node, "RXE_GID_INDEX": str(index),
                 "RXE_ADDRESS": nodes[node], "RXE_NODES": " ".join(nodes)}
    # Python ignores it, and the command would inherit that.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    with explained(f"cannot run {command[0]}"):
        os.execvpe(command[0], command, variables)


def execute(args: argparse.Namespace) -> NoReturn:
    become(args.node, args.command)


def rsh(args: argparse.Namespace) -> NoReturn:
    become(args.node, ["/bin/sh", "-c", " ".join(args.words)])
