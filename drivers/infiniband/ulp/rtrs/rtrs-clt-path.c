// SPDX-License-Identifier: GPL-2.0-only
/* Adding, connecting, failing over and removing a client's paths. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/mm.h>
#include <linux/sched/mm.h>

#include "rtrs-clt.h"

#define RTRS_CLT_LOW_MEMORY	SZ_16M
#define RTRS_CLT_FIRST_RETRY_MS	100U
#define RTRS_CLT_MAX_RETRY_MS	4000U
/* With default settings, the server has dropped our old, silent paths after this long. */
#define RTRS_CLT_STALE_TIMEOUT	(30 * HZ)

static struct rtrs_clt_link *rtrs_clt_locked_link(struct rtrs_clt_path *path)
{
	return rcu_dereference_protected(path->link, lockdep_is_held(&path->sess->lock));
}

static void rtrs_clt_link_failed(struct rtrs_link *link)
{
	struct rtrs_clt_link *cl = to_clt_link(link);
	struct rtrs_clt_sess *sess = cl->path->sess;
	unsigned long flags;

	spin_lock_irqsave(&sess->lock, flags);
	if (rtrs_clt_set_state(cl->path, RTRS_CLT_FAILING) && cl->limits.token) {
		/*
		 * The link's requests may still be in the network. Each connection sends a
		 * fence before its next request, so that the server ignores them.
		 */
		WRITE_ONCE(sess->fences[sess->nr_fences % RTRS_CLT_FENCES], cl->limits.token);
		/* Pairs with the acquire in rtrs_clt_count_fences(). */
		smp_store_release(&sess->nr_fences, sess->nr_fences + 1);
	}
	spin_unlock_irqrestore(&sess->lock, flags);
}

static bool rtrs_clt_has_alternative(struct rtrs_link *link)
{
	struct rtrs_clt_path *path;
	bool found = false;

	rcu_read_lock();
	list_for_each_entry_rcu(path, &to_clt_link(link)->path->sess->paths, entry) {
		struct rtrs_clt_link *other = rtrs_clt_live_link(path);

		found |= other && &other->link != link && rtrs_link_healthy(&other->link);
	}
	rcu_read_unlock();
	return found;
}

static const struct rtrs_link_ops rtrs_clt_link_ops = {
	.side = "client",
	.recv = rtrs_clt_recv,
	.unpack = rtrs_clt_unpack,
	.build = rtrs_clt_build,
	.posted = rtrs_clt_posted,
	.failed = rtrs_clt_link_failed,
	.has_alternative = rtrs_clt_has_alternative,
	.probe_cons = rtrs_clt_probe_cons,
};

/*
 * We retry more often than reconnect_delay_sec asks, so the limit is also applied as a
 * time: keep trying for as long as that many attempts would have taken.
 */
static bool rtrs_clt_may_retry(struct rtrs_clt_path *path)
{
	int limit = READ_ONCE(path->sess->max_reconnect_attempts);

	return limit < 0 || path->retries < limit ||
	       ktime_get_seconds() - path->lost_at < limit * (path->sess->reconnect_delay + 1);
}

/* Exponential backoff. The jitter keeps a server's clients from retrying in step. */
static unsigned long rtrs_clt_retry_interval(struct rtrs_clt_path *path)
{
	unsigned int ms = min3(RTRS_CLT_FIRST_RETRY_MS << min(path->retries, 8U),
			       (path->sess->reconnect_delay + 1) * 1000, RTRS_CLT_MAX_RETRY_MS);

	return msecs_to_jiffies(ms - get_random_u32_below(ms / 2));
}

/* Detaches the path's quiesced link, and queues it for destruction. */
static void rtrs_clt_retire_link(struct rtrs_clt_path *path)
{
	struct rtrs_clt_link *cl = rtrs_clt_locked_link(path);

	if (!cl)
		return;
	RCU_INIT_POINTER(path->link, NULL);
	llist_add(&cl->reap_entry, &path->dead_links);
	queue_work(rtrs_clt_wq, &path->reap_work);
}

