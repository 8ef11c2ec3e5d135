/* SPDX-License-Identifier: GPL-2.0-only */
/* Charging a process's memory cgroup for what it makes the kernel allocate. */
#ifndef RXE_MEMORY_CHARGE_H
#define RXE_MEMORY_CHARGE_H

#include <linux/slab.h>

/* What does not fit the caller's cgroup is refused, and the OOM killer is not called. */
#define RXE_GFP_CHARGED	(GFP_KERNEL_ACCOUNT | __GFP_NOWARN | __GFP_RETRY_MAYFAIL)

/*
 * The RDMA core and the network stack charge nobody for their part of an object, and a
 * module can charge only for memory that it allocates. So every object allocates at least
 * as much as they do: in a ring, or else in a deposit that is never used. This size covers
 * any of the small objects.
 */
#define RXE_MEMCG_PAD	512

struct mem_cgroup;
struct mm_struct;

#ifdef CONFIG_MEMCG
int rxe_charge_check(struct mm_struct *mm, struct mem_cgroup *memcg, unsigned int pages);
#else
static inline int rxe_charge_check(struct mm_struct *mm, struct mem_cgroup *memcg,
				   unsigned int pages)
{
	return 0;
}
#endif

#endif /* RXE_MEMORY_CHARGE_H */
