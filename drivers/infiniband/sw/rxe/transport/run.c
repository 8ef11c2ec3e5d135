// SPDX-License-Identifier: GPL-2.0-only
/* Chooses a QP's service (RC, UC or UD), and runs its halves. */
#include "transport/recv_queue.h"
#include "transport/reliable.h"
#include "transport/run.h"
#include "transport/send_queue.h"
#include "transport/strict.h"
#include "transport/unreliable.h"

static void rc_query(const struct rxe_qp *qp, struct rxe_requester_status *status,
		     u32 *expected_psn)
{
	*status = rxe_requester_status(&qp->sender.rc);
	*expected_psn = rxe_responder_expected_psn(&qp->receiver.rc);
}

static const struct rxe_service rc_service = {
	.opcode_bits = IB_OPCODE_RC,
	.start_sending = rxe_rc_start_sending,
	.start_receiving = rxe_rc_start_receiving,
	.run_sender = rxe_rc_run_sender,
	.run_receiver = rxe_rc_run_receiver,
	.receive_request = rxe_rc_receive_request,
	.receive_response = rxe_rc_receive_response,
	.resume_receiver = rxe_rc_resume_receiver,
	.stop_receiving = rxe_rc_stop_receiving,
	.query = rc_query,
};

/**
 * rxe_sender_finish() - send and complete whatever is due, and end the send half's run
 * @qp: the QP, whose send half is locked and in a run
 */
void rxe_sender_finish(struct rxe_qp *qp)
{
	struct rxe_sender *sender = &qp->sender;
	u64 deadline = RXE_NEVER;
	enum ib_qp_state state;

	lockdep_assert_held(&sender->half.lock);

	if (rxe_is_strict(qp))
		rxe_strict_complete(qp, sender->half.now);
	if (likely(rxe_qp_sends(qp)))
		deadline = qp->service->run_sender(qp);

	state = rxe_qp_state(qp);
	if (unlikely(state == IB_QPS_ERR || state == IB_QPS_SQE)) {
		rxe_sq_flush(qp);
		deadline = RXE_NEVER;
	} else if (unlikely(sender->draining) && !sender->num_wqes &&
		   (!rxe_is_strict(qp) || list_empty(&qp->strict->late))) {
		sender->draining = false;
		if (qp->attr.en_sqd_async_notify)
			rxe_qp_raise(qp, IB_EVENT_SQ_DRAINED);
	}
	rxe_half_end(&sender->half, deadline);
}

static void run_sender(struct rxe_half *half)
{
	rxe_half_begin(half);
	rxe_sender_finish(container_of(half, struct rxe_qp, sender.half));
}

static void stop_receiving(struct rxe_qp *qp)
{
	if (qp->service->stop_receiving)
		qp->service->stop_receiving(qp);
	rxe_half_reset(&qp->receiver.half);
	qp->receiver.message = 0;
	qp->receiver.flushed = 0;
}

/**
 * rxe_receiver_finish() - answer the requests of this run together, and end the run
 * @qp: the QP, whose receive half is locked and in a run
 */
void rxe_receiver_finish(struct rxe_qp *qp)
{
	struct rxe_half *half = &qp->receiver.half;
	u64 deadline = RXE_NEVER;

	lockdep_assert_held(&half->lock);

	rxe_cursor_release(&half->cursor);
	if (likely(rxe_qp_receives(qp)))
		deadline = qp->service->run_receiver(qp);
	if (unlikely(rxe_qp_state(qp) == IB_QPS_ERR)) {
		stop_receiving(qp);
		deadline = rxe_receives_flush(qp);
	}
	rxe_half_end(half, deadline);
}

static void run_receiver(struct rxe_half *half)
{
	struct rxe_qp *qp = container_of(half, struct rxe_qp, receiver.half);

	rxe_half_begin(half);
	if (rxe_qp_receives(qp))
		qp->service->resume_receiver(qp);
	rxe_notify(watch, qp, half);
	rxe_receiver_finish(qp);
}

/**
 * rxe_qp_init() - initialize the halves of a new QP, which is in RESET
 * @qp: the QP, with its type, ID and owner set
 */
void rxe_qp_init(struct rxe_qp *qp)
{
	static atomic64_t last_serial;
	struct rxe_accessor who = {
		.id = &qp->id,
		.serial = atomic64_inc_return(&last_serial),
		.process = qp->owner.pid,
		.user = qp->user,
	};

	if (qp->type == IB_QPT_RC)
		qp->service = &rc_service;
	else
		qp->service = qp->type == IB_QPT_UC ? &rxe_uc_service : &rxe_ud_service;

	spin_lock_init(&qp->sender.half.lock);
	spin_lock_init(&qp->sender.post_lock);
	spin_lock_init(&qp->receiver.half.lock);
	INIT_LIST_HEAD(&qp->sender.wqes);
	rxe_half_init(&qp->sender.half, &who, qp->owner.memcg, run_sender);
	rxe_half_init(&qp->receiver.half, &who, qp->owner.memcg, run_receiver);
	qp->service->start_sending(qp, 0);
	qp->service->start_receiving(qp, 0);
}

