// SPDX-License-Identifier: GPL-2.0-only
/*
 * The limit adapts to the device's speed, as Byte Queue Limits do. It doubles if the queue ran
 * empty while the flow waited, and halves if the wait was long.
 */
#include <net/sock.h>

#include "device.h"
#include "link/udp/sndbuf.h"
#include "link/udp/socket.h"

/* A few packets. With more, flows that share a slow link wait so long that CoDel drops. */
#define MIN_LIMIT	SZ_4K
#define BATCH_LIMIT	SZ_64K
/* A higher limit could overflow a CPU's backlog of 1000 packets behind a veth. */
#define MAX_LIMIT	SZ_1M
#define LONG_WAIT_NS	NSEC_PER_MSEC

struct rxe_sndbuf {
	struct socket_wq wq;
	struct wait_queue_entry wait;	/* on @wq while the flow waits */
	struct sock *sk;
	struct work_struct *resume;
	u64 full_at;			/* 0 unless the flow waits */
};

/* Called under the wait queue's lock, once half of the limit is free. */
static int resume_flow(struct wait_queue_entry *wait, unsigned int mode, int flags, void *key)
{
	queue_work(rxe_wq, container_of(wait, struct rxe_sndbuf, wait)->resume);
	list_del_init(&wait->entry);
	return 1;
}

/**
 * rxe_sndbuf_create() - create the limit of one flow
 * @resume: work to queue when a flow that found no room has some again
 * @reliable: start with room for batches. Many flows that start at once can overflow a queue that
 *	way, so it is only for flows that resend what is lost.
 * @gfp: allocation flags
 *
 * Return: the limit, or NULL if there is no memory.
 */
struct rxe_sndbuf *rxe_sndbuf_create(struct work_struct *resume, bool reliable, gfp_t gfp)
{
	struct rxe_sndbuf *sndbuf = kzalloc(sizeof(*sndbuf), gfp);

	if (!sndbuf)
		return NULL;
	sndbuf->sk = rxe_socket_for_accounting(gfp);
	if (!sndbuf->sk) {
		kfree(sndbuf);
		return NULL;
	}

	init_waitqueue_head(&sndbuf->wq.wait);
	init_waitqueue_func_entry(&sndbuf->wait, resume_flow);
	INIT_LIST_HEAD(&sndbuf->wait.entry);
	sndbuf->resume = resume;
	sndbuf->sk->sk_sndbuf = reliable ? BATCH_LIMIT : MIN_LIMIT;
	rcu_assign_pointer(sndbuf->sk->sk_wq, &sndbuf->wq);
	return sndbuf;
}

static void stop_waiting(struct rxe_sndbuf *sndbuf)
{
	guard(spinlock_irqsave)(&sndbuf->wq.wait.lock);
	list_del_init(&sndbuf->wait.entry);
}

/* Frees @sndbuf. Its work is not queued again, but skbs that are still queued keep the socket. */
void rxe_sndbuf_destroy(struct rxe_sndbuf *sndbuf)
{
	stop_waiting(sndbuf);
	RCU_INIT_POINTER(sndbuf->sk->sk_wq, NULL);
	sock_put(sndbuf->sk);
	kfree_rcu(sndbuf, wq.rcu);
}

bool rxe_sndbuf_is_empty(const struct rxe_sndbuf *sndbuf)
{
	return !sk_has_allocations(sndbuf->sk);
}

static void set_limit(struct rxe_sndbuf *sndbuf, int limit)
{
	WRITE_ONCE(sndbuf->sk->sk_sndbuf, clamp(limit, MIN_LIMIT, MAX_LIMIT));
}

/* Halves the limit, after a long wait or after a queue has dropped one of the flow's skbs. */
void rxe_sndbuf_shrink(struct rxe_sndbuf *sndbuf)
{
	set_limit(sndbuf, sndbuf->sk->sk_sndbuf / 2);
}

static bool must_wait(struct rxe_sndbuf *sndbuf)
{
	scoped_guard(spinlock_irqsave, &sndbuf->wq.wait.lock)
		if (list_empty(&sndbuf->wait.entry))
			__add_wait_queue(&sndbuf->wq.wait, &sndbuf->wait);
	/* Pairs with the barrier in skwq_has_sleeper(). */
	smp_mb();
	return !sock_writeable(sndbuf->sk);
}

/**
 * rxe_sndbuf_room() - find out how long the flow's next skb may be
 * @sndbuf: the flow's limit
 *
 * Return: half of the limit, so that one skb can be built while another is queued; or 0 if the flow
 *	must wait for its work to be queued.
 */
u32 rxe_sndbuf_room(struct rxe_sndbuf *sndbuf)
{
	struct sock *sk = sndbuf->sk;

	if (likely(!sndbuf->full_at && sk_wmem_alloc_get(sk) < sk->sk_sndbuf))
		return sk->sk_sndbuf / 2;

	sndbuf->full_at = sndbuf->full_at ?: ktime_get_ns();
	if (must_wait(sndbuf))
		return 0;

	stop_waiting(sndbuf);
	if (rxe_sndbuf_is_empty(sndbuf))
		set_limit(sndbuf, 2 * sk->sk_sndbuf);
	else if (ktime_get_ns() - sndbuf->full_at > LONG_WAIT_NS)
		rxe_sndbuf_shrink(sndbuf);
	sndbuf->full_at = 0;
	return sk->sk_sndbuf / 2;
}

void rxe_sndbuf_charge(struct rxe_sndbuf *sndbuf, struct sk_buff *skb)
{
	skb_set_owner_w(skb, sndbuf->sk);
}
