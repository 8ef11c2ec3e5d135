// SPDX-License-Identifier: GPL-2.0-only
/* The life of an open handle: answering DESCRIBE, watching for changes, and closing. */

#include "srv.h"

#include <linux/cleanup.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>
#include <trace/events/rnbd_srv.h>

/* The block layer has no notifier for a disk's size or cache mode, so the server polls. */
#define RNBD_CHANGE_INTERVAL	HZ

static void rnbd_srv_session_free(struct kref *kref)
{
	struct rnbd_srv_session *sess = container_of(kref, struct rnbd_srv_session, kref);

	xa_destroy(&sess->handles);
	mutex_destroy(&sess->lock);
	kfree(sess);
}

/**
 * rnbd_srv_session_put() - drop a reference to a session
 * @sess: the session
 *
 * This is not in srv-session.c because a handle can hold the last reference.
 */
void rnbd_srv_session_put(struct rnbd_srv_session *sess)
{
	kref_put(&sess->kref, rnbd_srv_session_free);
}

/**
 * rnbd_srv_handle_put_bdev() - release a handle's export, or the device that it opened
 *	by path
 * @handle: the handle
 */
void rnbd_srv_handle_put_bdev(struct rnbd_srv_handle *handle)
{
	if (handle->export)
		rnbd_srv_export_leave(handle);
	else
		bdev_fput(handle->file);
}

/* Finishes closing a handle that has no I/O in flight and has been flushed. */
static void rnbd_srv_close_work(struct work_struct *work)
{
	struct rnbd_srv_handle *handle = container_of(work, struct rnbd_srv_handle, close_work);
	struct rnbd_srv_session *sess = handle->sess;
	enum rnbd_srv_closer closer = handle->closer;

	/*
	 * A client that resumes and then closes without writing has probably rejected
	 * the disk. Keep its claim, because it tries again after the next outage.
	 */
	if (closer == RNBD_CLOSED_BY_CLIENT && handle->resume && !handle->written)
		closer = RNBD_CLOSED_BY_OUTAGE;

	cancel_delayed_work_sync(&handle->change_work);
	rnbd_srv_handle_io_exit(handle);
	rnbd_srv_disk_detach(handle, closer);
	rnbd_srv_handle_put_bdev(handle);
	trace_rnbd_srv_close(sess->name, handle->id);
	if (handle->close_op)
		rtrs_srv_resp_rdma(handle->close_op, 0);
	complete_all(&handle->closed);
	if (atomic_dec_and_test(&sess->nr_handles))
		wake_up_var(&sess->nr_handles);
	kobject_put(&handle->kobj);
}

/*
 * Notifies the client if the disk's size or cache mode has changed. A notice can be
 * lost, so it is repeated until the client sends a DESCRIBE.
 */
static void rnbd_srv_change_work(struct work_struct *work)
{
	struct rnbd_srv_handle *handle =
		container_of(work, struct rnbd_srv_handle, change_work.work);

	if (READ_ONCE(handle->closing))
		return;
	if (bdev_nr_sectors(handle->bdev) != READ_ONCE(handle->described_sectors) ||
	    bdev_write_cache(handle->bdev) != READ_ONCE(handle->described_cache))
		rtrs_srv_notify(handle->sess->rtrs);
	queue_delayed_work(rnbd_srv_wq, &handle->change_work,
			   round_jiffies_relative(RNBD_CHANGE_INTERVAL));
}

/**
 * rnbd_srv_handle_init() - initialize a new handle's reference counts and work items
 * @handle: the handle
 * @sess: the session, on which the handle takes a reference
 */
void rnbd_srv_handle_init(struct rnbd_srv_handle *handle, struct rnbd_srv_session *sess)
{
	kref_get(&sess->kref);
	handle->sess = sess;
	refcount_set(&handle->active, 1);
	INIT_WORK(&handle->close_work, rnbd_srv_close_work);
	INIT_DELAYED_WORK(&handle->change_work, rnbd_srv_change_work);
	init_completion(&handle->closed);
}

/**
 * rnbd_srv_handle_release() - free a handle when its last reference is dropped
 * @kobj: the handle's kobject
 */
void rnbd_srv_handle_release(struct kobject *kobj)
{
	struct rnbd_srv_handle *handle = container_of(kobj, struct rnbd_srv_handle, kobj);

	rnbd_srv_session_put(handle->sess);
	free_percpu(handle->stats);
	kfree_rcu(handle, rcu);
}

