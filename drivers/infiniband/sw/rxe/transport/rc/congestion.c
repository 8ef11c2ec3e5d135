// SPDX-License-Identifier: GPL-2.0-only
/*
 * CUBIC (RFC 9438), with HyStart++ (RFC 9406) for the first slow start.
 *
 * The RFC counts in TCP segments. On Ethernet a segment carries 1448 bytes and a RoCE packet
 * 1024, so growth is scaled by that ratio to match TCP's in bytes. The same data also meets 1.4
 * times as many losses. The Reno-friendly region allows for that too, because its purpose is to
 * give TCP's goodput at the same loss rate. The window may fall to one packet instead of two,
 * because programs open many more QPs than sockets.
 */
#include <linux/bits.h>
#include <linux/limits.h>
#include <linux/math64.h>

#include "transport/rc/congestion.h"

#define ONE			((u32)BIT(RXE_CWND_SHIFT))
#define SEGMENT			(ONE * 1448 / 1024)
#define MAX_CWND		(RXE_MAX_WINDOW * ONE)
#define BETA			(ONE * 7 / 10)
/* In the Reno-friendly region a loss takes off 30% divided by the ratio, which is 21%. */
#define RENO_BETA		(ONE - (ONE - BETA) * 1024 / 1448)
/* This is about 3 * (1 - RENO_BETA) / (1 + RENO_BETA), times the square of the ratio. */
#define ALPHA			(ONE * 2 / 3)
/* The reciprocal of C, which is 0.4 segments, for times in milliseconds. */
#define ONE_OVER_C		((u32)(2500000000U / SEGMENT))
#define MAX_OFFSET_MS		BIT(15)
/* Below this, timeouts decide the goodput. Ours are shorter than TCP's, so BETA applies. */
#define SMALL_CWND		(8 * ONE)

#define MIN_RTT_THRESH		(4 * NSEC_PER_MSEC)
#define MAX_RTT_THRESH		(16 * NSEC_PER_MSEC)
#define MIN_RTT_DIVISOR		8
#define CSS_GROWTH_DIVISOR	4
#define CSS_ROUNDS		5

void rxe_congestion_init(struct rxe_congestion *cc)
{
	*cc = (struct rxe_congestion){ { .cwnd = RXE_INITIAL_WINDOW * ONE, .ssthresh = U32_MAX } };
}

/**
 * rxe_congestion_end_round() - give HyStart++ the RTT of the round that has ended
 * @cc: the congestion state
 * @rtt: the round's only sample, in nanoseconds, which is used as its minimum
 */
void rxe_congestion_end_round(struct rxe_congestion *cc, u32 rtt)
{
	u32 last = cc->last_round_rtt;

	if (cc->cubic.ssthresh != U32_MAX)
		return;
	cc->last_round_rtt = rtt;
	if (!cc->css_baseline_rtt) {
		cc->css_rounds = 0;
		if (last && rtt >= last + clamp_t(u32, last / MIN_RTT_DIVISOR, MIN_RTT_THRESH,
						  MAX_RTT_THRESH))
			cc->css_baseline_rtt = rtt;
	} else if (rtt < cc->css_baseline_rtt) {
		cc->css_baseline_rtt = 0;
	} else if (++cc->css_rounds == CSS_ROUNDS) {
		cc->css_baseline_rtt = 0;
		cc->cubic.ssthresh = cc->cubic.cwnd;
	}
}

static u32 scale_window(u32 window, u32 factor)
{
	return (u64)window * factor >> RXE_CWND_SHIFT;
}

/* Returns C * t^3, in the fixed-point unit of the window. */
static u64 cubic_offset(u64 t_ms)
{
	t_ms = min_t(u64, t_ms, MAX_OFFSET_MS);
	return div_u64(t_ms * t_ms * t_ms, ONE_OVER_C);
}

static u64 w_cubic(const struct rxe_cubic *cubic, u64 t_ns)
{
	u64 t_ms = div_u64(t_ns, NSEC_PER_MSEC);

	if (t_ms < cubic->k_ms)
		return cubic->w_max - cubic_offset(cubic->k_ms - t_ms);
	return cubic->w_max + cubic_offset(t_ms - cubic->k_ms);
}

