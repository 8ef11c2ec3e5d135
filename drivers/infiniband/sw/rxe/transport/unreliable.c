// SPDX-License-Identifier: GPL-2.0-only
/* Receiving on UC and UD QPs, which answer nothing. A dropped message leaves its receive. */
#include "log.h"
#include "net/address.h"
#include "transport/qp.h"

static enum rxe_verdict receive_connected(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	u32 psn = rxe_psn_widen(pkt->psn, resp->expected_psn);

	if (pkt->traits & RXE_IS_FIRST) {
		rxe_cursor_release(&resp->half.cursor);
		resp->message = 0;
		resp->expected_psn = psn;
	} else if (psn != resp->expected_psn || !resp->message) {
		rxe_drop(responder_qp(resp)->id.dev, RXE_DROP_OUT_OF_SEQUENCE, pkt->qpn, pkt->psn);
		resp->message = 0;
		return RXE_EXECUTED;
	}
	return rxe_execute(resp, pkt);
}

static void complete_datagram(struct rxe_responder *resp, const struct rxe_packet *pkt,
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
	rxe_responder_complete(resp, &wc, pkt->solicited);
}

static enum rxe_verdict receive_datagram(struct rxe_responder *resp, const struct rxe_packet *pkt,
					 const struct rxe_origin *origin)
{
	struct rxe_cursor *cursor = &resp->half.cursor;
	struct rxe_receive *receive = &resp->receive;
	enum rxe_verdict verdict = rxe_take_receive(resp);
	int err;

	if (verdict)
		return verdict;
	if (sizeof(origin->header) + pkt->len > receive->length)
		return RXE_TOO_LONG;

	rxe_cursor_seek(cursor, resp->rq->pd, receive->sge, receive->num_sge, 0,
			IB_ACCESS_LOCAL_WRITE);
	err = rxe_cursor_write(cursor, (const u8 *)&origin->header, sizeof(origin->header)) ?:
	      rxe_cursor_write(cursor, pkt->payload, pkt->len);
	rxe_cursor_release(cursor);
	if (err)
		return err == -EAGAIN ? RXE_STALLED : RXE_BAD_RECEIVE_KEY;

	complete_datagram(resp, pkt, origin);
	return RXE_EXECUTED;
}

/* Returns false if the packet has to wait for a page. */
static bool receive(struct rxe_responder *resp, const struct rxe_packet *pkt,
		    const struct rxe_origin *origin)
{
	struct rxe_qp *qp = responder_qp(resp);
	enum rxe_verdict verdict;

	verdict = qp->type == IB_QPT_UC ? receive_connected(resp, pkt) :
					  receive_datagram(resp, pkt, origin);
	switch (verdict) {
	case RXE_EXECUTED:
		return true;
	case RXE_STALLED:
		return false;
	case RXE_NOT_READY:
		rxe_drop(qp->id.dev, RXE_DROP_NO_RECEIVE, pkt->qpn, pkt->psn);
		break;
	case RXE_TOO_LONG:
		rxe_drop(qp->id.dev, RXE_DROP_TOO_LONG, pkt->qpn, pkt->psn);
		break;
	case RXE_INVALID_REQUEST:
	case RXE_ACCESS_DENIED:
		rxe_drop(qp->id.dev, RXE_DROP_BAD_REQUEST, pkt->qpn, pkt->psn);
		break;
	default:
		/* The fault is the receive's, and would meet every later message too. */
		rxe_responder_fail(resp, verdict);
	}
	resp->message = 0;
	return true;
}

void rxe_unreliable_receive(struct rxe_responder *resp, const struct rxe_packet *pkt,
			    const struct rxe_rx *rx)
{
	struct rxe_qp *qp = responder_qp(resp);
	struct rxe_held_packet *held;
	struct rxe_origin origin = {};

	if (rxe_qp_is_datagram(qp)) {
		if (pkt->qkey != rxe_qp_qkey(qp)) {
			rxe_drop(qp->id.dev, RXE_DROP_BAD_QKEY, pkt->qpn, pkt->psn);
			return;
		}
		rxe_rx_origin(rx, &origin);
	}
	if (!resp->stalled && receive(resp, pkt, &origin))
		return;

	resp->stalled = true;
	held = rxe_held_add(&resp->half.held, qp->id.dev, pkt, resp->arrivals++);
	if (held)
		held->origin = origin;
}

void rxe_unreliable_resume(struct rxe_responder *resp)
{
	struct rxe_held *held = &resp->half.held;
	struct rxe_qp *qp = responder_qp(resp);

	while (held->count && rxe_qp_receives(qp)) {
		struct rxe_held_packet *first = rxe_held_first(held);

		if (!receive(resp, &first->pkt, &first->origin))
			return;
		rxe_held_remove(held, qp->id.dev, first);
	}
	resp->stalled = false;
}
