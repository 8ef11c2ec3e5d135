// SPDX-License-Identifier: GPL-2.0-only
/* Server sessions: lookup, naming, and link events for the user. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "rtrs-srv-priv.h"

/*
 * Wait this long for a name that is in use: a client's new connect request may be handled
 * before its disconnect.
 */
#define RTRS_SRV_NAME_GRACE	(2 * HZ)

/* Protects the sessions of all servers, their lists of paths, and the limits. */
DEFINE_MUTEX(rtrs_srv_mutex);
static LIST_HEAD(rtrs_srv_sessions);
/* Woken when a session has gone or a path has failed */
static DECLARE_WAIT_QUEUE_HEAD(rtrs_srv_sess_wait);

void rtrs_srv_sess_wake(void)
{
	wake_up_all(&rtrs_srv_sess_wait);
}

/**
 * rtrs_srv_sess_find() - look up a session that can accept a new path
 * @ctx: the server
 * @uuid: the session's UUID
 *
 * Context: rtrs_srv_mutex is held.
 * Return: the session, or NULL.
 */
struct rtrs_srv_sess *rtrs_srv_sess_find(struct rtrs_srv_ctx *ctx, const uuid_t *uuid)
{
	struct rtrs_srv_sess *sess;

	lockdep_assert_held(&rtrs_srv_mutex);
	list_for_each_entry(sess, &rtrs_srv_sessions, entry)
		if (sess->ctx == ctx && sess->nr_paths && !sess->orphaned &&
		    uuid_equal(&sess->uuid, uuid))
			return sess;
	return NULL;
}

static void rtrs_srv_sess_release(struct device *dev)
{
	struct rtrs_srv_sess *sess = container_of(dev, struct rtrs_srv_sess, dev);

	mutex_destroy(&sess->mutex);
	kvfree(sess->owners);
	kfree_sensitive(sess);
}

/**
 * rtrs_srv_sess_create() - create a session
 * @ctx: the server
 * @uuid: the session's UUID
 * @local: the client is this kernel
 *
 * Context: rtrs_srv_mutex is held. The caller must add a path before dropping it.
 * Return: the session, or NULL.
 */
struct rtrs_srv_sess *rtrs_srv_sess_create(struct rtrs_srv_ctx *ctx, const uuid_t *uuid,
					   bool local)
{
	struct rtrs_srv_sess *sess = kzalloc(sizeof(*sess), GFP_KERNEL);

	lockdep_assert_held(&rtrs_srv_mutex);
	if (!sess)
		return NULL;
	sess->owners = kvcalloc(rtrs_srv_config.queue_depth, sizeof(*sess->owners), GFP_KERNEL);
	if (!sess->owners) {
		kfree(sess);
		return NULL;
	}

	sess->ctx = ctx;
	sess->uuid = *uuid;
	sess->local = local;
	spin_lock_init(&sess->lock);
	INIT_LIST_HEAD(&sess->paths);
	mutex_init(&sess->mutex);
	device_initialize(&sess->dev);
	sess->dev.class = &rtrs_srv_class;
	sess->dev.groups = rtrs_srv_sess_groups;
	sess->dev.release = rtrs_srv_sess_release;

	list_add(&sess->entry, &rtrs_srv_sessions);
	ctx->nr_sessions++;
	return sess;
}

void rtrs_srv_sess_add_path(struct rtrs_srv_sess *sess, struct rtrs_srv_path *path)
{
	lockdep_assert_held(&rtrs_srv_mutex);
	path->sess = sess;
	rtrs_format_name(path->link.name, sess->name, &path->dir.route);

	spin_lock_irq(&sess->lock);
	list_add_tail_rcu(&path->entry, &sess->paths);
	sess->nr_paths++;
	spin_unlock_irq(&sess->lock);
}

