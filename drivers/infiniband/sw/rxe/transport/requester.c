// SPDX-License-Identifier: GPL-2.0-only
/* The requester: turning WQEs into packets, for the first time or again. */
#include "log.h"
#include "transport/qp.h"
#include "transport/stream.h"

#include <trace/events/rxe.h>

/* The window does not bound those that take no PSN. */
#define MAX_COPIED_WQES	(2 * RXE_MAX_WINDOW)
/* A QP that has sent fewer messages asks for an ACK of each. */
#define MESSAGES_TO_WARM_UP	16

/* How far a step got. */
enum progress {
	GO_ON,
	BLOCKED,	/* a response, the timer or a page fault will run the half again */
	NO_MEMORY,
};

static u32 in_flight(const struct rxe_sender *sender, u32 psn)
{
	return psn - sender->unacked;
}

/* How many PSNs from @psn on the window lets out. */
static u32 window_room(const struct rxe_sender *sender, u32 psn)
{
	u32 window = sender->congestion.window;

	if (sender_qp(sender)->type != IB_QPT_RC)
		return U32_MAX;
	return window - min(window, in_flight(sender, psn));
}

static void fill_packet(const struct rxe_qp *qp, const struct rxe_wqe *wqe, struct rxe_packet *pkt)
{
	pkt->pkey = RXE_DEFAULT_PKEY;
	pkt->invalidate_rkey = wqe->invalidate_rkey;
	if (rxe_qp_is_datagram(qp)) {
		pkt->qpn = wqe->ud.qpn;
		pkt->qkey = wqe->ud.qkey;
		pkt->src_qpn = qp->id.num;
	} else {
		pkt->qpn = qp->attr.dest_qp_num;
		pkt->addr = wqe->remote.addr;
		pkt->rkey = wqe->remote.rkey;
		pkt->dma_len = wqe->length;
	}
}

static enum progress source_failed(struct rxe_wqe *wqe, int err)
{
	if (err != -EAGAIN)
		wqe->status = IB_WC_LOC_PROT_ERR;
	return BLOCKED;
}

/* A packet that has no route is as good as sent: it is lost. */
static enum progress send_packet(struct rxe_sender *sender, struct rxe_wqe *wqe,
				 const struct rxe_packet *pkt, u32 offset)
{
	struct rxe_half *half = &sender->half;
	u8 *payload = rxe_tx_reserve(&half->tx, pkt);
	int err = 0;

	half->budget--;
	if (IS_ERR(payload)) {
		if (payload == ERR_PTR(-ENOMEM))
			return NO_MEMORY;
		rxe_cursor_seek(&half->cursor, sender_qp(sender)->pd, wqe->sge, wqe->num_sge,
				offset + pkt->len, 0);
		return GO_ON;
	}

	if (wqe->flags & IB_SEND_INLINE)
		memcpy(payload, wqe->data + offset, pkt->len);
	else
		err = rxe_cursor_read(&half->cursor, payload, pkt->len);
	if (unlikely(err))
		return source_failed(wqe, err);
	rxe_tx_commit(&half->tx, pkt);
	return GO_ON;
}

/* Nobody waits for an unsignaled message, as long as the ring has room. */
static bool wants_ack(struct rxe_sender *sender, const struct rxe_wqe *wqe)
{
	if (sender->messages < MESSAGES_TO_WARM_UP) {
		sender->messages++;
		return true;
	}
	return wqe->flags & IB_SEND_SIGNALED || sender_qp(sender)->signal_all ||
	       sender->acks_everything || sender->recovery.phase != RXE_NO_LOSS ||
	       2 * sender->num_wqes >= sender->ring.mask;
}

static u32 packets_before_ack_req(const struct rxe_sender *sender)
{
	u32 interval = sender->congestion.window / 2;

	return interval - min(interval, sender->since_ack_req + 1);
}

