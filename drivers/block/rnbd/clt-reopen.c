// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reopening a device: automatically after an outage, which requires verifying the disk,
 * or because the administrator asks for it. This file also handles size changes of an
 * open device.
 */

#include "clt.h"

#include <linux/cleanup.h>

#define RNBD_REOPEN_MIN_DELAY	(HZ / 4)
#define RNBD_REOPEN_MAX_DELAY	(4 * HZ)

/* Sends an OPEN, and closes the device if the server refuses to let it resume. */
static int rnbd_clt_request_open(struct rnbd_clt_device *dev, bool resume,
				 struct rnbd_export_info *info, unsigned int *epoch)
{
	int err;

	if (mutex_lock_killable(&dev->sess->admin_lock))
		return -EINTR;
	err = rnbd_clt_send_open(dev, resume, info, epoch);
	mutex_unlock(&dev->sess->admin_lock);

	/* Another client has taken over the disk, or the server has revoked our access. */
	if (resume && err == -EPERM)
		return rnbd_clt_refuse(dev, RNBD_FENCED, *epoch);
	if (resume && err == -EMEDIUMTYPE)
		return rnbd_clt_refuse(dev, RNBD_OTHER_DISK, *epoch);
	return err;
}

/* Rejects the disk that the server has just opened as @id, and closes it on the server. */
static int rnbd_clt_reject_disk(struct rnbd_clt_device *dev, enum rnbd_clt_refusal refusal,
				u32 id, unsigned int epoch)
{
	int err = rnbd_clt_refuse(dev, refusal, epoch);

	guard(mutex)(&dev->sess->admin_lock);
	if (epoch == READ_ONCE(dev->sess->epoch))
		rnbd_clt_send_close(dev, id);
	return err;
}

/*
 * If @accept is true, the administrator has accepted whatever disk the server now has,
 * so the checks for identity and lost writes are skipped.
 */
static int rnbd_clt_reopen(struct rnbd_clt_device *dev, bool accept)
{
	struct rnbd_export_info info;
	unsigned int epoch;
	int err, refusal;

	lockdep_assert_held(&dev->reopen_lock);
	err = rnbd_clt_request_open(dev, !accept, &info, &epoch);
	if (err)
		return err;

	/* Even the administrator cannot accept this: I/O would be misaligned. */
	if (info.limits.logical_block_size != dev->limits.logical_block_size)
		refusal = RNBD_OTHER_BLOCK_SIZE;
	else
		refusal = accept ? RNBD_NOT_REFUSED : rnbd_clt_check_identity(dev, &info);
	if (refusal)
		return refusal < 0 ? refusal : rnbd_clt_reject_disk(dev, refusal, info.id, epoch);

	if (accept) {
		rnbd_clt_forget_samples(&dev->evidence);
		rnbd_clt_forget_writes(dev);
	}
	return rnbd_clt_mark_open(dev, &info, epoch);
}

/**
 * rnbd_clt_remap() - reopen a closed device at the administrator's request
 * @dev: the device
 *
 * Return: 0, -EALREADY if the device is open, -ENODEV if it is being unmapped, or the
 * error from reopening it.
 */
int rnbd_clt_remap(struct rnbd_clt_device *dev)
{
	enum rnbd_clt_state state;
	int err = -EALREADY;
	bool accept;

	if (READ_ONCE(dev->unmapping))
		return -ENODEV;
	if (mutex_lock_killable(&dev->reopen_lock))
		return -EINTR;
	state = READ_ONCE(dev->state);
	/*
	 * A remap skips the checks of the disk, with two exceptions. Held I/O was
	 * issued for the old disk, and must not reach another. And if there are
	 * unflushed writes, their possible loss must be reported before the
	 * administrator can accept it.
	 */
	accept = state != RNBD_CLT_HOLDING &&
		 (READ_ONCE(dev->refusal) || !rnbd_clt_count_unflushed(dev));
	if (state != RNBD_CLT_OPEN)
		err = rnbd_clt_reopen(dev, accept);
	mutex_unlock(&dev->reopen_lock);

	if (!err)
		flush_work(&dev->limits_work);
	else if (state != RNBD_CLT_OPEN)
		rnbd_clt_log(err, dev, "cannot remap: %pe\n", ERR_PTR(err));
	return err;
}

