// SPDX-License-Identifier: GPL-2.0-only
/*
 * Detects stalled QPs. An RC send half with outstanding requests runs four times a second anyway,
 * and is checked for progress then. A receive half counts as stalled if it has refused a packet and
 * has executed no message since.
 */
#include "diag/explain.h"
#include "diag/history.h"
#include "diag/peer.h"
#include "diag/watch.h"

#define STUCK_NS	(NSEC_PER_SEC / 2)
#define LOG_AFTER_NS	(3ULL * NSEC_PER_SEC)
/* If packets keep being refused for the same cause, format the message only this often. */
#define REFORMAT_NS	NSEC_PER_SEC

/* Records an abnormal event that the requester has counted. */
static void count_at_sender(struct rxe_qp *qp, enum rxe_counter counter, u32 psn, u32 packets)
{
	struct rxe_debug_state *debug = rxe_debug_state_get(&qp->sender.half.debug);

	if (!debug)
		return;
	if (counter == RXE_RETRANSMITTED_PKTS) {
		debug->retransmitted += packets;
	} else if (counter == RXE_RCVD_RNR_ERR) {
		debug->rnr_naks++;
	} else if (counter == RXE_DROP_STALE_RESPONSE) {
		debug->stale_psn = psn;
		debug->has_stale_psn = true;
	}
}

static void log_stall(const struct rxe_qp *qp, const struct rxe_reason *reason)
{
	const char *name = rxe_cause_name(reason->cause);

	rxe_log(ibdev_warn_ratelimited, &qp->id, "stuck with %s: it %s", name, reason->text);
	rxe_history_add(qp, NULL, name, reason);
}

/* Returns a value that changes with any progress, because both terms only increase. */
static u32 sender_position(const struct rxe_sender *sender)
{
	return sender->traffic.messages + rxe_requester_status(&sender->rc).unacked_psn;
}

static bool sender_is_stalled(const struct rxe_sender *sender)
{
	return sender->watch.since && sender->num_wqes &&
	       sender->watch.position == sender_position(sender);
}

/* Checks an RC QP that has outstanding requests. Each stall is logged once. */
static void watch_sender(struct rxe_qp *qp)
{
	struct rxe_sender *sender = &qp->sender;
	struct rxe_sender_watch *watch = &sender->watch;
	struct rxe_reason reason;

	if (!sender_is_stalled(sender)) {
		watch->since = sender->half.now;
		watch->position = sender_position(sender);
		watch->logged = false;
	} else if (!watch->logged && sender->half.now >= watch->since + LOG_AFTER_NS) {
		watch->logged = true;
		rxe_explain_stall(qp, &reason);
		log_stall(qp, &reason);
	}
}

static bool receiver_is_stalled(const struct rxe_receiver *recv)
{
	const struct rxe_refusals *refusals = &rxe_half_debug(&recv->half)->refusals;

	return refusals->count && refusals->messages == recv->traffic.messages;
}

/*
 * Sets @reason and returns true if the receive half has been stalled for at least @wait ns, and the
 * program has not fixed the cause since.
 */
static bool explain_receiver(struct rxe_qp *qp, u64 wait, struct rxe_reason *reason)
{
	struct rxe_receiver *recv = &qp->receiver;
	const struct rxe_refusals *refusals = &rxe_half_debug(&recv->half)->refusals;
	const struct rxe_reason *last = rxe_half_reason(&recv->half);

	if (!receiver_is_stalled(recv) || ktime_get_ns() < refusals->since + wait ||
	    (last->cause == RXE_CAUSE_NOT_READY && rxe_qp_receives(qp)) ||
	    (last->cause == RXE_CAUSE_NO_RECEIVE && !rxe_rq_is_empty(recv->rq)))
		return false;
	return rxe_reason_set(reason, last->cause, "has refused %u packet%s: %s", refusals->count,
			      refusals->count == 1 ? "" : "s", last->text);
}

