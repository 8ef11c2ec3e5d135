// SPDX-License-Identifier: GPL-2.0-only
/* Submitting requests: path selection, failover and timeouts. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/uio.h>
#include <trace/events/rtrs.h>

#include "rtrs-clt.h"

/* The path with the lowest cost is chosen. */
static unsigned long rtrs_clt_cost(struct rtrs_clt_sess *sess, struct rtrs_clt_link *cl)
{
	switch (READ_ONCE(sess->policy)) {
	case RTRS_CLT_ROUND_ROBIN:
		return cl->path->seq - this_cpu_read(*sess->last_used) - 1;
	case RTRS_CLT_MIN_LATENCY:
		return READ_ONCE(cl->link.hb.latency_ns) ?: ULONG_MAX;
	default:
		return atomic_read(&cl->path->inflight);
	}
}

static struct rtrs_clt_link *rtrs_clt_choose(struct rtrs_clt_sess *sess)
{
	struct rtrs_clt_link *best = NULL;
	struct rtrs_clt_path *path;

	list_for_each_entry_rcu(path, &sess->paths, entry) {
		struct rtrs_clt_link *cl = rtrs_clt_live_link(path);

		if (cl && (!best || rtrs_clt_cost(sess, cl) < rtrs_clt_cost(sess, best)))
			best = cl;
	}
	if (best)
		this_cpu_write(*sess->last_used, best->path->seq);
	return best;
}

static int rtrs_clt_resend(struct rtrs_clt_sess *sess, struct rtrs_permit *permit)
{
	struct rtrs_clt_link *cl;
	int err;

	rcu_read_lock();
	cl = rtrs_clt_choose(sess);
	WRITE_ONCE(permit->moved, true);
	rcu_assign_pointer(permit->link, cl);
	/* Either rtrs_clt_give_up() sees the new link, or we see permit->expired. */
	smp_mb();
	if (READ_ONCE(permit->expired))
		err = -ETIMEDOUT;
	else
		err = cl ? rtrs_clt_submit(cl, permit, false) : -ECONNABORTED;
	if (!err)
		atomic64_inc(&cl->path->failovers);
	rcu_read_unlock();
	return err;
}

/**
 * rtrs_clt_move_requests() - resend a failed link's requests on other paths
 * @cl: the quiesced link
 *
 * A request that cannot be resent is completed with an error.
 */
void rtrs_clt_move_requests(struct rtrs_clt_link *cl)
{
	struct rtrs_clt_sess *sess = cl->path->sess;

	rtrs_clt_add_stale_set(cl);
	for (u32 id = 0; id < cl->nr_slots; id++) {
		struct rtrs_clt_slot *slot = &cl->slots[id];
		struct rtrs_permit *permit;
		int err;

		if (!slot->permit)
			continue;
		permit = rtrs_clt_release_slot(cl, slot);
		trace_rtrs_clt_failover(cl->link.name, id, cl->link.err);
		err = slot->ended ? 0 : rtrs_clt_resend(sess, permit);
		if (err)
			rtrs_clt_complete(cl, permit, err);
		/* From now on, the link's fence or stale set orders later requests. */
		if (slot->abandoned)
			rtrs_clt_clear_stale(sess, permit);
		cond_resched();
	}
}

static int rtrs_clt_copy_msg(struct rtrs_clt_sess *sess, struct rtrs_permit *permit,
			     const struct kvec *vec, size_t nr)
{
	u32 room = sess->msg_size - rtrs_clt_hdr_size(permit);
	void *usr = permit->buf + RTRS_CLT_USR_OFFSET;

	permit->usr_len = 0;
	for (size_t i = 0; i < nr; i++) {
		if (unlikely(vec[i].iov_len > room - permit->usr_len))
			return -EMSGSIZE;
		memcpy(usr + permit->usr_len, vec[i].iov_base, vec[i].iov_len);
		permit->usr_len += vec[i].iov_len;
	}
	return 0;
}

static u64 rtrs_clt_sg_len(struct scatterlist *sgl, unsigned int sg_cnt)
{
	struct scatterlist *sg;
	unsigned int i;
	u64 len = 0;

	for_each_sg(sgl, sg, sg_cnt, i)
		len += sg->length;
	return len;
}

