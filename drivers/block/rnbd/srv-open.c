// SPDX-License-Identifier: GPL-2.0-only
/* Handles OPEN and AUTH_OPEN. The session's admin work runs one of them at a time. */

#include "srv.h"

#include <linux/cleanup.h>
#include <linux/slab.h>

static void rnbd_srv_read_limits(struct block_device *bdev, struct queue_limits *lim)
{
	lim->logical_block_size = bdev_logical_block_size(bdev);
	lim->physical_block_size = bdev_physical_block_size(bdev);
	lim->max_hw_sectors = queue_max_hw_sectors(bdev_get_queue(bdev));
	lim->max_segments = bdev_max_segments(bdev);
	lim->max_write_zeroes_sectors = bdev_write_zeroes_sectors(bdev);
	lim->max_discard_sectors = bdev_max_discard_sectors(bdev);
	lim->max_secure_erase_sectors = bdev_max_secure_erase_sectors(bdev);
	lim->discard_granularity = bdev_discard_granularity(bdev);
	if (bdev_write_cache(bdev))
		lim->features = BLK_FEAT_WRITE_CACHE | (bdev_fua(bdev) ? BLK_FEAT_FUA : 0);
}

static int rnbd_srv_fill_reply(const struct rnbd_srv_handle *handle,
			       const struct rnbd_srv_admin_cmd *cmd,
			       struct rnbd_wire_auth_open_rsp *whole)
{
	struct rnbd_wire_open_rsp *rsp = &whole->open;
	struct block_device *bdev = handle->bdev;
	struct queue_limits lim = {};
	int err;

	rsp->device_id = cpu_to_le32(handle->id);
	rsp->sectors = cpu_to_le64(bdev_nr_sectors(bdev));
	rsp->discard_alignment = cpu_to_le32(bdev_discard_alignment(bdev));
	rnbd_srv_encode_identity(bdev, &rsp->identity);
	rnbd_srv_read_limits(bdev, &lim);
	err = rnbd_srv_encode_limits(&lim, rsp);
	/*
	 * Our client tracks changes of the cache mode. Other clients keep the mode from
	 * this reply, so tell them to send flushes in case the disk gains a cache
	 * later.
	 */
	if (!cmd->has_owner)
		rsp->cache = RNBD_CACHE_WRITE_BACK | RNBD_CACHE_FUA;
	if (err || cmd->type != RNBD_MSG_AUTH_OPEN)
		return err;
	return rnbd_srv_prove(handle, cmd, whole);
}

static const uuid_t *rnbd_srv_owner_of(const struct rnbd_srv_session *sess,
				       const struct rnbd_srv_admin_cmd *cmd)
{
	return cmd->has_owner ? &cmd->owner : &sess->attrs.uuid;
}

static struct rnbd_srv_handle *rnbd_srv_handle_alloc(struct rnbd_srv_session *sess,
						     const struct rnbd_srv_admin_cmd *cmd)
{
	struct rnbd_srv_handle *handle = kzalloc(sizeof(*handle), GFP_KERNEL);

	if (!handle)
		return NULL;
	handle->stats = alloc_percpu(struct rnbd_stats);
	if (!handle->stats) {
		kfree(handle);
		return NULL;
	}
	rnbd_srv_handle_init(handle, sess);
	handle->access = cmd->access;
	handle->resume = cmd->resume;
	handle->present = cmd->flags & RNBD_OPEN_PRESENT;
	handle->has_owner = cmd->has_owner;
	handle->owner = *rnbd_srv_owner_of(sess, cmd);
	strscpy(handle->path, cmd->path, sizeof(handle->path));
	kobject_init(&handle->kobj, &rnbd_srv_handle_ktype);
	return handle;
}

/*
 * Attaches a new handle to its disk and makes it visible to I/O. The session's lock is
 * held throughout, so that a concurrent revocation waits until it can look up the
 * handle.
 */
static int rnbd_srv_handle_publish(struct rnbd_srv_handle *handle,
				   const struct rnbd_srv_admin_cmd *cmd)
{
	struct rnbd_srv_session *sess = handle->sess;
	bool had_claim;
	int err;

	guard(mutex)(&sess->lock);
	scoped_guard(mutex, &rnbd_srv_disks_lock) {
		/* The export may have changed since rnbd_srv_authorize(). */
		err = rnbd_srv_check_handle(handle);
		if (!err)
			err = rnbd_srv_disk_attach(handle);
	}
	if (err)
		return err;

	had_claim = handle->claim;
	err = rnbd_srv_disk_grant(handle);
	if (!err)
		err = rnbd_srv_set_path_key(handle, cmd);
	if (err) {
		rnbd_srv_disk_detach(handle,
				     had_claim ? RNBD_CLOSED_BY_OUTAGE : RNBD_CLOSED_BY_CLIENT);
		return err;
	}
	atomic_inc(&sess->nr_handles);
	/* This cannot fail, because the slot is reserved. I/O can now find the handle. */
	xa_store(&sess->handles, handle->id, handle, GFP_KERNEL);
	return 0;
}

static int rnbd_srv_handle_create(struct rnbd_srv_session *sess,
				  const struct rnbd_srv_admin_cmd *cmd,
				  struct rnbd_wire_auth_open_rsp *rsp)
{
	struct rnbd_srv_handle *handle;
	int err;

