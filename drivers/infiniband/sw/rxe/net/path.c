// SPDX-License-Identifier: GPL-2.0-only
/* Paths, their IP and UDP headers, and their routes. */
#include <net/addrconf.h>
#include <net/inet_ecn.h>
#include <net/ip6_fib.h>
#include <net/route.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>

#include "log.h"
#include "net/address.h"
#include "net/path.h"

/* This does not sleep. */
int rxe_path_init(struct rxe_path *path, const struct rxe_id *owner, const struct ib_gid_attr *sgid,
		  const struct ib_global_route *grh, u8 sl)
{
	*path = (struct rxe_path){
		.flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK,
		.hop_limit = grh->hop_limit ?: IPDEFTTL,
		.traffic_class = grh->traffic_class,
		.sl = sl & 7,
	};
	memcpy(&path->saddr, &sgid->gid, sizeof(path->saddr));
	memcpy(&path->daddr, &grh->dgid, sizeof(path->daddr));
	if (ipv6_addr_v4mapped(&path->saddr) != ipv6_addr_v4mapped(&path->daddr))
		return rxe_refuse(owner, -EINVAL, "GID %u is %pI6c, of another family than %pI6c",
				  sgid->index, &path->saddr, &path->daddr);

	guard(rcu)();
	path->ndev = rdma_read_gid_attr_ndev_rcu(sgid);
	if (IS_ERR(path->ndev))
		return rxe_refuse(owner, -ENODEV, "GID %u has been removed", sgid->index);
	return 0;
}

static struct udphdr *flow_udp(struct rxe_flow *flow)
{
	return flow->ipv4 ? &flow->headers.v4.udp : &flow->headers.v6.udp;
}

void rxe_flow_aim(struct rxe_flow *flow, const struct rxe_path *path, u32 local_qpn,
		  u32 remote_qpn)
{
	u8 dscp = path->traffic_class & ~INET_ECN_MASK;

	rxe_flow_forget_route(flow);
	flow->path = *path;
	flow->ipv4 = ipv6_addr_v4mapped(&path->daddr);
	flow->multicast = rdma_is_multicast_addr(&flow->path.daddr);
	flow->seed.wire_len = 0;

	if (flow->ipv4) {
		flow->headers.v4.ip = (struct iphdr){
			.version = 4,
			.ihl = sizeof(struct iphdr) / 4,
			.tos = dscp,
			.frag_off = htons(IP_DF),
			.ttl = path->hop_limit,
			.protocol = IPPROTO_UDP,
			.saddr = path->saddr.s6_addr32[3],
			.daddr = path->daddr.s6_addr32[3],
		};
	} else {
		flow->headers.v6.ip = (struct ipv6hdr){
			.nexthdr = IPPROTO_UDP,
			.hop_limit = path->hop_limit,
			.saddr = path->saddr,
			.daddr = path->daddr,
		};
		ip6_flow_hdr(&flow->headers.v6.ip, dscp, htonl(path->flow_label));
	}
	*flow_udp(flow) = (struct udphdr){
		.source = htons(rdma_get_udp_sport(path->flow_label, local_qpn, remote_qpn)),
		.dest = htons(ROCE_V2_UDP_DPORT),
	};
	flow->hash = rxe_flow_hash(&path->saddr, &path->daddr, flow_udp(flow)->source);
}

void rxe_flow_forget_route(struct rxe_flow *flow)
{
	dst_release(flow->dst);
	flow->dst = NULL;
}

static struct dst_entry *route_ipv4(struct rxe_flow *flow, int ifindex, bool any_source)
{
	const struct iphdr *ip = &flow->headers.v4.ip;
	struct flowi4 key;
	struct rtable *rt;

	flowi4_init_output(&key, ifindex, 0, ip->tos, RT_SCOPE_UNIVERSE, IPPROTO_UDP, 0, ip->daddr,
			   any_source ? 0 : ip->saddr, flow_udp(flow)->dest, flow_udp(flow)->source,
			   sock_net_uid(flow->net, NULL));
	rt = ip_route_output_key(flow->net, &key);
	return IS_ERR(rt) ? NULL : &rt->dst;
}