/* Any host can send packets that are refused, so a QP logs only its first such stall. */
static void watch_receiver(struct rxe_qp *qp)
{
	struct rxe_receiver *recv = &qp->receiver;
	enum ib_qp_state state = rxe_qp_state(qp);
	struct rxe_refusals *refusals;
	struct rxe_reason reason;

	if (!receiver_is_stalled(recv) || qp->type == IB_QPT_GSI || state == IB_QPS_RESET ||
	    state == IB_QPS_ERR)
		return;
	refusals = &recv->half.debug->refusals;
	if (refusals->logged)
		return;
	if (ktime_get_ns() < refusals->since + LOG_AFTER_NS) {
		rxe_half_wake_at(&recv->half, refusals->since + LOG_AFTER_NS);
	} else if (explain_receiver(qp, 0, &reason)) {
		refusals->logged = true;
		log_stall(qp, &reason);
	}
}

void rxe_watch_half(struct rxe_qp *qp, struct rxe_half *half)
{
	if (half == &qp->sender.half)
		watch_sender(qp);
	else
		watch_receiver(qp);
}

/* Counts a packet that was refused without failing the QP. */
static void count_refusal(struct rxe_qp *qp)
{
	struct rxe_receiver *recv = &qp->receiver;
	struct rxe_debug_state *debug = rxe_debug_state_get(&recv->half.debug);

	if (!debug)
		return;
	if (receiver_is_stalled(recv)) {
		debug->refusals.count += debug->refusals.count < U32_MAX;
		return;
	}
	debug->refusals.count = 1;
	debug->refusals.messages = recv->traffic.messages;
	debug->refusals.since = ktime_get_ns();
	watch_receiver(qp);
}

/* Counts a refused packet. Returns true if the caller should record a new reason. */
static bool refuse_for(struct rxe_qp *qp, enum rxe_cause cause)
{
	struct rxe_debug_state *debug = rxe_debug_state_get(&qp->receiver.half.debug);
	u64 now = ktime_get_ns();

	/* In ERR, the half's reason may explain the QP's failure, so do not overwrite it. */
	if (!debug || rxe_qp_state(qp) == IB_QPS_ERR)
		return false;
	count_refusal(qp);
	if (debug->reason.cause == cause && now < debug->refusals.formatted_at + REFORMAT_NS)
		return false;
	debug->refusals.formatted_at = now;
	return true;
}

#define refuse(qp, cause, fmt, ...) do {						\
	struct rxe_qp *__qp = (qp);							\
	enum rxe_cause __cause = (cause);						\
											\
	if (refuse_for(__qp, __cause))							\
		rxe_record_cause(&__qp->receiver.half.cursor.who, __cause, 0, fmt, ##__VA_ARGS__);\
} while (0)

static void refuse_without_receive(struct rxe_qp *qp)
{
	refuse(qp, RXE_CAUSE_NO_RECEIVE, "no receive is posted%s",
	       qp->ibqp->srq ? " to its SRQ" : "");
}

/* Handles an RC request whose PSN is not the expected one. */
static void refuse_stray_psn(struct rxe_qp *qp, u32 psn)
{
	u32 expected = rxe_responder_expected_psn(&qp->receiver.rc);

	/* Once a request has been executed, both ends are known to agree on the first PSN. */
	if (expected == qp->attr.rq_psn && psn - expected >= RXE_MAX_WINDOW)
		refuse(qp, RXE_CAUSE_PSN_MISMATCH, "its rq_psn is %u, but PSN %lu has arrived",
		       expected, psn & RXE_PSN_MASK);
}

void rxe_watch_count(struct rxe_qp *qp, struct rxe_half *half, enum rxe_counter counter, u32 psn,
		     u32 packets)
{
	if (half == &qp->sender.half)
		count_at_sender(qp, counter, psn, packets);
	else if (counter == RXE_SEND_RNR_ERR)
		refuse_without_receive(qp);
	else if (counter == RXE_DUPLICATE_REQUEST || counter == RXE_DROP_OUT_OF_SEQUENCE)
		refuse_stray_psn(qp, psn);
}

