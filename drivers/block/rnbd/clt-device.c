// SPDX-License-Identifier: GPL-2.0-only
/*
 * Mapping and unmapping of devices. Once a device has a session, remove_work tears it
 * down, even if the mapping failed. The process that waits for the teardown can
 * therefore be killed at any time.
 */

#include "clt.h"

#include <linux/cleanup.h>
#include <linux/idr.h>
#include <linux/jhash.h>
#include <linux/random.h>
#include <linux/slab.h>

#define RNBD_MAX_INDEX		16383

/* An index stays allocated while its disk is open, even after a forced unmap. */
static DEFINE_IDA(rnbd_clt_indices);

static DEFINE_MUTEX(rnbd_clt_devices_lock);
static LIST_HEAD(rnbd_clt_devices);

/**
 * rnbd_clt_return_index() - free the N of rnbdN, unless that has been done
 * @dev: the device
 *
 * This is called as early as possible, so that a map that follows an unmap gets the
 * same device name.
 */
void rnbd_clt_return_index(struct rnbd_clt_device *dev)
{
	if (!dev->index_returned)
		ida_free(&rnbd_clt_indices, dev->index);
	dev->index_returned = true;
}

/**
 * rnbd_clt_device_release() - free a device when its last reference is dropped
 * @kobj: the device's kobject
 */
void rnbd_clt_device_release(struct kobject *kobj)
{
	struct rnbd_clt_device *dev =
		container_of(kobj, struct rnbd_clt_device, kobj);

	rnbd_clt_return_index(dev);
	rnbd_secret_free(dev->secret);
	free_percpu(dev->stats);
	kfree(dev);
}

/* Adds @dev to the list of devices. Fails if its sysfs link name or its alias is in use. */
static int rnbd_clt_device_register(struct rnbd_clt_device *dev)
{
	struct rnbd_clt_device *other;

	guard(mutex)(&rnbd_clt_devices_lock);
	list_for_each_entry(other, &rnbd_clt_devices, node)
		if (!strcmp(other->link_name, dev->link_name) ||
		    (*dev->alias && !strcmp(other->alias, dev->alias)))
			return -EEXIST;
	list_add(&dev->node, &rnbd_clt_devices);
	return 0;
}

static void rnbd_clt_device_unregister(struct rnbd_clt_device *dev)
{
	guard(mutex)(&rnbd_clt_devices_lock);
	list_del(&dev->node);
}

/*
 * Compares without locking. While either side is being updated the result may be false,
 * which is safe: the server then applies its usual fencing.
 */
static bool rnbd_clt_same_disk(const struct rnbd_evidence *a, const struct rnbd_evidence *b)
{
	if (!uuid_is_null(&a->uuid))
		return uuid_equal(&a->uuid, &b->uuid);
	return a->identity.magic && !memcmp(&a->identity, &b->identity, sizeof(a->identity));
}

/**
 * rnbd_clt_is_multipath() - check whether @dev is one path of a multipath device
 * @dev: the device
 *
 * Return: true if another writable mapping on this host has the same disk and receives
 * failfast requests, as a path of dm-multipath does.
 */
bool rnbd_clt_is_multipath(const struct rnbd_clt_device *dev)
{
	const struct rnbd_clt_device *other;

	guard(mutex)(&rnbd_clt_devices_lock);
	list_for_each_entry(other, &rnbd_clt_devices, node)
		if (other != dev && other->access != RNBD_ACCESS_RO && READ_ONCE(other->failfast) &&
		    rnbd_clt_same_disk(&dev->evidence, &other->evidence))
			return true;
	return false;
}

static void rnbd_clt_close_export(struct rnbd_clt_device *dev)
{
	struct rnbd_export_info info;
	unsigned int epoch;

	if (READ_ONCE(dev->state) == RNBD_CLT_OPEN) {
		rnbd_clt_send_close(dev, dev->id);
		return;
	}

	/*
	 * The device ID is stale or unknown, so send an OPEN to learn the ID to close.
	 * For the session's last device this is unnecessary: ending the session closes
	 * it.
	 */
	if (dev->exported && !list_is_singular(&dev->sess->devices) &&
	    !rnbd_clt_send_open(dev, true, &info, &epoch))
		rnbd_clt_send_close(dev, info.id);
}

