// SPDX-License-Identifier: GPL-2.0-only
/* Opening and closing exports, and the rules for sharing a block device. */

#include "srv.h"

#include <linux/cleanup.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>
#include <trace/events/rnbd_srv.h>

/* Protects the list, each device on it, their sysfs directories, and the claims. */
DEFINE_MUTEX(rnbd_srv_devices_lock);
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

/* Writers count over all that overlaps, so a disk and its partition have the same ones. */
static int rnbd_srv_admit_export(const struct rnbd_srv_export *export)
{
	struct rnbd_srv_span span = rnbd_srv_span_of(export->bdev);
	const struct rnbd_srv_device *device;
	const struct rnbd_srv_export *other;
	unsigned int writers = 0;
	bool duplicate = false;

	list_for_each_entry(device, &rnbd_srv_devices, node) {
		if (!rnbd_srv_span_overlaps(&span, device->bdev))
			continue;
		list_for_each_entry(other, &device->exports, device_node) {
			bool same_name = !strcmp(other->sess->name, export->sess->name);

			/* Its own earlier export, whose I/O must end first. */
			if (same_name && other->closing)
				return -EBUSY;
			writers += other->access != RNBD_ACCESS_RO;
			duplicate |= same_name && device->bdev == export->bdev;
		}
	}
	if (export->access == RNBD_ACCESS_RW && writers > 0)
		return -EPERM;
	if (export->access == RNBD_ACCESS_MIGRATION && writers > 1)
		return -EPERM;
	return duplicate ? -EEXIST : 0;
}

static int rnbd_srv_export_attach(struct rnbd_srv_export *export, bool resume)
{
	struct rnbd_srv_device *device;
	int err;

	guard(mutex)(&rnbd_srv_devices_lock);
	if (resume && rnbd_srv_is_fenced(export))
		return -EPERM;
	err = rnbd_srv_admit_export(export);
	if (err)
		return err;
	device = rnbd_srv_device_get(export->bdev);
	if (IS_ERR(device))
		return PTR_ERR(device);

	err = kobject_add(&export->kobj, device->sessions_dir, "%s",
			  export->sess->name);
	if (err) {
		rnbd_srv_device_drop_if_unused(device);
		return err;
	}
	export->device = device;
	list_add(&export->device_node, &device->exports);
	rnbd_srv_settle_claims(export, resume);
	return 0;
}

static void rnbd_srv_export_detach(struct rnbd_srv_export *export)
{
	guard(mutex)(&rnbd_srv_devices_lock);
	kobject_del(&export->kobj);
	list_del(&export->device_node);
	rnbd_srv_device_drop_if_unused(export->device);
}

static void rnbd_srv_export_finish(struct rnbd_srv_export *export)
{
	struct rnbd_srv_session *sess = export->sess;

	rnbd_srv_export_io_exit(export);
	rnbd_srv_export_detach(export);
	bdev_fput(export->file);
	trace_rnbd_srv_close(sess->name, export->id);
	if (export->close_op)
		rtrs_srv_resp_rdma(export->close_op, 0);
	complete_all(&export->closed);
	if (atomic_dec_and_test(&sess->nr_exports))
		wake_up_var(&sess->nr_exports);
	kobject_put(&export->kobj);
}

static void rnbd_srv_close_work(struct work_struct *work)
{
	rnbd_srv_export_finish(container_of(work, struct rnbd_srv_export, close_work));
}

void rnbd_srv_export_release(struct kobject *kobj)
{
	struct rnbd_srv_export *export =
		container_of(kobj, struct rnbd_srv_export, kobj);

	rnbd_srv_session_put(export->sess);
	kfree(export->claim);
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
	export->claim = rnbd_srv_claim_alloc();
	if (!export->claim) {
		kfree(export);
		return NULL;
	}
	kref_get(&sess->kref);
	export->sess = sess;
	export->access = access;
	strscpy(export->path, path, sizeof(export->path));
	refcount_set(&export->active, 1);
	INIT_WORK(&export->close_work, rnbd_srv_close_work);
	init_completion(&export->closed);
	kobject_init(&export->kobj, &rnbd_srv_export_ktype);
	return export;
}

