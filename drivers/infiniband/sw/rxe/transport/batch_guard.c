// SPDX-License-Identifier: GPL-2.0-only
/* Noticing a path that cannot carry batches. */
#include "log.h"
#include "transport/batch_guard.h"
#include "wire/psn.h"

#define STRIKES_TO_STOP		4
#define FIRST_STOP		(2 * HZ)
#define MAX_STOP_DOUBLINGS	6

enum rxe_batching rxe_guard_batching(struct rxe_batch_guard *guard)
{
	if (unlikely(guard->stopped) && time_after(jiffies, guard->stopped_until))
		guard->stopped = false;
	return guard->stopped ? RXE_BATCH_NEVER : RXE_BATCH_ALWAYS;
}

void rxe_guard_watch(struct rxe_batch_guard *guard, const struct rxe_tx *tx)
{
	if (guard->watching || !tx->batched)
		return;
	guard->watched = tx->batch;
	guard->watching = true;
	guard->suspected = false;
}

static void acquit(struct rxe_batch_guard *guard)
{
	guard->watching = false;
	guard->strikes = 0;
	guard->stops = 0;
}

/* @psn is the oldest packet that the peer has not got. */
void rxe_guard_lost(struct rxe_batch_guard *guard, u32 psn)
{
	const struct rxe_batch_span *watched = &guard->watched;

	if (!guard->watching || guard->suspected)
		return;

	if (psn == watched->first || psn == watched->second) {
		guard->suspected = true;
		guard->watched.last = psn;
	} else if (rxe_psn_within(psn, watched->first, watched->last + 1)) {
		acquit(guard);
	} else {
		/* An earlier loss hides what became of it. */
		guard->watching = false;
	}
}

/* A single packet was lost as well, so the batch's fate proves nothing. */
void rxe_guard_outage(struct rxe_batch_guard *guard)
{
	guard->watching = false;
}

/* The peer has everything before @end_psn. */
void rxe_guard_delivered(struct rxe_batch_guard *guard, const struct rxe_id *qp, u32 end_psn)
{
	if (!guard->watching || !rxe_psn_before(guard->watched.last, end_psn))
		return;

	if (!guard->suspected) {
		acquit(guard);
		return;
	}

	guard->watching = false;
	if (++guard->strikes < STRIKES_TO_STOP)
		return;

	guard->strikes = 0;
	guard->stopped = true;
	guard->stopped_until = jiffies + (FIRST_STOP << guard->stops);
	rxe_dbg(qp, "%u batches in a row were lost; sending single packets for %u s",
		STRIKES_TO_STOP, (FIRST_STOP << guard->stops) / HZ);
	guard->stops = min(guard->stops + 1, MAX_STOP_DOUBLINGS);
	rxe_count(qp->dev, RXE_BATCH_FALLBACKS, 1);
}
