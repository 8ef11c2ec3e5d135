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
#include "transport/responder.h"
#include "transport/sender.h"
#include "wire/psn.h"

struct rxe_qp {
	struct rxe_id id;
	struct ib_qp *ibqp;
	const struct ib_pd *pd;
	struct rxe_cq *send_cq;
	struct rxe_cq *recv_cq;
	enum ib_qp_type type;
	u8 service;			/* the type's bits of an opcode */
	bool user;
	bool signal_all;

	enum ib_qp_state state;
	u8 mtu_shift;
	struct ib_qp_attr attr;		/* its states and PSNs are not kept up to date */
	const char *last_error;

	unsigned long events;		/* a bit for each enum ib_event_type to raise */
	struct work_struct event_work;
	struct rcu_head rcu;

	struct rxe_sender sender ____cacheline_aligned_in_smp;
	struct rxe_responder responder ____cacheline_aligned_in_smp;
};

static inline struct rxe_qp *sender_qp(const struct rxe_sender *sender)
{
	return container_of((struct rxe_sender *)sender, struct rxe_qp, sender);
}

static inline struct rxe_qp *responder_qp(const struct rxe_responder *resp)
{
	return container_of((struct rxe_responder *)resp, struct rxe_qp, responder);
}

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
	return qp->service == IB_OPCODE_UD;
}

static inline u32 rxe_qp_qkey(const struct rxe_qp *qp)
{
	return qp->type == IB_QPT_GSI ? IB_QP1_QKEY : qp->attr.qkey;
}

int rxe_qp_cache_init(void);
void rxe_qp_cache_exit(void);
struct rxe_qp *rxe_qp_alloc(u32 max_recv_sge);
void rxe_qp_free(struct rxe_qp *qp);
void rxe_qp_init(struct rxe_qp *qp);
void rxe_qp_shut_down(struct rxe_qp *qp);
void rxe_qp_lock(struct rxe_qp *qp);
void rxe_qp_unlock(struct rxe_qp *qp);
void rxe_qp_set_state(struct rxe_qp *qp, enum ib_qp_state state);
bool rxe_qp_fail(struct rxe_qp *qp);
bool rxe_qp_fail_sends(struct rxe_qp *qp);
void rxe_qp_raise(struct rxe_qp *qp, enum ib_event_type event);
void rxe_qp_report(struct rxe_qp *qp, enum ib_event_type event, const char *name);
void rxe_qp_complete(struct rxe_qp *qp, struct rxe_cq *cq, struct ib_wc *wc, const char *opcode,
		     bool solicited);
void rxe_qps_forget_routes(struct rxe_dev *dev);

#endif /* RXE_TRANSPORT_QP_H */
