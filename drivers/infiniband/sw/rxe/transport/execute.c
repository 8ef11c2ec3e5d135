// SPDX-License-Identifier: GPL-2.0-only
/*
 * Checks and executes request packets that have arrived in sequence. A packet that is not executed,
 * for example because of a page fault, can safely be tried again.
 */
#include <linux/unaligned.h>

#include "memory/payload.h"
#include "transport/execute.h"
#include "transport/recv_queue.h"
#include "transport/strict.h"

#define FLUSH_BYTES_PER_RUN	SZ_1M

#define refuse(qp, cause, verdict, fmt, ...) \
	rxe_record_cause(&(qp)->receiver.half.cursor.who, cause, verdict, fmt, ##__VA_ARGS__)
#define invalid(qp, fmt, ...) \
	refuse(qp, RXE_CAUSE_BAD_PACKET, RXE_INVALID_REQUEST, fmt, ##__VA_ARGS__)

/* Converts a cursor's result to a verdict. @denial is the verdict for a permanent error. */
static enum rxe_verdict verdict_of(int err, enum rxe_verdict denial)
{
	if (likely(!err))
		return RXE_DONE;
	return err == -EAGAIN ? RXE_STALLED : denial;
}

static enum rxe_verdict check_enabled(struct rxe_qp *qp, const struct rxe_packet *pkt, int access)
{
	if (access & ~qp->attr.qp_access_flags)
		return refuse(qp, RXE_CAUSE_NOT_ENABLED, RXE_INVALID_REQUEST,
			      "%s needs QP access flags %#x, but the QP has %#x",
			      rxe_opcodes[pkt->opcode].name, access, qp->attr.qp_access_flags);
	return RXE_DONE;
}

static void seek_target(struct rxe_qp *qp, u32 offset, int access)
{
	rxe_cursor_seek(&qp->receiver.half.cursor, qp->pd, &qp->receiver.target, 1, offset, access);
}

static void set_target(struct rxe_qp *qp, const struct rxe_packet *pkt, u32 length, int access)
{
	qp->receiver.target = (struct rxe_sge){ pkt->addr, length, pkt->rkey };
	seek_target(qp, 0, access);
}

/* Copies the payloads of up to @limit First or Middle packets, and removes them from @pkt. */
static enum rxe_verdict place_range(struct rxe_receiver *recv, struct rxe_packet *pkt, u32 limit,
				    enum rxe_verdict denial)
{
	int err;
	u32 placed = rxe_payload_write(&recv->half.cursor, pkt, min(pkt->count, limit), &err);

	if (placed)
		recv->message = pkt->traits & (RXE_IS_SEND | RXE_IS_WRITE);
	recv->offset += placed * pkt->len;
	rxe_packet_skip(pkt, placed);
	return verdict_of(err, denial);
}

static void finish_message(struct rxe_qp *qp, struct rxe_packet *pkt)
{
	struct ib_wc wc;

	qp->receiver.message = 0;
	rxe_traffic_add(&qp->receiver.traffic, qp->receiver.offset + pkt->len);
	rxe_packet_skip(pkt, 1);
	if (!(pkt->traits & (RXE_IS_SEND | RXE_HAS_IMM)))
		return;

	wc = (struct ib_wc){
		.opcode = pkt->traits & RXE_IS_SEND ? IB_WC_RECV : IB_WC_RECV_RDMA_WITH_IMM,
		.byte_len = qp->receiver.offset + pkt->len,
		.src_qp = qp->attr.dest_qp_num,
	};
	if (pkt->traits & RXE_HAS_IMM) {
		wc.wc_flags = IB_WC_WITH_IMM;
		wc.ex.imm_data = pkt->imm;
	} else if (pkt->traits & RXE_HAS_IETH) {
		wc.wc_flags = IB_WC_WITH_INVALIDATE;
		wc.ex.invalidate_rkey = pkt->invalidate_rkey;
	}
	rxe_receive_complete(qp, &wc, pkt->solicited);
}

static enum rxe_verdict execute_send(struct rxe_qp *qp, struct rxe_packet *pkt)
{
	struct rxe_receiver *recv = &qp->receiver;
	struct rxe_cursor *cursor = &recv->half.cursor;
	struct rxe_receive *receive = &recv->receive;
	enum rxe_verdict verdict;
	u32 room;

	if (pkt->traits & RXE_IS_FIRST) {
		verdict = rxe_receive_take(qp);
		if (verdict)
			return verdict;
		recv->offset = 0;
	}
	room = receive->length - recv->offset;
	if (pkt->len > room)
		return refuse(qp, RXE_CAUSE_RECEIVE_TOO_SHORT, RXE_TOO_LONG,
			      "a SEND of at least %u bytes exceeds the receive buffer's length of %u",
			      recv->offset + pkt->len, receive->length);

	if (!cursor->region)
		rxe_cursor_seek(cursor, recv->rq->pd, receive->sge, receive->num_sge, recv->offset,
				IB_ACCESS_LOCAL_WRITE);
	if (!(pkt->traits & RXE_IS_LAST))
		return place_range(recv, pkt, room >> qp->mtu_shift, RXE_BAD_RECEIVE_KEY);

	verdict = verdict_of(rxe_payload_write_last(cursor, pkt), RXE_BAD_RECEIVE_KEY);
	if (verdict)
		return verdict;
	rxe_cursor_release(cursor);
	if (pkt->traits & RXE_HAS_IETH &&
	    rxe_key_invalidate(&cursor->who, qp->pd, pkt->invalidate_rkey))
		return RXE_INVALID_REQUEST;
	finish_message(qp, pkt);
	return RXE_DONE;
}

static enum rxe_verdict execute_write(struct rxe_qp *qp, struct rxe_packet *pkt)
{
	struct rxe_receiver *recv = &qp->receiver;
	struct rxe_cursor *cursor = &recv->half.cursor;
	bool last = pkt->traits & RXE_IS_LAST;
	enum rxe_verdict verdict;
	u32 left;
	int err;

	if (pkt->traits & RXE_IS_FIRST) {
		verdict = check_enabled(qp, pkt, IB_ACCESS_REMOTE_WRITE);
		if (verdict)
			return verdict;
		if (pkt->dma_len > RXE_MAX_MESSAGE_LEN)
			return invalid(qp, "WRITE length %u is above the limit of %llu",
				       pkt->dma_len, RXE_MAX_MESSAGE_LEN);
		recv->offset = 0;
		set_target(qp, pkt, pkt->dma_len, IB_ACCESS_REMOTE_WRITE);
	} else if (!cursor->region) {
		seek_target(qp, recv->offset, IB_ACCESS_REMOTE_WRITE);
	}

	left = recv->target.length - recv->offset;
	if (last ? pkt->len != left : pkt->len >= left)
		return invalid(qp, "%s has %u bytes, but %u bytes of the message remain",
			       rxe_opcodes[pkt->opcode].name, pkt->len, left);
	if (!last && rxe_is_strict(qp) && rxe_strict_holds_first(qp, pkt))
		return RXE_DONE;
	if (!last)
		return place_range(recv, pkt, (left - 1) >> qp->mtu_shift, RXE_ACCESS_DENIED);

	/* An immediate consumes a receive WQE but does not use its SGEs, so they may be bad. */
	if (pkt->traits & RXE_HAS_IMM && rxe_receive_take(qp) == RXE_NOT_READY)
		return RXE_NOT_READY;
	err = rxe_is_strict(qp) ? rxe_strict_write_last(qp, pkt) :
				  rxe_payload_write_last(cursor, pkt);
	verdict = err == -EINPROGRESS ? RXE_DELAYED : verdict_of(err, RXE_ACCESS_DENIED);
	if (!verdict)
		finish_message(qp, pkt);
	return verdict;
}

static enum rxe_verdict execute_read(struct rxe_qp *qp, const struct rxe_packet *pkt)
{
	enum rxe_verdict verdict = check_enabled(qp, pkt, IB_ACCESS_REMOTE_READ);

	if (verdict)
		return verdict;
	if (pkt->dma_len > RXE_MAX_MESSAGE_LEN)
		return invalid(qp, "READ length %u is above the limit of %llu", pkt->dma_len,
			       RXE_MAX_MESSAGE_LEN);

	if (unlikely(rxe_qp_mtu_is_above_port(qp)) &&
	    rxe_qp_route_is_too_small(qp, &qp->receiver.half, IB_OPCODE_RC_RDMA_READ_RESPONSE_ONLY,
				      pkt->dma_len))
		return RXE_INVALID_REQUEST;
	set_target(qp, pkt, pkt->dma_len, IB_ACCESS_REMOTE_READ);
	return verdict_of(rxe_cursor_check(&qp->receiver.half.cursor), RXE_ACCESS_DENIED);
}

static enum rxe_verdict find_word(struct rxe_qp *qp, const struct rxe_packet *pkt, int access,
				  atomic64_t **word)
{
	enum rxe_verdict verdict = check_enabled(qp, pkt, access);
	int err;

	if (verdict)
		return verdict;
	if (!IS_ALIGNED(pkt->addr, sizeof(u64)))
		return refuse(qp, RXE_CAUSE_MISALIGNED, RXE_INVALID_REQUEST,
			      "atomic address %#llx is not aligned to 8", pkt->addr);

	set_target(qp, pkt, sizeof(u64), access);
	err = rxe_cursor_word(&qp->receiver.half.cursor, word);
	return verdict_of(err, err == -EINVAL ? RXE_INVALID_REQUEST : RXE_ACCESS_DENIED);
}

static enum rxe_verdict execute_atomic(struct rxe_qp *qp, const struct rxe_packet *pkt,
				       u64 *original)
{
	atomic64_t *word;
	enum rxe_verdict verdict = find_word(qp, pkt, IB_ACCESS_REMOTE_ATOMIC, &word);

	if (verdict)
		return verdict;
	if (pkt->opcode == IB_OPCODE_RC_FETCH_ADD)
		*original = atomic64_fetch_add(pkt->operand, word);
	else
		*original = atomic64_cmpxchg(word, pkt->compare, pkt->operand);
	return RXE_DONE;
}

static enum rxe_verdict execute_atomic_write(struct rxe_qp *qp, const struct rxe_packet *pkt)
{
	enum rxe_verdict verdict;
	atomic64_t *word;

	if (pkt->len != sizeof(u64) || pkt->dma_len != sizeof(u64))
		return invalid(qp, "atomic length %u, with %u bytes of data, is not 8",
			       pkt->dma_len, pkt->len);

	verdict = find_word(qp, pkt, IB_ACCESS_REMOTE_WRITE, &word);
	if (!verdict)
		atomic64_set_release(word, get_unaligned((const u64 *)pkt->payload));
	return verdict;
}

static enum rxe_verdict execute_flush(struct rxe_qp *qp, const struct rxe_packet *pkt)
{
	bool whole_mr = pkt->flush_level == IB_FLUSH_MR;
	struct rxe_receiver *recv = &qp->receiver;
	enum rxe_verdict verdict;
	int access = 0, err = 0;

	if (pkt->flush_type & IB_FLUSH_GLOBAL)
		access |= IB_ACCESS_FLUSH_GLOBAL;
	if (pkt->flush_type & IB_FLUSH_PERSISTENT)
		access |= IB_ACCESS_FLUSH_PERSISTENT;
	if (!access || pkt->flush_type & ~(IB_FLUSH_GLOBAL | IB_FLUSH_PERSISTENT) ||
	    pkt->flush_level > IB_FLUSH_MR)
		return invalid(qp, "FLUSH type %#x at level %u is not defined", pkt->flush_type,
			       pkt->flush_level);

	verdict = check_enabled(qp, pkt, access);
	if (verdict)
		return verdict;

	set_target(qp, pkt, pkt->dma_len, access);
	if (whole_mr || pkt->dma_len)
		err = rxe_cursor_flush(&recv->half.cursor, whole_mr, &recv->flushed,
				       FLUSH_BYTES_PER_RUN);
	if (err == -EINPROGRESS) {
		rxe_half_kick(&recv->half);
		return RXE_STALLED;
	}
	if (!err)
		recv->flushed = 0;
	return verdict_of(err, RXE_ACCESS_DENIED);
}

static enum rxe_verdict execute_with_response(struct rxe_qp *qp, struct rxe_packet *pkt,
					      u64 *original)
{
	enum rxe_verdict verdict;

	if (pkt->opcode == IB_OPCODE_RC_RDMA_READ_REQUEST)
		verdict = execute_read(qp, pkt);
	else if (pkt->opcode == IB_OPCODE_RC_ATOMIC_WRITE)
		verdict = execute_atomic_write(qp, pkt);
	else if (pkt->opcode == IB_OPCODE_RC_FLUSH)
		verdict = execute_flush(qp, pkt);
	else
		verdict = execute_atomic(qp, pkt, original);
	if (verdict)
		return verdict;
	rxe_traffic_add(&qp->receiver.traffic, pkt->traits & RXE_IS_READ ? pkt->dma_len : 0);
	rxe_packet_skip(pkt, 1);
	return RXE_DONE;
}

static bool length_fits(const struct rxe_packet *pkt, u32 mtu)
{
	if (!(pkt->traits & RXE_HAS_PAYLOAD))
		return !pkt->len;
	if (!(pkt->traits & RXE_IS_LAST))
		return pkt->len == mtu;
	return pkt->len <= mtu && (pkt->len || pkt->traits & RXE_IS_FIRST);
}

static enum rxe_cause length_cause(const struct rxe_packet *pkt)
{
	return pkt->traits & RXE_HAS_PAYLOAD && pkt->len ? RXE_CAUSE_MTU_MISMATCH :
							   RXE_CAUSE_BAD_PACKET;
}

/**
 * rxe_execute() - Execute a range of RC or UC request packets.
 * @qp: the QP
 * @pkt: the range; executed packets are removed from it
 * @original: set to the original value by an atomic operation
 *
 * For a READ this only checks the request. The RC responder sends the data later.
 *
 * Context: The receive half must be locked, with a run in progress.
 * Return: RXE_DONE if all packets were executed, otherwise the verdict on the first remaining one.
 */
enum rxe_verdict rxe_execute(struct rxe_qp *qp, struct rxe_packet *pkt, u64 *original)
{
	u16 data = pkt->traits & (RXE_IS_SEND | RXE_IS_WRITE);
	struct rxe_receiver *recv = &qp->receiver;
	enum rxe_verdict verdict = RXE_DONE;
	u32 mtu = BIT(qp->mtu_shift);

	if (unlikely(recv->message != (pkt->traits & RXE_IS_FIRST ? 0 : data)))
		return invalid(qp, "%s is out of order in its message",
			       rxe_opcodes[pkt->opcode].name);
	if (unlikely(!length_fits(pkt, mtu)))
		return refuse(qp, length_cause(pkt), RXE_INVALID_REQUEST,
			      "%s cannot have %u bytes at path MTU %u",
			      rxe_opcodes[pkt->opcode].name, pkt->len, mtu);

	/* If a range is longer than its message allows, the next iteration rejects the excess. */
	while (pkt->count && !verdict) {
		if (data == RXE_IS_SEND)
			verdict = execute_send(qp, pkt);
		else if (data == RXE_IS_WRITE)
			verdict = execute_write(qp, pkt);
		else
			verdict = execute_with_response(qp, pkt, original);
	}

	/* Leave the cursor open only if it is at the next byte of an unfinished message. */
	if (verdict || !recv->message)
		rxe_cursor_release(&recv->half.cursor);
	return verdict;
}
