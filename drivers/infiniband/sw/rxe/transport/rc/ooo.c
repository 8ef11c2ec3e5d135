// SPDX-License-Identifier: GPL-2.0-only
/* The out-of-order queue. */
#include <linux/time64.h>

#include "transport/rc/ooo.h"
#include "wire/psn.h"

/* A stalled queue expires, because its sender may be dead. A live RC peer will retransmit. */
#define LIFE_NS		(4ULL * NSEC_PER_SEC)

static int compare_order(const void *order, const struct rb_node *node)
{
	return (s32)(*(const u32 *)order - rb_entry(node, struct rxe_ooo_entry, node)->order);
}

static bool is_earlier(struct rb_node *a, const struct rb_node *b)
{
	return compare_order(&rb_entry(a, struct rxe_ooo_entry, node)->order, b) < 0;
}

/**
 * rxe_ooo_add() - queue copies of a range of packets, except those already queued
 * @queue: the queue
 * @pkt: the range, which is consumed
 * @order: the sort key of its first packet
 * @now: the current time
 *
 * Return: the number of packets added.
 */
u32 rxe_ooo_add(struct rxe_ooo_queue *queue, struct rxe_packet *pkt, u32 order, u64 now)
{
	u32 before = queue->count;

	if (!before)
		queue->used_at = now;
	for (; pkt->count; rxe_packet_skip(pkt, 1), order++) {
		struct rxe_ooo_entry *entry;

		if (rb_find(&order, &queue->entries.rb_root, compare_order))
			continue;
		entry = queue->ops->copy(queue, pkt);
		if (!entry)
			continue;
		entry->order = order;
		rb_add_cached(&entry->node, &queue->entries, is_earlier);
		queue->count++;
	}
	return queue->count - before;
}

void rxe_ooo_remove_first(struct rxe_ooo_queue *queue, u64 now)
{
	struct rxe_ooo_entry *entry = rxe_ooo_first(queue);

	rb_erase_cached(&entry->node, &queue->entries);
	queue->count--;
	queue->used_at = now;
	queue->ops->free(queue, entry);
}

/* Frees all entries, and returns their number. */
u32 rxe_ooo_clear(struct rxe_ooo_queue *queue)
{
	u32 count = queue->count;

	while (queue->count)
		rxe_ooo_remove_first(queue, 0);
	return count;
}

u64 rxe_ooo_expires_at(const struct rxe_ooo_queue *queue)
{
	return queue->count ? queue->used_at + LIFE_NS : RXE_NEVER;
}