/**
 * rtrs_clt_request() - send a request
 * @dir: %READ to fill @sg from the server, %WRITE to send it there
 * @ops: the completion callback; copied
 * @clt: the session
 * @permit: a permit with no outstanding request
 * @vec: the user message; copied. Together with a header of up to 24 bytes, it must fit in
 *	a page and in the server's max_hdr_size, which is 4096 for our server.
 * @nr: entries in @vec
 * @data_len: the sum of the lengths in @sg; may be 0
 * @sg: the data, not yet mapped for DMA. Unless the device offers SG_GAPS,
 *	its entries must meet at multiples of 4 KiB.
 * @sg_cnt: entries in @sg
 *
 * If its path fails, the request is sent again on another, so the server may
 * run it more than once.
 *
 * Context: Any.
 * Return: 0, and conf_fn will be called exactly once. Otherwise it never is:
 * -ECONNABORTED if no path is connected, -EMSGSIZE if data or message is too
 * long, -EINVAL if @sg is wrong or cannot be registered, -ENOMEM if it cannot
 * be mapped just now, -EAGAIN while the permit's last request is stale or a
 * stale one overlaps its extent.
 */
int rtrs_clt_request(int dir, struct rtrs_clt_req_ops *ops, struct rtrs_clt_sess *clt,
		     struct rtrs_permit *permit, const struct kvec *vec, size_t nr,
		     size_t data_len, struct scatterlist *sg, unsigned int sg_cnt)
{
	bool more = permit->more;
	struct rtrs_clt_link *cl;
	int err;

	permit->more = false;
	if (unlikely((dir != READ && dir != WRITE) || rtrs_clt_sg_len(sg, sg_cnt) != data_len))
		return -EINVAL;
	if (unlikely(READ_ONCE(clt->nr_stale)) && rtrs_clt_must_wait(clt, permit))
		return -EAGAIN;

	permit->ops = *ops;
	permit->dir = dir;
	permit->sg = sg;
	permit->sg_cnt = sg_cnt;
	permit->data_len = min_t(size_t, data_len, U32_MAX);
	WRITE_ONCE(permit->expired, false);
	WRITE_ONCE(permit->moved, false);
	err = rtrs_clt_copy_msg(clt, permit, vec, nr);
	if (unlikely(err))
		return err;

	rcu_read_lock();
	cl = rtrs_clt_choose(clt);
	rcu_assign_pointer(permit->link, cl);
	err = cl ? rtrs_clt_submit(cl, permit, more) : -ECONNABORTED;
	if (unlikely(err))
		RCU_INIT_POINTER(permit->link, NULL);
	rcu_read_unlock();
	return err;
}
EXPORT_SYMBOL(rtrs_clt_request);

/**
 * rtrs_clt_flush() - send the requests that rtrs_clt_set_more() has held back
 * @clt: the session
 *
 * This is cheap if there are none.
 *
 * Context: Any.
 */
void rtrs_clt_flush(struct rtrs_clt_sess *clt)
{
	struct rtrs_clt_path *path;
	unsigned int cid;

	guard(rcu)();
	list_for_each_entry_rcu(path, &clt->paths, entry) {
		struct rtrs_clt_link *cl = rtrs_clt_live_link(path);

		if (!cl || rtrs_link_error(&cl->link))
			continue;
		for_each_set_bit(cid, cl->held_cons, cl->link.nr_cons)
			if (test_and_clear_bit(cid, cl->held_cons))
				rtrs_batch_flush(&cl->cons[cid].con);
	}
}
EXPORT_SYMBOL(rtrs_clt_flush);

static void rtrs_clt_give_up(struct rtrs_permit *permit, bool keep_link)
{
	struct rtrs_clt_link *cl;

	WRITE_ONCE(permit->expired, true);
	/* Pairs with the barrier in rtrs_clt_resend(). */
	smp_mb();
	guard(rcu)();
	cl = rcu_dereference(permit->link);
	if (!cl || rtrs_link_error(&cl->link))
		return;
	if (!keep_link || !rtrs_clt_abandon_slot(cl, &cl->slots[permit->id]))
		rtrs_link_abort(&cl->link, -ETIMEDOUT, "no response for chunk %u", permit->id);
}

