// SPDX-License-Identifier: GPL-2.0-only
/* Creating, changing and destroying QPs and SRQs. */
#include "requests.h"

/* The connected QPs, by the hash of their GID and their number. */
static struct range *addresses;

static void count_queue(struct ibv_pd *handle, int change)
{
	struct pd *pd = object_tracked(handle, PD);

	if (pd)
		pd->num_queues += change;
}

static bool refuses_attr(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr, struct call call)
{
	return object_refuses(pd, PD, call) || object_refuses(attr->send_cq, CQ, call) ||
	       object_refuses(attr->recv_cq, CQ, call) || object_refuses(attr->srq, SRQ, call);
}

/*
 * Only RC, UC and UD QPs are tracked. The checker does not understand the requests of other types.
 */
static struct qp *create(struct ibv_qp *handle, const struct ibv_qp_init_attr *attr)
{
	struct cq *send_cq = object_tracked(attr->send_cq, CQ);
	struct cq *recv_cq = object_tracked(attr->recv_cq, CQ);
	struct qp *qp;

	if (!handle || attr->qp_type < IBV_QPT_RC || attr->qp_type > IBV_QPT_UD || !send_cq ||
	    !recv_cq)
		return NULL;
	qp = object_create(handle, QP, handle->context);
	qp->number = handle->qp_num;
	qp->type = attr->qp_type;
	qp->signal_all = attr->sq_sig_all;
	pthread_mutex_init(&qp->send_lock, NULL);
	list_init(&qp->batch);
	count_queue(handle->pd, 1);

	queue_init(&qp->send, &qp->object, handle->pd, attr->cap.max_send_wr,
		   attr->cap.max_send_sge);
	qp->send.qp = qp;
	qp->send.cq = send_cq;
	queue_init(&qp->receive, &qp->object, handle->pd, attr->cap.max_recv_wr,
		   attr->cap.max_recv_sge);
	qp->receive.qp = qp;
	qp->receive.cq = recv_cq;
	qp->receive.datagrams = qp->type == IBV_QPT_UD;

	recv_cq->has_srq |= !!attr->srq;
	qp->srq = object_tracked(attr->srq, SRQ);
	if (qp->srq) {
		qp->srq->num_qps++;
		qp->srq->queue.datagrams |= qp->receive.datagrams;
	}
	return qp;
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct call call = THIS_CALL(__func__);
	struct ibv_qp *handle;

	if (refuses_attr(pd, attr, call))
		return NULL;
	handle = REAL(ibv_create_qp)(pd, attr);
	enter(call);
	create(handle, attr);
	leave();
	return handle;
}

struct ibv_qp *check_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	/* struct ibv_qp_init_attr is a prefix of struct ibv_qp_init_attr_ex. */
	const struct ibv_qp_init_attr *plain = (struct ibv_qp_init_attr *)attr;
	struct context *parent = object_find(context, CONTEXT);
	struct call call = THIS_CALL("ibv_create_qp_ex");
	struct ibv_qp *handle;
	struct qp *qp;

	if (refuses_attr(attr->comp_mask & IBV_QP_INIT_ATTR_PD ? attr->pd : NULL, plain, call))
		return NULL;
	handle = parent->extended.create_qp_ex(context, attr);
	enter(call);
	qp = create(handle, plain);
	if (qp && attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		wr_intercept(qp, attr->send_ops_flags);
	leave();
	return handle;
}

/* Queries the provider for the QP's current state. */
enum ibv_qp_state qp_state(struct qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (qp->stopped ||
	    qp->object.context->query_qp(qp->object.handle, &attr, IBV_QP_STATE, &init))
		return IBV_QPS_ERR;
	return attr.qp_state;
}

/* Returns true if the QP will do no more work. A closing iWARP connection is in SQD or SQE. */
bool qp_is_final(const struct qp *qp, enum ibv_qp_state state)
{
	return state == IBV_QPS_ERR || (qp->object.context->iwarp && state > IBV_QPS_RTS);
}

bool qp_has_failed(struct qp *qp)
{
	return qp_is_final(qp, qp_state(qp));
}

/*
 * Records that the device no longer uses the QP's buffers. Their completions may still be queued.
 */
void qp_stop(struct qp *qp)
{
	if (qp->stopped)
		return;
	qp->stopped = true;
	queue_visit(&qp->send, request_release);
	queue_visit(&qp->receive, request_release);
	if (qp->srq)
		qp->srq->num_qps--;
}

/* An overflowing CQ fails its QPs without any completion, so infer that from the counts. */
static void check_overflow(struct qp *qp, struct cq *cq)
{
	unsigned int size = ((struct ibv_cq *)cq->object.handle)->cqe;

	if (cq->was_too_small && !qp->stopped && !qp->object.context->iwarp &&
	    cq->streak + cq->signaled + cq->receives > size && qp_has_failed(qp))
		report_error("cq_overflow", "created", &cq->object.created,
			     "QP %u has failed with more completions than the %u for which its ibv_cq has room",
			     qp->number, size);
}

/* Checks the requests that have not completed, before they are discarded. */
static void verify(struct qp *qp)
{
	queue_visit(&qp->send, request_verify);
	queue_visit(&qp->receive, request_verify);
	if (qp->srq && qp->srq->num_qps == 1 && !qp->stopped)
		queue_visit(&qp->srq->queue, request_verify);
	check_overflow(qp, qp->receive.cq);
}

