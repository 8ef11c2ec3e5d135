// SPDX-License-Identifier: GPL-2.0-only
/* Running a half from its timer and its work item, and sending within a run. */
#include "transport/half.h"

/* How soon the timer runs a half whose work item has not run, or that found no room. */
#define MIN_RETRY_NS		(200 * NSEC_PER_USEC)
#define MAX_RETRY_NS		(100 * NSEC_PER_MSEC)
#define KEY_CHECK_NS		(250 * NSEC_PER_MSEC)

static void run_from_work(struct work_struct *work)
{
	struct rxe_half *half = container_of(work, struct rxe_half, work);

	spin_lock_bh(&half->lock);
	half->run(half);
	spin_unlock_bh(&half->lock);
}

static enum hrtimer_restart run_from_timer(struct hrtimer *timer)
{
	struct rxe_half *half = container_of(timer, struct rxe_half, timer);

	spin_lock(&half->lock);
	half->timer_at = RXE_NEVER;
	half->run(half);
	spin_unlock(&half->lock);
	return HRTIMER_NORESTART;
}

/* The caller initialises the lock, so that each half has its own lockdep class. */
void rxe_half_init(struct rxe_half *half, const struct rxe_accessor *who, struct mem_cgroup *memcg,
		   void (*run)(struct rxe_half *half))
{
	half->run = run;
	half->memcg = memcg;
	INIT_WORK(&half->work, run_from_work);
	hrtimer_setup(&half->timer, run_from_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
	half->timer_at = RXE_NEVER;
	half->cursor.who = *who;
	half->cursor.who.debug = &half->debug;
	half->cursor.waiter.resume = &half->work;
	rxe_tx_init(&half->tx, who->id, &half->work);
	rxe_held_init(&half->held);
}

void rxe_half_reset(struct rxe_half *half)
{
	lockdep_assert_held(&half->lock);

	rxe_cursor_release(&half->cursor);
	rxe_fault_abandon(&half->cursor.waiter);
	rxe_ooo_clear(&half->held.queue);
	rxe_tx_reset(&half->tx);
	half->blocked = false;
}

/* The QP is in RESET, where running a half starts none of these again. */
void rxe_half_stop(struct rxe_half *half)
{
	hrtimer_cancel(&half->timer);
	cancel_work_sync(&half->work);
	rxe_tx_drain(&half->tx);
}

/*
 * Deadlines move later with every acknowledgment, and reprogramming a timer is
 * dear. So it is only ever moved earlier; a run that comes too soon asks again.
 */
void rxe_half_wake_at(struct rxe_half *half, u64 when)
{
	lockdep_assert_held(&half->lock);

	if (when < half->timer_at) {
		half->timer_at = when;
		hrtimer_start(&half->timer, ns_to_ktime(when), HRTIMER_MODE_ABS_SOFT);
	}
}

/* A real-time process that polls there would keep the work item out, but not the timer. */
void rxe_half_defer_on(struct rxe_half *half, int cpu)
{
	half->unfinished = true;
	queue_work_on(cpu, rxe_wq, &half->work);
	rxe_half_wake_at(half, ktime_get_ns() + MIN_RETRY_NS);
}

void rxe_half_end(struct rxe_half *half, u64 deadline)
{
	rxe_cursor_release(&half->cursor);
	deadline = min(deadline, rxe_tx_flush(&half->tx));
	if (likely(!half->blocked) || half->budget != RXE_BUDGET)
		half->blocked_since = 0;

	if (unlikely(half->blocked)) {
		u64 now = ktime_get_ns();

		half->blocked_since = half->blocked_since ?: now;
		deadline = min(deadline, now + clamp_t(u64, now - half->blocked_since, MIN_RETRY_NS,
						       MAX_RETRY_NS));
	} else if (unlikely(half->budget <= 0)) {
		rxe_half_defer_on(half, smp_processor_id());
	}
	rxe_half_wake_at(half, deadline);
	set_active_memcg(half->outer_memcg);
}

/*
 * Deregistering tells no QP, or its cost would grow with their number. So a half that waits
 * for its peer in the middle of using a key looks now and then whether the key is still there.
 */
bool rxe_half_keys_are_due(struct rxe_half *half)
{
	bool due = half->now >= half->check_keys_at;

	if (due)
		half->check_keys_at = half->now + KEY_CHECK_NS;
	rxe_half_wake_at(half, half->check_keys_at);
	return due;
}

static int send_part(struct rxe_half *half, struct rxe_part *part)
{
	int err;

	if (half->nested)
		part->flags |= RXE_TX_DEFER;
	err = rxe_tx_send(&half->tx, part);
	if (likely(err != -ENOBUFS))
		return err;
	half->blocked = true;
	return -EAGAIN;
}

/*
 * Sends @part, whose payload is at its data or else at the half's cursor. Afterwards its @sent
 * says how far that went. -EAGAIN means that the half will be run again, and any other error
 * is the cursor's.
 */
int rxe_half_send(struct rxe_half *half, struct rxe_part *part)
{
	int err;

	/* So inline data, which has no cursor, never makes a range of several packets. */
	static_assert(RXE_MAX_INLINE <= 2 * RXE_MIN_MTU);
	if (half->budget <= 0)
		return -EAGAIN;

	part->pkt.source = part->data ? NULL : &half->cursor;
	part->limit = min_t(u32, part->count, half->budget);
	err = send_part(half, part);
	half->budget -= part->sent;
	if (likely(err != -ENETUNREACH))
		return !err && part->sent < part->count ? -EAGAIN : err;

	/* Packets that have no route are as good as sent: they are lost. */
	half->budget--;
	part->sent = part->count;
	return 0;
}

/* Sends an ACK or a CNP. Returns false if the half will be run again for it. */
bool rxe_half_send_control(struct rxe_half *half, const struct rxe_packet *pkt,
			   enum rxe_tx_flags flags)
{
	struct rxe_part part = RXE_SINGLE_PART(*pkt, flags);

	part.pkt.count = 1;
	part.flags |= RXE_TX_CONTROL | RXE_TX_RELIABLE | RXE_TX_NO_WAIT;
	return send_part(half, &part) != -EAGAIN;
}
