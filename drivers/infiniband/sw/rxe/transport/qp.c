// SPDX-License-Identifier: GPL-2.0-only
/* A QP's state, its events and its completions. */
#include <linux/memcontrol.h>
#include <linux/rcupdate_wait.h>

#include "transport/qp.h"

#include <trace/events/rxe.h>

/* kmalloc() would round a QP up by half its size. */
static struct kmem_cache *qp_cache;

int rxe_qp_cache_init(void)
{
	qp_cache = KMEM_CACHE(rxe_qp, SLAB_ACCOUNT);
	return qp_cache ? 0 : -ENOMEM;
}

void rxe_qp_cache_exit(void)
{
	rcu_barrier();
	kmem_cache_destroy(qp_cache);
}

static void free_after_grace(struct rcu_head *rcu)
{
	struct rxe_qp *qp = container_of(rcu, struct rxe_qp, rcu);

	put_pid(qp->owner.pid);
	mem_cgroup_put(qp->owner.memcg);
	kfree(qp->strict);
	rxe_tx_free(&qp->sender.half.tx);
	rxe_tx_free(&qp->receiver.half.tx);
	kfree(qp->sender.half.debug);
	kfree(qp->receiver.half.debug);
	kfree(qp->receiver.receive.sge);
	kmem_cache_free(qp_cache, qp);
}

void rxe_qp_free(struct rxe_qp *qp)
{
	call_rcu(&qp->rcu, free_after_grace);
}

/* A consumer's handler may call verbs, so it runs here, under none of our locks. */
static void deliver_events(struct work_struct *work)
{
	struct rxe_qp *qp = container_of(work, struct rxe_qp, event_work);
	unsigned long events = xchg(&qp->events, 0);
	struct ib_qp *ibqp = qp->ibqp;
	unsigned int type;

	for_each_set_bit(type, &events, BITS_PER_LONG) {
		struct ib_event event = {
			.device = ibqp->device,
			.element.qp = ibqp,
			.event = type,
		};

		if (ibqp->event_handler)
			ibqp->event_handler(&event, ibqp->qp_context);
	}
}

struct rxe_qp *rxe_qp_alloc(u32 max_recv_sge)
{
	struct rxe_qp *qp = kmem_cache_zalloc(qp_cache, RXE_GFP_CHARGED);

	if (!qp)
		return NULL;

	INIT_WORK(&qp->event_work, deliver_events);
	qp->receiver.receive.sge = kcalloc(max_recv_sge ?: 1, sizeof(struct rxe_sge),
					   RXE_GFP_CHARGED);
	if (qp->receiver.receive.sge)
		return qp;
	kmem_cache_free(qp_cache, qp);
	return NULL;
}

void rxe_qp_raise(struct rxe_qp *qp, enum ib_event_type event)
{
	set_bit(event, &qp->events);
	queue_work(rxe_wq, &qp->event_work);
}

/* The status or event @name, a constant, has come from @half's reason. */
void rxe_qp_save_error(struct rxe_qp *qp, const struct rxe_half *half, const char *name)
{
	const struct rxe_reason *reason = rxe_half_reason(half);

	WRITE_ONCE(qp->last_error, name);
	rxe_notify(report, qp, name, rxe_cause_name(reason->cause), reason);
}

/* For an error that has no completion to carry it. */
void rxe_qp_report(struct rxe_qp *qp, const struct rxe_half *half, enum ib_event_type event,
		   const char *name)
{
	rxe_qp_save_error(qp, half, name);
	rxe_err(&qp->id, "failed with %s", name);
	rxe_qp_raise(qp, event);
}

void rxe_qp_lock(struct rxe_qp *qp)
	__acquires(&qp->sender.half.lock) __acquires(&qp->receiver.half.lock)
{
	spin_lock_bh(&qp->sender.half.lock);
	spin_lock(&qp->receiver.half.lock);
	qp->sender.half.nested = true;
	qp->receiver.half.nested = true;
}

void rxe_qp_unlock(struct rxe_qp *qp)
	__releases(&qp->receiver.half.lock) __releases(&qp->sender.half.lock)
{
	qp->receiver.half.nested = false;
	qp->sender.half.nested = false;
	spin_unlock(&qp->receiver.half.lock);
	spin_unlock_bh(&qp->sender.half.lock);
}

void rxe_qp_trace_state(struct rxe_qp *qp, enum ib_qp_state from, enum ib_qp_state to)
{
	if (from == to)
		return;
	WRITE_ONCE(qp->past_states, READ_ONCE(qp->past_states) << RXE_STATE_BITS | (to + 1));
	trace_qp_state(&qp->id, rxe_state_name(from), rxe_state_name(to));
}

/* Moves the QP to ERR for @half's reason. Returns false if it was there already. */
bool rxe_qp_fail(struct rxe_qp *qp, const struct rxe_half *half)
{
	enum ib_qp_state old;

	/* The other half flushes as soon as it sees the state. */
	if (rxe_qp_state(qp) != IB_QPS_ERR)
		cmpxchg(&qp->failure, NULL, half);
	old = xchg(&qp->state, IB_QPS_ERR);
	if (old == IB_QPS_ERR)
		return false;
	rxe_qp_trace_state(qp, old, IB_QPS_ERR);
	rxe_half_kick(&qp->sender.half);
	rxe_half_kick(&qp->receiver.half);
	return true;
}

