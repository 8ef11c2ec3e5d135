# SPDX-License-Identifier: GPL-2.0-only
"""rxe why and rxe top, on programs that have the mistakes."""
import re

import pytest

from harness import TOP, wait_until

from ..net.util import Host
from .util import (LOC_LEN_ERR, LOC_PROT_ERR, REM_ACCESS_ERR, REM_INV_REQ_ERR, RETRY_EXC_ERR, RXE,
                   WR_FLUSH_ERR, completions, end, refused, rxe, sentences, start, values,
                   vendor_errs)

PEER = r"qp {b} \(pid {pid}\)"
GAVE_UP = "failed with RETRY_EXC_ERR: it "
REFUSED = rf"failed with REM_ACCESS_ERR: {PEER} refused its RDMA_WRITE: "
# For each program and end: the cause, and the sentence after "qp N ".
EXPECTED = {
    "no_receive": {"a": ("no_receive", r"waits for qp {b} \(pid {child}\), which has no receive "
                                       r"posted; [\d,]+ RNR NAKs")},
    "wrong_psn": {"a": ("psn_mismatch", f"began at sq_psn 100000, but {PEER} was given rq_psn "
                                        "200000"),
                  "b": ("psn_mismatch",
                        "has refused .*rq_psn is 200000, but PSN 100000 .*qp {a} .*")},
    "wrong_qpn": {"a": ("no_peer_qp", f"{GAVE_UP}sends to qp 9999, which does not exist.*; "
                                      f"{PEER} is connected to qp {{a}}")},
    "wrong_qpn_at_peer": {"a": ("qpn_mismatch", f"sends to {PEER}, which answers to qp 9999.*"),
                          "b": ("cq_unpolled", ".*")},
    "wrong_mtu": {"a": ("mtu_mismatch", f"failed with REM_INV_REQ_ERR: its path MTU is 1024, and "
                                        f"{PEER} refused .* at path MTU 512"),
                  "b": ("mtu_mismatch", "failed with QP_REQ_ERR: .*1024 bytes at path MTU 512.*")},
    "wrong_qkey": {"b": ("qkey_mismatch", r"has refused 1 packet: its Q_Key is 0x1111, but qp {a} "
                                          r"\(pid {pid}\) sends with Q_Key 0x2222")},
    "datagram_without_receive": {"b": ("no_receive", "has refused 1 packet: no receive is posted")},
    "datagram_to_nobody": {"a": ("no_peer_qp", "sends to qp 9999, which does not exist.*")},
    "long_datagram": {"a": ("mtu_too_large", ".* 5000 bytes is above the MTU of 1024.*")},
    "peer_not_ready": {"a": ("not_ready",
                             f"sends to {PEER}, which is in state INIT, not yet in RTR"),
                       "b": ("not_ready", "has refused .* state INIT.*")},
    "peer_gone": {"a": ("no_peer_qp",
                        GAVE_UP + "sends to qp {b}, which does not exist: it is gone.*")},
    "nothing_signaled": {"a": ("nothing_signaled", "has done 16 sends in a row without "
                                                   "IBV_SEND_SIGNALED.* queue of 16 is full.*")},
    "unpolled_cq": {"a": ("cq_unpolled",
                          r"has 3 completions in cq \d+, which nothing is polling.*")},
    "small_cq": {"a": ("cq_overflow",
                       r"failed with QP_FATAL: cq \d+ has overflowed, with all 1 .*")},
    "bad_local_key": {"a": ("bad_key", "failed with LOC_PROT_ERR: bad key: key 0x0 .*")},
    **{name: {"a": (name, REFUSED + text), "b": (name, f"failed with QP_ACCESS_ERR: {text}")}
       for name, text in (("bad_key", "bad key: key 0x.* is stale.*"),
                          ("bad_range", r"bad range: .*\+8 covers only 0x\w+\+65536.*"),
                          ("bad_rights", "bad rights: .* lacks IBV_ACCESS_REMOTE_WRITE, and has "
                                         "only IBV_ACCESS_REMOTE_READ.*"),
                          ("bad_pd", "bad PD: .* belongs to another PD.*"))},
    "messages": {},
}


