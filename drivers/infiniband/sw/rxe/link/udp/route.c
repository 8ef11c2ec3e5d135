// SPDX-License-Identifier: GPL-2.0-only
/* Looks up the route of a path. Routing rules, VRFs and xfrm policies apply as to any UDP flow. */
#include <net/addrconf.h>
#include <net/ip6_fib.h>
#include <net/route.h>
#include <rdma/ib_addr.h>

#include "link/link.h"

static struct dst_entry *route_ipv4(const struct rxe_tx *tx, int ifindex, bool any_source)
{
	struct net *net = tx->udp.route.net;
	struct flowi4 key;
	struct rtable *rt;

	flowi4_init_output(&key, ifindex, 0, rxe_path_dscp(&tx->path), RT_SCOPE_UNIVERSE,
			   IPPROTO_UDP, 0, tx->path.daddr.s6_addr32[3],
			   any_source ? 0 : tx->path.saddr.s6_addr32[3], htons(ROCE_V2_UDP_DPORT),
			   htons(tx->source_port), sock_net_uid(net, NULL));
	rt = ip_route_output_key(net, &key);
	return IS_ERR(rt) ? NULL : &rt->dst;
}

static struct dst_entry *route_ipv6(struct rxe_tx *tx, const struct in6_addr *daddr, int ifindex,
				    bool any_source)
{
	const struct rxe_path *path = &tx->path;
	struct flowi6 key = {
		.flowi6_oif = ifindex,
		.flowi6_proto = IPPROTO_UDP,
		.daddr = *daddr,
		.flowlabel = ip6_make_flowinfo(rxe_path_dscp(path), htonl(path->flow_label)),
		.fl6_sport = htons(tx->source_port),
		.fl6_dport = htons(ROCE_V2_UDP_DPORT),
	};
	struct dst_entry *dst;

	if (!ipv6_mod_enabled())
		return NULL;

	if (!any_source)
		key.saddr = path->saddr;
	dst = ip6_dst_lookup_flow(tx->udp.route.net, NULL, &key, NULL);
	if (IS_ERR(dst))
		return NULL;
	tx->udp.route.dst_cookie = rt6_get_cookie(container_of(dst, struct rt6_info, dst));
	return dst;
}

static void route_through(struct rxe_tx *tx, const struct net_device *ndev, bool any_source)
{
	struct rxe_route *route = &tx->udp.route;

	route->dst = route->ipv4 ? route_ipv4(tx, ndev->ifindex, any_source) :
				   route_ipv6(tx, &tx->path.daddr, ndev->ifindex, any_source);
}

static bool route_is_local(const struct rxe_route *route)
{
	return route->dst && rxe_netdev_is_loopback(route->dst->dev);
}

/*
 * The RDMA core derives GID 0 from the MAC address, and the netdev need not have that address. IPv6
 * then has no local route to it, so use the route to an address that the netdev does have.
 */
static void borrow_local_route(struct rxe_tx *tx, struct net_device *ndev)
{
	struct rxe_route *route = &tx->udp.route;
	struct in6_addr own;

	rxe_route_forget(route);
	if (IS_ENABLED(CONFIG_IPV6) && ipv6_mod_enabled() &&
	    !ipv6_dev_get_saddr(route->net, ndev, &tx->path.daddr, 0, &own))
		route->dst = route_ipv6(tx, &own, ndev->ifindex, true);
}

/* Finds a route through lo, or none: no rule may send a device's own traffic onto a wire. */
static void route_to_self(struct rxe_tx *tx, const struct rxe_address *target)
{
	struct rxe_route *route = &tx->udp.route;

	route_through(tx, target->ndev, true);
	if (!route->ipv4 && !route_is_local(route))
		borrow_local_route(tx, target->ndev);
	if (!route_is_local(route))
		rxe_route_forget(route);
}

/**
 * rxe_route_check() - make sure that the cached route is current, or look it up again
 * @tx: the sender, which must have no open skb
 *
 * Return: whether the path has a route.
 */
bool rxe_route_check(struct rxe_tx *tx)
{
	const struct rxe_address *source, *target;
	struct rxe_route *route = &tx->udp.route;

	/* Never reuse a multicast route: it records a group membership that may have changed. */
	if (likely(route->dst && !route->multicast && dst_check(route->dst, route->dst_cookie)))
		return true;
	rxe_route_forget(route);

	guard(rcu)();
	source = rxe_address_find(&tx->path.saddr, tx->path.ndev);
	if (!source || source->dev != tx->owner->dev)
		return false;

	route->ipv4 = rxe_path_is_ipv4(&tx->path);
	route->multicast = rdma_is_multicast_addr(&tx->path.daddr);
	route->seed.wire_len = 0;
	route->net = source->net;
	target = rxe_address_own(source, &tx->path.daddr);
	if (target)
		route_to_self(tx, target);
	if (!route->dst)
		route_through(tx, source->ndev, false);
	if (!route->dst)
		return false;

	route->in_host = route_is_local(route);
	route->uses_backlog = route->in_host || route->dst->dev->netdev_ops->ndo_get_peer_dev;
	return true;
}
