/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The far end of a veth pair, driven through a packet socket. It has no IP
 * stack: its address is the device's plus one, with a static neighbour entry.
 * Batches cross it whole in both directions, unless -B turns them into single packets.
 */
#ifndef CONFORMANCE_LINK_H
#define CONFORMANCE_LINK_H

#include <infiniband/verbs.h>

#include "packet.h"
#include "runner.h"

#define MAX_DATAGRAM	65000

/* What surrounds the packets that are sent next. */
struct envelope {
	union ibv_gid source, destination;
	u8 traffic_class;
	u16 source_port;
	bool constant_id;	/* the packets of a batch were summed with one IPv4 ID */
	bool bad_icrc;		/* of the last packet */
};

extern struct envelope envelope;

static inline void need_batches(void)
{
	if (options.no_batches)
		skip("the kernel's packet socket carries no batches");
}

void link_open(const union ibv_gid *device_gid);
/* Appends the ICRCs to packets of @each bytes, of which the last may be shorter. */
void link_send(const u8 *bytes, size_t len, size_t each);
/* Checks the IP and UDP headers and the ICRC. The payload lasts until the next call. */
bool link_receive(struct packet *packet, int timeout_ms);
u16 internet_sum(const void *bytes, size_t len, u32 sum);

#endif
