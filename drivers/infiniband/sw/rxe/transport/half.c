// SPDX-License-Identifier: GPL-2.0-only
/* The timer and the work item of a half. Both only ask it to see what is due. */
#include "transport/half.h"

#define CNP_INTERVAL_NS		(50 * NSEC_PER_USEC)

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
	half->timer_at = KTIME_MAX;
	half->run(half);
	spin_unlock(&half->lock);
	return HRTIMER_NORESTART;
}

/* The caller initialises the lock, so that each half has its own lockdep class. */
void rxe_half_init(struct rxe_half *half, const struct rxe_accessor *who,
		   void (*run)(struct rxe_half *half))
{
	half->run = run;
	INIT_WORK(&half->work, run_from_work);
	hrtimer_setup(&half->timer, run_from_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
	half->timer_at = KTIME_MAX;
	half->cursor.who = *who;
	half->cursor.waiter.resume = &half->work;
	half->flow.dev = who->id->dev;
	INIT_LIST_HEAD(&half->held.packets);
}

void rxe_half_reset(struct rxe_half *half)
{
	lockdep_assert_held(&half->lock);

	rxe_fault_abandon(&half->cursor.waiter);
	rxe_held_clear(&half->held, half->flow.dev);
	rxe_flow_forget_route(&half->flow);
	half->guard = (struct rxe_batch_guard){};
	half->paused_until = 0;
}

/* The QP is in RESET, where running a half starts neither of these again. */
void rxe_half_stop(struct rxe_half *half)
{
	hrtimer_cancel(&half->timer);
	cancel_work_sync(&half->work);
}

/*
 * Deadlines move later with every acknowledgment, and reprogramming a timer is
 * dear. So it is only ever moved earlier; a run that comes too soon asks again.
 */
void rxe_half_wake_at(struct rxe_half *half, ktime_t when)
{
	lockdep_assert_held(&half->lock);

	if (ktime_before(when, half->timer_at)) {
		half->timer_at = when;
		hrtimer_start(&half->timer, when, HRTIMER_MODE_ABS_SOFT);
	}
}

/* Packets beyond a gap. Their sender may be dead, and if not, it will send them again. */
void rxe_half_expire_held(struct rxe_half *half)
{
	struct rxe_held *held = &half->held;

	if (ktime_before(ktime_get(), held->expires_at)) {
		rxe_half_wake_at(half, held->expires_at);
		return;
	}
	rxe_count(half->flow.dev, RXE_DROP_OUT_OF_SEQUENCE, held->count);
	rxe_held_clear(held, half->flow.dev);
}

void rxe_half_pause(struct rxe_half *half)
{
	half->paused_until = ktime_add_ns(ktime_get(), RXE_PAUSE_NS);
	rxe_half_wake_at(half, half->paused_until);
}

void rxe_half_send_cnp(struct rxe_half *half, u32 remote_qpn, u16 pkey)
{
	struct rxe_packet cnp = { .opcode = RXE_OPCODE_CNP, .pkey = pkey, .qpn = remote_qpn };
	ktime_t now = ktime_get();

	if (ktime_before(now, half->next_cnp_at))
		return;
	half->next_cnp_at = ktime_add_ns(now, CNP_INTERVAL_NS);

	rxe_tx_begin(&half->tx, &half->flow, RXE_BATCH_NEVER, false);
	if (!rxe_tx_control(&half->tx, &cnp))
		rxe_count(half->flow.dev, RXE_SENT_CNPS, 1);
	rxe_tx_flush(&half->tx);
}
