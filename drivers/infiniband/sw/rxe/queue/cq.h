/* SPDX-License-Identifier: GPL-2.0-only */
/* Completion queues. */
#ifndef RXE_QUEUE_CQ_H
#define RXE_QUEUE_CQ_H

#include "queue/ring.h"

/**
 * struct rxe_cq - a completion queue
 * @ibcq: the RDMA core's CQ
 * @id: identifies the CQ
 * @ignore_overrun: drop completions silently when the CQ is full
 * @lock: protects @ring through @failed; IRQ-safe
 * @ring: the completions
 * @armed: the kind of completion that raises the next event, or 0 if the CQ is not armed
 * @event_index: the producer index when the last completion event was raised
 * @had_event: @event_index is valid
 * @overflowed: the CQ has overflowed
 * @failed: an injected fault has failed the CQ
 * @notify_work: calls a kernel consumer's completion handler
 * @error_work: raises IB_EVENT_CQ_ERR
 */
struct rxe_cq {
	struct ib_cq ibcq;
	struct rxe_id id;
	bool ignore_overrun;

	spinlock_t lock;		/* protects ring through failed */
	struct rxe_ring ring;
	enum ib_cq_notify_flags armed;
	u32 event_index;
	bool had_event;
	bool overflowed;
	bool failed;

	struct work_struct notify_work;
	struct work_struct error_work;
};

/**
 * struct rxe_cq_status - a snapshot of a CQ, for the diagnostics
 * @num: the CQ's number
 * @consumer: the consumer index, which changes when the CQ is polled
 * @unpolled: number of completions in the CQ
 * @armed: the kind of completion that raises the next event, or 0
 * @has_channel: the CQ has a user-space completion channel
 * @announced: one of the unpolled completions has raised an event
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