static void refuse_qkey(struct rxe_qp *qp, const struct rxe_packet *pkt, const struct rxe_rx *rx)
{
	struct rxe_path back = { rx->path.daddr, rx->path.saddr, rx->path.ndev };
	struct rxe_peer peer;

	if (!refuse_for(qp, RXE_CAUSE_QKEY_MISMATCH))
		return;
	rxe_peer_find(&peer, qp, &back, pkt->src_qpn);
	rxe_record_cause(&qp->receiver.half.cursor.who, RXE_CAUSE_QKEY_MISMATCH, 0,
			 "its Q_Key is %#x, but %s sends with Q_Key %#x", rxe_qp_qkey(qp),
			 peer.name, pkt->qkey);
}

/* Implements the on_drop hook. */
void rxe_watch_drop(struct rxe_qp *qp, enum rxe_counter counter, const struct rxe_packet *pkt,
		    const struct rxe_rx *rx)
{
	const struct rxe_path *path = &qp->receiver.half.tx.path;

	if (counter == RXE_DROP_NO_RECEIVE)
		refuse_without_receive(qp);
	else if (counter == RXE_DROP_TOO_LONG || counter == RXE_DROP_BAD_REQUEST)
		count_refusal(qp);
	else if (counter == RXE_DROP_BAD_QKEY)
		refuse_qkey(qp, pkt, rx);
	else if (counter == RXE_DROP_WRONG_SERVICE)
		refuse(qp, RXE_CAUSE_TYPE_MISMATCH, "it is %s, but received %s from %pI6c",
		       rxe_type_name(qp->type), rxe_opcodes[pkt->opcode].name, &rx->path.saddr);
	else if (counter == RXE_DROP_WRONG_STATE)
		refuse(qp, RXE_CAUSE_NOT_READY,
		       "it is in state %s, not yet in RTR, but %pI6c is already sending",
		       rxe_state_name(rxe_qp_state(qp)), &rx->path.saddr);
	else if (counter == RXE_DROP_WRONG_ADDRESS)
		refuse(qp, RXE_CAUSE_ADDRESS_MISMATCH,
		       "it is connected from %pI6c to %pI6c, but %pI6c sends to %pI6c",
		       &path->saddr, &path->daddr, &rx->path.saddr, &rx->path.daddr);
}

static bool explain_sender(struct rxe_qp *qp, struct rxe_reason *reason)
{
	struct rxe_sender *sender = &qp->sender;
	const struct rxe_reason *last = rxe_half_reason(&sender->half);

	if (!rxe_qp_sends(qp))
		return false;
	if (qp->type == IB_QPT_RC)
		return sender_is_stalled(sender) &&
		       ktime_get_ns() >= sender->watch.since + STUCK_NS &&
		       rxe_explain_stall(qp, reason);
	/* The last datagram was not sent at all. */
	if (rxe_qp_is_datagram(qp) && !sender->watch.last_qpn)
		return last->cause == RXE_CAUSE_MTU_TOO_LARGE &&
		       rxe_reason_set(reason, last->cause, "loses messages: %s", last->text);
	return (sender->traffic.messages || sender->num_wqes) && rxe_explain_stall(qp, reason);
}

/**
 * rxe_watch_diagnose() - Find out what is currently wrong with a QP.
 * @qp: the QP
 * @reason: set to the explanation; its cause is RXE_CAUSE_NONE if nothing is wrong
 *
 * Context: Both halves must be locked.
 * Return: The name of the status or event with which the QP has failed, or NULL if it has not.
 */
const char *rxe_watch_diagnose(struct rxe_qp *qp, struct rxe_reason *reason)
{
	*reason = (struct rxe_reason){};
	if (qp->failure) {
		*reason = *rxe_half_reason(qp->failure);
		return qp->last_error ?: rxe_status_name(IB_WC_WR_FLUSH_ERR);
	}
	/* Skip QP1: it has many peers, and its consumers do their own retries. */
	if (rxe_qp_state(qp) != IB_QPS_ERR && qp->type != IB_QPT_GSI && !explain_sender(qp, reason))
		explain_receiver(qp, STUCK_NS, reason);
	return NULL;
}
