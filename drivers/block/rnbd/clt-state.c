// SPDX-License-Identifier: GPL-2.0-only
/*
 * A device's state, and the ways back to being open.
 *
 *	INIT -> OPEN --link lost--> HOLDING --hold time over--> LOST
 *		  \--server closed it--> CLOSED
 *
 * A successful OPEN leads back from each. It is retried for HOLDING and LOST.
 */

#include "clt.h"

#include <linux/cleanup.h>
#include <linux/sched/mm.h>
#include <trace/events/rnbd_clt.h>

#define RNBD_REOPEN_MIN_DELAY	(HZ / 4)
#define RNBD_REOPEN_MAX_DELAY	(4 * HZ)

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

	if (state == RNBD_CLT_HOLDING)
		blk_mq_quiesce_queue_nowait(dev->disk->queue);
	/* Pairs with rnbd_clt_queue_rq(). */
	smp_store_release(&dev->state, state);
	if (old == RNBD_CLT_HOLDING)
		blk_mq_unquiesce_queue(dev->disk->queue);

	if (state == RNBD_CLT_OPEN || old == RNBD_CLT_OPEN)
		rnbd_clt_notify(dev);
}

static void rnbd_clt_set_deadline(struct rnbd_clt_device *dev,
				  unsigned long delay)
{
	dev->deadline = jiffies + delay;
	mod_delayed_work(rnbd_clt_recovery_wq, &dev->deadline_work, delay);
}

/* Ends the hold time, or the time that unmapping leaves for I/O. */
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
		/* A path reset would harm the session's other devices. */
		if (list_is_singular(&sess->devices))
			rnbd_clt_expire_io(dev);
	} else if (dev->state == RNBD_CLT_HOLDING) {
		rnbd_clt_log(err, dev, "the hold time is over, failing I/O\n");
		rnbd_clt_set_state(dev, RNBD_CLT_LOST);
	}
}

static void rnbd_clt_revoke_work(struct work_struct *work)
{
	struct rnbd_clt_device *dev =
		container_of(work, struct rnbd_clt_device, revoke_work);

	guard(mutex)(&dev->sess->lock);
	if (dev->state != RNBD_CLT_OPEN || READ_ONCE(dev->revoked) != dev->generation)
		return;
	rnbd_clt_log(err, dev, "closed by the server\n");
	rnbd_clt_set_state(dev, RNBD_CLT_CLOSED);
}

void rnbd_clt_state_init(struct rnbd_clt_device *dev)
{
	INIT_DELAYED_WORK(&dev->deadline_work, rnbd_clt_deadline_work);
	INIT_WORK(&dev->revoke_work, rnbd_clt_revoke_work);
}

/* Nothing restarts the work: the device is unmapping and has no I/O left. */
void rnbd_clt_state_exit(struct rnbd_clt_device *dev)
{
	cancel_delayed_work_sync(&dev->deadline_work);
	cancel_work_sync(&dev->revoke_work);
}

static void rnbd_clt_adopt(struct rnbd_clt_device *dev,
			   const struct rnbd_export_info *info)
{
	unsigned int noio;

	WRITE_ONCE(dev->id, info->id);
	/* Pairs with rnbd_clt_queue_rq(). */
	smp_store_release(&dev->generation, dev->generation + 1);

	if (memcmp(&dev->limits, &info->limits, sizeof(dev->limits))) {
		dev->limits = info->limits;
		queue_work(rnbd_clt_disk_wq, &dev->limits_work);
	}
	noio = memalloc_noio_save();
	set_capacity_and_notify(dev->disk, info->sectors);
	memalloc_noio_restore(noio);
}

/* Acts on the reply to an OPEN that was sent in @epoch. */
int rnbd_clt_go_open(struct rnbd_clt_device *dev,
		     const struct rnbd_export_info *info, unsigned int epoch)
{
	guard(mutex)(&dev->sess->lock);
	if (dev->unmapping)
		return -ENODEV;
	if (epoch != dev->sess->epoch)
		return -ECONNABORTED;

	/* It must be another device, and our users' I/O would not fit it. */
	if (info->limits.logical_block_size != dev->limits.logical_block_size) {
		rnbd_clt_log(err, dev, "the block size changed from %u to %u\n",
			     dev->limits.logical_block_size,
			     info->limits.logical_block_size);
		rnbd_clt_set_state(dev, RNBD_CLT_CLOSED);
		return -EMEDIUMTYPE;
	}
	rnbd_clt_adopt(dev, info);
	rnbd_clt_set_state(dev, RNBD_CLT_OPEN);
	return 0;
}

/* From here on, userspace hears of each change. */
void rnbd_clt_announce(struct rnbd_clt_device *dev)
{
	guard(mutex)(&dev->sess->lock);
	dev->announced = true;
	rnbd_clt_notify(dev);
}

/* An open device stays so for a while, for its last writes. */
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

