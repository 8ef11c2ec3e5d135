/* SPDX-License-Identifier: GPL-2.0-only */
/* What debug/ keeps in a QP. Each part is under the lock of the half that has it. */
#ifndef RXE_DEBUG_STATE_H
#define RXE_DEBUG_STATE_H

#include <linux/sched.h>

#include "reason.h"

/* Set when the QP is created. */
struct rxe_owner {
	struct pid *pid;		/* NULL for a kernel consumer */
	char comm[TASK_COMM_LEN];
};

/* The requests that a half has completed, or executed. */
struct rxe_traffic {
	u64 messages;
	u64 bytes;
};

static inline void rxe_traffic_add(struct rxe_traffic *traffic, u32 bytes)
{
	traffic->messages++;
	traffic->bytes += bytes;
}

struct rxe_sender_watch {
	u32 signaled_at;		/* messages at the last completion, in 32 bits */
	u32 last_qpn;			/* of a datagram */
	u32 depth:31;			/* that the program asked for */
	u32 logged:1;
	u32 position;			/* where the half has stood since @since */
	u64 since;
};

/* The packets that were refused since the last message, for the half's reason. */
struct rxe_refusals {
	u64 messages;
	u64 since;
	u64 worded_at;
	u32 count;
	bool logged;
};

struct rxe_half_faults {
	struct list_head held;		/* packets, by the time that they are due */
	u32 num_held;
	u32 num_in_order;		/* those that no later packet may pass */
	u64 in_order_until;
	/* First transmissions are counted apart, so that timing does not shift a seed's choice. */
	u32 sent[2];
	u32 received;
	u32 last_psn;
};

/* A half gets these when something first goes wrong, so that idle QPs stay small. */
struct rxe_notes {
	struct rxe_reason reason;	/* for the last thing that did */
	struct rxe_half_faults faults;
	/* Of a send half. */
	u64 retransmitted;
	u64 rnr_naks;
	u32 stale_psn;			/* in the last response to nothing outstanding */
	bool has_stale_psn;
	/* Of a receive half. */
	struct rxe_refusals refusals;
};

extern const struct rxe_notes rxe_no_notes;

struct rxe_notes *rxe_notes_get(struct rxe_notes **notes);

struct rxe_strict {
	unsigned long mistakes;		/* a bit for each enum rxe_mistake that has been logged */
	/* Of the send half. */
	struct list_head staged;	/* WQEs that are posted, and not due to be read */
	struct list_head late;		/* WQEs that are done, and not due to be completed */
	u32 num_staged;
	/* Of the receive half. */
	u64 respond_at;			/* 0 if nothing is held back */
};

#endif /* RXE_DEBUG_STATE_H */
