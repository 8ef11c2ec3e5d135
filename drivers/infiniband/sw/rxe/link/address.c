// SPDX-License-Identifier: GPL-2.0-only
/* The addresses at which devices receive: their GIDs, and multicast groups. */
#include <linux/hashtable.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <rdma/ib_cache.h>

#include "link/address.h"

static DEFINE_HASHTABLE(ip_table, 10);
static DEFINE_HASHTABLE(ndev_table, 6);

void rxe_address_publish(struct rxe_address *address)
{
	hash_add_rcu(ip_table, &address->by_ip, ipv6_addr_hash(&address->ip));
	hash_add_rcu(ndev_table, &address->by_ndev, (unsigned long)address->ndev);
}

void rxe_address_hide(struct rxe_address *address)
{
	hash_del_rcu(&address->by_ip);
	hash_del_rcu(&address->by_ndev);
}

/* Finds the GID @ip of @ndev. @ndev is only compared, so it may already have been freed. */
struct rxe_address *rxe_address_find(const struct in6_addr *ip, const struct net_device *ndev)
{
	struct rxe_address *address;

	hash_for_each_possible_rcu(ip_table, address, by_ip, ipv6_addr_hash(ip))
		if (address->ndev == ndev && ipv6_addr_equal(&address->ip, ip))
			return address;
	return NULL;
}

/* Finds the GID @ip on any netdev of @net whose VRF has the ifindex @vrf; 0 means no VRF. */
struct rxe_address *rxe_address_find_in(const struct in6_addr *ip, const struct net *net, int vrf)
{
	struct rxe_address *address;

	hash_for_each_possible_rcu(ip_table, address, by_ip, ipv6_addr_hash(ip))
		if (net_eq(address->net, net) && ipv6_addr_equal(&address->ip, ip) &&
		    l3mdev_master_ifindex_rcu(address->ndev) == vrf)
			return address;
	return NULL;
}

/* Finds the GID that a packet from @source to @ip would reach, if it is on the same device. */
struct rxe_address *rxe_address_own(const struct rxe_address *source, const struct in6_addr *ip)
{
	struct rxe_address *target = rxe_address_find(ip, source->ndev);

	if (!target && !(ipv6_addr_type(ip) & IPV6_ADDR_LINKLOCAL))
		target = rxe_address_find_in(ip, source->net,
					     l3mdev_master_ifindex_rcu(source->ndev));
	return target && target->dev == source->dev ? target : NULL;
}

/* Whether a packet that arrives at @port reaches @target through at most a bridge and a veth. */
static bool leads_to(struct net_device *port, struct net_device *target)
{
	struct net_device *bridge, *target_port;

	if (target == port || netdev_has_upper_dev_all_rcu(port, target))
		return true;
	bridge = netdev_master_upper_dev_get_rcu(port);
	target_port = rxe_netdev_peer(target);
	return bridge && target_port && netdev_master_upper_dev_get_rcu(target_port) == bridge;
}

/* Finds the GID @ip, if a packet that arrives at @port reaches it without leaving the kernel. */
struct rxe_address *rxe_address_behind(const struct in6_addr *ip, struct net_device *port)
{
	struct rxe_address *address;

	hash_for_each_possible_rcu(ip_table, address, by_ip, ipv6_addr_hash(ip))
		if (ipv6_addr_equal(&address->ip, ip) && leads_to(port, address->ndev))
			return address;
	return NULL;
}

/* Returns the GID of @ndev that follows @last, or the first one if @last is NULL. */
struct rxe_address *rxe_address_next_on(const struct net_device *ndev, struct rxe_address *last)
{
	struct rxe_address *address = last;

	if (last) {
		hlist_for_each_entry_continue_rcu(address, by_ndev)
			if (address->ndev == ndev)
				return address;
		return NULL;
	}
	hash_for_each_possible_rcu(ndev_table, address, by_ndev, (unsigned long)ndev)
		if (address->ndev == ndev)
			return address;
	return NULL;
}

/**
 * rxe_address_vlan() - get the VLAN ID to report in the completion of a datagram
 * @address: the destination GID
 *
 * The RDMA core finds the GID again by this ID, so the ID must be the one that the core computes.
 * It cannot be cached: it may come from a VLAN below the GID's netdev, and a bond or a bridge can
 * change its lower devices at any time.
 *
 * Return: the ID, or RXE_NO_VLAN.
 */
u16 rxe_address_vlan(const struct rxe_address *address)
{
	struct ib_gid_attr attr = {};
	u16 vlan = RXE_NO_VLAN;

	RCU_INIT_POINTER(attr.ndev, address->ndev);
	rdma_read_gid_l2_fields(&attr, &vlan, NULL);
	return vlan;
}

static int change_membership(struct net_device *ndev, const struct in6_addr *group, bool join)
{
	struct in_device *in_dev = __in_dev_get_rtnl(ndev);

	if (!ipv6_addr_v4mapped(group)) {
		if (!ipv6_mod_enabled())
			return -EAFNOSUPPORT;
		return join ? ipv6_dev_mc_inc(ndev, group) : ipv6_dev_mc_dec(ndev, group);
	}

	if (!in_dev)
		return -ENODEV;
	if (join)
		ip_mc_inc_group(in_dev, group->s6_addr32[3]);
	else
		ip_mc_dec_group(in_dev, group->s6_addr32[3]);
	return 0;
}

static int change_group(struct rxe_dev *dev, const struct in6_addr *group, bool join)
{
	struct net_device *ndev = ib_device_get_netdev(&dev->ibdev, RXE_PORT);
	int err;

	if (!ndev)
		return -ENODEV;

	rtnl_lock();
	err = change_membership(ndev, group, join);
	rtnl_unlock();
	dev_put(ndev);
	return err;
}

/*
 * Joins @group on the device's netdev with IGMP or MLD, so that switches
 * and routers learn of it.
 */
int rxe_group_join(struct rxe_dev *dev, const struct in6_addr *group)
{
	return change_group(dev, group, true);
}

/* Leaving fails only if the netdev, and with it the membership, is already gone. */
void rxe_group_leave(struct rxe_dev *dev, const struct in6_addr *group)
{
	change_group(dev, group, false);
}