/* The session stays listed, and so keeps its name, until the user and sysfs are done with it. */
static void rtrs_srv_sess_destroy(struct rtrs_srv_sess *sess)
{
	if (sess->announced)
		sess->ctx->ops.link_ev(sess, RTRS_SRV_LINK_EV_DISCONNECTED, sess->priv);
	if (sess->paths_dir)
		rtrs_sess_dir_del(&sess->dev, sess->paths_dir);

	mutex_lock(&rtrs_srv_mutex);
	list_del(&sess->entry);
	sess->ctx->nr_sessions--;
	mutex_unlock(&rtrs_srv_mutex);
	rtrs_srv_sess_wake();
	put_device(&sess->dev);
}

/**
 * rtrs_srv_sess_del_path() - unlink a path, and destroy its session if it was the last
 * @path: the path, which may be freed after an RCU grace period
 */
void rtrs_srv_sess_del_path(struct rtrs_srv_path *path)
{
	struct rtrs_srv_sess *sess = path->sess;
	bool last;

	mutex_lock(&rtrs_srv_mutex);
	spin_lock_irq(&sess->lock);
	list_del_rcu(&path->entry);
	last = !--sess->nr_paths;
	spin_unlock_irq(&sess->lock);
	mutex_unlock(&rtrs_srv_mutex);

	if (last)
		rtrs_srv_sess_destroy(sess);
}

static bool rtrs_srv_sess_dying(struct rtrs_srv_sess *sess)
{
	struct rtrs_srv_path *path;

	list_for_each_entry(path, &sess->paths, entry)
		if (!rtrs_link_error(&path->link))
			return false;
	return true;
}

/* Returns -EAGAIN while a dying session has the name, -EEXIST if a live one. */
static int rtrs_srv_try_name(struct rtrs_srv_sess *sess, const char *name)
{
	struct rtrs_srv_sess *other;

	if (sess->name[0])
		return strcmp(sess->name, name) ? -EINVAL : 0;
	list_for_each_entry(other, &rtrs_srv_sessions, entry)
		if (!other->name_is_free && !strcmp(other->name, name))
			return rtrs_srv_sess_dying(other) ? -EAGAIN : -EEXIST;
	strscpy(sess->name, name, sizeof(sess->name));
	return 0;
}

/* Gives the session a name that is already in use, with the next free suffix. */
static void rtrs_srv_share_name(struct rtrs_srv_path *path, const char *name)
{
	struct rtrs_srv_sess *sess = path->sess, *other;

	guard(mutex)(&rtrs_srv_mutex);
	if (sess->name[0])
		return;
	list_for_each_entry(other, &rtrs_srv_sessions, entry)
		if (!strcmp(other->name, name))
			sess->name_suffix = max(sess->name_suffix, other->name_suffix + 1);
	strscpy(sess->name, name, sizeof(sess->name));
	if (sess->name_suffix)
		rtrs_err(&path->link, "another client has this session name; this one gets \".%u\"",
			 sess->name_suffix);
}

/**
 * rtrs_srv_sess_claim_name() - name a path's session, or check the name that it has
 * @path: the path
 * @name: the name from the info request
 *
 * If a session that is closing has the name, this waits for it, at most until the path's
 * set-up times out.
 *
 * Return: 0, or an error that has failed the link.
 */
int rtrs_srv_sess_claim_name(struct rtrs_srv_path *path, const char *name)
{
	unsigned long deadline = jiffies + RTRS_SRV_NAME_GRACE;
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	int err;

	add_wait_queue(&rtrs_srv_sess_wait, &wait);
	while (!rtrs_link_error(&path->link)) {
		mutex_lock(&rtrs_srv_mutex);
		err = rtrs_srv_try_name(path->sess, name);
		mutex_unlock(&rtrs_srv_mutex);

		if (!err)
			break;
		if (err == -EINVAL)
			rtrs_link_abort(&path->link, err, "session name mismatch");
		else if (err != -EEXIST || time_before(jiffies, deadline))
			wait_woken(&wait, TASK_IDLE, RTRS_SRV_NAME_GRACE);
		else if (path->sess->ctx->ops.share_names)
			rtrs_srv_share_name(path, name);
		else
			rtrs_link_abort(&path->link, err, "another client has this session name");
	}
	remove_wait_queue(&rtrs_srv_sess_wait, &wait);
	return rtrs_link_error(&path->link);
}

