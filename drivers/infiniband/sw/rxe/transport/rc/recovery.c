// SPDX-License-Identifier: GPL-2.0-only
/*
 * Loss recovery, using only the packets that the standard defines.
 *
 * A PSN counts as lost once a NAK, a later response or the answer to a retransmission shows
 * that it is missing, and the reorder window has passed. If nothing arrives at all, a tail-loss
 * probe resends the oldest packet.
 *
 * RC has no selective ACK, so only the oldest gap is known. Resending it is called a repair. A
 * responder that queued the later packets then acknowledges them all, or NAKs its next gap. If
 * it acknowledges only the repair, it queued nothing, and the requester goes back N.
 */
#include "transport/rc/quirks.h"
#include "transport/rc/recovery.h"
#include "transport/rc/responder.h"
#include "transport/rc/scoreboard.h"

#define RNR_RETRY_FOR_EVER	7
/* Programs choose timeouts for hardware, but a software peer may have to wait for a CPU. */
#define MIN_TIMEOUT_NS		(16 * NSEC_PER_MSEC)
/* Within the grace time, thousands of QPs may be retrying to one dead host. */
#define MIN_GRACE_TIMEOUT_NS	(64 * NSEC_PER_MSEC)
#define MAX_BACKOFF_NS		NSEC_PER_SEC
#define MAX_DOUBLINGS		16
#define MAX_ROUNDS		4
#define KARN_DOUBLINGS		2
#define MIN_PROBE_NS		(100 * NSEC_PER_USEC)
#define MIN_RTO_NS		(25 * NSEC_PER_MSEC)
#define MAX_PROBES		5
#define REO_WND_PERSIST		16
#define MAX_REO_WND_STEPS	16

static u64 backed_off(u64 interval, u8 doublings)
{
	return max(interval, min_t(u64, interval << doublings, MAX_BACKOFF_NS));
}

static void restart_timeout(struct rxe_requester *req, u64 now)
{
	u64 least = clamp_t(u64, rxe_rtt_rto(&req->rtt), MIN_TIMEOUT_NS, MAX_BACKOFF_NS);

	/* Karn's algorithm: keep the back-off until a packet is answered on its first try. */
	if (!req->probes)
		least = backed_off(least, req->probe_backoff);
	if (req->retries > req->attr.retry_cnt)
		least = max_t(u64, least, MIN_GRACE_TIMEOUT_NS);
	req->timeout_at = req->attr.timeout ? now + max(4096ULL << req->attr.timeout, least) :
					      RXE_NEVER;
}

/*
 * Whether the next expiry of the probe timer sends a tail-loss probe, or is a retransmission
 * timeout. When many QPs overload a queue their windows are tiny, and only timeouts slow them
 * further. So each transmission of the oldest packet requires two packets of window.
 */
static bool may_probe(const struct rxe_requester *req)
{
	u32 tries = 1 + (req->probes ?: req->state != RXE_REQUESTER_OPEN);

	return req->probes < MAX_PROBES && 2 * tries < rxe_congestion_window(&req->cc);
}

static u64 probe_wait(const struct rxe_requester *req, u64 now)
{
	/* On a path without recent loss, silence more likely means that the peer is busy. */
	bool soon = req->rtt.srtt && now < req->congested_until && may_probe(req);
	u64 wait = max(req->rtt.srtt * 5ULL / 4, rxe_rtt_rto(&req->rtt));

	wait = clamp_t(u64, wait, soon ? MIN_PROBE_NS : MIN_RTO_NS, MAX_BACKOFF_NS);
	return backed_off(wait, req->probe_backoff);
}

static void restart_probe(struct rxe_requester *req, u64 now)
{
	req->probe_at = now + probe_wait(req, now);
}

