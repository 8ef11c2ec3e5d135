// SPDX-License-Identifier: GPL-2.0-only
/*
 * Loss recovery, with the standard's packets only.
 *
 * A NAK, a gap in read responses, a probe and a timeout all begin a repair: the
 * oldest missing packet is sent again, asking for an ACK. The answer tells what
 * kind of peer this is. One that kept what followed the gap acknowledges all of
 * that at once, or names its next gap. One that acknowledges the repair alone
 * has nothing more, and gets the rest again: go-back-N.
 */
#include <linux/moduleparam.h>

#include "log.h"
#include "transport/qp.h"

#include <trace/events/rxe.h>

#define FIRST_RETRY_CNT_WITH_GRACE	6
#define RNR_RETRY_FOR_EVER		7
/* Programs ask for timeouts that suit hardware. A software peer is scheduled. */
#define MIN_TIMEOUT_NS			(16 * NSEC_PER_MSEC)
#define MAX_BACKOFF_NS			NSEC_PER_SEC
#define MAX_DOUBLINGS			16
#define MAX_RTT_US			(10 * USEC_PER_SEC)
/* While a path has lost nothing lately, silence more likely means a busy peer. */
#define LOSS_MEMORY_MS			2000
#define MIN_PROBE_US_LOSSY		200
#define MIN_PROBE_US_CLEAN		25000

static int retry_grace = 30;

static int set_retry_grace(const char *text, const struct kernel_param *param)
{
	int seconds;

	if (kstrtoint(text, 0, &seconds) || seconds < -1)
		return -EINVAL;
	WRITE_ONCE(retry_grace, seconds);
	return 0;
}

static const struct kernel_param_ops retry_grace_ops = {
	.set = set_retry_grace,
	.get = param_get_int,
};

module_param_cb(retry_grace, &retry_grace_ops, &retry_grace, 0644);
MODULE_PARM_DESC(retry_grace,
		 "Seconds that retry_cnt 6 and 7 keep retrying; 0: the exact count, -1: for ever");

static u64 backed_off(u64 interval_ns, u8 doublings)
{
	return max(interval_ns, min_t(u64, interval_ns << doublings, MAX_BACKOFF_NS));
}

static void restart_timeout(struct rxe_sender *sender, ktime_t now)
{
	struct rxe_recovery *rec = &sender->recovery;
	u8 exponent = sender_qp(sender)->attr.timeout;
	u64 timeout_ns = max_t(u64, 4096ULL << exponent, MIN_TIMEOUT_NS);

	rec->timeout_at = exponent ? ktime_add_ns(now, backed_off(timeout_ns, rec->backoff)) :
				     KTIME_MAX;
}

static void restart_probe(struct rxe_sender *sender, ktime_t now)
{
	const struct rxe_congestion *cc = &sender->congestion;
	struct rxe_recovery *rec = &sender->recovery;
	bool lossy = cc->rtt && rec->loss_at &&
		     ktime_before(now, ktime_add_ms(rec->loss_at, LOSS_MEMORY_MS));
	u64 wait_us = max(2 * cc->rtt, cc->rtt + 4 * cc->rtt_deviation);

	wait_us = max_t(u64, wait_us, lossy ? MIN_PROBE_US_LOSSY : MIN_PROBE_US_CLEAN);
	rec->probe_at = ktime_add_ns(now, backed_off(wait_us * NSEC_PER_USEC, rec->probes));
}

static bool in_grace(const struct rxe_sender *sender, ktime_t now)
{
	int seconds = READ_ONCE(retry_grace);

	if (sender_qp(sender)->attr.retry_cnt < FIRST_RETRY_CNT_WITH_GRACE)
		return false;
	return seconds < 0 ||
	       ktime_before(now, ktime_add(sender->recovery.progress_at, ktime_set(seconds, 0)));
}

static bool spend_retry(struct rxe_sender *sender, ktime_t now)
{
	struct rxe_recovery *rec = &sender->recovery;
	struct rxe_qp *qp = sender_qp(sender);

	if (rec->retries < qp->attr.retry_cnt) {
		rec->retries++;
		return true;
	}
	if (in_grace(sender, now)) {
		rec->backoff = min(rec->backoff + 1, MAX_DOUBLINGS);
		return true;
	}

	rxe_count(qp->id.dev, RXE_RETRY_EXCEEDED_ERR, 1);
	rxe_dbg(&qp->id, "no progress at PSN %lu to %pI6c qp#%u for %lld ms; retry_cnt is %u",
		sender->unacked & RXE_PSN_MASK, &sender->half.flow.path.daddr,
		qp->attr.dest_qp_num, ktime_ms_delta(now, rec->progress_at), qp->attr.retry_cnt);
	rxe_sender_fail(sender, rxe_sender_oldest(sender)->slot, IB_WC_RETRY_EXC_ERR);
	return false;
}

