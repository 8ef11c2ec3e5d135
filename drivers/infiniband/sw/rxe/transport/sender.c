// SPDX-License-Identifier: GPL-2.0-only
/* Running the send half, and completing its WQEs in order. */
#include "log.h"
#include "transport/qp.h"

#include <trace/events/rxe.h>

static void run_half(struct rxe_half *half)
{
	struct rxe_sender *sender = container_of(half, struct rxe_sender, half);

	sender->backlogged = false;
	/* A work item that queues itself stays on its CPU, so this cannot be passed on again. */
	sender->cpu = smp_processor_id();
	if (half->held.count && rxe_qp_sends(sender_qp(sender))) {
		rxe_completer_use_held(sender);
		rxe_completer_finish(sender);
	} else {
		rxe_sender_run(sender);
	}
}

void rxe_sender_init(struct rxe_sender *sender, const struct rxe_accessor *who)
{
	spin_lock_init(&sender->half.lock);
	spin_lock_init(&sender->post_lock);
	rxe_half_init(&sender->half, who, run_half);
	INIT_LIST_HEAD(&sender->wqes);
}

static void forget_wqe(struct rxe_sender *sender, struct rxe_wqe *wqe)
{
	if (sender->unsent == wqe)
		sender->unsent = NULL;
	list_del(&wqe->node);
	sender->num_wqes--;
	kfree(wqe);
}

void rxe_sender_reset(struct rxe_sender *sender)
{
	rxe_half_reset(&sender->half);
	while (sender->num_wqes)
		forget_wqe(sender, rxe_sender_oldest(sender));
	rxe_ring_consume(&sender->ring, rxe_ring_posted(&sender->ring));
	rxe_sender_set_psn(sender, 0);
	sender->failed_status = IB_WC_SUCCESS;
	sender->draining = false;
}

/* Nothing is outstanding. */
void rxe_sender_set_psn(struct rxe_sender *sender, u32 psn)
{
	sender->unacked = psn;
	sender->executed = psn;
	sender->next_psn = psn;
	sender->nak_stands = false;
	sender->since_ack_req = 0;
	sender->messages = 0;
	sender->acks_everything = false;
	sender->num_requests = 0;
	sender->recovery = (struct rxe_recovery){ .progress_psn = psn };
	rxe_congestion_init(&sender->congestion);
}

/* The slot is free before its CQE is seen, so that the consumer can post again at once. */
static void complete_wqe(struct rxe_sender *sender, struct rxe_wqe *wqe, enum ib_wc_status status)
{
	struct rxe_qp *qp = sender_qp(sender);

	rxe_ring_consume(&sender->ring, 1);
	if (!status && wqe->kind->wc_opcode == IB_WC_SEND)
		rxe_count(qp->id.dev, RXE_RDMA_SENDS, 1);

	if (status || wqe->flags & IB_SEND_SIGNALED || qp->signal_all) {
		struct ib_wc wc = {
			.wr_id = wqe->wr_id,
			.status = status,
			.opcode = wqe->kind->wc_opcode,
			.byte_len = status ? 0 : wqe->length,
		};

		rxe_qp_complete(qp, qp->send_cq, &wc, rxe_wr_name(wqe->opcode), false);
	} else {
		trace_complete_wr(&qp->id, wqe->wr_id, rxe_wr_name(wqe->opcode), "SUCCESS");
	}
	forget_wqe(sender, wqe);
}

/* Ends the send queue. The WQE in @slot gets @status, and the others are flushed. */
void rxe_sender_fail(struct rxe_sender *sender, u32 slot, enum ib_wc_status status)
{
	struct rxe_qp *qp = sender_qp(sender);

	if (qp->type == IB_QPT_RC ? rxe_qp_fail(qp) : rxe_qp_fail_sends(qp)) {
		sender->failed_slot = slot;
		sender->failed_status = status;
	}
}

/* Completes the WQEs that are done. Returns whether the QP still sends. */
bool rxe_sender_retire(struct rxe_sender *sender)
{
	struct rxe_qp *qp = sender_qp(sender);
	struct rxe_wqe *wqe;

	while (rxe_qp_sends(qp)) {
		wqe = rxe_sender_oldest(sender);
		if (!wqe)
			return true;

		if (!wqe->status) {
			if (wqe == sender->unsent || rxe_psn_before(sender->unacked, wqe->end_psn))
				return true;
			complete_wqe(sender, wqe, IB_WC_SUCCESS);
		} else if (qp->type == IB_QPT_GSI) {
			/* Every connection of the device depends on QP1. */
			complete_wqe(sender, wqe, wqe->status);
		} else {
			rxe_sender_fail(sender, wqe->slot, wqe->status);
		}
	}
	return false;
}

static enum ib_wc_status flush_status(struct rxe_sender *sender)
{
	enum ib_wc_status status = sender->failed_status;

	if (!status || sender->failed_slot != sender->ring.index)
		return IB_WC_WR_FLUSH_ERR;
	sender->failed_status = IB_WC_SUCCESS;
	return status;
}