/* @sectors, if given, is the capacity to use instead of the server's. */
static int rnbd_clt_reopen(struct rnbd_clt_device *dev, const sector_t *sectors)
{
	struct rnbd_export_info info;
	unsigned int epoch;
	int err;

	err = rnbd_clt_send_open(dev, &info, &epoch);
	if (err)
		return err;

	if (sectors && *sectors > info.sectors) {
		rnbd_clt_log(err, dev, "resize: %llu sectors is more than the server's %llu\n",
			     *sectors, info.sectors);
		return -EINVAL;
	}
	if (sectors)
		info.sectors = *sectors;

	err = rnbd_clt_go_open(dev, &info, epoch);
	if (err == -EMEDIUMTYPE)
		rnbd_clt_send_close(dev, info.id, false);
	return err;
}

static int rnbd_clt_reopen_for_user(struct rnbd_clt_device *dev,
				    const sector_t *sectors)
{
	int err;

	if (mutex_lock_killable(&dev->sess->admin_lock))
		return -EINTR;
	err = rnbd_clt_reopen(dev, sectors);
	mutex_unlock(&dev->sess->admin_lock);
	if (!err)
		flush_work(&dev->limits_work);
	return err;
}

int rnbd_clt_remap(struct rnbd_clt_device *dev)
{
	int err;

	if (READ_ONCE(dev->unmapping))
		return -ENODEV;
	if (READ_ONCE(dev->state) == RNBD_CLT_OPEN)
		return -EALREADY;
	err = rnbd_clt_reopen_for_user(dev, NULL);
	if (err)
		rnbd_clt_log(err, dev, "cannot remap: %pe\n", ERR_PTR(err));
	return err;
}

int rnbd_clt_resize(struct rnbd_clt_device *dev, sector_t sectors)
{
	if (READ_ONCE(dev->unmapping) || READ_ONCE(dev->state) != RNBD_CLT_OPEN)
		return -ENOENT;
	return rnbd_clt_reopen_for_user(dev, &sectors);
}

static bool rnbd_clt_awaits_reopen(const struct rnbd_clt_device *dev)
{
	enum rnbd_clt_state state = READ_ONCE(dev->state);

	return state == RNBD_CLT_HOLDING || state == RNBD_CLT_LOST;
}

/* Returns true if it should be tried again while this link lasts. */
static bool rnbd_clt_try_reopen(struct rnbd_clt_device *dev)
{
	int err = rnbd_clt_reopen(dev, NULL);

	if (!err)
		rnbd_clt_log(info, dev, "open again\n");
	else if (err != dev->reopen_err)
		rnbd_clt_log(err, dev, "cannot open again: %pe\n", ERR_PTR(err));
	dev->reopen_err = err;
	return err && rnbd_clt_awaits_reopen(dev);
}

void rnbd_clt_reopen_work(struct work_struct *work)
{
	struct rnbd_clt_session *sess =
		container_of(work, struct rnbd_clt_session, reopen_work.work);
	struct rnbd_clt_device *dev;
	struct rtrs_attrs attrs;
	bool again = false;

	guard(mutex)(&sess->admin_lock);
	list_for_each_entry(dev, &sess->devices, session_node) {
		/* With no path, the next link event brings us back. */
		if (rnbd_clt_awaits_reopen(dev) && !rtrs_clt_query(sess->rtrs, &attrs))
			again |= rnbd_clt_try_reopen(dev);
	}
	if (!again) {
		sess->reopen_delay = 0;
		return;
	}
	sess->reopen_delay = clamp(2 * sess->reopen_delay, RNBD_REOPEN_MIN_DELAY,
				   RNBD_REOPEN_MAX_DELAY);
	queue_delayed_work(rnbd_clt_recovery_wq, &sess->reopen_work,
			   sess->reopen_delay);
}

static void rnbd_clt_lose(struct rnbd_clt_device *dev)
{
	unsigned int hold_time = READ_ONCE(dev->hold_time);

	if (dev->state == RNBD_CLT_INIT || dev->state == RNBD_CLT_HOLDING)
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

void rnbd_clt_link_event(void *priv, enum rtrs_clt_link_ev event)
{
	struct rnbd_clt_session *sess = priv;
	struct rnbd_clt_device *dev;

	guard(mutex)(&sess->lock);
	if (event == RTRS_CLT_LINK_EV_DISCONNECTED)
		WRITE_ONCE(sess->epoch, sess->epoch + 1);
	if (list_empty(&sess->devices))
		return;

	if (event == RTRS_CLT_LINK_EV_RECONNECTED) {
		mod_delayed_work(rnbd_clt_recovery_wq, &sess->reopen_work, 0);
		return;
	}
	list_for_each_entry(dev, &sess->devices, session_node)
		rnbd_clt_lose(dev);
	/* On the next link, an old id could mean another device. */
	blk_mq_wait_quiesce_done(&sess->tag_set);
}
