// SPDX-License-Identifier: GPL-2.0-only
/*
 * The sending side of the udp link, which lays packets end to end in an skb.
 *
 * The stack may rewrite an skb in place, as xfrm does, so the driver never reuses an skb that it
 * has handed down. A packet that a queue or a filter drops is lost, as any UDP datagram would be.
 */
#include <linux/spinlock.h>	/* on PREEMPT_RT, local_lock.h needs it first */
#include <linux/local_lock.h>
#include <linux/mm.h>
#include <linux/uio.h>
#include <linux/unaligned.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/sch_generic.h>

#include "link/link.h"
#include "link/trace.h"
#include "link/udp/output.h"
#include "memory/cursor.h"

#define MAX_BATCH_PACKETS	64
/* This leaves room for the headers of every layer within the stack's 64 KiB. */
#define MAX_BATCH_BYTES		(SZ_64K - 128)
/* Payloads are aligned so that vector loads and stores seldom cross a cache line. */
#define PAYLOAD_ALIGN		16
#define PAGES_PER_CPU		16
/* So many pieces of a payload are copied with one acquisition of the FPU. */
#define MAX_PIECES		8
#define TX_GFP			(GFP_ATOMIC | __GFP_NOWARN)
/* With less memory than this available, an atomic allocation may fail at any moment. */
#define LOW_MEMORY_PAGES	(SZ_32M / PAGE_SIZE)

#define ACK_FLAGS		(RXE_TX_CONTROL | RXE_TX_RELIABLE | RXE_TX_NO_WAIT)

/* Each CPU uses its pages in rotation, so that a page is usually free again when its turn comes. */
struct tx_pages {
	local_lock_t lock;
	struct page_frag frags[PAGES_PER_CPU];
	unsigned int turn;
};

static DEFINE_PER_CPU(struct tx_pages, tx_pages) = { .lock = INIT_LOCAL_LOCK(lock) };

void rxe_udp_free_pages(void)
{
	int cpu, i;

	for_each_possible_cpu(cpu) {
		struct page_frag *frags = per_cpu(tx_pages, cpu).frags;

		for (i = 0; i < PAGES_PER_CPU; i++)
			if (frags[i].page)
				put_page(frags[i].page);
	}
}

/* Claims the rest of a page, with a reference. The page is NULL if @needed bytes cannot be had. */
static struct page_frag claim_frag(struct tx_pages *pages, u32 needed)
{
	struct page_frag *frag = &pages->frags[pages->turn];
	struct page_frag claimed = {};

	if (!frag->page || frag->offset + needed > frag->size) {
		pages->turn = (pages->turn + 1) % PAGES_PER_CPU;
		frag = &pages->frags[pages->turn];
		if (!skb_page_frag_refill(min_t(u32, needed, PAGE_SIZE), frag, TX_GFP))
			frag->page = NULL;
		if (!frag->page || frag->offset + needed > frag->size)
			return claimed;
	}
	claimed = *frag;
	get_page(frag->page);
	frag->offset = frag->size;
	return claimed;
}

/* Attaches the filled part of the open fragment to the skb, and returns the rest to the CPU. */
static void close_frag(struct rxe_udp *udp)
{
	u32 offset, len = udp->frag_end - udp->frag_start;
	struct tx_pages *pages;

	if (!udp->frag_page)
		return;
	offset = udp->frag_start - (u8 *)page_address(udp->frag_page);

	local_lock_nested_bh(&tx_pages.lock);
	pages = this_cpu_ptr(&tx_pages);
	if (pages->frags[pages->turn].page == udp->frag_page)
		pages->frags[pages->turn].offset = offset + len;
	local_unlock_nested_bh(&tx_pages.lock);

	if (len)
		skb_add_rx_frag(udp->skb, skb_shinfo(udp->skb)->nr_frags, udp->frag_page, offset,
				len, len);
	else
		put_page(udp->frag_page);
	udp->frag_page = NULL;
	udp->frag_start = NULL;
	udp->frag_end = NULL;
	udp->frag_limit = NULL;
}

/* Returns the first offset from @offset on at which a packet's payload would be aligned. */
static u32 align_payload(u32 offset, u32 headers_len)
{
	return ALIGN(offset + headers_len, PAYLOAD_ALIGN) - headers_len;
}

