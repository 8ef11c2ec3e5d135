// SPDX-License-Identifier: GPL-2.0-only
/* The requester completes requests, and places READ and atomic responses, in PSN order. */
#include "transport/rc/scoreboard.h"

/**
 * rxe_scoreboard_advance() - note that the peer has executed everything before a PSN
 * @req: the requester
 * @psn: that PSN
 *
 * This completes requests up to the first READ or atomic whose response is missing.
 *
 * Return: false if the QP has failed.
 */
bool rxe_scoreboard_advance(struct rxe_requester *req, u32 psn)
{
	if (rxe_psn_before(req->acked, psn)) {
		req->acked = psn;
		req->nak = false;
	}

	while (req->state != RXE_REQUESTER_ERROR && !list_empty(req->requests)) {
		struct rxe_request *request = rxe_oldest_request(req);
		u32 end = rxe_psn_min(req->acked, request->end_psn);

		if (unlikely(request->failed)) {
			rxe_requester_fail(req, request, RXE_REQUEST_FAILED);
			break;
		}
		if (!request->reads && req->una != end) {
			req->ops->delivered(req, end - req->una);
			req->una = end;
		}
		if (request == req->unsent || req->una != request->end_psn)
			break;
		if (unlikely(!req->ops->complete(req, request)))
			req->state = RXE_REQUESTER_ERROR;
	}
	return req->state != RXE_REQUESTER_ERROR;
}

/* The range @pkt begins at the oldest PSN. Returns whether all of it has been placed. */
static bool place_in_order(struct rxe_requester *req, struct rxe_packet *pkt)
{
	while (pkt->count && req->una != req->nxt) {
		struct rxe_request *request = rxe_oldest_request(req);
		u32 end = request->reads ? rxe_read_end(req, request, req->una) : req->una + 1;

		/* If the request expects no such response, the op marks it as failed. */
		req->ops->place(req, request, pkt, end - req->una);
		req->stalled = pkt->count && pkt->psn != end;
		req->una = pkt->psn;
		req->num_reads -= req->una == end;
		/* A Last or Only response before the end belongs to a partial replay. */
		if (req->una != end && pkt->opcode >= IB_OPCODE_RC_RDMA_READ_RESPONSE_LAST)
			req->partial_replays = RXE_PARTIAL_REPLAYS;
		if (req->una == end && end != request->end_psn) {
			req->oldest_part++;
			req->num_parts--;
		}
		if (!rxe_scoreboard_advance(req, req->una) || req->stalled)
			return false;
		if (unlikely(req->una != pkt->psn))
			rxe_packet_skip(pkt, min(pkt->count, req->una - pkt->psn));
	}
	return true;
}

/* Places the responses in the out-of-order queue that are now in sequence. */
void rxe_scoreboard_use_queued(struct rxe_requester *req, u64 now)
{
	struct rxe_ooo_entry *entry;

	req->stalled = false;
	while ((entry = rxe_ooo_first(req->ooo)) && req->state != RXE_REQUESTER_ERROR) {
		if (rxe_psn_before(req->una, entry->order) ||
		    (entry->order == req->una && !place_in_order(req, &entry->pkt)))
			return;
		rxe_ooo_remove_first(req->ooo, now);
	}
}

/*
 * Whether the response at @psn answers the current repair or a later request. @acked is the
 * highest PSN seen so far. A response beyond it may still belong to the original request.
 */
static bool follows_repair(const struct rxe_requester *req, u32 psn, u32 acked)
{
	if (!rxe_psn_before(psn, req->rtx_high))
		return true;
	return rxe_psn_before(psn, req->rtx_psn) &&
	       (req->state == RXE_REQUESTER_GO_BACK || !rxe_psn_before(acked, psn));
}

/* Places or queues a range of READ or atomic responses that begins at an outstanding PSN. */
void rxe_scoreboard_receive(struct rxe_requester *req, struct rxe_packet *pkt, u64 now)
{
	u32 psn = pkt->psn, acked = req->acked;

	if (unlikely(psn != req->una) && !rxe_scoreboard_advance(req, psn))
		return;
	if (likely(psn == req->una) && place_in_order(req, pkt))
		return;
	if (req->state == RXE_REQUESTER_ERROR)
		return;

	if (psn != req->una && follows_repair(req, psn, acked))
		req->events |= RXE_SAW_GAP;
	pkt->count = min(pkt->count, req->nxt - pkt->psn);
	rxe_scoreboard_advance(req, pkt->psn + pkt->count - 1);
	req->ops->count(req, RXE_ACK_DEFERRED, psn, rxe_ooo_add(req->ooo, pkt, pkt->psn, now));
}
