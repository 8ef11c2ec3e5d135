// SPDX-License-Identifier: GPL-2.0-only
/* Creating, querying and destroying queue pairs. */
#include <linux/memcontrol.h>

#include "transport/strict.h"
#include "verbs/limits.h"
#include "verbs/objects.h"
#include "verbs/verbs.h"

static int check_type(const struct rxe_id *id, const struct ib_qp_init_attr *init)
{
	switch (init->qp_type) {
	case IB_QPT_RC:
	case IB_QPT_UC:
	case IB_QPT_UD:
		return 0;
	case IB_QPT_GSI:
		return rxe_check_port(id, init->port_num);
	default:
		return rxe_refuse(id, -EOPNOTSUPP,
				  "QP type %u is not supported, only RC, UC and UD", init->qp_type);
	}
}

static int check_init_attr(const struct rxe_id *id, const struct ib_qp_init_attr *init,
			   const struct ib_udata *udata)
{
	u32 max_wr = rxe_limit(id->dev, RXE_LIMIT_QP_WR);
	u32 max_sge = rxe_limit(id->dev, RXE_LIMIT_SGE);
	const struct ib_qp_cap *cap = &init->cap;
	int err;

	err = check_type(id, init);
	if (err)
		return err;
	err = rxe_check_flags(id, "create_flags", init->create_flags, 0);
	if (err)
		return err;
	err = rxe_check_udata(id, udata, sizeof(struct rxe_create_qp_resp));
	if (err)
		return err;
	err = rxe_check_limit(id, "max_send_wr", cap->max_send_wr, 0, max_wr);
	if (err)
		return err;
	err = rxe_check_limit(id, "max_send_sge", cap->max_send_sge, 0, max_sge);
	if (err)
		return err;
	err = rxe_check_limit(id, "max_inline_data", cap->max_inline_data, 0,
			      rxe_limit(id->dev, RXE_LIMIT_INLINE));
	if (err)
		return err;
	if (!init->send_cq || !init->recv_cq)
		return rxe_refuse(id, -EINVAL, "it needs both a send CQ and a receive CQ");
	if (init->srq)
		return 0;
	err = rxe_check_limit(id, "max_recv_wr", cap->max_recv_wr, 0, max_wr);
	if (err)
		return err;
	return rxe_check_limit(id, "max_recv_sge", cap->max_recv_sge, 0, max_sge);
}

static int create_queues(struct rxe_qp *qp, const struct ib_qp_init_attr *init,
			 struct ib_udata *udata)
{
	struct ib_ucontext *context = rxe_udata_context(udata);
	struct rxe_receiver *recv = &qp->receiver;
	struct rxe_create_qp_resp response = {};
	struct ib_qp_cap *cap = &qp->attr.cap;
	u32 room;
	int err;

	/*
	 * SGEs and inline data share the same space in a slot. Grant all of it for both uses,
	 * because some programs send inline without asking for inline space.
	 */
	room = max_t(u32, init->cap.max_inline_data,
		     (init->cap.max_send_sge ?: 1) * sizeof(struct rxe_sge));
	cap->max_inline_data = min(room, rxe_limit(qp->id.dev, RXE_LIMIT_INLINE));
	cap->max_send_sge = min_t(u32, room / sizeof(struct rxe_sge),
				  rxe_limit(qp->id.dev, RXE_LIMIT_SGE));
	err = rxe_ring_create(&qp->sender.ring, &qp->id, init->cap.max_send_wr,
			      sizeof(struct rxe_send_wqe) + room, context, &response.sq_mi);
	if (err)
		return err;
	cap->max_send_wr = qp->sender.ring.mask;
	cap->max_rdma_ctxs = init->cap.max_rdma_ctxs;

	if (init->srq) {
		recv->rq = &to_rxe_srq(init->srq)->rq;
	} else {
		recv->rq = &recv->own_rq;
		err = rxe_rq_init(recv->rq, &qp->id, qp->pd, init->cap.max_recv_wr,
				  init->cap.max_recv_sge, context, &response.rq_mi);
		if (err)
			return err;
		cap->max_recv_wr = recv->rq->ring.mask;
		cap->max_recv_sge = init->cap.max_recv_sge;
	}
	return rxe_respond(&qp->id, udata, &response, sizeof(response));
}

static void destroy_queues(struct rxe_qp *qp)
{
	rxe_ring_destroy(&qp->receiver.own_rq.ring);
	rxe_ring_destroy(&qp->sender.ring);
}

static void init_fields(struct rxe_qp *qp, struct ib_qp *ibqp, const struct ib_qp_init_attr *init)
{
	qp->ibqp = ibqp;
	qp->pd = ibqp->pd;
	qp->send_cq = to_rxe_cq(init->send_cq);
	qp->recv_cq = to_rxe_cq(init->recv_cq);
	qp->type = init->qp_type;
	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	qp->mtu_shift = ilog2(RXE_MAX_MTU);
	qp->attr.port_num = RXE_PORT;
	qp->sender.watch.depth = init->cap.max_send_wr;
}

