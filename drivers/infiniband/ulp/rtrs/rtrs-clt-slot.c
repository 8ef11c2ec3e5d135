// SPDX-License-Identifier: GPL-2.0-only
/*
 * Posting and completing a request on one link.
 *
 * The submitter owns a request until it is posted. slot->waits then lists the events that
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

enum rtrs_clt_wait {
	/* Keeps a premature response from invalidating the MR before REG_MR is posted. */
	RTRS_CLT_WAIT_POSTED	= BIT(0),
	RTRS_CLT_WAIT_RESPONSE	= BIT(1),
	/* Until a write is acknowledged, the device may read its data again. */
	RTRS_CLT_WAIT_SENT	= BIT(2),
	/* The MR of an abandoned request is being invalidated. */
	RTRS_CLT_WAIT_REVOKED	= BIT(3),
};

static enum dma_data_direction rtrs_clt_dma_dir(const struct rtrs_permit *permit)
{
	return permit->dir == READ ? DMA_FROM_DEVICE : DMA_TO_DEVICE;
}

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
				enum rtrs_clt_wait done)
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

static void rtrs_clt_write_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rtrs_con *con = cq->cq_context;

	if (rtrs_con_wc_ok(con, wc, "write"))
		rtrs_clt_clear_wait(con, container_of(wc->wr_cqe, struct rtrs_clt_slot, cqe),
				    RTRS_CLT_WAIT_SENT);
}

