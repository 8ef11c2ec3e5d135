# SPDX-License-Identifier: GPL-2.0-only
"""The RC core in the simulator."""
import re
import subprocess

from harness import TOP, test
from harness.host import TESTING, host_run, locked

CORE = TOP / "drivers/infiniband/sw/rxe/transport/rc"
SEEDS = 20000

# Each is a file, a text in it, what replaces that, and what the simulator must then say.
BUGS = {
    "duplicate_is_executed": (
        "responder.c", "if (unlikely(rxe_psn_before(pkt->psn, resp->expected_psn))) {",
        "if (pkt->psn + 1 == resp->expected_psn && pkt->traits & RXE_HAS_ATOMIC_ETH)\n"
        "pkt->psn++;\nif (rxe_psn_before(pkt->psn, resp->expected_psn)) {", "was executed"),
    "queue_skips_its_gap": (
        "responder.c", "if (rxe_psn_before(resp->expected_psn, entry->order) ||\n\t\t    "
        "(entry->order == resp->expected_psn &&",
        "if ((!rxe_psn_before(entry->order, resp->expected_psn) &&", "was executed"),
    "ack_overtakes_responses": (
        "responder.c", "if (resp->owed != resp->accepted && !send_responses(resp))\n"
        "\t\treturn false;", "send_responses(resp);", "overtook"),
    "replay_from_wrong_address": (
        "responder.c", "pkt->addr - ((pkt->psn - res->first_psn) << resp->mtu_shift)",
        "pkt->addr", " got "),
    "atomic_result_is_forgotten": (
        "responder.c", "resp->accepted - resp->oldest < resp->num_resources",
        "resp->accepted - resp->oldest < (resp->num_resources + 1) / 2", "verdict|not completed"),
    "second_nak": (
        "responder.c", "\t\tresp->nak_psn = resp->expected_psn;\n", "", "second NAK"),
    "ack_ahead_of_mainline": (
        "responder.c", "resp->state == RXE_RESPONDER_NAK_SENT && resp->mainline", "false",
        "ahead of what mainline"),
    "ack_completes_a_read": (
        "scoreboard.c", "if (!request->reads && req->una != end)", "if (req->una != end)",
        "without its data| got "),
    "nak_acknowledges_its_psn": (
        "requester.c", "if (rxe_scoreboard_advance(req, psn) && req->acked == psn && !req->nak)",
        "if (rxe_scoreboard_advance(req, psn + 1) && !req->nak)",
        "before it was executed|not completed"),
    "fence_is_ignored": (
        "requester.c", "request->fenced && req->num_reads", "request->fenced && req->num_reads > 1",
        "passed its fence"),
    "one_read_too_many": (
        "requester.c", "req->num_reads < depth", "req->num_reads <= depth", "too many reads"),
    "split_read_is_forgotten": (
        "requester.c", "\treq->split = psn + count;\n", "", "not completed|verdict"),
    "psn_is_not_widened": (
        "requester.c", "\tpkt->psn = rxe_psn_widen(pkt->psn, req->una);\n", "",
        "not completed|failed with"),
    "probe_spends_a_retry": (
        "recovery.c", "\t\tsend_probe(req, \"probe\", now);",
        "if (spend_retry(req, now)) send_probe(req, \"probe\", now);", "before the timeout"),
    "rnr_wait_never_ends": (
        "recovery.c", "now + rxe_rnr_delay_us(syndrome) * NSEC_PER_USEC", "now + BIT_ULL(60)",
        "not completed"),
    "packet_is_kept_twice": (
        "ooo.c", "\t\tif (entry->order == order)\n\t\t\treturn false;\n", "", "kept twice"),
}


def build(name, program="sim", *variables):
    with locked(name) as directory:
        host_run("make", "-s", "-C", TESTING / "sim", f"O={directory}", directory / program,
                 *variables)
        return directory / program


@test(kernel=None)
def seeds(log):
    """Under ASan and UBSan. A failure names its seed, for "make sim SEED=N"."""
    log(host_run(build("sim"), "seeds", "1", str(SEEDS)))


@test(kernel=None, cases={"every_ack_request_overflows_the_queue": 2885921,
                          "timeout_is_below_the_round_trip": 6652834})
def seeds_beyond_those(log, seed):
    """Rare scenarios. A change to how scenarios are drawn gives these numbers other meanings."""
    log(host_run(build("sim"), "seeds", str(seed), "1"))


@test(kernel=None)
def a_seed_repeats(log):
    """Exactly, with and without the sanitizers; and another seed is another run."""
    ladder = host_run(build("sim"), "ladder", "7")
    assert "->" in ladder and "completes message" in ladder, ladder
    assert ladder == host_run(build("sim", "sim-fast"), "ladder", "7")
    assert ladder != host_run(build("sim"), "ladder", "8")


@test(kernel=None)
def matrix(log):
    """Every path keeps its floors of goodput and fairness, in virtual time."""
    log(host_run(build("sim", "sim-fast"), "matrix"))


@test(kernel=None, cases=BUGS)
def planted_bug(log, bug):
    """The simulator notices."""
    file, right, wrong, complaint = bug
    with locked("sim-bugs") as directory:
        for source in CORE.glob("*.c"):
            text = source.read_text()
            if source.name == file:
                assert text.count(right) == 1, f"{file} no longer has: {right}"
                text = text.replace(right, wrong)
            copy = directory / source.name
            if not copy.exists() or copy.read_text() != text:
                copy.write_text(text)
        program = build("sim-bugs/built", "sim-fast", f"RC={directory}")
        result = subprocess.run([program, "seeds", "1", str(SEEDS)], text=True, capture_output=True)
    log(result.stdout)
    assert result.returncode == 1 and re.search(complaint, result.stdout), result
