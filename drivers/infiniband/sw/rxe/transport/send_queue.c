// SPDX-License-Identifier: GPL-2.0-only
/* Fetches send WQEs, turns them into packets, and completes them in order. */
#include "transport/send_queue.h"
#include "transport/strict.h"

#include <trace/events/rxe.h>

/* A limit is needed because the window does not bound WQEs that take no PSN. */
#define MAX_COPIED_WQES	2048

static u32 psns_for(const struct rxe_qp *qp, const struct rxe_wqe *wqe)
{
	if (wqe->status || wqe->kind->local)
		return 0;
	if (wqe->opcode == IB_WR_FLUSH || rxe_qp_is_datagram(qp))
		return 1;
	return rxe_psn_span(wqe->length, qp->mtu_shift);
}

/*
 * A SEND or WRITE with a bad lkey fails before its first packet. A READ or an atomic is sent, and
 * fails when its response arrives, as on hardware.
 */
static void check_local_keys(struct rxe_qp *qp, struct rxe_wqe *wqe)
{
	struct rxe_cursor *cursor = &qp->sender.half.cursor;

	if (wqe->status || !wqe->num_sge)
		return;
	rxe_cursor_seek(cursor, qp->pd, wqe->sge, wqe->num_sge, 0,
			wqe->kind->carries_data ? 0 : IB_ACCESS_LOCAL_WRITE);
	if (unlikely(rxe_cursor_check(cursor))) {
		wqe->bad_key = true;
		if (wqe->kind->carries_data)
			wqe->status = IB_WC_LOC_PROT_ERR;
	}
	/* With one SGE to send, leave the cursor open: the first packet needs it there. */
	if (wqe->num_sge > 1 || !wqe->kind->carries_data)
		rxe_cursor_release(cursor);
}

/* Fails a WQE whose packets exceed the route's MTU. Otherwise they would be resent in vain. */
static void check_mtu(struct rxe_qp *qp, struct rxe_wqe *wqe)
{
	u8 opcode = wqe->kind->opcodes[true][wqe->length <= BIT(qp->mtu_shift)];

	if (wqe->opcode == IB_WR_RDMA_READ)
		opcode = IB_OPCODE_RC_RDMA_READ_RESPONSE_ONLY;
	else if (!wqe->kind->carries_data)
		return;
	if (!wqe->status && rxe_qp_route_is_too_small(qp, &qp->sender.half, opcode, wqe->length))
		wqe->status = IB_WC_LOC_LEN_ERR;
}

/**
 * rxe_sq_fetch() - copy the next WQE from the send ring, check it, and append it to the list
 * @qp: the QP
 * @psn: the PSN for the WQE's first packet
 *
 * A WQE that fails its checks is returned too, with its status set, so that it completes in order.
 *
 * Return: the copy, or NULL if the ring is empty or no WQE may be started now.
 */
struct rxe_wqe *rxe_sq_fetch(struct rxe_qp *qp, u32 psn)
{
	struct rxe_sender *sender = &qp->sender;
	u32 slot = (sender->ring.index + sender->num_wqes) & sender->ring.mask;
	struct rxe_wqe *wqe;

	if (rxe_ring_posted(&sender->ring) <= sender->num_wqes || rxe_qp_state(qp) != IB_QPS_RTS ||
	    sender->num_wqes >= MAX_COPIED_WQES || sender->half.budget <= 0)
		return NULL;

	if (rxe_is_strict(qp) && rxe_strict_holds_request(qp))
		return NULL;
	wqe = rxe_wqe_copy(qp, rxe_ring_slot(&sender->ring, slot));
	if (!wqe) {
		sender->half.blocked = true;
		return NULL;
	}