static u32 rnbd_srv_describe_flags(const struct rnbd_srv_handle *handle)
{
	u32 flags = RNBD_DESCRIBE_EXTENDED;

	if (handle->described_cache)
		flags |= RNBD_DESCRIBE_WRITE_CACHE;
	if (handle->shared)
		flags |= RNBD_DESCRIBE_SHARED;
	if (strcmp(handle->sess->name, handle->sess->attrs.label))
		flags |= RNBD_DESCRIBE_NAME_CLASH;
	return flags;
}

/**
 * rnbd_srv_handle_describe() - answer a DESCRIBE message
 * @sess: the session
 * @id: the device ID in the message
 * @rsp: the zeroed reply
 *
 * Return: 0, or -ENOTCONN if no handle has this ID.
 */
int rnbd_srv_handle_describe(struct rnbd_srv_session *sess, u32 id,
			     struct rnbd_wire_describe_rsp *rsp)
{
	struct rnbd_srv_handle *handle;
	struct block_device *bdev;

	guard(mutex)(&sess->lock);
	handle = xa_load(&sess->handles, id);
	if (!handle)
		return -ENOTCONN;

	/* If the sync fails, the stored claim stays marked as overtaken, which is safe. */
	if (handle->claim && rnbd_srv_claim_renew(handle))
		rnbd_srv_store_sync();

	bdev = handle->bdev;
	handle->described = true;
	WRITE_ONCE(handle->described_sectors, bdev_nr_sectors(bdev));
	WRITE_ONCE(handle->described_cache, bdev_write_cache(bdev));
	queue_delayed_work(rnbd_srv_wq, &handle->change_work, RNBD_CHANGE_INTERVAL);

	rsp->header.type = cpu_to_le16(RNBD_MSG_DESCRIBE);
	rsp->sectors = cpu_to_le64(handle->described_sectors);
	if (handle->export)
		export_uuid(rsp->uuid, &handle->export->uuid);
	rsp->flags = cpu_to_le32(rnbd_srv_describe_flags(handle));
	rsp->io_min = cpu_to_le32(bdev_io_min(bdev));
	rsp->io_opt = cpu_to_le32(bdev_io_opt(bdev));
	rsp->alignment_offset = cpu_to_le32(max(bdev_alignment_offset(bdev), 0));
	rsp->verifier = cpu_to_le64(handle->verifier);
	if (handle->identity.id)
		rsp->disk_id = cpu_to_le64(handle->identity.id + handle->identity.start);
	return 0;
}

/* Removes a handle from its session, so that it receives no new I/O. */
static struct rnbd_srv_handle *rnbd_srv_handle_erase(struct rnbd_srv_session *sess, u32 id)
{
	struct rnbd_srv_handle *handle;

	guard(mutex)(&sess->lock);
	/*
	 * Load before erasing. The ID may be reserved for a handle that is still being
	 * opened, and xa_erase() would free it.
	 */
	handle = xa_load(&sess->handles, id);
	if (!handle)
		return NULL;
	xa_erase(&sess->handles, id);

	guard(mutex)(&rnbd_srv_disks_lock);
	WRITE_ONCE(handle->closing, true);
	return handle;
}

/**
 * rnbd_srv_handle_close() - start closing a handle
 * @sess: the session
 * @id: the handle's device ID. An unknown ID is not an error.
 * @closer: why the handle is closed
 * @op: a CLOSE message to answer when closing has finished, or NULL
 *
 * Closing finishes after the handle's last bio and a final flush. Until then the handle
 * still counts as a writer, so that none of its writes can overwrite the next writer's.
 */
void rnbd_srv_handle_close(struct rnbd_srv_session *sess, u32 id,
			   enum rnbd_srv_closer closer, struct rtrs_srv_op *op)
{
	struct rnbd_srv_handle *handle = rnbd_srv_handle_erase(sess, id);

	if (!handle) {
		if (op)
			rtrs_srv_resp_rdma(op, 0);
		return;
	}
	if (closer == RNBD_CLOSED_BY_REVOCATION && handle->described)
		rtrs_srv_notify(sess->rtrs);
	handle->closer = closer;
	handle->close_op = op;
	rnbd_srv_leave(handle);
}
