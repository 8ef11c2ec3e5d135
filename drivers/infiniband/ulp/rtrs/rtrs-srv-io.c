// SPDX-License-Identifier: GPL-2.0-only
/*
 * Receiving requests on the server.
 *
 * The completion handler marks the request's chunk busy, invalidates its rkey if
 * always_invalidate is set, and queues it. An inline request needs no invalidation, because
 * it is copied to a page that the client has no key for. The handler never sleeps, so
 * heartbeats and fences are processed however slow the user is. The connection's work item
 * passes the request to the user, whose response releases the chunk.
 */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <trace/events/rtrs.h>

#include "rtrs-srv-priv.h"

/* Reads the header of a request of the plain protocol from its chunk. */
static bool rtrs_srv_parse(struct rtrs_srv_path *path, struct rtrs_srv_chunk *chunk)
{
	const char *error;

	error = rtrs_parse_request(chunk->data, rtrs_srv_config.chunk_size, chunk->offset,
				   &chunk->req);
	if (unlikely(error)) {
		rtrs_link_abort(&path->link, -EPROTO, "request in chunk %u: %s", chunk->id, error);
		return false;
	}
	chunk->usr = chunk->data + chunk->req.data_len;
	return true;
}

static void rtrs_srv_get_extent(struct rtrs_srv_path *path, struct rtrs_srv_chunk *chunk)
{
	const struct rtrs_srv_ops *ops = &path->sess->ctx->ops;

	chunk->extent = (struct rtrs_extent) {};
	if (ops->extent)
		ops->extent(chunk->usr, chunk->req.usr_len, &chunk->extent);
}

static void rtrs_srv_deliver(struct rtrs_srv_path *path, struct rtrs_srv_chunk *chunk)
{
	const struct rtrs_request *req = &chunk->req;
	struct rtrs_srv_sess *sess = path->sess;
	unsigned int cid = chunk->con->con.cid;
	int err;

	if (unlikely(atomic_read(&sess->nr_stale)) && rtrs_srv_must_wait(chunk)) {
		trace_rtrs_srv_hold(path->link.name, cid, chunk->id, !req->read, req->data_len,
				    req->usr_len);
		__llist_add(&chunk->entry, &chunk->con->held);
		atomic_inc(&path->nr_held);
		return;
	}
	if (unlikely(!rtrs_srv_begin_request(path, chunk)))
		return;

	trace_rtrs_srv_request(path->link.name, cid, chunk->id, !req->read, req->data_len,
			       req->usr_len);
	chunk->op.dir = req->read ? READ : WRITE;
	rtrs_io_stats_add(path->stats, chunk->op.dir, chunk->offset);
	err = sess->ctx->ops.rdma_ev(sess->priv, &chunk->op, chunk->data, req->data_len,
				     chunk->usr, req->usr_len);
	if (err)
		rtrs_srv_resp_rdma(&chunk->op, err);
}

static void rtrs_srv_retry_held(struct rtrs_srv_path *path, struct rtrs_srv_con *sc)
{
	struct rtrs_srv_chunk *chunk, *next;

	WRITE_ONCE(sc->holding, false);
	llist_for_each_entry_safe(chunk, next, llist_reverse_order(__llist_del_all(&sc->held)),
				  entry) {
		rtrs_srv_deliver(path, chunk);
		atomic_dec(&path->nr_held);
		cond_resched();
	}
}

/**
 * rtrs_srv_deliver_work() - pass a connection's received requests to the user
 * @work: the work item
 */
void rtrs_srv_deliver_work(struct work_struct *work)
{
	struct rtrs_srv_con *sc = container_of(work, struct rtrs_srv_con, deliver_work);
	struct llist_node *queue = llist_reverse_order(llist_del_all(&sc->queue));
	struct rtrs_srv_path *path = to_srv_path(sc->con.link);
	bool batched = queue && queue->next;
	struct rtrs_srv_chunk *chunk, *next;

	if (unlikely(sc->holding))
		rtrs_srv_retry_held(path, sc);
	llist_for_each_entry_safe(chunk, next, queue, entry) {
		/* Responses that the user gives from inside rdma_ev wait for the last request. */
		WRITE_ONCE(sc->deliverer, chunk->entry.next ? current : NULL);
		if (rtrs_con_is_packed(&sc->con) || rtrs_srv_parse(path, chunk)) {
			rtrs_srv_get_extent(path, chunk);
			rtrs_srv_deliver(path, chunk);
		}
		cond_resched();
	}
	if (batched)
		rtrs_batch_flush(&sc->con);
}

static void rtrs_srv_queue(struct rtrs_srv_chunk *chunk)
{
	struct rtrs_srv_con *sc = chunk->con;

	if (!chunk->is_inline)
		ib_dma_sync_single_for_cpu(sc->con.link->pd->device, chunk->dma,
					   rtrs_srv_used_len(chunk), DMA_BIDIRECTIONAL);
	if (llist_add(&chunk->entry, &sc->queue))
		queue_work(rtrs_srv_io_wq, &sc->deliver_work);
}

