// SPDX-License-Identifier: GPL-2.0-only
/*
 * Opens a disk by its path, as mainline's server does. This is used when there are no
 * exports.
 */

#include "srv.h"

#include <linux/moduleparam.h>

static char dev_search_path[PATH_MAX] = "/";
static struct kparam_string rnbd_srv_search_path_param = {
	.maxlen = sizeof(dev_search_path),
	.string = dev_search_path,
};

static struct rnbd_srv_open_policy rnbd_srv_policy = { .search_path = dev_search_path };
static bool rnbd_srv_search_path_given;
static bool rnbd_srv_offers_paths;

static int rnbd_srv_set_search_path(const char *text, const struct kernel_param *param)
{
	int err = param_set_copystring(text, param);

	dev_search_path[strcspn(dev_search_path, "\r\n")] = '\0';
	/*
	 * Treat an empty value as unset. It is more likely a mistake in a script than
	 * an intent to offer every disk.
	 */
	rnbd_srv_search_path_given = !err && *dev_search_path;
	return err;
}

static const struct kernel_param_ops rnbd_srv_search_path_ops = {
	.set = rnbd_srv_set_search_path,
	.get = param_get_string,
};

module_param_cb(dev_search_path, &rnbd_srv_search_path_ops, &rnbd_srv_search_path_param, 0444);
MODULE_PARM_DESC(dev_search_path,
		 "Offer other hosts the devices below this directory; %SESSNAME% stands for the session's name (default: offer none)");

module_param_named(confine_symlinks, rnbd_srv_policy.confine, bool, 0444);
MODULE_PARM_DESC(confine_symlinks,
		 "Refuse symbolic links that lead out of dev_search_path (default: N)");

module_param_named(exclusive_open, rnbd_srv_policy.exclusive, bool, 0444);
MODULE_PARM_DESC(exclusive_open,
		 "Refuse even readers a device that is mounted or claimed on this host (default: N)");

/**
 * rnbd_srv_paths_init() - apply dev_search_path, once all module parameters have been
 *	parsed
 */
void rnbd_srv_paths_init(void)
{
	rnbd_srv_offers_paths = rnbd_srv_search_path_given;
}

/**
 * rnbd_srv_paths_offered() - check whether other hosts may open disks by path
 *
 * Return: true if dev_search_path was set. It is always false while the module
 * parameters are being parsed, so that their order does not matter.
 */
bool rnbd_srv_paths_offered(void)
{
	return rnbd_srv_offers_paths;
}

/**
 * rnbd_srv_open_by_path() - open the disk at a new handle's path
 * @handle: the handle, whose file, bdev and name are set on success
 *
 * Return: 0, or a negative errno to send to the client.
 */
int rnbd_srv_open_by_path(struct rnbd_srv_handle *handle)
{
	char *full __free(kfree) = NULL;
	const struct rnbd_srv_session *sess = handle->sess;
	int len = strlen(handle->path);
	struct file *file;

	/*
	 * Return -ENOENT, so that a resuming client keeps retrying. -EACCES would fence
	 * it, although its export may be about to be created.
	 */
	if (!rnbd_srv_offers_paths && !sess->attrs.local) {
		rnbd_srv_log(warn, sess,
			     "no disk is offered to other hosts; to allow " RNBD_TEXT_FMT
			     ", export it with rnbdctl, or load rnbd_server with dev_search_path=/\n",
			     len, handle->path);
		return -ENOENT;
	}
	full = rnbd_srv_full_path(dev_search_path, sess->name, handle->path);
	if (IS_ERR(full))
		return PTR_ERR(full);

	file = rnbd_srv_open_bdev(&rnbd_srv_policy, sess->name, handle->path,
				  handle->access != RNBD_ACCESS_RO);
	if (file == ERR_PTR(-EBUSY))
		rnbd_srv_log(warn, sess,
			     RNBD_TEXT_FMT " is mounted or held on this host; release it first\n",
			     len, handle->path);
	if (IS_ERR(file))
		return PTR_ERR(file);
	if (bdev_is_zoned(file_bdev(file))) {
		rnbd_srv_log(warn, sess, RNBD_TEXT_FMT " " RNBD_ZONED_REFUSAL "\n", len,
			     handle->path);
		bdev_fput(file);
		return -EOPNOTSUPP;
	}
	handle->file = file;
	handle->bdev = file_bdev(file);
	handle->name = rnbd_srv_hash(full, strlen(full));
	return 0;
}
