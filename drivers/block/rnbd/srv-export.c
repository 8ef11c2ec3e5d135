// SPDX-License-Identifier: GPL-2.0-only
/* Opening and closing exports, and the rules for sharing a block device. */

#include "srv.h"

#include <linux/cleanup.h>
#include <linux/slab.h>
#include <trace/events/rnbd_srv.h>

/* Protects the list, each device on it, and their sysfs directories. */
static DEFINE_MUTEX(rnbd_srv_devices_lock);
static LIST_HEAD(rnbd_srv_devices);

static struct rnbd_srv_device *rnbd_srv_device_get(struct block_device *bdev)
{
	struct rnbd_srv_device *device;
	int err;

	lockdep_assert_held(&rnbd_srv_devices_lock);
	list_for_each_entry(device, &rnbd_srv_devices, node) {
		if (device->bdev == bdev)
			return device;
		/* A removed disk that is still exported keeps its directory. */
		if (!strcmp(kobject_name(device->dir), dev_name(&bdev->bd_device)))
			return ERR_PTR(-EBUSY);
	}

	device = kzalloc(sizeof(*device), GFP_KERNEL);
	if (!device)
		return ERR_PTR(-ENOMEM);
	device->bdev = bdev;
	INIT_LIST_HEAD(&device->exports);
	err = rnbd_srv_sysfs_add_device(device);
	if (err) {
		kfree(device);
		return ERR_PTR(err);
	}
	list_add(&device->node, &rnbd_srv_devices);
	return device;
}

static void rnbd_srv_device_drop_if_unused(struct rnbd_srv_device *device)
{
	lockdep_assert_held(&rnbd_srv_devices_lock);
	if (!list_empty(&device->exports))
		return;
	list_del(&device->node);
	rnbd_srv_sysfs_del_device(device);
	kfree(device);
}

static int rnbd_srv_device_admit(const struct rnbd_srv_device *device,
				 const struct rnbd_srv_export *export)
{
	const struct rnbd_srv_export *other;
	unsigned int writers = 0;
	bool duplicate = false;

	list_for_each_entry(other, &device->exports, device_node) {
		writers += other->access != RNBD_ACCESS_RO;
		duplicate |= !strcmp(other->sess->name, export->sess->name);
	}
	if (export->access == RNBD_ACCESS_RW && writers > 0)
		return -EPERM;
	if (export->access == RNBD_ACCESS_MIGRATION && writers > 1)
		return -EPERM;
	return duplicate ? -EEXIST : 0;
}

static int rnbd_srv_export_attach(struct rnbd_srv_export *export)
{
	struct rnbd_srv_device *device;
	int err;

	guard(mutex)(&rnbd_srv_devices_lock);
	device = rnbd_srv_device_get(export->bdev);
	if (IS_ERR(device))
		return PTR_ERR(device);

	err = rnbd_srv_device_admit(device, export);
	if (!err)
		err = kobject_add(&export->kobj, device->sessions_dir, "%s",
				  export->sess->name);
	if (err) {
		rnbd_srv_device_drop_if_unused(device);
		return err;
	}
	export->device = device;
	list_add(&export->device_node, &device->exports);
	return 0;
}

static void rnbd_srv_export_detach(struct rnbd_srv_export *export)
{
	guard(mutex)(&rnbd_srv_devices_lock);
	kobject_del(&export->kobj);
	list_del(&export->device_node);
	rnbd_srv_device_drop_if_unused(export->device);
}

void rnbd_srv_export_release(struct kobject *kobj)
{
	struct rnbd_srv_export *export =
		container_of(kobj, struct rnbd_srv_export, kobj);

	rnbd_srv_session_put(export->sess);
	kfree_rcu(export, rcu);
}

static struct rnbd_srv_export *
rnbd_srv_export_alloc(struct rnbd_srv_session *sess, const char *path,
		      enum rnbd_access access)
{
	struct rnbd_srv_export *export;

	export = kzalloc(sizeof(*export), GFP_KERNEL);
	if (!export)
		return NULL;
	kref_get(&sess->kref);
	export->sess = sess;
	export->access = access;
	strscpy(export->path, path, sizeof(export->path));
	refcount_set(&export->active, 1);
	init_completion(&export->drained);
	kobject_init(&export->kobj, &rnbd_srv_export_ktype);
	return export;
}

static int rnbd_srv_export_describe(const struct rnbd_srv_export *export,
				    struct rnbd_wire_open_rsp *rsp)
{
	struct block_device *bdev = export->bdev;

	rsp->device_id = cpu_to_le32(export->id);
	rsp->sectors = cpu_to_le64(bdev_nr_sectors(bdev));
	rsp->discard_alignment = cpu_to_le32(bdev_discard_alignment(bdev));
	return rnbd_srv_encode_limits(bdev_limits(bdev), rsp);
}

static int rnbd_srv_export_create(struct rnbd_srv_session *sess,
				  const char *path, enum rnbd_access access,
				  struct rnbd_wire_open_rsp *rsp)
{
	struct rnbd_srv_export *export;
	int err;

	export = rnbd_srv_export_alloc(sess, path, access);
	if (!export)
		return -ENOMEM;

	export->file = rnbd_srv_open_bdev(&rnbd_srv_policy, sess->name, path,
					  access != RNBD_ACCESS_RO);
	if (IS_ERR(export->file)) {
		err = PTR_ERR(export->file);
		goto put_export;
	}
	export->bdev = file_bdev(export->file);

	/* Cyclic, so that late I/O for a closed export reaches no other. */
	err = xa_alloc_cyclic(&sess->exports, &export->id, NULL, xa_limit_31b,
			      &sess->next_id, GFP_KERNEL);
	if (err < 0)
		goto close_bdev;
	err = rnbd_srv_export_describe(export, rsp);
	if (err)
		goto free_id;
	err = rnbd_srv_export_attach(export);
	if (err)
		goto free_id;

	/* Cannot fail: the slot is reserved. From here on I/O finds it. */
	xa_store(&sess->exports, export->id, export, GFP_KERNEL);
	return 0;

free_id:
	xa_erase(&sess->exports, export->id);
close_bdev:
	bdev_fput(export->file);
put_export:
	kobject_put(&export->kobj);
	return err;
}

/* Opening a path again describes the same export, so clients may repeat. */
int rnbd_srv_export_open(struct rnbd_srv_session *sess, const char *path,
			 enum rnbd_access access,
			 struct rnbd_wire_open_rsp *rsp)
{
	struct rnbd_srv_export *export;
	unsigned long id;

	guard(mutex)(&sess->lock);
	xa_for_each(&sess->exports, id, export) {
		if (strcmp(export->path, path))
			continue;
		if (export->access != access)
			return -EPERM;
		return rnbd_srv_export_describe(export, rsp);
	}
	return rnbd_srv_export_create(sess, path, access, rsp);
}

/*
 * Once erased, the export gets no new I/O. It counts as a writer until its
 * bios have ended, so that none of them can land over the next writer's.
 */
void rnbd_srv_export_close(struct rnbd_srv_session *sess, u32 id)
{
	struct rnbd_srv_export *export;

	guard(mutex)(&sess->lock);
	export = xa_erase(&sess->exports, id);
	if (!export)
		return;

	rnbd_srv_drain(export);
	rnbd_srv_export_detach(export);
	bdev_fput(export->file);
	trace_rnbd_srv_close(sess->name, id);
	kobject_put(&export->kobj);
}
