// SPDX-License-Identifier: GPL-2.0-only
/*
 * Loss recovery, with the standard's packets only.
 *
 * A PSN is lost when a NAK, a later response or the answer to a retransmission shows it to be
 * missing, and a reorder window has passed. Silence draws a probe, as in RFC 8985.
 *
 * Only the oldest gap can be known, so it alone is sent again. A peer that kept what followed
 * acknowledges all of that, or names its next gap. One that acknowledges the repair alone has
 * nothing more, and gets the rest again.
 */
#include "transport/rc/quirks.h"
#include "transport/rc/recovery.h"
#include "transport/rc/responder.h"
#include "transport/rc/scoreboard.h"

#define RNR_RETRY_FOR_EVER	7
/* Programs ask for timeouts that suit hardware. A software peer is scheduled. */
#define MIN_TIMEOUT_NS		(16 * NSEC_PER_MSEC)
/* Within the grace time, thousands of QPs may be retrying to one dead host. */
#define MIN_GRACE_TIMEOUT_NS	(64 * NSEC_PER_MSEC)
#define MAX_BACKOFF_NS		NSEC_PER_SEC
#define MAX_DOUBLINGS		16
#define MAX_ROUNDS		4
#define KARN_DOUBLINGS		2
#define MIN_PROBE_NS		(100 * NSEC_PER_USEC)
#define MIN_RTO_NS		(25 * NSEC_PER_MSEC)
#define MAX_PROBES		2
#define REO_WND_PERSIST		16
#define MAX_REO_WND_STEPS	16

static u64 backed_off(u64 interval, u8 doublings)
{
	return max(interval, min_t(u64, interval << doublings, MAX_BACKOFF_NS));
}

static void restart_timeout(struct rxe_requester *req, u64 now)
{
	u64 least = clamp_t(u64, rxe_rtt_rto(&req->rtt), MIN_TIMEOUT_NS, MAX_BACKOFF_NS);

	/* Karn's algorithm: if only what was sent twice has been answered, give the next longer. */
	if (!req->probes)
		least = backed_off(least, req->probe_backoff);
	if (req->retries > req->attr.retry_cnt)
		least = max_t(u64, least, MIN_GRACE_TIMEOUT_NS);
	req->timeout_at = req->attr.timeout ? now + max(4096ULL << req->attr.timeout, least) :
					      RXE_NEVER;
}

/*
 * Whether silence now would still be met with a probe, and not count as a retransmission
 * timeout. Where many QPs overload a queue, their windows are small, and only timeouts make them
 * slow down further. So each try at the oldest packet needs two packets of window.
 */
static bool may_probe(const struct rxe_requester *req)
{
	u32 tries = 1 + (req->probes ?: req->state != RXE_REQUESTER_OPEN);

	return req->probes < MAX_PROBES && 2 * tries < rxe_congestion_window(&req->cc);
}

static u64 probe_wait(const struct rxe_requester *req, u64 now)
{
	bool soon = req->rtt.srtt && now < req->congested_until && may_probe(req);
	u64 wait = max(req->rtt.srtt * 5ULL / 4, rxe_rtt_rto(&req->rtt));

	wait = clamp_t(u64, wait, soon ? MIN_PROBE_NS : MIN_RTO_NS, MAX_BACKOFF_NS);
	return backed_off(wait, req->probe_backoff);
}

static void restart_probe(struct rxe_requester *req, u64 now)
{
	req->probe_at = now + probe_wait(req, now);
}

/* The peer has been heard from, or has only now been given something to answer. */
void rxe_recovery_restart_timers(struct rxe_requester *req, u64 now)
{
	req->progress_at = now;
	req->retries = 0;
	req->probes = 0;
	restart_timeout(req, now);
	restart_probe(req, now);
}

static bool spend_retry(struct rxe_requester *req, u64 now)
{
	req->retries = min(req->retries, req->attr.retry_cnt) + 1;
	if (req->retries <= req->attr.retry_cnt || req->ops->in_grace(req, now - req->progress_at))
		return true;
	rxe_requester_fail(req, rxe_oldest_request(req), RXE_RETRY_EXCEEDED);
	return false;
}

