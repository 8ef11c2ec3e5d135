# SPDX-License-Identifier: GPL-2.0-only
"""The KUnit modules beside the drivers."""
from harness import kunit, test

# provider.refusals and rtrs.faults run these, and check their log lines and trace events as well.
TRACED = {"rdma_rxe_test", "rtrs_kunit"}


@test(kernel="debug")
def suites(guest):
    """Each case is reported by itself."""
    names = kunit.modules(guest)
    assert names > TRACED, names
    return [outcome for name in sorted(names - TRACED) for outcome in kunit.run_module(guest, name)]
