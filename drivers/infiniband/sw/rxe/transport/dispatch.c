// SPDX-License-Identifier: GPL-2.0-only
/*
 * Handing received packets to QPs. Consecutive packets for the same half of the
 * same QP are one visit: one lookup, one address check, one lock, one answer.
 */
#include <net/ipv6.h>

#include "transport/multicast.h"

#define PKEY_FULL_MEMBER	BIT(15)

static bool is_for_qp(const struct rxe_packet *pkt, const struct rxe_qp *qp)
{
	if (pkt->opcode == RXE_OPCODE_CNP)
		return qp->type == IB_QPT_RC;
	return (pkt->opcode & RXE_OPCODE_SERVICE) == qp->service;
}

static bool is_from_peer(const struct rxe_rx *rx, const struct rxe_path *path)
{
	return ipv6_addr_equal(&rx->saddr, &path->daddr) &&
	       ipv6_addr_equal(&rx->daddr, &path->saddr) && (!rx->ndev || rx->ndev == path->ndev);
}

static bool admit(struct rxe_qp *qp, const struct rxe_packet *pkt, bool from_peer)
{
	enum rxe_counter reason;

	if (unlikely(!is_for_qp(pkt, qp)))
		reason = RXE_DROP_WRONG_SERVICE;
	else if (unlikely(pkt->traits & RXE_IS_RESPONSE ? !rxe_qp_sends(qp) : !rxe_qp_receives(qp)))
		reason = RXE_DROP_WRONG_STATE;
	else if (unlikely(!from_peer))
		reason = RXE_DROP_WRONG_ADDRESS;
	else if (unlikely((pkt->pkey | PKEY_FULL_MEMBER) != RXE_DEFAULT_PKEY))
		reason = RXE_DROP_BAD_PKEY;
	else
		return true;

	rxe_drop(qp->id.dev, reason, pkt->qpn, pkt->psn);
	return false;
}

static bool same_visit(const struct rxe_packet *pkt, const struct rxe_qp *qp, u16 response)
{
	return pkt->qpn == qp->id.num && (pkt->traits & RXE_IS_RESPONSE) == response;
}

static void answer_marks(struct rxe_qp *qp, struct rxe_half *half, u32 marked, u16 pkey)
{
	rxe_count(qp->id.dev, RXE_ECN_MARKED_PKTS, marked);
	if (!rxe_qp_is_datagram(qp) && rxe_qp_receives(qp))
		rxe_half_send_cnp(half, qp->attr.dest_qp_num, pkey);
}

/* These start with @pkt, and return whether it has become the first packet of another visit. */
static bool visit_sender(struct rxe_qp *qp, struct rxe_rx *rx, struct rxe_packet *pkt)
{
	struct rxe_sender *sender = &qp->sender;
	u32 admitted = 0, marked = 0;
	bool from_peer, more;
	u16 pkey = pkt->pkey;

	guard(spinlock)(&sender->half.lock);
	from_peer = is_from_peer(rx, &sender->half.flow.path);
	do {
		if (admit(qp, pkt, from_peer)) {
			u32 packets = 1;

			rxe_completer_receive(sender, pkt);
			if (pkt->opcode == IB_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE)
				packets += rxe_completer_stream(sender, rx, pkt);
			admitted += packets;
			if (unlikely(rx->congested) && pkt->opcode != RXE_OPCODE_CNP)
				marked += packets;
		}
		more = rxe_rx_next(rx, pkt);
	} while (more && same_visit(pkt, qp, RXE_IS_RESPONSE));

	if (unlikely(marked)) {
		answer_marks(qp, &sender->half, marked, pkey);
		/* It is our window that paces read responses. */
		rxe_congestion_marked(&sender->congestion, sender->next_psn);
	}
	if (admitted) {
		sender->cpu = smp_processor_id();
		rxe_completer_finish(sender);
	}
	return more;
}

static void receive_request(struct rxe_qp *qp, const struct rxe_rx *rx,
			    const struct rxe_packet *pkt)
{
	struct rxe_responder *resp = &qp->responder;

	if (unlikely(!resp->established)) {
		resp->established = true;
		if (rxe_qp_state(qp) == IB_QPS_RTR && !rxe_qp_is_datagram(qp))
			rxe_qp_raise(qp, IB_EVENT_COMM_EST);
	}

	if (qp->type == IB_QPT_RC)
		rxe_reliable_receive(resp, pkt);
	else
		rxe_unreliable_receive(resp, pkt, rx);
}

static bool visit_responder(struct rxe_qp *qp, struct rxe_rx *rx, struct rxe_packet *pkt)
{
	struct rxe_responder *resp = &qp->responder;
	bool from_peer, more;
	u16 pkey = pkt->pkey;
	u32 admitted = 0;

	guard(spinlock)(&resp->half.lock);
	from_peer = rxe_qp_is_datagram(qp) || is_from_peer(rx, &resp->half.flow.path);
	rxe_responder_begin(resp);
	do {
		if (admit(qp, pkt, from_peer)) {
			admitted++;
			receive_request(qp, rx, pkt);
			if (!(pkt->traits & (RXE_IS_FIRST | RXE_IS_LAST)))
				admitted += rxe_execute_stream(resp, rx, pkt);
		}
		more = rxe_rx_next(rx, pkt);
	} while (more && same_visit(pkt, qp, 0));

	if (admitted)
		rxe_responder_finish(resp);
	if (unlikely(rx->congested) && admitted)
		answer_marks(qp, &resp->half, admitted, pkey);
	return more;
}

static void deliver_to_group(struct rxe_rx *rx, const struct rxe_packet *pkt)
{
	struct rxe_group *group = rxe_group_find(rx->dev, &rx->daddr);
	int i;

	if (!group || pkt->qpn != IB_MULTICAST_QPN || pkt->traits & RXE_IS_RESPONSE) {
		rxe_drop(rx->dev, RXE_DROP_NO_QP, pkt->qpn, pkt->psn);
		return;
	}

	for (i = 0; i < RXE_MAX_MCAST_QPS; i++) {
		struct rxe_qp *qp = rcu_dereference(group->members[i]);

		if (!qp)
			continue;

		spin_lock(&qp->responder.half.lock);
		if (admit(qp, pkt, true)) {
			rxe_responder_begin(&qp->responder);
			receive_request(qp, rx, pkt);
			rxe_responder_finish(&qp->responder);
		}
		spin_unlock(&qp->responder.half.lock);
	}
}

void rxe_receive_run(struct rxe_rx *rx)
{
	struct rxe_packet pkt = {};
	bool more = rxe_rx_next(rx, &pkt);

	while (more) {
		struct rxe_qp *qp = rx->multicast ? NULL : rxe_pool_find(&rx->dev->qps, pkt.qpn);

		if (qp && pkt.traits & RXE_IS_RESPONSE) {
			more = visit_sender(qp, rx, &pkt);
		} else if (qp) {
			more = visit_responder(qp, rx, &pkt);
		} else {
			if (rx->multicast)
				deliver_to_group(rx, &pkt);
			else
				rxe_drop(rx->dev, RXE_DROP_NO_QP, pkt.qpn, pkt.psn);
			more = rxe_rx_next(rx, &pkt);
		}
	}
}
