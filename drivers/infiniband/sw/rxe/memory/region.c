// SPDX-License-Identifier: GPL-2.0-only
/* Creating, changing and destroying the regions in a device's key table. */
#include <linux/random.h>

#include "log.h"
#include "memory/region.h"

DEFINE_PER_CPU(struct rxe_region_slot, rxe_region_slots[2]) = {
	{ .lock = __SPIN_LOCK_UNLOCKED(rxe_region_slots[0].lock) },
	{ .lock = __SPIN_LOCK_UNLOCKED(rxe_region_slots[1].lock) },
};

/**
 * rxe_region_create() - Allocate a region and its key.
 * @pd: the owning PD
 * @kind: the kind of region
 * @id: the new object's ID, whose number is set on success
 *
 * The region has no mapping yet, and lookups do not find it until rxe_region_publish().
 *
 * Context: Process context. May sleep.
 * Return: The region with one reference, or an ERR_PTR().
 */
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

/**
 * rxe_region_wait_for_copies() - Wait until the copies in progress on a shared region have ended.
 * @region: the region
 *
 * Copies that start later see the caller's earlier changes. Spinlocks are fair, so this waits for
 * at most one run of packets per slot.
 *
 * Context: Does not sleep. The caller must not hold a slot.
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

static void revoke_access(struct rxe_region *region)
{
	lockdep_assert_held(&region->lock);

	WRITE_ONCE(region->valid, false);
	rxe_region_wait_for_copies(region);
}

/**
 * rxe_region_change() - Change the PD and access rights of an MR, for rereg_user_mr.
 * @region: the MR
 * @pd: the new PD
 * @access: the new IB_ACCESS_* rights
 *
 * Context: Process context. Takes the region's lock.
 * Return: 0, or -EBUSY if windows are bound to the MR.
 */
int rxe_region_change(struct rxe_region *region, const struct ib_pd *pd, int access)
{
	int err;

	spin_lock_bh(&region->lock);
	err = check_no_windows(region);
	if (!err) {
		revoke_access(region);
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

/* Returns true if @key is one of the most recently deregistered keys. */
bool rxe_key_was_retired(const struct rxe_dev *dev, u32 key)
{
	int i;

	for (i = 0; key && i < RXE_RETIRED_KEYS; i++)
		if (READ_ONCE(dev->retired_keys[i]) == key)
			return true;
	return false;
}

/**
 * rxe_region_retire() - Revoke a region's key and remove it from the key table.
 * @region: the region
 *
 * After success, the driver never accesses the region's memory again. The caller must still drop
 * its reference.
 *
 * Context: Process context. Takes the region's lock.
 * Return: 0, or -EBUSY if windows are bound to the region.
 */
int rxe_region_retire(struct rxe_region *region)
{
	struct rxe_pool *keys = &region->id.dev->keys;
	int err;

	spin_lock_bh(&region->lock);
	err = check_no_windows(region);
	if (!err) {
		if (rxe_region_is_window(region))
			rxe_window_unbind(region);
		revoke_access(region);
		/* Clear the PD, so that a racing REG_MR or BIND_MW cannot make it valid again. */
		region->pd = NULL;
		remember_retired(region->id.dev, region->key);
	}
	spin_unlock_bh(&region->lock);

	if (!err)
		rxe_pool_remove(keys, &region->id);
	return err;
}

/* This may run after the device is gone, if a page fault held the last reference. */
static void free_region(struct kref *ref)
{
	struct rxe_region *region = container_of(ref, struct rxe_region, ref);

	if (region->release)
		region->release(region);
	kfree_rcu(region, rcu);
}

/* Drops a reference. The last one frees the mapping, which may sleep. */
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
		return rxe_refuse(who, -EPERM, "bad PD: key %#x belongs to another PD", sge->lkey);
	if (region->kind != RXE_REGION_ON_DEMAND)
		return rxe_refuse(who, -EINVAL, "bad key: %#x is not an ODP MR", sge->lkey);
	if (write && !ib_access_writable(region->access))
		return rxe_refuse(who, -EPERM, "bad rights: key %#x is read-only", sge->lkey);
	if (!rxe_region_covers(region, sge->addr, sge->length))
		return rxe_refuse(who, -EFAULT, "bad range: %#llx+%u is outside %#llx+%llu",
				  sge->addr, sge->length, region->iova, region->length);
	return 0;
}

/**
 * rxe_region_get_on_demand() - Look up and check the on-demand MR of an SGE, for advise_mr.
 * @who: the object to name in error messages
 * @pd: the PD that the MR must belong to
 * @sge: the key and the address range
 * @write: the MR must be writable
 * @start: set to the user address of the SGE's first byte
 *
 * Context: Process context.
 * Return: The region with a new reference, or an ERR_PTR().
 */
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
