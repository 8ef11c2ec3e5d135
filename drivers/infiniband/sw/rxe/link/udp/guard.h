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

/**
 * struct rxe_guard - the evidence that a path drops batches
 * @surplus: packets delivered minus skbs sent since the last loss. Above 0, a batch has arrived.
 * @batched: a batch has been sent since the last strike
 * @delivered: a packet has been delivered since the last strike
 * @stopped: batching is off
 * @strikes: losses in a row with no sign that a batch arrived
 * @stops: how often in a row batching was stopped; each stop lasts twice as long as the last
 * @stopped_until: when batching resumes, in jiffies
 */
struct rxe_guard {
	s16 surplus;
	bool batched;
	bool delivered;
	bool stopped;
	u8 strikes;
	u8 stops;
	unsigned long stopped_until;
};

void rxe_guard_lost(struct rxe_guard *guard, const struct rxe_id *owner);

static inline bool rxe_guard_allows_batch(struct rxe_guard *guard)
{
	if (unlikely(guard->stopped) && time_after(jiffies, guard->stopped_until))
		guard->stopped = false;
	return !guard->stopped;
}

static inline void rxe_guard_sent(struct rxe_guard *guard, u32 packets)
{
	guard->surplus = max(guard->surplus - 1, S16_MIN);
	guard->batched |= packets > 1;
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
