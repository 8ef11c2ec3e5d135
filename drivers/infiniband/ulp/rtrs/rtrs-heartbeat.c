// SPDX-License-Identifier: GPL-2.0-only
/*
 * Heartbeats and dead-link detection. Failover is cheap, so a silent link is failed early
 * if the session has another. The last link gets a longer timeout.
 */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/moduleparam.h>

#include "rtrs-link.h"
#include "rtrs-msg.h"

#define RTRS_TICKS_PER_TIMEOUT	6
#define RTRS_MAX_TICK_MS	5000U
/* The RC ACK timeout is 4096 ns << exponent. 17 is rdma_cm's default on RoCE. */
#define RTRS_MIN_ACK_EXPONENT	17

static int rtrs_set_timeout(const char *text, const struct kernel_param *kp)
{
	return param_set_uint_minmax(text, kp, 100, 3600 * MSEC_PER_SEC);
}

static const struct kernel_param_ops rtrs_timeout_ops = {
	.set = rtrs_set_timeout,
	.get = param_get_uint,
};

static unsigned int failover_timeout_ms = 3000;
module_param_cb(failover_timeout_ms, &rtrs_timeout_ops, &failover_timeout_ms, 0644);
MODULE_PARM_DESC(failover_timeout_ms,
		 "Silence that ends a path while another is healthy (100-3600000, default 3000)");

static unsigned int path_timeout_ms = 30000;
module_param_cb(path_timeout_ms, &rtrs_timeout_ops, &path_timeout_ms, 0644);
MODULE_PARM_DESC(path_timeout_ms, "Silence that ends any path (100-3600000, default 30000)");

static unsigned int rtrs_tick_ms(void)
{
	unsigned int timeout = min(READ_ONCE(failover_timeout_ms), READ_ONCE(path_timeout_ms));

	return min(timeout / RTRS_TICKS_PER_TIMEOUT, RTRS_MAX_TICK_MS);
}

/**
 * rtrs_set_ack_timeout() - make the QP's retries last longer than path_timeout_ms
 * @cm_id: the rdma_cm ID
 *
 * Otherwise the device would fail a silent path before RTRS does.
 */
void rtrs_set_ack_timeout(struct rdma_cm_id *cm_id)
{
	u32 units = div_u64((u64)READ_ONCE(path_timeout_ms) * NSEC_PER_MSEC,
			    RTRS_RETRY_COUNT * 4096);

	rdma_set_ack_timeout(cm_id, max(order_base_2(units), RTRS_MIN_ACK_EXPONENT));
}

static unsigned int rtrs_silent_ms(const struct rtrs_link *link)
{
	return max(READ_ONCE(link->hb.silent_ms), READ_ONCE(link->hb.con_silent_ms));
}

/**
 * rtrs_link_healthy() - check whether a link is a good failover target
 * @link: the link
 *
 * The threshold is half of failover_timeout_ms. Links that go silent together, as they do
 * when the peer is paused, then do not fail over to each other.
 *
 * Return: true if the link is up and has recently received something.
 */
bool rtrs_link_healthy(const struct rtrs_link *link)
{
	return !rtrs_link_error(link) && !test_bit(RTRS_HB_PORT_DOWN, &link->hb.flags) &&
	       rtrs_silent_ms(link) < READ_ONCE(failover_timeout_ms) / 2;
}
EXPORT_SYMBOL_GPL(rtrs_link_healthy);

/**
 * rtrs_link_silent() - check whether a link has reached failover_timeout_ms
 * @link: the link
 *
 * Return: true if the link would be failed if the session had another.
 */
bool rtrs_link_silent(const struct rtrs_link *link)
{
	return rtrs_silent_ms(link) >= READ_ONCE(failover_timeout_ms);
}
EXPORT_SYMBOL_GPL(rtrs_link_silent);

static void rtrs_heartbeat_post_probe(struct rtrs_con *con, struct rtrs_send *send)
{
	struct rtrs_heartbeat *hb = &con->link->hb;

	hb->sent = ktime_get();
	/* Pairs with test_and_clear_bit() in rtrs_heartbeat_acked(). */
	smp_mb__before_atomic();
	set_bit(RTRS_HB_PROBE_SENT, &hb->flags);
	rtrs_con_post_imm(con, rtrs_imm(RTRS_IMM_HEARTBEAT, 0));
}

/**
 * rtrs_heartbeat_probe() - send a heartbeat, unless one is still unacknowledged
 * @link: the link
 */