static void begin_repair(struct rxe_requester *req, enum rxe_requester_state state, u32 count,
			 const char *reason, u64 now)
{
	count = min(count, req->nxt - req->una);
	req->sent_twice = state == RXE_REQUESTER_RECOVERY && req->state == RXE_REQUESTER_OPEN;
	req->state = state;
	req->rtx_start = req->una;
	req->rtx_psn = req->una;
	req->rtx_end = req->una + count;
	req->rtx_high = req->nxt;
	req->rtx_at = 0;
	req->lost_at = RXE_NEVER;
	/* An answer could be to either copy. */
	req->sample_at = 0;
	req->pace_at = 0;
	/*
	 * What was sent behind a NAK's gap is not acknowledged, but leaves the network meanwhile.
	 * Only one more window may follow it, since its own losses cannot be known yet.
	 */
	if (state == RXE_REQUESTER_GO_BACK || (state == RXE_REQUESTER_RECOVERY && req->nak &&
					       !req->rounds))
		req->fack = req->nxt;
	else if (state != RXE_REQUESTER_RECOVERY)
		req->fack = req->una;
	restart_probe(req, now);
	req->ops->repairing(req, req->una, count, reason);
}

/* Returns false if the window has been reduced since the oldest outstanding PSN was sent. */
bool rxe_recovery_reduce_window(struct rxe_requester *req)
{
	if (rxe_psn_before(req->una, req->recovery_point))
		return false;
	req->recovery_point = req->nxt;
	rxe_congestion_reduce(&req->cc);
	return true;
}

/*
 * The first loss in a window begins a recovery, and the others are further rounds of it. Only a
 * loss of @data reduces the window: a lost ACK or READ request says little about its path.
 */
static void declare_loss(struct rxe_requester *req, bool data, u64 now)
{
	req->ops->lost(req);
	req->congested_until = now + RXE_CONGESTION_MEMORY_NS;
	if (!data || !rxe_recovery_reduce_window(req)) {
		rxe_congestion_forbid_undo(&req->cc);
		if (req->state != RXE_REQUESTER_OPEN) {
			req->rounds = min(req->rounds + 1, MAX_ROUNDS);
			return;
		}
	}
	req->rounds = 0;
	if (req->reo_persist && !--req->reo_persist)
		req->reo_wnd_steps = 0;
}

/* What was sent again had only been late. */
void rxe_recovery_was_spurious(struct rxe_requester *req)
{
	req->sent_twice = false;
	req->reo_wnd_steps = min(req->reo_wnd_steps + 1, MAX_REO_WND_STEPS);
	req->reo_persist = REO_WND_PERSIST;
	rxe_congestion_undo(&req->cc);
}

static u64 reorder_window(const struct rxe_requester *req)
{
	return min_t(u64, (u64)req->reo_wnd_steps * req->rtt.min_rtt / 4, req->rtt.srtt);
}

static u32 response_gap(const struct rxe_requester *req)
{
	const struct rxe_ooo_entry *next = rxe_ooo_first(req->ooo);

	return (next ? next->order : req->acked) - req->una;
}

/*
 * A NAK does not say how long its gap is, and a window may have many. So the repairs of one
 * window begin with a single packet, and then grow fourfold until they are the whole window.
 */
static u32 repair_length(const struct rxe_requester *req)
{
	const struct rxe_request *oldest = rxe_oldest_request(req);
	u32 window = rxe_congestion_window(&req->cc);
	u32 count = 1;

	if (req->rounds)
		count = DIV_ROUND_UP(max(window, 32U), 1U << 2 * (MAX_ROUNDS - req->rounds));
	if (req->acked != req->una) {
		count = max(count, response_gap(req));
		count = min(count, req->acked - req->una);
	} else if (oldest->reads) {
		count = max(count, rxe_read_end(req, oldest, req->una) - req->una);
	}
	return min(count, window);
}

/* Far more than the wait for a probe means that this host has stood still. */
static u64 round_trip_since(const struct rxe_requester *req, u64 sent_at, u64 now)
{
	return min(now - sent_at, 2 * probe_wait(req, now));
}

static void finish_sample(struct rxe_requester *req, u64 now)
{
	u64 rtt = round_trip_since(req, req->sample_at, now);

	rxe_rtt_sample(&req->rtt, rtt, true);
	rxe_congestion_end_round(&req->cc, rtt);
	req->sample_at = 0;
	req->probe_backoff = 0;
	req->quick_answers = 0;
}

static void repair_gap(struct rxe_requester *req, u64 now)
{
	const struct rxe_request *oldest = rxe_oldest_request(req);
	bool nak = req->acked == req->una;

	if (nak && !spend_retry(req, now))
		return;
	/* News of a gap in the first flight has taken a round trip, too. */
	if (!req->rtt.srtt && req->sample_at)
		finish_sample(req, now);

	declare_loss(req, !nak || !oldest->reads || oldest->end_psn - oldest->first_psn == 1, now);
	if (nak && req->quirks & RXE_QUIRK_GOES_BACK_N)
		begin_repair(req, RXE_REQUESTER_GO_BACK, U32_MAX, "sequence NAK", now);
	else
		begin_repair(req, RXE_REQUESTER_RECOVERY, repair_length(req),
			     nak ? "sequence NAK" : "missing response", now);
}

