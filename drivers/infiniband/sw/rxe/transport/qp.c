// SPDX-License-Identifier: GPL-2.0-only
/* A QP's state, its events and its completions. */
#include <linux/rcupdate_wait.h>

#include "log.h"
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
	struct rxe_qp *qp = kmem_cache_zalloc(qp_cache, GFP_KERNEL);

	if (!qp)
		return NULL;

	INIT_WORK(&qp->event_work, deliver_events);
	qp->receiver.receive.sge = kcalloc(max_recv_sge ?: 1, sizeof(struct rxe_sge),
					   GFP_KERNEL_ACCOUNT);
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

/* For an error that has no completion to carry it. */
void rxe_qp_report(struct rxe_qp *qp, enum ib_event_type event, const char *name)
{
	WRITE_ONCE(qp->last_error, name);
	rxe_err(&qp->id, "failed with %s", name);
	rxe_qp_raise(qp, event);
}

void rxe_qp_lock(struct rxe_qp *qp)
	__acquires(&qp->sender.half.lock) __acquires(&qp->receiver.half.lock)
{
	spin_lock_bh(&qp->sender.half.lock);
	spin_lock(&qp->receiver.half.lock);
}

void rxe_qp_unlock(struct rxe_qp *qp)
	__releases(&qp->receiver.half.lock) __releases(&qp->sender.half.lock)
{
	spin_unlock(&qp->receiver.half.lock);
	spin_unlock_bh(&qp->sender.half.lock);
}

void rxe_qp_trace_state(const struct rxe_qp *qp, enum ib_qp_state from, enum ib_qp_state to)
{
	if (from != to)
		trace_qp_state(&qp->id, rxe_state_name(from), rxe_state_name(to));
}

/* Moves the QP to ERR. Returns false if it was there already, and so has its cause. */
bool rxe_qp_fail(struct rxe_qp *qp)
{
	enum ib_qp_state old = xchg(&qp->state, IB_QPS_ERR);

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
	rxe_qp_trace_state(qp, old, IB_QPS_SQE);
	return true;
}

void rxe_qp_complete(struct rxe_qp *qp, struct rxe_cq *cq, struct ib_wc *wc, const char *opcode,
		     bool solicited)
{
	wc->qp = qp->ibqp;
	trace_complete_wr(&qp->id, wc->wr_id, opcode, rxe_status_name(wc->status));
	if (unlikely(wc->status && wc->status != IB_WC_WR_FLUSH_ERR)) {
		WRITE_ONCE(qp->last_error, rxe_status_name(wc->status));
		rxe_err(&qp->id, "%s completed with %s", opcode, rxe_status_name(wc->status));
	}

	if (unlikely(rxe_cq_push(cq, wc, solicited)) && rxe_qp_fail(qp))
		rxe_qp_report(qp, IB_EVENT_QP_FATAL, "QP_FATAL");
}

static void forget_route(struct rxe_half *half)
{
	guard(spinlock_bh)(&half->lock);
	rxe_flow_forget_route(&half->tx.flow);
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
