/* SPDX-License-Identifier: GPL-2.0-only */
/* Where packets go: a path as the verbs give it, and the route and headers for it. */
#ifndef RXE_NET_PATH_H
#define RXE_NET_PATH_H

#include "device.h"
#include "wire/icrc.h"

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
	struct rxe_icrc_seed seed;	/* of the last packet */

	struct dst_entry *dst;		/* the rest is valid while this is set */
	u32 dst_cookie;
	struct net *net;
	struct net_device *loop_ndev;	/* set if the destination is this device */
	bool in_host;			/* no wire, as far as can be seen */
	bool carries_batches;		/* the next device does not cut them up */
};

int rxe_path_init(struct rxe_path *path, const struct rxe_id *owner, const struct ib_gid_attr *sgid,
		  const struct ib_global_route *grh, u8 sl);
void rxe_flow_aim(struct rxe_flow *flow, const struct rxe_path *path, u32 local_qpn,
		  u32 remote_qpn);
bool rxe_flow_route(struct rxe_flow *flow);
void rxe_flow_forget_route(struct rxe_flow *flow);

static inline bool rxe_path_equal(const struct rxe_path *a, const struct rxe_path *b)
{
	return !memcmp(a, b, offsetofend(struct rxe_path, sl));
}

#endif /* RXE_NET_PATH_H */
