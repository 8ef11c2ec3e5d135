/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Hosts, and one bottleneck in each direction between all requesters and all responders:
 *
 *   host -- its card -- queue -- link -- faults -- the receiver's delay -- host
 */
#ifndef SIM_NETWORK_H
#define SIM_NETWORK_H

#include "clock.h"
#include "wire/packet.h"

#define MTU_SHIFT	10
#define MTU		(1 << MTU_SHIFT)
/* Ethernet's framing, IPv4, UDP, the BTH and the ICRC. */
#define OVERHEAD	82

/* Chances are in parts per million. All but the queue's limit end at @heal_at. */
struct network {
	u32 mbit;
	u32 card_mbit;		/* 0 for cards that take no time */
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
	bool carries_data;	/* otherwise every payload is zeros, which is faster */
};

struct network_counts {
	u64 packets;		/* with a payload */
	u64 overflows;		/* of those, at the queue */
	u64 faults;		/* any packet that was dropped, moved or doubled */
};

extern struct network network;
extern struct network_counts network_counts;

/* Packets that keep their order. Only the first of them needs an event. */
struct lane {
	struct packet *first, *last;
};

struct host;
struct message;

struct host_ops {
	/* Takes everything that host_receive() has. */
	void (*receive)(struct host *host);
	/* Does what is due, and returns when more will be. It also runs after receive(). */
	u64 (*run)(struct host *host);
	void (*free)(struct host *host);
	/* Optional, for a responder. */
	void (*post_receive)(struct host *host, const struct message *message);
	/* Optional, for a requester: how many bytes it knows to have been delivered. */
	u64 (*delivered)(struct host *host);
};

struct host {
	const struct host_ops *ops;
	struct host *peer;
	u32 flow;
	bool responds;
	u64 delay;		/* from the bottleneck to this host */
	u64 poll_delay;		/* during which arrivals gather, as they do for GRO */
	struct period paused;

	struct lane card, wire, arrivals;
	bool polling;
	u64 timer_at;
	u64 card_free_at;
	u64 next_cnp_at;
};

void network_reset(void);
u64 packet_time(void);
void host_init(struct host *host, const struct host_ops *ops);
void host_wake_at(struct host *host, u64 when);
/* Copies @pkt, which is a single packet, with its payload. */
void host_send(struct host *host, const struct rxe_packet *pkt);
void host_send_cnp(struct host *host);
/* Gives the next range that has arrived, if there is one. It lasts until the next call. */
bool host_receive(struct host *host, struct rxe_packet *pkt, bool *marked);

#endif
