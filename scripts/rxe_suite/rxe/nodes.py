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
# This must be in /dev: /run is mounted with nodev, so device nodes do not work there.
FILES = Path("/dev/rxe-nodes")
ETC = Path("/etc/netns")

CLONE_NEWNS, CLONE_NEWUTS = 0x20000, 0x4000000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000
# Mounting a new sysfs for the node would hide these mounts, so they are bound again.
BELOW_SYSFS = ("/sys/kernel/debug", "/sys/kernel/tracing", "/sys/kernel/config", "/sys/fs/cgroup")

# The nodes share one host. Keep MPI from using shared memory instead of the devices, and from
# binding the ranks of different nodes to the same CPUs.
MPI_DEFAULTS = {
    "UCX_TLS": "ib,self",
    # "rxe rsh" already passes on the environment. Hydra would overwrite each rank's RXE_DEVICE with
    # the first node's.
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
    """Map node names to addresses.

    A node's namespace, netdev, device and switch port all have the node's name.
    """
    letters = [first + second for first in ("", "a", "b") for second in string.ascii_lowercase]
    return {f"rxe-{letters[index]}": f"192.0.2.{index + 1}" for index in range(count)}


def existing() -> dict[str, str]:
    return plan(len(read(FILES / "names").split()))


def required() -> dict[str, str]:
    if not (nodes := existing()):
        raise Error("there is no cluster", "rxe up --nodes N")
    return nodes


def find(word: str) -> str:
    """Look up a node by its name, its name without "rxe-", or its address."""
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
    """Enter a node like "ip netns exec", but also set its host name and keep debugfs mounted."""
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


def exec_on_node(word: str, command: list[str]) -> NoReturn:
    node = find(word)
    with explained(f"cannot enter {node}"):
        enter(node)
    nodes = existing()
    index = next((index for index, address in Device(node).usable_gids().items()
                  if address == nodes[node]), "")
    variables = {**MPI_DEFAULTS, **os.environ, "RXE_DEVICE": node, "RXE_GID_INDEX": str(index),
                 "RXE_ADDRESS": nodes[node], "RXE_NODES": " ".join(nodes)}
    # Python ignores SIGXFSZ, and the command must not inherit that.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    with explained(f"cannot run {command[0]}"):
        os.execvpe(command[0], command, variables)


def execute(args: argparse.Namespace) -> NoReturn:
    exec_on_node(args.node, args.command)


def rsh(args: argparse.Namespace) -> NoReturn:
    exec_on_node(args.node, ["/bin/sh", "-c", " ".join(args.words)])
