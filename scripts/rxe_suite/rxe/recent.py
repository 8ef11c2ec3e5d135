# SPDX-License-Identifier: GPL-2.0-only
"""Shows a QP's most recent states, work requests and completions, with the names from verbs.h."""
from typing import Iterator

from . import reports
from .reports import Record
from .wording import bits

SEND_FLAGS = ("FENCE", "SIGNALED", "SOLICITED", "INLINE")
WC_OPCODES = {0: "SEND", 1: "RDMA_WRITE", 2: "RDMA_READ", 3: "COMP_SWAP", 4: "FETCH_ADD",
              5: "BIND_MW", 6: "LOCAL_INV", 8: "FLUSH", 9: "ATOMIC_WRITE", 128: "RECV",
              129: "RECV_RDMA_WITH_IMM"}


def public(entry: Record) -> Record:
    kind = entry["entry"]
    known = {"wr_id": entry["wr_id"], "length": entry["length"], "pending": bool(entry["pending"])}
    if kind == "send":
        return {**known, "opcode": f"IBV_WR_{entry['opcode']}",
                "flags": [f"IBV_SEND_{name}" for name in bits(SEND_FLAGS, entry["flags"])]}
    if kind == "receive":
        return known
    # An error completion has no valid opcode.
    name = WC_OPCODES.get(entry["opcode"]) if entry["status"] == "SUCCESS" else None
    return {**known, "cq": entry["cq"], "opcode": name and f"IBV_WC_{name}",
            "status": f"IBV_WC_{entry['status']}"}


def histories(wanted: set[tuple[str, int]]) -> dict[tuple[str, int], Record]:
    """Return the history of each wanted (device, QPN). Every list is oldest first."""
    found: dict[tuple[str, int], Record] = {
        key: {"device": key[0], "qp": key[1], "states": [], "sends": [], "receives": [],
              "completions": []} for key in sorted(wanted)}
    for entry in reports.records("recent"):
        if history := found.get((entry["device"], entry["qp"])):
            if entry["entry"] == "state":
                history["states"].append(entry["state"])
            elif entry["entry"] == "completion":
                history["completions"].insert(0, public(entry))
            else:
                history[f"{entry['entry']}s"].append(public(entry))
    return found


def describe(history: Record) -> Iterator[str]:
    yield f"{history['device']}, qp {history['qp']}: {' -> '.join(history['states']) or 'RESET'}"
    for kind, if_pending in (("send", "not completed"), ("receive", "not used"),
                             ("completion", "not polled")):
        for entry in history[f"{kind}s"]:
            words = [f"wr_id {entry['wr_id']:#x}", entry.get("status"), entry.get("opcode"),
                     f"{entry['length']} bytes", " | ".join(entry.get("flags", ())),
                     entry["pending"] and if_pending]
            yield f"  {kind:10} {', '.join(filter(None, words))}"