/* Opens a fragment with room for at least one packet. If that fails, the batch just ends early. */
static bool open_frag(struct rxe_udp *udp, u32 headers_len, u32 wire_len)
{
	struct page_frag frag;
	u8 *base;

	close_frag(udp);
	if (skb_shinfo(udp->skb)->nr_frags == MAX_SKB_FRAGS)
		return false;

	local_lock_nested_bh(&tx_pages.lock);
	frag = claim_frag(this_cpu_ptr(&tx_pages), wire_len + PAYLOAD_ALIGN);
	local_unlock_nested_bh(&tx_pages.lock);
	if (!frag.page)
		return false;

	base = page_address(frag.page);
	udp->frag_page = frag.page;
	udp->frag_start = base + align_payload(frag.offset, headers_len);
	udp->frag_end = udp->frag_start;
	udp->frag_limit = base + frag.size;
	return true;
}

/* Set ECT only on RC data: no other sender reacts to CE. */
static bool is_ecn_capable(const struct rxe_tx *tx)
{
	return (tx->udp.flags & (RXE_TX_RELIABLE | RXE_TX_CONTROL)) == RXE_TX_RELIABLE &&
	       (tx->path.traffic_class & INET_ECN_MASK || READ_ONCE(tx->owner->dev->ecn));
}

/* Writes all of the IP and UDP headers but their lengths, ID and checksums. */
static void build_net_headers(const struct rxe_tx *tx, union rxe_net_headers *headers)
{
	u8 ecn = is_ecn_capable(tx) ? INET_ECN_ECT_0 : INET_ECN_NOT_ECT;

	rxe_path_ip_header(&tx->path, rxe_path_dscp(&tx->path) | ecn, headers);
	*(tx->udp.route.ipv4 ? &headers->v4.udp : &headers->v6.udp) = (struct udphdr){
		.source = htons(tx->source_port),
		.dest = htons(ROCE_V2_UDP_DPORT),
	};
}

static void push_net_headers(struct rxe_tx *tx)
{
	struct sk_buff *skb = tx->udp.skb;
	__be16 udp_len = htons(sizeof(struct udphdr) + skb->len);
	union rxe_net_headers *headers = __skb_push(skb, rxe_net_headers_len(tx->udp.route.ipv4));

	build_net_headers(tx, headers);
	skb_reset_network_header(skb);
	if (tx->udp.route.ipv4) {
		headers->v4.ip.id = htons(tx->udp.ip_id);
		tx->udp.ip_id += tx->udp.packets;
		skb->protocol = htons(ETH_P_IP);
		skb_set_transport_header(skb, sizeof(struct iphdr));
	} else {
		headers->v6.ip.payload_len = udp_len;
		skb->protocol = htons(ETH_P_IPV6);
		skb_set_transport_header(skb, sizeof(struct ipv6hdr));
	}
	udp_hdr(skb)->len = udp_len;
}

static void prepare_checksum(const struct rxe_tx *tx, struct sk_buff *skb)
{
	struct udphdr *udp = udp_hdr(skb);

	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
	if (tx->udp.route.ipv4)
		udp->check = ~csum_tcpudp_magic(ip_hdr(skb)->saddr, ip_hdr(skb)->daddr,
						ntohs(udp->len), IPPROTO_UDP, 0);
	else
		udp->check = ~csum_ipv6_magic(&tx->path.saddr, &tx->path.daddr, ntohs(udp->len),
					      IPPROTO_UDP, 0);
}

static void send_skb(struct rxe_tx *tx)
{
	struct rxe_dev *dev = tx->owner->dev;
	struct rxe_udp *udp = &tx->udp;
	struct sk_buff *skb = udp->skb;
	u32 psn = get_unaligned_be32(skb->data + RXE_BTH_PSN_OFFSET) & RXE_PSN_MASK;
	u32 bytes = skb->len;
	int result;

	push_net_headers(tx);
	if (udp->packets > 1) {
		rxe_count(dev, RXE_SENT_BATCHES, 1);
		skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
		skb_shinfo(skb)->gso_size = udp->segment_len;
		skb_shinfo(skb)->gso_segs = udp->packets;
		udp->checksums = true;
	}
	/* A packet without a checksum would overtake those that the receiver's GRO is merging. */
	if (udp->checksums)
		prepare_checksum(tx, skb);
	if (!(udp->flags & RXE_TX_CONTROL))
		rxe_guard_sent(&udp->guard, psn, udp->packets);
	if (udp->charged)
		rxe_sndbuf_charge(udp->sndbuf, skb);
	/*
	 * The stack takes a batch's segments from the reserves only if it has this mark. The mark
	 * also hides it from a capture on a receiving netdev of this host, so it is not always set.
	 */
	if (tx->memalloc && udp->packets > 1 && si_mem_available() < LOW_MEMORY_PAGES)
		skb->pfmemalloc = true;

	udp->cpu = smp_processor_id();
	result = rxe_output(tx, skb);
	WRITE_ONCE(tx->error, result);
	if (likely(!net_xmit_eval(result))) {
		rxe_count_sent(dev, udp->packets, bytes);
		return;
	}
	rxe_count(dev, RXE_SEND_ERR, 1);
	if (udp->charged)
		rxe_sndbuf_shrink(udp->sndbuf);
}

