// SPDX-License-Identifier: GPL-2.0-only
/* Consumes and completes receive WQEs. */
#include "transport/recv_queue.h"

#include <trace/events/rxe.h>

/*
 * A process posts receives without a system call, so a QP in ERR must poll its receive queue to
 * flush them. The interval doubles from 1 ms to 256 ms, and polling stops once the queue has stayed
 * empty for MAX_IDLE_POLLS polls.
 */
#define MAX_POLL_DOUBLINGS	8
#define MAX_IDLE_POLLS		128

/**
 * rxe_receive_take() - Make sure that the QP has a receive WQE for the current message.
 * @qp: the QP
 *
 * The WQE stays in qp->receiver.receive until rxe_receive_complete().
 *
 * Context: The receive half must be locked.
 * Return: RXE_DONE, RXE_NOT_READY if no WQE is posted, or RXE_BAD_RECEIVE_WQE.
 */
enum rxe_verdict rxe_receive_take(struct rxe_qp *qp)
{
	struct rxe_receiver *recv = &qp->receiver;

	if (!recv->has_receive) {
		if ((rxe_faults_on() && rxe_qp_receives(qp) && !rxe_rq_is_empty(recv->rq) &&
		     rxe_hooks->hide_receive(qp)) || !rxe_rq_take(recv->rq, &recv->receive))
			return RXE_NOT_READY;
		recv->has_receive = true;
		trace_post_wr(&qp->id, recv->receive.wr_id, "RECV", recv->receive.length);
	}
	if (likely(!recv->receive.malformed) || !rxe_qp_receives(qp))
		return RXE_DONE;
	rxe_reason_set(rxe_reason_of(&recv->half.debug), RXE_CAUSE_BAD_WQE,
		       "a receive has more SGEs than the limit of %u", recv->rq->max_sge);
	return RXE_BAD_RECEIVE_WQE;
}

/* Completes the current receive WQE with @wc. The receive half must be locked. */
void rxe_receive_complete(struct rxe_qp *qp, struct ib_wc *wc, bool solicited)
{
	bool write = wc->opcode == IB_WC_RECV_RDMA_WITH_IMM;

	qp->receiver.has_receive = false;
	wc->wr_id = qp->receiver.receive.wr_id;
	wc->port_num = RXE_PORT;
	if (rxe_faults_on() && !wc->status) {
		wc->status = rxe_hooks->fail_request(qp, &qp->receiver.half, "RECV");
		if (wc->status)
			rxe_qp_fail(qp, &qp->receiver.half);
	}
	if (!wc->status)
		rxe_count(qp->id.dev, RXE_RDMA_RECVS, 1);
	rxe_qp_complete(qp, qp->recv_cq, wc, write ? "RECV_RDMA_WITH_IMM" : "RECV", solicited);
}

static void complete_with_error(struct rxe_qp *qp, enum ib_wc_status status)
{
	struct ib_wc wc = { .status = status, .opcode = IB_WC_RECV };

	rxe_receive_complete(qp, &wc, false);
}

/*
 * Reports a fatal @verdict: as an error completion if a receive WQE is in use, and otherwise as an
 * asynchronous event. The receive half must be locked.
 */
void rxe_receive_report(struct rxe_qp *qp, enum rxe_verdict verdict)
{
	static const enum ib_wc_status statuses[] = {
		[RXE_INVALID_REQUEST] = IB_WC_REM_INV_REQ_ERR,
		[RXE_NO_RESOURCE] = IB_WC_REM_INV_REQ_ERR,
		[RXE_TOO_LONG] = IB_WC_LOC_LEN_ERR,
		[RXE_ACCESS_DENIED] = IB_WC_LOC_ACCESS_ERR,
		[RXE_BAD_RECEIVE_KEY] = IB_WC_LOC_PROT_ERR,
		[RXE_BAD_RECEIVE_WQE] = IB_WC_LOC_QP_OP_ERR,
	};

	if (qp->receiver.has_receive)
		complete_with_error(qp, statuses[verdict]);
	else if (verdict == RXE_ACCESS_DENIED)
		rxe_qp_report(qp, &qp->receiver.half, IB_EVENT_QP_ACCESS_ERR, "QP_ACCESS_ERR");
	else
		rxe_qp_report(qp, &qp->receiver.half, IB_EVENT_QP_REQ_ERR, "QP_REQ_ERR");
}

/**
 * rxe_receives_flush() - Flush the receive queue of a QP in ERR.
 * @qp: the QP
 *
 * An SRQ is not flushed. The QP raises IB_EVENT_QP_LAST_WQE_REACHED instead.
 *
 * Context: The receive half must be locked, with a run in progress.
 * Return: The time at which to call again, or RXE_NEVER.
 */
u64 rxe_receives_flush(struct rxe_qp *qp)
{
	struct rxe_receiver *recv = &qp->receiver;

	if (recv->has_receive)
		complete_with_error(qp, IB_WC_WR_FLUSH_ERR);
	if (recv->rq != &recv->own_rq) {
		if (!recv->last_wqe_reported)
			rxe_qp_raise(qp, IB_EVENT_QP_LAST_WQE_REACHED);
		recv->last_wqe_reported = true;
		return RXE_NEVER;
	}

	/* Pairs with the barrier in post_receives(). */
	smp_mb();
	while (recv->half.budget > 0 && rxe_receive_take(qp) != RXE_NOT_READY) {
		recv->half.budget--;
		complete_with_error(qp, IB_WC_WR_FLUSH_ERR);
		recv->idle_polls = 0;
	}
	if (!qp->user || recv->idle_polls >= MAX_IDLE_POLLS)
		return RXE_NEVER;
	return recv->half.now +
	       (NSEC_PER_MSEC << min_t(u32, recv->idle_polls++, MAX_POLL_DOUBLINGS));
}
