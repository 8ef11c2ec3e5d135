# SPDX-License-Identifier: GPL-2.0-only
"""rxe strict: programs that pass without it fail with it, and correct ones still pass."""
import errno
import re

import pytest

from ..consumers import test_clients, test_kernel, test_pyverbs
from ..lab import stock_tools
from ..rnbd import test_io
from .util import (LOC_LEN_ERR, REM_INV_REQ_ERR, RETRY_EXC_ERR, completions, refused, rxe, values)

GOOD = (0, 0)
# For each program: its result without the profile, and with it.
MISTAKES = {
    "slow_peer": (completions, [GOOD], [(RETRY_EXC_ERR, "not_ready")]),
    "long_datagram": (completions, [GOOD], [(LOC_LEN_ERR, "mtu_too_large")]),
    "too_many_reads": (completions, 4 * [GOOD], [*3 * [GOOD], (REM_INV_REQ_ERR, "too_many_reads")]),
    "reused_buffer": ("received", "A", "B"),
    "completion_assumed": ("completions", 1, 0),
    "unfenced_write": ("read", "O", "N"),
    "unfenced_send": ("received", "O", "O"),
    "fenced_write": ("read", "O", "O"),
    "fenced_send": ("received", "N", "N"),
    "messages": ("good", 10, 10),
}
CARD = """hca_id:\tmlx5_0
\tmax_qp_wr:\t\t\t100
\tmax_sge:\t\t\t3
\tmax_sge_rd:\t\t\t30
\tmax_cqe:\t\t\t1000
\tmax_qp_rd_atom:\t\t\t16
\tmax_srq_wr:\t\t\t16777216
"""


@pytest.mark.machine(count_instructions=True, cpus=1)
def test_mistakes(guest):
    """Each is forgiven by default, and shows under the profile."""
    guest.host()
    for strict in (0, 1):
        guest.write("/sys/class/infiniband/rxe0/strict", strict)
        for name, (result, *expected) in MISTAKES.items():
            out = guest.run(["buggy", name]).out
            assert (result(out) if callable(result) else values(out)[result]) == expected[strict], \
                (name, strict, out)


def test_limits(guest):
    """A card's limits are advertised and enforced, without the profile too; off restores ours."""
    guest.wire()
    before = rxe(guest, "strict")["devices"]
    guest.write("/run/work/card", CARD)
    changed, = rxe(guest, "strict", "--device=rxe0", "--like=card", "--max-srq-wr=50",
                   "--max-inline-data=8")["devices"]
    assert not changed["strict"]
    out = guest.run("buggy limits").out
    assert values(out)["advertised"] == "3,16,100,50,1000" and values(out)["granted_inline"] == 8
    for name in ("send_sge", "recv_sge", "inline", "send_wr", "recv_wr", "srq_wr", "cqe", "reads"):
        assert sorted(re.findall(rf"\b{name}=(\d+)", out)) == ["0", str(errno.EINVAL)], (name, out)

    guest.write("/run/work/two", CARD * 2)
    refused(guest, ["strict", "on", "--like=two"], 1, "exactly one card")
    refused(guest, ["strict", "on", "--max-sge=33"], 2, "expected 1 to 32")
    assert rxe(guest, "strict")["devices"] == [changed, before[1]]
    assert all(device["strict"] for device in rxe(guest, "strict", "on")["devices"])
    assert rxe(guest, "strict", "off")["devices"] == before


def perftest(guest):
    net = guest.wire()
    for tool in ("ib_send_bw", "ib_write_bw", "ib_read_bw", "ib_read_lat", "ib_send_lat"):
        stock_tools.perftest(net.a, net.b, tool)
    stock_tools.rping(net.a, net.b)


CORRECT = {
    "rdma_core": lambda guest: test_pyverbs.test_suite(guest, "local"),
    "perftest": perftest,
    "ucx": lambda guest: test_clients.test_ucx_perftest(guest, "tag_bw"),
    "nvme": test_kernel.test_nvme,
    "rnbd": test_io.test_fio_verify,
}


@pytest.mark.kernel("stock")
@pytest.mark.machine(parallel=True)
@pytest.mark.parametrize("run", CORRECT.values(), ids=CORRECT)
def test_correct_programs(guest, run):
    """Other tests, on devices that are strict and have a ConnectX's limits."""
    check_origin = guest.check_origin
    changed = set()

    def after_adding_a_link(module):
        check_origin(module)
        for device in set(guest.listdir("/sys/class/infiniband")) - changed:
            changed.add(device)
            for name, value in (("strict", 1), ("max_sge", 30), ("max_qp_rd_atom", 16),
                                ("max_qp_wr", 32768)):
                guest.write(f"/sys/class/infiniband/{device}/{name}", value)

    guest.check_origin = after_adding_a_link
    guest.defer(lambda: delattr(guest, "check_origin"))
    run(guest)
    assert changed
