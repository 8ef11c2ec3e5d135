# SPDX-License-Identifier: GPL-2.0-only
"""The KUnit modules beside the drivers."""
import pytest

from harness import kunit

# provider.refusals and rtrs.faults run these, and check their log lines and trace events as well.
TRACED = {"rdma_rxe_test", "rtrs_kunit"}


@pytest.mark.kernel("debug")
def test_suites(guest, report_cases):
    """Each case is reported by itself."""
    names = kunit.modules(guest)
    assert names > TRACED, names
    report_cases(case for name in sorted(names - TRACED) for case in kunit.run_module(guest, name))
