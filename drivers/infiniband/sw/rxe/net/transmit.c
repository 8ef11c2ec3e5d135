// SPDX-License-Identifier: GPL-2.0-only
/* Laying packets end to end in an skb, and handing it to IP. */
#include <linux/etherdevice.h>
#include <linux/local_lock.h>
#include <linux/unaligned.h>
#include <net/inet_ecn.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>

#include "net/transmit.h"

#include <trace/events/rxe.h>

#define MAX_BATCH_PACKETS	64
/* Under the stack's 64 KiB, with room for the headers of every layer. */
#define MAX_BATCH_BYTES		(SZ_64K - 128)
/* The accelerated CRC sums unaligned ends by table. */
#define PAYLOAD_ALIGN		16
#define PAGES_PER_CPU		16
#define TX_GFP			(GFP_ATOMIC | __GFP_NOWARN)

/* Pages take turns, so that one is usually free again when its turn comes. */
struct tx_pages {
	local_lock_t lock;
	struct page_frag frags[PAGES_PER_CPU];
	unsigned int turn;
};

static DEFINE_PER_CPU(struct tx_pages, tx_pages) = { .lock = INIT_LOCAL_LOCK(lock) };

void rxe_tx_exit(void)
{
	int cpu, i;

	for_each_possible_cpu(cpu) {
		struct page_frag *frags = per_cpu(tx_pages, cpu).frags;

		for (i = 0; i < PAGES_PER_CPU; i++)
			if (frags[i].page)
				put_page(frags[i].page);
	}
}

/* Takes the rest of a page, with a reference, if that is at least @needed bytes. */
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

/* Gives the skb what has been filled, and the CPU the rest. */
static void close_frag(struct rxe_tx *tx)
{
	u32 offset, len = tx->frag_end - tx->frag_start;
	struct tx_pages *pages;

	if (!tx->frag_page)
		return;
	offset = tx->frag_start - (u8 *)page_address(tx->frag_page);

	local_lock_nested_bh(&tx_pages.lock);
	pages = this_cpu_ptr(&tx_pages);
	if (pages->frags[pages->turn].page == tx->frag_page)
		pages->frags[pages->turn].offset = offset + len;
	local_unlock_nested_bh(&tx_pages.lock);

	if (len)
		skb_add_rx_frag(tx->skb, skb_shinfo(tx->skb)->nr_frags, tx->frag_page, offset, len,
				len);
	else
		put_page(tx->frag_page);
	tx->frag_page = NULL;
	tx->frag_start = NULL;
	tx->frag_end = NULL;
	tx->frag_limit = NULL;
}

/* Finds room for at least one more packet. Without it, the batch just ends early. */
static bool open_frag(struct rxe_tx *tx, u32 headers_len, u32 wire_len)
{
	struct page_frag frag;
	u8 *base;

	close_frag(tx);
	if (skb_shinfo(tx->skb)->nr_frags == MAX_SKB_FRAGS)
		return false;

	local_lock_nested_bh(&tx_pages.lock);
	frag = claim_frag(this_cpu_ptr(&tx_pages), wire_len + PAYLOAD_ALIGN);
	local_unlock_nested_bh(&tx_pages.lock);
	if (!frag.page)
		return false;

	base = page_address(frag.page);
	tx->frag_page = frag.page;
	tx->frag_start = base + ALIGN(frag.offset + headers_len, PAYLOAD_ALIGN) - headers_len;
	tx->frag_end = tx->frag_start;
	tx->frag_limit = base + frag.size;
	return true;
}

static bool netdev_may_segment(const struct rxe_flow *flow)
{
	return flow->carries_batches || READ_ONCE(flow->dev->batch_offload);
}

static bool may_batch(const struct rxe_tx *tx)
{
	return READ_ONCE(tx->flow->dev->batching) &&
	       (RXE_CAN_FORCE_SOFTWARE_GSO || netdev_may_segment(tx->flow)) &&
	       (tx->batching == RXE_BATCH_ALWAYS ||
		(tx->batching == RXE_BATCH_IN_HOST && tx->flow->in_host));
}

/* Bottom halves are off, so the per-CPU caches that NAPI drivers use are open to us. */
static struct sk_buff *alloc_linear(u32 len)
{
	u32 size = SKB_DATA_ALIGN(len) + SKB_DATA_ALIGN(sizeof(struct skb_shared_info));
	void *head = napi_alloc_frag(size);
	struct sk_buff *skb;

	/* More than a page is not always to be had there. */
	if (!head)
		return alloc_skb(len, TX_GFP);

	skb = napi_build_skb(head, size);
	if (!skb)
		skb_free_frag(head);
	return skb;
}

