// SPDX-License-Identifier: GPL-2.0-only
/* The RC requester: receiving responses, and sending within the window and the pacing rate. */
#include <linux/math64.h>

#include "transport/rc/quirks.h"
#include "transport/rc/recovery.h"
#include "transport/rc/scoreboard.h"

#define MAX_BURST	256U
#define SHORT_BURST	8U
#define SHORT_READ	16U

/* Resets @req to send from @psn on. The other arguments are kept in its fields of those names. */
void rxe_requester_init(struct rxe_requester *req, const struct rxe_requester_ops *ops,
			struct list_head *requests, struct rxe_ooo_queue *ooo, u32 psn)
{
	*req = (struct rxe_requester){
		.ops = ops,
		.requests = requests,
		.ooo = ooo,
		.una = psn,
		.acked = psn,
		.fack = psn,
		.asked = psn,
		.nxt = psn,
		.last_una = psn,
		.partial_replays = RXE_PARTIAL_REPLAYS,
		.short_read_end = psn,
		.rtx_psn = psn,
		.rtx_end = psn,
		.recovery_point = psn,
		.ssthresh_point = psn,
		.marked_psn = psn,
		.lost_at = RXE_NEVER,
	};
	rxe_congestion_init(&req->cc);
}

/* A NAK from mainline in mid-READ carries the request's first PSN, which may be before @una. */
static bool receive_fatal_nak(struct rxe_requester *req, u8 syndrome, u32 psn)
{
	struct rxe_request *request;

	list_for_each_entry(request, req->requests, node) {
		if (!rxe_psn_within(psn, request->first_psn, request->end_psn))
			continue;
		if (rxe_scoreboard_advance(req, psn))
			rxe_requester_fail(req, request, RXE_REMOTE_INVALID_REQUEST + syndrome -
							 RXE_NAK_INVALID_REQUEST);
		return true;
	}
	return false;
}

static void receive_ack(struct rxe_requester *req, u8 syndrome, u32 psn, u64 now)
{
	req->events |= RXE_SAW_ACK;
	if (likely((syndrome & RXE_AETH_KIND) == RXE_AETH_ACK)) {
		rxe_scoreboard_advance(req, psn + 1);
	} else if ((syndrome & RXE_AETH_KIND) == RXE_AETH_RNR) {
		req->ops->count(req, RXE_RCVD_RNR_ERR, psn, 1);
		if (rxe_scoreboard_advance(req, psn) && req->una == psn)
			rxe_recovery_not_ready(req, syndrome, now);
	} else if (syndrome == RXE_NAK_SEQUENCE) {
		req->ops->count(req, RXE_RCVD_SEQ_ERR, psn, 1);
		if (rxe_scoreboard_advance(req, psn) && req->acked == psn && !req->nak) {
			req->nak = true;
			req->events |= RXE_SAW_GAP;
		}
	} else {
		req->ops->count(req, RXE_DROP_BAD_OPCODE, psn, 1);
	}
}

/* Skips the leading packets of @pkt whose PSNs are not outstanding. */
static void skip_stale_responses(struct rxe_requester *req, struct rxe_packet *pkt, bool is_ack)
{
	u32 count = rxe_psn_before(pkt->psn, req->una) ? min(pkt->count, req->una - pkt->psn) :
							 pkt->count;

	/* Both copies of a response have arrived, so the repair was spurious. Compare DSACK. */
	if (!is_ack && pkt->psn == req->rtx_start && req->sent_twice)
		rxe_recovery_was_spurious(req);
	req->ops->count(req, RXE_DROP_STALE_RESPONSE, pkt->psn, count);
	rxe_packet_skip(pkt, count);
}

/**
 * rxe_requester_receive() - process a range of ACKs, NAKs or responses
 * @req: the requester
 * @pkt: the range, which is consumed
 * @now: the current time
 */
