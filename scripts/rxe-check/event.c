// SPDX-License-Identifier: GPL-2.0-only
/* Checks that events are acknowledged, and detects waits for an event that will never come. */
#include <fcntl.h>
#include <poll.h>

#include "requests.h"

/* How long a destroy call waits for an acknowledgment that another thread may be about to make. */
#define OWN_ACK_WAIT_MS		1000
#define OTHER_ACK_WAIT_MS	10000
/* How long a thread may wait for an event while its CQ already holds a completion. */
#define EVENT_WAIT_MS		2000

static void count_event(struct events *events)
{
	events->count++;
	events->got = current;
	events->thread = pthread_self();
}

static void report_unacknowledged(const struct object *object, const struct events *events)
{
	if (events->count)
		report_error("unacknowledged_events", "got", &events->got,
			     "the %s has %u event%s from %s without %s, for which destroying it waits for ever",
			     object_type(object), events->count, events->count == 1 ? "" : "s",
			     events->got.function, events == &object->cq_events ?
			     "ibv_ack_cq_events" : "ibv_ack_async_event");
}

static void await_acks(const struct object *object, const struct events *events)
{
	int ms = pthread_equal(events->thread, pthread_self()) ? OWN_ACK_WAIT_MS :
								 OTHER_ACK_WAIT_MS;

	while (events->count && ms--)
		nap();
	report_unacknowledged(object, events);
}

/* Counts acknowledgments. Returns how many are for real events instead of made-up ones. */
static unsigned int take_acks(struct cq *cq, unsigned int count)
{
	unsigned int made_up = MIN(count, cq->made_up_events);

	cq->object.cq_events.count -= count;
	cq->made_up_events -= made_up;
	return count - made_up;
}

/* Reports and acknowledges the remaining events, so that destroying @object does not hang. */
void events_settle(struct object *object)
{
	unsigned int async_events, cq_events = 0;
	struct call call = current;

	await_acks(object, &object->cq_events);
	await_acks(object, &object->async_events);
	if (object->kind == CQ)
		cq_events = take_acks((struct cq *)object, object->cq_events.count);
	async_events = object->async_events.count;
	object->async_events.count = 0;
	if (!cq_events && !async_events)
		return;
	leave();
	if (cq_events)
		REAL(ibv_ack_cq_events)(object->handle, cq_events);
	while (async_events--)
		REAL(ibv_ack_async_event)(&object->last_async_event);
	enter(call);
}

/* Check only this thread's events: another thread may be about to acknowledge its own. */
void events_at_exit(struct object *object)
{
	if (pthread_equal(object->cq_events.thread, pthread_self()))
		report_unacknowledged(object, &object->cq_events);
}

static struct object *subject_of(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		return object_find(event->element.cq, CQ);
	case IBV_EVENT_QP_FATAL ... IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return object_find(event->element.qp, QP);
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return object_find(event->element.srq, SRQ);
	default:
		return NULL;
	}
}

EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	int err = REAL(ibv_get_async_event)(context, event);
	struct object *object = err ? NULL : subject_of(event);

	if (!object || object->state != LIVE)
		return err;
	enter(THIS_CALL(__func__));
	count_event(&object->async_events);
	object->last_async_event = *event;
	if (object->kind == CQ && (((struct cq *)object)->was_too_small ||
				   ((struct cq *)object)->has_srq))
		report_error("cq_overflow", "created", &object->created,
			     "IBV_EVENT_CQ_ERR says that the ibv_cq has overflowed");
	leave();
	return 0;
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
	struct object *object = subject_of(event);
	bool owed = true;

	if (object && object->state != UNKNOWN) {
		enter((struct call){});
		owed = object->async_events.count;
		object->async_events.count -= owed;
		leave();
	}
	if (owed)
		REAL(ibv_ack_async_event)(event);
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *handle, unsigned int count)
{
	struct cq *cq = object_find(handle, CQ);

	if (cq && cq->object.state != UNKNOWN) {
		enter(THIS_CALL(__func__));
		if (count > cq->object.cq_events.count && cq->object.state == LIVE)
			report_error("unacknowledged_events", NULL, NULL,
				     "%s was given %u events, but the ibv_cq has only %u, so destroying it would wait for ever",
				     __func__, count, cq->object.cq_events.count);
		count = take_acks(cq, MIN(count, cq->object.cq_events.count));
		leave();
	}
	if (count)
		REAL(ibv_ack_cq_events)(handle, count);
}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct call call = THIS_CALL(__func__);
	struct ibv_comp_channel *handle;
	struct channel *channel;

	if (object_refuses(context, CONTEXT, call))
		return NULL;
	handle = REAL(ibv_create_comp_channel)(context);
	enter(call);
	channel = object_create(handle, CHANNEL, context);
	if (channel)
		list_init(&channel->cqs);
	leave();
	return handle;
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	return object_destroy(channel, CHANNEL, REAL(ibv_destroy_comp_channel),
			      THIS_CALL(__func__));
}

