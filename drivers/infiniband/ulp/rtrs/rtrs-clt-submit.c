// SPDX-License-Identifier: GPL-2.0-only
/*
 * Submitting a request on one link: mapping its data and building its work requests.
 *
 * In the plain protocol a request is one RDMA WRITE with immediate data. With packed messages
 * it is a record, preceded by an RDMA WRITE if it is a write that is not inline. In both cases
 * a REG_MR comes first if the data needs one.
 *
 * Inline data is copied to the permit's buffer. The device may read that buffer again for a
 * retransmission, even after the response. That is harmless, because the buffer stays mapped
 * and the server discards the duplicate. So an inline write needs no send completion.
 */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <trace/events/rtrs.h>

#include "rtrs-clt.h"

/* Whether the device reads the user's buffer */
static bool rtrs_clt_writes_data(const struct rtrs_clt_slot *slot)
{
	return slot->permit->dir == WRITE && slot->nr_mapped;
}

static struct ib_sge rtrs_clt_buf_sge(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot,
				      u32 offset, u32 len)
{
	ib_dma_sync_single_for_device(cl->link.pd->device, slot->buf_dma, offset + len,
				      DMA_TO_DEVICE);
	return rtrs_sge(&cl->link, slot->buf_dma + offset, len);
}

/* Writes the plain protocol's header after the user message, and returns an SGE for both. */
static struct ib_sge rtrs_clt_build_header(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot)
{
	struct rtrs_permit *permit = slot->permit;
	struct rtrs_wire_request *hdr = permit->buf + RTRS_CLT_USR_OFFSET + permit->usr_len;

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
	return rtrs_clt_buf_sge(cl, slot, RTRS_CLT_USR_OFFSET,
				permit->usr_len + rtrs_clt_hdr_size(permit));
}

/* Writes a record's header before the user message, and returns an SGE for the record. */
static struct ib_sge rtrs_clt_build_record(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot)
{
	struct rtrs_permit *permit = slot->permit;
	struct rtrs_wire_packed_req *hdr = permit->buf;

	*hdr = (struct rtrs_wire_packed_req) {
		.type = cpu_to_le16(permit->dir == READ ? RTRS_MSG_READ : RTRS_MSG_WRITE),
		.id = cpu_to_le16(permit->id),
		.usr_len = cpu_to_le32(permit->usr_len),
		.data_len = cpu_to_le32(permit->data_len),
	};
	if (permit->dir == READ && slot->registered) {
		hdr->addr = cpu_to_le64(slot->mr->iova);
		hdr->rkey = cpu_to_le32(slot->mr->rkey);
	}
	return rtrs_clt_buf_sge(cl, slot, 0, slot->item.len);
}

/* Fills slot->sges with the data of a write, and returns their number. */
static int rtrs_clt_gather(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot)
{
	struct scatterlist *sg;
	int i;

	if (slot->registered) {
		slot->sges[0] = (struct ib_sge) {
			.addr = slot->mr->iova,
			.length = slot->permit->data_len,
			.lkey = slot->mr->lkey,
		};
		return 1;
	}
	for_each_sg(slot->permit->sg, sg, slot->nr_mapped, i)
		slot->sges[i] = rtrs_sge(&cl->link, sg_dma_address(sg), sg_dma_len(sg));
	return slot->nr_mapped;
}

/* Adds an RDMA WRITE to the request's chunk, with the data if the request is a write. */
static struct ib_rdma_wr *rtrs_clt_add_write(struct rtrs_con *con, struct rtrs_clt_slot *slot,
					     enum ib_wr_opcode opcode)
{
	struct ib_rdma_wr *write = &rtrs_batch_add_wr(&con->batch, opcode)->rdma;
	struct rtrs_clt_link *cl = to_clt_link(con->link);

	write->remote_addr = cl->chunks[slot->permit->id].addr;
	write->rkey = cl->chunks[slot->permit->id].rkey;
	write->wr.sg_list = slot->sges;
	if (rtrs_clt_writes_data(slot)) {
		write->wr.num_sge = rtrs_clt_gather(cl, slot);
		write->wr.send_flags = IB_SEND_SIGNALED;
		write->wr.wr_cqe = &slot->cqe;
		slot->cqe.done = rtrs_clt_write_done;
	}
	return write;
}

