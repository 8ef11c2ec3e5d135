/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The transport's queue pair. The RDMA core frees its struct ib_qp right after destroy_qp, so
 * struct rxe_qp is a separate allocation and is freed through RCU. A packet that looks up a
 * destroyed QP finds it in the RESET state.
 *
 * A QP has a send half and a receive half, each with its own lock (see transport/half.h). Changing
 * an attribute or the state requires both locks, the send half's first. There is one exception: the
 * holder of either lock may move the QP to an error state. The other half then flushes its queue
 * from its work item.
 */
#ifndef RXE_TRANSPORT_QP_H
#define RXE_TRANSPORT_QP_H

#include <rdma/ib_mad.h>

#include "queue/cq.h"
#include "queue/rq.h"
#include "transport/half.h"
#include "transport/rc/requester.h"
#include "transport/rc/responder.h"
#include "wire/psn.h"

/* Bits per entry in rxe_qp.past_states. */
#define RXE_STATE_BITS	4

struct rxe_qp;

/**
 * struct rxe_service - the operations in which RC, UC and UD differ
 * @opcode_bits: the service's top three bits of the BTH opcode
 * @start_sending: sets the first send PSN, at the transition to RTS
 * @start_receiving: sets the first expected PSN, at the transition to RTR
 * @run_sender: does the send half's pending work; returns its next deadline or RXE_NEVER
 * @run_receiver: does the receive half's pending work; returns its next deadline or RXE_NEVER
 * @receive_request: consumes a range of request packets
 * @receive_response: consumes a range of response packets; RC only
 * @resume_receiver: retries the packets that were held for a page fault or a gap
 * @stop_receiving: optional; discards the receive half's protocol state
 * @query: reports the PSNs; needs no lock, so the values may be slightly inconsistent
 *
 * All operations except @query are called with the relevant half locked.
 */
struct rxe_service {
	u8 opcode_bits;
	void (*start_sending)(struct rxe_qp *qp, u32 psn);
	void (*start_receiving)(struct rxe_qp *qp, u32 psn);
	u64 (*run_sender)(struct rxe_qp *qp);
	u64 (*run_receiver)(struct rxe_qp *qp);
	void (*receive_request)(struct rxe_qp *qp, struct rxe_packet *pkt, const struct rxe_rx *rx);
	void (*receive_response)(struct rxe_qp *qp, struct rxe_packet *pkt,
				 const struct rxe_rx *rx);
	void (*resume_receiver)(struct rxe_qp *qp);
	void (*stop_receiving)(struct rxe_qp *qp);
	void (*query)(const struct rxe_qp *qp, struct rxe_requester_status *status,
		      u32 *expected_psn);
};

/**
 * struct rxe_owner - the creator of a QP; constant after creation
 * @pid: the process, or NULL for a kernel consumer
 * @memcg: its memory cgroup, or NULL for a kernel consumer
 * @uid: its effective user ID; root for a kernel consumer
 * @context: number of its user context, or 0 for a kernel consumer
 * @comm: name of the process or kernel module
 */
struct rxe_owner {
	struct pid *pid;
	struct mem_cgroup *memcg;
	kuid_t uid;
	u32 context;
	char comm[TASK_COMM_LEN];
};

/* Totals of the requests that a send half has completed or a receive half has executed. */
struct rxe_traffic {
	u64 messages;
	u64 bytes;
};

static inline void rxe_traffic_add(struct rxe_traffic *traffic, u32 bytes)
{
	traffic->messages++;
	traffic->bytes += bytes;
}

/**
 * struct rxe_sender_watch - state that the diagnostics keep about a send half
 * @signaled_at: low 32 bits of the message count at the last CQE
 * @last_qpn: UD only: destination of the last datagram, or 0 if it was not sent
 * @depth: max_send_wr as the consumer requested it
 * @logged: the current stall has been logged
 * @position: progress marker, unchanged since @since
 * @since: time when @position was recorded, in ns
 */