/* A replaced path may still be in sysfs, under the name that its successor needs. */
static void rtrs_srv_hide_closed_paths(struct rtrs_srv_sess *sess)
{
	struct rtrs_srv_path *path;

	mutex_lock(&rtrs_srv_mutex);
	list_for_each_entry(path, &sess->paths, entry)
		if (rtrs_link_error(&path->link))
			rtrs_path_dir_del(&path->dir);
	mutex_unlock(&rtrs_srv_mutex);
}

/**
 * rtrs_srv_sess_orphan() - release the name of a session that has only closed paths
 * @sess: the session
 *
 * Otherwise its stale requests would keep the client from opening a new session.
 */
void rtrs_srv_sess_orphan(struct rtrs_srv_sess *sess)
{
	guard(mutex)(&sess->mutex);
	scoped_guard(mutex, &rtrs_srv_mutex) {
		if (sess->orphaned || !rtrs_srv_sess_dying(sess))
			return;
		sess->orphaned = true;
	}

	if (sess->announced)
		sess->ctx->ops.orphaned(sess->priv);
	rtrs_srv_hide_closed_paths(sess);
	if (sess->paths_dir)
		rtrs_sess_dir_del(&sess->dev, sess->paths_dir);
	sess->paths_dir = NULL;

	scoped_guard(mutex, &rtrs_srv_mutex)
		sess->name_is_free = true;
	rtrs_srv_sess_wake();
}

/* A session name cannot contain a dot, so a label with a suffix is unique. */
static void rtrs_srv_format_label(const struct rtrs_srv_sess *sess, char label[RTRS_LABEL_SIZE])
{
	if (sess->name_suffix)
		snprintf(label, RTRS_LABEL_SIZE, "%s.%u", sess->name, sess->name_suffix);
	else
		strscpy(label, sess->name, RTRS_LABEL_SIZE);
}

static int rtrs_srv_publish(struct rtrs_srv_path *path)
{
	struct rtrs_srv_sess *sess = path->sess;

	if (sess->orphaned)
		return -ESTALE;
	if (!sess->paths_dir) {
		char label[RTRS_LABEL_SIZE];
		struct kobject *dir;

		rtrs_srv_format_label(sess, label);
		dir = rtrs_sess_dir_add(&sess->dev, label);
		if (IS_ERR(dir))
			return PTR_ERR(dir);
		sess->paths_dir = dir;
	}
	rtrs_srv_hide_closed_paths(sess);
	/* If this path has already been replaced, its successor owns the name. */
	if (rtrs_link_error(&path->link))
		return rtrs_link_error(&path->link);
	return rtrs_path_dir_add(&path->dir, sess->paths_dir);
}

static int rtrs_srv_join(struct rtrs_srv_path *path)
{
	const struct rtrs_srv_ops *ops = &path->sess->ctx->ops;
	int err;

	if (!ops->join)
		return 0;
	err = ops->join(path->sess->priv, (struct sockaddr *)&path->dir.route.client);
	if (!err && path->peer.ss_family)
		err = ops->join(path->sess->priv, (struct sockaddr *)&path->peer);
	return err ? rtrs_link_abort(&path->link, err, "may not join its session") : 0;
}

/**
 * rtrs_srv_sess_announce() - add a path to sysfs, and let the user accept or refuse it
 * @path: the path
 *
 * For a session's first path, this also adds the session and reports it as connected.
 *
 * Return: 0, or non-zero after failing the link.
 */
int rtrs_srv_sess_announce(struct rtrs_srv_path *path)
{
	struct rtrs_srv_sess *sess = path->sess;
	int err;

	mutex_lock(&sess->mutex);
	err = rtrs_srv_publish(path);
	if (err) {
		rtrs_link_abort(&path->link, err, "cannot create sysfs entries");
	} else if (!sess->announced) {
		err = sess->ctx->ops.link_ev(sess, RTRS_SRV_LINK_EV_CONNECTED, NULL);
		sess->announced = !err;
		if (err)
			rtrs_link_abort(&path->link, err < 0 ? err : -EPERM, "session refused");
		else
			rtrs_sess_dir_announce(&sess->dev);
	}
	if (!err)
		err = rtrs_srv_join(path);
	mutex_unlock(&sess->mutex);
	return err;
}