static int rnbd_clt_set_size(struct rnbd_clt_device *dev, sector_t sectors)
{
	unsigned int epoch, open_epoch = READ_ONCE(dev->sess->epoch);
	struct rnbd_export_info info;
	int err;

	/* Pairs with rnbd_clt_link_event(): if the device is open, it is so in @open_epoch. */
	smp_rmb();
	if (READ_ONCE(dev->unmapping) || READ_ONCE(dev->state) != RNBD_CLT_OPEN)
		return -ENOENT;
	err = rnbd_clt_request_open(dev, true, &info, &epoch);
	if (err)
		return err;
	if (epoch != open_epoch)
		return -ENOENT;

	/* A different ID means that the server closed our handle and has opened a new one. */
	if (info.id != dev->id)
		return rnbd_clt_reject_disk(dev, RNBD_FENCED, info.id, epoch);
	if (info.limits.logical_block_size != dev->limits.logical_block_size)
		return rnbd_clt_reject_disk(dev, RNBD_OTHER_BLOCK_SIZE, info.id, epoch);
	if (sectors > info.sectors) {
		rnbd_clt_log(err, dev, "resize: %llu sectors is more than the server's %llu\n",
			     sectors, info.sectors);
		return -EINVAL;
	}
	if (sectors < get_capacity(dev->disk))
		rnbd_clt_forget_samples(&dev->evidence);
	/* Apply the requested capacity, but remember the size of the server's disk. */
	swap(info.sectors, sectors);
	err = rnbd_clt_mark_open(dev, &info, epoch);
	dev->server_sectors = sectors;
	return err;
}

/**
 * rnbd_clt_resize() - set the capacity of an open device
 * @dev: the device
 * @sectors: the new capacity
 *
 * Return: 0, -ENOENT if the device is not open, -EINVAL if the server's disk is smaller
 * than @sectors, or the error from asking the server.
 */
int rnbd_clt_resize(struct rnbd_clt_device *dev, sector_t sectors)
{
	int err;

	if (mutex_lock_killable(&dev->reopen_lock))
		return -EINTR;
	err = rnbd_clt_set_size(dev, sectors);
	mutex_unlock(&dev->reopen_lock);
	if (!err)
		flush_work(&dev->limits_work);
	return err;
}

/**
 * rnbd_clt_reopen_work() - try to reopen a device after an outage, with exponential
 *	back-off
 * @work: the work item
 */
void rnbd_clt_reopen_work(struct work_struct *work)
{
	struct rnbd_clt_device *dev =
		container_of(work, struct rnbd_clt_device, reopen_work.work);
	struct rtrs_attrs attrs;
	int err;

	guard(mutex)(&dev->reopen_lock);
	/* If no path is up, the next reconnect queues this work again. */
	if (!rnbd_clt_awaits_reopen(dev) || rtrs_clt_query(dev->sess->rtrs, &attrs))
		return;

	err = rnbd_clt_reopen(dev, false);
	if (!err)
		rnbd_clt_log(info, dev, "open again\n");
	else if (err != dev->reopen_err && rnbd_clt_awaits_reopen(dev))
		rnbd_clt_log(err, dev, "cannot reopen: %pe\n", ERR_PTR(err));
	WRITE_ONCE(dev->reopen_err, err);

	if (!err || !rnbd_clt_awaits_reopen(dev)) {
		dev->reopen_delay = 0;
		return;
	}
	dev->reopen_delay = clamp(2 * dev->reopen_delay, RNBD_REOPEN_MIN_DELAY,
				  RNBD_REOPEN_MAX_DELAY);
	queue_delayed_work(rnbd_clt_recovery_wq, &dev->reopen_work, dev->reopen_delay);
}

/**
 * rnbd_clt_refresh_work() - ask the server what has changed, after it has sent a notice
 * @work: the work item
 */
void rnbd_clt_refresh_work(struct work_struct *work)
{
	struct rnbd_clt_device *dev = container_of(work, struct rnbd_clt_device, refresh_work);
	struct rnbd_export_info info = {};
	int err;

	/* The lock keeps dev->id and dev->generation stable. */
	guard(mutex)(&dev->reopen_lock);
	if (READ_ONCE(dev->state) != RNBD_CLT_OPEN || !dev->evidence.identity.magic)
		return;
	info.id = dev->id;
	scoped_guard(mutex, &dev->sess->lock)
		info.limits = dev->limits;
	err = rnbd_clt_describe(dev, &info, rnbd_call_wait_until_unmapped);
	if (!err)
		rnbd_clt_apply_describe(dev, &info);
	else if (err == -ENOTCONN)
		rnbd_clt_note_revoked(dev, dev->generation);
}