static u64 udp_flush(struct rxe_tx *tx)
{
	struct rxe_udp *udp = &tx->udp;

	if (!udp->skb)
		return RXE_NEVER;
	close_frag(udp);
	if (udp->packets)
		send_skb(tx);
	else
		consume_skb(udp->skb);
	udp->skb = NULL;
	udp->packets = 0;
	return RXE_NEVER;
}

/* With shortcuts off, packets cross lo one by one, so that each can be captured or impaired. */
static bool may_batch(struct rxe_tx *tx)
{
	const struct rxe_dev *dev = tx->owner->dev;
	struct rxe_udp *udp = &tx->udp;

	if (udp->flags & (RXE_TX_PLAIN | RXE_TX_SUM_TWICE) || !READ_ONCE(dev->batching) ||
	    (udp->route.in_host && !READ_ONCE(dev->shortcuts)))
		return false;
	return udp->flags & RXE_TX_RELIABLE ? rxe_guard_allows_batch(&udp->guard) :
					      udp->route.in_host;
}

/*
 * Whether packets may wait in a qdisc or a NIC. Assume so unless the
 * netdev is lo or a bare veth.
 */
static bool meets_queue(const struct rxe_route *route)
{
	if (route->in_host)
		return false;
	return !route->uses_backlog ||
	       rcu_dereference_bh(netdev_get_tx_queue(route->dst->dev, 0)->qdisc)->enqueue;
}

static u8 neighbour_state(const struct rxe_tx *tx)
{
	const __be32 *daddr = tx->path.daddr.s6_addr32 + (tx->udp.route.ipv4 ? 3 : 0);
	struct neighbour *neighbour = dst_neigh_lookup(tx->udp.route.dst, daddr);
	u8 state = neighbour ? READ_ONCE(neighbour->nud_state) : NUD_NOARP;

	if (neighbour)
		neigh_release(neighbour);
	return state;
}

/* Flags for memory without which nothing can be sent. */
static gfp_t vital_gfp(const struct rxe_tx *tx)
{
	return TX_GFP | (tx->memalloc ? __GFP_MEMALLOC : 0);
}

/* Returns how many bytes the next skb may have, or 0 if the flow must wait for room. */
static u32 room_in_host(struct rxe_tx *tx)
{
	struct rxe_udp *udp = &tx->udp;

	/* Limit a bursty flow on a veth too: a bridge behind it may have a queue. */
	udp->charged = !(udp->flags & RXE_TX_NO_WAIT) &&
		       (udp->flags & RXE_TX_BURSTY ? !udp->route.in_host :
						     meets_queue(&udp->route)) &&
		       (!(udp->flags & RXE_TX_DATAGRAM) || neighbour_state(tx) & NUD_VALID);
	if (!udp->charged)
		return MAX_BATCH_BYTES;

	if (!udp->sndbuf)
		udp->sndbuf = rxe_sndbuf_create(tx->resume, udp->flags & RXE_TX_RELIABLE,
						vital_gfp(tx) | __GFP_ACCOUNT);
	return udp->sndbuf ? min_t(u32, rxe_sndbuf_room(udp->sndbuf), MAX_BATCH_BYTES) : 0;
}

/* Bottom halves are disabled, so this may use the per-CPU caches of NAPI drivers. */
static struct sk_buff *alloc_linear(const struct rxe_tx *tx, u32 len)
{
	u32 size = SKB_DATA_ALIGN(len) + SKB_DATA_ALIGN(sizeof(struct skb_shared_info));
	void *head = napi_alloc_frag(size);
	struct sk_buff *skb = head ? napi_build_skb(head, size) : NULL;

