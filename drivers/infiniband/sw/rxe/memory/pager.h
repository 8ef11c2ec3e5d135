/* SPDX-License-Identifier: GPL-2.0-only */
/* The worker threads that handle the page faults of one user context. */
#ifndef RXE_MEMORY_PAGER_H
#define RXE_MEMORY_PAGER_H

#include <linux/kref.h>
#include <linux/workqueue.h>

/**
 * struct rxe_pager - a workqueue for page faults
 * @wq: the workqueue
 * @ref: one reference for the context, and one for each on-demand region. A fault in progress holds
 *	its region, so the pager can outlive both the context and the device.
 * @memcg_pad: unused memory that charges the cgroup for the threads; see RXE_MEMCG_PAD
 * @free_work: destroys @wq, which cannot be done directly because one of its own work items may
 *	drop the last reference
 */
struct rxe_pager {
	struct workqueue_struct *wq;
	struct kref ref;
	void *memcg_pad;
	struct work_struct free_work;
};

#ifdef CONFIG_INFINIBAND_ON_DEMAND_PAGING
int rxe_pagers_init(void);
void rxe_pagers_exit(void);
struct rxe_pager *rxe_pager_get(struct rxe_pager **shared);
void rxe_pager_put(struct rxe_pager *pager);
#else
static inline int rxe_pagers_init(void) { return 0; }
static inline void rxe_pagers_exit(void) {}
static inline void rxe_pager_put(struct rxe_pager *pager) {}
#endif

#endif /* RXE_MEMORY_PAGER_H */
