// SPDX-License-Identifier: GPL-2.0-only
/* Finding an skb's device, and cutting the skb into checked packets. */
#include <linux/interrupt.h>
#include <linux/local_lock.h>
#include <linux/unaligned.h>
#include <net/inet_ecn.h>
#include <net/ip.h>
#include <rdma/ib_addr.h>

#include "net/address.h"
#include "net/receive.h"

/* For a packet that straddles two pieces of its skb. */
struct bounce_buffer {
	local_lock_t lock;	/* held for a whole skb */
	u8 room[4 + RXE_MAX_PACKET_LEN] __aligned(16);
};

static struct bounce_buffer __percpu *bounce_buffers __read_mostly;

int rxe_rx_init(void)
{
	int cpu;

	bounce_buffers = alloc_percpu(struct bounce_buffer);
	if (!bounce_buffers)
		return -ENOMEM;
	for_each_possible_cpu(cpu)
		local_lock_init(&per_cpu_ptr(bounce_buffers, cpu)->lock);
	return 0;
}

void rxe_rx_exit(void)
{
	free_percpu(bounce_buffers);
}

static void load_piece(struct rxe_rx *rx)
{
	if (!rx->piece_len)
		rx->piece_len = skb_seq_read(rx->offset, &rx->piece, &rx->pieces);
}

/* The next @len bytes in one piece, or NULL if the CPU cannot read them. */
static const u8 *take_bytes(struct rxe_rx *rx, u32 len)
{
	u32 offset = rx->offset;
	u8 *copy;

	load_piece(rx);
	rx->offset += len;

	if (likely(rx->piece_len >= len)) {
		rx->piece_len -= len;
		rx->piece += len;
		return rx->piece - len;
	}

	rx->piece_len = 0;
	/* This aligns a payload that follows a bare BTH. */
	copy = this_cpu_ptr(bounce_buffers)->room + 4;
	return skb_copy_bits(rx->skb, offset, copy, len) ? NULL : copy;
}

static bool icrc_fits_id(const struct rxe_rx *rx, const u8 *wire, u16 ip_id)
{
	return likely(rxe_icrc_is_right(&rx->seed, ip_id, wire)) ||
	       rxe_icrc_is_mainline_flush(&rx->seed, ip_id, wire);
}

static bool icrc_matches(struct rxe_rx *rx, const u8 *wire, u32 len, u32 index)
{
	u16 first_id = rx->ipv4 ? ntohs(ip_hdr(rx->skb)->id) : 0;

	if (!rxe_icrc_seed_fits(&rx->seed, wire, len))
		rxe_icrc_refit_seed(&rx->seed, skb_network_header(rx->skb), rx->ipv4, wire, len);

	rx->ip_id = first_id + index * rx->id_step;
	if (likely(icrc_fits_id(rx, wire, rx->ip_id)))
		return true;

	/* GRO also merges packets whose IDs are all the same, and does not say so. */
	if (rx->ip_id == first_id || !icrc_fits_id(rx, wire, first_id))
		return false;
	rx->id_step = 0;
	rx->damaged = false;
	rx->ip_id = first_id;
	return true;
}

/* Adds to @pkt the packets behind it that make a range with it, if all of those are intact. */
static bool extend_to_range(struct rxe_rx *rx, struct rxe_packet *pkt, const u8 *wire, u32 index)
{
	u16 ip_id = rx->ipv4 ? ntohs(ip_hdr(rx->skb)->id) + index * rx->id_step : 0;
	u32 len = rx->segment_len, count;

	if (rx->piece_len < len || rx->damaged || pkt->traits & (RXE_IS_FIRST | RXE_IS_LAST))
		return false;
	count = rxe_packet_count_alike(pkt, 1 + rx->piece_len / len);
	if (count == 1)
		return false;

	if (!rxe_icrc_seed_fits(&rx->seed, wire, len))
		rxe_icrc_refit_seed(&rx->seed, skb_network_header(rx->skb), rx->ipv4, wire, len);
	rx->damaged = !rxe_icrc_run_is_right(&rx->seed, ip_id, rx->id_step, wire, count);
	if (rx->damaged)
		return false;

	pkt->count = count--;
	rx->index += count;
	rx->offset += count * len;
	rx->piece += count * len;
	rx->piece_len -= count * len;
	return true;
}

static bool check_packet(struct rxe_rx *rx, struct rxe_packet *pkt, u32 len)
{
	static const enum rxe_counter drop_reasons[] = {
		[RXE_PARSE_BAD_LENGTH] = RXE_DROP_BAD_LENGTH,
		[RXE_PARSE_BAD_VERSION] = RXE_DROP_BAD_VERSION,
		[RXE_PARSE_BAD_OPCODE] = RXE_DROP_BAD_OPCODE,
	};
	const u8 *wire = take_bytes(rx, len);
	u32 index = rx->index++;
	enum rxe_parse_result result;

	result = wire ? rxe_packet_parse(pkt, wire, len) : RXE_PARSE_BAD_LENGTH;
	if (unlikely(result)) {
		rxe_drop(rx->dev, drop_reasons[result], NULL);
		return false;
	}
	if (extend_to_range(rx, pkt, wire, index) || likely(icrc_matches(rx, wire, len, index)))
		return true;
	rxe_drop(rx->dev, RXE_DROP_BAD_ICRC, pkt);
	return false;
}

