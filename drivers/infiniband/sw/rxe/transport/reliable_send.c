// SPDX-License-Identifier: GPL-2.0-only
/* The RC requester's operations, which fetch, send and complete the WQEs of a QP. */
#include <linux/moduleparam.h>

#include "memory/payload.h"
#include "transport/rc/quirks.h"
#include "transport/reliable.h"
#include "transport/send_queue.h"
#include "transport/strict.h"

#include <trace/events/rxe.h>

/* Mainline takes this count to mean for ever, and programs rely on that. */
#define RETRY_CNT_WITH_GRACE	7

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
		 "Seconds that retry_cnt 7 keeps retrying; 0: the exact count, -1: for ever");

static struct rxe_qp *requester_qp(struct rxe_requester *req)
{
	return container_of(req, struct rxe_qp, sender.rc);
}

static struct rxe_request *rc_fetch_wqe(struct rxe_requester *req, u32 psn)
{
	struct rxe_wqe *wqe = rxe_sq_fetch(requester_qp(req), psn);

	return wqe ? &wqe->request : NULL;
}

static u32 rc_reads_posted(struct rxe_requester *req)
{
	return rxe_sq_reads_posted(requester_qp(req), 2 * RXE_MAX_READ_PARTS);
}

static bool rc_run_local_wqe(struct rxe_requester *req, struct rxe_request *request)
{
	return rxe_sq_run_local(requester_qp(req), to_rxe_wqe(request));
}

/*
 * Mainline drops a FLUSH that has the standard ICRC, so it also gets a copy with the ICRC that it
 * expects. A peer that has never answered may be mainline, and gets that copy on retransmission.
 */
static bool needs_mainline_flush(const struct rxe_qp *qp, const struct rxe_segment *segment)
{
	return to_rxe_wqe(segment->request)->opcode == IB_WR_FLUSH &&
	       (qp->sender.answered ? qp->sender.rc.quirks & RXE_QUIRK_FLUSH_ICRC :
				      segment->retransmission);
}

static u32 rc_transmit_segment(struct rxe_requester *req, const struct rxe_segment *segment)
{
	enum rxe_tx_flags flags = RXE_TX_RELIABLE | (segment->begins_repair ? RXE_TX_PLAIN : 0);
	struct rxe_qp *qp = requester_qp(req);

	if (unlikely(rxe_path_is_long(req)))
		flags |= RXE_TX_BURSTY;
	if (unlikely(needs_mainline_flush(qp, segment)) &&
	    !rxe_sq_send(qp, segment, flags | RXE_TX_SUM_TWICE))
		return 0;
	return rxe_sq_send(qp, segment, flags);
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
	return rxe_record_cause(&qp->sender.half.cursor.who,
				len && pkt->len ? RXE_CAUSE_MTU_MISMATCH : RXE_CAUSE_BAD_PACKET,
				false, "%s with %u bytes is no answer to %s, which wants %u",
				rxe_opcodes[pkt->opcode].name, pkt->len, rxe_wr_name(wqe->opcode),
				len);
}

static void rc_place_responses(struct rxe_requester *req, struct rxe_request *request,
			       struct rxe_packet *pkt, u32 limit)
{
	struct rxe_qp *qp = requester_qp(req);
	struct rxe_cursor *cursor = &qp->sender.half.cursor;
	struct rxe_wqe *wqe = to_rxe_wqe(request);
	u32 end = pkt->psn + min(pkt->count, limit);
	int err = 0;

	while (pkt->psn != end && !err) {
		u32 offset = (pkt->psn - request->first_psn) << qp->mtu_shift;
		u32 count = min(end - pkt->psn, (wqe->length - offset) >> qp->mtu_shift) ?: 1;

		if (unlikely(!response_fits(qp, wqe, pkt, offset))) {
			rxe_wqe_fail(wqe, IB_WC_BAD_RESP_ERR);
			return;
		}
		/* Within a run and a WQE, the cursor is already at the right offset. */
		if (!cursor->region)
			rxe_cursor_seek(cursor, qp->pd, wqe->sge, wqe->num_sge, offset,
					IB_ACCESS_LOCAL_WRITE);
		if (unlikely(is_atomic(wqe))) {
			err = rxe_cursor_write(cursor, (u8 *)&pkt->operand, sizeof(pkt->operand));
			count = !err;
		} else {
			count = rxe_payload_write(cursor, pkt, count, &err);
		}
		rxe_packet_skip(pkt, count);
	}
	if (likely(!err))
		return;
	rxe_cursor_release(cursor);
	if (err != -EAGAIN)
		rxe_wqe_fail(wqe, IB_WC_LOC_PROT_ERR);
}

