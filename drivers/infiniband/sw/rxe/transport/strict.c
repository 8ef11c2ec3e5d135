// SPDX-License-Identifier: GPL-2.0-only
/*
 * Strict mode makes a QP behave in the worst way that the verbs specification allows: requests
 * start late, READs are answered late, completions arrive late, and the bytes of a WRITE are placed
 * out of order. A seed selects where this happens. "rxe check" uses it to expose programs that rely
 * on more than the specification guarantees.
 */
#include <linux/delay.h>
#include <linux/jhash.h>

#include "memory/payload.h"
#include "transport/strict.h"

#define MIN_DELAY_NS	(200 * NSEC_PER_USEC)
/* Number of bytes at the end of a WRITE that a program might poll as a flag. */
#define FLAG_LEN	8U

static const u32 longest_delay_ns[RXE_NUM_DELAYS] = {
	[RXE_DELAY_START] = NSEC_PER_MSEC,
	[RXE_DELAY_COMPLETION] = 2 * NSEC_PER_MSEC,
	[RXE_DELAY_RESPONSE] = NSEC_PER_MSEC,
	/* This delays the ACK, so stay at half of the least timeout that our requester uses. */
	[RXE_DELAY_PLACEMENT] = 8 * NSEC_PER_MSEC,
};

/* Enables strict mode for a new QP if @seed is not 0 or the device's "strict" switch is on. */
int rxe_strict_init(struct rxe_qp *qp, u32 seed)
{
	size_t room = seed && qp->type == IB_QPT_RC ? RXE_MAX_MTU : 0;

	if ((!seed && !READ_ONCE(qp->id.dev->strict)) || qp->type == IB_QPT_GSI)
		return 0;
	qp->strict = kzalloc(struct_size(qp->strict, head, room), GFP_KERNEL_ACCOUNT);
	if (!qp->strict)
		return rxe_refuse(&qp->id, -ENOMEM, "no memory for the strict profile");
	qp->strict->seed = seed;
	INIT_LIST_HEAD(&qp->strict->late);
	return 0;
}

/*
 * Returns the next delay of this kind in ns, or 0 for none.
 *
 * With a seed, the first few operations are always eligible for a delay, and after those the nth is
 * eligible with a probability proportional to 1/n. So a short test sees every kind of delay, and a
 * long run loses little time. Within each group of eight consecutive seeds, each seed delays twice
 * as many operations as the previous one.
 */
static u64 draw_delay(struct rxe_qp *qp, enum rxe_delay kind)
{
	u32 seed = qp->strict->seed, nth, hash, certain = 4 << (seed - 1) % 8;

	if (!seed)
		return kind == RXE_DELAY_PLACEMENT ? 0 : longest_delay_ns[kind];
	nth = ++qp->strict->draws[kind] ?: 1;
	hash = jhash_3words(nth, kind, qp->ordinal, seed);
	if (reciprocal_scale(hash, nth) >= certain)
		return 0;
	/*
	 * Being fast can expose bugs too, so skip half of the start and completion delays. An odd
	 * seed never delays the first request, or any completion.
	 */
	if (kind <= RXE_DELAY_COMPLETION && (nth == 1 ? seed : hash) & 1)
		return 0;
	if (kind == RXE_DELAY_COMPLETION && seed & 1)
		return 0;
	return max_t(u64, longest_delay_ns[kind] / nth, MIN_DELAY_NS);
}

/*
 * Sleeps until delayed requests have had time to complete. On an HCA, a firmware command such as
 * resizing a CQ takes longer than the requests that were posted before it.
 */
void rxe_strict_wait(void)
{
	/* Sleep twice, because the completion delay starts only after the start delay has ended. */
	fsleep(2 * longest_delay_ns[RXE_DELAY_START] / NSEC_PER_USEC);
	fsleep(2 * longest_delay_ns[RXE_DELAY_COMPLETION] / NSEC_PER_USEC);
}

/*
 * Returns true if the next WQE must not start yet. WQEs that are posted together share one delay.
 */
bool rxe_strict_holds_request(struct rxe_qp *qp)
{
	struct rxe_sender *sender = &qp->sender;
	struct rxe_strict *strict = qp->strict;

	if (!strict->batch) {
		strict->batch = max_t(int, rxe_ring_posted(&sender->ring) - sender->num_wqes, 1);
		strict->start_at = sender->half.now + draw_delay(qp, RXE_DELAY_START);
	}
	if (strict->start_at > sender->half.now) {
		rxe_half_wake_at(&sender->half, strict->start_at);
		return true;
	}
	strict->batch--;
	return false;
}

/*
 * Decides whether to delay the completion of @wqe, which has succeeded and is on no list. If so,
 * takes ownership of @wqe and returns true.
 */
bool rxe_strict_holds_completion(struct rxe_qp *qp, struct rxe_wqe *wqe)
{
	struct rxe_half *half = &qp->sender.half;

	if (!rxe_wqe_is_signaled(qp, wqe))
		return false;
	wqe->due = half->now + draw_delay(qp, RXE_DELAY_COMPLETION);
	if (list_empty(&qp->strict->late)) {
		if (wqe->due == half->now)
			return false;
		rxe_half_wake_at(half, wqe->due);
	}
	list_add_tail(&wqe->request.node, &qp->strict->late);
	return true;
}

