/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies of packets that cannot be used yet: beyond a gap, or behind a page fault. */
#ifndef RXE_TRANSPORT_HELD_H
#define RXE_TRANSPORT_HELD_H

#include "net/receive.h"

#define RXE_MAX_HELD_PACKETS	512	/* per half of a QP */
#define RXE_MAX_HELD_BYTES	SZ_32M	/* per device */
#define RXE_HELD_SHARES		SZ_8M	/* a half gets this, over the number that hold any */
#define RXE_HELD_LIFE_MS	4000	/* without one being used */

struct rxe_held_packet {
	struct list_head node;
	u32 order;
	struct rxe_packet pkt;
	struct rxe_origin origin;
	u8 payload[];
};

struct rxe_held {
	struct list_head packets;	/* by rising order */
	u32 count;
	u32 bytes;
	ktime_t expires_at;
};

struct rxe_held_packet *rxe_held_add(struct rxe_held *held, struct rxe_dev *dev,
				     const struct rxe_packet *pkt, u32 order);
void rxe_held_remove(struct rxe_held *held, struct rxe_dev *dev, struct rxe_held_packet *packet);
void rxe_held_clear(struct rxe_held *held, struct rxe_dev *dev);

static inline struct rxe_held_packet *rxe_held_first(const struct rxe_held *held)
{
	return held->count ? list_first_entry(&held->packets, struct rxe_held_packet, node) : NULL;
}

#endif /* RXE_TRANSPORT_HELD_H */
