/* SPDX-License-Identifier: GPL-2.0-only */
/* Receive queues. A QP's own queue and an SRQ use the same structure. */
#ifndef RXE_QUEUE_RQ_H
#define RXE_QUEUE_RQ_H

#include "queue/ring.h"

/**
 * struct rxe_rq - a receive queue
 * @owner: the QP or SRQ, for log lines
 * @pd: the PD that the keys of its WQEs must belong to
 * @max_sge: maximum number of SGEs in a WQE
 * @lock: protects @ring and @limit; IRQ-safe
 * @ring: the posted WQEs
 * @limit: the SRQ limit, or 0 if it is not armed
 * @limit_work: raises IB_EVENT_SRQ_LIMIT_REACHED
 */
struct rxe_rq {
	const struct rxe_id *owner;
	const struct ib_pd *pd;
	u32 max_sge;

	spinlock_t lock;	/* protects ring and limit */
	struct rxe_ring ring;
	u32 limit;
	struct work_struct *limit_work;
};

/**
 * struct rxe_receive - the driver's private copy of a receive WQE
 * @wr_id: the consumer's work request ID
 * @length: total length of the SGEs, capped at the maximum message length
 * @num_sge: number of SGEs
 * @malformed: the WQE had too many SGEs, and none were copied
 * @sge: array with room for the queue's max_sge entries
 */
struct rxe_receive {
	u64 wr_id;
	u32 length;
	u32 num_sge;
	bool malformed;
	struct rxe_sge *sge;
};

static inline size_t rxe_rq_slot_size(u32 max_sge)
{
	return sizeof(struct rxe_recv_wqe) + max_sge * sizeof(struct rxe_sge);
}

int rxe_rq_init(struct rxe_rq *rq, const struct rxe_id *owner, const struct ib_pd *pd, u32 capacity,
		u32 max_sge, struct ib_ucontext *context, struct mminfo *info);
int rxe_rq_swap_ring(struct rxe_rq *rq, struct rxe_ring *ring, u32 capacity);
int rxe_rq_post(struct rxe_rq *rq, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad_wr);
bool rxe_rq_take(struct rxe_rq *rq, struct rxe_receive *receive);
bool rxe_rq_is_empty(struct rxe_rq *rq);
void rxe_rq_discard(struct rxe_rq *rq);

#endif /* RXE_QUEUE_RQ_H */
