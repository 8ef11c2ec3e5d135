# SPDX-License-Identifier: GPL-2.0-only
"""Compares MEM_REG with SG_GAPS. It uses the RTRS API, because RNBD's buffers have no gaps."""
from harness.guest import Guest
from harness.topology import Net

from .cases import Case

CONTROL = "/sys/kernel/debug/rtrs-test-user"
PAGE, FRAGMENT = 4096, 2048
BUFFERS = 600


def transfer(guest: Guest, net: Net, case: Case, contender: str) -> tuple[int, int]:
    """Returns how many buffers were moved, and in how many nanoseconds."""
    guest.load("rtrs_core", f"force_mem_reg={int(contender == 'mem-reg')}")
    guest.load("rtrs_server", f"always_invalidate={int(case.new_keys)}", "sess_queue_depth=16")
    guest.load_test_module("rtrs/user")
    guest.write(CONTROL, "listen port=4000")
    guest.write(CONTROL, f"open name=bench port=4000 path=ip:{net.b.ip},ip:{net.a.ip}")

    # A MEM_REG region cannot span a gap, so its user splits there, as the block layer does.
    size = FRAGMENT if case.gapped and contender == "mem-reg" else case.size
    for buffers in (BUFFERS // 10, BUFFERS):
        guest.write(CONTROL, f"io count={buffers * case.size // size} depth=16 size={size} "
                             f"segment={FRAGMENT if case.gapped else PAGE} verify=0 "
                             f"reads={100 if case.operation == 'read' else 0}")
    counters = dict(line.split() for line in guest.read(CONTROL).splitlines())
    return BUFFERS, int(counters["elapsed_ns"])
