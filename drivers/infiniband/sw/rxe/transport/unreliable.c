// SPDX-License-Identifier: GPL-2.0-only
/*
 * The UC and UD services. Nothing is acknowledged, so a send completes as soon as its packets have
 * left. If an incoming message is dropped, its receive WQE is used for the next one.
 */
#include "memory/payload.h"
#include "transport/execute.h"
#include "transport/recv_queue.h"
#include "transport/send_queue.h"
#include "transport/strict.h"
#include "transport/unreliable.h"

/* This and the *_send_wqe() functions return false if the WQE is not finished yet. */
static bool send_rest(struct rxe_qp *qp, struct rxe_wqe *wqe, enum rxe_tx_flags flags)
{
	u32 psn = qp->sender.next_psn;
	struct rxe_segment rest = { &wqe->request, psn, wqe->request.end_psn - psn };

	qp->sender.next_psn += rxe_sq_send(qp, &rest, RXE_TX_BURSTY | flags);
	return qp->sender.next_psn == wqe->request.end_psn;
}

static bool uc_send_wqe(struct rxe_qp *qp, struct rxe_wqe *wqe)
{
	return wqe->kind->local ? rxe_sq_run_local(qp, wqe) : send_rest(qp, wqe, 0);
}

/* A datagram above the MTU completes successfully but is not sent. In strict mode it fails. */
static bool skip_long_datagram(struct rxe_qp *qp, struct rxe_wqe *wqe)
{
	u32 mtu = READ_ONCE(qp->id.dev->active_mtu);

	qp->sender.half.budget--;
	WRITE_ONCE(qp->sender.watch.last_qpn, 0);
	if (rxe_is_strict(qp))
		wqe->status = IB_WC_LOC_LEN_ERR;
	return rxe_record_cause(&qp->sender.half.cursor.who, RXE_CAUSE_MTU_TOO_LARGE, true,
				"a datagram of %u bytes is above the MTU of %u, and was not sent",
				wqe->length, mtu);
}

static bool ud_send_wqe(struct rxe_qp *qp, struct rxe_wqe *wqe)
{
	struct rxe_half *half = &qp->sender.half;

	if (unlikely(wqe->length > READ_ONCE(qp->id.dev->active_mtu)))
		return skip_long_datagram(qp, wqe);

	WRITE_ONCE(qp->sender.watch.last_qpn, wqe->ud.qpn);
	if (qp->type == IB_QPT_GSI && !(wqe->flags & IB_SEND_INLINE))
		rxe_notify(mad, qp->id.dev, wqe->sge, wqe->num_sge, &wqe->ud.path.daddr);
	if (!rxe_path_equal(&half->tx.path, &wqe->ud.path))
		rxe_tx_aim(&half->tx, &wqe->ud.path, RXE_GSI_QPN);
	return send_rest(qp, wqe, RXE_TX_DATAGRAM);
}

static u64 send_wqes(struct rxe_qp *qp, bool (*send)(struct rxe_qp *qp, struct rxe_wqe *wqe))
{
	while (rxe_qp_sends(qp)) {
		struct rxe_wqe *wqe = qp->sender.num_wqes ? rxe_sq_oldest(qp) :
							    rxe_sq_fetch(qp, qp->sender.next_psn);

		if (!wqe || (!wqe->status && !send(qp, wqe) && !wqe->status))
			break;
		/* Never move QP1 to an error state: all connection setup depends on it. */
		if (!wqe->status || qp->type == IB_QPT_GSI)
			rxe_sq_complete(qp, wqe->status);
		else if (rxe_qp_fail_sends(qp))
			rxe_sq_blame(qp, wqe, wqe->status);
	}
	return RXE_NEVER;
}

static u64 uc_run_sender(struct rxe_qp *qp)
{
	return send_wqes(qp, uc_send_wqe);
}

static u64 ud_run_sender(struct rxe_qp *qp)
{
	return send_wqes(qp, ud_send_wqe);
}

