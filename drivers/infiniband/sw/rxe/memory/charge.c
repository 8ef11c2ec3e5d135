// SPDX-License-Identifier: GPL-2.0-only
/* Checks whether a memory cgroup has room for a page fault. */
#include <linux/memcontrol.h>

#include "memory/charge.h"

/**
 * rxe_charge_check() - Check that a page fault can be charged to a process.
 * @memcg: its cgroup, which the caller has made the active one; NULL if cgroups are disabled
 * @pages: maximum number of pages that the fault may allocate
 *
 * A page fault that hits the cgroup's limit invokes the OOM killer. So first try to allocate the
 * pages here, with flags that reclaim memory but then fail.
 *
 * Context: Process context. May sleep.
 * Return: 0, or -EDQUOT if the pages do not fit.
 */
int rxe_charge_check(struct mem_cgroup *memcg, unsigned int pages)
{
	struct page *page, *next;
	LIST_HEAD(trial);

	/* The root cgroup has no limit. */
	if (!memcg || !parent_mem_cgroup(memcg))
		return 0;

	for (; pages; pages--) {
		page = alloc_page(RXE_GFP_CHARGED);
		if (!page)
			break;
		list_add(&page->lru, &trial);
	}
	list_for_each_entry_safe(page, next, &trial, lru) {
		list_del(&page->lru);
		__free_page(page);
	}
	return pages ? -EDQUOT : 0;
}