static int open_skb(struct rxe_tx *tx, const struct rxe_packet *pkt, u32 wire_len)
{
	u32 headers_len = rxe_opcodes[pkt->opcode].headers_len;
	struct rxe_flow *flow = tx->flow;
	u32 headroom;

	if (!rxe_flow_route(flow)) {
		rxe_count(flow->dev, RXE_SEND_ERR, 1);
		return -ENETUNREACH;
	}

	headroom = LL_RESERVED_SPACE(flow->dst->dev) + flow->dst->header_len +
		   rxe_net_headers_len(flow->ipv4);
	headroom = ALIGN(headroom + headers_len, PAYLOAD_ALIGN) - headers_len;
	tx->skb = alloc_linear(headroom + wire_len);
	if (!tx->skb)
		return -ENOMEM;

	skb_reserve(tx->skb, headroom);
	tx->packet = __skb_put(tx->skb, wire_len);
	tx->segment_len = wire_len;
	tx->max_packets = may_batch(tx) ? min(MAX_BATCH_BYTES / wire_len, MAX_BATCH_PACKETS) : 1;
	/* Nobody would slow down for a mark on these. */
	tx->ecn_capable = tx->reacts_to_ecn && pkt->opcode != IB_OPCODE_RC_ACKNOWLEDGE &&
			  pkt->opcode != RXE_OPCODE_CNP &&
			  (flow->path.traffic_class & INET_ECN_MASK || READ_ONCE(flow->dev->ecn));
	return 0;
}

/*
 * Writes the headers, and returns where the payload goes. -ENETUNREACH means
 * that the packet counts as lost, and -ENOMEM that it is worth trying again.
 */
u8 *rxe_tx_reserve(struct rxe_tx *tx, const struct rxe_packet *pkt)
{
	u32 wire_len = rxe_packet_wire_len(pkt);

	if (tx->packets && tx->packets < tx->max_packets && wire_len <= tx->segment_len &&
	    (tx->frag_limit - tx->frag_end >= wire_len ||
	     open_frag(tx, rxe_opcodes[pkt->opcode].headers_len, wire_len))) {
		tx->packet = tx->frag_end;
	} else {
		int err;

		rxe_tx_flush(tx);
		err = open_skb(tx, pkt, wire_len);
		if (err)
			return ERR_PTR(err);
	}
	tx->packet_len = wire_len;
	return rxe_packet_build(pkt, tx->packet);
}

void rxe_tx_commit(struct rxe_tx *tx, const struct rxe_packet *pkt)
{
	struct rxe_flow *flow = tx->flow;
	u32 len = tx->packet_len;

	if (!rxe_icrc_seed_fits(&flow->seed, tx->packet, len))
		rxe_icrc_refit_seed(&flow->seed, &flow->headers, flow->ipv4, tx->packet, len);
	rxe_icrc_store(&flow->seed, rxe_tx_next_ip_id(tx), tx->packet);
	if (unlikely(pkt->opcode == IB_OPCODE_RC_FLUSH) && flow->sums_flush_twice)
		rxe_icrc_sum_twice(tx->packet, len);

	/* An ACK that rides along has a PSN of the other direction. */
	if (!tx->packets)
		tx->span = (struct rxe_batch_span){ pkt->psn, pkt->psn, pkt->psn };
	else if (pkt->opcode != IB_OPCODE_RC_ACKNOWLEDGE)
		tx->span.last = pkt->psn;

	if (tx->packets++) {
		tx->frag_end += len;
		if (tx->packets == 2)
			tx->span.second = tx->span.last;
		if (len < tx->segment_len)
			tx->max_packets = tx->packets;
	}
	trace_packet_tx(flow->dev, rxe_opcodes[pkt->opcode].name, pkt->qpn, pkt->psn, pkt->len);
}

/* Sends a packet that has no payload. */
int rxe_tx_control(struct rxe_tx *tx, const struct rxe_packet *pkt)
{
	u8 *payload = rxe_tx_reserve(tx, pkt);

	if (IS_ERR(payload))
		return PTR_ERR(payload);
	rxe_tx_commit(tx, pkt);
	return 0;
}

static void push_net_headers(struct rxe_tx *tx)
{
	u8 ecn = tx->ecn_capable ? INET_ECN_ECT_0 : INET_ECN_NOT_ECT;
	struct rxe_flow *flow = tx->flow;
	struct sk_buff *skb = tx->skb;
	__be16 udp_len = htons(sizeof(struct udphdr) + skb->len);
	union rxe_net_headers *headers = __skb_push(skb, rxe_net_headers_len(flow->ipv4));

	skb_reset_network_header(skb);
	if (flow->ipv4) {
		memcpy(headers, &flow->headers, sizeof(headers->v4));
		headers->v4.ip.tos |= ecn;
		headers->v4.ip.id = htons(flow->ip_id);
		flow->ip_id += tx->packets;
		skb->protocol = htons(ETH_P_IP);
		skb_set_transport_header(skb, sizeof(struct iphdr));
	} else {
		memcpy(headers, &flow->headers, sizeof(headers->v6));
		ipv6_change_dsfield(&headers->v6.ip, ~INET_ECN_MASK, ecn);
		headers->v6.ip.payload_len = udp_len;
		skb->protocol = htons(ETH_P_IPV6);
		skb_set_transport_header(skb, sizeof(struct ipv6hdr));
	}
	udp_hdr(skb)->len = udp_len;
}

