/* SPDX-License-Identifier: GPL-2.0-only */
/* The threads that serve the page faults of one user context. */
#ifndef RXE_MEMORY_PAGER_H
#define RXE_MEMORY_PAGER_H

#include <linux/kref.h>
#include <linux/workqueue.h>

/**
 * struct rxe_pager - A workqueue for page faults.
 * @wq: The workqueue.
 * @ref: The context's reference, and one for each on-demand region. A fault that is being
 *	served holds its region, so the pager can outlive both the context and the device.
 * @memcg_pad: Pays for the threads, which the kernel charges to nobody.
 * @free_work: Destroys @wq, since one of its own work items may drop the last reference.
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
