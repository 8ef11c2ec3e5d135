# SPDX-License-Identifier: GPL-2.0-only
"""rxe fault. What a rule does is tested through debugfs, since Python is slow to start here."""
import errno
import json
import re
import signal
from contextlib import contextmanager

import pytest

from harness import wait_until

from .util import (FAULTS, GENERAL_ERR, RETRY_EXC_ERR, RXE, WR_FLUSH_ERR, completions, end, refused,
                   rxe, start, values)

ALL = list(range(1, 41))
INJECTED_FLUSH = [(WR_FLUSH_ERR, "injected")]
QP_FATAL, LAST_WQE = "local work queue catastrophic error", "last WQE reached"
CQ_ERR, SRQ_ERR = "CQ error", "SRQ catastrophic error"


@contextmanager
def rule(guest, text):
    """Afterwards, what it gives has the rule's last state."""
    state = {}
    guest.write(FAULTS, text)
    yield state
    state.update(values(guest.read(FAULTS).splitlines()[-1]))
    guest.write(FAULTS, f"remove {state['id']}")


def under(guest, text, program, *devices):
    with rule(guest, text) as state:
        out = guest.run(["buggy", program, *devices]).out
    return out, state


def arrived(out):
    return [int(number) for number in values(out)["arrived"].split(",") if number]


def events(out, side):
    return sorted(re.findall(rf"^{side}: event=(.*)", out, re.M))


@pytest.mark.parametrize("topology", ["host", "wire"])
def test_packets(guest, topology):
    """Datagrams show what happens to each packet, and RC delivers every byte in spite of it."""
    net = getattr(guest, topology)()
    devices = net.a.dev, net.b.dev
    without_5 = ALL[:4] + ALL[5:]
    for text, expected in (("drop nth=5", without_5), ("drop incoming=1 nth=5", without_5),
                           ("corrupt nth=5", without_5), ("drop times=3", ALL[3:]),
                           ("duplicate nth=5", ALL[:5] + ALL[4:]), ("rnr nth=5", without_5),
                           ("drop opcode=RC_", ALL)):
        out, state = under(guest, text, "datagrams", *devices)
        assert arrived(out) == expected, (text, out)
        assert state["fired"] == abs(len(ALL) - len(expected)), (text, state)
    assert net.counters()["drop_bad_icrc"] == 1

    out, _ = under(guest, "delay nth=5 ms=300", "datagrams", *devices)
    assert arrived(out) == ALL and values(out)["ms"] >= 300, out
    out, _ = under(guest, "reorder nth=5 ms=300", "datagrams", *devices)
    assert sorted(arrived(out)) == ALL and arrived(out).index(5) > 4, out

    for text, counter in (("drop opcode=SEND_MIDDLE nth=2", "retransmitted_pkts"),
                          ("drop incoming=1 opcode=SEND_MIDDLE nth=2", "retransmitted_pkts"),
                          ("drop opcode=ACK nth=2", "duplicate_request"),
                          ("corrupt ppm=200000 seed=1", "drop_bad_icrc"),
                          ("duplicate opcode=SEND", "duplicate_request"),
                          ("reorder opcode=FIRST ms=5", "held_pkts"),
                          ("rnr times=3", "rcvd_rnr_err")):
        before = net.counters()[counter]
        out, state = under(guest, text, "messages", *devices)
        assert values(out)["good"] == 10 and state["fired"], (text, out, state)
        assert net.counters()[counter] > before, text


def test_seeds(guest):
    """The same seed loses the same packets, and another seed others."""
    guest.host()
    first, again, other = (arrived(under(guest, f"drop ppm=300000 seed={seed}", "datagrams")[0])
                           for seed in (7, 7, 8))
    assert first == again != other and 20 <= len(first) <= 36, (first, again, other)


def test_seed_in_two_processes(guest):
    """Each loses other packets, and again the same ones under the same seed."""
    guest.host()
    runs = []
    for _ in range(2):
        with rule(guest, "drop ppm=300000 seed=7"):
            runs.append([arrived(guest.run("buggy datagrams").out) for _ in range(2)])
    assert runs[0] == runs[1] and runs[0][0] != runs[0][1], runs


