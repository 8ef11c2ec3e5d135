/* SPDX-License-Identifier: GPL-2.0-only */
/* The memory of out-of-order queues. */
#ifndef RXE_TRANSPORT_HELD_H
#define RXE_TRANSPORT_HELD_H

#include "link/link.h"
#include "transport/rc/ooo.h"

/* The halves that hold packets share this equally. It is a whole window at an MTU of 1024. */
#define RXE_HELD_SHARES		SZ_8M
/* Per device. A half keeps what it has when its share shrinks. */
#define RXE_MAX_HELD_BYTES	(SZ_32M + SZ_8M)

struct rxe_held_packet {
	struct rxe_ooo_entry entry;
	struct rxe_origin origin;	/* of a datagram */
	u8 payload[];
};

struct rxe_held {
	struct rxe_ooo_queue queue;
	const struct rxe_origin *origin;	/* of the datagram being added, or NULL */
	u32 bytes;
};

void rxe_held_init(struct rxe_held *held);

#endif /* RXE_TRANSPORT_HELD_H */
