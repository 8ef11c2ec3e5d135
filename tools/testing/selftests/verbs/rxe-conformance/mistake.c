// SPDX-License-Identifier: GPL-2.0-only
#include "mistake.h"

#define REQUEST_LEN	3000
#define WR_KERNEL_REG_MR 0x20

static u32 foreign_key(struct endpoint *ep)
{
	struct ibv_pd *pd = ibv_alloc_pd(ep->context);
	struct ibv_mr *mr;

	CHECK(pd);
	mr = ibv_reg_mr(pd, ep->buffer, ep->setup.buffer_len, ep->setup.mr_access);
	CHECK(mr);
	return mr->rkey;
}

static u32 stale_key(struct endpoint *ep)
{
	struct ibv_mr *mr = register_range(ep, 0, ep->setup.buffer_len, ep->setup.mr_access);
	u32 key = mr->rkey;

	CHECK_EQ(ibv_dereg_mr(mr), 0);
	return key;
}

static u32 key_without(struct endpoint *ep, u32 access)
{
	return register_range(ep, 0, ep->setup.buffer_len, ep->setup.mr_access & ~access)->rkey;
}

static u32 read_only_key(struct endpoint *ep)
{
	return register_range(ep, 0, ep->setup.buffer_len, IBV_ACCESS_REMOTE_READ)->lkey;
}

static u32 *rkey_of(struct scene *s)
{
	if (is_atomic(s->wqe->wr.opcode))
		return &s->wqe->wr.wr.atomic.rkey;
	return s->wqe->wr.opcode == WR_FLUSH ? &flush_operands(s->wqe)->rkey :
					       &s->wqe->wr.wr.rdma.rkey;
}

static u32 right_for(u32 opcode)
{
	if (is_atomic(opcode))
		return IBV_ACCESS_REMOTE_ATOMIC;
	if (opcode == WR_FLUSH)
		return ACCESS_FLUSH_GLOBAL;
	return opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
}

static void lkey_tag(struct scene *s)
{
	s->wqe->dma.sge[0].lkey ^= 1;
}

static void lkey_zero(struct scene *s)
{
	s->wqe->dma.sge[0].lkey = 0;
}

static void lkey_foreign(struct scene *s)
{
	s->wqe->dma.sge[0].lkey = foreign_key(&s->a);
}

static void lkey_stale(struct scene *s)
{
	s->wqe->dma.sge[0].lkey = stale_key(&s->a);
}

static void lkey_read_only(struct scene *s)
{
	s->wqe->dma.sge[0].lkey = read_only_key(&s->a);
}

static void lkey_of_a_window(struct scene *s)
{
	struct ibv_mw *mw = ibv_alloc_mw(s->a.pd, IBV_MW_TYPE_1);

	CHECK(mw);
	s->wqe->dma.sge[0].lkey = mw->rkey;
}

static void local_before(struct scene *s)
{
	s->wqe->dma.sge[0].addr--;
}

static void local_beyond(struct scene *s)
{
	s->wqe->dma.sge[0].addr += s->a.setup.buffer_len - REQUEST_LEN + 1;
}

static void local_wraps(struct scene *s)
{
	s->wqe->dma.sge[0].addr = -8;
}

/* The sum is small in 32 bits. */
static void too_long(struct scene *s)
{
	s->wqe->dma.num_sge = 3;
	s->wqe->dma.sge[1] = s->wqe->dma.sge[0];
	s->wqe->dma.sge[1].length = 1U << 31;
	s->wqe->dma.sge[2] = s->wqe->dma.sge[1];
}

static void too_many_sges(struct scene *s)
{
	s->wqe->dma.num_sge = 1000;
}

static void inline_too_long(struct scene *s)
{
	s->wqe->wr.send_flags |= IBV_SEND_INLINE;
}

static void unknown_opcode(struct scene *s)
{
	s->wqe->wr.opcode = 999;
}

static void kernel_registration(struct scene *s)
{
	s->wqe->wr.opcode = WR_KERNEL_REG_MR;
}

static void kernel_read_with_inv(struct scene *s)
{
	s->wqe->wr.opcode = IBV_WR_DRIVER1;
}

static void atomic_of_4(struct scene *s)
{
	s->wqe->dma.sge[0].length = 4;
}

static void rkey_tag(struct scene *s)
{
	*rkey_of(s) ^= 1;
}

static void rkey_foreign(struct scene *s)
{
	*rkey_of(s) = foreign_key(&s->b);
}