static enum rxe_verdict uc_execute(struct rxe_qp *qp, struct rxe_packet *pkt,
				   const struct rxe_origin *origin)
{
	struct rxe_receiver *recv = &qp->receiver;
	enum rxe_verdict verdict;

	pkt->psn = rxe_psn_widen(pkt->psn, recv->expected_psn);
	if (pkt->traits & RXE_IS_FIRST) {
		rxe_cursor_release(&recv->half.cursor);
		recv->message = 0;
	} else if (pkt->psn != recv->expected_psn || !recv->message) {
		rxe_drop(qp->id.dev, RXE_DROP_OUT_OF_SEQUENCE, pkt);
		recv->message = 0;
		return RXE_DONE;
	}
	verdict = rxe_execute(qp, pkt, NULL);
	recv->expected_psn = pkt->psn;
	return verdict;
}

static void complete_datagram(struct rxe_qp *qp, const struct rxe_packet *pkt,
			      const struct rxe_origin *origin)
{
	struct ib_wc wc = {
		.opcode = IB_WC_RECV,
		.byte_len = sizeof(origin->header) + pkt->len,
		.src_qp = pkt->src_qpn,
		.wc_flags = IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE,
		.network_hdr_type = origin->ipv4 ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6,
	};

	if (pkt->traits & RXE_HAS_IMM) {
		wc.wc_flags |= IB_WC_WITH_IMM;
		wc.ex.imm_data = pkt->imm;
	}
	if (origin->vlan != RXE_NO_VLAN) {
		wc.wc_flags |= IB_WC_WITH_VLAN;
		wc.vlan_id = origin->vlan;
	}
	rxe_receive_complete(qp, &wc, pkt->solicited);
}

static enum rxe_verdict ud_execute(struct rxe_qp *qp, struct rxe_packet *pkt,
				   const struct rxe_origin *origin)
{
	struct rxe_cursor *cursor = &qp->receiver.half.cursor;
	struct rxe_receive *receive = &qp->receiver.receive;
	enum rxe_verdict verdict = rxe_receive_take(qp);
	int err;

	if (verdict)
		return verdict;
	if (sizeof(origin->header) + pkt->len > receive->length)
		return rxe_record_cause(&cursor->who, RXE_CAUSE_RECEIVE_TOO_SHORT, RXE_TOO_LONG,
					"a datagram of %u bytes plus the 40-byte GRH exceeds the receive buffer's length of %u",
					pkt->len, receive->length);

	rxe_cursor_seek(cursor, qp->receiver.rq->pd, receive->sge, receive->num_sge, 0,
			IB_ACCESS_LOCAL_WRITE);
	err = rxe_cursor_write(cursor, (const u8 *)&origin->header, sizeof(origin->header));
	if (!err)
		err = rxe_payload_write_last(cursor, pkt);
	rxe_cursor_release(cursor);
	if (err)
		return err == -EAGAIN ? RXE_STALLED : RXE_BAD_RECEIVE_KEY;

	if (qp->type == IB_QPT_GSI && pkt->len == sizeof(struct ib_mad))
		rxe_notify(mad, qp->id.dev, receive->sge, receive->num_sge, NULL);
	rxe_traffic_add(&qp->receiver.traffic, pkt->len);
	complete_datagram(qp, pkt, origin);
	return RXE_DONE;
}

/* Returns false if the rest of @pkt must wait for a page fault. */
static bool execute_or_drop(struct rxe_qp *qp, struct rxe_packet *pkt,
			    const struct rxe_origin *origin)
{
	enum rxe_verdict verdict = pkt->traits & RXE_HAS_DETH ? ud_execute(qp, pkt, origin) :
								uc_execute(qp, pkt, origin);

	switch (verdict) {
	case RXE_DONE:
		return true;
	case RXE_STALLED:
		return false;
	case RXE_NOT_READY:
		rxe_qp_drop(qp, RXE_DROP_NO_RECEIVE, pkt, NULL);
		break;
	case RXE_TOO_LONG:
		rxe_qp_drop(qp, RXE_DROP_TOO_LONG, pkt, NULL);
		break;
	case RXE_INVALID_REQUEST:
	case RXE_ACCESS_DENIED:
		rxe_qp_drop(qp, RXE_DROP_BAD_REQUEST, pkt, NULL);
		break;
	default:
		/* The receive WQE is bad, so every later message would fail too. */
		if (qp->type == IB_QPT_GSI || rxe_qp_fail(qp, &qp->receiver.half))
			rxe_receive_report(qp, verdict);
	}
	qp->receiver.message = 0;
	return true;
}

