// SPDX-License-Identifier: GPL-2.0-only
/*
 * The state machine of a device.
 *
 *	INIT -> OPEN --last path lost--> HOLDING --hold time expired--> LOST
 *
 * With a hold time of 0, OPEN goes directly to LOST. OPEN, HOLDING and LOST go to
 * CLOSED if the device is fenced, the disk has changed, or writes may have been lost.
 *
 * A successful reopen leads back to OPEN from any state. The client retries the reopen
 * automatically in HOLDING and LOST.
 */

#include "clt.h"

#include <linux/cleanup.h>
#include <linux/sched/mm.h>
#include <trace/events/rnbd_clt.h>

/* For each refusal: the value of closed_reason, the log message, and the errno. */
static const struct {
	const char *word;
	const char *text;
	int err;
} rnbd_clt_refusals[] = {
	[RNBD_FENCED] = { "fenced",
			  "the server has revoked access, has admitted another writer, or has no record of this mapping",
			  -EPERM },
	[RNBD_OTHER_BLOCK_SIZE] = { "block-size", "the disk's block size has changed",
				    -EMEDIUMTYPE },
	[RNBD_SHRUNK] = { "shrunk", "the server's disk has shrunk", -EMEDIUMTYPE },
	[RNBD_OTHER_DISK] = { "other-disk", "the disk or its data has been replaced",
			      -EMEDIUMTYPE },
	[RNBD_UNPROVEN_DISK] = { "unproven-disk", "cannot verify that the disk is unchanged",
				 -EMEDIUMTYPE },
	[RNBD_OTHER_EXPORT] = { "other-export", "the export's UUID has changed",
				-EMEDIUMTYPE },
	[RNBD_LOST_WRITES] = { "lost-writes",
			       "the server may have lost acknowledged writes, so check the data",
			       -EIO },
};

/**
 * rnbd_clt_closed_reason() - report why a device is closed
 * @dev: the device
 *
 * Return: the value of the closed_reason attribute.
 */
const char *rnbd_clt_closed_reason(const struct rnbd_clt_device *dev)
{
	enum rnbd_clt_refusal refusal = READ_ONCE(dev->refusal);

	if (refusal)
		return rnbd_clt_refusals[refusal].word;
	return rnbd_clt_awaits_reopen(dev) ? "outage" : "none";
}

/**
 * rnbd_clt_state_name() - report a device's state, with the names that mainline uses
 * @dev: the device
 *
 * Return: the value of the state attribute.
 */
const char *rnbd_clt_state_name(const struct rnbd_clt_device *dev)
{
	if (READ_ONCE(dev->unmapping))
		return "unmapped";
	switch (READ_ONCE(dev->state)) {
	case RNBD_CLT_INIT:
		return "init";
	case RNBD_CLT_OPEN:
		return "open";
	default:
		return "closed";
	}
}

static void rnbd_clt_notify(struct rnbd_clt_device *dev)
{
	unsigned int noio;

	if (!dev->announced || dev->unmapping)
		return;
	noio = memalloc_noio_save();
	kobject_uevent(&disk_to_dev(dev->disk)->kobj,
		       dev->state == RNBD_CLT_OPEN ? KOBJ_ONLINE : KOBJ_OFFLINE);
	memalloc_noio_restore(noio);
}

static void rnbd_clt_set_state(struct rnbd_clt_device *dev,
			       enum rnbd_clt_state state)
{
	enum rnbd_clt_state old = dev->state;

	lockdep_assert_held(&dev->sess->lock);
	if (state == old)
		return;
	trace_rnbd_clt_state(dev->index, old, state);

	/* Pairs with rnbd_clt_queue_rq(), which must see the new ID if it sees OPEN. */
	smp_store_release(&dev->state, state);
	if (old == RNBD_CLT_HOLDING)
		rnbd_clt_release_held(dev);

	if (state == RNBD_CLT_OPEN || old == RNBD_CLT_OPEN)
		rnbd_clt_notify(dev);
}

static void rnbd_clt_set_deadline(struct rnbd_clt_device *dev,
				  unsigned long delay)
{
	dev->deadline = jiffies + delay;
	mod_delayed_work(rnbd_clt_recovery_wq, &dev->deadline_work, delay);
}

