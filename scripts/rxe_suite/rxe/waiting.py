# SPDX-License-Identifier: GPL-2.0-only
"""Detects program mistakes that cause no error in the device, but leave the program waiting."""
from typing import Iterator, Optional

from .reports import Record
from .result import counted

IB_CQ_SOLICITED = 1
CQS = ("send_cq", "recv_cq")


def unpolled(qp: Record, cq: str) -> tuple[str, str]:
    held = f"has {counted(qp[f'{cq}_unpolled'], 'completion')} in cq {qp[cq]}"
    if not qp[f"{cq}_channel"] or qp[f"{cq}_announced"]:
        return "cq_unpolled", f"{held}, which nothing is polling"
    if not qp[f"{cq}_armed"]:
        return "cq_not_armed", (f"{held}, which was not armed, so no event will come: call "
                                "ibv_req_notify_cq() before posting, and after each event")
    if qp[f"{cq}_armed"] == IB_CQ_SOLICITED:
        return "cq_not_armed", (f"{held}, which ibv_req_notify_cq() has armed with solicited_only, "
                                "so only IBV_SEND_SOLICITED or an error raises an event")
    return "cq_armed_late", (f"{held}, which was armed only afterwards, so no event will come: "
                             "call ibv_poll_cq() once more after ibv_req_notify_cq()")


def mistake(qp: Record, earlier: Record) -> Optional[tuple[str, str]]:
    """Compare two snapshots of a QP. Return a cause and an explanation, or None."""
    if qp["out_messages"] == earlier["out_messages"] and qp["unsignaled"] >= qp["send_depth"] > 0:
        return "nothing_signaled", (
            f"has done {counted(qp['unsignaled'], 'send')} in a row without IBV_SEND_SIGNALED, so "
            f"no completion will come, and on hardware its send queue of "
            f"{qp['send_depth']} is full")
    for cq in CQS:
        if earlier[f"{cq}_unpolled"] and qp[f"{cq}_index"] == earlier[f"{cq}_index"]:
            return unpolled(qp, cq)
    return None


def suspicions(qp: Record, earlier: Record) -> Iterator[tuple[str, str]]:
    """Yield possible mistakes.

    An idle QP of a correct program can look the same, so these are only hints.
    """
    if not qp["pid"] or qp["outstanding"] or \
            any(qp[count] != earlier[count] for count in ("out_messages", "in_messages")):
        return
    if qp["unsignaled"]:
        yield "not_signaled", (f"has done its last {counted(qp['unsignaled'], 'send')} without "
                               "IBV_SEND_SIGNALED or sq_sig_all, so no completion will come")
    for cq in {qp[cq]: cq for cq in CQS}.values():
        if qp[f"{cq}_channel"] and not qp[f"{cq}_armed"] and not earlier[f"{cq}_armed"]:
            yield "cq_not_armed", (f"has cq {qp[cq]} not armed, so ibv_get_cq_event() will not "
                                   "return without an ibv_req_notify_cq()")
