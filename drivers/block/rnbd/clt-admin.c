// SPDX-License-Identifier: GPL-2.0-only
/*
 * SESS_INFO, OPEN and CLOSE, under the admin lock, and reads of our own. Callers
 * wait for the answer, but may leave early: then RTRS has the last reference to
 * the call.
 */

#include "clt.h"

#include <linux/slab.h>
#include <linux/uio.h>

struct rnbd_call {
	/* One for the caller, and one for RTRS. The last returns the permit. */
	struct kref kref;
	struct rnbd_clt_session *sess;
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
	/* Waits for the answer. */
	int (*wait)(struct rnbd_clt_device *dev, struct rnbd_call *call);
};

static void rnbd_call_free(struct kref *kref)
{
	struct rnbd_call *call = container_of(kref, struct rnbd_call, kref);

	if (call->permit) {
		atomic_dec(&call->sess->inflight);
		rtrs_clt_put_permit(call->sess->rtrs, call->permit);
	}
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
	call->sess = sess;
	return call;
}

static void rnbd_call_done(void *priv, int err)
{
	struct rnbd_call *call = priv;

	call->err = err;
	complete(&call->done);
	kref_put(&call->kref, rnbd_call_free);
}

/* Stuck disks may have them all, and RTRS has no wait with a time limit. */
static int rnbd_call_get_permit(struct rnbd_clt_device *dev, struct rnbd_call *call)
{
	struct rnbd_clt_session *sess = dev->sess;
	unsigned long start = jiffies;

	for (;;) {
		unsigned long limit = READ_ONCE(dev->unmapping) ? RNBD_UNMAP_GRACE :
				      READ_ONCE(rnbd_clt_admin_timeout) * HZ;

		call->permit = rtrs_clt_get_permit(sess->rtrs, RTRS_ADMIN_CON,
						   RTRS_PERMIT_NOWAIT);
		if (call->permit) {
			atomic_inc(&sess->inflight);
			return 0;
		}
		if (fatal_signal_pending(current))
			return -EINTR;
		if (jiffies - start > limit)
			return -EBUSY;
		schedule_timeout_killable(1);
	}
}

static int rnbd_call_send(struct rnbd_clt_device *dev, struct rnbd_call *call,
			  const struct rnbd_call_args *args)
{
	struct rtrs_clt_req_ops ops = { .priv = call, .conf_fn = rnbd_call_done };
	struct rnbd_clt_session *sess = dev->sess;
	int err;

	atomic_inc(&sess->admin_waiters);
	err = rnbd_call_get_permit(dev, call);
	atomic_dec(&sess->admin_waiters);
	if (err)
		return err;

	kref_get(&call->kref);
	err = rtrs_clt_request(args->reply_len ? READ : WRITE, &ops, sess->rtrs,
			       call->permit, &args->msg, 1, args->reply_len,
			       &call->sg, args->reply_len ? 1 : 0);
	if (err)
		rnbd_call_done(call, err);
	return 0;
}

/* A server that is silent for that long gets a new path. */
static int rnbd_call_wait_or_reset(struct rnbd_clt_device *dev, struct rnbd_call *call)
{
	long left = wait_for_completion_killable_timeout(&call->done,
							 READ_ONCE(rnbd_clt_admin_timeout) * HZ);

	if (left)
		return left > 0 ? call->err : -EINTR;
	rtrs_clt_expire(dev->sess->rtrs, call->permit);
	return -ETIMEDOUT;
}

/* A CLOSE waits for the disk, and takes effect without us. */
static int rnbd_call_wait_briefly(struct rnbd_clt_device *dev, struct rnbd_call *call)
{
	long left = wait_for_completion_killable_timeout(&call->done, RNBD_UNMAP_GRACE);

	if (left)
		return left > 0 ? call->err : -EINTR;
	return -ETIMEDOUT;
}

/* A read takes as long as its disk does, and delays only that one. */
static int rnbd_call_wait_until_unmapped(struct rnbd_clt_device *dev, struct rnbd_call *call)
{
	int err;

	do
		err = rnbd_call_wait_briefly(dev, call);
	while (err == -ETIMEDOUT && !call->err && !READ_ONCE(dev->unmapping));
	return err;
}

static int rnbd_call(struct rnbd_clt_device *dev,
		     const struct rnbd_call_args *args)
{
	struct rnbd_call *call;
	int err;

	call = rnbd_call_alloc(dev->sess, args->reply_len);
	if (!call)
		return -ENOMEM;

	err = rnbd_call_send(dev, call, args) ?: args->wait(dev, call);
	if (!err && args->reply_len)
		memcpy(args->reply, call->reply, args->reply_len);
	kref_put(&call->kref, rnbd_call_free);
	return err;
}