/* Leaves CONNECTING or FAILING. @spent is the duration of the failed attempt, in jiffies. */
static void rtrs_clt_path_down(struct rtrs_clt_path *path, unsigned long spent)
{
	unsigned long interval = rtrs_clt_retry_interval(path);

	rtrs_clt_retire_link(path);
	if (!path->established) {
		path->wanted = false;
	} else if (path->wanted && !rtrs_clt_may_retry(path)) {
		rtrs_err(path, "stays disconnected after %u attempts", path->retries);
		path->wanted = false;
	}
	rtrs_clt_set_state(path, path->wanted ? RTRS_CLT_WAITING : RTRS_CLT_IDLE);
	if (path->wanted)
		mod_delayed_work(rtrs_clt_wq, &path->connect_work, interval - min(spent, interval));
}

static void rtrs_clt_failover_work(struct work_struct *work)
{
	struct rtrs_clt_path *path = container_of(work, struct rtrs_clt_path, failover_work);
	/* Only this work takes the link from a failing path. */
	struct rtrs_clt_link *cl = rcu_dereference_protected(path->link, true);
	/* Memory reclaim may be waiting for these requests. */
	unsigned int noio = memalloc_noio_save();

	rtrs_link_quiesce(&cl->link);
	rtrs_clt_move_requests(cl);
	memalloc_noio_restore(noio);

	spin_lock_irq(&path->sess->lock);
	path->retries = 0;
	path->lost_at = ktime_get_seconds();
	rtrs_clt_path_down(path, 0);
	spin_unlock_irq(&path->sess->lock);
}

static void rtrs_clt_reap_work(struct work_struct *work)
{
	struct rtrs_clt_path *path = container_of(work, struct rtrs_clt_path, reap_work);
	unsigned int noio = memalloc_noio_save();
	struct rtrs_clt_link *cl, *next;

	llist_for_each_entry_safe(cl, next, llist_del_all(&path->dead_links), reap_entry)
		rtrs_clt_link_free(cl);
	memalloc_noio_restore(noio);
}

/* Attaches the link to the path, and fills in the connect request. */
static int rtrs_clt_begin_attempt(struct rtrs_clt_path *path, struct rtrs_clt_link *cl,
				  struct rtrs_connect *hello)
{
	struct rtrs_clt_sess *sess = path->sess;
	bool wanted;

	spin_lock_irq(&sess->lock);
	rcu_assign_pointer(path->link, cl);
	wanted = path->wanted;
	*hello = (struct rtrs_connect) {
		.sess_uuid = sess->uuid,
		.path_uuid = path->uuid,
		.nr_cons = cl->link.nr_cons,
		.attempt = ++path->attempt,
		/*
		 * If other paths look connected, a restarted server must reject us with
		 * -ENXIO instead of creating the session again.
		 */
		.may_create_sess = !sess->nr_connected &&
				   (path->established || sess->nr_paths == 1),
	};
	spin_unlock_irq(&sess->lock);
	return wanted ? 0 : -ECANCELED;
}

/* The server has lost the session, so the paths that still look connected are dead. */
static void rtrs_clt_fail_all_links(struct rtrs_clt_sess *sess)
{
	struct rtrs_clt_path *path;

	rcu_read_lock();
	list_for_each_entry_rcu(path, &sess->paths, entry) {
		struct rtrs_clt_link *cl = rtrs_clt_live_link(path);

		if (cl)
			rtrs_link_abort(&cl->link, -ENXIO, "the server has forgotten the session");
	}
	rcu_read_unlock();
}

static int rtrs_clt_finish_attempt(struct rtrs_clt_path *path, struct rtrs_clt_link *cl)
{
	struct rtrs_clt_sess *sess = path->sess;
	struct rtrs_attrs *attrs = &sess->attrs;
	int err;

	spin_lock_irq(&sess->lock);
	wait_event_lock_irq(sess->wait, !sess->went_down || !path->wanted, sess->lock);
	/* A later failure takes the lock, and so finds the path already connected. */
	err = path->wanted ? rtrs_link_error(&cl->link) : -ECANCELED;
	if (!err)
		err = rtrs_clt_admit_link(cl);
	if (!err) {
		attrs->max_segments = min(attrs->max_segments, cl->max_segments);
		attrs->max_io_size = min3(attrs->max_io_size, cl->limits.max_io_size,
					  (cl->max_segments - 1) * RTRS_CLT_PAGE_SIZE);
		if (path->established) {
			atomic_inc(&path->reconnects);
			rtrs_info(path, "connected again");
		}
		path->established = true;
		cl->link.quiet = false;
		rtrs_clt_set_state(path, RTRS_CLT_CONNECTED);
	}
	spin_unlock_irq(&sess->lock);
	return err;
}

