// SPDX-License-Identifier: GPL-2.0-only
/*
 * Liveness probes for each connection of a busy link. Heartbeats use only connection 0, but
 * the other connections may take different routes through the network.
 */

#include "rtrs-clt.h"

/* A connection is suspect if a probe takes this much longer than four round trips. */
#define RTRS_CLT_PROBE_SLACK_MS	100

static void rtrs_clt_probe_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rtrs_clt_con *cc = container_of(wc->wr_cqe, struct rtrs_clt_con, probe_cqe);

	if (rtrs_con_wc_ok(cq->cq_context, wc, "probe"))
		/* Pairs with the acquire in rtrs_clt_probe_con(). */
		smp_store_release(&cc->probing, false);
}

static void rtrs_clt_post_probe(struct rtrs_con *con, struct rtrs_send *send)
{
	struct ib_rdma_wr write = {
		.wr.wr_cqe = &container_of(send, struct rtrs_clt_con, probe)->probe_cqe,
		.wr.opcode = IB_WR_RDMA_WRITE,
		.wr.send_flags = IB_SEND_SIGNALED,
	};

	rtrs_con_post(con, &write.wr);
}

static void rtrs_clt_probe_con(struct rtrs_clt_con *cc, unsigned int tick_ms, bool busy)
{
	bool probing;

	if (READ_ONCE(cc->probing) && cc->con.polled)
		rtrs_clt_poll(cc);

	/* Pairs with the release in rtrs_clt_probe_done(). */
	probing = smp_load_acquire(&cc->probing);
	/* The probe may be queued behind many requests, so any completion counts as progress. */
	if (probing && !READ_ONCE(cc->con.progress)) {
		cc->silent_ms += tick_ms;
		return;
	}
	cc->silent_ms = 0;
	WRITE_ONCE(cc->probed_at, jiffies);
	WRITE_ONCE(cc->con.progress, false);
	if (probing || !busy)
		return;

	WRITE_ONCE(cc->probing, true);
	cc->probe = (struct rtrs_send) { .nr_wrs = 1, .post = rtrs_clt_post_probe };
	cc->probe_cqe.done = rtrs_clt_probe_done;
	rtrs_con_send(&cc->con, &cc->probe);
}

/**
 * rtrs_clt_probe_cons() - probe each connection, if the link has requests in flight
 * @link: the link
 * @tick_ms: time since the last call
 *
 * Return: the longest time for which a connection has been silent, in milliseconds.
 */
unsigned int rtrs_clt_probe_cons(struct rtrs_link *link, unsigned int tick_ms)
{
	struct rtrs_clt_link *cl = to_clt_link(link);
	bool busy = atomic_read(&cl->path->inflight);
	unsigned int worst = 0;

	for (unsigned int cid = 0; cid < link->nr_cons; cid++) {
		rcu_read_lock();
		if (!rtrs_link_error(link))
			rtrs_clt_probe_con(&cl->cons[cid], tick_ms, busy);
		rcu_read_unlock();
		worst = max(worst, cl->cons[cid].silent_ms);
	}
	return worst;
}

/**
 * rtrs_clt_con_is_suspect() - check whether a connection's probe is overdue
 * @cc: the connection
 *
 * This detects a failure sooner than the link's timeouts, but less reliably.
 *
 * Return: true if the probe is late and nothing else has completed.
 */
bool rtrs_clt_con_is_suspect(const struct rtrs_clt_con *cc)
{
	unsigned long timeout = msecs_to_jiffies(RTRS_CLT_PROBE_SLACK_MS) +
				 4 * nsecs_to_jiffies(READ_ONCE(cc->con.link->hb.latency_ns));

	return READ_ONCE(cc->probing) && !READ_ONCE(cc->con.progress) &&
	       time_after(jiffies, READ_ONCE(cc->probed_at) + timeout);
}
