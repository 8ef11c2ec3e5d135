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

#define MAX_RANGE	64

struct rx_scratch {
	local_lock_t lock;	/* held for a whole skb */
	const u8 *wires[MAX_RANGE];
	/* For a packet that straddles two pieces of its skb. */
	u8 bounce[4 + RXE_MAX_PACKET_LEN] __aligned(16);
};

static struct rx_scratch __percpu *scratch __read_mostly;

int rxe_rx_init(void)
{
	int cpu;

	scratch = alloc_percpu(struct rx_scratch);
	if (!scratch)
		return -ENOMEM;
	for_each_possible_cpu(cpu)
		local_lock_init(&per_cpu_ptr(scratch, cpu)->lock);
	return 0;
}

void rxe_rx_exit(void)
{
	free_percpu(scratch);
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

	rx->offset += len;
	if (likely(rx->piece_len >= len)) {
		rx->piece_len -= len;
		rx->piece += len;
		return rx->piece - len;
	}

	rx->piece_len = 0;
	/* This aligns a payload that follows a bare BTH. */
	copy = this_cpu_ptr(scratch)->bounce + 4;
	return skb_copy_bits(rx->skb, offset, copy, len) ? NULL : copy;
}

/* A firewall may have written anything in a shortcut's prefix. */
static u32 next_length(struct rxe_rx *rx)
{
	u32 len = rx->segment_len;

	if (rx->shortcut) {
		if (likely(rx->piece_len >= sizeof(len)))
			len = get_unaligned((const u32 *)rx->piece);
		else
			skb_copy_bits(rx->skb, rx->offset, &len, sizeof(len));
		len = clamp_t(u32, len, RXE_BTH_LEN + RXE_ICRC_LEN, RXE_MAX_PACKET_LEN);
	}
	return min(len, rx->skb->len - rx->offset);
}

static bool next_is_whole_and_alike(struct rxe_rx *rx)
{
	if (rx->offset == rx->skb->len)
		return false;
	/* In high memory, only the latest piece is mapped. */
	if (!IS_ENABLED(CONFIG_HIGHMEM))
		load_piece(rx);
	return rx->piece_len >= rx->wire_len &&
	       (!rx->shortcut || get_unaligned((const u32 *)rx->piece) == rx->wire_len);
}

/* Finds the next packet, and those of the same length behind it. GRO leaves them scattered. */
static bool find_packets(struct rxe_rx *rx)
{
	u32 count = 0, prefix = rx->shortcut ? RXE_SHORTCUT_PREFIX : 0;
	const u8 **wires = this_cpu_ptr(scratch)->wires;

	if (rx->offset == rx->skb->len)
		return false;
	load_piece(rx);
	rx->wire_len = next_length(rx);
	do {
		const u8 *bytes = take_bytes(rx, rx->wire_len);

		wires[count++] = bytes ? bytes + prefix : NULL;
	} while (count < MAX_RANGE && next_is_whole_and_alike(rx));

	rx->wires = wires;
	rx->num_wires = count;
	return true;
}

static bool icrc_fits_id(const struct rxe_rx *rx, u16 ip_id)
{
	return likely(rxe_icrc_is_right(&rx->seed, ip_id, *rx->wires)) ||
	       rxe_icrc_is_mainline_flush(&rx->seed, ip_id, *rx->wires);
}

/* If some packet of a range is damaged, @pkt is left as the first alone. */
static bool icrcs_match(struct rxe_rx *rx, struct rxe_packet *pkt, u16 first_id)
{
	if (!rxe_icrc_seed_fits(&rx->seed, *rx->wires, rx->wire_len))
		rxe_icrc_refit_seed(&rx->seed, skb_network_header(rx->skb), rx->ipv4, *rx->wires,
				    rx->wire_len);
	if (pkt->count > 1) {
		if (likely(rxe_icrc_range_is_right(&rx->seed, rx->ip_id, rx->id_step, rx->wires,
						   pkt->count)))
			return true;
		rx->damaged = true;
		pkt->count = 1;
	}
	if (likely(icrc_fits_id(rx, rx->ip_id)))
		return true;

	/* GRO also merges packets whose IDs are all the same, and does not say so. */
	if (rx->ip_id == first_id || !icrc_fits_id(rx, first_id))
		return false;
	rx->id_step = 0;
	rx->damaged = false;
	rx->ip_id = first_id;
	return true;
}

