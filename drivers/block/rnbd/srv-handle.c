// SPDX-License-Identifier: GPL-2.0-only
/* Opening and closing handles, and the rules for sharing a block device. */

#include "srv.h"

#include <linux/cleanup.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>
#include <trace/events/rnbd_srv.h>

/* The block layer tells nobody of a new size. */
#define RNBD_SIZE_INTERVAL	HZ

/* Protects the list, each device on it, their sysfs directories, the claims and the exports. */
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
		/* A removed disk that is still open keeps its directory. */
		if (!strcmp(kobject_name(device->dir), dev_name(&bdev->bd_device)))
			return ERR_PTR(-EBUSY);
	}

	device = kzalloc(sizeof(*device), GFP_KERNEL);
	if (!device)
		return ERR_PTR(-ENOMEM);
	device->bdev = bdev;
	INIT_LIST_HEAD(&device->handles);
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
	if (!list_empty(&device->handles))
		return;
	list_del(&device->node);
	rnbd_srv_sysfs_del_device(device);
	kfree(device);
}

/* Writers count over all that overlaps, so a disk and its partition have the same ones. */
static int rnbd_srv_admit_handle(const struct rnbd_srv_handle *handle)
{
	struct rnbd_srv_span span = rnbd_srv_span_of(handle->bdev);
	const struct rnbd_srv_device *device;
	const struct rnbd_srv_handle *other;
	unsigned int writers = 0;
	bool duplicate = false;

	list_for_each_entry(device, &rnbd_srv_devices, node) {
		if (!rnbd_srv_span_overlaps(&span, device->bdev))
			continue;
		list_for_each_entry(other, &device->handles, device_node) {
			bool same_name = !strcmp(other->sess->name, handle->sess->name);

			/* Its own earlier handle, whose I/O must end first. */
			if (same_name && other->closing)
				return -EBUSY;
			writers += other->access != RNBD_ACCESS_RO;
			duplicate |= same_name && device->bdev == handle->bdev;
		}
	}
	if (handle->access == RNBD_ACCESS_RW && writers > 0)
		return -EPERM;
	if (handle->access == RNBD_ACCESS_MIGRATION && writers > 1)
		return -EPERM;
	return duplicate ? -EEXIST : 0;
}

/* Returns a handle that reaches @bdev's blocks without an export, if there is one. */
const struct rnbd_srv_handle *rnbd_srv_find_opened_by_path(struct block_device *bdev)
{
	struct rnbd_srv_span span = rnbd_srv_span_of(bdev);
	const struct rnbd_srv_device *device;
	const struct rnbd_srv_handle *handle;

	lockdep_assert_held(&rnbd_srv_devices_lock);
	list_for_each_entry(device, &rnbd_srv_devices, node) {
		if (!rnbd_srv_span_overlaps(&span, device->bdev))
			continue;
		list_for_each_entry(handle, &device->handles, device_node)
			if (!handle->export)
				return handle;
	}
	return NULL;
}

static int rnbd_srv_handle_attach(struct rnbd_srv_handle *handle, bool resume)
{
	struct rnbd_srv_device *device;
	int err;

	guard(mutex)(&rnbd_srv_devices_lock);
	if (resume && rnbd_srv_is_fenced(handle))
		return -EPERM;
	/* The table may have changed since rnbd_srv_authorize(). */
	err = rnbd_srv_check_handle(handle) ?: rnbd_srv_admit_handle(handle);
	if (err)
		return err;
	device = rnbd_srv_device_get(handle->bdev);
	if (IS_ERR(device))
		return PTR_ERR(device);

	err = kobject_add(&handle->kobj, device->sessions_dir, "%s",
			  handle->sess->name);
	if (err) {
		rnbd_srv_device_drop_if_unused(device);
		return err;
	}
	handle->device = device;
	list_add(&handle->device_node, &device->handles);
	rnbd_srv_settle_claims(handle, resume);
	return 0;
}

static void rnbd_srv_handle_detach(struct rnbd_srv_handle *handle)
{
	guard(mutex)(&rnbd_srv_devices_lock);
	kobject_del(&handle->kobj);
	list_del(&handle->device_node);
	rnbd_srv_device_drop_if_unused(handle->device);
}

/* Undoes rnbd_srv_authorize(), or the open that followed it. */
static void rnbd_srv_handle_put_disk(struct rnbd_srv_handle *handle)
{
	struct rnbd_srv_export *export = handle->export;

	if (!export) {
		bdev_fput(handle->file);
		return;
	}
	scoped_guard(mutex, &rnbd_srv_devices_lock) {
		list_del(&handle->export_node);
		if (handle->barred && atomic_dec_and_test(&export->nr_barred))
			wake_up_var(&export->nr_barred);
	}
	rnbd_srv_export_put(export);
}

