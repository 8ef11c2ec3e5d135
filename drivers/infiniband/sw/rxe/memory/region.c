// SPDX-License-Identifier: GPL-2.0-only
/* The life of a region in the key table. */
#include <linux/random.h>

#include "log.h"
#include "memory/region.h"

DEFINE_PER_CPU(struct rxe_region_slot, rxe_region_slots[2]) = {
	{ .lock = __SPIN_LOCK_UNLOCKED(rxe_region_slots[0].lock) },
	{ .lock = __SPIN_LOCK_UNLOCKED(rxe_region_slots[1].lock) },
};

/* Numbers @id. The region has no mapping yet, and nobody can find it. */
struct rxe_region *rxe_region_create(const struct ib_pd *pd, enum rxe_region_kind kind,
				     struct rxe_id *id)
{
	static struct lock_class_key window_class;
	struct rxe_region *region;
	int err;

	region = kzalloc(max_t(size_t, sizeof(*region), RXE_MEMCG_PAD), RXE_GFP_CHARGED);
	if (!region)
		return ERR_PTR(rxe_refuse(id, -ENOMEM, "no memory for the region"));

	err = rxe_pool_reserve(&id->dev->keys, id, RXE_GFP_CHARGED);
	if (err) {
		kfree(region);
		return ERR_PTR(err);
	}

	spin_lock_init(&region->lock);
	kref_init(&region->ref);
	region->kind = kind;
	region->pd = pd;
	region->id = *id;
	region->key = id->num << RXE_KEY_TAG_BITS | get_random_u8();
	if (rxe_region_is_window(region))
		lockdep_set_class(&region->lock, &window_class);
	return region;
}

void rxe_region_publish(struct rxe_region *region)
{
	BUILD_BUG_ON(offsetof(struct rxe_region, id));
	rxe_pool_publish(&region->id.dev->keys, &region->id, region);
}

static int check_no_windows(const struct rxe_region *region)
{
	int windows = atomic_read(&region->windows);

	if (windows)
		return rxe_refuse(&region->id, -EBUSY, "%d memory windows are bound to it",
				  windows);
	return 0;
}

static void wait_for_slot(struct rxe_region_slot *slot, const struct rxe_region *region)
{
	/* Pairs with the release in rxe_region_leave(). */
	if (smp_load_acquire(&slot->region) == region) {
		spin_lock_bh(&slot->lock);
		spin_unlock_bh(&slot->lock);
	}
}

/*
 * Waits for the copies that are under way through slots. Later ones see what the caller
 * has changed. A spinlock is fair, so each slot costs one run at most.
 */
void rxe_region_wait_for_copies(const struct rxe_region *region)
{
	int cpu;

	/* Pairs with the barrier in rxe_region_enter(). */
	smp_mb();
	for_each_possible_cpu(cpu) {
		wait_for_slot(per_cpu_ptr(&rxe_region_slots[0], cpu), region);
		wait_for_slot(per_cpu_ptr(&rxe_region_slots[1], cpu), region);
	}
}

static void shut_out_readers(struct rxe_region *region)
{
	lockdep_assert_held(&region->lock);

	WRITE_ONCE(region->valid, false);
	rxe_region_wait_for_copies(region);
}

int rxe_region_change(struct rxe_region *region, const struct ib_pd *pd, int access)
{
	int err;

	spin_lock_bh(&region->lock);
	err = check_no_windows(region);
	if (!err) {
		shut_out_readers(region);
		region->pd = pd;
		region->access = access;
		/* Pairs with the acquire in check_region(). */
		smp_store_release(&region->valid, true);
	}
	spin_unlock_bh(&region->lock);
	return err;
}

static void remember_retired(struct rxe_dev *dev, u32 key)
{
	u32 index = atomic_inc_return(&dev->keys_retired);

	WRITE_ONCE(dev->retired_keys[index % RXE_RETIRED_KEYS], key);
}

/* Whether @key is among the last that were deregistered. */
bool rxe_key_was_retired(const struct rxe_dev *dev, u32 key)
{
	int i;

	for (i = 0; key && i < RXE_RETIRED_KEYS; i++)
		if (READ_ONCE(dev->retired_keys[i]) == key)
			return true;
	return false;
}

/* After success, the key is gone and its memory is never touched again. */
int rxe_region_retire(struct rxe_region *region)
{
	struct rxe_pool *keys = &region->id.dev->keys;
	int err;

	spin_lock_bh(&region->lock);
	err = check_no_windows(region);
	if (!err) {
		if (rxe_region_is_window(region))
			rxe_window_unbind(region);
		shut_out_readers(region);
		/* No PD matches now, so a request that has found the region cannot revive it. */
		region->pd = NULL;
		remember_retired(region->id.dev, region->key);
	}
	spin_unlock_bh(&region->lock);

	if (!err)
		rxe_pool_remove(keys, &region->id);
	return err;
}

/* This can outlive the device, when a page fault has the last reference. */
static void free_region(struct kref *ref)
{
	struct rxe_region *region = container_of(ref, struct rxe_region, ref);

	if (region->release)
		region->release(region);
	kfree_rcu(region, rcu);
}

void rxe_region_put(struct rxe_region *region)
{
	kref_put(&region->ref, free_region);
}

static int check_on_demand(const struct rxe_id *who, const struct ib_pd *pd,
			   const struct rxe_region *region, const struct ib_sge *sge, bool write)
{
	if (!region->valid || region->key != sge->lkey)
		return rxe_refuse(who, -ENOENT, "bad key: %#x is stale", sge->lkey);
	if (region->pd != pd)
		return rxe_refuse(who, -EPERM, "bad PD: key %#x belongs to another", sge->lkey);
	if (region->kind != RXE_REGION_ON_DEMAND)
		return rxe_refuse(who, -EINVAL, "bad key: %#x is not on demand", sge->lkey);
	if (write && !ib_access_writable(region->access))
		return rxe_refuse(who, -EPERM, "bad rights: key %#x is read-only", sge->lkey);
	if (!rxe_region_covers(region, sge->addr, sge->length))
		return rxe_refuse(who, -EFAULT, "bad range: %#llx+%u is outside %#llx+%llu",
				  sge->addr, sge->length, region->iova, region->length);
	return 0;
}

/* Takes a reference on the on-demand MR that holds @sge, whose user address is *@start. */
struct rxe_region *rxe_region_get_on_demand(const struct rxe_id *who, const struct ib_pd *pd,
					    const struct ib_sge *sge, bool write, u64 *start)
{
	struct rxe_region *region;
	int err;

	guard(rcu)();
	region = rxe_region_find(who->dev, sge->lkey);
	if (!region)
		return ERR_PTR(rxe_refuse(who, -ENOENT, "bad key: %#x names no region", sge->lkey));

	spin_lock_bh(&region->lock);
	err = check_on_demand(who, pd, region, sge, write);
	if (!err) {
		kref_get(&region->ref);
		*start = region->offset + (sge->addr - region->iova);
	}
	spin_unlock_bh(&region->lock);
	return err ? ERR_PTR(err) : region;
}
