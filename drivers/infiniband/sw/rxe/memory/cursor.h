/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A position in a list of SGEs, over regions of every kind. A remote access is
 * a list of one. The cursor checks each key as it reaches it, and keeps that
 * region locked until it moves on or is released. So it must be released
 * before its owner drops its own lock, or changes any key.
 *
 * -EAGAIN means that a page is being faulted in. Any other error means that
 * the access is not allowed. After either, seek again.
 */
#ifndef RXE_MEMORY_CURSOR_H
#define RXE_MEMORY_CURSOR_H

#include <rdma/rdma_user_rxe.h>

#include "memory/odp.h"
#include "wire/copy.h"
#include "wire/packet.h"

struct rxe_cursor {
	u8 *addr;			/* the next byte, if @contiguous */
	u32 contiguous;
	u32 unmapped;			/* bytes of the open SGE after those */
	u64 offset;			/* of the first of these, in @mr's mapping */
	struct rxe_region *region;	/* what the open SGE's key names */
	struct rxe_region *mr;		/* the same, or the window's MR */

	const struct rxe_sge *next_sge;
	const struct rxe_sge *end_sge;
	u32 skip;			/* bytes still to seek over */
	int access;
	const struct ib_pd *pd;

	struct rxe_accessor who;
	struct rxe_fault_waiter waiter;
};

void rxe_cursor_seek(struct rxe_cursor *cursor, const struct ib_pd *pd, const struct rxe_sge *sges,
		     u32 num_sge, u32 offset, int access);
void rxe_cursor_leave_region(struct rxe_cursor *cursor);
int rxe_cursor_check(struct rxe_cursor *cursor);
int rxe_cursor_refill(struct rxe_cursor *cursor);
int rxe_cursor_word(struct rxe_cursor *cursor, atomic64_t **word);
int rxe_cursor_flush(struct rxe_cursor *cursor, bool whole_region, u64 *done, u32 budget);

static inline void rxe_cursor_release(struct rxe_cursor *cursor)
{
	if (cursor->region)
		rxe_cursor_leave_region(cursor);
}

/* Steps over at most @len contiguous bytes. Returns how many, or an error. */
static inline int rxe_cursor_take(struct rxe_cursor *cursor, u32 len, u8 **addr)
{
	if (!cursor->contiguous) {
		int err = rxe_cursor_refill(cursor);

		if (err)
			return err;
	}
	len = min(len, cursor->contiguous);
	*addr = cursor->addr;
	cursor->addr += len;
	cursor->contiguous -= len;
	return len;
}

static inline int rxe_cursor_write(struct rxe_cursor *cursor, const u8 *from, u32 len)
{
	while (len) {
		u8 *to;
		int taken = rxe_cursor_take(cursor, len, &to);

		if (taken < 0)
			return taken;
		rxe_copy(to, from, taken);
		from += taken;
		len -= taken;
	}
	return 0;
}

/* Writes the payloads of the first @count packets of a range. Returns how many it has. */
static inline u32 rxe_cursor_write_range(struct rxe_cursor *cursor, const struct rxe_packet *pkt,
					 u32 count, int *err)
{
	u32 done, len = pkt->len;

	*err = 0;
	for (done = 0; done < count; done++) {
		const u8 *from = rxe_packet_payload(pkt, done);

		if (likely(len && cursor->contiguous >= len)) {
			rxe_copy(cursor->addr, from, len);
			cursor->addr += len;
			cursor->contiguous -= len;
			continue;
		}
		*err = rxe_cursor_write(cursor, from, len);
		if (unlikely(*err))
			break;
	}
	return done;
}

#endif /* RXE_MEMORY_CURSOR_H */