static void rkey_stale(struct scene *s)
{
	*rkey_of(s) = stale_key(&s->b);
}

static void rkey_rights(struct scene *s)
{
	*rkey_of(s) = key_without(&s->b, right_for(s->wqe->wr.opcode));
}

static void flush_persistent(struct scene *s)
{
	flush_operands(s->wqe)->type = FLUSH_PERSISTENT;
}

static void remote_before(struct scene *s)
{
	s->wqe->wr.wr.rdma.remote_addr -= 8;
}

static void remote_beyond(struct scene *s)
{
	u32 len = s->wqe->dma.length;

	s->wqe->wr.wr.rdma.remote_addr += s->b.setup.buffer_len - (len == 8 ? 0 : len - 1);
}

static void remote_wraps(struct scene *s)
{
	s->wqe->wr.wr.rdma.remote_addr = -8;
}

static void misaligned(struct scene *s)
{
	s->wqe->wr.wr.rdma.remote_addr += 4;
}

static void not_enabled(struct scene *s)
{
	struct ibv_qp_attr attr = {
		.qp_access_flags = s->b.setup.qp_access & ~right_for(s->wqe->wr.opcode),
	};

	CHECK_EQ(ibv_modify_qp(s->b.qp, &attr, IBV_QP_ACCESS_FLAGS), 0);
}

static void receive_small(struct scene *s)
{
	s->receive->dma.sge[0].length = REQUEST_LEN - 1;
}

static void receive_lkey(struct scene *s)
{
	s->receive->dma.sge[0].lkey ^= 1;
}

static void receive_foreign(struct scene *s)
{
	s->receive->dma.sge[0].lkey = foreign_key(&s->b);
}

static void receive_read_only(struct scene *s)
{
	s->receive->dma.sge[0].lkey = read_only_key(&s->b);
}

static void receive_before(struct scene *s)
{
	s->receive->dma.sge[0].addr--;
}

static void receive_sges(struct scene *s)
{
	s->receive->dma.num_sge = 1000;
}

static void invalidate_unknown(struct scene *s)
{
	s->wqe->wr.ex.invalidate_rkey = stale_key(&s->b);
}

static void invalidate_region(struct scene *s)
{
	s->wqe->wr.ex.invalidate_rkey = s->b.mr->rkey;
}

#define SEND		IBV_WR_SEND
#define WRITE		IBV_WR_RDMA_WRITE
#define READ		IBV_WR_RDMA_READ
#define ADD		IBV_WR_ATOMIC_FETCH_AND_ADD
#define SWAP		IBV_WR_ATOMIC_CMP_AND_SWP
#define STORE		IBV_WR_ATOMIC_WRITE
#define FLUSH		WR_FLUSH
#define SEND_INV	IBV_WR_SEND_WITH_INV

#define ROW(op, spoil, ...)	{ #op "_" #spoil, op, spoil, __VA_ARGS__ }
#define ACCESS_ERROR		IBV_WC_REM_ACCESS_ERR, .events = BIT(IBV_EVENT_QP_ACCESS_ERR)
#define INVALID_REQUEST		IBV_WC_REM_INV_REQ_ERR, .events = BIT(IBV_EVENT_QP_REQ_ERR)

