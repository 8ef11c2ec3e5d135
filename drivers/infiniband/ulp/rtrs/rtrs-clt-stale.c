// SPDX-License-Identifier: GPL-2.0-only
/*
 * A request is stale if the client no longer waits for it but the server may still run it.
 * Its chunk id is not reused, and a new request that overlaps it has to wait.
 *
 * An abandoned request is stale until its response arrives. If the server lacks fences, all
 * the requests of a failed link are stale too. Mainline's server shares each chunk among
 * the paths, so reusing the id could change the data of a write that has not reached the
 * disk. That server frees a path only after its requests have completed, and rejects the
 * path's UUID until then.
 */

#include "rtrs-clt.h"

#define RTRS_CLT_FIRST_QUERY	(HZ / 10)

/**
 * rtrs_clt_mark_stale() - keep a permit's id out of use until rtrs_clt_clear_stale()
 * @sess: the session
 * @permit: the request's permit
 */
void rtrs_clt_mark_stale(struct rtrs_clt_sess *sess, struct rtrs_permit *permit)
{
	guard(spinlock_irqsave)(&sess->stale_lock);
	refcount_inc(&permit->refs);
	if (permit->nr_stale++)
		return;
	__set_bit(permit->id, sess->stale_ids);
	WRITE_ONCE(sess->nr_stale, sess->nr_stale + 1);
}

/**
 * rtrs_clt_clear_stale() - undo one call of rtrs_clt_mark_stale()
 * @sess: the session
 * @permit: the request's permit
 */
void rtrs_clt_clear_stale(struct rtrs_clt_sess *sess, struct rtrs_permit *permit)
{
	scoped_guard(spinlock_irqsave, &sess->stale_lock) {
		if (--permit->nr_stale)
			break;
		__clear_bit(permit->id, sess->stale_ids);
		WRITE_ONCE(sess->nr_stale, sess->nr_stale - 1);
	}
	rtrs_clt_put_permit(sess, permit);
}

/**
 * rtrs_clt_must_wait() - check a new request against the stale ones
 * @sess: the session
 * @permit: the request's permit
 *
 * Return: true if a stale request has the same id or overlaps the request's extent.
 */
bool rtrs_clt_must_wait(struct rtrs_clt_sess *sess, const struct rtrs_permit *permit)
{
	unsigned int id;

	guard(spinlock_irqsave)(&sess->stale_lock);
	for_each_set_bit(id, sess->stale_ids, sess->attrs.queue_depth)
		if (id == permit->id ||
		    rtrs_extents_overlap(&sess->permits[id]->extent, &permit->extent))
			return true;
	return false;
}

/**
 * rtrs_clt_count_stale() - count the permits that stale requests keep out of use
 * @clt: the session
 * @object: an object number, as in &struct rtrs_extent
 * @of_object: receives the number of stale requests for @object
 *
 * A request is stale if the server may still run it, although it has been
 * abandoned or its path has failed.
 *
 * Context: Any.
 * Return: the number of stale requests in the session.
 */
unsigned int rtrs_clt_count_stale(struct rtrs_clt_sess *clt, u32 object, unsigned int *of_object)
{
	unsigned int id;

	*of_object = 0;
	if (likely(!READ_ONCE(clt->nr_stale)))
		return 0;

	guard(spinlock_irqsave)(&clt->stale_lock);
	for_each_set_bit(id, clt->stale_ids, clt->attrs.queue_depth)
		if (clt->permits[id]->extent.object == object)
			(*of_object)++;
	return clt->nr_stale;
}
EXPORT_SYMBOL(rtrs_clt_count_stale);

/**
 * rtrs_clt_add_stale_set() - mark a failed link's requests stale, if its server lacks fences
 * @cl: a quiesced link whose requests have not been moved yet
 */
void rtrs_clt_add_stale_set(struct rtrs_clt_link *cl)
{
	struct rtrs_clt_sess *sess = cl->path->sess;
	struct rtrs_clt_stale_set *set = cl->stale_set;
	struct rtrs_clt_path *path;

	if (!set || !atomic_read(&cl->path->inflight))
		return;
	cl->stale_set = NULL;
	set->uuid = cl->path->uuid;
	for (u32 id = 0; id < cl->nr_slots; id++) {
		if (cl->slots[id].permit) {
			__set_bit(id, set->ids);
			rtrs_clt_mark_stale(sess, cl->slots[id].permit);
		}
	}
	scoped_guard(spinlock_irqsave, &sess->stale_lock) {
		set->seq = ++sess->last_set_seq;
		list_add_tail(&set->entry, &sess->stale_sets);
	}

	/* A path that connects later queues this work itself. */
	guard(spinlock_irq)(&sess->lock);
	list_for_each_entry(path, &sess->paths, entry)
		if (path->state == RTRS_CLT_CONNECTED)
			queue_delayed_work(rtrs_clt_wq, &path->query_work, RTRS_CLT_FIRST_QUERY);
}

/**
 * rtrs_clt_free_stale_sets() - release the stale requests of a path that the server has freed
 * @sess: the session
 * @uuid: the path's UUID, or NULL for all paths
 * @up_to: the highest sequence number to release
 */
void rtrs_clt_free_stale_sets(struct rtrs_clt_sess *sess, const uuid_t *uuid, u64 up_to)
{
	struct rtrs_clt_stale_set *set, *next;
	LIST_HEAD(ended);
	unsigned int id;

	scoped_guard(spinlock_irqsave, &sess->stale_lock) {
		list_for_each_entry_safe(set, next, &sess->stale_sets, entry)
			if (set->seq <= up_to && (!uuid || uuid_equal(&set->uuid, uuid)))
				list_move(&set->entry, &ended);
	}
	list_for_each_entry_safe(set, next, &ended, entry) {
		for_each_set_bit(id, set->ids, sess->attrs.queue_depth)
			rtrs_clt_clear_stale(sess, sess->permits[id]);
		kfree(set);
	}
}

/**
 * rtrs_clt_next_stale_set() - iterate over a session's stale sets
 * @sess: the session
 * @seq: the previous set's sequence number, or 0; receives the next
 * @uuid: receives the UUID of the next set's path
 *
 * Return: false if there are no more.
 */
bool rtrs_clt_next_stale_set(struct rtrs_clt_sess *sess, u64 *seq, uuid_t *uuid)
{
	struct rtrs_clt_stale_set *set;

	guard(spinlock_irqsave)(&sess->stale_lock);
	list_for_each_entry(set, &sess->stale_sets, entry) {
		if (set->seq > *seq) {
			*seq = set->seq;
			*uuid = set->uuid;
			return true;
		}
	}
	return false;
}
