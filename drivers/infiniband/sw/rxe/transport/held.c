// SPDX-License-Identifier: GPL-2.0-only
/* Held packets are copies, so they pin no skb and no netdev, and their cost is known. */
#include "transport/held.h"
#include "transport/rc/congestion.h"

static size_t held_cost(u32 payload_len)
{
	return kmalloc_size_roundup(sizeof(struct rxe_held_packet) + payload_len);
}

/* The shares are smaller than the whole, so that those who come late still find room. */
static bool within_share(const struct rxe_held *held, size_t cost)
{
	return held->queue.count < RXE_MAX_WINDOW &&
	       (!held->queue.count ||
		held->bytes + cost <= RXE_HELD_SHARES / max(atomic_read(&held->dev->holders), 2));
}

static struct rxe_ooo_entry *hold_packet(struct rxe_ooo_queue *queue, const struct rxe_packet *pkt)
{
	struct rxe_held *held = container_of(queue, struct rxe_held, queue);
	struct rxe_held_packet *copy = NULL;
	struct rxe_dev *dev = held->dev;
	size_t cost = held_cost(pkt->len);

	if (atomic_add_return(cost, &dev->held_bytes) <= RXE_MAX_HELD_BYTES &&
	    within_share(held, cost))
		copy = kmalloc(cost, GFP_ATOMIC | __GFP_NOWARN | __GFP_NOMEMALLOC);
	if (!copy) {
		atomic_sub(cost, &dev->held_bytes);
		rxe_count_packets(dev, RXE_DROP_HOLD_FULL, pkt->qpn, pkt->psn, 1);
		return NULL;
	}

	copy->entry.pkt = *pkt;
	copy->entry.pkt.count = 1;
	copy->entry.pkt.payload = memcpy(copy->payload, pkt->payload, pkt->len);
	if (held->origin)
		copy->origin = *held->origin;
	held->bytes += cost;
	if (!queue->count)
		atomic_inc(&dev->holders);
	rxe_count(dev, RXE_HELD_PKTS, 1);
	return &copy->entry;
}

static void free_held_packet(struct rxe_ooo_queue *queue, struct rxe_ooo_entry *entry)
{
	struct rxe_held *held = container_of(queue, struct rxe_held, queue);
	size_t cost = held_cost(entry->pkt.len);

	atomic_sub(cost, &held->dev->held_bytes);
	held->bytes -= cost;
	if (!queue->count)
		atomic_dec(&held->dev->holders);
	kfree(container_of(entry, struct rxe_held_packet, entry));
}

void rxe_held_init(struct rxe_held *held, struct rxe_dev *dev)
{
	static const struct rxe_ooo_ops ops = { .copy = hold_packet, .free = free_held_packet };

	rxe_ooo_init(&held->queue, &ops);
	held->dev = dev;
}
