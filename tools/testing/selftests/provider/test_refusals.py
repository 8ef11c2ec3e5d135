# SPDX-License-Identifier: GPL-2.0-only
"""What the log and the trace say of each failure in the KUnit suite rxe_refusal."""
import re

import pytest

from harness import kunit

# case: (kind of object, verb, error, detail)
REFUSALS = {
    "bad_port": ("port", "query_port", "EINVAL", "port 2 does not exist, only port 1"),
    "bad_qp_port": ("qp", "modify_qp", "EINVAL", "port 3 does not exist, only port 1"),
    "bad_pkey_index": ("port", "query_pkey", "EINVAL", "P_Key index 5 is above the limit of 0"),
    "malformed_udata": ("device", "query_device", "EINVAL", "udata has 12 bytes of input"),
    "unsupported_mask": ("qp", "modify_qp", "EOPNOTSUPP", "mask 0x2000000: .* only 0x"),
    "cq_in_use": ("cq", "destroy_cq", "EBUSY", "still in use by 2 queues"),
    "too_many_sges_in_a_chain": ("qp", "post_send", "EINVAL", "num_sge 5 is above the limit of 4"),
    "inline_too_long": ("qp", "post_send", "EINVAL", "inline length 65 is above the limit of 64"),
    "message_too_long": ("qp", "post_send", "EINVAL", "4294967296 is above .* 2147483648"),
    "atomic_length": ("qp", "post_send", "EINVAL", "atomic length 4 is not 8"),
    "atomic_alignment": ("qp", "post_send", "EINVAL", "address 0xc is not aligned to 8"),
    "unsupported_opcode": ("qp", "post_send", "EINVAL", "opcode 10 .* is not supported"),
    "send_before_rts": ("qp", "post_send", "EINVAL", "state RESET, before RTS"),
    "full_send_queue": ("qp", "post_send", "ENOMEM", "send queue is full, at 7 requests"),
    "full_receive_queue": ("qp", "post_recv", "ENOMEM", "receive queue is full, at 7 requests"),
    "receive_in_reset": ("qp", "post_recv", "EINVAL", "in state RESET"),
    "too_many_srq_sges": ("srq", "post_srq_recv", "EINVAL", "num_sge 5 is above the limit of 4"),
    "mr_too_large": ("mr", "alloc_mr", "EINVAL", "max_num_sg 513 is above the limit of 512"),
    "bad_page_size": ("mr", "map_mr_sg", "EINVAL", "page size 512 is not one of 0xfffff000"),
}
ERRNO = {"EINVAL": 22, "EOPNOTSUPP": 95, "EBUSY": 16, "ENOMEM": 12}


def log_by_case(log):
    suite = log[log.index("# Subtest: rxe_refusal"):]
    parts = re.split(r"\bok \d+ (\w+)\n", suite[:re.search(r"ok \d+ rxe_refusal", suite).start()])
    return dict(zip(parts[1::2], parts[0::2]))


@pytest.mark.kernel("debug")
def test_kernel_consumers(guest, report_cases):
    """The provider's KUnit cases. Each refusal leaves a line with its reason, and an event."""
    guest.dynamic_debug("module rdma_rxe +p")
    guest.dynamic_debug('module rdma_rxe format "call " -p')
    guest.trace(*{f"rxe:{verb}" for _, verb, _, _ in REFUSALS.values()},
                "rxe:mr_alloc_failed", "rxe:mr_map_sg_failed")
    report_cases(kunit.run_module(guest, "rdma_rxe_test"))
    logs, trace = log_by_case(guest.dmesg()), guest.read_trace()
    assert set(logs) == {*REFUSALS, "short_mapping"}, sorted(logs)

    for case, (kind, verb, error, detail) in REFUSALS.items():
        line = re.search(rf"(rxe_kunit: {kind}#\d+: ){verb} failed: -{error}: .*{detail}",
                         logs[case])
        assert line, (case, logs[case])
        assert re.search(rf" {verb}: {line[1]}key=\w+ result=-{ERRNO[error]}\n", trace), case

    assert "mapped 1 of 2 entries" in logs["short_mapping"], logs["short_mapping"]
    assert "failed" not in logs["short_mapping"], logs["short_mapping"]
    assert re.search(r"mr_map_sg_failed: rxe_kunit: mr#\d+: key=\w+ asked=2 mapped=1\n", trace)
    assert re.search(r"mr_alloc_failed: rxe_kunit: mr#0: key=0x0 result=-22\n", trace)
