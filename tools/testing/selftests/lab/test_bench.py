# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark's arithmetic, and what it has published."""
import re

from bench import report
from bench.sample import Sample
from harness import test
from harness.host import TOP


def row(name, results):
    lines = report.tables(results).splitlines()
    return " ".join(next(line for line in lines if line.startswith(f"{name} ")).split()[1:])


def second(messages, finished=True, transport="rdma", **figures):
    return [Sample(transport, messages, 1e9, finished, figures=figures)]


def write_row(ours, tcp):
    return row("write-64k", {"write-64k": {"ours": ours, "tcp": tcp}})


@test(kernel=None)
def beside_tcp(log):
    """A READ is compared with TCP's transfer of the same size."""
    assert write_row(second(4000), second(10000)) == "250 100 2.50"
    assert row("read-64k", {"write-64k": {"tcp": second(10000)},
                            "read-64k": {"ours": second(5000)}}) == "200 2.00"


@test(kernel=None)
def unfinished_runs(log):
    """Nothing is compared with a run that was stopped."""
    assert write_row(second(5000), second(0, False)) == "200 -* -"
    assert write_row(second(5000), second(1, False)) == "200 1000000* -"
    assert write_row(second(5000, False), second(1000)) == "200* 1000 -"
    assert row("loss1-write", {"loss0-write": {"ours": second(1, False)},
                               "loss1-write": {"ours": second(1000)}}) == "-"


@test(kernel=None)
def absent_is_not_zero(log):
    name = "queue-pfifo-uc-1"
    assert row(name, {name: {"ours": second(1, lost=0, drops=1, faults=0)}}) == "0 / 1 / 0"
    assert row(name, {name: {"ours": second(1, lost=0)}}) == "0 / - / -"


@test(kernel=None)
def incast(log):
    """700 messages of 16 KiB in a second are 91.8 Mbit/s."""
    def cells(first, other, drops):
        flows = second(first, packets=100 - drops, drops=drops) + second(other)
        return row("incast-write", {"incast-write": {"ours": flows}})

    assert cells(350, 350, 4) == "91.8 / 4.00 / 1.00"
    assert cells(700, 0, 5) == "91.8 / 5.00 / 0.50"


@test(kernel=None)
def share_of_tcp(log):
    """TCP is due half the link, 191 messages a second, or what it gets alone if that is less."""
    def share(beside, alone):
        runs = {"ours": second(100) + second(beside, transport="tcp"),
                "tcp": second(alone, transport="tcp")}
        return row("loss1-beside-tcp", {"loss1-beside-tcp": runs}).split()[4]

    assert (share(96, 350), share(21, 40)) == ("50.3", "52.5")


@test(kernel=None)
def readme_repeats_the_page(log):
    readme = (TOP / "README").read_text()
    page = (TOP / "Documentation/infiniband/performance.txt").read_text()
    for label, name in report.HEADLINES.items():
        short = re.search(rf"^{label} (.*)", readme, re.M)[1].split()
        full = re.search(rf"^{name} (.*)", page, re.M)[1].split()
        assert short == full[:3] + full[-1:], label
