// SPDX-License-Identifier: GPL-2.0-only
/* Checks keys, and translates the memory that they cover to kernel addresses. */
#include <kunit/visibility.h>
#include <linux/libnvdimm.h>

#include "log.h"
#include "memory/cursor.h"
#include "memory/mapping.h"

#include <trace/events/rxe.h>

#define WRITE_ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

static const char * const denials[] = {
	[RXE_CAUSE_BAD_KEY] = "bad key",
	[RXE_CAUSE_BAD_RANGE] = "bad range",
	[RXE_CAUSE_BAD_RIGHTS] = "bad rights",
	[RXE_CAUSE_BAD_PD] = "bad PD",
	[RXE_CAUSE_BAD_PAGE] = "bad page",
};

/* Traces and records why the current SGE may not be accessed. Evaluates to -EACCES. */
#define deny(cursor, cause, fmt, ...) ({						\
	const struct rxe_cursor *__cursor = (cursor);					\
	const struct rxe_sge *__sge = __cursor->next_sge - 1;				\
	enum rxe_cause __cause = (cause);						\
											\
	trace_mr_translate_failed(__cursor->who.id, __sge->lkey, __sge->addr,		\
				  __sge->length, denials[__cause]);			\
	rxe_record_cause(&__cursor->who, __cause, -EACCES, "%s: key %#x for %#llx+%u " fmt,	\
			 denials[__cause], __sge->lkey, __sge->addr, __sge->length,		\
			 ##__VA_ARGS__);							\
})

void rxe_cursor_leave_region(struct rxe_cursor *cursor)
{
	if (cursor->mr != cursor->region)
		rxe_region_leave(cursor->mr, cursor->target);
	rxe_region_leave(cursor->region, cursor->target);
	cursor->region = NULL;
	cursor->contiguous = 0;
	cursor->unmapped = 0;
}
EXPORT_SYMBOL_IF_KUNIT(rxe_cursor_leave_region);

/**
 * rxe_cursor_seek() - Position a cursor in a list of SGEs.
 * @cursor: the cursor; it is released first
 * @pd: the PD that the keys must belong to
 * @sges: the list, which must stay valid until the cursor is released
 * @num_sge: number of SGEs
 * @offset: byte offset in the list
 * @access: IB_ACCESS_* rights needed; 0 for a local read
 *
 * No key is checked until the cursor is used.
 *
 * Context: The half that owns the cursor must be locked.
 */
void rxe_cursor_seek(struct rxe_cursor *cursor, const struct ib_pd *pd, const struct rxe_sge *sges,
		     u32 num_sge, u32 offset, int access)
{
	rxe_cursor_release(cursor);
	cursor->pd = pd;
	cursor->last_found = NULL;
	cursor->first_sge = sges;
	cursor->next_sge = sges;
	cursor->end_sge = sges + num_sge;
	cursor->skip = offset;
	cursor->access = access;
}
EXPORT_SYMBOL_IF_KUNIT(rxe_cursor_seek);

static int check_region(const struct rxe_cursor *cursor, const struct rxe_region *region,
			const struct rxe_sge *sge)
{
	/* Pairs with the release in rxe_region_change(). */
	if (!smp_load_acquire(&region->valid) || region->key != sge->lkey)
		return deny(cursor, RXE_CAUSE_BAD_KEY, "is stale or not valid");
	if (region->pd != cursor->pd)
		return deny(cursor, RXE_CAUSE_BAD_PD, "belongs to another PD");
	if (cursor->access & ~region->access)
		return deny(cursor, RXE_CAUSE_BAD_RIGHTS, "has rights %#x, needs %#x",
			    region->access, cursor->access);
	if (!rxe_region_covers(region, sge->addr, sge->length))
		return deny(cursor, RXE_CAUSE_BAD_RANGE, "covers only %#llx+%llu",
			    region->iova, region->length);

	if (region->kind == RXE_REGION_DMA && cursor->who.user)
		return deny(cursor, RXE_CAUSE_BAD_KEY, "is reserved for the kernel");
	if (rxe_region_is_window(region) && !(cursor->access & RXE_ACCESS_REMOTE))
		return deny(cursor, RXE_CAUSE_BAD_KEY, "is a window, which cannot be used locally");
	if (region->kind == RXE_REGION_WINDOW_2 && region->window.qp_serial != cursor->who.serial)
		return deny(cursor, RXE_CAUSE_BAD_KEY, "is a window bound to another QP");
	return 0;
}

/*
 * Locks @region. Only a source cursor can fail here: the lock may be busy, or its own destination
 * may already hold it.
 */
static bool enter_region(const struct rxe_cursor *cursor, struct rxe_region *region)
{
	const struct rxe_cursor *target = cursor->target;

	if (target && !rxe_region_is_shared(region) &&
	    (region == target->region || region == target->mr))
		return false;
	return rxe_region_enter(region, target);
}

/* Moves to the next SGE, checks its key, and locks its region. */
static int open_sge(struct rxe_cursor *cursor)
{
	const struct rxe_sge *sge = cursor->next_sge++;
	struct rxe_region *region = cursor->last_found;
	int err;

	rxe_cursor_release(cursor);
	if (!region || READ_ONCE(region->key) != sge->lkey)
		region = rxe_region_find(cursor->who.id->dev, sge->lkey);
	if (!region)
		return deny(cursor, RXE_CAUSE_BAD_KEY, "names no region%s",
			    rxe_key_was_retired(cursor->who.id->dev, sge->lkey) ?
			    ": it was deregistered" : "");

	if (!enter_region(cursor, region))
		return -EBUSY;
	err = check_region(cursor, region, sge);
	if (!err && rxe_region_is_window(region) && !enter_region(cursor, region->window.mr))
		err = -EBUSY;
	if (err) {
		rxe_region_leave(region, cursor->target);
		return err;
	}

	cursor->region = region;
	cursor->last_found = region;
	cursor->next_page = NULL;
	cursor->mr = rxe_region_is_window(region) ? region->window.mr : region;
	cursor->offset = region->offset + (sge->addr - region->iova) + cursor->skip;
	cursor->unmapped = sge->length - cursor->skip;
	cursor->skip = 0;
	return 0;
}

