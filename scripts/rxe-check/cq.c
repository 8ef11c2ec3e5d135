// SPDX-License-Identifier: GPL-2.0-only
/* Creating CQs, and polling them with ibv_poll_cq() or ibv_start_poll(). */
#include "requests.h"

static struct cq *create(struct ibv_cq *handle, struct ibv_context *context,
			 struct ibv_comp_channel *channel)
{
	struct cq *cq = object_create(handle, CQ, context);

	if (!cq)
		return NULL;
	pthread_mutex_init(&cq->poll_lock, NULL);
	list_init(&cq->orphans);
	list_init(&cq->in_channel);
	cq->last_user = pthread_self();
	cq->channel = object_tracked(channel, CHANNEL);
	if (cq->channel)
		list_append(&cq->channel->cqs, &cq->in_channel);
	return cq;
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				    struct ibv_comp_channel *channel, int comp_vector)
{
	struct call call = THIS_CALL(__func__);
	struct ibv_cq *handle;

	if (object_refuses(context, CONTEXT, call) || object_refuses(channel, CHANNEL, call))
		return NULL;
	handle = REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
	enter(call);
	create(handle, context, channel);
	leave();
	return handle;
}

void cq_destroyed(struct object *object)
{
	struct cq *cq = (struct cq *)object;

	requests_free(&cq->orphans);
	list_remove(&cq->in_channel);
}

EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
	return object_destroy(cq, CQ, REAL(ibv_destroy_cq), THIS_CALL(__func__));
}

static void was_polled(struct cq *cq, int count)
{
	if (count && !cq->in_streak)
		cq->streak = 0;
	cq->streak += count;
	cq->in_streak = count;
	cq->last_user = pthread_self();
	cq->polled_since_arming = true;
	cq->armed_late = false;
	__atomic_store_n(&cq->quiet, !count, __ATOMIC_RELAXED);
}

/*
 * Handles a poll that found the CQ empty. Programs spin on that, so take the lock only if there is
 * something to update. @newest_orphan was read before the poll, so the orphans up to it will never
 * complete and can be freed.
 */
static void found_empty(struct cq *cq, uint64_t newest_orphan)
{
	if (__atomic_load_n(&cq->quiet, __ATOMIC_RELAXED) && !newest_orphan)
		return;
	enter((struct call){});
	was_polled(cq, 0);
	if (newest_orphan == cq->newest_orphan) {
		requests_free(&cq->orphans);
		cq->newest_orphan = 0;
	}
	leave();
}

int check_poll_cq(struct ibv_cq *handle, int wanted, struct ibv_wc *wc)
{
	struct cq *cq = object_find(handle, CQ);
	typeof(check_poll_cq) *poll;
	uint64_t newest_orphan;
	int count;

	if (cq && cq->object.state == DESTROYED) {
		object_refuses(handle, CQ, THIS_CALL("ibv_poll_cq"));
		return -1;
	}
	poll = context_of(handle)->ops.poll_cq;
	if (!cq || cq->object.state != LIVE || wanted <= 0)
		return poll(handle, wanted, wc);

	pthread_mutex_lock(&cq->poll_lock);
	newest_orphan = __atomic_load_n(&cq->newest_orphan, __ATOMIC_ACQUIRE);
	if (cq->has_peeked) {
		*wc = cq->peeked;
		cq->has_peeked = false;
		count = wanted > 1 ? poll(handle, wanted - 1, wc + 1) : 0;
		count = 1 + MAX(count, 0);
	} else {
		count = poll(handle, wanted, wc);
	}
	if (count > 0) {
		enter(THIS_CALL("ibv_poll_cq"));
		was_polled(cq, count);
		for (int i = 0; i < count; i++)
			wc[i].wr_id = completion_polled(cq, &wc[i]);
		leave();
	} else if (!count) {
		found_empty(cq, newest_orphan);
	}
	pthread_mutex_unlock(&cq->poll_lock);
	return count;
}

/* poll_lock is not needed: the provider excludes other pollers until ibv_end_poll(). */
static void take_current(struct cq *cq, struct ibv_cq_ex *handle, struct call call)
{
	struct ibv_wc wc = { .wr_id = handle->wr_id, .status = handle->status };

	if (wc.status) {
		wc.vendor_err = ibv_wc_read_vendor_err(handle);
	} else {
		wc.opcode = ibv_wc_read_opcode(handle);
		wc.byte_len = ibv_wc_read_byte_len(handle);
	}
	enter(call);
	was_polled(cq, 1);
	handle->wr_id = completion_polled(cq, &wc);
	leave();
}

static int check_start_poll(struct ibv_cq_ex *handle, struct ibv_poll_cq_attr *attr)
{
	struct cq *cq = object_find(handle, CQ);
	uint64_t newest_orphan = __atomic_load_n(&cq->newest_orphan, __ATOMIC_ACQUIRE);
	int err;

	if (cq->object.state == DESTROYED) {
		object_refuses(handle, CQ, THIS_CALL("ibv_start_poll"));
		return EINVAL;
	}
	err = cq->extended.start_poll(handle, attr);
	if (!err)
		take_current(cq, handle, THIS_CALL("ibv_start_poll"));
	else if (err == ENOENT)
		found_empty(cq, newest_orphan);
	return err;
}

static int check_next_poll(struct ibv_cq_ex *handle)
{
	struct cq *cq = object_find(handle, CQ);
	int err = cq->extended.next_poll(handle);

	if (!err)
		take_current(cq, handle, THIS_CALL("ibv_next_poll"));
	return err;
}

struct ibv_cq_ex *check_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct call call = THIS_CALL("ibv_create_cq_ex");
	struct context *parent = object_find(context, CONTEXT);
	struct ibv_cq_init_attr_ex copy = *attr;
	struct ibv_cq_ex *handle;
	struct cq *cq;

	if (object_refuses(context, CONTEXT, call) || object_refuses(attr->channel, CHANNEL, call))
		return NULL;
	/* The checker needs byte_len, to know how much of a bounce buffer to copy. */
	copy.wc_flags |= IBV_WC_EX_WITH_BYTE_LEN;
	handle = parent->extended.create_cq_ex(context, &copy);
	enter(call);
	cq = create(ibv_cq_ex_to_cq(handle), context, attr->channel);
	if (cq) {
		cq->may_overrun = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS &&
				  attr->flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
		cq->extended = *handle;
		handle->start_poll = check_start_poll;
		handle->next_poll = check_next_poll;
	}
	leave();
	return handle;
}
