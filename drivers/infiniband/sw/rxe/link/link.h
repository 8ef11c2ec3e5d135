/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The interface between the transport and the links, which carry its packets.
 *
 * Each half of a QP has a struct rxe_tx, through which it sends parts of messages along one path. A
 * link delivers the packets, as ranges, to the receive callback of a device:
 *
 *    udp      RoCEv2, through the IP stack
 *    local    a device's traffic to itself, which never enters IP
 *    impair   wraps either of them, to inject faults
 *
 * The half's lock protects its struct rxe_tx, and bottom halves stay disabled from a send to the
 * next flush. A link knows nothing of QPs or of the RC protocol.
 */
#ifndef RXE_LINK_LINK_H
#define RXE_LINK_LINK_H

#include "hooks.h"
#include "link/address.h"
#include "link/local.h"
#include "link/part.h"
#include "link/udp/udp.h"

/**
 * struct rxe_tx - the sending end of a link
 * @owner: the QP that sends
 * @resume: work that the link queues when it has room again, after it returned -ENOBUFS
 * @path: the addresses that packets are sent from and to
 * @source_port: their UDP source port
 * @error: the errno with which this host dropped the last packet, or 0
 * @memalloc: the QP is a kernel consumer's, so reclaim may be waiting for its packets. They may
 *	use the memory reserves, as those of a SOCK_MEMALLOC socket may.
 * @generation: the device's link_generation when @link was chosen
 * @link: the udp link or the local link
 * @impair: the state of the impair link; NULL until a packet fault has applied to the QP
 * @local: the state of the local link
 * @udp: the state of the udp link
 */
struct rxe_tx {
	const struct rxe_id *owner;
	struct work_struct *resume;
	struct rxe_path path;
	u16 source_port;
	s16 error;
	bool memalloc;
	int generation;
	const struct rxe_link_ops *link;
	struct rxe_impair *impair;
	struct rxe_local local;
	struct rxe_udp udp;
};

/**
 * struct rxe_rx - what the packets of one delivery have in common
 * @dev: the device that receives them
 * @path: the fields of their IP headers. Its netdev is NULL unless they arrived on the netdev of
 *	the destination GID.
 * @next: fetches the next range, and returns false at the end. NULL if there is only one range.
 * @vlan: for a datagram, the VLAN ID of the destination GID, or RXE_NO_VLAN
 * @ip_id: the IPv4 ID of the current range's first packet
 * @may_fragment: IPv4's DF bit is clear
 * @multicast: the destination is a multicast group
 * @direct: the local link delivers them while the sender still holds the lock of its half
 */
struct rxe_rx {
	struct rxe_dev *dev;
	struct rxe_path path;
	bool (*next)(struct rxe_rx *rx, struct rxe_packet *pkt);
	u16 vlan;
	u16 ip_id;
	bool may_fragment;
	bool multicast;
	bool direct;
};

/**
 * struct rxe_link_status - what this host knows about a path
 * @obstacle: the errno that keeps packets from being sent, or 0
 * @mtu: the longest IP packet that can be sent, or 0 if there is no limit
 * @netdev: the name of the netdev that sets @mtu
 */
struct rxe_link_status {
	int obstacle;
	u32 mtu;
	char netdev[IFNAMSIZ];
};

/**
 * struct rxe_link_ops - the operations of a link
 * @send: Sends packets of a part, and adds them to the part's @sent. Returns 0 once the part's
 *	limit is reached, -ENOBUFS if this host has no room now, -ENETUNREACH if the remaining
 *	packets count as lost, or the error of the source cursor. The link does not use the
 *	payloads after it returns.
 * @flush: Sends the packets that @send has gathered. Returns the time at which it must be called
 *	again, or RXE_NEVER.
 * @query: Fills in a status, which the caller has zeroed.
 * @reset: Sends all packets that are held back, and forgets the route and other state of the path.
 */
struct rxe_link_ops {
	int (*send)(struct rxe_tx *tx, struct rxe_part *part);
	u64 (*flush)(struct rxe_tx *tx);
	void (*query)(struct rxe_tx *tx, struct rxe_link_status *status);
	void (*reset)(struct rxe_tx *tx);
};

extern const struct rxe_link_ops rxe_udp_link;
extern const struct rxe_link_ops rxe_local_link;
extern const struct rxe_link_ops rxe_impair_link;

/**
 * struct rxe_origin - the source of a datagram, as a UD receive reports it
 * @header: the IP header, which fills the first 40 bytes of the receive buffer
 * @vlan: the VLAN ID of the destination GID, or RXE_NO_VLAN
 * @ipv4: @header is an IPv4 header
 */