/* Connects a new link. After a failure, the path may still hold the quiesced link. */
static int rtrs_clt_try_link(struct rtrs_clt_path *path, bool retry)
{
	struct rtrs_clt_sess *sess = path->sess;
	struct rtrs_connect hello;
	struct rtrs_clt_link *cl;
	int err;

	cl = rtrs_clt_link_alloc(path, &rtrs_clt_link_ops,
				 1 + sess->nr_io_cons + sess->nr_poll_cons);
	if (!cl)
		return -ENOMEM;

	cl->link.quiet = retry && path->retries;
	err = rtrs_clt_begin_attempt(path, cl, &hello);
	if (!err)
		err = rtrs_clt_link_connect(cl, &hello, retry);
	if (!err)
		err = rtrs_clt_finish_attempt(path, cl);
	if (!err)
		return 0;

	rtrs_link_fail(&cl->link, err);
	rtrs_link_quiesce(&cl->link);
	if (err == -ENXIO && !hello.may_create_sess)
		rtrs_clt_fail_all_links(sess);
	return err;
}

/*
 * After this host reboots, the server may still have a connection to one of our QPNs. Its
 * CM then rejects the new connection as stale and closes the old one, so a later attempt
 * succeeds. Waits and returns true if the caller should try again.
 */
static bool rtrs_clt_wait_out_stale_qpn(struct rtrs_clt_path *path, unsigned long start)
{
	struct rtrs_clt_sess *sess = path->sess;
	struct rtrs_clt_link *cl;
	unsigned long interval;

	scoped_guard(spinlock_irq, &sess->lock) {
		cl = rtrs_clt_locked_link(path);
		if (!cl || !READ_ONCE(cl->stale_qpn) ||
		    time_after(jiffies, start + RTRS_CLT_STALE_TIMEOUT))
			return false;
		rtrs_clt_retire_link(path);
		interval = rtrs_clt_retry_interval(path);
		path->retries++;
	}
	return !wait_event_killable_timeout(sess->wait, !READ_ONCE(path->wanted), interval);
}

/* Makes one attempt. The caller has moved the path to CONNECTING. */
static int rtrs_clt_attempt(struct rtrs_clt_path *path, bool retry)
{
	struct rtrs_clt_sess *sess = path->sess;
	unsigned long start = jiffies;
	int err;

	/* An automatic retry does not loop on a stale QPN, because another retry follows. */
	do {
		err = rtrs_clt_try_link(path, retry);
		if (!err)
			return 0;
	} while (!retry && rtrs_clt_wait_out_stale_qpn(path, start));

	atomic_inc(&path->failed_reconnects);
	spin_lock_irq(&sess->lock);
	path->retries++;
	rtrs_clt_path_down(path, jiffies - start);
	spin_unlock_irq(&sess->lock);
	return err;
}

/*
 * Writeback and swap may be waiting for this path. If little memory can be reclaimed
 * without them, the reconnect must use the memory reserves.
 */
static int rtrs_clt_reattempt(struct rtrs_clt_path *path, bool retry)
{
	bool starved = !READ_ONCE(path->sess->nr_connected) &&
		       si_mem_available() < RTRS_CLT_LOW_MEMORY / PAGE_SIZE;
	unsigned int noio = memalloc_noio_save();
	unsigned int noreclaim = starved ? memalloc_noreclaim_save() : 0;
	int err = rtrs_clt_attempt(path, retry);

	if (starved)
		memalloc_noreclaim_restore(noreclaim);
	memalloc_noio_restore(noio);
	return err;
}

