/* SPDX-License-Identifier: GPL-2.0-only */
/* On-demand paging. */
#ifndef RXE_MEMORY_ODP_H
#define RXE_MEMORY_ODP_H

#include "memory/pager.h"
#include "memory/region.h"

/**
 * struct rxe_fault_waiter - links one half of a QP to its page fault
 * @resume: work item to queue when the fault has been handled
 * @fault: the most recent fault, which may still be in progress, or NULL
 *
 * The half's lock protects it.
 */
struct rxe_fault_waiter {
	struct work_struct *resume;
	struct rxe_fault *fault;
};

#ifdef CONFIG_INFINIBAND_ON_DEMAND_PAGING

int rxe_odp_map(struct rxe_region *region, u64 start, struct rxe_pager **pager);
int rxe_odp_prefetch(struct rxe_region *region, u64 addr, u64 length, bool fault, bool write);
u8 *rxe_odp_address(struct rxe_region *region, u64 addr, u64 wanted, bool write,
		    struct rxe_fault_waiter *waiter);
void rxe_fault_abandon(struct rxe_fault_waiter *waiter);

#else

static inline void rxe_fault_abandon(struct rxe_fault_waiter *waiter) {}

static inline int rxe_odp_map(struct rxe_region *region, u64 start, struct rxe_pager **pager)
{
	return -EOPNOTSUPP;
}

static inline int rxe_odp_prefetch(struct rxe_region *region, u64 addr, u64 length, bool fault,
				   bool write)
{
	return -EOPNOTSUPP;
}

static inline u8 *rxe_odp_address(struct rxe_region *region, u64 addr, u64 wanted, bool write,
				  struct rxe_fault_waiter *waiter)
{
	return ERR_PTR(-EFAULT);
}

#endif

#endif /* RXE_MEMORY_ODP_H */