static void rnbd_clt_leave_session(struct rnbd_clt_device *dev)
{
	struct rnbd_clt_session *sess = dev->sess;

	guard(mutex)(&sess->admin_lock);
	rnbd_clt_close_export(dev);
	guard(mutex)(&sess->lock);
	list_del(&dev->session_node);
}

static void rnbd_clt_remove_work(struct work_struct *work)
{
	struct rnbd_clt_device *dev =
		container_of(work, struct rnbd_clt_device, remove_work);

	wait_for_completion(&dev->mapped);
	if (dev->announced)
		rnbd_clt_sysfs_del(dev);
	cancel_delayed_work_sync(&dev->reopen_work);
	cancel_work_sync(&dev->refresh_work);
	cancel_work_sync(&dev->limits_work);
	if (dev->disk && disk_live(dev->disk))
		del_gendisk(dev->disk);
	else
		rnbd_clt_return_index(dev);
	rnbd_clt_state_exit(dev);
	/* Wait for a running reservation command. Later commands see dev->unmapping. */
	mutex_lock(&dev->pr_lock);
	mutex_unlock(&dev->pr_lock);

	rnbd_clt_leave_session(dev);
	if (dev->disk) {
		put_disk(dev->disk);
		blk_mq_free_tag_set(&dev->tag_set);
	}
	rnbd_clt_session_put(dev->sess);
	rnbd_clt_device_unregister(dev);
	complete_all(&dev->removed);
	kobject_put(&dev->kobj);
}

/**
 * rnbd_clt_unmap() - start removing a device
 * @dev: the device
 * @force: remove the device even if its disk is open
 *
 * The removal continues in a work item, which completes @dev->removed.
 *
 * Return: 0, -EBUSY if the disk is in use, or -EALREADY if an unmap has already
 * started.
 */
int rnbd_clt_unmap(struct rnbd_clt_device *dev, bool force)
{
	int err;

	if (READ_ONCE(dev->unmapping))
		return -EALREADY;
	err = force ? 0 : rnbd_clt_disk_bar_openers(dev);
	if (err) {
		rnbd_clt_log(err, dev, "cannot unmap: the disk is in use\n");
		return err;
	}
	err = rnbd_clt_begin_unmap(dev);
	if (!err)
		queue_work(rnbd_clt_disk_wq, &dev->remove_work);
	return err;
}

/**
 * rnbd_clt_unmap_all() - remove every device, and wait until all are gone
 *
 * This is for module unload. The caller has already stopped new mappings.
 */
void rnbd_clt_unmap_all(void)
{
	struct rnbd_clt_device *dev;

	scoped_guard(mutex, &rnbd_clt_devices_lock) {
		list_for_each_entry(dev, &rnbd_clt_devices, node)
			rnbd_clt_unmap(dev, true);
	}
	drain_workqueue(rnbd_clt_disk_wq);
}

