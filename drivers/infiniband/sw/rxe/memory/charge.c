// SPDX-License-Identifier: GPL-2.0-only
/* Checks whether a memory cgroup has room for a page fault. */
#include <linux/memcontrol.h>

#include "memory/charge.h"

static bool is_near_limit(struct mem_cgroup *memcg, unsigned int pages)
{
	for (; memcg; memcg = parent_mem_cgroup(memcg))
		if (page_counter_read(&memcg->memory) + pages > READ_ONCE(memcg->memory.max))
			return true;
	return false;
}

/**
 * rxe_charge_check() - Check that a page fault can be charged to a process.
 * @mm: the address space; the caller holds a reference
 * @memcg: its cgroup, which the caller has made the active one
 * @pages: maximum number of pages that the fault may allocate
 *
 * A page fault that hits the cgroup's limit invokes the OOM killer. So near the limit, first try to
 * allocate the pages here, with flags that reclaim memory but then fail.
 *
 * Context: Process context. May sleep.
 * Return: 0, -EDQUOT if the pages do not fit, or -EFAULT if the process has exited.
 */
int rxe_charge_check(struct mm_struct *mm, struct mem_cgroup *memcg, unsigned int pages)
{
	struct page *page, *next;
	LIST_HEAD(trial);

	/*
	 * The process has exited, and only another fault keeps @mm alive. The root cgroup would be
	 * charged.
	 */
	if (!rcu_access_pointer(mm->owner))
		return -EFAULT;
	if (!is_near_limit(memcg, pages))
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