static void rnbd_srv_handle_finish(struct rnbd_srv_handle *handle)
{
	struct rnbd_srv_session *sess = handle->sess;

	cancel_delayed_work_sync(&handle->size_work);
	rnbd_srv_handle_io_exit(handle);
	rnbd_srv_handle_detach(handle);
	rnbd_srv_handle_put_disk(handle);
	trace_rnbd_srv_close(sess->name, handle->id);
	if (handle->close_op)
		rtrs_srv_resp_rdma(handle->close_op, 0);
	complete_all(&handle->closed);
	if (atomic_dec_and_test(&sess->nr_handles))
		wake_up_var(&sess->nr_handles);
	kobject_put(&handle->kobj);
}

static void rnbd_srv_close_work(struct work_struct *work)
{
	rnbd_srv_handle_finish(container_of(work, struct rnbd_srv_handle, close_work));
}

/* A notice can be lost, so it is repeated until the client has asked. */
static void rnbd_srv_size_work(struct work_struct *work)
{
	struct rnbd_srv_handle *handle = container_of(work, struct rnbd_srv_handle, size_work.work);

	if (READ_ONCE(handle->closing))
		return;
	if (bdev_nr_sectors(handle->bdev) != READ_ONCE(handle->described_sectors))
		rtrs_srv_notify(handle->sess->rtrs);
	queue_delayed_work(rnbd_srv_wq, &handle->size_work,
			   round_jiffies_relative(RNBD_SIZE_INTERVAL));
}

void rnbd_srv_handle_release(struct kobject *kobj)
{
	struct rnbd_srv_handle *handle =
		container_of(kobj, struct rnbd_srv_handle, kobj);

	rnbd_srv_session_put(handle->sess);
	kfree(handle->claim);
	kfree_rcu(handle, rcu);
}

static struct rnbd_srv_handle *
rnbd_srv_handle_alloc(struct rnbd_srv_session *sess, const char *path,
		      enum rnbd_access access)
{
	struct rnbd_srv_handle *handle;

	handle = kzalloc(sizeof(*handle), GFP_KERNEL);
	if (!handle)
		return NULL;
	handle->claim = rnbd_srv_claim_alloc();
	if (!handle->claim) {
		kfree(handle);
		return NULL;
	}
	kref_get(&sess->kref);
	handle->sess = sess;
	handle->access = access;
	strscpy(handle->path, path, sizeof(handle->path));
	refcount_set(&handle->active, 1);
	INIT_WORK(&handle->close_work, rnbd_srv_close_work);
	INIT_DELAYED_WORK(&handle->size_work, rnbd_srv_size_work);
	init_completion(&handle->closed);
	kobject_init(&handle->kobj, &rnbd_srv_handle_ktype);
	return handle;
}

static int rnbd_srv_fill_reply(const struct rnbd_srv_handle *handle,
			       const struct rnbd_srv_admin_cmd *cmd,
			       struct rnbd_wire_auth_open_rsp *whole)
{
	struct rnbd_wire_open_rsp *rsp = &whole->open;
	struct block_device *bdev = handle->bdev;
	int err;

	rsp->device_id = cpu_to_le32(handle->id);
	rsp->sectors = cpu_to_le64(bdev_nr_sectors(bdev));
	rsp->discard_alignment = cpu_to_le32(bdev_discard_alignment(bdev));
	rnbd_srv_identify(bdev, &rsp->identity);
	err = rnbd_srv_encode_limits(bdev_limits(bdev), rsp);
	/* The operator may have declared the cache write-through. */
	if (!bdev_write_cache(bdev))
		rsp->cache = 0;
	if (err || cmd->type != RNBD_MSG_AUTH_OPEN)
		return err;
	return rnbd_srv_prove(handle, cmd, whole);
}

static int rnbd_srv_handle_get_disk(struct rnbd_srv_handle *handle,
				    const struct rnbd_srv_admin_cmd *cmd)
{
	int err = rnbd_srv_authorize(handle, cmd);

	if (err || handle->export)
		return err;
	handle->file = rnbd_srv_open_bdev(&rnbd_srv_policy, handle->sess->name, cmd->path,
					  cmd->access != RNBD_ACCESS_RO);
	if (IS_ERR(handle->file))
		return PTR_ERR(handle->file);
	handle->bdev = file_bdev(handle->file);
	return 0;
}

