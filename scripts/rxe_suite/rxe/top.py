# SPDX-License-Identifier: GPL-2.0-only
"""rxe top: rates by process and by QP."""
import argparse
import itertools
import shutil
import sys
import time
from typing import Sequence

from ..text import duration, size, table
from . import reports
from .reports import Record
from .result import Result

COUNTERS = ("out_messages", "out_bytes", "in_messages", "in_bytes", "retransmitted", "rnr_naks")
COLUMNS = "OUT/s OUT-BYTES/s IN/s IN-BYTES/s RETRANS/s RNR/s RTT"
CLEAR_SCREEN = "\033[H\033[J"


def rates(qp: Record, earlier: Record, seconds: float) -> Record:
    fields = ("device", "qp", "type", "state", "pid", "comm", "rtt_us", "cause")
    return {**{field: qp[field] for field in fields},
            **{name: round(max(qp[name] - earlier.get(name, 0), 0) / seconds, 1)
               for name in COUNTERS}}


def by_process(qps: list[Record]) -> list[Record]:
    groups: dict[tuple[int, str], list[Record]] = {}
    for qp in qps:
        groups.setdefault((qp["pid"], qp["comm"]), []).append(qp)
    return [{"pid": pid, "comm": comm, "qps": len(own), "rtt_us": max(qp["rtt_us"] for qp in own),
             **{name: round(sum(qp[name] for qp in own), 1) for name in COUNTERS}}
            for (pid, comm), own in groups.items()]


def busiest_first(rows: list[Record]) -> list[Record]:
    return sorted(rows, reverse=True, key=lambda row: (row["out_bytes"] + row["in_bytes"],
                                                       row["retransmitted"]))


def cells(row: Record, *fields: str) -> Sequence[object]:
    return [*(row[field] or "" for field in fields),
            *(size(round(row[name])) if "bytes" in name else f"{row[name]:.0f}"
              for name in COUNTERS), duration(row["rtt_us"] * 1000)]


def frame(qps: list[Record]) -> Result:
    qps, processes = busiest_first(qps), busiest_first(by_process(qps))
    text = (table(f"PID COMMAND QPS {COLUMNS}",
                  [cells(row, "pid", "comm", "qps") for row in processes]),
            table(f"DEVICE QP TYPE STATE PID {COLUMNS} CAUSE",
                  [[*cells(row, "device", "qp", "type", "state", "pid"), row["cause"]]
                   for row in qps]))
    return Result({"processes": processes, "qps": qps}, "\n\n".join(text) if qps else "no QPs")


def top(args: argparse.Namespace) -> Result:
    before, then = reports.qps(), time.monotonic()
    for shown in itertools.count(1):
        time.sleep(args.interval)
        qps, now = reports.qps(), time.monotonic()
        result = frame([rates(qp, before.get(key, {}), now - then) for key, qp in qps.items()
                        if args.pid in (None, qp["pid"])])
        if shown == args.count:
            break
        if sys.stdout.isatty():
            rows = shutil.get_terminal_size().lines - 1
            result.text = CLEAR_SCREEN + "\n".join(result.text.split("\n")[:rows])
        else:
            result.text += "\n"
        args.report(result)
        before, then = qps, now
    return result
