// SPDX-License-Identifier: GPL-2.0-only
/*
 * Slow start, then additive increase and multiplicative decrease, at most once
 * per window. A loss with a queue behind it, or an ECN mark, takes off as much
 * as CUBIC does, so that TCP keeps its share. A loss while the round trip is
 * near its minimum is more likely a bad link, and takes off less.
 */
#include <kunit/visibility.h>
#include <linux/minmax.h>

#include "transport/congestion.h"
#include "wire/psn.h"

/* In 16ths of the window. */
#define KEEP_WHEN_CONGESTED	11
#define KEEP_WHEN_LOSSY		15
/* Less delay than this is what batching and scheduling add by themselves. */
#define QUEUE_DELAY_US		1000

void rxe_congestion_init(struct rxe_congestion *cc)
{
	*cc = (struct rxe_congestion){ .window = RXE_INITIAL_WINDOW, .threshold = RXE_MAX_WINDOW };
}
EXPORT_SYMBOL_IF_KUNIT(rxe_congestion_init);

/* The estimators of RFC 6298. */
void rxe_congestion_measured(struct rxe_congestion *cc, u32 rtt)
{
	rtt = max(rtt, 1U);
	if (!cc->rtt) {
		cc->rtt = rtt;
		cc->rtt_deviation = rtt / 2;
		cc->min_rtt = rtt;
		return;
	}
	cc->rtt_deviation = (3 * cc->rtt_deviation + abs((s32)(rtt - cc->rtt))) / 4;
	cc->rtt = (7 * cc->rtt + rtt) / 8;
	cc->min_rtt = min(cc->min_rtt, rtt);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_congestion_measured);

/* PSNs @first_psn to @end_psn have been acknowledged, of those before @next_psn. */
void rxe_congestion_acked(struct rxe_congestion *cc, u32 first_psn, u32 end_psn, u32 next_psn)
{
	u32 acked = end_psn - first_psn;

	if (cc->reduced && rxe_psn_before(cc->reduced_until, end_psn))
		cc->reduced = false;

	/* A window that is not used has not been shown to fit. */
	if (2 * (next_psn - first_psn) < cc->window)
		return;

	if (cc->window < cc->threshold) {
		cc->window = min(cc->window + acked, cc->threshold);
		return;
	}
	cc->credit += acked;
	if (cc->credit >= cc->window) {
		cc->credit -= cc->window;
		cc->window = min_t(u32, cc->window + 1, RXE_MAX_WINDOW);
	}
}
EXPORT_SYMBOL_IF_KUNIT(rxe_congestion_acked);

static void reduce(struct rxe_congestion *cc, u32 keep, u32 next_psn)
{
	if (cc->reduced)
		return;

	cc->window = max_t(u32, cc->window * keep / 16, RXE_MIN_WINDOW);
	cc->threshold = cc->window;
	cc->credit = min(cc->credit, cc->window);
	cc->reduced = true;
	cc->reduced_until = next_psn;
}

void rxe_congestion_lost(struct rxe_congestion *cc, u32 next_psn)
{
	bool queued = cc->rtt > cc->min_rtt + QUEUE_DELAY_US;

	reduce(cc, queued ? KEEP_WHEN_CONGESTED : KEEP_WHEN_LOSSY, next_psn);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_congestion_lost);

void rxe_congestion_marked(struct rxe_congestion *cc, u32 next_psn)
{
	reduce(cc, KEEP_WHEN_CONGESTED, next_psn);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_congestion_marked);

void rxe_congestion_timed_out(struct rxe_congestion *cc)
{
	if (cc->window > RXE_MIN_WINDOW)
		cc->threshold = max_t(u32, cc->window * KEEP_WHEN_CONGESTED / 16, RXE_MIN_WINDOW);
	cc->window = RXE_MIN_WINDOW;
	cc->credit = 0;
}
EXPORT_SYMBOL_IF_KUNIT(rxe_congestion_timed_out);
