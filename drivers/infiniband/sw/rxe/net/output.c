// SPDX-License-Identifier: GPL-2.0-only
/*
 * Choosing an skb's queue and priority, and who cuts a batch into packets.
 *
 * The ICRC covers the IPv4 ID. Linux counts that up through a batch, but nothing says that a
 * NIC does. So an IPv4 batch is cut before any NIC that could cut it, unless the user vouches.
 */
#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <net/ip.h>
#include <net/udp.h>

#include "net/address.h"
#include "net/output.h"

/* A VLAN, macvlan, bond or bridge offers segmentation whatever lies below it. */
static bool hardware_may_segment(const struct rxe_flow *flow, struct net_device *ndev)
{
	struct list_head *iter = &ndev->adj_list.lower;
	struct net_device *lower, *peer;

	if (!(ndev->features & NETIF_F_GSO_UDP_L4) || ndev->flags & IFF_LOOPBACK)
		return false;

	/* Behind a veth there may be any NIC, unless the destination is in sight. */
	peer = rxe_netdev_peer(ndev);
	if (peer)
		return !rxe_address_is_behind(&flow->path.daddr, peer);

	lower = netdev_next_lower_dev_rcu(ndev, &iter);
	if (!lower)
		return true;
	/* The stack nests no more than MAX_NEST_DEV deep. */
	for (; lower; lower = netdev_next_lower_dev_rcu(ndev, &iter))
		if (hardware_may_segment(flow, lower))
			return true;
	return false;
}

/* The SL is the priority in the VLAN tag, and a VLAN device maps an skb's priority to that. */
static u32 priority_for(struct net_device *ndev, u8 sl)
{
	u16 wanted = sl << VLAN_PRIO_SHIFT;
	u32 priority;

	if (!is_vlan_dev(ndev) || vlan_dev_get_egress_qos_mask(ndev, sl) == wanted)
		return sl;
	for (priority = 0; priority <= TC_PRIO_MAX; priority++)
		if (vlan_dev_get_egress_qos_mask(ndev, priority) == wanted)
			return priority;
	return sl;
}

/* A flow keeps to one transmit queue from whichever CPU it sends, and so keeps its order. */
static void pin_to_queue(const struct rxe_flow *flow, struct sk_buff *skb)
{
	skb_set_hash(skb, flow->hash, PKT_HASH_TYPE_L4);
#ifdef CONFIG_XPS
	skb->sender_cpu = reciprocal_scale(flow->hash, nr_cpu_ids) + 1;
#endif
}

/* Returns the first failure, as ip_finish_output_gso() does. */
static int output_segments(const struct rxe_flow *flow, struct sk_buff *batch)
{
	struct sk_buff *segments, *skb, *next;
	int result = 0;

	segments = skb_gso_segment(batch, NETIF_F_SG | NETIF_F_HW_CSUM);
	if (IS_ERR_OR_NULL(segments)) {
		kfree_skb(batch);
		return -ENOBUFS;
	}
	consume_skb(batch);

	skb_list_walk_safe(segments, skb, next) {
		int err;

		skb_mark_not_on_list(skb);
		/* Segmentation has used the control block. */
		memset(IPCB(skb), 0, sizeof(*IPCB(skb)));
		err = ip_local_out(flow->net, NULL, skb);
		result = result ?: err;
	}
	return result;
}

int rxe_output(const struct rxe_flow *flow, struct sk_buff *skb)
{
	guard(rcu)();
	skb_dst_set_noref(skb, flow->dst);
	skb->priority = priority_for(flow->dst->dev, flow->path.sl);
	pin_to_queue(flow, skb);
	if (IS_ENABLED(CONFIG_IPV6) && !flow->ipv4)
		return ip6_local_out(flow->net, NULL, skb);

	if (skb_is_gso(skb) && !READ_ONCE(flow->dev->batch_offload) &&
	    hardware_may_segment(flow, flow->dst->dev)) {
		if (!RXE_CAN_FORCE_SOFTWARE_GSO)
			return output_segments(flow, skb);
		/* The stack then cuts it at the first netdev, and computes the checksums too. */
		skb->ip_summed = CHECKSUM_NONE;
	}
	return ip_local_out(flow->net, NULL, skb);
}

/* It arrives as PACKET_LOOPBACK at the destination's netdev. */
int rxe_output_to_self(const struct rxe_flow *flow, struct sk_buff *skb)
{
	guard(rcu)();
	skb_dst_set_noref(skb, flow->dst);
	pin_to_queue(flow, skb);
	if (flow->ipv4) {
		ip_hdr(skb)->tot_len = htons(skb->len);
		ip_send_check(ip_hdr(skb));
	}
	/* For captures, which expect a link-layer header. */
	skb->dev = flow->loop_ndev;
	eth_header(skb, skb->dev, ntohs(skb->protocol), skb->dev->dev_addr, NULL, skb->len);
	return dev_loopback_xmit(flow->net, NULL, skb);
}