/* The last packet of a run always asks, or the peer might have no reason to answer. */
static bool asks_for_ack(struct rxe_sender *sender, bool wanted, bool ends_run)
{
	const struct rxe_recovery *rec = &sender->recovery;

	/* An answer from the middle of a repair would name the repair's next packet as a gap. */
	if (unlikely(rec->phase == RXE_REPAIRING && rec->resend_psn != rec->repair_end))
		return ends_run;

	if (!wanted && !ends_run && packets_before_ack_req(sender)) {
		sender->since_ack_req++;
		return false;
	}
	sender->since_ack_req = 0;
	return true;
}

static bool is_solicited(const struct rxe_wqe *wqe)
{
	return wqe->flags & IB_SEND_SOLICITED && wqe->opcode != IB_WR_RDMA_WRITE;
}

/* Follows @middle with more of its kind, leaving the one before @end. */
static enum progress send_middles(struct rxe_sender *sender, struct rxe_wqe *wqe,
				  const struct rxe_packet *middle, u32 *psn, u32 end)
{
	struct rxe_half *half = &sender->half;
	u32 sent, limit = end - *psn - 1;
	int err;

	if (sender_qp(sender)->type == IB_QPT_RC)
		limit = min(limit, packets_before_ack_req(sender));
	err = rxe_stream_out(&half->tx, &half->cursor, middle, limit, &sent);
	*psn += sent;
	half->budget -= sent;
	sender->since_ack_req += sent;
	return err ? source_failed(wqe, err) : GO_ON;
}

/* Sends the packets of a SEND or WRITE from *@psn up to @end, and moves *@psn along. */
static enum progress send_data(struct rxe_sender *sender, struct rxe_wqe *wqe, u32 *psn, u32 end,
			       bool ends_run)
{
	struct rxe_qp *qp = sender_qp(sender);
	u32 offset = (*psn - wqe->first_psn) << qp->mtu_shift;
	u32 mtu = BIT(qp->mtu_shift);
	struct rxe_packet pkt = {};

	fill_packet(qp, wqe, &pkt);
	rxe_cursor_seek(&sender->half.cursor, qp->pd, wqe->sge, wqe->num_sge, offset, 0);

	while (*psn != end) {
		bool last = *psn + 1 == wqe->end_psn;
		enum progress progress;

		offset = (*psn - wqe->first_psn) << qp->mtu_shift;
		pkt.opcode = wqe->kind->opcodes[!offset][last] | qp->service;
		pkt.psn = *psn;
		pkt.len = last ? wqe->length - offset : mtu;
		pkt.solicited = last && is_solicited(wqe);
		pkt.ack_req = qp->type == IB_QPT_RC &&
			      asks_for_ack(sender, last && wants_ack(sender, wqe),
					   ends_run && *psn + 1 == end);
		progress = send_packet(sender, wqe, &pkt, offset);
		if (unlikely(progress))
			return progress;

		/* It is longer than its Middles, so only one packet can share its batch. */
		if (pkt.opcode == IB_OPCODE_RC_RDMA_WRITE_FIRST && !sender->half.tx.resending)
			rxe_ack_piggyback(&qp->responder, &sender->half.tx);

		if (++*psn != end && offset && !(wqe->flags & IB_SEND_INLINE)) {
			progress = send_middles(sender, wqe, &pkt, psn, end);
			if (unlikely(progress))
				return progress;
		}
	}
	return GO_ON;
}

/* Sends the one packet that asks for the responses from *@psn up to @end. */
static enum progress send_request(struct rxe_sender *sender, struct rxe_wqe *wqe, u32 *psn, u32 end)
{
	struct rxe_qp *qp = sender_qp(sender);
	u32 offset = (*psn - wqe->first_psn) << qp->mtu_shift;
	struct rxe_packet pkt = {
		.opcode = wqe->kind->opcodes[true][true],
		.ack_req = true,
		.psn = *psn,
		.operand = wqe->remote.operand,
		.compare = wqe->remote.compare,
		.flush_type = wqe->remote.flush_type,
		.flush_level = wqe->remote.flush_level,
		.len = wqe->opcode == IB_WR_ATOMIC_WRITE ? wqe->length : 0,
	};
	enum progress progress;