/* Delivers the delayed completions that are due by @until. */
void rxe_strict_complete(struct rxe_qp *qp, u64 until)
{
	struct rxe_wqe *wqe, *next;

	list_for_each_entry_safe(wqe, next, &qp->strict->late, request.node) {
		if (wqe->due > until) {
			rxe_half_wake_at(&qp->sender.half, wqe->due);
			return;
		}
		list_del(&wqe->request.node);
		rxe_wqe_complete(qp, wqe, IB_WC_SUCCESS);
	}
}

void rxe_strict_reset(struct rxe_qp *qp)
{
	struct rxe_strict *strict = qp->strict;
	struct rxe_wqe *wqe, *next;

	list_for_each_entry_safe(wqe, next, &strict->late, request.node)
		kfree(wqe);
	*strict = (struct rxe_strict){ .seed = strict->seed, .late = LIST_HEAD_INIT(strict->late) };
}

/*
 * Returns true if a responder resource is free for @pkt, which is about to be executed. Also starts
 * the response delay if no other response is pending.
 */
bool rxe_strict_admits(struct rxe_qp *qp, const struct rxe_packet *pkt)
{
	struct rxe_receiver *recv = &qp->receiver;
	u64 delay;

	if (pkt->traits & (RXE_IS_SEND | RXE_IS_WRITE))
		return true;
	if (!qp->attr.max_dest_rd_atomic ||
	    rxe_responder_unanswered(&recv->rc, qp->attr.max_dest_rd_atomic - 1))
		return false;
	if (!rxe_responder_unanswered(&recv->rc, 0)) {
		delay = draw_delay(qp, RXE_DELAY_RESPONSE);
		qp->strict->respond_at = delay ? recv->half.now + delay : 0;
	}
	return true;
}

/*
 * Returns true while responses are delayed. Only rxe_strict_resume() ends the delay, so that a
 * whole burst of requests arrives before the first response leaves.
 */
bool rxe_strict_holds_responses(struct rxe_qp *qp)
{
	u64 respond_at = qp->strict->respond_at;

	if (respond_at)
		rxe_half_wake_at(&qp->receiver.half, respond_at);
	return respond_at;
}

void rxe_strict_resume(struct rxe_qp *qp)
{
	if (qp->receiver.half.now >= qp->strict->respond_at)
		qp->strict->respond_at = 0;
}

/*
 * Decides whether to place the WRITE that is starting out of order. That delays its ACK, so the gap
 * is limited to half of the QP's timeout.
 */
static bool reorder_this_write(struct rxe_qp *qp)
{
	if (qp->type == IB_QPT_RC && qp->receiver.target.length > FLAG_LEN)
		qp->strict->gap = min(draw_delay(qp, RXE_DELAY_PLACEMENT),
				      qp->attr.timeout ? 2048ULL << qp->attr.timeout : U64_MAX);
	return qp->strict->gap;
}

/*
 * If this WRITE is to be placed out of order, saves the payload of its First packet for later,
 * removes that packet from @pkt, and returns true.
 */
bool rxe_strict_holds_first(struct rxe_qp *qp, struct rxe_packet *pkt)
{
	struct rxe_packet first = *pkt;

	if (!(pkt->traits & RXE_IS_FIRST) || !reorder_this_write(qp) ||
	    rxe_payload_copy(&first, qp->strict->head))
		return false;
	qp->strict->head_len = pkt->len;
	qp->receiver.message = RXE_IS_WRITE;
	qp->receiver.offset = pkt->len;
	rxe_packet_skip(pkt, 1);
	return true;
}

static int place(struct rxe_qp *qp, u32 offset, const u8 *from, u32 len)
{
	struct rxe_cursor *cursor = &qp->receiver.half.cursor;

	rxe_cursor_move_to(cursor, offset);
	return rxe_cursor_write(cursor, from, len);
}

/*
 * Places the last packet of a WRITE. If the WRITE is being reordered, this places its final bytes
 * first, returns -EINPROGRESS until the gap has passed, and then places the rest.
 */
int rxe_strict_write_last(struct rxe_qp *qp, struct rxe_packet *pkt)
{
	u32 body = pkt->len - min(pkt->len, FLAG_LEN), offset = qp->receiver.offset;
	struct rxe_half *half = &qp->receiver.half;
	struct rxe_strict *strict = qp->strict;
	int err;

	if (!strict->gap && !(pkt->traits & RXE_IS_FIRST && reorder_this_write(qp)))
		return rxe_payload_write_last(&half->cursor, pkt);

	/*
	 * If the payload is still in the sender's memory, wait until it is retried as a held copy.
	 */
	if (!strict->place_at && !pkt->source) {
		err = place(qp, offset + body, pkt->payload + body, pkt->len - body);
		if (err)
			return err;
		strict->place_at = ktime_get_ns() + strict->gap;
	}
	/* End the gap early if other packets are waiting, so that a stream is not slowed down. */
	if (pkt->source || (half->now < strict->place_at && half->held.queue.count <= 1)) {
		rxe_half_wake_at(half, half->now + MIN_DELAY_NS);
		return -EINPROGRESS;
	}
	err = place(qp, 0, strict->head, strict->head_len);
	if (err)
		return err;
	err = place(qp, offset, pkt->payload, body);
	if (err)
		return err;
	strict->gap = 0;
	strict->place_at = 0;
	strict->head_len = 0;
	return 0;
}
