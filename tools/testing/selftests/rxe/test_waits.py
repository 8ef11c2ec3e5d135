# SPDX-License-Identifier: GPL-2.0-only
"""rxe why on programs that wait, on refused verbs and on rdma_cm, and for an ordinary user."""
import json
import re

import pytest

from harness import wait_until

from ..lab import stock_tools
from .util import RXE, end, refused, rxe, sentences, start, values

REPORTS = "/proc/driver/rdma_rxe"
# For each program: the cause at its end a, and a part of the sentence.
FINDINGS = {
    "not_armed": ("cq_not_armed", "which was not armed, so no event will come: call ibv_req_"),
    "not_armed_again": ("cq_not_armed", "and after each event"),
    "armed_for_solicited": ("cq_not_armed", "armed with solicited_only"),
    "armed_late": ("cq_armed_late", "call ibv_poll_cq() once more"),
    "take_event": ("cq_unpolled", "which nothing is polling"),
    "send_in_rtr": ("refused", "had ibv_post_send() refused: the QP was in IBV_QPS_RTR"),
    "wrong_mask": ("refused", "ibv_modify_qp() refused: the mask for RC from IBV_QPS_INIT to "
                              "IBV_QPS_RTR lacks IBV_QP_MIN_RNR_TIMER, and must not have "
                              "IBV_QP_SQ_PSN"),
    "skipped_state": ("refused", "cannot go from IBV_QPS_INIT to IBV_QPS_RTS"),
    "deregistered_key": ("bad_key", "was deregistered with ibv_dereg_mr()"),
    "qp_without_access": ("not_enabled", "qp_access_flags that lacks IBV_ACCESS_REMOTE_WRITE, and "
                                         "has only IBV_ACCESS_REMOTE_READ")}
HINTS = {"one_unsignaled": ("not_signaled", "last 1 send without IBV_SEND_SIGNALED"),
         "start_with_channel": ("cq_not_armed", "ibv_get_cq_event() will not return")}
HANGS = {"unacked_cq_event": "ibv_destroy_cq(), which waits for ibv_ack_cq_events()",
         "unacked_async_event": "ibv_destroy_qp(), which waits for ibv_ack_async_event()",
         "unacked_cm_event": "rdma_destroy_id(), which waits for rdma_ack_cm_event()"}


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def test_mistakes(guest):
    """Each is put in the names of verbs.h, and the correct programs beside them are left out."""
    guest.host()
    programs = {name: start(guest, name, until="(done|posted)")
                for name in (*FINDINGS, *HINTS, *HANGS, "own_condition", "messages")}
    late = programs["armed_late"]
    wait_until(lambda: re.search(rf"send_cq_unpolled=1 .* pid={late.pid} ",
                                 guest.read(f"{REPORTS}/qps")), "the completion")
    late.send("\n")
    late.wait_for("^done")
    for name in (*HANGS, "own_condition"):
        wait_until(lambda: "futex" in guest.read(f"/proc/{programs[name].pid}/wchan"), name)

    result = guest.run([RXE, "why", "--json", "--exit-code"], check=False)
    assert result.status == 3, result
    report = json.loads(result.out)
    for key, expected in (("qps", FINDINGS), ("hints", HINTS)):
        assert {each["pid"] for each in report[key]} == {programs[name].pid for name in expected}
        for name, (cause, text) in expected.items():
            said = sentences(report[key], programs[name].pid)[values(programs[name].out)["a"]]
            assert said[0] == cause and text in said[1], (name, said)
    hangs = {each["pid"]: each["sentence"] for each in report["threads"]}
    assert len(hangs) == len(HANGS) and all(
        text in hangs[programs[name].pid] for name, text in HANGS.items()), hangs
    assert re.search(r"qp#\d+: post_send failed: -EINVAL: cannot send in state RTR", guest.dmesg())

    quiet = programs["one_unsignaled"]
    a, b = (values(quiet.out)[side] for side in "ab")
    out = guest.run([RXE, "why", quiet.pid, "--history", "--exit-code"]).out
    assert (f"rxe0, qp {a}: INIT -> RTR -> RTS\n"
            "  send       wr_id 0x0, IBV_WR_SEND, 5 bytes, IBV_SEND_SIGNALED\n"
            "  send       wr_id 0x77, IBV_WR_RDMA_WRITE, 8 bytes\n"
            "  completion wr_id 0x0, IBV_WC_SUCCESS, IBV_WC_SEND, 5 bytes\n") in out, out
    assert (f"rxe0, qp {b}: INIT -> RTR -> RTS\n  receive    wr_id 0x40, 100 bytes\n"
            "  completion wr_id 0x40, IBV_WC_SUCCESS, IBV_WC_RECV, 5 bytes\n") in out, out
    history, = rxe(guest, "why", "--qp", values(late.out)["a"], "--history")["history"]
    assert [each["pending"] for each in history["completions"]] == [True], history