static void rtrs_clt_build_plain(struct rtrs_con *con, struct rtrs_clt_slot *slot)
{
	struct ib_rdma_wr *write = rtrs_clt_add_write(con, slot, IB_WR_RDMA_WRITE_WITH_IMM);
	struct rtrs_clt_link *cl = to_clt_link(con->link);
	struct rtrs_permit *permit = slot->permit;
	u32 payload = permit->id << rtrs_offset_bits(cl->limits.queue_depth) |
		      (permit->data_len + permit->usr_len);

	write->wr.ex.imm_data = cpu_to_be32(rtrs_imm(RTRS_IMM_REQUEST, payload));
	if (permit->dir == READ)
		write->remote_addr += permit->data_len;
	slot->sges[write->wr.num_sge++] = rtrs_clt_build_header(cl, slot);
}

/**
 * rtrs_clt_build() - add a request to a connection's batch
 * @con: the connection
 * @item: the request
 *
 * This adds exactly what rtrs_clt_size_item() has counted.
 */
void rtrs_clt_build(struct rtrs_con *con, struct rtrs_item *item)
{
	struct rtrs_clt_slot *slot = container_of(item, struct rtrs_clt_slot, item);

	if (slot->registered)
		rtrs_mr_build_reg(&rtrs_batch_add_wr(&con->batch, IB_WR_REG_MR)->reg, slot->mr,
				  slot->permit->dir == READ ? RTRS_MR_WRITABLE : 0);
	if (!rtrs_con_is_packed(con)) {
		rtrs_clt_build_plain(con, slot);
		return;
	}
	if (rtrs_clt_writes_data(slot))
		rtrs_clt_add_write(con, slot, IB_WR_RDMA_WRITE);
	rtrs_batch_add_sge(&con->batch, rtrs_clt_build_record(to_clt_link(con->link), slot));
}

