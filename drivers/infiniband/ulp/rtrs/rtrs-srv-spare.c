// SPDX-License-Identifier: GPL-2.0-only
/*
 * A cache of chunk buffers. A closed path's buffers are kept for a minute: its client is
 * likely to reconnect, and high-order allocations can fail when memory is short.
 */

#include <linux/mm.h>

#include "rtrs-srv-priv.h"

#define RTRS_SRV_SPARE_TIME	(60 * HZ)

static DEFINE_SPINLOCK(rtrs_srv_spares_lock);
static LIST_HEAD(rtrs_srv_spares);

static struct page *rtrs_srv_take_spare(void)
{
	struct page *page;

	guard(spinlock)(&rtrs_srv_spares_lock);
	page = list_first_entry_or_null(&rtrs_srv_spares, struct page, lru);
	if (page)
		list_del(&page->lru);
	return page;
}

static void rtrs_srv_free_spares(struct work_struct *work)
{
	struct page *page;

	while ((page = rtrs_srv_take_spare())) {
		put_page(page);
		cond_resched();
	}
}

static DECLARE_DELAYED_WORK(rtrs_srv_spares_work, rtrs_srv_free_spares);

/**
 * rtrs_srv_get_buffer() - get a chunk buffer from the cache or the page allocator
 *
 * The buffer is zeroed, so a read that the user fills only in part leaks nothing.
 *
 * Return: the buffer's first page, or NULL.
 */
struct page *rtrs_srv_get_buffer(void)
{
	struct page *page = rtrs_srv_take_spare();

	if (!page)
		return alloc_pages(RTRS_GFP_BULK | __GFP_ZERO | __GFP_COMP,
				   get_order(rtrs_srv_config.chunk_size));
	memset(page_address(page), 0, rtrs_srv_config.chunk_size);
	return page;
}

/**
 * rtrs_srv_put_buffer() - return a chunk buffer to the cache
 * @page: its first page
 */
void rtrs_srv_put_buffer(struct page *page)
{
	/* A zero-copy network disk may still hold a reference, so the buffer cannot be reused. */
	if (page_count(page) > 1) {
		put_page(page);
		return;
	}
	scoped_guard(spinlock, &rtrs_srv_spares_lock)
		list_add(&page->lru, &rtrs_srv_spares);
	mod_delayed_work(system_long_wq, &rtrs_srv_spares_work, RTRS_SRV_SPARE_TIME);
}

void rtrs_srv_spares_exit(void)
{
	flush_delayed_work(&rtrs_srv_spares_work);
}
