/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the two halves of a QP have in common.
 *
 * Whoever holds a half's lock owns all of it, and does the work that is due:
 * a doorbell in its system call, a packet or the timer in their softirq. An
 * owner stops after RXE_BUDGET packets and leaves the rest to the work item.
 * It never waits for a peer, and never calls a kernel consumer.
 */
#ifndef RXE_TRANSPORT_HALF_H
#define RXE_TRANSPORT_HALF_H

#include <linux/hrtimer.h>

#include "memory/cursor.h"
#include "transport/batch_guard.h"
#include "transport/held.h"

#define RXE_BUDGET	256
/* How long a half keeps quiet when this host had no memory or no room for its packets. */
#define RXE_PAUSE_NS	(200 * NSEC_PER_USEC)

struct rxe_half {
	spinlock_t lock;		/* taken with bottom halves off */
	void (*run)(struct rxe_half *half);
	struct work_struct work;
	struct hrtimer timer;
	ktime_t timer_at;		/* KTIME_MAX while the timer is off */
	ktime_t paused_until;		/* 0 unless transmission is paused */
	ktime_t next_cnp_at;
	int budget;

	struct rxe_cursor cursor;
	struct rxe_flow flow;
	struct rxe_tx tx;
	struct rxe_batch_guard guard;
	struct rxe_held held;
};

void rxe_half_init(struct rxe_half *half, const struct rxe_accessor *who,
		   void (*run)(struct rxe_half *half));
void rxe_half_reset(struct rxe_half *half);
void rxe_half_stop(struct rxe_half *half);
void rxe_half_wake_at(struct rxe_half *half, ktime_t when);
void rxe_half_expire_held(struct rxe_half *half);
void rxe_half_pause(struct rxe_half *half);
void rxe_half_send_cnp(struct rxe_half *half, u32 remote_qpn, u16 pkey);

static inline void rxe_half_defer(struct rxe_half *half)
{
	queue_work(rxe_wq, &half->work);
}

static inline bool rxe_half_paused(struct rxe_half *half)
{
	if (likely(!half->paused_until))
		return false;

	if (ktime_before(ktime_get(), half->paused_until))
		rxe_half_wake_at(half, half->paused_until);
	else
		half->paused_until = 0;
	return half->paused_until;
}

#endif /* RXE_TRANSPORT_HALF_H */
