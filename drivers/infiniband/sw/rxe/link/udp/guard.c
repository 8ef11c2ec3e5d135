// SPDX-License-Identifier: GPL-2.0-only
/* Noticing a path that cannot carry batches. */
#include "log.h"
#include "link/udp/guard.h"

#define STRIKES_TO_STOP		4
#define FIRST_STOP		(2 * HZ)
#define MAX_STOP_DOUBLINGS	6

/*
 * The packet at @psn has to be sent again. That is a strike only if it is new evidence against
 * batches. In an outage nothing is delivered, which proves nothing. And a long gap is reported
 * packet by packet, while the batches beyond it may all be arriving.
 */
void rxe_guard_lost(struct rxe_guard *guard, const struct rxe_id *owner, u32 psn)
{
	guard->surplus = 0;
	if (!rxe_guard_covers(guard, psn) || !guard->delivered || guard->stopped)
		return;

	guard->batched = false;
	guard->delivered = false;
	if (++guard->strikes < STRIKES_TO_STOP)
		return;

	guard->strikes = 0;
	guard->stopped = true;
	guard->stopped_until = jiffies + (FIRST_STOP << guard->stops);
	rxe_dbg(owner, "%u batches in a row were lost; sending single packets for %u s",
		STRIKES_TO_STOP, (FIRST_STOP << guard->stops) / HZ);
	guard->stops = min(guard->stops + 1, MAX_STOP_DOUBLINGS);
	rxe_count(owner->dev, RXE_BATCH_FALLBACKS, 1);
}
