// SPDX-License-Identifier: GPL-2.0-only
/* Finds the device of a received skb, and splits the skb into ranges of verified packets. */
#include <linux/spinlock.h>	/* on PREEMPT_RT, local_lock.h needs it first */
#include <linux/local_lock.h>
#include <net/dsfield.h>
#include <net/ip.h>
#include <rdma/ib_addr.h>

#include "link/link.h"
#include "link/udp/receive.h"

#define MAX_RANGE	64

struct rx_scratch {
	local_lock_t lock;	/* held for a whole skb */
	const u8 *wires[MAX_RANGE];
	/* Holds a copy of a packet that is not contiguous in its skb. */
	u8 bounce[4 + RXE_MAX_PACKET_LEN] __aligned(16);
};

/* A walk over the packets of one skb. */
struct skb_walk {
	struct rxe_rx rx;
	struct sk_buff *skb;
	const struct rxe_address *address;
	bool ipv4;
	bool made_here;			/* so the ICRCs are not checked */
	bool damaged;			/* so each packet is checked alone */
	u16 first_id;
	u16 id_step;			/* 1 if IPv4 IDs rise, else 0 */
	u32 index;			/* of the next packet */
	const u8 *const *wires;		/* it and more of its length, found ahead of time */
	u32 num_wires;
	u32 wire_len;
	u32 offset;			/* in @skb, of the packet after those */
	u32 segment_len;
	const u8 *piece;		/* contiguous bytes at @offset */
	u32 piece_len;
	u32 bad_packets;
	u32 bad_bytes;
	struct rxe_icrc_seed seed;
	struct skb_seq_state pieces;
};

static struct rx_scratch __percpu *scratch __read_mostly;

int rxe_udp_receive_init(void)
{
	int cpu;

	scratch = alloc_percpu(struct rx_scratch);
	if (!scratch)
		return -ENOMEM;
	for_each_possible_cpu(cpu)
		local_lock_init(&per_cpu_ptr(scratch, cpu)->lock);
	return 0;
}

void rxe_udp_receive_exit(void)
{
	free_percpu(scratch);
}

static void load_piece(struct skb_walk *walk)
{
	if (!walk->piece_len)
		walk->piece_len = skb_seq_read(walk->offset, &walk->piece, &walk->pieces);
}

/* Returns the next @len bytes, contiguous, or NULL if the CPU cannot read the skb's pages. */
static const u8 *take_bytes(struct skb_walk *walk, u32 len)
{
	u32 offset = walk->offset;
	u8 *copy;

	walk->offset += len;
	if (likely(walk->piece_len >= len)) {
		walk->piece_len -= len;
		walk->piece += len;
		return walk->piece - len;
	}

	walk->piece_len = 0;
	/* This aligns a payload that follows a bare BTH. */
	copy = this_cpu_ptr(scratch)->bounce + 4;
	return skb_copy_bits(walk->skb, offset, copy, len) ? NULL : copy;
}

/* Takes up to @room packets of the current length, as long as each is contiguous. */
static u32 take_contiguous_packets(struct skb_walk *walk, const u8 **wires, u32 room)
{
	u32 count, len = walk->wire_len, left;
	const u8 *piece;

	if (walk->offset == walk->skb->len)
		return 0;
	/* With high memory, loading another piece would unmap the packets found so far. */
	if (!IS_ENABLED(CONFIG_HIGHMEM))
		load_piece(walk);

	piece = walk->piece;
	left = walk->piece_len;
	for (count = 0; count < room && left >= len; count++, piece += len, left -= len)
		wires[count] = piece;
	walk->piece = piece;
	walk->piece_len = left;
	walk->offset += count * len;
	return count;
}

/*
 * Collects pointers to the next packet and to those of the same length that follow it. After GRO
 * they are scattered over the skb's fragments. Returns false at the end of the skb.
 */
static bool find_packets(struct skb_walk *walk)
{
	const u8 **wires = this_cpu_ptr(scratch)->wires;
	u32 count = 1, more;

	if (walk->offset == walk->skb->len)
		return false;
	load_piece(walk);
	walk->wire_len = min(walk->segment_len, walk->skb->len - walk->offset);
	wires[0] = take_bytes(walk, walk->wire_len);
	do {
		more = take_contiguous_packets(walk, wires + count, MAX_RANGE - count);
		count += more;
	} while (more);

	walk->wires = wires;
	walk->num_wires = count;
	return true;
}

static bool icrc_fits_id(const struct skb_walk *walk, u16 ip_id)
{
	return likely(rxe_icrc_is_valid(&walk->seed, ip_id, *walk->wires)) ||
	       rxe_icrc_is_mainline_flush(&walk->seed, ip_id, *walk->wires);
}