/* Call this on progress, and when the first packet that needs an answer is sent. */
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
	/*
	 * The first repair of a gap gets a whole timeout for its answer. Repeated ones do
	 * not, or a packet that is always lost would never use up the retries.
	 */
	if (state != RXE_REQUESTER_PROBE &&
	    (req->state == RXE_REQUESTER_OPEN || req->una != req->rtx_start))
		restart_timeout(req, now);
	count = min(count, req->nxt - req->una);
	req->sent_twice = state == RXE_REQUESTER_RECOVERY && req->state == RXE_REQUESTER_OPEN;
	req->state = state;
	req->rtx_start = req->una;
	req->rtx_psn = req->una;
	req->rtx_end = req->una + count;
	req->rtx_high = req->nxt;
	req->rtx_at = 0;
	req->lost_at = RXE_NEVER;
	/* An RTT sample would be ambiguous now, since either copy may be answered. */
	req->sample_at = 0;
	req->pace_at = 0;
	/* A go-back-N is all sent after the last reduction, so a loss in it is a new event. */
	if (state == RXE_REQUESTER_GO_BACK)
		req->recovery_point = req->una;
	/*
	 * Packets sent after a NAK's gap leave the network without being acknowledged, so take
	 * them out of the pipe. Do it once per recovery, because they may have been lost too.
	 */
	if (state == RXE_REQUESTER_GO_BACK || (state == RXE_REQUESTER_RECOVERY && req->nak &&
					       !req->rounds))
		req->fack = req->nxt;
	else if (state != RXE_REQUESTER_RECOVERY)
		req->fack = req->una;
	restart_probe(req, now);
	req->ops->repairing(req, req->una, count, reason);
}

/*
 * Reduces the window for a congestion event. Returns false, and does nothing, if it has been
 * reduced since the oldest outstanding PSN was sent.
 */
bool rxe_recovery_reduce_window(struct rxe_requester *req)
{
	if (rxe_psn_before(req->una, req->recovery_point))
		return false;
	req->recovery_point = req->nxt;
	/* As in Linux's TCP, ssthresh falls only once for the losses of one window. */
	if (rxe_psn_before(req->una, req->ssthresh_point)) {
		rxe_congestion_reduce_cwnd(&req->cc);
	} else {
		req->ssthresh_point = req->nxt;
		rxe_congestion_reduce(&req->cc);
	}
	return true;
}

/*
 * The first loss in a window begins a recovery, and later ones are further rounds of it. Only
 * a loss of @data reduces the window. ACKs, and READ requests that are much smaller than their
 * responses, travel in the other direction.
 */
