// SPDX-License-Identifier: GPL-2.0-only
/*
 * Posting requests and responses in batches.
 *
 * Each request or response is queued on its connection as an item. A flush posts the queued
 * items as one chain of work requests, which takes one doorbell. On a connection that uses
 * packed messages, the chain ends in one SEND that gathers a record from each item.
 *
 * One caller at a time posts, and does so without the lock, because a software provider
 * transmits and may run completion handlers inside ib_post_send(). Other callers only queue
 * their items, and the poster loops until the queue is empty.
 *
 * A packed message needs one of the peer's few receive buffers, so each costs a credit. The
 * peer returns credits in the immediate data of its own messages. Items wait in the queue
 * while there is no credit or the send queue is full, so batches grow under load.
 */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "rtrs-link.h"
#include "rtrs-msg.h"

void rtrs_batch_init(struct rtrs_batch *batch)
{
	spin_lock_init(&batch->lock);
	INIT_LIST_HEAD(&batch->queue);
}

/*
 * With nothing else to send, credits are returned in an empty message, which costs no credit.
 * Waiting for half of them means that at most two such messages are in flight.
 */
static bool rtrs_batch_credits_due(const struct rtrs_con *con)
{
	return con->batch.owed && 2 * con->batch.owed >= con->packed.credits;
}

/* Moves items from the queue to the batch. Returns false if there is nothing to post now. */
static bool rtrs_batch_fill(struct rtrs_con *con)
{
	unsigned int nr_items = 0, nr_wrs = 0, nr_sges = 0, len = 0;
	struct rtrs_batch *batch = &con->batch;
	bool packed = rtrs_con_is_packed(con);
	struct rtrs_item *item;

	lockdep_assert_held(&batch->lock);
	list_for_each_entry(item, &batch->queue, entry) {
		nr_sges += item->nr_sges;
		len += item->len;
		if ((packed && !batch->credits) || nr_items == RTRS_BATCH_ITEMS ||
		    nr_wrs + item->nr_wrs > RTRS_BATCH_WRS || nr_sges > con->max_send_sge ||
		    len > RTRS_PACKED_SIZE)
			break;
		nr_wrs += item->nr_wrs;
		batch->items[nr_items++] = item;
	}
	if (!nr_items && !rtrs_batch_credits_due(con))
		return false;
	if (!rtrs_con_reserve(con, nr_wrs + packed))
		return false;

	for (unsigned int i = 0; i < nr_items; i++)
		list_del(&batch->items[i]->entry);
	batch->nr_items = nr_items;
	if (packed && nr_items)
		batch->credits--;
	batch->returned = batch->owed;
	batch->owed = 0;
	return true;
}

static void rtrs_batch_post(struct rtrs_con *con)
{
	const struct rtrs_link_ops *ops = con->link->ops;
	struct rtrs_batch *batch = &con->batch;

	batch->nr_wrs = 0;
	batch->nr_sges = 0;
	for (unsigned int i = 0; i < batch->nr_items; i++)
		ops->build(con, batch->items[i]);

	if (rtrs_con_is_packed(con)) {
		struct ib_send_wr *send = &rtrs_batch_add_wr(batch, IB_WR_SEND_WITH_IMM)->wr;

		send->ex.imm_data = cpu_to_be32(rtrs_imm(RTRS_IMM_PACKED, batch->returned));
		send->sg_list = batch->sges;
		send->num_sge = batch->nr_sges;
	}
	for (unsigned int i = 1; i < batch->nr_wrs; i++)
		batch->wrs[i - 1].wr.next = &batch->wrs[i].wr;
	rtrs_con_post(con, &batch->wrs[0].wr);

	if (ops->posted)
		for (unsigned int i = 0; i < batch->nr_items; i++)
			ops->posted(con, batch->items[i]);
}

/* The caller holds the lock, which this drops, and is in an RCU read-side critical section. */
static void rtrs_batch_flush_and_unlock(struct rtrs_con *con, unsigned long flags)
{
	struct rtrs_batch *batch = &con->batch;

	batch->nr_held = 0;
	batch->held_len = 0;
	if (!batch->posting) {
		batch->posting = true;
		while (!rtrs_link_error(con->link) && rtrs_batch_fill(con)) {
			spin_unlock_irqrestore(&batch->lock, flags);
			rtrs_batch_post(con);
			spin_lock_irqsave(&batch->lock, flags);
		}
		batch->posting = false;
	}
	spin_unlock_irqrestore(&batch->lock, flags);
}

/**
 * rtrs_batch_flush() - post a connection's queued items
 * @con: the connection
 *
 * Items for which there is no credit or no room in the send queue are posted when there is.
 * On a failed link they are never posted.
 *
 * Context: Any.
 */
void rtrs_batch_flush(struct rtrs_con *con)
{
	unsigned long flags;

	guard(rcu)();
	spin_lock_irqsave(&con->batch.lock, flags);
	rtrs_batch_flush_and_unlock(con, flags);
}
EXPORT_SYMBOL_GPL(rtrs_batch_flush);

/**
 * rtrs_batch_queue() - queue a request or a response, and normally post it
 * @con: the connection
 * @item: the item, with its sizes filled in
 * @more: hold the item back unless it fills a batch. The caller must flush later.
 *
 * Context: Any.
 */
void rtrs_batch_queue(struct rtrs_con *con, struct rtrs_item *item, bool more)
{
	struct rtrs_batch *batch = &con->batch;
	unsigned long flags;

	guard(rcu)();
	spin_lock_irqsave(&batch->lock, flags);
	list_add_tail(&item->entry, &batch->queue);
	batch->nr_held++;
	batch->held_len += item->len;
	/* The batch counts as full if another item of this size would not fit. */
	if (more && batch->nr_held < RTRS_BATCH_ITEMS &&
	    batch->held_len + item->len <= RTRS_PACKED_SIZE)
		spin_unlock_irqrestore(&batch->lock, flags);
	else
		rtrs_batch_flush_and_unlock(con, flags);
}
EXPORT_SYMBOL_GPL(rtrs_batch_queue);

/**
 * rtrs_batch_update_credits() - account for a packed message whose buffer has been reposted
 * @con: the connection
 * @returned: the number of credits that the message returned
 * @used_credit: the message was not empty, so its sender spent a credit
 *
 * Returning more credits than we have spent fails the link.
 */
void rtrs_batch_update_credits(struct rtrs_con *con, u32 returned, bool used_credit)
{
	struct rtrs_batch *batch = &con->batch;
	unsigned long flags;
	bool was_blocked;

	guard(rcu)();
	spin_lock_irqsave(&batch->lock, flags);
	if (unlikely(returned > con->packed.peer_credits - batch->credits)) {
		spin_unlock_irqrestore(&batch->lock, flags);
		rtrs_link_abort(con->link, -EPROTO, "connection %u: too many credits returned",
				con->cid);
		return;
	}
	was_blocked = !batch->credits;
	batch->credits += returned;
	/* The limit matters only if the peer sends without credit. */
	batch->owed = min(batch->owed + used_credit, con->packed.credits);
	if (was_blocked || rtrs_batch_credits_due(con))
		rtrs_batch_flush_and_unlock(con, flags);
	else
		spin_unlock_irqrestore(&batch->lock, flags);
}
