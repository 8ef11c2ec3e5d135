// SPDX-License-Identifier: GPL-2.0-only
/* Held packets are copies, so they pin no skb and no netdev, and their cost is known. */
#include "transport/held.h"
#include "wire/psn.h"

static size_t cost_of(u32 payload_len)
{
	return kmalloc_size_roundup(sizeof(struct rxe_held_packet) + payload_len);
}

static void renew(struct rxe_held *held)
{
	held->expires_at = ktime_add_ms(ktime_get(), RXE_HELD_LIFE_MS);
}

/* The shares are smaller than the whole, so that those who come late still find room. */
static bool has_room(const struct rxe_held *held, struct rxe_dev *dev, size_t cost)
{
	return !held->count ||
	       (held->count < RXE_MAX_HELD_PACKETS &&
		held->bytes + cost <= RXE_HELD_SHARES / atomic_read(&dev->holders));
}

/* Returns the copy, or NULL if it was there already or has been dropped. */
struct rxe_held_packet *rxe_held_add(struct rxe_held *held, struct rxe_dev *dev,
				     const struct rxe_packet *pkt, u32 order)
{
	struct rxe_held_packet *before, *copy = NULL;
	size_t cost = cost_of(pkt->len);

	list_for_each_entry_reverse(before, &held->packets, node) {
		if (before->order == order)
			return NULL;
		if (rxe_psn_before(before->order, order))
			break;
	}

	if (atomic_add_return(cost, &dev->held_bytes) <= RXE_MAX_HELD_BYTES &&
	    has_room(held, dev, cost))
		copy = kmalloc(cost, GFP_ATOMIC | __GFP_NOWARN | __GFP_NOMEMALLOC);
	if (!copy) {
		atomic_sub(cost, &dev->held_bytes);
		rxe_drop(dev, RXE_DROP_HOLD_FULL, pkt->qpn, pkt->psn);
		return NULL;
	}

	copy->order = order;
	copy->pkt = *pkt;
	copy->pkt.payload = memcpy(copy->payload, pkt->payload, pkt->len);
	list_add(&copy->node, &before->node);
	held->bytes += cost;
	if (!held->count++) {
		atomic_inc(&dev->holders);
		renew(held);
	}
	rxe_count(dev, RXE_HELD_PKTS, 1);
	return copy;
}

void rxe_held_remove(struct rxe_held *held, struct rxe_dev *dev, struct rxe_held_packet *packet)
{
	size_t cost = cost_of(packet->pkt.len);

	atomic_sub(cost, &dev->held_bytes);
	held->bytes -= cost;
	list_del(&packet->node);
	if (--held->count)
		renew(held);
	else
		atomic_dec(&dev->holders);
	kfree(packet);
}

void rxe_held_clear(struct rxe_held *held, struct rxe_dev *dev)
{
	while (held->count)
		rxe_held_remove(held, dev, rxe_held_first(held));
}
