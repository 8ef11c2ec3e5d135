// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sending responses from the server.
 *
 * Responses that the user gives from inside rdma_ev are collected and posted as one chain.
 * That takes one doorbell, and lets a software provider send fewer packets.
 */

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

/*
 * Read data normally carries the immediate data. It needs a work request of its own if a
 * SEND has to follow it.
 */
static bool rtrs_srv_needs_data_wr(const struct rtrs_srv_chunk *chunk)
{
	return rtrs_srv_reply_len(chunk) &&
	       (rtrs_srv_config.always_invalidate || chunk->req.invalidate);
}

static void rtrs_srv_build_data(struct rtrs_srv_chunk *chunk, struct ib_rdma_wr *write,
				struct ib_sge *sge)
{
	*sge = rtrs_sge(chunk->con->con.link, chunk->dma, chunk->req.reply_len);
	write->wr.sg_list = sge;
	write->wr.num_sge = 1;
	write->remote_addr = chunk->req.reply.addr;
	write->rkey = chunk->req.reply.rkey;
}

static void rtrs_srv_build_key(struct rtrs_srv_chunk *chunk, struct ib_send_wr *send,
			       struct ib_sge *sge)
{
	struct rtrs_srv_path *path = rtrs_srv_chunk_path(chunk);
	struct rtrs_wire_rkey_rsp *msg = (struct rtrs_wire_rkey_rsp *)path->keys.cpu + chunk->id;

	msg->type = cpu_to_le16(RTRS_MSG_RKEY_RSP);
	msg->id = cpu_to_le16(chunk->id);
	msg->rkey = cpu_to_le32(chunk->mr->rkey);
	*sge = rtrs_sge(&path->link, path->keys.dma + chunk->id * sizeof(*msg), sizeof(*msg));
	ib_dma_sync_single_for_device(path->link.pd->device, sge->addr, sge->length, DMA_TO_DEVICE);

	send->opcode = IB_WR_SEND_WITH_IMM;
	send->sg_list = sge;
	send->num_sge = 1;
}

/* Builds a response's work requests in front of @next, and returns the first. */
static struct ib_send_wr *rtrs_srv_build_response(struct rtrs_srv_chunk *chunk,
						  struct rtrs_srv_response *rsp,
						  struct ib_send_wr *next)
{
	u32 imm = rtrs_imm(chunk->req.invalidate ? RTRS_IMM_RESPONSE_INVALIDATED :
						   RTRS_IMM_RESPONSE,
			   rtrs_response_payload(chunk->id, chunk->status));
	struct ib_send_wr *first = &rsp->notice.wr;

	rsp->notice = (struct ib_rdma_wr) {
		.wr.next = next,
		.wr.opcode = IB_WR_RDMA_WRITE_WITH_IMM,
		.wr.ex.imm_data = cpu_to_be32(imm),
	};
	if (rtrs_srv_config.always_invalidate) {
		rtrs_mr_build_reg(&rsp->reg, chunk->mr, RTRS_MR_WRITABLE);
		rtrs_srv_build_key(chunk, first, &rsp->key_sge);
		rsp->reg.wr.next = first;
		first = &rsp->reg.wr;
	}
	if (chunk->req.invalidate) {
		rsp->invalidate = (struct ib_send_wr) {
			.next = first,
			.opcode = IB_WR_SEND_WITH_INV,
			.ex.invalidate_rkey = chunk->req.reply.rkey,
		};
		first = &rsp->invalidate;
	}
	if (rtrs_srv_needs_data_wr(chunk)) {
		rsp->data = (struct ib_rdma_wr) { .wr.next = first, .wr.opcode = IB_WR_RDMA_WRITE };
		rtrs_srv_build_data(chunk, &rsp->data, &rsp->data_sge);
		first = &rsp->data.wr;
	} else if (rtrs_srv_reply_len(chunk)) {
		rtrs_srv_build_data(chunk, &rsp->notice, &rsp->data_sge);
	}
	return first;
}

