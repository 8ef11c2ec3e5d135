// SPDX-License-Identifier: GPL-2.0-only
/* Set-up, fencing and teardown of a server's path. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/random.h>
#include <linux/sched/mm.h>
#include <trace/events/rtrs.h>

#include "rtrs-srv-priv.h"

/* A client that reconnects within this time rejoins its session, stale requests included. */
#define RTRS_SRV_ORPHAN_DELAY	(5 * HZ)

static const char * const rtrs_srv_state_names[] = {
	[RTRS_SRV_CONNECTING]	= "connecting",
	[RTRS_SRV_ANNOUNCING]	= "announcing",
	[RTRS_SRV_CONNECTED]	= "connected",
	[RTRS_SRV_CLOSING]	= "closing",
};

/* Under rtrs_srv_mutex */
static u32 rtrs_srv_last_token;

const char *rtrs_srv_state_name(const struct rtrs_srv_path *path)
{
	return rtrs_srv_state_names[READ_ONCE(path->state)];
}

static void rtrs_srv_drop_user(struct rtrs_srv_path *path)
{
	if (refcount_dec_and_test(&path->users))
		queue_work(rtrs_srv_wq, &path->free_work);
}

/**
 * rtrs_srv_path_put() - drop a reference to path->running
 * @path: the path
 *
 * The path is freed once these references are gone and its close work has run.
 */
void rtrs_srv_path_put(struct rtrs_srv_path *path)
{
	if (!refcount_dec_and_test(&path->running))
		return;
	atomic_dec(&path->sess->nr_stale);
	rtrs_srv_drop_user(path);
}

/* The state only moves forward. Returns false if the path is already in @new or past it. */
static bool __rtrs_srv_set_state(struct rtrs_srv_path *path, enum rtrs_srv_state new)
{
	struct rtrs_srv_sess *sess = path->sess;

	lockdep_assert_held(&sess->lock);
	if (new <= path->state)
		return false;
	trace_rtrs_srv_path_state(path->link.name, rtrs_srv_state_name(path),
				  rtrs_srv_state_names[new]);
	/* A request that sees CONNECTED must see the chunks. */
	smp_store_release(&path->state, new);

	if (new == RTRS_SRV_CLOSING) {
		atomic_inc(&sess->nr_stale);
		rtrs_srv_path_put(path);
	}
	return true;
}

static bool rtrs_srv_set_state(struct rtrs_srv_path *path, enum rtrs_srv_state new)
{
	unsigned long flags;
	bool changed;

	spin_lock_irqsave(&path->sess->lock, flags);
	changed = __rtrs_srv_set_state(path, new);
	spin_unlock_irqrestore(&path->sess->lock, flags);
	return changed;
}

static void rtrs_srv_link_failed(struct rtrs_link *link)
{
	struct rtrs_srv_path *path = to_srv_path(link);

	rtrs_srv_set_state(path, RTRS_SRV_CLOSING);
	rtrs_srv_sess_wake();
	queue_work(rtrs_srv_wq, &path->close_work);
}

/**
 * rtrs_srv_fence() - close a path that the client has given up
 * @sess: the session
 * @token: the path's token
 *
 * On return, that path starts no more requests, and new requests of the session wait for
 * the ones that it is still running.
 */
void rtrs_srv_fence(struct rtrs_srv_sess *sess, u32 token)
{
	struct rtrs_srv_path *path;

	rcu_read_lock();
	list_for_each_entry_rcu(path, &sess->paths, entry) {
		if (path->token != token)
			continue;
		if (!rtrs_link_error(&path->link))
			rtrs_link_abort(&path->link, -ESTALE, "fenced by the client");
		/* Another CPU may have set link->err and not yet changed the state. */
		rtrs_srv_set_state(path, RTRS_SRV_CLOSING);
	}
	rcu_read_unlock();
}

static void rtrs_srv_post_notice(struct rtrs_con *con, struct rtrs_send *send)
{
	clear_bit_unlock(0, &to_srv_path(con->link)->notice_queued);
	rtrs_con_post_imm(con, rtrs_imm(RTRS_IMM_NOTICE, 0));
}

static bool rtrs_srv_has_alternative(struct rtrs_link *link)
{
	struct rtrs_srv_path *path;
	bool found = false;

	rcu_read_lock();
	list_for_each_entry_rcu(path, &to_srv_path(link)->sess->paths, entry)
		found |= &path->link != link && READ_ONCE(path->state) == RTRS_SRV_CONNECTED &&
			 rtrs_link_healthy(&path->link);
	rcu_read_unlock();
	return found;
}

static const struct rtrs_link_ops rtrs_srv_link_ops = {
	.side = "server",
	.recv = rtrs_srv_recv,
	.unpack = rtrs_srv_unpack,
	.build = rtrs_srv_build,
	.failed = rtrs_srv_link_failed,
	.has_alternative = rtrs_srv_has_alternative,
};

