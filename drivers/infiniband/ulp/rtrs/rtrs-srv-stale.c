// SPDX-License-Identifier: GPL-2.0-only
/*
 * On the server, a request is stale if its path has closed while the user is running it.
 *
 * A stale request must not complete after the copy that the client has resent. Three rules
 * ensure that. The server closes a path as soon as it learns that the client has given it
 * up: from a fence, a newer attempt, or a chunk id in use on two paths. A closed path
 * starts no requests. And a request that overlaps a stale one waits for it.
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

/**
 * rtrs_srv_must_wait() - check a new request against the stale ones
 * @chunk: the request's chunk
 *
 * Return: true if it overlaps one. The connection's deliver_work then runs again when a
 * stale request completes.
 */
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

/**
 * rtrs_srv_begin_request() - record that a request is about to run
 * @path: the path
 * @chunk: the request's chunk
 *
 * Return: false if the path has closed. Otherwise the caller must later call
 * rtrs_srv_end_request() and rtrs_srv_path_put().
 */
bool rtrs_srv_begin_request(struct rtrs_srv_path *path, struct rtrs_srv_chunk *chunk)
{
	if (unlikely(!refcount_inc_not_zero(&path->running)))
		return false;

	/* This is a full barrier: if we see the path open below, whoever closes it sees the bit. */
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

/**
 * rtrs_srv_end_request() - record that a request has finished
 * @path: the path
 * @chunk: the request's chunk
 *
 * If the request was stale, this retries the requests that were held on other paths.
 */
void rtrs_srv_end_request(struct rtrs_srv_path *path, struct rtrs_srv_chunk *chunk)
{
	struct rtrs_srv_path *other;

	/* A full barrier, which pairs with the one in rtrs_srv_must_wait(). */
	test_and_clear_bit(chunk->id, path->running_ids);
	if (likely(rtrs_srv_path_open(path)))
		return;

	/* A path cancels deliver_work only a grace period after its link fails, so this is safe. */
	guard(rcu)();
	list_for_each_entry_rcu(other, &path->sess->paths, entry)
		if (rtrs_srv_path_open(other) && !rtrs_link_error(&other->link))
			rtrs_srv_wake_holders(other);
}