int check_req_notify_cq(struct ibv_cq *handle, int solicited_only)
{
	struct call call = THIS_CALL("ibv_req_notify_cq");
	struct cq *cq = object_tracked(handle, CQ);

	if (object_refuses(handle, CQ, call))
		return EINVAL;
	if (cq) {
		enter(call);
		cq->armed_late |= !cq->armed && cq->signaled;
		cq->armed = true;
		cq->was_ever_armed = true;
		cq->solicited_only = solicited_only;
		cq->polled_since_arming = false;
		cq->last_user = pthread_self();
		__atomic_store_n(&cq->quiet, false, __ATOMIC_RELAXED);
		leave();
	}
	return context_of(handle)->ops.req_notify_cq(handle, solicited_only);
}

static bool is_mine(const struct cq *cq)
{
	return !cq->solicited_only && pthread_equal(cq->last_user, pthread_self());
}

/*
 * Returns the channel's only CQ if it was armed after every request that can complete on it had
 * been posted, and has not been polled since. Otherwise returns NULL.
 */
static struct cq *find_armed_late(struct channel *channel)
{
	struct cq *cq = OWNER(channel->cqs.next, struct cq, in_channel);

	if (list_is_empty(&channel->cqs) || channel->cqs.next != channel->cqs.prev)
		return NULL;
	return is_mine(cq) && cq->armed_late && !cq->receives && !cq->has_srq ? cq : NULL;
}

/*
 * Returns true if @cq holds a completion that the program should have polled before waiting. It may
 * leave a send completion for later while it waits for a receive. Extended CQs cannot be inspected.
 */
static bool holds_completion(struct cq *cq)
{
	bool holds;

	if (cq->extended.start_poll || pthread_mutex_trylock(&cq->poll_lock))
		return false;
	if (!cq->has_peeked)
		cq->has_peeked = cq->object.context->ops.poll_cq(cq->object.handle, 1,
								 &cq->peeked) > 0;
	holds = cq->has_peeked && (!cq->polled_since_arming || (!cq->receives && !cq->has_srq) ||
				   (!cq->peeked.status && cq->peeked.opcode & IBV_WC_RECV));
	pthread_mutex_unlock(&cq->poll_lock);
	return holds;
}

/*
 * Returns the CQ whose event this thread seems to have missed, or NULL. Sets *@unarmed if no CQ is
 * armed, so that an event could still be missed later.
 */
static struct cq *find_missed(struct channel *channel, bool *unarmed)
{
	bool ever_armed = false, armed = false, mine = false;
	struct list *node;

	for (node = channel->cqs.next; node != &channel->cqs; node = node->next) {
		struct cq *cq = OWNER(node, struct cq, in_channel);

		ever_armed |= cq->was_ever_armed;
		armed |= cq->armed;
		mine |= is_mine(cq);
	}
	*unarmed = mine && !armed;
	for (node = channel->cqs.next; node != &channel->cqs; node = node->next) {
		struct cq *cq = OWNER(node, struct cq, in_channel);

		/* A send CQ is often on the channel without ever being armed. */
		if (is_mine(cq) && (cq->was_ever_armed || !ever_armed) && holds_completion(cq))
			return cq;
	}
	return NULL;
}

/*
 * Waits until an event is ready, or until it is safe to block in the provider. If the event will
 * never come, reports that and stores the CQ in *@missed, so that the caller can make up an event.
 * Returns -1 if interrupted by a signal, otherwise 0.
 */
static int watch_wait(struct channel *channel, int fd, struct call call, struct cq **missed)
{
	struct pollfd readable = { fd, POLLIN };
	struct cq *late, *suspect = NULL, *earlier;
	bool unarmed;
	int ready;

	enter(call);
	late = find_armed_late(channel);
	if (late)
		report_error("missed_event", "posted", &late->last_signaled_post,
			     "ibv_req_notify_cq came after the post, and no ibv_poll_cq after that: a completion that was quicker raises no event");
	leave();

	for (ready = poll(&readable, 1, 0); !ready; ready = poll(&readable, 1, EVENT_WAIT_MS)) {
		earlier = suspect;
		enter(call);
		suspect = late ?: find_missed(channel, &unarmed);
		if (suspect && suspect == earlier && !late)
			report_error("missed_event", "created", &suspect->object.created,
				     "ibv_get_cq_event waits while the ibv_cq holds a completion, %s",
				     suspect->armed ? "which came before ibv_req_notify_cq" :
						      "and is not armed with ibv_req_notify_cq");
		leave();
		if (suspect ? suspect == earlier : !unarmed) {
			*missed = suspect;
			break;
		}
	}
	return MIN(ready, 0);
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *handle, struct ibv_cq **cq_handle,
			    void **cq_context)
{
	struct channel *channel = object_tracked(handle, CHANNEL);
	struct call call = THIS_CALL(__func__);
	struct cq *cq, *missed = NULL;

	if (object_refuses(handle, CHANNEL, call))
		return -1;
	if (channel && !(fcntl(handle->fd, F_GETFL) & O_NONBLOCK) &&
	    watch_wait(channel, handle->fd, call, &missed))
		return -1;
	if (missed) {
		*cq_handle = missed->object.handle;
		*cq_context = (*cq_handle)->cq_context;
	} else if (REAL(ibv_get_cq_event)(handle, cq_handle, cq_context)) {
		return -1;
	}

	enter(call);
	cq = object_find(*cq_handle, CQ);
	if (cq && cq->object.state == LIVE) {
		count_event(&cq->object.cq_events);
		cq->made_up_events += !!missed;
		cq->armed = false;
		cq->armed_late = false;
	}
	leave();
	return 0;
}
