// SPDX-License-Identifier: GPL-2.0-only
/* Posting receives, to a QP or an SRQ. */
#include "requests.h"

static int post_to_provider(struct queue *queue, struct ibv_recv_wr *wr)
{
	const struct ibv_context_ops *ops = &queue->owner->context->ops;
	struct ibv_recv_wr *bad_wr;

	return queue->qp ? ops->post_recv(queue->owner->handle, wr, &bad_wr) :
			   ops->post_srq_recv(queue->owner->handle, wr, &bad_wr);
}

/* Each completion identifies its receive by token, so concurrent posts need not be serialised. */
static int post_receives(struct queue *queue, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr,
			 struct call call)
{
	for (; wr; wr = wr->next) {
		struct ibv_recv_wr copy = { .num_sge = wr->num_sge };
		struct request *request;
		int err;

		enter(call);
		request = request_create(queue, wr->wr_id, OPCODE_RECEIVE, 0);
		copy.wr_id = request->token.start;
		copy.sg_list = request_set_sges(request, wr->sg_list, &copy.num_sge);
		request_begin(request);
		leave();

		err = post_to_provider(queue, &copy);
		if (err) {
			enter(call);
			request_free(request);
			leave();
			*bad_wr = wr;
			return err;
		}
	}
	return 0;
}

int check_post_recv(struct ibv_qp *handle, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct call call = THIS_CALL("ibv_post_recv");
	struct qp *qp = object_tracked(handle, QP);

	if (qp)
		return post_receives(&qp->receive, wr, bad_wr, call);
	if (!object_refuses(handle, QP, call))
		return context_of(handle)->ops.post_recv(handle, wr, bad_wr);
	*bad_wr = wr;
	return EINVAL;
}

int check_post_srq_recv(struct ibv_srq *handle, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct call call = THIS_CALL("ibv_post_srq_recv");
	struct srq *srq = object_tracked(handle, SRQ);

	if (srq)
		return post_receives(&srq->queue, wr, bad_wr, call);
	if (!object_refuses(handle, SRQ, call))
		return context_of(handle)->ops.post_srq_recv(handle, wr, bad_wr);
	*bad_wr = wr;
	return EINVAL;
}
