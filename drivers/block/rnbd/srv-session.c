// SPDX-License-Identifier: GPL-2.0-only
/* Creates and ends sessions, and dispatches the requests that RTRS delivers. */

#include "srv.h"

#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>
#include <trace/events/rnbd_srv.h>

struct rnbd_srv_admin_request {
	struct llist_node node;
	void *reply;
	size_t reply_len;
	struct rnbd_srv_admin_cmd cmd;
};

static void rnbd_srv_sess_info(struct rnbd_srv_session *sess,
			       const struct rnbd_srv_admin_cmd *cmd, void *reply)
{
	struct rnbd_wire_sess_info rsp = {
		.header.type = cpu_to_le16(RNBD_MSG_SESS_INFO_RSP),
		.version = min_t(u8, cmd->version, RNBD_VERSION),
	};

	sess->release = cmd->release;
	if (*rnbd_release_text(&cmd->release))
		rsp.release = (struct rnbd_wire_release)RNBD_OWN_RELEASE;
	memcpy(reply, &rsp, sizeof(rsp));
}

static void rnbd_srv_challenge(struct rnbd_srv_session *sess, void *reply)
{
	struct rnbd_wire_challenge_rsp rsp = { .header.type = cpu_to_le16(RNBD_MSG_CHALLENGE) };

	get_random_bytes(sess->nonce, sizeof(sess->nonce));
	sess->challenged = true;
	memcpy(rsp.nonce, sess->nonce, sizeof(rsp.nonce));
	memcpy(reply, &rsp, sizeof(rsp));
}

/* A challenge is valid for one AUTH_OPEN, whether that succeeds or fails. */
static int rnbd_srv_consume_challenge(struct rnbd_srv_session *sess, const u8 *nonce)
{
	bool fresh = sess->challenged && !memcmp(nonce, sess->nonce, sizeof(sess->nonce));

	sess->challenged = false;
	return fresh ? 0 : -ESTALE;
}

static int rnbd_srv_open(struct rnbd_srv_session *sess,
			 const struct rnbd_srv_admin_cmd *cmd, void *reply)
{
	struct rnbd_wire_auth_open_rsp rsp = {
		.open.header.type = cpu_to_le16(RNBD_MSG_OPEN_RSP),
	};
	bool with_proof = cmd->type == RNBD_MSG_AUTH_OPEN;
	int err;

	err = with_proof ? rnbd_srv_consume_challenge(sess, cmd->auth.server_nonce) : 0;
	if (!err)
		err = rnbd_srv_handle_open(sess, cmd, &rsp);
	trace_rnbd_srv_open(sess->name, cmd->path, cmd->access,
			    le32_to_cpu(rsp.open.device_id), err);
	if (err) {
		rnbd_srv_log(info, sess, "cannot open " RNBD_TEXT_FMT " %s: %pe\n",
			     (int)strlen(cmd->path), cmd->path,
			     rnbd_access_name(cmd->access), ERR_PTR(err));
		/*
		 * -EPERM tells a resuming client that it is fenced, and must fail its
		 * held I/O.
		 */
		return cmd->resume && err == -EACCES ? -EPERM : err;
	}
	memcpy(reply, &rsp, with_proof ? sizeof(rsp) : sizeof(rsp.open));
	return 0;
}

static int rnbd_srv_describe(struct rnbd_srv_session *sess,
			     const struct rnbd_srv_admin_request *req)
{
	struct rnbd_wire_describe_rsp rsp = {};
	int err = rnbd_srv_handle_describe(sess, req->cmd.device_id, &rsp);

	memcpy(req->reply, &rsp, min(req->reply_len, sizeof(rsp)));
	return err;
}

static void rnbd_srv_run_admin(struct rnbd_srv_session *sess,
			       const struct rnbd_srv_admin_request *req)
{
	const struct rnbd_srv_admin_cmd *cmd = &req->cmd;
	int err = 0;

	switch (cmd->type) {
	case RNBD_MSG_SESS_INFO:
		rnbd_srv_sess_info(sess, cmd, req->reply);
		break;
	case RNBD_MSG_CHALLENGE:
		rnbd_srv_challenge(sess, req->reply);
		break;
	case RNBD_MSG_OPEN:
	case RNBD_MSG_AUTH_OPEN:
		err = rnbd_srv_open(sess, cmd, req->reply);
		break;
	case RNBD_MSG_DESCRIBE:
		err = rnbd_srv_describe(sess, req);
		break;
	case RNBD_MSG_LIST:
		err = rnbd_srv_list(sess, cmd->cursor, req->reply);
		break;
	case RNBD_MSG_RESERVATION:
		err = rnbd_srv_reservation(sess, &cmd->pr, req->reply);
		break;
	default:
		rnbd_srv_handle_close(sess, cmd->device_id, RNBD_CLOSED_BY_CLIENT, cmd->op);
		return;
	}
	rtrs_srv_resp_rdma(cmd->op, err);
}

