# SPDX-License-Identifier: GPL-2.0-only
"""rxe strict: shows and sets a device's strict profile and its limits."""
import argparse
import errno
import re
from contextlib import ExitStack
from pathlib import Path

from ..errors import Error, explained
from ..system import number, write
from ..text import table
from .devices import choose
from .result import Result

# The limits, with the highest value that the driver accepts for each.
LIMITS = {"max_sge": 32, "max_inline_data": 512, "max_qp_rd_atom": 128, "max_qp_wr": 1 << 20,
          "max_srq_wr": 1 << 20, "max_cqe": (1 << 22) - 1}


def limits_of_card(path: Path) -> dict[str, int]:
    """Parse the output of "ibv_devinfo -v", which has every limit except the inline size."""
    with explained("cannot read the card's limits", {errno.ENOENT: (f"there is no {path}",
                   "on the card's host: ibv_devinfo -v -d CARD >FILE")}):
        text = path.read_text(errors="replace")
    found = re.findall(rf"^\s*({'|'.join(LIMITS)}):\s+(\d+)\s*$", text, re.M)
    if not found or len(dict(found)) != len(found):
        raise Error(f"{path} does not describe exactly one card",
                    "on the card's host: ibv_devinfo -v -d CARD >FILE")
    return {name: min(int(value), LIMITS[name]) for name, value in found if int(value)}


def strict(args: argparse.Namespace) -> Result:
    devices = choose(args.device)
    settings: dict[str, object] = {}
    if all((device.path / "strict").exists() for device in devices):
        settings.update({"strict": int(args.switch == "on")} if args.switch else {})
    elif args.switch == "on":
        raise Error("rdma_rxe was built without the strict profile",
                    "build it without DIAG=0, or in a kernel tree with CONFIG_RDMA_RXE_DIAG")
    if args.switch == "off":
        settings.update(dict.fromkeys(LIMITS, "default"))
    if args.like:
        settings.update(limits_of_card(args.like))
    settings.update({name: getattr(args, name) for name in LIMITS
                     if getattr(args, name) is not None})
    with explained("cannot change the device"), ExitStack() as undo:
        for device in devices:
            for name, value in settings.items():
                old = number(device.path / name)
                write(device.path / name, value)
                undo.callback(write, device.path / name, old)
        undo.pop_all()
    rows = [{"device": device.name, "strict": bool(number(device.path / "strict")),
             **{name: number(device.path / name) for name in LIMITS}} for device in devices]
    return Result({"devices": rows}, table(" ".join(rows[0]).upper(), [
        [row["device"], "on" if row["strict"] else "off", *(row[name] for name in LIMITS)]
        for row in rows]))