def test_mistakes(guest):
    """Each gets its sentence, with nothing switched on beforehand, and a correct program none."""
    guest.host()
    guest.write("/sys/module/rdma_rxe/parameters/retry_grace", -1)
    programs = {name: start(guest, name) for name in EXPECTED}
    found = rxe(guest, "why")["qps"]
    for name, process in programs.items():
        known = {**values(process.out), "pid": process.pid}
        said = sentences(found, process.pid)
        assert set(said) == {known[side] for side in EXPECTED[name]}, (name, said)
        for side, (cause, text) in EXPECTED[name].items():
            assert said[known[side]][0] == cause and re.fullmatch(
                f"qp {known[side]} {text.format(**known)}", said[known[side]][1]), (name, said)

    for name in ("bad_key", "bad_range", "bad_rights", "bad_pd"):
        assert completions(programs[name].out) == [(REM_ACCESS_ERR, name)]
        assert completions(programs[name].out, "b") == [(WR_FLUSH_ERR, name)]
    assert completions(programs["wrong_mtu"].out) == [(REM_INV_REQ_ERR, "mtu_mismatch")]

    # What has failed is remembered, and only that process's is shown.
    pid = programs["bad_range"].pid
    end(programs["bad_range"])
    lines = guest.run([RXE, "why", pid]).out.splitlines()
    assert lines[:2] == ["no QP is stuck or has failed; 0 QPs looked at", "Earlier:"], lines
    assert len(lines) == 4 and all(re.match(rf"rxe0, buggy\[{pid}\], \d+ s ago: qp .* bad range",
                                            line) for line in lines[2:]), lines


def test_logged_once(guest):
    """A QP that stands still says why, once, and is remembered when its process is killed."""
    guest.host()
    guest.write("/sys/module/rdma_rxe/parameters/retry_grace", -1)
    programs = {"no_receive": start(guest, "no_receive"), "psn_mismatch": start(guest, "wrong_psn")}
    for cause, process in programs.items():
        for side in "ab":
            guest.wait_dmesg(rf"rxe0: qp#{values(process.out)[side]}: stuck with {cause}: it ")
    # The first ones have had the same time again when this one has logged.
    late = values(start(guest, "wrong_qkey").out)["b"]
    guest.wait_dmesg(rf"qp#{late}: stuck with qkey_mismatch")
    assert guest.dmesg().count("stuck with") == 5, guest.dmesg()
    pid = programs["no_receive"].pid
    end(programs["no_receive"])
    (cause, _), = sentences(rxe(guest, "why", pid)["earlier"], pid).values()
    assert cause == "no_receive"


def rule(hook):
    return "nft 'add table inet t; " \
           f"add chain inet t c {{ type filter hook {hook} priority 0; }}; " \
           "add rule inet t c udp dport 4791 drop'"


OBSTACLES = {
    "firewall_in": (rule("input"), "firewall", "gets no answer .* chain inet t c, at rxe0, stops"),
    "firewall_out": (rule("output"), "firewall", "cannot reach .* a firewall drops .* inet t c"),
    "no_neighbour": ("ip neigh del 192.0.2.2 dev a0; ip link set b0 arp off", "no_neighbour",
                     "cannot reach .* does not answer ARP"),
    "no_route": ("ip address del 192.0.2.1/24 dev a0", "no_route", "cannot reach .* no route"),
    "port_down": ("ip link set b0 down", "port_down", "cannot reach .* the port is down"),
}


@pytest.mark.parametrize("obstacle", OBSTACLES.values(), ids=OBSTACLES)
def test_network(guest, obstacle):
    """What is in the way of a correct program, while it waits and after it has given up."""
    command, cause, text = obstacle
    guest.wire()
    guest.write("/sys/module/rdma_rxe/parameters/retry_grace", -1)
    process = start(guest, "messages_on_request", "rxe0", "rxe1", until="connected")
    guest.run(command)
    process.send("\n")
    said, = wait_until(lambda: rxe(guest, "why")["qps"], "the QP to be stuck")
    assert said["cause"] == cause and re.search(text, said["sentence"]), said
    assert f"(pid {process.pid}) on rxe1" in said["sentence"], said
    guest.write("/sys/module/rdma_rxe/parameters/retry_grace", 0)
    process.wait_for("^done")
    # Only the tool reads the rules.
    assert completions(process.out) == \
        [(RETRY_EXC_ERR, "no_answer" if "input" in command else cause)]


