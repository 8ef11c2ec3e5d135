// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sharing a session's permits among its devices. A stuck disk keeps the ones that
 * it has, so no device may take the last ones while it has many: this is the dynamic
 * threshold with which switches share a buffer among their ports.
 */

#include "clt.h"

/* A device may hold this many permits for each that is free. */
#define RNBD_SHARE_FACTOR	7
/* A waiting request asks again every few milliseconds. After this, it has gone. */
#define RNBD_STILL_WAITING	(HZ / 10)

static bool rnbd_clt_is_recent(unsigned long when)
{
	return when && time_in_range(jiffies, when, when + RNBD_STILL_WAITING);
}

/* A device that has none could otherwise miss every permit that a busy one returns. */
static bool rnbd_clt_another_starves(const struct rnbd_clt_device *dev)
{
	const struct rnbd_clt_device *starved = READ_ONCE(dev->sess->starved);

	return starved && starved != dev &&
	       rnbd_clt_is_recent(READ_ONCE(dev->sess->starved_at));
}

static void rnbd_clt_note_shortage(struct rnbd_clt_device *dev, bool has_none)
{
	if (has_none && !rnbd_clt_another_starves(dev)) {
		WRITE_ONCE(dev->sess->starved_at, jiffies);
		WRITE_ONCE(dev->sess->starved, dev);
	}
	WRITE_ONCE(dev->short_at, jiffies);
	if (!READ_ONCE(dev->short_since))
		WRITE_ONCE(dev->short_since, jiffies ?: 1);
}

/* The counts are read without a lock, which is exact enough for sharing. */
struct rtrs_permit *rnbd_clt_get_permit(struct rnbd_clt_device *dev)
{
	struct rnbd_clt_session *sess = dev->sess;
	struct rtrs_permit *permit = NULL;
	unsigned int stale;
	int own, free;

	free = sess->queue_depth - atomic_read(&sess->inflight) -
	       rtrs_clt_count_stale(sess->rtrs, dev->object, &stale) -
	       atomic_read(&sess->admin_waiters) - rnbd_clt_another_starves(dev);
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

void rnbd_clt_put_permit(struct rnbd_clt_device *dev, struct rtrs_permit *permit)
{
	atomic_dec(&dev->inflight);
	atomic_dec(&dev->sess->inflight);
	rtrs_clt_put_permit(dev->sess->rtrs, permit);
}

/* Those that have a tag, and no permit. blk-mq's own counts leave them out. */
unsigned int rnbd_clt_count_held(const struct rnbd_clt_device *dev)
{
	int tags = sbitmap_weight(&dev->tag_set.shared_tags->bitmap_tags.sb);

	return max(tags - atomic_read(&dev->inflight), 0);
}

const char *rnbd_clt_held_reason(const struct rnbd_clt_device *dev)
{
	if (READ_ONCE(dev->state) == RNBD_CLT_HOLDING)
		return "reopen";
	if (rnbd_clt_is_recent(READ_ONCE(dev->overlapped_at)))
		return "stale-write";
	return rnbd_clt_is_recent(READ_ONCE(dev->short_at)) ? "queue-full" : "none";
}
