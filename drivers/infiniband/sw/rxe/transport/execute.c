// SPDX-License-Identifier: GPL-2.0-only
/*
 * Checking and executing the request packet whose turn it is, on RC or UC. A
 * packet that is not executed changes nothing that matters to another try.
 */
#include <linux/unaligned.h>

#include "log.h"
#include "transport/qp.h"
#include "transport/stream.h"

#include <trace/events/rxe.h>

#define FLUSH_BYTES_PER_RUN	SZ_1M

#define invalid(resp, fmt, ...) \
	rxe_refuse(&responder_qp(resp)->id, RXE_INVALID_REQUEST, fmt, ##__VA_ARGS__)

static enum rxe_verdict verdict_of(int err, enum rxe_verdict denial)
{
	if (likely(!err))
		return RXE_EXECUTED;
	return err == -EAGAIN ? RXE_STALLED : denial;
}

static enum rxe_verdict check_enabled(struct rxe_responder *resp, const struct rxe_packet *pkt,
				      int access)
{
	int enabled = responder_qp(resp)->attr.qp_access_flags;

	if (access & ~enabled)
		return invalid(resp, "%s needs QP access flags %#x, which are %#x",
			       rxe_opcodes[pkt->opcode].name, access, enabled);
	return RXE_EXECUTED;
}

enum rxe_verdict rxe_take_receive(struct rxe_responder *resp)
{
	if (!resp->has_receive) {
		if (!rxe_rq_take(resp->rq, &resp->receive))
			return RXE_NOT_READY;
		resp->has_receive = true;
		trace_post_wr(&responder_qp(resp)->id, resp->receive.wr_id, "RECV",
			      resp->receive.length);
	}
	return resp->receive.malformed ? RXE_BAD_RECEIVE_WQE : RXE_EXECUTED;
}

static void seek_target(struct rxe_responder *resp, u32 offset, int access)
{
	rxe_cursor_seek(&resp->half.cursor, responder_qp(resp)->pd, &resp->target, 1, offset,
			access);
}

static void aim_at(struct rxe_responder *resp, const struct rxe_packet *pkt, u32 length, int access)
{
	resp->target = (struct rxe_sge){ .addr = pkt->addr, .length = length, .lkey = pkt->rkey };
	seek_target(resp, 0, access);
}

static void complete_message(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	struct ib_wc wc = {
		.opcode = pkt->traits & RXE_IS_SEND ? IB_WC_RECV : IB_WC_RECV_RDMA_WITH_IMM,
		.byte_len = resp->offset,
		.src_qp = responder_qp(resp)->attr.dest_qp_num,
	};

	if (pkt->traits & RXE_HAS_IMM) {
		wc.wc_flags = IB_WC_WITH_IMM;
		wc.ex.imm_data = pkt->imm;
	} else if (pkt->traits & RXE_HAS_IETH) {
		wc.wc_flags = IB_WC_WITH_INVALIDATE;
		wc.ex.invalidate_rkey = pkt->invalidate_rkey;
	}
	rxe_responder_complete(resp, &wc, pkt->solicited);
}

static enum rxe_verdict execute_send(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	struct rxe_cursor *cursor = &resp->half.cursor;
	struct rxe_receive *receive = &resp->receive;
	struct rxe_qp *qp = responder_qp(resp);
	enum rxe_verdict verdict;

	if (pkt->traits & RXE_IS_FIRST) {
		verdict = rxe_take_receive(resp);
		if (verdict)
			return verdict;
		resp->offset = 0;
	}
	if (pkt->len > receive->length - resp->offset)
		return rxe_refuse(&qp->id, RXE_TOO_LONG,
				  "a SEND of at least %u bytes is above the receive's length of %u",
				  resp->offset + pkt->len, receive->length);

	if (!cursor->region)
		rxe_cursor_seek(cursor, resp->rq->pd, receive->sge, receive->num_sge, resp->offset,
				IB_ACCESS_LOCAL_WRITE);
	verdict = verdict_of(rxe_cursor_write(cursor, pkt->payload, pkt->len), RXE_BAD_RECEIVE_KEY);

	if (!verdict && pkt->traits & RXE_HAS_IETH) {
		rxe_cursor_release(cursor);
		if (rxe_key_invalidate(&cursor->who, qp->pd, pkt->invalidate_rkey))
			return RXE_INVALID_REQUEST;
	}
	return verdict;
}

/* Programs poll the end of a buffer, and memcpy() promises no order. */
static int write_end_last(struct rxe_cursor *cursor, const u8 *from, u32 len)
{
	u32 body = len - min_t(u32, len, sizeof(u64));
	int err = rxe_cursor_write(cursor, from, body);

	/* Pairs with the barrier in the program that polls. */
	smp_wmb();
	return err ?: rxe_cursor_write(cursor, from + body, len - body);
}

static enum rxe_verdict execute_write(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	struct rxe_cursor *cursor = &resp->half.cursor;
	bool last = pkt->traits & RXE_IS_LAST;
	enum rxe_verdict verdict;
	u32 left;

	if (pkt->traits & RXE_IS_FIRST) {
		verdict = check_enabled(resp, pkt, IB_ACCESS_REMOTE_WRITE);
		if (verdict)
			return verdict;
		if (pkt->dma_len > RXE_MAX_MESSAGE_LEN)
			return invalid(resp, "WRITE length %u is above the limit of %llu",
				       pkt->dma_len, RXE_MAX_MESSAGE_LEN);
		resp->offset = 0;
		aim_at(resp, pkt, pkt->dma_len, IB_ACCESS_REMOTE_WRITE);
	} else if (!cursor->region) {
		seek_target(resp, resp->offset, IB_ACCESS_REMOTE_WRITE);
	}

	left = resp->target.length - resp->offset;
	if (last ? pkt->len != left : pkt->len >= left)
		return invalid(resp, "%s has %u bytes, where %u are left of the message",
			       rxe_opcodes[pkt->opcode].name, pkt->len, left);

	/* Its SGEs are not used, so they need not be good. */
	if (pkt->traits & RXE_HAS_IMM && rxe_take_receive(resp) == RXE_NOT_READY)
		return RXE_NOT_READY;

	return verdict_of(last ? write_end_last(cursor, pkt->payload, pkt->len) :
				 rxe_cursor_write(cursor, pkt->payload, pkt->len),
			  RXE_ACCESS_DENIED);
}

static enum rxe_verdict execute_data(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	enum rxe_verdict verdict;

	verdict = pkt->traits & RXE_IS_SEND ? execute_send(resp, pkt) : execute_write(resp, pkt);
	if (unlikely(verdict))
		return verdict;

	resp->expected_psn++;
	resp->reply_psns = 0;
	resp->offset += pkt->len;
	resp->message = pkt->traits & (RXE_IS_SEND | RXE_IS_WRITE);
	if (pkt->traits & RXE_IS_LAST) {
		resp->message = 0;
		resp->msn++;
		if (pkt->traits & (RXE_IS_SEND | RXE_HAS_IMM))
			complete_message(resp, pkt);
	}
	return RXE_EXECUTED;
}

static enum rxe_verdict execute_read(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	enum rxe_verdict verdict = check_enabled(resp, pkt, IB_ACCESS_REMOTE_READ);
	struct rxe_reply *reply;

	if (verdict)
		return verdict;
	if (pkt->dma_len > RXE_MAX_MESSAGE_LEN)
		return invalid(resp, "READ length %u is above the limit of %llu", pkt->dma_len,
			       RXE_MAX_MESSAGE_LEN);

	aim_at(resp, pkt, pkt->dma_len, IB_ACCESS_REMOTE_READ);
	if (rxe_cursor_check(&resp->half.cursor))
		return RXE_ACCESS_DENIED;

	reply = rxe_reply_add(resp, pkt->dma_len);
	reply->addr = pkt->addr;
	reply->rkey = pkt->rkey;
	return RXE_EXECUTED;
}

static enum rxe_verdict find_word(struct rxe_responder *resp, const struct rxe_packet *pkt,
				  int access, atomic64_t **word)
{
	enum rxe_verdict verdict = check_enabled(resp, pkt, access);
	int err;

	if (verdict)
		return verdict;
	if (!IS_ALIGNED(pkt->addr, sizeof(u64)))
		return invalid(resp, "atomic address %#llx is not aligned to 8", pkt->addr);

	aim_at(resp, pkt, sizeof(u64), access);
	err = rxe_cursor_word(&resp->half.cursor, word);
	return verdict_of(err, err == -EINVAL ? RXE_INVALID_REQUEST : RXE_ACCESS_DENIED);
}

static enum rxe_verdict execute_atomic(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	enum rxe_verdict verdict;
	struct rxe_reply *reply;
	atomic64_t *word;

	verdict = find_word(resp, pkt, IB_ACCESS_REMOTE_ATOMIC, &word);
	if (verdict)
		return verdict;

	reply = rxe_reply_add(resp, 0);
	reply->atomic = true;
	if (pkt->opcode == IB_OPCODE_RC_FETCH_ADD)
		reply->addr = atomic64_fetch_add(pkt->operand, word);
	else
		reply->addr = atomic64_cmpxchg(word, pkt->compare, pkt->operand);
	return RXE_EXECUTED;
}

static enum rxe_verdict execute_atomic_write(struct rxe_responder *resp,
					     const struct rxe_packet *pkt)
{
	enum rxe_verdict verdict;
	atomic64_t *word;

	if (pkt->len != sizeof(u64) || pkt->dma_len != sizeof(u64))
		return invalid(resp, "atomic length %u, with %u bytes of data, is not 8",
			       pkt->dma_len, pkt->len);

	verdict = find_word(resp, pkt, IB_ACCESS_REMOTE_WRITE, &word);
	if (verdict)
		return verdict;

	atomic64_set_release(word, get_unaligned((const u64 *)pkt->payload));
	rxe_reply_add(resp, 0);
	return RXE_EXECUTED;
}

static enum rxe_verdict execute_flush(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	bool whole_mr = pkt->flush_level == IB_FLUSH_MR;
	enum rxe_verdict verdict;
	int access = 0, err = 0;

	if (pkt->flush_type & IB_FLUSH_GLOBAL)
		access |= IB_ACCESS_FLUSH_GLOBAL;
	if (pkt->flush_type & IB_FLUSH_PERSISTENT)
		access |= IB_ACCESS_FLUSH_PERSISTENT;
	if (!access || pkt->flush_type & ~(IB_FLUSH_GLOBAL | IB_FLUSH_PERSISTENT) ||
	    pkt->flush_level > IB_FLUSH_MR)
		return invalid(resp, "FLUSH type %#x at level %u is not defined", pkt->flush_type,
			       pkt->flush_level);

	verdict = check_enabled(resp, pkt, access);
	if (verdict)
		return verdict;

	aim_at(resp, pkt, pkt->dma_len, access);
	if (whole_mr || pkt->dma_len)
		err = rxe_cursor_flush(&resp->half.cursor, whole_mr, &resp->flushed,
				       FLUSH_BYTES_PER_RUN);
	if (err == -EINPROGRESS) {
		rxe_half_defer(&resp->half);
		return RXE_STALLED;
	}
	if (err)
		return verdict_of(err, RXE_ACCESS_DENIED);

	resp->flushed = 0;
	rxe_reply_add(resp, 0);
	return RXE_EXECUTED;
}

static enum rxe_verdict execute_with_reply(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	if (!rxe_replies_have_room(resp))
		return invalid(resp, "too many reads and atomics; max_dest_rd_atomic is %u",
			       responder_qp(resp)->attr.max_dest_rd_atomic);

	switch (pkt->opcode) {
	case IB_OPCODE_RC_RDMA_READ_REQUEST:
		return execute_read(resp, pkt);
	case IB_OPCODE_RC_ATOMIC_WRITE:
		return execute_atomic_write(resp, pkt);
	case IB_OPCODE_RC_FLUSH:
		return execute_flush(resp, pkt);
	default:
		return execute_atomic(resp, pkt);
	}
}

static bool length_fits(const struct rxe_packet *pkt, u32 mtu)
{
	if (!(pkt->traits & RXE_HAS_PAYLOAD))
		return !pkt->len;
	if (!(pkt->traits & RXE_IS_LAST))
		return pkt->len == mtu;
	return pkt->len <= mtu && (pkt->len || pkt->traits & RXE_IS_FIRST);
}

enum rxe_verdict rxe_execute(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	u16 data = pkt->traits & (RXE_IS_SEND | RXE_IS_WRITE);
	u32 mtu = BIT(responder_qp(resp)->mtu_shift);
	enum rxe_verdict verdict;

	if (unlikely(resp->message != (pkt->traits & RXE_IS_FIRST ? 0 : data)))
		return invalid(resp, "%s is out of order in its message",
			       rxe_opcodes[pkt->opcode].name);
	if (unlikely(!length_fits(pkt, mtu)))
		return invalid(resp, "%s cannot have %u bytes at path MTU %u",
			       rxe_opcodes[pkt->opcode].name, pkt->len, mtu);

	verdict = data ? execute_data(resp, pkt) : execute_with_reply(resp, pkt);
	/* So a cursor that is still open is always at the next byte of the message. */
	if (verdict || !resp->message)
		rxe_cursor_release(&resp->half.cursor);
	return verdict;
}

/* @middle has just been received. Executes its successors, short of the message's last packet. */
u32 rxe_execute_stream(struct rxe_responder *resp, struct rxe_rx *rx,
		       const struct rxe_packet *middle)
{
	struct rxe_qp *qp = responder_qp(resp);
	struct rxe_half *half = &resp->half;
	u32 left, placed;

	if (!half->cursor.region || half->held.count || resp->gap_reported || resp->failure ||
	    !(middle->traits & resp->message) || middle->len != BIT(qp->mtu_shift) ||
	    middle->psn != ((resp->expected_psn - 1) & RXE_PSN_MASK))
		return 0;

	left = resp->message == RXE_IS_SEND ? resp->receive.length : resp->target.length - 1;
	placed = rxe_stream_in(rx, &half->cursor, middle, (left - resp->offset) >> qp->mtu_shift);
	resp->expected_psn += placed;
	resp->offset += placed << qp->mtu_shift;
	return placed;
}
