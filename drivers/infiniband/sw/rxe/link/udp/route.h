/* SPDX-License-Identifier: GPL-2.0-only */
/* The route of a path. */
#ifndef RXE_LINK_UDP_ROUTE_H
#define RXE_LINK_UDP_ROUTE_H

#include <net/dst.h>

#include "link/path.h"

struct rxe_tx;

/**
 * struct rxe_route - the cached route of a path
 * @dst: the route, with a reference. The other members are valid only while it is set.
 * @net: the namespace of the source GID
 * @dst_cookie: for dst_check() of an IPv6 route
 * @ipv4: the addresses are IPv4
 * @multicast: the destination is a multicast group
 * @in_host: the route leads through lo
 * @uses_backlog: its netdev is like lo or veth, which queue packets on the sending CPU
 * @seed: the part of the ICRC that the last packet shares with others of its kind
 */
struct rxe_route {
	struct dst_entry *dst;
	struct net *net;
	u32 dst_cookie;
	bool ipv4;
	bool multicast;
	bool in_host;
	bool uses_backlog;
	struct rxe_icrc_seed seed;
};

bool rxe_route_check(struct rxe_tx *tx);

/* A hash of the flow's addresses and source port. It is never 0. */
static inline u32 rxe_flow_hash(const struct rxe_path *path, u16 source_port)
{
	return hash_32(ror32(ipv6_addr_hash(&path->saddr), 8) ^ ipv6_addr_hash(&path->daddr) ^
		       source_port, 32) | 1;
}

static inline void rxe_route_forget(struct rxe_route *route)
{
	dst_release(route->dst);
	route->dst = NULL;
}

#endif /* RXE_LINK_UDP_ROUTE_H */
