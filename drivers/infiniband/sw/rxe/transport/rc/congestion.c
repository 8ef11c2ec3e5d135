// SPDX-License-Identifier: GPL-2.0-only
/*
 * Slow start, then additive increase and multiplicative decrease. As in TCP-Illinois, loss
 * decides the direction and the queueing delay decides the step: a loss with no queue behind
 * it is taken for a bad link and costs little, and one behind a standing queue costs what it
 * costs CUBIC. As in Swift, the window can fall below one packet, and is then kept by pacing.
 */
#include <linux/bits.h>
#include <linux/math64.h>

#include "transport/rc/congestion.h"

#define ONE			((u32)BIT(RXE_CWND_SHIFT))
#define MIN_CWND		(ONE / 32)
#define MAX_CWND		(RXE_MAX_WINDOW * ONE)
/* Shares of the window that a loss takes off. */
#define MIN_DECREASE		(ONE / 32)
#define MAX_DECREASE		(ONE * 5 / 16)
/* From this size on, a window may build a queue of its own, and outgrow Reno's. */
#define LARGE_WINDOW		64
/* Under congestion a PSN adds 1/SLOW_INCREASE, until there have been CALM_ROUNDS without loss. */
#define SLOW_INCREASE		96
#define CALM_ROUNDS		64
#define MARKED_INCREASE		(ONE / 16)
/* However long the path, a queue that stands this long means that it is full. */
#define MAX_DELAY_LIMIT_NS	NSEC_PER_MSEC

/* More than one loss in LOSS_WEIGHT PSNs, for long enough to fill the bucket, is overload. */
#define LOSS_WEIGHT		6
#define LOSS_BUCKET		96
#define OVERLOAD_PSNS		16384

/* A sender may run this far ahead of its pace, so that short paths need no timer. */
#define BURST_NS		NSEC_PER_MSEC
#define MAX_PAUSE_NS		(250 * NSEC_PER_MSEC)

void rxe_congestion_init(struct rxe_congestion *cc)
{
	*cc = (struct rxe_congestion){ .cwnd = RXE_INITIAL_WINDOW * ONE, .ssthresh = MAX_CWND };
}

/*
 * The queueing delay that counts as congestion, beyond the jitter: up to two round trips, but
 * far less for a small window, which cannot have built so much of a queue by itself.
 */
static u64 delay_limit(const struct rxe_congestion *cc, const struct rxe_rtt *rtt)
{
	u64 window = min_t(u32, rxe_congestion_window(cc), LARGE_WINDOW);
	u64 limit = 2 * window * window * rtt->min_rtt / (LARGE_WINDOW * LARGE_WINDOW);

	return min_t(u64, limit, MAX_DELAY_LIMIT_NS) + rtt->rttvar / 4 * 3;
}

static bool is_congested(const struct rxe_congestion *cc, const struct rxe_rtt *rtt)
{
	return cc->overload || rxe_rtt_queue_delay(rtt) > delay_limit(cc, rtt);
}

/*
 * For each PSN acknowledged. Reno's packet per round trip is too little for a large window on
 * an empty path, and too much where many small windows share a queue. There, as in H-TCP, the
 * increase starts low and rises for as long as nothing is lost.
 */
static u32 increase_per_psn(const struct rxe_congestion *cc, const struct rxe_rtt *rtt)
{
	u32 reno = ONE / rxe_congestion_window(cc);

	/* A mark costs no packet, so there may be more of them. */
	if (cc->marked && cc->calm < CALM_ROUNDS * ONE)
		return min(reno, MARKED_INCREASE);
	if (is_congested(cc, rtt)) {
		u32 ramp = (cc->calm - min(cc->calm, CALM_ROUNDS * ONE)) / CALM_ROUNDS;

		return min(reno, min(cc->cwnd + ONE / 4, ONE) / SLOW_INCREASE +
				 ramp / rxe_congestion_window(cc));
	}
	if (rxe_rtt_queue_delay(rtt) < rtt->min_rtt / 8)
		return max(reno, ONE / LARGE_WINDOW);
	return reno;
}

/* A window that is not used has not been shown to fit, nor to be at fault. */
static bool is_cwnd_limited(const struct rxe_congestion *cc, u32 flight)
{
	return 2 * flight >= rxe_congestion_window(cc);
}

