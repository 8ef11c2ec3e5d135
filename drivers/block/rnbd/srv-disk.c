// SPDX-License-Identifier: GPL-2.0-only
/*
 * The block devices that clients have open, and the rules for who may write to each. A
 * writable handle counts as a writer from rnbd_srv_disk_attach() until
 * rnbd_srv_disk_detach(). Its claim is taken and released only in this file.
 */

#include "srv.h"

#include <linux/slab.h>

#include "ctl.h"

/* Protects the list below. srv.h lists what else it protects. */
DEFINE_MUTEX(rnbd_srv_disks_lock);
static LIST_HEAD(rnbd_srv_disks);

static struct rnbd_ctl rnbd_srv_ctl = { .class.name = "rnbd-server" };

/* kobject_del() frees the sysfs names at once, even if a reference is still held. */
static void rnbd_srv_disk_free(struct rnbd_srv_disk *disk)
{
	kobject_del(disk->sessions_dir);
	kobject_put(disk->sessions_dir);
	kobject_del(disk->dir);
	kobject_put(disk->dir);
	kfree(disk);
}

static struct rnbd_srv_disk *rnbd_srv_disk_create(struct block_device *bdev)
{
	struct rnbd_srv_disk *disk = kzalloc(sizeof(*disk), GFP_KERNEL);
	int err = -ENOMEM;

	if (!disk)
		return ERR_PTR(-ENOMEM);
	disk->bdev = bdev;
	INIT_LIST_HEAD(&disk->handles);
	disk->dir = kobject_create_and_add(kobject_name(bdev_kobj(bdev)), rnbd_srv_ctl.devices);
	if (disk->dir)
		disk->sessions_dir = kobject_create_and_add("sessions", disk->dir);
	if (disk->sessions_dir)
		err = sysfs_create_link(disk->dir, &disk_to_dev(bdev->bd_disk)->kobj, "block_dev");
	if (err) {
		rnbd_srv_disk_free(disk);
		return ERR_PTR(err);
	}
	list_add(&disk->node, &rnbd_srv_disks);
	return disk;
}

static struct rnbd_srv_disk *rnbd_srv_disk_get(struct block_device *bdev)
{
	struct rnbd_srv_disk *disk;

	list_for_each_entry(disk, &rnbd_srv_disks, node) {
		if (disk->bdev == bdev)
			return disk;
		/* A removed disk that is still open keeps its sysfs name in use. */
		if (!strcmp(kobject_name(disk->dir), kobject_name(bdev_kobj(bdev))))
			return ERR_PTR(-EBUSY);
	}
	return rnbd_srv_disk_create(bdev);
}

static void rnbd_srv_disk_drop_if_unused(struct rnbd_srv_disk *disk)
{
	if (!list_empty(&disk->handles))
		return;
	list_del(&disk->node);
	rnbd_srv_disk_free(disk);
}

/*
 * Checks whether the access mode of @handle is compatible with the existing handles.
 * Writers are counted over all overlapping devices, so a disk and its partitions are
 * counted together.
 */
static int rnbd_srv_disk_admit(const struct rnbd_srv_handle *handle)
{
	const char *label = handle->sess->attrs.label;
	const struct rnbd_srv_handle *other;
	const struct rnbd_srv_disk *disk;
	unsigned int writers = 0;
	bool duplicate = false;

	list_for_each_entry(disk, &rnbd_srv_disks, node) {
		if (!rnbd_srv_bdevs_overlap(handle->bdev, disk->bdev))
			continue;
		list_for_each_entry(other, &disk->handles, disk_node) {
			bool same_label = !strcmp(other->sess->attrs.label, label);

			/* This session's previous handle must finish its I/O first. */
			if (same_label && other->closing)
				return -EBUSY;
			writers += other->access != RNBD_ACCESS_RO;
			duplicate |= same_label && disk->bdev == handle->bdev;
		}
	}
	if (handle->access == RNBD_ACCESS_RW && writers > 0)
		return -EPERM;
	if (handle->access == RNBD_ACCESS_MIGRATION && writers > 1)
		return -EPERM;
	return duplicate ? -EEXIST : 0;
}

/**
 * rnbd_srv_find_opened_by_path() - find a handle that bypasses the exports
 * @bdev: the block device
 *
 * Context: The caller holds rnbd_srv_disks_lock.
 * Return: a handle that was opened by path and overlaps @bdev, or NULL.
 */
const struct rnbd_srv_handle *rnbd_srv_find_opened_by_path(struct block_device *bdev)
{
	const struct rnbd_srv_handle *handle;
	const struct rnbd_srv_disk *disk;

	lockdep_assert_held(&rnbd_srv_disks_lock);
	list_for_each_entry(disk, &rnbd_srv_disks, node) {
		if (!rnbd_srv_bdevs_overlap(bdev, disk->bdev))
			continue;
		list_for_each_entry(handle, &disk->handles, disk_node)
			if (!handle->export)
				return handle;
	}
	return NULL;
}

