/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The GIDs of all devices, indexed for the data path. Lookups run under RCU.
 * The caller serialises changes.
 */
#ifndef RXE_LINK_ADDRESS_H
#define RXE_LINK_ADDRESS_H

#include <net/l3mdev.h>

#include "device.h"

#define RXE_NO_VLAN	0xffff

/**
 * struct rxe_address - one GID of a device
 * @by_ip: its node in the hash table by address
 * @by_ndev: its node in the hash table by netdev
 * @ip: the GID. An IPv4 address is mapped into IPv6.
 * @dev: the device
 * @ndev: the GID's netdev, to which the RDMA core's GID entry holds a reference
 * @net: the namespace of @ndev
 * @netdev_socket: the wildcard socket of @ndev
 * @own_socket: the socket that is bound to @ip; NULL or an ERR_PTR() if there is none
 * @rcu: frees it after the last lookup
 */
struct rxe_address {
	struct hlist_node by_ip;
	struct hlist_node by_ndev;
	struct in6_addr ip;
	struct rxe_dev *dev;
	struct net_device *ndev;
	struct net *net;
	struct rxe_socket *netdev_socket;
	struct rxe_socket *own_socket;
	struct rcu_head rcu;
};

void rxe_address_publish(struct rxe_address *address);
void rxe_address_hide(struct rxe_address *address);
struct rxe_address *rxe_address_find(const struct in6_addr *ip, const struct net_device *ndev);
struct rxe_address *rxe_address_find_in(const struct in6_addr *ip, const struct net *net, int vrf);
struct rxe_address *rxe_address_own(const struct rxe_address *source, const struct in6_addr *ip);
struct rxe_address *rxe_address_behind(const struct in6_addr *ip, struct net_device *port);
struct rxe_address *rxe_address_next_on(const struct net_device *ndev, struct rxe_address *last);
u16 rxe_address_vlan(const struct rxe_address *address);

int rxe_group_join(struct rxe_dev *dev, const struct in6_addr *group);
void rxe_group_leave(struct rxe_dev *dev, const struct in6_addr *group);

/* Returns the other end if @ndev is a veth or a similar pair, and NULL otherwise. */
static inline struct net_device *rxe_netdev_peer(struct net_device *ndev)
{
	return ndev->netdev_ops->ndo_get_peer_dev ? ndev->netdev_ops->ndo_get_peer_dev(ndev) : NULL;
}

/* A VRF's netdev serves as the loopback device of that VRF. */
static inline bool rxe_netdev_is_loopback(const struct net_device *ndev)
{
	return ndev->flags & IFF_LOOPBACK || netif_is_l3_master(ndev);
}

#endif /* RXE_LINK_ADDRESS_H */
