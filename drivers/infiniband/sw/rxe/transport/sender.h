/* SPDX-License-Identifier: GPL-2.0-only */
/* The send half of a QP, which its requester and its completer share. */
#ifndef RXE_TRANSPORT_SENDER_H
#define RXE_TRANSPORT_SENDER_H

#include "queue/ring.h"
#include "transport/congestion.h"
#include "transport/half.h"
#include "transport/recovery.h"
#include "transport/wqe.h"

struct rxe_sender {
	struct rxe_half half;		/* its lock covers the rest */
	struct rxe_ring ring;
	spinlock_t post_lock;		/* a kernel consumer's end of @ring, from any context */

	struct list_head wqes;		/* copied from @ring and not completed, oldest first */
	u32 num_wqes;
	struct rxe_wqe *unsent;		/* the newest, until all of it has been sent once */
	int cpu;			/* that last transmitted */
	bool backlogged;		/* the work item is to go on where the budget ended */

	/* unacked <= executed <= next_psn */
	u32 unacked;
	u32 executed;			/* ahead of @unacked only when a response is missing */
	u32 next_psn;
	bool nak_stands;		/* the peer says that it lacks @executed */
	u32 since_ack_req;		/* packets since one asked for an answer */
	u8 messages;			/* counted only until the QP has warmed up */
	bool acks_everything;		/* leaving AckReq off a message has cost time */

	/* Where each outstanding read or atomic request ends. A READ may be several. */
	u16 request_ends[RXE_MAX_RD_ATOMIC];	/* the low bits: all lie within the window */
	u8 oldest_request;
	u8 num_requests;

	struct rxe_recovery recovery;
	struct rxe_congestion congestion;

	/* The one slot that flushing completes with another status than WR_FLUSH_ERR. */
	u32 failed_slot;
	enum ib_wc_status failed_status;
	bool draining;
};

static inline struct rxe_wqe *rxe_sender_oldest(const struct rxe_sender *sender)
{
	return sender->num_wqes ? list_first_entry(&sender->wqes, struct rxe_wqe, node) : NULL;
}

/* The end of the @nth oldest outstanding request. */
static inline u32 rxe_sender_nth_request_end(const struct rxe_sender *sender, u32 nth)
{
	u16 end = sender->request_ends[(sender->oldest_request + nth) % RXE_MAX_RD_ATOMIC];

	return sender->unacked + (u16)(end - sender->unacked);
}

/* sender.c */
void rxe_sender_init(struct rxe_sender *sender, const struct rxe_accessor *who);
void rxe_sender_reset(struct rxe_sender *sender);
void rxe_sender_set_psn(struct rxe_sender *sender, u32 psn);
void rxe_sender_run(struct rxe_sender *sender);
int rxe_sender_doorbell(struct rxe_sender *sender);
void rxe_sender_fail(struct rxe_sender *sender, u32 slot, enum ib_wc_status status);
bool rxe_sender_retire(struct rxe_sender *sender);
void rxe_sender_revoke(struct rxe_sender *sender, u32 key);

/* requester.c */
void rxe_requester_run(struct rxe_sender *sender);
u32 rxe_sender_request_end(const struct rxe_sender *sender, u32 psn);

/* completer.c */
void rxe_completer_receive(struct rxe_sender *sender, const struct rxe_packet *pkt);
u32 rxe_completer_stream(struct rxe_sender *sender, struct rxe_rx *rx,
			 const struct rxe_packet *middle);
void rxe_completer_use_held(struct rxe_sender *sender);
void rxe_completer_finish(struct rxe_sender *sender);

#endif /* RXE_TRANSPORT_SENDER_H */
