# SPDX-License-Identifier: GPL-2.0-only
"""Runs rxe, and the small programs of buggy/."""
import json
import re

from harness import TOP

RXE = TOP / "scripts/rxe"
FAULTS = "/sys/kernel/debug/rdma_rxe/faults"
# enum ibv_wc_status
LOC_LEN_ERR, LOC_PROT_ERR, WR_FLUSH_ERR, REM_INV_REQ_ERR, REM_ACCESS_ERR = 1, 4, 5, 9, 10
RETRY_EXC_ERR, GENERAL_ERR = 12, 21


def vendor_errs():
    """The manual's table."""
    page = (TOP / "Documentation/infiniband/rxe-debugging.rst").read_text()
    return {name: int(number) for number, name in re.findall(r"^(\d+) +``(\w+)``", page, re.M)}


def rxe(guest, *words):
    return json.loads(guest.run([RXE, "--json", *words]).out)


def refused(guest, words, status, complaint, prefix=()):
    result = guest.run([*prefix, RXE, *words], check=False)
    assert result.status == status and complaint in result.err and not result.out and \
        "Traceback" not in result.err, (words, result)


def values(text):
    """The last of each NAME=VALUE that a program has printed."""
    return {name: int(value) if value.isdigit() else value
            for name, value in re.findall(r"(\w+)=(\S*)", text)}


def completions(text, end="a"):
    """Each as its status and the name of its vendor_err."""
    names = {number: name for name, number in vendor_errs().items()}
    return [(int(status), names.get(int(number), int(number))) for status, number in
            re.findall(rf"^{end}: status=(\d+) vendor_err=(\d+)", text, re.M)]


def start(guest, name, *devices, until="done"):
    process = guest.start(["buggy", name, *devices])
    process.wait_for(f"^{until}$")
    return process


def end(process):
    process.kill()
    process.wait(check=False)


def sentences(found, pid):
    return {each["qp"]: (each["cause"], each["sentence"]) for each in found if each["pid"] == pid}
