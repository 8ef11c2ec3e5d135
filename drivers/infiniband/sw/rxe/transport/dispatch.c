// SPDX-License-Identifier: GPL-2.0-only
/*
 * Hands received packets to QPs. Consecutive ranges for the same half of the same QP are handled in
 * one run, with one lookup, one address check, one lock and one ACK.
 */
#include "transport/dispatch.h"
#include "transport/multicast.h"
#include "transport/run.h"

#include <trace/events/rxe.h>

#define PKEY_FULL_MEMBER	BIT(15)
#define CNP_INTERVAL_NS		(50 * NSEC_PER_USEC)

static void trace_range(const struct rxe_rx *rx, const struct rxe_packet *pkt)
{
	u32 i;

	for (i = 0; trace_packet_rx_enabled() && i < pkt->count; i++)
		trace_packet_rx(rx->dev, rxe_opcodes[pkt->opcode].name, pkt->qpn, pkt->psn + i,
				pkt->len);
}

static bool next_range(struct rxe_rx *rx, struct rxe_packet *pkt)
{
	if (!rx->next || !rx->next(rx, pkt))
		return false;
	trace_range(rx, pkt);
	return true;
}

static bool is_for_qp(const struct rxe_packet *pkt, const struct rxe_qp *qp)
{
	if (pkt->opcode == RXE_OPCODE_CNP)
		return qp->service->receive_response;
	return (pkt->opcode & RXE_OPCODE_SERVICE) == qp->service->opcode_bits;
}

static bool is_from_peer(const struct rxe_rx *rx, const struct rxe_path *path)
{
	return ipv6_addr_equal(&rx->path.saddr, &path->daddr) &&
	       ipv6_addr_equal(&rx->path.daddr, &path->saddr) &&
	       (!rx->path.ndev || rx->path.ndev == path->ndev);
}

static bool admit_range(struct rxe_qp *qp, const struct rxe_packet *pkt, const struct rxe_rx *rx,
			bool from_peer)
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

	if (pkt->traits & RXE_IS_RESPONSE)
		rxe_drop(qp->id.dev, reason, pkt);
	else
		rxe_qp_drop(qp, reason, pkt, rx);
	return false;
}

/* Counts packets that carry an ECN congestion mark, and sends their sender a rate-limited CNP. */
static void answer_mark(struct rxe_qp *qp, struct rxe_half *half, const struct rxe_packet *pkt)
{
	struct rxe_packet cnp = {
		.opcode = RXE_OPCODE_CNP,
		.pkey = pkt->pkey,
		.qpn = qp->attr.dest_qp_num,
	};

	rxe_count(qp->id.dev, RXE_ECN_MARKED_PKTS, pkt->count);
	if (rxe_qp_is_datagram(qp) || half->now < half->next_cnp_at)
		return;
	half->next_cnp_at = half->now + CNP_INTERVAL_NS;
	if (rxe_half_send_control(half, &cnp, 0))
		rxe_count(qp->id.dev, RXE_SENT_CNPS, 1);
}

static __always_inline void receive_range(struct rxe_qp *qp, struct rxe_half *half,
					  const struct rxe_rx *rx, struct rxe_packet *pkt)
{
	if (unlikely(rxe_rx_is_marked(rx)) && pkt->opcode != RXE_OPCODE_CNP)
		answer_mark(qp, half, pkt);
	if (pkt->traits & RXE_IS_RESPONSE) {
		qp->service->receive_response(qp, pkt, rx);
		return;
	}

	if (unlikely(!qp->receiver.established)) {
		qp->receiver.established = true;
		if (rxe_qp_state(qp) == IB_QPS_RTR && !rxe_qp_is_datagram(qp))
			rxe_qp_raise(qp, IB_EVENT_COMM_EST);
	}
	qp->service->receive_request(qp, pkt, rx);
}