static int rnbd_srv_export_describe(const struct rnbd_srv_export *export,
				    struct rnbd_wire_open_rsp *rsp)
{
	struct block_device *bdev = export->bdev;
	int err;

	rsp->device_id = cpu_to_le32(export->id);
	rsp->sectors = cpu_to_le64(bdev_nr_sectors(bdev));
	rsp->discard_alignment = cpu_to_le32(bdev_discard_alignment(bdev));
	rnbd_srv_identify(bdev, &rsp->identity);
	err = rnbd_srv_encode_limits(bdev_limits(bdev), rsp);
	/* The operator may have declared the cache write-through. */
	if (!bdev_write_cache(bdev))
		rsp->cache = 0;
	return err;
}

static int rnbd_srv_export_create(struct rnbd_srv_session *sess,
				  const struct rnbd_srv_admin_cmd *cmd,
				  struct rnbd_wire_open_rsp *rsp)
{
	struct rnbd_srv_export *export;
	int err;

	export = rnbd_srv_export_alloc(sess, cmd->path, cmd->access);
	if (!export)
		return -ENOMEM;

	export->file = rnbd_srv_open_bdev(&rnbd_srv_policy, sess->name, cmd->path,
					  cmd->access != RNBD_ACCESS_RO);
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
	err = rnbd_srv_export_io_init(export);
	if (err)
		goto free_id;
	err = rnbd_srv_export_attach(export, cmd->resume);
	if (err)
		goto exit_io;
	atomic_inc(&sess->nr_exports);

	/* Cannot fail: the slot is reserved. From here on I/O finds it. */
	xa_store(&sess->exports, export->id, export, GFP_KERNEL);
	return 0;

exit_io:
	rnbd_srv_export_io_exit(export);
free_id:
	xa_erase(&sess->exports, export->id);
close_bdev:
	bdev_fput(export->file);
put_export:
	kobject_put(&export->kobj);
	return err;
}

/* Opening a path again describes the same export, so clients may repeat. */
int rnbd_srv_export_open(struct rnbd_srv_session *sess,
			 const struct rnbd_srv_admin_cmd *cmd,
			 struct rnbd_wire_open_rsp *rsp)
{
	struct rnbd_srv_export *export;
	unsigned long id;

	guard(mutex)(&sess->lock);
	xa_for_each(&sess->exports, id, export) {
		if (strcmp(export->path, cmd->path))
			continue;
		if (export->access != cmd->access)
			return -EPERM;
		return rnbd_srv_export_describe(export, rsp);
	}
	return rnbd_srv_export_create(sess, cmd, rsp);
}

/* Once erased, the export gets no new I/O. */
static struct rnbd_srv_export *rnbd_srv_export_erase(struct rnbd_srv_session *sess, u32 id,
						     enum rnbd_srv_closer closer)
{
	struct rnbd_srv_export *export;

	guard(mutex)(&sess->lock);
	export = xa_erase(&sess->exports, id);
	if (!export)
		return NULL;

	guard(mutex)(&rnbd_srv_devices_lock);
	WRITE_ONCE(export->closing, true);
	if (closer != RNBD_CLOSED_BY_CLIENT)
		rnbd_srv_leave_claim(export, closer == RNBD_CLOSED_BY_OPERATOR);
	return export;
}

/*
 * Closes it now if it has no I/O, and otherwise after its last bio. Until then it
 * counts as a writer, so that none of them can land over the next writer's. @op, if
 * given, is answered at the end.
 */
void rnbd_srv_export_close(struct rnbd_srv_session *sess, u32 id,
			   enum rnbd_srv_closer closer, struct rtrs_srv_op *op)
{
	struct rnbd_srv_export *export = rnbd_srv_export_erase(sess, id, closer);

	if (!export) {
		if (op)
			rtrs_srv_resp_rdma(op, 0);
		return;
	}
	export->close_op = op;
	if (refcount_dec_and_test(&export->active))
		rnbd_srv_export_finish(export);
}