static void begin(struct rxe_sender *sender, enum rxe_recovery_phase phase, u32 end,
		  const char *reason)
{
	struct rxe_recovery *rec = &sender->recovery;
	struct rxe_qp *qp = sender_qp(sender);

	rec->phase = phase;
	rec->repair_psn = sender->unacked;
	rec->repair_end = rxe_psn_min(end, sender->next_psn);
	rec->resend_psn = sender->unacked;
	/* An answer could be to either copy. */
	rec->sample_at = 0;
	rxe_count(qp->id.dev, RXE_COMPLETER_RETRY_ERR, 1);
	trace_retransmit(&qp->id, rec->repair_psn, rec->repair_end - rec->repair_psn,
			 sender->congestion.window, reason);
}

/* One packet is all that a silent peer is asked for: mainline would replay a whole READ. */
static void probe(struct rxe_sender *sender, const char *reason)
{
	/* The silence may be of our own making: not every peer acknowledges unasked. */
	if (sender->since_ack_req)
		sender->acks_everything = true;
	/* Nothing but silence tells which of the two ICRCs of a FLUSH the peer wants. */
	if (rxe_sender_oldest(sender)->opcode == IB_WR_FLUSH)
		sender->half.flow.sums_flush_twice ^= true;
	sender->recovery.doubt_end = sender->next_psn;
	begin(sender, RXE_REPAIRING, sender->unacked + 1, reason);
}

static void note_loss(struct rxe_sender *sender, ktime_t now)
{
	sender->recovery.loss_at = now;
	rxe_congestion_lost(&sender->congestion, sender->next_psn);
}

static u32 end_of_gap(const struct rxe_sender *sender)
{
	const struct rxe_held_packet *held = rxe_held_first(&sender->half.held);
	const struct rxe_recovery *rec = &sender->recovery;
	const struct rxe_wqe *wqe = rxe_sender_oldest(sender);

	if (wqe->kind->awaits_reply) {
		if (sender->executed == sender->unacked)
			return rxe_sender_request_end(sender, sender->unacked);
		return rxe_psn_min(held ? held->order : sender->executed, wqe->end_psn);
	}

	/* A NAK does not say how long its gap is. One that outlasts a repair gets twice as much. */
	if (rec->phase == RXE_REPAIRING && sender->unacked == rec->repair_end)
		return sender->unacked + 2 * (rec->repair_end - rec->repair_psn);
	return sender->unacked + 1;
}

static void repair_gap(struct rxe_sender *sender, ktime_t now)
{
	struct rxe_recovery *rec = &sender->recovery;

	if (rec->nak_seen && !spend_retry(sender, now))
		return;

	note_loss(sender, now);
	rxe_guard_lost(&sender->half.guard, sender->unacked);
	rec->after_rnr = false;
	rec->doubt_end = sender->next_psn;
	begin(sender, RXE_REPAIRING, end_of_gap(sender),
	      rec->nak_seen ? "sequence NAK" : "missing response");
	restart_probe(sender, now);
}

/* The repair has arrived, and the peer names no other gap. */
static void follow_up(struct rxe_sender *sender, ktime_t now)
{
	struct rxe_recovery *rec = &sender->recovery;
	bool in_doubt = rec->phase == RXE_REPAIRING &&
			rxe_psn_before(sender->unacked, rec->doubt_end);

	if (in_doubt && sender->unacked == rec->repair_end) {
		if (!rec->after_rnr)
			note_loss(sender, now);
		begin(sender, RXE_GOING_BACK, sender->next_psn, "go back");
	} else if (in_doubt && rec->ack_seen) {
		begin(sender, RXE_REPAIRING, sender->unacked + 1, "partial ACK");
	} else {
		rec->phase = RXE_NO_LOSS;
	}
	rec->after_rnr = false;
}

static void peer_is_alive(struct rxe_recovery *rec, ktime_t now)
{
	rec->progress_at = now;
	rec->retries = 0;
	rec->probes = 0;
	rec->backoff = 0;
}

static void note_progress(struct rxe_sender *sender, ktime_t now)
{
	struct rxe_recovery *rec = &sender->recovery;

	if (rec->progress_psn == sender->unacked)
		return;

	if (rec->sample_at && !rxe_psn_before(sender->unacked, rec->sample_end)) {
		s64 rtt_us = ktime_us_delta(now, rec->sample_at);

		rxe_congestion_measured(&sender->congestion, min_t(s64, rtt_us, MAX_RTT_US));
		rec->sample_at = 0;
	}
	rxe_congestion_acked(&sender->congestion, rec->progress_psn, sender->unacked,
			     sender->next_psn);
	rxe_guard_delivered(&sender->half.guard, &sender_qp(sender)->id, sender->unacked);

	/* A repair that was the answer to a probe shows that there was loss. */
	if (rec->probes && sender->unacked == rec->repair_end)
		rec->loss_at = now;

	peer_is_alive(rec, now);
	rec->rnr_retries = 0;
	rec->progress_psn = sender->unacked;
	rec->timing = false;
	/* An earlier copy of the refused packet was accepted after all. */
	if (rec->phase == RXE_AWAITING_RECEIVER)
		rec->phase = RXE_REPAIRING;
}