/* This needs no memory, so that draining a QP cannot stall. */
static void flush_slot(struct rxe_sender *sender)
{
	const struct rxe_send_wqe *slot = rxe_ring_slot(&sender->ring, sender->ring.index);
	struct ib_wc wc = { .wr_id = slot->wr.wr_id, .status = flush_status(sender) };
	const char *name = rxe_wr_name(READ_ONCE(slot->wr.opcode));
	struct rxe_qp *qp = sender_qp(sender);

	rxe_ring_consume(&sender->ring, 1);
	trace_post_wr(&qp->id, wc.wr_id, name, 0);
	rxe_qp_complete(qp, qp->send_cq, &wc, name, false);
}

static void flush(struct rxe_sender *sender)
{
	int budget;

	rxe_half_reset(&sender->half);
	sender->unacked = sender->next_psn;
	sender->draining = false;

	for (budget = RXE_BUDGET; budget; budget--) {
		if (sender->num_wqes)
			complete_wqe(sender, rxe_sender_oldest(sender), flush_status(sender));
		else if (rxe_ring_posted(&sender->ring))
			flush_slot(sender);
		else
			return;
	}
	rxe_half_defer(&sender->half);
}

static void check_drained(struct rxe_sender *sender)
{
	struct rxe_qp *qp = sender_qp(sender);

	if (!sender->draining || sender->num_wqes)
		return;
	sender->draining = false;
	if (qp->attr.en_sqd_async_notify)
		rxe_qp_raise(qp, IB_EVENT_SQ_DRAINED);
}

/* Does whatever is due. */
void rxe_sender_run(struct rxe_sender *sender)
{
	struct rxe_qp *qp = sender_qp(sender);
	u32 first_new_psn = sender->next_psn;
	bool reliable = qp->type == IB_QPT_RC;
	enum ib_qp_state state;

	lockdep_assert_held(&sender->half.lock);

	if (reliable && rxe_qp_sends(qp))
		rxe_recovery_check_deadlines(sender);
	if (rxe_qp_sends(qp))
		rxe_requester_run(sender);
	rxe_cursor_release(&sender->half.cursor);

	if (rxe_sender_retire(sender)) {
		bool asked_anew = sender->next_psn != first_new_psn && !sender->since_ack_req;

		if (reliable)
			rxe_recovery_arm(sender, asked_anew);
		if (unlikely(sender->half.held.count) &&
		    rxe_held_first(&sender->half.held)->order != sender->unacked)
			rxe_half_expire_held(&sender->half);
		check_drained(sender);
		return;
	}

	state = rxe_qp_state(qp);
	if (state == IB_QPS_ERR || state == IB_QPS_SQE)
		flush(sender);
}

/* A process has published WQEs, or a kernel consumer has had some copied in. */
int rxe_sender_doorbell(struct rxe_sender *sender)
{
	struct rxe_qp *qp = sender_qp(sender);
	enum ib_qp_state state;

	/* Neither our locks nor the network stack can be entered from here. */
	if (in_hardirq() || irqs_disabled()) {
		rxe_half_defer(&sender->half);
		return 0;
	}

	guard(spinlock_bh)(&sender->half.lock);
	state = rxe_qp_state(qp);
	if (state < IB_QPS_RTS) {
		/* The caller is told that they failed, so they must never run. */
		rxe_ring_consume(&sender->ring, rxe_ring_posted(&sender->ring));
		return rxe_refuse(&qp->id, -EINVAL, "cannot send in state %s, before RTS",
				  rxe_state_name(state));
	}
	if (!sender->backlogged)
		rxe_sender_run(sender);
	return 0;
}

static bool may_need_memory(const struct rxe_sender *sender, const struct rxe_wqe *wqe)
{
	if (wqe->status || wqe == sender->unsent)
		return !wqe->status;
	/*
	 * One that has asked for no ACK has probably arrived, and its consumer may know.
	 * If it has not, sending it again fails it, one probe from now.
	 */
	return rxe_psn_before(sender->unacked, wqe->end_psn) &&
	       !rxe_psn_before(sender->next_psn - sender->since_ack_req, wqe->end_psn);
}

static bool find_slot_using(const struct rxe_sender *sender, u32 key, u32 *slot)
{
	const struct rxe_ring *ring = &sender->ring;
	u32 i, posted = rxe_ring_posted(ring);
	const struct rxe_wqe *wqe;

	list_for_each_entry(wqe, &sender->wqes, node) {
		*slot = wqe->slot;
		if (rxe_sges_use_key(wqe->sge, wqe->num_sge, key) && may_need_memory(sender, wqe))
			return true;
	}
	for (i = sender->num_wqes; i < posted; i++) {
		*slot = (ring->index + i) & ring->mask;
		if (rxe_slot_uses_key(sender_qp(sender), rxe_ring_slot(ring, *slot), key))
			return true;
	}
	return false;
}

/* @key is gone. If a WQE needs it, fail now: the peer may never make it run again. */
void rxe_sender_revoke(struct rxe_sender *sender, u32 key)
{
	struct rxe_qp *qp = sender_qp(sender);
	u32 slot;

	if (!READ_ONCE(sender->num_wqes) && !rxe_ring_posted(&sender->ring))
		return;

	guard(spinlock_bh)(&sender->half.lock);
	if (!rxe_qp_sends(qp) || !find_slot_using(sender, key, &slot) || !rxe_qp_fail(qp))
		return;

	rxe_dbg(&qp->id, "bad key: %#x was deregistered while a send request needed it", key);
	sender->failed_slot = slot;
	sender->failed_status = IB_WC_LOC_PROT_ERR;
	rxe_sender_run(sender);
}
