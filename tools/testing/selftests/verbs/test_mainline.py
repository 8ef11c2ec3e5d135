# SPDX-License-Identifier: GPL-2.0-only
"""The data and model cases between our provider and mainline's, in two guests."""
import pytest

from harness import wait_until

from . import conformance
from .conformance import through_server

ROLES = ["we_ask", "they_ask"]
EVERY_OPERATION = ("data/psn_wrap/*", "model/mix/everything")


@pytest.mark.peer("mainline")
@pytest.mark.parametrize("role", ROLES)
def test_operations(guest, peer, role):
    """RC, UC and UD, atomics, ATOMIC WRITE, FLUSH and invalidation of windows."""
    net = guest.connect(peer)
    if role == "we_ask":
        conformance.run(guest, through_server(net.a, net.b), *EVERY_OPERATION)
    else:
        conformance.run(peer, (*through_server(net.b, net.a), "-N"), *EVERY_OPERATION)


@pytest.mark.peer("mainline")
def test_fences(guest, peer):
    """Mainline never sends a fenced request again, whoever answers; so here it cannot time out."""
    net = guest.connect(peer)
    conformance.run(peer, (*through_server(net.b, net.a), "-t", "0"), "model/mix/classic")


@pytest.mark.peer("mainline")
def test_faults(guest, peer):
    """Loss, duplication, reordering and corruption, with mainline as the responder."""
    net = guest.connect(peer)
    guest.run(["ethtool", "-K", net.a.netdev, "tx-udp-segmentation", "off"])
    net.netem("loss 1% duplicate 1% corrupt 0.5% delay 500us reorder 5%")
    conformance.run(guest, through_server(net.a, net.b), "model/mix/classic",
                    "model/mix/atomics")
    assert net.a.counters()["retransmitted_pkts"] and net.b.counters()["duplicate_request"]


@pytest.mark.peer("mainline")
@pytest.mark.soak
@pytest.mark.parametrize("globs", [
    pytest.param(("data/mtu_1024/rc_send", "data/mtu_1024/rc_write", "data/mtu_1024/rc_read",
                  "data/megabyte/rc_read"),
                 id="single"),
    pytest.param(("model/mix/short", "model/mix/no_reads", "model/mix/atomics"), id="mixed"),
])
def test_asks_again(guest, peer, globs):
    """Mainline asks, READs too, and 1% is lost each way. It resends on NAKs and on timeouts."""
    net = guest.connect(peer)
    # netem would take a whole batch.
    guest.write(f"/sys/class/infiniband/{net.a.dev}/batching", 0)
    net.netem("loss 1%")
    conformance.run(peer, (*through_server(net.b, net.a), "-N"), *globs)
    ours, theirs = net.a.counters(), net.b.counters()
    assert ours["duplicate_request"] and theirs["rcvd_seq_err"], (ours, theirs)
    assert theirs["completer_retry_err"] > theirs["rcvd_seq_err"], theirs


@pytest.mark.peer("mainline")
@pytest.mark.soak
def test_long_reads_again(guest, peer):
    """Only requests are lost. Whoever answers, mainline can fail a READ that loses a response
    in mid-message while an earlier loss is having it answered twice."""
    net = guest.connect(peer)
    net.netem("loss 3%", toward=net.a)
    conformance.run(peer, (*through_server(net.b, net.a), "-N"), "model/mix/classic")
    assert net.b.counters()["rcvd_seq_err"]


@pytest.mark.peer("mainline")
@pytest.mark.soak
def test_paused_peer(guest, peer):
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
