// SPDX-License-Identifier: GPL-2.0-only
/*
 * Stale requests: those of a closed path that the user is still running.
 *
 * A request that the client has sent again must not be overtaken by its first
 * copy. So the path that the client left is closed as soon as we know, from a
 * fence, a newer attempt, or a chunk id in use on two paths; a closed path
 * starts nothing; and a request that overlaps a stale one waits for it.
 */

#include "rtrs-srv-priv.h"

static bool rtrs_srv_conflicts(struct rtrs_srv_path *closed, const struct rtrs_srv_chunk *chunk)
{
	unsigned int id;

	for_each_set_bit(id, closed->running_ids, rtrs_srv_config.queue_depth) {
		/* Pairs with the barrier in rtrs_srv_begin_request(), for the extent. */
		smp_rmb();
		if (!closed->sess->ctx->ops.extent ||
		    rtrs_extents_overlap(&closed->chunks[id].extent, &chunk->extent))
			return true;
	}
	return false;
}

/* If it must, its connection's work runs again when a stale request ends. */
bool rtrs_srv_must_wait(struct rtrs_srv_chunk *chunk)
{
	struct rtrs_srv_sess *sess = to_srv_path(chunk->con->con.link)->sess;
	struct rtrs_srv_path *path;

	/* Either rtrs_srv_end_request() sees this, or we see that it has run. */
	smp_store_mb(chunk->con->holding, true);

	guard(rcu)();
	list_for_each_entry_rcu(path, &sess->paths, entry)
		if (READ_ONCE(path->state) == RTRS_SRV_CLOSING && rtrs_srv_conflicts(path, chunk))
			return true;
	return false;
}

/* On success, the caller owes rtrs_srv_end_request() and rtrs_srv_path_put(). */
bool rtrs_srv_begin_request(struct rtrs_srv_path *path, struct rtrs_srv_chunk *chunk)
{
	if (unlikely(!refcount_inc_not_zero(&path->running)))
		return false;

	/* A full barrier: whoever closes the path after our look at it sees the bit. */
	test_and_set_bit(chunk->id, path->running_ids);
	if (likely(rtrs_srv_path_open(path)))
		return true;
	rtrs_srv_end_request(path, chunk);
	rtrs_srv_path_put(path);
	return false;
}

static void rtrs_srv_wake_holders(struct rtrs_srv_path *path)
{
	for (unsigned int cid = 0; cid < path->link.nr_cons; cid++) {
		struct rtrs_srv_con *sc = to_srv_con(path->link.cons[cid]);

		if (READ_ONCE(sc->holding))
			queue_work(rtrs_srv_io_wq, &sc->deliver_work);
	}
}

void rtrs_srv_end_request(struct rtrs_srv_path *path, struct rtrs_srv_chunk *chunk)
{
	struct rtrs_srv_path *other;

	/* A full barrier, which pairs with the one in rtrs_srv_must_wait(). */
	test_and_clear_bit(chunk->id, path->running_ids);
	if (likely(rtrs_srv_path_open(path)))
		return;

	/* A path cancels its work a grace period after its link has failed. */
	guard(rcu)();
	list_for_each_entry_rcu(other, &path->sess->paths, entry)
		if (rtrs_srv_path_open(other) && !rtrs_link_error(&other->link))
			rtrs_srv_wake_holders(other);
}
