/* SPDX-License-Identifier: GPL-2.0-only */
/* The congestion window. It counts PSNs, so it covers both requests and READ responses. */
#ifndef RXE_RC_CONGESTION_H
#define RXE_RC_CONGESTION_H

#include "transport/rc/rtt.h"

#define RXE_INITIAL_WINDOW	16
#define RXE_MAX_WINDOW		4096
/* Windows are fixed-point numbers with this many fractional bits. */
#define RXE_CWND_SHIFT		16

/* The variables of RFC 9438, with the names that it gives them. */
struct rxe_cubic {
	u32 cwnd;
	u32 ssthresh;
	u32 w_max;
	u32 w_est;		/* 0 until congestion avoidance begins */
	u32 k_ms;
	u64 t_ns;
};

/**
 * struct rxe_congestion - the congestion control state of one requester
 * @cubic: the current CUBIC state
 * @undo: @cubic before the last reduction; its cwnd is 0 if that cannot be undone
 * @acked_at: the time of the last acknowledgment
 * @last_round_rtt: the RTT of the previous round of the first slow start
 * @css_baseline_rtt: the RTT that began Conservative Slow Start, or 0 outside that phase
 * @css_rounds: the rounds spent in Conservative Slow Start
 */
struct rxe_congestion {
	struct rxe_cubic cubic;
	struct rxe_cubic undo;
	u64 acked_at;
	u32 last_round_rtt;
	u32 css_baseline_rtt;
	u8 css_rounds;
};

void rxe_congestion_init(struct rxe_congestion *cc);
void rxe_congestion_end_round(struct rxe_congestion *cc, u32 rtt);
void rxe_congestion_acked(struct rxe_congestion *cc, u32 acked, u32 flight, u32 srtt, u64 now);
void rxe_congestion_reduce(struct rxe_congestion *cc);
void rxe_congestion_reduce_cwnd(struct rxe_congestion *cc);
void rxe_congestion_timed_out(struct rxe_congestion *cc);
void rxe_congestion_resume_slow_start(struct rxe_congestion *cc);
void rxe_congestion_undo(struct rxe_congestion *cc);

static inline void rxe_congestion_forbid_undo(struct rxe_congestion *cc)
{
	cc->undo.cwnd = 0;
}

static inline u32 rxe_congestion_window(const struct rxe_congestion *cc)
{
	return cc->cubic.cwnd >> RXE_CWND_SHIFT;
}

static inline bool rxe_in_slow_start(const struct rxe_congestion *cc)
{
	return cc->cubic.cwnd < cc->cubic.ssthresh;
}

#endif /* RXE_RC_CONGESTION_H */
