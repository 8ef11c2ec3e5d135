// SPDX-License-Identifier: GPL-2.0-only
/*
 * Completing a request on one link.
 *
 * The submitter owns a request until it is queued. slot->waits then lists the events that
 * the request waits for. Whoever clears the last one owns the request, invalidates its MR
 * if it has one, and completes it. If the link fails at any point, the request stays in its
 * slot, and rtrs_clt_move_requests() takes it over once the link is quiesced. Every request
 * ends in rtrs_clt_complete().
 *
 * An abandoned request completes early, but keeps its slot until the response arrives. The
 * server may still write the data of a read, and an invalid rkey would break the
 * connection. So the same rkey is registered again, over a scratch page (the sink).
 *
 * The client never asks the server to invalidate an rkey. That would cost an extra message,
 * and the client could not trust the server to do it.
 */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <trace/events/rtrs.h>

#include "rtrs-clt.h"

#define RTRS_CLT_POLL_BUDGET	64

/**
 * rtrs_clt_complete() - call a request's conf_fn
 * @cl: the link that last carried the request
 * @permit: the request's permit
 * @status: 0 or a negative errno
 */
void rtrs_clt_complete(struct rtrs_clt_link *cl, struct rtrs_permit *permit, int status)
{
	trace_rtrs_clt_complete(cl->link.name, permit->id, status);
	permit->last_link = cl->id;
	RCU_INIT_POINTER(permit->link, NULL);
	permit->ops.conf_fn(permit->ops.priv, status);
}

static void rtrs_clt_unmap(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot)
{
	struct rtrs_permit *permit = slot->permit;

	if (slot->nr_mapped)
		ib_dma_unmap_sg(cl->link.pd->device, permit->sg, permit->sg_cnt,
				rtrs_clt_dma_dir(permit));
	slot->nr_mapped = 0;
}

/**
 * rtrs_clt_release_slot() - unmap a request's data, and free its slot
 * @cl: the link
 * @slot: the request's slot
 *
 * Return: the request's permit.
 */
struct rtrs_permit *rtrs_clt_release_slot(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot)
{
	struct rtrs_permit *permit = slot->permit;

	rtrs_clt_unmap(cl, slot);
	slot->permit = NULL;
	atomic_dec(&cl->path->inflight);
	return permit;
}

static void rtrs_clt_finish(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot)
{
	struct rtrs_permit *permit = rtrs_clt_release_slot(cl, slot);
	unsigned int cpu = raw_smp_processor_id();

	if (unlikely(slot->abandoned)) {
		rtrs_clt_clear_stale(cl->path->sess, permit);
		return;
	}
	if (permit->cid && permit->cpu != cpu) {
		atomic_inc(&per_cpu_ptr(cl->path->stats, permit->cpu)->migrated_from);
		atomic_inc(&per_cpu_ptr(cl->path->stats, cpu)->migrated_to);
	}
	rtrs_clt_complete(cl, permit, slot->status);
}

static void rtrs_clt_invalidate_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rtrs_con *con = cq->cq_context;

	if (rtrs_con_wc_ok(con, wc, "invalidation"))
		rtrs_clt_finish(to_clt_link(con->link),
				container_of(wc->wr_cqe, struct rtrs_clt_slot, cqe));
}

static void rtrs_clt_post_invalidate(struct rtrs_con *con, struct rtrs_send *send)
{
	struct rtrs_clt_slot *slot = container_of(send, struct rtrs_clt_slot, send);

	slot->cqe.done = rtrs_clt_invalidate_done;
	rtrs_mr_post_invalidate(con, slot->mr, &slot->cqe);
}

static void rtrs_clt_clear_wait(struct rtrs_con *con, struct rtrs_clt_slot *slot,
				unsigned int done)
{
	if (atomic_fetch_andnot(done, &slot->waits) != done)
		return;

	if (slot->registered) {
		slot->send.nr_wrs = 1;
		slot->send.post = rtrs_clt_post_invalidate;
		rtrs_con_send(con, &slot->send);
	} else {
		rtrs_clt_finish(to_clt_link(con->link), slot);
	}
}

