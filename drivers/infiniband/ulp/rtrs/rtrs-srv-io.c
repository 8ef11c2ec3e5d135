// SPDX-License-Identifier: GPL-2.0-only
/*
 * A server's requests.
 *
 * The completion handler claims a request's chunk, has its key invalidated if
 * that is the mode, and queues it. It never sleeps, so heartbeats are answered
 * and fences obeyed however slow the user is. The connection's work item takes
 * the request to the user, whose answer releases the chunk.
 *
 * A request that the client has sent again must not be overtaken by its first
 * copy. So the path that the client left is closed as soon as we know, from a
 * fence, a newer attempt, or a chunk id in use on two paths; a closed path
 * starts nothing; and the whole session waits for what it has started.
 */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <trace/events/rtrs.h>

#include "rtrs-srv-priv.h"

static struct rtrs_srv_path *rtrs_srv_chunk_path(const struct rtrs_srv_chunk *chunk)
{
	return to_srv_path(chunk->con->con.link);
}

/* How much of the chunk its request can reach, whatever the offset claims */
static u32 rtrs_srv_used_len(const struct rtrs_srv_chunk *chunk)
{
	return min_t(u32, chunk->offset + sizeof(struct rtrs_wire_request),
		     rtrs_srv_config.chunk_size);
}

/* The work requests of one response, in the order in which they are posted */
struct rtrs_srv_response {
	struct ib_rdma_wr data;
	struct ib_send_wr invalidate;
	struct ib_reg_wr reg;
	struct ib_rdma_wr notice;
	struct ib_sge data_sge;
	struct ib_sge key_sge;
};

static u32 rtrs_srv_reply_len(const struct rtrs_srv_chunk *chunk)
{
	return chunk->status ? 0 : chunk->req.reply_len;
}

/* Where nothing has to come between them, the data carries the immediate word. */
static bool rtrs_srv_data_apart(const struct rtrs_srv_chunk *chunk)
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

/* Builds the chain from its end, and returns its start. */
static struct ib_send_wr *rtrs_srv_build_response(struct rtrs_srv_chunk *chunk,
						  struct rtrs_srv_response *rsp)
{
	u32 imm = rtrs_imm(chunk->req.invalidate ? RTRS_IMM_RESPONSE_INVALIDATED :
						   RTRS_IMM_RESPONSE,
			   rtrs_response_payload(chunk->id, chunk->status));
	struct ib_send_wr *first = &rsp->notice.wr;