/* Runs when the hold time expires, or when an unmap's grace period for I/O is over. */
static void rnbd_clt_deadline_work(struct work_struct *work)
{
	struct rnbd_clt_device *dev =
		container_of(work, struct rnbd_clt_device, deadline_work.work);
	struct rnbd_clt_session *sess = dev->sess;

	guard(mutex)(&sess->lock);
	if (time_before(jiffies, dev->deadline))
		return;

	if (dev->unmapping) {
		rnbd_clt_set_state(dev, RNBD_CLT_CLOSED);
		rnbd_clt_abandon_io(dev);
		/* A request on a stalled path survives this. The next run resets that path. */
		if (atomic_read(&dev->inflight))
			rnbd_clt_set_deadline(dev, HZ);
	} else if (dev->state == RNBD_CLT_HOLDING) {
		rnbd_clt_log(err, dev, "the hold time has expired, failing I/O\n");
		rnbd_clt_set_state(dev, RNBD_CLT_LOST);
	}
}

static void __rnbd_clt_refuse(struct rnbd_clt_device *dev, enum rnbd_clt_refusal refusal)
{
	rnbd_clt_log(err, dev, "stays closed: %s; %s\n", rnbd_clt_refusals[refusal].text,
		     refusal == RNBD_OTHER_BLOCK_SIZE ? "unmap it and map it again" :
							"write remap_device to open it anyway");
	WRITE_ONCE(dev->refusal, refusal);
	rnbd_clt_set_state(dev, RNBD_CLT_CLOSED);
}

/**
 * rnbd_clt_refuse() - close a device because of what the server has replied
 * @dev: the device
 * @refusal: the reason
 * @epoch: the session's epoch when the server was asked
 *
 * Return: the errno for @refusal, or -ECONNABORTED if the reply is from an earlier
 * epoch and was ignored. A fence is never ignored.
 */
int rnbd_clt_refuse(struct rnbd_clt_device *dev, enum rnbd_clt_refusal refusal,
		    unsigned int epoch)
{
	guard(mutex)(&dev->sess->lock);
	if (refusal != RNBD_FENCED && epoch != dev->sess->epoch)
		return -ECONNABORTED;
	__rnbd_clt_refuse(dev, refusal);
	return rnbd_clt_refusals[refusal].err;
}

/* Closes an open device if its I/O has shown that it is fenced or has lost writes. */
static void rnbd_clt_check_open(struct rnbd_clt_device *dev)
{
	if (dev->state != RNBD_CLT_OPEN)
		return;
	if (READ_ONCE(dev->revoked) == dev->generation)
		__rnbd_clt_refuse(dev, RNBD_FENCED);
	else if (READ_ONCE(dev->cache.lost))
		__rnbd_clt_refuse(dev, RNBD_LOST_WRITES);
}

static void rnbd_clt_close_work(struct work_struct *work)
{
	struct rnbd_clt_device *dev =
		container_of(work, struct rnbd_clt_device, close_work);

	guard(mutex)(&dev->sess->lock);
	rnbd_clt_check_open(dev);
}

/**
 * rnbd_clt_note_revoked() - close a device whose ID the server no longer knows
 * @dev: the device
 * @generation: the device's generation when the failed request was sent. Nothing
 *	happens if the device has been reopened since.
 *
 * Context: Any context.
 */
void rnbd_clt_note_revoked(struct rnbd_clt_device *dev, unsigned int generation)
{
	if (generation != READ_ONCE(dev->generation))
		return;
	WRITE_ONCE(dev->revoked, generation);
	queue_work(rnbd_clt_recovery_wq, &dev->close_work);
}

/*
 * Clears the limits of the operations that the server has rejected. The block layer
 * then writes zeroes itself, and file systems stop sending discards.
 */
static void rnbd_clt_unsupported_work(struct work_struct *work)
{
	struct rnbd_clt_device *dev = container_of(work, struct rnbd_clt_device, unsupported_work);

	guard(mutex)(&dev->sess->lock);
	if (dev->unmapping)
		return;
	if (test_bit((__force int)REQ_OP_WRITE_ZEROES, &dev->unsupported))
		dev->limits.max_write_zeroes_sectors = 0;
	if (test_bit((__force int)REQ_OP_DISCARD, &dev->unsupported))
		dev->limits.max_discard_sectors = 0;
	queue_work(rnbd_clt_disk_wq, &dev->limits_work);
}

