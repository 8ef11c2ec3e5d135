// SPDX-License-Identifier: GPL-2.0-only
/*
 * /dev/discover-rnbd, which lists a server's exports. See
 * Documentation/ABI/testing/dev-discover-rnbd.
 */

#include "clt.h"

#include <linux/cleanup.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#define RNBD_LINE_SIZE		(RNBD_NAME_SIZE + 128)

struct rnbd_discovery {
	/* Protects the members below, because several threads may share the open file. */
	struct mutex lock;
	struct rnbd_clt_session *sess;
	u32 cursor;
};

static int rnbd_discover_open(struct inode *inode, struct file *file)
{
	struct rnbd_discovery *discovery = kzalloc(sizeof(*discovery), GFP_KERNEL);

	if (!discovery)
		return -ENOMEM;
	mutex_init(&discovery->lock);
	file->private_data = discovery;
	return stream_open(inode, file);
}

static int rnbd_discover_release(struct inode *inode, struct file *file)
{
	struct rnbd_discovery *discovery = file->private_data;

	if (discovery->sess)
		rnbd_clt_session_put(discovery->sess);
	mutex_destroy(&discovery->lock);
	kfree(discovery);
	return 0;
}

static int rnbd_discover_connect(struct rnbd_discovery *discovery, const char *text, size_t len)
{
	struct rnbd_map_options *opts __free(kfree) = kmalloc(sizeof(*opts), GFP_KERNEL);
	struct rnbd_clt_session *sess;
	int err;

	if (!opts)
		return -ENOMEM;
	if (discovery->sess)
		return -EISCONN;
	err = rnbd_clt_parse_session_options(text, len, opts);
	if (err)
		return err;
	sess = rnbd_clt_session_get(opts);
	if (IS_ERR(sess))
		return PTR_ERR(sess);
	discovery->sess = sess;
	return 0;
}

static ssize_t rnbd_discover_write(struct file *file, const char __user *buf, size_t count,
				   loff_t *pos)
{
	struct rnbd_discovery *discovery = file->private_data;
	int err;

	if (count >= SZ_4K)
		return -EINVAL;

	char *text __free(kfree) = memdup_user_nul(buf, count);
	if (IS_ERR(text))
		return PTR_ERR(no_free_ptr(text));
	if (mutex_lock_killable(&discovery->lock))
		return -EINTR;
	err = rnbd_discover_connect(discovery, text, count);
	mutex_unlock(&discovery->lock);
	return err ? err : count;
}

/* Fetches the next export into @line. Returns the line's length, 0 at the end, or an errno. */
static int rnbd_discover_next(struct rnbd_discovery *discovery, char line[RNBD_LINE_SIZE])
{
	struct rnbd_wire_list msg = {
		.header.type = cpu_to_le16(RNBD_MSG_LIST),
		.cursor = cpu_to_le32(discovery->cursor),
	};
	struct rnbd_wire_list_rsp rsp;
	const struct rnbd_call_args args = {
		.msg = { &msg, sizeof(msg) },
		.reply = &rsp,
		.reply_len = sizeof(rsp),
		.wait = rnbd_call_wait_or_reset,
	};
	int err;

	if (!discovery->sess)
		return -ENOTCONN;
	err = rnbd_call(discovery->sess, NULL, &args);
	if (err == -ENOENT)
		return 0;
	if (err)
		return err == -EINVAL ? -EOPNOTSUPP : err;
	err = rnbd_clt_check_list(&rsp, discovery->cursor);
	if (err)
		return err;

	discovery->cursor = le32_to_cpu(rsp.cursor) + 1;
	return scnprintf(line, RNBD_LINE_SIZE, "name=%s uuid=%pUb sectors=%llu access=%s key=%d\n",
			 rsp.name, rsp.uuid, le64_to_cpu(rsp.sectors),
			 rnbd_access_name(rsp.access), !!rsp.needs_secret);
}

static ssize_t rnbd_discover_read(struct file *file, char __user *buf, size_t count, loff_t *pos)
{
	struct rnbd_discovery *discovery = file->private_data;
	char line[RNBD_LINE_SIZE];
	int len;

	if (count < sizeof(line))
		return -EINVAL;
	if (mutex_lock_killable(&discovery->lock))
		return -EINTR;
	len = rnbd_discover_next(discovery, line);
	mutex_unlock(&discovery->lock);
	if (len > 0 && copy_to_user(buf, line, min_t(size_t, len, sizeof(line))))
		return -EFAULT;
	return len;
}

static const struct file_operations rnbd_discover_ops = {
	.owner = THIS_MODULE,
	.open = rnbd_discover_open,
	.release = rnbd_discover_release,
	.write = rnbd_discover_write,
	.read = rnbd_discover_read,
};

/* The name does not start with "rnbd", because scripts assume that /dev/rnbd* are disks. */
static struct miscdevice rnbd_discover_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "discover-rnbd",
	.fops = &rnbd_discover_ops,
};

/**
 * rnbd_clt_discover_init() - register /dev/discover-rnbd
 *
 * Return: 0 or a negative errno.
 */
int rnbd_clt_discover_init(void)
{
	return misc_register(&rnbd_discover_device);
}

/**
 * rnbd_clt_discover_exit() - unregister /dev/discover-rnbd
 */
void rnbd_clt_discover_exit(void)
{
	misc_deregister(&rnbd_discover_device);
}
