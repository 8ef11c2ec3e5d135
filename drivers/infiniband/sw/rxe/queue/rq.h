/* SPDX-License-Identifier: GPL-2.0-only */
/* Receive queues: a QP's own, or a shared one. */
#ifndef RXE_QUEUE_RQ_H
#define RXE_QUEUE_RQ_H

#include "queue/ring.h"

struct rxe_rq {
	const struct rxe_id *owner;
	const struct ib_pd *pd;
	u32 max_sge;

	spinlock_t lock;	/* the rest; taken from any context */
	struct rxe_ring ring;
	u32 limit;		/* 0 unless an SRQ has armed it */
	struct work_struct *limit_work;
};

/* The private copy of a receive WQE. */
struct rxe_receive {
	u64 wr_id;
	u32 length;
	u32 num_sge;
	bool malformed;
	struct rxe_sge *sge;	/* room for the queue's max_sge */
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