	trace_post_wr(&qp->id, wqe->wr_id, rxe_wr_name(wqe->opcode), wqe->length);
	if (rxe_faults_on() && !wqe->status)
		wqe->status = rxe_hooks->fail_request(qp, &sender->half, rxe_wr_name(wqe->opcode));
	if (unlikely(rxe_qp_mtu_is_above_port(qp)) && !rxe_qp_is_datagram(qp))
		check_mtu(qp, wqe);
	check_local_keys(qp, wqe);
	wqe->slot = slot;
	sender->num_wqes++;
	wqe->request = (struct rxe_request){
		.first_psn = psn,
		.end_psn = psn + psns_for(qp, wqe),
		.reads = wqe->kind->awaits_reply,
		.fills_packet = wqe->length >> qp->mtu_shift && wqe->opcode != IB_WR_FLUSH,
		.fenced = wqe->flags & IB_SEND_FENCE,
		/* Ask for an ACK also if the program will soon need room in its ring. */
		.urgent = rxe_wqe_is_signaled(qp, wqe) ||
			  2 * sender->num_wqes >= min(sender->ring.mask, MAX_COPIED_WQES),
		.failed = wqe->status,
	};
	list_add_tail(&wqe->request.node, &sender->wqes);
	if (wqe->request.end_psn == psn)
		sender->half.budget--;
	return wqe;
}

/**
 * rxe_sq_reads_posted() - count the READs and atomics that wait in the send ring
 * @qp: the QP
 * @limit: look at no more than this many WQEs
 *
 * This reads the shared ring in place. A process that rewrites it misleads only its own QP.
 *
 * Return: their number among the WQEs that have not been fetched, up to the first fence.
 */
u32 rxe_sq_reads_posted(const struct rxe_qp *qp, u32 limit)
{
	const struct rxe_ring *ring = &qp->sender.ring;
	u32 i = qp->sender.num_wqes, end = min(rxe_ring_posted(ring), i + limit), reads = 0;

	for (; i < end; i++) {
		const struct rxe_send_wqe *slot = rxe_ring_slot(ring, ring->index + i);
		const struct rxe_wr_kind *kind = rxe_wr_kind(qp, READ_ONCE(slot->wr.opcode));

		if (READ_ONCE(slot->wr.send_flags) & IB_SEND_FENCE)
			break;
		reads += kind && kind->awaits_reply;
	}
	return reads;
}

/* Whether an uncompleted WQE, which may have to be resent, uses the key that @wqe invalidates. */
static bool key_is_in_use(const struct rxe_qp *qp, const struct rxe_wqe *wqe)
{
	const struct rxe_wqe *earlier;

	list_for_each_entry(earlier, &qp->sender.wqes, request.node)
		if (rxe_sges_use_key(earlier->sge, earlier->num_sge, wqe->invalidate_rkey))
			return true;
	return false;
}

/**
 * rxe_sq_run_local() - execute a WQE that sends nothing: invalidate, register or bind
 * @qp: the QP
 * @wqe: the WQE
 *
 * Return: false if @wqe has failed, or must wait for earlier WQEs to complete.
 */
bool rxe_sq_run_local(struct rxe_qp *qp, struct rxe_wqe *wqe)
{
	const struct rxe_accessor *who = &qp->sender.half.cursor.who;

	rxe_cursor_release(&qp->sender.half.cursor);
	if (wqe->opcode == IB_WR_LOCAL_INV) {
		if (key_is_in_use(qp, wqe))
			return false;
		if (rxe_key_invalidate(who, qp->pd, wqe->invalidate_rkey))
			rxe_wqe_fail(wqe, IB_WC_LOC_QP_OP_ERR);
	} else if (wqe->opcode == IB_WR_REG_MR) {
		if (rxe_key_register(who, qp->pd, &wqe->grant))
			rxe_wqe_fail(wqe, IB_WC_LOC_QP_OP_ERR);
	} else if (rxe_key_bind(who, qp->pd, &wqe->grant)) {
		rxe_wqe_fail(wqe, IB_WC_MW_BIND_ERR);
	}
	return !wqe->status;
}

