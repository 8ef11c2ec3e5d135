# SPDX-License-Identifier: GPL-2.0-only
"""Data stays right over a network that drops, duplicates, delays, reorders and corrupts."""
import pytest

from . import conformance
from .conformance import between

# Each with the most that it may add to the bytes sent: over twice what is usual, and less than
# go-back-N adds. A packet that is overtaken draws a NAK, and so costs as much as a lost one.
FAULTS = {
    "loss_5": ("loss 5% delay 100us", 0.25),
    "reorder": ("delay 2ms reorder 30%", 0.75),
    "duplicate": ("duplicate 10%", 0.10),
    "corrupt": ("corrupt 2%", 0.18),
    "everything": ("loss 3% duplicate 3% corrupt 1% delay 1ms 500us reorder 20%", 0.75),
}


def bytes_sent(guest, net, globs):
    before = sum(end.counters()["sent_bytes"] for end in (net.a, net.b))
    conformance.run(guest, between(net), *globs)
    return sum(end.counters()["sent_bytes"] for end in (net.a, net.b)) - before


def check_cost(guest, net, fault, most, *globs):
    """One seed gives the same work twice, so the difference is what recovery sent."""
    clean = bytes_sent(guest, net, globs)
    net.netem(fault)
    extra = bytes_sent(guest, net, globs) / clean - 1
    guest.log(f"recovery added {extra:.1%} to {clean} bytes")
    assert extra <= most, f"recovery added {extra:.1%}, more than {most:.0%}"


def test_one_percent(guest):
    """Every RC operation around the packet and batch boundaries, with 1% of packets lost."""
    net = guest.switch()
    check_cost(guest, net, "loss 1%", 0.05, "data/mtu_1024/rc_*", "data/psn_wrap/rc_*")
    assert net.a.counters()["retransmitted_pkts"], "nothing was lost"


@pytest.mark.soak
@pytest.mark.parametrize("case", FAULTS.values(), ids=FAULTS)
def test_model(guest, case):
    """Random mixes of all operations agree with the model."""
    net = guest.switch()
    check_cost(guest, net, *case, "model/mix/everything", "model/mix/atomics")
    far = net.b.counters()
    assert far["duplicate_request"] + far["out_of_seq_request"], "the faults had no effect"


def test_lost_batches(guest):
    """On a wire, a loss takes a whole batch."""
    net = guest.wire()
    check_cost(guest, net, "loss 5%", 0.60, "model/mix/everything")
    assert net.a.counters()["retransmitted_pkts"], "nothing was lost"


@pytest.mark.kernel("stock")
@pytest.mark.machine(count_instructions=True, cpus=1)
def test_clean_link(guest):
    """Without loss nothing is sent twice. The guest's clock stops when the host is busy."""
    for net in (guest.wire(), guest.switch(index=1)):
        conformance.run(guest, between(net), "model/mix/classic", "data/megabyte/rc_[rs]e??")
        check_clean(net)


def check_clean(net):
    for counters in (net.a.counters(), net.b.counters()):
        assert counters["sent_pkts"] > 1000, counters
        for name in ("retransmitted_pkts", "completer_retry_err", "out_of_seq_request",
                     "send_err", "batch_fallbacks", "drop_bad_icrc"):
            assert counters[name] == 0, (name, counters)
