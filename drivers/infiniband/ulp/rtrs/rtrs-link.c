// SPDX-License-Identifier: GPL-2.0-only
/* Link set-up and teardown, and the device and CM events that fail a link. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/ctype.h>
#include <trace/events/rtrs.h>

#include "rtrs-link.h"

/**
 * rtrs_link_init() - initialise a link
 * @link: the zeroed link
 * @ops: callbacks into the client or the server
 * @nr_cons: number of connections
 *
 * Return: 0 or -ENOMEM. After success, the caller must eventually free link->cons.
 */
int rtrs_link_init(struct rtrs_link *link, const struct rtrs_link_ops *ops, unsigned int nr_cons)
{
	link->cons = kcalloc(nr_cons, sizeof(*link->cons), GFP_KERNEL | __GFP_NOWARN);
	if (!link->cons)
		return -ENOMEM;
	link->nr_cons = nr_cons;
	link->ops = ops;
	init_waitqueue_head(&link->wait);
	rtrs_heartbeat_init(link);
	return 0;
}
EXPORT_SYMBOL_GPL(rtrs_link_init);

/**
 * rtrs_format_name() - build the prefix of a path's log messages
 * @name: receives RTRS_LINK_NAME_SIZE bytes
 * @sess: the session name. It may come from the peer, so unprintable characters are
 *	replaced.
 * @route: the path's addresses
 */
void rtrs_format_name(char *name, const char *sess, const struct rtrs_route *route)
{
	char text[RTRS_LINK_NAME_SIZE] = "";
	int len = scnprintf(text, sizeof(text), "%.63s%s", sess, *sess ? " " : "");

	for (int i = 0; i < len; i++)
		if (!isascii(text[i]) || !isprint(text[i]))
			text[i] = '?';
	rtrs_route_to_str(route, text + len);
	/* The last byte is always zero, so a concurrent reader stays in bounds. */
	memcpy(name, text, sizeof(text));
}
EXPORT_SYMBOL_GPL(rtrs_format_name);

static void rtrs_link_device_event(struct ib_event_handler *handler, struct ib_event *event)
{
	struct rtrs_link *link = container_of(handler, struct rtrs_link, events);
	const char *device = dev_name(&event->device->dev);
	const char *what = ib_event_msg(event->event);

	if (rtrs_link_error(link))
		return;

	switch (event->event) {
	case IB_EVENT_DEVICE_FATAL:
		rtrs_link_abort(link, -EIO, "%s: %s", device, what);
		break;
	case IB_EVENT_PORT_ACTIVE:
	case IB_EVENT_PORT_ERR:
		if (event->element.port_num != link->port)
			break;
		rtrs_info(link, "%s port %u: %s", device, link->port, what);
		rtrs_heartbeat_port_event(link, event->event == IB_EVENT_PORT_ACTIVE);
		break;
	case IB_EVENT_LID_CHANGE:
	case IB_EVENT_PKEY_CHANGE:
	case IB_EVENT_SM_CHANGE:
	case IB_EVENT_CLIENT_REREGISTER:
	case IB_EVENT_GID_CHANGE:
		if (event->element.port_num == link->port)
			rtrs_info(link, "%s port %u: %s", device, link->port, what);
		break;
	default:
		rtrs_info(link, "%s: %s", device, what);
	}
}

/**
 * rtrs_link_attach() - bind a link to the device of a connection
 * @link: the link
 * @cm_id: the connection's rdma_cm ID, with its address resolved
 *
 * The first call checks the device's capabilities and allocates the PD. Later calls check
 * that the device is the same.
 *
 * Return: 0, or an error that has failed the link.
 */
int rtrs_link_attach(struct rtrs_link *link, struct rdma_cm_id *cm_id)
{
	struct ib_device *device = cm_id->device;
	struct ib_pd *pd;

	if (link->pd) {
		if (link->pd->device == device)
			return 0;
		return rtrs_link_abort(link, -EXDEV, "connections on both %s and %s",
				       dev_name(&link->pd->device->dev), dev_name(&device->dev));
	}

	if (!(device->attrs.device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS) ||
	    device->attrs.max_send_sge < 2 || device->attrs.max_fast_reg_page_list_len < 2)
		return rtrs_link_abort(link, -EOPNOTSUPP, "%s cannot register or gather memory",
				       dev_name(&device->dev));
	if (rdma_protocol_iwarp(device, cm_id->port_num))
		return rtrs_link_abort(link, -EOPNOTSUPP, "%s is iWARP, without immediate data",
				       dev_name(&device->dev));
	pd = ib_alloc_pd(device, 0);
	if (IS_ERR(pd))
		return rtrs_link_abort(link, PTR_ERR(pd), "cannot allocate a protection domain");

	link->pd = pd;
	link->port = cm_id->port_num;
	INIT_IB_EVENT_HANDLER(&link->events, device, rtrs_link_device_event);
	ib_register_event_handler(&link->events);
	return 0;
}

