# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark's verdicts."""
from bench import report
from bench.measure import Sample
from harness import test


def row(name, results):
    lines = report.tables(results).splitlines()
    return next(line for line in lines if line.startswith(f"{name} ")).split()[1:]


def second(messages, finished=True):
    return [Sample("rc", messages, 1e9, finished)]


def write_row(ours, mainline):
    """The row of a case whose goal is 5x."""
    return row("write-64k", {"write-64k": {"ours": ours, "mainline": mainline}})


@test(kernel=None)
def verdicts(log):
    """A goal is met or missed by figures alone."""
    assert write_row(second(5000), second(1000)) == ["200", "1000", "5.00x", "5x", "met"]
    assert write_row(second(4000), second(1000)) == ["250", "1000", "4.00x", "5x", "MISSED"]


@test(kernel=None)
def unfinished_runs(log):
    """No goal is met by a run that was stopped, or beside one."""
    assert write_row(second(5000), second(0, False)) == ["200", "*", "5x", "unknown"]
    assert write_row(second(5000), second(1, False)) == ["200", "1000000*", "5x", "unknown"]
    assert write_row(second(9000, False), second(1000))[-1] == "MISSED"
    assert row("loss1-write", {"loss0-write": {"ours": second(1, False)},
                               "loss1-write": {"ours": second(1000)}}) == ["50%", "unknown"]
