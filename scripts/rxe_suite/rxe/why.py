# SPDX-License-Identifier: GPL-2.0-only
"""rxe why: explains, in one sentence each, the QPs that are stuck or have failed."""
import argparse
import re
import time
from collections import defaultdict
from operator import itemgetter
from pathlib import Path
from typing import Iterable, Optional

from ..errors import Error
from . import connections, recent, reports, unacked, waiting, wording
from .reports import Record
from .result import Result, counted, lines
from .silence import SILENT, Silence

# Time between the two snapshots. The driver reports a QP as stuck after half of this, and a busy QP
# makes progress within it.
WATCH_SECONDS = 1
RECENT_FAILURES = 10
# Similar findings are grouped into one line if there are at least this many.
MANY = 3
EXIT_STUCK = 3

Key = tuple[str, int]


def name_of(qp: int, pid: int) -> str:
    return f"qp {qp} (pid {pid})" if pid else f"qp {qp}"


def finding(about: Record, cause: str, sentence: str) -> Record:
    return {**{field: about[field] for field in ("device", "qp", "pid", "comm")},
            "peer_device": about.get("peer_device", ""), "peer_qp": about.get("peer_qp", 0),
            "peer_pid": about.get("peer_pid", 0), "error": about.get("error") or None,
            "cause": cause, "sentence": f"qp {about['qp']} {sentence}" if about["qp"] else sentence,
            "seconds_ago": about["age_ms"] // 1000 if "age_ms" in about else None}


class Inquiry:
    def __init__(self, pid: Optional[int], qpn: Optional[int]) -> None:
        self.pid, self.qpn = pid, qpn
        self.before = reports.qps()
        time.sleep(WATCH_SECONDS)
        self.qps = reports.qps()
        self.silence = Silence()
        self.aimed_at: dict[Key, list[Record]] = defaultdict(list)
        for qp in self.qps.values():
            self.aimed_at[qp["peer_device"], qp["peer_qp"]].append(qp)
        self.watched = {key: qp for key, qp in self.qps.items() if self.wants(qp)}
        self.live: dict[Key, Record] = {}
        self.earlier: list[Record] = []

    def wants(self, record: Record) -> bool:
        return self.pid in (None, record["pid"]) and self.qpn in (None, record["qp"])

    def qp_of(self, record: Record) -> Optional[Record]:
        qp = self.qps.get((record["device"], record["qp"]))
        return qp if qp and qp["pid"] == record["pid"] else None

    def explain(self, qp: Record) -> Record:
        """Build a finding from the driver's reason, and add what the rest of the host shows."""
        cause, reason = qp["cause"], wording.reworded(qp["reason"])
        if cause == "refused":
            verb = wording.verb_name(qp["error"], bool(qp["pid"]))
            return finding(qp, cause, f"{'had ' * bool(qp['qp'])}{verb} refused: {reason}")
        if qp["peer_pid"] and f"qp {qp['peer_qp']} " not in reason:
            reason += f"; the other end is {name_of(qp['peer_qp'], qp['peer_pid'])}"
        if cause == "no_receive" and qp["rnr_naks"]:
            reason += f"; {counted(qp['rnr_naks'], 'RNR NAK')}"
        if cause in SILENT and (found := self.silence.explain(
                qp["device"], qp["peer_device"], qp["peer"], qp["mtu"])):
            if cause == "no_answer" or found[0] in ("firewall", "sysctl"):
                cause, reason = found[0], f"{reason}; {found[1]}"
        if cause in ("no_peer_qp", "qpn_mismatch") and self.qp_of(qp):
            reason += "".join(f"; {name_of(other['qp'], other['pid'])} is connected to qp "
                              f"{qp['qp']}" for other in self.aimed_at[qp["device"], qp["qp"]][:3])
        return finding(qp, cause, f"failed with {qp['error']}: {reason}" if qp["error"] else reason)

    def examine_qps(self) -> None:
        for key, qp in self.watched.items():
            if not qp["cause"] and key in self.before and \
                    (mistake := waiting.mistake(qp, self.before[key])):
                qp["cause"], qp["reason"] = mistake
            if qp["cause"]:
                self.live[key] = self.explain(qp)

    def add(self, found: Record, is_current: bool) -> None:
        if is_current:
            self.live[found["device"], found["qp"]] = {**found, "seconds_ago": None}
        else:
            self.earlier.append(found)

    def examine_failures(self) -> None:
        """Add the latest failure of each destroyed or reset QP, and of each refused verb."""
        latest = {(past["device"], past["qp"], past["pid"],
                   past["cause"] == "refused" and past["error"]): past
                  for past in reports.records("failures") if self.wants(past)}
        # Start with the newest, because only a few peers are probed.
        for past in sorted(latest.values(), key=itemgetter("age_ms")):
            qp = self.qp_of(past)
            is_known = qp and (past["device"], past["qp"]) in self.live
            if past["cause"] == "refused":
                # The refusal is current if the QP is still in the state in which it happened.
                self.add(self.explain(past), bool(qp and not is_known and re.search(
                    rf"(in state|change from) {qp['state']}\b", past["reason"]) and
                    qp["state"] != "RTS"))
            elif not is_known:
                self.earlier.append(self.explain(past))

    def examine_connections(self) -> None:
        for attempt in reversed(list(filter(self.wants, reports.records("connections")))):
            qp = self.qp_of(attempt)
            if wrong := connections.verdict(attempt, self.silence, qp):
                self.add(finding(attempt, *wrong), bool(qp) and attempt["state"] != "rejected")

    def hints(self, explained: set[int]) -> list[Record]:
        return [finding(qp, *suspicion) for key, qp in self.watched.items()
                if qp["pid"] not in explained and key in self.before
                for suspicion in waiting.suspicions(qp, self.before[key])]


def grouped(findings: Iterable[Record], each: bool) -> list[list[Record]]:
    """Group findings that come from the same program and differ only in their numbers."""
    groups: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for found in findings:
        groups[found["comm"], re.sub(r"0x\w+|[\d,]*\d|s\b", "", found["sentence"])].append(found)
    return [part for group in groups.values()
            for part in ([group] if len(group) >= MANY and not each else [[one] for one in group])]


def line(group: list[Record]) -> str:
    found = group[0]
    owner = f"{found['comm']}[{found['pid']}]" if found["pid"] else found["comm"]
    age = "" if found.get("seconds_ago") is None else f"{found['seconds_ago']} s ago"
    text = f"{', '.join(filter(None, (found.get('device'), owner, age)))}: {found['sentence']}"
    if len(group) == 1:
        return text
    processes = len({each["pid"] for each in group})
    return f"{text} (and {len(group) - 1:,} more like it" + \
        (f", in {processes:,} processes)" if processes > 1 else ")")


def why(args: argparse.Namespace) -> Result:
    inquiry = Inquiry(args.pid, args.qp)
    inquiry.examine_qps()
    inquiry.examine_connections()
    inquiry.examine_failures()
    if args.pid is not None and not inquiry.earlier and not Path(f"/proc/{args.pid}").exists():
        raise Error(f"there is no process {args.pid}, and no failure of one is remembered",
                    "rxe why")
    if args.qp is not None and not inquiry.watched and not inquiry.earlier:
        raise Error(f"there is no qp {args.qp} that you may see", "rxe top")

    live = list(inquiry.live.values())
    threads = unacked.threads(args.pid) if args.qp is None else []
    hints = inquiry.hints({found["pid"] for found in live + threads})
    remarks = [] if live else [{"device": device, "sentence": sentence}
                               for device, sentence in inquiry.silence.remarks()]
    newest_first = sorted(inquiry.earlier, key=itemgetter("seconds_ago"))
    earlier = grouped(newest_first, args.all)[:None if args.all else RECENT_FAILURES][::-1]
    current = grouped(live + threads, args.all)

    text = list(map(line, current)) or \
        [f"no QP is stuck or has failed; {counted(len(inquiry.watched), 'QP')} looked at"]
    text += [f"{each['device']}: {each['sentence']}" for each in remarks]
    for title, groups in (("If the program is waiting:", grouped(hints, args.all)),
                          ("Earlier:", earlier)):
        text += [title, *map(line, groups)] if groups else []
    data = {"qps": live, "threads": threads, "hints": hints, "devices": remarks,
            "earlier": [found for group in earlier for found in reversed(group)]}
    if args.history:
        firsts = [group[0] for group in current + grouped(hints, args.all) if "qp" in group[0]]
        wanted = {(found["device"], found["qp"]) for found in firsts}
        histories = recent.histories(set(inquiry.watched) if args.pid or args.qp else wanted)
        data["history"] = list(histories.values())
        text += [each for history in histories.values() for each in recent.describe(history)]
    return Result(data, lines(text), EXIT_STUCK if args.exit_code and current else 0)
