// SPDX-License-Identifier: GPL-2.0-only
/* Answering reads, atomics and flushes, for the first time or again. */
#include "log.h"
#include "transport/qp.h"
#include "transport/stream.h"

static struct rxe_reply *reply_at(const struct rxe_replies *replies, u32 index)
{
	return &replies->slots[index & (replies->size - 1)];
}

static u32 reply_end(const struct rxe_responder *resp, const struct rxe_reply *reply)
{
	return reply->first_psn + rxe_psn_span(reply->length, responder_qp(resp)->mtu_shift);
}

/* Takes over @slots if they are more than it has, and returns the array to free. */
struct rxe_reply *rxe_replies_grow(struct rxe_replies *replies, struct rxe_reply *slots, u32 size)
{
	u32 index;

	if (size <= replies->size)
		return slots;

	for (index = replies->accepted - replies->size; index != replies->accepted; index++)
		slots[index & (size - 1)] = *reply_at(replies, index);
	replies->size = size;
	swap(replies->slots, slots);
	return slots;
}

/* A slot is free once it has been answered: the requester has gone on, so it has the answer. */
bool rxe_replies_have_room(struct rxe_responder *resp)
{
	struct rxe_replies *replies = &resp->replies;

	if (replies->accepted - replies->sending < replies->size)
		return true;
	if (!replies->size)
		return false;
	rxe_replies_send(resp);
	return !resp->failure && reply_at(replies, replies->accepted)->answered;
}

/* Accepts the request at the expected PSN. Without more, it gets @length bytes of read response. */
struct rxe_reply *rxe_reply_add(struct rxe_responder *resp, u32 length)
{
	struct rxe_replies *replies = &resp->replies;
	struct rxe_reply *reply = reply_at(replies, replies->accepted);
	u32 span = rxe_psn_span(length, responder_qp(resp)->mtu_shift);
	u32 psn = resp->expected_psn;

	if (reply->answered)
		rxe_guard_delivered(&resp->half.guard, &responder_qp(resp)->id,
				    reply_end(resp, reply));
	if (replies->accepted - replies->sending == replies->size)
		replies->sending++;
	replies->accepted++;

	resp->expected_psn += span;
	resp->reply_psns += span;
	*reply = (struct rxe_reply){
		.length = length,
		.first_psn = psn,
		.next_psn = psn,
		.stop_psn = resp->expected_psn,
		.msn = ++resp->msn,
	};
	return reply;
}

/*
 * The requester asks again for what it lacks, from the oldest on. So a request
 * for a later PSN shows that the earlier ones have arrived in the end, and a
 * second one for the same PSN that even a short answer has not.
 */
static void tell_guard(struct rxe_responder *resp, const struct rxe_reply *reply, u32 psn)
{
	struct rxe_batch_guard *guard = &resp->half.guard;

	if (guard->suspected && psn == guard->watched.last && reply->stop_psn == psn + 1)
		rxe_guard_outage(guard);
	rxe_guard_delivered(guard, &responder_qp(resp)->id, psn);
	rxe_guard_lost(guard, psn);
}

static void repeat_read(struct rxe_responder *resp, struct rxe_reply *reply,
			const struct rxe_packet *pkt, u32 psn)
{
	unsigned int mtu_shift = responder_qp(resp)->mtu_shift;
	u32 psns = min(rxe_psn_span(pkt->dma_len, mtu_shift), reply_end(resp, reply) - psn);

	tell_guard(resp, reply, psn);
	reply->addr = pkt->addr - ((psn - reply->first_psn) << mtu_shift);
	reply->rkey = pkt->rkey;
	/* What has not been sent yet is still owed. */
	if (reply->next_psn == reply->stop_psn || rxe_psn_before(reply->stop_psn, psn + psns))
		reply->stop_psn = psn + psns;
}

/* A duplicate is never executed again. One that is no longer remembered is dropped. */
void rxe_reply_repeat(struct rxe_responder *resp, const struct rxe_packet *pkt, u32 psn)
{
	struct rxe_replies *replies = &resp->replies;
	u32 age;

	/* It brings its own address and key. As with a key that has gone, the QP lives on. */
	if (pkt->opcode == IB_OPCODE_RC_RDMA_READ_REQUEST &&
	    !(responder_qp(resp)->attr.qp_access_flags & IB_ACCESS_REMOTE_READ)) {
		rxe_send_ack(resp, &resp->half.tx, RXE_NAK_INVALID_REQUEST, psn);
		return;
	}

	for (age = 1; age <= replies->size; age++) {
		struct rxe_reply *reply = reply_at(replies, replies->accepted - age);

		if (!rxe_psn_within(psn, reply->first_psn, reply_end(resp, reply)))
			continue;
		if (reply->atomic != !!(pkt->traits & RXE_HAS_ATOMIC_ETH))
			break;
		/* The answer under way has yet to get there. */
		if (rxe_psn_within(psn, reply->next_psn, reply->stop_psn) && !reply->answered)
			return;

		if (pkt->opcode == IB_OPCODE_RC_RDMA_READ_REQUEST)
			repeat_read(resp, reply, pkt, psn);
		reply->begun = false;
		reply->next_psn = psn;
		reply->stop_psn = rxe_psn_max(reply->stop_psn, psn + 1);
		if (age > replies->accepted - replies->sending)
			replies->sending = replies->accepted - age;
		return;
	}
	rxe_drop(responder_qp(resp)->id.dev, RXE_DROP_OUT_OF_SEQUENCE, pkt->qpn, pkt->psn);
}

