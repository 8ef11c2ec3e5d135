// SPDX-License-Identifier: GPL-2.0-only
/*
 * Tracks the acknowledged writes that may still be in the server's volatile cache, and
 * decides after an outage whether they may have been lost.
 *
 * The request queue always declares a write cache, so the block layer passes on every
 * flush even if the cache mode of the server's disk changes. While the server reports
 * no cache, every write is sent with FUA. FUA costs nothing on such a disk, and keeps
 * the data safe if the disk gains a cache before the client is told.
 */

#include "clt.h"

/* The client sends a flush after one to two of these intervals without a write. */
#define RNBD_IDLE_INTERVAL	(HZ / 2)

/**
 * rnbd_clt_count_unflushed() - count the acknowledged writes that no flush has covered
 * @dev: the device
 *
 * Return: the number of writes.
 */
unsigned long rnbd_clt_count_unflushed(const struct rnbd_clt_device *dev)
{
	/* Read @flushed before @written, so that the difference is never negative. */
	unsigned long flushed = atomic_long_read_acquire(&dev->cache.flushed);

	return atomic_long_read(&dev->cache.written) - flushed;
}

/**
 * rnbd_clt_flush_when_idle() - schedule a flush for when the device stops writing
 * @dev: the device
 *
 * The device must be open or have I/O in flight. That guarantees that
 * rnbd_clt_state_exit(), which cancels the work, has not run yet.
 */
void rnbd_clt_flush_when_idle(struct rnbd_clt_device *dev)
{
	if (!delayed_work_pending(&dev->cache.idle_work))
		queue_delayed_work(rnbd_clt_disk_wq, &dev->cache.idle_work, RNBD_IDLE_INTERVAL);
}

/**
 * rnbd_clt_note_write() - count a write without FUA that the server has acknowledged
 * @dev: the device
 *
 * Call this before completing the request, so that a flush that follows it covers it.
 *
 * Context: Any context.
 */
void rnbd_clt_note_write(struct rnbd_clt_device *dev)
{
	/*
	 * The increment is a full barrier: either we see that the work is not pending
	 * and queue it, or the pending work sees the new count.
	 */
	atomic_long_inc_return(&dev->cache.written);
	rnbd_clt_flush_when_idle(dev);
}

/*
 * Raises @cache->flushed to @mark. Flushes can complete out of order, and the counter
 * can wrap.
 */
static void rnbd_clt_advance_flushed(struct rnbd_cache *cache, unsigned long mark)
{
	long old = atomic_long_read(&cache->flushed);

	while ((long)(mark - old) > 0 && !atomic_long_try_cmpxchg(&cache->flushed, &old, mark))
		;
}

/* Returns true if @err came from this host or the transport, not from the server's disk. */
static bool rnbd_clt_flush_unanswered(int err)
{
	switch (err) {
	case -ECONNABORTED:
	case -ETIMEDOUT:
	case -ENOTCONN:
	case -ENOMEM:
	case -EAGAIN:
	case -EBUSY:
		return true;
	default:
		return false;
	}
}

/**
 * rnbd_clt_note_flush() - process the result of a flush
 * @dev: the device
 * @mark: the value of @dev->cache.written before the flush was sent
 * @err: the flush's result
 *
 * A disk that fails a flush may drop the cached data and then report success for the
 * next flush. Such a failure therefore closes the device. This also ensures that the
 * error is not lost when the flush was the driver's own idle flush.
 *
 * Context: Any context.
 * Return: the result to report to the flush's submitter.
 */
int rnbd_clt_note_flush(struct rnbd_clt_device *dev, unsigned long mark, int err)
{
	if (err && !rnbd_clt_flush_unanswered(err)) {
		WRITE_ONCE(dev->cache.lost, true);
		queue_work(rnbd_clt_recovery_wq, &dev->close_work);
	}
	if (err)
		return err;
	if (READ_ONCE(dev->cache.lost))
		return -EIO;
	rnbd_clt_advance_flushed(&dev->cache, mark);
	return 0;
}

/**
 * rnbd_clt_idle_work() - flush the server's cache if the device has stopped writing
 * @work: the work item
 *
 * A disk without unflushed writes can resume after a server crash. With this flush, a
 * crash closes only the disks that were being written at the time.
 */
void rnbd_clt_idle_work(struct work_struct *work)
{
	struct rnbd_clt_device *dev =
		container_of(work, struct rnbd_clt_device, cache.idle_work.work);
	unsigned long mark = atomic_long_read(&dev->cache.written);
	unsigned int epoch;
	u32 id;

	scoped_guard(mutex, &dev->sess->lock) {
		/* If the device is closed, reopening it schedules this work again. */
		if (dev->state != RNBD_CLT_OPEN || dev->unmapping ||
		    !rnbd_clt_count_unflushed(dev))
			return;
		epoch = dev->sess->epoch;
		id = dev->id;
	}
	if (mark == dev->cache.idle_mark) {
		int err = rnbd_clt_send_flush(dev, id);

		/*
		 * Ignore the result after a reconnect: the ID may have referred to
		 * another disk.
		 */
		if (epoch == READ_ONCE(dev->sess->epoch))
			rnbd_clt_note_flush(dev, mark, err);
	}
	dev->cache.idle_mark = mark;
	if (rnbd_clt_count_unflushed(dev))
		rnbd_clt_flush_when_idle(dev);
}

/**
 * rnbd_clt_may_have_lost_writes() - check for lost writes before resuming after an
 *	outage
 * @dev: the device, which has no I/O in flight
 * @info: the server's current description of the disk
 * @same_attachment: the identity in @info shows the same server boot and the same disk
 *
 * Return: false if every acknowledged write was flushed, or if the server shows that
 * its cache has survived. Mainline's server cannot show that.
 */
bool rnbd_clt_may_have_lost_writes(const struct rnbd_clt_device *dev,
				   const struct rnbd_export_info *info, bool same_attachment)
{
	if (READ_ONCE(dev->cache.lost))
		return true;
	if (!rnbd_clt_count_unflushed(dev))
		return false;
	if (dev->evidence.extended && info->extended)
		return dev->cache.verifier != info->verifier;
	return !same_attachment;
}

/**
 * rnbd_clt_forget_writes() - reset the tracking after the administrator has accepted
 *	the disk
 * @dev: the device
 */
void rnbd_clt_forget_writes(struct rnbd_clt_device *dev)
{
	rnbd_clt_advance_flushed(&dev->cache, atomic_long_read(&dev->cache.written));
	WRITE_ONCE(dev->cache.lost, false);
}