/*
 * Checks the ICRCs of the range @pkt. If any is wrong, @pkt is cut down to its first packet, and
 * the result is for that packet alone.
 */
static bool icrcs_match(struct skb_walk *walk, struct rxe_packet *pkt)
{
	u16 ip_id = walk->first_id + walk->index * walk->id_step;

	walk->rx.ip_id = ip_id;
	if (walk->made_here)
		return true;
	if (!rxe_icrc_seed_matches(&walk->seed, *walk->wires, walk->wire_len))
		rxe_icrc_update_seed(&walk->seed, skb_network_header(walk->skb), walk->ipv4,
				     *walk->wires, walk->wire_len);
	if (pkt->count > 1) {
		if (likely(rxe_icrc_range_is_valid(&walk->seed, ip_id, walk->id_step, walk->wires,
						   pkt->count)))
			return true;
		walk->damaged = true;
		pkt->count = 1;
	}
	if (likely(icrc_fits_id(walk, ip_id)))
		return true;

	/* GRO also merges packets that all have the same ID, and does not record that. */
	if (ip_id == walk->first_id || !icrc_fits_id(walk, walk->first_id))
		return false;
	walk->id_step = 0;
	walk->damaged = false;
	walk->rx.ip_id = walk->first_id;
	return true;
}

static bool check_range(struct skb_walk *walk, struct rxe_packet *pkt)
{
	static const enum rxe_counter drop_reasons[] = {
		[RXE_PARSE_BAD_LENGTH] = RXE_DROP_BAD_LENGTH,
		[RXE_PARSE_BAD_VERSION] = RXE_DROP_BAD_VERSION,
		[RXE_PARSE_BAD_OPCODE] = RXE_DROP_BAD_OPCODE,
	};
	const u8 *wire = *walk->wires;
	enum rxe_parse_result result;

	result = wire ? rxe_packet_parse(pkt, wire, walk->wire_len) : RXE_PARSE_BAD_LENGTH;
	if (unlikely(result)) {
		rxe_drop(walk->rx.dev, drop_reasons[result], NULL);
		return false;
	}
	if (pkt->traits & RXE_HAS_DETH)
		walk->rx.vlan = rxe_address_vlan(walk->address);
	if (walk->num_wires > 1 && !walk->damaged)
		rxe_packet_extend(pkt, walk->wires, walk->num_wires);

	if (likely(icrcs_match(walk, pkt)))
		return true;
	rxe_drop(walk->rx.dev, RXE_DROP_BAD_ICRC, pkt);
	return false;
}

/*
 * Fetches the next well-formed range with right ICRCs. Its payloads are
 * valid until the next call.
 */
static bool next_range(struct rxe_rx *rx, struct rxe_packet *pkt)
{
	struct skb_walk *walk = container_of(rx, struct skb_walk, rx);

	while (walk->num_wires || find_packets(walk)) {
		bool good = check_range(walk, pkt);
		u32 count = good ? pkt->count : 1;

		walk->index += count;
		walk->wires += count;
		walk->num_wires -= count;
		if (likely(good))
			return true;
		walk->bad_packets++;
		walk->bad_bytes += walk->wire_len;
	}
	return false;
}

static void read_ip_header(struct skb_walk *walk)
{
	struct rxe_path *path = &walk->rx.path;

	walk->ipv4 = ip_hdr(walk->skb)->version == 4;
	if (walk->ipv4) {
		const struct iphdr *ip = ip_hdr(walk->skb);

		ipv6_addr_set_v4mapped(ip->saddr, &path->saddr);
		ipv6_addr_set_v4mapped(ip->daddr, &path->daddr);
		path->traffic_class = ip->tos;
		path->hop_limit = ip->ttl;
		walk->rx.may_fragment = !(ip->frag_off & htons(IP_DF));
		walk->first_id = ntohs(ip->id);
		walk->id_step = 1;
	} else {
		const struct ipv6hdr *ip = ipv6_hdr(walk->skb);

		path->saddr = ip->saddr;
		path->daddr = ip->daddr;
		path->traffic_class = ipv6_get_dsfield(ip);
		path->hop_limit = ip->hop_limit;
		path->flow_label = ntohl(ip6_flowlabel(ip));
	}
	walk->rx.multicast = rdma_is_multicast_addr(&path->daddr);
}

/* Returns the netdev that the skb arrived on. A VRF replaces skb->dev with its own. */
static struct net_device *ingress_netdev(const struct skb_walk *walk)
{
	const struct sk_buff *skb = walk->skb;
	int ifindex = walk->ipv4 ? inet_sdif(skb) : inet6_sdif(skb);

