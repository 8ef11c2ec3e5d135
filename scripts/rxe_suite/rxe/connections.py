# SPDX-License-Identifier: GPL-2.0-only
"""Explains rdma_cm connection attempts that have failed or are still unanswered."""
from typing import Optional

from .devices import ROCE_PORT
from .reports import Record
from .silence import Silence

# A listener answers within this time, unless its host is very busy.
ANSWER_MS = 1000
REJECTED = "RDMA_CM_EVENT_REJECTED"
# CM reject reasons, keyed by the status of the rdma_cm event.
REJECT_REASONS = {
    1: "it has no QP to spare", 3: "it is out of resources, or its backlog is full",
    4: "it has given up waiting", 5: "it does not support the request",
    8: "nothing listens on that port and address", 9: "it listens for another type of QP",
    10: "it still has an earlier connection with this QP number", 12: "it does not have that GID",
    26: "it cannot use the path MTU", 27: "it cannot give that many responder_resources",
    28: "its program has called rdma_reject(), or destroyed the rdma_cm_id"}


def destination(attempt: Record) -> str:
    return f"{attempt['peer']} port {attempt['port']}" if attempt["port"] else str(attempt["peer"])


def unanswered(attempt: Record, silence: Silence) -> tuple[str, str]:
    reason = f"has had no answer from {destination(attempt)} to rdma_connect()"
    if found := silence.explain(attempt["device"], "", attempt["peer"], attempt["mtu"]):
        return found[0], f"{reason}; {found[1]}"
    # A host that has received the request answers a retry itself, so after a retry the program
    # cannot be the cause.
    slow = "its program has not yet called rdma_accept(), " * (attempt["tries"] == 1)
    return "no_answer", (f"{reason}; {slow}that host is down or has no device for that address, a "
                         f"firewall drops UDP port {ROCE_PORT}, or NAT lies between; ask "
                         "rxe-doctor there")


def verdict(attempt: Record, silence: Silence, qp: Optional[Record]) -> Optional[tuple[str, str]]:
    """Return the cause and an explanation, or None if nothing is wrong.

    qp is None if the QP no longer exists.
    """
    if attempt["state"] == "rejected":
        number = attempt["reject_reason"]
        why = f": {REJECT_REASONS[number]}" if number in REJECT_REASONS else ""
        return "rejected", f"got {REJECTED} with status {number} from {destination(attempt)}{why}"
    if attempt["began_ms"] < ANSWER_MS:
        return None
    if attempt["state"] == "requested":
        return unanswered(attempt, silence)
    if attempt["state"] == "delayed":
        return "not_accepted", (f"has reached {destination(attempt)}, whose program has not yet "
                                "called rdma_accept() or rdma_get_cm_event()")
    # A first message on the QP also establishes the connection, even if the RTU is lost.
    if attempt["state"] == "replied" and attempt["tries"] > 1 and qp and not qp["in_messages"]:
        return "no_answer", (f"has had no answer from {attempt['peer']} to rdma_accept(); the "
                             "replies may be lost on their way back")
    return None