static void rtrs_srv_info_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rtrs_con *con = cq->cq_context;
	struct rtrs_srv_path *path = to_srv_path(con->link);

	if (!rtrs_con_wc_ok(con, wc, "info request"))
		return;
	path->info_len = wc->opcode == IB_WC_RECV ? wc->byte_len : 0;
	queue_work(rtrs_srv_wq, &path->setup_work);
}

/**
 * rtrs_srv_path_expect_info() - post the receive for the info request on connection 0
 * @path: the path
 *
 * Return: 0, or an error that has failed the link.
 */
int rtrs_srv_path_expect_info(struct rtrs_srv_path *path)
{
	size_t size = sizeof(struct rtrs_wire_info_req) + sizeof(struct rtrs_wire_proof);
	int err;

	err = rtrs_buf_alloc(&path->link, &path->info_req, size, DMA_FROM_DEVICE);
	if (err)
		return err;
	path->info_cqe.done = rtrs_srv_info_done;
	return rtrs_con_recv_buf(path->link.cons[0], &path->info_req, &path->info_cqe);
}

static int rtrs_srv_read_info(struct rtrs_srv_path *path, char name[RTRS_NAME_SIZE])
{
	struct rtrs_link *link = &path->link;
	const char *error;

	ib_dma_sync_single_for_cpu(link->pd->device, path->info_req.dma, path->info_req.size,
				   DMA_FROM_DEVICE);
	error = rtrs_parse_info_req(path->info_req.cpu, path->info_len, name);
	if (error)
		return rtrs_link_abort(link, -EPROTO, "%s", error);
	rtrs_format_name(link->name, name, &path->dir.route);

	mutex_lock(&rtrs_srv_mutex);
	for (unsigned int cid = 0; cid < link->nr_cons; cid++) {
		if (!link->cons[cid]) {
			rtrs_link_abort(link, -EPROTO, "info request before connection %u", cid);
			break;
		}
	}
	mutex_unlock(&rtrs_srv_mutex);
	return rtrs_link_error(link);
}

/* A step that fails has failed the link. The client sees only the disconnect. */
static void rtrs_srv_set_up(struct rtrs_srv_path *path)
{
	char name[RTRS_NAME_SIZE];

	if (rtrs_srv_read_info(path, name) || rtrs_srv_check_proof(path) ||
	    rtrs_srv_sess_claim_name(path, name) || rtrs_srv_create_chunks(path))
		return;

	rtrs_path_dir_set_device(&path->dir, &path->link);
	if (!rtrs_srv_set_state(path, RTRS_SRV_ANNOUNCING) || rtrs_srv_sess_announce(path) ||
	    !rtrs_srv_set_state(path, RTRS_SRV_CONNECTED))
		return;

	if (rtrs_con_send_buf(path->link.cons[0], &path->info_rsp))
		return;
	clear_bit_unlock(0, &path->notice_queued);
	rtrs_heartbeat_start(&path->link);
}

/* The client may be on this host, with swap waiting for the path, so avoid I/O in reclaim. */
static void rtrs_srv_setup_work(struct work_struct *work)
{
	unsigned int noio = memalloc_noio_save();

	rtrs_srv_set_up(container_of(work, struct rtrs_srv_path, setup_work));
	memalloc_noio_restore(noio);
}

static void rtrs_srv_reap_work(struct work_struct *work)
{
	struct rtrs_srv_path *path = container_of(work, struct rtrs_srv_path, reap_work.work);
	struct rtrs_srv_sess *sess = path->sess;
	bool stalled;

	/* Close the path under the lock, so that it cannot become connected meanwhile. */
	spin_lock_irq(&sess->lock);
	stalled = path->state == RTRS_SRV_CONNECTING;
	if (stalled)
		__rtrs_srv_set_state(path, RTRS_SRV_CLOSING);
	spin_unlock_irq(&sess->lock);

	if (stalled)
		rtrs_link_abort(&path->link, -ETIMEDOUT, "set-up not finished after %u ms",
				jiffies_to_msecs(jiffies - path->created));
}

/*
 * Connect requests skip a failed link. So once we have taken and dropped the mutex, the
 * link gets no new connection and reap_work is not rearmed. After the link is quiesced, no
 * work is queued either. Nothing here waits for the user, whose responses are now dropped,
 * so slow storage pins only the chunks of its own requests.
 */