	if (likely(skb))
		return skb;
	if (head)
		skb_free_frag(head);
	/* Those caches do not use the reserves, and may be unable to supply more than a page. */
	return alloc_skb(len, vital_gfp(tx));
}

/* Sends the open skb and starts another, with room for its first packet at skb->data. */
static int open_skb(struct rxe_tx *tx, u32 headers_len, u32 wire_len, enum rxe_tx_flags flags)
{
	struct rxe_udp *udp = &tx->udp;
	const struct dst_entry *dst;
	u32 headroom;

	udp_flush(tx);
	if (!rxe_route_check(tx)) {
		rxe_count(tx->owner->dev, RXE_SEND_ERR, 1);
		WRITE_ONCE(tx->error, -ENETUNREACH);
		return -ENETUNREACH;
	}
	udp->flags = flags;
	udp->room = room_in_host(tx);
	if (!udp->room)
		return -ENOBUFS;

	dst = udp->route.dst;
	headroom = LL_RESERVED_SPACE(dst->dev) + dst->header_len +
		   rxe_net_headers_len(udp->route.ipv4);
	headroom = align_payload(headroom, headers_len);
	udp->skb = alloc_linear(tx, headroom + wire_len);
	if (!udp->skb)
		return -ENOBUFS;

	skb_reserve(udp->skb, headroom);
	__skb_put(udp->skb, wire_len);
	udp->segment_len = wire_len;
	udp->room = max_t(u32, udp->room, wire_len);
	udp->max_packets = may_batch(tx) ? MAX_BATCH_PACKETS : 1;
	if (udp->max_packets == 1)
		udp->checksums = false;
	return 0;
}

static bool joins_batch(struct rxe_udp *udp, u32 headers_len, u32 wire_len,
			enum rxe_tx_flags flags)
{
	return udp->packets && udp->packets < udp->max_packets && wire_len <= udp->room &&
	       wire_len <= udp->segment_len && (flags == udp->flags || flags == ACK_FLAGS) &&
	       (udp->frag_limit - udp->frag_end >= wire_len ||
		open_frag(udp, headers_len, wire_len));
}

/* Copies the first @count payloads of @pkt. Returns how many it copied; if fewer, sets *@err. */
static u32 copy_payloads(struct rxe_icrc_copy *copy, const struct rxe_packet *pkt, u32 count,
			 int *err)
{
	struct rxe_cursor *source = pkt->source;
	u32 left = count * pkt->len, num_pieces = 0;
	struct kvec pieces[MAX_PIECES];

	if (!source) {
		pieces[0] = (struct kvec){ (void *)pkt->payload, left };
		rxe_icrc_copy(copy, pieces, 1);
		return count;
	}
	if (!source->region)
		rxe_cursor_move_to(source, pkt->offset);
	while (left) {
		u8 *from;
		int taken = rxe_cursor_take(source, left, &from);

		if (unlikely(taken < 0)) {
			rxe_icrc_copy(copy, pieces, num_pieces);
			*err = taken;
			return count - DIV_ROUND_UP(left, pkt->len);
		}
		pieces[num_pieces++] = (struct kvec){ from, taken };
		left -= taken;
		/* The addresses are valid only until the cursor leaves this SGE's region. */
		if (!left || !source->unmapped || num_pieces == MAX_PIECES) {
			rxe_icrc_copy(copy, pieces, num_pieces);
			num_pieces = 0;
		}
	}
	return count;
}

static void refit_seed(struct rxe_tx *tx, const u8 *wire, u32 wire_len)
{
	struct rxe_route *route = &tx->udp.route;
	union rxe_net_headers headers;

	/* The IP and UDP headers are read only when the seed is empty. */
	if (!route->seed.wire_len)
		build_net_headers(tx, &headers);
	rxe_icrc_update_seed(&route->seed, &headers, route->ipv4, wire, wire_len);
}

