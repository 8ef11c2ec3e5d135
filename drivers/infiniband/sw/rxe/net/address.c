// SPDX-License-Identifier: GPL-2.0-only
/* The addresses at which devices receive: their GIDs, and multicast groups. */
#include <linux/hashtable.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <rdma/ib_addr.h>

#include "net/address.h"
#include "net/socket.h"

static DEFINE_SPINLOCK(tables_lock);
static DEFINE_HASHTABLE(ip_table, 10);
static DEFINE_HASHTABLE(ndev_table, 6);

/* A GID may belong to a VLAN or macvlan in another namespace than the device's netdev. */
struct rxe_address *rxe_address_add(const struct ib_gid_attr *attr)
{
	struct net_device *ndev = rcu_dereference_protected(attr->ndev, true);
	struct rxe_address *address = kzalloc(sizeof(*address), GFP_KERNEL);
	int err;

	if (!address)
		return ERR_PTR(-ENOMEM);

	address->net = dev_net(ndev);
	err = rxe_sockets_get(address->net);
	if (err) {
		kfree(address);
		return ERR_PTR(err);
	}

	memcpy(&address->ip, &attr->gid, sizeof(address->ip));
	address->dev = to_rxe_dev(attr->device);
	address->ndev = ndev;
	address->vlan = is_vlan_dev(ndev) ? vlan_dev_vlan_id(ndev) : RXE_NO_VLAN;

	guard(spinlock)(&tables_lock);
	hash_add_rcu(ip_table, &address->by_ip, ipv6_addr_hash(&address->ip));
	hash_add_rcu(ndev_table, &address->by_ndev, (unsigned long)ndev);
	return address;
}

void rxe_address_hide(struct rxe_address *address)
{
	guard(spinlock)(&tables_lock);
	hash_del_rcu(&address->by_ip);
	hash_del_rcu(&address->by_ndev);
}

/* It must be hidden, and every route found through it forgotten. */
void rxe_address_free(struct rxe_address *address)
{
	rxe_sockets_put(address->net);
	kfree_rcu(address, rcu);
}

/* @ndev is only compared, so it may be stale. */
struct rxe_address *rxe_address_find(const struct in6_addr *ip, const struct net_device *ndev)
{
	struct rxe_address *address;

	hash_for_each_possible_rcu(ip_table, address, by_ip, ipv6_addr_hash(ip))
		if (address->ndev == ndev && ipv6_addr_equal(&address->ip, ip))
			return address;
	return NULL;
}

struct rxe_address *rxe_address_find_in(const struct in6_addr *ip, const struct net *net)
{
	struct rxe_address *address;

	hash_for_each_possible_rcu(ip_table, address, by_ip, ipv6_addr_hash(ip))
		if (net_eq(address->net, net) && ipv6_addr_equal(&address->ip, ip))
			return address;
	return NULL;
}

/* Whether what arrives at @port goes to @target with no more than a bridge or a route between. */
static bool leads_to(struct net_device *port, struct net_device *target)
{
	struct net_device *target_port;

	if (target == port || netdev_has_upper_dev_all_rcu(port, target))
		return true;
	target_port = rxe_netdev_peer(target);
	return target_port && net_eq(dev_net(target_port), dev_net(port)) &&
	       netdev_master_upper_dev_get_rcu(target_port) ==
	       netdev_master_upper_dev_get_rcu(port);
}

/* Whether a packet for @ip that arrives at @port is sure to meet no NIC. */
bool rxe_address_is_behind(const struct in6_addr *ip, struct net_device *port)
{
	struct rxe_address *address;

	hash_for_each_possible_rcu(ip_table, address, by_ip, ipv6_addr_hash(ip))
		if (ipv6_addr_equal(&address->ip, ip) && leads_to(port, address->ndev))
			return true;
	return false;
}

/* Walks the GIDs that are @ip, in every namespace. @previous is NULL for the first. */
struct rxe_address *rxe_address_next(const struct in6_addr *ip, struct rxe_address *previous)
{
	struct rxe_address *address;

	hash_for_each_possible_rcu(ip_table, address, by_ip, ipv6_addr_hash(ip)) {
		if (!previous && ipv6_addr_equal(&address->ip, ip))
			return address;
		if (address == previous)
			previous = NULL;
	}
	return NULL;
}

struct rxe_address *rxe_address_any_on(const struct net_device *ndev)
{
	struct rxe_address *address;

	hash_for_each_possible_rcu(ndev_table, address, by_ndev, (unsigned long)ndev)
		if (address->ndev == ndev)
			return address;
	return NULL;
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

/* Joins at the IP level, so that switches and routers learn of it. */
int rxe_group_join(struct rxe_dev *dev, const struct in6_addr *group)
{
	return change_group(dev, group, true);
}

/* It fails only where the membership has gone with the netdev. */
void rxe_group_leave(struct rxe_dev *dev, const struct in6_addr *group)
{
	change_group(dev, group, false);
}
