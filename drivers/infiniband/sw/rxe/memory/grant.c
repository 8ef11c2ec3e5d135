// SPDX-License-Identifier: GPL-2.0-only
/* The work requests that make a key valid or invalid: REG_MR, BIND_MW and invalidation. */
#include "memory/region.h"

#define WINDOW_ACCESS	(RXE_ACCESS_REMOTE | IB_ZERO_BASED)

#define refuse(who, result, fmt, ...) \
	rxe_record_cause(who, RXE_CAUSE_BAD_KEY_CHANGE, result, fmt, ##__VA_ARGS__)

/* Returns the region of @key with its lock held, or NULL if there is none in @pd. */
static struct rxe_region *lock_for_change(const struct rxe_accessor *who,
					  const struct ib_pd *pd, u32 key)
{
	struct rxe_region *region = rxe_region_find(who->id->dev, key);

	if (!region)
		return refuse(who, NULL, "key %#x names no region", key);

	spin_lock(&region->lock);
	if (region->pd == pd)
		return region;
	spin_unlock(&region->lock);
	return refuse(who, NULL, "key %#x belongs to another PD", key);
}

static int register_fast(const struct rxe_accessor *who, struct rxe_region *mr,
			 const struct rxe_grant *grant)
{
	const struct rxe_extent_list *staged = &mr->fast.staged;
	u32 count;
	u64 mapped;

	if (mr->kind != RXE_REGION_FAST)
		return refuse(who, -EINVAL, "key %#x is not for fast registration", grant->key);
	if (mr->valid)
		return refuse(who, -EINVAL, "mr#%u is still valid, with key %#x",
			      mr->id.num, mr->key);

	count = READ_ONCE(staged->count);
	memcpy(mr->fast.live.extents, staged->extents, count * sizeof(*staged->extents));
	mr->fast.live.count = count;
	mr->offset = mr->fast.staged_offset;
	mapped = count ? mr->fast.live.extents[count - 1].end : 0;
	if (mr->offset + grant->length > mapped)
		return refuse(who, -EINVAL, "mr#%u has length %llu, but maps %llu bytes",
			      mr->id.num, grant->length, mapped - mr->offset);

	mr->key = grant->key;
	mr->access = grant->access;
	mr->iova = grant->access & IB_ZERO_BASED ? 0 : grant->addr;
	mr->length = grant->length;
	mr->valid = true;
	return 0;
}

/**
 * rxe_key_register() - Execute REG_MR: make a fast-registration MR valid with its staged pages.
 * @who: the QP half that executes the request
 * @pd: the QP's PD
 * @grant: the operands
 *
 * Context: The half must be locked, and its cursor released.
 * Return: 0 or -EINVAL.
 */
int rxe_key_register(const struct rxe_accessor *who, const struct ib_pd *pd,
		     const struct rxe_grant *grant)
{
	struct rxe_region *mr = lock_for_change(who, pd, grant->key);
	int err;

	if (!mr)
		return -EINVAL;
	err = register_fast(who, mr, grant);
	spin_unlock(&mr->lock);
	return err;
}

/* Unbinds @window from its MR, if it is bound. The window's lock must be held. */
void rxe_window_unbind(struct rxe_region *window)
{
	lockdep_assert_held(&window->lock);

	if (window->valid)
		atomic_dec(&window->window.mr->windows);
	window->valid = false;
}

static int check_window(const struct rxe_accessor *who, const struct rxe_region *window,
			const struct rxe_grant *grant)
{
	if (!rxe_region_is_window(window) || window->key != grant->window_key)
		return refuse(who, -EINVAL, "key %#x names no window", grant->window_key);
	if (grant->access & ~(WINDOW_ACCESS | IB_ACCESS_LOCAL_WRITE))
		return refuse(who, -EINVAL, "window access %#x is outside %#x",
			      grant->access, WINDOW_ACCESS);

	if (window->kind == RXE_REGION_WINDOW_1) {
		if (grant->access & IB_ZERO_BASED)
			return refuse(who, -EINVAL, "a type 1 window cannot be zero-based");
	} else if (window->valid) {
		return refuse(who, -EINVAL, "type 2 window %#x is already bound", window->key);
	} else if (!grant->length) {
		return refuse(who, -EINVAL, "a type 2 window cannot have length 0");
	}
	return 0;
}

static int check_window_mr(const struct rxe_accessor *who, const struct ib_pd *pd,
			   const struct rxe_region *mr, const struct rxe_grant *grant)
{
	int needed = IB_ACCESS_MW_BIND | (grant->access & IB_ACCESS_FLUSH_PERSISTENT);

	if (grant->access & (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC))
		needed |= IB_ACCESS_LOCAL_WRITE;

	if (!mr->valid || mr->key != grant->mr_key || mr->kind == RXE_REGION_DMA)
		return refuse(who, -EINVAL, "key %#x names no valid MR", grant->mr_key);
	if (mr->pd != pd)
		return refuse(who, -EINVAL, "key %#x belongs to another PD", mr->key);
	if (mr->access & IB_ZERO_BASED)
		return refuse(who, -EINVAL, "MR %#x is zero-based", mr->key);
	if (needed & ~mr->access)
		return refuse(who, -EINVAL, "MR %#x has rights %#x, the window needs %#x",
			      mr->key, mr->access, needed);
	if (!rxe_region_covers(mr, grant->addr, grant->length))
		return refuse(who, -EINVAL, "window %#llx+%llu is outside the MR's %#llx+%llu",
			      grant->addr, grant->length, mr->iova, mr->length);
	return 0;
}

static int bind_to_mr(const struct rxe_accessor *who, struct rxe_region *window,
		      const struct rxe_grant *grant)
{
	struct rxe_region *mr = rxe_region_find(who->id->dev, grant->mr_key);
	int err;

	if (!mr || rxe_region_is_window(mr))
		return refuse(who, -EINVAL, "key %#x names no MR", grant->mr_key);

	guard(spinlock)(&mr->lock);
	err = check_window_mr(who, window->pd, mr, grant);
	if (err)
		return err;

	rxe_window_unbind(window);
	atomic_inc(&mr->windows);
	window->window.mr = mr;
	window->window.qp_serial = who->serial;
	window->offset = mr->offset + (grant->addr - mr->iova);
	window->iova = grant->access & IB_ZERO_BASED ? 0 : grant->addr;
	window->length = grant->length;
	window->access = grant->access;
	window->valid = true;
	return 0;
}

/**
 * rxe_key_bind() - Execute BIND_MW: bind a window, or unbind it if the length is 0.
 * @who: the QP half that executes the request
 * @pd: the QP's PD
 * @grant: the operands; only the tag of the new key is used
 *
 * Context: The half must be locked, and its cursor released.
 * Return: 0 or -EINVAL.
 */
int rxe_key_bind(const struct rxe_accessor *who, const struct ib_pd *pd,
		 const struct rxe_grant *grant)
{
	struct rxe_region *window = lock_for_change(who, pd, grant->window_key);
	int err;

	if (!window)
		return -EINVAL;

	err = check_window(who, window, grant);
	if (!err && grant->length)
		err = bind_to_mr(who, window, grant);
	else if (!err)
		rxe_window_unbind(window);
	if (!err)
		window->key = (window->key & ~RXE_KEY_TAG) | (grant->key & RXE_KEY_TAG);
	spin_unlock(&window->lock);
	return err;
}

static int invalidate(const struct rxe_accessor *who, struct rxe_region *region, u32 key)
{
	if (region->kind != RXE_REGION_FAST && region->kind != RXE_REGION_WINDOW_2)
		return refuse(who, -EINVAL,
			      "key %#x is not a fast MR or a type 2 window", key);
	if (region->kind == RXE_REGION_FAST && !region->valid)
		return 0;
	if (region->key != key)
		return refuse(who, -EINVAL, "key %#x is stale", key);
	if (atomic_read(&region->windows))
		return refuse(who, -EINVAL, "%d memory windows are bound to key %#x",
			      atomic_read(&region->windows), key);

	if (region->kind == RXE_REGION_WINDOW_2) {
		if (region->valid && region->window.qp_serial != who->serial)
			return refuse(who, -EINVAL, "window %#x is bound to another QP",
				      key);
		rxe_window_unbind(region);
	}
	region->valid = false;
	return 0;
}

/**
 * rxe_key_invalidate() - Invalidate a key, for LOCAL_INV or a received SEND with invalidate.
 * @who: the QP half that executes the request
 * @pd: the QP's PD
 * @key: key of a fast-registration MR or a type 2 window
 *
 * Invalidating an MR that is already invalid succeeds.
 *
 * Context: The half must be locked, and its cursor released.
 * Return: 0 or -EINVAL.
 */
int rxe_key_invalidate(const struct rxe_accessor *who, const struct ib_pd *pd, u32 key)
{
	struct rxe_region *region = lock_for_change(who, pd, key);
	int err;

	if (!region)
		return -EINVAL;
	err = invalidate(who, region, key);
	spin_unlock(&region->lock);
	return err;
}
