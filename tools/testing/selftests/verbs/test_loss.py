# SPDX-License-Identifier: GPL-2.0-only
"""Data stays right over a network that drops, duplicates, delays, reorders and corrupts."""
from harness import test
from harness.host import Kernel
from harness.qemu import Hardware
from harness.session import booted

from . import conformance
from .conformance import between

FAULTS = {
    "loss_5": "loss 5% delay 100us",
    "reorder": "delay 2ms reorder 30%",
    "duplicate": "duplicate 10%",
    "corrupt": "corrupt 2%",
    "everything": "loss 3% duplicate 3% corrupt 1% delay 1ms 500us reorder 20%",
}


@test()
def one_percent(guest):
    """Every RC operation around the packet and batch boundaries, with 1% of packets lost."""
    net = guest.switch()
    net.netem("loss 1%")
    conformance.run(guest, between(net), "data/mtu_1024/rc_*", "data/psn_wrap/rc_*")
    assert net.a.counters()["retransmitted_pkts"], "nothing was lost"


@test(cases=FAULTS, soak=True)
def model(guest, fault):
    """Random mixes of all operations agree with the model."""
    net = guest.switch()
    net.netem(fault)
    conformance.run(guest, between(net), "model/mix/everything", "model/mix/atomics")
    far = net.b.counters()
    assert far["duplicate_request"] + far["out_of_seq_request"], "the faults had no effect"


@test()
def lost_batches(guest):
    """On a wire, a loss takes a whole batch."""
    net = guest.wire()
    net.netem("loss 5%")
    conformance.run(guest, between(net), "model/mix/everything")
    assert net.a.counters()["retransmitted_pkts"], "nothing was lost"


@test(kernel=None, cost=30)
def clean_link(log):
    """Without loss nothing is sent twice. The guest's clock stops when the host is busy."""
    with booted(Hardware(Kernel.named("stock"), cpus=1, count_instructions=True), log) as guest:
        guest.begin("ours", 600)
        for net in (guest.wire(), guest.switch(index=1)):
            conformance.run(guest, between(net), "model/mix/classic", "data/megabyte/rc_[rs]e??")
            check_clean(net)
        guest.check_kernel_log()


def check_clean(net):
    for counters in (net.a.counters(), net.b.counters()):
        assert counters["sent_pkts"] > 1000, counters
        for name in ("retransmitted_pkts", "completer_retry_err", "out_of_seq_request",
                     "send_err", "batch_fallbacks", "drop_bad_icrc"):
            assert counters[name] == 0, (name, counters)
