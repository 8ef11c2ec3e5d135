/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A cursor is a position in a list of SGEs. It translates that position to kernel addresses for
 * every kind of region. A remote access is treated as a list with one SGE.
 *
 * The cursor checks each key when it reaches that SGE, and keeps the region locked until it moves
 * to the next SGE or is released. While it holds a region, the cursor is "open". Release it before
 * unlocking the QP half that owns it, and before changing any key.
 *
 * Functions that move the cursor return -EAGAIN if a page is being faulted in. Any other error
 * means that the access is not allowed. After any error, seek again before using the cursor.
 */
#ifndef RXE_MEMORY_CURSOR_H
#define RXE_MEMORY_CURSOR_H

#include <rdma/rdma_user_rxe.h>

#include "memory/odp.h"
#include "wire/copy.h"

/**
 * struct rxe_cursor - a position in a list of SGEs
 * @addr: kernel address of the next byte; valid if @contiguous is not 0
 * @contiguous: number of bytes that can be accessed at @addr
 * @unmapped: bytes of the current SGE that follow those, and are not translated yet
 * @offset: offset of the first untranslated byte in the mapping of @mr
 * @next_page: for a pinned MR, the page of the first untranslated byte; NULL until first use
 * @region: the region that the current SGE's key names, or NULL if the cursor is released
 * @mr: same as @region or, for a memory window, the MR that it is bound to
 * @last_found: cached result of the last key lookup; each seek clears it, so it never outlives the
 *	RCU read section
 * @first_sge: start of the list
 * @next_sge: the SGE after the current one
 * @end_sge: end of the list
 * @skip: bytes still to skip before the position that was sought
 * @access: IB_ACCESS_* rights that the access needs
 * @pd: the PD that each key must belong to
 * @target: the destination cursor, while this one is the source of a region-to-region copy
 * @failure: for a source cursor, the error that stopped the copy, or 0 (see memory/payload.h)
 * @failed_at: offset in the list at which @failure occurred
 * @who: the QP half that makes the access
 * @waiter: resumes that half after a page fault
 *
 * The lock of the QP half that owns the cursor protects it.
 */
struct rxe_cursor {
	u8 *addr;
	u32 contiguous;
	u32 unmapped;
	u64 offset;
	struct page **next_page;
	struct rxe_region *region;
	struct rxe_region *mr;

	struct rxe_region *last_found;
	const struct rxe_sge *first_sge;
	const struct rxe_sge *next_sge;
	const struct rxe_sge *end_sge;
	u32 skip;
	int access;
	const struct ib_pd *pd;

	const struct rxe_cursor *target;
	int failure;
	u32 failed_at;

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

static inline bool rxe_ranges_overlap(u64 a, u32 a_len, u64 b, u32 b_len)
{
	return a_len && b_len && (a - b < b_len || b - a < a_len);
}

/* Unlocks the current region, if the cursor is open. */
static inline void rxe_cursor_release(struct rxe_cursor *cursor)
{
	if (cursor->region)
		rxe_cursor_leave_region(cursor);
}

/* Moves to @offset in the SGE list of the last rxe_cursor_seek(). */
static inline void rxe_cursor_move_to(struct rxe_cursor *cursor, u32 offset)
{
	rxe_cursor_release(cursor);
	cursor->next_sge = cursor->first_sge;
	cursor->skip = offset;
}

/* Translates the next contiguous bytes. Call it only when cursor->contiguous is 0. */
static inline int rxe_cursor_advance(struct rxe_cursor *cursor)
{
	if (!cursor->unmapped || !cursor->next_page)
		return rxe_cursor_refill(cursor);

	cursor->addr = page_address(*cursor->next_page++);
	cursor->contiguous = min_t(u32, cursor->unmapped, PAGE_SIZE);
	cursor->unmapped -= cursor->contiguous;
	return 0;
}

/* Consumes @len bytes, at most cursor->contiguous, and returns their address. */
static inline u8 *rxe_cursor_step(struct rxe_cursor *cursor, u32 len)
{
	cursor->addr += len;
	cursor->contiguous -= len;
	return cursor->addr - len;
}

/*
 * Consumes up to @len contiguous bytes and stores their address in *@addr. Returns the number of
 * bytes, or a negative errno.
 */
static inline int rxe_cursor_take(struct rxe_cursor *cursor, u32 len, u8 **addr)
{
	if (!cursor->contiguous) {
		int err = rxe_cursor_advance(cursor);

		if (err)
			return err;
	}
	len = min(len, cursor->contiguous);
	*addr = rxe_cursor_step(cursor, len);
	return len;
}

/* Copies @len bytes to the cursor's position. Returns 0 or a negative errno. */
static inline int rxe_cursor_write(struct rxe_cursor *cursor, const u8 *from, u32 len)
{
	/* Most payloads fit in what is left of the current page. */
	if (likely(len && len <= cursor->contiguous)) {
		rxe_copy(rxe_cursor_step(cursor, len), from, len);
		return 0;
	}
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

#endif /* RXE_MEMORY_CURSOR_H */
