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

#include "debug/state.h"
#include "memory/cursor.h"
#include "net/transmit.h"
#include "transport/held.h"

#define RXE_BUDGET	256

struct rxe_half {
	spinlock_t lock;		/* taken with bottom halves off */
	void (*run)(struct rxe_half *half);
	struct work_struct work;
	struct hrtimer timer;
	u64 timer_at;			/* RXE_NEVER while the timer is off */

	/* The run under way. */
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
	struct rxe_notes *notes;	/* NULL at first; they stay until the QP is freed */
};

/* Consecutive packets of one message, whose payload is at the cursor or at @data. */
struct rxe_message_part {
	const u8 (*opcodes)[2];		/* by whether a packet is the first and the last */
	u8 service;
	bool first;
	bool last;
	bool ack_req;			/* these two are for its final packet */
	bool solicited;
	u32 mtu;
	u32 final_len;
	const u8 *data;
	enum rxe_tx_flags flags;
};

void rxe_half_init(struct rxe_half *half, const struct rxe_accessor *who,
		   void (*run)(struct rxe_half *half));
void rxe_half_reset(struct rxe_half *half);
void rxe_half_stop(struct rxe_half *half);
void rxe_half_wake_at(struct rxe_half *half, u64 when);
void rxe_half_defer_on(struct rxe_half *half, int cpu);
void rxe_half_end(struct rxe_half *half, u64 deadline);
int rxe_half_send(struct rxe_half *half, struct rxe_packet *pkt,
		  const struct rxe_message_part *part, u32 *count);
bool rxe_half_send_control(struct rxe_half *half, struct rxe_packet *pkt);
bool rxe_half_keys_are_due(struct rxe_half *half);

/* Begins a run, which rxe_half_end() ends. */
static inline void rxe_half_begin(struct rxe_half *half)
{
	half->now = ktime_get_ns();
	half->budget = RXE_BUDGET;
	half->blocked = false;
	half->unfinished = false;
}

/* For reading, also by those who do not own the half. */
static inline const struct rxe_notes *rxe_half_notes(const struct rxe_half *half)
{
	/* Pairs with the release in rxe_notes_get(). */
	return smp_load_acquire(&half->notes) ?: &rxe_no_notes;
}

static inline const struct rxe_reason *rxe_half_reason(const struct rxe_half *half)
{
	return &rxe_half_notes(half)->reason;
}

/* For those who do not own the half. */
static inline void rxe_half_kick(struct rxe_half *half)
{
	queue_work(rxe_wq, &half->work);
}

#endif /* RXE_TRANSPORT_HALF_H */
