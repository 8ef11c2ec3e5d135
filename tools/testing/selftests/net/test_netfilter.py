# SPDX-License-Identifier: GPL-2.0-only
"""Packets that reach the provider from a process, not from a softirq."""
from harness import test

from ..verbs import conformance


@test(cases={"split": (), "whole_batches": ("gso",)})
def nfqueue(guest, options):
    """Every packet waits for a process's verdict."""
    net = guest.wire()
    guest.load("nfnetlink_queue")
    judge = guest.start(["accept_queued", *options])
    judge.wait_for("bound")
    guest.run(["nft", "add table inet t; add chain inet t in { type filter hook input priority 0; }"
               "; add rule inet t in udp dport 4791 queue"])
    conformance.run(guest, conformance.between(net), "model/mix/everything")
    queued = int(guest.read("/proc/net/netfilter/nfnetlink_queue").split()[7])
    assert judge.running and queued > 100, queued


@test(kernel="debug")
def bottom_halves_on(guest):
    """As after NFQUEUE on the kernels that leave them on, but with lockdep watching."""
    net = guest.wire()
    guest.load_test_module("net/late_hook")
    conformance.run(guest, conformance.between(net), "model/mix/everything")
    assert int(guest.read("/sys/module/late_hook/parameters/resumed")) > 100