static bool rc_complete_wqe(struct rxe_requester *req, struct rxe_request *request)
{
	struct rxe_qp *qp = requester_qp(req);

	if (rxe_qp_sends(qp))
		rxe_sq_complete(qp, IB_WC_SUCCESS);
	return rxe_qp_sends(qp);
}

/* Records the cause that the packets show. The diagnostics may replace it with a better one. */
static void record_peer_failure(struct rxe_qp *qp, enum rxe_requester_error error, u32 opcode)
{
	struct rxe_reason *reason = rxe_reason_of(&qp->sender.half.debug);

	if (error == RXE_RETRY_EXCEEDED)
		rxe_reason_set(reason, RXE_CAUSE_NO_ANSWER, "the peer does not answer");
	else if (error == RXE_RNR_RETRY_EXCEEDED)
		rxe_reason_set(reason, RXE_CAUSE_NO_RECEIVE, "the peer has no receive posted");
	else
		rxe_reason_set(reason, RXE_CAUSE_PEER_REFUSED, "the peer refused a request");
	rxe_notify(explain, qp, error, opcode);
}

static void rc_fail_wqe(struct rxe_requester *req, struct rxe_request *request,
			enum rxe_requester_error error)
{
	static const enum ib_wc_status statuses[] = {
		[RXE_RETRY_EXCEEDED] = IB_WC_RETRY_EXC_ERR,
		[RXE_RNR_RETRY_EXCEEDED] = IB_WC_RNR_RETRY_EXC_ERR,
		[RXE_REMOTE_INVALID_REQUEST] = IB_WC_REM_INV_REQ_ERR,
		[RXE_REMOTE_ACCESS_ERROR] = IB_WC_REM_ACCESS_ERR,
		[RXE_REMOTE_OPERATION_ERROR] = IB_WC_REM_OP_ERR,
	};
	u32 psn = rxe_requester_status(req).unacked_psn & RXE_PSN_MASK;
	struct rxe_wqe *wqe = to_rxe_wqe(request);
	struct rxe_qp *qp = requester_qp(req);

	if (error == RXE_RETRY_EXCEEDED) {
		rxe_count(qp->id.dev, RXE_RETRY_EXCEEDED_ERR, 1);
		rxe_dbg(&qp->id, "no progress at PSN %u to %pI6c qp#%u; retry_cnt is %u", psn,
			&qp->sender.half.tx.path.daddr, qp->attr.dest_qp_num,
			qp->attr.retry_cnt);
	} else if (error == RXE_RNR_RETRY_EXCEEDED) {
		rxe_count(qp->id.dev, RXE_RETRY_RNR_EXCEEDED_ERR, 1);
		rxe_dbg(&qp->id, "the peer has no receive posted; rnr_retry is %u",
			qp->attr.rnr_retry);
	} else if (error != RXE_REQUEST_FAILED) {
		rxe_dbg(&qp->id, "the peer refused PSN %u of a %s with NAK %#x", psn,
			rxe_wr_name(wqe->opcode),
			RXE_NAK_INVALID_REQUEST + error - RXE_REMOTE_INVALID_REQUEST);
	}
	if (error != RXE_REQUEST_FAILED && rxe_qp_state(qp) != IB_QPS_ERR)
		record_peer_failure(qp, error, wqe->opcode);
	if (rxe_qp_fail(qp, &qp->sender.half))
		rxe_sq_blame(qp, wqe, statuses[error] ?: wqe->status);
}

/* Only a peer on the same device can be known to have stopped for good. */
static bool peer_is_gone(struct rxe_qp *qp)
{
	const struct rxe_qp *peer;

	if (!qp->sender.half.tx.local.target)
		return false;
	guard(rcu)();
	peer = rxe_pool_find(&qp->id.dev->qps, qp->attr.dest_qp_num);
	return !peer || rxe_qp_state(peer) == IB_QPS_ERR;
}

static bool rc_in_grace(struct rxe_requester *req, u64 silent_ns)
{
	struct rxe_qp *qp = requester_qp(req);
	int seconds = READ_ONCE(retry_grace);

	return !rxe_is_strict(qp) && qp->attr.retry_cnt == RETRY_CNT_WITH_GRACE &&
	       !peer_is_gone(qp) &&
	       (seconds < 0 || silent_ns < (u64)seconds * NSEC_PER_SEC);
}

