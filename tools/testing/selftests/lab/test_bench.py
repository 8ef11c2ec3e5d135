# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark's verdicts."""
from bench import report
from bench.measure import Sample
from harness import test


def write_row(ours, mainline):
    """The row of a case whose goal is 5x, given the messages that each finished in a second."""
    runs = {"ours": [Sample("rc", ours, 1e9)], "mainline": [Sample("rc", mainline, 1e9)]}
    lines = report.tables({"write-64k": runs}).splitlines()
    return next(line for line in lines if line.startswith("write-64k")).split()[1:]


@test(kernel=None)
def verdicts(log):
    """A goal is met or missed by figures alone, and a run that finished nothing gives none."""
    assert write_row(5000, 1000) == ["200", "1000", "5.00x", "5x", "met"]
    assert write_row(4000, 1000) == ["250", "1000", "4.00x", "5x", "MISSED"]
    assert write_row(5000, 0) == ["200"]
