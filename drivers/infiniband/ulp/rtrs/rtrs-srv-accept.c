// SPDX-License-Identifier: GPL-2.0-only
/* Connect requests: finding or making a session and a path for each. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/sched/mm.h>
#include <rdma/ib_cm.h>

#include "rtrs-local.h"
#include "rtrs-srv-priv.h"

/* Upper estimate of the memory for a connection's queues. Only the provider knows the real size. */
#define RTRS_SRV_CON_BYTES	SZ_512K

/* A connect request and its origin */
struct rtrs_srv_caller {
	struct rtrs_connect req;
	struct rtrs_route route;
	struct sockaddr_storage peer;
	bool local;
	char name[RTRS_LINK_NAME_SIZE];
};

static int rtrs_srv_refuse(struct rtrs_srv_caller *caller, int err, const char *why)
{
	rtrs_err(caller, "refused: %s: %pe", why, ERR_PTR(err));
	return err;
}

static struct rtrs_srv_path *rtrs_srv_collision(struct rtrs_srv_caller *caller,
						struct rtrs_srv_path *path, int err)
{
	rtrs_err(caller, "refused: collides with %s, which is %s and %u ms old: %pe",
		 path->link.name, rtrs_srv_state_name(path),
		 jiffies_to_msecs(jiffies - path->created), ERR_PTR(err));
	return ERR_PTR(err);
}

/* Returns the path that the connection joins, NULL if it needs one, or an error. */
static struct rtrs_srv_path *rtrs_srv_match_path(struct rtrs_srv_sess *sess,
						 struct rtrs_srv_caller *caller)
{
	const struct rtrs_connect *req = &caller->req;
	struct rtrs_srv_path *path;
	unsigned int nr_open = 0;

	list_for_each_entry(path, &sess->paths, entry) {
		if (rtrs_link_error(&path->link) || !uuid_equal(&path->uuid, &req->path_uuid))
			continue;
		if (rtrs_attempt_after(req->attempt, path->attempt)) {
			rtrs_link_abort(&path->link, -ESTALE, "replaced by a newer attempt");
			break;
		}
		if (req->attempt != path->attempt || req->nr_cons != path->link.nr_cons ||
		    READ_ONCE(path->state) != RTRS_SRV_CONNECTING || path->link.cons[req->cid])
			return rtrs_srv_collision(caller, path, -ECONNRESET);
		return path;
	}

	list_for_each_entry(path, &sess->paths, entry) {
		if (rtrs_link_error(&path->link))
			continue;
		if (rtrs_route_equal(&path->dir.route, &caller->route))
			return rtrs_srv_collision(caller, path, -EEXIST);
		nr_open++;
	}
	if (nr_open >= RTRS_MAX_PATHS)
		return ERR_PTR(rtrs_srv_refuse(caller, -ECONNRESET, "too many paths"));
	return NULL;
}

/*
 * Chunks are charged later, when they are allocated. The limit is also checked here,
 * because only a reject can tell the client the reason.
 */
static int rtrs_srv_check_limits(struct rtrs_srv_ctx *ctx, struct rtrs_srv_sess *sess,
				 struct rtrs_srv_caller *caller)
{
	u16 nr_cons = caller->req.nr_cons;

	if (!sess && !caller->req.may_create_sess)
		return rtrs_srv_refuse(caller, -ENXIO, "unknown session");
	if (!sess && ctx->nr_sessions >= READ_ONCE(rtrs_srv_config.max_sessions))
		return rtrs_srv_refuse(caller, -EUSERS, "max_sessions reached");
	if (nr_cons > READ_ONCE(rtrs_srv_config.max_connections))
		return rtrs_srv_refuse(caller, -E2BIG, "more than max_path_connections");
	if (!rtrs_srv_memory_fits(rtrs_srv_chunk_bytes(false) + (u64)nr_cons * RTRS_SRV_CON_BYTES))
		return rtrs_srv_refuse(caller, -ENOMEM, "max_memory_mb reached");
	return 0;
}