/**
 * rnbd_clt_state_init() - initialize the locks and work items of a new device's state
 *	machine
 * @dev: the device
 */
void rnbd_clt_state_init(struct rnbd_clt_device *dev)
{
	INIT_DELAYED_WORK(&dev->deadline_work, rnbd_clt_deadline_work);
	INIT_DELAYED_WORK(&dev->cache.idle_work, rnbd_clt_idle_work);
	INIT_WORK(&dev->close_work, rnbd_clt_close_work);
	INIT_WORK(&dev->unsupported_work, rnbd_clt_unsupported_work);
	INIT_WORK(&dev->refresh_work, rnbd_clt_refresh_work);
	INIT_DELAYED_WORK(&dev->reopen_work, rnbd_clt_reopen_work);
	mutex_init(&dev->reopen_lock);
	spin_lock_init(&dev->evidence.lock);
	spin_lock_init(&dev->held_lock);
	INIT_LIST_HEAD(&dev->held);
}

/**
 * rnbd_clt_state_exit() - cancel the work items of the state machine
 * @dev: the device
 *
 * The device is being unmapped and has no I/O left, so nothing can queue them again.
 */
void rnbd_clt_state_exit(struct rnbd_clt_device *dev)
{
	cancel_delayed_work_sync(&dev->cache.idle_work);
	cancel_delayed_work_sync(&dev->deadline_work);
	cancel_work_sync(&dev->close_work);
	cancel_work_sync(&dev->unsupported_work);
}

static void rnbd_clt_set_capacity(struct rnbd_clt_device *dev, sector_t sectors)
{
	unsigned int noio = memalloc_noio_save();

	set_capacity_and_notify(dev->disk, sectors);
	memalloc_noio_restore(noio);
}

/**
 * rnbd_clt_apply_describe() - apply a new size or cache mode that DESCRIBE has reported
 * @dev: the device
 * @info: the decoded reply
 *
 * The disk grows with the server's disk, but never shrinks automatically.
 *
 * Context: The caller holds the device's reopen_lock.
 */
void rnbd_clt_apply_describe(struct rnbd_clt_device *dev, const struct rnbd_export_info *info)
{
	sector_t sectors = info->sectors;

	guard(mutex)(&dev->sess->lock);
	/* If there was an outage meanwhile, the reply may describe another disk. */
	if (dev->state != RNBD_CLT_OPEN || dev->unmapping)
		return;
	if (sectors > dev->server_sectors && sectors > get_capacity(dev->disk))
		rnbd_clt_set_capacity(dev, sectors);
	dev->server_sectors = sectors;
	if (info->extended)
		WRITE_ONCE(dev->cache.write_back, info->write_cache);
}

static void rnbd_clt_apply_open(struct rnbd_clt_device *dev,
				const struct rnbd_export_info *info)
{
	WRITE_ONCE(dev->id, info->id);
	/* Pairs with rnbd_clt_queue_rq(), which must see the new ID with the new generation. */
	smp_store_release(&dev->generation, dev->generation + 1);
	dev->evidence.identity = info->identity;
	dev->evidence.extended = info->extended;
	dev->evidence.disk_id = info->disk_id;
	scoped_guard(spinlock_irqsave, &dev->evidence.lock) {
		uuid_copy(&dev->evidence.uuid, &info->uuid);
		/*
		 * Another writer may have changed the sampled sectors. Drop the samples
		 * now, because the server reports that only once.
		 */
		if (info->shared)
			memset(dev->evidence.samples, 0, sizeof(dev->evidence.samples));
	}
	WRITE_ONCE(dev->refusal, RNBD_NOT_REFUSED);
	WRITE_ONCE(dev->unsupported, 0);

	dev->cache.verifier = info->verifier;
	WRITE_ONCE(dev->cache.write_back, info->write_cache);
	if (rnbd_clt_count_unflushed(dev))
		rnbd_clt_flush_when_idle(dev);

	if (memcmp(&dev->limits, &info->limits, sizeof(dev->limits))) {
		dev->limits = info->limits;
		queue_work(rnbd_clt_disk_wq, &dev->limits_work);
	}
	dev->server_sectors = info->sectors;
	rnbd_clt_set_capacity(dev, info->sectors);
}