	fill_packet(qp, wqe, &pkt);
	pkt.addr += offset;
	pkt.dma_len = end == wqe->end_psn ? wqe->length - offset : (end - *psn) << qp->mtu_shift;
	progress = send_packet(sender, wqe, &pkt, 0);
	if (!progress) {
		*psn = end;
		sender->since_ack_req = 0;
	}
	return progress;
}

/* The end of the outstanding read or atomic request that @psn belongs to. */
u32 rxe_sender_request_end(const struct rxe_sender *sender, u32 psn)
{
	u32 i, end = psn;

	for (i = 0; i < sender->num_requests && !rxe_psn_before(psn, end); i++)
		end = rxe_sender_nth_request_end(sender, i);
	return end;
}

static enum progress resend(struct rxe_sender *sender)
{
	struct rxe_recovery *rec = &sender->recovery;
	struct rxe_wqe *wqe = rxe_sender_oldest(sender);
	struct rxe_half *half = &sender->half;

	rec->resend_psn = rxe_psn_max(rec->resend_psn, sender->unacked);
	while (rxe_psn_before(rec->resend_psn, rec->repair_end)) {
		u32 room = min_t(u32, window_room(sender, rec->resend_psn), half->budget);
		u32 end, limit = rxe_psn_min(rec->resend_psn + room, rec->repair_end);
		int budget = half->budget;
		enum progress progress;

		while (!rxe_psn_before(rec->resend_psn, wqe->end_psn))
			wqe = list_next_entry(wqe, node);
		if (!room || wqe->status || half->tx.refused)
			return BLOCKED;

		if (wqe->kind->awaits_reply) {
			/* A responder answers only what lies within one earlier request. */
			end = rxe_sender_request_end(sender, rec->resend_psn);
			progress = send_request(sender, wqe, &rec->resend_psn,
						rxe_psn_min(end, rec->repair_end));
		} else {
			end = rxe_psn_min(wqe->end_psn, limit);
			progress = send_data(sender, wqe, &rec->resend_psn, end, end == limit);
		}
		rxe_count(half->flow.dev, RXE_RETRANSMITTED_PKTS, budget - half->budget);
		if (progress)
			return progress;
	}
	rec->resend_psn = rec->repair_end;
	return GO_ON;
}

/*
 * A responder sends as fast as it can, and gets no ACKs. So a long READ is asked
 * for in parts that fit the window: two at a time, if two may be outstanding.
 */
static enum progress start_request(struct rxe_sender *sender, struct rxe_wqe *wqe)
{
	u8 depth = sender_qp(sender)->attr.max_rd_atomic;
	u32 part = sender->congestion.window / (depth > 1 ? 2 : 1);
	enum progress progress;

	part = min(part, wqe->end_psn - sender->next_psn);
	if (sender->num_requests >= max_t(u8, depth, 1) ||
	    window_room(sender, sender->next_psn) < part)
		return BLOCKED;

	progress = send_request(sender, wqe, &sender->next_psn, sender->next_psn + part);
	if (!progress)
		sender->request_ends[(sender->oldest_request + sender->num_requests++) %
				     RXE_MAX_RD_ATOMIC] = sender->next_psn;
	return progress;
}

static enum progress start_data(struct rxe_sender *sender, struct rxe_wqe *wqe)
{
	u32 room = min_t(u32, window_room(sender, sender->next_psn), sender->half.budget);
	u32 left = wqe->end_psn - sender->next_psn;

	if (!room)
		return BLOCKED;
	return send_data(sender, wqe, &sender->next_psn, sender->next_psn + min(room, left),
			 room <= left);
}

static enum progress start_datagram(struct rxe_sender *sender, struct rxe_wqe *wqe)
{
	struct rxe_qp *qp = sender_qp(sender);
	struct rxe_half *half = &sender->half;

	/* A datagram that does not fit succeeds without a packet. */
	if (wqe->length > READ_ONCE(qp->id.dev->active_mtu)) {
		rxe_dbg(&qp->id, "a datagram of %u bytes is above the MTU of %u, and was not sent",
			wqe->length, qp->id.dev->active_mtu);
		wqe->end_psn = wqe->first_psn;
		return GO_ON;
	}

