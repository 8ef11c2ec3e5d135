// SPDX-License-Identifier: GPL-2.0-only
/*
 * post_send and post_recv. A process writes its WQEs to the ring itself, so its post_send is only a
 * doorbell. For a kernel consumer, this file writes the WQEs to the ring in the same format. Kernel
 * consumers may post from any context.
 */
#include "verbs/objects.h"
#include "verbs/verbs.h"

static int write_data(const struct rxe_qp *qp, const struct ib_send_wr *wr,
		      struct rxe_dma_info *dma)
{
	bool is_inline = wr->send_flags & IB_SEND_INLINE;
	u8 *next_byte = dma->inline_data;
	u64 length = 0;
	int i, err;

	err = rxe_check_limit(&qp->id, "num_sge", (u32)wr->num_sge, 0, qp->attr.cap.max_send_sge);
	if (err)
		return err;

	for (i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	if (is_inline)
		err = rxe_check_limit(&qp->id, "inline length", length, 0,
				      qp->attr.cap.max_inline_data);
	else
		err = rxe_check_limit(&qp->id, "message length", length, 0, RXE_MAX_MESSAGE_LEN);
	if (err)
		return err;

	for (i = 0; i < wr->num_sge; i++) {
		const struct ib_sge *sge = &wr->sg_list[i];

		if (is_inline) {
			memcpy(next_byte, ib_virt_dma_to_ptr(sge->addr), sge->length);
			next_byte += sge->length;
		} else {
			dma->sge[i] = (struct rxe_sge){ sge->addr, sge->length, sge->lkey };
		}
	}
	dma->num_sge = wr->num_sge;
	dma->length = length;
	return 0;
}

static int write_atomic(const struct rxe_qp *qp, const struct ib_atomic_wr *wr,
			struct rxe_send_wqe *slot)
{
	if (slot->dma.length != sizeof(u64))
		return rxe_refuse(&qp->id, -EINVAL, "atomic length %u is not 8", slot->dma.length);
	if (!IS_ALIGNED(wr->remote_addr, sizeof(u64)))
		return rxe_refuse(&qp->id, -EINVAL, "atomic address %#llx is not aligned to 8",
				  wr->remote_addr);

	slot->wr.wr.atomic.remote_addr = wr->remote_addr;
	slot->wr.wr.atomic.compare_add = wr->compare_add;
	slot->wr.wr.atomic.swap = wr->swap;
	slot->wr.wr.atomic.rkey = wr->rkey;
	return 0;
}

/* The WQE refers to the MR by key instead of by pointer, so the MR may be freed before it runs. */
static int write_registration(const struct rxe_qp *qp, const struct ib_reg_wr *wr,
			      struct rxe_send_wr *slot)
{
	u32 index = to_rxe_region(wr->mr)->id.num;

	if (rxe_key_index(wr->key) != index)
		return rxe_refuse(&qp->id, -EINVAL, "bad key: %#x does not belong to mr#%u",
				  wr->key, index);

	slot->wr.mw.addr = wr->mr->iova;
	slot->wr.mw.length = wr->mr->length;
	slot->wr.mw.rkey = wr->key;
	slot->wr.mw.access = wr->access;
	return 0;
}

static int write_destination(const struct rxe_qp *qp, const struct ib_ud_wr *wr,
			     struct rxe_send_wr *slot)
{
	if (!wr->ah)
		return rxe_refuse(&qp->id, -EINVAL, "a datagram needs an AH");

	slot->wr.ud.ah_num = to_rxe_ah(wr->ah)->id.num;
	slot->wr.ud.remote_qpn = wr->remote_qpn;
	slot->wr.ud.remote_qkey = wr->remote_qkey;
	return 0;
}

static int write_request(const struct rxe_qp *qp, const struct ib_send_wr *wr,
			 struct rxe_send_wqe *slot)
{
	const struct rxe_wr_kind *kind = rxe_wr_kind(qp, wr->opcode);
	int err;

	/* The kernel has no work request struct for the operands of these three opcodes. */
	if (!kind || wr->opcode == IB_WR_BIND_MW || wr->opcode == IB_WR_FLUSH ||
	    wr->opcode == IB_WR_ATOMIC_WRITE)
		return rxe_refuse(&qp->id, -EINVAL,
				  "opcode %u (%s) is not supported on this type of QP",
				  wr->opcode, rxe_wr_name(wr->opcode));