/* Gives the next range that is well formed and intact. Its payloads last until the next call. */
bool rxe_rx_next(struct rxe_rx *rx, struct rxe_packet *pkt)
{
	while (rx->offset < rx->skb->len) {
		u32 len = min(rx->segment_len, rx->skb->len - rx->offset);

		if (likely(check_packet(rx, pkt, len)))
			return true;
		rx->bad_packets++;
		rx->bad_bytes += len;
	}
	return false;
}

/* The last packet's IP header, as it would have been outside a batch. */
void rxe_rx_origin(const struct rxe_rx *rx, struct rxe_origin *origin)
{
	u32 udp_len = sizeof(struct udphdr) + rx->seed.wire_len;

	*origin = (struct rxe_origin){ .vlan = rx->vlan, .ipv4 = rx->ipv4 };
	if (rx->ipv4) {
		struct iphdr *ip = &origin->header.roce4grh;

		*ip = *ip_hdr(rx->skb);
		ip->tot_len = htons(sizeof(*ip) + udp_len);
		ip->id = htons(rx->ip_id);
		ip_send_check(ip);
	} else {
		memcpy(&origin->header.ibgrh, ipv6_hdr(rx->skb), sizeof(struct ipv6hdr));
		origin->header.ibgrh.paylen = htons(udp_len);
	}
}

static void read_ip_header(struct rxe_rx *rx)
{
	const struct sk_buff *skb = rx->skb;

	rx->ipv4 = ip_hdr(skb)->version == 4;
	if (rx->ipv4) {
		rx->id_step = 1;
		ipv6_addr_set_v4mapped(ip_hdr(skb)->saddr, &rx->saddr);
		ipv6_addr_set_v4mapped(ip_hdr(skb)->daddr, &rx->daddr);
		rx->congested = INET_ECN_is_ce(ip_hdr(skb)->tos);
	} else {
		rx->saddr = ipv6_hdr(skb)->saddr;
		rx->daddr = ipv6_hdr(skb)->daddr;
		rx->congested = INET_ECN_is_ce(ipv6_get_dsfield(ipv6_hdr(skb)));
	}
	rx->multicast = rdma_is_multicast_addr(&rx->daddr);
}

static bool find_device(struct rxe_rx *rx)
{
	const struct net_device *ndev = rx->skb->dev;
	const struct rxe_address *address;

	if (rx->multicast)
		address = rxe_address_any_on(ndev);
	else
		address = rxe_address_find(&rx->daddr, ndev);

	if (address) {
		rx->ndev = ndev;
	} else if (ndev->flags & IFF_LOOPBACK) {
		address = rxe_address_find_in(&rx->daddr, dev_net(ndev));
	} else {
		const struct rxe_address *other = rxe_address_any_on(ndev);

		if (other)
			rxe_drop(other->dev, RXE_DROP_NO_GID, NULL);
	}
	if (!address)
		return false;

	rx->dev = address->dev;
	rx->vlan = address->vlan;
	return true;
}

static void walk_packets(struct rxe_rx *rx)
{
	struct sk_buff *skb = rx->skb;
	bool plain_ip = skb_network_header_len(skb) + sizeof(struct udphdr) ==
			rxe_net_headers_len(rx->ipv4);
	u32 start = skb_transport_offset(skb) + sizeof(struct udphdr);

	rx->offset = start;
	rx->segment_len = skb_is_gso(skb) ? skb_shinfo(skb)->gso_size : skb->len - rx->offset;
	if (!plain_ip || rx->segment_len < RXE_BTH_LEN + RXE_ICRC_LEN ||
	    rx->segment_len > RXE_MAX_PACKET_LEN) {
		rxe_drop(rx->dev, RXE_DROP_BAD_LENGTH, NULL);
		return;
	}

	rx->piece = skb->data + rx->offset;
	rx->piece_len = skb_headlen(skb) - rx->offset;
	skb_prepare_seq_read(skb, 0, skb->len, &rx->pieces);
	local_lock_nested_bh(&bounce_buffers->lock);
	rxe_receive_run(rx);
	local_unlock_nested_bh(&bounce_buffers->lock);
	skb_abort_seq_read(&rx->pieces);

	rxe_count(rx->dev, RXE_RCVD_PKTS, rx->index - rx->bad_packets);
	rxe_count(rx->dev, RXE_RCVD_BYTES, skb->len - start - rx->bad_bytes);
	if (rx->index > 1)
		rxe_count(rx->dev, RXE_RCVD_BATCHES, 1);
}

/*
 * Consumes @skb, whose IP and UDP headers are linear and whose UDP length is right.
 * Bottom halves are off.
 */
void rxe_rx_deliver(struct sk_buff *skb)
{
	struct rxe_rx rx = { .skb = skb };

	read_ip_header(&rx);
	if (!find_device(&rx)) {
		kfree_skb(skb);
		return;
	}
	walk_packets(&rx);
	napi_consume_skb(skb, 1);
}
