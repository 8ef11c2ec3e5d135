// SPDX-License-Identifier: GPL-2.0-only
/* Sending responses from the server. */

#include <trace/events/rtrs.h>

#include "rtrs-srv-priv.h"

/* A response with more read data than this is posted at once. */
#define RTRS_SRV_BATCH_DATA	SZ_16K

static struct rtrs_srv_path *rtrs_srv_chunk_path(const struct rtrs_srv_chunk *chunk)
{
	return to_srv_path(chunk->con->con.link);
}

static u32 rtrs_srv_reply_len(const struct rtrs_srv_chunk *chunk)
{
	return chunk->status ? 0 : chunk->req.reply_len;
}

static bool rtrs_srv_renews_key(const struct rtrs_srv_chunk *chunk)
{
	return rtrs_srv_config.always_invalidate && !chunk->is_inline;
}

/*
 * In the plain protocol, the RDMA WRITE of the read data can carry the response's immediate
 * data. It is a work request of its own if a SEND has to follow it.
 */
static bool rtrs_srv_needs_data_wr(const struct rtrs_srv_chunk *chunk)
{
	return rtrs_srv_reply_len(chunk) && !chunk->is_inline &&
	       (rtrs_con_is_packed(&chunk->con->con) || rtrs_srv_config.always_invalidate ||
		chunk->req.invalidate);
}

static u32 rtrs_srv_inline_len(const struct rtrs_srv_chunk *chunk)
{
	return chunk->is_inline ? rtrs_srv_reply_len(chunk) : 0;
}

static void rtrs_srv_build_data(struct rtrs_srv_chunk *chunk, struct rtrs_wr *write)
{
	write->sge = rtrs_sge(chunk->con->con.link, chunk->dma, chunk->req.reply_len);
	write->wr.sg_list = &write->sge;
	write->wr.num_sge = 1;
	write->rdma.remote_addr = chunk->req.reply.addr;
	write->rdma.rkey = chunk->req.reply.rkey;
}

/* Copies @msg to the chunk's entry in path->responses, and returns an SGE for it. */
static struct ib_sge rtrs_srv_store_msg(struct rtrs_srv_chunk *chunk, const void *msg, u32 len)
{
	struct rtrs_srv_path *path = rtrs_srv_chunk_path(chunk);
	size_t offset = chunk->id * sizeof(union rtrs_srv_rsp_msg);
	u64 dma = path->responses.dma + offset;

	memcpy(path->responses.cpu + offset, msg, len);
	ib_dma_sync_single_for_device(path->link.pd->device, dma, len, DMA_TO_DEVICE);
	return rtrs_sge(&path->link, dma, len);
}

static void rtrs_srv_build_plain(struct rtrs_con *con, struct rtrs_srv_chunk *chunk, u32 imm)
{
	struct rtrs_wr *last;

	if (rtrs_srv_config.always_invalidate) {
		struct rtrs_wire_rkey_rsp msg = {
			.type = cpu_to_le16(RTRS_MSG_RKEY_RSP),
			.id = cpu_to_le16(chunk->id),
			.rkey = cpu_to_le32(chunk->mr->rkey),
		};

		last = rtrs_batch_add_wr(&con->batch, IB_WR_SEND_WITH_IMM);
		last->sge = rtrs_srv_store_msg(chunk, &msg, sizeof(msg));
		last->wr.sg_list = &last->sge;
		last->wr.num_sge = 1;
	} else {
		last = rtrs_batch_add_wr(&con->batch, IB_WR_RDMA_WRITE_WITH_IMM);
		if (rtrs_srv_reply_len(chunk) && !rtrs_srv_needs_data_wr(chunk))
			rtrs_srv_build_data(chunk, last);
	}
	last->wr.ex.imm_data = cpu_to_be32(imm);
}

static void rtrs_srv_build_record(struct rtrs_con *con, struct rtrs_srv_chunk *chunk, u32 imm)
{
	u32 len = rtrs_srv_inline_len(chunk);
	struct rtrs_wire_packed_rsp record = {
		.result = cpu_to_le32(imm),
		.rkey = cpu_to_le32(chunk->mr->rkey),
		.len = cpu_to_le32(len),
	};

	rtrs_batch_add_sge(&con->batch, rtrs_srv_store_msg(chunk, &record, sizeof(record)));
	if (!len)
		return;
	ib_dma_sync_single_for_device(con->link->pd->device, chunk->private_dma, len,
				      DMA_TO_DEVICE);
	rtrs_batch_add_sge(&con->batch, rtrs_sge(con->link, chunk->private_dma, len));
}