static void reset_debug(struct rxe_debug_state *debug)
{
	if (!debug)
		return;
	WRITE_ONCE(debug->reason.cause, RXE_CAUSE_NONE);
	debug->rnr_naks = 0;
	debug->has_stale_psn = false;
	debug->refusals = (struct rxe_refusals){};
}

static void reset_qp(struct rxe_qp *qp)
{
	struct rxe_receiver *recv = &qp->receiver;

	rxe_sq_discard(qp);
	stop_receiving(qp);
	if (recv->rq == &recv->own_rq)
		rxe_rq_discard(recv->rq);
	recv->established = false;
	recv->has_receive = false;
	recv->last_wqe_reported = false;
	recv->idle_polls = 0;
	qp->service->start_sending(qp, 0);
	qp->service->start_receiving(qp, 0);
	qp->sender.half.unfinished = false;
	qp->sender.watch = (struct rxe_sender_watch){
		.depth = qp->sender.watch.depth,
		.signaled_at = qp->sender.traffic.messages,
	};
	reset_debug(qp->sender.half.debug);
	reset_debug(recv->half.debug);
	WRITE_ONCE(qp->failure, NULL);
}

/**
 * rxe_qp_set_state() - move a QP to a state, and do the work that the state allows or requires
 * @qp: the QP, with both halves locked
 * @state: the new state. The caller has checked that the transition is legal.
 */
void rxe_qp_set_state(struct rxe_qp *qp, enum ib_qp_state state)
{
	enum ib_qp_state old = qp->state;

	WRITE_ONCE(qp->state, state);
	rxe_qp_trace_state(qp, old, state);

	if (state == IB_QPS_RESET) {
		reset_qp(qp);
		return;
	}
	if (old == IB_QPS_SQE && state == IB_QPS_RTS)
		WRITE_ONCE(qp->failure, NULL);
	if (old != state)
		qp->sender.draining = state == IB_QPS_SQD;
	run_sender(&qp->sender.half);
	run_receiver(&qp->receiver.half);
}

/**
 * rxe_qp_shut_down() - reset a QP, and wait until none of its timers and work items runs
 * @qp: the QP, which no verb can reach any more
 *
 * In RESET, neither a late packet nor a run of a half starts a timer or a work item, so what is
 * cancelled here stays cancelled.
 *
 * Context: Sleeps.
 */
void rxe_qp_shut_down(struct rxe_qp *qp)
{
	rxe_qp_lock(qp);
	rxe_qp_set_state(qp, IB_QPS_RESET);
	rxe_qp_unlock(qp);

	rxe_half_stop(&qp->sender.half);
	rxe_half_stop(&qp->receiver.half);
	cancel_work_sync(&qp->event_work);
}

/**
 * rxe_qp_doorbell() - start on the WQEs that have been added to the send ring
 * @qp: the QP
 *
 * The WQEs are sent within this call if possible, and otherwise by the send half's work item.
 *
 * Context: Any. Does not sleep.
 * Return: 0, or -EINVAL if the QP has not reached RTS. The WQEs are then discarded.
 */
int rxe_qp_doorbell(struct rxe_qp *qp)
{
	struct rxe_sender *sender = &qp->sender;
	struct rxe_half *half = &sender->half;
	enum ib_qp_state state;
	int cpu;

	/* Neither the half's lock nor the network stack may be entered in this context. */
	if (in_hardirq() || irqs_disabled()) {
		rxe_half_kick(half);
		return 0;
	}

	guard(spinlock_bh)(&half->lock);
	state = rxe_qp_state(qp);
	if (state < IB_QPS_RTS) {
		/* The caller is told that the WQEs failed, so they must never be executed. */
		rxe_ring_consume(&sender->ring, rxe_ring_posted(&sender->ring));
		return rxe_refuse(&qp->id, -EINVAL, "cannot send in state %s, before RTS",
				  rxe_state_name(state));
	}
	if (half->unfinished)
		return 0;
	cpu = rxe_tx_cpu(&half->tx, sender->num_wqes);
	if (cpu != smp_processor_id())
		rxe_half_defer_on(half, cpu);
	else
		run_sender(half);
	return 0;
}
