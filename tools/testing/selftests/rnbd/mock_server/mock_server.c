// SPDX-License-Identifier: GPL-2.0-only
/*
 * An RNBD server that answers as a test tells it to. debugfs' mock_server/TYPE/
 * has, for each type of message:
 *   request  the first bytes of the last one	count   how many came
 *   reply    the first bytes of the answer	errno   the answer's status
 * Flushes, which a client also sends by itself, count as type 3.
 * While the parameter "silent" is set, answers wait.
 */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/unaligned.h>

#include "protocol.h"
#include "rtrs.h"

#define MOCK_TYPES	69
#define MOCK_FLUSH	3
#define MOCK_PORT	4321
#define MOCK_MAX_HELD	16

static struct mock_type {
	u8 request[384];
	u8 reply[296];
	struct debugfs_blob_wrapper request_blob;
	u32 errno;
	u32 count;
} types[MOCK_TYPES];

/* Protects what follows, and the counts. */
static DEFINE_MUTEX(lock);
static struct rtrs_srv_op *held[MOCK_MAX_HELD];
static unsigned int nr_held;
static bool silent;

static struct rtrs_srv_ctx *listener;
static struct dentry *root;

static int mock_set_silent(const char *text, const struct kernel_param *param)
{
	int err;

	guard(mutex)(&lock);
	err = param_set_bool(text, param);
	while (!silent && nr_held)
		rtrs_srv_resp_rdma(held[--nr_held], 0);
	return err;
}
module_param_call(silent, mock_set_silent, param_get_bool, &silent, 0644);

static int mock_request(void *priv, struct rtrs_srv_op *op, void *data, size_t data_len,
			const void *msg, size_t msg_len)
{
	struct mock_type *type = &types[get_unaligned_le16(msg) % MOCK_TYPES];

	if (type == &types[RNBD_MSG_IO] &&
	    ((const u8 *)msg)[offsetof(struct rnbd_wire_io, op_flags)] == RNBD_OP_FLUSH)
		type = &types[MOCK_FLUSH];

	guard(mutex)(&lock);
	type->request_blob.size = min(msg_len, sizeof(type->request));
	memcpy(type->request, msg, type->request_blob.size);
	type->count++;
	if (type->errno)
		return -type->errno;

	memcpy_and_pad(data, data_len, type->reply, sizeof(type->reply), 0);
	if (silent && nr_held < MOCK_MAX_HELD)
		held[nr_held++] = op;
	else
		rtrs_srv_resp_rdma(op, 0);
	return 0;
}

static int mock_link_event(struct rtrs_srv_sess *sess, enum rtrs_srv_link_ev event, void *priv)
{
	return 0;
}

/* Not a debugfs blob, which Linux 6.1 cannot write. */
static ssize_t mock_write_reply(struct file *file, const char __user *from, size_t len, loff_t *pos)
{
	struct mock_type *type = file->private_data;

	return simple_write_to_buffer(type->reply, sizeof(type->reply), pos, from, len);
}

static const struct file_operations mock_reply_ops = {
	.owner = THIS_MODULE,
	.open = simple_open,
	.write = mock_write_reply,
};

static int __init mock_init(void)
{
	struct rtrs_srv_ops ops = { .rdma_ev = mock_request, .link_ev = mock_link_event };

	listener = rtrs_srv_open(&ops, MOCK_PORT);
	if (IS_ERR(listener))
		return PTR_ERR(listener);

	root = debugfs_create_dir("mock_server", NULL);
	for (int i = 0; i < MOCK_TYPES; i++) {
		struct mock_type *type = &types[i];
		struct dentry *dir;
		char name[12];

		if (i >= 6 && i < 64)
			continue;
		snprintf(name, sizeof(name), "%d", i);
		dir = debugfs_create_dir(name, root);
		type->request_blob.data = type->request;
		debugfs_create_blob("request", 0400, dir, &type->request_blob);
		debugfs_create_file("reply", 0200, dir, type, &mock_reply_ops);
		debugfs_create_u32("errno", 0600, dir, &type->errno);
		debugfs_create_u32("count", 0400, dir, &type->count);
	}
	return 0;
}
module_init(mock_init);

static void __exit mock_exit(void)
{
	debugfs_remove(root);
	rtrs_srv_close(listener);
}
module_exit(mock_exit);

MODULE_DESCRIPTION("An RNBD server that answers as a test tells it to");
MODULE_LICENSE("GPL");