const struct mistake mistakes[] = {
	ROW(SEND, lkey_tag, IBV_WC_LOC_PROT_ERR),
	ROW(SEND, lkey_zero, IBV_WC_LOC_PROT_ERR),
	ROW(WRITE, lkey_foreign, IBV_WC_LOC_PROT_ERR),
	ROW(WRITE, lkey_stale, IBV_WC_LOC_PROT_ERR),
	ROW(WRITE, lkey_of_a_window, IBV_WC_LOC_PROT_ERR),
	/* These are sent, and so is the WRITE behind them. */
	ROW(READ, lkey_read_only, IBV_WC_LOC_PROT_ERR, .may_land = 8),
	ROW(ADD, lkey_read_only, IBV_WC_LOC_PROT_ERR, .may_land = 8),
	ROW(READ, local_beyond, IBV_WC_LOC_PROT_ERR, .may_land = 8),

	ROW(SEND, local_before, IBV_WC_LOC_PROT_ERR),
	ROW(WRITE, local_beyond, IBV_WC_LOC_PROT_ERR),
	ROW(WRITE, local_wraps, IBV_WC_LOC_PROT_ERR),
	ROW(WRITE, too_long, IBV_WC_LOC_LEN_ERR),
	ROW(SEND, too_many_sges, IBV_WC_LOC_QP_OP_ERR),
	ROW(SEND, inline_too_long, IBV_WC_LOC_LEN_ERR),
	ROW(SEND, unknown_opcode, IBV_WC_LOC_QP_OP_ERR),
	ROW(SEND, kernel_registration, IBV_WC_LOC_QP_OP_ERR),
	ROW(READ, kernel_read_with_inv, IBV_WC_LOC_QP_OP_ERR),
	ROW(ADD, atomic_of_4, IBV_WC_LOC_LEN_ERR),

	ROW(WRITE, rkey_tag, ACCESS_ERROR),
	ROW(READ, rkey_tag, ACCESS_ERROR),
	ROW(SWAP, rkey_tag, ACCESS_ERROR),
	ROW(FLUSH, rkey_tag, ACCESS_ERROR),
	ROW(WRITE, rkey_foreign, ACCESS_ERROR),
	ROW(READ, rkey_foreign, ACCESS_ERROR),
	ROW(ADD, rkey_foreign, ACCESS_ERROR),
	ROW(WRITE, rkey_stale, ACCESS_ERROR),
	ROW(WRITE, rkey_rights, ACCESS_ERROR),
	ROW(READ, rkey_rights, ACCESS_ERROR),
	ROW(ADD, rkey_rights, ACCESS_ERROR),
	ROW(STORE, rkey_rights, ACCESS_ERROR),
	ROW(FLUSH, rkey_rights, ACCESS_ERROR),
	ROW(WRITE, remote_before, ACCESS_ERROR),
	ROW(WRITE, remote_beyond, ACCESS_ERROR),
	ROW(READ, remote_beyond, ACCESS_ERROR),
	ROW(ADD, remote_beyond, ACCESS_ERROR),
	ROW(STORE, remote_beyond, ACCESS_ERROR),
	ROW(FLUSH, remote_beyond, ACCESS_ERROR),
	ROW(WRITE, remote_wraps, ACCESS_ERROR),
	ROW(READ, remote_wraps, ACCESS_ERROR),

	ROW(WRITE, not_enabled, INVALID_REQUEST),
	ROW(READ, not_enabled, INVALID_REQUEST),
	ROW(SWAP, not_enabled, INVALID_REQUEST),
	ROW(STORE, not_enabled, INVALID_REQUEST),
	ROW(FLUSH, not_enabled, INVALID_REQUEST),
	ROW(FLUSH, flush_persistent, INVALID_REQUEST),
	ROW(ADD, misaligned, INVALID_REQUEST),
	ROW(STORE, misaligned, INVALID_REQUEST),

	ROW(SEND, receive_small, IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR,
	    .may_land = REQUEST_LEN - 1),
	ROW(SEND, receive_lkey, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR),
	ROW(SEND, receive_foreign, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR),
	ROW(SEND, receive_read_only, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR),
	ROW(SEND, receive_before, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR),
	ROW(SEND, receive_sges, IBV_WC_REM_OP_ERR, IBV_WC_LOC_QP_OP_ERR),
	ROW(SEND_INV, invalidate_unknown, IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_INV_REQ_ERR,
	    .may_land = REQUEST_LEN),
	ROW(SEND_INV, invalidate_region, IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_INV_REQ_ERR,
	    .may_land = REQUEST_LEN),
};

const size_t mistake_count = ARRAY_SIZE(mistakes);

void scene_open(struct scene *scene)
{
	struct setup setup = default_setup(IBV_QPT_RC);

	setup.map_rings = true;
	setup.buffer_len = 16 * KIB;
	pair_open(&scene->a, &scene->b, &setup);
	memcpy(scene->a.buffer, pattern(0), setup.buffer_len);
}

void scene_post(struct scene *scene, const struct mistake *mistake)
{
	bool word = is_atomic(mistake->opcode) || mistake->opcode == STORE;

	if (mistake->opcode == FLUSH)
		need_flush();
	scene->wqe = send_slot(&scene->a, mistake->opcode, word ? 8 : REQUEST_LEN);
	scene->wqe->wr.send_flags = 0;
	scene->receive = recv_slot(&scene->b, REQUEST_LEN);
	mistake->spoil(scene);
	ring_publish(&scene->b.recv_ring);
	submit_send_slot(&scene->a);
}
