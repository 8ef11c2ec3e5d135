// SPDX-License-Identifier: GPL-2.0-only
/*
 * The messages that the client sends for a device outside its request queue. The
 * session's admin_lock is held while a device is opened or closed.
 */

#include "clt.h"

#include <linux/random.h>

/* Exchanges versions with the server, once after each connect or reconnect. */
static int rnbd_clt_send_sess_info(struct rnbd_clt_device *dev, unsigned int epoch)
{
	struct rnbd_clt_session *sess = dev->sess;
	struct rnbd_wire_sess_info rsp, msg = {
		.header.type = cpu_to_le16(RNBD_MSG_SESS_INFO),
		.version = RNBD_VERSION,
		.release = RNBD_OWN_RELEASE,
	};
	const struct rnbd_call_args args = {
		.msg = { &msg, sizeof(msg) },
		.reply = &rsp,
		.reply_len = sizeof(rsp),
		.wait = rnbd_call_wait_or_reset,
	};
	int err;

	if (sess->sess_info_epoch == epoch)
		return 0;
	err = rnbd_call(dev->sess, dev, &args);
	if (err)
		return err;
	err = rnbd_clt_decode_sess_info(&rsp);
	if (err)
		return err;
	sess->sess_info_epoch = epoch;
	sess->release = rsp.release;
	return 0;
}

/* Returns true if @err leaves it unknown whether the server executed the call. */
static bool rnbd_call_unanswered(int err)
{
	return err == -EINTR || err == -ETIMEDOUT || err == -ECONNABORTED;
}

/* Sends an OPEN or an AUTH_OPEN, with the mapping's owner ID appended. */
static int rnbd_clt_call_open(struct rnbd_clt_device *dev, const void *open, size_t open_len,
			      void *rsp, size_t rsp_len, u32 *link)
{
	struct rnbd_wire_owner owner = { .magic = cpu_to_le32(RNBD_OWNER_MAGIC) };
	u8 msg[sizeof(struct rnbd_wire_auth_open) + sizeof(owner)];
	const struct rnbd_call_args args = {
		.msg = { msg, open_len + sizeof(owner) },
		.reply = rsp,
		.reply_len = rsp_len,
		.link = link,
		.wait = rnbd_call_wait_or_reset,
	};
	int err;

	export_uuid(owner.id, &dev->owner);
	memcpy(msg, open, open_len);
	memcpy(msg + open_len, &owner, sizeof(owner));
	err = rnbd_call(dev->sess, dev, &args);
	if (!err || rnbd_call_unanswered(err))
		dev->exported = true;
	return err;
}

static int rnbd_clt_get_challenge(struct rnbd_clt_device *dev, u8 nonce[RNBD_NONCE_SIZE])
{
	struct rnbd_wire_header msg = { .type = cpu_to_le16(RNBD_MSG_CHALLENGE) };
	struct rnbd_wire_challenge_rsp rsp;
	const struct rnbd_call_args args = {
		.msg = { &msg, sizeof(msg) },
		.reply = &rsp,
		.reply_len = sizeof(rsp),
		.wait = rnbd_call_wait_or_reset,
	};
	int err = rnbd_call(dev->sess, dev, &args);

	if (err)
		return err == -EINVAL ? -EPROTONOSUPPORT : err;
	memcpy(nonce, rsp.nonce, sizeof(rsp.nonce));
	return 0;
}

/*
 * The server on @link has authenticated itself. Give RTRS a key derived from that
 * exchange, so that every other path must authenticate too.
 */
static int rnbd_clt_set_path_key(struct rnbd_clt_device *dev, const struct rnbd_wire_auth_open *msg,
				 u32 link)
{
	struct rtrs_path_key key;
	int err = rnbd_secret_derive(dev->secret, dev->sess->name, msg, &key);

	if (!err)
		rtrs_clt_set_key(dev->sess->rtrs, link, &key);
	memzero_explicit(&key, sizeof(key));
	return err;
}

static int rnbd_clt_authenticate(struct rnbd_clt_device *dev, struct rnbd_wire_auth_open *msg,
				 struct rnbd_wire_auth_open_rsp *rsp)
{
	bool needs_key = !rtrs_clt_has_key(dev->sess->rtrs);
	const char *session = dev->sess->name;
	u32 link;
	int err;

