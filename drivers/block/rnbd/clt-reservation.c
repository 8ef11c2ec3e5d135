// SPDX-License-Identifier: GPL-2.0-only
/*
 * The block layer's persistent reservation operations. The client only forwards them;
 * the server stores and enforces the reservation.
 */

#include "clt.h"

#include <linux/cleanup.h>
#include <linux/delay.h>

#include "reservation.h"

/* How often to repeat a command while the server waits for forbidden I/O to drain. */
#define RNBD_PR_POLL_MS		20

/*
 * Unlike I/O, a command is never held during an outage. The caller may be cluster
 * software that needs a prompt answer to decide which node gets the disk.
 */
static int rnbd_clt_send_pr(struct rnbd_clt_device *dev, struct rnbd_wire_pr *msg,
			    struct rnbd_wire_pr_rsp *rsp)
{
	const struct rnbd_call_args args = {
		.msg = { msg, sizeof(*msg) },
		.reply = rsp,
		.reply_len = sizeof(*rsp),
		.wait = rnbd_call_wait_until_unmapped,
	};
	int err;

	lockdep_assert_held(&dev->pr_lock);
	/* After a forced unmap the disk can still be open, but dev->sess may be freed. */
	if (READ_ONCE(dev->unmapping))
		return -ENOTCONN;
	scoped_guard(mutex, &dev->sess->lock) {
		if (dev->state != RNBD_CLT_OPEN)
			return -ENOTCONN;
		msg->device_id = cpu_to_le32(dev->id);
	}
	dev->pr_sequence = dev->pr_sequence + 1 ?: 1;
	msg->header.type = cpu_to_le16(RNBD_MSG_RESERVATION);
	msg->sequence = cpu_to_le32(dev->pr_sequence);

	while ((err = rnbd_call(dev->sess, dev, &args)) == -EINPROGRESS) {
		if (READ_ONCE(dev->unmapping))
			return -ENOTCONN;
		if (msleep_interruptible(RNBD_PR_POLL_MS))
			return -EINTR;
	}
	return err;
}

static int rnbd_clt_call_pr(struct rnbd_clt_device *dev, struct rnbd_wire_pr *msg,
			    struct rnbd_wire_pr_rsp *rsp)
{
	int err;

	if (mutex_lock_killable(&dev->pr_lock))
		return -EINTR;
	err = rnbd_clt_send_pr(dev, msg, rsp);
	mutex_unlock(&dev->pr_lock);

	switch (err) {
	case -EINVAL:
		/*
		 * A server without reservations rejects the unknown message type with
		 * -EINVAL.
		 */
		return -EOPNOTSUPP;
	case -EDOM:
		return -EINVAL;
	case -ECONNABORTED:
		return -ENOTCONN;
	default:
		return err;
	}
}

/**
 * rnbd_clt_read_reservation() - fetch the reservation and the registered keys from the
 *	server
 * @dev: the device
 * @rsp: receives the validated reply
 *
 * Return: 0, -ENOTCONN if the device is not open, -EOPNOTSUPP if the server or the
 * export has no reservations, or another negative errno.
 */
int rnbd_clt_read_reservation(struct rnbd_clt_device *dev, struct rnbd_wire_pr_rsp *rsp)
{
	struct rnbd_wire_pr msg = { .action = RNBD_PR_READ };
	int err = rnbd_clt_call_pr(dev, &msg, rsp);

	if (err)
		return err;
	if (le16_to_cpu(rsp->header.type) != RNBD_MSG_RESERVATION ||
	    rsp->type > RNBD_LAST_PR_TYPE || rsp->nr_keys > RNBD_MAX_REGISTRANTS)
		return -EPROTO;
	return 0;
}

/* Callers of pr_ops expect conflicts and path failures as positive PR_STS_* values. */
static int rnbd_clt_pr_status(int err)
{
	if (err == -EBADE)
		return PR_STS_RESERVATION_CONFLICT;
	return err == -ENOTCONN ? PR_STS_PATH_FAILED : err;
}

static int rnbd_clt_pr_out(struct block_device *bdev, enum rnbd_pr_action action,
			   unsigned int type, u64 key, u64 action_key)
{
	struct rnbd_wire_pr msg = {
		.action = action,
		.type = type,
		.key = cpu_to_le64(key),
		.action_key = cpu_to_le64(action_key),
	};
	struct rnbd_wire_pr_rsp rsp;

	if (type > RNBD_LAST_PR_TYPE)
		return -EINVAL;
	return rnbd_clt_pr_status(rnbd_clt_call_pr(bdev->bd_disk->private_data, &msg, &rsp));
}

static int rnbd_clt_pr_register(struct block_device *bdev, u64 old_key, u64 new_key, u32 flags)
{
	if (flags & ~PR_FL_IGNORE_KEY)
		return -EOPNOTSUPP;
	return rnbd_clt_pr_out(bdev, flags ? RNBD_PR_REGISTER_IGNORE_KEY : RNBD_PR_REGISTER, 0,
			       old_key, new_key);
}

static int rnbd_clt_pr_reserve(struct block_device *bdev, u64 key, enum pr_type type, u32 flags)
{
	return flags ? -EOPNOTSUPP : rnbd_clt_pr_out(bdev, RNBD_PR_RESERVE, type, key, 0);
}

static int rnbd_clt_pr_release(struct block_device *bdev, u64 key, enum pr_type type)
{
	return rnbd_clt_pr_out(bdev, RNBD_PR_RELEASE, type, key, 0);
}

/*
 * @abort makes no difference. The server cannot abort a bio, so it always waits for the
 * preempted client's I/O to finish.
 */
static int rnbd_clt_pr_preempt(struct block_device *bdev, u64 key, u64 victim, enum pr_type type,
			       bool abort)
{
	return rnbd_clt_pr_out(bdev, RNBD_PR_PREEMPT, type, key, victim);
}

static int rnbd_clt_pr_clear(struct block_device *bdev, u64 key)
{
	return rnbd_clt_pr_out(bdev, RNBD_PR_CLEAR, 0, key, 0);
}

static int rnbd_clt_pr_read_keys(struct block_device *bdev, struct pr_keys *keys)
{
	struct rnbd_wire_pr_rsp rsp;
	int err = rnbd_clt_read_reservation(bdev->bd_disk->private_data, &rsp);

	if (err)
		return rnbd_clt_pr_status(err);
	for (u32 i = 0; i < min_t(u32, keys->num_keys, rsp.nr_keys); i++)
		keys->keys[i] = le64_to_cpu(rsp.keys[i]);
	keys->num_keys = rsp.nr_keys;
	keys->generation = le32_to_cpu(rsp.generation);
	return 0;
}

static int rnbd_clt_pr_read_reservation(struct block_device *bdev, struct pr_held_reservation *held)
{
	struct rnbd_wire_pr_rsp rsp;
	int err = rnbd_clt_read_reservation(bdev->bd_disk->private_data, &rsp);

	if (err)
		return rnbd_clt_pr_status(err);
	held->key = le64_to_cpu(rsp.holder);
	held->generation = le32_to_cpu(rsp.generation);
	held->type = rsp.type;
	return 0;
}

const struct pr_ops rnbd_clt_pr_ops = {
	.pr_register = rnbd_clt_pr_register,
	.pr_reserve = rnbd_clt_pr_reserve,
	.pr_release = rnbd_clt_pr_release,
	.pr_preempt = rnbd_clt_pr_preempt,
	.pr_clear = rnbd_clt_pr_clear,
	.pr_read_keys = rnbd_clt_pr_read_keys,
	.pr_read_reservation = rnbd_clt_pr_read_reservation,
};