void rxe_requester_receive(struct rxe_requester *req, struct rxe_packet *pkt, u64 now)
{
	bool is_ack = !(pkt->traits & (RXE_HAS_PAYLOAD | RXE_HAS_ATOMIC_ACK));

	if (unlikely(req->state == RXE_REQUESTER_ERROR))
		return;

	req->quirks = rxe_sender_quirks(pkt);
	if (unlikely(req->quirks & RXE_QUIRK_ACKS_ON_REQUEST))
		req->ack_all = true;
	pkt->psn = rxe_psn_widen(pkt->psn, req->una);
	if (unlikely(is_ack && pkt->syndrome >= RXE_NAK_INVALID_REQUEST &&
		     pkt->syndrome <= RXE_NAK_OPERATION)) {
		if (rxe_psn_before(req->nxt, pkt->psn) ||
		    !receive_fatal_nak(req, pkt->syndrome, pkt->psn))
			req->ops->count(req, RXE_DROP_STALE_RESPONSE, pkt->psn, 1);
		return;
	}

	while (unlikely(pkt->count && !rxe_psn_within(pkt->psn, req->una, req->nxt)))
		skip_stale_responses(req, pkt, is_ack);
	if (unlikely(!pkt->count))
		return;

	if (is_ack)
		receive_ack(req, pkt->syndrome, pkt->psn, now);
	else
		rxe_scoreboard_receive(req, pkt, now);
	if (unlikely(req->ooo->count) && !req->stalled)
		rxe_scoreboard_use_queued(req, now);
}

/**
 * rxe_requester_marked() - react to a CNP, or to a READ response with an ECN mark
 * @req: the requester, whose window also limits the READ responses
 * @now: the current time
 */
void rxe_requester_marked(struct rxe_requester *req, u64 now)
{
	/* A QP that only answers READs gets CNPs too, and they say nothing about its window. */
	if (req->marked_psn == req->nxt)
		return;
	req->marked_psn = req->nxt;
	req->congested_until = now + RXE_CONGESTION_MEMORY_NS;
	rxe_recovery_reduce_window(req);
}

static u32 window_room(const struct rxe_requester *req)
{
	u32 pipe = req->nxt - rxe_psn_max(req->fack, req->acked) + req->rtx_psn - req->una;
	u32 window = rxe_congestion_window(&req->cc);

	return window - min(window, pipe);
}

/*
 * The number of PSNs that one ACK or one READ request releases back to back. Long bursts save
 * CPU time, but on a long or congested path they have to fit into a short queue.
 */
static u32 burst_length(const struct rxe_requester *req)
{
	u32 window = rxe_congestion_window(&req->cc);

	if (likely(!req->paced))
		return clamp(window / 2, 1U, MAX_BURST);
	return max(window / (req->congested_until ? 64 : 16), clamp(window / 4, 1U, SHORT_BURST));
}

/* Ends @segment where the next AckReq is due. A segment that fills the window sets it too. */
static void choose_ack_req(const struct rxe_requester *req, struct rxe_segment *segment, u32 room)
{
	const struct rxe_request *request = segment->request;
	u32 interval = burst_length(req);
	u32 unasked = segment->psn - rxe_psn_min(req->asked, segment->psn);
	u32 limit = min(room, unasked < interval ? interval - unasked : 1);

	segment->count = min(segment->count, limit);
	/* An ACK is expensive, so an unsignaled message normally does not ask for one. */
	segment->ack_req = segment->count == limit ||
			   (segment->psn + segment->count == request->end_psn &&
			    (request->urgent || req->ack_all || !req->rtt.min_rtt ||
			     req->state != RXE_REQUESTER_OPEN));
}

/*
 * The pacing rate, in percent of one window per round trip. The rates outside recovery are those
 * of Linux's tcp_update_pacing_rate(). In recovery no ACKs limit the rate, so there is no margin.
 */
static u32 pacing_percent(const struct rxe_requester *req)
{
	if (req->state != RXE_REQUESTER_OPEN)
		return rxe_in_slow_start(&req->cc) ? 200 : 100;
	return req->cc.cubic.cwnd < req->cc.cubic.ssthresh / 2 ? 200 : 120;
}

/* Returns how many PSNs of @segment were sent. */
static u32 transmit_segment(struct rxe_requester *req, const struct rxe_segment *segment, u64 now)
{
	u32 sent = req->ops->transmit(req, segment);

	if (sent == segment->count && segment->ack_req) {
		if (rxe_nothing_asked(req) && req->una != req->nxt)
			rxe_recovery_restart_timers(req, now);
		req->asked = rxe_psn_max(req->asked, segment->psn + sent);
	}
	/*
	 * READs are paced only after congestion, since the responder sends each part as a burst
	 * anyway. A sender that has fallen behind may catch up by 1/16 of a round trip.
	 */
	if (unlikely(req->state != RXE_REQUESTER_OPEN ||
		     (req->paced && (req->congested_until || !segment->request->reads))))
		req->pace_at = max(req->pace_at, now - req->rtt.srtt / 16) +
			       div_u64(100ULL * req->rtt.srtt * sent,
				       pacing_percent(req) * rxe_congestion_window(&req->cc));
	return sent;
}

