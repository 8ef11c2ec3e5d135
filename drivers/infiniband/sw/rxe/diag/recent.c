// SPDX-License-Identifier: GPL-2.0-only
/*
 * Shows a QP's most recent work requests and completions. A ring slot keeps its contents until it
 * is reused, so they can be read from the rings at no cost to the data path. The process can
 * overwrite its rings, so the values are only printed, never trusted.
 */
#include <linux/seq_file.h>

#include "diag/owner.h"
#include "diag/recent.h"

#define MAX_SHOWN	8U
/* Limits the search of a CQ, which many QPs may share, because it runs with interrupts off. */
#define MAX_SEARCHED	256U

static void begin_line(struct seq_file *file, const struct rxe_qp *qp, const char *entry)
{
	rxe_show_text(file, "device", qp->id.dev->ibdev.name);
	seq_printf(file, "qp=%u entry=%s ", qp->id.num, entry);
}

static void show_states(struct seq_file *file, const struct rxe_qp *qp)
{
	int shift;

	for (shift = 32 - RXE_STATE_BITS; shift >= 0; shift -= RXE_STATE_BITS) {
		u32 state = qp->past_states >> shift & (BIT(RXE_STATE_BITS) - 1);

		if (!state)
			continue;
		begin_line(file, qp, "state");
		seq_printf(file, "state=%s\n", rxe_state_name(state - 1));
	}
}

static void show_sends(struct seq_file *file, const struct rxe_qp *qp)
{
	const struct rxe_ring *ring = &qp->sender.ring;
	u32 age, end = rxe_ring_producer(ring);

	for (age = min(MAX_SHOWN, ring->mask); age; age--) {
		const struct rxe_send_wqe *slot = rxe_ring_slot(ring, end - age);

		if (!memchr_inv(slot, 0, sizeof(*slot)))
			continue;
		begin_line(file, qp, "send");
		seq_printf(file, "wr_id=%llu opcode=%s length=%u flags=%u pending=%d\n",
			   slot->wr.wr_id, rxe_wr_name(READ_ONCE(slot->wr.opcode)),
			   slot->dma.length, slot->wr.send_flags,
			   age <= ((end - ring->index) & ring->mask));
	}
}

static void show_receives(struct seq_file *file, const struct rxe_qp *qp)
{
	struct rxe_rq *rq = qp->receiver.rq;
	const struct rxe_ring *ring = &rq->ring;
	u32 age, end;

	guard(spinlock_irqsave)(&rq->lock);
	end = rxe_ring_producer(ring);
	for (age = min(MAX_SHOWN, ring->mask); age; age--) {
		const struct rxe_recv_wqe *slot = rxe_ring_slot(ring, end - age);

		if (!memchr_inv(slot, 0, sizeof(*slot)))
			continue;
		begin_line(file, qp, "receive");
		seq_printf(file, "wr_id=%llu length=%u pending=%d\n", slot->wr_id, slot->dma.length,
			   age <= ((end - ring->index) & ring->mask));
	}
}

/*
 * Shows the newest completion first. A user QP has only user CQs, which hold struct ib_uverbs_wc.
 */
static void show_completions(struct seq_file *file, const struct rxe_qp *qp, struct rxe_cq *cq)
{
	const struct rxe_ring *ring = &cq->ring;
	u32 age, unpolled, shown = 0;

	guard(spinlock_irqsave)(&cq->lock);
	unpolled = (ring->index - rxe_ring_consumer(ring)) & ring->mask;
	for (age = 1; age <= min(MAX_SEARCHED, ring->mask) && shown < MAX_SHOWN; age++) {
		const struct ib_uverbs_wc *slot = rxe_ring_slot(ring, ring->index - age);

		if (slot->qp_num != qp->id.num)
			continue;
		shown++;
		begin_line(file, qp, "completion");
		seq_printf(file, "cq=%u wr_id=%llu opcode=%u length=%u status=%s pending=%d\n",
			   cq->id.num, slot->wr_id, slot->opcode, slot->byte_len,
			   rxe_status_name(READ_ONCE(slot->status)), age <= unpolled);
	}
}

/*
 * Both halves must be locked. The rings are skipped for a QP in RESET, which may be freeing them,
 * and for a kernel consumer, whose wr_ids are kernel pointers.
 */
void rxe_recent_show(struct seq_file *file, struct rxe_qp *qp)
{
	show_states(file, qp);
	if (!qp->user || qp->state == IB_QPS_RESET)
		return;
	show_sends(file, qp);
	show_receives(file, qp);
	show_completions(file, qp, qp->send_cq);
	if (qp->recv_cq != qp->send_cq)
		show_completions(file, qp, qp->recv_cq);
}
