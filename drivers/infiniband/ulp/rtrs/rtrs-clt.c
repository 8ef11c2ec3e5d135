// SPDX-License-Identifier: GPL-2.0-only
/* Opening and closing client sessions, and reporting link events to the user. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/sched/mm.h>
#include <net/net_namespace.h>
#include <rdma/rxe_suite.h>

#include "rtrs-clt.h"

static unsigned int max_io_connections;
module_param(max_io_connections, uint, 0644);
MODULE_PARM_DESC(max_io_connections,
		 "I/O connections per path of a new session (default 0: one per possible CPU)");

static bool packed_messages = true;
module_param(packed_messages, bool, 0644);
MODULE_PARM_DESC(packed_messages, "New sessions offer packed messages to the server (default Y)");

static struct class rtrs_clt_class = { .name = "rtrs-client" };

static DEFINE_MUTEX(rtrs_clt_names_mutex);
static LIST_HEAD(rtrs_clt_names);

static int rtrs_clt_claim_name(struct rtrs_clt_sess *sess)
{
	struct rtrs_clt_sess *other;
	int err = 0;

	mutex_lock(&rtrs_clt_names_mutex);
	list_for_each_entry(other, &rtrs_clt_names, entry)
		if (!strcmp(other->name, sess->name))
			err = -EEXIST;
	if (!err)
		list_add(&sess->entry, &rtrs_clt_names);
	mutex_unlock(&rtrs_clt_names_mutex);
	return err;
}

static void rtrs_clt_release_name(struct rtrs_clt_sess *sess)
{
	mutex_lock(&rtrs_clt_names_mutex);
	list_del(&sess->entry);
	mutex_unlock(&rtrs_clt_names_mutex);
}

static void rtrs_clt_report(struct rtrs_clt_sess *sess, bool up)
{
	unsigned int noio;

	if (sess->reported_up == up)
		return;
	sess->reported_up = up;
	noio = memalloc_noio_save();
	sess->ops.link_ev(sess->ops.priv,
			  up ? RTRS_CLT_LINK_EV_RECONNECTED : RTRS_CLT_LINK_EV_DISCONNECTED);
	memalloc_noio_restore(noio);
}

/*
 * No path connects while sess->went_down is set. So the user always gets DISCONNECTED before a
 * request can reach a server that may have dropped the session.
 */
static void rtrs_clt_event_work(struct work_struct *work)
{
	struct rtrs_clt_sess *sess = container_of(work, struct rtrs_clt_sess, event_work);
	bool down, up;

	spin_lock_irq(&sess->lock);
	down = sess->went_down && !sess->nr_failing;
	up = sess->nr_connected && sess->opened && !sess->closing;
	spin_unlock_irq(&sess->lock);

	if (down) {
		rtrs_clt_report(sess, false);
		spin_lock_irq(&sess->lock);
		sess->went_down = false;
		wake_up_all(&sess->wait);
		spin_unlock_irq(&sess->lock);
	} else if (up) {
		rtrs_clt_report(sess, true);
	}
}

static void rtrs_clt_sess_release(struct device *dev)
{
	struct rtrs_clt_sess *sess = container_of(dev, struct rtrs_clt_sess, dev);

	put_net(sess->net);
	free_percpu(sess->last_used);
	kfree_sensitive(sess);
}

static struct rtrs_clt_sess *rtrs_clt_sess_alloc(const char *name)
{
	struct rtrs_clt_sess *sess = kzalloc(sizeof(*sess), GFP_KERNEL);

	if (!sess)
		return NULL;
	sess->last_used = alloc_percpu(unsigned int);
	if (!sess->last_used) {
		kfree(sess);
		return NULL;
	}

	spin_lock_init(&sess->lock);
	INIT_LIST_HEAD(&sess->paths);
	spin_lock_init(&sess->stale_lock);
	INIT_LIST_HEAD(&sess->stale_sets);
	init_waitqueue_head(&sess->wait);
	init_waitqueue_head(&sess->permit_wait);
	INIT_WORK(&sess->event_work, rtrs_clt_event_work);
	sess->policy = RTRS_CLT_MIN_INFLIGHT;
	sess->attrs.max_io_size = U32_MAX;
	sess->attrs.max_segments = U32_MAX;
	sess->net = get_net(current->nsproxy->net_ns);
	uuid_gen(&sess->uuid);
	strscpy(sess->name, name, sizeof(sess->name));

	device_initialize(&sess->dev);
	sess->dev.class = &rtrs_clt_class;
	sess->dev.groups = rtrs_clt_sess_groups;
	sess->dev.release = rtrs_clt_sess_release;
	sess->path_type = &rtrs_clt_path_type;
	return sess;
}

/* Link events start here, because the user has no session pointer until rtrs_clt_open() returns. */
static int rtrs_clt_start_reporting(struct rtrs_clt_sess *sess)
{
	int err = 0;

	spin_lock_irq(&sess->lock);
	if (sess->nr_connected) {
		sess->reported_up = true;
		sess->opened = true;
	} else {
		err = -ECONNRESET;
	}
	spin_unlock_irq(&sess->lock);
	return err;
}

/**
 * rtrs_clt_open() - open a session and connect all its paths
 * @ops: the user's callbacks; copied
 * @name: the session name on both hosts: 1 to 254 bytes, without ``/`` or ``.``
 * @paths: the addresses of each path, with the server's port; copied
 * @nr_paths: 1 to 128
 * @port: the server's port, for paths that are added through sysfs
 * @pdu_sz: size of the private area in each permit; see rtrs_permit_to_pdu()
 * @reconnect_delay_sec: a lost path is retried for (@reconnect_delay_sec + 1) *
 *	@max_reconnect_attempts seconds. The retries start at once, and are at most 5 s
 *	apart.
 * @max_reconnect_attempts: 0 for never, -1 for ever
 * @nr_poll_queues: extra connections per path, for rtrs_clt_set_polled()
 *
 * The session connects in the caller's network namespace, and keeps that alive.
 *
 * Context: Sleeps; killable.
 * Return: the session, or an ERR_PTR(): -EINVAL for a bad argument, -EEXIST for
 * a name or path in use, -EHOSTUNREACH, -ETIMEDOUT, the error with which the
 * server refused, or -ECONNRESET if it gave none.
 */