static void rtrs_clt_connect_work(struct work_struct *work)
{
	struct rtrs_clt_path *path = container_of(work, struct rtrs_clt_path, connect_work.work);
	bool ours;

	spin_lock_irq(&path->sess->lock);
	ours = path->state == RTRS_CLT_WAITING && rtrs_clt_set_state(path, RTRS_CLT_CONNECTING);
	spin_unlock_irq(&path->sess->lock);
	if (!ours)
		return;

	rtrs_clt_reattempt(path, true);
}

static void rtrs_clt_path_stop(struct rtrs_clt_path *path)
{
	struct rtrs_clt_link *cl;

	rtrs_clt_path_give_up(path);
	rcu_read_lock();
	cl = rcu_dereference(path->link);
	if (cl)
		rtrs_link_fail(&cl->link, -ECANCELED);
	rcu_read_unlock();
}

/**
 * rtrs_clt_path_disconnect() - disconnect a path, and stop reconnecting it
 * @path: the path
 *
 * Returns when the path's requests have failed over and any link event has been reported.
 */
void rtrs_clt_path_disconnect(struct rtrs_clt_path *path)
{
	struct rtrs_clt_sess *sess = path->sess;

	rtrs_clt_path_stop(path);
	spin_lock_irq(&sess->lock);
	wait_event_lock_irq(sess->wait, path->state == RTRS_CLT_IDLE || path->wanted, sess->lock);
	spin_unlock_irq(&sess->lock);
	flush_work(&sess->event_work);
}

/**
 * rtrs_clt_path_reconnect() - disconnect a path, and make one attempt to connect it
 * @path: the path
 *
 * Return: 0, -ENOTCONN if the attempt failed, or -EBUSY if the path is already connecting,
 * failing or being removed.
 */
int rtrs_clt_path_reconnect(struct rtrs_clt_path *path)
{
	struct rtrs_clt_sess *sess = path->sess;
	bool ours;

	if (READ_ONCE(path->state) == RTRS_CLT_CONNECTED)
		rtrs_clt_path_disconnect(path);

	spin_lock_irq(&sess->lock);
	ours = !path->removed && !sess->closing && rtrs_clt_set_state(path, RTRS_CLT_CONNECTING);
	if (ours) {
		path->wanted = true;
		path->retries = 0;
		path->lost_at = ktime_get_seconds();
	}
	spin_unlock_irq(&sess->lock);
	if (!ours)
		return -EBUSY;
	return rtrs_clt_reattempt(path, false) ? -ENOTCONN : 0;
}

void rtrs_clt_path_release(struct kobject *kobj)
{
	struct rtrs_clt_path *path = container_of(kobj, struct rtrs_clt_path, dir.kobj);

	free_percpu(path->stats);
	kfree(path);
}

static struct rtrs_clt_path *rtrs_clt_path_alloc(struct rtrs_clt_sess *sess,
						 const struct rtrs_addr *addr)
{
	struct rtrs_clt_path *path = kzalloc(sizeof(*path), GFP_KERNEL);

	if (!path)
		return NULL;
	path->stats = alloc_percpu(struct rtrs_clt_stats);
	if (!path->stats) {
		kfree(path);
		return NULL;
	}

	path->sess = sess;
	uuid_gen(&path->uuid);
	INIT_DELAYED_WORK(&path->connect_work, rtrs_clt_connect_work);
	INIT_WORK(&path->failover_work, rtrs_clt_failover_work);
	INIT_DELAYED_WORK(&path->query_work, rtrs_clt_query_work);
	INIT_WORK(&path->reap_work, rtrs_clt_reap_work);
	rtrs_path_dir_init(&path->dir, sess->path_type);
	if (addr->src)
		path->dir.route.client = *addr->src;
	path->dir.route.server = *addr->dst;
	rtrs_format_name(path->name, sess->name, &path->dir.route);
	return path;
}

/**
 * rtrs_clt_path_claim_removal() - claim the right to remove a path
 * @path: the path
 *
 * Return: true if the caller must now call rtrs_clt_path_remove().
 */
bool rtrs_clt_path_claim_removal(struct rtrs_clt_path *path)
{
	bool ours;

	spin_lock_irq(&path->sess->lock);
	ours = !path->removed && !path->adding;
	path->removed |= ours;
	spin_unlock_irq(&path->sess->lock);
	return ours;
}

