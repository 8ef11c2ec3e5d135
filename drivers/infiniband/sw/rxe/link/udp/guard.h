/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Some paths lose every batch, or all of it but the first packet, while they carry single
 * packets: a NIC that does not count IPv4 IDs up, for one. On those, no more packets are
 * delivered than skbs are sent. The guard stops batching for a while when that has held
 * through several losses.
 */
#ifndef RXE_LINK_UDP_GUARD_H
#define RXE_LINK_UDP_GUARD_H

#include "device.h"
#include "wire/psn.h"

/**
 * struct rxe_guard - the evidence that a path drops batches
 * @surplus: packets delivered minus skbs sent since the last loss. Above 0, a batch has arrived.
 * @batched: a batch has been sent since the last strike
 * @delivered: a packet has been delivered since the last strike
 * @stopped: batching is off
 * @strikes: losses in a row with no sign that a batch arrived
 * @stops: how often in a row batching was stopped; each stop lasts twice as long as the last
 * @batched_psn: if @batched, the lowest PSN in those batches
 * @stopped_until: when batching resumes, in jiffies
 */
struct rxe_guard {
	s16 surplus;
	u8 batched:1;
	u8 delivered:1;
	u8 stopped:1;
	u8 strikes:5;
	u8 stops;
	u32 batched_psn;
	unsigned long stopped_until;
};

void rxe_guard_lost(struct rxe_guard *guard, const struct rxe_id *owner, u32 psn);

static inline bool rxe_guard_allows_batch(struct rxe_guard *guard)
{
	if (unlikely(guard->stopped) && time_after(jiffies, guard->stopped_until))
		guard->stopped = false;
	return !guard->stopped;
}

/* Whether a batch sent since the last strike began at or before @psn, of which 24 bits count. */
static inline bool rxe_guard_covers(const struct rxe_guard *guard, u32 psn)
{
	return guard->batched &&
	       !rxe_psn_before(rxe_psn_widen(psn, guard->batched_psn), guard->batched_psn);
}

/* Notes an skb of @packets, the first of which has @psn. */
static inline void rxe_guard_sent(struct rxe_guard *guard, u32 psn, u32 packets)
{
	guard->surplus = max(guard->surplus - 1, S16_MIN);
	if (packets > 1 && !rxe_guard_covers(guard, psn)) {
		guard->batched = true;
		guard->batched_psn = psn;
	}
}

static inline void rxe_guard_delivered(struct rxe_guard *guard, u32 packets)
{
	int surplus = guard->surplus + min(packets, U16_MAX);

	guard->delivered = true;
	if (surplus > 0 && !guard->stopped)
		*guard = (struct rxe_guard){};
	guard->surplus = min(surplus, 0);
}

#endif /* RXE_LINK_UDP_GUARD_H */
