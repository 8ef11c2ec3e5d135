/* SPDX-License-Identifier: GPL-2.0-only */
/* Completion queues. */
#ifndef RXE_QUEUE_CQ_H
#define RXE_QUEUE_CQ_H

#include "queue/ring.h"

struct rxe_cq {
	struct ib_cq ibcq;
	struct rxe_id id;
	bool ignore_overrun;

	spinlock_t lock;		/* the next four; taken from any context */
	struct rxe_ring ring;
	enum ib_cq_notify_flags armed;	/* 0 if it is not */
	bool overflowed;
	bool failed;			/* by an injected fault */

	struct work_struct notify_work;
	struct work_struct error_work;
};

static inline struct rxe_cq *to_rxe_cq(struct ib_cq *ibcq)
{
	return container_of(ibcq, struct rxe_cq, ibcq);
}

int rxe_cq_init(struct rxe_cq *cq, u32 capacity, struct ib_ucontext *context, struct mminfo *info);
void rxe_cq_cleanup(struct rxe_cq *cq);
int rxe_cq_swap_ring(struct rxe_cq *cq, struct rxe_ring *ring, u32 capacity);
int rxe_cq_push(struct rxe_cq *cq, const struct ib_wc *wc, bool solicited);
int rxe_cq_pop(struct rxe_cq *cq, int wanted, struct ib_wc *wc);
u32 rxe_cq_count(struct rxe_cq *cq);
u32 rxe_cq_backlog(struct rxe_cq *cq, u32 *consumer);
void rxe_cq_fail(struct rxe_cq *cq);
bool rxe_cq_arm(struct rxe_cq *cq, enum ib_cq_notify_flags type);

static inline size_t rxe_cq_slot_size(bool user)
{
	return user ? sizeof(struct ib_uverbs_wc) : sizeof(struct ib_wc);
}

#endif /* RXE_QUEUE_CQ_H */