/* Writes the first @count packets of @pkt at @wire, with their ICRCs. Returns how many it wrote. */
static u32 write_packets(struct rxe_tx *tx, const struct rxe_packet *pkt, u32 count, u8 *wire,
			 int *err)
{
	u32 wire_len = rxe_packet_wire_len(pkt);
	struct rxe_udp *udp = &tx->udp;
	struct rxe_route *route = &udp->route;
	struct rxe_icrc_copy copy = {
		.seed = &route->seed,
		.wire = wire,
		/* Segmentation adds one to the IPv4 ID for each packet of a batch. */
		.ip_id = route->ipv4 ? udp->ip_id + udp->packets : 0,
		.id_step = route->ipv4,
		.headers_len = rxe_opcodes[pkt->opcode].headers_len,
		.payload_len = pkt->len,
	};

	rxe_packet_build(pkt, wire);
	if (count > 1)
		rxe_packet_repeat(wire, wire_len, count - 1, wire + wire_len);
	if (!rxe_icrc_seed_matches(&route->seed, wire, wire_len))
		refit_seed(tx, wire, wire_len);
	if (pkt->len)
		count = copy_payloads(&copy, pkt, count, err);
	else
		rxe_icrc_store(&route->seed, copy.ip_id, wire);

	/* A packet with either of these flags is alone in its skb. */
	if (unlikely(udp->flags & RXE_TX_SUM_TWICE))
		rxe_icrc_to_mainline(wire, wire_len);
	if (unlikely(udp->flags & RXE_TX_CORRUPT))
		wire[wire_len - RXE_ICRC_LEN - 1] ^= 1;
	return count;
}

static int udp_send(struct rxe_tx *tx, struct rxe_part *part)
{
	const struct rxe_packet *pkt = &part->pkt;
	struct rxe_udp *udp = &tx->udp;
	int err = 0;

	while (part->sent < part->limit && !err) {
		/* The stack always delivers from a softirq, so RXE_TX_DEFER needs no action. */
		enum rxe_tx_flags flags = rxe_part_range(part, part->limit) & ~RXE_TX_DEFER;
		u32 headers_len = rxe_opcodes[pkt->opcode].headers_len;
		u32 wire_len = rxe_packet_wire_len(pkt), count = 1;

		if (joins_batch(udp, headers_len, wire_len, flags)) {
			u32 room = min_t(u32, udp->frag_limit - udp->frag_end, udp->room);

			if (pkt->count > 1 && wire_len == udp->segment_len)
				count = min_t(u32, min(pkt->count, room / wire_len),
					      udp->max_packets - udp->packets);
			count = write_packets(tx, pkt, count, udp->frag_end, &err);
			udp->frag_end += count * wire_len;
		} else {
			err = open_skb(tx, headers_len, wire_len, flags);
			if (unlikely(err))
				break;
			count = write_packets(tx, pkt, count, udp->skb->data, &err);
		}
		udp->packets += count;
		udp->room -= count * wire_len;
		if (wire_len < udp->segment_len)
			udp->max_packets = udp->packets;
		rxe_trace_sent(tx->owner->dev, pkt, count);
		part->sent += count;
	}
	return err;
}

static void udp_query(struct rxe_tx *tx, struct rxe_link_status *status)
{
	const struct rxe_route *route = &tx->udp.route;
	bool routed;

	/* Do not replace the route while an skb is being built for it. */
	routed = tx->udp.skb || rxe_route_check(tx);
	if (routed && route->in_host)
		return;

	if (READ_ONCE(tx->owner->dev->port_state) != IB_PORT_ACTIVE)
		status->obstacle = -ENETDOWN;
	else if (!routed)
		status->obstacle = -ENETUNREACH;
	else if (neighbour_state(tx) & (NUD_INCOMPLETE | NUD_FAILED))
		status->obstacle = -EHOSTUNREACH;
	if (!routed)
		return;

	guard(rcu)();
	status->mtu = READ_ONCE(route->dst->dev->mtu);
	strscpy(status->netdev, route->dst->dev->name, sizeof(status->netdev));
}

static void udp_reset(struct rxe_tx *tx)
{
	struct rxe_udp *udp = &tx->udp;

	udp_flush(tx);
	if (udp->sndbuf)
		rxe_sndbuf_destroy(udp->sndbuf);
	rxe_route_forget(&udp->route);
	udp->sndbuf = NULL;
	udp->guard = (struct rxe_guard){};
	udp->checksums = false;
}

const struct rxe_link_ops rxe_udp_link = {
	.send = udp_send,
	.flush = udp_flush,
	.query = udp_query,
	.reset = udp_reset,
};