static int rnbd_srv_disk_link(struct rnbd_srv_handle *handle)
{
	struct rnbd_srv_disk *disk;
	int err;

	err = rnbd_srv_disk_admit(handle);
	if (err)
		return err;
	disk = rnbd_srv_disk_get(handle->bdev);
	if (IS_ERR(disk))
		return PTR_ERR(disk);
	err = kobject_add(&handle->kobj, disk->sessions_dir, "%s", handle->sess->attrs.label);
	if (err) {
		rnbd_srv_disk_drop_if_unused(disk);
		return err;
	}
	handle->disk = disk;
	handle->flush_errors = atomic_read(&disk->flush_errors);
	list_add(&handle->disk_node, &disk->handles);
	return 0;
}

/**
 * rnbd_srv_disk_attach() - add a handle to its disk, if the other handles and claims
 *	allow it
 * @handle: the new handle. For a writer, the store must have been loaded.
 *
 * The caller must call rnbd_srv_disk_grant() before it answers the OPEN.
 *
 * Context: The caller holds rnbd_srv_disks_lock.
 * Return: 0, or a negative errno to send to the client.
 */
int rnbd_srv_disk_attach(struct rnbd_srv_handle *handle)
{
	bool writer = handle->access != RNBD_ACCESS_RO;
	int err;

	lockdep_assert_held(&rnbd_srv_disks_lock);
	err = writer ? rnbd_srv_claim_find(handle) : 0;
	if (err)
		return err;
	err = rnbd_srv_disk_link(handle);
	if (err && handle->claim)
		rnbd_srv_claim_release(handle, RNBD_CLOSED_BY_OUTAGE, true);
	if (!err && writer && !handle->claim)
		rnbd_srv_fence_other_writers(handle);
	return err;
}

static int rnbd_srv_disk_sync(const struct rnbd_srv_handle *handle)
{
	return handle->sess->attrs.local ? rnbd_srv_store_sync_local() : rnbd_srv_store_sync();
}

/**
 * rnbd_srv_disk_grant() - write a writer's claim to the state file
 * @handle: an attached handle
 *
 * The previous writers' fences are synced before the new claim. Otherwise a crash could
 * leave two conflicting claims on one disk.
 *
 * Return: 0, or a negative errno to send to the client.
 */
int rnbd_srv_disk_grant(struct rnbd_srv_handle *handle)
{
	int err;

	if (handle->access == RNBD_ACCESS_RO)
		return 0;
	err = rnbd_srv_disk_sync(handle);
	if (err)
		return err;
	scoped_guard(mutex, &rnbd_srv_disks_lock)
		err = rnbd_srv_claim_take(handle);
	if (err)
		return err;
	return rnbd_srv_disk_sync(handle);
}

/**
 * rnbd_srv_disk_lost_writes() - check whether the disk may have dropped a handle's
 *	writes
 * @handle: the handle
 *
 * Return: true if a flush of the disk has failed since the client opened or last
 * remapped it.
 */
bool rnbd_srv_disk_lost_writes(const struct rnbd_srv_handle *handle)
{
	return atomic_read(&handle->disk->flush_errors) != READ_ONCE(handle->flush_errors);
}

/*
 * Notifies the remaining writers after one has left. Each answers with a DESCRIBE,
 * which shows that it was still connected, and so clears its claim's overtaken flag.
 */
static void rnbd_srv_notify_writers(const struct rnbd_srv_disk *disk)
{
	const struct rnbd_srv_handle *handle;

	list_for_each_entry(handle, &disk->handles, disk_node)
		if (handle->claim && !handle->closing && READ_ONCE(handle->described))
			rtrs_srv_notify(handle->sess->rtrs);
}

/**
 * rnbd_srv_disk_detach() - remove a handle from its disk, and release its claim
 * @handle: the handle, which has no I/O in flight and has been flushed
 * @closer: why the handle is closed
 *
 * If the state file cannot be written, the claim there stays marked as unflushed. That
 * is safe: the client assumes that its writes were lost.
 */
void rnbd_srv_disk_detach(struct rnbd_srv_handle *handle, enum rnbd_srv_closer closer)
{
	bool has_claim = handle->claim;

	scoped_guard(mutex, &rnbd_srv_disks_lock) {
		if (has_claim)
			rnbd_srv_claim_release(handle,
					       handle->revoked ? RNBD_CLOSED_BY_REVOCATION : closer,
					       !rnbd_srv_disk_lost_writes(handle));
		kobject_del(&handle->kobj);
		list_del(&handle->disk_node);
		if (has_claim)
			rnbd_srv_notify_writers(handle->disk);
		rnbd_srv_disk_drop_if_unused(handle->disk);
		handle->disk = NULL;
	}
	if (has_claim)
		rnbd_srv_store_sync();
}

/**
 * rnbd_srv_disks_init() - create /sys/class/rnbd-server
 *
 * Return: 0 or a negative errno.
 */
int rnbd_srv_disks_init(void)
{
	return rnbd_ctl_create(&rnbd_srv_ctl);
}

/**
 * rnbd_srv_disks_exit() - remove /sys/class/rnbd-server, after all handles are closed
 */
void rnbd_srv_disks_exit(void)
{
	rnbd_ctl_destroy(&rnbd_srv_ctl);
}