static void rnbd_srv_admin_work(struct work_struct *work)
{
	struct rnbd_srv_session *sess =
		container_of(work, struct rnbd_srv_session, admin_work);
	struct llist_node *batch = llist_del_all(&sess->admin_requests);
	struct rnbd_srv_admin_request *req, *next;
	/* The client may be this host, with swap I/O waiting for the reply. */
	unsigned int noio = memalloc_noio_save();

	llist_for_each_entry_safe(req, next, llist_reverse_order(batch), node) {
		/* Do not leak old buffer contents if the client's buffer exceeds the reply. */
		memset(req->reply, 0, req->reply_len);
		rnbd_srv_run_admin(sess, req);
		kfree(req);
	}
	memalloc_noio_restore(noio);
}

/* The queue needs no limit of its own, because the RTRS queue depth bounds it. */
static int rnbd_srv_queue_admin(struct rnbd_srv_session *sess,
				struct rtrs_srv_op *op,
				const struct rnbd_srv_raw *raw, int type,
				void *data)
{
	struct rnbd_srv_admin_request *req;
	int err;

	req = kmalloc(sizeof(*req), GFP_NOIO);
	if (!req)
		return -ENOMEM;
	err = rnbd_srv_decode_admin(raw, type, &req->cmd);
	if (err) {
		kfree(req);
		return err;
	}

	req->cmd.op = op;
	req->reply = data;
	req->reply_len = raw->data_len;
	llist_add(&req->node, &sess->admin_requests);
	queue_work(rnbd_srv_wq, &sess->admin_work);
	return 0;
}

/**
 * rnbd_srv_request() - RTRS callback for each request from a client
 * @priv: the session
 * @op: the request, to be answered with rtrs_srv_resp_rdma()
 * @data: the write data, or the buffer for the read data
 * @data_len: the length of @data
 * @msg: the RNBD message
 * @msg_len: the length of @msg
 *
 * Return: 0 if the request will be answered later, or a negative errno with which RTRS
 * answers it.
 */
int rnbd_srv_request(void *priv, struct rtrs_srv_op *op, void *data,
		     size_t data_len, const void *msg, size_t msg_len)
{
	const struct rnbd_srv_raw raw = {
		.msg = msg,
		.msg_len = msg_len,
		.data_len = data_len,
		.dir = op->dir,
	};
	struct rnbd_srv_session *sess = priv;
	int type = rnbd_srv_msg_type(&raw);
	int err;

	if (likely(type == RNBD_MSG_IO))
		err = rnbd_srv_submit(sess, op, &raw, data);
	else
		err = rnbd_srv_queue_admin(sess, op, &raw, type, data);

	if (unlikely(err)) {
		trace_rnbd_srv_refuse(sess->name, type, msg_len, data_len, err);
		rnbd_srv_log(debug, sess,
			     "rejected a message of type %d, length %zu and data length %zu: %pe\n",
			     type, msg_len, data_len, ERR_PTR(err));
	}
	return err;
}

static int rnbd_srv_session_begin(struct rtrs_srv_sess *rtrs)
{
	struct rnbd_srv_session *sess;
	int err;

	sess = kzalloc(sizeof(*sess), GFP_KERNEL);
	if (!sess)
		return -ENOMEM;
	err = rtrs_srv_get_path_name(rtrs, sess->name, sizeof(sess->name));
	if (err < 0) {
		kfree(sess);
		return err;
	}

	sess->rtrs = rtrs;
	rtrs_srv_query(rtrs, &sess->attrs);
	kref_init(&sess->kref);
	mutex_init(&sess->lock);
	xa_init_flags(&sess->handles, XA_FLAGS_ALLOC);
	/* Start at a random ID, so that IDs from an earlier session are unlikely to match. */
	sess->next_id = get_random_u32_below(INT_MAX);
	init_llist_head(&sess->admin_requests);
	INIT_WORK(&sess->admin_work, rnbd_srv_admin_work);
	rtrs_srv_set_sess_priv(rtrs, sess);
	return 0;
}

/**
 * rnbd_srv_close_handles() - start closing all handles of a session that has lost its
 *	client
 * @priv: the session
 *
 * A handle with I/O in flight finishes closing later. Writers keep their claims.
 */
void rnbd_srv_close_handles(void *priv)
{
	struct rnbd_srv_session *sess = priv;
	struct rnbd_srv_handle *handle;
	unsigned long id;

	flush_work(&sess->admin_work);
	xa_for_each(&sess->handles, id, handle)
		rnbd_srv_handle_close(sess, id, RNBD_CLOSED_BY_OUTAGE, NULL);
}

/* RTRS calls this when every request has been answered and no more can arrive. */
static void rnbd_srv_session_end(struct rnbd_srv_session *sess)
{
	rnbd_srv_close_handles(sess);
	wait_var_event(&sess->nr_handles, !atomic_read(&sess->nr_handles));
	rnbd_srv_session_put(sess);
}

/**
 * rnbd_srv_link_event() - RTRS callback for the start and the end of a session
 * @rtrs: the RTRS session
 * @event: which of the two has happened
 * @priv: the RNBD session, when it ends
 *
 * Return: 0, or a negative errno to reject a new session.
 */
int rnbd_srv_link_event(struct rtrs_srv_sess *rtrs, enum rtrs_srv_link_ev event,
			void *priv)
{
	if (event == RTRS_SRV_LINK_EV_CONNECTED)
		return rnbd_srv_session_begin(rtrs);
	rnbd_srv_session_end(priv);
	return 0;
}