static void rtrs_clt_post_sink(struct rtrs_con *con, struct rtrs_send *send)
{
	struct rtrs_clt_slot *slot = container_of(send, struct rtrs_clt_slot, send);
	struct rtrs_clt_link *cl = to_clt_link(con->link);
	u32 pages = DIV_ROUND_UP((u32)slot->mr->iova % RTRS_CLT_PAGE_SIZE + slot->permit->data_len,
				 RTRS_CLT_PAGE_SIZE);
	struct ib_reg_wr reg = {
		.wr.opcode = IB_WR_REG_MR,
		.mr = slot->mr,
		.key = slot->mr->rkey,
		.access = RTRS_MR_WRITABLE,
	};

	if (pages > cl->max_segments ||
	    rtrs_mr_map(con->link, slot->mr, cl->sink_sg, pages, RTRS_CLT_PAGE_SIZE)) {
		rtrs_link_abort(con->link, -EINVAL, "cannot remap an abandoned read");
		return;
	}
	rtrs_con_post(con, &reg.wr);
	rtrs_clt_clear_wait(con, slot, RTRS_CLT_WAIT_REVOKED);
}

/* Neither the device nor the server can reach the user's buffer any more. */
static void rtrs_clt_end_early(struct rtrs_con *con, struct rtrs_clt_slot *slot)
{
	struct rtrs_clt_link *cl = to_clt_link(con->link);

	rtrs_clt_unmap(cl, slot);
	slot->ended = true;
	slot->registered &= slot->permit->dir == READ;
	rtrs_clt_complete(cl, slot->permit, -ETIMEDOUT);

	if (slot->registered) {
		slot->send.post = rtrs_clt_post_sink;
		rtrs_con_send(con, &slot->send);
	} else {
		rtrs_clt_clear_wait(con, slot, RTRS_CLT_WAIT_REVOKED);
	}
}

static void rtrs_clt_revoke_done(struct ib_cq *cq, struct ib_wc *wc)
{
	if (rtrs_con_wc_ok(cq->cq_context, wc, "invalidation"))
		rtrs_clt_end_early(cq->cq_context,
				   container_of(wc->wr_cqe, struct rtrs_clt_slot, cqe));
}

static void rtrs_clt_post_revoke(struct rtrs_con *con, struct rtrs_send *send)
{
	struct rtrs_clt_slot *slot = container_of(send, struct rtrs_clt_slot, send);

	slot->cqe.done = rtrs_clt_revoke_done;
	rtrs_mr_post_invalidate(con, slot->mr, &slot->cqe);
}

/**
 * rtrs_clt_abandon_slot() - complete a request early with -ETIMEDOUT
 * @cl: a link that has not failed
 * @slot: the request's slot
 *
 * Context: Under RCU.
 * Return: false, with nothing done, unless the request waits only for its response.
 */
bool rtrs_clt_abandon_slot(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot)
{
	int waits = RTRS_CLT_WAIT_RESPONSE;

	if (!atomic_try_cmpxchg(&slot->waits, &waits, waits | RTRS_CLT_WAIT_REVOKED))
		return false;

	slot->abandoned = true;
	rtrs_clt_mark_stale(cl->path->sess, slot->permit);
	if (slot->registered) {
		slot->send.nr_wrs = 1;
		slot->send.post = rtrs_clt_post_revoke;
		rtrs_con_send(slot->con, &slot->send);
	} else {
		rtrs_clt_end_early(slot->con, slot);
	}
	return true;
}

void rtrs_clt_posted(struct rtrs_con *con, struct rtrs_item *item)
{
	rtrs_clt_clear_wait(con, container_of(item, struct rtrs_clt_slot, item),
			    RTRS_CLT_WAIT_POSTED);
}

void rtrs_clt_write_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rtrs_con *con = cq->cq_context;

	if (rtrs_con_wc_ok(con, wc, "write"))
		rtrs_clt_clear_wait(con, container_of(wc->wr_cqe, struct rtrs_clt_slot, cqe),
				    RTRS_CLT_WAIT_SENT);
}

static const char *rtrs_clt_check_id(struct rtrs_con *con, u32 id)
{
	struct rtrs_clt_link *cl = to_clt_link(con->link);

	/* Pairs with the release in rtrs_clt_set_state(); before it there may be no slots. */
	if (smp_load_acquire(&cl->path->state) != RTRS_CLT_CONNECTED || id >= cl->nr_slots)
		return "no such request";
	if (!(atomic_read_acquire(&cl->slots[id].waits) & RTRS_CLT_WAIT_RESPONSE) ||
	    READ_ONCE(cl->slots[id].con) != con)
		return "no such request on this connection";
	return NULL;
}

static const char *rtrs_clt_check_response(struct rtrs_con *con, u32 id,
					   const struct rtrs_wire_rkey_rsp *msg)
{
	struct rtrs_clt_link *cl = to_clt_link(con->link);
	const char *error = rtrs_clt_check_id(con, id);

	if (error)
		return error;
	if (rtrs_con_is_packed(con))
		return "not in a packed message";
	if (!msg)
		return cl->limits.new_rkey ? "no new key" : NULL;
	if (le16_to_cpu(msg->type) != RTRS_MSG_RKEY_RSP || le16_to_cpu(msg->id) != id)
		return "malformed key message";
	return NULL;
}