/* The client may use the id again as soon as it has the response. */
static void rtrs_srv_release_chunk(struct rtrs_srv_chunk *chunk)
{
	struct rtrs_srv_path *path = rtrs_srv_chunk_path(chunk);

	if (!chunk->is_inline)
		ib_dma_sync_single_for_device(path->link.pd->device, chunk->dma,
					      rtrs_srv_used_len(chunk), DMA_BIDIRECTIONAL);
	cmpxchg(&path->sess->owners[chunk->id], path->token, 0);
	clear_bit_unlock(0, &chunk->busy);
}

/**
 * rtrs_srv_build() - add a response to a connection's batch, and release its chunk
 * @con: the connection
 * @item: the response
 *
 * This adds exactly what rtrs_srv_size_item() has counted.
 */
void rtrs_srv_build(struct rtrs_con *con, struct rtrs_item *item)
{
	struct rtrs_srv_chunk *chunk = container_of(item, struct rtrs_srv_chunk, item);
	u32 imm = rtrs_imm(chunk->req.invalidate ? RTRS_IMM_RESPONSE_INVALIDATED :
						   RTRS_IMM_RESPONSE,
			   rtrs_response_payload(chunk->id, chunk->status));
	struct rtrs_batch *batch = &con->batch;

	if (rtrs_srv_needs_data_wr(chunk))
		rtrs_srv_build_data(chunk, rtrs_batch_add_wr(batch, IB_WR_RDMA_WRITE));
	if (chunk->req.invalidate)
		rtrs_batch_add_wr(batch, IB_WR_SEND_WITH_INV)->wr.ex.invalidate_rkey =
			chunk->req.reply.rkey;
	if (rtrs_srv_renews_key(chunk))
		rtrs_mr_build_reg(&rtrs_batch_add_wr(batch, IB_WR_REG_MR)->reg, chunk->mr,
				  RTRS_MR_WRITABLE);
	if (rtrs_con_is_packed(con))
		rtrs_srv_build_record(con, chunk, imm);
	else
		rtrs_srv_build_plain(con, chunk, imm);
	rtrs_srv_release_chunk(chunk);
}

static void rtrs_srv_size_item(struct rtrs_srv_chunk *chunk)
{
	struct rtrs_item *item = &chunk->item;
	u32 len = rtrs_srv_inline_len(chunk);

	item->nr_wrs = rtrs_srv_needs_data_wr(chunk) + chunk->req.invalidate +
		       rtrs_srv_renews_key(chunk);
	if (rtrs_con_is_packed(&chunk->con->con)) {
		item->nr_sges = len ? 2 : 1;
		item->len = sizeof(struct rtrs_wire_packed_rsp) + len;
	} else {
		item->nr_wrs++;
		item->nr_sges = 0;
		item->len = 0;
	}
}

/**
 * rtrs_srv_resp_rdma() - answer a request
 * @op: the request. The caller must not use it or its buffers afterwards.
 * @status: 0 or a negative errno. The wire has room for -511 to 0, and any
 *	other value is sent as -EIO. A read's data is sent only with 0.
 *
 * Every request that rdma_ev accepted must be answered once, even if its path
 * has failed since.
 *
 * Context: Any, also inside rdma_ev.
 * Return: false if the response is held back, to be posted with those of later
 * requests. The caller never needs to retry.
 */
bool rtrs_srv_resp_rdma(struct rtrs_srv_op *op, int status)
{
	struct rtrs_srv_chunk *chunk = container_of(op, struct rtrs_srv_chunk, op);
	struct rtrs_srv_path *path = rtrs_srv_chunk_path(chunk);
	bool more;

	trace_rtrs_srv_response(path->link.name, chunk->id, status);
	rtrs_srv_end_request(path, chunk);
	chunk->status = status;
	rtrs_srv_size_item(chunk);
	more = READ_ONCE(chunk->con->deliverer) == current && in_task() &&
	       rtrs_srv_reply_len(chunk) <= RTRS_SRV_BATCH_DATA;
	rtrs_batch_queue(&chunk->con->con, &chunk->item, more);
	rtrs_srv_path_put(path);
	return !more;
}
EXPORT_SYMBOL(rtrs_srv_resp_rdma);
