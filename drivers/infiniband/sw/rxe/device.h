/* SPDX-License-Identifier: GPL-2.0-only */
/* The device, which every layer shares, and its limits. */
#ifndef RXE_DEVICE_H
#define RXE_DEVICE_H

#include <linux/sizes.h>
#include <rdma/ib_verbs.h>
#include <rxe_suite_compat.h>

#include "counters.h"
#include "memory/charge.h"
#include "pool.h"

#define RXE_PORT		1
#define RXE_GSI_QPN		1
#define RXE_FIRST_QPN		16

#define RXE_MAX_OBJECTS		SZ_1M	/* of each kind */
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
#define RXE_RETIRED_KEYS	64	/* that are remembered */

/* Those that can be set in sysfs, up to the constants above. */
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

struct rxe_dev {
	struct ib_device ibdev;
	struct rxe_counters __percpu *counters;

	/*
	 * Every link delivers here, with bottom halves off. @pkt is the first range of @rx. Only
	 * a direct delivery can be refused, which returns false.
	 */
	bool (*receive)(struct rxe_rx *rx, struct rxe_packet *pkt);
	atomic_t link_generation;	/* rises when a path may need another link */
	struct net *net;		/* of its netdev */
	struct rxe_socket *ipv4_socket;
	struct rxe_socket *ipv6_socket;

	struct rxe_pool contexts;
	struct rxe_pool pds;
	struct rxe_pool ahs;		/* of struct rxe_address_handle */
	struct rxe_pool cqs;
	struct rxe_pool srqs;
	struct rxe_pool qps;		/* of struct rxe_qp */
	struct rxe_pool keys;		/* of struct rxe_region */

	atomic_t kernel_qps_created;
	atomic_t held_bytes;		/* in packets that wait their turn */
	atomic_t holders;		/* halves of QPs that have some */
	atomic_t forced_down;		/* injected faults that keep the port down */
	u32 active_mtu;			/* in bytes */
	enum ib_port_state port_state;	/* as last announced; under the RTNL */
	u64 qkey_violations_base;	/* the counter when it was last reset */
	__be64 sys_image_guid;
	u32 limits[RXE_NUM_LIMITS];
	struct device *bus_dev;		/* the parent of its netdev, if that has one */

	/* These help to explain failures, and are written without a lock. */
	unsigned long bad_icrc_at;	/* the jiffies of the last wrong ICRC, or 0 */
	atomic_t keys_retired;
	u32 retired_keys[RXE_RETIRED_KEYS];

	/* Switches in sysfs. */
	bool batching;
	bool batch_offload;
	bool ecn;
	bool shortcuts;
	bool strict;
};

/* Every device, by the core's index. Lookups run under RCU. */
extern struct xarray rxe_devices;

/* Runs what cannot be done by whoever brought the work. It is bound to CPUs. */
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

/* @bytes are those from the BTH to the ICRC. */
static inline void rxe_count_sent(struct rxe_dev *dev, u32 packets, u32 bytes)
{
	rxe_count(dev, RXE_SENT_PKTS, packets);
	rxe_count(dev, RXE_SENT_BYTES, bytes);
}

#endif /* RXE_DEVICE_H */