static void init_owner(struct rxe_qp *qp, struct ib_udata *udata)
{
	struct rxe_owner *owner = &qp->owner;
	struct rxe_context *context;

	if (!udata) {
		qp->ordinal = atomic_inc_return(&qp->id.dev->kernel_qps_created);
		strscpy(owner->comm, qp->ibqp->res.kern_name ?: "kernel", sizeof(owner->comm));
		return;
	}
	context = to_rxe_context(rxe_udata_context(udata));
	owner->pid = get_pid(task_tgid(current));
	owner->uid = current_euid();
	owner->context = context->id.num;
	owner->memcg = get_mem_cgroup_from_mm(current->mm);
	qp->ordinal = atomic_inc_return(&context->qps_created);
	get_task_comm(owner->comm, current->group_leader);
}

static u32 seed_of(struct ib_udata *udata)
{
	return udata ? READ_ONCE(to_rxe_context(rxe_udata_context(udata))->seed) : 0;
}

static int create_qp(struct rxe_qp_handle *handle, struct rxe_id *id, struct ib_qp_init_attr *init,
		     struct ib_udata *udata)
{
	struct rxe_pool *pool = &id->dev->qps;
	struct rxe_qp *qp;
	int err;

	err = check_init_attr(id, init, udata);
	if (err)
		return err;

	qp = rxe_qp_alloc(init->srq ? to_rxe_srq(init->srq)->rq.max_sge : init->cap.max_recv_sge);
	if (!qp)
		return rxe_refuse(id, -ENOMEM, "no memory for the QP");

	err = init->qp_type == IB_QPT_GSI ? rxe_pool_reserve_at(pool, id, RXE_GSI_QPN) :
					    rxe_pool_reserve(pool, id, RXE_GFP_CHARGED);
	if (err)
		goto free_qp;

	qp->id = *id;
	qp->user = udata;
	init_fields(qp, &handle->ibqp, init);
	init_owner(qp, udata);
	rxe_qp_init(qp);
	if (IS_ENABLED(CONFIG_RDMA_RXE_DIAG))
		err = rxe_strict_init(qp, seed_of(udata));
	if (!err)
		err = create_queues(qp, init, udata);
	if (err)
		goto destroy_queues;

	init->cap = qp->attr.cap;
	handle->ibqp.qp_num = id->num;
	handle->qp = qp;
	BUILD_BUG_ON(offsetof(struct rxe_qp, id));
	rxe_pool_publish(pool, id, qp);
	return 0;

destroy_queues:
	destroy_queues(qp);
	rxe_pool_remove(pool, id);
free_qp:
	rxe_qp_free(qp);
	return err;
}

static int rxe_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct rxe_qp_handle *handle = container_of(ibqp, struct rxe_qp_handle, ibqp);
	struct rxe_id id = RXE_ID(to_rxe_dev(ibqp->device), "qp");

	return rxe_verb_done(create_qp, &id, create_qp(handle, &id, init, udata));
}

static int rxe_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			struct ib_qp_init_attr *init)
{
	struct rxe_requester_status status;
	struct rxe_qp *qp;
	u32 expected_psn;

	guard(rcu)();
	qp = to_rxe_qp_rcu(ibqp);
	if (!qp) {
		/* Do not fail, because that would abort the core's dump of all QPs. */
		*attr = (struct ib_qp_attr){ .qp_state = IB_QPS_RESET };
		*init = (struct ib_qp_init_attr){ .qp_type = ibqp->qp_type };
		return 0;
	}

	rxe_qp_lock(qp);
	qp->service->query(qp, &status, &expected_psn);
	*attr = qp->attr;
	attr->qp_state = qp->state;
	attr->cur_qp_state = qp->state;
	attr->sq_psn = status.next_psn & RXE_PSN_MASK;
	attr->rq_psn = expected_psn & RXE_PSN_MASK;
	attr->sq_draining = qp->sender.draining;
	rxe_qp_unlock(qp);

	*init = (struct ib_qp_init_attr){
		.event_handler = ibqp->event_handler,
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.cap = attr->cap,
		.sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = qp->type,
		.port_num = RXE_PORT,
	};
	return rxe_verb_done(query_qp, &qp->id, 0);
}

static int rxe_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct rxe_qp *qp = to_rxe_qp(ibqp);

	WRITE_ONCE(container_of(ibqp, struct rxe_qp_handle, ibqp)->qp, NULL);

	/*
	 * Shut the QP down before removing it from the pool, so that rxe_qps_forget_routes() can
	 * find it for as long as it has a route.
	 */
	rxe_qp_shut_down(qp);
	rxe_pool_remove(&qp->id.dev->qps, &qp->id);
	destroy_queues(qp);

	rxe_verb_done(destroy_qp, &qp->id, 0);
	rxe_qp_free(qp);
	return 0;
}

const struct ib_device_ops rxe_qp_ops = {
	.create_qp = rxe_create_qp,
	.query_qp = rxe_query_qp,
	.destroy_qp = rxe_destroy_qp,
	INIT_RDMA_OBJ_SIZE(ib_qp, rxe_qp_handle, ibqp),
};
