// SPDX-License-Identifier: GPL-2.0-only
/* Running the receive half, and ending it. */
#include "log.h"
#include "transport/qp.h"

/*
 * A process posts receives without a system call, so in ERR its queue is polled:
 * often at first, then four times a second, until it has been empty for a while.
 */
#define MAX_POLL_DOUBLINGS	8
#define MAX_IDLE_POLLS		128

static void run_half(struct rxe_half *half)
{
	rxe_responder_run(container_of(half, struct rxe_responder, half));
}

void rxe_responder_init(struct rxe_responder *resp, const struct rxe_accessor *who)
{
	spin_lock_init(&resp->half.lock);
	rxe_half_init(&resp->half, who, run_half);
}

static void forget_requests(struct rxe_responder *resp)
{
	rxe_ack_before_stopping(resp);
	rxe_half_reset(&resp->half);
	resp->stalled = false;
	resp->message = 0;
	resp->flushed = 0;
	resp->replies.accepted = 0;
	resp->replies.sending = 0;
	resp->reply_psns = 0;
	resp->ack_lag = 0;
	resp->ack_due = false;
	resp->ack_urgent = false;
	resp->gap_asked_for = false;
	resp->nak_due = 0;
	resp->gap_reported = false;
	resp->peer_resending = false;
	resp->not_ready = false;
	resp->failure = RXE_EXECUTED;
}

void rxe_responder_reset(struct rxe_responder *resp)
{
	forget_requests(resp);
	if (resp->rq == &resp->own_rq)
		rxe_rq_discard(resp->rq);
	kfree(resp->replies.slots);
	resp->replies = (struct rxe_replies){};
	resp->expected_psn = 0;
	resp->msn = 0;
	resp->established = false;
	resp->has_receive = false;
	resp->last_wqe_reported = false;
	resp->idle_polls = 0;
}

/* Completes the receive that is in use. */
void rxe_responder_complete(struct rxe_responder *resp, struct ib_wc *wc, bool solicited)
{
	struct rxe_qp *qp = responder_qp(resp);
	bool write = wc->opcode == IB_WC_RECV_RDMA_WITH_IMM;

	resp->has_receive = false;
	wc->wr_id = resp->receive.wr_id;
	wc->port_num = RXE_PORT;
	if (!wc->status)
		rxe_count(qp->id.dev, RXE_RDMA_RECVS, 1);
	rxe_qp_complete(qp, qp->recv_cq, wc, write ? "RECV_RDMA_WITH_IMM" : "RECV", solicited);
}

static void complete_with_error(struct rxe_responder *resp, enum ib_wc_status status)
{
	struct ib_wc wc = { .status = status, .opcode = IB_WC_RECV };

	rxe_responder_complete(resp, &wc, false);
}

/* The receive in use reports the error. Without one, an event does. */
void rxe_responder_fail(struct rxe_responder *resp, enum rxe_verdict verdict)
{
	static const enum ib_wc_status statuses[] = {
		[RXE_INVALID_REQUEST] = IB_WC_REM_INV_REQ_ERR,
		[RXE_TOO_LONG] = IB_WC_LOC_LEN_ERR,
		[RXE_ACCESS_DENIED] = IB_WC_LOC_ACCESS_ERR,
		[RXE_BAD_RECEIVE_KEY] = IB_WC_LOC_PROT_ERR,
		[RXE_BAD_RECEIVE_WQE] = IB_WC_LOC_QP_OP_ERR,
		[RXE_RECEIVE_REVOKED] = IB_WC_LOC_PROT_ERR,
	};
	struct rxe_qp *qp = responder_qp(resp);

	/* Every connection of the device depends on QP1. */
	if (qp->type != IB_QPT_GSI && !rxe_qp_fail(qp))
		return;

	if (resp->has_receive)
		complete_with_error(resp, statuses[verdict]);
	else if (verdict == RXE_ACCESS_DENIED)
		rxe_qp_report(qp, IB_EVENT_QP_ACCESS_ERR, "QP_ACCESS_ERR");
	else
		rxe_qp_report(qp, IB_EVENT_QP_REQ_ERR, "QP_REQ_ERR");
}

