# SPDX-License-Identifier: GPL-2.0-only
"""rxe fault: adds, lists and removes the driver's fault injection rules."""
import argparse
import errno
import os
import secrets
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, Iterator, Sequence

from ..errors import Error, explained
from . import child, debugfs, nodes, reports, switch
from .devices import choose
from .reports import Record
from .result import Result, counted, lines


@dataclass(frozen=True)
class Kind:
    summary: str
    counts: str
    options: tuple[str, ...]


PACKETS = ("qp", "nth", "share", "seed", "times", "opcode")
EVENT = ("qp", "nth", "opcode")
KINDS = {
    "drop": Kind("lose packets", "packet", (*PACKETS, "incoming")),
    "delay": Kind("hold packets back; later ones wait behind them", "packet", (*PACKETS, "ms")),
    "reorder": Kind("hold packets back; later ones pass them", "packet", (*PACKETS, "ms")),
    "duplicate": Kind("send packets twice", "packet", PACKETS),
    "corrupt": Kind("change a bit of packets, so that their ICRC is wrong", "packet", PACKETS),
    "rnr": Kind("treat messages as if no receive were posted", "message", PACKETS[:-1]),
    "error": Kind("complete requests with an error", "request", (*PACKETS, "status")),
    "qp-error": Kind("fail a QP, with QP_FATAL", "request", EVENT),
    "cq-error": Kind("fail a CQ and its QPs, with CQ_ERR", "request", EVENT),
    "srq-error": Kind("fail an SRQ and its QPs, with SRQ_ERR", "request", EVENT[:-1]),
    "port-down": Kind("take a device's port down", "request", (*EVENT, "ms")),
    "fatal": Kind("fail a device, with DEVICE_FATAL", "request", EVENT),
    "fail": Kind("refuse to create or register objects", "call",
                 (*PACKETS[1:-1], "object", "errno")),
}
AT_ONCE = ("qp-error", "cq-error", "srq-error", "port-down", "fatal")
SELECTORS = ("nth", "share", "opcode", "times")
DEVICE_WIDE = ("port-down", "fatal")
OBJECTS = ("context", "pd", "mr", "mw", "cq", "qp", "srq", "ah")
STATUSES = ("LOC_LEN_ERR", "LOC_QP_OP_ERR", "LOC_PROT_ERR", "WR_FLUSH_ERR", "MW_BIND_ERR",
            "BAD_RESP_ERR", "LOC_ACCESS_ERR", "REM_INV_REQ_ERR", "REM_ACCESS_ERR", "REM_OP_ERR",
            "RETRY_EXC_ERR", "RNR_RETRY_EXC_ERR", "REM_ABORT_ERR", "FATAL_ERR", "RESP_TIMEOUT_ERR",
            "GENERAL_ERR")
LOCKED_DOWN = {errno.EPERM: ("the kernel is locked down, and keeps debugfs read-only",
                             "boot without Secure Boot, or test in a virtual machine")}


@contextmanager
def rules_file() -> Iterator[BinaryIO]:
    with explained("cannot change the faults", LOCKED_DOWN):
        file = open(debugfs.file("faults"), "r+b", buffering=0)
    with file:
        yield file


def own_rule(file: BinaryIO) -> Record:
    file.seek(0)
    return next(rule for rule in reports.parse_all(file.read()) if rule["own"])


def describe(rule: Record) -> str:
    kind = rule["fault"].replace("_", "-")
    settings = "".join(f" {name}={rule[name]}" for name in
                       ("device", "pid", "qp", "incoming", "opcode", "object", "nth", "times")
                       if rule.get(name))
    if "ppm" in rule:
        settings += f" share={rule['ppm'] / 1e4:g}% seed={rule['seed']}"
    text = f"{kind}{settings} fired {counted(rule['fired'], 'time')}"
    if rule["matched"] or not rule["fired"]:
        text += f" in {counted(rule['matched'], KINDS[kind].counts)}"
    hits = [f"no. {hit['nth']}" + (f" on qp {hit['qp']}" if hit["qp"] else "")
            for hit in public(rule)["hits"]]
    return text + (": " + ", ".join(hits + ["..."] * (rule["fired"] > len(hits))) if hits else "")


