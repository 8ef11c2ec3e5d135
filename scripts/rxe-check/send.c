// SPDX-License-Identifier: GPL-2.0-only
/* Checks of the send queue, and the wrapper of ibv_post_send(). */
#include "requests.h"

/* How long to wait for the last bytes of a READ once all others have arrived. */
#define TAIL_WAIT_MS	1000

/* The modified work request for the provider. It outlives @request, which can complete at once. */
struct draft {
	struct ibv_send_wr wr;
	struct ibv_sge bounce;
	struct request *request;
	struct ibv_send_wr *original;
};

/*
 * Returns true if the send queue has room. On an HCA, a request occupies its slot until its own or
 * a later completion has been polled, and a post to a full queue fails with ENOMEM. A program may
 * expect that and retry, which withdraws the finding.
 */
bool send_has_room(struct qp *qp, uint64_t wr_id)
{
	struct queue *queue = &qp->send;

	if (queue->count + qp->batch_len < queue->capacity) {
		if (queue->suspected && wr_id == qp->refused_wr_id) {
			queue->suspected = false;
			report_withdraw(queue->suspicion);
		}
		return true;
	}
	queue->suspected = true;
	qp->refused_wr_id = list_is_empty(&qp->batch) ? wr_id : first_request(&qp->batch)->wr_id;
	report_suspicion(queue->suspicion, "send_queue_overflow", "the oldest was posted",
			 queue->count ? &first_request(&queue->requests)->posted : NULL,
			 "QP %u has max_send_wr %u, and as many sends that no polled completion covers; the one with wr_id %#lx fails with ENOMEM, as on a card",
			 qp->number, queue->capacity, wr_id);
	return false;
}

/*
 * A fenced request may use the data of earlier READs, so their bounce buffers must be copied first.
 */
bool send_must_wait(const struct qp *qp, unsigned int flags)
{
	return flags & IBV_SEND_FENCE && qp->num_bounced;
}

static bool waits_for_data(const struct request *request)
{
	return request->opcode == IBV_WR_RDMA_READ && request->bounce && !request->delivered;
}

static bool reads_are_filled(struct queue *queue, bool with_tails)
{
	for (struct list *node = queue->requests.next; node != &queue->requests;
	     node = node->next) {
		struct request *request = OWNER(node, struct request, in_queue);

		if (waits_for_data(request) && !bounce_is_filled(request->bounce, with_tails))
			return false;
	}
	return true;
}

static void deliver_early(struct request *request)
{
	if (!waits_for_data(request))
		return;
	for (int i = 0; i < request->num_pieces; i++)
		buffer_verify(&request->pieces[i], false);
	bounce_deliver(request, request->length);
	for (int i = 0; i < request->num_pieces; i++)
		buffer_refresh(&request->pieces[i]);
}

/* Waits for the QP's READs and delivers their data, without polling. Drops the lock temporarily. */
void send_await_reads(struct qp *qp)
{
	int tail_ms = TAIL_WAIT_MS;

	while (tail_ms && !reads_are_filled(&qp->send, true)) {
		if (qp_state(qp) != IBV_QPS_RTS)
			return;
		tail_ms -= reads_are_filled(&qp->send, false);
		nap();
	}
	/* A word that has changed may still be only partly written, so wait a little longer. */
	nap();
	queue_visit(&qp->send, deliver_early);
}

void send_set_ah(struct request *request, struct ibv_ah *handle)
{
	struct ah *ah = object_find(handle, AH);

	if (ah && ah->object.state == DESTROYED) {
		request->blamed = true;
		report_error("used_after_destroy", "destroyed", &ah->object.destroyed,
			     "%s has an ibv_ah that has been destroyed", request_name(request));
	} else if (object_tracked(handle, AH) && list_is_empty(&request->in_ah)) {
		list_append(&ah->requests, &request->in_ah);
	}
}

static void pass_fence(struct qp *qp, const struct request *request)
{
	qp->fenced_at = request->serial;
	while (qp->remote_reads) {
		struct range *read = qp->remote_reads;

		range_remove(&qp->remote_reads, read);
		read->end = 0;
	}
}

/* The responder may execute a later request before it reads the data for a READ. */
static void check_overtaking(struct qp *qp, const struct request *request)
{
	bool invalidates = request->opcode == IBV_WR_SEND_WITH_INV;
	uint64_t start = invalidates ? 0 : request->remote_addr;
	uint64_t end = invalidates ? UINT64_MAX : start + request->length;
	struct range *range = NULL;

	while ((range = range_next(qp->remote_reads, start, end, range))) {
		const struct request *read = OWNER(range, struct request, remote);

		if (read->rkey != request->rkey)
			continue;
		report_error("missing_fence", "posted", &read->posted,
			     "%s can %s the remote memory before %s has read it; it needs IBV_SEND_FENCE",
			     request_name(request), invalidates ? "invalidate" : "change",
			     request_name(read));
		return;
	}
}

