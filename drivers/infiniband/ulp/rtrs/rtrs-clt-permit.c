// SPDX-License-Identifier: GPL-2.0-only
/* Permits: the session's chunk ids, handed out to its user. */

#include <linux/sched/signal.h>

#include "rtrs-clt.h"

/* These limit what a server can make us allocate. blk-mq has the same maximum depth. */
#define RTRS_CLT_MAX_PERMITS	10240U
#define RTRS_CLT_MAX_MSG_SIZE	min_t(u32, PAGE_SIZE, U16_MAX)

/**
 * rtrs_clt_alloc_permits() - allocate a session's permits
 * @sess: the session
 * @limits: from the server's first accept
 *
 * Return: 0 or -ENOMEM. In both cases rtrs_clt_free_permits() cleans up.
 */
int rtrs_clt_alloc_permits(struct rtrs_clt_sess *sess, const struct rtrs_limits *limits)
{
	u32 depth = min(limits->queue_depth, RTRS_CLT_MAX_PERMITS);
	int err = -ENOMEM;

	sess->server_depth = limits->queue_depth;
	sess->msg_size = min(limits->max_hdr_size, RTRS_CLT_MAX_MSG_SIZE);
	sess->permits = kvcalloc(depth, sizeof(*sess->permits), GFP_KERNEL);
	sess->stale_ids = bitmap_zalloc(depth, GFP_KERNEL);
	if (sess->permits && sess->stale_ids)
		err = sbitmap_init_node(&sess->free_permits, depth, -1, GFP_KERNEL, NUMA_NO_NODE,
					false, true);
	if (err) {
		bitmap_free(sess->stale_ids);
		kvfree(sess->permits);
		sess->permits = NULL;
		return err;
	}
	sess->attrs.queue_depth = depth;

	for (u32 id = 0; id < depth; id++) {
		struct rtrs_permit *permit;

		permit = kzalloc(struct_size(permit, pdu, sess->pdu_size), RTRS_GFP_BULK);
		if (!permit)
			return -ENOMEM;
		sess->permits[id] = permit;
		permit->id = id;
		permit->buf = kmalloc(rtrs_clt_buf_size(sess), RTRS_GFP_BULK);
		if (!permit->buf)
			return -ENOMEM;
	}
	return 0;
}

/**
 * rtrs_clt_free_permits() - wait until every permit has been put, and free them
 * @sess: the session
 */
void rtrs_clt_free_permits(struct rtrs_clt_sess *sess)
{
	if (!sess->permits)
		return;
	wait_event(sess->permit_wait, !sbitmap_any_bit_set(&sess->free_permits));
	/* The last rtrs_clt_put_permit() may not have returned. */
	synchronize_rcu();

	for (u32 id = 0; id < sess->attrs.queue_depth && sess->permits[id]; id++) {
		kfree(sess->permits[id]->buf);
		kfree(sess->permits[id]);
	}
	bitmap_free(sess->stale_ids);
	sbitmap_free(&sess->free_permits);
	kvfree(sess->permits);
}

/* The wait is exclusive, so each waiter passes the wake-up on in case it left on a signal. */
static int rtrs_clt_wait_for_id(struct rtrs_clt_sess *sess, unsigned int state)
{
	DEFINE_WAIT(wait);
	int id;

	for (;;) {
		prepare_to_wait_exclusive(&sess->permit_wait, &wait, state);
		id = sbitmap_get(&sess->free_permits);
		if (id >= 0 || signal_pending_state(state, current))
			break;
		io_schedule();
	}
	finish_wait(&sess->permit_wait, &wait);
	wake_up(&sess->permit_wait);
	return id;
}

/**
 * rtrs_clt_get_permit() - reserve the server's memory for one request at a time
 * @clt: the session, which need not be connected
 * @con_type: which connection the permit's requests use
 * @wait: what to do if every permit is taken
 *
 * Context: Any with %RTRS_PERMIT_NOWAIT; else it may sleep.
 * Return: the permit, or NULL as @wait allows.
 */
