// SPDX-License-Identifier: GPL-2.0-only
/* The completer: what responses say about the requests of an RC QP. */
#include "log.h"
#include "transport/qp.h"
#include "transport/stream.h"

static void drop(struct rxe_sender *sender, const struct rxe_packet *pkt, enum rxe_counter reason)
{
	rxe_drop(sender_qp(sender)->id.dev, reason, pkt->qpn, pkt->psn);
}

/*
 * The peer has executed everything before @psn. That completes SENDs and WRITEs
 * up to the first request whose own response is missing.
 */
static bool acknowledge(struct rxe_sender *sender, u32 psn)
{
	const struct rxe_wqe *wqe;

	if (rxe_psn_before(sender->executed, psn)) {
		sender->executed = psn;
		sender->nak_stands = false;
	}

	while (rxe_sender_retire(sender)) {
		if (sender->unacked == sender->executed)
			return true;
		wqe = rxe_sender_oldest(sender);
		if (wqe->kind->awaits_reply)
			return true;
		sender->unacked = rxe_psn_min(sender->executed, wqe->end_psn);
	}
	return false;
}

static bool is_atomic(const struct rxe_wqe *wqe)
{
	return wqe->opcode == IB_WR_ATOMIC_CMP_AND_SWP || wqe->opcode == IB_WR_ATOMIC_FETCH_AND_ADD;
}

/* Any read response opcode will do: peers differ in how a resumed READ begins. */
static bool response_fits(const struct rxe_qp *qp, const struct rxe_wqe *wqe,
			  const struct rxe_packet *pkt, u32 offset)
{
	bool atomic_answer = pkt->opcode == IB_OPCODE_RC_ATOMIC_ACKNOWLEDGE;
	u32 len = 0;

	if (wqe->opcode == IB_WR_RDMA_READ)
		len = min_t(u32, wqe->length - offset, BIT(qp->mtu_shift));

	if (wqe->kind->awaits_reply && pkt->len == len && is_atomic(wqe) == atomic_answer)
		return true;
	return rxe_refuse(&qp->id, false, "%s with %u bytes is no answer to %s, which wants %u",
			  rxe_opcodes[pkt->opcode].name, pkt->len, rxe_wr_name(wqe->opcode), len);
}

static int place(struct rxe_sender *sender, const struct rxe_wqe *wqe, const struct rxe_packet *pkt,
		 u32 offset)
{
	struct rxe_cursor *cursor = &sender->half.cursor;

	/* Within a run and a WQE, each response goes on where the last one ended. */
	if (!cursor->region)
		rxe_cursor_seek(cursor, sender_qp(sender)->pd, wqe->sge, wqe->num_sge, offset,
				IB_ACCESS_LOCAL_WRITE);

	if (unlikely(pkt->opcode == IB_OPCODE_RC_ATOMIC_ACKNOWLEDGE))
		return rxe_cursor_write(cursor, (const u8 *)&pkt->operand, sizeof(pkt->operand));
	return rxe_cursor_write(cursor, pkt->payload, pkt->len);
}

/* Uses the response to the oldest unacknowledged PSN. Returns false if it has to wait. */
static bool use_response(struct rxe_sender *sender, const struct rxe_packet *pkt)
{
	const struct rxe_wqe *wqe = rxe_sender_oldest(sender);
	struct rxe_qp *qp = sender_qp(sender);
	u32 offset = (sender->unacked - wqe->first_psn) << qp->mtu_shift;
	int err;

	if (unlikely(!response_fits(qp, wqe, pkt, offset))) {
		rxe_sender_fail(sender, wqe->slot, IB_WC_BAD_RESP_ERR);
		return true;
	}

	err = place(sender, wqe, pkt, offset);
	if (unlikely(err)) {
		rxe_cursor_release(&sender->half.cursor);
		if (err != -EAGAIN)
			rxe_sender_fail(sender, wqe->slot, IB_WC_LOC_PROT_ERR);
		return err != -EAGAIN;
	}

	if (sender->executed == sender->unacked++) {
		sender->executed = sender->unacked;
		sender->nak_stands = false;
	}
	if (sender->unacked == rxe_sender_nth_request_end(sender, 0)) {
		sender->oldest_request = (sender->oldest_request + 1) % RXE_MAX_RD_ATOMIC;
		sender->num_requests--;
	}
	if (sender->unacked == wqe->end_psn) {
		rxe_cursor_release(&sender->half.cursor);
		acknowledge(sender, sender->unacked);
	}
	return true;
}

void rxe_completer_use_held(struct rxe_sender *sender)
{
	struct rxe_qp *qp = sender_qp(sender);
	struct rxe_held *held = &sender->half.held;

	while (held->count && rxe_qp_sends(qp)) {
		struct rxe_held_packet *first = rxe_held_first(held);

		if (rxe_psn_before(sender->unacked, first->order) ||
		    (sender->unacked == first->order && !use_response(sender, &first->pkt)))
			return;
		rxe_held_remove(held, qp->id.dev, first);
	}
}

static void receive_data(struct rxe_sender *sender, const struct rxe_packet *pkt, u32 psn)
{
	struct rxe_recovery *rec = &sender->recovery;
	struct rxe_dev *dev = sender_qp(sender)->id.dev;

	if (unlikely(psn != sender->unacked) && !acknowledge(sender, psn))
		return;

	if (likely(psn == sender->unacked)) {
		if (use_response(sender, pkt))
			return;
	} else if (rec->phase == RXE_NO_LOSS || rxe_psn_before(psn, rec->repair_end)) {
		rec->alarm = true;
	}
	if (rxe_held_add(&sender->half.held, dev, pkt, psn))
		rxe_count(dev, RXE_ACK_DEFERRED, 1);
}