/*
 * Returns how many PSNs of @segment a repeated READ may request, or 0 if it must wait.
 *
 * A responder replays only a range within one request that it has executed, and some (hfi1 and
 * qib) only a range that reaches the end of that request. So if shorter ones go unanswered,
 * request up to the end where that is cheap. If the original request was lost, the responder
 * executes the shorter one in its place. So remember where that one ends until it is answered,
 * and shorten only the oldest READ.
 */
static u32 read_retry_length(struct rxe_requester *req, const struct rxe_segment *segment)
{
	u32 psn = segment->psn, whole = rxe_read_end(req, segment->request, psn) - psn;
	bool shortened = req->short_read_end != req->una;

	/* Successive probes try each possible length, since any of them may be refused. */
	if (req->state == RXE_REQUESTER_PROBE) {
		if (req->probes % 3 == 2)
			return whole;
		if (req->probes % 3 == 1 && shortened)
			return req->short_read_end - psn;
		return req->probes % 3 == 1 && whole <= SHORT_READ ? whole : 1;
	}
	if (shortened)
		return rxe_psn_before(psn, req->short_read_end) ? req->short_read_end - psn : 0;
	if (whole <= segment->count)
		return whole;
	if (req->partial_replays)
		req->partial_replays--;
	else if (whole <= max(SHORT_READ, rxe_congestion_window(&req->cc) / 8))
		return whole;
	if (rxe_psn_before(psn, req->acked))
		return segment->count;
	if (psn != req->una)
		return 0;
	req->short_read_end = psn + segment->count;
	return segment->count;
}

/* Returns whether the whole repair has been sent. */
static bool retransmit(struct rxe_requester *req, u64 now)
{
	struct rxe_request *request = rxe_oldest_request(req);

	while (rxe_psn_before(req->rtx_psn, req->rtx_end)) {
		bool going_back = req->state == RXE_REQUESTER_GO_BACK;
		u32 sent, room = req->rtx_end - req->rtx_psn;
		struct rxe_segment segment = {
			.psn = req->rtx_psn,
			.retransmission = true,
			.begins_repair = req->rtx_psn == req->rtx_start,
		};

		while (!rxe_psn_before(segment.psn, request->end_psn))
			request = list_next_entry(request, node);
		if (!request->reads && rxe_psn_before(segment.psn, req->acked)) {
			req->rtx_psn = rxe_psn_min(req->acked, request->end_psn);
			continue;
		}
		if (going_back)
			room = min(room, window_room(req));
		if (!room || request->failed || (now < req->pace_at && !segment.begins_repair))
			return false;

		segment.request = request;
		segment.count = min(room, request->end_psn - segment.psn);
		if (request->reads) {
			segment.count = read_retry_length(req, &segment);
			segment.ack_req = true;
		} else if (going_back) {
			choose_ack_req(req, &segment, room);
		} else {
			/* AckReq in mid-repair would make the peer NAK the next packet. */
			segment.count = min(segment.count, burst_length(req));
			segment.ack_req = segment.count == room ||
					  (segment.psn + segment.count == request->end_psn &&
					   list_next_entry(request, node)->reads);
		}
		sent = segment.count ? transmit_segment(req, &segment, now) : 0;
		if (!sent)
			return false;

		if (segment.begins_repair)
			req->rtx_at = now;
		req->rtx_psn += sent;
		req->rtx_end = rxe_psn_max(req->rtx_end, req->rtx_psn);
		req->ops->count(req, RXE_RETRANSMITTED_PKTS, segment.psn,
				request->reads ? 1 : sent);
	}
	return true;
}

/*
 * READ responses are not acknowledged, so the responder sends them as fast as it can. A long
 * READ is therefore requested in parts that fit the window. The responder may have fewer
 * resources than max_rd_atomic, so the parts in flight are limited to the number of READs that
 * the program itself has had posted at once. Returns false if the next part has to wait.
 */