/* The peer had no receive for the oldest unacknowledged packet. */
void rxe_recovery_not_ready(struct rxe_sender *sender, u8 syndrome)
{
	struct rxe_recovery *rec = &sender->recovery;
	struct rxe_qp *qp = sender_qp(sender);
	ktime_t now = ktime_get();

	note_progress(sender, now);
	if (rec->phase == RXE_AWAITING_RECEIVER)
		return;

	if (qp->attr.rnr_retry != RNR_RETRY_FOR_EVER && rec->rnr_retries++ >= qp->attr.rnr_retry) {
		rxe_count(qp->id.dev, RXE_RETRY_RNR_EXCEEDED_ERR, 1);
		rxe_dbg(&qp->id, "the peer has no receive posted; rnr_retry is %u",
			qp->attr.rnr_retry);
		rxe_sender_fail(sender, rxe_sender_oldest(sender)->slot, IB_WC_RNR_RETRY_EXC_ERR);
		return;
	}

	peer_is_alive(rec, now);
	rxe_guard_outage(&sender->half.guard);
	rec->phase = RXE_AWAITING_RECEIVER;
	rec->after_rnr = true;
	rec->repair_psn = sender->unacked;
	rec->repair_end = sender->unacked + 1;
	rec->doubt_end = sender->next_psn;
	rec->timing = true;
	rec->timeout_at = KTIME_MAX;
	rec->probe_at = ktime_add_us(now, rxe_rnr_delay_us(syndrome));
}

static void choose_phase(struct rxe_sender *sender, ktime_t now)
{
	struct rxe_recovery *rec = &sender->recovery;
	bool gap = sender->nak_stands || sender->executed != sender->unacked;

	if (sender->unacked == sender->next_psn) {
		rec->phase = RXE_NO_LOSS;
		rec->after_rnr = false;
	} else if (rxe_fault_pending(&sender->half.cursor.waiter) && sender->half.held.count) {
		/* The response is here, and waits for its page. */
	} else if (rec->phase != RXE_NO_LOSS && rxe_psn_before(sender->unacked, rec->repair_end)) {
		/* What is said of the repair's first packet may be older than the repair. */
		if (rec->alarm && gap && sender->unacked != rec->repair_psn)
			repair_gap(sender, now);
	} else if (gap) {
		repair_gap(sender, now);
	} else if (rec->phase != RXE_NO_LOSS) {
		follow_up(sender, now);
	}
}

/* Draws the conclusions from a run of responses. */
void rxe_recovery_review(struct rxe_sender *sender)
{
	struct rxe_recovery *rec = &sender->recovery;
	ktime_t now = ktime_get();

	note_progress(sender, now);
	choose_phase(sender, now);
	rec->alarm = false;
	rec->nak_seen = false;
	rec->ack_seen = false;
}

static void suspect_batch(struct rxe_sender *sender)
{
	const struct rxe_recovery *rec = &sender->recovery;

	if (rec->phase == RXE_REPAIRING && rec->repair_end == sender->unacked + 1)
		rxe_guard_outage(&sender->half.guard);
	else
		rxe_guard_lost(&sender->half.guard, sender->unacked);
}

void rxe_recovery_check_deadlines(struct rxe_sender *sender)
{
	struct rxe_recovery *rec = &sender->recovery;
	ktime_t now;

	/* Until the timer has fired, no deadline has been missed by much. */
	if (!rec->timing || sender->half.timer_at != KTIME_MAX)
		return;

	now = ktime_get();
	if (ktime_before(now, min(rec->probe_at, rec->timeout_at)))
		return;

	if (rec->phase == RXE_AWAITING_RECEIVER) {
		probe(sender, "RNR NAK");
		restart_timeout(sender, now);
	} else if (rxe_fault_pending(&sender->half.cursor.waiter) && sender->half.held.count) {
		/* The delay is ours, not the peer's. */
		peer_is_alive(rec, now);
		restart_timeout(sender, now);
	} else if (ktime_before(now, rec->timeout_at)) {
		rxe_count(sender_qp(sender)->id.dev, RXE_SENT_PROBES, 1);
		rec->probes = min(rec->probes + 1, MAX_DOUBLINGS);
		suspect_batch(sender);
		probe(sender, "probe");
	} else if (spend_retry(sender, now)) {
		rxe_congestion_timed_out(&sender->congestion);
		rec->probes = min(rec->probes + 1, MAX_DOUBLINGS);
		suspect_batch(sender);
		probe(sender, "timeout");
		restart_timeout(sender, now);
	}
	restart_probe(sender, now);
}

/* Keeps the timer running for as long as anything is unacknowledged. */
void rxe_recovery_arm(struct rxe_sender *sender, bool asked_anew)
{
	struct rxe_recovery *rec = &sender->recovery;
	bool sample = asked_anew && !rec->sample_at && rec->phase == RXE_NO_LOSS;

	if (sender->unacked == sender->next_psn)
		return;

	if (sample || !rec->timing) {
		ktime_t now = ktime_get();

		if (sample) {
			rec->sample_at = now;
			rec->sample_end = sender->next_psn;
		}
		if (!rec->timing) {
			rec->timing = true;
			rec->progress_at = now;
			restart_timeout(sender, now);
			restart_probe(sender, now);
		}
	}
	rxe_half_wake_at(&sender->half, min(rec->probe_at, rec->timeout_at));
}