static bool check_range(struct rxe_rx *rx, struct rxe_packet *pkt)
{
	static const enum rxe_counter drop_reasons[] = {
		[RXE_PARSE_BAD_LENGTH] = RXE_DROP_BAD_LENGTH,
		[RXE_PARSE_BAD_VERSION] = RXE_DROP_BAD_VERSION,
		[RXE_PARSE_BAD_OPCODE] = RXE_DROP_BAD_OPCODE,
	};
	u16 first_id = rx->ipv4 ? ntohs(ip_hdr(rx->skb)->id) : 0;
	const u8 *wire = *rx->wires;
	enum rxe_parse_result result;

	result = wire ? rxe_packet_parse(pkt, wire, rx->wire_len) : RXE_PARSE_BAD_LENGTH;
	if (unlikely(result)) {
		rxe_drop(rx->dev, drop_reasons[result], NULL);
		return false;
	}
	if (rx->num_wires > 1 && !rx->damaged)
		rxe_packet_extend(pkt, rx->wires, rx->num_wires);

	rx->ip_id = first_id + rx->index * rx->id_step;
	if (rx->unchecked || likely(icrcs_match(rx, pkt, first_id)))
		return true;
	rxe_drop(rx->dev, RXE_DROP_BAD_ICRC, pkt);
	return false;
}

/* Gives the next range that is well formed and intact. Its payloads last until the next call. */
bool rxe_rx_next(struct rxe_rx *rx, struct rxe_packet *pkt)
{
	while (rx->num_wires || find_packets(rx)) {
		bool good = check_range(rx, pkt);
		u32 count = good ? pkt->count : 1;

		rx->index += count;
		rx->wires += count;
		rx->num_wires -= count;
		if (likely(good))
			return true;
		rx->bad_packets++;
		rx->bad_bytes += rx->wire_len;
	}
	return false;
}

/* The last packet's IP header, as it would have been outside a batch. */
void rxe_rx_origin(const struct rxe_rx *rx, struct rxe_origin *origin)
{
	u32 udp_len = sizeof(struct udphdr) + rx->wire_len;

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

/*
 * CHECKSUM_PARTIAL alone is no proof: GRO gives it to what it has merged, and a hypervisor
 * passes that on. Whatever damages a packet on purpose, as netem does, completes the checksum.
 */
static bool never_left_memory(const struct rxe_rx *rx)
{
	const struct sk_buff *skb = rx->skb;

	return skb->ip_summed == CHECKSUM_PARTIAL && READ_ONCE(rx->dev->shortcuts) &&
	       skb_get_hash_raw(skb) == rxe_flow_hash(&rx->saddr, &rx->daddr, udp_hdr(skb)->source);
}

static void walk_packets(struct rxe_rx *rx)
{
	struct sk_buff *skb = rx->skb;
	bool plain_ip = skb_network_header_len(skb) + sizeof(struct udphdr) ==
			rxe_net_headers_len(rx->ipv4);
	u32 start = skb_transport_offset(skb) + sizeof(struct udphdr);

	rx->offset = start;
	rx->segment_len = skb_is_gso(skb) ? skb_shinfo(skb)->gso_size : skb->len - rx->offset;
	rx->shortcut = skb->pkt_type == PACKET_LOOPBACK && !rx->multicast;
	if (!plain_ip || rx->segment_len < RXE_BTH_LEN + RXE_ICRC_LEN ||
	    (rx->segment_len > RXE_MAX_PACKET_LEN && !rx->shortcut)) {
		rxe_drop(rx->dev, RXE_DROP_BAD_LENGTH, NULL);
		return;
	}

	rx->unchecked = rx->shortcut || never_left_memory(rx);
	rx->piece = skb->data + rx->offset;
	rx->piece_len = skb_headlen(skb) - rx->offset;
	skb_prepare_seq_read(skb, 0, skb->len, &rx->pieces);
	local_lock_nested_bh(&scratch->lock);
	rxe_receive_run(rx);
	local_unlock_nested_bh(&scratch->lock);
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