static bool choose_read_part(struct rxe_requester *req, struct rxe_segment *segment, u32 room)
{
	u32 window = rxe_congestion_window(&req->cc), limit = req->attr.max_rd_atomic ?: 1;
	u32 part = burst_length(req), depth = req->read_depth;

	if (depth < limit && (segment->count > part || req->num_reads >= depth))
		depth = max(depth,
			    req->ops->reads_posted(req) + 1 + req->num_reads - req->num_parts);
	depth = min(depth, limit);
	req->read_depth = depth;

	part = max(part, DIV_ROUND_UP(window, min(depth, RXE_MAX_READ_PARTS)));
	/* Parts of one size leave no short last part, which would waste a round trip. */
	if (segment->count > part) {
		part = DIV_ROUND_UP(segment->count, DIV_ROUND_CLOSEST(segment->count, part));
		segment->count = min(part, window);
	}
	segment->ack_req = true;
	/* Rounding to the nearest part keeps the window full on average. */
	return req->num_reads < depth && req->num_parts < RXE_MAX_READ_PARTS &&
	       segment->count <= min(2 * room, RXE_MAX_WINDOW - (req->nxt - req->una));
}

static bool send_new_segment(struct rxe_requester *req, struct rxe_request *request, u64 now)
{
	struct rxe_segment segment = { request, req->nxt, request->end_psn - req->nxt };
	u32 sent, room = min(window_room(req), RXE_MAX_WINDOW - (req->nxt - req->una));

	if (!room)
		return false;
	/* Pacing does not delay the rest of a message that fits the window: that adds latency. */
	if (unlikely(now < req->pace_at) && (req->state != RXE_REQUESTER_OPEN ||
					     req->nxt == request->first_psn ||
					     segment.count > room))
		return false;
	if (!request->reads)
		choose_ack_req(req, &segment, room);
	else if (!choose_read_part(req, &segment, room))
		return false;

	sent = transmit_segment(req, &segment, now);
	if (sent && req->una == req->nxt)
		rxe_recovery_restart_timers(req, now);
	req->nxt += sent;
	if (sent != segment.count)
		return false;

	req->num_reads += request->reads;
	if (request->reads && req->nxt != request->end_psn)
		req->part_ends[(req->oldest_part + req->num_parts++) % RXE_MAX_READ_PARTS] =
			req->nxt;
	/* Do not time a packet that follows a gap, because its ACK will be delayed. */
	if (segment.ack_req && !req->sample_at && !rxe_has_gap(req)) {
		req->sample_at = now;
		req->sample_psn = request->reads ? segment.psn : req->nxt - 1;
	}
	return true;
}

static bool run_local_request(struct rxe_requester *req, struct rxe_request *request)
{
	bool done = req->ops->run_local(req, request);

	/* A local operation sends no packet, so it cannot ask for the ACK that it waits for. */
	if (req->asked != req->nxt && (request->urgent || !done))
		req->ack_all = true;
	return done;
}

static void send_new_requests(struct rxe_requester *req, u64 now)
{
	for (;;) {
		struct rxe_request *request = req->unsent ?: req->ops->fetch(req, req->nxt);

		req->unsent = request;
		if (!request || request->failed ||
		    (request->fenced && req->num_reads && req->nxt == request->first_psn))
			return;
		if (request->first_psn == request->end_psn ? !run_local_request(req, request) :
							     !send_new_segment(req, request, now))
			return;
		if (req->nxt == request->end_psn)
			req->unsent = NULL;
	}
}

/**
 * rxe_requester_run() - handle expired timers, and send what the window allows
 * @req: the requester
 * @now: the current time
 *
 * Return: when to call this again if no response or request comes first, or RXE_NEVER.
 */
u64 rxe_requester_run(struct rxe_requester *req, u64 now)
{
	u64 deadline;

	if (unlikely(req->stalled))
		rxe_scoreboard_use_queued(req, now);
	if (likely(req->state != RXE_REQUESTER_ERROR))
		rxe_recovery_update(req, now);
	req->events = 0;
	if (unlikely(req->state == RXE_REQUESTER_ERROR))
		return RXE_NEVER;

	req->paced = now < req->congested_until || rxe_path_is_long(req);
	if (likely(req->state == RXE_REQUESTER_OPEN) ||
	    (retransmit(req, now) && req->state <= RXE_REQUESTER_GO_BACK))
		send_new_requests(req, now);
	if (!rxe_scoreboard_advance(req, req->acked))
		return RXE_NEVER;

	deadline = rxe_recovery_deadline(req);
	if (now < req->pace_at && (req->unsent || req->state != RXE_REQUESTER_OPEN))
		deadline = min(deadline, req->pace_at);
	if (likely(!req->ooo->count))
		return deadline;

	if (now >= rxe_ooo_expires_at(req->ooo))
		req->ops->count(req, RXE_DROP_OUT_OF_SEQUENCE, req->una, rxe_ooo_clear(req->ooo));
	return min(deadline, rxe_ooo_expires_at(req->ooo));
}
