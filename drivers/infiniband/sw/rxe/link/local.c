// SPDX-License-Identifier: GPL-2.0-only
/*
 * The local link, which carries a device's traffic to itself.
 *
 * A packet with a payload is delivered directly, within the call that sends it. It carries the
 * sender's cursor instead of the bytes, so the receiver copies once, from region to region.
 *
 * ACKs, READ requests and atomics wait in a queue until the sender has dropped its lock, because
 * handling them needs that lock. A payload is queued too, and so copied twice, in these cases:
 *
 * - The queue holds an earlier packet, or the transport has set RXE_TX_DEFER.
 * - Another CPU holds the lock of the requester that a response is for, or of the source region.
 * - The source overlaps the target. As on a wire, it is then read before any of it is written.
 */
#include <linux/interrupt.h>
#include <linux/llist.h>

#include "link/link.h"
#include "link/trace.h"
#include "memory/payload.h"
#include "wire/psn.h"

/* Twice RXE_BUDGET. The queue never waits for a peer, so it seldom needs more. */
#define MAX_QUEUED	512

struct rxe_local_queue {
	struct llist_head packets;	/* newest first */
	atomic_t count;			/* a packet counts until its delivery has returned */
	/* Empties the queue. A BH workqueue could do that only from Linux 6.9 on. */
	struct tasklet_struct tasklet;
};

struct queued_packet {
	struct llist_node node;
	struct rxe_rx rx;
	struct rxe_packet pkt;
	u8 payload[];
};

/* A direct delivery of the packets of @part up to @end. */
struct part_walk {
	struct rxe_rx rx;
	struct rxe_part *part;
	u32 end;
	u32 count;	/* packets in the current range; the receiver counts pkt->count down */
	u32 bytes;	/* in the ranges before the current one */
};

static void describe_delivery(const struct rxe_tx *tx, enum rxe_tx_flags flags,
			      struct rxe_rx *rx)
{
	rx->dev = tx->owner->dev;
	rx->path = tx->path;
	rx->path.ndev = tx->local.target->ndev;
	rx->path.traffic_class = rxe_path_dscp(&tx->path);
	if (flags & RXE_TX_DATAGRAM)
		rx->vlan = rxe_address_vlan(tx->local.target);
}

/* Sets the fields of @pkt that building its headers and parsing them again would set. */
static void pass_headers(struct rxe_packet *pkt)
{
	pkt->traits = rxe_opcodes[pkt->opcode].traits;
	pkt->psn &= RXE_PSN_MASK;
	pkt->migrated = true;
}

static void count_delivered(struct rxe_dev *dev, u32 packets, u32 bytes)
{
	rxe_count_sent(dev, packets, bytes);
	rxe_count(dev, RXE_RCVD_PKTS, packets);
	rxe_count(dev, RXE_RCVD_BYTES, bytes);
}

/* Returns how many packets of @part end before the offset at which its source cursor failed. */
static u32 readable_packets(const struct rxe_part *part)
{
	return (part->pkt.source->failed_at - part->offset) / part->mtu;
}

static void begin_range(struct part_walk *walk)
{
	rxe_part_range(walk->part, walk->end);
	pass_headers(&walk->part->pkt);
	walk->count = walk->part->pkt.count;
}

static bool next_range(struct rxe_rx *rx, struct rxe_packet *pkt)
{
	struct part_walk *walk = container_of(rx, struct part_walk, rx);
	struct rxe_part *part = walk->part;

	/* The receiver has ignored the packets whose source it could not read. */
	if (pkt->source && unlikely(pkt->source->failure)) {
		walk->end = readable_packets(part);
		walk->count = walk->end - part->sent;
	}
	part->sent += walk->count;
	walk->bytes += walk->count * rxe_packet_wire_len(pkt);
	if (part->sent == walk->end)
		return false;
	begin_range(walk);
	return true;
}

/* Delivers the packets before @end. -EBUSY means that some of them have to be queued instead. */
static int deliver_directly(struct rxe_tx *tx, struct rxe_part *part, u32 end)
{
	struct part_walk walk = { .rx = { .next = next_range, .direct = true }, .part = part };
	u32 len = (end - 1) * part->mtu + (end == part->count ? part->final_len : part->mtu);
	struct rxe_cursor *source = part->pkt.source;
	int err = 0;

	/* The receiver must not see a packet that could not have been sent. */
	if (source && rxe_payload_probe(source, part->offset, len)) {
		err = source->failure;
		source->failure = 0;
		end = readable_packets(part);
		if (!end)
			return err;
	}

	describe_delivery(tx, part->flags, &walk.rx);
	walk.end = end;
	begin_range(&walk);
	if (!walk.rx.dev->receive(&walk.rx, &part->pkt))
		return -EBUSY;
	count_delivered(walk.rx.dev, part->sent, walk.bytes);
	return source && source->failure ? source->failure : err;
}

