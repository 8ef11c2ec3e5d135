// SPDX-License-Identifier: GPL-2.0-only
/*
 * Copies and validates send WQEs. A process can rewrite a ring slot at any time, so each field is
 * read only once, and only the copy is checked and used.
 */
#include <linux/nospec.h>
#include <rdma/ib_cache.h>

#include "transport/wqe.h"

#include <trace/events/rxe.h>

#define RC		BIT(IB_QPT_RC)
#define CONNECTED	(RC | BIT(IB_QPT_UC))
#define ANY		(CONNECTED | BIT(IB_QPT_UD) | BIT(IB_QPT_GSI))

#define malformed(qp, result, fmt, ...)							\
	rxe_record_cause(&(qp)->sender.half.cursor.who, RXE_CAUSE_BAD_WQE, result, fmt,	\
			 ##__VA_ARGS__)

#define MESSAGE(op, with) .carries_data = true, .opcodes = {			\
	{ IB_OPCODE_RC_##op##_MIDDLE, IB_OPCODE_RC_##op##_LAST##with },		\
	{ IB_OPCODE_RC_##op##_FIRST, IB_OPCODE_RC_##op##_ONLY##with },		\
}

#define REQUEST(op) .awaits_reply = true, .opcodes[true][true] = IB_OPCODE_RC_##op

static const struct rxe_wr_kind wr_kinds[] = {
	[IB_WR_SEND]		= { ANY, IB_WC_SEND, MESSAGE(SEND, /**/) },
	[IB_WR_SEND_WITH_IMM]	= { ANY, IB_WC_SEND, MESSAGE(SEND, _WITH_IMMEDIATE) },
	[IB_WR_SEND_WITH_INV]	= { RC, IB_WC_SEND, MESSAGE(SEND, _WITH_INVALIDATE) },
	[IB_WR_RDMA_WRITE]	= { CONNECTED, IB_WC_RDMA_WRITE, MESSAGE(RDMA_WRITE, /**/) },
	[IB_WR_RDMA_WRITE_WITH_IMM] = { CONNECTED, IB_WC_RDMA_WRITE,
					MESSAGE(RDMA_WRITE, _WITH_IMMEDIATE) },
	[IB_WR_RDMA_READ]	= { RC, IB_WC_RDMA_READ, REQUEST(RDMA_READ_REQUEST) },
	[IB_WR_ATOMIC_CMP_AND_SWP] = { RC, IB_WC_COMP_SWAP, REQUEST(COMPARE_SWAP) },
	[IB_WR_ATOMIC_FETCH_AND_ADD] = { RC, IB_WC_FETCH_ADD, REQUEST(FETCH_ADD) },
	[IB_WR_FLUSH]		= { RC, IB_WC_FLUSH, REQUEST(FLUSH) },
	[IB_WR_ATOMIC_WRITE]	= { RC, IB_WC_ATOMIC_WRITE, REQUEST(ATOMIC_WRITE) },
	[IB_WR_LOCAL_INV]	= { CONNECTED, IB_WC_LOCAL_INV, .local = true },
	[IB_WR_BIND_MW]		= { CONNECTED, IB_WC_BIND_MW, .local = true },
	[IB_WR_REG_MR]		= { CONNECTED, IB_WC_REG_MR, .local = true },
};

/* Placeholder for a WQE with an invalid opcode, so that wqe->kind is never NULL. */
static const struct rxe_wr_kind no_kind = { .local = true };

/* Returns the properties of @opcode, or NULL if @qp does not support it. */
const struct rxe_wr_kind *rxe_wr_kind(const struct rxe_qp *qp, u32 opcode)
{
	const struct rxe_wr_kind *kind;

	if (opcode >= ARRAY_SIZE(wr_kinds) || (opcode == IB_WR_REG_MR && qp->user))
		return NULL;
	kind = &wr_kinds[array_index_nospec(opcode, ARRAY_SIZE(wr_kinds))];
	return kind->qp_types & BIT(qp->type) ? kind : NULL;
}

/* The fields of a slot that determine how many bytes of SGEs or inline data follow it. */
struct wqe_shape {
	const struct rxe_wr_kind *kind;
	u32 opcode;
	u32 flags;
	u32 length;
	u32 num_sge;
	u32 refused_num_sge;
	u32 tail_len;
};

static enum ib_wc_status shape_inline(struct wqe_shape *shape, u32 limit)
{
	if (shape->length > limit)
		return IB_WC_LOC_LEN_ERR;
	shape->flags |= IB_SEND_INLINE;
	shape->tail_len = shape->length;
	return IB_WC_SUCCESS;
}

static enum ib_wc_status read_shape(const struct rxe_qp *qp, const struct rxe_send_wqe *slot,
				    struct wqe_shape *shape)
{
	const struct ib_qp_cap *cap = &qp->attr.cap;
	u32 num_sge = READ_ONCE(slot->dma.num_sge);
	u32 flags = READ_ONCE(slot->wr.send_flags);

	shape->opcode = READ_ONCE(slot->wr.opcode);
	shape->length = READ_ONCE(slot->dma.length);
	shape->flags = flags & ~IB_SEND_INLINE;
	shape->kind = rxe_wr_kind(qp, shape->opcode);
	if (!shape->kind)
		return IB_WC_LOC_QP_OP_ERR;

	if (shape->kind->local || shape->opcode == IB_WR_FLUSH)
		return IB_WC_SUCCESS;

	if (shape->opcode == IB_WR_ATOMIC_WRITE) {
		/*
		 * The operand fits: every slot has room for one SGE, whatever max_inline_data is.
		 */
		shape->length = sizeof(u64);
		return shape_inline(shape, sizeof(struct rxe_sge));
	}
	/* ibv_wr_set_inline_data() does not set IB_SEND_INLINE, so infer it from the length. */
	if (shape->kind->carries_data && (flags & IB_SEND_INLINE || (!num_sge && shape->length)))
		return shape_inline(shape, cap->max_inline_data);

	if (num_sge > cap->max_send_sge || flags & IB_SEND_INLINE) {
		shape->refused_num_sge = num_sge;
		return IB_WC_LOC_QP_OP_ERR;
	}
	shape->num_sge = num_sge;
	shape->tail_len = num_sge * sizeof(struct rxe_sge);
	shape->length = 0;
	return IB_WC_SUCCESS;
}

static void explain_shape(const struct rxe_qp *qp, const struct wqe_shape *shape,
			  enum ib_wc_status status)
{
	const struct ib_qp_cap *cap = &qp->attr.cap;

	if (!shape->kind)
		malformed(qp, 0, "opcode %u (%s) is not supported on this type of QP",
			  shape->opcode, rxe_wr_name(shape->opcode));
	else if (status == IB_WC_LOC_LEN_ERR)
		malformed(qp, 0, "inline length %u is above the limit of %u", shape->length,
			  cap->max_inline_data);
	else if (shape->refused_num_sge > cap->max_send_sge)
		malformed(qp, 0, "num_sge %u is above the limit of %u", shape->refused_num_sge,
			  cap->max_send_sge);
	else
		malformed(qp, 0, "the inline flag is not supported with %s",
			  rxe_wr_name(shape->opcode));
}

/* Add up the SGEs here, because some versions of rdma-core store a wrong total. */
static enum ib_wc_status sum_sges(const struct rxe_qp *qp, struct rxe_wqe *wqe)
{
	u64 length = wqe->length;
	u32 i;

	for (i = 0; i < wqe->num_sge; i++)
		length += wqe->sge[i].length;
	if (length > RXE_MAX_MESSAGE_LEN && wqe->opcode != IB_WR_FLUSH)
		return malformed(qp, IB_WC_LOC_LEN_ERR,
				 "message length %llu is above the limit of %llu",
				 length, RXE_MAX_MESSAGE_LEN);
	wqe->length = length;
	return IB_WC_SUCCESS;
}

/* rdma-core before v39 puts the address in the WQE instead of an AH number. */
static int read_embedded_address(struct rxe_qp *qp, const struct rxe_av *av, struct rxe_path *path)
{
	struct ib_global_route grh = {
		.flow_label = READ_ONCE(av->grh.flow_label),
		.sgid_index = READ_ONCE(av->grh.sgid_index),
		.hop_limit = READ_ONCE(av->grh.hop_limit),
		.traffic_class = READ_ONCE(av->grh.traffic_class),
	};
	u8 port = READ_ONCE(av->port_num);
	const struct ib_gid_attr *sgid;
	int err;

	if (port != RXE_PORT)
		return malformed(qp, -EINVAL, "port %u is not %u", port, RXE_PORT);

	sgid = rdma_get_gid_attr(&qp->id.dev->ibdev, port, grh.sgid_index);
	if (IS_ERR(sgid))
		return malformed(qp, -EINVAL, "GID %u does not exist", grh.sgid_index);

	memcpy(&grh.dgid, &av->grh.dgid, sizeof(grh.dgid));
	err = rxe_path_init(path, &qp->id, sgid, &grh, 0);
	rdma_put_gid_attr(sgid);
	return err ? malformed(qp, err, "GID %u cannot send to that address", grh.sgid_index) : 0;
}

static enum ib_wc_status read_destination(struct rxe_qp *qp, const struct rxe_send_wr *wr,
					  struct rxe_wqe *wqe)
{
	u32 ah_num = READ_ONCE(wr->wr.ud.ah_num);
	const struct rxe_address_handle *handle;

	wqe->ud.qpn = READ_ONCE(wr->wr.ud.remote_qpn) & RXE_QPN_MASK;
	wqe->ud.qkey = READ_ONCE(wr->wr.ud.remote_qkey);
	if (wqe->ud.qkey & IB_QP_SET_QKEY)
		wqe->ud.qkey = rxe_qp_qkey(qp);

	if (!ah_num)
		return read_embedded_address(qp, &wr->wr.ud.av, &wqe->ud.path) ?
		       IB_WC_LOC_QP_OP_ERR : IB_WC_SUCCESS;

	guard(rcu)();
	handle = rxe_pool_find(&qp->id.dev->ahs, ah_num);
	if (!handle || handle->pd != qp->pd)
		return malformed(qp, IB_WC_LOC_QP_OP_ERR, "ah#%u does not exist in this PD",
				 ah_num);
	wqe->ud.path = handle->path;
	return IB_WC_SUCCESS;
}

static enum ib_wc_status read_atomic(const struct rxe_qp *qp, const struct rxe_send_wr *wr,
				     struct rxe_wqe *wqe)
{
	wqe->remote.addr = wr->wr.atomic.remote_addr;
	wqe->remote.rkey = wr->wr.atomic.rkey;
	if (wqe->opcode == IB_WR_ATOMIC_FETCH_AND_ADD) {
		wqe->remote.operand = wr->wr.atomic.compare_add;
		wqe->remote.compare = 0;
	} else {
		wqe->remote.operand = wr->wr.atomic.swap;
		wqe->remote.compare = wr->wr.atomic.compare_add;
	}

	if (wqe->length < sizeof(u64))
		return malformed(qp, IB_WC_LOC_LEN_ERR, "atomic length %u is not 8",
				 wqe->length);
	/* Some programs supply a larger buffer for the result, and HCAs accept that. */
	wqe->length = sizeof(u64);
	return IB_WC_SUCCESS;
}

static enum ib_wc_status read_operands(struct rxe_qp *qp, const struct rxe_send_wr *wr,
				       struct rxe_wqe *wqe)
{
	if (rxe_qp_is_datagram(qp))
		return read_destination(qp, wr, wqe);

	switch (wqe->opcode) {
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		return read_atomic(qp, wr, wqe);
	case IB_WR_FLUSH:
		wqe->remote.addr = wr->wr.flush.remote_addr;
		wqe->remote.rkey = wr->wr.flush.rkey;
		wqe->remote.flush_type = wr->wr.flush.type & RXE_FLUSH_TYPE_MASK;
		wqe->remote.flush_level = wr->wr.flush.level & RXE_FLUSH_LEVEL_MASK;
		break;
	case IB_WR_BIND_MW:
	case IB_WR_REG_MR:
		wqe->grant = (struct rxe_grant){
			.addr = READ_ONCE(wr->wr.mw.addr),
			.length = READ_ONCE(wr->wr.mw.length),
			.key = READ_ONCE(wr->wr.mw.rkey),
			.access = READ_ONCE(wr->wr.mw.access),
			.window_key = READ_ONCE(wr->wr.mw.mw_rkey),
			.mr_key = READ_ONCE(wr->wr.mw.mr_lkey),
		};
		break;
	default:
		wqe->remote.addr = wr->wr.rdma.remote_addr;
		wqe->remote.rkey = wr->wr.rdma.rkey;
	}
	return IB_WC_SUCCESS;
}

/**
 * rxe_wqe_copy() - Copy a WQE from the send ring, and validate the copy.
 * @qp: the QP
 * @slot: the ring slot, which is untrusted
 *
 * An invalid WQE is still returned, with its status set, so that it can fail in order.
 *
 * Context: The send half must be locked.
 * Return: The copy, which rxe_wqe_complete() frees, or NULL if there is no memory.
 */
struct rxe_wqe *rxe_wqe_copy(struct rxe_qp *qp, const struct rxe_send_wqe *slot)
{
	struct wqe_shape shape = {};
	enum ib_wc_status status = read_shape(qp, slot, &shape);
	struct rxe_wqe *wqe;

	wqe = kmalloc(struct_size(wqe, data, shape.tail_len), rxe_half_gfp(&qp->sender.half));
	if (!wqe)
		return NULL;

	wqe->kind = shape.kind ?: &no_kind;
	wqe->wr_id = slot->wr.wr_id;
	wqe->opcode = shape.opcode;
	wqe->flags = shape.flags;
	wqe->length = status || wqe->kind->local ? 0 : shape.length;
	wqe->num_sge = shape.num_sge;
	wqe->bad_key = false;
	wqe->invalidate_rkey = READ_ONCE(slot->wr.ex.invalidate_rkey);
	memcpy(wqe->data, slot->dma.inline_data, shape.tail_len);
	/* The process can change the slot, so keep the compiler from reading the SGEs there. */
	barrier();

	if (status)
		explain_shape(qp, &shape, status);
	else
		status = sum_sges(qp, wqe);
	if (!status)
		status = read_operands(qp, &slot->wr, wqe);
	wqe->status = status;
	return wqe;
}

/*
 * Generates a CQE if @wqe is signaled or has failed, and frees @wqe. The send half must be locked.
 */
void rxe_wqe_complete(struct rxe_qp *qp, struct rxe_wqe *wqe, enum ib_wc_status status)
{
	if (status || rxe_wqe_is_signaled(qp, wqe)) {
		struct ib_wc wc = {
			.wr_id = wqe->wr_id,
			.status = status,
			.opcode = wqe->kind->wc_opcode,
			.byte_len = status ? 0 : wqe->length,
		};

		qp->sender.watch.signaled_at = qp->sender.traffic.messages;
		rxe_qp_complete(qp, qp->send_cq, &wc, rxe_wr_name(wqe->opcode), false);
	} else {
		trace_complete_wr(&qp->id, wqe->wr_id, rxe_wr_name(wqe->opcode), "SUCCESS");
	}
	kfree(wqe);
}

/*
 * Returns true if any SGE uses the region of @key. Tags are ignored, because the current and the
 * next key of a fast-registration MR differ in their tags.
 */
bool rxe_sges_use_key(const struct rxe_sge *sges, u32 num_sge, u32 key)
{
	u32 i;

	for (i = 0; i < num_sge; i++)
		if (sges[i].length && rxe_key_index(sges[i].lkey) == rxe_key_index(key))
			return true;
	return false;
}

/* Returns true, and records the reason, if the key of any SGE has been deregistered. */
bool rxe_sges_lost_key(const struct rxe_half *half, const struct rxe_sge *sges, u32 num_sge)
{
	const struct rxe_accessor *who = &half->cursor.who;
	u32 i;

	for (i = 0; i < num_sge; i++)
		if (sges[i].length && !rxe_region_find(who->id->dev, sges[i].lkey))
			return rxe_record_cause(who, RXE_CAUSE_BAD_KEY, true,
						"bad key: %#x was deregistered while a message needed it",
						sges[i].lkey);
	return false;
}
