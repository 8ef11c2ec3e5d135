/* SPDX-License-Identifier: GPL-2.0-only */
/* The ways in which a work request on a healthy RC connection can fail. */
#ifndef CONFORMANCE_MISTAKE_H
#define CONFORMANCE_MISTAKE_H

#include "ring.h"

/* @a makes the request. Its buffer holds pattern(0). */
struct scene {
	struct endpoint a, b;
	struct rxe_send_wqe *wqe;
	struct rxe_recv_wqe *receive;
};

struct mistake {
	const char *name;
	u32 opcode;
	void (*spoil)(struct scene *scene);
	enum ibv_wc_status status;
	/* The responder learns of it by one of these, or not at all. */
	enum ibv_wc_status receive_status;
	u64 events;
	u32 may_land;		/* bytes that arrive before the fault shows */
};

extern const struct mistake mistakes[];
extern const size_t mistake_count;

void scene_open(struct scene *scene);
/* Posts the spoilt request, unsignalled, and a receive for it. */
void scene_post(struct scene *scene, const struct mistake *mistake);

#endif