/**
 * rtrs_srv_sess_close_all() - close all sessions, and wait until they are gone
 * @ctx: a server that has stopped listening
 */
void rtrs_srv_sess_close_all(struct rtrs_srv_ctx *ctx)
{
	struct rtrs_srv_sess *sess;
	struct rtrs_srv_path *path;

	mutex_lock(&rtrs_srv_mutex);
	list_for_each_entry(sess, &rtrs_srv_sessions, entry)
		if (sess->ctx == ctx)
			list_for_each_entry(path, &sess->paths, entry)
				rtrs_link_fail(&path->link, -ESHUTDOWN);
	mutex_unlock(&rtrs_srv_mutex);

	wait_event(rtrs_srv_sess_wait, !READ_ONCE(ctx->nr_sessions));
}

/**
 * rtrs_srv_set_sess_priv() - set what a session's callbacks receive as priv
 * @srv: the session, during %RTRS_SRV_LINK_EV_CONNECTED
 * @priv: the user's pointer
 */
void rtrs_srv_set_sess_priv(struct rtrs_srv_sess *srv, void *priv)
{
	srv->priv = priv;
}
EXPORT_SYMBOL(rtrs_srv_set_sess_priv);

/**
 * rtrs_srv_get_path_name() - copy a session's name
 * @srv: the session
 * @name: receives the name, which the client chose: at most 254 bytes, of any
 *	value but ``/`` and ``.``
 * @len: the size of @name; a longer name is cut short
 *
 * Context: Any.
 * Return: 0, or -ENOTCONN if the session has no working path.
 */
int rtrs_srv_get_path_name(struct rtrs_srv_sess *srv, char *name, size_t len)
{
	struct rtrs_srv_path *path;
	unsigned long flags;
	int err = -ENOTCONN;

	spin_lock_irqsave(&srv->lock, flags);
	list_for_each_entry(path, &srv->paths, entry)
		if (path->state == RTRS_SRV_ANNOUNCING || path->state == RTRS_SRV_CONNECTED)
			err = 0;
	spin_unlock_irqrestore(&srv->lock, flags);

	if (!err)
		strscpy(name, srv->name, len);
	return err;
}
EXPORT_SYMBOL(rtrs_srv_get_path_name);

/**
 * rtrs_srv_query() - get the identity of a session
 * @srv: the session, from %RTRS_SRV_LINK_EV_CONNECTED on
 * @attrs: receives the identity, which never changes
 *
 * Context: Any.
 */
void rtrs_srv_query(struct rtrs_srv_sess *srv, struct rtrs_srv_attrs *attrs)
{
	attrs->uuid = srv->uuid;
	attrs->local = srv->local;
	rtrs_srv_format_label(srv, attrs->label);
}
EXPORT_SYMBOL(rtrs_srv_query);

/**
 * rtrs_srv_get_queue_depth() - get the maximum number of requests in flight
 * @srv: the session
 *
 * Return: the server's sess_queue_depth.
 */
int rtrs_srv_get_queue_depth(struct rtrs_srv_sess *srv)
{
	return rtrs_srv_config.queue_depth;
}
EXPORT_SYMBOL(rtrs_srv_get_queue_depth);

/**
 * rtrs_srv_notify() - call the notice callback of a session's client
 * @srv: the session, until %RTRS_SRV_LINK_EV_DISCONNECTED returns
 *
 * Call this only if the client's user has asked for notices, because other clients
 * log them as unknown. Notices may be merged or repeated, and are lost if the path fails.
 *
 * Context: Any.
 */
void rtrs_srv_notify(struct rtrs_srv_sess *srv)
{
	struct rtrs_srv_path *path;

	guard(rcu)();
	list_for_each_entry_rcu(path, &srv->paths, entry)
		if (rtrs_srv_path_open(path) && !rtrs_link_error(&path->link) &&
		    !test_and_set_bit(0, &path->notice_queued))
			rtrs_con_send(path->link.cons[0], &path->notice);
}
EXPORT_SYMBOL(rtrs_srv_notify);
