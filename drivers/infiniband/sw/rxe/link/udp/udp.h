/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The sender's state in the udp link. Packets of one length, and a shorter one after them, are sent
 * as one UDP GSO skb, which is called a batch. An skb refers to no QP, MR or module.
 */
#ifndef RXE_LINK_UDP_UDP_H
#define RXE_LINK_UDP_UDP_H

#include "link/udp/guard.h"
#include "link/udp/route.h"
#include "link/udp/sndbuf.h"

/**
 * struct rxe_udp - the udp link's state for one sender
 * @route: the cached route
 * @guard: detects a path that drops batches
 * @sndbuf: limits what the flow has in this host's queues; NULL until first needed
 * @cpu: the CPU that sent the last skb
 * @ip_id: the IPv4 ID of the next skb
 * @checksums: a batch has been sent since the last plain packet, so every skb gets a UDP checksum
 * @charged: @skb counts against @sndbuf
 * @skb: the skb being filled, or NULL. Its first packet is linear, and the others are in pages.
 * @flags: the enum rxe_tx_flags of its packets
 * @packets: how many packets it has
 * @max_packets: how many it may have
 * @room: how many more bytes it may have
 * @segment_len: the length of its first packet, from the BTH to the ICRC
 * @frag_page: the page being filled, of which we own @frag_start to @frag_limit
 * @frag_start: the first finished packet that is not yet attached to @skb
 * @frag_end: where the next packet goes
 * @frag_limit: the end of @frag_page
 */
struct rxe_udp {
	struct rxe_route route;
	struct rxe_guard guard;
	struct rxe_sndbuf *sndbuf;
	int cpu;
	u16 ip_id;
	bool checksums;

	bool charged;
	struct sk_buff *skb;
	u16 flags;
	u8 packets;
	u8 max_packets;
	u16 room;
	u16 segment_len;
	struct page *frag_page;
	u8 *frag_start;
	u8 *frag_end;
	u8 *frag_limit;
};

void rxe_udp_free_pages(void);

/*
 * Within a host, a packet waits in a queue of the CPU that sent it. While any may still be
 * @in_flight, one from another CPU could overtake it, and that would look like loss.
 */
static inline bool rxe_udp_would_overtake(const struct rxe_udp *udp, bool in_flight)
{
	return udp->route.dst && udp->route.uses_backlog && udp->cpu != smp_processor_id() &&
	       (in_flight || (udp->sndbuf && !rxe_sndbuf_is_empty(udp->sndbuf))) &&
	       cpu_online(udp->cpu);
}

#endif /* RXE_LINK_UDP_UDP_H */
