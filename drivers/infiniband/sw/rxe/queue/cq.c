// SPDX-License-Identifier: GPL-2.0-only
/*
 * Completion queues.
 *
 * A kernel consumer's handlers may call verbs, so they run from work items, one at a time and with
 * none of the driver's locks held. The completion handlers of uverbs and ib_alloc_cq() only wake a
 * poller, so they are called directly. Deferring those would be unsafe: ib_free_cq() stops its
 * poller before it destroys the CQ, and a late handler would restart it.
 */
#include "log.h"
#include "queue/cq.h"

/*
 * IBV_WC_WITH_INV. The kernel's IB_WC_WITH_INVALIDATE has the value that user space reads as
 * IBV_WC_IP_CSUM_OK.
 */
#define USER_WC_WITH_INV	BIT(3)

static void call_completion_handler(struct rxe_cq *cq)
{
	if (cq->ibcq.comp_handler)
		cq->ibcq.comp_handler(&cq->ibcq, cq->ibcq.cq_context);
}

/* Returns true if the CQ was created by uverbs or by ib_alloc_cq(). */
static bool has_core_handler(const struct rxe_cq *cq)
{
	return cq->ring.mapping || cq->ibcq.wc;
}

static void notify_consumer(struct work_struct *work)
{
	/* If the handler raises a softirq, run it at once instead of leaving it to ksoftirqd. */
	local_bh_disable();
	call_completion_handler(container_of(work, struct rxe_cq, notify_work));
	local_bh_enable();
}

static void report_error(struct work_struct *work)
{
	struct ib_cq *ibcq = &container_of(work, struct rxe_cq, error_work)->ibcq;
	struct ib_event event = {
		.device = ibcq->device,
		.element.cq = ibcq,
		.event = IB_EVENT_CQ_ERR,
	};

	if (ibcq->event_handler)
		ibcq->event_handler(&event, ibcq->cq_context);
}

/* Initialises a zeroed CQ. The last two arguments are as for rxe_ring_create(). May sleep. */
int rxe_cq_init(struct rxe_cq *cq, u32 capacity, struct ib_ucontext *context, struct mminfo *info)
{
	spin_lock_init(&cq->lock);
	INIT_WORK(&cq->notify_work, notify_consumer);
	INIT_WORK(&cq->error_work, report_error);
	return rxe_ring_create(&cq->ring, &cq->id, capacity, rxe_cq_slot_size(context), context,
			       info);
}

/* Undoes rxe_cq_init(), even a failed one. No QP uses the CQ, so nothing can requeue its work. */
void rxe_cq_cleanup(struct rxe_cq *cq)
{
	cancel_work_sync(&cq->notify_work);
	cancel_work_sync(&cq->error_work);
	rxe_ring_destroy(&cq->ring);
}

static u32 unpolled(const struct rxe_cq *cq)
{
	return (cq->ring.index - rxe_ring_consumer(&cq->ring)) & cq->ring.mask;
}

/* Returns the number of completions that have not been polled. */
u32 rxe_cq_count(struct rxe_cq *cq)
{
	guard(spinlock_irqsave)(&cq->lock);
	return unpolled(cq);
}

void rxe_cq_query(struct rxe_cq *cq, struct rxe_cq_status *status)
{
	guard(spinlock_irqsave)(&cq->lock);
	status->num = cq->id.num;
	status->consumer = rxe_ring_consumer(&cq->ring);
	status->unpolled = unpolled(cq);
	status->armed = cq->armed;
	/* uverbs stores the completion channel's event queue in cq_context. */
	status->has_channel = cq->ring.mapping && cq->ibcq.cq_context;
	status->announced = cq->had_event &&
			    ((cq->ring.index - cq->event_index) & cq->ring.mask) < status->unpolled;
}

/* Raises IB_EVENT_CQ_ERR, once. The caller must have locked a QP that uses the CQ. */
void rxe_cq_fail(struct rxe_cq *cq)
{
	guard(spinlock_irqsave)(&cq->lock);
	if (!cq->failed)
		queue_work(rxe_wq, &cq->error_work);
	WRITE_ONCE(cq->failed, true);
}

/**
 * rxe_cq_swap_ring() - Move a CQ's completions to a new ring, for resize_cq.
 * @cq: the CQ
 * @ring: the new ring; on success it is replaced by the old one, for the caller to destroy
 * @capacity: the size that the consumer has requested
 *
 * Context: Takes the CQ's lock.
 * Return: 0, or -EINVAL if the CQ holds more than @capacity completions.
 */