static void rc_requests_delivered(struct rxe_requester *req, u32 count)
{
	rxe_tx_delivered(&requester_qp(req)->sender.half.tx, count);
}

static void rc_repairing(struct rxe_requester *req, u32 psn, u32 count, const char *reason)
{
	struct rxe_qp *qp = requester_qp(req);

	rxe_count(qp->id.dev, RXE_COMPLETER_RETRY_ERR, 1);
	trace_retransmit(&qp->id, psn, count, rxe_requester_status(req).window, reason);
}

static void rc_requests_lost(struct rxe_requester *req, u32 psn)
{
	rxe_tx_lost(&requester_qp(req)->sender.half.tx, psn);
}

static void rc_count_at_requester(struct rxe_requester *req, enum rxe_counter counter, u32 psn,
				  u32 packets)
{
	struct rxe_qp *qp = requester_qp(req);

	rxe_count_packets(qp->id.dev, counter, qp->id.num, psn, packets);
	rxe_notify(count, qp, &qp->sender.half, counter, psn, packets);
}

void rxe_rc_start_sending(struct rxe_qp *qp, u32 psn)
{
	static const struct rxe_requester_ops ops = {
		.fetch = rc_fetch_wqe,
		.reads_posted = rc_reads_posted,
		.run_local = rc_run_local_wqe,
		.transmit = rc_transmit_segment,
		.place = rc_place_responses,
		.complete = rc_complete_wqe,
		.fail = rc_fail_wqe,
		.in_grace = rc_in_grace,
		.delivered = rc_requests_delivered,
		.lost = rc_requests_lost,
		.repairing = rc_repairing,
		.count = rc_count_at_requester,
	};
	struct rxe_sender *sender = &qp->sender;

	sender->answered = false;
	rxe_requester_init(&sender->rc, &ops, &sender->wqes, &sender->half.held.queue, psn);
}

void rxe_rc_receive_response(struct rxe_qp *qp, struct rxe_packet *pkt, const struct rxe_rx *rx)
{
	struct rxe_sender *sender = &qp->sender;

	/* An ACK gets its mark from the requests in whose batch it rides. */
	if (unlikely(pkt->opcode == RXE_OPCODE_CNP ||
		     (rxe_rx_is_marked(rx) && pkt->opcode != IB_OPCODE_RC_ACKNOWLEDGE)))
		rxe_requester_marked(&sender->rc, sender->half.now);
	if (unlikely(pkt->opcode == RXE_OPCODE_CNP)) {
		rxe_count(qp->id.dev, RXE_RCVD_CNPS, 1);
		return;
	}
	sender->answered = true;
	rxe_requester_receive(&sender->rc, pkt, sender->half.now);
}

/* Fails a waiting WQE whose key was revoked, since it may never be sent again and notice. */
static void fail_wqe_without_key(struct rxe_qp *qp)
{
	struct rxe_requester_status status = rxe_requester_status(&qp->sender.rc);
	struct rxe_wqe *wqe;

	list_for_each_entry(wqe, &qp->sender.wqes, request.node) {
		if (wqe->status || wqe->bad_key)
			continue;
		/* A WQE sent without AckReq may have arrived, so its key can be revoked. */
		if (rxe_psn_within(wqe->request.end_psn - 1, status.asked_psn, status.next_psn) ||
		    !rxe_sges_lost_key(&qp->sender.half, wqe->sge, wqe->num_sge))
			continue;
		if (rxe_qp_fail(qp, &qp->sender.half))
			rxe_sq_blame(qp, wqe, IB_WC_LOC_PROT_ERR);
		return;
	}
}

u64 rxe_rc_run_sender(struct rxe_qp *qp)
{
	struct rxe_sender *sender = &qp->sender;
	u64 deadline;

	rxe_requester_configure(&sender->rc, (struct rxe_requester_attr){
		qp->attr.timeout, qp->attr.retry_cnt, qp->attr.rnr_retry, qp->attr.max_rd_atomic
	});
	deadline = rxe_requester_run(&sender->rc, sender->half.now);
	rxe_half_wake_at(&sender->half, deadline);
	if (sender->num_wqes && unlikely(rxe_half_keys_are_due(&sender->half)) &&
	    rxe_qp_sends(qp)) {
		rxe_notify(watch, qp, &sender->half);
		fail_wqe_without_key(qp);
	}
	return deadline;
}
