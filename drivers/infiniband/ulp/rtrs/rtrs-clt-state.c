// SPDX-License-Identifier: GPL-2.0-only
/*
 * The state machine of a client's path.
 *
 * The caller that moves a path to CONNECTING makes the attempt and sets the next state.
 * Only the failover work moves a path out of FAILING. Any other code that wants the path
 * down clears path->wanted, fails the link and waits.
 */

#include <trace/events/rtrs.h>

#include "rtrs-clt.h"

struct workqueue_struct *rtrs_clt_wq;
struct workqueue_struct *rtrs_clt_event_wq;

static const struct {
	const char *name;
	unsigned int next;
} rtrs_clt_states[] = {
	[RTRS_CLT_IDLE]		= { "idle", BIT(RTRS_CLT_CONNECTING) },
	[RTRS_CLT_WAITING]	= { "waiting", BIT(RTRS_CLT_CONNECTING) | BIT(RTRS_CLT_IDLE) },
	[RTRS_CLT_CONNECTING]	= { "connecting", BIT(RTRS_CLT_CONNECTED) |
						  BIT(RTRS_CLT_WAITING) | BIT(RTRS_CLT_IDLE) },
	[RTRS_CLT_CONNECTED]	= { "connected", BIT(RTRS_CLT_FAILING) },
	[RTRS_CLT_FAILING]	= { "failing", BIT(RTRS_CLT_WAITING) | BIT(RTRS_CLT_IDLE) },
};

/**
 * rtrs_clt_set_state() - change a path's state, and queue the work that follows
 * @path: the path
 * @new: the new state
 *
 * Context: The session's lock is held.
 * Return: false, with nothing changed, if the transition is not allowed.
 */
bool rtrs_clt_set_state(struct rtrs_clt_path *path, enum rtrs_clt_state new)
{
	struct rtrs_clt_sess *sess = path->sess;
	enum rtrs_clt_state old = path->state;

	lockdep_assert_held(&sess->lock);
	if (!(rtrs_clt_states[old].next & BIT(new)))
		return false;
	/* A request that sees CONNECTED must see a fully initialised link. */
	smp_store_release(&path->state, new);
	trace_rtrs_clt_path_state(path->name, rtrs_clt_states[old].name, rtrs_clt_states[new].name);

	if (new == RTRS_CLT_CONNECTED) {
		sess->nr_connected++;
		queue_delayed_work(rtrs_clt_wq, &path->query_work, 0);
		queue_work(rtrs_clt_event_wq, &sess->event_work);
	} else if (new == RTRS_CLT_FAILING) {
		sess->nr_failing++;
		if (!--sess->nr_connected)
			sess->went_down = true;
		queue_work(rtrs_recovery_wq, &path->failover_work);
	} else if (old == RTRS_CLT_FAILING) {
		sess->nr_failing--;
		queue_work(rtrs_clt_event_wq, &sess->event_work);
	}
	wake_up_all(&sess->wait);
	return true;
}

/**
 * rtrs_clt_path_give_up() - stop reconnecting a path until the operator asks
 * @path: the path
 */
void rtrs_clt_path_give_up(struct rtrs_clt_path *path)
{
	spin_lock_irq(&path->sess->lock);
	path->wanted = false;
	if (path->state == RTRS_CLT_WAITING)
		rtrs_clt_set_state(path, RTRS_CLT_IDLE);
	wake_up_all(&path->sess->wait);
	spin_unlock_irq(&path->sess->lock);
}

/**
 * rtrs_clt_path_claim_route() - record the source address that the first attempt resolved
 * @path: the path
 * @src: the address, which all later attempts use
 *
 * Return: 0, or -EEXIST if another path of the session has the same addresses.
 */
int rtrs_clt_path_claim_route(struct rtrs_clt_path *path, const struct sockaddr_storage *src)
{
	struct rtrs_clt_sess *sess = path->sess;
	struct rtrs_clt_path *other;
	int err = 0;

	spin_lock_irq(&sess->lock);
	path->dir.route.client = *src;
	rtrs_sockaddr_set_port(&path->dir.route.client, 0);
	rtrs_format_name(path->name, sess->name, &path->dir.route);
	list_for_each_entry(other, &sess->paths, entry)
		if (other->resolved && rtrs_route_equal(&other->dir.route, &path->dir.route))
			err = -EEXIST;
	path->resolved = !err;
	spin_unlock_irq(&sess->lock);
	return err;
}
