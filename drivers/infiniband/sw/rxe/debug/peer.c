// SPDX-License-Identifier: GPL-2.0-only
/* Finding and naming the other end. */
#include <net/ipv6.h>

#include "debug/peer.h"
#include "net/address.h"

const char *rxe_address_text(char text[INET6_ADDRSTRLEN], const struct in6_addr *address)
{
	if (ipv6_addr_v4mapped(address))
		snprintf(text, INET6_ADDRSTRLEN, "%pI4", &address->s6_addr32[3]);
	else
		snprintf(text, INET6_ADDRSTRLEN, "%pI6c", address);
	return text;
}

const char *rxe_qp_type_name(const struct rxe_qp *qp)
{
	static const char * const names[] = {
		[IB_QPT_GSI] = "GSI", [IB_QPT_RC] = "RC", [IB_QPT_UC] = "UC", [IB_QPT_UD] = "UD",
	};

	return names[qp->type];
}

/* Namespaces may share an address. Best is a QP that points back, then our own namespace. */
static struct rxe_dev *find_device(const struct rxe_qp *qp, const struct rxe_path *path, u32 qpn)
{
	struct rxe_address *address = NULL, *best = NULL;

	while ((address = rxe_address_next(&path->daddr, address))) {
		const struct rxe_qp *other = rxe_pool_find(&address->dev->qps, qpn);

		if (other && READ_ONCE(other->attr.dest_qp_num) == qp->id.num &&
		    ipv6_addr_equal(&other->receiver.half.tx.flow.path.daddr, &path->saddr))
			return address->dev;
		if (!best || net_eq(address->net, qp->id.dev->net))
			best = address;
	}
	return best ? best->dev : NULL;
}

void rxe_peer_find(struct rxe_peer *peer, const struct rxe_qp *qp, const struct rxe_path *path,
		   u32 qpn)
{
	int len = scnprintf(peer->name, sizeof(peer->name), "qp %u", qpn);

	peer->qpn = qpn;
	peer->dev = find_device(qp, path, qpn);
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

/* For a datagram QP, that is where it last sent to. */
void rxe_peer_of(struct rxe_peer *peer, const struct rxe_qp *qp)
{
	rxe_peer_find(peer, qp, &qp->sender.half.tx.flow.path, rxe_qp_is_datagram(qp) ?
		      READ_ONCE(qp->sender.watch.last_qpn) : qp->attr.dest_qp_num);
}