/* Moves a UC or UD QP to SQE, unless its receive half has just moved it to ERR. */
bool rxe_qp_fail_sends(struct rxe_qp *qp)
{
	enum ib_qp_state old = rxe_qp_state(qp);

	if (old == IB_QPS_ERR || cmpxchg(&qp->state, old, IB_QPS_SQE) != old)
		return false;
	cmpxchg(&qp->failure, NULL, &qp->sender.half);
	rxe_qp_trace_state(qp, old, IB_QPS_SQE);
	return true;
}

/* Whether a message of @length, whose first packet has @opcode, cannot leave @half's netdev. */
bool rxe_qp_route_is_too_small(struct rxe_qp *qp, struct rxe_half *half, u8 opcode, u32 length)
{
	struct rxe_packet pkt = { .opcode = opcode, .len = min_t(u32, length, BIT(qp->mtu_shift)) };
	u32 size = rxe_net_headers_len(rxe_path_is_ipv4(&half->tx.path)) +
		   rxe_packet_wire_len(&pkt);
	struct rxe_link_status link;

	rxe_tx_query(&half->tx, &link);
	if (!link.mtu || size <= link.mtu)
		return false;
	rxe_reason_set(rxe_reason_of(&half->debug), RXE_CAUSE_MTU_TOO_LARGE,
		       "path MTU %lu makes a packet of %u bytes, above %s's MTU of %u; the port's active MTU is %u",
		       BIT(qp->mtu_shift), size, link.netdev, link.mtu, qp->id.dev->active_mtu);
	rxe_err(&qp->id, "%s", rxe_half_reason(half)->text);
	return true;
}

static struct rxe_half *half_of(struct rxe_qp *qp, const struct ib_wc *wc)
{
	return wc->opcode & IB_WC_RECV ? &qp->receiver.half : &qp->sender.half;
}

/* A flush has the cause of the QP's failure, if it was not the consumer that asked for ERR. */
static __cold void explain_status(struct rxe_qp *qp, struct ib_wc *wc, const char *opcode)
{
	const struct rxe_half *failure = READ_ONCE(qp->failure);
	const struct rxe_half *half = half_of(qp, wc);

	if (wc->status == IB_WC_WR_FLUSH_ERR) {
		wc->vendor_err = failure ? READ_ONCE(rxe_half_reason(failure)->cause) : 0;
		return;
	}
	wc->vendor_err = rxe_half_reason(half)->cause;
	rxe_qp_save_error(qp, half, rxe_status_name(wc->status));
	rxe_err(&qp->id, "%s completed with %s", opcode, rxe_status_name(wc->status));
}

static __cold void fail_for_overflow(struct rxe_qp *qp, struct rxe_half *half, struct rxe_cq *cq)
{
	if (rxe_qp_state(qp) == IB_QPS_ERR)
		return;
	rxe_reason_set(rxe_reason_of(&half->debug), RXE_CAUSE_CQ_OVERFLOW,
		       "cq %u has overflowed, with all %d entries unpolled", cq->id.num,
		       cq->ibcq.cqe);
	if (rxe_qp_fail(qp, half))
		rxe_qp_report(qp, half, IB_EVENT_QP_FATAL, "QP_FATAL");
}

void rxe_qp_complete(struct rxe_qp *qp, struct rxe_cq *cq, struct ib_wc *wc, const char *opcode,
		     bool solicited)
{
	wc->qp = qp->ibqp;
	trace_complete_wr(&qp->id, wc->wr_id, opcode, rxe_status_name(wc->status));
	if (unlikely(wc->status))
		explain_status(qp, wc, opcode);
	if (unlikely(rxe_cq_push(cq, wc, solicited)))
		fail_for_overflow(qp, half_of(qp, wc), cq);
}

/* The receive half drops the request @pkt. Some reasons have no use for @rx, which may be NULL. */
void rxe_qp_drop(struct rxe_qp *qp, enum rxe_counter reason, const struct rxe_packet *pkt,
		 const struct rxe_rx *rx)
{
	rxe_drop(qp->id.dev, reason, pkt);
	rxe_notify(drop, qp, reason, pkt, rx);
}

static void forget_route(struct rxe_half *half)
{
	guard(spinlock_bh)(&half->lock);
	rxe_tx_forget_route(&half->tx);
}

/* A route refers to a netdev and a namespace, which may go when an address has. */
void rxe_qps_forget_routes(struct rxe_dev *dev)
{
	unsigned long qpn;
	struct rxe_qp *qp;

	rcu_read_lock();
	xa_for_each(&dev->qps.objects, qpn, qp) {
		forget_route(&qp->sender.half);
		forget_route(&qp->receiver.half);
		cond_resched_rcu();
	}
	rcu_read_unlock();
}