static struct rnbd_clt_device *
rnbd_clt_device_alloc(const struct rnbd_map_options *opts)
{
	struct rnbd_clt_device *dev;
	int index;

	index = ida_alloc_max(&rnbd_clt_indices, RNBD_MAX_INDEX, GFP_KERNEL);
	if (index < 0)
		return ERR_PTR(index);
	dev = kzalloc(sizeof(*dev), GFP_KERNEL);
	if (dev)
		dev->stats = alloc_percpu(struct rnbd_stats);
	if (!dev || !dev->stats) {
		kfree(dev);
		ida_free(&rnbd_clt_indices, index);
		return ERR_PTR(-ENOMEM);
	}

	dev->index = index;
	uuid_gen(&dev->owner);
	dev->access = opts->access;
	dev->hold_time = opts->hold_time;
	dev->cache.write_through = opts->write_through;
	strscpy(dev->path, opts->device_path, sizeof(dev->path));
	strscpy(dev->alias, opts->alias, sizeof(dev->alias));
	dev->object = jhash(dev->path, strlen(dev->path), 0);
	snprintf(dev->link_name, sizeof(dev->link_name), "%s@%s",
		 opts->device_path, opts->session);
	strreplace(dev->link_name, '/', '!');

	rnbd_clt_state_init(dev);
	mutex_init(&dev->pr_lock);
	/*
	 * Start at a random number. The server may still have a handle from an earlier
	 * mapping, and would ignore a command that repeats that handle's last number.
	 */
	dev->pr_sequence = get_random_u32();
	INIT_WORK(&dev->limits_work, rnbd_clt_limits_work);
	INIT_WORK(&dev->remove_work, rnbd_clt_remove_work);
	INIT_LIST_HEAD(&dev->session_node);
	init_completion(&dev->mapped);
	init_completion(&dev->removed);
	kobject_init(&dev->kobj, &rnbd_clt_device_ktype);
	return dev;
}

static int rnbd_clt_first_open(struct rnbd_clt_device *dev,
			       struct rnbd_export_info *info, unsigned int *epoch)
{
	struct rnbd_clt_session *sess = dev->sess;
	int err;

	if (mutex_lock_killable(&sess->admin_lock))
		return -EINTR;
	mutex_lock(&sess->lock);
	list_add_tail(&dev->session_node, &sess->devices);
	mutex_unlock(&sess->lock);
	err = rnbd_clt_send_open(dev, false, info, epoch);
	mutex_unlock(&sess->admin_lock);
	return err;
}

static int rnbd_clt_bring_up(struct rnbd_clt_device *dev)
{
	struct rnbd_export_info info;
	unsigned int epoch;
	int err;

	err = rnbd_clt_first_open(dev, &info, &epoch);
	if (err)
		return err;
	err = rnbd_clt_disk_alloc(dev, &info.limits);
	if (err)
		return err;
	err = rnbd_clt_mark_open(dev, &info, epoch);
	if (err)
		return err;
	err = rnbd_clt_disk_add(dev);
	if (err)
		return err;
	err = rnbd_clt_sysfs_add(dev);
	if (err)
		return err;
	rnbd_clt_announce(dev);
	return 0;
}

static int rnbd_clt_map_device(struct rnbd_clt_device *dev,
			       const struct rnbd_map_options *opts)
{
	int err;

	if (*opts->key) {
		struct rnbd_secret *secret = rnbd_secret_find(opts->key);

		if (IS_ERR(secret))
			return PTR_ERR(secret);
		dev->secret = secret;
	}
	err = rnbd_clt_device_register(dev);
	if (err)
		return err;
	dev->sess = rnbd_clt_session_get(opts);
	if (IS_ERR(dev->sess)) {
		rnbd_clt_device_unregister(dev);
		return PTR_ERR(dev->sess);
	}

	/* This reference is dropped by remove_work. */
	kobject_get(&dev->kobj);
	err = rnbd_clt_bring_up(dev);
	if (err)
		rnbd_clt_unmap(dev, true);
	complete(&dev->mapped);
	if (err)
		wait_for_completion_killable(&dev->removed);
	return err;
}

/**
 * rnbd_clt_map() - map a server's disk as /dev/rnbdN
 * @opts: the options that were written to map_device
 *
 * Return: 0 once the disk and its sysfs files exist, or a negative errno.
 */
int rnbd_clt_map(const struct rnbd_map_options *opts)
{
	struct rnbd_clt_device *dev = rnbd_clt_device_alloc(opts);
	int err;

	if (IS_ERR(dev))
		return PTR_ERR(dev);
	err = rnbd_clt_map_device(dev, opts);
	if (err)
		pr_err("cannot map " RNBD_TEXT_FMT " in session " RNBD_TEXT_FMT ": %pe\n",
		       (int)strlen(opts->device_path), opts->device_path,
		       (int)strlen(opts->session), opts->session, ERR_PTR(err));
	kobject_put(&dev->kobj);
	return err;
}