	rsp->notice = (struct ib_rdma_wr) {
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
	if (rtrs_srv_data_apart(chunk)) {
		rsp->data = (struct ib_rdma_wr) { .wr.next = first, .wr.opcode = IB_WR_RDMA_WRITE };
		rtrs_srv_build_data(chunk, &rsp->data, &rsp->data_sge);
		first = &rsp->data.wr;
	} else if (rtrs_srv_reply_len(chunk)) {
		rtrs_srv_build_data(chunk, &rsp->notice, &rsp->data_sge);
	}
	return first;
}

static void rtrs_srv_post_response(struct rtrs_con *con, struct rtrs_send *send)
{
	struct rtrs_srv_chunk *chunk = container_of(send, struct rtrs_srv_chunk, send);
	struct rtrs_srv_path *path = to_srv_path(con->link);
	struct rtrs_srv_response rsp;
	struct ib_send_wr *first = rtrs_srv_build_response(chunk, &rsp);

	ib_dma_sync_single_for_device(con->link->pd->device, chunk->dma,
				      rtrs_srv_used_len(chunk), DMA_BIDIRECTIONAL);
	/* The client may use the id again as soon as it has the response. */
	cmpxchg(&path->sess->owners[chunk->id], path->token, 0);
	clear_bit_unlock(0, &chunk->busy);
	rtrs_con_post(con, first);
}

/**
 * rtrs_srv_resp_rdma() - answer a request
 * @op: the request, which is no longer the caller's, nor are its buffers
 * @status: 0 or a negative errno. The wire has room for -511 to 0, and any
 *	other value is sent as -EIO. A read's data is sent only with 0.
 *
 * Every request that rdma_ev accepted must be answered once, even if its path
 * has failed since.
 *
 * Context: Any, also inside rdma_ev.
 * Return: false if the response has to wait for the device. RTRS sends it then.
 */
bool rtrs_srv_resp_rdma(struct rtrs_srv_op *op, int status)
{
	struct rtrs_srv_chunk *chunk = container_of(op, struct rtrs_srv_chunk, op);
	struct rtrs_srv_path *path = rtrs_srv_chunk_path(chunk);
	bool sent;

	trace_rtrs_srv_response(path->link.name, chunk->id, status);
	chunk->status = status;
	chunk->send.nr_wrs = rtrs_srv_data_apart(chunk) + chunk->req.invalidate +
			     rtrs_srv_config.always_invalidate + 1;
	chunk->send.post = rtrs_srv_post_response;
	sent = rtrs_con_send(&chunk->con->con, &chunk->send);
	rtrs_srv_path_put(path);
	return sent;
}
EXPORT_SYMBOL(rtrs_srv_resp_rdma);

static bool rtrs_srv_path_open(struct rtrs_srv_path *path)
{
	/* Pairs with the release in __rtrs_srv_set_state(). */
	return smp_load_acquire(&path->state) == RTRS_SRV_CONNECTED;
}

static void rtrs_srv_deliver(struct rtrs_srv_path *path, struct rtrs_srv_chunk *chunk)
{
	const struct rtrs_request *req = &chunk->req;
	struct rtrs_srv_sess *sess = path->sess;
	void *data = page_address(chunk->page);
	unsigned int cid = chunk->con->con.cid;
	const char *fault;
	int err;

	fault = rtrs_parse_request(data, rtrs_srv_config.chunk_size, chunk->offset, &chunk->req);
	if (unlikely(fault)) {
		rtrs_link_abort(&path->link, -EPROTO, "request in chunk %u: %s", chunk->id, fault);
		return;
	}

	if (unlikely(atomic_read(&sess->nr_stale))) {
		trace_rtrs_srv_hold(path->link.name, cid, chunk->id, !req->read, req->data_len,
				    req->usr_len);
		wait_event_idle(sess->stale_wait,
				!atomic_read(&sess->nr_stale) || !rtrs_srv_path_open(path));
	}
	/* If the path closes between these two, it is still stale, and waited for. */
	if (unlikely(!rtrs_srv_path_open(path) || !refcount_inc_not_zero(&path->running)))
		return;

	trace_rtrs_srv_request(path->link.name, cid, chunk->id, !req->read, req->data_len,
			       req->usr_len);
	chunk->op.dir = req->read ? READ : WRITE;
	rtrs_io_stats_add(path->stats, chunk->op.dir, chunk->offset);
	err = sess->ctx->ops.rdma_ev(sess->priv, &chunk->op, data, req->data_len,
				     data + req->data_len, req->usr_len);
	if (err)
		rtrs_srv_resp_rdma(&chunk->op, err);
}

void rtrs_srv_deliver_work(struct work_struct *work)
{
	struct rtrs_srv_con *sc = container_of(work, struct rtrs_srv_con, deliver_work);
	struct llist_node *queue = llist_reverse_order(llist_del_all(&sc->queue));
	struct rtrs_srv_chunk *chunk, *next;

	llist_for_each_entry_safe(chunk, next, queue, entry) {
		rtrs_srv_deliver(to_srv_path(sc->con.link), chunk);
		cond_resched();
	}
}

static void rtrs_srv_queue(struct rtrs_srv_chunk *chunk)
{
	struct rtrs_srv_con *sc = chunk->con;

	ib_dma_sync_single_for_cpu(sc->con.link->pd->device, chunk->dma, rtrs_srv_used_len(chunk),
				   DMA_BIDIRECTIONAL);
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

static const char *rtrs_srv_receive(struct rtrs_con *con, u32 id, u32 offset)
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

	/* A client uses an id on one path at a time, so it has left the other. */
	owner = xchg(&path->sess->owners[id], path->token);
	if (unlikely(owner))
		rtrs_srv_fence(path->sess, owner);

	chunk->con = to_srv_con(con);
	chunk->offset = offset;
	if (rtrs_srv_config.always_invalidate) {
		chunk->send.nr_wrs = 1;
		chunk->send.post = rtrs_srv_post_invalidate;
		rtrs_con_send(con, &chunk->send);
	} else {
		rtrs_srv_queue(chunk);
	}
	return NULL;
}

bool rtrs_srv_recv(struct rtrs_con *con, u32 imm, const struct rtrs_wire_rkey_rsp *msg)
{
	unsigned int offset_bits = rtrs_offset_bits(rtrs_srv_config.queue_depth);
	u32 payload = FIELD_GET(RTRS_IMM_PAYLOAD, imm);
	u32 id = payload >> offset_bits;
	const char *fault;

	switch (FIELD_GET(RTRS_IMM_TYPE, imm)) {
	case RTRS_IMM_REQUEST:
		fault = rtrs_srv_receive(con, id, payload & (BIT(offset_bits) - 1));
		if (unlikely(fault))
			rtrs_link_abort(con->link, -EPROTO, "request in chunk %u: %s", id, fault);
		return true;
	case RTRS_IMM_FENCE:
		rtrs_srv_fence(to_srv_path(con->link)->sess, payload);
		return true;
	default:
		return false;
	}
}