int rxe_cq_swap_ring(struct rxe_cq *cq, struct rxe_ring *ring, u32 capacity)
{
	u32 count;

	guard(spinlock_irqsave)(&cq->lock);
	count = unpolled(cq);
	if (count > capacity)
		return rxe_refuse(&cq->id, -EINVAL, "cqe %u is below the %u entries that it holds",
				  capacity, count);

	rxe_ring_copy(ring, &cq->ring, cq->ring.index - count, count);
	ring->index = count;
	swap(*ring, cq->ring);
	return 0;
}

static void write_user_cqe(struct ib_uverbs_wc *slot, const struct ib_wc *wc)
{
	*slot = (struct ib_uverbs_wc){
		.wr_id = wc->wr_id,
		.status = wc->status,
		.opcode = wc->opcode,
		.vendor_err = wc->vendor_err,
		.byte_len = wc->byte_len,
		.ex.invalidate_rkey = wc->ex.invalidate_rkey,
		.qp_num = wc->qp->qp_num,
		.src_qp = wc->src_qp,
		.wc_flags = (wc->wc_flags & (IB_WC_GRH | IB_WC_WITH_IMM)) |
			    (wc->wc_flags & IB_WC_WITH_INVALIDATE ? USER_WC_WITH_INV : 0),
		/* ConnectX reports the IP version here, and UCX 1.13 depends on it. */
		.sl = wc->network_hdr_type == RDMA_NETWORK_IPV4 ? 2 : 0,
		.port_num = wc->port_num,
	};
}

static int overflow(struct rxe_cq *cq)
{
	if (cq->ignore_overrun)
		return 0;

	if (!cq->overflowed) {
		cq->overflowed = true;
		rxe_dbg(&cq->id, "all %u entries are unpolled", cq->ring.mask);
		rxe_err(&cq->id, "overflowed: CQ_ERR");
		queue_work(rxe_wq, &cq->error_work);
	}
	return -ENOSPC;
}

/**
 * rxe_cq_push() - Add a completion, and raise an event if the CQ is armed for it.
 * @cq: the CQ
 * @wc: the completion
 * @solicited: the message had the solicited event bit set
 *
 * Context: Any context. Takes the CQ's lock.
 * Return: 0, or -ENOSPC if the CQ has overflowed and the caller must fail the QP.
 */
int rxe_cq_push(struct rxe_cq *cq, const struct ib_wc *wc, bool solicited)
{
	struct rxe_ring *ring = &cq->ring;
	void *slot;

	guard(spinlock_irqsave)(&cq->lock);
	if (unlikely(unpolled(cq) == ring->mask))
		return overflow(cq);

	slot = rxe_ring_slot(ring, ring->index);
	if (ring->mapping)
		write_user_cqe(slot, wc);
	else
		*(struct ib_wc *)slot = *wc;
	ring->index = rxe_ring_set_producer(ring, ring->index + 1);

	if (cq->armed == IB_CQ_NEXT_COMP || (cq->armed && (solicited || wc->status))) {
		cq->armed = 0;
		cq->event_index = ring->index;
		cq->had_event = true;
		if (has_core_handler(cq))
			call_completion_handler(cq);
		else
			queue_work(system_bh_wq, &cq->notify_work);
	}
	return 0;
}

/* Polls up to @wanted completions from a kernel consumer's CQ. Returns their number. */
int rxe_cq_pop(struct rxe_cq *cq, int wanted, struct ib_wc *wc)
{
	int i, count;
	u32 first;

	guard(spinlock_irqsave)(&cq->lock);
	first = rxe_ring_consumer(&cq->ring);
	count = clamp_t(int, wanted, 0, unpolled(cq));
	for (i = 0; i < count; i++)
		wc[i] = *(struct ib_wc *)rxe_ring_slot(&cq->ring, first + i);
	rxe_ring_set_consumer(&cq->ring, first + count);
	return count;
}

/* Arms the CQ. Returns true if it already holds completions. */
bool rxe_cq_arm(struct rxe_cq *cq, enum ib_cq_notify_flags type)
{
	guard(spinlock_irqsave)(&cq->lock);
	if (cq->armed != IB_CQ_NEXT_COMP)
		cq->armed = type == IB_CQ_SOLICITED ? IB_CQ_SOLICITED : IB_CQ_NEXT_COMP;
	return unpolled(cq);
}
