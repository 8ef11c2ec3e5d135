# SPDX-License-Identifier: GPL-2.0-only
"""Parses the driver's reports in /proc.

Each line is a record of NAME=VALUE fields. The reason comes last, and may contain spaces.
"""
import os
import re
from pathlib import Path
from typing import Any

from ..errors import Error
from .devices import require_module

REPORTS = Path("/proc/driver/rdma_rxe")
TEXT_FIELDS = ("device", "peer_device", "netdev", "comm", "reason")

Record = dict[str, Any]


def require_diagnostics() -> None:
    require_module()
    if not REPORTS.exists():
        raise Error("the loaded rdma_rxe was built without diagnostics, or is an older one",
                    "reload it, or build it without DIAG=0 and with CONFIG_RDMA_RXE_DIAG")


def unescape(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), text)


def parse(line: str) -> Record:
    fields, has_reason, reason = line.partition(" reason=")
    record: Record = {"reason": unescape(reason)} if has_reason else {}
    for field in filter(None, fields.split(" ")):
        name, _, value = field.partition("=")
        if value.isdigit() and name not in TEXT_FIELDS:
            record[name] = int(value)
        else:
            record[name] = unescape(value) if "\\" in value else value
    return record


def parse_all(content: bytes) -> list[Record]:
    return [parse(line) for line in os.fsdecode(content).split("\n") if line]


def records(name: str) -> list[Record]:
    """Return a report's records. Root sees all processes, and other users see only their own."""
    require_diagnostics()
    return parse_all((REPORTS / name).read_bytes())


def qps() -> dict[tuple[str, int], Record]:
    return {(qp["device"], qp["qp"]): qp for qp in records("qps")}
