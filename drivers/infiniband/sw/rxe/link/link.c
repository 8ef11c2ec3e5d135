// SPDX-License-Identifier: GPL-2.0-only
/* Attaches devices and GIDs to the links, and chooses the link for a path. */
#include <net/ip.h>

#include "link/link.h"
#include "link/udp/socket.h"

/* Serializes changes to the table of GIDs and to their sockets. */
static DEFINE_MUTEX(gids_lock);

/**
 * rxe_links_open() - bind the RoCE port on a device's netdev
 * @dev: the device
 * @ndev: its netdev
 *
 * The caller must call rxe_links_close() later, even if this fails.
 *
 * Return: 0 or a negative errno.
 */
int rxe_links_open(struct rxe_dev *dev, const struct net_device *ndev)
{
	dev->net = dev_net(ndev);
	dev->ipv4_socket = rxe_socket_for_netdev(dev->net, ndev, AF_INET);
	if (IS_ERR(dev->ipv4_socket))
		return PTR_ERR(dev->ipv4_socket);
	dev->ipv6_socket = rxe_socket_for_netdev(dev->net, ndev, AF_INET6);
	return PTR_ERR_OR_ZERO(dev->ipv6_socket);
}

void rxe_links_close(struct rxe_dev *dev)
{
	rxe_socket_put(dev->ipv6_socket);
	rxe_socket_put(dev->ipv4_socket);
}

/* A failure is ignored: in most set-ups the netdev's wildcard socket still receives for the GID. */
static void open_own_socket(struct rxe_address *address)
{
	struct rxe_socket *old = address->own_socket;

	lockdep_assert_held(&gids_lock);
	address->own_socket = rxe_socket_for_address(address->net, address->ndev, &address->ip);
	rxe_socket_put(old);
	rxe_links_changed(address->dev);
}

/**
 * rxe_links_add_gid() - start to receive packets for a GID
 * @attr: the RDMA core's entry. Its netdev may be a VLAN or macvlan in another namespace than the
 *	device's own netdev.
 *
 * Return: the published address, or an ERR_PTR().
 */
struct rxe_address *rxe_links_add_gid(const struct ib_gid_attr *attr)
{
	struct net_device *ndev = rcu_dereference_protected(attr->ndev, true);
	struct rxe_address *address = kzalloc(sizeof(*address), GFP_KERNEL);
	struct rxe_socket *socket;
	bool ipv6;

	if (!address)
		return ERR_PTR(-ENOMEM);

	memcpy(&address->ip, &attr->gid, sizeof(address->ip));
	address->net = dev_net(ndev);
	/* A namespace waits for our sockets before it is freed, so each GID needs one. */
	ipv6 = !ipv6_addr_v4mapped(&address->ip) && ipv6_mod_enabled();
	socket = rxe_socket_for_netdev(address->net, ndev, ipv6 ? AF_INET6 : AF_INET);
	if (IS_ERR(socket)) {
		kfree(address);
		return ERR_CAST(socket);
	}
	address->netdev_socket = socket;
	address->dev = to_rxe_dev(attr->device);
	address->ndev = ndev;

	guard(mutex)(&gids_lock);
	rxe_address_publish(address);
	open_own_socket(address);
	return address;
}

/* Binds the sockets of the GIDs of @ndev again, after it may have joined or left a VRF. */
void rxe_links_follow_vrf(const struct net_device *ndev)
{
	struct rxe_address *address = NULL;

	guard(mutex)(&gids_lock);
	for (;;) {
		scoped_guard(rcu)
			address = rxe_address_next_on(ndev, address);
		if (!address)
			return;
		open_own_socket(address);
	}
}

/* Makes lookups fail for @address. Readers under RCU may still be using it. */
void rxe_links_hide_gid(struct rxe_address *address)
{
	guard(mutex)(&gids_lock);
	rxe_address_hide(address);
	rxe_links_changed(address->dev);
}

/* Frees @address. The caller has hidden it, and has made every QP forget its route. */
void rxe_links_free_gid(struct rxe_address *address)
{
	rxe_socket_put(address->own_socket);
	rxe_socket_put(address->netdev_socket);
	kfree_rcu(address, rcu);
}

void rxe_tx_init(struct rxe_tx *tx, const struct rxe_id *owner, struct work_struct *resume)
{
	tx->owner = owner;
	tx->resume = resume;
	tx->link = &rxe_udp_link;
}

/**
 * rxe_tx_choose_link() - choose between the udp and the local link
 * @tx: the sender, whose half is locked
 *
 * A device's traffic to itself takes the local link. It takes the udp link, through lo, only if the
 * device's shortcuts switch is off and lo is up.
 */
void rxe_tx_choose_link(struct rxe_tx *tx)
{
	const struct rxe_link_ops *link = &rxe_udp_link;
	const struct rxe_address *source, *target;
	struct rxe_dev *dev = tx->owner->dev;

	guard(rcu)();
	/* Pairs with the release in rxe_links_changed(). */
	tx->generation = atomic_read_acquire(&dev->link_generation);
	source = rxe_address_find(&tx->path.saddr, tx->path.ndev);
	target = source && source->dev == dev ? rxe_address_own(source, &tx->path.daddr) : NULL;
	if (target && (READ_ONCE(dev->shortcuts) || !netif_running(source->net->loopback_dev)))
		link = &rxe_local_link;
	tx->local.target = target;
	if (link != tx->link)
		tx->link->reset(tx);
	tx->link = link;
}

/**
 * rxe_tx_aim() - change a sender's path, after flushing the packets for the old one
 * @tx: the sender, whose half is locked
 * @path: the new path, which is copied
 * @remote_qpn: the destination QP, from which the UDP source port is derived
 */
void rxe_tx_aim(struct rxe_tx *tx, const struct rxe_path *path, u32 remote_qpn)
{
	tx->link->flush(tx);
	rxe_tx_forget_route(tx);
	tx->path = *path;
	tx->source_port = rdma_get_udp_sport(path->flow_label, tx->owner->num, remote_qpn);
	rxe_tx_choose_link(tx);
}

/**
 * rxe_rx_origin() - rebuild the IP header of a received datagram
 * @rx: the delivery that contains it
 * @pkt: the datagram
 * @origin: gets the header that @pkt had, or would have had as a packet of its own on a wire
 */
void rxe_rx_origin(const struct rxe_rx *rx, const struct rxe_packet *pkt,
		   struct rxe_origin *origin)
{
	u32 udp_len = sizeof(struct udphdr) + rxe_packet_wire_len(pkt);
	union rxe_net_headers headers;

	*origin = (struct rxe_origin){ .vlan = rx->vlan, .ipv4 = rxe_path_is_ipv4(&rx->path) };
	rxe_path_ip_header(&rx->path, rx->path.traffic_class, &headers);
	if (origin->ipv4) {
		struct iphdr *ip = &origin->header.roce4grh;

		*ip = headers.v4.ip;
		ip->tot_len = htons(sizeof(*ip) + udp_len);
		ip->id = htons(rx->ip_id);
		if (rx->may_fragment)
			ip->frag_off = 0;
		ip_send_check(ip);
	} else {
		headers.v6.ip.payload_len = htons(udp_len);
		memcpy(&origin->header.ibgrh, &headers.v6.ip, sizeof(headers.v6.ip));
	}
}
