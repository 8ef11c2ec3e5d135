// SPDX-License-Identifier: GPL-2.0-only
/*
 * SESS_INFO, OPEN and CLOSE. Callers hold the admin lock and wait for the
 * answer, but may leave early: then RTRS has the last reference to the call.
 */

#include "clt.h"

#include <linux/slab.h>
#include <linux/uio.h>

struct rnbd_call {
	/* One for the caller, and one for RTRS. The last returns the permit. */
	struct kref kref;
	struct rtrs_clt_sess *rtrs;
	struct rtrs_permit *permit;
	struct completion done;
	int err;
	struct scatterlist sg;
	/* An allocation of its own, because a device writes to it. */
	void *reply;
};

struct rnbd_call_args {
	struct kvec msg;
	void *reply;
	size_t reply_len;
	/* The session is about to close, which will end the call anyway. */
	bool last;
};

static void rnbd_call_free(struct kref *kref)
{
	struct rnbd_call *call = container_of(kref, struct rnbd_call, kref);

	if (call->permit)
		rtrs_clt_put_permit(call->rtrs, call->permit);
	kfree(call->reply);
	kfree(call);
}

static struct rnbd_call *rnbd_call_alloc(struct rnbd_clt_session *sess,
					 size_t reply_len)
{
	struct rnbd_call *call = kzalloc(sizeof(*call), GFP_NOIO);

	if (!call)
		return NULL;
	if (reply_len) {
		call->reply = kzalloc(reply_len, GFP_NOIO);
		if (!call->reply) {
			kfree(call);
			return NULL;
		}
		sg_init_one(&call->sg, call->reply, reply_len);
	}
	kref_init(&call->kref);
	init_completion(&call->done);
	call->rtrs = sess->rtrs;
	return call;
}

static void rnbd_call_done(void *priv, int err)
{
	struct rnbd_call *call = priv;

	call->err = err;
	complete(&call->done);
	kref_put(&call->kref, rnbd_call_free);
}

static int rnbd_call_send(struct rnbd_clt_session *sess, struct rnbd_call *call,
			  const struct rnbd_call_args *args)
{
	struct rtrs_clt_req_ops ops = { .priv = call, .conf_fn = rnbd_call_done };
	int err;

	atomic_inc(&sess->admin_waiters);
	call->permit = rtrs_clt_get_permit(sess->rtrs, RTRS_ADMIN_CON,
					   RTRS_PERMIT_WAIT_KILLABLE);
	atomic_dec(&sess->admin_waiters);
	if (!call->permit)
		return -EINTR;

	kref_get(&call->kref);
	err = rtrs_clt_request(args->reply_len ? READ : WRITE, &ops, sess->rtrs,
			       call->permit, &args->msg, 1, args->reply_len,
			       &call->sg, args->reply_len ? 1 : 0);
	if (err)
		rnbd_call_done(call, err);
	return 0;
}

static int rnbd_call_wait(struct rnbd_call *call, bool last)
{
	long timeout = last ? RNBD_UNMAP_GRACE :
			      READ_ONCE(rnbd_clt_admin_timeout) * HZ;

	timeout = wait_for_completion_killable_timeout(&call->done, timeout);
	if (timeout > 0)
		return call->err;
	if (timeout < 0)
		return -EINTR;
	if (!last)
		rtrs_clt_expire(call->rtrs, call->permit);
	return -ETIMEDOUT;
}

static int rnbd_call(struct rnbd_clt_session *sess,
		     const struct rnbd_call_args *args)
{
	struct rnbd_call *call;
	int err;

	lockdep_assert_held(&sess->admin_lock);
	call = rnbd_call_alloc(sess, args->reply_len);
	if (!call)
		return -ENOMEM;

	err = rnbd_call_send(sess, call, args) ?: rnbd_call_wait(call, args->last);
	if (!err && args->reply_len)
		memcpy(args->reply, call->reply, args->reply_len);
	kref_put(&call->kref, rnbd_call_free);
	return err;
}

static int rnbd_clt_greet(struct rnbd_clt_session *sess, unsigned int epoch)
{
	struct rnbd_wire_sess_info rsp, msg = {
		.header.type = cpu_to_le16(RNBD_MSG_SESS_INFO),
		.version = RNBD_VERSION,
	};
	const struct rnbd_call_args args = {
		.msg = { &msg, sizeof(msg) },
		.reply = &rsp,
		.reply_len = sizeof(rsp),
	};
	int err;

	if (sess->greeted_epoch == epoch)
		return 0;
	err = rnbd_call(sess, &args) ?: rnbd_clt_decode_sess_info(&rsp);
	if (!err)
		sess->greeted_epoch = epoch;
	return err;
}

/* The server may have carried out a call that ended in one of these. */
static bool rnbd_call_unanswered(int err)
{
	return err == -EINTR || err == -ETIMEDOUT || err == -ECONNABORTED;
}

/* @info is good for as long as the session stays in @epoch. */
int rnbd_clt_send_open(struct rnbd_clt_device *dev,
		       struct rnbd_export_info *info, unsigned int *epoch)
{
	struct rnbd_clt_session *sess = dev->sess;
	struct rnbd_wire_open msg = {
		.header.type = cpu_to_le16(RNBD_MSG_OPEN),
		.access = dev->access,
	};
	struct rnbd_wire_open_rsp rsp;
	const struct rnbd_call_args args = {
		.msg = { &msg, sizeof(msg) },
		.reply = &rsp,
		.reply_len = sizeof(rsp),
	};
	struct rtrs_attrs attrs;
	int err;

	*epoch = READ_ONCE(sess->epoch);
	/* With no path, do not even wait for a permit. */
	if (rtrs_clt_query(sess->rtrs, &attrs))
		return -ECONNABORTED;
	attrs.max_segments = min(attrs.max_segments, sess->max_segments);
	err = rnbd_clt_greet(sess, *epoch);
	if (err)
		return err;

	strscpy(msg.path, dev->path, sizeof(msg.path));
	err = rnbd_call(sess, &args);
	if (!err || rnbd_call_unanswered(err))
		dev->exported = true;
	if (err)
		return err;

	err = rnbd_clt_decode_open(&rsp, &attrs, info);
	if (err == -EOPNOTSUPP) {
		rnbd_clt_log(err, dev,
			     "blocks of %u or requests of %u bytes do not suit pages of %lu\n",
			     le16_to_cpu(rsp.logical_block_size), attrs.max_io_size, PAGE_SIZE);
		rnbd_clt_send_close(dev, info->id, false);
	}
	return err;
}

/* @last says that the session will close next. */
void rnbd_clt_send_close(struct rnbd_clt_device *dev, u32 id, bool last)
{
	struct rnbd_wire_close msg = {
		.header.type = cpu_to_le16(RNBD_MSG_CLOSE),
		.device_id = cpu_to_le32(id),
	};
	const struct rnbd_call_args args = {
		.msg = { &msg, sizeof(msg) },
		.last = last,
	};
	int err = rnbd_call(dev->sess, &args);

	if (!err)
		dev->exported = false;
	else if (!last)
		rnbd_clt_log(warn, dev, "the server may keep the device open: %pe\n",
			     ERR_PTR(err));
}