static void fill_headers(const struct rxe_qp *qp, const struct rxe_wqe *wqe, struct rxe_packet *pkt)
{
	pkt->pkey = RXE_DEFAULT_PKEY;
	pkt->invalidate_rkey = wqe->invalidate_rkey;
	if (rxe_qp_is_datagram(qp)) {
		pkt->qpn = wqe->ud.qpn;
		pkt->qkey = wqe->ud.qkey;
		pkt->src_qpn = qp->id.num;
		return;
	}
	pkt->qpn = qp->attr.dest_qp_num;
	pkt->addr = wqe->remote.addr;
	pkt->rkey = wqe->remote.rkey;
	pkt->dma_len = wqe->length;
	pkt->operand = wqe->remote.operand;
	pkt->compare = wqe->remote.compare;
	pkt->flush_type = wqe->remote.flush_type;
	pkt->flush_level = wqe->remote.flush_level;
}

/**
 * rxe_sq_send() - send a segment of a WQE, or the request for it if it is a READ
 * @qp: the QP
 * @segment: the WQE, and which of its PSNs to send
 * @flags: flags for the link
 *
 * If the WQE's memory cannot be accessed, the WQE is marked as failed.
 *
 * Return: how many of the PSNs have been sent or requested.
 */
u32 rxe_sq_send(struct rxe_qp *qp, const struct rxe_segment *segment, enum rxe_tx_flags flags)
{
	struct rxe_wqe *wqe = to_rxe_wqe(segment->request);
	u32 offset = (segment->psn - wqe->request.first_psn) << qp->mtu_shift;
	bool last = segment->psn + segment->count == wqe->request.end_psn;
	u32 len = last ? wqe->length - offset : segment->count << qp->mtu_shift;
	struct rxe_part part = {
		.opcodes = wqe->kind->opcodes,
		.service = qp->service->opcode_bits,
		.first = !offset || wqe->request.reads,
		.last = last || wqe->request.reads,
		.ack_req = segment->ack_req,
		.psn = segment->psn,
		.count = wqe->request.reads ? 1 : segment->count,
		.mtu = BIT(qp->mtu_shift),
		.offset = offset,
		.data = wqe->flags & IB_SEND_INLINE ? wqe->data + offset : NULL,
		.flags = flags,
	};
	struct rxe_half *half = &qp->sender.half;
	int err;

	fill_headers(qp, wqe, &part.pkt);
	if (wqe->request.reads) {
		part.pkt.addr += offset;
		part.pkt.dma_len = len;
		part.final_len = wqe->opcode == IB_WR_ATOMIC_WRITE ? len : 0;
		/* Close the cursor, which may still be open where a response was placed. */
		rxe_cursor_seek(&half->cursor, qp->pd, wqe->sge, 0, 0, 0);
	} else {
		part.final_len = len - ((part.count - 1) << qp->mtu_shift);
		part.solicited = last && wqe->flags & IB_SEND_SOLICITED &&
				 wqe->opcode != IB_WR_RDMA_WRITE;
		/* A UC or UD send must complete before its receive does, so delay delivery. */
		if (!(flags & RXE_TX_RELIABLE) && rxe_wqe_is_signaled(qp, wqe))
			part.last_flags = RXE_TX_DEFER;
		if (!half->cursor.region || half->cursor.end_sge != wqe->sge + 1)
			rxe_cursor_seek(&half->cursor, qp->pd, wqe->sge, wqe->num_sge, offset, 0);
	}

	err = rxe_half_send(half, &part);
	rxe_cursor_release(&half->cursor);
	if (unlikely(err && err != -EAGAIN))
		rxe_wqe_fail(wqe, IB_WC_LOC_PROT_ERR);
	return wqe->request.reads && part.sent ? segment->count : part.sent;
}

static struct rxe_wqe *take_oldest(struct rxe_qp *qp)
{
	struct rxe_wqe *wqe = rxe_sq_oldest(qp);

