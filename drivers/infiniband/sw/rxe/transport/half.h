/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the send half and the receive half of a QP have in common.
 *
 * Whoever holds a half's lock owns all of the half, and does the work that is due: a doorbell in
 * its system call, a packet or the timer in their softirq. One such turn is called a run. A run
 * stops after RXE_BUDGET packets and leaves the rest to the work item. It never waits for a peer,
 * and never calls a kernel consumer.
 *
 * The local link delivers payloads while the sending half is locked. A send half may wait for the
 * lock of a receive half; a receive half may only try the lock of a send half. A half that is
 * entered in this way is marked as nested, and the delivery of its own packets is deferred.
 */
#ifndef RXE_TRANSPORT_HALF_H
#define RXE_TRANSPORT_HALF_H

#include <linux/hrtimer.h>
#include <linux/sched/mm.h>

#include "link/link.h"
#include "memory/cursor.h"
#include "transport/held.h"

#define RXE_BUDGET	256

/**
 * struct rxe_half - the send half or the receive half of a QP
 * @lock: taken with bottom halves disabled
 * @run: does one run, with @lock held
 * @work: runs the half when a run was cut short or could not start
 * @timer: runs the half at the earliest deadline
 * @timer_at: when @timer expires, or RXE_NEVER
 * @memcg: the cgroup that is charged for what a run allocates
 * @outer_memcg: the active cgroup to restore at the end of the run
 * @now: the time at the start of the run
 * @budget: how many more packets this run may send
 * @nested: the owner also holds the lock of another half
 * @blocked: this run found no memory, or no room in the host's queues
 * @unfinished: the work item has been queued to continue, so a doorbell need do nothing
 * @blocked_since: since when every run has been blocked without sending anything, or 0
 * @next_cnp_at: no CNP is sent before this time
 * @check_keys_at: see rxe_half_keys_are_due()
 * @cursor: the position in the registered memory that is being read or written
 * @tx: the sending end of the link
 * @held: packets that arrived out of order or during a page fault
 * @debug: for the diagnostics; NULL until the first loss or error, then kept until the QP is freed
 */
struct rxe_half {
	spinlock_t lock;		/* protects the whole half */
	void (*run)(struct rxe_half *half);
	struct work_struct work;
	struct hrtimer timer;
	u64 timer_at;
	struct mem_cgroup *memcg;

	struct mem_cgroup *outer_memcg;
	u64 now;
	int budget;
	bool nested;
	bool blocked;
	bool unfinished;

	u64 blocked_since;
	u64 next_cnp_at;
	u64 check_keys_at;
	struct rxe_cursor cursor;
	struct rxe_tx tx;
	struct rxe_held held;
	struct rxe_debug_state *debug;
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

/* Begins a run, which rxe_half_end() ends. The caller holds the half's lock. */
static inline void rxe_half_begin(struct rxe_half *half)
{
	half->outer_memcg = set_active_memcg(half->memcg);
	half->now = ktime_get_ns();
	half->budget = RXE_BUDGET;
	half->blocked = false;
	half->unfinished = false;
}

/* Flags for memory that outlasts a run. It is charged to the QP's cgroup, even over its limit. */
static inline gfp_t rxe_half_gfp(const struct rxe_half *half)
{
	return GFP_ATOMIC | __GFP_NOWARN | (half->memcg ? __GFP_ACCOUNT : 0);
}

/* Returns the half's debug state for reading. The half's lock is not needed. */
static inline const struct rxe_debug_state *rxe_half_debug(const struct rxe_half *half)
{
	/* Pairs with the release in rxe_debug_state_get(). */
	return smp_load_acquire(&half->debug) ?: &rxe_empty_debug_state;
}

static inline const struct rxe_reason *rxe_half_reason(const struct rxe_half *half)
{
	return &rxe_half_debug(half)->reason;
}

/* Asks for a run of @half in its work item. The half's lock is not needed. */
static inline void rxe_half_kick(struct rxe_half *half)
{
	queue_work(rxe_wq, &half->work);
}

#endif /* RXE_TRANSPORT_HALF_H */
