/* SPDX-License-Identifier: GPL-2.0-only */
/* A path: the addresses and IP header fields that the verbs give for a destination. */
#ifndef RXE_LINK_PATH_H
#define RXE_LINK_PATH_H

#include <net/inet_ecn.h>
#include <net/ipv6.h>

#include "device.h"
#include "wire/icrc.h"

/**
 * struct rxe_path - the two ends of a path, and its IP header fields
 * @saddr: the source GID. An IPv4 address is mapped into IPv6.
 * @daddr: the destination GID
 * @ndev: the netdev of the local GID. No reference is held, so it may only be compared.
 * @flow_label: the IPv6 flow label
 * @hop_limit: the TTL or hop limit
 * @traffic_class: the DSCP and ECN bits
 * @sl: the service level, which becomes the VLAN priority
 */
struct rxe_path {
	struct in6_addr saddr;
	struct in6_addr daddr;
	const struct net_device *ndev;
	u32 flow_label;
	u8 hop_limit;
	u8 traffic_class;
	u8 sl;
};

int rxe_path_init(struct rxe_path *path, const struct rxe_id *owner, const struct ib_gid_attr *sgid,
		  const struct ib_global_route *grh, u8 sl);
void rxe_path_ip_header(const struct rxe_path *path, u8 dsfield, union rxe_net_headers *headers);

static inline bool rxe_path_is_ipv4(const struct rxe_path *path)
{
	return ipv6_addr_v4mapped(&path->daddr);
}

/* The traffic class without its ECN bits. */
static inline u8 rxe_path_dscp(const struct rxe_path *path)
{
	return path->traffic_class & ~INET_ECN_MASK;
}

static inline bool rxe_path_equal(const struct rxe_path *a, const struct rxe_path *b)
{
	return !memcmp(a, b, offsetofend(struct rxe_path, sl));
}

#endif /* RXE_LINK_PATH_H */