static int send_reply(struct rxe_responder *resp, struct rxe_reply *reply)
{
	static const u8 opcodes[2][2] = {
		{ IB_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE, IB_OPCODE_RC_RDMA_READ_RESPONSE_LAST },
		{ IB_OPCODE_RC_RDMA_READ_RESPONSE_FIRST, IB_OPCODE_RC_RDMA_READ_RESPONSE_ONLY },
	};
	struct rxe_qp *qp = responder_qp(resp);
	struct rxe_packet pkt = {
		.pkey = RXE_DEFAULT_PKEY,
		.qpn = qp->attr.dest_qp_num,
		.syndrome = RXE_ACK_NO_CREDITS,
		.msn = reply->msn,
		.operand = reply->addr,
	};
	u32 offset = (reply->next_psn - reply->first_psn) << qp->mtu_shift;
	struct rxe_sge source = { reply->addr + offset, reply->length - offset, reply->rkey };
	struct rxe_half *half = &resp->half;
	u32 left = source.length;
	int err = 0;

	half->tx.resending = reply->answered && !reply->begun &&
			     reply->stop_psn - reply->next_psn == 1;
	rxe_cursor_seek(&half->cursor, qp->pd, &source, 1, 0, IB_ACCESS_REMOTE_READ);

	while (!err && reply->next_psn != reply->stop_psn && half->budget > 0 &&
	       !half->tx.refused) {
		u32 more = 0;
		u8 *payload;

		pkt.psn = reply->next_psn;
		pkt.len = min_t(u32, left, BIT(qp->mtu_shift));
		pkt.opcode = reply->atomic ? IB_OPCODE_RC_ATOMIC_ACKNOWLEDGE :
			     opcodes[!reply->begun][pkt.psn + 1 == reply->stop_psn];
		payload = rxe_tx_reserve(&half->tx, &pkt);
		err = PTR_ERR_OR_ZERO(payload) ?: rxe_cursor_read(&half->cursor, payload, pkt.len);
		if (unlikely(err))
			break;

		rxe_tx_commit(&half->tx, &pkt);
		reply->begun = true;
		if (pkt.opcode == IB_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE)
			err = rxe_stream_out(&half->tx, &half->cursor, &pkt,
					     reply->stop_psn - pkt.psn - 2, &more);
		reply->next_psn += 1 + more;
		left -= (1 + more) * pkt.len;
		half->budget -= 1 + more;
	}
	rxe_cursor_release(&half->cursor);
	return err;
}

/* The key has gone since the request was accepted. */
static void refuse_reply(struct rxe_responder *resp, struct rxe_reply *reply)
{
	if (reply->answered) {
		/*
		 * The network may have made this duplicate, long after the READ ended and
		 * its key was rightly invalidated. Only the requester can tell.
		 */
		rxe_send_ack(resp, &resp->half.tx, RXE_NAK_ACCESS, reply->next_psn);
		reply->next_psn = reply->stop_psn;
	} else {
		resp->failure = RXE_ACCESS_DENIED;
		resp->failed_psn = reply->next_psn;
		resp->replies.sending = resp->replies.accepted - 1;
	}
}

/* Returns whether all are out. If not, something will run the half again. */
bool rxe_replies_send(struct rxe_responder *resp)
{
	struct rxe_replies *replies = &resp->replies;
	struct rxe_half *half = &resp->half;

	if (rxe_half_paused(half))
		return false;

	for (; rxe_replies_pending(resp); replies->sending++) {
		struct rxe_reply *reply = reply_at(replies, replies->sending);
		int err;

		if (reply->next_psn == reply->stop_psn)
			continue;

		err = send_reply(resp, reply);
		if (err == -EAGAIN)
			return false;
		if (err == -ENOMEM) {
			rxe_half_pause(half);
			return false;
		}

		if (err == -ENETUNREACH) {
			/* All of it is lost, and will be asked for again. */
			reply->next_psn = reply->stop_psn;
		} else if (err) {
			refuse_reply(resp, reply);
			continue;
		} else if (reply->next_psn != reply->stop_psn) {
			if (!half->tx.refused)
				rxe_half_defer(half);
			return false;
		}
		reply->answered = true;
	}
	return true;
}

/* The oldest unfinished answer that reads through @key. */
const struct rxe_reply *rxe_reply_using(const struct rxe_responder *resp, u32 key)
{
	const struct rxe_replies *replies = &resp->replies;
	u32 index;

	for (index = replies->sending; index != replies->accepted; index++) {
		const struct rxe_reply *reply = reply_at(replies, index);

		if (reply->length && reply->next_psn != reply->stop_psn &&
		    rxe_key_index(reply->rkey) == rxe_key_index(key))
			return reply;
	}
	return NULL;
}
