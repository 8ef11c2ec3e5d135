// SPDX-License-Identifier: GPL-2.0-only
/*
 * The client's sessions, looked up by name. The first mapping with a name opens the
 * session, and the last unmap closes it.
 */

#include "clt.h"

#include <linux/cleanup.h>
#include <linux/nsproxy.h>
#include <linux/slab.h>

#define RNBD_RECONNECT_DELAY	30
#define RNBD_RECONNECT_FOR_EVER	(-1)

static DEFINE_SPINLOCK(rnbd_clt_sessions_lock);
static LIST_HEAD(rnbd_clt_sessions);
/* Woken when a session has finished connecting or closing. */
static DECLARE_WAIT_QUEUE_HEAD(rnbd_clt_sessions_wait);

static void rnbd_clt_notice_work(struct work_struct *work)
{
	struct rnbd_clt_session *sess = container_of(work, struct rnbd_clt_session, notice_work);
	struct rnbd_clt_device *dev;

	guard(mutex)(&sess->lock);
	list_for_each_entry(dev, &sess->devices, session_node)
		if (dev->state == RNBD_CLT_OPEN && !dev->unmapping)
			queue_work(rnbd_clt_disk_wq, &dev->refresh_work);
}

static void rnbd_clt_notice(void *priv)
{
	struct rnbd_clt_session *sess = priv;

	queue_work(rnbd_clt_recovery_wq, &sess->notice_work);
}

static struct rnbd_clt_session *
rnbd_clt_session_alloc(const struct rnbd_map_options *opts)
{
	struct rnbd_clt_session *sess = kzalloc(sizeof(*sess), GFP_KERNEL);

	if (!sess)
		return NULL;
	strscpy(sess->name, opts->session, sizeof(sess->name));
	sess->nr_poll_queues = opts->nr_poll_queues;
	sess->port = opts->port;
	sess->net = current->nsproxy->net_ns;
	sess->epoch = 1;
	INIT_WORK(&sess->notice_work, rnbd_clt_notice_work);
	mutex_init(&sess->admin_lock);
	mutex_init(&sess->lock);
	INIT_LIST_HEAD(&sess->devices);
	return sess;
}

static void rnbd_clt_session_free(struct rnbd_clt_session *sess)
{
	mutex_destroy(&sess->admin_lock);
	mutex_destroy(&sess->lock);
	kfree(sess);
}

static void rnbd_clt_session_remove(struct rnbd_clt_session *sess)
{
	scoped_guard(spinlock, &rnbd_clt_sessions_lock)
		list_del(&sess->node);
	wake_up_all(&rnbd_clt_sessions_wait);
	rnbd_clt_session_free(sess);
}

/*
 * Returns the existing session with the name of @new, with a reference. If there is
 * none, adds @new to the list and returns it. Returns NULL if the existing session is
 * still connecting or closing.
 */
static struct rnbd_clt_session *rnbd_clt_session_find_or_add(struct rnbd_clt_session *new)
{
	struct rnbd_clt_session *sess;

	guard(spinlock)(&rnbd_clt_sessions_lock);
	list_for_each_entry(sess, &rnbd_clt_sessions, node) {
		if (strcmp(sess->name, new->name))
			continue;
		if (!sess->users)
			return NULL;
		sess->users++;
		return sess;
	}
	list_add(&new->node, &rnbd_clt_sessions);
	return new;
}

static int rnbd_clt_session_connect(struct rnbd_clt_session *sess,
				    const struct rnbd_map_options *opts)
{
	struct rtrs_clt_ops ops = { .priv = sess, .link_ev = rnbd_clt_link_event };
	struct rtrs_attrs attrs;
	int err;

	if (!opts->nr_paths) {
		pr_err("path: missing, and needed for a new session\n");
		return -ENXIO;
	}
	sess->rtrs = rtrs_clt_open(&ops, sess->name, opts->paths, opts->nr_paths,
				   opts->port, 0, RNBD_RECONNECT_DELAY,
				   RNBD_RECONNECT_FOR_EVER, sess->nr_poll_queues);
	if (IS_ERR(sess->rtrs))
		return PTR_ERR(sess->rtrs);

	err = rtrs_clt_query(sess->rtrs, &attrs);
	if (err) {
		rtrs_clt_close(sess->rtrs);
		return err;
	}
	rtrs_clt_on_notice(sess->rtrs, rnbd_clt_notice);
	sess->queue_depth = attrs.queue_depth;
	/*
	 * The queue's virt_boundary_mask lets only the first and last segments be under
	 * 4 KiB.
	 */
	sess->max_segments = min(attrs.max_segments, attrs.max_io_size / SZ_4K + 2);

	scoped_guard(spinlock, &rnbd_clt_sessions_lock)
		sess->users = 1;
	wake_up_all(&rnbd_clt_sessions_wait);
	return 0;
}

static int rnbd_clt_check_sharing(const struct rnbd_clt_session *sess,
				  const struct rnbd_map_options *opts)
{
	if (sess->net != current->nsproxy->net_ns) {
		pr_err("sessname: that session is in another network namespace\n");
		return -EXDEV;
	}
	if (sess->nr_poll_queues || opts->nr_poll_queues) {
		pr_err("nr_poll_queues: a device with poll queues needs a session of its own\n");
		return -EINVAL;
	}
	return 0;
}

/**
 * rnbd_clt_session_get() - find the session that @opts names, or connect a new one
 * @opts: the session's name and, for a new session, its paths, port and poll queues
 *
 * Return: the session, to be released with rnbd_clt_session_put(), or an ERR_PTR().
 */
struct rnbd_clt_session *rnbd_clt_session_get(const struct rnbd_map_options *opts)
{
	struct rnbd_clt_session *new, *sess;
	int err;

	new = rnbd_clt_session_alloc(opts);
	if (!new)
		return ERR_PTR(-ENOMEM);
	err = wait_event_killable(rnbd_clt_sessions_wait,
				  (sess = rnbd_clt_session_find_or_add(new)));
	if (err) {
		rnbd_clt_session_free(new);
		return ERR_PTR(-EINTR);
	}

	if (sess == new) {
		err = rnbd_clt_session_connect(sess, opts);
		if (!err)
			return sess;
		rnbd_clt_session_remove(sess);
		return ERR_PTR(err);
	}

	rnbd_clt_session_free(new);
	err = rnbd_clt_check_sharing(sess, opts);
	if (err) {
		rnbd_clt_session_put(sess);
		return ERR_PTR(err);
	}
	return sess;
}

/**
 * rnbd_clt_session_put() - drop a reference to a session, and close it if that was the
 *	last
 * @sess: the session
 *
 * Context: Sleeps.
 */
void rnbd_clt_session_put(struct rnbd_clt_session *sess)
{
	scoped_guard(spinlock, &rnbd_clt_sessions_lock) {
		if (--sess->users)
			return;
	}

	rtrs_clt_close(sess->rtrs);
	cancel_work_sync(&sess->notice_work);
	rnbd_clt_session_remove(sess);
}
