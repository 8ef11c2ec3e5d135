/* SPDX-License-Identifier: GPL-2.0-only */
/* A received skb, as a run of packets. */
#ifndef RXE_NET_RECEIVE_H
#define RXE_NET_RECEIVE_H

#include <rdma/ib_verbs.h>

#include "net/path.h"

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
	bool shortcut;
	bool unchecked;			/* they never left memory, so ICRCs are ignored */

	/* The walk over them. */
	u16 id_step;			/* 1 if IPv4 IDs rise, else 0 */
	u16 ip_id;			/* the last packet's */
	struct rxe_icrc_seed seed;
	u32 index;			/* of the next packet */
	const u8 *const *wires;		/* it and more of its length, found ahead of time */
	u32 num_wires;
	u32 wire_len;
	u32 offset;			/* in @skb, of the packet after those */
	u32 segment_len;
	const u8 *piece;		/* contiguous bytes at @offset */
	u32 piece_len;
	bool damaged;			/* so each packet is checked alone */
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

/* The one call from this layer upwards. It runs with bottom halves off, under RCU. */
void rxe_receive_run(struct rxe_rx *rx);

#endif /* RXE_NET_RECEIVE_H */
