/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Hosts, and one bottleneck in each direction between all requesters and all responders:
 *
 *   host -- its card -- queue -- link -- faults -- delay -- host
 */
#ifndef SIM_NETWORK_H
#define SIM_NETWORK_H

#include "clock.h"
#include "wire/packet.h"

#define MTU_SHIFT	10
#define MTU		(1 << MTU_SHIFT)
/* Ethernet's framing, IPv4, UDP, the BTH and the ICRC. */
#define OVERHEAD	82

struct period {
	u64 from, until;
};

static inline bool within(struct period period)
{
	return now >= period.from && now < period.until;
}

/* Chances are in parts per million. All but the queue's limit end at @heal_at. */
struct network {
	u32 mbit;
	u32 card_mbit;
	u64 delay;		/* each way */
	u32 queue;		/* in packets of a whole MTU */
	u32 mark_above;		/* the queue at which ECN marks, or 0 */
	u32 loss;
	u32 burst;		/* that a burst of loss begins, of up to @burst_len packet times */
	u32 burst_len;
	u32 early;		/* that a packet skips the delay */
	u32 late;		/* that it takes up to @late_by longer */
	u64 late_by;
	u32 duplicate;
	struct period outage[2];	/* of each direction */
	u64 heal_at;
};

struct network_counts {
	u64 packets;		/* with a payload */
	u64 overflows;		/* of those, at the queue */
	u64 faults;		/* any packet that was dropped, moved or doubled */
};

extern struct network network;
extern struct network_counts network_counts;

struct packet {
	struct list_head node;
	struct rxe_packet pkt;
	u64 data;		/* stands for the payload */
	bool marked;
	bool cnp;
	struct host *to;
};

struct host;

struct host_ops {
	/* @pkt is a range, whose payloads begin with their packets' data. */
	void (*receive)(struct host *host, struct rxe_packet *pkt, bool marked);
	void (*notified)(struct host *host);
	/* Ends a run of packets, and handles deadlines. Returns the next. */
	u64 (*run)(struct host *host);
	void (*free)(struct host *host);
};

struct host {
	const struct host_ops *ops;
	struct host *peer;
	u32 flow;
	bool responds;
	u64 poll_delay;		/* during which arrivals gather, as they do for GRO */
	struct period paused;

	struct list_head arrivals;
	bool polling;
	u64 timer_at;
	u64 card_free_at;
	u64 next_cnp_at;
};

void network_reset(void);
u64 packet_time(void);
void host_init(struct host *host, const struct host_ops *ops);
void host_wake_at(struct host *host, u64 when);
void host_send(struct host *host, const struct rxe_packet *pkt, u64 data);
void host_send_cnp(struct host *host);

#endif