	if (needs_key)
		msg->resume.open.flags |= RNBD_OPEN_NEW_PATH_KEY;
	msg->resume.open.header.type = cpu_to_le16(RNBD_MSG_AUTH_OPEN);
	get_random_bytes(msg->client_nonce, sizeof(msg->client_nonce));
	err = rnbd_clt_get_challenge(dev, msg->server_nonce);
	if (err)
		return err;
	err = rnbd_secret_prove(dev->secret, session, msg, NULL, msg->proof);
	if (err)
		return err;
	err = rnbd_clt_call_open(dev, msg, sizeof(*msg), rsp, sizeof(*rsp), &link);
	if (err)
		return err;

	err = rnbd_secret_verify(dev->secret, session, msg, &rsp->open, rsp->proof);
	if (err)
		rnbd_clt_log(err, dev, "the server has not proved that it has the secret\n");
	else if (needs_key)
		err = rnbd_clt_set_path_key(dev, msg, link);
	if (err)
		rnbd_clt_send_close(dev, le32_to_cpu(rsp->open.device_id));
	return err;
}

static int rnbd_clt_open(struct rnbd_clt_device *dev, bool resume,
			 struct rnbd_wire_auth_open_rsp *rsp)
{
	struct rnbd_wire_auth_open msg = {
		.resume.open.header.type = cpu_to_le16(RNBD_MSG_OPEN),
		.resume.open.access = dev->access,
		.resume.magic = cpu_to_le32(resume ? RNBD_RESUME_MAGIC : 0),
	};
	int err;

	strscpy(msg.resume.open.path, dev->path, sizeof(msg.resume.open.path));
	if (resume && (READ_ONCE(dev->state) == RNBD_CLT_OPEN || rnbd_clt_is_multipath(dev)))
		msg.resume.open.flags |= RNBD_OPEN_PRESENT;
	if (!dev->secret)
		return rnbd_clt_call_open(dev, &msg.resume, sizeof(msg.resume), &rsp->open,
					  sizeof(rsp->open), NULL);

	/*
	 * After a failover the server may see the AUTH_OPEN twice, and reject the
	 * second copy because its nonce is already used. Retry once with a new
	 * challenge.
	 */
	err = rnbd_clt_authenticate(dev, &msg, rsp);
	return err == -ESTALE ? rnbd_clt_authenticate(dev, &msg, rsp) : err;
}

/**
 * rnbd_clt_describe() - send DESCRIBE, and update @info from the reply
 * @dev: the device
 * @info: holds the device ID and the block sizes on entry
 * @wait: how to wait for the reply; see &struct rnbd_call_args
 *
 * Call this only if the server's reply to OPEN carried an identity.
 *
 * Return: 0 or a negative errno.
 */
int rnbd_clt_describe(struct rnbd_clt_device *dev, struct rnbd_export_info *info,
		      int (*wait)(struct rnbd_call *call))
{
	struct rnbd_wire_describe msg = {
		.header.type = cpu_to_le16(RNBD_MSG_DESCRIBE),
		.device_id = cpu_to_le32(info->id),
	};
	struct rnbd_wire_describe_rsp rsp;
	const struct rnbd_call_args args = {
		.msg = { &msg, sizeof(msg) },
		.reply = &rsp,
		.reply_len = sizeof(rsp),
		.wait = wait,
	};
	int err;

	err = rnbd_call(dev->sess, dev, &args);
	if (err)
		return err;
	return rnbd_clt_decode_describe(&rsp, info);
}

/**
 * rnbd_clt_send_open() - open the device on the server
 * @dev: the device
 * @resume: true for an automatic reopen; false if an administrator asked for the open
 * @info: receives the server's description of the disk
 * @epoch: receives the session's epoch. @info is valid only while that stays the same.
 *
 * This does not change the device's state; rnbd_clt_mark_open() does that.
 *
 * Context: The caller holds the session's admin_lock.
 * Return: 0 or a negative errno.
 */
int rnbd_clt_send_open(struct rnbd_clt_device *dev, bool resume,
		       struct rnbd_export_info *info, unsigned int *epoch)
{
	struct rnbd_clt_session *sess = dev->sess;
	struct rnbd_wire_auth_open_rsp rsp;
	struct rtrs_attrs attrs;
	int err;

