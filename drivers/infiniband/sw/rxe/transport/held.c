// SPDX-License-Identifier: GPL-2.0-only
/*
 * Memory for out-of-order queues. A held packet is a copy, so it pins no skb and no netdev, and its
 * size is known exactly.
 */
#include "memory/payload.h"
#include "transport/half.h"
#include "transport/rc/congestion.h"

static size_t held_cost(u32 payload_len)
{
	return kmalloc_size_roundup(sizeof(struct rxe_held_packet) + payload_len);
}

static struct rxe_half *queue_half(struct rxe_ooo_queue *queue)
{
	return container_of(queue, struct rxe_half, held.queue);
}

/*
 * Returns true if a half may hold another packet. The shares add up to less than the device's
 * limit, so that a half that starts holding later still finds room.
 */
static bool within_share(const struct rxe_held *held, const struct rxe_dev *dev, size_t cost)
{
	return held->queue.count < RXE_MAX_WINDOW &&
	       (!held->queue.count ||
		held->bytes + cost <= RXE_HELD_SHARES / max(atomic_read(&dev->holders), 1));
}

static struct rxe_held_packet *allocate_copy(struct rxe_half *half, const struct rxe_packet *pkt)
{
	gfp_t gfp = rxe_half_gfp(half) | __GFP_NOMEMALLOC;
	struct rxe_dev *dev = half->tx.owner->dev;
	struct rxe_held_packet *copy = NULL;
	size_t cost = held_cost(pkt->len);

	/*
	 * Only a half's first packet may exceed the cgroup's limit, so that a peer cannot push the
	 * cgroup far over it.
	 */
	if (half->memcg && half->held.queue.count)
		gfp &= ~__GFP_HIGH;
	if (atomic_add_return(cost, &dev->held_bytes) <= RXE_MAX_HELD_BYTES &&
	    within_share(&half->held, dev, cost))
		copy = kmalloc(cost, gfp);
	if (!copy) {
		atomic_sub(cost, &dev->held_bytes);
		rxe_count_packets(dev, RXE_DROP_HOLD_FULL, pkt->qpn, pkt->psn, 1);
	}
	return copy;
}

static void free_copy(struct rxe_dev *dev, struct rxe_held_packet *copy)
{
	atomic_sub(held_cost(copy->entry.pkt.len), &dev->held_bytes);
	kfree(copy);
}

static struct rxe_ooo_entry *hold_packet(struct rxe_ooo_queue *queue, const struct rxe_packet *pkt)
{
	struct rxe_half *half = queue_half(queue);
	struct rxe_dev *dev = half->tx.owner->dev;
	struct rxe_held_packet *copy;

	/* An earlier payload could not be read, so the sender will resend this packet anyway. */
	if (pkt->source && pkt->source->failure)
		return NULL;
	copy = allocate_copy(half, pkt);
	if (!copy)
		return NULL;

	copy->entry.pkt = *pkt;
	rxe_cursor_release(&half->cursor);
	if (rxe_payload_copy(&copy->entry.pkt, copy->payload)) {
		free_copy(dev, copy);
		return NULL;
	}
	if (half->held.origin)
		copy->origin = *half->held.origin;
	half->held.bytes += held_cost(pkt->len);
	if (!queue->count)
		atomic_inc(&dev->holders);
	rxe_count(dev, RXE_HELD_PKTS, 1);
	return &copy->entry;
}

static void free_held_packet(struct rxe_ooo_queue *queue, struct rxe_ooo_entry *entry)
{
	struct rxe_half *half = queue_half(queue);
	struct rxe_dev *dev = half->tx.owner->dev;

	half->held.bytes -= held_cost(entry->pkt.len);
	if (!queue->count)
		atomic_dec(&dev->holders);
	free_copy(dev, container_of(entry, struct rxe_held_packet, entry));
}

void rxe_held_init(struct rxe_held *held)
{
	static const struct rxe_ooo_ops ops = { .copy = hold_packet, .free = free_held_packet };

	held->queue = (struct rxe_ooo_queue){ .ops = &ops };
}
