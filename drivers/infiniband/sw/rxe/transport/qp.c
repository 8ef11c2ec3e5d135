// SPDX-License-Identifier: GPL-2.0-only
/* QP allocation, error states, asynchronous events and completions. */
#include <linux/memcontrol.h>
#include <linux/rcupdate_wait.h>

#include "transport/qp.h"

#include <trace/events/rxe.h>

/* QPs have their own cache, because kmalloc() would round their size up by half. */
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

static void free_qp_rcu(struct rcu_head *rcu)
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

/* Frees @qp after an RCU grace period. Its timers and work items must have been stopped. */
void rxe_qp_free(struct rxe_qp *qp)
{
	call_rcu(&qp->rcu, free_qp_rcu);
}

/* A consumer's event handler may call verbs, so it runs from a work item with no locks held. */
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

/* Queues an asynchronous event for the QP's consumer. Callable from any context. */
void rxe_qp_raise(struct rxe_qp *qp, enum ib_event_type event)
{
	set_bit(event, &qp->events);
	queue_work(rxe_wq, &qp->event_work);
}

/**
 * rxe_qp_save_error() - Record an error for "rdma resource" and for the diagnostics.
 * @qp: the QP
 * @half: the half whose reason explains the error
 * @name: name of the completion status or event; must be a string constant
 *
 * Context: @half must be locked.
 */
void rxe_qp_save_error(struct rxe_qp *qp, const struct rxe_half *half, const char *name)
{
	const struct rxe_reason *reason = rxe_half_reason(half);

	WRITE_ONCE(qp->last_error, name);
	rxe_notify(report, qp, name, rxe_cause_name(reason->cause), reason);
}

/* Like rxe_qp_save_error(), but also logs and raises @event. For errors that have no completion. */
void rxe_qp_report(struct rxe_qp *qp, const struct rxe_half *half, enum ib_event_type event,
		   const char *name)
{
	rxe_qp_save_error(qp, half, name);
	rxe_err(&qp->id, "failed with %s", name);
	rxe_qp_raise(qp, event);
}

/* Locks both halves, and disables bottom halves. */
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

/* Records a state change in the QP's history and in the trace. */
void rxe_qp_trace_state(struct rxe_qp *qp, enum ib_qp_state from, enum ib_qp_state to)
{
	if (from == to)
		return;
	WRITE_ONCE(qp->past_states, READ_ONCE(qp->past_states) << RXE_STATE_BITS | (to + 1));
	trace_qp_state(&qp->id, rxe_state_name(from), rxe_state_name(to));
}

/**
 * rxe_qp_fail() - Move a QP to the ERR state.
 * @qp: the QP
 * @half: the half whose reason explains the failure
 *
 * Both halves then flush their queues from their work items.
 *
 * Context: @half must be locked.
 * Return: false if the QP was already in ERR.
 */
bool rxe_qp_fail(struct rxe_qp *qp, const struct rxe_half *half)
{
	enum ib_qp_state old;

	/* Record the cause first: the other half starts flushing as soon as it sees the state. */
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

/*
 * Moves a UC or UD QP to SQE. Returns false if the receive half has just moved it to ERR. The send
 * half must be locked.
 */
bool rxe_qp_fail_sends(struct rxe_qp *qp)
{
	enum ib_qp_state old = rxe_qp_state(qp);

	if (old == IB_QPS_ERR || cmpxchg(&qp->state, old, IB_QPS_SQE) != old)
		return false;
	cmpxchg(&qp->failure, NULL, &qp->sender.half);
	rxe_qp_trace_state(qp, old, IB_QPS_SQE);
	return true;
}

/**
 * rxe_qp_route_is_too_small() - Check a message's first packet against the MTU of its route.
 * @qp: the QP
 * @half: the half that would send the message
 * @opcode: opcode of the first packet
 * @length: length of the message
 *
 * Context: @half must be locked.
 * Return: true if the packet is too large. The reason has then been recorded and logged.
 */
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

/*
 * Sets vendor_err, and logs any status but a flush. A flushed WQE gets the cause of the QP's
 * failure, or 0 if the consumer itself moved the QP to ERR.
 */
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

/**
 * rxe_qp_complete() - Add a completion to a CQ, and fail the QP if the CQ overflows.
 * @qp: the QP
 * @cq: its send or receive CQ
 * @wc: the completion; the QP and vendor_err are filled in here
 * @opcode: name of the operation, for logs and traces
 * @solicited: the message had the solicited event bit set
 *
 * Context: The half that owns the WQE must be locked.
 */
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

/*
 * Counts the request @pkt as dropped, and tells the diagnostics. The receive half must be locked.
 * @rx may be NULL if @reason does not depend on the packet's sender.
 */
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

/*
 * Drops the cached routes of all QPs when a GID is removed. A route holds references on a netdev
 * and a namespace, which may be going away too. May sleep.
 */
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
