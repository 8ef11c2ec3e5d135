# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark's verdicts."""
from bench import report
from bench.sample import Sample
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
                               "loss1-write": {"ours": second(1000)}}) == ["65%", "unknown"]


def with_figures(messages=1000, finished=True, **figures):
    return [Sample("rdma", messages, 1e9, finished, figures=figures)]


def verdict(name, **runs):
    return " ".join(word for word in row(name, {name: runs}) if word.strip(",").isalpha())


@test(kernel=None)
def goals_set_by_mainline(log):
    """Each figure of a cell is judged, and only against a run of mainline's that finished."""
    name, theirs = "request-8-500us-awaited", with_figures(mean_us=100)
    assert verdict(name, ours=theirs, mainline=theirs) == "met"
    assert verdict(name, ours=with_figures(999, mean_us=90), mainline=theirs) == "MISSED rate"
    assert verdict(name, ours=with_figures(mean_us=101), mainline=theirs) == "MISSED latency"
    assert verdict(name, ours=theirs) == "unknown"
    assert verdict(name, ours=theirs, mainline=with_figures(1, False, mean_us=900)) == "unknown"
    assert verdict(name, ours=with_figures(9000, False), mainline=theirs) == "MISSED"


@test(kernel=None)
def goals_of_none(log):
    """A goal of zero is a goal, and a figure that is absent does not meet it."""
    name = "queue-pfifo-uc-1"
    assert verdict(name, ours=with_figures(lost=0, drops=0, faults=0)) == "met"
    assert verdict(name, ours=with_figures(lost=0, drops=1, faults=0)) == "MISSED packets"
    assert verdict(name, ours=with_figures(lost=0)) == "unknown"


@test(kernel=None)
def incast(log):
    """700 messages of 16 KiB in a second are 91.8 Mbit/s."""
    def cells(first, other, drops):
        flows = with_figures(first, packets=100 - drops, drops=drops) + with_figures(other)
        return " ".join(row("incast-write", {"incast-write": {"ours": flows}}))

    assert cells(350, 350, 4) == "91.8 / 4.00 / 1.00 met"
    assert cells(700, 0, 5) == "91.8 / 5.00 / 0.50 MISSED drops, fairness"
    assert cells(300, 300, 0) == "78.6 / 0.00 / 1.00 MISSED link"


@test(kernel=None)
def share_of_tcp(log):
    """TCP is due half the link, 191 messages a second, or what it gets alone if that is less."""
    def judged(beside, alone):
        return verdict("loss1-beside-tcp", ours=with_figures(100) + [Sample("tcp", beside, 1e9)],
                       tcp=[Sample("tcp", alone, 1e9)])

    assert (judged(96, 350), judged(95, 350)) == ("met", "MISSED share")
    assert (judged(21, 40), judged(19, 40)) == ("met", "MISSED share")