static const char *rtrs_clt_check_response(struct rtrs_con *con, u32 id,
					   const struct rtrs_wire_rkey_rsp *msg)
{
	struct rtrs_clt_link *cl = to_clt_link(con->link);

	/* Pairs with the release in rtrs_clt_set_state(); before it there may be no slots. */
	if (smp_load_acquire(&cl->path->state) != RTRS_CLT_CONNECTED || id >= cl->nr_slots)
		return "no such request";
	if (!(atomic_read_acquire(&cl->slots[id].waits) & RTRS_CLT_WAIT_RESPONSE) ||
	    READ_ONCE(cl->slots[id].con) != con)
		return "no such request on this connection";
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

/* Writes the header after the user message, and returns an SGE that covers both. */
static struct ib_sge rtrs_clt_build_msg(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot)
{
	struct rtrs_permit *permit = slot->permit;
	struct rtrs_wire_request *hdr = permit->msg + permit->usr_len;
	u32 len = permit->usr_len + rtrs_clt_hdr_size(permit);

	hdr->type = cpu_to_le16(permit->dir == READ ? RTRS_MSG_READ : RTRS_MSG_WRITE);
	hdr->usr_len = cpu_to_le16(permit->usr_len);
	if (permit->dir == READ) {
		hdr->flags = 0;
		hdr->nr_descs = cpu_to_le16(slot->registered);
		if (slot->registered) {
			hdr->desc.addr = cpu_to_le64(slot->mr->iova);
			hdr->desc.rkey = cpu_to_le32(slot->mr->rkey);
			hdr->desc.len = cpu_to_le32(permit->data_len);
		}
	}
	ib_dma_sync_single_for_device(cl->link.pd->device, slot->msg_dma, len, DMA_TO_DEVICE);
	return rtrs_sge(&cl->link, slot->msg_dma, len);
}

static int rtrs_clt_gather(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot, struct ib_sge *sge)
{
	struct scatterlist *sg;
	int i;

	if (slot->registered) {
		*sge = (struct ib_sge) {
			.addr = slot->mr->iova,
			.length = slot->permit->data_len,
			.lkey = slot->mr->lkey,
		};
		return 1;
	}
	for_each_sg(slot->permit->sg, sg, slot->nr_mapped, i)
		sge[i] = rtrs_sge(&cl->link, sg_dma_address(sg), sg_dma_len(sg));
	return slot->nr_mapped;
}

static void rtrs_clt_count_fences(struct rtrs_clt_sess *sess, struct rtrs_clt_con *cc,
				  struct rtrs_clt_slot *slot)
{
	unsigned int fenced = atomic_read_acquire(&cc->fenced);
	/* Pairs with the release in rtrs_clt_link_failed(). */
	unsigned int end = smp_load_acquire(&sess->nr_fences);

	slot->nr_fences = min(end - fenced, RTRS_CLT_FENCES);
	slot->first_fence = end - slot->nr_fences;
}

/* Submitters that race here send some fences twice, which does no harm. */
static void rtrs_clt_post_fences(struct rtrs_clt_sess *sess, struct rtrs_clt_con *cc,
				 struct rtrs_clt_slot *slot)
{
	unsigned int end = slot->first_fence + slot->nr_fences;

	for (unsigned int i = slot->first_fence; i != end; i++) {
		u32 token = READ_ONCE(sess->fences[i % RTRS_CLT_FENCES]);

		rtrs_con_post_imm(&cc->con, rtrs_imm(RTRS_IMM_FENCE, token));
	}
	atomic_set_release(&cc->fenced, end);
}

static void rtrs_clt_post_request(struct rtrs_con *con, struct rtrs_send *send)
{
	struct rtrs_clt_slot *slot = container_of(send, struct rtrs_clt_slot, send);
	int waits = RTRS_CLT_WAIT_POSTED | RTRS_CLT_WAIT_RESPONSE;
	struct rtrs_clt_link *cl = to_clt_link(con->link);
	struct rtrs_permit *permit = slot->permit;
	u32 payload = permit->id << rtrs_offset_bits(cl->limits.queue_depth) |
		      (permit->data_len + permit->usr_len);
	struct ib_sge sge[RTRS_CLT_GATHER_MAX + 1];
	struct ib_rdma_wr write = {
		.wr.opcode = IB_WR_RDMA_WRITE_WITH_IMM,
		.wr.ex.imm_data = cpu_to_be32(rtrs_imm(RTRS_IMM_REQUEST, payload)),
		.wr.sg_list = sge,
		.remote_addr = cl->chunks[permit->id].addr,
		.rkey = cl->chunks[permit->id].rkey,
	};
	struct ib_send_wr *first = &write.wr;
	struct ib_reg_wr reg;

	if (unlikely(slot->nr_fences))
		rtrs_clt_post_fences(cl->path->sess, &cl->cons[con->cid], slot);

	if (slot->registered) {
		rtrs_mr_build_reg(&reg, slot->mr, permit->dir == READ ? RTRS_MR_WRITABLE : 0);
		reg.wr.next = first;
		first = &reg.wr;
	}
	if (permit->dir == READ) {
		write.remote_addr += permit->data_len;
	} else if (slot->nr_mapped) {
		write.wr.num_sge = rtrs_clt_gather(cl, slot, sge);
		write.wr.send_flags = IB_SEND_SIGNALED;
		write.wr.wr_cqe = &slot->cqe;
		slot->cqe.done = rtrs_clt_write_done;
		waits |= RTRS_CLT_WAIT_SENT;
	}
	sge[write.wr.num_sge++] = rtrs_clt_build_msg(cl, slot);

	WRITE_ONCE(slot->con, con);
	atomic_set_release(&slot->waits, waits);
	rtrs_con_post(con, first);
	rtrs_clt_clear_wait(con, slot, RTRS_CLT_WAIT_POSTED);
}

static int rtrs_clt_map(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot,
			struct rtrs_permit *permit)
{
	int nr_mapped, err;

	slot->nr_mapped = 0;
	slot->registered = false;
	if (!permit->data_len)
		return 0;

	nr_mapped = rtrs_dma_map_sg(&cl->link, permit->sg, permit->sg_cnt,
				    rtrs_clt_dma_dir(permit));
	if (unlikely(nr_mapped < 0))
		return nr_mapped;
	slot->nr_mapped = nr_mapped;
	if (permit->dir == WRITE && nr_mapped <= cl->max_gather)
		return 0;

	slot->registered = true;
	err = rtrs_mr_map(&cl->link, slot->mr, permit->sg, nr_mapped, RTRS_CLT_PAGE_SIZE);
	if (unlikely(err))
		ib_dma_unmap_sg(cl->link.pd->device, permit->sg, permit->sg_cnt,
				rtrs_clt_dma_dir(permit));
	return err;
}

/**
 * rtrs_clt_submit() - map a request's data, and send the request on a link
 * @cl: the link
 * @permit: the request's permit
 *
 * Context: Under RCU.
 * Return: 0 if the link now owns the request, which may already have completed. Otherwise
 * an error as for rtrs_clt_request().
 */
int rtrs_clt_submit(struct rtrs_clt_link *cl, struct rtrs_permit *permit)
{
	struct rtrs_clt_slot *slot = &cl->slots[permit->id];
	struct rtrs_clt_con *cc = &cl->cons[permit->cid];
	struct rtrs_clt_path *path = cl->path;
	int err;

	if (unlikely(permit->data_len > cl->limits.max_io_size ||
		     permit->usr_len + rtrs_clt_hdr_size(permit) > cl->limits.max_hdr_size)) {
		rtrs_err(&cl->link, "request too large: %u bytes of data, %u of message",
			 permit->data_len, permit->usr_len);
		return -EMSGSIZE;
	}
	err = rtrs_clt_map(cl, slot, permit);
	if (unlikely(err))
		return err;

	trace_rtrs_clt_request(cl->link.name, permit->cid, permit->id, permit->dir == WRITE,
			       permit->data_len, permit->usr_len);
	rtrs_io_stats_add(&path->stats->io, permit->dir, permit->data_len + permit->usr_len);
	atomic_inc(&path->inflight);

	slot->permit = permit;
	slot->abandoned = false;
	slot->ended = false;
	rtrs_clt_count_fences(path->sess, cc, slot);
	slot->send.nr_wrs = slot->nr_fences + slot->registered + 1;
	slot->send.post = rtrs_clt_post_request;
	rtrs_con_send(&cc->con, &slot->send);
	return 0;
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