/**
 * rnbd_clt_mark_open() - apply the reply to an OPEN, and let I/O flow
 * @dev: the device
 * @info: the result of rnbd_clt_send_open()
 * @epoch: the session's epoch when the OPEN was sent
 *
 * Return: 0, -ENODEV if the device is being unmapped, or -ECONNABORTED if the session
 * has lost its connection since the OPEN.
 */
int rnbd_clt_mark_open(struct rnbd_clt_device *dev,
		       const struct rnbd_export_info *info, unsigned int epoch)
{
	guard(mutex)(&dev->sess->lock);
	if (dev->unmapping)
		return -ENODEV;
	if (epoch != dev->sess->epoch)
		return -ECONNABORTED;

	rnbd_clt_apply_open(dev, info);
	rnbd_clt_set_state(dev, RNBD_CLT_OPEN);
	return 0;
}

/**
 * rnbd_clt_announce() - send the first online or offline uevent, and enable the later
 *	ones
 * @dev: the device, whose sysfs files now exist
 */
void rnbd_clt_announce(struct rnbd_clt_device *dev)
{
	guard(mutex)(&dev->sess->lock);
	dev->announced = true;
	rnbd_clt_notify(dev);
}

/**
 * rnbd_clt_begin_unmap() - mark a device as being unmapped
 * @dev: the device
 *
 * An open device stays open for %RNBD_UNMAP_GRACE, so that its dirty data can be
 * written.
 *
 * Return: 0, or -EALREADY if an unmap has already started.
 */
int rnbd_clt_begin_unmap(struct rnbd_clt_device *dev)
{
	guard(mutex)(&dev->sess->lock);
	if (dev->unmapping)
		return -EALREADY;
	WRITE_ONCE(dev->unmapping, true);
	if (dev->state != RNBD_CLT_OPEN)
		rnbd_clt_set_state(dev, RNBD_CLT_CLOSED);
	if (dev->disk)
		rnbd_clt_set_deadline(dev, RNBD_UNMAP_GRACE);
	return 0;
}

/* Moves a device to its next state after the session has lost its last path. */
static void rnbd_clt_link_lost(struct rnbd_clt_device *dev)
{
	unsigned int hold_time = READ_ONCE(dev->hold_time);

	rnbd_clt_check_open(dev);
	if (dev->state == RNBD_CLT_INIT || dev->state == RNBD_CLT_HOLDING ||
	    dev->refusal == RNBD_FENCED)
		return;

	if (dev->unmapping) {
		rnbd_clt_set_state(dev, RNBD_CLT_CLOSED);
	} else if (dev->state != RNBD_CLT_OPEN) {
		rnbd_clt_set_state(dev, RNBD_CLT_LOST);
	} else if (hold_time) {
		rnbd_clt_log(warn, dev, "no path left, holding I/O for %u s\n",
			     hold_time);
		rnbd_clt_set_state(dev, RNBD_CLT_HOLDING);
		rnbd_clt_set_deadline(dev, hold_time * HZ);
	} else {
		rnbd_clt_log(err, dev, "no path left, failing I/O\n");
		rnbd_clt_set_state(dev, RNBD_CLT_LOST);
	}
}

/**
 * rnbd_clt_link_event() - RTRS callback for the loss of the last path, and for a
 *	reconnect
 * @priv: the session
 * @event: which of the two has happened
 */
void rnbd_clt_link_event(void *priv, enum rtrs_clt_link_ev event)
{
	struct rnbd_clt_session *sess = priv;
	struct rnbd_clt_device *dev;

	guard(mutex)(&sess->lock);
	if (event == RTRS_CLT_LINK_EV_RECONNECTED) {
		list_for_each_entry(dev, &sess->devices, session_node)
			if (rnbd_clt_awaits_reopen(dev))
				mod_delayed_work(rnbd_clt_recovery_wq, &dev->reopen_work, 0);
		return;
	}

	list_for_each_entry(dev, &sess->devices, session_node)
		rnbd_clt_link_lost(dev);
	/* Pairs with rnbd_clt_set_size(). */
	smp_store_release(&sess->epoch, sess->epoch + 1);
	/*
	 * Wait for queue_rq calls, which run under RCU, that still use an old device
	 * ID. After a reconnect that ID could refer to another device.
	 */
	if (!list_empty(&sess->devices))
		synchronize_rcu();
}
