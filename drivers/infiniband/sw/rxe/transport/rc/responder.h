/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RC responder decides when each request is executed, and what is sent in reply.
 *
 * Its owner calls rxe_responder_receive() for each range of packets, and then
 * rxe_responder_run(). It calls rxe_responder_run() again at the deadline that the last call
 * returned. Times are in nanoseconds.
 */
#ifndef RXE_RC_RESPONDER_H
#define RXE_RC_RESPONDER_H

#include <linux/time64.h>

#include "counters.h"
#include "transport/rc/ooo.h"

/* A message that asks for no ACK gets one after this long. */
#define RXE_ACK_DELAY_NS	NSEC_PER_MSEC

/* The result of executing a request packet, or of sending a response. */
enum rxe_verdict {
	RXE_DONE,
	RXE_STALLED,		/* the owner will run the responder again later */
	RXE_DELAYED,		/* the same, but a late run is no reason for an RNR NAK */
	RXE_NOT_READY,		/* no receive is posted, or a response waits for its page */
	/* These end an RC connection. */
	RXE_INVALID_REQUEST,
	RXE_NO_RESOURCE,
	RXE_TOO_LONG,
	RXE_ACCESS_DENIED,
	RXE_BAD_RECEIVE_KEY,
	RXE_BAD_RECEIVE_WQE,
};

/**
 * struct rxe_resource - an accepted READ, atomic or FLUSH, kept for answering duplicates
 * @addr: the address of a READ, or the original value of an atomic
 * @rkey: the key of a READ
 * @length: the length of a READ, otherwise 0
 * @first_psn: the PSN of its first response
 * @replay_psn: the next response that is owed to a duplicate
 * @replay_end: the PSN after the last such response
 * @msn: the MSN that its responses carry
 * @atomic: it is answered with an atomic acknowledgment
 * @replay_begun: the first response to the duplicate has been sent
 */
struct rxe_resource {
	u64 addr;
	u32 rkey;
	u32 length;
	u32 first_psn;
	u32 replay_psn;
	u32 replay_end;
	u32 msn:24;
	u32 atomic:1;
	u32 replay_begun:1;
};

/**
 * struct rxe_responses - consecutive responses to one request, ending in a Last or an Only
 * @resource: the request
 * @psn: the PSN of the first response
 * @count: the number of responses
 * @first: they begin with a First or an Only
 * @replay: they answer a duplicate
 */
struct rxe_responses {
	const struct rxe_resource *resource;
	u32 psn;
	u32 count;
	bool first;
	bool replay;
};

struct rxe_responder;

/**
 * struct rxe_responder_ops - what the responder needs from its owner
 * @execute: executes packets and skips them in the range; stores an atomic's original value
 * @respond: sends responses, and subtracts the number sent from their count
 * @acknowledge: sends an ACK or a NAK; returns false if it has to be tried again later
 * @delivered: reports how many more responses are known to have arrived
 * @fail: moves the QP to the error state
 * @count: adds to a device counter
 */
struct rxe_responder_ops {
	enum rxe_verdict (*execute)(struct rxe_responder *resp, struct rxe_packet *pkt,
				    u64 *original);
	enum rxe_verdict (*respond)(struct rxe_responder *resp, struct rxe_responses *responses);
	bool (*acknowledge)(struct rxe_responder *resp, u8 syndrome, u32 psn, u32 msn);
	void (*delivered)(struct rxe_responder *resp, u32 count);
	void (*fail)(struct rxe_responder *resp, enum rxe_verdict verdict);
	void (*count)(struct rxe_responder *resp, enum rxe_counter counter, u32 psn, u32 packets);
};

enum rxe_responder_state {
	RXE_RESPONDER_OPEN,
	RXE_RESPONDER_DISORDER,		/* there is a gap, which gets its NAK at @nak_at */
	RXE_RESPONDER_NAK_SENT,		/* the gap has had its only NAK */
	RXE_RESPONDER_RNR,		/* an RNR NAK was sent, and later packets are dropped */
	RXE_RESPONDER_STALLED,		/* the expected packet is queued until it can run */
	RXE_RESPONDER_FAILING,		/* a fatal NAK waits behind earlier responses */
	RXE_RESPONDER_ERROR,
};

/**
 * struct rxe_responder - the protocol state of the receive half of an RC QP
 * @ops: the owner's operations
 * @ooo: the owner's queue for requests that cannot be executed yet
 */
struct rxe_responder {
	const struct rxe_responder_ops *ops;
	struct rxe_ooo_queue *ooo;

	/* private: */
	enum rxe_responder_state state;
	enum rxe_verdict failure;
	u8 mtu_shift;
	u8 rnr_timer;
	u8 quirks;		/* the enum rxe_quirk bits of the peer's requester */

	u32 expected_psn;
	u32 msn;

	/* The reorder window. */
	u32 reo_wnd;
	u32 late_by;		/* how late the packet at @late_psn was, or 0 */
	u32 late_psn;
	u64 gap_at;
	u64 nak_at;

	/* Acknowledgments. */
	u8 nak;			/* the syndrome that is owed for @expected_psn, or 0 */
	bool duplicate_owed;
	u32 duplicate_psn;
	u32 nak_psn;		/* the PSN of the last NAK */
	u32 ack_psn;		/* the last SEND or WRITE packet */
	u64 ack_at;
	u64 message_at;		/* when the last SEND or WRITE ended, if any has */

	/* A long page fault is answered with RNR NAKs. */
	bool request_waits;	/* a page fault or a long FLUSH has stalled the request */
	bool response_waits;	/* the fault is on a response, not on a request */
	u8 fault_timer;
	u32 fault_psn;
	u64 fault_nak_at;

	/* Responder resources, in a ring whose indices run freely. */
	struct rxe_resource *resources;
	u32 num_resources;	/* a power of two, or 0 */
	u32 oldest;
	u32 owed;		/* the first that may have responses to send */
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