static void rtrs_srv_invalidate_done(struct ib_cq *cq, struct ib_wc *wc)
{
	if (rtrs_con_wc_ok(cq->cq_context, wc, "invalidation"))
		rtrs_srv_queue(container_of(wc->wr_cqe, struct rtrs_srv_chunk, cqe));
}

static void rtrs_srv_post_invalidate(struct rtrs_con *con, struct rtrs_send *send)
{
	struct rtrs_srv_chunk *chunk = container_of(send, struct rtrs_srv_chunk, send);

	chunk->cqe.done = rtrs_srv_invalidate_done;
	rtrs_mr_post_invalidate(con, chunk->mr, &chunk->cqe);
}

/* Marks a chunk as in use by a request that arrived on @con. */
static const char *rtrs_srv_claim_chunk(struct rtrs_con *con, u32 id)
{
	struct rtrs_srv_path *path = to_srv_path(con->link);
	struct rtrs_srv_chunk *chunk;
	u32 owner;

	if (unlikely(!rtrs_srv_path_open(path)))
		return "the path is not set up";
	if (unlikely(id >= rtrs_srv_config.queue_depth))
		return "no such chunk";
	chunk = &path->chunks[id];
	if (unlikely(test_and_set_bit_lock(0, &chunk->busy)))
		return "the chunk is in use";

	/* A client uses an id on one path at a time, so it has given up the previous owner. */
	owner = xchg(&path->sess->owners[id], path->token);
	if (unlikely(owner))
		rtrs_srv_fence(path->sess, owner);

	chunk->con = to_srv_con(con);
	return NULL;
}

/* Queues a request whose data is in the chunk's own buffer. */
static void rtrs_srv_take_buffer(struct rtrs_srv_chunk *chunk)
{
	chunk->is_inline = false;
	chunk->data = page_address(chunk->page);
	if (rtrs_srv_config.always_invalidate) {
		chunk->send.nr_wrs = 1;
		chunk->send.post = rtrs_srv_post_invalidate;
		rtrs_con_send(&chunk->con->con, &chunk->send);
	} else {
		rtrs_srv_queue(chunk);
	}
}

static const char *rtrs_srv_receive(struct rtrs_con *con, u32 id, u32 offset)
{
	struct rtrs_srv_chunk *chunk;
	const char *error;

	if (unlikely(rtrs_con_is_packed(con)))
		return "not in a packed message";
	error = rtrs_srv_claim_chunk(con, id);
	if (unlikely(error))
		return error;

	chunk = &to_srv_path(con->link)->chunks[id];
	chunk->offset = offset;
	rtrs_srv_take_buffer(chunk);
	return NULL;
}

/**
 * rtrs_srv_unpack() - handle the next request in a packed message
 * @con: the connection
 * @cursor: the rest of the message
 *
 * Return: NULL, or a description of the error.
 */
const char *rtrs_srv_unpack(struct rtrs_con *con, struct rtrs_cursor *cursor)
{
	struct rtrs_packed_req record;
	const struct rtrs_request *req = &record.req;
	struct rtrs_srv_chunk *chunk;
	const char *error;
	void *private;

	error = rtrs_parse_packed_req(cursor, rtrs_srv_max_io_size(), &record);
	if (unlikely(error))
		return error;
	error = rtrs_srv_claim_chunk(con, record.id);
	if (unlikely(error))
		return error;

	chunk = &to_srv_path(con->link)->chunks[record.id];
	chunk->req = *req;
	chunk->offset = req->data_len + req->usr_len;
	private = page_address(chunk->private_page);
	if (!rtrs_is_inline(req->data_len, req->usr_len)) {
		chunk->usr = memcpy(private, record.usr, req->usr_len);
		rtrs_srv_take_buffer(chunk);
		return NULL;
	}

	chunk->is_inline = true;
	chunk->data = private;
	chunk->usr = memcpy(chunk->inline_usr, record.usr, req->usr_len);
	if (record.data)
		memcpy(private, record.data, req->data_len);
	rtrs_srv_queue(chunk);
	return NULL;
}

/**
 * rtrs_srv_recv() - handle a request or a fence
 * @con: the connection
 * @imm: the immediate data
 * @msg: always NULL on the server
 *
 * Return: false if the message type is unknown.
 */
bool rtrs_srv_recv(struct rtrs_con *con, u32 imm, const struct rtrs_wire_rkey_rsp *msg)
{
	unsigned int offset_bits = rtrs_offset_bits(rtrs_srv_config.queue_depth);
	u32 payload = FIELD_GET(RTRS_IMM_PAYLOAD, imm);
	u32 id = payload >> offset_bits;
	const char *error;

	switch (FIELD_GET(RTRS_IMM_TYPE, imm)) {
	case RTRS_IMM_REQUEST:
		error = rtrs_srv_receive(con, id, payload & (BIT(offset_bits) - 1));
		if (unlikely(error))
			rtrs_link_abort(con->link, -EPROTO, "request in chunk %u: %s", id, error);
		return true;
	case RTRS_IMM_FENCE:
		rtrs_srv_fence(to_srv_path(con->link)->sess, payload);
		return true;
	default:
		return false;
	}
}
