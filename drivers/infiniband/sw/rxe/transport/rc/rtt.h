/* SPDX-License-Identifier: GPL-2.0-only */
/* The round-trip estimators of RFC 6298, in nanoseconds. Each is 0 until it has a sample. */
#ifndef RXE_RC_RTT_H
#define RXE_RC_RTT_H

#include <linux/minmax.h>
#include <linux/time64.h>
#include <linux/types.h>

struct rxe_rtt {
	u32 srtt;
	u32 rttvar;
	u32 min_rtt;
};

/**
 * rxe_rtt_sample() - update the estimators with a measured round trip
 * @rtt: the estimators
 * @sample: the round trip, in nanoseconds
 * @exact: false if the packet was sent twice, so that the answer may be to the first copy
 */
static inline void rxe_rtt_sample(struct rxe_rtt *rtt, u64 sample, bool exact)
{
	u32 ns = clamp_t(u64, sample, 1, 2 * NSEC_PER_SEC);

	if (exact && !rtt->min_rtt)
		rtt->srtt = 0;
	if (exact)
		rtt->min_rtt = min(rtt->min_rtt ?: ns, ns);
	if (rtt->srtt) {
		rtt->rttvar += (max(ns, rtt->srtt) - min(ns, rtt->srtt)) / 4 - rtt->rttvar / 4;
		rtt->srtt += ns / 8 - rtt->srtt / 8;
	} else {
		rtt->rttvar = ns / 2;
		rtt->srtt = ns;
	}
}

static inline u64 rxe_rtt_rto(const struct rxe_rtt *rtt)
{
	return rtt->srtt + 4ULL * rtt->rttvar;
}

#endif /* RXE_RC_RTT_H */
