/* SPDX-License-Identifier: GPL-2.0-only */
/* The device structure and its limits. Every layer of the driver includes this header. */
#ifndef RXE_DEVICE_H
#define RXE_DEVICE_H

#include <linux/sizes.h>
#include <rdma/ib_verbs.h>

#include "counters.h"
#include "memory/charge.h"
#include "pool.h"

#define RXE_PORT		1
#define RXE_GSI_QPN		1
#define RXE_FIRST_QPN		16

#define RXE_MAX_OBJECTS		SZ_1M	/* per object type */
#define RXE_MAX_KEYS		SZ_2M	/* MRs and MWs together */
#define RXE_MAX_WR		SZ_1M
#define RXE_MAX_CQE		(SZ_4M - 1)
#define RXE_MAX_SGE		32
#define RXE_MAX_INLINE		512
#define RXE_MAX_RD_ATOMIC	128
#define RXE_MAX_FAST_REG_PAGES	512
#define RXE_PAGE_SIZES		GENMASK(31, 12)
#define RXE_MAX_MCAST_GROUPS	8192	/* per QP */
#define RXE_MAX_MCAST_QPS	64	/* per group */
#define RXE_RETIRED_KEYS	64	/* deregistered keys kept for error messages */

/* Limits that can be lowered in sysfs. The RXE_MAX_* constants are their upper bounds. */
enum rxe_limit {
	RXE_LIMIT_SGE,
	RXE_LIMIT_INLINE,
	RXE_LIMIT_RD_ATOMIC,
	RXE_LIMIT_QP_WR,
	RXE_LIMIT_SRQ_WR,
	RXE_LIMIT_CQE,
	RXE_NUM_LIMITS
};

struct rxe_rx;
struct rxe_socket;

/**
 * struct rxe_dev - a soft RoCE device
 * @ibdev: the RDMA core's device
 * @counters: per-CPU counters
 * @receive: Called by every link for received packets, with bottom halves disabled. Its packet
 *	argument is the first range of the delivery. It returns false to refuse a direct delivery,
 *	and true otherwise.
 * @link_generation: incremented when a change may require a path to use a different link
 * @net: network namespace of the netdev
 * @ipv4_socket: wildcard IPv4 socket, bound to the netdev
 * @ipv6_socket: wildcard IPv6 socket, bound to the netdev
 * @contexts: numbers of user contexts
 * @pds: numbers of PDs
 * @ahs: maps AH numbers to &struct rxe_address_handle
 * @cqs: numbers of CQs
 * @srqs: numbers of SRQs
 * @qps: maps QPNs to &struct rxe_qp
 * @keys: maps key indices to &struct rxe_region
 * @kernel_qps_created: number of QPs that kernel consumers have created so far
 * @held_bytes: memory used by all out-of-order queues
 * @holders: number of QP halves whose out-of-order queue is not empty
 * @forced_down: number of injected faults that keep the port down
 * @active_mtu: active MTU of the port, in bytes
 * @port_state: port state last reported to the core; written under the RTNL
 * @qkey_violations_base: value of the bad Q_Key counter when modify_port last reset it
 * @sys_image_guid: system image GUID
 * @limits: current value of each &enum rxe_limit
 * @bus_dev: parent device of the netdev, such as a PCI function, or NULL
 * @bad_icrc_at: jiffies when a bad ICRC was last received, or 0; written without a lock
 * @keys_retired: number of keys deregistered so far
 * @retired_keys: ring of recently deregistered keys, for error messages; written without a lock
 * @batching: sysfs switch: send packets in GSO batches
 * @batch_offload: sysfs switch: let the NIC segment IPv4 batches
 * @ecn: sysfs switch: mark RC data as ECN-capable
 * @shortcuts: sysfs switch: bypass IP and the ICRC check for traffic within this host
 * @strict: sysfs switch: create new QPs in strict mode (see transport/strict.c)
 */
struct rxe_dev {
	struct ib_device ibdev;
	struct rxe_counters __percpu *counters;

	bool (*receive)(struct rxe_rx *rx, struct rxe_packet *pkt);
	atomic_t link_generation;
	struct net *net;
	struct rxe_socket *ipv4_socket;
	struct rxe_socket *ipv6_socket;

	struct rxe_pool contexts;
	struct rxe_pool pds;
	struct rxe_pool ahs;
	struct rxe_pool cqs;
	struct rxe_pool srqs;
	struct rxe_pool qps;
	struct rxe_pool keys;

	atomic_t kernel_qps_created;
	atomic_t held_bytes;
	atomic_t holders;
	atomic_t forced_down;
	u32 active_mtu;
	enum ib_port_state port_state;
	u64 qkey_violations_base;
	__be64 sys_image_guid;
	u32 limits[RXE_NUM_LIMITS];
	struct device *bus_dev;

	unsigned long bad_icrc_at;
	atomic_t keys_retired;
	u32 retired_keys[RXE_RETIRED_KEYS];

	bool batching;
	bool batch_offload;
	bool ecn;
	bool shortcuts;
	bool strict;
};

/* All rxe devices, keyed by the core's device index. Lookups run under RCU. */
extern struct xarray rxe_devices;

/* Per-CPU workqueue for QP work that cannot be done in the caller's context. */
extern struct workqueue_struct *rxe_wq;

extern const struct rdma_stat_desc rxe_counter_descs[];

static inline struct rxe_dev *to_rxe_dev(struct ib_device *ibdev)
{
	return container_of(ibdev, struct rxe_dev, ibdev);
}

static inline void rxe_count(struct rxe_dev *dev, enum rxe_counter counter, u64 amount)
{
	this_cpu_add(dev->counters->value[counter], amount);
}

/* Counts sent packets. @bytes covers the BTH through the ICRC. */
static inline void rxe_count_sent(struct rxe_dev *dev, u32 packets, u32 bytes)
{
	rxe_count(dev, RXE_SENT_PKTS, packets);
	rxe_count(dev, RXE_SENT_BYTES, bytes);
}

#endif /* RXE_DEVICE_H */
