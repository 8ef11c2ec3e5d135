// SPDX-License-Identifier: GPL-2.0-only
/* Finds and describes the peer of a QP. */
#include <net/ipv6.h>

#include "diag/peer.h"

const char *rxe_address_text(char text[INET6_ADDRSTRLEN], const struct in6_addr *address)
{
	if (ipv6_addr_v4mapped(address))
		snprintf(text, INET6_ADDRSTRLEN, "%pI4", &address->s6_addr32[3]);
	else
		snprintf(text, INET6_ADDRSTRLEN, "%pI6c", address);
	return text;
}

/*
 * Returns the local GID @ip if packets from @ndev reach it through veths, a bridge or a common
 * parent device, or NULL.
 */
static struct rxe_address *find_below(const struct in6_addr *ip, struct net_device *ndev)
{
	struct net_device *lower, *veth_peer = rxe_netdev_peer(ndev);
	struct list_head *iter = &ndev->adj_list.lower;
	struct rxe_address *found = NULL;

	if (veth_peer)
		return rxe_address_behind(ip, veth_peer);
	/* The recursion is bounded, because netdevs nest at most MAX_NEST_DEV deep. */
	while (!found && (lower = netdev_next_lower_dev_rcu(ndev, &iter))) {
		found = rxe_address_behind(ip, lower);
		if (!found)
			found = find_below(ip, lower);
	}
	return found;
}

/*
 * Returns the local device that receives the packets of @path, or NULL. An unrelated namespace may
 * use the same address, so a device there counts only if the packets really reach it.
 */
static struct rxe_dev *find_device(const struct rxe_qp *qp, const struct rxe_path *path)
{
	const struct rxe_address *source = rxe_address_find(&path->saddr, path->ndev), *target;

	if (source) {
		target = rxe_address_own(source, &path->daddr);
		if (!target)
			target = rxe_address_find_in(&path->daddr, source->net,
						     l3mdev_master_ifindex_rcu(source->ndev));
		if (!target)
			target = find_below(&path->daddr, source->ndev);
	} else {
		target = rxe_address_find_in(&path->daddr, qp->id.dev->net, 0);
	}
	return target ? target->dev : NULL;
}

/* Fills in @peer for QP @qpn at the destination of @path. Call it in an RCU read section. */
void rxe_peer_find(struct rxe_peer *peer, const struct rxe_qp *qp, const struct rxe_path *path,
		   u32 qpn)
{
	int len = scnprintf(peer->name, sizeof(peer->name), "qp %u", qpn);

	peer->qpn = qpn;
	peer->dev = find_device(qp, path);
	peer->qp = peer->dev ? rxe_pool_find(&peer->dev->qps, qpn) : NULL;
	rxe_address_text(peer->address, &path->daddr);

	if (peer->qp && peer->qp->user)
		len += scnprintf(peer->name + len, sizeof(peer->name) - len, " (pid %d)",
				 pid_nr(peer->qp->owner.pid));
	if (!peer->dev)
		scnprintf(peer->name + len, sizeof(peer->name) - len, " at %s", peer->address);
	else if (peer->dev != qp->id.dev)
		scnprintf(peer->name + len, sizeof(peer->name) - len, " on %s",
			  peer->dev->ibdev.name);
}

/* Fills in @peer for the peer of @qp. For a UD QP, that is its most recent destination. */
void rxe_peer_of(struct rxe_peer *peer, const struct rxe_qp *qp)
{
	rxe_peer_find(peer, qp, &qp->sender.half.tx.path, rxe_qp_is_datagram(qp) ?
		      READ_ONCE(qp->sender.watch.last_qpn) : qp->attr.dest_qp_num);
}
