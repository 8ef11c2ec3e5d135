/* SPDX-License-Identifier: GPL-2.0-only */
/* The state of the local link, which carries a device's traffic to itself. */
#ifndef RXE_LINK_LOCAL_H
#define RXE_LINK_LOCAL_H

struct rxe_address;

/**
 * struct rxe_local - the local link's state for one sender
 * @queue: packets that wait for delivery; NULL until first needed
 * @target: the destination GID. It is valid until the device's link_generation changes.
 */
struct rxe_local {
	struct rxe_local_queue *queue;
	const struct rxe_address *target;
};

void rxe_local_close(struct rxe_local *local);

#endif /* RXE_LINK_LOCAL_H */
