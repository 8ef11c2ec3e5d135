// SPDX-License-Identifier: GPL-2.0-only
/*
 * Explains stalls and failures. Packets carry no explanation, so this file inspects the local route
 * and, if the peer is on this host too, the peer's QP. The text for a stall is worded to follow a
 * subject such as "qp 17".
 */
#include <net/ipv6.h>

#include "diag/explain.h"
#include "diag/history.h"
#include "diag/peer.h"

static enum rxe_cause explain_rnr(const struct rxe_peer *peer, struct rxe_reason *reason)
{
	return rxe_reason_set(reason, RXE_CAUSE_NO_RECEIVE,
			      "waits for %s, which has no receive posted", peer->name);
}

/* Returns the errno that keeps @tx's packets from leaving this host, or 0 if none is known. */
static int find_obstacle(struct rxe_tx *tx)
{
	struct rxe_link_status link;

	if (atomic_read(&tx->owner->dev->forced_down))
		return -ENETDOWN;
	rxe_tx_query(tx, &link);
	return link.obstacle ?: tx->error;
}

static enum rxe_cause explain_obstacle(int error, const char *what, const struct rxe_peer *peer,
				       struct rxe_reason *reason)
{
	static const struct {
		int error;
		enum rxe_cause cause;
		const char *text;
	} obstacles[] = {
		{ -ENETDOWN, RXE_CAUSE_PORT_DOWN, "the port is down" },
		{ -ENETUNREACH, RXE_CAUSE_NO_ROUTE, "there is no route, or no source GID" },
		{ -EHOSTUNREACH, RXE_CAUSE_NO_NEIGHBOUR, "the next hop does not answer ARP or ND" },
		{ -EPERM, RXE_CAUSE_FIREWALL, "a firewall drops the packets as they leave" },
		{ -EMSGSIZE, RXE_CAUSE_MTU_TOO_LARGE, "the packets are above the route's MTU" },
		{ -ECANCELED, RXE_CAUSE_INJECTED, "an injected fault drops the packets" },
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(obstacles); i++)
		if (obstacles[i].error == error)
			return rxe_reason_set(reason, obstacles[i].cause, "%s %s: %s", what,
					      peer->name, obstacles[i].text);
	return RXE_CAUSE_NONE;
}

static enum rxe_cause explain_connection(const struct rxe_qp *qp, const struct rxe_peer *peer,
					 struct rxe_reason *reason)
{
	const struct rxe_path *theirs = &peer->qp->receiver.half.tx.path;
	const struct rxe_path *ours = &qp->sender.half.tx.path;
	const struct ib_qp_attr *attr = &peer->qp->attr;
	char from[INET6_ADDRSTRLEN], to[INET6_ADDRSTRLEN];

	if (!ipv6_addr_equal(&theirs->daddr, &ours->saddr))
		return rxe_reason_set(reason, RXE_CAUSE_ADDRESS_MISMATCH,
				      "sends from %s to %s, which is connected to %s",
				      rxe_address_text(from, &ours->saddr), peer->name,
				      rxe_address_text(to, &theirs->daddr));
	if (!ipv6_addr_equal(&theirs->saddr, &ours->daddr))
		return rxe_reason_set(reason, RXE_CAUSE_ADDRESS_MISMATCH,
				      "sends to %s, but the GID of %s is %s", peer->address,
				      peer->name, rxe_address_text(from, &theirs->saddr));
	if (qp->type != IB_QPT_RC)
		return RXE_CAUSE_NONE;
	if (attr->dest_qp_num != qp->id.num)
		return rxe_reason_set(reason, RXE_CAUSE_QPN_MISMATCH,
				      "sends to %s, which answers to qp %u: its dest_qp_num differs",
				      peer->name, attr->dest_qp_num);
	if (attr->rq_psn != qp->attr.sq_psn)
		return rxe_reason_set(reason, RXE_CAUSE_PSN_MISMATCH,
				      "began at sq_psn %u, but %s was given rq_psn %u",
				      qp->attr.sq_psn, peer->name, attr->rq_psn);
	return explain_obstacle(READ_ONCE(peer->qp->receiver.half.tx.error), "gets no answer from",
				peer, reason);
}

static enum rxe_cause explain_local_peer(const struct rxe_qp *qp, const struct rxe_peer *peer,
					 struct rxe_reason *reason)
{
	enum ib_qp_state state;

	if (!peer->qp)
		return rxe_reason_set(reason, RXE_CAUSE_NO_PEER_QP,
				      "sends to %s, which does not exist: it is gone, or the number is wrong",
				      peer->name);
	if (peer->qp->service != qp->service)
		return rxe_reason_set(reason, RXE_CAUSE_TYPE_MISMATCH, "is %s, but %s is %s",
				      rxe_type_name(qp->type), peer->name,
				      rxe_type_name(peer->qp->type));
	state = rxe_qp_state(peer->qp);
	if (state == IB_QPS_ERR)
		return rxe_reason_set(reason, RXE_CAUSE_PEER_FAILED,
				      "sends to %s, which is in state ERR", peer->name);
	if (state < IB_QPS_RTR)
		return rxe_reason_set(reason, RXE_CAUSE_NOT_READY,
				      "sends to %s, which is in state %s, not yet in RTR",
				      peer->name, rxe_state_name(state));
	return rxe_qp_is_datagram(qp) ? RXE_CAUSE_NONE : explain_connection(qp, peer, reason);
}

