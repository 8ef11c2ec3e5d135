# SPDX-License-Identifier: GPL-2.0-only
"""rxe up and rxe down."""
import argparse

from ..errors import Error
from . import cluster, links, nodes, persist
from .devices import NETDEVS, require_module
from .made import recording
from .result import Result, lines
from .switch import SWITCH


def require_host() -> None:
    """Refuse to run on a node, which cannot see the host's devices and would think them removed."""
    if nodes.is_inside():
        raise Error("this is a node of the cluster", "run it on the host")


def make_persistent(args: argparse.Namespace, result: Result) -> None:
    device = result.data["devices"][0]
    if args.nodes:
        unit = persist.enable(SWITCH, [f"--nodes={args.nodes}"], None)
    else:
        address = args.address or (not args.netdev and f"{device['address']}/32")
        unit = persist.enable(device["netdev"], [
            f"--name={device['device']}", *([f"--address={address}"] if address else []),
            *([args.netdev] if args.netdev else [])], args.netdev)
    result.data["unit"] = unit
    result.text = lines([f"{unit} will bring this back at each boot"]) + "\n" + result.text


def up(args: argparse.Namespace) -> Result:
    require_host()
    if args.netdev is not None and args.netdev not in (path.name for path in NETDEVS.iterdir()):
        raise Error(f"there is no netdev {args.netdev}", "ip link")
    if args.persist:
        persist.check_possible(args.netdev)
    with recording() as made:
        links.load(made, "rdma_rxe")
        require_module()
        for name in ("ib_uverbs", "rdma_ucm"):
            links.load(made, name)
        if args.nodes:
            result = cluster.up(made, args.nodes)
        elif args.netdev:
            result = links.up_on_netdev(made, args.netdev, args.address, args.name)
        else:
            result = links.up_private(made, args.address, args.name)
        if args.persist:
            make_persistent(args, result)
        return result


def down(args: argparse.Namespace) -> Result:
    require_host()
    with recording() as made:
        removed = [("unit", name) for name in persist.disable_all()] + made.undo()
    return Result({"removed": [{"kind": kind, "name": name} for kind, name in removed]},
                  lines(f"removed the {kind} {name}" for kind, name in removed) or
                  'nothing that "rxe up" made is left')