static void deliver_queued(struct tasklet_struct *tasklet)
{
	struct rxe_local_queue *queue = container_of(tasklet, struct rxe_local_queue, tasklet);
	struct llist_node *first = llist_reverse_order(llist_del_all(&queue->packets));
	struct queued_packet *queued, *next;

	llist_for_each_entry_safe(queued, next, first, node) {
		queued->rx.dev->receive(&queued->rx, &queued->pkt);
		kfree(queued);
		/* Pairs with the acquire in direct_packets(). */
		atomic_dec_return_release(&queue->count);
	}
}

static struct rxe_local_queue *get_queue(struct rxe_local *local)
{
	if (likely(local->queue))
		return local->queue;
	local->queue = kzalloc(sizeof(*local->queue), GFP_ATOMIC | __GFP_NOWARN | __GFP_ACCOUNT);
	if (local->queue)
		tasklet_setup(&local->queue->tasklet, deliver_queued);
	return local->queue;
}

/* Copies the first packet of the range @pkt into the queue. */
static int queue_packet(struct rxe_tx *tx, const struct rxe_packet *pkt, enum rxe_tx_flags flags)
{
	struct rxe_local_queue *queue = get_queue(&tx->local);
	struct rxe_dev *dev = tx->owner->dev;
	struct queued_packet *queued;
	int err;

	if (unlikely(flags & RXE_TX_CORRUPT)) {
		rxe_trace_sent(dev, pkt, 1);
		rxe_count_sent(dev, 1, rxe_packet_wire_len(pkt));
		rxe_count_packets(dev, RXE_DROP_BAD_ICRC, pkt->qpn, pkt->psn & RXE_PSN_MASK, 1);
		return 0;
	}

	if (!queue || (atomic_read(&queue->count) >= MAX_QUEUED && !(flags & RXE_TX_NO_WAIT)))
		return -ENOBUFS;
	queued = kmalloc(struct_size(queued, payload, pkt->len), GFP_ATOMIC | __GFP_NOWARN);
	if (!queued)
		return -ENOBUFS;
	*queued = (struct queued_packet){ .pkt = *pkt };
	err = rxe_payload_copy(&queued->pkt, queued->payload);
	if (err) {
		kfree(queued);
		return err;
	}

	pass_headers(&queued->pkt);
	describe_delivery(tx, flags, &queued->rx);
	rxe_trace_sent(dev, pkt, 1);
	count_delivered(dev, 1, rxe_packet_wire_len(pkt));
	atomic_inc(&queue->count);
	if (llist_add(&queued->node, &queue->packets))
		tasklet_schedule(&queue->tasklet);
	return 0;
}

/* How many of the first packets of @part can be delivered directly. */
static u32 direct_packets(const struct rxe_tx *tx, const struct rxe_part *part)
{
	if (!part->opcodes || part->flags & RXE_TX_DEFER ||
	    !(rxe_opcodes[part->opcodes[true][true]].traits & RXE_HAS_PAYLOAD))
		return 0;
	/* Pairs with the release in deliver_queued(). */
	if (tx->local.queue && atomic_read_acquire(&tx->local.queue->count))
		return 0;
	/* A direct delivery that fails is repeated, which a trace would show twice. */
	if (trace_packet_tx_enabled() || trace_packet_rx_enabled())
		return 0;
	return min(part->limit, part->count - (part->last && part->last_flags & RXE_TX_DEFER));
}

static int local_send(struct rxe_tx *tx, struct rxe_part *part)
{
	u32 direct = direct_packets(tx, part);
	int err = direct ? deliver_directly(tx, part, direct) : 0;

	WRITE_ONCE(tx->error, 0);
	if (err && err != -EBUSY)
		return err;
	for (; part->sent < part->limit; part->sent++) {
		err = queue_packet(tx, &part->pkt, rxe_part_range(part, part->limit));
		if (err)
			return err;
	}
	return 0;
}

static u64 local_flush(struct rxe_tx *tx)
{
	return RXE_NEVER;
}

/* The path needs no carrier, no route and no neighbour, and has no MTU. */
static void local_query(struct rxe_tx *tx, struct rxe_link_status *status)
{
}

/* What is queued counts as being on the wire, and still arrives. */
static void local_reset(struct rxe_tx *tx)
{
}

const struct rxe_link_ops rxe_local_link = {
	.send = local_send,
	.flush = local_flush,
	.query = local_query,
	.reset = local_reset,
};

/* Sleeps until the queue is empty, and frees it. tasklet_kill() lets a scheduled tasklet run. */
void rxe_local_close(struct rxe_local *local)
{
	if (local->queue)
		tasklet_kill(&local->queue->tasklet);
	kfree(local->queue);
	local->queue = NULL;
}