struct rxe_origin {
	union rdma_network_hdr header;
	u16 vlan;
	bool ipv4;
};

/* link.c */
int rxe_links_open(struct rxe_dev *dev, const struct net_device *ndev);
void rxe_links_close(struct rxe_dev *dev);
struct rxe_address *rxe_links_add_gid(const struct ib_gid_attr *attr);
void rxe_links_follow_vrf(const struct net_device *ndev);
void rxe_links_hide_gid(struct rxe_address *address);
void rxe_links_free_gid(struct rxe_address *address);
void rxe_tx_init(struct rxe_tx *tx, const struct rxe_id *owner, struct work_struct *resume);
void rxe_tx_aim(struct rxe_tx *tx, const struct rxe_path *path, u32 remote_qpn);
void rxe_tx_choose_link(struct rxe_tx *tx);
void rxe_rx_origin(const struct rxe_rx *rx, const struct rxe_packet *pkt,
		   struct rxe_origin *origin);

/* impair.c. Call these only if rxe_faults_on(). */
bool rxe_impair_attach(struct rxe_tx *tx);
bool rxe_impair_drops_incoming(struct rxe_tx *tx, const struct rxe_packet *pkt);

static inline bool rxe_rx_is_marked(const struct rxe_rx *rx)
{
	return INET_ECN_is_ce(rx->path.traffic_class);
}

/* Makes every QP choose its link again, after a change of a GID or of a sysfs switch. */
static inline void rxe_links_changed(struct rxe_dev *dev)
{
	/* Publish the change before the count. Pairs with rxe_tx_choose_link(). */
	atomic_inc_return_release(&dev->link_generation);
}

/* Returns the udp or the local link, whichever the path of @tx needs now. */
static inline const struct rxe_link_ops *rxe_tx_lower_link(struct rxe_tx *tx)
{
	if (unlikely(tx->generation != atomic_read(&tx->owner->dev->link_generation)))
		rxe_tx_choose_link(tx);
	return tx->link;
}

/* Returns the link to send through: the impair link if it is attached, else the lower link. */
static inline const struct rxe_link_ops *rxe_tx_link(struct rxe_tx *tx)
{
	if (IS_ENABLED(CONFIG_RDMA_RXE_DIAG) && unlikely(tx->impair))
		return &rxe_impair_link;
	return rxe_tx_lower_link(tx);
}

static inline int rxe_tx_send(struct rxe_tx *tx, struct rxe_part *part)
{
	if (rxe_faults_on())
		rxe_impair_attach(tx);
	return rxe_tx_link(tx)->send(tx, part);
}

static inline u64 rxe_tx_flush(struct rxe_tx *tx)
{
	return rxe_tx_link(tx)->flush(tx);
}

static inline void rxe_tx_query(struct rxe_tx *tx, struct rxe_link_status *status)
{
	*status = (struct rxe_link_status){};
	rxe_tx_link(tx)->query(tx, status);
}

/* After this, the link does not queue @tx->resume until it is given another packet. */
static inline void rxe_tx_reset(struct rxe_tx *tx)
{
	rxe_tx_link(tx)->reset(tx);
	WRITE_ONCE(tx->error, 0);
}

/* Sleeps until the last packet has been delivered. @tx must be reset, and get no more packets. */
static inline void rxe_tx_drain(struct rxe_tx *tx)
{
	rxe_local_close(&tx->local);
}

/* Frees the memory of @tx. No other context may still be able to reach it. */
static inline void rxe_tx_free(struct rxe_tx *tx)
{
	kfree(tx->impair);
}

/* Call this when a GID is removed: the cached route must not outlive its netdev or namespace. */
static inline void rxe_tx_forget_route(struct rxe_tx *tx)
{
	rxe_route_forget(&tx->udp.route);
}

/*
 * These two report whether packets that were sent with RXE_TX_RELIABLE have arrived. The udp link
 * uses that to detect a path that drops batches.
 */
static inline void rxe_tx_delivered(struct rxe_tx *tx, u32 packets)
{
	rxe_guard_delivered(&tx->udp.guard, packets);
}

static inline void rxe_tx_lost(struct rxe_tx *tx, u32 psn)
{
	rxe_guard_lost(&tx->udp.guard, tx->owner, psn);
}

/* Returns the CPU to send from, so that new packets cannot overtake those @in_flight. */
static inline int rxe_tx_cpu(const struct rxe_tx *tx, bool in_flight)
{
	return rxe_udp_would_overtake(&tx->udp, in_flight) ? tx->udp.cpu : smp_processor_id();
}

#endif /* RXE_LINK_LINK_H */
