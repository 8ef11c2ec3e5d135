/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A region is what a key names: an MR of any kind, or a memory window.
 *
 * Memory is touched only between rxe_region_enter() and rxe_region_leave(), for
 * one run of packets at most. For a window or a fast MR, that holds the region's
 * lock. So does whoever takes access away, who then knows that no copy is under
 * way or can start.
 *
 * QPs on many CPUs share the other MRs. A reader of those locks the slot of its
 * CPU instead, and names the region there. Whoever takes access away does that
 * first, and then waits for the slots that name the region.
 *
 * Lock order: a window, its MR, a slot. All are taken with bottom halves off. A copy
 * from region to region enters its target in that order. For its source it then only
 * tries a region's lock, and uses the CPU's second slot.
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
	RXE_REGION_DMA,		/* every kernel address */
	RXE_REGION_PINNED,
	RXE_REGION_ON_DEMAND,	/* the last that is shared */
	RXE_REGION_FAST,
	RXE_REGION_WINDOW_1,
	RXE_REGION_WINDOW_2,
};

/* Contiguous bytes that end at offset @end of their list. */
struct rxe_extent {
	u8 *addr;
	u64 end;
};

struct rxe_extent_list {
	struct rxe_extent *extents;
	u32 count;
};

struct rxe_region {
	struct rxe_id id;	/* first, for the pool */
	spinlock_t lock;	/* changes to the rest */
	enum rxe_region_kind kind;
	bool valid;
	u32 key;
	int access;
	const struct ib_pd *pd;
	u64 iova;
	u64 length;
	u64 offset;		/* of @iova in the mapping, or in a window's MR's */

	union {
		struct {
			struct ib_umem *umem;
			struct page **pages;
		} pinned;
		struct rxe_odp *odp;
		struct {
			struct rxe_extent_list live;
			/* The consumer's, until a REG_MR copies it. */
			struct rxe_extent_list staged;
			u32 staged_offset;
			u32 capacity;
		} fast;
		struct {
			struct rxe_region *mr;	/* set while valid */
			u64 qp_serial;
		} window;
	};

	void (*release)(struct rxe_region *region);	/* frees the mapping, if there is one */

	atomic_t windows;	/* bound to this MR; rises under @lock */
	struct kref ref;	/* the owner's, and one per page fault */
	struct rcu_head rcu;
};

/* The operands of REG_MR and of BIND_MW. */
struct rxe_grant {
	u64 addr;
	u64 length;
	u32 key;		/* the new one */
	u32 access;
	u32 window_key;
	u32 mr_key;
};

/* On whose behalf a key is used. */
struct rxe_accessor {
	const struct rxe_id *id;
	struct rxe_debug_state **debug;	/* keep what is refused, unless this is NULL */
	u64 serial;		/* never reused, unlike a QP number */
	const struct pid *process;	/* NULL in the kernel; only ever compared */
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
	spinlock_t lock;	/* held while @region is set */
	const struct rxe_region *region;
};

DECLARE_PER_CPU(struct rxe_region_slot, rxe_region_slots[2]);

static inline bool rxe_region_is_shared(const struct rxe_region *region)
{
	return region->kind <= RXE_REGION_ON_DEMAND;
}

/* Look at @valid first. Only entering the @second of two regions can fail. */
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
	/* Either rxe_region_wait_for_copies() sees the slot, or the caller sees the change. */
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
	/* The copies come first. Pairs with the acquire in rxe_region_wait_for_copies(). */
	smp_store_release(&slot->region, NULL);
	spin_unlock(&slot->lock);
}

/* The result may be locked until bottom halves are back on. */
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
