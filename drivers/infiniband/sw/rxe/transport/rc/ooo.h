/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The out-of-order queue: copies of packets that cannot be used yet, because they lie
 * beyond a gap or behind a page fault. Its owner makes and frees the copies, and may
 * refuse one, which is loss.
 */
#ifndef RXE_RC_OOO_H
#define RXE_RC_OOO_H

#include <linux/rbtree.h>

#include "wire/packet.h"

struct rxe_ooo_entry {
	struct rb_node node;
	u32 order;		/* for RC, the PSN */
	struct rxe_packet pkt;
};

struct rxe_ooo_queue;

struct rxe_ooo_ops {
	/* Copies the first packet of the range @pkt. */
	struct rxe_ooo_entry *(*copy)(struct rxe_ooo_queue *queue, const struct rxe_packet *pkt);
	void (*free)(struct rxe_ooo_queue *queue, struct rxe_ooo_entry *entry);
};

struct rxe_ooo_queue {
	const struct rxe_ooo_ops *ops;
	struct rb_root_cached entries;
	u32 count;
	u64 used_at;			/* when an entry last was, or the first came */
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