static void execute_or_hold(struct rxe_qp *qp, struct rxe_packet *pkt,
			    const struct rxe_origin *origin)
{
	struct rxe_receiver *recv = &qp->receiver;
	struct rxe_held *held = &recv->half.held;

	if (!held->queue.count && execute_or_drop(qp, pkt, origin))
		return;
	held->origin = origin;
	recv->arrivals += pkt->count;
	rxe_ooo_add(&held->queue, pkt, recv->arrivals - pkt->count, recv->half.now);
	held->origin = NULL;
}

static void uc_receive(struct rxe_qp *qp, struct rxe_packet *pkt, const struct rxe_rx *rx)
{
	execute_or_hold(qp, pkt, NULL);
}

static void ud_receive(struct rxe_qp *qp, struct rxe_packet *pkt, const struct rxe_rx *rx)
{
	struct rxe_origin origin;

	if (pkt->qkey != rxe_qp_qkey(qp)) {
		rxe_qp_drop(qp, RXE_DROP_BAD_QKEY, pkt, rx);
		return;
	}
	rxe_rx_origin(rx, pkt, &origin);
	execute_or_hold(qp, pkt, &origin);
}

static void unreliable_resume(struct rxe_qp *qp)
{
	struct rxe_half *half = &qp->receiver.half;
	struct rxe_ooo_entry *entry;

	while ((entry = rxe_ooo_first(&half->held.queue)) && rxe_qp_receives(qp) &&
	       execute_or_drop(qp, &entry->pkt,
			       &container_of(entry, struct rxe_held_packet, entry)->origin))
		rxe_ooo_remove_first(&half->held.queue, half->now);
}

/* Drops held packets that have waited too long, because a page fault may never finish. */
static u64 unreliable_run_receiver(struct rxe_qp *qp)
{
	struct rxe_half *half = &qp->receiver.half;
	struct rxe_ooo_queue *queue = &half->held.queue;

	if (unlikely(half->now >= rxe_ooo_expires_at(queue))) {
		u32 psn = rxe_ooo_first(queue)->pkt.psn;

		rxe_count_packets(qp->id.dev, RXE_DROP_OUT_OF_SEQUENCE, qp->id.num, psn,
				  rxe_ooo_clear(queue));
	}
	return rxe_ooo_expires_at(queue);
}

static void unreliable_start_sending(struct rxe_qp *qp, u32 psn)
{
	qp->sender.next_psn = psn;
}

static void unreliable_start_receiving(struct rxe_qp *qp, u32 psn)
{
	qp->receiver.expected_psn = psn;
}

static void unreliable_query(const struct rxe_qp *qp, struct rxe_requester_status *status,
			     u32 *expected_psn)
{
	u32 psn = qp->sender.next_psn;

	*status = (struct rxe_requester_status){ psn, psn, psn };
	*expected_psn = qp->receiver.expected_psn;
}

const struct rxe_service rxe_uc_service = {
	.opcode_bits = IB_OPCODE_UC,
	.start_sending = unreliable_start_sending,
	.start_receiving = unreliable_start_receiving,
	.run_sender = uc_run_sender,
	.run_receiver = unreliable_run_receiver,
	.receive_request = uc_receive,
	.resume_receiver = unreliable_resume,
	.query = unreliable_query,
};

const struct rxe_service rxe_ud_service = {
	.opcode_bits = IB_OPCODE_UD,
	.start_sending = unreliable_start_sending,
	.start_receiving = unreliable_start_receiving,
	.run_sender = ud_run_sender,
	.run_receiver = unreliable_run_receiver,
	.receive_request = ud_receive,
	.resume_receiver = unreliable_resume,
	.query = unreliable_query,
};
