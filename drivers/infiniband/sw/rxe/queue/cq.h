/* SPDX-License-Identifier: GPL-2.0-only */
/* Completion queues. */
#ifndef RXE_QUEUE_CQ_H
#define RXE_QUEUE_CQ_H

#include "queue/ring.h"

struct rxe_cq {
	struct ib_cq ibcq;
	struct rxe_id id;
	bool ignore_overrun;

	spinlock_t lock;		/* the next six; taken from any context */
	struct rxe_ring ring;
	enum ib_cq_notify_flags armed;	/* 0 if it is not */
	u32 event_index;		/* the ring's index after the entry of the last event */
	bool had_event;		/* whether there has been such an event */
	bool overflowed;
	bool failed;			/* by an injected fault */

	struct work_struct notify_work;
	struct work_struct error_work;
};

/**
 * struct rxe_cq_status - a CQ at one moment, for the diagnostics
 * @num: its number
 * @consumer: the index that moves when it is polled
 * @unpolled: the entries that it holds
 * @armed: the kind of entry that will raise an event, or 0
 * @has_channel: a process has given it a completion channel
 * @announced: one of the unpolled entries has raised an event
 */
struct rxe_cq_status {
	u32 num;
	u32 consumer;
	u32 unpolled;
	enum ib_cq_notify_flags armed;
	bool has_channel;
	bool announced;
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
void rxe_cq_query(struct rxe_cq *cq, struct rxe_cq_status *status);
void rxe_cq_fail(struct rxe_cq *cq);
bool rxe_cq_arm(struct rxe_cq *cq, enum ib_cq_notify_flags type);

static inline size_t rxe_cq_slot_size(bool user)
{
	return user ? sizeof(struct ib_uverbs_wc) : sizeof(struct ib_wc);
}

#endif /* RXE_QUEUE_CQ_H */