/**
 * rxe_cursor_check() - Check every key in the SGE list, without touching the memory.
 * @cursor: a cursor that has just been positioned at offset 0
 *
 * On success, the cursor is open at the start of the last SGE that is not empty.
 *
 * Return: 0 or a negative errno.
 */
int rxe_cursor_check(struct rxe_cursor *cursor)
{
	int err = 0;

	while (!err && cursor->next_sge < cursor->end_sge) {
		if (cursor->next_sge->length)
			err = open_sge(cursor);
		else
			cursor->next_sge++;
	}
	return err;
}

static int map_offset(struct rxe_cursor *cursor)
{
	u64 contiguous = PAGE_SIZE - offset_in_page(cursor->offset);
	struct rxe_region *mr = cursor->mr;

	switch (mr->kind) {
	case RXE_REGION_PINNED:
		cursor->next_page = mr->pinned.pages + (cursor->offset >> PAGE_SHIFT);
		cursor->addr = page_address(*cursor->next_page++) + offset_in_page(cursor->offset);
		break;
	case RXE_REGION_FAST:
		cursor->addr = rxe_fast_address(mr, cursor->offset, &contiguous);
		break;
	case RXE_REGION_ON_DEMAND:
		cursor->addr = rxe_odp_address(mr, cursor->offset, cursor->unmapped,
					       cursor->access & WRITE_ACCESS, &cursor->waiter);
		if (cursor->addr == ERR_PTR(-EAGAIN))
			return -EAGAIN;
		if (IS_ERR(cursor->addr))
			return deny(cursor, RXE_CAUSE_BAD_PAGE, "has %s at %#llx",
				    cursor->addr == ERR_PTR(-EDQUOT) ?
				    "no room in the memory cgroup for the page" :
				    "nothing usable mapped", cursor->offset);
		break;
	default:
		cursor->addr = ib_virt_dma_to_ptr(cursor->offset);
		contiguous = cursor->unmapped;
	}
	cursor->contiguous = min_t(u64, contiguous, cursor->unmapped);
	cursor->unmapped -= cursor->contiguous;
	cursor->offset += cursor->contiguous;
	return 0;
}

/*
 * The slow path of rxe_cursor_advance(): opens the next SGE if necessary, and translates its next
 * bytes. Returns -EMSGSIZE at the end of the list.
 */
int rxe_cursor_refill(struct rxe_cursor *cursor)
{
	while (!cursor->unmapped) {
		int err;

		if (cursor->next_sge == cursor->end_sge)
			return -EMSGSIZE;
		if (cursor->skip >= cursor->next_sge->length) {
			cursor->skip -= cursor->next_sge++->length;
			continue;
		}
		err = open_sge(cursor);
		if (err)
			return err;
	}
	return map_offset(cursor);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_cursor_refill);

/**
 * rxe_cursor_word() - Translate the target of an atomic operation.
 * @cursor: a cursor positioned at the target
 * @word: set to the target's kernel address, which is valid until the cursor is released
 *
 * Return: 0, -EINVAL if the target is not 8 aligned and contiguous bytes, or another negative errno
 *	from the cursor.
 */
int rxe_cursor_word(struct rxe_cursor *cursor, atomic64_t **word)
{
	u8 *addr;
	int taken = rxe_cursor_take(cursor, sizeof(u64), &addr);

	if (taken < 0)
		return taken;
	if (taken != sizeof(u64) || !IS_ALIGNED((unsigned long)addr, sizeof(u64)))
		return rxe_record_cause(&cursor->who, RXE_CAUSE_MISALIGNED, -EINVAL,
					"the atomic's target is not 8 aligned bytes of memory");
	*word = (atomic64_t *)addr;
	return 0;
}

/**
 * rxe_cursor_flush() - Execute a FLUSH request.
 * @cursor: a cursor that has just been positioned at a single SGE
 * @whole_region: flush the SGE's entire region
 * @done: bytes of persistent memory that earlier calls have written back; updated
 * @budget: maximum number of bytes to write back in this call
 *
 * Return: 0 when finished, -EINPROGRESS if the caller must call again, or another negative errno
 *	from the cursor.
 */
int rxe_cursor_flush(struct rxe_cursor *cursor, bool whole_region, u64 *done, u32 budget)
{
	u64 left;
	int err;

	err = open_sge(cursor);
	if (err)
		return err;

	left = whole_region ? cursor->region->length : cursor->unmapped;
	if (cursor->access & IB_ACCESS_FLUSH_PERSISTENT && *done < left) {
		left -= *done;
		cursor->offset = *done + (whole_region ? cursor->region->offset : cursor->offset);
		cursor->unmapped = min_t(u64, left, budget);
		while (cursor->unmapped) {
			err = map_offset(cursor);
			if (err)
				return err;
			arch_wb_cache_pmem(cursor->addr, cursor->contiguous);
			*done += cursor->contiguous;
		}
		err = left > budget ? -EINPROGRESS : 0;
	}
	/* Order earlier writes and their write-backs before the response. */
	wmb();
	return err;
}
