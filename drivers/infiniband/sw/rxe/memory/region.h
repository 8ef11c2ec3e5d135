/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A region is the object that a key names: an MR of any kind, or a memory window.
 *
 * The data path accesses memory only between rxe_region_enter() and rxe_region_leave(), and for at
 * most one run of packets. Code that revokes access must wait until no copy is in progress. There
 * are two locking schemes for this.
 *
 * For a window or a fast-registration MR, rxe_region_enter() takes the region's lock. Revoking
 * takes the same lock.
 *
 * The other MRs are "shared": QPs on many CPUs use them at once, and would contend for one lock.
 * rxe_region_enter() instead locks a per-CPU slot and stores the region in it. Revoking first marks
 * the region invalid, and then waits for each slot that holds the region.
 *
 * The lock order is window, MR, slot, always with bottom halves disabled. A region-to-region copy
 * locks its destination in that order. For its source it uses spin_trylock() on a region's lock, or
 * the CPU's second slot.
 */
#ifndef RXE_MEMORY_REGION_H
#define RXE_MEMORY_REGION_H

#include <linux/kref.h>

#include "reason.h"

#define RXE_KEY_TAG_BITS	8
#define RXE_KEY_TAG		GENMASK(RXE_KEY_TAG_BITS - 1, 0)

#define RXE_ACCESS_REMOTE	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE |	\
				 IB_ACCESS_REMOTE_ATOMIC | IB_ACCESS_FLUSH_GLOBAL |	\
				 IB_ACCESS_FLUSH_PERSISTENT)

enum rxe_region_kind {
	RXE_REGION_DMA,		/* covers all kernel addresses */
	RXE_REGION_PINNED,
	RXE_REGION_ON_DEMAND,	/* the kinds up to here are shared */
	RXE_REGION_FAST,
	RXE_REGION_WINDOW_1,
	RXE_REGION_WINDOW_2,
};

/* Contiguous bytes at @addr. @end is the total length of the list through this extent. */
struct rxe_extent {
	u8 *addr;
	u64 end;
};

struct rxe_extent_list {
	struct rxe_extent *extents;
	u32 count;
};

/**
 * struct rxe_region - an MR or a memory window
 * @id: identifies the region; must be first, for rxe_pool_find()
 * @lock: serialises changes to the region
 * @kind: selects the member of the union
 * @valid: the key currently grants access
 * @key: the current L_Key and R_Key: @id's number, followed by an 8-bit tag
 * @access: IB_ACCESS_* rights
 * @pd: the owning PD, or NULL after deregistration
 * @iova: first address that the key covers
 * @length: number of bytes that the key covers
 * @offset: offset of @iova in the mapping; for a window, in the mapping of its MR
 * @pinned: mapping of a pinned user MR
 * @pinned.umem: the pinned memory
 * @pinned.pages: its pages, in order
 * @odp: mapping of an on-demand MR
 * @fast: mapping of a fast-registration MR
 * @fast.live: the extents that the key covers now
 * @fast.staged: the extents from ib_map_mr_sg(), which the next REG_MR copies to @fast.live
 * @fast.staged_offset: the @offset that goes with @fast.staged
 * @fast.capacity: maximum number of extents in each list
 * @window: binding of a memory window
 * @window.mr: the MR that the window is bound to, while @valid is set
 * @window.qp_serial: serial number of the QP that bound the window
 * @release: frees the mapping; NULL if there is none
 * @windows: number of windows bound to this MR; incremented under @lock
 * @ref: one reference for the owner, and one for each page fault or prefetch in progress
 * @rcu: defers freeing until lookups have finished
 */
struct rxe_region {
	struct rxe_id id;
	spinlock_t lock;	/* serialises changes */
	enum rxe_region_kind kind;
	bool valid;
	u32 key;
	int access;
	const struct ib_pd *pd;
	u64 iova;
	u64 length;
	u64 offset;

	union {
		struct {
			struct ib_umem *umem;
			struct page **pages;
		} pinned;
		struct rxe_odp *odp;
		struct {
			struct rxe_extent_list live;
			struct rxe_extent_list staged;
			u32 staged_offset;
			u32 capacity;
		} fast;
		struct {
			struct rxe_region *mr;
			u64 qp_serial;
		} window;
	};

	void (*release)(struct rxe_region *region);

	atomic_t windows;
	struct kref ref;
	struct rcu_head rcu;
};

/**
 * struct rxe_grant - operands of a REG_MR or BIND_MW work request
 * @addr: first address to cover
 * @length: number of bytes to cover
 * @key: the new key
 * @access: IB_ACCESS_* rights to grant
 * @window_key: BIND_MW only: the window's current key
 * @mr_key: BIND_MW only: key of the MR to bind to
 */