/**
 * rtrs_clt_path_remove() - disconnect and free a path
 * @path: a path whose removal the caller has claimed
 *
 * A removed path cannot leave IDLE, so nothing queues its work again. The session may be
 * freed as soon as its list of paths is empty, so the path is unlinked last.
 */
void rtrs_clt_path_remove(struct rtrs_clt_path *path)
{
	struct rtrs_clt_sess *sess = path->sess;

	rtrs_clt_path_disconnect(path);
	rtrs_path_dir_del(&path->dir);
	cancel_delayed_work_sync(&path->connect_work);
	cancel_delayed_work_sync(&path->query_work);
	flush_work(&path->failover_work);
	flush_work(&path->reap_work);

	spin_lock_irq(&sess->lock);
	list_del_rcu(&path->entry);
	sess->nr_paths--;
	wake_up_all(&sess->wait);
	spin_unlock_irq(&sess->lock);

	synchronize_rcu();
	kobject_put(&path->dir.kobj);
}

static struct rtrs_clt_path *rtrs_clt_claim_any(struct rtrs_clt_sess *sess)
{
	struct rtrs_clt_path *path;

	list_for_each_entry(path, &sess->paths, entry) {
		if (!path->removed && !path->adding) {
			path->removed = true;
			return path;
		}
	}
	return NULL;
}

/**
 * rtrs_clt_path_remove_all() - remove every path of a session that is closing
 * @sess: the session
 *
 * Also waits for paths that are being added or removed through sysfs.
 */
void rtrs_clt_path_remove_all(struct rtrs_clt_sess *sess)
{
	struct rtrs_clt_path *path;

	spin_lock_irq(&sess->lock);
	sess->closing = true;
	spin_unlock_irq(&sess->lock);

	/* Stop all paths first, so that requests do not fail over to one that is about to close. */
	rcu_read_lock();
	list_for_each_entry_rcu(path, &sess->paths, entry)
		rtrs_clt_path_stop(path);
	rcu_read_unlock();

	for (;;) {
		spin_lock_irq(&sess->lock);
		wait_event_lock_irq(sess->wait,
				    (path = rtrs_clt_claim_any(sess)) || !sess->nr_paths,
				    sess->lock);
		spin_unlock_irq(&sess->lock);
		if (!path)
			break;
		rtrs_clt_path_remove(path);
	}
}

static int rtrs_clt_path_list(struct rtrs_clt_path *path)
{
	struct rtrs_clt_sess *sess = path->sess;
	int err = 0;

	spin_lock_irq(&sess->lock);
	if (sess->closing) {
		err = -ESHUTDOWN;
	} else if (sess->nr_paths == RTRS_MAX_PATHS) {
		err = -EMLINK;
	} else {
		path->seq = ++sess->last_seq;
		path->adding = true;
		path->wanted = true;
		rtrs_clt_set_state(path, RTRS_CLT_CONNECTING);
		list_add_tail_rcu(&path->entry, &sess->paths);
		sess->nr_paths++;
	}
	spin_unlock_irq(&sess->lock);
	return err;
}

/**
 * rtrs_clt_path_add() - create a path, connect it and add it to sysfs
 * @sess: the session
 * @addr: its addresses
 *
 * Return: 0, or a negative errno after freeing the path.
 */
int rtrs_clt_path_add(struct rtrs_clt_sess *sess, const struct rtrs_addr *addr)
{
	struct rtrs_clt_path *path = rtrs_clt_path_alloc(sess, addr);
	int err;

	if (!path)
		return -ENOMEM;
	err = rtrs_clt_path_list(path);
	if (err) {
		kobject_put(&path->dir.kobj);
		return err;
	}

	err = rtrs_clt_attempt(path, false);
	if (!err)
		err = rtrs_path_dir_add(&path->dir, sess->paths_dir);

	spin_lock_irq(&sess->lock);
	path->adding = false;
	path->removed = err;
	wake_up_all(&sess->wait);
	spin_unlock_irq(&sess->lock);
	if (err)
		rtrs_clt_path_remove(path);
	return err;
}