static void begin_avoidance(struct rxe_cubic *cubic)
{
	u32 bit;

	cubic->w_max = max(cubic->w_max, cubic->cwnd);
	cubic->w_est = cubic->cwnd;
	cubic->t_ns = 0;
	/* K is a cube root, which this finds bit by bit. */
	cubic->k_ms = 0;
	for (bit = MAX_OFFSET_MS; bit; bit /= 2)
		if (cubic_offset(cubic->k_ms + bit) < cubic->w_max - cubic->cwnd)
			cubic->k_ms += bit;
}

static void avoid_congestion(struct rxe_cubic *cubic, u32 acked, u32 srtt)
{
	u32 share = div_u64((u64)acked * ONE * ONE, cubic->cwnd), target;

	cubic->w_est += scale_window(ALPHA, share);
	if (w_cubic(cubic, cubic->t_ns) < cubic->w_est) {
		cubic->cwnd = max(cubic->cwnd, cubic->w_est);
		return;
	}
	target = clamp_t(u64, w_cubic(cubic, cubic->t_ns + srtt), cubic->cwnd, cubic->cwnd / 2 * 3);
	cubic->cwnd += scale_window(target - cubic->cwnd, min(share, ONE));
}

/**
 * rxe_congestion_acked() - grow the window for newly acknowledged PSNs
 * @cc: the congestion state
 * @acked: the number of those PSNs
 * @flight: the most PSNs that were outstanding in the last round trip
 * @srtt: the smoothed RTT
 * @now: the current time
 *
 * The window grows, and the cubic function's clock runs, only while half of the window is in use.
 */
void rxe_congestion_acked(struct rxe_congestion *cc, u32 acked, u32 flight, u32 srtt, u64 now)
{
	u64 elapsed = min(now - cc->acked_at, 2ULL * srtt);
	struct rxe_cubic *cubic = &cc->cubic;

	cc->acked_at = now;
	if (2 * flight < rxe_congestion_window(cc) || cubic->cwnd == MAX_CWND)
		return;

	if (rxe_in_slow_start(cc)) {
		u32 growth = acked * (cc->css_baseline_rtt ? ONE / CSS_GROWTH_DIVISOR : ONE);

		cubic->cwnd = min(cubic->cwnd + min(growth, cubic->cwnd), cubic->ssthresh);
	} else {
		if (!cubic->w_est)
			begin_avoidance(cubic);
		cubic->t_ns += elapsed;
		avoid_congestion(cubic, acked, srtt);
	}
	cubic->cwnd = min(cubic->cwnd, MAX_CWND);
}

/* Multiplicative decrease for a loss or an ECN mark. Call it at most once per window. */
void rxe_congestion_reduce(struct rxe_congestion *cc)
{
	struct rxe_cubic *cubic = &cc->cubic;
	u32 beta = cubic->cwnd == cubic->w_est && cubic->cwnd >= SMALL_CWND ? RENO_BETA : BETA;

	cc->undo = *cubic;
	cc->css_baseline_rtt = 0;
	/* Fast convergence: a flow that peaks lower than last time leaves room for others. */
	cubic->w_max = cubic->cwnd < cubic->w_max ? scale_window(cubic->cwnd, (ONE + beta) / 2) :
						    cubic->cwnd;
	/* Rounding down, as Linux does, matters where flows have only a few packets each. */
	cubic->ssthresh = max(scale_window(cubic->cwnd, beta) / ONE, 1U) * ONE;
	cubic->cwnd = cubic->ssthresh;
	cubic->w_est = 0;
}

/* Reduces the window for a lost retransmission. Slow start then returns it to ssthresh. */
void rxe_congestion_reduce_cwnd(struct rxe_congestion *cc)
{
	cc->cubic.cwnd = max(scale_window(cc->cubic.cwnd, BETA), ONE);
	rxe_congestion_forbid_undo(cc);
}

/* Restarts slow start from one packet. The caller has already reduced ssthresh. */
void rxe_congestion_timed_out(struct rxe_congestion *cc)
{
	cc->cubic.cwnd = ONE;
	cc->cubic.w_max = 0;
	cc->cubic.w_est = 0;
}

/* Returns to the first slow start, from the present window. */
void rxe_congestion_resume_slow_start(struct rxe_congestion *cc)
{
	cc->cubic = (struct rxe_cubic){ .cwnd = cc->cubic.cwnd, .ssthresh = U32_MAX };
}

/* Reverts the last reduction, whose loss has turned out to be spurious. */
void rxe_congestion_undo(struct rxe_congestion *cc)
{
	if (cc->undo.cwnd > cc->cubic.cwnd)
		cc->cubic = cc->undo;
}
