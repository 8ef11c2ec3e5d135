# SPDX-License-Identifier: GPL-2.0-only
"""Rewrites the driver's reasons, replacing numbers with the names from verbs.h."""
import re
from typing import Callable

ACCESS = ("LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC", "MW_BIND", "ZERO_BASED",
          "ON_DEMAND", "HUGETLB", "FLUSH_GLOBAL", "FLUSH_PERSISTENT")
ATTRIBUTES = ("STATE", "CUR_STATE", "EN_SQD_ASYNC_NOTIFY", "ACCESS_FLAGS", "PKEY_INDEX", "PORT",
              "QKEY", "AV", "PATH_MTU", "TIMEOUT", "RETRY_CNT", "RNR_RETRY", "RQ_PSN",
              "MAX_QP_RD_ATOMIC", "ALT_PATH", "MIN_RNR_TIMER", "SQ_PSN", "MAX_DEST_RD_ATOMIC",
              "PATH_MIG_STATE", "CAP", "DEST_QPN")
VERBS = {"reg_user_mr": "reg_mr", "rereg_user_mr": "rereg_mr", "alloc_ucontext": "open_device"}

# For each state transition, the attributes for UD, UC and RC QPs: the required ones, then "/", then
# the optional ones.
CONNECTED = "CUR_STATE ACCESS_FLAGS ALT_PATH PATH_MIG_STATE"
TO_RTS = ("/ CUR_STATE QKEY", f"/ {CONNECTED}", f"/ {CONNECTED} MIN_RNR_TIMER")
CHANGES = {
    ("RESET", "INIT"): ("PKEY_INDEX PORT QKEY /", *2 * ["PKEY_INDEX PORT ACCESS_FLAGS /"]),
    ("INIT", "INIT"): ("/ PKEY_INDEX PORT QKEY", *2 * ["/ PKEY_INDEX PORT ACCESS_FLAGS"]),
    ("INIT", "RTR"): ("/ PKEY_INDEX QKEY",
                      "AV PATH_MTU DEST_QPN RQ_PSN / ALT_PATH ACCESS_FLAGS PKEY_INDEX",
                      "AV PATH_MTU DEST_QPN RQ_PSN MAX_DEST_RD_ATOMIC MIN_RNR_TIMER / ALT_PATH "
                      "ACCESS_FLAGS PKEY_INDEX"),
    ("RTR", "RTS"): (f"SQ_PSN {TO_RTS[0]}", f"SQ_PSN {TO_RTS[1]}",
                     f"SQ_PSN TIMEOUT RETRY_CNT RNR_RETRY MAX_QP_RD_ATOMIC {TO_RTS[2]}"),
    ("RTS", "RTS"): TO_RTS,
    ("RTS", "SQD"): 3 * ("/ EN_SQD_ASYNC_NOTIFY",),
    ("SQD", "RTS"): TO_RTS,
    ("SQD", "SQD"): ("/ PKEY_INDEX QKEY", "/ AV ALT_PATH ACCESS_FLAGS PKEY_INDEX PATH_MIG_STATE",
                     "/ AV ALT_PATH ACCESS_FLAGS PKEY_INDEX PATH_MIG_STATE PORT TIMEOUT RETRY_CNT "
                     "RNR_RETRY MAX_QP_RD_ATOMIC MAX_DEST_RD_ATOMIC MIN_RNR_TIMER"),
    ("SQE", "RTS"): ("/ CUR_STATE QKEY", "/ CUR_STATE ACCESS_FLAGS", "/"),
}


def bits(names: tuple[str, ...], value: int) -> list[str]:
    return [name for bit, name in enumerate(names) if value >> bit & 1]


def joined(prefix: str, names: list[str]) -> str:
    return " | ".join(prefix + name for name in names) or "0"


def lacking(has: str, needs: str) -> str:
    missing = bits(ACCESS, int(needs, 16) & ~int(has, 16))
    return (f"lacks {joined('IBV_ACCESS_', missing)}, and has only "
            f"{joined('IBV_ACCESS_', bits(ACCESS, int(has, 16)))}")


def state_change(old: str, new: str, mask: str, kind: str) -> str:
    change = f"from IBV_QPS_{old} to IBV_QPS_{new}"
    rules = ("/",) * 3 if new in ("RESET", "ERR") and (old, new) != ("RESET", "ERR") else \
        CHANGES.get((old, new))
    given = bits(ATTRIBUTES, int(mask, 16))
    if not rules and "STATE" not in given:
        return f"the mask lacks IBV_QP_STATE, and nothing else can be changed in IBV_QPS_{old}"
    if not rules:
        return f"a QP cannot go {change}; the order is RESET, INIT, RTR, RTS"
    required, allowed = map(str.split, rules[("UD", "UC", "RC").index(kind)].split("/"))
    missing = [name for name in required if name not in given]
    extra = [name for name in given if name not in ("STATE", *required, *allowed)]
    faults = [f"{verb} {joined('IBV_QP_', names)}"
              for verb, names in (("lacks", missing), ("must not have", extra)) if names]
    if "STATE" not in given:
        faults.append("has no IBV_QP_STATE")
    return f"the mask for {kind} {change} {', and '.join(faults)}"


REWORDINGS: dict[str, Callable[..., str]] = {
    r"has rights (\w+), (?:the window )?needs (\w+)": lacking,
    r"needs QP access flags (\w+), but the QP has (\w+)":
        lambda needs, has: f"meets a qp_access_flags that {lacking(has, needs)}",
    r"names no region: it was deregistered": lambda: "was deregistered with ibv_dereg_mr()",
    r"names no region": lambda: "is no lkey or rkey of this device: ibv_reg_mr() never gave it, "
                                "or it was deregistered long ago",
    r"illegal state change from (\w+) to (\w+) with attribute mask (\w+) for (UD|UC|RC)":
        state_change,
    r"cannot send in state (\w+), before RTS":
        lambda state: f"the QP was in IBV_QPS_{state}, and ibv_modify_qp() must first bring it to "
                      "IBV_QPS_RTS",
}


def reworded(reason: str) -> str:
    for pattern, reword in REWORDINGS.items():
        if match := re.search(pattern, reason):
            return reason[:match.start()] + reword(*match.groups()) + reason[match.end():]
    return reason


def verb_name(verb: str, is_user: bool) -> str:
    return f"ibv_{VERBS.get(verb, verb)}()" if is_user and verb != "mmap" else verb
