// SPDX-License-Identifier: GPL-2.0-only
/* The RC responder's operations, which execute requests and send responses for a QP. */
#include "transport/execute.h"
#include "transport/recv_queue.h"
#include "transport/reliable.h"
#include "transport/strict.h"
#include "transport/wqe.h"

static struct rxe_qp *responder_qp(struct rxe_responder *resp)
{
	return container_of(resp, struct rxe_qp, receiver.rc);
}

static enum rxe_verdict rc_execute_request(struct rxe_responder *resp, struct rxe_packet *pkt,
					   u64 *original)
{
	struct rxe_qp *qp = responder_qp(resp);
	enum rxe_verdict verdict;

	/* A CQ overflow may have failed the QP during this run. It is flushed afterwards. */
	if (unlikely(!rxe_qp_receives(qp)))
		return RXE_STALLED;
	if (rxe_is_strict(qp) && !rxe_strict_admits(qp, pkt))
		return RXE_NO_RESOURCE;
	verdict = rxe_execute(qp, pkt, original);
	/* A sender on this device could not read its memory, and will send the rest again. */
	if (unlikely(verdict == RXE_STALLED) && pkt->source && pkt->source->failure)
		return RXE_DELAYED;
	return verdict;
}

static enum rxe_verdict rc_send_responses(struct rxe_responder *resp,
					  struct rxe_responses *responses)
{
	static const u8 read_opcodes[2][2] = {
		{ IB_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE, IB_OPCODE_RC_RDMA_READ_RESPONSE_LAST },
		{ IB_OPCODE_RC_RDMA_READ_RESPONSE_FIRST, IB_OPCODE_RC_RDMA_READ_RESPONSE_ONLY },
	};
	static const u8 atomic_opcodes[2][2] = { [true][true] = IB_OPCODE_RC_ATOMIC_ACKNOWLEDGE };
	const struct rxe_resource *res = responses->resource;
	struct rxe_qp *qp = responder_qp(resp);
	struct rxe_half *half = &qp->receiver.half;
	u32 offset = (responses->psn - res->first_psn) << qp->mtu_shift;
	struct rxe_sge source = { res->addr + offset, res->length - offset, res->rkey };
	struct rxe_part part = {
		.pkt = {
			.pkey = RXE_DEFAULT_PKEY,
			.qpn = qp->attr.dest_qp_num,
			.syndrome = RXE_ACK_NO_CREDITS,
			.msn = res->msn,
			.operand = res->addr,
		},
		.opcodes = res->atomic ? atomic_opcodes : read_opcodes,
		.first = responses->first,
		.last = true,
		.psn = responses->psn,
		.count = responses->count,
		.mtu = BIT(qp->mtu_shift),
		.flags = RXE_TX_RELIABLE | RXE_TX_BURSTY,
	};
	int err;

	if (rxe_is_strict(qp) && !responses->replay && rxe_strict_holds_responses(qp))
		return RXE_STALLED;
	if (responses->replay && res->length && !(qp->attr.qp_access_flags & IB_ACCESS_REMOTE_READ))
		return RXE_INVALID_REQUEST;
	if (responses->replay && responses->first) {
		rxe_tx_lost(&half->tx, responses->psn);
		part.flags |= RXE_TX_PLAIN;
	}

	part.final_len = min(source.length - ((responses->count - 1) << qp->mtu_shift), part.mtu);
	rxe_cursor_seek(&half->cursor, qp->pd, &source, 1, 0, IB_ACCESS_REMOTE_READ);
	err = rxe_half_send(half, &part);
	responses->count -= part.sent;
	rxe_cursor_release(&half->cursor);
	if (likely(!err))
		return RXE_DONE;
	if (err != -EAGAIN)
		return RXE_ACCESS_DENIED;
	return half->blocked || half->budget <= 0 ? RXE_STALLED : RXE_NOT_READY;
}

