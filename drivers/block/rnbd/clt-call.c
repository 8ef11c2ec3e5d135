// SPDX-License-Identifier: GPL-2.0-only
/*
 * Synchronous requests that the driver itself sends, outside the block layer. The
 * caller may stop waiting before the server answers. RTRS then holds the last reference
 * to the call, and frees it on completion.
 */

#include "clt.h"

#include <linux/slab.h>

struct rnbd_call {
	/* The caller and RTRS each hold a reference. The last put returns the permit. */
	struct kref kref;
	struct rnbd_clt_session *sess;
	/* Only the caller uses this. It is NULL if the call is not for a device. */
	const struct rnbd_clt_device *dev;
	struct rtrs_permit *permit;
	struct completion done;
	int err;
	struct scatterlist sg;
	/* Allocated separately, because the RDMA device writes to it by DMA. */
	void *reply;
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

static bool rnbd_call_is_unmapping(const struct rnbd_call *call)
{
	return call->dev && READ_ONCE(call->dev->unmapping);
}

/*
 * Polls for a permit. Stuck disks may hold all the permits indefinitely, and RTRS has
 * no wait with a timeout.
 */
static int rnbd_call_get_permit(struct rnbd_call *call)
{
	struct rnbd_clt_session *sess = call->sess;
	unsigned long start = jiffies;

	for (;;) {
		unsigned long limit = rnbd_call_is_unmapping(call) ? RNBD_UNMAP_GRACE :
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

static int rnbd_call_send(struct rnbd_call *call, const struct rnbd_call_args *args)
{
	struct rtrs_clt_req_ops ops = { .priv = call, .conf_fn = rnbd_call_done };
	struct rnbd_clt_session *sess = call->sess;
	int err;

	atomic_inc(&sess->admin_waiters);
	err = rnbd_call_get_permit(call);
	atomic_dec(&sess->admin_waiters);
	if (err)
		return err;

	kref_get(&call->kref);
	err = rtrs_clt_request(args->dir, &ops, sess->rtrs,
			       call->permit, &args->msg, 1, args->reply_len,
			       &call->sg, args->reply_len ? 1 : 0);
	if (err)
		rnbd_call_done(call, err);
	return 0;
}

/**
 * rnbd_call_wait_or_reset() - wait for admin_timeout, then reset the call's path
 * @call: the call
 *
 * Return: the server's status, -ETIMEDOUT, or -EINTR after a fatal signal.
 */
int rnbd_call_wait_or_reset(struct rnbd_call *call)
{
	long left = wait_for_completion_killable_timeout(&call->done,
							 READ_ONCE(rnbd_clt_admin_timeout) * HZ);

	if (left)
		return left > 0 ? call->err : -EINTR;
	rtrs_clt_expire(call->sess->rtrs, call->permit);
	return -ETIMEDOUT;
}

/**
 * rnbd_call_wait_briefly() - wait for %RNBD_UNMAP_GRACE, and leave the path alone
 * @call: the call
 *
 * This is for CLOSE. The server answers only when its disk has finished all I/O, but it
 * closes the device even if the client has stopped waiting.
 *
 * Return: the server's status, -ETIMEDOUT, or -EINTR after a fatal signal.
 */
int rnbd_call_wait_briefly(struct rnbd_call *call)
{
	long left = wait_for_completion_killable_timeout(&call->done, RNBD_UNMAP_GRACE);

	if (left)
		return left > 0 ? call->err : -EINTR;
	return -ETIMEDOUT;
}

/**
 * rnbd_call_wait_until_unmapped() - wait until the server answers or the device is
 *	unmapped
 * @call: the call
 *
 * This is for calls that take as long as the server's disk does, such as a read or a
 * flush. The wait delays no other device.
 *
 * Return: the server's status, -ETIMEDOUT, or -EINTR after a fatal signal.
 */
int rnbd_call_wait_until_unmapped(struct rnbd_call *call)
{
	int err;

	do
		err = rnbd_call_wait_briefly(call);
	while (err == -ETIMEDOUT && !call->err && !rnbd_call_is_unmapping(call));
	return err;
}

/**
 * rnbd_call() - send a message to the server and wait for the reply
 * @sess: the session
 * @dev: the device that the message is for, or NULL
 * @args: the message, the reply buffer and the wait function
 *
 * Context: Sleeps. Allocates memory with GFP_NOIO.
 * Return: 0, the server's error, or a local or transport error.
 */
int rnbd_call(struct rnbd_clt_session *sess, const struct rnbd_clt_device *dev,
	      const struct rnbd_call_args *args)
{
	struct rnbd_call *call;
	int err;

	call = rnbd_call_alloc(sess, args->reply_len);
	if (!call)
		return -ENOMEM;

	call->dev = dev;
	err = rnbd_call_send(call, args);
	if (!err)
		err = args->wait(call);
	if (!err && args->reply_len)
		memcpy(args->reply, call->reply, args->reply_len);
	if (!err && args->link)
		*args->link = rtrs_clt_link_of(call->permit);
	kref_put(&call->kref, rnbd_call_free);
	return err;
}