/* The repair has arrived, the peer names no gap, and what was sent before it has not. */
static void repair_tail(struct rxe_requester *req, u64 now)
{
	if (req->state != RXE_REQUESTER_RNR_RETRY)
		declare_loss(req, true, now);
	req->probe_backoff = 0;
	begin_repair(req, RXE_REQUESTER_GO_BACK, U32_MAX, "go back", now);
}

/*
 * An answer that comes this soon after a retransmission is to the first copy, unless the round
 * trip has become shorter than any that was timed. So each such answer halves the limit.
 */
static bool answers_first_copy(const struct rxe_requester *req, u64 now)
{
	return req->rtx_at && now - req->rtx_at < req->rtt.min_rtt / 4 * 3 >> req->quick_answers;
}

/* The first packet of a repair has been acknowledged. */
static void repair_answered(struct rxe_requester *req, u64 now)
{
	bool first_copy = answers_first_copy(req, now);

	if (!first_copy)
		rxe_rtt_sample(&req->rtt, round_trip_since(req, req->rtx_at, now), false);

	if (first_copy) {
		req->quick_answers = min(req->quick_answers + 1, MAX_DOUBLINGS);
		if (req->state == RXE_REQUESTER_RECOVERY)
			rxe_recovery_was_spurious(req);
		/* So the rest may be on its way too. */
		if (req->state != RXE_REQUESTER_GO_BACK)
			req->rtx_end = req->rtx_start;
	} else if (req->state != RXE_REQUESTER_PROBE) {
		req->probe_backoff = 0;
	} else if (req->rtx_high == req->rtx_end && req->rtt.min_rtt) {
		/* Nothing else was outstanding, so either this packet or its ACK was lost. */
		declare_loss(req, false, now);
	} else if (now >= req->congested_until && req->una != req->rtx_end &&
		   rxe_congestion_window(&req->cc) == 1) {
		/* More than the probe has arrived, so the timeout was for a busy peer. */
		rxe_congestion_undo(&req->cc);
	}
	/* A probe may ask for several responses, which come together or not at all. */
	if (req->state == RXE_REQUESTER_PROBE)
		req->rtx_end = rxe_psn_min(req->rtx_end, req->una);
	req->rtx_at = 0;
}

/* Keeps the scoreboard's PSNs comparable, however far the connection goes. */
static void drag_scoreboard(struct rxe_requester *req)
{
	req->fack = rxe_psn_max(req->fack, req->una);
	req->asked = rxe_psn_max(req->asked, req->una);
	req->split = rxe_psn_max(req->split, req->una);
	req->recovery_point = rxe_psn_max(req->recovery_point, req->una);
	req->rtx_psn = rxe_psn_max(req->rtx_psn, req->una);
	if (req->state == RXE_REQUESTER_OPEN)
		req->rtx_end = req->rtx_psn;
	req->last_una = req->una;
}

static void note_progress(struct rxe_requester *req, u64 now)
{
	u32 from;

	if (req->sample_at && rxe_psn_before(req->sample_psn, req->una))
		finish_sample(req, now);

	if (unlikely(req->state != RXE_REQUESTER_OPEN)) {
		/* An earlier copy of the refused packet was accepted after all. */
		if (req->state == RXE_REQUESTER_RNR_WAIT)
			req->state = RXE_REQUESTER_RNR_RETRY;
		if (req->rtx_at)
			repair_answered(req, now);
	}
	/* The window grows for what was sent after its last reduction, and in slow start. */
	from = rxe_in_slow_start(&req->cc) ? req->last_una : req->recovery_point;
	if (rxe_psn_before(from, req->una))
		rxe_congestion_acked(&req->cc, req->una - from, req->nxt - req->last_una,
				     req->rtt.srtt, now);
	if (req->state != RXE_REQUESTER_OPEN && !rxe_psn_before(req->una, req->rtx_high))
		req->state = RXE_REQUESTER_OPEN;
	drag_scoreboard(req);
	req->probe_backoff = min_t(u8, req->probe_backoff, KARN_DOUBLINGS);
	req->rnr_retries = 0;
	req->lost_at = RXE_NEVER;
	rxe_recovery_restart_timers(req, now);
}

