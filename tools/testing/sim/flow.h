/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One direction of an RC connection: the programs at its ends and their memory. They know the
 * right result of everything, and check it. Any requester and any responder can serve them.
 */
#ifndef SIM_FLOW_H
#define SIM_FLOW_H

#include "network.h"
#include "wire/psn.h"

#define MAX_DEPTH	64
/* One key covers all the memory of a host. */
#define GOOD_KEY	0x100
#define BAD_KEY		0x200
/* Of the word that atomics add to. */
#define WORD_ADDRESS	((u64)U32_MAX << 32)

enum opcode { SEND, WRITE, WRITE_IMM, READ, ATOMIC, FLUSH, LOCAL, OPCODES };

enum peer {
	OURS,
	STRICT,		/* goes back N, as the specification describes it */
	MAINLINE,	/* the same, with mainline's habits */
	TO_THE_END,	/* a strict responder that replays a READ only up to the original's end */
};

struct message {
	struct list_head node;
	u32 id;
	enum opcode opcode;
	u32 length;
	u32 first_psn, end_psn;
	bool reads;		/* a READ, an atomic or a FLUSH */
	bool fenced, signaled, bad_key;
	u64 original;		/* what an atomic must return */
	u8 *local, *remote;	/* its memory, if the network carries data */
};

struct workload {
	u32 messages;		/* 0 for no end */
	u32 opcodes;		/* a bit for each that is used */
	u32 min_packets, max_packets;
	u32 depth;
	u32 reads;		/* that the program has in flight at most */
	u32 signaled, fenced;	/* chances, like those below */
	u32 bad_message;	/* the one with a bad key, counted from 1 */
	u64 start_at;
	u32 think;		/* that the program waits before it posts */
	u64 think_time;
	u32 not_ready;		/* that a receive is posted late */
	u32 page_fault[2];	/* at the requester, and at the responder */
	u32 host_full;		/* that the host's queue has no room */
	u64 stall_time;		/* of those three, at most */
	struct period drain;	/* in SQD */
	u64 destroy_at;		/* when the responder's program destroys its QP, or 0 */
	bool same_device;
	struct ib_qp_attr attr;	/* of both QPs */
};

struct flow {
	struct workload work;
	struct host *requester, *responder;

	/* The requester's program. */
	struct list_head queue;
	struct message messages[MAX_DEPTH];
	u32 posted, completed;
	u32 reads;		/* among the messages between those two */
	u32 next_psn;		/* of the next message */
	u32 sent_psn;		/* those before it have been sent */
	u64 atomics;		/* posted */
	u64 ready_at;
	bool failed;

	/* The responder's program. */
	u32 prepared;		/* the messages before this have their receives */
	u32 received;		/* and those before this have used them */
	u64 receive_at;
	u64 word;
	bool refused;
	u32 answering;		/* the oldest message that may be owed a response */
	u32 answered_psn;

	u64 retransmitted;
	u64 naks;
};

/* At either end, a message's number is the upper half of its address. */
static inline u64 address_of(const struct message *message)
{
	return (u64)message->id << 32;
}

static inline u64 remote_address_of(const struct message *message)
{
	return message->opcode == ATOMIC ? WORD_ADDRESS : address_of(message);
}

static inline struct message *message_at(struct flow *flow, u32 id)
{
	return &flow->messages[id % MAX_DEPTH];
}

void flow_start(struct flow *flow, u32 index, enum peer requester, enum peer responder, u32 psn);
void flow_end(struct flow *flow);
bool flow_is_over(const struct flow *flow);
u8 *flow_memory(struct flow *flow, bool remote, u64 address, bool write);

/* For requesters. */
struct message *flow_fetch(struct flow *flow);
void flow_send_request(struct flow *flow, const struct rxe_packet *pkt);
void flow_complete(struct flow *flow, u32 id);
void flow_fail(struct flow *flow, u32 id, enum ib_wc_status status);

/* For responders. */
void flow_send_response(struct flow *flow, const struct rxe_packet *pkt);
struct message *flow_next_receive(struct flow *flow);
void flow_complete_receive(struct flow *flow, u32 id, u32 length);

/* driver.c and models.c. */
struct host *driver_host(struct flow *flow, u32 psn);
struct host *model_requester(struct flow *flow, u32 psn, enum peer kind);
struct host *model_responder(struct flow *flow, u32 psn, enum peer kind);

#endif