void send_begin(struct request *request)
{
	bool writes = request->opcode == IBV_WR_RDMA_WRITE ||
		      request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM || is_atomic(request);
	bool reads = request->opcode == IBV_WR_RDMA_READ;
	struct qp *qp = request->queue->qp;

	if (request->flags & IBV_SEND_FENCE)
		pass_fence(qp, request);
	if (request->flags & IBV_SEND_SIGNALED) {
		qp->send.cq->last_signaled_post = request->posted;
		qp->send.cq->armed_late = false;
	}
	request_begin(request);
	if (qp->stopped)
		return;
	if (reads || writes)
		key_check_remote(request);
	if ((writes && request->length) || request->opcode == IBV_WR_SEND_WITH_INV)
		check_overtaking(qp, request);
	else if (reads && request->remote_addr + request->length > request->remote_addr)
		range_insert(&qp->remote_reads, &request->remote, request->remote_addr,
			     request->remote_addr + request->length);
}

static struct draft *make_draft(struct qp *qp, struct ibv_send_wr *wr)
{
	struct request *request = request_create(&qp->send, wr->wr_id, wr->opcode, wr->send_flags);
	struct draft *draft = heap_alloc(sizeof(*draft));

	*draft = (struct draft){ .wr = *wr, .request = request, .original = wr };
	draft->wr.next = NULL;
	draft->wr.wr_id = request->token.start;
	if (qp->type == IBV_QPT_UD) {
		send_set_ah(request, wr->wr.ud.ah);
	} else if (wr->opcode == IBV_WR_SEND_WITH_INV) {
		request->rkey = wr->invalidate_rkey;
	} else {
		request->remote_addr = wr->wr.rdma.remote_addr;
		request->rkey = is_atomic(request) ? wr->wr.atomic.rkey : wr->wr.rdma.rkey;
	}
	if (wr->opcode != IBV_WR_LOCAL_INV && wr->opcode != IBV_WR_BIND_MW)
		draft->wr.sg_list = request_set_sges(request, wr->sg_list, &draft->wr.num_sge);
	if (request->bounce) {
		draft->bounce = request->bounce->sge;
		draft->wr.sg_list = &draft->bounce;
	}
	send_begin(request);
	return draft;
}

/* Posts a list of drafts without the lock, and frees them. */
static int submit(struct qp *qp, struct ibv_send_wr *drafts, struct ibv_send_wr **bad_wr)
{
	struct ibv_send_wr *refused = drafts;
	struct call call = current;
	bool unposted = false;
	int err;

	leave();
	err = qp->object.context->ops.post_send(qp->object.handle, drafts, &refused);
	enter(call);
	/* If its doorbell fails, the rxe provider discards all requests and sets bad_wr to NULL. */
	refused = refused ?: drafts;
	while (drafts) {
		struct draft *draft = (struct draft *)drafts;

		if (err && drafts == refused) {
			*bad_wr = draft->original;
			unposted = true;
		}
		/* The request may have been flushed and polled already. */
		if (unposted && request_find(draft->wr.wr_id))
			request_free(draft->request);
		drafts = drafts->next;
		heap_free(draft, sizeof(*draft));
	}
	return err;
}

/* Posts the whole list in one call, unless a fence in it has to wait for earlier READs. */
static int post_sends(struct qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	int err = 0;

	while (wr && !err) {
		struct ibv_send_wr *drafts = NULL, **end = &drafts;

		if (send_must_wait(qp, wr->send_flags))
			send_await_reads(qp);
		while (wr && !(drafts && send_must_wait(qp, wr->send_flags)) &&
		       send_has_room(qp, wr->wr_id)) {
			*end = &make_draft(qp, wr)->wr;
			end = &(*end)->next;
			wr = wr->next;
		}
		if (!drafts) {
			*bad_wr = wr;
			return ENOMEM;
		}
		err = submit(qp, drafts, bad_wr);
	}
	return err;
}

int check_post_send(struct ibv_qp *handle, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct call call = THIS_CALL("ibv_post_send");
	struct qp *qp = object_tracked(handle, QP);
	int err;

	if (object_refuses(handle, QP, call)) {
		*bad_wr = wr;
		return EINVAL;
	}
	if (!qp)
		return context_of(handle)->ops.post_send(handle, wr, bad_wr);
	pthread_mutex_lock(&qp->send_lock);
	enter(call);
	err = post_sends(qp, wr, bad_wr);
	leave();
	pthread_mutex_unlock(&qp->send_lock);
	return err;
}

/* Binding a window of type 1 posts a request too. */
int check_bind_mw(struct ibv_qp *handle, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct call call = THIS_CALL("ibv_bind_mw");
	struct qp *qp = object_tracked(handle, QP);
	struct ibv_mw_bind copy = *bind;
	struct request *request;
	int err = ENOMEM;

	if (!qp)
		return object_refuses(handle, QP, call) ? EINVAL :
		       context_of(handle)->ops.bind_mw(handle, mw, bind);
	pthread_mutex_lock(&qp->send_lock);
	enter(call);
	if (send_must_wait(qp, bind->send_flags))
		send_await_reads(qp);
	if (send_has_room(qp, bind->wr_id)) {
		request = request_create(&qp->send, bind->wr_id, IBV_WR_BIND_MW, bind->send_flags);
		copy.wr_id = request->token.start;
		send_begin(request);
		leave();
		err = qp->object.context->ops.bind_mw(handle, mw, &copy);
		enter(call);
		if (err && request_find(copy.wr_id))
			request_free(request);
	}
	leave();
	pthread_mutex_unlock(&qp->send_lock);
	return err;
}
