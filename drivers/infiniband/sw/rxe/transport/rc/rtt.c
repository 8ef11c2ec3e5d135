// SPDX-License-Identifier: GPL-2.0-only
/* Estimating the round trip. */
#include "transport/rc/rtt.h"

#define MAX_SAMPLE_NS		(2 * NSEC_PER_SEC)
#define STANDING_SAMPLES	12
#define MIN_RTT_PERIOD_NS	(10ULL * NSEC_PER_SEC)

/*
 * A longer route and a queue that never empties look alike. So the minimum follows
 * upwards in steps, and any moment at which the queue drains takes it back.
 */
static void age_min_rtt(struct rxe_rtt *rtt, u64 now)
{
	if (now - rtt->period_start < MIN_RTT_PERIOD_NS)
		return;
	rtt->min_rtt = min(rtt->period_min, 2 * rtt->min_rtt);
	rtt->period_min = MAX_SAMPLE_NS;
	rtt->period_start = now;
}

static void smooth(struct rxe_rtt *rtt, u32 ns)
{
	if (rtt->srtt) {
		rtt->rttvar += (max(ns, rtt->srtt) - min(ns, rtt->srtt)) / 4 - rtt->rttvar / 4;
		rtt->srtt += ns / 8 - rtt->srtt / 8;
	} else {
		rtt->rttvar = ns / 2;
		rtt->srtt = ns;
		rtt->standing = ns;
	}

	rtt->next_standing = rtt->samples ? min(rtt->next_standing, ns) : ns;
	rtt->standing = min(rtt->standing, ns);
	if (++rtt->samples == STANDING_SAMPLES) {
		rtt->standing = rtt->next_standing;
		rtt->samples = 0;
	}
}

void rxe_rtt_sample(struct rxe_rtt *rtt, u64 sample, u64 now)
{
	u32 ns = clamp_t(u64, sample, 1, MAX_SAMPLE_NS);

	/* The first may have met a peer that was busy, and alone says nothing of the minimum. */
	if (!rtt->period_min) {
		*rtt = (struct rxe_rtt){ .period_min = ns, .period_start = now };
		smooth(rtt, ns);
		return;
	}
	smooth(rtt, ns);
	rtt->period_min = min(rtt->period_min, ns);
	rtt->min_rtt = min(rtt->min_rtt ?: rtt->period_min, ns);
	age_min_rtt(rtt, now);
}

/* From a retransmission to an answer that may be the first copy's. */
void rxe_rtt_sample_at_least(struct rxe_rtt *rtt, u64 sample)
{
	smooth(rtt, clamp_t(u64, sample, rtt->min_rtt ?: 1, MAX_SAMPLE_NS));
}
