// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sends any bytes to an RNBD server, as RTRS session "raw". Writing a struct
 * raw_request to debugfs' raw_client waits for the answer and returns its
 * status; reading gives the data. Writes carry bytes of RAW_FILL.
 */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/uaccess.h>
#include <linux/uio.h>

#include "rtrs.h"

#define RAW_FILL	0x5a
#define RAW_PORT	1234

struct raw_request {
	u32 dir;
	u32 data_len;
	u8 msg[512];
};

static char *path;
module_param(path, charp, 0444);

static struct rtrs_clt_sess *sess;
static struct dentry *file;
static DECLARE_COMPLETION(answered);
static size_t data_len;
static int status;
static void *data;

static void raw_done(void *priv, int err)
{
	status = err;
	complete(&answered);
}

static ssize_t raw_write(struct file *filp, const char __user *buf, size_t count, loff_t *pos)
{
	const size_t header = offsetof(struct raw_request, msg);
	struct rtrs_clt_req_ops ops = { .conf_fn = raw_done };
	struct raw_request req;
	struct kvec vec = { req.msg, count - header };
	struct rtrs_permit *permit;
	struct scatterlist sg;
	int err;

	if (count < header || count > sizeof(req) || copy_from_user(&req, buf, count) ||
	    req.data_len > SZ_16K)
		return -E2BIG;
	data_len = req.data_len;
	memset(data, RAW_FILL, data_len);
	sg_init_one(&sg, data, data_len);

	permit = rtrs_clt_get_permit(sess, RTRS_IO_CON, RTRS_PERMIT_WAIT);
	err = rtrs_clt_request(req.dir, &ops, sess, permit, &vec, 1, data_len, &sg, !!data_len);
	if (!err) {
		wait_for_completion(&answered);
		err = status;
	}
	rtrs_clt_put_permit(sess, permit);
	return err ?: count;
}

static ssize_t raw_read(struct file *filp, char __user *buf, size_t count, loff_t *pos)
{
	return simple_read_from_buffer(buf, count, pos, data, data_len);
}

static const struct file_operations raw_fops = {
	.owner = THIS_MODULE,
	.write = raw_write,
	.read = raw_read,
};

static void raw_link_event(void *priv, enum rtrs_clt_link_ev event)
{
}

static int __init raw_init(void)
{
	struct rtrs_clt_ops ops = { .link_ev = raw_link_event };
	struct sockaddr_storage src, dst;
	struct rtrs_addr addr = { &src, &dst };

	if (!path || rtrs_addr_to_sockaddr(path, strlen(path), RAW_PORT, &addr))
		return -EINVAL;
	data = kmalloc(SZ_16K, GFP_KERNEL);
	if (!data)
		return -ENOMEM;
	sess = rtrs_clt_open(&ops, "raw", &addr, 1, RAW_PORT, 0, 1, 0, 0);
	if (IS_ERR(sess)) {
		kfree(data);
		return PTR_ERR(sess);
	}
	file = debugfs_create_file("raw_client", 0600, NULL, NULL, &raw_fops);
	return 0;
}
module_init(raw_init);

static void __exit raw_exit(void)
{
	debugfs_remove(file);
	rtrs_clt_close(sess);
	kfree(data);
}
module_exit(raw_exit);

MODULE_DESCRIPTION("An RNBD client that sends what a test tells it to");
MODULE_LICENSE("GPL");
