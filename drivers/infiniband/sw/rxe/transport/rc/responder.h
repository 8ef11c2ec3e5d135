/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RC responder: which request is executed when, and what answers it.
 *
 * Its owner calls rxe_responder_receive() for each range of packets, then
 * rxe_responder_run(), and that again at the deadline which it returns. The
 * responder acts through its ops. Its fields are its own.
 */
#ifndef RXE_RC_RESPONDER_H
#define RXE_RC_RESPONDER_H

#include <linux/time64.h>

#include "counters.h"
#include "transport/rc/ooo.h"

/* A message that asks for no ACK gets one after this long. */
#define RXE_ACK_DELAY_NS	NSEC_PER_MSEC

/* What became of a request packet, or of a response to one. */
enum rxe_verdict {
	RXE_DONE,
	RXE_STALLED,		/* for now; the owner will run the responder again */
	RXE_NOT_READY,		/* no receive is posted, or a response waits for its page */
	/* These end an RC connection. */
	RXE_INVALID_REQUEST,
	RXE_NO_RESOURCE,
	RXE_TOO_LONG,
	RXE_ACCESS_DENIED,
	RXE_BAD_RECEIVE_KEY,
	RXE_BAD_RECEIVE_WQE,
};

/* A responder resource: an accepted read, atomic or flush, kept for answering it again. */
struct rxe_resource {
	u64 addr;		/* for an atomic, the old value */
	u32 rkey;
	u32 length;		/* of a READ, else 0 */
	u32 first_psn;
	u32 replay_psn;		/* these two bound what a duplicate is still owed */
	u32 replay_end;
	u32 msn:24;
	u32 atomic:1;
	u32 replay_begun:1;
};

/* Consecutive responses to one request. The last of them is a Last or an Only. */
struct rxe_responses {
	const struct rxe_resource *resource;
	u32 psn;
	u32 count;
	bool first;		/* they begin with a First or an Only */
	bool replay;
};

struct rxe_responder;

struct rxe_responder_ops {
	/* Skips the packets of @pkt that it executes. An atomic's old value goes to @original. */
	enum rxe_verdict (*execute)(struct rxe_responder *resp, struct rxe_packet *pkt,
				    u64 *original);
	/* Takes those that it sends off @responses->count. */
	enum rxe_verdict (*respond)(struct rxe_responder *resp, struct rxe_responses *responses);
	/* Returns false if it is stalled. */
	bool (*acknowledge)(struct rxe_responder *resp, u8 syndrome, u32 psn, u32 msn);
	/* The requester has shown that it has @count more responses. */
	void (*delivered)(struct rxe_responder *resp, u32 count);
	void (*fail)(struct rxe_responder *resp, enum rxe_verdict verdict);
	void (*count)(struct rxe_responder *resp, enum rxe_counter counter, u32 psn, u32 packets);
};

enum rxe_responder_state {
	RXE_RESPONDER_OPEN,
	RXE_RESPONDER_DISORDER,		/* there is a gap, which gets its NAK at @nak_at */
	RXE_RESPONDER_NAK_SENT,		/* and will get no other */
	RXE_RESPONDER_RNR,		/* what follows the refused packet is dropped */
	RXE_RESPONDER_STALLED,		/* the packet whose turn it is waits in the queue */
	RXE_RESPONDER_FAILING,		/* a fatal NAK waits behind earlier responses */
	RXE_RESPONDER_ERROR,
};

struct rxe_responder {
	const struct rxe_responder_ops *ops;
	struct rxe_ooo_queue *ooo;
	enum rxe_responder_state state;
	enum rxe_verdict failure;
	u8 mtu_shift;
	u8 rnr_timer;
	u8 quirks;		/* the requester's */

	u32 expected_psn;
	u32 msn;

	/* Acknowledgments. */
	u8 nak;			/* the syndrome that is owed for @expected_psn, or 0 */
	bool duplicate_owed;
	u32 duplicate_psn;
	u32 nak_psn;		/* the last that got one */
	u32 ack_psn;		/* the last SEND or WRITE packet */
	u64 ack_at;
	u64 message_at;		/* when the last SEND or WRITE ended, if any has */

	/* A page fault that lasts is answered with RNR NAKs. */
	bool response_waits;	/* the response at @fault_psn does, not a request */
	u8 fault_timer;
	u32 fault_psn;
	u64 fault_nak_at;

	/* The reorder window. */
	u64 gap_at;
	u64 nak_at;
	u32 reo_wnd;
	u32 late_by;		/* how long a gap lasted that may have been no loss, or 0 */
	u32 late_psn;

	/* Responder resources, in a ring whose indices run freely. */
	struct rxe_resource *resources;
	u32 num_resources;	/* a power of two, or 0 */
	u32 oldest;
	u32 owed;		/* none before this one has responses to send */
	u32 accepted;
	u32 sent_psn;		/* the responses before this have been sent once */
	u32 delivered_psn;
};

void rxe_responder_init(struct rxe_responder *resp, const struct rxe_responder_ops *ops,
			struct rxe_ooo_queue *ooo, u32 psn, u8 mtu_shift);
struct rxe_resource *rxe_responder_swap_resources(struct rxe_responder *resp,
						  struct rxe_resource *resources, u32 count);
void rxe_responder_receive(struct rxe_responder *resp, struct rxe_packet *pkt, u64 now);
void rxe_responder_resume(struct rxe_responder *resp, u64 now);
void rxe_responder_abort(struct rxe_responder *resp, enum rxe_verdict verdict);
u64 rxe_responder_run(struct rxe_responder *resp, u64 now);
void rxe_responder_stop(struct rxe_responder *resp);
const struct rxe_resource *rxe_responder_unanswered(const struct rxe_responder *resp, u32 age);

static inline void rxe_responder_set_rnr_timer(struct rxe_responder *resp, u8 code)
{
	resp->rnr_timer = code;
}

static inline u32 rxe_responder_expected_psn(const struct rxe_responder *resp)
{
	return resp->expected_psn;
}

#endif /* RXE_RC_RESPONDER_H */
