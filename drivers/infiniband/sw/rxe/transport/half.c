// SPDX-License-Identifier: GPL-2.0-only
/* Runs a half from its timer and its work item, and sends packets within a run. */
#include "transport/half.h"

/* The timer's delay for a half whose work item has not run yet, or whose link had no room. */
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

/**
 * rxe_half_init() - initialize a half, except for its lock
 * @half: the zeroed half. The caller initializes the lock, so that each kind of half gets its own
 *	lockdep class.
 * @who: the QP's identity, for memory access checks
 * @memcg: the cgroup to charge, or NULL for a kernel consumer
 * @run: does one run; the timer and the work item call it with the lock held
 */
void rxe_half_init(struct rxe_half *half, const struct rxe_accessor *who, struct mem_cgroup *memcg,
		   void (*run)(struct rxe_half *half))
{
	half->run = run;
	half->memcg = memcg;
	INIT_WORK(&half->work, run_from_work);
	hrtimer_init(&half->timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
	half->timer.function = run_from_timer;
	half->timer_at = RXE_NEVER;
	half->cursor.who = *who;
	half->cursor.who.debug = &half->debug;
	half->cursor.waiter.resume = &half->work;
	rxe_tx_init(&half->tx, who->id, &half->work);
	half->tx.memalloc = !who->user;
	rxe_held_init(&half->held);
}

/* Drops the half's open cursor, pending page fault, out-of-order packets and link state. */
void rxe_half_reset(struct rxe_half *half)
{
	lockdep_assert_held(&half->lock);

	rxe_cursor_release(&half->cursor);
	rxe_fault_abandon(&half->cursor.waiter);
	rxe_ooo_clear(&half->held.queue);
	rxe_tx_reset(&half->tx);
	half->blocked = false;
}

/* Sleeps until the timer and the work item have stopped. The QP is in RESET, so none restarts. */
void rxe_half_stop(struct rxe_half *half)
{
	hrtimer_cancel(&half->timer);
	cancel_work_sync(&half->work);
	rxe_tx_drain(&half->tx);
}

/**
 * rxe_half_wake_at() - make sure that the timer runs a half no later than @when
 * @half: the locked half
 * @when: a time as from ktime_get_ns(), or RXE_NEVER
 *
 * Every ACK moves the deadlines later, and reprogramming a timer is expensive. So the timer is only
 * ever moved earlier, and a run that comes too soon sets it again.
 */
void rxe_half_wake_at(struct rxe_half *half, u64 when)
{
	lockdep_assert_held(&half->lock);

	if (when < half->timer_at) {
		half->timer_at = when;
		hrtimer_start(&half->timer, ns_to_ktime(when), HRTIMER_MODE_ABS_SOFT);
	}
}

/**
 * rxe_half_defer_on() - leave a half's pending work to its work item
 * @half: the locked half
 * @cpu: where the work item is to run
 *
 * The timer is set too, because a real-time process that polls on @cpu would keep the work item
 * from running.
 */
void rxe_half_defer_on(struct rxe_half *half, int cpu)
{
	half->unfinished = true;
	queue_work_on(cpu, rxe_wq, &half->work);
	rxe_half_wake_at(half, ktime_get_ns() + MIN_RETRY_NS);
}

/**
 * rxe_half_end() - end a run: flush the link, and arrange for the next run
 * @half: the locked half
 * @deadline: when the protocol needs to run again, or RXE_NEVER
 *
 * While the link has no room, the timer retries at intervals that double.
 */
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

/**
 * rxe_half_keys_are_due() - find out whether it is time to check the keys of unfinished messages
 * @half: the half, in a run
 *
 * Deregistering an MR notifies no QP, or its cost would grow with their number. Instead, a half
 * that waits for its peer in the middle of a message checks its keys periodically.
 *
 * Return: whether to check now. Either way, the timer is set for the next check.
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

/**
 * rxe_half_send() - send as much of a part as the run's budget and the link allow
 * @half: the half, in a run
 * @part: the packets. Their payloads are at @part->data, or else at the half's cursor. On return,
 *	@part->sent says how many were sent.
 *
 * Return: 0 if all were sent, -EAGAIN if the half will run again for the rest, or the cursor's
 *	error.
 */
int rxe_half_send(struct rxe_half *half, struct rxe_part *part)
{
	int err;

	/* Inline data has no cursor, so it must never make a range of several packets. */
	static_assert(RXE_MAX_INLINE <= 2 * RXE_MIN_MTU);
	if (half->budget <= 0)
		return -EAGAIN;

	part->pkt.source = part->data ? NULL : &half->cursor;
	part->limit = min_t(u32, part->count, half->budget);
	err = send_part(half, part);
	half->budget -= part->sent;
	if (likely(err != -ENETUNREACH))
		return !err && part->sent < part->count ? -EAGAIN : err;

	/* Packets that have no route count as sent and lost. */
	half->budget--;
	part->sent = part->count;
	return 0;
}

/**
 * rxe_half_send_control() - send an ACK, a NAK or a CNP, regardless of budget and queue limits
 * @half: the half, in a run
 * @pkt: the packet
 * @flags: further flags for the link
 *
 * Return: false if there was no memory. The half will then run again, and the caller may retry.
 */
bool rxe_half_send_control(struct rxe_half *half, const struct rxe_packet *pkt,
			   enum rxe_tx_flags flags)
{
	struct rxe_part part = RXE_SINGLE_PART(*pkt, flags);

	part.pkt.count = 1;
	part.flags |= RXE_TX_CONTROL | RXE_TX_RELIABLE | RXE_TX_NO_WAIT;
	return send_part(half, &part) != -EAGAIN;
}