struct rxe_sender_watch {
	u32 signaled_at;
	u32 last_qpn;
	u32 depth:31;
	u32 logged:1;
	u32 position;
	u64 since;
};

/**
 * struct rxe_sender - the send half of a QP
 * @half: the lock, timer and link; its lock protects the other members
 * @ring: the send queue
 * @post_lock: serialises a kernel consumer's posts to @ring; IRQ-safe
 * @wqes: WQEs that have been copied from @ring and not completed, oldest first
 * @num_wqes: length of @wqes
 * @failed_slot: ring slot of the WQE that caused the QP's error
 * @failed_status: status with which the flush completes that WQE, instead of WR_FLUSH_ERR
 * @draining: the QP is in SQD and still has WQEs in progress
 * @answered: RC only: the peer has responded at least once
 * @traffic: completed requests
 * @rc: RC only: the requester's protocol state
 * @next_psn: UC and UD only: PSN of the next packet
 * @watch: state for the diagnostics
 */
struct rxe_sender {
	struct rxe_half half;
	struct rxe_ring ring;
	spinlock_t post_lock;		/* serialises kernel posts to the ring */

	struct list_head wqes;
	u32 num_wqes;
	u32 failed_slot;
	enum ib_wc_status failed_status;
	bool draining;
	bool answered;

	struct rxe_traffic traffic;
	union {
		struct rxe_requester rc;
		u32 next_psn;
	};

	struct rxe_sender_watch watch;
};

/**
 * struct rxe_receiver - the receive half of a QP
 * @half: the lock, timer and link; its lock protects the other members
 * @rq: the receive queue in use: the SRQ's, or @own_rq
 * @own_rq: the receive queue of a QP that has no SRQ
 * @traffic: executed requests
 * @established: a request has arrived, so IB_EVENT_COMM_EST must not be raised again
 * @has_receive: @receive holds a WQE that has not been completed
 * @message: type of the message in progress: RXE_IS_SEND, RXE_IS_WRITE, or 0 for none
 * @offset: bytes of that message received so far
 * @flushed: bytes that an unfinished FLUSH has written back so far
 * @target: address, length and R_Key of the current RDMA or atomic request
 * @receive: the receive WQE in use
 * @last_wqe_reported: IB_EVENT_QP_LAST_WQE_REACHED has been raised
 * @idle_polls: in ERR, how often in a row the receive queue was found empty
 * @expected_psn: UC and UD only: PSN expected next
 * @arrivals: UC and UD only: sequence number that keeps held packets in arrival order
 * @acknowledged_psn: RC only: PSN of the last ACK or NAK
 * @rc: RC only: the responder's protocol state
 */
struct rxe_receiver {
	struct rxe_half half;
	struct rxe_rq *rq;
	struct rxe_rq own_rq;
	struct rxe_traffic traffic;
	bool established;

	bool has_receive;
	u16 message;
	u32 offset;
	u64 flushed;
	struct rxe_sge target;
	struct rxe_receive receive;

	bool last_wqe_reported;
	u16 idle_polls;

	u32 expected_psn;
	u32 arrivals;

	u32 acknowledged_psn;
	struct rxe_responder rc;
};

/**
 * struct rxe_qp - a queue pair
 * @id: identifies the QP; must be first, for rxe_pool_find()
 * @ibqp: the RDMA core's QP; invalid after destroy_qp
 * @pd: the QP's PD
 * @send_cq: CQ for send completions
 * @recv_cq: CQ for receive completions
 * @type: RC, UC, UD or GSI
 * @user: the QP belongs to user space
 * @signal_all: every send WQE generates a completion
 * @ordinal: creation order within its context; unlike the QPN, the same in every run of a program
 * @service: operations for the QP's type
 * @strict: strict-mode state, or NULL
 * @owner: the creator
 * @state: the current state; read it with rxe_qp_state() unless both halves are locked
 * @mtu_shift: log2 of the path MTU
 * @attr: attributes from modify_qp. Its state fields are unused, and its PSNs are the initial ones.
 * @past_states: the last eight states, each stored plus 1, with the newest in the lowest bits
 * @last_error: name of the last error status or event, or NULL
 * @failure: the half whose error moved the QP to ERR or SQE, or NULL
 * @events: bitmap of the &enum ib_event_type events that @event_work has yet to raise
 * @event_work: calls the consumer's event handler
 * @rcu: frees the QP, after @event_work has been cancelled
 * @sender: the send half
 * @receiver: the receive half
 */