static void declare_loss(struct rxe_requester *req, bool data, u64 now)
{
	req->ops->lost(req, req->una);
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

/* The resent packet was only late, so widen the reorder window and undo the reduction. */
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
 * A NAK does not say how long its gap is, and a window may have many gaps. So the first repair
 * of a recovery is one packet, and later ones grow fourfold until they cover the whole window.
 */
static u32 repair_length(const struct rxe_requester *req)
{
	const struct rxe_request *oldest = rxe_oldest_request(req);
	u32 window = rxe_congestion_window(&req->cc);
	u32 count = 1;

	if (req->rounds)
		count = DIV_ROUND_UP(max(window, 16U), 1U << 2 * (MAX_ROUNDS - req->rounds));
	if (req->acked != req->una) {
		count = max(count, response_gap(req));
		count = min(count, req->acked - req->una);
	} else if (oldest->reads) {
		count = max(count, rxe_read_end(req, oldest, req->una) - req->una);
	}
	return min(count, window);
}

/* The result is capped, because a much longer time means that this host was paused. */
static u64 round_trip_since(const struct rxe_requester *req, u64 sent_at, u64 now)
{
	return min(now - sent_at, 2 * probe_wait(req, now));
}

static void finish_sample(struct rxe_requester *req, u64 now)
{
	u64 rtt = round_trip_since(req, req->sample_at, now);

	/* Until now the timers ran on a guess, so the losses that they found prove nothing. */
	if (req->rtt.srtt && !req->rtt.min_rtt)
		rxe_congestion_resume_slow_start(&req->cc);
	rxe_rtt_sample(&req->rtt, rtt, true);
	rxe_congestion_end_round(&req->cc, rtt);
	req->sample_at = 0;
	req->probe_backoff = 0;
	req->answered_probes = 0;
	req->early_answers = 0;
}

static void repair_gap(struct rxe_requester *req, u64 now)
{
	const struct rxe_request *oldest = rxe_oldest_request(req);
	bool nak = req->acked == req->una;

	if (nak && !spend_retry(req, now))
		return;
	/* If the first window has a gap, the report of that gap is the first RTT sample. */
	if (!req->rtt.srtt && req->sample_at)
		finish_sample(req, now);
	/* The loss of a retransmission is a further congestion event. */
	if (rxe_psn_before(req->una, req->rtx_end))
		req->recovery_point = req->una;

	declare_loss(req, !nak || !oldest->reads || !oldest->fills_packet, now);
	if (nak && req->quirks & RXE_QUIRK_GOES_BACK_N)
		begin_repair(req, RXE_REQUESTER_GO_BACK, U32_MAX, "sequence NAK", now);
	else
		begin_repair(req, RXE_REQUESTER_RECOVERY, repair_length(req),
			     nak ? "sequence NAK" : "missing response", now);
}

/* The peer has acknowledged the repair, but neither the later packets nor a further gap. */
static void repair_tail(struct rxe_requester *req, u64 now)
{
	if (req->state != RXE_REQUESTER_RNR_RETRY)
		declare_loss(req, true, now);
	req->probe_backoff = 0;
	begin_repair(req, RXE_REQUESTER_GO_BACK, U32_MAX, "go back", now);
}

/*
 * An answer that comes well within min_rtt of a retransmission is for the first copy. But
 * min_rtt may be too high, so each such answer halves the limit until the next RTT sample.
 */
static bool answers_first_copy(const struct rxe_requester *req, u64 now)
{
	return req->rtx_at && now - req->rtx_at < req->rtt.min_rtt / 4 * 3 >> req->early_answers;
}

/* The first packet of a repair has been acknowledged. */
static void repair_answered(struct rxe_requester *req, u64 now)
{
	bool first_copy = answers_first_copy(req, now);

	if (!first_copy)
		rxe_rtt_sample(&req->rtt, round_trip_since(req, req->rtx_at, now), false);

	if (first_copy) {
		req->early_answers = min(req->early_answers + 1, MAX_DOUBLINGS);
		if (req->state == RXE_REQUESTER_RECOVERY)
			rxe_recovery_was_spurious(req);
		/* The rest of the repair is probably not needed either. */
		if (req->state != RXE_REQUESTER_GO_BACK)
			req->rtx_end = req->rtx_start;
	} else if (req->state != RXE_REQUESTER_PROBE) {
		req->probe_backoff = 0;
	} else if (req->rtx_high == req->rtx_end && req->rtt.min_rtt) {
		/* Nothing else was outstanding, so either this packet or its ACK was lost. */
		declare_loss(req, false, now);
	} else if (now >= req->congested_until && req->una != req->rtx_end &&
		   rxe_congestion_window(&req->cc) == 1) {
		/* More than the probe was acknowledged, so the timeout was spurious. */
		rxe_congestion_undo(&req->cc);
	}
	if (req->state == RXE_REQUESTER_PROBE) {
		req->answered_probes = min(req->answered_probes + 1, MAX_DOUBLINGS);
		/* A READ probe may ask for several responses. Do not wait for the missing ones. */
		req->rtx_end = rxe_psn_min(req->rtx_end, req->una);
	}
	req->rtx_at = 0;
}

/* PSNs are compared by their difference, so none may fall far behind @una. */
static void raise_psns_to_una(struct rxe_requester *req)
{
	req->fack = rxe_psn_max(req->fack, req->una);
	req->asked = rxe_psn_max(req->asked, req->una);
	req->short_read_end = rxe_psn_max(req->short_read_end, req->una);
	req->recovery_point = rxe_psn_max(req->recovery_point, req->una);
	req->ssthresh_point = rxe_psn_max(req->ssthresh_point, req->una);
	req->rtx_psn = rxe_psn_max(req->rtx_psn, req->una);
	if (req->state == RXE_REQUESTER_OPEN)
		req->rtx_end = req->rtx_psn;
	req->last_una = req->una;
}

static void grow_window(struct rxe_requester *req, u64 now)
{
	/* Outside slow start, only packets sent after the last reduction grow the window. */
	u32 from = rxe_in_slow_start(&req->cc) ? req->last_una : req->recovery_point;
	u32 flight = req->nxt - req->last_una;

	/* A burst that filled the window counts as filling it until all of it is answered. */
	if (flight >= req->max_flight || !rxe_psn_before(req->last_una, req->max_flight_end)) {
		req->max_flight = flight;
		req->max_flight_end = req->nxt;
	}
	if (rxe_psn_before(from, req->una))
		rxe_congestion_acked(&req->cc, req->una - from, req->max_flight, req->rtt.srtt,
				     now);
}

static void note_progress(struct rxe_requester *req, u64 now)
{
	if (req->sample_at && rxe_psn_before(req->sample_psn, req->una))
		finish_sample(req, now);

	if (unlikely(req->state != RXE_REQUESTER_OPEN)) {
		/* An earlier copy of the refused packet was accepted after all. */
		if (req->state == RXE_REQUESTER_RNR_WAIT)
			req->state = RXE_REQUESTER_RNR_RETRY;
		if (req->rtx_at)
			repair_answered(req, now);
	}
	grow_window(req, now);
	if (req->state != RXE_REQUESTER_OPEN && !rxe_psn_before(req->una, req->rtx_high)) {
		req->state = RXE_REQUESTER_OPEN;
		/* A repeated READ can be many windows long, but all of it has arrived now. */
		req->pace_at = min(req->pace_at, now);
	}
	raise_psns_to_una(req);
	/*
	 * Forget most of an outage's back-off. But if probes keep being needed, the round trip
	 * may be longer than the wait, which must then grow until a sample can be taken.
	 */
	req->probe_backoff = min_t(u8, req->probe_backoff,
				   max_t(u8, req->answered_probes, KARN_DOUBLINGS));
	req->rnr_retries = 0;
	req->lost_at = RXE_NEVER;
	rxe_recovery_restart_timers(req, now);
}

/* Handles an RNR NAK for the oldest unacknowledged packet. */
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

/* How long to wait for the rest of a window to be acknowledged after its repair is. */
static u64 tail_wait(const struct rxe_requester *req)
{
	if (req->una != req->rtx_end || !(req->events & RXE_SAW_ACK) || !req->rtt.min_rtt)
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
		/* A gap older than an answered repair has already lasted a round trip. */
		if (rxe_has_gap(req))
			wait = open || req->rtx_end == req->rtx_start ? reorder_window(req) : 0;
		else
			wait = tail_wait(req);
	} else if (req->events & RXE_SAW_GAP && rxe_has_gap(req) && req->rtx_psn != req->una &&
		   !answers_first_copy(req, now) &&
		   (!req->nak || req->state == RXE_REQUESTER_GO_BACK)) {
		/*
		 * Part of the repair was lost. Let pacing finish it before the next one begins, or
		 * every response of a long READ would cause that READ to be requested again.
		 */
		wait = max(reorder_window(req), req->pace_at - min(req->pace_at, now));
	} else {
		return;
	}
	/* Expire before the probe timer, whose repairs are only one packet long. */
	req->lost_at = min(req->lost_at, now + min_t(u64, wait, MAX_BACKOFF_NS / 2));
}

/* Resends the oldest packet. If no probe is allowed, this is a timeout and resets the window. */
static void send_probe(struct rxe_requester *req, const char *reason, u64 now)
{
	/* The peer may be one that acknowledges only packets with AckReq. */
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

/* Updates the window and the timers from the latest responses, and starts any due repair. */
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
		/* The response has arrived and waits for a local page fault, so nothing is lost. */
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

/* Returns when rxe_recovery_update() must be called next, or RXE_NEVER. */
u64 rxe_recovery_deadline(const struct rxe_requester *req)
{
	if (req->una == req->nxt)
		return RXE_NEVER;
	return min3(req->lost_at, req->timeout_at, probe_deadline(req));
}