@pytest.mark.kernel("stock")
def test_many_alike(guest):
    """2,000 QPs that are stuck for one cause make one line."""
    guest.host()
    start(guest, "many_stuck")
    wait_until(lambda: guest.read(f"{REPORTS}/qps").count("cause=no_peer_qp") == 2000, "the stall")
    lines = guest.run([RXE, "why"]).out.splitlines()
    assert len(lines) == 1 and lines[0].endswith("is wrong (and 1,999 more like it)"), lines[:5]


def test_ordinary_user(guest):
    """A user sees that user's own processes, and of another user's no line and no address."""
    guest.host()
    guest.run(f'chmod 666 /dev/infiniband/*; cp -r {RXE} {RXE}_suite "$(command -v buggy)" .')
    own, other = (guest.start([*as_user(uid), "./buggy", "bad_range"]) for uid in (1000, 1001))
    for process in (own, other):
        process.wait_for("^done")
    for _ in ("alive", "ended"):
        report = json.loads(guest.run([*as_user(1000), "./rxe", "why", "--json"]).out)
        found = report["qps"] + report["earlier"]
        assert [(each["pid"], each["cause"]) for each in found] == 2 * [(own.pid, "bad_range")]
        end(own)
    read_all = ["cat", *(f"{REPORTS}/{name}" for name in ("qps", "recent", "failures"))]
    assert not guest.run([*as_user(1002), *read_all]).out
    assert not guest.run(["unshare", "--pid", "--fork", "--mount-proc", *as_user(1001),
                          *read_all]).out

    server = guest.start([*as_user(1001), "ibv_rc_pingpong", "-e", "-g1", "-s100"])
    guest.wait_listening(stock_tools.EXCHANGE_PORT)
    guest.run([*as_user(1003), "ibv_rc_pingpong", "-e", "-g1", "-s200", "localhost"], check=False)
    end(server)
    assert "SEND: receive_too_short (only its owner can see the details)" in \
        guest.run([*as_user(1003), *read_all]).out
    refused(guest, ["why", "--qp=9999"], 1, "no qp 9999")


@pytest.mark.kernel("stock")
def test_connections(guest):
    """Nothing listens; a host has no device; NAT; and a switch with a smaller MTU."""
    guest.defer([RXE, "down"])
    rxe(guest, "up", "--nodes=3")
    guest.run("rdma link del rxe-c")
    client = ["ip", "netns", "exec", "rxe-a", "rping", "-c", "-C1", "-S20000", "-a"]
    doctor = ["ip", "netns", "exec", "rxe-a", RXE.with_name("rxe-doctor"), "--interval=0"]

    def stuck():
        return wait_until(lambda: rxe(guest, "why")["qps"], "the client to be stuck")[0]

    guest.run([*client, "192.0.2.2"], check=False)
    said, = rxe(guest, "why")["earlier"]
    assert said["comm"] == "rping" and said["sentence"].endswith(
        "got RDMA_CM_EVENT_REJECTED with status 8 from 192.0.2.2 port 7174: nothing listens on "
        "that port and address"), said

    process = guest.start([*client, "192.0.2.3"])
    said = stuck()
    assert (said["cause"], said["pid"]) == ("no_device", process.pid), said
    assert "no answer from 192.0.2.3 port 7174 to rdma_connect()" in said["sentence"], said
    end(process)
    assert "PROBLEM peer: 192.0.2.3 refuses UDP port 4791" in guest.run(doctor, check=False).out

    guest.start(["ip", "netns", "exec", "rxe-b", "rping", "-s", "-P", "-S20000", "-a", "0.0.0.0"])
    guest.wait_rdma_listening(stock_tools.RPING_PORT, "rxe-b")
    guest.run(["ip", "netns", "exec", "rxe-a", "nft", "add table ip t; add chain ip t c { type nat "
               "hook postrouting priority 100; }; add rule ip t c udp dport 4791 snat to "
               "192.0.2.1:2000-2999"])
    process = guest.start([*client, "192.0.2.2"])
    said = stuck()
    assert said["cause"] == "no_answer" and "NAT lies between" in said["sentence"], said
    end(process)
    assert re.search(r"PROBLEM rxe-b counters: .*drop_bad_icrc.*NAT", guest.run(
        [*doctor[:2], "exec", "rxe-b", *doctor[4:]], check=False).out)

    guest.run("ip netns exec rxe-a nft flush ruleset; ip -n rxe-switch link set rxe-b mtu 1500")
    guest.write("/sys/class/infiniband/rxe-a/batching", 0)
    guest.write("/sys/module/rdma_rxe/parameters/retry_grace", -1)
    guest.start([*client, "192.0.2.2"])
    wait_until(lambda: any("not the 4156 bytes that path MTU 4096 needs" in each["sentence"]
                           for each in rxe(guest, "why")["qps"]), "the MTU to be named")
    assert "has a smaller MTU" in guest.run([*doctor, "--peer=192.0.2.2"], check=False).out
