/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the two halves of a QP have in common.
 *
 * Whoever holds a half's lock owns all of it, and does the work that is due:
 * a doorbell in its system call, a packet or the timer in their softirq. An
 * owner stops after RXE_BUDGET packets and leaves the rest to the work item.
 * It never waits for a peer, and never calls a kernel consumer.
 *
 * The local link delivers payloads while their sender is locked. A send half may wait for
 * the lock of a receive half; the other way round, the lock is only tried. A half that is
 * reached in that way is nested, and has its own packets delivered later.
 */
#ifndef RXE_TRANSPORT_HALF_H
#define RXE_TRANSPORT_HALF_H

#include <linux/hrtimer.h>
#include <linux/sched/mm.h>

#include "link/link.h"
#include "memory/cursor.h"
#include "transport/held.h"

#define RXE_BUDGET	256

struct rxe_half {
	spinlock_t lock;		/* taken with bottom halves off */
	void (*run)(struct rxe_half *half);
	struct work_struct work;
	struct hrtimer timer;
	u64 timer_at;			/* RXE_NEVER while the timer is off */
	struct mem_cgroup *memcg;	/* that pays for what a run allocates */
	bool nested;			/* its owner has another half locked too */

	/* The run under way. */
	struct mem_cgroup *outer_memcg;
	u64 now;
	int budget;
	bool blocked;			/* this host had no room for a packet */
	bool unfinished;		/* the budget ended it, and the work item is to go on */

	u64 blocked_since;		/* 0 if the last run was not, or sent something */
	u64 next_cnp_at;
	u64 check_keys_at;
	struct rxe_cursor cursor;
	struct rxe_tx tx;
	struct rxe_held held;
	struct rxe_debug_state *debug;	/* allocated on first use, freed with the QP */
};

void rxe_half_init(struct rxe_half *half, const struct rxe_accessor *who, struct mem_cgroup *memcg,
		   void (*run)(struct rxe_half *half));
void rxe_half_reset(struct rxe_half *half);
void rxe_half_stop(struct rxe_half *half);
void rxe_half_wake_at(struct rxe_half *half, u64 when);
void rxe_half_defer_on(struct rxe_half *half, int cpu);
void rxe_half_end(struct rxe_half *half, u64 deadline);
int rxe_half_send(struct rxe_half *half, struct rxe_part *part);
bool rxe_half_send_control(struct rxe_half *half, const struct rxe_packet *pkt,
			   enum rxe_tx_flags flags);
bool rxe_half_keys_are_due(struct rxe_half *half);

/* Begins a run, which rxe_half_end() ends. */
static inline void rxe_half_begin(struct rxe_half *half)
{
	half->outer_memcg = set_active_memcg(half->memcg);
	half->now = ktime_get_ns();
	half->budget = RXE_BUDGET;
	half->blocked = false;
	half->unfinished = false;
}

/* For what lasts beyond a run. A process pays, even if that takes it over its limit. */
static inline gfp_t rxe_half_gfp(const struct rxe_half *half)
{
	return GFP_ATOMIC | __GFP_NOWARN | (half->memcg ? __GFP_ACCOUNT : 0);
}

/* For reading, also by those who do not own the half. */
static inline const struct rxe_debug_state *rxe_half_debug(const struct rxe_half *half)
{
	/* Pairs with the release in rxe_debug_state_get(). */
	return smp_load_acquire(&half->debug) ?: &rxe_empty_debug_state;
}

static inline const struct rxe_reason *rxe_half_reason(const struct rxe_half *half)
{
	return &rxe_half_debug(half)->reason;
}

/* For those who do not own the half. */
static inline void rxe_half_kick(struct rxe_half *half)
{
	queue_work(rxe_wq, &half->work);
}

#endif /* RXE_TRANSPORT_HALF_H */