	if (likely(!ifindex))
		return skb->dev;
	return dev_get_by_index_rcu(dev_net(skb->dev), ifindex) ?: skb->dev;
}

/* As in IP, an address that is not link-local can be reached through any netdev of its VRF. */
static bool find_device(struct skb_walk *walk)
{
	const struct net_device *ndev = ingress_netdev(walk);
	const struct in6_addr *ip = &walk->rx.path.daddr;
	const struct rxe_address *address;
	struct rxe_rx *rx = &walk->rx;

	address = rx->multicast ? rxe_address_next_on(ndev, NULL) : rxe_address_find(ip, ndev);
	if (likely(address))
		rx->path.ndev = ndev;
	else if (rxe_netdev_is_loopback(ndev) || !(ipv6_addr_type(ip) & IPV6_ADDR_LINKLOCAL))
		address = rxe_address_find_in(ip, dev_net(ndev), l3mdev_master_ifindex_rcu(ndev));
	if (unlikely(!address)) {
		address = rxe_address_next_on(ndev, NULL);
		if (address)
			rxe_drop(address->dev, RXE_DROP_NO_GID, NULL);
		return false;
	}

	rx->dev = address->dev;
	walk->address = address;
	return true;
}

/*
 * Whether this driver built the skb on this host, so that it has crossed no wire. Its ICRCs then
 * need no check, just as TCP skips the checksum of such an skb.
 *
 * rxe_output() stores the flow's hash as the skb's timestamp key. That key is 0 in every skb from a
 * NIC or a program, and the hash no longer matches after NAT. Code that damages a packet on
 * purpose, such as netem, completes the checksum first, which clears CHECKSUM_PARTIAL.
 */
static bool was_made_here(const struct skb_walk *walk)
{
	const struct sk_buff *skb = walk->skb;

	return skb->ip_summed == CHECKSUM_PARTIAL && READ_ONCE(walk->rx.dev->shortcuts) &&
	       skb_shinfo(skb)->tskey == rxe_flow_hash(&walk->rx.path, ntohs(udp_hdr(skb)->source));
}

static void walk_packets(struct skb_walk *walk)
{
	struct sk_buff *skb = walk->skb;
	bool plain_ip = skb_network_header_len(skb) + sizeof(struct udphdr) ==
			rxe_net_headers_len(walk->ipv4);
	u32 start = skb_transport_offset(skb) + sizeof(struct udphdr);
	struct rxe_dev *dev = walk->rx.dev;
	struct rxe_packet pkt = {};

	walk->offset = start;
	walk->segment_len = skb_is_gso(skb) ? skb_shinfo(skb)->gso_size : skb->len - start;
	if (!plain_ip || walk->segment_len < RXE_BTH_LEN + RXE_ICRC_LEN ||
	    walk->segment_len > RXE_MAX_PACKET_LEN) {
		rxe_drop(dev, RXE_DROP_BAD_LENGTH, NULL);
		return;
	}

	walk->made_here = was_made_here(walk);
	walk->piece = skb->data + start;
	walk->piece_len = skb_headlen(skb) - start;
	skb_prepare_seq_read(skb, 0, skb->len, &walk->pieces);
	local_lock_nested_bh(&scratch->lock);
	if (next_range(&walk->rx, &pkt))
		dev->receive(&walk->rx, &pkt);
	local_unlock_nested_bh(&scratch->lock);
	skb_abort_seq_read(&walk->pieces);

	rxe_count(dev, RXE_RCVD_PKTS, walk->index - walk->bad_packets);
	rxe_count(dev, RXE_RCVD_BYTES, skb->len - start - walk->bad_bytes);
	if (walk->index > 1)
		rxe_count(dev, RXE_RCVD_BATCHES, 1);
}

/**
 * rxe_udp_receive() - deliver the RoCEv2 packets of an skb to their device
 * @sk: the tunnel socket, of which this is the encap_rcv callback
 * @skb: one packet or a batch. UDP has checked its length, checksum and xfrm policy.
 *
 * Return: 0, which tells UDP that @skb has been consumed.
 */
int rxe_udp_receive(struct sock *sk, struct sk_buff *skb)
{
	struct skb_walk walk = { .rx.next = next_range, .skb = skb };

	/* After NFQUEUE, some kernels get here in the process that gave the verdict. */
	local_bh_disable();
	read_ip_header(&walk);
	if (find_device(&walk)) {
		walk_packets(&walk);
		napi_consume_skb(skb, 1);
	} else {
		kfree_skb(skb);
	}
	local_bh_enable();
	return 0;
}
