/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Sending a run of packets along one flow. For each packet: rxe_tx_reserve(),
 * copy the payload, rxe_tx_commit(). A packet that is not committed is not
 * sent. Packets of one length, and a shorter one after them, leave as one UDP
 * GSO skb, which refers to no QP, MR or module.
 *
 * Bottom halves stay off from rxe_tx_begin() to the last rxe_tx_flush().
 */
#ifndef RXE_NET_TRANSMIT_H
#define RXE_NET_TRANSMIT_H

#include "net/path.h"
#include "wire/psn.h"

enum rxe_batching {
	RXE_BATCH_NEVER,
	RXE_BATCH_IN_HOST,
	RXE_BATCH_ALWAYS,
};

/* The PSNs of a batch's first two packets and of its last. */
struct rxe_batch_span {
	u32 first;
	u32 second;
	u32 last;
};

struct rxe_tx {
	struct rxe_flow *flow;
	enum rxe_batching batching;
	bool reacts_to_ecn;
	bool resending;			/* single packets must pass wherever any can */

	/* What became of the run. */
	bool refused;			/* a queue on this host dropped some of it */
	bool batched;
	struct rxe_batch_span batch;	/* its first, if @batched */

	/* The skb being filled. Its first packet is linear, the others are in pages. */
	struct sk_buff *skb;
	struct rxe_batch_span span;
	bool ecn_capable;
	u32 packets;
	u32 max_packets;
	u32 segment_len;
	u8 *packet;			/* the one that is reserved */
	u32 packet_len;
	struct page *frag_page;		/* ours from @frag_start to @frag_limit */
	u8 *frag_start;			/* committed bytes that the skb does not have yet */
	u8 *frag_end;
	u8 *frag_limit;
};

static inline void rxe_tx_begin(struct rxe_tx *tx, struct rxe_flow *flow,
				enum rxe_batching batching, bool reacts_to_ecn)
{
	*tx = (struct rxe_tx){ .flow = flow, .batching = batching, .reacts_to_ecn = reacts_to_ecn };
}

u8 *rxe_tx_reserve(struct rxe_tx *tx, const struct rxe_packet *pkt);
void rxe_tx_commit(struct rxe_tx *tx, const struct rxe_packet *pkt);
int rxe_tx_control(struct rxe_tx *tx, const struct rxe_packet *pkt);
void rxe_tx_flush(struct rxe_tx *tx);
void rxe_tx_exit(void);

/* Segmentation counts the IPv4 ID up from the batch's. */
static inline u16 rxe_tx_next_ip_id(const struct rxe_tx *tx)
{
	return tx->flow->ipv4 ? tx->flow->ip_id + tx->packets : 0;
}

/*
 * A successor is like the packet just committed, which had a bare BTH, but has
 * another PSN and payload, and asks for no ACK.
 */
static inline u32 rxe_tx_successors_fit(const struct rxe_tx *tx)
{
	u32 room = tx->frag_limit - tx->frag_end;

	return room ? min(room / tx->packet_len, tx->max_packets - tx->packets) : 0;
}

static inline u8 *rxe_tx_reserve_successor(struct rxe_tx *tx, u32 psn)
{
	u8 *wire = tx->frag_end;

	put_unaligned(tx->flow->seed.bth_head, (u64 *)wire);
	put_unaligned_be32(psn & RXE_PSN_MASK, wire + RXE_BTH_PSN_OFFSET);
	return wire + RXE_BTH_LEN;
}

static inline void rxe_tx_commit_successor(struct rxe_tx *tx, u32 psn)
{
	rxe_icrc_store(&tx->flow->seed, rxe_tx_next_ip_id(tx), tx->frag_end);
	tx->frag_end += tx->packet_len;
	tx->packets++;
	tx->span.last = psn;
}

#endif /* RXE_NET_TRANSMIT_H */