static void rtrs_clt_pass_notice(struct rtrs_clt_sess *sess)
{
	void (*notice)(void *priv) = READ_ONCE(sess->notice);

	if (notice)
		notice(sess->ops.priv);
}

/**
 * rtrs_clt_recv() - handle a response or a notice
 * @con: the connection
 * @imm: the immediate data
 * @msg: the RKEY_RSP message that came with it, or NULL
 *
 * Return: false if the message type is unknown.
 */
bool rtrs_clt_recv(struct rtrs_con *con, u32 imm, const struct rtrs_wire_rkey_rsp *msg)
{
	struct rtrs_clt_link *cl = to_clt_link(con->link);
	u32 id = FIELD_GET(RTRS_IMM_RSP_ID, imm);
	const char *error;

	switch (FIELD_GET(RTRS_IMM_TYPE, imm)) {
	case RTRS_IMM_RESPONSE:
		error = rtrs_clt_check_response(con, id, msg);
		break;
	case RTRS_IMM_RESPONSE_INVALIDATED:
		error = "unsolicited remote invalidation";
		break;
	case RTRS_IMM_NOTICE:
		rtrs_clt_pass_notice(cl->path->sess);
		return true;
	default:
		return false;
	}
	if (unlikely(error)) {
		rtrs_link_abort(con->link, -EPROTO, "response for chunk %u: %s", id, error);
		return true;
	}

	if (msg)
		cl->chunks[id].rkey = le32_to_cpu(msg->rkey);
	cl->slots[id].status = -(int)FIELD_GET(RTRS_IMM_RSP_ERRNO, imm);
	rtrs_clt_clear_wait(con, &cl->slots[id], RTRS_CLT_WAIT_RESPONSE);
	return true;
}

/* An abandoned request's buffer belongs to the user again, so its data is dropped. */
static void rtrs_clt_copy_inline(struct rtrs_clt_slot *slot, const struct rtrs_packed_rsp *rsp)
{
	struct rtrs_permit *permit = slot->permit;

	/* While this bit is set, rtrs_clt_abandon_slot() cannot start. */
	if (atomic_fetch_or(RTRS_CLT_WAIT_COPIED, &slot->waits) & RTRS_CLT_WAIT_REVOKED ||
	    slot->abandoned)
		return;
	sg_copy_from_buffer(permit->sg, permit->sg_cnt, rsp->data, rsp->len);
}

/**
 * rtrs_clt_unpack() - handle the next response in a packed message
 * @con: the connection
 * @cursor: the rest of the message
 *
 * Return: NULL, or a description of the error.
 */
const char *rtrs_clt_unpack(struct rtrs_con *con, struct rtrs_cursor *cursor)
{
	struct rtrs_clt_link *cl = to_clt_link(con->link);
	struct rtrs_clt_slot *slot;
	struct rtrs_packed_rsp rsp;
	const char *error;
	bool has_data;
	u32 id;

	error = rtrs_parse_packed_rsp(cursor, &rsp);
	if (unlikely(error))
		return error;
	id = FIELD_GET(RTRS_IMM_RSP_ID, rsp.result);
	error = rtrs_clt_check_id(con, id);
	if (unlikely(error))
		return error;

	slot = &cl->slots[id];
	slot->status = -(int)FIELD_GET(RTRS_IMM_RSP_ERRNO, rsp.result);
	has_data = slot->is_inline && slot->permit->dir == READ && !slot->status;
	if (unlikely(rsp.len != (has_data ? slot->permit->data_len : 0)))
		return "wrong data length";
	if (rsp.len)
		rtrs_clt_copy_inline(slot, &rsp);
	cl->chunks[id].rkey = rsp.rkey;
	rtrs_clt_clear_wait(con, slot, RTRS_CLT_WAIT_RESPONSE |
				       (rsp.len ? RTRS_CLT_WAIT_COPIED : 0));
	return NULL;
}

/**
 * rtrs_clt_poll() - process the completions of a polled connection
 * @cc: the connection
 *
 * Return: the number of completions; 0 if another CPU is polling.
 */
int rtrs_clt_poll(struct rtrs_clt_con *cc)
{
	int done;

	if (!spin_trylock(&cc->poll_lock))
		return 0;
	done = ib_process_cq_direct(cc->con.cq, RTRS_CLT_POLL_BUDGET);
	spin_unlock(&cc->poll_lock);
	return done;
}
