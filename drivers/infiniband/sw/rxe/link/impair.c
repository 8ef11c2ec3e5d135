// SPDX-License-Identifier: GPL-2.0-only
/*
 * The impair link wraps the link of a QP to which a packet fault applies. It drops, corrupts,
 * duplicates or delays single packets, as the diagnostics' rules decide.
 */
#include "link/link.h"
#include "link/trace.h"
#include "memory/payload.h"
#include "wire/psn.h"

/* The most packets that one half delays. Further ones are dropped, as by any full queue. */
#define MAX_HELD	4096
#define MAX_RELEASED	256
#define RELEASE_NS	(100 * NSEC_PER_USEC)

/*
 * Packets are numbered in separate series, so that a seed picks the same first transmissions
 * however many ACKs and retransmissions the timing adds.
 */
enum series {
	REPEATED,
	FIRST_SENT,
	RECEIVED,
	NUM_SERIES
};

struct rxe_impair {
	struct list_head held;		/* sorted by the time when they are due */
	u32 num_held;
	u32 num_in_order;		/* held packets that no later packet may overtake */
	u64 in_order_until;
	u32 counts[NUM_SERIES];
	u32 last_psn;			/* of a first transmission */
};

struct held_packet {
	struct list_head node;
	struct rxe_path path;
	enum rxe_tx_flags flags;
	bool in_order;
	u64 due;
	struct rxe_packet pkt;
	u8 payload[];
};

/**
 * rxe_impair_attach() - put the impair link around a sender's link if a packet fault applies
 * @tx: the sender, whose half is locked. The link stays attached until @tx is freed.
 *
 * Return: whether a fault applies and the link is attached.
 */
bool rxe_impair_attach(struct rxe_tx *tx)
{
	if (!rxe_hooks->is_impaired(tx))
		return false;
	if (tx->impair)
		return true;
	tx->impair = kzalloc(sizeof(*tx->impair), GFP_ATOMIC | __GFP_NOWARN);
	if (tx->impair)
		INIT_LIST_HEAD(&tx->impair->held);
	return tx->impair;
}

static struct rxe_impairment draw_fate(struct rxe_tx *tx, const struct rxe_packet *pkt,
				       enum series series)
{
	return rxe_hooks->impair(tx, pkt, series == RECEIVED, series, ++tx->impair->counts[series]);
}

/* Whether a fault drops the single packet @pkt. rxe_impair_attach() must have returned true. */
bool rxe_impair_drops_incoming(struct rxe_tx *tx, const struct rxe_packet *pkt)
{
	return draw_fate(tx, pkt, RECEIVED).drop;
}

/* Sends and frees @held. If the lower link refuses the packet, it is lost. */
static void send_held(struct rxe_tx *tx, struct held_packet *held)
{
	struct rxe_part part = RXE_SINGLE_PART(held->pkt, held->flags);

	/* A datagram QP may have sent elsewhere meanwhile. */
	if (held->flags & RXE_TX_DATAGRAM && !rxe_path_equal(&tx->path, &held->path))
		rxe_tx_aim(tx, &held->path, RXE_GSI_QPN);
	rxe_tx_lower_link(tx)->send(tx, &part);
	kfree(held);
}

static void release_first(struct rxe_tx *tx)
{
	struct rxe_impair *impair = tx->impair;
	struct held_packet *held = list_first_entry(&impair->held, struct held_packet, node);

	list_del(&held->node);
	impair->num_held--;
	impair->num_in_order -= held->in_order;
	send_held(tx, held);
}

static void hold(struct rxe_impair *impair, struct held_packet *held,
		 const struct rxe_impairment *fate)
{
	struct held_packet *earlier;

	held->due = max(ktime_get_ns() + fate->delay_ns,
			impair->num_in_order ? impair->in_order_until : 0) + fate->reorder_ns;
	held->in_order = !fate->reorder_ns;
	if (held->in_order)
		impair->in_order_until = held->due;
	impair->num_in_order += held->in_order;
	impair->num_held++;

	list_for_each_entry_reverse(earlier, &impair->held, node)
		if (earlier->due <= held->due)
			break;
	list_add(&held->node, &earlier->node);
}