struct rtrs_clt_sess *rtrs_clt_open(struct rtrs_clt_ops *ops, const char *name,
				    const struct rtrs_addr *paths, size_t nr_paths, u16 port,
				    size_t pdu_sz, u8 reconnect_delay_sec,
				    s16 max_reconnect_attempts, u32 nr_poll_queues)
{
	struct rtrs_clt_sess *sess;
	int err;

	if (!rtrs_name_valid(name) || !nr_paths || nr_paths > RTRS_MAX_PATHS ||
	    max_reconnect_attempts < -1 || nr_poll_queues > RTRS_MAX_CONS - 2)
		return ERR_PTR(-EINVAL);

	sess = rtrs_clt_sess_alloc(name);
	if (!sess)
		return ERR_PTR(-ENOMEM);
	err = rtrs_clt_claim_name(sess);
	if (err) {
		put_device(&sess->dev);
		return ERR_PTR(err);
	}

	sess->ops = *ops;
	sess->port = port;
	sess->pdu_size = pdu_sz;
	sess->reconnect_delay = reconnect_delay_sec;
	sess->max_reconnect_attempts = max_reconnect_attempts;
	sess->offer_packed = READ_ONCE(packed_messages);
	sess->nr_poll_cons = nr_poll_queues;
	sess->nr_io_cons = min3(READ_ONCE(max_io_connections) ?: UINT_MAX, nr_cpu_ids,
				RTRS_MAX_CONS - 1 - nr_poll_queues);

	sess->paths_dir = rtrs_sess_dir_add(&sess->dev, name);
	err = PTR_ERR_OR_ZERO(sess->paths_dir);
	for (size_t i = 0; !err && i < nr_paths; i++)
		err = rtrs_clt_path_add(sess, &paths[i]);
	if (!err)
		err = rtrs_clt_start_reporting(sess);
	if (err) {
		rtrs_clt_close(sess);
		return ERR_PTR(err);
	}
	rtrs_sess_dir_announce(&sess->dev);
	return sess;
}
EXPORT_SYMBOL(rtrs_clt_open);

/**
 * rtrs_clt_close() - close a session and free it
 * @clt: the session
 *
 * Outstanding requests fail with -ECONNABORTED. Returns once every permit has
 * been put, and no callback is running.
 *
 * Context: Sleeps; not from a callback.
 */
void rtrs_clt_close(struct rtrs_clt_sess *clt)
{
	rtrs_clt_path_remove_all(clt);
	flush_work(&clt->event_work);
	if (!IS_ERR(clt->paths_dir))
		rtrs_sess_dir_del(&clt->dev, clt->paths_dir);
	rtrs_clt_free_stale_sets(clt, NULL, U64_MAX);
	rtrs_clt_free_permits(clt);
	rtrs_clt_release_name(clt);
	put_device(&clt->dev);
}
EXPORT_SYMBOL(rtrs_clt_close);

/**
 * rtrs_clt_query() - read a session's limits
 * @clt: the session
 * @attrs: receives the limits. The queue depth never changes. The others are the minimum
 *	over all links so far, and may shrink on a reconnect.
 *
 * Context: Any.
 * Return: 0, or -ECOMM if no path is connected.
 */
int rtrs_clt_query(struct rtrs_clt_sess *clt, struct rtrs_attrs *attrs)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&clt->lock, flags);
	if (clt->nr_connected)
		*attrs = clt->attrs;
	else
		err = -ECOMM;
	spin_unlock_irqrestore(&clt->lock, flags);
	return err;
}
EXPORT_SYMBOL(rtrs_clt_query);

/**
 * rtrs_clt_on_notice() - set the callback for the server's rtrs_srv_notify()
 * @clt: the session
 * @notice: called with the session's priv until rtrs_clt_close() returns. It must not
 *	sleep.
 */
void rtrs_clt_on_notice(struct rtrs_clt_sess *clt, void (*notice)(void *priv))
{
	WRITE_ONCE(clt->notice, notice);
}
EXPORT_SYMBOL(rtrs_clt_on_notice);

static int __init rtrs_clt_init(void)
{
	int err = -ENOMEM;

	/* Swap may be waiting for a path. */
	rtrs_clt_wq = alloc_workqueue("rtrs_client", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!rtrs_clt_wq)
		return -ENOMEM;
	rtrs_clt_event_wq = alloc_workqueue("rtrs_client_events", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!rtrs_clt_event_wq)
		goto destroy_wq;
	err = class_register(&rtrs_clt_class);
	if (err)
		goto destroy_event_wq;
	return 0;

destroy_event_wq:
	destroy_workqueue(rtrs_clt_event_wq);
destroy_wq:
	destroy_workqueue(rtrs_clt_wq);
	return err;
}
module_init(rtrs_clt_init);

static void __exit rtrs_clt_exit(void)
{
	class_unregister(&rtrs_clt_class);
	destroy_workqueue(rtrs_clt_event_wq);
	destroy_workqueue(rtrs_clt_wq);
}
module_exit(rtrs_clt_exit);

MODULE_DESCRIPTION("RDMA transport: client");
MODULE_LICENSE("GPL");
MODULE_VERSION(RXE_SUITE_VERSION);
