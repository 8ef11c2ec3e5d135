// SPDX-License-Identifier: GPL-2.0-only
/*
 * When an ACK leaves. A packet costs far more than its bytes, and an ACK that
 * ends a batch of our own requests costs almost nothing. So in a dialogue, where
 * most requests have lately been followed by one of ours, the ACK waits for that.
 * Each time it waits in vain, twice as long a dialogue is needed to try again.
 *
 * A message that asked for no ACK gets one within the same delay. Nobody waits
 * for that, so it joins our requests only if no other has just done so.
 */
#include "transport/qp.h"

#define ACK_DELAY_NS		NSEC_PER_MSEC
#define SHORTEST_DIALOGUE	8
#define MAX_DIALOGUE_DOUBLINGS	16

int rxe_send_ack(struct rxe_responder *resp, struct rxe_tx *tx, u8 syndrome, u32 psn)
{
	struct rxe_packet pkt = {
		.opcode = IB_OPCODE_RC_ACKNOWLEDGE,
		.pkey = RXE_DEFAULT_PKEY,
		.qpn = responder_qp(resp)->attr.dest_qp_num,
		.psn = psn,
		.syndrome = syndrome,
		.msn = resp->msn & RXE_PSN_MASK,
	};

	return rxe_tx_control(tx, &pkt);
}

/*
 * The last SEND or WRITE packet, even if READs or atomics have followed it. An ACK
 * with the PSN of one of those makes mainline complete it without its data.
 */
u32 rxe_ack_psn(const struct rxe_responder *resp)
{
	return resp->expected_psn - 1 - resp->reply_psns;
}

void rxe_ack_later(struct rxe_responder *resp)
{
	if (resp->delayed.due_at)
		return;
	WRITE_ONCE(resp->delayed.due_at, ktime_add_ns(ktime_get(), ACK_DELAY_NS));
	rxe_half_wake_at(&resp->half, resp->delayed.due_at);
}

/* Something else has acknowledged all that has been executed. */
void rxe_ack_settled(struct rxe_responder *resp)
{
	WRITE_ONCE(resp->delayed.due_at, 0);
	resp->delayed.asked_for = false;
}

/* A request has asked for an ACK. Returns whether that has been left for later. */
bool rxe_ack_defer(struct rxe_responder *resp)
{
	struct rxe_delayed_ack *delayed = &resp->delayed;
	u32 needed = SHORTEST_DIALOGUE << delayed->vain_waits;
	bool answered = READ_ONCE(delayed->we_sent);

	WRITE_ONCE(delayed->we_sent, false);
	if (!answered || delayed->asked_for || resp->message) {
		delayed->dialogue -= min(delayed->dialogue, 2U);
		return false;
	}
	if (delayed->dialogue < 2 * needed)
		delayed->dialogue++;
	if (delayed->dialogue <= needed)
		return false;
	delayed->asked_for = true;
	rxe_ack_later(resp);
	return true;
}

/* Returns whether a delayed ACK's time has come. */
bool rxe_ack_overdue(struct rxe_responder *resp)
{
	struct rxe_delayed_ack *delayed = &resp->delayed;

	if (!delayed->due_at || resp->half.timer_at != KTIME_MAX)
		return false;
	if (ktime_before(ktime_get(), delayed->due_at)) {
		rxe_half_wake_at(&resp->half, delayed->due_at);
		return false;
	}
	if (delayed->asked_for) {
		delayed->dialogue = 0;
		delayed->vain_waits = min(delayed->vain_waits + 1, MAX_DIALOGUE_DOUBLINGS);
	}
	return true;
}

static void send_delayed(struct rxe_responder *resp, struct rxe_tx *tx)
{
	if (resp->delayed.due_at &&
	    !rxe_send_ack(resp, tx, RXE_ACK_NO_CREDITS, rxe_ack_psn(resp)))
		rxe_ack_settled(resp);
}

static bool may_ride_along(const struct rxe_delayed_ack *delayed)
{
	return delayed->asked_for ||
	       ktime_after(delayed->due_at, ktime_add_ns(delayed->rode_for, ACK_DELAY_NS / 2));
}

/* Called by the owner of the send half, whose run @tx has carried new requests. */
void rxe_ack_piggyback(struct rxe_responder *resp, struct rxe_tx *tx)
{
	WRITE_ONCE(resp->delayed.we_sent, true);
	/* The receive half's owner may be the caller, and otherwise has its timer. */
	if (!READ_ONCE(resp->delayed.due_at) || !spin_trylock(&resp->half.lock))
		return;
	if (resp->delayed.due_at && may_ride_along(&resp->delayed)) {
		resp->delayed.rode_for = resp->delayed.due_at;
		send_delayed(resp, tx);
	}
	spin_unlock(&resp->half.lock);
}

/* The QP stops receiving. What it has executed must not look lost. */
void rxe_ack_before_stopping(struct rxe_responder *resp)
{
	struct rxe_half *half = &resp->half;

	rxe_tx_begin(&half->tx, &half->flow, RXE_BATCH_NEVER, false);
	send_delayed(resp, &half->tx);
	rxe_tx_flush(&half->tx);
	resp->delayed = (struct rxe_delayed_ack){};
}
