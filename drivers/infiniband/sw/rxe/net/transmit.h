/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Sending a run of packets along one flow. For each packet: rxe_tx_reserve(),
 * copy the payload, rxe_tx_commit(). A packet that is not committed is not
 * sent. Packets of one length, and a shorter one after them, leave as one UDP
 * GSO skb, which refers to no QP, MR or module.
 *
 * Bottom halves stay off from rxe_tx_begin() to the last rxe_tx_flush(), and
 * runs do not nest: they fill per-CPU pages.
 */
#ifndef RXE_NET_TRANSMIT_H
#define RXE_NET_TRANSMIT_H

#include "net/path.h"
#include "wire/packet.h"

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

#endif /* RXE_NET_TRANSMIT_H */
