/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The out-of-order queue holds copies of packets that cannot be used yet, because an earlier
 * packet is missing or a page fault is being served.
 */
#ifndef RXE_RC_OOO_H
#define RXE_RC_OOO_H

#include <linux/rbtree.h>

#include "wire/packet.h"

/**
 * struct rxe_ooo_entry - one queued packet
 * @node: links the entry into its queue
 * @order: the sort key, which for RC is the PSN
 * @pkt: the copy of the packet
 */
struct rxe_ooo_entry {
	struct rb_node node;
	u32 order;
	struct rxe_packet pkt;
};

struct rxe_ooo_queue;

/**
 * struct rxe_ooo_ops - how the owner of a queue allocates its entries
 * @copy: copies the first packet of a range; it may return NULL, and the packet is then lost
 * @free: frees an entry that has left the queue
 */
struct rxe_ooo_ops {
	struct rxe_ooo_entry *(*copy)(struct rxe_ooo_queue *queue, const struct rxe_packet *pkt);
	void (*free)(struct rxe_ooo_queue *queue, struct rxe_ooo_entry *entry);
};

/**
 * struct rxe_ooo_queue - the out-of-order queue of one half of a QP
 * @ops: the owner's allocator
 * @entries: the packets, sorted by their order
 * @count: the number of entries
 * @used_at: when an entry was last removed, or the first was added
 */
struct rxe_ooo_queue {
	const struct rxe_ooo_ops *ops;
	struct rb_root_cached entries;
	u32 count;
	u64 used_at;
};

u32 rxe_ooo_add(struct rxe_ooo_queue *queue, struct rxe_packet *pkt, u32 order, u64 now);
void rxe_ooo_remove_first(struct rxe_ooo_queue *queue, u64 now);
u32 rxe_ooo_clear(struct rxe_ooo_queue *queue);
u64 rxe_ooo_expires_at(const struct rxe_ooo_queue *queue);

static inline struct rxe_ooo_entry *rxe_ooo_first(const struct rxe_ooo_queue *queue)
{
	return rb_entry_safe(rb_first_cached(&queue->entries), struct rxe_ooo_entry, node);
}

#endif /* RXE_RC_OOO_H */