static struct rtrs_srv_path *rtrs_srv_get_path(struct rtrs_srv_ctx *ctx,
					       struct rtrs_srv_caller *caller)
{
	struct rtrs_srv_sess *sess = rtrs_srv_sess_find(ctx, &caller->req.sess_uuid);
	struct rtrs_srv_path *path;
	int err;

	if (sess && sess->local && !caller->local)
		return ERR_PTR(rtrs_srv_refuse(caller, -EACCES, "session has a local client"));
	path = sess ? rtrs_srv_match_path(sess, caller) : NULL;
	if (path)
		return path;
	err = rtrs_srv_check_limits(ctx, sess, caller);
	if (err)
		return ERR_PTR(err);

	path = rtrs_srv_path_alloc(&caller->req, &caller->route);
	if (!path)
		return ERR_PTR(rtrs_srv_refuse(caller, -ENOMEM, "cannot allocate a path"));
	path->peer = caller->peer;
	if (!sess)
		sess = rtrs_srv_sess_create(ctx, &caller->req.sess_uuid, caller->local);
	if (!sess) {
		kobject_put(&path->dir.kobj);
		return ERR_PTR(rtrs_srv_refuse(caller, -ENOMEM, "cannot allocate a session"));
	}
	rtrs_srv_sess_add_path(sess, path);
	return path;
}

static int rtrs_srv_con_event(struct rdma_cm_id *cm_id, struct rdma_cm_event *event)
{
	struct rtrs_con *con = cm_id->context;

	rtrs_dbg(con->link, "connection %u: %s", con->cid, rdma_event_msg(event->event));
	if (event->event != RDMA_CM_EVENT_ESTABLISHED &&
	    event->event != RDMA_CM_EVENT_TIMEWAIT_EXIT)
		rtrs_link_cm_error(con, event, event->event == RDMA_CM_EVENT_DEVICE_REMOVAL ?
					       -ENODEV : -ECONNRESET);
	return 0;
}

/*
 * Answers a client's offer of packed messages, and returns our own offer or 0. We decline
 * unless the rest of the path is sure to fit in max_memory_mb with them.
 */
static unsigned int rtrs_srv_offer_packed(struct rtrs_srv_path *path, struct rtrs_con *con,
					  unsigned int peer_credits)
{
	size_t bytes = rtrs_packed_bytes(&path->link);
	u64 path_bytes = rtrs_srv_chunk_bytes(true) + (u64)path->link.nr_cons * RTRS_SRV_CON_BYTES +
			 (u64)(path->link.nr_cons - 1) * bytes;

	if (!peer_credits || !con->cid || !rtrs_srv_memory_fits(path_bytes - path->charged))
		return 0;
	if (!rtrs_packed_alloc(con) || rtrs_srv_charge(path, bytes))
		return 0;
	rtrs_packed_negotiate(con, peer_credits);
	path->packed = true;
	return con->packed.credits;
}

static int rtrs_srv_accept(struct rtrs_srv_path *path, struct rtrs_con *con,
			   unsigned int peer_credits)
{
	struct rtrs_limits limits = {
		.queue_depth = rtrs_srv_config.queue_depth,
		.max_io_size = rtrs_srv_max_io_size(),
		.max_hdr_size = RTRS_SRV_HDR_SIZE,
		.new_rkey = rtrs_srv_config.always_invalidate,
		.token = path->token,
	};
	struct rtrs_wire_reply msg;
	struct rdma_conn_param param = {
		.private_data = &msg,
		.private_data_len = sizeof(msg),
		.rnr_retry_count = 7,
	};
	int err;

	err = rtrs_srv_charge(path, RTRS_SRV_CON_BYTES);
	if (err)
		return err;
	err = rtrs_con_create_qp(con, limits.queue_depth, IB_POLL_SOFTIRQ);
	if (err)
		return err;
	if (!con->cid) {
		err = rtrs_srv_path_expect_info(path);
		if (err)
			return err;
	}
	limits.credits = rtrs_srv_offer_packed(path, con, peer_credits);
	err = rtrs_con_start_recv(con, false);
	if (err)
		return err;

	mod_delayed_work(rtrs_srv_wq, &path->reap_work,
			 msecs_to_jiffies(READ_ONCE(rtrs_srv_config.setup_timeout_ms)));
	memcpy(limits.nonce, path->nonce, sizeof(limits.nonce));
	rtrs_build_accept(&msg, &limits);
	err = rdma_accept(con->cm_id, &param);
	return err ? rtrs_link_abort(&path->link, err, "cannot accept connection %u", con->cid) : 0;
}

