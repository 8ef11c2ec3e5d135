// SPDX-License-Identifier: GPL-2.0-only
/*
 * Calls the two reservation operations that have no ioctl. Write a disk's path to the parameter
 * "state", and read the answers from it.
 */

#include <linux/blkdev.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/pr.h>

#define MAX_KEYS	2

static unsigned int room = MAX_KEYS;
module_param(room, uint, 0644);
MODULE_PARM_DESC(room, "How many keys to ask for");

/* The parameters' lock covers this. */
static char answer[128];

static int describe(struct block_device *bdev)
{
	DEFINE_RAW_FLEX(struct pr_keys, keys, keys, MAX_KEYS);
	const struct pr_ops *ops = bdev->bd_disk->fops->pr_ops;
	struct pr_held_reservation held = {};

	keys->num_keys = min(room, MAX_KEYS);
	if (ops->pr_read_keys(bdev, keys) || ops->pr_read_reservation(bdev, &held))
		return -EIO;
	snprintf(answer, sizeof(answer), "%u %u %llu %llu %u %u %llu",
		 keys->generation, keys->num_keys, keys->keys[0], keys->keys[1],
		 held.generation, held.type, held.key);
	return 0;
}

static int state_set(const char *path, const struct kernel_param *param)
{
	struct file *file = bdev_file_open_by_path(path, BLK_OPEN_READ, NULL, NULL);
	int err;

	if (IS_ERR(file))
		return PTR_ERR(file);
	err = describe(file_bdev(file));
	fput(file);
	return err;
}

static int state_get(char *buffer, const struct kernel_param *param)
{
	return sysfs_emit(buffer, "%s\n", answer);
}

module_param_call(state, state_set, state_get, NULL, 0644);

MODULE_DESCRIPTION("Reads a disk's reservation, for tests");
MODULE_LICENSE("GPL");
