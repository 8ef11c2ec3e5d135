/* SPDX-License-Identifier: GPL-2.0-only */
/* Charging kernel allocations to the memory cgroup of the process that causes them. */
#ifndef RXE_MEMORY_CHARGE_H
#define RXE_MEMORY_CHARGE_H

#include <linux/slab.h>

/* Charge the caller's cgroup. At its limit, fail instead of invoking the OOM killer. */
#define RXE_GFP_CHARGED	(GFP_KERNEL_ACCOUNT | __GFP_NOWARN | __GFP_RETRY_MAYFAIL)

/*
 * The RDMA core and the network stack do not charge their part of an object to any cgroup, and a
 * module can charge only memory that it allocates itself. So each object allocates at least as much
 * charged memory as they use. Objects that have no ring allocate unused padding for this. The size
 * below is enough for any of the small objects.
 */
#define RXE_MEMCG_PAD	512

struct mem_cgroup;

#ifdef CONFIG_MEMCG
int rxe_charge_check(struct mem_cgroup *memcg, unsigned int pages);
#else
static inline int rxe_charge_check(struct mem_cgroup *memcg, unsigned int pages)
{
	return 0;
}
#endif

#endif /* RXE_MEMORY_CHARGE_H */