	list_del(&wqe->request.node);
	qp->sender.num_wqes--;
	return wqe;
}

/**
 * rxe_sq_complete() - complete the oldest WQE
 * @qp: the QP
 * @status: its completion status
 *
 * The ring slot is freed before the CQE is written, so that the consumer can post again at once.
 */
void rxe_sq_complete(struct rxe_qp *qp, enum ib_wc_status status)
{
	struct rxe_wqe *wqe = take_oldest(qp);

	rxe_cursor_release(&qp->sender.half.cursor);
	if (!status) {
		rxe_traffic_add(&qp->sender.traffic, wqe->length);
		if (wqe->kind->wc_opcode == IB_WC_SEND)
			rxe_count(qp->id.dev, RXE_RDMA_SENDS, 1);
	}
	rxe_ring_consume(&qp->sender.ring, 1);
	if (rxe_is_strict(qp) && !status && rxe_strict_holds_completion(qp, wqe))
		return;
	rxe_wqe_complete(qp, wqe, status);
}

/* Records that @wqe caused the QP's error. The flush gives it @status, and the others FLUSH_ERR. */
void rxe_sq_blame(struct rxe_qp *qp, const struct rxe_wqe *wqe, enum ib_wc_status status)
{
	qp->sender.failed_slot = wqe->slot;
	qp->sender.failed_status = status;
}

static enum ib_wc_status flush_status(struct rxe_sender *sender)
{
	enum ib_wc_status status = sender->failed_status;

	if (!status || sender->failed_slot != sender->ring.index)
		return IB_WC_WR_FLUSH_ERR;
	sender->failed_status = IB_WC_SUCCESS;
	return status;
}

/* Flushes a WQE that was never fetched. This allocates nothing, so draining a QP cannot stall. */
static void flush_slot(struct rxe_qp *qp)
{
	struct rxe_ring *ring = &qp->sender.ring;
	const struct rxe_send_wqe *slot = rxe_ring_slot(ring, ring->index);
	struct ib_wc wc = { .wr_id = slot->wr.wr_id, .status = IB_WC_WR_FLUSH_ERR };
	const char *name = rxe_wr_name(READ_ONCE(slot->wr.opcode));

	rxe_ring_consume(ring, 1);
	trace_post_wr(&qp->id, wc.wr_id, name, 0);
	rxe_qp_complete(qp, qp->send_cq, &wc, name, false);
}

/**
 * rxe_sq_flush() - complete the WQEs of a QP that is in the ERR or SQE state
 * @qp: the QP
 *
 * The WQE that caused the error gets its own status, and the others IB_WC_WR_FLUSH_ERR. One run
 * completes at most RXE_BUDGET of them; rxe_half_end() then queues the work item for the rest.
 *
 * Context: The caller holds qp->sender.half.lock.
 */
void rxe_sq_flush(struct rxe_qp *qp)
{
	struct rxe_sender *sender = &qp->sender;

	rxe_half_reset(&sender->half);
	sender->draining = false;
	if (rxe_is_strict(qp))
		rxe_strict_complete(qp, RXE_NEVER);
	for (; sender->half.budget > 0; sender->half.budget--) {
		if (sender->num_wqes)
			rxe_sq_complete(qp, flush_status(sender));
		else if (rxe_ring_posted(&sender->ring))
			flush_slot(qp);
		else
			return;
	}
}

/* Empties the queue without completions. */
void rxe_sq_discard(struct rxe_qp *qp)
{
	struct rxe_sender *sender = &qp->sender;

	rxe_half_reset(&sender->half);
	while (sender->num_wqes)
		kfree(take_oldest(qp));
	if (rxe_is_strict(qp))
		rxe_strict_reset(qp);
	rxe_ring_consume(&sender->ring, rxe_ring_posted(&sender->ring));
	sender->failed_status = IB_WC_SUCCESS;
	sender->draining = false;
}