/* The peer had no receive for the oldest unacknowledged packet. */
void rxe_recovery_not_ready(struct rxe_requester *req, u8 syndrome, u64 now)
{
	if (req->una != req->last_una)
		note_progress(req, now);
	if (req->state == RXE_REQUESTER_RNR_WAIT)
		return;

	if (req->attr.rnr_retry != RNR_RETRY_FOR_EVER &&
	    req->rnr_retries++ >= req->attr.rnr_retry) {
		rxe_requester_fail(req, rxe_oldest_request(req), RXE_RNR_RETRY_EXCEEDED);
		return;
	}
	req->state = RXE_REQUESTER_RNR_WAIT;
	req->rtx_end = req->una + 1;
	req->rtx_psn = req->rtx_end;
	req->rtx_high = req->nxt;
	req->rtx_at = 0;
	req->sample_at = 0;
	req->probe_backoff = 0;
	req->lost_at = RXE_NEVER;
	req->timeout_at = RXE_NEVER;
	req->probe_at = now + rxe_rnr_delay_us(syndrome) * NSEC_PER_USEC;
}

/* How long the rest of a window may lag behind the answer to a repair. */
static u64 tail_wait(const struct rxe_requester *req)
{
	if (req->una != req->rtx_end || !(req->news & RXE_NEWS_ACK) || !req->rtt.min_rtt)
		return req->rtt.srtt;
	return req->state == RXE_REQUESTER_RNR_RETRY ? 0 : req->rtt.min_rtt / 4;
}

static void arm_loss_timer(struct rxe_requester *req, u64 now)
{
	bool open = req->state == RXE_REQUESTER_OPEN;
	u64 wait;

	if (open || !rxe_psn_before(req->una, req->rtx_end)) {
		if (open && !rxe_has_gap(req))
			return;
		/* A gap that is older than an answered repair has had a whole round trip. */
		if (rxe_has_gap(req))
			wait = open || req->rtx_end == req->rtx_start ? reorder_window(req) : 0;
		else
			wait = tail_wait(req);
	} else if (req->news & RXE_NEWS_GAP && rxe_has_gap(req) && req->rtx_psn != req->una &&
		   !answers_first_copy(req, now) &&
		   (!req->nak || req->state == RXE_REQUESTER_GO_BACK)) {
		/*
		 * Part of the repair is lost; other NAKs may have crossed it. The next must not
		 * overtake it, or a long READ would be asked for again by each of its responses.
		 */
		wait = max(reorder_window(req), req->pace_at - min(req->pace_at, now));
	} else {
		return;
	}
	/* A probe that came first would mend only one packet at a time. */
	req->lost_at = min(req->lost_at, now + min_t(u64, wait, MAX_BACKOFF_NS / 2));
}

/* Sends the oldest packet again. A timeout does the same, and leaves a window of one packet. */
static void send_probe(struct rxe_requester *req, const char *reason, u64 now)
{
	/* The silence may be of our own making: not every peer acknowledges unasked. */
	if (req->asked != req->nxt)
		req->ack_all = true;
	req->probe_backoff = min(req->probe_backoff + 1, MAX_DOUBLINGS);
	/* Without a sample, the round trip may simply be longer than the wait. */
	if (!may_probe(req) && req->rtt.srtt) {
		rxe_recovery_reduce_window(req);
		rxe_congestion_timed_out(&req->cc);
	}
	req->probes++;
	begin_repair(req, RXE_REQUESTER_PROBE, 1, reason, now);
}

static u64 probe_deadline(const struct rxe_requester *req)
{
	return req->probe_at + (rxe_nothing_asked(req) ? RXE_ACK_DELAY_NS : 0);
}

/* Draws the conclusions from the latest responses, and from the time. */
void rxe_recovery_update(struct rxe_requester *req, u64 now)
{
	if (req->una != req->last_una)
		note_progress(req, now);
	if (req->una == req->nxt)
		return;

	if (unlikely(req->state == RXE_REQUESTER_RNR_WAIT)) {
		if (now >= req->probe_at) {
			rxe_recovery_restart_timers(req, now);
			begin_repair(req, RXE_REQUESTER_RNR_RETRY, 1, "RNR NAK", now);
		}
		return;
	}
	if (unlikely(req->stalled)) {
		/* The delay is ours, not the peer's. */
		req->lost_at = RXE_NEVER;
		rxe_recovery_restart_timers(req, now);
		return;
	}

	arm_loss_timer(req, now);
	if (unlikely(now >= req->timeout_at)) {
		if (rxe_nothing_asked(req) || spend_retry(req, now)) {
			restart_timeout(req, now);
			send_probe(req, "timeout", now);
		}
	} else if (unlikely(now >= req->lost_at)) {
		if (rxe_has_gap(req))
			repair_gap(req, now);
		else
			repair_tail(req, now);
	} else if (unlikely(now >= probe_deadline(req))) {
		req->ops->count(req, RXE_SENT_PROBES, req->una, 1);
		send_probe(req, "probe", now);
	}
}

u64 rxe_recovery_deadline(const struct rxe_requester *req)
{
	if (req->una == req->nxt)
		return RXE_NEVER;
	return min3(req->lost_at, req->timeout_at, probe_deadline(req));
}