static void rtrs_clt_size_item(struct rtrs_con *con, struct rtrs_clt_slot *slot)
{
	struct rtrs_permit *permit = slot->permit;
	struct rtrs_item *item = &slot->item;

	if (!rtrs_con_is_packed(con)) {
		item->nr_wrs = slot->registered + 1;
		item->nr_sges = 0;
		item->len = 0;
		return;
	}
	item->nr_wrs = slot->registered + rtrs_clt_writes_data(slot);
	item->nr_sges = 1;
	item->len = RTRS_CLT_USR_OFFSET + permit->usr_len;
	if (slot->is_inline && permit->dir == WRITE)
		item->len += permit->data_len;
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

/*
 * Posts the fences that must precede a request, and only then queues the request. Submitters
 * that race here send some fences twice, which does no harm.
 */
static void rtrs_clt_post_fences(struct rtrs_con *con, struct rtrs_send *send)
{
	struct rtrs_clt_slot *slot = container_of(send, struct rtrs_clt_slot, send);
	unsigned int end = slot->first_fence + slot->nr_fences;
	struct rtrs_clt_link *cl = to_clt_link(con->link);

	for (unsigned int i = slot->first_fence; i != end; i++) {
		u32 token = READ_ONCE(cl->path->sess->fences[i % RTRS_CLT_FENCES]);

		rtrs_con_post_imm(con, rtrs_imm(RTRS_IMM_FENCE, token));
	}
	atomic_set_release(&cl->cons[con->cid].fenced, end);
	rtrs_batch_queue(con, &slot->item, false);
}

static int rtrs_clt_map(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot,
			struct rtrs_permit *permit)
{
	enum dma_data_direction dir = rtrs_clt_dma_dir(permit);
	int nr_mapped, err;

	nr_mapped = rtrs_dma_map_sg(&cl->link, permit->sg, permit->sg_cnt, dir);
	if (unlikely(nr_mapped < 0))
		return nr_mapped;
	slot->nr_mapped = nr_mapped;
	if (permit->dir == WRITE && nr_mapped <= cl->max_gather)
		return 0;

	slot->registered = true;
	err = rtrs_mr_map(&cl->link, slot->mr, permit->sg, nr_mapped, RTRS_CLT_PAGE_SIZE);
	if (unlikely(err))
		ib_dma_unmap_sg(cl->link.pd->device, permit->sg, permit->sg_cnt, dir);
	return err;
}

/* Copies the request's data if it is an inline write, and maps it if it is not inline. */
static int rtrs_clt_prepare_data(struct rtrs_con *con, struct rtrs_clt_slot *slot,
				 struct rtrs_permit *permit)
{
	slot->nr_mapped = 0;
	slot->registered = false;
	slot->is_inline = rtrs_con_is_packed(con) &&
			  rtrs_is_inline(permit->data_len, permit->usr_len);
	if (!permit->data_len)
		return 0;
	if (!slot->is_inline)
		return rtrs_clt_map(to_clt_link(con->link), slot, permit);
	if (permit->dir == WRITE)
		sg_copy_to_buffer(permit->sg, permit->sg_cnt,
				  permit->buf + RTRS_CLT_USR_OFFSET + permit->usr_len,
				  permit->data_len);
	return 0;
}

static bool rtrs_clt_request_fits(struct rtrs_con *con, const struct rtrs_permit *permit)
{
	const struct rtrs_limits *limits = &to_clt_link(con->link)->limits;

	return permit->data_len <= limits->max_io_size &&
	       permit->usr_len + rtrs_clt_hdr_size(permit) <= limits->max_hdr_size &&
	       (permit->usr_len <= RTRS_PACKED_USR_MAX || !rtrs_con_is_packed(con));
}

/**
 * rtrs_clt_submit() - send a request on a link
 * @cl: the link
 * @permit: the request's permit
 * @more: the request may be held back until rtrs_clt_flush()
 *
 * Context: Under RCU.
 * Return: 0 if the link now owns the request, which may already have completed. Otherwise an
 * error as for rtrs_clt_request().
 */
int rtrs_clt_submit(struct rtrs_clt_link *cl, struct rtrs_permit *permit, bool more)
{
	struct rtrs_clt_slot *slot = &cl->slots[permit->id];
	struct rtrs_clt_con *cc = &cl->cons[permit->cid];
	struct rtrs_clt_path *path = cl->path;
	struct rtrs_con *con = &cc->con;
	int err;

	if (unlikely(!rtrs_clt_request_fits(con, permit))) {
		rtrs_err(&cl->link, "request too large: %u bytes of data, %u of message",
			 permit->data_len, permit->usr_len);
		return -EMSGSIZE;
	}
	err = rtrs_clt_prepare_data(con, slot, permit);
	if (unlikely(err))
		return err;

	trace_rtrs_clt_request(cl->link.name, permit->cid, permit->id, permit->dir == WRITE,
			       permit->data_len, permit->usr_len);
	rtrs_io_stats_add(&path->stats->io, permit->dir, permit->data_len + permit->usr_len);
	atomic_inc(&path->inflight);

	slot->permit = permit;
	slot->abandoned = false;
	slot->ended = false;
	rtrs_clt_size_item(con, slot);
	WRITE_ONCE(slot->con, con);
	/* Pairs with the acquire in rtrs_clt_check_id(). */
	atomic_set_release(&slot->waits, RTRS_CLT_WAIT_POSTED | RTRS_CLT_WAIT_RESPONSE |
					 (rtrs_clt_writes_data(slot) ? RTRS_CLT_WAIT_SENT : 0));

	rtrs_clt_count_fences(path->sess, cc, slot);
	if (unlikely(slot->nr_fences)) {
		slot->send.nr_wrs = slot->nr_fences;
		slot->send.post = rtrs_clt_post_fences;
		rtrs_con_send(con, &slot->send);
		return 0;
	}
	rtrs_batch_queue(con, &slot->item, more);
	if (more)
		set_bit(con->cid, cl->held_cons);
	return 0;
}