void queues_at_exit(struct object *object)
{
	if (object->kind == QP)
		verify((struct qp *)object);
	else if (object->kind == SRQ)
		queue_visit(&((struct srq *)object)->queue, request_verify);
}

static void orphan_requests(struct queue *queue)
{
	while (!list_is_empty(&queue->requests))
		cq_adopt(queue->cq, first_request(&queue->requests));
}

static void reset(struct qp *qp)
{
	qp_stop(qp);
	requests_free(&qp->batch);
	orphan_requests(&qp->send);
	orphan_requests(&qp->receive);
	if (qp->address.end)
		range_remove(&addresses, &qp->address);
	qp->address.end = 0;
	qp->peer_address = 0;
}

static uint64_t address_of(const union ibv_gid *gid, uint32_t number)
{
	uint64_t hash = scramble(scramble(gid->global.subnet_prefix) + gid->global.interface_id);

	return hash >> 25 << 24 | number;
}

/* Returns the peer QP if it is in this process, or NULL. */
struct qp *qp_peer(const struct qp *qp)
{
	struct range *found = range_exact(addresses, qp->peer_address, qp->peer_address + 1);
	struct qp *peer = found ? OWNER(found, struct qp, address) : NULL;

	return peer && peer->peer_address == qp->address.start ? peer : NULL;
}

static void connect_qp(struct qp *qp, const struct ibv_qp_attr *attr, struct call call)
{
	const struct ibv_ah_attr *path = &attr->ah_attr;
	union ibv_gid gid;

	if (!path->is_global || qp->address.end ||
	    REAL(ibv_query_gid)(qp->object.context->object.handle, path->port_num,
				path->grh.sgid_index, &gid))
		return;
	enter(call);
	range_insert(&addresses, &qp->address, address_of(&gid, qp->number),
		     address_of(&gid, qp->number) + 1);
	qp->peer_address = address_of(&path->grh.dgid, attr->dest_qp_num);
	leave();
}

EXPORT int ibv_modify_qp(struct ibv_qp *handle, struct ibv_qp_attr *attr, int mask)
{
	struct qp *qp = object_tracked(handle, QP);
	struct call call = THIS_CALL(__func__);
	bool ends;
	int err;

	if (object_refuses(handle, QP, call))
		return EINVAL;
	if (!qp || !(mask & IBV_QP_STATE))
		return REAL(ibv_modify_qp)(handle, attr, mask);

	ends = attr->qp_state == IBV_QPS_RESET || qp_is_final(qp, attr->qp_state);
	if (ends) {
		enter(call);
		verify(qp);
		leave();
	}
	err = REAL(ibv_modify_qp)(handle, attr, mask);
	if (err)
		return err;
	if (mask & IBV_QP_AV && mask & IBV_QP_DEST_QPN)
		connect_qp(qp, attr, call);

	enter(call);
	if (ends)
		qp_stop(qp);
	if (attr->qp_state == IBV_QPS_RESET) {
		reset(qp);
		qp->stopped = false;
		if (qp->srq)
			qp->srq->num_qps++;
	}
	leave();
	return 0;
}

void qp_destroying(struct object *object)
{
	struct qp *qp = (struct qp *)object;

	verify(qp);
	if (qp->send.count && !qp->stopped)
		report_note("outstanding_sends", "posted",
			    &first_request(&qp->send.requests)->posted,
			    "QP %u is destroyed with %u sends that no polled completion covers",
			    qp->number, qp->send.count);
	qp_stop(qp);
}

void qp_destroyed(struct object *object)
{
	struct qp *qp = (struct qp *)object;

	reset(qp);
	count_queue(qp->send.pd, -1);
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
	return object_destroy(qp, QP, REAL(ibv_destroy_qp), THIS_CALL(__func__));
}

static struct ibv_srq *srq_created(struct ibv_srq *handle, const struct ibv_srq_attr *attr,
				   struct call call)
{
	struct srq *srq;

	if (!handle)
		return NULL;
	enter(call);
	srq = object_create(handle, SRQ, handle->context);
	if (srq) {
		queue_init(&srq->queue, &srq->object, handle->pd, attr->max_wr, attr->max_sge);
		count_queue(handle->pd, 1);
	}
	leave();
	return handle;
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct call call = THIS_CALL(__func__);

	if (object_refuses(pd, PD, call))
		return NULL;
	return srq_created(REAL(ibv_create_srq)(pd, attr), &attr->attr, call);
}

struct ibv_srq *check_create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	struct context *parent = object_find(context, CONTEXT);
	struct ibv_srq *handle = parent->extended.create_srq_ex(context, attr);

	if (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && attr->srq_type != IBV_SRQT_BASIC)
		return handle;
	return srq_created(handle, &attr->attr, THIS_CALL("ibv_create_srq_ex"));
}

/* Any CQ may still hold a completion for these receives, so the context keeps them. */
void srq_destroyed(struct object *object)
{
	struct queue *queue = &((struct srq *)object)->queue;

	while (!list_is_empty(&queue->requests)) {
		struct request *request = first_request(&queue->requests);

		request_orphan(request, &object->context->orphans);
		request_drop_buffers(request);
	}
	count_queue(queue->pd, -1);
}

EXPORT int ibv_destroy_srq(struct ibv_srq *srq)
{
	return object_destroy(srq, SRQ, REAL(ibv_destroy_srq), THIS_CALL(__func__));
}
