// SPDX-License-Identifier: GPL-2.0-only
/*
 * Asks a server that lacks fences whether it still has a failed path. The requests of that
 * path stay stale until the server has freed it.
 */

#include <linux/sched/mm.h>

#include "rtrs-clt.h"

#define RTRS_CLT_QUERY_TIMEOUT	(2 * HZ)
#define RTRS_CLT_QUERY_INTERVAL	HZ

static void rtrs_clt_query_failed(struct rtrs_link *link)
{
}

static bool rtrs_clt_query_has_alternative(struct rtrs_link *link)
{
	return true;
}

/*
 * Sends a connect request with the failed path's UUID from the addresses of @via. While the
 * server has that path, it rejects with -ECONNRESET. Afterwards it rejects with -EEXIST
 * because the addresses are in use, or with -ENXIO if the session is gone.
 */
static bool rtrs_clt_server_freed_path(struct rtrs_clt_path *via, const uuid_t *path_uuid)
{
	static const struct rtrs_link_ops ops = {
		.side = "client",
		.failed = rtrs_clt_query_failed,
		.has_alternative = rtrs_clt_query_has_alternative,
	};
	struct rtrs_connect hello = {
		.sess_uuid = via->sess->uuid,
		.path_uuid = *path_uuid,
		.nr_cons = 1,
	};
	struct rtrs_clt_link *cl = rtrs_clt_link_alloc(via, &ops, hello.nr_cons);
	int err;

	if (!cl)
		return false;
	cl->link.quiet = true;
	err = rtrs_clt_con_connect(cl, 0, &hello, jiffies + RTRS_CLT_QUERY_TIMEOUT);
	rtrs_link_fail(&cl->link, -ECANCELED);
	rtrs_link_quiesce(&cl->link);
	rtrs_clt_link_free(cl);
	return !err || err == -EEXIST || err == -ENXIO;
}

/**
 * rtrs_clt_query_work() - query the server about each stale set
 * @work: the work item of a connected path
 *
 * The query uses a connected path, because the failed one may never reconnect.
 */
void rtrs_clt_query_work(struct work_struct *work)
{
	struct rtrs_clt_path *path = container_of(work, struct rtrs_clt_path, query_work.work);
	unsigned int noio = memalloc_noio_save();
	uuid_t uuid;
	u64 seq = 0;

	while (READ_ONCE(path->state) == RTRS_CLT_CONNECTED &&
	       rtrs_clt_next_stale_set(path->sess, &seq, &uuid)) {
		if (rtrs_clt_server_freed_path(path, &uuid))
			rtrs_clt_free_stale_sets(path->sess, &uuid, seq);
		else
			queue_delayed_work(rtrs_clt_wq, &path->query_work, RTRS_CLT_QUERY_INTERVAL);
	}
	memalloc_noio_restore(noio);
}
