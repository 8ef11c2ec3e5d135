# SPDX-License-Identifier: GPL-2.0-only
"""The RC transport in the simulator."""
import re
import subprocess

import pytest

from harness import TOP
from harness.host import TESTING, host_run, locked

DRIVER = TOP / "drivers/infiniband/sw/rxe"
SEEDS = 6000
SEEDS_TO_FIND_A_BUG = 100000

WRONG = "without its data|was executed|were executed|after it completed|failed with|overtook"
STUCK = "not completed|gave up within"

# Each is a file of transport/, a text in it, what replaces that, and what the simulator says.
BUGS = {
    "duplicate_is_executed": (
        "rc/responder.c", "if (unlikely(rxe_psn_before(pkt->psn, resp->expected_psn))) {",
        "if (pkt->psn + 1 == resp->expected_psn && pkt->traits & RXE_HAS_ATOMIC_ETH)\n"
        "pkt->psn++;\nif (rxe_psn_before(pkt->psn, resp->expected_psn)) {", WRONG),
    "queue_skips_its_gap": (
        "rc/responder.c", "if (rxe_psn_before(resp->expected_psn, entry->order) ||\n\t\t    "
        "(entry->order == resp->expected_psn &&",
        "if ((!rxe_psn_before(entry->order, resp->expected_psn) &&", WRONG),
    "ack_overtakes_responses": (
        "rc/responder.c", "if (resp->owed != resp->accepted && !send_responses(resp))\n"
        "\t\treturn false;", "send_responses(resp);", "overtook"),
    "replay_from_wrong_address": (
        "rc/responder.c", "pkt->addr - ((pkt->psn - res->first_psn) << resp->mtu_shift)",
        "pkt->addr", WRONG),
    "atomic_result_is_forgotten": (
        "rc/responder.c", "resp->accepted - resp->oldest < resp->num_resources",
        "resp->accepted - resp->oldest < (resp->num_resources + 1) / 2", f"{WRONG}|{STUCK}"),
    "second_nak": (
        "rc/responder.c", "\t\tresp->nak_psn = resp->expected_psn;\n", "", "second NAK"),
    "ack_ahead_of_mainline": (
        "rc/responder.c", "return resp->quirks & RXE_QUIRK_STOPS_AT_EARLY_ACK;", "return false;",
        "ahead of what mainline"),
    "page_fault_is_met_with_silence": (
        "rc/responder.c", "resp->fault_nak_at ?: now + FAULT_NAK_DELAY_NS", "RXE_NEVER",
        "out of retries on a faultless network"),
    "ack_completes_a_read": (
        "rc/scoreboard.c", "if (!request->reads && req->una != end)", "if (req->una != end)",
        f"{WRONG}|too many reads"),
    "nak_acknowledges_its_psn": (
        "rc/requester.c",
        "if (rxe_scoreboard_advance(req, psn) && req->acked == psn && !req->nak)",
        "if (rxe_scoreboard_advance(req, psn + 1) && !req->nak)", f"{WRONG}|{STUCK}"),
    "fence_is_ignored": (
        "rc/requester.c", "request->fenced && req->num_reads",
        "request->fenced && req->num_reads > 1", "passed its fence"),
    "one_read_too_many": (
        "rc/requester.c", "req->num_reads < depth", "req->num_reads <= depth", "too many reads"),
    "long_read_takes_every_resource": (
        "rc/requester.c", "depth = min(depth, limit);", "depth = limit;", "too many reads"),
    "read_is_never_repeated_to_its_end": (
        "rc/requester.c", "if (req->probes % 3 == 2)\n\t\t\treturn whole;",
        "if (whole > 1)\n\t\t\treturn 1;", STUCK),
    "cnp_reduces_an_unused_window": (
        "rc/requester.c", "if (req->marked_psn == req->nxt)", "if (0)", "sends no request"),
    "psn_is_not_widened": (
        "rc/requester.c", "\tpkt->psn = rxe_psn_widen(pkt->psn, req->una);\n", "",
        f"{STUCK}|retr"),
    "probe_spends_a_retry": (
        "rc/recovery.c", "\t\tsend_probe(req, \"probe\", now);",
        "if (spend_retry(req, now)) send_probe(req, \"probe\", now);", "before the timeout"),
    "own_silence_spends_a_retry": (
        "rc/recovery.c", "rxe_nothing_asked(req) || spend_retry", "spend_retry",
        "out of retries on a faultless network"),
    "timeout_cuts_a_repair_short": (
        "rc/recovery.c", "if (state != RXE_REQUESTER_PROBE &&", "if (0 &&", "no time for its"),
    "rnr_wait_never_ends": (
        "rc/recovery.c", "now + rxe_rnr_delay_us(syndrome) * NSEC_PER_USEC", "now + BIT_ULL(60)",
        STUCK),
    "packet_is_kept_twice": (
        "rc/ooo.c", "if (rb_find(", "if (0 && rb_find(", "kept twice"),
    "grace_for_a_lost_peer": (
        "reliable_send.c", "return !peer || rxe_qp_state(peer) == IB_QPS_ERR;",
        "return peer == qp;", f"still retries|{STUCK}"),
    "write_is_placed_a_packet_early": (
        "execute.c", "seek_target(qp, recv->offset, IB_ACCESS_REMOTE_WRITE);",
        "seek_target(qp, recv->offset - pkt->len, IB_ACCESS_REMOTE_WRITE);", WRONG),
}


def build(name, program="sim", *variables):
    with locked(name) as directory:
        host_run("make", "-s", "-C", TESTING / "sim", f"O={directory}", directory / program,
                 *variables)
        return directory / program


def test_seeds(log):
    """Under ASan and UBSan. A failure names its seed, for "make sim SEED=N"."""
    log(host_run(build("sim"), "seeds", "1", str(SEEDS)))


def test_a_seed_repeats():
    """Exactly, with and without the sanitizers; and another seed is another run."""
    ladder = host_run(build("sim"), "ladder", "7")
    assert "->" in ladder and "completes message" in ladder, ladder
    assert ladder == host_run(build("sim", "sim-fast"), "ladder", "7")
    assert ladder != host_run(build("sim"), "ladder", "8")


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_planted_bug(log, bug):
    """The simulator notices."""
    file, right, wrong, complaint = bug
    with locked("sim-bugs") as directory:
        copy = directory / "driver"
        for source in DRIVER.rglob("*.[ch]"):
            text, target = source.read_text(), copy / source.relative_to(DRIVER)
            if source == DRIVER / "transport" / file:
                assert text.count(right) == 1, f"{file} no longer has: {right}"
                text = text.replace(right, wrong)
            if not target.exists() or target.read_text() != text:
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(text)
        program = build("sim-bugs/built", "sim-fast", f"DRIVER={copy}")
        result = subprocess.run([program, "seeds", "1", str(SEEDS_TO_FIND_A_BUG)], text=True,
                                capture_output=True)
    log(result.stdout)
    assert result.returncode == 1 and re.search(complaint, result.stdout), result