static void prepare_checksum(const struct rxe_flow *flow, struct sk_buff *skb)
{
	struct udphdr *udp = udp_hdr(skb);

	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
	if (flow->ipv4)
		udp->check = ~csum_tcpudp_magic(ip_hdr(skb)->saddr, ip_hdr(skb)->daddr,
						ntohs(udp->len), IPPROTO_UDP, 0);
	else
		udp->check = ~csum_ipv6_magic(&flow->path.saddr, &flow->path.daddr,
					      ntohs(udp->len), IPPROTO_UDP, 0);
}

/*
 * A receiver's GRO passes a packet without a checksum straight on, ahead of those
 * that it is still merging. So one that closely follows a batch gets a checksum.
 */
static void keep_behind_batch(struct rxe_tx *tx)
{
	struct rxe_flow *flow = tx->flow;

	if (!flow->batched_at || tx->resending)
		return;
	if (jiffies - flow->batched_at > 1) {
		flow->batched_at = 0;
		return;
	}
	prepare_checksum(flow, tx->skb);
	tx->skb->ip_summed = CHECKSUM_PARTIAL;
}

static void mark_as_batch(struct rxe_tx *tx)
{
	struct rxe_flow *flow = tx->flow;
	struct sk_buff *skb = tx->skb;

	skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
	skb_shinfo(skb)->gso_size = tx->segment_len;
	skb_shinfo(skb)->gso_segs = tx->packets;
	prepare_checksum(flow, skb);
	flow->batched_at = jiffies;

	/* CHECKSUM_NONE keeps segmentation from the NIC, whose IPv4 IDs we cannot foresee. */
	if (!RXE_CAN_FORCE_SOFTWARE_GSO || netdev_may_segment(flow))
		skb->ip_summed = CHECKSUM_PARTIAL;

	rxe_count(flow->dev, RXE_SENT_BATCHES, 1);
	if (!tx->batched)
		tx->batch = tx->span;
	tx->batched = true;
}

/* A flow keeps to one transmit queue from whichever CPU it sends, and so keeps its order. */
static void pin_to_queue(struct sk_buff *skb, const struct rxe_flow *flow)
{
	u32 hash = hash_32((__force u32)udp_hdr(skb)->source ^ ipv6_addr_hash(&flow->path.daddr),
			   32);

	skb_set_hash(skb, hash, PKT_HASH_TYPE_L4);
#ifdef CONFIG_XPS
	skb->sender_cpu = reciprocal_scale(hash, nr_cpu_ids) + 1;
#endif
}

static int loop_back(struct rxe_flow *flow, struct sk_buff *skb)
{
	if (flow->ipv4) {
		ip_hdr(skb)->tot_len = htons(skb->len);
		ip_send_check(ip_hdr(skb));
	}
	/* For captures, which expect a link-layer header. */
	skb->dev = flow->loop_ndev;
	eth_header(skb, skb->dev, ntohs(skb->protocol), skb->dev->dev_addr, NULL, skb->len);
	return dev_loopback_xmit(flow->net, NULL, skb);
}

static int hand_to_ip(struct rxe_flow *flow, struct sk_buff *skb)
{
	guard(rcu)();
	skb_dst_set_noref(skb, flow->dst);
	skb->priority = flow->path.sl;
	pin_to_queue(skb, flow);
	if (flow->loop_ndev)
		return loop_back(flow, skb);
	if (IS_ENABLED(CONFIG_IPV6) && !flow->ipv4)
		return ip6_local_out(flow->net, NULL, skb);
	return ip_local_out(flow->net, NULL, skb);
}

static void send_skb(struct rxe_tx *tx)
{
	struct rxe_dev *dev = tx->flow->dev;
	u32 bytes = tx->skb->len;
	int result;

	push_net_headers(tx);
	if (tx->packets > 1)
		mark_as_batch(tx);
	else
		keep_behind_batch(tx);

	result = hand_to_ip(tx->flow, tx->skb);
	if (unlikely(net_xmit_eval(result))) {
		rxe_count(dev, RXE_SEND_ERR, 1);
		tx->refused = true;
		return;
	}
	rxe_count(dev, RXE_SENT_PKTS, tx->packets);
	rxe_count(dev, RXE_SENT_BYTES, bytes);
}

void rxe_tx_flush(struct rxe_tx *tx)
{
	if (!tx->skb)
		return;

	close_frag(tx);
	if (tx->packets)
		send_skb(tx);
	else
		consume_skb(tx->skb);
	tx->skb = NULL;
	tx->packets = 0;
}
