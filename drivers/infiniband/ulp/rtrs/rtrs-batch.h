/* SPDX-License-Identifier: GPL-2.0-only */
/* Posting requests and responses in batches; see rtrs-batch.c. */
#ifndef RTRS_BATCH_H
#define RTRS_BATCH_H

#include <rdma/ib_verbs.h>

#define RTRS_BATCH_ITEMS	16
#define RTRS_BATCH_WRS		48
#define RTRS_BATCH_SGES		16

struct rtrs_con;

/**
 * struct rtrs_item - a request or a response that waits to be posted
 * @entry: in the connection's queue
 * @nr_wrs: number of work requests that the link's build callback adds for it
 * @nr_sges: number of SGEs that the callback adds to the packed message: 1 or 2, or 0 if
 *	the connection does not use packed messages
 * @len: total length of those SGEs
 */
struct rtrs_item {
	struct list_head entry;
	u8 nr_wrs;
	u8 nr_sges;
	u16 len;
};

/**
 * struct rtrs_wr - room for any work request of a batch
 * @wr: the common part
 * @rdma: an RDMA WRITE
 * @reg: a REG_MR
 * @sge: for a work request that has a single SGE
 */
struct rtrs_wr {
	union {
		struct ib_send_wr wr;
		struct ib_rdma_wr rdma;
		struct ib_reg_wr reg;
	};
	struct ib_sge sge;
};

/**
 * struct rtrs_batch - the items that a connection has queued or is posting
 * @lock: protects the members from @queue to @posting
 * @queue: items that have not been posted, oldest first
 * @nr_held: number of items queued since the last flush
 * @held_len: total len of those items
 * @credits: number of packed messages that we may still send
 * @owed: number of packed messages received whose credits have not been returned
 * @posting: a caller of rtrs_batch_flush() is posting, and owns the remaining members
 * @returned: credits to return with the batch
 * @nr_items: number of @items
 * @nr_wrs: number of @wrs built so far
 * @nr_sges: number of @sges built so far
 * @items: the items of the batch
 * @sges: the gather list of the packed message
 * @wrs: the chain of work requests, with an extra one for the packed message
 */
struct rtrs_batch {
	spinlock_t lock;	/* taken from any context, innermost */
	struct list_head queue;
	unsigned int nr_held;
	unsigned int held_len;
	unsigned int credits;
	unsigned int owed;
	bool posting;

	unsigned int returned;
	unsigned int nr_items;
	unsigned int nr_wrs;
	unsigned int nr_sges;
	struct rtrs_item *items[RTRS_BATCH_ITEMS];
	struct ib_sge sges[RTRS_BATCH_SGES];
	struct rtrs_wr wrs[RTRS_BATCH_WRS + 1];
};

/* For the build callback: appends a zeroed work request to the chain. */
static inline struct rtrs_wr *rtrs_batch_add_wr(struct rtrs_batch *batch, enum ib_wr_opcode opcode)
{
	struct rtrs_wr *wr = &batch->wrs[batch->nr_wrs++];

	wr->rdma = (struct ib_rdma_wr) { .wr.opcode = opcode };
	return wr;
}

/* For the build callback: appends a buffer to the packed message. */
static inline void rtrs_batch_add_sge(struct rtrs_batch *batch, struct ib_sge sge)
{
	batch->sges[batch->nr_sges++] = sge;
}

void rtrs_batch_init(struct rtrs_batch *batch);
void rtrs_batch_queue(struct rtrs_con *con, struct rtrs_item *item, bool more);
void rtrs_batch_flush(struct rtrs_con *con);
void rtrs_batch_update_credits(struct rtrs_con *con, u32 returned, bool used_credit);

#endif /* RTRS_BATCH_H */
