# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark's arithmetic, and what it has published."""
import re
import shutil
import tempfile
from pathlib import Path

from bench import page, report
from bench.sample import Sample
from harness import Failure
from harness.host import TOP

PAGE = "Documentation/infiniband/performance.txt"


def row(name, results):
    lines = report.tables(report.cells_of(results)).splitlines()
    return " ".join(next(line for line in lines if line.startswith(f"{name} ")).split()[1:])


def second(messages, finished=True, transport="rdma", **figures):
    return [Sample(transport, messages, 1e9, finished, figures=figures)]


def write_row(ours, tcp):
    return row("write-64k", {"write-64k": {"ours": ours, "tcp": tcp}})


def test_beside_tcp():
    """A READ is compared with TCP's transfer of the same size."""
    assert write_row(second(4000), second(10000)) == "250 100 2.50"
    assert row("read-64k", {"write-64k": {"tcp": second(10000)},
                            "read-64k": {"ours": second(5000)}}) == "200 2.00"


def test_unfinished_runs():
    """Nothing is compared with a run that was stopped."""
    assert write_row(second(5000), second(0, False)) == "200 -* -"
    assert write_row(second(5000), second(1, False)) == "200 1000000* -"
    assert write_row(second(5000, False), second(1000)) == "200* 1000 -"
    assert row("loss1-write", {"loss0-write": {"ours": second(1, False)},
                               "loss1-write": {"ours": second(1000)}}) == "-"


def test_absent_is_not_zero():
    name = "queue-pfifo-uc-1"
    assert row(name, {name: {"ours": second(1, lost=0, drops=1, faults=0)}}) == "0 / 1 / 0"
    assert row(name, {name: {"ours": second(1, lost=0)}}) == "0 / - / -"


def test_incast():
    """700 messages of 16 KiB in a second are 91.8 Mbit/s."""
    def cells(first, other, drops):
        flows = second(first, packets=100 - drops, drops=drops) + second(other)
        return row("incast-write", {"incast-write": {"ours": flows}})

    assert cells(350, 350, 4) == "91.8 / 4.00 / 1.00"
    assert cells(700, 0, 5) == "91.8 / 5.00 / 0.50"


def test_share_of_tcp():
    """TCP's fair share is half the link, 191 messages a second, or less if it gets less alone."""
    def share(beside, alone):
        runs = {"ours": second(100) + second(beside, transport="tcp"),
                "tcp": second(alone, transport="tcp")}
        return row("loss1-beside-tcp", {"loss1-beside-tcp": runs}).split()[4]

    assert (share(96, 350), share(21, 40)) == ("50.3", "52.5")


def test_time_ratio():
    """It is the median over pairs of turns, so a slow spell or one slow turn does not move it."""
    turns = [Sample("", messages, ns) for ours, tcp in ((30, 40), (90, 120), (300, 40))
             for messages, ns in ((10, ours), (20, tcp))]
    assert row("read-64k", {"read-64k": {"time": turns}}) == "1.50"


def test_growth():
    disks = {"disks-1-read": {"ours": second(10000), "nvme-tcp": second(10000)},
             "disks-100-read": {"ours": second(8000), "nvme-tcp": second(4000)}}
    assert row("disks-100-read", disks) == "125 250 0.50 25.0"
    cpus = {"cpus-1-write-4k": {"ours": second(1000) + second(1000)},
            "cpus-2-write-4k": {"ours": second(1500) + second(2100)}}
    assert row("cpus-2-write-4k", cpus) == "3.60 / 1.80"


def test_readme_repeats_the_page():
    assert report.headlines(page.parse((TOP / PAGE).read_text())) in (TOP / "README").read_text()


def refusal(function, *arguments):
    try:
        function(*arguments)
    except Failure as error:
        return str(error)
    raise AssertionError("it was not refused")


def test_publishing_keeps_other_cells():
    before = page.parse((TOP / PAGE).read_text())
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        (top / PAGE).parent.mkdir(parents=True)
        for path in (PAGE, "README"):
            shutil.copy(TOP / path, top / path)
        page.publish({"ping-64": {"ours": second(10)}}, top)
        after = page.parse((top / PAGE).read_text())
        assert re.search(r"^veth, 64 B ping-pong +100000 ", (top / "README").read_text(), re.M)
        assert f" {after['ping-64']['ours/TCP']}<" in (top / PAGE).with_suffix(".svg").read_text()
        adjusted = {"ping-64": {"ours": [Sample("rdma", 1, 1, adjusted=True)]}}
        assert "--set" in refusal(page.publish, adjusted, top)
    before["ping-64"].update({"ours": "100000",
                              "ours/TCP": report.number(100000 / float(before["ping-64"]["tcp"]))})
    assert after == before


def test_ratios_use_published_cells():
    cells = {"write-64k": {"ours": "100", "tcp": "50.0", "ours/TCP": "2.00"},
             "read-64k": {"ours": "150", "ours/TCP": "3.00"},
             "send-64k": {"ours": "100", "tcp": "50.0*", "ours/TCP": "-"},
             "loss1-beside-tcp": {"tcp": "- / 40.0 / 100"}}
    merged = page.merge(cells, {
        "write-64k": {"tcp": second(10000)}, "send-64k": {"ours": second(5000)},
        "loss1-beside-tcp": {"ours": second(100) + second(50, transport="tcp")}})
    assert merged == {"write-64k": {"ours": "100", "tcp": "100", "ours/TCP": "1.00"},
                      "read-64k": {"ours": "150", "ours/TCP": "1.50"},
                      "send-64k": {"ours": "200", "tcp": "50.0*", "ours/TCP": "-"},
                      "loss1-beside-tcp": {"ours": "52.4 / 26.2 / 65.5", "tcp": "- / 40.0 / 100"}}


def test_unknown_cells_are_not_dropped():
    for name, heading in (("write-63k", "ours"), ("write-64k", "udp")):
        message = refusal(page.parse, report.layout([["case", heading], [name, "1"]]))
        assert name in message and heading in message
