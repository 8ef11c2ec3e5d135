// SPDX-License-Identifier: GPL-2.0-only
/* A handle that is open: describing it, and closing it. */

#include "srv.h"

#include <linux/cleanup.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>
#include <trace/events/rnbd_srv.h>

/* The block layer tells nobody of a new size, or of a new write cache. */
#define RNBD_CHANGE_INTERVAL	HZ

static void rnbd_srv_session_free(struct kref *kref)
{
	struct rnbd_srv_session *sess = container_of(kref, struct rnbd_srv_session, kref);

	xa_destroy(&sess->handles);
	mutex_destroy(&sess->lock);
	kfree(sess);
}

/* The last reference to a session may be a handle's. */
void rnbd_srv_session_put(struct rnbd_srv_session *sess)
{
	kref_put(&sess->kref, rnbd_srv_session_free);
}

/* Undoes rnbd_srv_authorize(), or the rnbd_srv_open_by_path() that followed it. */
void rnbd_srv_handle_put_bdev(struct rnbd_srv_handle *handle)
{
	if (handle->export)
		rnbd_srv_export_leave(handle);
	else
		bdev_fput(handle->file);
}

/* The handle has no I/O left, and has been flushed. */
static void rnbd_srv_close_work(struct work_struct *work)
{
	struct rnbd_srv_handle *handle = container_of(work, struct rnbd_srv_handle, close_work);
	struct rnbd_srv_session *sess = handle->sess;
	enum rnbd_srv_closer closer = handle->closer;

	/* A client that has found another disk than its own asks again after the next outage. */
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

/* A notice can be lost, so it is repeated until the client has asked. */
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

void rnbd_srv_handle_init(struct rnbd_srv_handle *handle, struct rnbd_srv_session *sess)
{
	kref_get(&sess->kref);
	handle->sess = sess;
	refcount_set(&handle->active, 1);
	INIT_WORK(&handle->close_work, rnbd_srv_close_work);
	INIT_DELAYED_WORK(&handle->change_work, rnbd_srv_change_work);
	init_completion(&handle->closed);
}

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

/* @rsp is zeroed. */
int rnbd_srv_handle_describe(struct rnbd_srv_session *sess, u32 id,
			     struct rnbd_wire_describe_rsp *rsp)
{
	struct rnbd_srv_handle *handle;
	struct block_device *bdev;

	guard(mutex)(&sess->lock);
	handle = xa_load(&sess->handles, id);
	if (!handle)
		return -ENOTCONN;

	/* If this fails, the file still calls the claim overtaken, which is the safe side. */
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

/* Once erased, the handle gets no new I/O. */
static struct rnbd_srv_handle *rnbd_srv_handle_erase(struct rnbd_srv_session *sess, u32 id)
{
	struct rnbd_srv_handle *handle;

	guard(mutex)(&sess->lock);
	/* Erasing the reserved id of a handle that is being opened would free that id. */
	handle = xa_load(&sess->handles, id);
	if (!handle)
		return NULL;
	xa_erase(&sess->handles, id);

	guard(mutex)(&rnbd_srv_disks_lock);
	WRITE_ONCE(handle->closing, true);
	return handle;
}

/*
 * Starts to close a handle, which ends after its last bio and a flush. Until then it
 * counts as a writer, so that no bio can land over the next writer's. @op, if given,
 * is answered at the end.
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
