# SPDX-License-Identifier: GPL-2.0-only
"""A host on the last release talks to a host on today's modules."""
import pytest

from ..lab.stock_tools import rping
from ..rtrs.block import ROLES_AND_MODES, with_peer
from ..verbs import conformance


@pytest.mark.peer("release")
@pytest.mark.parametrize("role", ["we_ask", "they_ask"])
def test_verbs(guest, peer, role):
    """Every operation on a clean link, then the reliable ones on a bad one."""
    net = guest.connect(peer)
    near, far = (net.a, net.b) if role == "we_ask" else (net.b, net.a)
    options = conformance.through_server(near, far)
    rping(far, near)
    conformance.run(near.guest, options, "data/psn_wrap/*", "model/mix/everything")
    net.netem("loss 5% duplicate 1% delay 500us reorder 5%")
    conformance.run(near.guest, options, "model/mix/everything", "model/mix/atomics")
    assert near.counters()["retransmitted_pkts"], "nothing was lost"


@pytest.mark.peer("release")
@pytest.mark.parametrize("case", ROLES_AND_MODES.values(), ids=ROLES_AND_MODES)
def test_rnbd(guest, peer, case):
    """As client and as server, with verified data and a failover."""
    with_peer(guest, peer, *case)