/* Sends @held now, or delays it as @fate says. Either way, @held is consumed. */
static void pass_on(struct rxe_tx *tx, struct held_packet *held, const struct rxe_impairment *fate)
{
	if (!fate->delay_ns && !fate->reorder_ns && !tx->impair->num_in_order)
		send_held(tx, held);
	else if (tx->impair->num_held < MAX_HELD)
		hold(tx->impair, held, fate);
	else
		kfree(held);
}

/* Copies the first packet of the range @pkt. */
static struct held_packet *copy_packet(struct rxe_tx *tx, const struct rxe_packet *pkt,
				       enum rxe_tx_flags flags)
{
	struct held_packet *held;
	int err;

	held = kmalloc(struct_size(held, payload, pkt->len), GFP_ATOMIC | __GFP_NOWARN);
	if (!held)
		return ERR_PTR(-ENOBUFS);
	held->path = tx->path;
	held->flags = flags | RXE_TX_PLAIN | RXE_TX_NO_WAIT | RXE_TX_DEFER;
	held->pkt = *pkt;
	err = rxe_payload_copy(&held->pkt, held->payload);
	if (!err)
		return held;
	kfree(held);
	return ERR_PTR(err);
}

static enum series series_of(struct rxe_impair *impair, const struct rxe_packet *pkt)
{
	if (pkt->opcode == IB_OPCODE_RC_ACKNOWLEDGE || pkt->opcode == RXE_OPCODE_CNP ||
	    (impair->counts[FIRST_SENT] && !rxe_psn_before(impair->last_psn, pkt->psn)))
		return REPEATED;
	impair->last_psn = pkt->psn;
	return FIRST_SENT;
}

/* Applies the fault rules to @held, and consumes it. */
static void meet_fate(struct rxe_tx *tx, struct held_packet *held)
{
	struct rxe_impairment fate = draw_fate(tx, &held->pkt, series_of(tx->impair, &held->pkt));
	struct held_packet *twin = NULL;

	if (fate.drop) {
		rxe_trace_sent(tx->owner->dev, &held->pkt, 1);
		WRITE_ONCE(tx->error, -ECANCELED);
		kfree(held);
		return;
	}
	if (fate.corrupt)
		held->flags |= RXE_TX_CORRUPT;
	if (fate.duplicate)
		twin = copy_packet(tx, &held->pkt, held->flags);
	pass_on(tx, held, &fate);
	if (!IS_ERR_OR_NULL(twin))
		pass_on(tx, twin, &fate);
}

static int impair_send(struct rxe_tx *tx, struct rxe_part *part)
{
	if (!rxe_faults_on() || !rxe_hooks->is_impaired(tx))
		return rxe_tx_lower_link(tx)->send(tx, part);

	for (; part->sent < part->limit; part->sent++) {
		enum rxe_tx_flags flags = rxe_part_range(part, part->limit);
		struct held_packet *held = copy_packet(tx, &part->pkt, flags);

		if (IS_ERR(held))
			return PTR_ERR(held);
		meet_fate(tx, held);
	}
	return 0;
}

/* Sends the packets that are due. Some may still be held when the faults have ended. */
static u64 impair_flush(struct rxe_tx *tx)
{
	u64 now = ktime_get_ns(), deadline = RXE_NEVER;
	int budget = MAX_RELEASED;

	while (tx->impair->num_held) {
		u64 due = list_first_entry(&tx->impair->held, struct held_packet, node)->due;

		if (due > now || !budget--) {
			deadline = max(due, now + RELEASE_NS);
			break;
		}
		release_first(tx);
	}
	return min(deadline, rxe_tx_lower_link(tx)->flush(tx));
}

static void impair_query(struct rxe_tx *tx, struct rxe_link_status *status)
{
	rxe_tx_lower_link(tx)->query(tx, status);
}

/* Sends all delayed packets at once, so that resetting a QP loses none. */
static void impair_reset(struct rxe_tx *tx)
{
	while (tx->impair->num_held)
		release_first(tx);
	rxe_tx_lower_link(tx)->reset(tx);
}

const struct rxe_link_ops rxe_impair_link = {
	.send = impair_send,
	.flush = impair_flush,
	.query = impair_query,
	.reset = impair_reset,
};