static bool rc_send_acknowledge(struct rxe_responder *resp, u8 syndrome, u32 psn, u32 msn)
{
	struct rxe_qp *qp = responder_qp(resp);
	struct rxe_receiver *recv = &qp->receiver;
	struct rxe_packet pkt = {
		.opcode = IB_OPCODE_RC_ACKNOWLEDGE,
		.pkey = RXE_DEFAULT_PKEY,
		.qpn = qp->attr.dest_qp_num,
		.psn = psn,
		.syndrome = syndrome,
		.msn = msn & RXE_PSN_MASK,
	};
	/* Repeat an ACK without a UDP checksum, in case the peer drops packets with one. */
	bool repeated = !rxe_psn_before(recv->acknowledged_psn, psn);

	recv->acknowledged_psn = psn;
	return rxe_half_send_control(&recv->half, &pkt, repeated ? RXE_TX_PLAIN : 0);
}

static void rc_responses_delivered(struct rxe_responder *resp, u32 count)
{
	rxe_tx_delivered(&responder_qp(resp)->receiver.half.tx, count);
}

static void rc_fail_responder(struct rxe_responder *resp, enum rxe_verdict verdict)
{
	struct rxe_qp *qp = responder_qp(resp);

	if (verdict == RXE_NO_RESOURCE)
		rxe_record_cause(&qp->receiver.half.cursor.who, RXE_CAUSE_TOO_MANY_READS, 0,
				 "too many reads and atomics; max_dest_rd_atomic is %u",
				 qp->attr.max_dest_rd_atomic);
	/* Send the NAK before the program can see the error and destroy the QP. */
	rxe_tx_flush(&qp->receiver.half.tx);
	if (rxe_qp_fail(qp, &qp->receiver.half))
		rxe_receive_report(qp, verdict);
}

static void rc_count_at_responder(struct rxe_responder *resp, enum rxe_counter counter, u32 psn,
				  u32 packets)
{
	struct rxe_qp *qp = responder_qp(resp);

	rxe_count_packets(qp->id.dev, counter, qp->id.num, psn, packets);
	rxe_notify(count, qp, &qp->receiver.half, counter, psn, packets);
}

void rxe_rc_start_receiving(struct rxe_qp *qp, u32 psn)
{
	static const struct rxe_responder_ops ops = {
		.execute = rc_execute_request,
		.respond = rc_send_responses,
		.acknowledge = rc_send_acknowledge,
		.delivered = rc_responses_delivered,
		.fail = rc_fail_responder,
		.count = rc_count_at_responder,
	};
	struct rxe_receiver *recv = &qp->receiver;

	recv->acknowledged_psn = psn - 1;
	kfree(rxe_responder_swap_resources(&recv->rc, NULL, 0));
	rxe_responder_init(&recv->rc, &ops, &recv->half.held.queue, psn, qp->mtu_shift);
}

void rxe_rc_receive_request(struct rxe_qp *qp, struct rxe_packet *pkt, const struct rxe_rx *rx)
{
	rxe_responder_receive(&qp->receiver.rc, pkt, qp->receiver.half.now);
}

void rxe_rc_resume_receiver(struct rxe_qp *qp)
{
	if (rxe_is_strict(qp))
		rxe_strict_resume(qp);
	rxe_responder_set_rnr_timer(&qp->receiver.rc, qp->attr.min_rnr_timer);
	rxe_responder_resume(&qp->receiver.rc, qp->receiver.half.now);
}

/* Fails a partly received message whose key was revoked, since the rest may never arrive. */
static void fail_message_without_key(struct rxe_qp *qp)
{
	struct rxe_receiver *recv = &qp->receiver;

	if (recv->message == RXE_IS_WRITE && rxe_sges_lost_key(&recv->half, &recv->target, 1))
		rxe_responder_abort(&recv->rc, RXE_ACCESS_DENIED);
	else if (recv->message == RXE_IS_SEND &&
		 rxe_sges_lost_key(&recv->half, recv->receive.sge, recv->receive.num_sge))
		rxe_responder_abort(&recv->rc, RXE_BAD_RECEIVE_KEY);
}

u64 rxe_rc_run_receiver(struct rxe_qp *qp)
{
	struct rxe_receiver *recv = &qp->receiver;

	if (recv->message && unlikely(rxe_half_keys_are_due(&recv->half)))
		fail_message_without_key(qp);
	return rxe_responder_run(&recv->rc, recv->half.now);
}

void rxe_rc_stop_receiving(struct rxe_qp *qp)
{
	rxe_responder_stop(&qp->receiver.rc);
}