static void rtrs_srv_close_work(struct work_struct *work)
{
	struct rtrs_srv_path *path = container_of(work, struct rtrs_srv_path, close_work);
	unsigned int noio = memalloc_noio_save();
	struct rtrs_link *link = &path->link;

	mutex_lock(&rtrs_srv_mutex);
	mutex_unlock(&rtrs_srv_mutex);
	rtrs_link_quiesce(link);
	cancel_delayed_work_sync(&path->reap_work);
	cancel_work_sync(&path->setup_work);

	mutex_lock(&path->sess->mutex);
	rtrs_path_dir_del(&path->dir);
	mutex_unlock(&path->sess->mutex);

	rtrs_srv_unmap_chunks(path);
	rtrs_buf_free(link, &path->info_req);
	rtrs_link_destroy(link);

	for (unsigned int cid = 0; cid < link->nr_cons; cid++)
		if (link->cons[cid])
			cancel_work_sync(&to_srv_con(link->cons[cid])->deliver_work);
	rtrs_srv_uncharge(path, rtrs_srv_free_chunks(path));

	queue_delayed_work(rtrs_srv_wq, &path->orphan_work, RTRS_SRV_ORPHAN_DELAY);
	rtrs_srv_drop_user(path);
	memalloc_noio_restore(noio);
}

static void rtrs_srv_orphan_work(struct work_struct *work)
{
	struct rtrs_srv_path *path = container_of(work, struct rtrs_srv_path, orphan_work.work);

	if (!path->sess->ctx->ops.orphaned)
		return;
	rtrs_srv_sess_orphan(path->sess);
	/* The session may have other paths, and lose them later. */
	queue_delayed_work(rtrs_srv_wq, &path->orphan_work, RTRS_SRV_ORPHAN_DELAY);
}

static void rtrs_srv_free_work(struct work_struct *work)
{
	struct rtrs_srv_path *path = container_of(work, struct rtrs_srv_path, free_work);
	unsigned int noio = memalloc_noio_save();

	cancel_delayed_work_sync(&path->orphan_work);
	rtrs_srv_uncharge(path, rtrs_srv_free_chunks(path));
	rtrs_srv_sess_del_path(path);
	synchronize_rcu();
	kobject_put(&path->dir.kobj);
	memalloc_noio_restore(noio);
}

void rtrs_srv_path_release(struct kobject *kobj)
{
	struct rtrs_srv_path *path = container_of(kobj, struct rtrs_srv_path, dir.kobj);

	for (unsigned int cid = 0; cid < path->link.nr_cons; cid++)
		if (path->link.cons[cid])
			kfree(to_srv_con(path->link.cons[cid]));
	kfree(path->link.cons);
	sg_free_table(&path->table);
	kvfree(path->chunks);
	bitmap_free(path->running_ids);
	free_percpu(path->stats);
	kfree(path);
}

/*
 * Tokens start at a random value, so a fence sent to an earlier instance of the server
 * matches no path.
 */
static u32 rtrs_srv_next_token(void)
{
	u32 last = rtrs_srv_last_token ?: get_random_u32();

	lockdep_assert_held(&rtrs_srv_mutex);
	rtrs_srv_last_token = last % RTRS_IMM_PAYLOAD + 1;
	return rtrs_srv_last_token;
}

/**
 * rtrs_srv_path_alloc() - allocate a path for its first connect request
 * @req: the connect request
 * @route: the path's addresses
 *
 * Context: rtrs_srv_mutex is held.
 * Return: the path, or NULL.
 */
struct rtrs_srv_path *rtrs_srv_path_alloc(const struct rtrs_connect *req,
					  const struct rtrs_route *route)
{
	struct rtrs_srv_path *path = kzalloc(sizeof(*path), GFP_KERNEL);

	if (!path)
		return NULL;
	rtrs_path_dir_init(&path->dir, &rtrs_srv_path_type);
	path->stats = alloc_percpu(struct rtrs_io_stats);
	path->running_ids = bitmap_zalloc(rtrs_srv_config.queue_depth, GFP_KERNEL);
	if (!path->stats || !path->running_ids ||
	    rtrs_link_init(&path->link, &rtrs_srv_link_ops, req->nr_cons)) {
		kobject_put(&path->dir.kobj);
		return NULL;
	}

	path->dir.route = *route;
	path->uuid = req->path_uuid;
	path->attempt = req->attempt;
	path->token = rtrs_srv_next_token();
	get_random_bytes(path->nonce, sizeof(path->nonce));
	path->created = jiffies;
	path->notice = (struct rtrs_send) { .nr_wrs = 1, .post = rtrs_srv_post_notice };
	/* Block notices until the info response has been posted. */
	path->notice_queued = BIT(0);
	refcount_set(&path->running, 1);
	refcount_set(&path->users, 2);
	INIT_DELAYED_WORK(&path->reap_work, rtrs_srv_reap_work);
	INIT_WORK(&path->setup_work, rtrs_srv_setup_work);
	INIT_WORK(&path->close_work, rtrs_srv_close_work);
	INIT_DELAYED_WORK(&path->orphan_work, rtrs_srv_orphan_work);
	INIT_WORK(&path->free_work, rtrs_srv_free_work);
	return path;
}
