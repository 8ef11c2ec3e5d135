# SPDX-License-Identifier: GPL-2.0-only
"""rxe why: a sentence for each QP that is stuck or has failed."""
import argparse
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Iterable, Optional

from ..errors import Error
from . import debugfs, netns
from .debugfs import Record
from .firewall import Firewall, read_ruleset
from .result import Result, counted, lines

# The driver calls a QP stuck after half of this, and a busy one has moved by then.
WATCH_SECONDS = 1
RECENT_FAILURES = 10


def name_of(qp: int, pid: int) -> str:
    return f"qp {qp} (pid {pid})" if pid else f"qp {qp}"


@cache
def blocking_chain(device: str) -> Optional[str]:
    for known in debugfs.records("devices"):
        if known["device"] == device:
            with suppress(Error), netns.entered(known["net"]):
                for chain in Firewall(read_ruleset() or [], known["netdev"]).blocking_chains():
                    return " ".join(chain)
    return None


def program_mistake(qp: Record, earlier: Record) -> Optional[tuple[str, str]]:
    """What gives the driver no trouble, and leaves the program waiting."""
    if qp["out_messages"] == earlier["out_messages"] and qp["unsignaled"] >= qp["send_depth"] > 0:
        return "nothing_signaled", (
            f"has done {counted(qp['unsignaled'], 'send')} in a row without IBV_SEND_SIGNALED, so "
            f"no completion will come, and on hardware its send queue of "
            f"{qp['send_depth']} is full")
    for cq in ("send_cq", "recv_cq"):
        if earlier[f"{cq}_unpolled"] and qp[f"{cq}_index"] == earlier[f"{cq}_index"]:
            return "cq_unpolled", (f"has {counted(qp[f'{cq}_unpolled'], 'completion')} in cq "
                                   f"{qp[cq]}, which nothing is polling")
    return None


def finding(qp: Record, others: Iterable[Record]) -> Record:
    """The driver's reason, with what only the whole host's state can add."""
    cause, reason = qp["cause"], qp["reason"]
    peer = name_of(qp["peer_qp"], qp["peer_pid"])
    if qp["peer_pid"] and f"qp {qp['peer_qp']} " not in reason:
        reason += f"; the other end is {peer}"
    if cause == "no_receive" and qp["rnr_naks"]:
        reason += f"; {counted(qp['rnr_naks'], 'RNR NAK')}"
    if cause in ("no_answer", "firewall"):
        for device in (qp["device"], qp["peer_device"]):
            if chain := blocking_chain(device):
                cause = "firewall"
                reason += f"; the firewall's chain {chain}, at {device}, stops UDP port 4791"
                break
    if cause in ("no_peer_qp", "qpn_mismatch"):
        reason += "".join(f"; {name_of(other['qp'], other['pid'])} is connected to qp {qp['qp']}"
                          for other in others
                          if (other["peer_device"], other["peer_qp"]) == (qp["device"], qp["qp"]))
    verb = f"failed with {qp['error']}: " if qp["error"] else ""
    return {**{field: qp[field] for field in
               ("device", "qp", "pid", "comm", "peer_device", "peer_qp", "peer_pid")},
            "error": qp["error"] or None, "cause": cause,
            "sentence": f"qp {qp['qp']} {verb}{reason}",
            "seconds_ago": qp["age_ms"] // 1000 if "age_ms" in qp else None}


def line(found: Record) -> str:
    owner = f"{found['comm']}[{found['pid']}]" if found["pid"] else found["comm"]
    age = "" if found["seconds_ago"] is None else f", {found['seconds_ago']} s ago"
    return f"{found['device']}, {owner}{age}: {found['sentence']}"


def why(args: argparse.Namespace) -> Result:
    before = debugfs.qps()
    time.sleep(WATCH_SECONDS)
    qps = debugfs.qps()
    live = {}
    for key, qp in qps.items():
        if not qp["cause"] and key in before and (mistake := program_mistake(qp, before[key])):
            qp["cause"], qp["reason"] = mistake
        if qp["cause"] and args.pid in (None, qp["pid"]):
            live[key] = finding(qp, qps.values())
    # The last word on each QP that is gone, or has been reset.
    latest = {(past["device"], past["qp"], past["pid"]): past
              for past in debugfs.records("failures") if args.pid in (None, past["pid"])}
    earlier = [finding(past, ()) for (device, qpn, pid), past in latest.items()
               if live.get((device, qpn), {}).get("pid") != pid][-RECENT_FAILURES:]
    if args.pid is not None and not earlier and not Path(f"/proc/{args.pid}").exists():
        raise Error(f"there is no process {args.pid}, and no failure of one is remembered",
                    "rxe why")
    watched = sum(args.pid in (None, qp["pid"]) for qp in qps.values())
    text = list(map(line, live.values())) or \
        [f"no QP is stuck or has failed; {counted(watched, 'QP')} looked at"]
    text += ["Earlier:", *map(line, earlier)] if earlier else []
    return Result({"qps": list(live.values()), "earlier": earlier}, lines(text))
