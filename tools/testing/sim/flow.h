/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One direction of an RC connection: the programs at its ends, which know the right
 * result of everything and check it. Any requester and any responder can serve them.
 */
#ifndef SIM_FLOW_H
#define SIM_FLOW_H

#include "network.h"
#include "transport/rc/requester.h"
#include "transport/rc/responder.h"
#include "wire/psn.h"

#define MAX_DEPTH	64

enum opcode { SEND, WRITE, WRITE_IMM, READ, ATOMIC, FLUSH, LOCAL, OPCODES };

/* Ours; the specification's go-back-N; and that with mainline's habits. */
enum peer { OURS, STRICT, MAINLINE };

struct message {
	struct rxe_request request;
	u32 id;
	enum opcode opcode;
	u32 length;
	bool bad_key;
	u32 placed;		/* responses */
	u64 original;		/* as the responder found it */
};

struct workload {
	u32 messages;		/* 0 for no end */
	u32 opcodes;		/* a bit for each that is used */
	u32 min_packets, max_packets;
	u32 depth;
	u32 signaled, fenced;	/* chances, like those below */
	u32 bad_message;	/* the one with a bad key, counted from 1 */
	u64 start_at;
	u32 think;		/* that the program waits before it posts */
	u64 think_time;
	u32 not_ready;		/* that a receive is posted late */
	u32 stall;		/* of a page fault, or of a full queue in the host */
	u64 stall_time;
	struct period drain;	/* in SQD */
	u32 ooo_limit;
	u8 rnr_timer;
	struct rxe_requester_attr attr;
};

struct flow {
	struct workload work;
	struct host *requester, *responder;

	/* The requester's program. */
	struct list_head queue;
	struct message messages[MAX_DEPTH];
	u32 posted, completed;
	u32 sent_psn;		/* those before it have been sent */
	u64 ready_at;
	bool failed;

	/* The responder's program. */
	u32 executing;		/* the message whose turn it is */
	u32 executed_psn;
	u64 word;		/* that atomics add to */
	u64 receive_at;
	bool refused;
	u32 answering;		/* the oldest message that may be owed a response */
	u32 answered_psn;

	u64 completed_packets;
	u64 retransmitted;
	u64 naks;
};

static inline u64 data_of(const struct rxe_packet *pkt)
{
	u64 data;

	__builtin_memcpy(&data, pkt->payload, sizeof(data));
	return data;
}

void flow_start(struct flow *flow, u32 index, enum peer requester, enum peer responder, u32 psn);
void flow_end(struct flow *flow);
bool flow_is_over(const struct flow *flow);

/* For requesters. */
struct message *flow_fetch(struct flow *flow, u32 psn);
void flow_send(struct flow *flow, struct message *message, u32 psn, u32 count, bool ack_req,
	       bool migrated);
void flow_place(struct flow *flow, struct message *message, const struct rxe_packet *pkt);
void flow_complete(struct flow *flow, struct message *message);
void flow_fail(struct flow *flow, struct message *message, enum rxe_requester_error error);

/* For responders. */
enum rxe_verdict flow_execute(struct flow *flow, const struct rxe_packet *pkt, u64 *original);
void flow_respond(struct flow *flow, const struct rxe_resource *resource, u32 psn, bool edge,
		  bool migrated);
void flow_acknowledge(struct flow *flow, u8 syndrome, u32 psn, bool migrated);

/* ours.c and models.c. */
struct host *our_requester(struct flow *flow, u32 psn);
struct host *our_responder(struct flow *flow, u32 psn);
struct host *model_requester(struct flow *flow, u32 psn, bool mainline);
struct host *model_responder(struct flow *flow, u32 psn, bool mainline);

#endif
