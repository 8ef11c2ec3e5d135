/* SPDX-License-Identifier: GPL-2.0-only */
/* A received skb, as a run of packets. */
#ifndef RXE_NET_RECEIVE_H
#define RXE_NET_RECEIVE_H

#include <rdma/ib_verbs.h>

#include "net/path.h"
#include "wire/psn.h"

struct rxe_rx {
	/* What the packets of the run have in common. */
	struct rxe_dev *dev;
	const struct net_device *ndev;	/* NULL if they came through lo */
	struct in6_addr saddr;		/* IPv4 is mapped */
	struct in6_addr daddr;
	u16 vlan;
	bool ipv4;
	bool multicast;
	bool congested;			/* marked by ECN */

	/* The walk over them. */
	u16 id_step;			/* 1 if IPv4 IDs rise, else 0 */
	u16 ip_id;			/* these two are the last packet's */
	struct rxe_icrc_seed seed;
	u32 index;
	u32 offset;			/* in @skb, of the next packet */
	u32 segment_len;
	const u8 *piece;		/* contiguous bytes at @offset */
	u32 piece_len;
	u32 bad_packets;
	u32 bad_bytes;
	struct sk_buff *skb;
	struct skb_seq_state pieces;
};

/* What a UD receiver learns about where a datagram came from. */
struct rxe_origin {
	union rdma_network_hdr header;
	u16 vlan;
	bool ipv4;
};

int rxe_rx_init(void);
void rxe_rx_exit(void);
void rxe_rx_deliver(struct sk_buff *skb);
bool rxe_rx_next(struct rxe_rx *rx, struct rxe_packet *pkt);
void rxe_rx_origin(const struct rxe_rx *rx, struct rxe_origin *origin);

static inline void rxe_rx_load_piece(struct rxe_rx *rx)
{
	if (!rx->piece_len)
		rx->piece_len = skb_seq_read(rx->offset, &rx->piece, &rx->pieces);
}

/*
 * A successor is intact and like the last packet, which had a bare BTH, but has
 * @psn and asks for no ACK. Returns its payload, if the next packet is one.
 */
static inline const u8 *rxe_rx_peek_successor(struct rxe_rx *rx, u32 psn)
{
	rxe_rx_load_piece(rx);
	if (rx->piece_len < rx->segment_len ||
	    !rxe_icrc_seed_fits(&rx->seed, rx->piece, rx->segment_len) ||
	    get_unaligned_be32(rx->piece + RXE_BTH_PSN_OFFSET) != (psn & RXE_PSN_MASK) ||
	    !rxe_icrc_is_right(&rx->seed, rx->ip_id + rx->id_step, rx->piece))
		return NULL;
	return rx->piece + RXE_BTH_LEN;
}

static inline void rxe_rx_take_successor(struct rxe_rx *rx)
{
	rx->ip_id += rx->id_step;
	rx->index++;
	rx->offset += rx->segment_len;
	rx->piece += rx->segment_len;
	rx->piece_len -= rx->segment_len;
}

/* The one call from this layer upwards. It runs in a softirq, under RCU. */
void rxe_receive_run(struct rxe_rx *rx);

#endif /* RXE_NET_RECEIVE_H */
