# SPDX-License-Identifier: GPL-2.0-only
"""rxe check, on faulty programs and on correct ones that look faulty."""
import re

import pytest

from harness import wait_until

from .checked import FOUND_ERRORS, MISUSE, check, check_command, findings, programs
from .util import RXE

NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
          "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
# The programs of faulty.c, by the one check that each must fail. Variants count as theirs.
FAULTY = {
    "send_buffer_changed": "send_changed last_byte_changed changed_after_delivery "
                           "unsignaled_changed changed_and_never_polled refilled_and_restored "
                           "second_sge_changed changed_by_a_thread",
    "buffer_freed": "send_freed send_reallocated receive_freed",
    "receive_buffer_written": "receive_written receive_written_in_vain",
    "read_buffer_written": "read_written",
    "posted_twice": "receive_twice receives_overlap read_twice",
    "region_in_use": "deregistered_under_send deregistered_under_receive",
    "buffer_unmapped": "unmapped_under_send unmapped_under_receive",
    "stale_region": "cached_across_munmap cached_across_map_fixed cached_across_mremap "
                    "cached_across_madvise cached_across_free cached_at_the_target",
    "bad_key": "key_after_deregistration wrong_lkey wrong_rkey",
    "bad_range": "past_the_region",
    "bad_rights": "receive_without_right write_without_right",
    "bad_pd": "wrong_pd",
    "failed_request": "receive_too_short",
    "send_queue_overflow": "never_polled never_signaled",
    "cq_overflow": "sends_overflow_cq receives_overflow_cq",
    "missing_fence": "unfenced_forward unfenced_overwrite fenced_but_inline",
    "missed_event": "armed_after_the_post armed_after_the_message never_armed",
    "unacknowledged_events": "event_unacknowledged event_unacknowledged_at_exit "
                             "event_acknowledged_twice async_event_unacknowledged",
    "destroyed_in_use": "cq_in_use pd_in_use ah_in_use",
    "destroyed_twice": "qp_destroyed_twice region_deregistered_twice",
    "used_after_destroy": "post_after_destroy",
}
EXPECTED = {name: check for check, names in FAULTY.items() for name in names.split()}
NOTED = {"destroyed_with_requests": "outstanding_sends", "reply_into_the_request": "shared_buffer",
         "unmapped_and_registered_again": "unmapped_region", "scattered": "leak",
         "posts_until_full": "send_queue_overflow"}


def place_of(comment):
    lines = (MISUSE / "faulty.c").read_text().splitlines()
    number, = (number for number, line in enumerate(lines, 1) if f"/* {comment} */" in line)
    return f"{MISUSE}/faulty.c:{number}"


def outcomes(result, report, level="error"):
    """For each program that has run: its status, and the checks of its findings."""
    return {name: (int(status), {each["check"] for each in findings(report, level)
                                 if each["pid"] == int(pid)})
            for name, pid, status in map(str.split, result.out.splitlines())}


def judge(result, report, least_faulty, least_correct):
    found = outcomes(result, report)
    expected = {name: (0, {EXPECTED[base]} if base in EXPECTED else set()) for name in found
                for base in [re.sub("_(extended|srq|datagram)$", "", name)]}
    assert found == expected, {name: each for name, each in found.items() if each != expected[name]}
    faulty = sum(bool(checks) for _, checks in found.values())
    assert faulty >= least_faulty and len(found) - faulty >= least_correct, found
    assert result.status == report["status"] == FOUND_ERRORS

    notes = outcomes(result, report, "note")
    assert all(check in notes[name][1] for name, check in NOTED.items()), notes
    changed = re.search(r"error: send_buffer_changed .*\n((?: .*\n)+)", result.err)
    assert "the IBV_WR_SEND with wr_id 0 on QP" in changed[0] and "byte 0 of 100" in changed[0]
    polled, posted = changed[1].split("  posted by ibv_post_send:\n")
    assert f" send_changed {place_of('the poll')}\n" in polled, polled
    assert f" send_changed {place_of('the post')}\n" in posted, posted


