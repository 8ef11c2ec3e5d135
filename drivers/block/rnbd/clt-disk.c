// SPDX-License-Identifier: GPL-2.0-only
/* The client's gendisk and its queue limits. */

#include "clt.h"

#include <linux/cleanup.h>
#include <linux/hdreg.h>
#include <linux/module.h>
#include <linux/wait_bit.h>

#define RNBD_HEADS		4
#define RNBD_TRACK_SECTORS	16

/* udev opens a disk briefly after each event, so wait this long before reporting it busy. */
#define RNBD_PROBE_WAIT		HZ

static int rnbd_clt_disk_open(struct gendisk *disk, blk_mode_t mode)
{
	struct rnbd_clt_device *dev = disk->private_data;

	if (dev->access == RNBD_ACCESS_RO && (mode & BLK_OPEN_WRITE))
		return -EPERM;
	return atomic_inc_unless_negative(&dev->openers) ? 0 : -ENXIO;
}

static void rnbd_clt_disk_release(struct gendisk *disk)
{
	struct rnbd_clt_device *dev = disk->private_data;

	if (atomic_dec_and_test(&dev->openers))
		wake_up_var(&dev->openers);
}

/**
 * rnbd_clt_disk_bar_openers() - wait for the last close, and refuse later opens
 * @dev: the device
 *
 * Return: 0, or -EBUSY if the disk is still open.
 */
int rnbd_clt_disk_bar_openers(struct rnbd_clt_device *dev)
{
	if (!wait_var_event_timeout(&dev->openers,
				    atomic_cmpxchg(&dev->openers, 0, -1) <= 0,
				    RNBD_PROBE_WAIT))
		return -EBUSY;
	return 0;
}

static int rnbd_clt_disk_getgeo(struct block_device *bdev, struct hd_geometry *geo)
{
	sector_t cylinders = get_capacity(bdev->bd_disk) /
			     (RNBD_HEADS * RNBD_TRACK_SECTORS);

	geo->heads = RNBD_HEADS;
	geo->sectors = RNBD_TRACK_SECTORS;
	geo->cylinders = min_t(sector_t, cylinders, U16_MAX);
	return 0;
}

static void rnbd_clt_disk_free(struct gendisk *disk)
{
	struct rnbd_clt_device *dev = disk->private_data;

	rnbd_clt_return_index(dev);
	kobject_put(&dev->kobj);
}

static const struct block_device_operations rnbd_clt_disk_ops = {
	.owner = THIS_MODULE,
	.open = rnbd_clt_disk_open,
	.release = rnbd_clt_disk_release,
	.getgeo = rnbd_clt_disk_getgeo,
	.free_disk = rnbd_clt_disk_free,
	.pr_ops = &rnbd_clt_pr_ops,
};

static void rnbd_clt_fill_limits(struct queue_limits *lim,
				 const struct rnbd_limits *from)
{
	lim->logical_block_size = from->logical_block_size;
	lim->physical_block_size = from->physical_block_size;
	lim->io_min = from->io_min;
	lim->io_opt = from->io_opt;
	lim->alignment_offset = from->alignment_offset;
	lim->max_hw_sectors = from->max_sectors;
	lim->max_segments = from->max_segments;
	lim->virt_boundary_mask = SZ_4K - 1;
	lim->max_write_zeroes_sectors = from->max_write_zeroes_sectors;
	lim->max_hw_discard_sectors = from->max_discard_sectors;
	lim->max_secure_erase_sectors = from->max_secure_erase_sectors;
	lim->discard_granularity = from->discard_granularity;
	lim->discard_alignment = from->discard_alignment;
	/*
	 * The server's disk may enable its cache at any time. The server's block layer
	 * emulates FUA if necessary.
	 */
	lim->features |= BLK_FEAT_WRITE_CACHE | BLK_FEAT_FUA;
}

/**
 * rnbd_clt_limits_work() - apply new queue limits
 * @work: the work item
 *
 * This is separate from the recovery work, because freezing the queue waits for requests
 * that may be held until recovery finishes.
 */
void rnbd_clt_limits_work(struct work_struct *work)
{
	struct rnbd_clt_device *dev =
		container_of(work, struct rnbd_clt_device, limits_work);
	struct request_queue *queue = dev->disk->queue;
	struct rnbd_limits limits;
	struct queue_limits lim;
	int err;

	scoped_guard(mutex, &dev->sess->lock)
		limits = dev->limits;

	lim = queue_limits_start_update(queue);
	rnbd_clt_fill_limits(&lim, &limits);
	err = queue_limits_commit_update_frozen(queue, &lim);
	if (err)
		rnbd_clt_log(err, dev, "cannot change the queue's limits: %pe\n",
			     ERR_PTR(err));
}

/**
 * rnbd_clt_disk_alloc() - allocate a device's tag set and gendisk
 * @dev: the device
 * @limits: the initial queue limits
 *
 * Return: 0 or a negative errno.
 */
int rnbd_clt_disk_alloc(struct rnbd_clt_device *dev,
			const struct rnbd_limits *limits)
{
	struct queue_limits lim = {};
	struct gendisk *disk;
	int err;

	err = rnbd_clt_alloc_tags(dev);
	if (err)
		return err;
	rnbd_clt_fill_limits(&lim, limits);
	disk = blk_mq_alloc_disk(&dev->tag_set, &lim, dev);
	if (IS_ERR(disk)) {
		blk_mq_free_tag_set(&dev->tag_set);
		return PTR_ERR(disk);
	}

	/* Leave the major unset, so that the disk uses blkext like NVMe. LVM accepts that major. */
	disk->fops = &rnbd_clt_disk_ops;
	disk->private_data = dev;
	snprintf(disk->disk_name, sizeof(disk->disk_name), "rnbd%d", dev->index);
	set_disk_ro(disk, dev->access == RNBD_ACCESS_RO);
	dev->limits = *limits;
	dev->disk = disk;
	return 0;
}

/**
 * rnbd_clt_disk_add() - register a device's gendisk
 * @dev: an open device, because the partition table is read
 *
 * Return: 0 or a negative errno.
 */
int rnbd_clt_disk_add(struct rnbd_clt_device *dev)
{
	int err = device_add_disk(NULL, dev->disk, rnbd_clt_disk_groups);

	/* rnbd_clt_disk_free() drops this reference, and is called only for an added disk. */
	if (!err)
		kobject_get(&dev->kobj);
	return err;
}
