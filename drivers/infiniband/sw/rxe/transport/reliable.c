// SPDX-License-Identifier: GPL-2.0-only
/*
 * The order of RC requests, and acknowledging them.
 *
 * Packets beyond a gap are held, and executed when it fills. Two rules keep that
 * safe with a requester that goes back N. It gets an ACK only for a packet that
 * has just asked for one, since an extra ACK makes mainline complete a request
 * that it is still sending again. And a gap gets one NAK, since each NAK spends
 * one of its retries.
 *
 * Mainline's requester, which is known by MigReq 0, can still stop for good when
 * an ACK is ahead of what it is sending again. So nothing of its is held beyond a
 * gap, and its duplicates are acknowledged with their own PSN.
 */
#include "log.h"
#include "transport/qp.h"

static bool is_data(const struct rxe_packet *pkt)
{
	return pkt->traits & (RXE_IS_SEND | RXE_IS_WRITE);
}

static void refuse(struct rxe_responder *resp, enum rxe_verdict verdict)
{
	struct rxe_qp *qp = responder_qp(resp);

	if (verdict == RXE_NOT_READY) {
		resp->nak_due = RXE_AETH_RNR | qp->attr.min_rnr_timer;
		resp->gap_reported = true;
		resp->not_ready = true;
	} else if (!resp->failure) {
		resp->failure = verdict;
		resp->failed_psn = resp->expected_psn;
	}
}

static enum rxe_verdict execute(struct rxe_responder *resp, const struct rxe_packet *pkt,
				bool may_ask)
{
	enum rxe_verdict verdict;

	/* An earlier READ should see memory as it was, if its data can leave now. */
	if (unlikely(rxe_replies_pending(resp)) && pkt->traits & RXE_IS_FIRST &&
	    pkt->opcode != IB_OPCODE_RC_RDMA_READ_REQUEST) {
		rxe_replies_send(resp);
		if (resp->failure)
			return resp->failure;
	}

	verdict = rxe_execute(resp, pkt);
	resp->stalled = verdict == RXE_STALLED;
	if (unlikely(verdict)) {
		if (!resp->stalled)
			refuse(resp, verdict);
		return verdict;
	}

	resp->ack_urgent |= resp->gap_reported;
	resp->ack_lag = 0;
	resp->nak_due = 0;
	resp->gap_reported = false;
	resp->not_ready = false;
	if (!is_data(pkt)) {
		/* Its reply acknowledges everything before it. */
		resp->ack_due = false;
		rxe_ack_settled(resp);
		resp->gap_asked_for |= may_ask;
	} else if (pkt->ack_req && may_ask) {
		resp->ack_due = true;
		resp->gap_asked_for = true;
	} else if (!pkt->ack_req && pkt->traits & RXE_IS_LAST) {
		rxe_ack_later(resp);
	}
	return RXE_EXECUTED;
}

static void execute_held(struct rxe_responder *resp)
{
	struct rxe_held *held = &resp->half.held;
	struct rxe_qp *qp = responder_qp(resp);

	while (held->count && rxe_qp_receives(qp)) {
		struct rxe_held_packet *first = rxe_held_first(held);

		if (rxe_psn_before(resp->expected_psn, first->order))
			return;
		if (first->order == resp->expected_psn) {
			if (execute(resp, &first->pkt, !resp->peer_resending))
				break;
			/* The ACK that was asked for must cover this too. */
			resp->ack_due |= resp->gap_asked_for && is_data(&first->pkt);
		}
		rxe_held_remove(held, qp->id.dev, first);
	}

	if (!resp->stalled) {
		rxe_held_clear(held, qp->id.dev);
		resp->peer_resending = false;
	}
}

void rxe_reliable_resume(struct rxe_responder *resp)
{
	resp->stalled = false;
	/* The delay was ours, and the requester is owed an answer to what it asked. */
	resp->peer_resending = false;
	if (!resp->failure)
		execute_held(resp);
}

static void report_gap(struct rxe_responder *resp)
{
	if (resp->gap_reported || resp->stalled)
		return;
	resp->gap_reported = true;
	resp->nak_due = RXE_NAK_SEQUENCE;
}

static bool may_hold(const struct rxe_responder *resp, const struct rxe_packet *pkt, u32 psn)
{
	u32 ahead = psn - resp->expected_psn;

	if (resp->not_ready || ahead > RXE_MAX_HELD_PACKETS)
		return false;
	return pkt->migrated || ahead == resp->half.held.count;
}