@pytest.mark.kernel("stock")
def test_programs_on_ours(guest):
    """For an ordinary user, and with the worst case."""
    net = guest.host()
    guest.run("chmod 666 /dev/infiniband/*; chmod 777 . /tmp")
    # The checkout may be in a home directory that this user cannot enter.
    guest.run(["cp", programs(), "misuse"])
    result, report = check(guest, "--", "./misuse", net.a.ip, "rxe", prefix=NOBODY)
    judge(result, report, 67, 36)
    assert report["runs"][0]["worst_case"] and set(EXPECTED) <= set(outcomes(result, report))


@pytest.mark.kernel("stock")
@pytest.mark.provider("mainline")
def test_programs_on_mainline(guest):
    result, report = check(guest, "--", programs(), guest.host().a.ip, "rxe")
    judge(result, report, 67, 36)
    assert not report["runs"][0]["worst_case"]


@pytest.mark.kernel("stock")
@pytest.mark.provider(None)
def test_programs_on_siw(guest):
    end = guest.host(rdma=False).a
    guest.load("siw")
    guest.run(["rdma", "link", "add", "siw0", "type", "siw", "netdev", end.netdev])
    assert guest.listdir("/sys/class/infiniband") == ["siw0"]
    judge(*check(guest, "--", programs(), end.ip, "siw"), 50, 22)


@pytest.mark.kernel("stock")
def test_address_sanitizer(guest):
    """An early read or write is caught at its line, and correct programs pass."""
    correct = ("reused_after_completion", "fenced_forward", "reply_into_the_request",
               "destroyed_with_requests")
    result, report = check(guest, "--", "env", "LSAN_OPTIONS=detect_leaks=0",
                           programs(asan=True), guest.host().a.ip, "rxe",
                           "receive_read_early", "read_written", "send_freed", *correct)
    assert outcomes(result, report) == {
        "receive_read_early": (1, {"buffer_read_early"}), "send_freed": (0, {"buffer_freed"}),
        "read_written": (1, {"read_buffer_written"}), **dict.fromkeys(correct, (0, set()))}
    assert f"  in the access:\n    #0 receive_read_early {place_of('the early read')}\n" in \
        result.err, result.err


@pytest.mark.machine(count_instructions=True, cpus=1)
def test_worst_case(guest):
    """Programs that count on an order fail with a seed, and only then; the data stays whole."""
    command = ["--", programs(), guest.host().a.ip, "rxe"]
    racy = ("last_byte_of_a_packet", "last_byte_of_a_message")
    for shortcuts in (0, 1):
        guest.write("/sys/class/infiniband/rxe0/shortcuts", shortcuts)
        result, report = check(guest, "--seed=3", *command, *racy, "writes_of_every_shape")
        assert outcomes(result, report) == {**dict.fromkeys(racy, (3, set())),
                                            "writes_of_every_shape": (0, set())}
        assert result.status == 1 and "repeat it with --seed 3" in result.err
    for fault in ("drop", "duplicate"):
        result, report = check(guest, "--seed=8", *command, "writes_of_every_shape",
                               prefix=[RXE, "fault", fault, "--share=5%", "--seed=1", "--"])
        assert not result.status and " fired 0 " not in result.err, result
    # The worst case was for that command alone.
    guest.run([*command[1:], *racy, "completion_assumed"])

    result, report = check(guest, "--runs=5", *command, "completion_assumed")
    assert [(run["seed"], run["command_status"]) for run in report["runs"]] == [(1, 0), (2, 1)]
    assert "seed 2 fails; repeat it with --seed 2" in result.err


def test_late_timer_draws_no_rnr_nak(guest):
    """A WRITE that the worst case holds back is no page fault, however late its timer fires."""
    net = guest.host()
    checked = guest.start(check_command("--seed=7", "--", programs(), net.a.ip, "rxe",
                                        "writes_until_told"))

    def wait_for_a_write():
        before = net.counters()["held_pkts"]
        wait_until(lambda: net.counters()["held_pkts"] > before, "a WRITE to be held back")

    wait_for_a_write()
    # Only a few pauses begin at the moment that matters, just after a WRITE has arrived.
    for _ in range(150):
        guest.qemu.deschedule(0.02)
        guest.uptime()  # It runs at least until it has answered.
    wait_for_a_write()
    guest.write("/run/work/enough", "")
    checked.wait()
    assert not net.counters()["send_rnr_err"]