	lockdep_assert_held(&sess->admin_lock);
	*epoch = READ_ONCE(sess->epoch);
	/* If no path is up, fail now instead of waiting for a permit. */
	if (rtrs_clt_query(sess->rtrs, &attrs))
		return -ECONNABORTED;
	attrs.max_segments = min(attrs.max_segments, sess->max_segments);
	err = rnbd_clt_send_sess_info(dev, *epoch);
	if (err)
		return err;
	err = rnbd_clt_open(dev, resume, &rsp);
	if (err)
		return err;

	err = rnbd_clt_decode_open(&rsp.open, &attrs, info);
	if (err == -EOPNOTSUPP) {
		rnbd_clt_log(err, dev,
			     "block size %u or maximum request size %u is unsupported with page size %lu\n",
			     le16_to_cpu(rsp.open.logical_block_size), attrs.max_io_size,
			     PAGE_SIZE);
		rnbd_clt_send_close(dev, info->id);
	}
	if (err || !info->identity.magic)
		return err;

	err = rnbd_clt_describe(dev, info, rnbd_call_wait_or_reset);
	/*
	 * A server that leaves its reserved bytes uninitialized can appear to send an
	 * identity. It does not know DESCRIBE, and its bytes say nothing about the disk.
	 */
	if (err == -EINVAL) {
		memset(&info->identity, 0, sizeof(info->identity));
		return 0;
	}
	if (info->name_clash && sess->clash_epoch != *epoch) {
		sess->clash_epoch = *epoch;
		pr_warn("session " RNBD_TEXT_FMT
			": another client uses this session name; give each client its own\n",
			(int)strlen(sess->name), sess->name);
	}
	return err;
}

/**
 * rnbd_clt_send_close() - close the device on the server, waiting only briefly for the
 *	answer
 * @dev: the device
 * @id: the device ID to close
 *
 * Context: The caller holds the session's admin_lock.
 */
void rnbd_clt_send_close(struct rnbd_clt_device *dev, u32 id)
{
	struct rnbd_wire_close msg = {
		.header.type = cpu_to_le16(RNBD_MSG_CLOSE),
		.device_id = cpu_to_le32(id),
	};
	const struct rnbd_call_args args = {
		.msg = { &msg, sizeof(msg) },
		.dir = WRITE,
		.wait = rnbd_call_wait_briefly,
	};
	int err;

	lockdep_assert_held(&dev->sess->admin_lock);
	err = rnbd_call(dev->sess, dev, &args);
	if (!err)
		dev->exported = false;
	/* No warning for the session's last device: ending the session closes it anyway. */
	else if (!list_is_singular(&dev->sess->devices))
		rnbd_clt_log(warn, dev, "the server may keep the device open: %pe\n",
			     ERR_PTR(err));
}

/**
 * rnbd_clt_send_flush() - flush the server's disk, bypassing the request queue
 * @dev: the device
 * @id: the device ID to flush
 *
 * Return: 0 or a negative errno.
 */
int rnbd_clt_send_flush(struct rnbd_clt_device *dev, u32 id)
{
	struct rnbd_wire_io msg = {
		.header.type = cpu_to_le16(RNBD_MSG_IO),
		.device_id = cpu_to_le32(id),
		.sector = cpu_to_le64(U64_MAX),
		.op_flags = cpu_to_le32(rnbd_clt_encode_op(REQ_OP_FLUSH | REQ_PREFLUSH)),
	};
	const struct rnbd_call_args args = {
		.msg = { &msg, sizeof(msg) },
		.wait = rnbd_call_wait_until_unmapped,
	};

	return rnbd_call(dev->sess, dev, &args);
}

/**
 * rnbd_clt_read_block() - read one logical block of the server's disk, bypassing blk-mq
 * @dev: the device
 * @id: the ID that the server gave the disk when it was just reopened. @dev does not use this ID
 *	until the disk has passed the identity check.
 * @sector: the start of the block, in 512-byte sectors
 * @block: receives the data
 * @size: the disk's logical block size
 *
 * Context: Sleeps until the server answers or the device is unmapped.
 * Return: 0 or a negative errno.
 */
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

	return rnbd_call(dev->sess, dev, &args);
}