static void receive_early(struct rxe_responder *resp, const struct rxe_packet *pkt, u32 psn)
{
	struct rxe_dev *dev = responder_qp(resp)->id.dev;

	if (may_hold(resp, pkt, psn))
		rxe_held_add(&resp->half.held, dev, pkt, psn);
	else
		rxe_drop(dev, RXE_DROP_OUT_OF_SEQUENCE, pkt->qpn, pkt->psn);
	report_gap(resp);
}

static void receive_duplicate(struct rxe_responder *resp, const struct rxe_packet *pkt, u32 psn)
{
	rxe_count(responder_qp(resp)->id.dev, RXE_DUPLICATE_REQUEST, 1);
	if (!is_data(pkt)) {
		rxe_reply_repeat(resp, pkt, psn);
	} else if (pkt->ack_req) {
		resp->ack_lag = pkt->migrated ? 0 : rxe_ack_psn(resp) - psn;
		resp->ack_due = true;
		resp->ack_urgent = true;
		resp->gap_asked_for = true;
	}
}

void rxe_reliable_receive(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	u32 psn = rxe_psn_widen(pkt->psn, resp->expected_psn);
	struct rxe_dev *dev = responder_qp(resp)->id.dev;

	if (unlikely(resp->failure)) {
		rxe_drop(dev, RXE_DROP_WRONG_STATE, pkt->qpn, pkt->psn);
	} else if (unlikely(rxe_psn_before(psn, resp->expected_psn))) {
		receive_duplicate(resp, pkt, psn);
	} else if (unlikely(psn != resp->expected_psn)) {
		receive_early(resp, pkt, psn);
	} else if (unlikely(execute(resp, pkt, true) == RXE_STALLED)) {
		rxe_held_add(&resp->half.held, dev, pkt, psn);
	} else if (unlikely(resp->half.held.count)) {
		if (resp->not_ready || resp->failure)
			rxe_held_clear(&resp->half.held, dev);
		else
			execute_held(resp);
	}
}

static void report_failure(struct rxe_responder *resp)
{
	static const u8 syndromes[] = {
		[RXE_INVALID_REQUEST] = RXE_NAK_INVALID_REQUEST,
		[RXE_TOO_LONG] = RXE_NAK_INVALID_REQUEST,
		[RXE_ACCESS_DENIED] = RXE_NAK_ACCESS,
		[RXE_BAD_RECEIVE_KEY] = RXE_NAK_OPERATION,
		[RXE_BAD_RECEIVE_WQE] = RXE_NAK_OPERATION,
	};
	u8 syndrome = syndromes[resp->failure];

	rxe_ack_settled(resp);
	if (rxe_send_ack(resp, &resp->half.tx, syndrome, resp->failed_psn) == -ENOMEM)
		rxe_half_pause(&resp->half);
	else
		rxe_responder_fail(resp, resp->failure);
}

static void acknowledge(struct rxe_responder *resp)
{
	struct rxe_dev *dev = responder_qp(resp)->id.dev;
	u8 syndrome = resp->nak_due ?: RXE_ACK_NO_CREDITS;
	u32 psn = resp->nak_due ? resp->expected_psn : rxe_ack_psn(resp) - resp->ack_lag;

	if (rxe_send_ack(resp, &resp->half.tx, syndrome, psn) == -ENOMEM) {
		rxe_half_pause(&resp->half);
		return;
	}

	if (syndrome == RXE_NAK_SEQUENCE) {
		rxe_count(dev, RXE_OUT_OF_SEQ_REQUEST, 1);
		resp->peer_resending = resp->half.held.count;
	} else if (resp->nak_due) {
		rxe_count(dev, RXE_SEND_RNR_ERR, 1);
	}
	resp->nak_due = 0;
	resp->ack_lag = 0;
	resp->ack_due = false;
	resp->ack_urgent = false;
	rxe_ack_settled(resp);
}

/* Responses leave in PSN order, so an ACK or NAK waits for the replies before it. */
void rxe_reliable_answer(struct rxe_responder *resp)
{
	if (unlikely(resp->half.held.count) && resp->gap_asked_for)
		report_gap(resp);
	resp->gap_asked_for = false;

	if (rxe_replies_pending(resp) && !rxe_replies_send(resp))
		return;

	if (unlikely(resp->failure))
		report_failure(resp);
	else if (resp->nak_due || rxe_ack_overdue(resp))
		acknowledge(resp);
	else if (resp->ack_due && (resp->ack_urgent || !rxe_ack_defer(resp)))
		acknowledge(resp);
	else
		resp->ack_due = false;
}