static int rnbd_srv_handle_create(struct rnbd_srv_session *sess,
				  const struct rnbd_srv_admin_cmd *cmd,
				  struct rnbd_wire_auth_open_rsp *rsp)
{
	struct rnbd_srv_handle *handle;
	int err;

	handle = rnbd_srv_handle_alloc(sess, cmd->path, cmd->access);
	if (!handle)
		return -ENOMEM;
	err = rnbd_srv_handle_get_disk(handle, cmd);
	if (err)
		goto put_handle;

	/* Cyclic, so that late I/O for a closed handle reaches no other. */
	err = xa_alloc_cyclic(&sess->handles, &handle->id, NULL, xa_limit_31b,
			      &sess->next_id, GFP_KERNEL);
	if (err < 0)
		goto put_disk;
	err = rnbd_srv_fill_reply(handle, cmd, rsp);
	if (err)
		goto free_id;
	err = rnbd_srv_handle_io_init(handle);
	if (err)
		goto free_id;
	err = rnbd_srv_handle_attach(handle, cmd->resume);
	if (err)
		goto exit_io;
	atomic_inc(&sess->nr_handles);

	/* Cannot fail: the slot is reserved. From here on I/O finds it. */
	xa_store(&sess->handles, handle->id, handle, GFP_KERNEL);
	return 0;

exit_io:
	rnbd_srv_handle_io_exit(handle);
free_id:
	xa_erase(&sess->handles, handle->id);
put_disk:
	rnbd_srv_handle_put_disk(handle);
put_handle:
	kobject_put(&handle->kobj);
	return err;
}

/* Opening a path again describes the same handle, so clients may repeat. */
int rnbd_srv_handle_open(struct rnbd_srv_session *sess,
			 const struct rnbd_srv_admin_cmd *cmd,
			 struct rnbd_wire_auth_open_rsp *rsp)
{
	struct rnbd_srv_handle *handle;
	unsigned long id;

	guard(mutex)(&sess->lock);
	xa_for_each(&sess->handles, id, handle) {
		if (strcmp(handle->path, cmd->path))
			continue;
		if (handle->access != cmd->access)
			return -EPERM;
		return rnbd_srv_authorize(handle, cmd) ?: rnbd_srv_fill_reply(handle, cmd, rsp);
	}
	return rnbd_srv_handle_create(sess, cmd, rsp);
}

int rnbd_srv_handle_describe(struct rnbd_srv_session *sess, u32 id,
			     struct rnbd_wire_describe_rsp *rsp)
{
	struct rnbd_srv_handle *handle;

	guard(mutex)(&sess->lock);
	handle = xa_load(&sess->handles, id);
	if (!handle)
		return -ENOTCONN;

	handle->described = true;
	WRITE_ONCE(handle->described_sectors, bdev_nr_sectors(handle->bdev));
	queue_delayed_work(rnbd_srv_wq, &handle->size_work, RNBD_SIZE_INTERVAL);

	rsp->header.type = cpu_to_le16(RNBD_MSG_DESCRIBE);
	rsp->sectors = cpu_to_le64(handle->described_sectors);
	if (handle->export)
		export_uuid(rsp->uuid, &handle->export->uuid);
	return 0;
}

/* Once erased, the handle gets no new I/O. */
static struct rnbd_srv_handle *rnbd_srv_handle_erase(struct rnbd_srv_session *sess, u32 id,
						     enum rnbd_srv_closer closer)
{
	struct rnbd_srv_handle *handle;

	guard(mutex)(&sess->lock);
	handle = xa_erase(&sess->handles, id);
	if (!handle)
		return NULL;

	guard(mutex)(&rnbd_srv_devices_lock);
	WRITE_ONCE(handle->closing, true);
	if (closer != RNBD_CLOSED_BY_CLIENT)
		rnbd_srv_leave_claim(handle, closer != RNBD_CLOSED_BY_OUTAGE);
	return handle;
}

/*
 * Closes it now if it has no I/O, and otherwise after its last bio. Until then it
 * counts as a writer, so that none of them can land over the next writer's. @op, if
 * given, is answered at the end.
 */
void rnbd_srv_handle_close(struct rnbd_srv_session *sess, u32 id,
			   enum rnbd_srv_closer closer, struct rtrs_srv_op *op)
{
	struct rnbd_srv_handle *handle = rnbd_srv_handle_erase(sess, id, closer);

	if (!handle) {
		if (op)
			rtrs_srv_resp_rdma(op, 0);
		return;
	}
	if (closer == RNBD_CLOSED_BY_REVOCATION && handle->described)
		rtrs_srv_notify(sess->rtrs);
	handle->close_op = op;
	if (refcount_dec_and_test(&handle->active))
		rnbd_srv_handle_finish(handle);
}
