/* SPDX-License-Identifier: GPL-2.0-only */
/* The receive half of a QP. */
#ifndef RXE_TRANSPORT_RESPONDER_H
#define RXE_TRANSPORT_RESPONDER_H

#include "queue/rq.h"
#include "transport/half.h"

/* What became of a request packet. */
enum rxe_verdict {
	RXE_EXECUTED,
	RXE_STALLED,		/* try it again when the half next runs */
	RXE_NOT_READY,
	/* These end an RC connection. */
	RXE_INVALID_REQUEST,
	RXE_TOO_LONG,
	RXE_ACCESS_DENIED,
	RXE_BAD_RECEIVE_KEY,
	RXE_BAD_RECEIVE_WQE,
	RXE_RECEIVE_REVOKED,
};

/* A read, atomic or flush that has been accepted, kept for answering it again. */
struct rxe_reply {
	u64 addr;		/* for an atomic, the old value */
	u32 rkey;
	u32 length;
	u32 first_psn;
	/* The answer under way: the first, or the latest duplicate's. */
	u32 next_psn;
	u32 stop_psn;
	u32 begun:1;

	u32 answered:1;		/* in full, once */
	u32 atomic:1;
	u32 msn:24;
};

struct rxe_replies {
	struct rxe_reply *slots;
	u32 size;		/* a power of two, or 0 */
	u32 accepted;		/* these two run freely */
	u32 sending;		/* none before this one has packets to send */
};

struct rxe_delayed_ack {
	ktime_t due_at;		/* 0 unless an ACK is waiting */
	ktime_t rode_for;	/* @due_at of the last one that joined our requests */
	bool asked_for;
	bool we_sent;		/* since the last request; the send half sets it without our lock */
	u8 vain_waits;
	u32 dialogue;		/* up for a request that one of ours follows, else down */
};

struct rxe_responder {
	struct rxe_half half;		/* its lock covers the rest */
	struct rxe_rq *rq;		/* the SRQ's, or @own_rq */
	struct rxe_rq own_rq;

	u32 expected_psn;
	u32 msn;
	u32 arrivals;			/* orders what UC and UD hold */
	bool established;
	bool stalled;			/* the next packet is held, and its turn has come */

	/* The message in progress. */
	u16 message;			/* RXE_IS_SEND, RXE_IS_WRITE or 0 */
	u32 offset;
	u64 flushed;			/* bytes that a stalled FLUSH has written back */
	struct rxe_sge target;		/* of a WRITE */
	bool has_receive;
	struct rxe_receive receive;

	/* What RC owes the requester, once the replies are out. */
	struct rxe_replies replies;
	u32 reply_psns;			/* taken by replies since the last SEND or WRITE packet */
	struct rxe_delayed_ack delayed;
	u32 ack_lag;			/* the ACK that is due names a PSN this much older */
	bool ack_due;
	bool ack_urgent;		/* the requester is recovering */
	bool gap_asked_for;		/* the requester wants to know of the next gap */
	u8 nak_due;			/* a syndrome, or 0 */
	bool gap_reported;		/* @expected_psn has had its one NAK */
	bool peer_resending;		/* since a NAK, for as long as packets are held */
	bool not_ready;			/* after an RNR NAK nothing is held */
	enum rxe_verdict failure;
	u32 failed_psn;

	/* In ERR. */
	bool last_wqe_reported;
	u16 idle_polls;
};

/* responder.c */
void rxe_responder_init(struct rxe_responder *resp, const struct rxe_accessor *who);
void rxe_responder_reset(struct rxe_responder *resp);
void rxe_responder_begin(struct rxe_responder *resp);
void rxe_responder_finish(struct rxe_responder *resp);
void rxe_responder_run(struct rxe_responder *resp);
void rxe_responder_complete(struct rxe_responder *resp, struct ib_wc *wc, bool solicited);
void rxe_responder_fail(struct rxe_responder *resp, enum rxe_verdict verdict);
void rxe_responder_revoke(struct rxe_responder *resp, u32 key);

/* execute.c */
enum rxe_verdict rxe_take_receive(struct rxe_responder *resp);
enum rxe_verdict rxe_execute(struct rxe_responder *resp, const struct rxe_packet *pkt);
u32 rxe_execute_stream(struct rxe_responder *resp, struct rxe_rx *rx,
		       const struct rxe_packet *middle);

/* ack.c */
int rxe_send_ack(struct rxe_responder *resp, struct rxe_tx *tx, u8 syndrome, u32 psn);
u32 rxe_ack_psn(const struct rxe_responder *resp);
void rxe_ack_later(struct rxe_responder *resp);
void rxe_ack_settled(struct rxe_responder *resp);
bool rxe_ack_defer(struct rxe_responder *resp);
bool rxe_ack_overdue(struct rxe_responder *resp);
void rxe_ack_piggyback(struct rxe_responder *resp, struct rxe_tx *tx);
void rxe_ack_before_stopping(struct rxe_responder *resp);

/* reliable.c */
void rxe_reliable_receive(struct rxe_responder *resp, const struct rxe_packet *pkt);
void rxe_reliable_resume(struct rxe_responder *resp);
void rxe_reliable_answer(struct rxe_responder *resp);

/* unreliable.c */
void rxe_unreliable_receive(struct rxe_responder *resp, const struct rxe_packet *pkt,
			    const struct rxe_rx *rx);
void rxe_unreliable_resume(struct rxe_responder *resp);

/* reply.c */
struct rxe_reply *rxe_replies_grow(struct rxe_replies *replies, struct rxe_reply *slots, u32 size);
bool rxe_replies_have_room(struct rxe_responder *resp);
struct rxe_reply *rxe_reply_add(struct rxe_responder *resp, u32 length);
void rxe_reply_repeat(struct rxe_responder *resp, const struct rxe_packet *pkt, u32 psn);
bool rxe_replies_send(struct rxe_responder *resp);
const struct rxe_reply *rxe_reply_using(const struct rxe_responder *resp, u32 key);

static inline bool rxe_replies_pending(const struct rxe_responder *resp)
{
	return resp->replies.sending != resp->replies.accepted;
}

#endif /* RXE_TRANSPORT_RESPONDER_H */
