/* SPDX-License-Identifier: GPL-2.0-only */
/* Allocates and limits the packet copies that out-of-order queues hold. */
#ifndef RXE_TRANSPORT_HELD_H
#define RXE_TRANSPORT_HELD_H

#include "link/link.h"
#include "transport/rc/ooo.h"

/*
 * This much memory is divided equally among the halves that hold packets. It is enough for one full
 * window at an MTU of 1024.
 */
#define RXE_HELD_SHARES		SZ_8M
/* Hard limit per device. It is higher, because a half keeps its packets when its share shrinks. */
#define RXE_MAX_HELD_BYTES	(SZ_32M + SZ_8M)

struct rxe_held_packet {
	struct rxe_ooo_entry entry;
	struct rxe_origin origin;	/* UD only: the sender's address */
	u8 payload[];
};

/**
 * struct rxe_held - the out-of-order queue of one half of a QP
 * @queue: the held packets
 * @origin: sender of the datagram that is being added, or NULL
 * @bytes: memory that the packets use
 *
 * The half's lock protects it.
 */
struct rxe_held {
	struct rxe_ooo_queue queue;
	const struct rxe_origin *origin;
	u32 bytes;
};

void rxe_held_init(struct rxe_held *held);

#endif /* RXE_TRANSPORT_HELD_H */