@pytest.mark.parametrize("options", [[], ["--incoming"]], ids=["sent", "incoming"])
def test_connection_set_up(guest, options):
    """A command's fault hits the messages of its rdma_cm connections, and no other's."""
    net = guest.host()
    guest.start(f"exec rping -s -P -a {net.a.ip}")
    guest.wait_rdma_listening(7174)
    client = f"rping -c -a {net.a.ip} -C 1 -V"
    wrapped = guest.start([RXE, "--json", "fault", "drop", "--opcode=UD_", "--nth=1", *options,
                           "--", "sh", "-c", f"echo ready; read line; {client}"])
    wrapped.wait_for("ready")
    guest.run(client)
    assert values(guest.read(FAULTS))["matched"] == 0
    wrapped.send("\n")
    assert json.loads(wrapped.wait().err.splitlines()[-1])["faults"][0]["hits"] == \
        [{"nth": 1, "qp": 1}]


def test_requests(guest):
    """Completion errors and events, on the Nth request."""
    guest.host()
    out, _ = under(guest, "error nth=4 status=RETRY_EXC_ERR", "messages")
    assert values(out)["good"] == 3 and completions(out) == [(RETRY_EXC_ERR, "injected")], out
    out, _ = under(guest, "error nth=2 opcode=RECV", "messages")
    assert values(out)["good"] == 1 and completions(out, "b") == [(GENERAL_ERR, "injected")], out
    assert values(under(guest, "error opcode=READ", "messages")[0])["good"] == 10

    for fault, side, expected in (("qp_error", "a", [QP_FATAL]),
                                  ("cq_error", "a", [CQ_ERR, QP_FATAL]),
                                  ("srq_error", "b", [SRQ_ERR, LAST_WQE, QP_FATAL])):
        out, _ = under(guest, f"{fault} nth=3", "events")
        assert values(out)["good"] == 2 and completions(out, side) == INJECTED_FLUSH, out
        assert events(out, side) == expected and not values(out)["new_pd"], out

    out, _ = under(guest, "port_down nth=3 ms=300", "events")
    assert values(out)["good"] == 10 and events(out, "a") == ["port active", "port error"], out
    out, _ = under(guest, "fatal nth=3", "events")
    assert completions(out) == INJECTED_FLUSH and values(out)["new_pd"] == errno.EIO, out
    assert events(out, "a") == ["local catastrophic error"], out
    assert events(out, "b") == [LAST_WQE, "local catastrophic error"], out
    assert values(guest.run("buggy messages").out)["good"] == 10


def test_events_at_once(guest):
    """They hit an idle program, with every QP of a CQ or an SRQ, and no other program."""
    guest.host()
    bystander = start(guest, "messages_on_request", until="connected")
    for fault, expected in (("qp_error", [LAST_WQE, QP_FATAL]),
                            ("cq_error", [CQ_ERR, *2 * [LAST_WQE], *2 * [QP_FATAL]]),
                            ("srq_error", [SRQ_ERR, *2 * [LAST_WQE], *2 * [QP_FATAL]])):
        process = start(guest, "events_on_request", until="connected")
        with rule(guest, f"{fault} qp={values(process.out)['b']}"):
            process.send("\n")
            process.wait_for("^done")
        assert events(process.out, "b") == expected and not events(process.out, "a"), process.out

    state = "/sys/class/infiniband/rxe0/ports/1/state"
    with rule(guest, "port_down device=rxe0"):
        bystander.send("\n")
        assert "DOWN" in guest.read(state)
        guest.wait_dmesg("stuck with port_down")
    assert "ACTIVE" in guest.read(state)
    bystander.wait_for("^good=10")


def test_objects(guest):
    """The Nth of each kind is refused, with the chosen errno, and nothing else is."""
    guest.host()
    for kind in ("context", "pd", "cq", "mr", "qp", "mw", "srq", "ah"):
        nth = 2 if kind in ("mw", "srq", "ah") else 3
        out, _ = under(guest, f"fail object={kind} nth={nth} errno={errno.ENOSPC}", "objects")
        results = re.findall(r"(\w+)=(\d+)", out)
        assert [each for each in results[:8] if each[1] != "0"] == [], out
        assert [each for each in results[8:] if each[1] != "0"] == [(kind, str(errno.ENOSPC))], out


