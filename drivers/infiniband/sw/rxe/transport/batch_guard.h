/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Some paths lose every batch, or all of it but the first packet, while they
 * carry single packets: a NIC that does not count IPv4 IDs up, for one. The
 * guard watches one batch at a time, and stops batching for a while when
 * several in a row have ended that way.
 */
#ifndef RXE_TRANSPORT_BATCH_GUARD_H
#define RXE_TRANSPORT_BATCH_GUARD_H

#include "net/transmit.h"

struct rxe_batch_guard {
	struct rxe_batch_span watched;
	bool watching;
	bool suspected;		/* its start was lost, and is being sent again */
	bool stopped;
	u8 strikes;
	u8 stops;		/* in a row; each is longer than the last */
	unsigned long stopped_until;
};

enum rxe_batching rxe_guard_batching(struct rxe_batch_guard *guard);
void rxe_guard_watch(struct rxe_batch_guard *guard, const struct rxe_tx *tx);
void rxe_guard_lost(struct rxe_batch_guard *guard, u32 psn);
void rxe_guard_outage(struct rxe_batch_guard *guard);
void rxe_guard_delivered(struct rxe_batch_guard *guard, const struct rxe_id *qp, u32 end_psn);

#endif /* RXE_TRANSPORT_BATCH_GUARD_H */