	if (!rxe_path_equal(&half->flow.path, &wqe->ud.path)) {
		rxe_tx_flush(&half->tx);
		rxe_flow_aim(&half->flow, &wqe->ud.path, qp->id.num, 1);
	}
	return start_data(sender, wqe);
}

/* Whether an earlier WQE could be sent again from the memory that @wqe takes away. */
static bool key_is_in_use(const struct rxe_sender *sender, const struct rxe_wqe *wqe)
{
	const struct rxe_wqe *earlier;

	list_for_each_entry(earlier, &sender->wqes, node)
		if (rxe_sges_use_key(earlier->sge, earlier->num_sge, wqe->invalidate_rkey))
			return true;
	return false;
}

static enum progress run_local(struct rxe_sender *sender, struct rxe_wqe *wqe)
{
	const struct rxe_accessor *who = &sender->half.cursor.who;
	const struct ib_pd *pd = sender_qp(sender)->pd;

	/* It has no packet that could ask for the ACK that it waits behind. */
	if (wqe->flags & IB_SEND_SIGNALED)
		sender->acks_everything = true;

	rxe_cursor_release(&sender->half.cursor);
	if (wqe->opcode == IB_WR_LOCAL_INV) {
		if (key_is_in_use(sender, wqe)) {
			sender->acks_everything = true;
			return BLOCKED;
		}
		if (rxe_key_invalidate(who, pd, wqe->invalidate_rkey))
			wqe->status = IB_WC_LOC_QP_OP_ERR;
	} else if (wqe->opcode == IB_WR_REG_MR) {
		if (rxe_key_register(who, pd, &wqe->grant))
			wqe->status = IB_WC_LOC_QP_OP_ERR;
	} else if (rxe_key_bind(who, pd, &wqe->grant)) {
		wqe->status = IB_WC_MW_BIND_ERR;
	}
	return wqe->status ? BLOCKED : GO_ON;
}

static enum progress start(struct rxe_sender *sender, struct rxe_wqe *wqe)
{
	if (wqe->status)
		return BLOCKED;
	if (wqe->flags & IB_SEND_FENCE && sender->num_requests &&
	    sender->next_psn == wqe->first_psn)
		return BLOCKED;

	if (wqe->kind->local)
		return run_local(sender, wqe);
	if (wqe->kind->awaits_reply)
		return start_request(sender, wqe);
	if (rxe_qp_is_datagram(sender_qp(sender)))
		return start_datagram(sender, wqe);
	return start_data(sender, wqe);
}

static u32 psns_for(const struct rxe_qp *qp, const struct rxe_wqe *wqe)
{
	if (wqe->status || wqe->kind->local)
		return 0;
	if (wqe->opcode == IB_WR_FLUSH || rxe_qp_is_datagram(qp))
		return 1;
	return rxe_psn_span(wqe->length, qp->mtu_shift);
}

/* A message with a bad key is not begun. With one SGE to read, its first copy sees to that. */
static void check_keys(struct rxe_sender *sender, struct rxe_wqe *wqe)
{
	struct rxe_cursor *cursor = &sender->half.cursor;
	bool reads = wqe->kind->carries_data;

	if (wqe->status || !wqe->num_sge ||
	    (reads && wqe->num_sge == 1 && sender_qp(sender)->type == IB_QPT_RC &&
	     sender->half.flow.dst))
		return;

	rxe_cursor_seek(cursor, sender_qp(sender)->pd, wqe->sge, wqe->num_sge, 0,
			reads ? 0 : IB_ACCESS_LOCAL_WRITE);
	if (rxe_cursor_check(cursor))
		wqe->status = IB_WC_LOC_PROT_ERR;
}

static enum progress fetch(struct rxe_sender *sender)
{
	u32 slot = (sender->ring.index + sender->num_wqes) & sender->ring.mask;
	struct rxe_qp *qp = sender_qp(sender);
	struct rxe_wqe *wqe;

	if (rxe_qp_state(qp) != IB_QPS_RTS || sender->num_wqes >= MAX_COPIED_WQES ||
	    rxe_ring_posted(&sender->ring) <= sender->num_wqes)
		return BLOCKED;