static int rnbd_clt_greet(struct rnbd_clt_device *dev, unsigned int epoch)
{
	struct rnbd_clt_session *sess = dev->sess;
	struct rnbd_wire_sess_info rsp, msg = {
		.header.type = cpu_to_le16(RNBD_MSG_SESS_INFO),
		.version = RNBD_VERSION,
	};
	const struct rnbd_call_args args = {
		.msg = { &msg, sizeof(msg) },
		.reply = &rsp,
		.reply_len = sizeof(rsp),
		.wait = rnbd_call_wait_or_reset,
	};
	int err;

	if (sess->greeted_epoch == epoch)
		return 0;
	err = rnbd_call(dev, &args) ?: rnbd_clt_decode_sess_info(&rsp);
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
int rnbd_clt_send_open(struct rnbd_clt_device *dev, bool resume,
		       struct rnbd_export_info *info, unsigned int *epoch)
{
	struct rnbd_clt_session *sess = dev->sess;
	struct rnbd_wire_resume msg = {
		.open.header.type = cpu_to_le16(RNBD_MSG_OPEN),
		.open.access = dev->access,
		.magic = cpu_to_le32(RNBD_RESUME_MAGIC),
	};
	struct rnbd_wire_open_rsp rsp;
	const struct rnbd_call_args args = {
		.msg = { &msg, resume ? sizeof(msg) : sizeof(msg.open) },
		.reply = &rsp,
		.reply_len = sizeof(rsp),
		.wait = rnbd_call_wait_or_reset,
	};
	struct rtrs_attrs attrs;
	int err;

	lockdep_assert_held(&sess->admin_lock);
	*epoch = READ_ONCE(sess->epoch);
	/* With no path, do not even wait for a permit. */
	if (rtrs_clt_query(sess->rtrs, &attrs))
		return -ECONNABORTED;
	attrs.max_segments = min(attrs.max_segments, sess->max_segments);
	err = rnbd_clt_greet(dev, *epoch);
	if (err)
		return err;

	strscpy(msg.open.path, dev->path, sizeof(msg.open.path));
	err = rnbd_call(dev, &args);
	if (!err || rnbd_call_unanswered(err))
		dev->exported = true;
	if (err)
		return err;

	err = rnbd_clt_decode_open(&rsp, &attrs, info);
	if (err == -EOPNOTSUPP) {
		rnbd_clt_log(err, dev,
			     "blocks of %u or requests of %u bytes do not suit pages of %lu\n",
			     le16_to_cpu(rsp.logical_block_size), attrs.max_io_size, PAGE_SIZE);
		rnbd_clt_send_close(dev, info->id);
	}
	return err;
}

void rnbd_clt_send_close(struct rnbd_clt_device *dev, u32 id)
{
	struct rnbd_wire_close msg = {
		.header.type = cpu_to_le16(RNBD_MSG_CLOSE),
		.device_id = cpu_to_le32(id),
	};
	const struct rnbd_call_args args = {
		.msg = { &msg, sizeof(msg) },
		.wait = rnbd_call_wait_briefly,
	};
	int err;

	lockdep_assert_held(&dev->sess->admin_lock);
	err = rnbd_call(dev, &args);
	if (!err)
		dev->exported = false;
	/* The end of the session closes the last one. */
	else if (!list_is_singular(&dev->sess->devices))
		rnbd_clt_log(warn, dev, "the server may keep the device open: %pe\n",
			     ERR_PTR(err));
}

/* From export @id, past the device's queue. */
int rnbd_clt_read_block(struct rnbd_clt_device *dev, u32 id, sector_t sector,
			void *block, u32 size)
{
	struct rnbd_wire_io msg = {
		.header.type = cpu_to_le16(RNBD_MSG_IO),
		.device_id = cpu_to_le32(id),
		.sector = cpu_to_le64(sector),
		.op_flags = cpu_to_le32(RNBD_OP_READ | RNBD_IO_SYNC),
		.length = cpu_to_le32(size),
	};
	const struct rnbd_call_args args = {
		.msg = { &msg, sizeof(msg) },
		.reply = block,
		.reply_len = size,
		.wait = rnbd_call_wait_until_unmapped,
	};

	return rnbd_call(dev, &args);
}