struct rxe_qp {
	struct rxe_id id;
	struct ib_qp *ibqp;
	const struct ib_pd *pd;
	struct rxe_cq *send_cq;
	struct rxe_cq *recv_cq;
	enum ib_qp_type type;
	bool user;
	bool signal_all;
	u16 ordinal;
	const struct rxe_service *service;
	struct rxe_strict *strict;
	struct rxe_owner owner;

	enum ib_qp_state state;
	u8 mtu_shift;
	struct ib_qp_attr attr;
	u32 past_states;
	const char *last_error;
	const struct rxe_half *failure;

	unsigned long events;
	union {
		struct work_struct event_work;
		struct rcu_head rcu;
	};

	struct rxe_sender sender ____cacheline_aligned_in_smp;
	struct rxe_receiver receiver ____cacheline_aligned_in_smp;
};

static inline enum ib_qp_state rxe_qp_state(const struct rxe_qp *qp)
{
	return READ_ONCE(qp->state);
}

static inline bool rxe_qp_sends(const struct rxe_qp *qp)
{
	enum ib_qp_state state = rxe_qp_state(qp);

	return state == IB_QPS_RTS || state == IB_QPS_SQD;
}

static inline bool rxe_qp_receives(const struct rxe_qp *qp)
{
	enum ib_qp_state state = rxe_qp_state(qp);

	return state >= IB_QPS_RTR && state <= IB_QPS_SQE;
}

static inline bool rxe_qp_is_datagram(const struct rxe_qp *qp)
{
	return qp->service->opcode_bits == IB_OPCODE_UD;
}

/* Returns true if the path MTU exceeds the port's, so a packet may be too large for the netdev. */
static inline bool rxe_qp_mtu_is_above_port(const struct rxe_qp *qp)
{
	return READ_ONCE(qp->id.dev->active_mtu) >> qp->mtu_shift == 0;
}

static inline u32 rxe_qp_qkey(const struct rxe_qp *qp)
{
	return qp->type == IB_QPT_GSI ? IB_QP1_QKEY : qp->attr.qkey;
}

int rxe_qp_cache_init(void);
void rxe_qp_cache_exit(void);
struct rxe_qp *rxe_qp_alloc(u32 max_recv_sge);
void rxe_qp_free(struct rxe_qp *qp);
void rxe_qp_lock(struct rxe_qp *qp);
void rxe_qp_unlock(struct rxe_qp *qp);
void rxe_qp_trace_state(struct rxe_qp *qp, enum ib_qp_state from, enum ib_qp_state to);
bool rxe_qp_fail(struct rxe_qp *qp, const struct rxe_half *half);
bool rxe_qp_fail_sends(struct rxe_qp *qp);
void rxe_qp_raise(struct rxe_qp *qp, enum ib_event_type event);
void rxe_qp_save_error(struct rxe_qp *qp, const struct rxe_half *half, const char *name);
void rxe_qp_report(struct rxe_qp *qp, const struct rxe_half *half, enum ib_event_type event,
		   const char *name);
bool rxe_qp_route_is_too_small(struct rxe_qp *qp, struct rxe_half *half, u8 opcode, u32 length);
void rxe_qp_complete(struct rxe_qp *qp, struct rxe_cq *cq, struct ib_wc *wc, const char *opcode,
		     bool solicited);
void rxe_qp_drop(struct rxe_qp *qp, enum rxe_counter reason, const struct rxe_packet *pkt,
		 const struct rxe_rx *rx);
void rxe_qps_forget_routes(struct rxe_dev *dev);

#endif /* RXE_TRANSPORT_QP_H */
