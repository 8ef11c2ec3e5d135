// SPDX-License-Identifier: GPL-2.0-only
/*
 * Shares a session's RTRS permits among its devices. A stuck disk never returns its
 * permits, so the number that a device may hold is limited to a multiple of the number
 * that are still free. Switches share a packet buffer among their ports with the same
 * "dynamic threshold" rule.
 */

#include "clt.h"

/* A device may hold at most this many permits for each free permit. */
#define RNBD_SHARE_FACTOR	7
/*
 * A waiting request retries every few milliseconds. If there has been no retry for this
 * long, no request is waiting any more.
 */
#define RNBD_STILL_WAITING	(HZ / 10)

static bool rnbd_clt_is_recent(unsigned long when)
{
	return when && time_in_range(jiffies, when, when + RNBD_STILL_WAITING);
}

/*
 * Returns true if another device holds no permit and is waiting for one. One permit is
 * then left free for it; otherwise a busy device could always take the permit first.
 */
static bool rnbd_clt_other_is_starved(const struct rnbd_clt_device *dev)
{
	const struct rnbd_clt_device *starved = READ_ONCE(dev->sess->starved);

	return starved && starved != dev &&
	       rnbd_clt_is_recent(READ_ONCE(dev->sess->starved_at));
}

static void rnbd_clt_note_shortage(struct rnbd_clt_device *dev, bool has_none)
{
	if (has_none && !rnbd_clt_other_is_starved(dev)) {
		WRITE_ONCE(dev->sess->starved_at, jiffies);
		WRITE_ONCE(dev->sess->starved, dev);
	}
	WRITE_ONCE(dev->short_at, jiffies);
	if (!READ_ONCE(dev->short_since))
		WRITE_ONCE(dev->short_since, jiffies ?: 1);
}

/**
 * rnbd_clt_get_permit() - get an RTRS permit for a block request, within the device's
 *	share
 * @dev: the device
 *
 * The counters are read without a lock, because the shares need not be exact.
 *
 * Context: Does not sleep.
 * Return: the permit, or NULL if the request must be retried later.
 */
struct rtrs_permit *rnbd_clt_get_permit(struct rnbd_clt_device *dev)
{
	struct rnbd_clt_session *sess = dev->sess;
	struct rtrs_permit *permit = NULL;
	unsigned int stale;
	int own, free;

	free = sess->queue_depth - atomic_read(&sess->inflight) -
	       rtrs_clt_count_stale(sess->rtrs, dev->object, &stale) -
	       atomic_read(&sess->admin_waiters) - rnbd_clt_other_is_starved(dev);
	own = atomic_read(&dev->inflight) + stale;
	if (likely(own < RNBD_SHARE_FACTOR * free))
		permit = rtrs_clt_get_permit(sess->rtrs, RTRS_IO_CON, RTRS_PERMIT_NOWAIT);
	if (unlikely(!permit)) {
		rnbd_clt_note_shortage(dev, !own);
		return NULL;
	}

	if (unlikely(READ_ONCE(dev->short_since))) {
		WRITE_ONCE(dev->short_since, 0);
		cmpxchg(&sess->starved, dev, NULL);
	}
	atomic_inc(&sess->inflight);
	atomic_inc(&dev->inflight);
	return permit;
}

/**
 * rnbd_clt_put_permit() - return a permit from rnbd_clt_get_permit()
 * @dev: the device
 * @permit: the permit
 */
void rnbd_clt_put_permit(struct rnbd_clt_device *dev, struct rtrs_permit *permit)
{
	atomic_dec(&dev->inflight);
	atomic_dec(&dev->sess->inflight);
	rtrs_clt_put_permit(dev->sess->rtrs, permit);
}

/**
 * rnbd_clt_held_reason() - report why requests are waiting
 * @dev: the device
 *
 * Return: the value of the held_reason attribute.
 */
const char *rnbd_clt_held_reason(const struct rnbd_clt_device *dev)
{
	if (READ_ONCE(dev->state) == RNBD_CLT_HOLDING)
		return "reopen";
	if (rnbd_clt_is_recent(READ_ONCE(dev->overlapped_at)))
		return "stale-write";
	return rnbd_clt_is_recent(READ_ONCE(dev->short_at)) ? "queue-full" : "none";
}