	handle = rnbd_srv_handle_alloc(sess, cmd);
	if (!handle)
		return -ENOMEM;
	err = rnbd_srv_authorize(handle, cmd);
	if (!err && !handle->export)
		err = rnbd_srv_open_by_path(handle);
	if (err)
		goto put_handle;
	err = rnbd_srv_identify(handle->bdev, &handle->identity);
	if (err)
		goto put_bdev;
	/*
	 * A client that does not check the verifier is refused after a crash, unless
	 * none of its writes can have been cached. On a disk without a cache, FUA
	 * guarantees that at no cost.
	 */
	handle->write_through = !cmd->has_owner && !bdev_write_cache(handle->bdev);
	err = cmd->access == RNBD_ACCESS_RO ? 0 : rnbd_srv_store_load();
	if (err)
		goto put_bdev;

	/*
	 * Allocate IDs cyclically, so that late I/O for a closed handle cannot reach a
	 * new one.
	 */
	err = xa_alloc_cyclic(&sess->handles, &handle->id, NULL, xa_limit_31b,
			      &sess->next_id, GFP_KERNEL);
	if (err < 0)
		goto put_bdev;
	err = rnbd_srv_fill_reply(handle, cmd, rsp);
	if (err)
		goto free_id;
	err = rnbd_srv_handle_io_init(handle);
	if (err)
		goto free_id;
	err = rnbd_srv_handle_publish(handle, cmd);
	if (err)
		goto exit_io;
	return 0;

exit_io:
	rnbd_srv_handle_io_exit(handle);
free_id:
	xa_erase(&sess->handles, handle->id);
put_bdev:
	rnbd_srv_handle_put_bdev(handle);
put_handle:
	kobject_put(&handle->kobj);
	return err;
}

/*
 * Returns true if a repeated OPEN must be treated as an automatic resume. That includes
 * every OPEN from a client that does not mark its resumes.
 */
static bool rnbd_srv_is_resume(const struct rnbd_srv_handle *handle,
			       const struct rnbd_srv_admin_cmd *cmd)
{
	return cmd->resume || !(cmd->has_owner || handle->described);
}

/*
 * Handles an OPEN for a path that is already open. Sets *@fence if the handle must be
 * closed.
 */
static int rnbd_srv_open_again(struct rnbd_srv_handle *handle, const struct rnbd_srv_admin_cmd *cmd,
			       struct rnbd_wire_auth_open_rsp *rsp, bool *fence)
{
	const uuid_t *owner = rnbd_srv_owner_of(handle->sess, cmd);
	bool same_owner = uuid_equal(owner, &handle->owner);
	int err;

	if (handle->access != cmd->access || (cmd->resume && !same_owner))
		return -EPERM;
	err = rnbd_srv_authorize(handle, cmd);
	if (err)
		return err;

	handle->present = cmd->flags & RNBD_OPEN_PRESENT;
	if (!rnbd_srv_is_resume(handle, cmd)) {
		WRITE_ONCE(handle->flush_errors, atomic_read(&handle->disk->flush_errors));
	} else if (handle->claim) {
		err = rnbd_srv_claim_check(handle);
		*fence = err;
		if (err)
			return err;
	}
	if (cmd->has_owner) {
		/* This may be a new mapping, if the previous mapping's CLOSE never arrived. */
		handle->has_owner = true;
		handle->owner = *owner;
		err = rnbd_srv_disk_grant(handle);
		if (err)
			return err;
	}
	err = rnbd_srv_fill_reply(handle, cmd, rsp);
	if (err)
		return err;
	return rnbd_srv_set_path_key(handle, cmd);
}

static struct rnbd_srv_handle *rnbd_srv_handle_find(struct rnbd_srv_session *sess, const char *path)
{
	struct rnbd_srv_handle *handle;
	unsigned long id;

	lockdep_assert_held(&sess->lock);
	xa_for_each(&sess->handles, id, handle)
		if (!strcmp(handle->path, path))
			return handle;
	return NULL;
}

/**
 * rnbd_srv_handle_open() - answer an OPEN or an AUTH_OPEN
 * @sess: the session
 * @cmd: the decoded message
 * @rsp: receives the reply
 *
 * If the session already has the path open, the reply describes the existing handle.
 * Clients can therefore safely repeat an OPEN.
 *
 * Return: 0, or a negative errno to send to the client.
 */
int rnbd_srv_handle_open(struct rnbd_srv_session *sess, const struct rnbd_srv_admin_cmd *cmd,
			 struct rnbd_wire_auth_open_rsp *rsp)
{
	struct rnbd_srv_handle *handle;
	bool fence = false;
	int err;
	u32 id;

	mutex_lock(&sess->lock);
	handle = rnbd_srv_handle_find(sess, cmd->path);
	if (!handle) {
		mutex_unlock(&sess->lock);
		return rnbd_srv_handle_create(sess, cmd, rsp);
	}
	id = handle->id;
	err = rnbd_srv_open_again(handle, cmd, rsp, &fence);
	mutex_unlock(&sess->lock);
	if (fence)
		rnbd_srv_handle_close(sess, id, RNBD_CLOSED_BY_REVOCATION, NULL);
	return err;
}