static void flush_own_queue(struct rxe_responder *resp)
{
	int budget = RXE_BUDGET;

	/* Pairs with the barrier between posting a receive and looking at the state. */
	smp_mb();
	while (budget && rxe_take_receive(resp) != RXE_NOT_READY) {
		complete_with_error(resp, IB_WC_WR_FLUSH_ERR);
		resp->idle_polls = 0;
		budget--;
	}

	if (!budget) {
		rxe_half_defer(&resp->half);
	} else if (responder_qp(resp)->user && resp->idle_polls < MAX_IDLE_POLLS) {
		u32 wait_ms = BIT(min_t(u32, resp->idle_polls++, MAX_POLL_DOUBLINGS));

		rxe_half_wake_at(&resp->half, ktime_add_ms(ktime_get(), wait_ms));
	}
}

static void flush(struct rxe_responder *resp)
{
	forget_requests(resp);
	if (resp->has_receive)
		complete_with_error(resp, IB_WC_WR_FLUSH_ERR);

	if (resp->rq == &resp->own_rq) {
		flush_own_queue(resp);
	} else if (!resp->last_wqe_reported) {
		resp->last_wqe_reported = true;
		rxe_qp_raise(responder_qp(resp), IB_EVENT_QP_LAST_WQE_REACHED);
	}
}

/* Begins a run of requests. */
void rxe_responder_begin(struct rxe_responder *resp)
{
	struct rxe_half *half = &resp->half;

	half->budget = RXE_BUDGET;
	rxe_tx_begin(&half->tx, &half->flow, rxe_guard_batching(&half->guard), true);
}

/* Ends a run of requests, with one acknowledgment for all of it. */
void rxe_responder_finish(struct rxe_responder *resp)
{
	struct rxe_qp *qp = responder_qp(resp);
	struct rxe_half *half = &resp->half;

	lockdep_assert_held(&half->lock);

	rxe_cursor_release(&half->cursor);
	if (qp->type == IB_QPT_RC && rxe_qp_receives(qp))
		rxe_reliable_answer(resp);

	rxe_tx_flush(&half->tx);
	rxe_guard_watch(&half->guard, &half->tx);
	if (unlikely(half->tx.refused) && rxe_replies_pending(resp))
		rxe_half_pause(half);
	if (unlikely(half->held.count) && !resp->stalled) {
		rxe_half_expire_held(half);
		if (!half->held.count)
			resp->peer_resending = false;
	}

	if (unlikely(rxe_qp_state(qp) == IB_QPS_ERR))
		flush(resp);
}

/* Does whatever is due. */
void rxe_responder_run(struct rxe_responder *resp)
{
	struct rxe_qp *qp = responder_qp(resp);

	rxe_responder_begin(resp);
	if (resp->stalled && rxe_qp_receives(qp)) {
		if (qp->type == IB_QPT_RC)
			rxe_reliable_resume(resp);
		else
			rxe_unreliable_resume(resp);
	}
	rxe_responder_finish(resp);
}

static enum rxe_verdict revocation_verdict(struct rxe_responder *resp, u32 key)
{
	const struct rxe_reply *reply = rxe_reply_using(resp, key);

	resp->failed_psn = reply ? reply->next_psn : resp->expected_psn;
	if (reply || (resp->message == RXE_IS_WRITE && rxe_sges_use_key(&resp->target, 1, key)))
		return RXE_ACCESS_DENIED;
	if (resp->message == RXE_IS_SEND &&
	    rxe_sges_use_key(resp->receive.sge, resp->receive.num_sge, key))
		return RXE_RECEIVE_REVOKED;
	return RXE_EXECUTED;
}

/* @key is gone. If a message in progress needs it, fail now: the rest may never come. */
void rxe_responder_revoke(struct rxe_responder *resp, u32 key)
{
	struct rxe_qp *qp = responder_qp(resp);
	enum rxe_verdict verdict;

	guard(spinlock_bh)(&resp->half.lock);
	if (!rxe_qp_receives(qp) || resp->failure)
		return;

	verdict = revocation_verdict(resp, key);
	if (!verdict)
		return;

	rxe_dbg(&qp->id, "bad key: %#x was deregistered while a peer's message needed it", key);
	rxe_responder_begin(resp);
	if (qp->type == IB_QPT_RC)
		rxe_send_ack(resp, &resp->half.tx, RXE_NAK_ACCESS, resp->failed_psn);
	rxe_responder_fail(resp, verdict);
	rxe_responder_finish(resp);
}