struct rxe_grant {
	u64 addr;
	u64 length;
	u32 key;
	u32 access;
	u32 window_key;
	u32 mr_key;
};

/**
 * struct rxe_accessor - the QP half on whose behalf a key is used
 * @id: the QP
 * @debug: where to record the reason for a denied access, or NULL
 * @serial: identifies the QP; unlike a QPN, it is never reused
 * @process: the owning process, or NULL for a kernel consumer; never dereferenced
 * @user: the QP belongs to user space
 */
struct rxe_accessor {
	const struct rxe_id *id;
	struct rxe_debug_state **debug;
	u64 serial;
	const struct pid *process;
	bool user;
};

static inline u32 rxe_key_index(u32 key)
{
	return key >> RXE_KEY_TAG_BITS;
}

static inline bool rxe_region_is_window(const struct rxe_region *region)
{
	return region->kind == RXE_REGION_WINDOW_1 || region->kind == RXE_REGION_WINDOW_2;
}

static inline bool rxe_region_covers(const struct rxe_region *region, u64 addr, u64 length)
{
	return addr >= region->iova && length <= region->length &&
	       addr - region->iova <= region->length - length;
}

struct rxe_region_slot {
	spinlock_t lock;	/* held while @region is not NULL */
	const struct rxe_region *region;
};

DECLARE_PER_CPU(struct rxe_region_slot, rxe_region_slots[2]);

static inline bool rxe_region_is_shared(const struct rxe_region *region)
{
	return region->kind <= RXE_REGION_ON_DEMAND;
}

/**
 * rxe_region_enter() - Lock a region for a copy.
 * @region: the region; the caller must check region->valid after this returns
 * @second: the caller already holds the destination of a region-to-region copy
 *
 * Context: Bottom halves must be disabled.
 * Return: false if @second is set and the region's lock is busy, otherwise true.
 */
static inline bool rxe_region_enter(struct rxe_region *region, bool second)
{
	struct rxe_region_slot *slot = this_cpu_ptr(&rxe_region_slots[second]);

	if (!rxe_region_is_shared(region)) {
		if (second)
			return spin_trylock(&region->lock);
		spin_lock(&region->lock);
		return true;
	}
	spin_lock(&slot->lock);
	/*
	 * Pairs with the barrier in rxe_region_wait_for_copies(). Either that function sees the
	 * slot, or our caller sees that access has been revoked.
	 */
	smp_store_mb(slot->region, region);
	return true;
}

static inline void rxe_region_leave(struct rxe_region *region, bool second)
{
	struct rxe_region_slot *slot = this_cpu_ptr(&rxe_region_slots[second]);

	if (!rxe_region_is_shared(region)) {
		spin_unlock(&region->lock);
		return;
	}
	/* Finish the copies first. Pairs with the acquire in wait_for_slot(). */
	smp_store_release(&slot->region, NULL);
	spin_unlock(&slot->lock);
}

/*
 * Looks up the region for @key, ignoring its tag. Returns NULL if there is none. The result stays
 * allocated until the caller leaves its RCU read section or enables bottom halves.
 */
static inline struct rxe_region *rxe_region_find(struct rxe_dev *dev, u32 key)
{
	return rxe_pool_find(&dev->keys, rxe_key_index(key));
}

/* region.c */
struct rxe_region *rxe_region_create(const struct ib_pd *pd, enum rxe_region_kind kind,
				     struct rxe_id *id);
void rxe_region_publish(struct rxe_region *region);
void rxe_region_wait_for_copies(const struct rxe_region *region);
int rxe_region_change(struct rxe_region *region, const struct ib_pd *pd, int access);
struct rxe_region *rxe_region_get_on_demand(const struct rxe_id *who, const struct ib_pd *pd,
					    const struct ib_sge *sge, bool write, u64 *start);
int rxe_region_retire(struct rxe_region *region);
bool rxe_key_was_retired(const struct rxe_dev *dev, u32 key);
void rxe_region_put(struct rxe_region *region);

/* grant.c */
void rxe_window_unbind(struct rxe_region *window);
int rxe_key_register(const struct rxe_accessor *who, const struct ib_pd *pd,
		     const struct rxe_grant *grant);
int rxe_key_bind(const struct rxe_accessor *who, const struct ib_pd *pd,
		 const struct rxe_grant *grant);
int rxe_key_invalidate(const struct rxe_accessor *who, const struct ib_pd *pd, u32 key);

#endif /* RXE_MEMORY_REGION_H */