static struct dst_entry *route_ipv6(struct rxe_flow *flow, const struct in6_addr *daddr,
				    int ifindex, bool any_source)
{
	struct flowi6 key = {
		.flowi6_oif = ifindex,
		.flowi6_proto = IPPROTO_UDP,
		.daddr = *daddr,
		.flowlabel = ip6_flowinfo(&flow->headers.v6.ip),
		.fl6_sport = flow_udp(flow)->source,
		.fl6_dport = flow_udp(flow)->dest,
	};
	struct dst_entry *dst;

	if (!ipv6_mod_enabled())
		return NULL;

	if (!any_source)
		key.saddr = flow->path.saddr;
	dst = ip6_dst_lookup_flow(flow->net, NULL, &key, NULL);
	if (IS_ERR(dst))
		return NULL;
	flow->dst_cookie = rt6_get_cookie(container_of(dst, struct rt6_info, dst));
	return dst;
}

static void route_through(struct rxe_flow *flow, const struct net_device *ndev, bool any_source)
{
	flow->dst = flow->ipv4 ? route_ipv4(flow, ndev->ifindex, any_source) :
				 route_ipv6(flow, &flow->path.daddr, ndev->ifindex, any_source);
}

static bool route_is_local(const struct rxe_flow *flow)
{
	return flow->dst && flow->dst->dev->flags & IFF_LOOPBACK;
}

/* The core makes GID 0 from the MAC address, which the netdev need not have as an address. */
static void borrow_local_route(struct rxe_flow *flow, struct net_device *ndev)
{
	struct in6_addr own;

	rxe_flow_forget_route(flow);
	if (IS_ENABLED(CONFIG_IPV6) && ipv6_mod_enabled() &&
	    !ipv6_dev_get_saddr(flow->net, ndev, &flow->path.daddr, 0, &own))
		flow->dst = route_ipv6(flow, &own, ndev->ifindex, true);
}

/*
 * Traffic within a device needs neither lo to be up nor any routing policy's
 * consent: it is handed in as if the destination's netdev had received it.
 */
static bool route_to_self(struct rxe_flow *flow, const struct rxe_address *source)
{
	const struct in6_addr *daddr = &flow->path.daddr;
	const struct rxe_address *target;

	target = rxe_address_find(daddr, source->ndev);
	if (!target && !(ipv6_addr_type(daddr) & IPV6_ADDR_LINKLOCAL))
		target = rxe_address_find_in(daddr, source->net);
	if (!target || target->dev != flow->dev)
		return false;

	route_through(flow, target->ndev, true);
	if (!flow->ipv4 && !route_is_local(flow))
		borrow_local_route(flow, target->ndev);
	if (route_is_local(flow)) {
		flow->loop_ndev = target->ndev;
		return true;
	}
	rxe_flow_forget_route(flow);
	return false;
}

/* Returns whether there is a route. It is checked, and found again if it is stale. */
bool rxe_flow_route(struct rxe_flow *flow)
{
	const struct rxe_address *source;

	/* A multicast route records whether this host was a member, and never expires. */
	if (likely(flow->dst && !flow->multicast && dst_check(flow->dst, flow->dst_cookie)))
		return true;
	rxe_flow_forget_route(flow);

	guard(rcu)();
	source = rxe_address_find(&flow->path.saddr, flow->path.ndev);
	if (!source || source->dev != flow->dev)
		return false;

	flow->net = source->net;
	flow->loop_ndev = NULL;
	if (!route_to_self(flow, source))
		route_through(flow, source->ndev, false);
	if (!flow->dst)
		return false;

	flow->in_host = flow->dst->dev->flags & IFF_LOOPBACK;
	flow->uses_backlog = flow->in_host || flow->dst->dev->netdev_ops->ndo_get_peer_dev;
	return true;
}
