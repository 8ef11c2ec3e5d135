/* SPDX-License-Identifier: GPL-2.0-only */
/* Round trips, in nanoseconds: the estimators of RFC 6298, and the delay in queues. */
#ifndef RXE_RC_RTT_H
#define RXE_RC_RTT_H

#include <linux/minmax.h>
#include <linux/time64.h>
#include <linux/types.h>

/* Each is 0 until there has been a sample for it. */
struct rxe_rtt {
	u32 srtt;
	u32 rttvar;
	u32 min_rtt;
	u32 standing;		/* the least of the last few, which only a lasting queue raises */
	u32 next_standing;	/* the least of the last @samples */
	u8 samples;
	u32 period_min;		/* the least since @period_start */
	u64 period_start;
};

void rxe_rtt_sample(struct rxe_rtt *rtt, u64 sample, u64 now);
void rxe_rtt_sample_at_least(struct rxe_rtt *rtt, u64 sample);

static inline u64 rxe_rtt_rto(const struct rxe_rtt *rtt)
{
	return rtt->srtt + 4ULL * rtt->rttvar;
}

/* The least that is known, be it from one sample. */
static inline u32 rxe_rtt_base(const struct rxe_rtt *rtt)
{
	return rtt->min_rtt ?: rtt->period_min;
}

static inline u32 rxe_rtt_queue_delay(const struct rxe_rtt *rtt)
{
	return rtt->standing - min(rtt->standing, rtt->min_rtt);
}

#endif /* RXE_RC_RTT_H */
