// SPDX-License-Identifier: GPL-2.0-only
/*
 * The receive buffers of a connection that uses packed messages.
 *
 * A packed message is a SEND that holds several requests or responses, with the data of the
 * small ones. The completion handler copies everything out of the buffer and reposts it, so
 * a slow request never holds a buffer. rtrs-batch.c sends these messages.
 */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "rtrs-mem.h"
#include "rtrs-msg.h"

/* Receives for messages that cost no credit: two that return credits, and fences */
#define RTRS_PACKED_SPARE	4U
#define RTRS_PACKED_MIN_CREDITS	8U
#define RTRS_PACKED_MAX_CREDITS	28U
/* A link with many connections gives each fewer buffers, to stay near this total. */
#define RTRS_PACKED_LINK_BYTES	SZ_32M

static unsigned int rtrs_packed_nr_bufs(const struct rtrs_link *link)
{
	return clamp(RTRS_PACKED_LINK_BYTES / RTRS_PACKED_SIZE / link->nr_cons,
		     RTRS_PACKED_MIN_CREDITS + RTRS_PACKED_SPARE,
		     RTRS_PACKED_MAX_CREDITS + RTRS_PACKED_SPARE);
}

/**
 * rtrs_packed_bytes() - get the size of one connection's receive buffers
 * @link: the connection's link
 *
 * Return: the number of bytes that rtrs_packed_alloc() allocates.
 */
size_t rtrs_packed_bytes(const struct rtrs_link *link)
{
	return rtrs_packed_nr_bufs(link) * RTRS_PACKED_SIZE;
}
EXPORT_SYMBOL_GPL(rtrs_packed_bytes);

/**
 * rtrs_packed_free() - free a connection's receive buffers, if it has any
 * @con: a connection on which none of them is posted
 */
void rtrs_packed_free(struct rtrs_con *con)
{
	struct rtrs_packed *packed = &con->packed;

	for (unsigned int i = 0; i < packed->nr_bufs; i++)
		rtrs_buf_free(con->link, &packed->bufs[i]);
	kfree(packed->bufs);
	*packed = (struct rtrs_packed) {};
}

static bool rtrs_packed_alloc_buf(struct rtrs_link *link, struct rtrs_buf *buf)
{
	/* A reconnect may be using the memory reserves, which the NIC needs more than we do. */
	void *cpu = kzalloc(RTRS_PACKED_SIZE,
			    GFP_KERNEL | __GFP_NORETRY | __GFP_NOMEMALLOC | __GFP_NOWARN);
	u64 dma;

	if (!cpu)
		return false;
	if (rtrs_dma_map(link, cpu, RTRS_PACKED_SIZE, DMA_FROM_DEVICE, &dma)) {
		kfree(cpu);
		return false;
	}
	*buf = (struct rtrs_buf) { cpu, dma, RTRS_PACKED_SIZE, DMA_FROM_DEVICE };
	return true;
}

/**
 * rtrs_packed_alloc() - allocate the receive buffers, so that packed messages can be offered
 * @con: a connection that has its QP and is not connected yet
 *
 * These are high-order allocations, and swap may be waiting for the link. So a shortage of
 * memory is not an error: the connection then uses the plain protocol.
 *
 * Return: the number of credits to offer the peer, or 0.
 */
unsigned int rtrs_packed_alloc(struct rtrs_con *con)
{
	unsigned int nr_bufs = rtrs_packed_nr_bufs(con->link);
	struct rtrs_packed *packed = &con->packed;

	packed->bufs = kcalloc(nr_bufs, sizeof(*packed->bufs), GFP_KERNEL);
	if (!packed->bufs)
		return 0;
	for (; packed->nr_bufs < nr_bufs; packed->nr_bufs++) {
		if (!rtrs_packed_alloc_buf(con->link, &packed->bufs[packed->nr_bufs])) {
			rtrs_packed_free(con);
			return 0;
		}
	}
	/* A long run of fences can use up the receives. rdma_cm's default delay is 655 ms. */
	rdma_set_min_rnr_timer(con->cm_id, IB_RNR_TIMER_001_28);
	packed->credits = nr_bufs - RTRS_PACKED_SPARE;
	return packed->credits;
}
EXPORT_SYMBOL_GPL(rtrs_packed_alloc);

/**
 * rtrs_packed_negotiate() - use packed messages if both sides have offered them
 * @con: a connection on which no receive has been posted
 * @peer_credits: the peer's offer, or 0 if it made none
 */
void rtrs_packed_negotiate(struct rtrs_con *con, unsigned int peer_credits)
{
	if (!con->packed.credits || !peer_credits) {
		rtrs_packed_free(con);
		return;
	}
	con->packed.peer_credits = peer_credits;
	con->batch.credits = peer_credits;
}
EXPORT_SYMBOL_GPL(rtrs_packed_negotiate);

static void rtrs_packed_unpack(struct rtrs_con *con, struct rtrs_buf *buf, u32 len)
{
	struct ib_device *device = con->link->pd->device;
	struct rtrs_cursor cursor = { .pos = buf->cpu, .left = len };
	const char *error = NULL;

	ib_dma_sync_single_for_cpu(device, buf->dma, len, DMA_FROM_DEVICE);
	while (cursor.left && !error)
		error = con->link->ops->unpack(con, &cursor);
	ib_dma_sync_single_for_device(device, buf->dma, len, DMA_FROM_DEVICE);
	if (unlikely(error))
		rtrs_link_abort(con->link, -EPROTO, "connection %u: packed message: %s", con->cid,
				error);
}

static void rtrs_packed_recv_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rtrs_con *con = cq->cq_context;
	struct rtrs_buf *buf = &con->packed.bufs[con->rq_next];
	bool is_send = wc->opcode != IB_WC_RECV_RDMA_WITH_IMM;
	u32 imm = be32_to_cpu(wc->ex.imm_data);

	if (!rtrs_con_wc_ok(con, wc, "receive"))
		return;
	if (unlikely(!(wc->wc_flags & IB_WC_WITH_IMM) ||
		     (is_send && FIELD_GET(RTRS_IMM_TYPE, imm) != RTRS_IMM_PACKED))) {
		rtrs_link_abort(con->link, -EPROTO, "connection %u: unexpected send of %u bytes",
				con->cid, wc->byte_len);
		return;
	}

	if (is_send && wc->byte_len)
		rtrs_packed_unpack(con, buf, wc->byte_len);
	if (rtrs_con_recv_buf(con, buf, &con->recv_cqe))
		return;
	if (++con->rq_next == con->packed.nr_bufs)
		con->rq_next = 0;

	if (likely(is_send)) {
		rtrs_heartbeat_received(con->link);
		rtrs_batch_update_credits(con, FIELD_GET(RTRS_IMM_PAYLOAD, imm), wc->byte_len);
	} else {
		rtrs_con_dispatch(con, imm, NULL);
	}
}

/**
 * rtrs_packed_start_recv() - post the receive buffers
 * @con: a connection that uses packed messages
 *
 * Return: 0, or an error that has failed the link.
 */
int rtrs_packed_start_recv(struct rtrs_con *con)
{
	int err = 0;

	con->recv_cqe.done = rtrs_packed_recv_done;
	for (unsigned int i = 0; !err && i < con->packed.nr_bufs; i++)
		err = rtrs_con_recv_buf(con, &con->packed.bufs[i], &con->recv_cqe);
	return err;
}