	wqe = rxe_wqe_copy(qp, rxe_ring_slot(&sender->ring, slot));
	if (!wqe)
		return NO_MEMORY;

	trace_post_wr(&qp->id, wqe->wr_id, rxe_wr_name(wqe->opcode), wqe->length);
	check_keys(sender, wqe);
	wqe->slot = slot;
	wqe->first_psn = sender->next_psn;
	wqe->end_psn = sender->next_psn + psns_for(qp, wqe);
	list_add_tail(&wqe->node, &sender->wqes);
	sender->num_wqes++;
	sender->unsent = wqe;
	return GO_ON;
}

static enum progress send_next(struct rxe_sender *sender)
{
	enum progress progress = sender->unsent ? GO_ON : fetch(sender);
	struct rxe_wqe *wqe = sender->unsent;

	if (progress)
		return progress;

	progress = start(sender, wqe);
	if (!progress && sender->next_psn == wqe->end_psn)
		sender->unsent = NULL;
	if (wqe->first_psn == wqe->end_psn)
		sender->half.budget--;

	if (sender_qp(sender)->type != IB_QPT_RC) {
		bool failed = wqe->status;

		/* Nothing will acknowledge it, so it is done. */
		sender->unacked = sender->next_psn;
		rxe_cursor_release(&sender->half.cursor);
		if (!rxe_sender_retire(sender))
			return BLOCKED;
		if (failed)
			return GO_ON;
	}
	return progress;
}

/*
 * Within a host, a packet waits in a queue of the CPU that sent it. Sending from
 * another CPU while some are in flight would overtake them, and look like loss.
 */
static bool would_overtake(struct rxe_sender *sender)
{
	const struct rxe_flow *flow = &sender->half.flow;

	return sender->cpu != smp_processor_id() && sender->unacked != sender->next_psn &&
	       flow->dst && flow->carries_batches && cpu_online(sender->cpu);
}

static bool has_work(const struct rxe_sender *sender)
{
	const struct rxe_recovery *rec = &sender->recovery;

	if (rec->phase == RXE_AWAITING_RECEIVER)
		return false;
	return sender->unsent || rxe_ring_posted(&sender->ring) > sender->num_wqes ||
	       (rec->phase != RXE_NO_LOSS && rec->resend_psn != rec->repair_end);
}

void rxe_requester_run(struct rxe_sender *sender)
{
	bool reliable = sender_qp(sender)->type == IB_QPT_RC;
	struct rxe_half *half = &sender->half;
	u32 first_new_psn = sender->next_psn;
	enum progress progress = GO_ON;

	if (!has_work(sender) || rxe_half_paused(half))
		return;
	if (would_overtake(sender)) {
		queue_work_on(sender->cpu, rxe_wq, &half->work);
		return;
	}

	sender->cpu = smp_processor_id();
	half->budget = RXE_BUDGET;
	rxe_tx_begin(&half->tx, &half->flow,
		     reliable ? rxe_guard_batching(&half->guard) : RXE_BATCH_IN_HOST, reliable);

	if (unlikely(sender->recovery.phase != RXE_NO_LOSS)) {
		half->tx.resending = sender->recovery.phase == RXE_REPAIRING &&
				     sender->recovery.resend_psn != sender->recovery.repair_end;
		progress = resend(sender);
		if (half->tx.resending)
			rxe_tx_flush(&half->tx);
		half->tx.resending = false;
		/* The peer drops what follows a refused packet, so see first if it takes that. */
		if (!progress && sender->recovery.after_rnr)
			progress = BLOCKED;
	}
	while (!progress && half->budget > 0 && !half->tx.refused)
		progress = send_next(sender);

	rxe_cursor_release(&half->cursor);
	if (reliable && sender->next_psn != first_new_psn)
		rxe_ack_piggyback(&sender_qp(sender)->responder, &half->tx);
	rxe_tx_flush(&half->tx);
	rxe_guard_watch(&half->guard, &half->tx);

	if (progress == NO_MEMORY || half->tx.refused) {
		rxe_half_pause(half);
	} else if (half->budget <= 0) {
		sender->backlogged = true;
		rxe_half_defer(half);
	}
}