	slot->wr.send_flags = wr->send_flags;
	slot->wr.ex.invalidate_rkey = wr->ex.invalidate_rkey;
	if (wr->opcode == IB_WR_REG_MR)
		return write_registration(qp, reg_wr(wr), &slot->wr);
	if (kind->local)
		return 0;

	err = write_data(qp, wr, &slot->dma);
	if (err)
		return err;
	if (rxe_qp_is_datagram(qp))
		return write_destination(qp, ud_wr(wr), &slot->wr);

	if (kind->wc_opcode == IB_WC_COMP_SWAP || kind->wc_opcode == IB_WC_FETCH_ADD)
		return write_atomic(qp, atomic_wr(wr), slot);
	if (kind->wc_opcode != IB_WC_SEND) {
		slot->wr.wr.rdma.remote_addr = rdma_wr(wr)->remote_addr;
		slot->wr.wr.rdma.rkey = rdma_wr(wr)->rkey;
	}
	return 0;
}

static int post_one(struct rxe_qp *qp, const struct ib_send_wr *wr)
{
	struct rxe_send_wqe *slot = rxe_ring_vacant_slot(&qp->sender.ring);
	enum ib_qp_state state = rxe_qp_state(qp);
	int err = 0;

	if (state < IB_QPS_RTS)
		return rxe_refuse(&qp->id, -EINVAL, "cannot send in state %s, before RTS",
				  rxe_state_name(state));
	if (!slot)
		return rxe_refuse(&qp->id, -ENOMEM, "the send queue is full, at %u requests",
				  qp->sender.ring.mask);

	slot->wr.wr_id = wr->wr_id;
	slot->wr.opcode = wr->opcode;
	/*
	 * Skip validation in ERR: ib_drain_qp() posts a WRITE to QPs of any type, to see it
	 * flushed.
	 */
	if (state != IB_QPS_ERR)
		err = write_request(qp, wr, slot);
	if (!err)
		rxe_ring_post(&qp->sender.ring);
	return err;
}

static int post_chain(struct rxe_qp *qp, const struct ib_send_wr *first,
		      const struct ib_send_wr **bad_wr)
{
	const struct ib_send_wr *wr;
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&qp->sender.post_lock, flags);
	for (wr = first; wr; wr = wr->next) {
		err = post_one(qp, wr);
		if (err) {
			*bad_wr = wr;
			break;
		}
	}
	spin_unlock_irqrestore(&qp->sender.post_lock, flags);

	if (wr != first)
		rxe_qp_doorbell(qp);
	return err;
}

static int rxe_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
			 const struct ib_send_wr **bad_wr)
{
	struct rxe_qp *qp = to_rxe_qp(ibqp);
	int err;

	if (qp->user) {
		err = rxe_qp_doorbell(qp);
		*bad_wr = wr;
	} else {
		err = post_chain(qp, wr, bad_wr);
	}
	return rxe_verb_done(post_send, &qp->id, err);
}

static int post_receives(struct rxe_qp *qp, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad_wr)
{
	int err;

	if (qp->ibqp->srq || rxe_qp_state(qp) == IB_QPS_RESET) {
		*bad_wr = wr;
		return rxe_refuse(&qp->id, -EINVAL, "cannot post a receive %s",
				  qp->ibqp->srq ? "to a QP that has an SRQ" : "in state RESET");
	}

	err = rxe_rq_post(qp->receiver.rq, wr, bad_wr);
	/*
	 * Pairs with the barrier in rxe_receives_flush(). Either the flush sees these receives, or
	 * we see the ERR state.
	 */
	smp_mb();
	if (rxe_qp_state(qp) == IB_QPS_ERR)
		rxe_half_kick(&qp->receiver.half);
	return err;
}

static int rxe_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad_wr)
{
	struct rxe_qp *qp = to_rxe_qp(ibqp);

	return rxe_verb_done(post_recv, &qp->id, post_receives(qp, wr, bad_wr));
}

const struct ib_device_ops rxe_post_ops = {
	.post_send = rxe_post_send,
	.post_recv = rxe_post_recv,
};