/**
 * rtrs_clt_expire() - time out a request by failing its path
 * @clt: the session
 * @permit: the request's permit. If no request is outstanding, nothing happens.
 *
 * The path reconnects, and its other requests fail over as usual.
 * This request completes with -ETIMEDOUT, unless its response wins the race. The
 * server may still be running it.
 *
 * Context: Any.
 */
void rtrs_clt_expire(struct rtrs_clt_sess *clt, struct rtrs_permit *permit)
{
	rtrs_clt_give_up(permit, false);
}
EXPORT_SYMBOL(rtrs_clt_expire);

/**
 * rtrs_clt_abandon() - time out a request, and keep its path if possible
 * @clt: the session
 * @permit: the request's permit. If no request is outstanding, nothing happens.
 *
 * Like rtrs_clt_expire(), but the path is failed only if it has not yet
 * delivered the request. The request is stale until its response comes, so
 * the permit should be put and not used again.
 *
 * Context: Any.
 */
void rtrs_clt_abandon(struct rtrs_clt_sess *clt, struct rtrs_permit *permit)
{
	rtrs_clt_give_up(permit, true);
}
EXPORT_SYMBOL(rtrs_clt_abandon);

/**
 * rtrs_clt_fail_over() - fail over a late request if its connection is unresponsive
 * @clt: the session
 * @permit: the request's permit
 *
 * If the request's connection acknowledges nothing and another path is healthy,
 * its path is failed now, without waiting for failover_timeout_ms.
 *
 * Context: Any.
 * Return: true if the request has been or will be resent. The caller should then
 * restart its timeout.
 */
bool rtrs_clt_fail_over(struct rtrs_clt_sess *clt, struct rtrs_permit *permit)
{
	struct rtrs_clt_link *cl;

	guard(rcu)();
	cl = rcu_dereference(permit->link);
	if (!cl || rtrs_link_error(&cl->link) || READ_ONCE(permit->moved))
		return true;
	if (!rtrs_clt_con_is_suspect(&cl->cons[permit->cid]) ||
	    !cl->link.ops->has_alternative(&cl->link))
		return false;
	rtrs_link_abort(&cl->link, -ETIMEDOUT, "connection %u is silent, and chunk %u is late",
			permit->cid, permit->id);
	return true;
}
EXPORT_SYMBOL(rtrs_clt_fail_over);

/**
 * rtrs_clt_is_silent() - check whether a request is stuck on a silent last path
 * @clt: the session
 * @permit: the request's permit
 *
 * A session's last path is kept for path_timeout_ms. A user that would rather
 * fail than wait that long can tell a dead server from a slow one with this, and
 * then call rtrs_clt_expire().
 *
 * Context: Any.
 * Return: true if the path has been silent for failover_timeout_ms, and no other
 * is healthy.
 */
bool rtrs_clt_is_silent(struct rtrs_clt_sess *clt, struct rtrs_permit *permit)
{
	struct rtrs_clt_link *cl;

	guard(rcu)();
	cl = rcu_dereference(permit->link);
	return cl && rtrs_link_silent(&cl->link) && !cl->link.ops->has_alternative(&cl->link);
}
EXPORT_SYMBOL(rtrs_clt_is_silent);

/**
 * rtrs_clt_rdma_cq_direct() - handle the completions of a poll queue
 * @clt: the session
 * @index: as given to rtrs_clt_set_polled()
 *
 * Context: Does not sleep. The requests' conf_fn may be called.
 * Return: the number of completions, over all paths, or -1 if none is connected.
 */
int rtrs_clt_rdma_cq_direct(struct rtrs_clt_sess *clt, unsigned int index)
{
	struct rtrs_clt_path *path;
	bool connected = false;
	int done = 0;

	rcu_read_lock();
	list_for_each_entry_rcu(path, &clt->paths, entry) {
		struct rtrs_clt_link *cl = rtrs_clt_live_link(path);

		if (!cl)
			continue;
		connected = true;
		if (clt->nr_poll_cons)
			done += rtrs_clt_poll(&cl->cons[rtrs_clt_poll_cid(clt, index)]);
	}
	rcu_read_unlock();
	return connected ? done : -1;
}
EXPORT_SYMBOL(rtrs_clt_rdma_cq_direct);