def test_other_host(guest, peer):
    """Each host tells what it can know."""
    net = guest.connect(peer)

    def pingpong(server_options, client_options):
        server = peer.start(f"exec ibv_rc_pingpong -e -g {net.b.gid} {server_options}")
        peer.wait_listening(18515)
        client = guest.run(f"ibv_rc_pingpong -e -g {net.a.gid} {client_options} {net.b.ip}",
                           check=False)
        end(server)
        assert client.status

    pingpong("-m 512", "-m 1024")
    here, there = (rxe(host, "why")["earlier"][-1] for host in (guest, peer))
    assert here["cause"] == "peer_refused" and f"at {net.b.ip} refused" in here["sentence"], here
    assert there["cause"] == "mtu_mismatch", there


def test_unrelated_namespace(guest):
    """A container that has the peer's address, but gets none of the packets, stays out of it."""
    net = guest.wire()
    guest.write("/sys/module/rdma_rxe/parameters/retry_grace", 0)
    process = start(guest, "messages_on_request", "rxe0", "rxe1", until="connected")
    guest.run(f"ip netns add other; ip -n other link add d0 up type dummy; "
              f"ip -n other address add {net.b.ip}/24 dev d0; "
              "ip netns exec other rdma link add stranger type rxe netdev d0; "
              f"ip address del {net.b.ip}/24 dev {net.b.netdev}")
    Host(guest, "other", "stranger", net.b.ip).wait_gid()
    wait_until(lambda: not Host(guest, None, net.b.dev, net.b.ip).has_gid(), "the peer's GID to go")
    process.send("\n")
    process.wait_for("^done")
    assert completions(process.out) == [(RETRY_EXC_ERR, "no_answer")], process.out
    assert "stranger" not in guest.run([RXE, "why"]).out


def test_mtu_above_netdev(guest):
    """The first request that cannot be sent fails, with both MTUs. Within a device it can be."""
    guest.wire()
    out = guest.run("buggy mtu_above_netdev rxe0 rxe1").out
    assert completions(out) == [(0, 0), (LOC_LEN_ERR, "mtu_too_large")], out
    assert re.search(r"path MTU 4096 .* a0's MTU of 1500", guest.dmesg()), guest.dmesg()
    assert completions(guest.run("buggy mtu_above_netdev rxe0").out) == [(0, 0), (0, 0)]


def test_remote_side_first(guest):
    """With a bad local key an atomic is still executed, and a READ is still refused."""
    guest.wire()
    out = guest.run("buggy bad_local_key rxe0 rxe1").out
    assert completions(out) == [(LOC_PROT_ERR, "bad_key")] and values(out)["remote"] == 1, out
    assert completions(guest.run("buggy both_keys_bad rxe0 rxe1").out) == \
        [(REM_ACCESS_ERR, "bad_key")]


def test_table_is_complete():
    """The manual has each cause, with the driver's number."""
    header = (TOP / "drivers/infiniband/sw/rxe/reason.h").read_text()
    causes = [name.lower() for name in re.findall(r"^\tRXE_CAUSE_(\w+),", header, re.M)]
    assert vendor_errs() == {name: number for number, name in enumerate(causes) if number}


def test_top(guest):
    """Rates, retransmissions and round trips, of a process with an awkward name too."""
    guest.host()
    guest.run(["sh", "-c", 'cp "$(command -v buggy)" "$1"', "-", "a b\n\\=\033"])
    busy = guest.start(["./a b\n\\=\033", "endless"])
    busy.wait_for("connected")
    waiting = start(guest, "no_receive")
    report = rxe(guest, "top", "--count=1")
    qps = {qp["qp"]: qp for qp in report["qps"]}
    sender, receiver = (qps[values(busy.out)[side]] for side in "ab")
    assert sender["comm"] == "a b\n\\=\033" and sender["pid"] == busy.pid, sender
    assert sender["rtt_us"] and not sender["in_messages"], sender
    assert 2990 < sender["out_bytes"] / sender["out_messages"] < 3010, sender
    assert 2990 < receiver["in_bytes"] / receiver["in_messages"] < 3010, receiver
    stuck = qps[values(waiting.out)["a"]]
    assert stuck["retransmitted"] and stuck["rnr_naks"] and stuck["cause"] == "no_receive", stuck
    first = report["processes"][0]
    assert (first["pid"], first["qps"], first["out_bytes"]) == (busy.pid, 2, sender["out_bytes"])

    out = guest.run([RXE, "top", busy.pid, "--count=2", "--interval=0.1"]).out
    assert out.count("DEVICE ") == 2 and out.count(" RC ") == 4 and "\033" not in out, out
    refused(guest, ["why", "4000000"], 1, "there is no process 4000000")