static void rtrs_srv_reject(struct rdma_cm_id *cm_id, int err)
{
	struct rtrs_wire_reply msg;

	rtrs_build_reject(&msg, err);
	rdma_reject(cm_id, &msg, sizeof(msg), IB_CM_REJ_CONSUMER_DEFINED);
}

/* On success a path owns @cm_id, even if it had to reject the request. */
static int rtrs_srv_add_con(struct rtrs_srv_ctx *ctx, struct rtrs_srv_caller *caller,
			    struct rdma_cm_id *cm_id)
{
	struct rtrs_srv_con *sc = kzalloc(sizeof(*sc), GFP_KERNEL);
	struct rtrs_srv_path *path;
	int err;

	if (!sc)
		return rtrs_srv_refuse(caller, -ENOMEM, "cannot allocate a connection");
	INIT_WORK(&sc->deliver_work, rtrs_srv_deliver_work);

	mutex_lock(&rtrs_srv_mutex);
	path = rtrs_srv_get_path(ctx, caller);
	if (IS_ERR(path)) {
		mutex_unlock(&rtrs_srv_mutex);
		kfree(sc);
		return PTR_ERR(path);
	}

	rtrs_con_init(&sc->con, &path->link, caller->req.cid, cm_id);
	cm_id->context = &sc->con;
	cm_id->event_handler = rtrs_srv_con_event;
	err = rtrs_srv_accept(path, &sc->con, caller->req.credits);
	if (err)
		rtrs_srv_reject(cm_id, err);
	mutex_unlock(&rtrs_srv_mutex);
	return 0;
}

static int rtrs_srv_admit(struct rtrs_srv_ctx *ctx, const struct rtrs_srv_caller *caller)
{
	int err;

	if (!ctx->ops.admit)
		return 0;
	err = ctx->ops.admit((const struct sockaddr *)&caller->route.client);
	if (err || !caller->peer.ss_family)
		return err;
	return ctx->ops.admit((const struct sockaddr *)&caller->peer);
}

static int rtrs_srv_connect_request(struct rtrs_srv_ctx *ctx, struct rdma_cm_id *cm_id,
				    const struct rdma_conn_param *param)
{
	struct rtrs_srv_caller caller = {
		.route.client = cm_id->route.addr.dst_addr,
		.route.server = cm_id->route.addr.src_addr,
	};
	const char *error;
	int err;

	rtrs_format_name(caller.name, "", &caller.route);
	/* The client chose the address in its request. On RoCE, packets go to its GID instead. */
	if (rdma_protocol_roce(cm_id->device, cm_id->port_num))
		rdma_gid2ip((struct sockaddr *)&caller.peer, &cm_id->route.path_rec->dgid);
	err = rtrs_srv_admit(ctx, &caller);
	if (err)
		return rtrs_srv_refuse(&caller, err, "not admitted");
	error = rtrs_parse_connect(param->private_data, param->private_data_len, &caller.req);
	if (error)
		return rtrs_srv_refuse(&caller, -ECONNRESET, error);
	caller.local = rtrs_is_local(cm_id, &caller.req.path_uuid);
	return rtrs_srv_add_con(ctx, &caller, cm_id);
}

/**
 * rtrs_srv_listener_event() - handle an rdma_cm event of a listener
 * @cm_id: for a connect request, the new connection's ID
 * @event: the event
 *
 * Return: 0, or an error that makes rdma_cm destroy @cm_id.
 */
int rtrs_srv_listener_event(struct rdma_cm_id *cm_id, struct rdma_cm_event *event)
{
	unsigned int noio;
	int err;

	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return 0;
	noio = memalloc_noio_save();
	err = rtrs_srv_connect_request(cm_id->context, cm_id, &event->param.conn);
	if (err)
		rtrs_srv_reject(cm_id, err);
	memalloc_noio_restore(noio);
	return err;
}