def public(rule: Record) -> Record:
    hits = [dict(zip(("nth", "qp"), map(int, hit.split("/"))))
            for hit in rule["hits"].split(",") if hit]
    return {**{name: value for name, value in rule.items() if name != "own"}, "hits": hits}


def listing(rules: list[Record], if_none: str, links: Sequence[Record] = ()) -> Result:
    text = [*(f"{rule['id']}: {describe(rule)}" for rule in rules), *map(switch.describe, links)]
    return Result({"faults": list(map(public, rules)), "links": links}, lines(text) or if_none)


def check_scope(args: argparse.Namespace) -> None:
    names = [device.name for device in choose(args.device)]
    qps = [qp for qp in reports.records("qps") if qp["device"] in names]
    if getattr(args, "qp", None) is not None:
        owners = [qp["device"] for qp in qps if qp["qp"] == args.qp]
        if len(owners) != 1:
            raise Error(f"several devices have a qp {args.qp}" if owners else
                        f"there is no qp {args.qp}", "see rxe top, and give --device")
        args.device, = owners
    if args.kind not in DEVICE_WIDE or args.device:
        return
    # The RDMA core delivers these events to every user of the device.
    if not args.command or any(qp["type"] != "GSI" for qp in qps):
        raise Error(f"{args.kind} hits every user of a device", "name the device with --device")


def rule_text(args: argparse.Namespace) -> bytes:
    given = {name: getattr(args, name) for name in ("device", "pid", *KINDS[args.kind].options)}
    if args.command:
        given.update(pid=os.getpid(), transient=True)
        # The command's objects do not exist yet, so let its first request trigger the event.
        if args.kind in AT_ONCE and not given["nth"]:
            given["nth"] = 1
    if given.get("share"):
        given.update(ppm=given.pop("share"),
                     seed=secrets.randbits(32) if given["seed"] is None else given["seed"])
    words = [args.kind.replace("-", "_").encode()]
    for name, value in given.items():
        if value is not None and value is not False:
            raw = os.fsencode(str(int(value) if value is True else value))
            words.append(name.encode() + b"=" + b"".join(
                bytes([byte]) if byte > 32 and byte != 92 else b"\\%03o" % byte for byte in raw))
    return b" ".join(words)


def add(args: argparse.Namespace) -> Result:
    check_scope(args)
    advice = {errno.ESRCH: (f"there is no process {args.pid}", "rxe top"),
              errno.ENOSPC: ("there are too many faults", "rxe fault clear"),
              errno.EINVAL: (f"no {KINDS[args.kind].counts} has an opcode with that name",
                             "man rxe")}
    with rules_file() as file:
        with explained("cannot add the fault", advice):
            file.write(rule_text(args))
        if not args.command:
            return listing([own_rule(file)], "")
        status = child.wait(child.start(args.command))
        rule = own_rule(file)
    del rule["pid"]
    return Result({"faults": [public(rule)], "status": status},
                  lines([f"rxe fault: {describe(rule)}"]), status)


def show(args: argparse.Namespace) -> Result:
    return listing(debugfs.records("faults"), "no faults are set", switch.faults())


def clear(args: argparse.Namespace) -> Result:
    """Remove rules, except those of a running command, which end with that command."""
    rules = [rule for rule in debugfs.records("faults")
             if not rule.get("transient") and args.id in (None, rule["id"])]
    if args.id and not rules:
        raise Error(f"there is no fault {args.id} that could be cleared", "rxe fault")
    with rules_file() as file:
        for rule in rules:
            file.write(b"remove %d" % rule["id"])
    links = [] if args.id else switch.faults()
    if links:
        switch.restore(nodes.existing())
    return listing(rules, "no faults were set", links)