/* Receives a range packet by packet, because an injected fault may drop any one of them. */
static __cold void receive_singly(struct rxe_qp *qp, struct rxe_half *half, const struct rxe_rx *rx,
				  struct rxe_packet *pkt)
{
	for (; pkt->count && rxe_qp_state(qp) != IB_QPS_ERR; rxe_packet_skip(pkt, 1)) {
		struct rxe_packet single = *pkt;

		single.count = 1;
		if (!rxe_impair_drops_incoming(&half->tx, &single))
			receive_range(qp, half, rx, &single);
		if (pkt->source && pkt->source->failure)
			return;
	}
}

static struct rxe_half *half_for(struct rxe_qp *qp, const struct rxe_packet *pkt)
{
	return pkt->traits & RXE_IS_RESPONSE ? &qp->sender.half : &qp->receiver.half;
}

/*
 * Delivers @pkt, and the following ranges for the same half, to the locked @half. Returns true if a
 * range for another half or QP follows; @pkt then describes that range.
 */
static bool deliver_to_half(struct rxe_qp *qp, struct rxe_half *half, struct rxe_rx *rx,
			    struct rxe_packet *pkt)
{
	bool from_peer = rxe_qp_is_datagram(qp) || is_from_peer(rx, &half->tx.path);
	bool more, running = false;

	half->nested = rx->direct;
	do {
		if (admit_range(qp, pkt, rx, from_peer)) {
			if (!running)
				rxe_half_begin(half);
			running = true;
			if (rxe_faults_on() && rxe_impair_attach(&half->tx))
				receive_singly(qp, half, rx, pkt);
			else
				receive_range(qp, half, rx, pkt);
		}
		more = !rx->multicast && next_range(rx, pkt);
	} while (more && pkt->qpn == qp->id.num && half_for(qp, pkt) == half);

	if (running && half == &qp->sender.half)
		rxe_sender_finish(qp);
	else if (running)
		rxe_receiver_finish(qp);
	half->nested = false;
	return more;
}

static void deliver_to_group(struct rxe_rx *rx, const struct rxe_packet *pkt)
{
	struct rxe_member *member = rxe_group_next(rx->dev, &rx->path.daddr, NULL);

	if (!member || pkt->qpn != IB_MULTICAST_QPN || pkt->traits & RXE_IS_RESPONSE) {
		rxe_drop(rx->dev, RXE_DROP_NO_QP, pkt);
		return;
	}

	for (; member; member = rxe_group_next(rx->dev, &member->addr, member)) {
		struct rxe_packet copy = *pkt;
		struct rxe_half *half = &member->qp->receiver.half;

		guard(spinlock)(&half->lock);
		deliver_to_half(member->qp, half, rx, &copy);
	}
}

/**
 * rxe_receive() - deliver packets to their QPs; the receive callback of every device
 * @rx: the delivery, whose @next gives the ranges after the first
 * @pkt: the first range. It is overwritten with each following one.
 *
 * Context: Bottom halves are disabled.
 * Return: false if a direct delivery found the requester's lock taken. The link must then queue the
 *	packets.
 */
bool rxe_receive(struct rxe_rx *rx, struct rxe_packet *pkt)
{
	bool more = true;

	guard(rcu)();
	trace_range(rx, pkt);
	while (more) {
		struct rxe_qp *qp = rx->multicast ? NULL : rxe_pool_find(&rx->dev->qps, pkt->qpn);
		struct rxe_half *half;

		if (unlikely(!qp)) {
			if (rx->multicast)
				deliver_to_group(rx, pkt);
			else
				rxe_drop(rx->dev, RXE_DROP_NO_QP, pkt);
			more = next_range(rx, pkt);
			continue;
		}

		half = half_for(qp, pkt);
		/*
		 * The sender of a direct response holds a receive half's lock, which
		 * nests inside.
		 */
		if (!rx->direct || half == &qp->receiver.half)
			spin_lock(&half->lock);
		else if (!spin_trylock(&half->lock))
			return false;
		more = deliver_to_half(qp, half, rx, pkt);
		spin_unlock(&half->lock);
	}
	return true;
}
