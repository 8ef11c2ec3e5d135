/* SPDX-License-Identifier: GPL-2.0-only */
/* Where packets go: a path as the verbs give it, and the route and headers for it. */
#ifndef RXE_NET_PATH_H
#define RXE_NET_PATH_H

#include <net/ipv6.h>

#include "device.h"
#include "wire/icrc.h"

/*
 * A shortcut is an skb that goes from a device to itself, as PACKET_LOOPBACK. Nothing cuts it up,
 * so its packets may differ in length. Each has its length before it, and no ICRC after it.
 */
#define RXE_SHORTCUT_PREFIX	RXE_ICRC_LEN

/* It holds no references. */
struct rxe_path {
	struct in6_addr saddr;		/* IPv4 is mapped */
	struct in6_addr daddr;
	const struct net_device *ndev;	/* the source GID's; only ever compared */
	u32 flow_label;
	u8 hop_limit;
	u8 traffic_class;
	u8 sl;
};

/* Each half of a QP has its own, under its lock. */
struct rxe_flow {
	struct rxe_dev *dev;
	struct rxe_path path;
	union rxe_net_headers headers;	/* but for lengths, ID, ECN and checksums */
	bool ipv4;
	bool multicast;
	u16 ip_id;
	u32 hash;			/* of its skbs */
	struct rxe_icrc_seed seed;	/* of the last packet */

	struct dst_entry *dst;		/* the rest is valid while this is set */
	u32 dst_cookie;
	struct net *net;
	struct net_device *loop_ndev;	/* set if the destination is this device */
	bool in_host;			/* no wire, as far as can be seen */
	bool uses_backlog;		/* the next device is like lo or veth */
};

int rxe_path_init(struct rxe_path *path, const struct rxe_id *owner, const struct ib_gid_attr *sgid,
		  const struct ib_global_route *grh, u8 sl);
void rxe_flow_aim(struct rxe_flow *flow, const struct rxe_path *path, u32 local_qpn,
		  u32 remote_qpn);
bool rxe_flow_route(struct rxe_flow *flow);
void rxe_flow_forget_route(struct rxe_flow *flow);

/* An skb keeps this while it stays in memory. One from a NIC has the NIC's own hash, or none. */
static inline u32 rxe_flow_hash(const struct in6_addr *saddr, const struct in6_addr *daddr,
				__be16 source_port)
{
	return hash_32(ror32(ipv6_addr_hash(saddr), 8) ^ ipv6_addr_hash(daddr) ^
		       (__force u32)source_port, 32);
}

static inline bool rxe_path_equal(const struct rxe_path *a, const struct rxe_path *b)
{
	return !memcmp(a, b, offsetofend(struct rxe_path, sl));
}

#endif /* RXE_NET_PATH_H */