/* In the middle of a READ, mainline names the request's first PSN, which may be long past. */
static void receive_fatal_nak(struct rxe_sender *sender, const struct rxe_packet *pkt, u32 psn)
{
	static const enum ib_wc_status statuses[] = {
		[RXE_NAK_INVALID_REQUEST - RXE_AETH_NAK] = IB_WC_REM_INV_REQ_ERR,
		[RXE_NAK_ACCESS - RXE_AETH_NAK] = IB_WC_REM_ACCESS_ERR,
		[RXE_NAK_OPERATION - RXE_AETH_NAK] = IB_WC_REM_OP_ERR,
	};
	const struct rxe_wqe *wqe;

	list_for_each_entry(wqe, &sender->wqes, node) {
		u32 slot = wqe->slot;

		if (!rxe_psn_within(psn, wqe->first_psn, wqe->end_psn))
			continue;

		rxe_dbg(&sender_qp(sender)->id, "the peer refused PSN %u of a %s with NAK %#x",
			pkt->psn, rxe_wr_name(wqe->opcode), pkt->syndrome);
		if (acknowledge(sender, psn))
			rxe_sender_fail(sender, slot, statuses[pkt->syndrome - RXE_AETH_NAK]);
		return;
	}
	drop(sender, pkt, RXE_DROP_STALE_RESPONSE);
}

static void receive_ack(struct rxe_sender *sender, const struct rxe_packet *pkt, u32 psn)
{
	struct rxe_dev *dev = sender_qp(sender)->id.dev;
	struct rxe_recovery *rec = &sender->recovery;

	if ((pkt->syndrome & RXE_AETH_KIND) == RXE_AETH_ACK) {
		rec->ack_seen = true;
		acknowledge(sender, psn + 1);
	} else if ((pkt->syndrome & RXE_AETH_KIND) == RXE_AETH_RNR) {
		rxe_count(dev, RXE_RCVD_RNR_ERR, 1);
		if (acknowledge(sender, psn) && sender->unacked == psn)
			rxe_recovery_not_ready(sender, pkt->syndrome);
	} else if (pkt->syndrome == RXE_NAK_SEQUENCE) {
		rxe_count(dev, RXE_RCVD_SEQ_ERR, 1);
		if (acknowledge(sender, psn) && sender->executed == psn) {
			sender->nak_stands = true;
			rec->nak_seen = true;
			rec->alarm = true;
		}
	} else {
		drop(sender, pkt, RXE_DROP_BAD_OPCODE);
	}
}

static bool is_fatal_nak(const struct rxe_packet *pkt)
{
	return pkt->opcode == IB_OPCODE_RC_ACKNOWLEDGE &&
	       pkt->syndrome >= RXE_NAK_INVALID_REQUEST && pkt->syndrome <= RXE_NAK_OPERATION;
}

void rxe_completer_receive(struct rxe_sender *sender, const struct rxe_packet *pkt)
{
	u32 psn = rxe_psn_widen(pkt->psn, sender->unacked);

	if (unlikely(pkt->opcode == RXE_OPCODE_CNP)) {
		rxe_count(sender_qp(sender)->id.dev, RXE_RCVD_CNPS, 1);
		rxe_congestion_marked(&sender->congestion, sender->next_psn);
	} else if (unlikely(is_fatal_nak(pkt) && !rxe_psn_before(sender->next_psn, psn))) {
		receive_fatal_nak(sender, pkt, psn);
	} else if (unlikely(!rxe_psn_within(psn, sender->unacked, sender->next_psn))) {
		drop(sender, pkt, RXE_DROP_STALE_RESPONSE);
	} else if (pkt->opcode == IB_OPCODE_RC_ACKNOWLEDGE) {
		receive_ack(sender, pkt, psn);
	} else {
		receive_data(sender, pkt, psn);
	}

	if (unlikely(sender->half.held.count))
		rxe_completer_use_held(sender);
}

/* @middle has just been received. Takes its successors, short of its request's last packet. */
u32 rxe_completer_stream(struct rxe_sender *sender, struct rxe_rx *rx,
			 const struct rxe_packet *middle)
{
	struct rxe_qp *qp = sender_qp(sender);
	struct rxe_half *half = &sender->half;
	u32 placed;

	if (!half->cursor.region || half->held.count || !sender->num_requests ||
	    sender->executed != sender->unacked || sender->nak_stands || !rxe_qp_sends(qp) ||
	    middle->len != BIT(qp->mtu_shift) ||
	    middle->psn != ((sender->unacked - 1) & RXE_PSN_MASK))
		return 0;

	placed = rxe_stream_in(rx, &half->cursor, middle,
			       rxe_sender_nth_request_end(sender, 0) - sender->unacked - 1);
	sender->unacked += placed;
	sender->executed += placed;
	return placed;
}

/* Ends a run of responses. */
void rxe_completer_finish(struct rxe_sender *sender)
{
	struct rxe_qp *qp = sender_qp(sender);

	rxe_cursor_release(&sender->half.cursor);
	if (qp->type == IB_QPT_RC && rxe_qp_sends(qp))
		rxe_recovery_review(sender);
	rxe_sender_run(sender);
}
