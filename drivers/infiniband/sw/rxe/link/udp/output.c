// SPDX-License-Identifier: GPL-2.0-only
/*
 * Hands an skb to IP: chooses its queue and priority, and which offloads it may use.
 *
 * The ICRC covers the IPv4 ID. Linux adds one to the ID for each packet that it segments from a
 * batch, but a NIC need not. So an IPv4 batch is segmented in software before it reaches a NIC that
 * offers UDP segmentation. Behind a veth there may be such a NIC, or a program that neither
 * segments nor completes checksums. By setting the device's batch_offload switch, the user declares
 * that neither is the case.
 */
#include <linux/if_vlan.h>
#include <net/ip.h>
#include <net/udp.h>

#include "link/link.h"
#include "link/udp/output.h"

/*
 * Returns true if an skb must be segmented and checksummed in software before it enters @ndev. This
 * looks at the lower devices too, because a VLAN, macvlan, bond or bridge offers its offloads
 * whatever lies below it. @ipv4_batch is true if the skb is an IPv4 batch that no device above
 * @ndev has segmented.
 */
static bool must_avoid_offloads(struct net_device *ndev, const struct in6_addr *daddr,
				bool ipv4_batch)
{
	struct list_head *iter = &ndev->adj_list.lower;
	struct net_device *lower, *peer;

	if (!(ndev->features & NETIF_F_CSUM_MASK) || rxe_netdev_is_loopback(ndev))
		return false;
	peer = rxe_netdev_peer(ndev);
	if (peer)
		return !rxe_address_behind(daddr, peer);

	ipv4_batch &= !!(ndev->features & NETIF_F_GSO_UDP_L4);
	lower = netdev_next_lower_dev_rcu(ndev, &iter);
	if (!lower)
		return ipv4_batch;
	/* The stack nests no more than MAX_NEST_DEV deep. */
	for (; lower; lower = netdev_next_lower_dev_rcu(ndev, &iter))
		if (must_avoid_offloads(lower, daddr, ipv4_batch))
			return true;
	return false;
}

/* Returns an skb priority that a VLAN netdev maps to @sl, the priority wanted in the VLAN tag. */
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

/*
 * Keeps a flow in one transmit queue, whichever CPU sends, so that its packets stay in order. XPS
 * goes by the CPU that the sender names, as in packet_pick_tx_queue().
 */
static void pin_to_queue(struct sk_buff *skb, u32 hash)
{
	skb_set_hash(skb, hash, PKT_HASH_TYPE_L4);
#ifdef CONFIG_XPS
	skb->sender_cpu = reciprocal_scale(hash, nr_cpu_ids) + 1;
#endif
}

static int local_out(const struct rxe_route *route, struct sk_buff *skb)
{
	if (IS_ENABLED(CONFIG_IPV6) && !route->ipv4)
		return ip6_local_out(route->net, NULL, skb);
	return ip_local_out(route->net, NULL, skb);
}

/**
 * rxe_output() - send a finished skb along the cached route
 * @tx: the sender, whose route rxe_route_check() has validated
 * @skb: one packet or a batch, starting at its IP header. It is always consumed.
 *
 * Return: the result of ip_local_out(): 0, a NET_XMIT_ code or a negative errno.
 */
int rxe_output(const struct rxe_tx *tx, struct sk_buff *skb)
{
	u32 hash = rxe_flow_hash(&tx->path, tx->source_port);
	const struct rxe_route *route = &tx->udp.route;
	bool in_software = false;

	guard(rcu)();
	skb_dst_set_noref(skb, route->dst);
	skb->priority = priority_for(route->dst->dev, tx->path.sl);
	pin_to_queue(skb, hash);
	/* See was_made_here() in receive.c. */
	skb_shinfo(skb)->tskey = hash;

	if (skb->ip_summed == CHECKSUM_PARTIAL && !READ_ONCE(tx->owner->dev->batch_offload))
		in_software = must_avoid_offloads(route->dst->dev, &tx->path.daddr,
						  route->ipv4 && skb_is_gso(skb));
	if (in_software && !skb_is_gso(skb)) {
		if (skb_checksum_help(skb)) {
			kfree_skb(skb);
			return -ENOBUFS;
		}
	} else if (in_software) {
		/* The stack then segments it at the first netdev, and computes the checksums. */
		skb->ip_summed = CHECKSUM_NONE;
	}
	return local_out(route, skb);
}