def test_one_command(guest):
    """The fault reaches the command's children and nobody else, and ends however that ends."""
    guest.host()
    bystander = start(guest, "messages_on_request", until="connected")
    wrapped = guest.start([RXE, "fault", "error", "--nth=3", "--status=rem_op_err", "--",
                           "sh", "-c", "buggy messages_on_request; exit 7"])
    wrapped.wait_for("^connected")
    bystander.send("\n")
    bystander.wait_for("^good=10")
    wrapped.send("\n\n")
    result = wrapped.wait(check=False)
    assert result.status == 7 and values(result.out)["good"] == 2, result
    assert result.err == "rxe fault: error nth=3 fired 1 time in 3 requests: no. 3 on qp " \
                         f"{values(result.out)['a']}\n", result
    assert not guest.read(FAULTS)
    end(bystander)

    for number in (signal.SIGTERM, signal.SIGKILL):
        wrapped = guest.start([RXE, "--json", "fault", "drop", "--share=10%", "--",
                               "buggy", "endless"])
        wait_until(lambda: values(guest.read(FAULTS)).get("fired"), "a drop")
        guest.run(["kill", f"-{int(number)}", wrapped.pid])
        if number == signal.SIGTERM:
            result = wrapped.wait(check=False)
            fault, = json.loads(result.err)["faults"]
            assert result.status == 128 + number and fault["hits"] and "seed" in fault, result
        wait_until(lambda: not guest.read(FAULTS), "the rule to go")


def test_standing_rules(guest):
    """By process, by QP and by device; listing and clearing; and unloading with rules in place."""
    guest.wire()
    first, second = (start(guest, "messages_on_request", "rxe0", "rxe1", until="connected")
                     for _ in range(2))
    rxe(guest, "fault", "error", "--pid", first.pid, "--nth=2")
    rxe(guest, "fault", "error", "--device=rxe0", "--qp", values(second.out)["a"], "--nth=5")
    rxe(guest, "fault", "delay", "--device=rxe1", "--ms=1")
    for process, good in ((second, 4), (first, 1)):
        process.send("\n")
        process.wait_for(f"^good={good}$")
    faults = rxe(guest, "fault")["faults"]
    assert [fault["fired"] for fault in faults[:2]] == [1, 1] and faults[2]["fired"] >= 5, faults
    assert rxe(guest, "fault", "clear", faults[1]["id"])["faults"] == faults[1:2]
    assert len(guest.run([RXE, "fault", "clear"]).out.splitlines()) == 2 and not guest.read(FAULTS)

    for text in ("delay ms=3600000", "port_down device=rxe1 ms=3600000"):
        guest.write(FAULTS, text)
    start(guest, "unpolled_cq")


@pytest.mark.kernel("stock")
def test_wrong_arguments(guest):
    """Each gets its error, and changes nothing."""
    guest.wire()
    start(guest, "messages", "rxe0", "rxe1")
    for words, status, complaint in (
            ("fault lose", 2, "invalid choice"), ("fault drop --share=5", 2, "0.0001% to 100%"),
            ("fault drop --nth=0", 2, "expected 1 to"), ("fault drop --seed=1", 2, "needs --share"),
            ("fault drop --nth=1 --share=1%", 2, "either"), ("fault drop --ms=1", 2, "--ms"),
            ("fault reorder", 2, "--nth"), ("fault drop --", 2, "after --"),
            ("fault drop --pid=1 -- true", 2, "running already"), ("why -- true", 2, "no program"),
            ("fault drop --opcode=NOPE -- touch ran", 1, "no packet has an opcode"),
            ("fault drop --device=rxe7", 1, "rxe0, rxe1"), ("fault drop --qp=77", 1, "no qp 77"),
            ("fault drop --qp=1", 1, "several devices"), ("fault clear 9", 1, "no fault 9"),
            ("fault drop --pid=4000000", 1, "no process"), ("fault drop -- nope", 1, "no program"),
            ("fault fatal -- touch ran", 1, "every user of a device")):
        refused(guest, words.split(), status, complaint)
    guest.run(["cp", "-r", RXE, RXE.with_name("rxe_suite"), "."])
    result = guest.run("setpriv --reuid=65534 --clear-groups --regid=65534 ./rxe fault drop",
                       check=False)
    assert result.status == 1 and "as root" in result.err, result

    for text in ("", "drop  nth=1", "drop nth", "drop nth=1 nth=2", "drop ppm=1000001",
                 "drop colour=1", "drop qp=0",
                 "drop nth=1 ppm=1", "rnr opcode=SEND", "error status=SUCCESS", "fail object=q",
                 "fail errno=512", "fatal", "qp_error times=2", "drop opcode=", "x" * 600):
        try:
            guest.write(FAULTS, text + "\n")
        except OSError as error:
            assert error.errno == errno.EINVAL, (text, error)
        else:
            raise AssertionError(f"{text!r} was taken")
    assert not guest.read(FAULTS) and not guest.exists("/run/work/ran")
