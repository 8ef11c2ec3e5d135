# SPDX-License-Identifier: GPL-2.0-only
"""The data and model cases between our provider and mainline's, in two guests."""
from harness import test, wait_until

from . import conformance
from .conformance import through_server

ROLES = ["we_ask", "they_ask"]


def options_for(net, role):
    if role == "we_ask":
        return through_server(net.a, net.b)
    # Mainline may hang once it has sent again, so a slow guest must not make it time out.
    return (*through_server(net.b, net.a), "-t", "22")


@test(peer="mainline", cases=ROLES, cost=30)
def operations(guest, peer, role):
    """RC, UC and UD, atomics, ATOMIC WRITE, FLUSH and invalidation of windows."""
    net = guest.connect(peer)
    conformance.run(guest if role == "we_ask" else peer, options_for(net, role),
                    "data/psn_wrap/*", "model/mix/everything")


@test(peer="mainline", cost=30)
def faults(guest, peer):
    """Loss, duplication, reordering and corruption, with mainline as the responder."""
    net = guest.connect(peer)
    guest.run(["ethtool", "-K", net.a.netdev, "tx-udp-segmentation", "off"])
    net.netem("loss 1% duplicate 1% corrupt 0.5% delay 500us reorder 5%")
    conformance.run(guest, through_server(net.a, net.b), "model/mix/classic",
                    "model/mix/atomics")
    counters = net.a.counters()
    assert counters["retransmitted_pkts"] + counters["duplicate_request"], counters


@test(peer="mainline", cost=20)
def loses_requests(guest, peer):
    """Mainline asks, and 1% is lost. Its READs can fail under loss, whoever answers them."""
    net = guest.connect(peer)
    guest.run(["ethtool", "-K", net.a.netdev, "tx-udp-segmentation", "off"])
    net.netem("loss 1%")
    conformance.run(peer, (*through_server(net.b, net.a), "-t", "16"), "model/mix/no_reads",
                    "model/mix/atomics")
    assert net.a.counters()["out_of_seq_request"], "nothing was lost"


@test(peer="mainline", cost=30, soak=True)
def paused_peer(guest, peer):
    """A connection outlasts a peer that stands still for 20 seconds."""
    net = guest.connect(peer)
    traffic = conformance.start(guest, through_server(net.a, net.b), "model/background/*")
    peer.pause()
    traffic.send("\n")
    end = guest.uptime() + 20
    wait_until(lambda: guest.uptime() > end, "20 seconds to pass")
    peer.resume()
    traffic.wait()
    assert net.a.counters()["completer_retry_err"] > 7, "no request was waiting for the peer"