static enum rxe_cause explain_no_response(const struct rxe_qp *qp, const struct rxe_peer *peer,
					  struct rxe_reason *reason)
{
	const struct rxe_debug_state *debug = rxe_half_debug(&qp->sender.half);
	u32 psn = rxe_requester_status(&qp->sender.rc).unacked_psn;

	/* Check only the first PSN. Later, an unexpected response may just be a duplicate. */
	if (debug->has_stale_psn && psn == qp->attr.sq_psn)
		return rxe_reason_set(reason, RXE_CAUSE_PSN_MISMATCH,
				      "began at sq_psn %u, but %s answers with PSN %lu", psn,
				      peer->name, debug->stale_psn & RXE_PSN_MASK);
	return rxe_reason_set(reason, RXE_CAUSE_NO_ANSWER, "gets no answer from %s to PSN %lu",
			      peer->name, psn & RXE_PSN_MASK);
}

/**
 * rxe_explain_stall() - Find out why a QP's requests make no progress.
 * @qp: the QP
 * @reason: gets the cause and a sentence for the user, unless there is no cause
 *
 * Call this for an RC QP only after it has stalled: it always gets a cause, if only that the peer
 * does not answer. A UC or UD QP gets one only if a specific problem is found.
 *
 * Context: The caller holds qp->sender.half.lock. Does not sleep.
 * Return: The cause, or RXE_CAUSE_NONE.
 */
enum rxe_cause rxe_explain_stall(struct rxe_qp *qp, struct rxe_reason *reason)
{
	bool reliable = qp->type == IB_QPT_RC;
	enum rxe_cause cause;
	struct rxe_peer peer;

	guard(rcu)();
	rxe_peer_of(&peer, qp);
	if (reliable && rxe_requester_awaits_receive(&qp->sender.rc))
		return explain_rnr(&peer, reason);

	cause = explain_obstacle(find_obstacle(&qp->sender.half.tx), "cannot reach", &peer, reason);
	if (!cause && peer.dev)
		cause = explain_local_peer(qp, &peer, reason);
	return cause || !reliable ? cause : explain_no_response(qp, &peer, reason);
}

/*
 * Fetches the reason that a local peer recorded before it sent a NAK. The peer may have been
 * destroyed since, so also search the history. The text contains the peer's memory addresses, so a
 * different user is told only the cause.
 */
static bool reason_for_nak(const struct rxe_qp *qp, const struct rxe_peer *peer,
			   struct rxe_reason *theirs)
{
	kuid_t uid = INVALID_UID;

	theirs->cause = RXE_CAUSE_NONE;
	if (peer->qp && READ_ONCE(peer->qp->attr.dest_qp_num) == qp->id.num) {
		/* The copy may be torn, but its text is always NUL-terminated. */
		*theirs = data_race(*rxe_half_reason(&peer->qp->receiver.half));
		uid = peer->qp->owner.uid;
	}
	if (!theirs->cause &&
	    !(peer->dev && rxe_history_find(peer->dev, peer->qpn, qp->id.num, theirs, &uid)))
		return false;
	if (!uid_eq(uid, qp->owner.uid))
		rxe_reason_set(theirs, theirs->cause, "%s (only its owner can see the details)",
			       rxe_cause_name(theirs->cause));
	return true;
}

static void explain_nak(struct rxe_qp *qp, const struct rxe_peer *peer, u32 opcode)
{
	struct rxe_reason theirs, *reason = rxe_reason_of(&qp->sender.half.debug);

	if (!reason_for_nak(qp, peer, &theirs))
		rxe_reason_set(reason, RXE_CAUSE_PEER_REFUSED,
			       "%s refused its %s, and only that end knows why", peer->name,
			       rxe_wr_name(opcode));
	else if (theirs.cause == RXE_CAUSE_MTU_MISMATCH)
		rxe_reason_set(reason, theirs.cause,
			       "its path MTU is %lu, and %s refused its %s: %s",
			       BIT(qp->mtu_shift), peer->name, rxe_wr_name(opcode), theirs.text);
	else
		rxe_reason_set(reason, theirs.cause, "%s refused its %s: %s", peer->name,
			       rxe_wr_name(opcode), theirs.text);
}

/* Implements the on_explain hook. @error is an enum rxe_requester_error caused by the peer. */
void rxe_explain_failure(struct rxe_qp *qp, int error, u32 opcode)
{
	struct rxe_reason stall;
	struct rxe_peer peer;

	guard(rcu)();
	rxe_peer_of(&peer, qp);
	if (error >= RXE_REMOTE_INVALID_REQUEST) {
		explain_nak(qp, &peer, opcode);
		return;
	}
	if (error == RXE_RNR_RETRY_EXCEEDED)
		explain_rnr(&peer, &stall);
	else
		rxe_explain_stall(qp, &stall);
	rxe_reason_set(rxe_reason_of(&qp->sender.half.debug), stall.cause, "it %s", stall.text);
}