/* The client may use the id again as soon as it has the response. */
static void rtrs_srv_release_chunk(struct rtrs_srv_chunk *chunk)
{
	struct rtrs_srv_path *path = rtrs_srv_chunk_path(chunk);

	ib_dma_sync_single_for_device(path->link.pd->device, chunk->dma, rtrs_srv_used_len(chunk),
				      DMA_BIDIRECTIONAL);
	cmpxchg(&path->sess->owners[chunk->id], path->token, 0);
	clear_bit_unlock(0, &chunk->busy);
}

static void rtrs_srv_post_response(struct rtrs_con *con, struct rtrs_send *send)
{
	struct rtrs_srv_chunk *chunk = container_of(send, struct rtrs_srv_chunk, send);
	struct rtrs_srv_response rsp;
	struct ib_send_wr *first = rtrs_srv_build_response(chunk, &rsp, NULL);

	rtrs_srv_release_chunk(chunk);
	rtrs_con_post(con, first);
}

static void rtrs_srv_post_batch(struct rtrs_con *con, struct rtrs_send *send)
{
	struct rtrs_srv_batch *batch = container_of(send, struct rtrs_srv_batch, send);
	struct ib_send_wr *first = NULL;

	for (int i = batch->nr - 1; i >= 0; i--) {
		first = rtrs_srv_build_response(batch->chunks[i], &batch->responses[i], first);
		rtrs_srv_release_chunk(batch->chunks[i]);
	}
	rtrs_con_post(con, first);
}

static void rtrs_srv_flush_batch(struct rtrs_srv_con *sc)
{
	struct rtrs_srv_batch *batch = &sc->batch;

	if (batch->nr && !rtrs_con_try_send(&sc->con, &batch->send))
		for (unsigned int i = 0; i < batch->nr; i++)
			rtrs_con_send(&sc->con, &batch->chunks[i]->send);
	batch->nr = 0;
	batch->send.nr_wrs = 0;
}

/**
 * rtrs_srv_begin_batch() - collect the current task's responses until rtrs_srv_end_batch()
 * @sc: the connection
 */
void rtrs_srv_begin_batch(struct rtrs_srv_con *sc)
{
	sc->batch.send.post = rtrs_srv_post_batch;
	WRITE_ONCE(sc->batch.owner, current);
}

/**
 * rtrs_srv_end_batch() - post the responses collected since rtrs_srv_begin_batch()
 * @sc: the connection
 */
void rtrs_srv_end_batch(struct rtrs_srv_con *sc)
{
	WRITE_ONCE(sc->batch.owner, NULL);
	rtrs_srv_flush_batch(sc);
}

static bool rtrs_srv_join_batch(struct rtrs_srv_chunk *chunk)
{
	struct rtrs_srv_batch *batch = &chunk->con->batch;

	if (READ_ONCE(batch->owner) != current || !in_task() ||
	    rtrs_srv_reply_len(chunk) > RTRS_SRV_BATCH_DATA)
		return false;

	batch->send.nr_wrs += chunk->send.nr_wrs;
	batch->chunks[batch->nr++] = chunk;
	if (batch->nr == RTRS_SRV_BATCH)
		rtrs_srv_flush_batch(chunk->con);
	return true;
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
 * Return: false if the response has not been posted yet. RTRS posts it later.
 */
bool rtrs_srv_resp_rdma(struct rtrs_srv_op *op, int status)
{
	struct rtrs_srv_chunk *chunk = container_of(op, struct rtrs_srv_chunk, op);
	struct rtrs_srv_path *path = rtrs_srv_chunk_path(chunk);
	bool sent;

	trace_rtrs_srv_response(path->link.name, chunk->id, status);
	rtrs_srv_end_request(path, chunk);
	chunk->status = status;
	chunk->send.nr_wrs = rtrs_srv_needs_data_wr(chunk) + chunk->req.invalidate +
			     rtrs_srv_config.always_invalidate + 1;
	chunk->send.post = rtrs_srv_post_response;
	sent = !rtrs_srv_join_batch(chunk) && rtrs_con_send(&chunk->con->con, &chunk->send);
	rtrs_srv_path_put(path);
	return sent;
}
EXPORT_SYMBOL(rtrs_srv_resp_rdma);
