# SPDX-License-Identifier: GPL-2.0-only
"""The report of "make coverage"."""
import re

import pytest

from harness import gcov
from harness.build import SUITE
from harness.host import TESTING, host_run


@pytest.mark.on_request
def test_report(tmp_path, log):
    """A test of verbs runs a part of the provider, and none of RNBD."""
    log(out := host_run(TESTING / "run", "--coverage", "--jobs=1", f"--output={tmp_path}",
                        "verbs.conformance.suite[states]"))
    percent = {name: float(figure)
               for name, figure in re.findall(r"^(\w+) +([\d.]+)% of \d+ lines$", out, re.M)}
    assert set(percent) == set(SUITE)
    assert 10 < percent["rdma_rxe"] < 90 and percent["rnbd_client"] == 0
    assert "/rxe/memory/odp.c:" in (gcov.DATA / "missed.txt").read_text()