void rtrs_heartbeat_probe(struct rtrs_link *link)
{
	if (!test_and_set_bit(RTRS_HB_PROBE_QUEUED, &link->hb.flags))
		rtrs_con_send(link->cons[0], &link->hb.probe);
}
EXPORT_SYMBOL_GPL(rtrs_heartbeat_probe);

/**
 * rtrs_heartbeat_acked() - record the round-trip time of our heartbeat
 * @link: the link
 */
void rtrs_heartbeat_acked(struct rtrs_link *link)
{
	struct rtrs_heartbeat *hb = &link->hb;

	if (!test_and_clear_bit(RTRS_HB_PROBE_SENT, &hb->flags))
		return;
	WRITE_ONCE(hb->latency_ns,
		   clamp_t(u64, ktime_to_ns(ktime_sub(ktime_get(), hb->sent)), 1, ULONG_MAX));
	clear_bit_unlock(RTRS_HB_PROBE_QUEUED, &hb->flags);
	wake_up_all(&link->wait);
}

static void rtrs_heartbeat_post_ack(struct rtrs_con *con, struct rtrs_send *send)
{
	clear_bit_unlock(RTRS_HB_ACK_QUEUED, &con->link->hb.flags);
	rtrs_con_post_imm(con, rtrs_imm(RTRS_IMM_HEARTBEAT_ACK, 0));
}

/**
 * rtrs_heartbeat_answer() - acknowledge the peer's heartbeat
 * @link: the link
 *
 * While the send queue is full, one queued acknowledgment covers all heartbeats.
 */
void rtrs_heartbeat_answer(struct rtrs_link *link)
{
	if (!test_and_set_bit(RTRS_HB_ACK_QUEUED, &link->hb.flags))
		rtrs_con_send(link->cons[0], &link->hb.ack);
}

static void rtrs_heartbeat_check(struct rtrs_link *link)
{
	unsigned int silent_ms = rtrs_silent_ms(link);

	if (test_bit(RTRS_HB_PORT_DOWN, &link->hb.flags) && link->ops->has_alternative(link))
		rtrs_link_abort(link, -ENETDOWN, "port is down");
	else if (silent_ms >= READ_ONCE(path_timeout_ms) ||
		 (rtrs_link_silent(link) && link->ops->has_alternative(link)))
		rtrs_link_abort(link, -ETIMEDOUT, "silent for %u ms", silent_ms);
}

/**
 * rtrs_heartbeat_port_event() - handle a state change of the link's port
 * @link: the link
 * @up: the port is active
 */
void rtrs_heartbeat_port_event(struct rtrs_link *link, bool up)
{
	assign_bit(RTRS_HB_PORT_DOWN, &link->hb.flags, !up);
	rtrs_heartbeat_check(link);
}

static void rtrs_heartbeat_tick(struct work_struct *work)
{
	struct rtrs_link *link = container_of(work, struct rtrs_link, hb.work.work);
	struct rtrs_heartbeat *hb = &link->hb;

	if (rtrs_link_error(link))
		return;
	if (test_and_clear_bit(RTRS_HB_RECEIVED, &hb->flags))
		WRITE_ONCE(hb->silent_ms, 0);
	else
		WRITE_ONCE(hb->silent_ms, hb->silent_ms + rtrs_tick_ms());
	if (link->ops->probe_cons)
		WRITE_ONCE(hb->con_silent_ms, link->ops->probe_cons(link, rtrs_tick_ms()));

	rtrs_heartbeat_check(link);
	rtrs_heartbeat_probe(link);
	rtrs_heartbeat_start(link);
}

/**
 * rtrs_heartbeat_start() - schedule the next heartbeat tick
 * @link: the link
 */
void rtrs_heartbeat_start(struct rtrs_link *link)
{
	queue_delayed_work(rtrs_recovery_wq, &link->hb.work, msecs_to_jiffies(rtrs_tick_ms()));
}
EXPORT_SYMBOL_GPL(rtrs_heartbeat_start);

void rtrs_heartbeat_init(struct rtrs_link *link)
{
	INIT_DELAYED_WORK(&link->hb.work, rtrs_heartbeat_tick);
	link->hb.probe = (struct rtrs_send) { .nr_wrs = 1, .post = rtrs_heartbeat_post_probe };
	link->hb.ack = (struct rtrs_send) { .nr_wrs = 1, .post = rtrs_heartbeat_post_ack };
}
