// SPDX-License-Identifier: GPL-2.0-only
/* Receive queues. A QP's own queue and an SRQ use the same structure. */
#include "log.h"
#include "queue/rq.h"
#include "wire/packet.h"

/* Initialises a zeroed queue. The last two arguments are as for rxe_ring_create(). May sleep. */
int rxe_rq_init(struct rxe_rq *rq, const struct rxe_id *owner, const struct ib_pd *pd, u32 capacity,
		u32 max_sge, struct ib_ucontext *context, struct mminfo *info)
{
	spin_lock_init(&rq->lock);
	rq->owner = owner;
	rq->pd = pd;
	rq->max_sge = max_sge;
	return rxe_ring_create(&rq->ring, owner, capacity, rxe_rq_slot_size(max_sge), context,
			       info);
}

/**
 * rxe_rq_swap_ring() - Move a queue's WQEs to a new ring, for modify_srq.
 * @rq: the queue
 * @ring: the new ring; on success it is replaced by the old one, for the caller to destroy
 * @capacity: the size that the consumer has requested
 *
 * Context: Takes the queue's lock.
 * Return: 0, or -EINVAL if the queue holds more than @capacity WQEs.
 */
int rxe_rq_swap_ring(struct rxe_rq *rq, struct rxe_ring *ring, u32 capacity)
{
	u32 count;

	guard(spinlock_irqsave)(&rq->lock);
	count = rxe_ring_posted(&rq->ring);
	if (count > capacity)
		return rxe_refuse(rq->owner, -EINVAL,
				  "max_wr %u is below the %u requests that it holds",
				  capacity, count);

	rxe_ring_copy(ring, &rq->ring, rq->ring.index, count);
	swap(*ring, rq->ring);
	return 0;
}

static int post_one(struct rxe_rq *rq, const struct ib_recv_wr *wr)
{
	struct rxe_recv_wqe *wqe = rxe_ring_vacant_slot(&rq->ring);
	u64 length = 0;
	int i;

	if (wr->num_sge < 0 || wr->num_sge > rq->max_sge)
		return rxe_refuse(rq->owner, -EINVAL, "num_sge %d is above the limit of %u",
				  wr->num_sge, rq->max_sge);
	if (!wqe)
		return rxe_refuse(rq->owner, -ENOMEM, "the receive queue is full, at %u requests",
				  rq->ring.mask);

	for (i = 0; i < wr->num_sge; i++) {
		const struct ib_sge *sge = &wr->sg_list[i];

		wqe->dma.sge[i] = (struct rxe_sge){ sge->addr, sge->length, sge->lkey };
		length += sge->length;
	}
	if (length > RXE_MAX_MESSAGE_LEN)
		return rxe_refuse(rq->owner, -EINVAL, "length %llu is above the limit of %llu",
				  length, RXE_MAX_MESSAGE_LEN);

	wqe->wr_id = wr->wr_id;
	wqe->dma.num_sge = wr->num_sge;
	rxe_ring_post(&rq->ring);
	return 0;
}

/* Posts a kernel consumer's receives, from any context. A process writes to the ring itself. */
int rxe_rq_post(struct rxe_rq *rq, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad_wr)
{
	guard(spinlock_irqsave)(&rq->lock);
	for (; wr; wr = wr->next) {
		int err = post_one(rq, wr);

		if (err) {
			*bad_wr = wr;
			return err;
		}
	}
	return 0;
}

static void copy_receive(const struct rxe_rq *rq, const struct rxe_recv_wqe *wqe,
			 struct rxe_receive *receive)
{
	u32 i, num_sge = READ_ONCE(wqe->dma.num_sge);
	u64 length = 0;

	receive->malformed = num_sge > rq->max_sge;
	if (receive->malformed) {
		rxe_dbg(rq->owner, "num_sge %u is above the limit of %u", num_sge, rq->max_sge);
		num_sge = 0;
	}

	memcpy(receive->sge, wqe->dma.sge, num_sge * sizeof(*receive->sge));
	/* The process can change the slot, so keep the compiler from reading it again. */
	barrier();
	for (i = 0; i < num_sge; i++)
		length += receive->sge[i].length;

	receive->wr_id = wqe->wr_id;
	receive->num_sge = num_sge;
	receive->length = min(length, RXE_MAX_MESSAGE_LEN);
}

/**
 * rxe_rq_take() - Copy the oldest receive WQE, and free its slot.
 * @rq: the queue
 * @receive: the destination; its SGE array must have room for rq->max_sge entries
 *
 * This also triggers the SRQ limit event.
 *
 * Context: Any context. Takes the queue's lock.
 * Return: false if the queue is empty.
 */
bool rxe_rq_take(struct rxe_rq *rq, struct rxe_receive *receive)
{
	u32 posted;

	guard(spinlock_irqsave)(&rq->lock);
	posted = rxe_ring_posted(&rq->ring);
	if (!posted)
		return false;

	copy_receive(rq, rxe_ring_slot(&rq->ring, rq->ring.index), receive);
	rxe_ring_consume(&rq->ring, 1);
	if (posted - 1 < rq->limit) {
		rq->limit = 0;
		queue_work(rxe_wq, rq->limit_work);
	}
	return true;
}

bool rxe_rq_is_empty(struct rxe_rq *rq)
{
	guard(spinlock_irqsave)(&rq->lock);
	return !rxe_ring_posted(&rq->ring);
}

/* Drops all posted WQEs without completing them. */
void rxe_rq_discard(struct rxe_rq *rq)
{
	guard(spinlock_irqsave)(&rq->lock);
	rxe_ring_consume(&rq->ring, rxe_ring_posted(&rq->ring));
}
