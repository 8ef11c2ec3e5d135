/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A queue pair, as the transport knows it. The RDMA core frees its own struct
 * right after the destroy op, so this one is separate and is freed through RCU.
 * A packet that finds it late finds it in RESET.
 *
 * The attributes change only with both halves locked, the send half first. So
 * does the state, except that the owner of either half may move it to an error
 * state; the other half then flushes from its work item.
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

/* The bits for each entry of a QP's @past_states. */
#define RXE_STATE_BITS	4

struct rxe_qp;

/* What RC, UC and UD do differently. The half in question is locked, and in a run. */
struct rxe_service {
	u8 opcode_bits;
	/* These start the halves, at RTS and at RTR. */
	void (*start_sending)(struct rxe_qp *qp, u32 psn);
	void (*start_receiving)(struct rxe_qp *qp, u32 psn);
	/* These do what is due, and return when more will be. */
	u64 (*run_sender)(struct rxe_qp *qp);
	u64 (*run_receiver)(struct rxe_qp *qp);
	/* These use up a range of packets. Only RC has responses. */
	void (*receive_request)(struct rxe_qp *qp, struct rxe_packet *pkt, const struct rxe_rx *rx);
	void (*receive_response)(struct rxe_qp *qp, struct rxe_packet *pkt,
				 const struct rxe_rx *rx);
	/* Tries again what waited for a page, or for its turn. */
	void (*resume_receiver)(struct rxe_qp *qp);
	/* Optional. */
	void (*stop_receiving)(struct rxe_qp *qp);
	/* This takes no lock, and may give values from slightly different moments. */
	void (*query)(const struct rxe_qp *qp, struct rxe_requester_status *status,
		      u32 *expected_psn);
};

/* Set when the QP is created. */
struct rxe_owner {
	struct pid *pid;		/* NULL for a kernel consumer */
	struct mem_cgroup *memcg;	/* likewise */
	kuid_t uid;			/* root for a kernel consumer */
	u32 context;			/* the number of its open device, or 0 */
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

/* What the diagnostics know of a send half. */
struct rxe_sender_watch {
	u32 signaled_at;		/* messages at the last completion, in 32 bits */
	u32 last_qpn;			/* of a datagram */
	u32 depth:31;			/* that the program asked for */
	u32 logged:1;
	u32 position;			/* where the half has stood since @since */
	u64 since;
};

/* The send half. */
struct rxe_sender {
	struct rxe_half half;		/* its lock covers the rest */
	struct rxe_ring ring;
	spinlock_t post_lock;		/* a kernel consumer's end of @ring, from any context */

	struct list_head wqes;		/* copied from @ring and not completed, oldest first */
	u32 num_wqes;
	/* The one slot that flushing completes with another status than WR_FLUSH_ERR. */
	u32 failed_slot;
	enum ib_wc_status failed_status;
	bool draining;
	bool answered;			/* by the RC peer */

	struct rxe_traffic traffic;
	union {
		struct rxe_requester rc;
		u32 next_psn;		/* of UC and UD */
	};

	struct rxe_sender_watch watch;
};

/* The receive half. */
struct rxe_receiver {
	struct rxe_half half;		/* its lock covers the rest */
	struct rxe_rq *rq;		/* the SRQ's, or @own_rq */
	struct rxe_rq own_rq;
	struct rxe_traffic traffic;
	bool established;

	/* The message in progress. */
	bool has_receive;
	u16 message;			/* RXE_IS_SEND, RXE_IS_WRITE or 0 */
	u32 offset;
	u64 flushed;			/* bytes that a stalled FLUSH has written back */
	struct rxe_sge target;		/* of a WRITE */
	struct rxe_receive receive;

	/* In ERR. */
	bool last_wqe_reported;
	u16 idle_polls;

	/* Of UC and UD. */
	u32 expected_psn;
	u32 arrivals;			/* orders what is held */

	/* Of RC. */
	u32 acknowledged_psn;		/* in the last ACK or NAK */
	struct rxe_responder rc;
};

struct rxe_qp {
	struct rxe_id id;
	struct ib_qp *ibqp;
	const struct ib_pd *pd;
	struct rxe_cq *send_cq;
	struct rxe_cq *recv_cq;
	enum ib_qp_type type;
	bool user;
	bool signal_all;
	u16 ordinal;			/* among the QPs of its context */
	const struct rxe_service *service;
	struct rxe_strict *strict;	/* NULL without that profile */
	struct rxe_owner owner;

	enum ib_qp_state state;
	u8 mtu_shift;
	struct ib_qp_attr attr;		/* its states are not kept, and its PSNs are the first */
	u32 past_states;		/* the last eight plus 1, with the newest lowest */
	const char *last_error;
	const struct rxe_half *failure;	/* whose reason has moved it to ERR or SQE */

	unsigned long events;		/* a bit for each enum ib_event_type to raise */
	union {
		struct work_struct event_work;
		struct rcu_head rcu;	/* once that is cancelled */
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

/* Only then can a packet be too large for the port's netdev. */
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