/* @flight PSNs were outstanding, of which @acked no longer are. It is 0 during a recovery. */
void rxe_congestion_acked(struct rxe_congestion *cc, const struct rxe_rtt *rtt, u32 acked,
			  u32 flight)
{
	cc->loss_level -= min_t(u32, cc->loss_level, acked);
	/* Loss that goes on below one packet, with no delay, is likely the link's after all. */
	if (cc->cwnd < ONE * 3 / 4 && rxe_rtt_queue_delay(rtt) < rtt->min_rtt / 32)
		cc->overload -= min_t(u32, cc->overload, OVERLOAD_PSNS / 256);
	cc->overload -= min_t(u32, cc->overload, acked);
	if (!is_cwnd_limited(cc, flight))
		return;

	acked = min(acked, rxe_congestion_window(cc));
	cc->calm = min(cc->calm + acked * (ONE / rxe_congestion_window(cc)), 4 * CALM_ROUNDS * ONE);
	if (cc->cwnd < cc->ssthresh)
		cc->cwnd = min(cc->cwnd + acked * ONE, cc->ssthresh);
	else
		cc->cwnd = min(cc->cwnd + acked * increase_per_psn(cc, rtt), MAX_CWND);
}

static void decrease_window(struct rxe_congestion *cc, u32 share)
{
	cc->cwnd = max(cc->cwnd - (u32)((u64)cc->cwnd * share >> RXE_CWND_SHIFT), MIN_CWND);
	cc->ssthresh = cc->cwnd;
	cc->calm = 0;
	cc->marked = false;
}

/* The caller reports one loss or mark for each window. */
void rxe_congestion_lost(struct rxe_congestion *cc, const struct rxe_rtt *rtt, u32 flight)
{
	u32 share;

	cc->prior_cwnd = cc->cwnd;
	cc->prior_ssthresh = cc->ssthresh;
	if (is_congested(cc, rtt)) {
		decrease_window(cc, MAX_DECREASE);
	} else if (is_cwnd_limited(cc, flight)) {
		share = div64_u64((u64)MAX_DECREASE * rxe_rtt_queue_delay(rtt),
				  delay_limit(cc, rtt) + 1);
		decrease_window(cc, max(share, MIN_DECREASE));
	}
}

void rxe_congestion_marked(struct rxe_congestion *cc)
{
	cc->prior_cwnd = cc->cwnd;
	cc->prior_ssthresh = cc->ssthresh;
	decrease_window(cc, MAX_DECREASE);
	cc->marked = true;
}

/*
 * For each repair, of @psns. Beyond a lone packet they come off the window, as in Relentless
 * TCP, until a third of it is left.
 *
 * More loss than a bad link would have betrays a queue that the delay does not show: one that
 * is too short, or has never been seen empty. So does losing much of the first windows.
 */
void rxe_congestion_repairing(struct rxe_congestion *cc, const struct rxe_rtt *rtt, u32 psns)
{
	if (psns > 1 && cc->cwnd > cc->prior_cwnd / 3)
		decrease_window(cc, min(psns * ONE / rxe_congestion_window(cc), MAX_DECREASE));

	cc->loss_level += LOSS_WEIGHT;
	if (cc->loss_level >= LOSS_BUCKET || (!rtt->min_rtt && psns >= RXE_INITIAL_WINDOW / 4)) {
		cc->loss_level = LOSS_BUCKET / 2;
		cc->overload = OVERLOAD_PSNS;
	}
}

/* Nothing gets through. Slow start will lead back to most of the window. */
void rxe_congestion_timed_out(struct rxe_congestion *cc)
{
	if (cc->cwnd <= ONE)
		return;
	decrease_window(cc, MAX_DECREASE);
	cc->cwnd = min(cc->cwnd, ONE);
}

/* The last loss was reordering. */
void rxe_congestion_undo(struct rxe_congestion *cc)
{
	if (cc->prior_cwnd > cc->cwnd) {
		cc->cwnd = cc->prior_cwnd;
		cc->ssthresh = cc->prior_ssthresh;
	}
}

/* Returns when more may follow @psns that left at @now, and could have at @pace_at. */
u64 rxe_congestion_pace(const struct rxe_congestion *cc, const struct rxe_rtt *rtt, u64 pace_at,
			u32 psns, u64 now)
{
	if (unlikely(cc->cwnd < ONE))
		return now + min_t(u64, div_u64((u64)rtt->standing * ONE, cc->cwnd), MAX_PAUSE_NS);
	if (rtt->min_rtt < 2 * BURST_NS)
		return 0;
	/* Twice the window in a round trip leaves room for slow start. */
	return max(pace_at, now - BURST_NS) +
	       div_u64((u64)rtt->min_rtt * psns, 2 * rxe_congestion_window(cc));
}
