// SPDX-License-Identifier: GPL-2.0-only
/* Accounting for max_memory_mb, which limits the memory of all servers' paths together. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/mm.h>

#include "rtrs-srv-priv.h"

/* Under rtrs_srv_mutex */
static u64 rtrs_srv_charged;

bool rtrs_srv_memory_fits(u64 bytes)
{
	u64 limit = (u64)READ_ONCE(rtrs_srv_config.max_memory_mb) * SZ_1M;

	lockdep_assert_held(&rtrs_srv_mutex);
	return rtrs_srv_charged + bytes <= (limit ?: (u64)totalram_pages() * PAGE_SIZE / 4 * 3);
}

/**
 * rtrs_srv_charge() - charge memory to a path
 * @path: the path
 * @bytes: the amount
 *
 * Context: rtrs_srv_mutex is held.
 * Return: 0, or -ENOMEM, which has failed the link.
 */
int rtrs_srv_charge(struct rtrs_srv_path *path, u64 bytes)
{
	if (!rtrs_srv_memory_fits(bytes))
		return rtrs_link_abort(&path->link, -ENOMEM, "max_memory_mb reached");
	path->charged += bytes;
	rtrs_srv_charged += bytes;
	return 0;
}

/**
 * rtrs_srv_uncharge() - reduce a path's charge
 * @path: the path
 * @kept: the number of bytes that stay charged
 */
void rtrs_srv_uncharge(struct rtrs_srv_path *path, u64 kept)
{
	guard(mutex)(&rtrs_srv_mutex);
	rtrs_srv_charged -= path->charged - kept;
	path->charged = kept;
}