/* Called once, by whoever set link->err, in the same RCU read-side critical section. */
static void rtrs_link_announce_failure(struct rtrs_link *link)
{
	trace_rtrs_link_failed(link->name, link->err);
	link->ops->failed(link);
	wake_up_all(&link->wait);
}

/**
 * rtrs_link_fail() - fail a link without logging
 * @link: the link
 * @err: the reason; ignored if the link has already failed
 *
 * Context: Any.
 */
void rtrs_link_fail(struct rtrs_link *link, int err)
{
	rcu_read_lock();
	if (!cmpxchg(&link->err, 0, err))
		rtrs_link_announce_failure(link);
	rcu_read_unlock();
}
EXPORT_SYMBOL_GPL(rtrs_link_fail);

int __rtrs_link_abort(struct rtrs_link *link, int err, struct ratelimit_state *limit,
		      const char *fmt, ...)
{
	va_list args;
	struct va_format reason = { .fmt = fmt, .va = &args };
	bool first;

	va_start(args, fmt);
	rcu_read_lock();
	first = !cmpxchg(&link->err, 0, err);
	if (!first || link->quiet)
		rtrs_dbg(link, "%pV: %pe", &reason, ERR_PTR(err));
	else if (__ratelimit(limit))
		pr_err("%s: %s: %pV: %pe\n", link->ops->side, link->name, &reason, ERR_PTR(err));
	if (first)
		rtrs_link_announce_failure(link);
	rcu_read_unlock();
	va_end(args);
	return err;
}
EXPORT_SYMBOL_GPL(__rtrs_link_abort);

/**
 * rtrs_link_cm_error() - fail a link because of an rdma_cm event
 * @con: the connection that received the event
 * @event: the event
 * @err: the errno to fail the link with
 */
void rtrs_link_cm_error(struct rtrs_con *con, const struct rdma_cm_event *event, int err)
{
	const char *what = rdma_event_msg(event->event);
	struct rtrs_link *link = con->link;

	if (event->status < 0) {
		rtrs_link_abort(link, err, "connection %u: %s (%pe)", con->cid, what,
				ERR_PTR(event->status));
	} else if (event->status > 0) {
		rtrs_link_abort(link, err, "connection %u: %s (%s)", con->cid, what,
				rdma_reject_msg(con->cm_id, event->status));
	} else if (event->event == RDMA_CM_EVENT_DISCONNECTED) {
		/* This is also how a healthy path is closed. */
		if (!rtrs_link_error(link) && !link->quiet)
			rtrs_info(link, "connection %u: %s", con->cid, what);
		rtrs_link_fail(link, err);
	} else {
		rtrs_link_abort(link, err, "connection %u: %s", con->cid, what);
	}
}
EXPORT_SYMBOL_GPL(rtrs_link_cm_error);

/**
 * rtrs_link_quiesce() - wait until neither handlers nor the device use a link
 * @link: a failed link, to which no connection is being added
 *
 * Context: Sleeps, but does not wait for the peer.
 */
void rtrs_link_quiesce(struct rtrs_link *link)
{
	synchronize_rcu();
	for (unsigned int cid = 0; cid < link->nr_cons; cid++)
		if (link->cons[cid])
			rtrs_con_start_drain(link->cons[cid]);
	for (unsigned int cid = 0; cid < link->nr_cons; cid++)
		if (link->cons[cid])
			rtrs_con_finish_drain(link->cons[cid]);
}
EXPORT_SYMBOL_GPL(rtrs_link_quiesce);

/**
 * rtrs_link_destroy() - free a link's QPs, CQs, PD and rdma_cm IDs
 * @link: a quiesced link, whose MRs and buffers have been freed
 */
void rtrs_link_destroy(struct rtrs_link *link)
{
	cancel_delayed_work_sync(&link->hb.work);
	for (unsigned int cid = 0; cid < link->nr_cons; cid++)
		if (link->cons[cid])
			rtrs_con_destroy_qp(link->cons[cid]);
	if (link->pd) {
		ib_unregister_event_handler(&link->events);
		ib_dealloc_pd(link->pd);
	}
	/* Device removal waits only for the rdma_cm IDs, so they must be destroyed last. */
	for (unsigned int cid = 0; cid < link->nr_cons; cid++)
		if (link->cons[cid])
			rdma_destroy_id(link->cons[cid]->cm_id);
}
EXPORT_SYMBOL_GPL(rtrs_link_destroy);