struct rtrs_permit *rtrs_clt_get_permit(struct rtrs_clt_sess *clt,
					enum rtrs_clt_con_type con_type, enum wait_type wait)
{
	int id = sbitmap_get(&clt->free_permits);
	struct rtrs_permit *permit;

	if (unlikely(id < 0) && wait != RTRS_PERMIT_NOWAIT)
		id = rtrs_clt_wait_for_id(clt, wait == RTRS_PERMIT_WAIT ? TASK_UNINTERRUPTIBLE :
									  TASK_KILLABLE);
	if (unlikely(id < 0))
		return NULL;

	permit = clt->permits[id];
	refcount_set(&permit->refs, 1);
	permit->extent = (struct rtrs_extent) {};
	permit->more = false;
	permit->cpu = raw_smp_processor_id();
	permit->cid = con_type == RTRS_IO_CON ? 1 + permit->cpu % clt->nr_io_cons : 0;
	return permit;
}
EXPORT_SYMBOL(rtrs_clt_get_permit);

/**
 * rtrs_clt_put_permit() - give a permit back
 * @clt: the session
 * @permit: has no request outstanding; the request's conf_fn may put it
 *
 * Context: Any.
 */
void rtrs_clt_put_permit(struct rtrs_clt_sess *clt, struct rtrs_permit *permit)
{
	int id = permit->id;

	if (!refcount_dec_and_test(&permit->refs))
		return;

	rcu_read_lock();
	/* Order our accesses to the permit before the next owner's. */
	smp_mb__before_atomic();
	sbitmap_put(&clt->free_permits, id);
	if (wq_has_sleeper(&clt->permit_wait))
		wake_up(&clt->permit_wait);
	rcu_read_unlock();
}
EXPORT_SYMBOL(rtrs_clt_put_permit);

/**
 * rtrs_clt_set_polled() - send a permit's requests on a polled connection
 * @clt: the session; if it has no poll queues, nothing changes
 * @permit: has no request outstanding. The choice lasts until it is put.
 * @index: any number; it is taken modulo the number of poll queues
 *
 * Such a request completes only when rtrs_clt_rdma_cq_direct() is called with
 * the same @index, or when it fails because no path is left.
 *
 * Context: Any.
 */
void rtrs_clt_set_polled(struct rtrs_clt_sess *clt, struct rtrs_permit *permit,
			 unsigned int index)
{
	if (clt->nr_poll_cons)
		permit->cid = rtrs_clt_poll_cid(clt, index);
}
EXPORT_SYMBOL(rtrs_clt_set_polled);

/**
 * rtrs_clt_set_extent() - set the range that a permit's requests modify
 * @permit: a permit that has not been used for a request yet
 * @extent: copied; it lasts until the permit is put
 *
 * Such a request is refused with -EAGAIN while it overlaps a stale one, which
 * the server might otherwise run after it.
 *
 * Context: Any.
 */
void rtrs_clt_set_extent(struct rtrs_permit *permit, const struct rtrs_extent *extent)
{
	permit->extent = *extent;
}
EXPORT_SYMBOL(rtrs_clt_set_extent);

/**
 * rtrs_clt_set_more() - let a permit's next request wait for others to be sent with
 * @permit: has no request outstanding
 *
 * The caller is about to submit more requests, and must call rtrs_clt_flush() after the last
 * of them. A batch takes one doorbell, and with packed messages one message.
 *
 * Context: Any.
 */
void rtrs_clt_set_more(struct rtrs_permit *permit)
{
	permit->more = true;
}
EXPORT_SYMBOL(rtrs_clt_set_more);

/**
 * rtrs_permit_to_pdu() - get the user's private area in a permit
 * @permit: the permit
 *
 * Return: an area of the size given to rtrs_clt_open(). It is zeroed once, when
 * the session is opened.
 */
void *rtrs_permit_to_pdu(struct rtrs_permit *permit)
{
	return permit->pdu;
}
EXPORT_SYMBOL(rtrs_permit_to_pdu);
