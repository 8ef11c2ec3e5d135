// SPDX-License-Identifier: GPL-2.0-only
/*
 * The RC responder. Packets that follow a gap are queued, and executed once the gap is filled.
 * A gap gets only one NAK, and only after a reorder window, because each NAK uses up one of the
 * requester's retries.
 */
#include "transport/rc/congestion.h"
#include "transport/rc/quirks.h"
#include "transport/rc/responder.h"
#include "wire/psn.h"

#define MIN_REO_WND_NS		(20 * NSEC_PER_USEC)
#define MAX_REO_WND_NS		(4 * NSEC_PER_MSEC)
/* A page fault gets an RNR NAK after this long, which is below our requester's least timeout. */
#define FAULT_NAK_DELAY_NS	(10 * NSEC_PER_MSEC)
/* The RNR timer code for about 10 ms. Adding 2 to a code doubles its time. */
#define FIRST_FAULT_TIMER	20

/* Resets @resp to expect @psn. It has no responder resources until it is given some. */
void rxe_responder_init(struct rxe_responder *resp, const struct rxe_responder_ops *ops,
			struct rxe_ooo_queue *ooo, u32 psn, u8 mtu_shift)
{
	*resp = (struct rxe_responder){
		.ops = ops,
		.ooo = ooo,
		.mtu_shift = mtu_shift,
		.expected_psn = psn,
		.nak_psn = psn - 1,
		.ack_psn = psn - 1,
		.fault_psn = psn - 1,
		.ack_at = RXE_NEVER,
		.reo_wnd = MIN_REO_WND_NS,
	};
}

static bool must_not_ack_early(const struct rxe_responder *resp)
{
	return resp->quirks & RXE_QUIRK_STOPS_AT_EARLY_ACK;
}

static struct rxe_resource *resource_at(const struct rxe_responder *resp, u32 index)
{
	return &resp->resources[index & (resp->num_resources - 1)];
}

static u32 resource_end(const struct rxe_responder *resp, const struct rxe_resource *res)
{
	return res->first_psn + rxe_psn_span(res->length, resp->mtu_shift);
}

static bool resource_answered(const struct rxe_responder *resp, const struct rxe_resource *res)
{
	return !rxe_psn_before(resp->sent_psn, resource_end(resp, res));
}

/**
 * rxe_responder_unanswered() - find a READ, atomic or FLUSH that is not fully answered
 * @resp: the responder
 * @age: 0 for the newest such request, 1 for the one before it, and so on
 *
 * Return: its resource, or NULL if there is none or all its responses have been sent.
 */
const struct rxe_resource *rxe_responder_unanswered(const struct rxe_responder *resp, u32 age)
{
	const struct rxe_resource *res;

	if (age >= resp->accepted - resp->oldest)
		return NULL;
	res = resource_at(resp, resp->accepted - 1 - age);
	return resource_answered(resp, res) ? NULL : res;
}

/**
 * rxe_responder_swap_resources() - enlarge or remove the array of responder resources
 * @resp: the responder
 * @resources: the new array, which is used only if it is larger; NULL to remove the array
 * @count: its length, a power of two
 *
 * Return: the array that is not in use, for the caller to free.
 */
struct rxe_resource *rxe_responder_swap_resources(struct rxe_responder *resp,
						  struct rxe_resource *resources, u32 count)
{
	u32 index;

	if (resources && count <= resp->num_resources)
		return resources;

	for (index = resp->oldest; resources && index != resp->accepted; index++)
		resources[index & (count - 1)] = *resource_at(resp, index);
	resp->num_resources = count;
	swap(resp->resources, resources);
	return resources;
}

/* Fails the connection at the expected PSN. The next run sends the NAK for @verdict. */
void rxe_responder_abort(struct rxe_responder *resp, enum rxe_verdict verdict)
{
	if (resp->state >= RXE_RESPONDER_FAILING)
		return;
	resp->state = RXE_RESPONDER_FAILING;
	resp->failure = verdict;
}

static u8 fatal_syndrome(enum rxe_verdict verdict)
{
	if (verdict == RXE_ACCESS_DENIED)
		return RXE_NAK_ACCESS;
	return verdict < RXE_ACCESS_DENIED ? RXE_NAK_INVALID_REQUEST : RXE_NAK_OPERATION;
}

static void note_fault(struct rxe_responder *resp, u32 psn)
{
	if (psn == resp->fault_psn)
		return;
	resp->fault_psn = psn;
	resp->fault_timer = FIRST_FAULT_TIMER;
	resp->fault_nak_at = 0;
}

/* Notes a page fault on the response at @psn. Returns false if @verdict is an error. */
static bool note_response_verdict(struct rxe_responder *resp, enum rxe_verdict verdict, u32 psn)
{
	resp->response_waits = verdict == RXE_NOT_READY;
	if (unlikely(resp->response_waits))
		note_fault(resp, psn);
	return verdict <= RXE_NOT_READY;
}

/* This and the next two functions return false if sending has stalled. */
static bool replay_responses(struct rxe_responder *resp, struct rxe_resource *res)
{
	struct rxe_responses responses = {
		.resource = res,
		.psn = res->replay_psn,
		.count = res->replay_end - res->replay_psn,
		.first = !res->replay_begun,
		.replay = true,
	};
	enum rxe_verdict verdict = resp->ops->respond(resp, &responses);
	u32 psn = res->replay_end - responses.count;

	res->replay_begun |= psn != res->replay_psn;
	res->replay_psn = psn;
	resp->sent_psn = rxe_psn_max(resp->sent_psn, psn);
	if (note_response_verdict(resp, verdict, psn))
		return !verdict;

	/*
	 * The network may have duplicated this READ long after it completed and its key was
	 * invalidated. Only the requester can know that, so send a NAK but do not fail the QP.
	 */
	resp->ops->acknowledge(resp, fatal_syndrome(verdict), psn, resp->msn);
	res->replay_psn = res->replay_end;
	return true;
}

static bool first_responses(struct rxe_responder *resp, const struct rxe_resource *res)
{
	u32 psn = rxe_psn_max(resp->sent_psn, res->first_psn), end = resource_end(resp, res);
	struct rxe_responses responses = {
		.resource = res,
		.psn = psn,
		.count = end - psn,
		.first = psn == res->first_psn,
	};
	enum rxe_verdict verdict = resp->ops->respond(resp, &responses);

	resp->sent_psn = end - responses.count;
	if (note_response_verdict(resp, verdict, resp->sent_psn))
		return !verdict;

	/* The key was revoked after the request was accepted. Discard all later requests. */
	resp->state = RXE_RESPONDER_FAILING;
	resp->failure = verdict;
	resp->expected_psn = resp->sent_psn;
	resp->accepted = resp->owed + 1;
	return true;
}

static bool send_responses(struct rxe_responder *resp)
{
	for (; resp->owed != resp->accepted; resp->owed++) {
		struct rxe_resource *res = resource_at(resp, resp->owed);

		if (res->replay_psn != res->replay_end && !replay_responses(resp, res))
			return false;
		if (!resource_answered(resp, res) && !first_responses(resp, res))
			return false;
	}
	return true;
}

/* The requester is known to have received the responses before @psn. */
static void confirm_responses(struct rxe_responder *resp, const struct rxe_resource *res, u32 psn)
{
	u32 from = rxe_psn_max(resp->delivered_psn, res->first_psn);
	u32 to = rxe_psn_min(psn, resource_end(resp, res));

	if (rxe_psn_before(from, to)) {
		resp->ops->delivered(resp, to - from);
		resp->delivered_psn = to;
	}
}

static void free_oldest_resource(struct rxe_responder *resp)
{
	confirm_responses(resp, resource_at(resp, resp->oldest), resp->expected_psn);
	if (resp->owed == resp->oldest++)
		resp->owed++;
}

/* A requester that respects its max_rd_atomic no longer needs the oldest resource. */
static bool make_resource_room(struct rxe_responder *resp)
{
	if (resp->accepted - resp->oldest < resp->num_resources)
		return true;
	if (!resp->num_resources || !resource_answered(resp, resource_at(resp, resp->oldest)))
		return false;
	free_oldest_resource(resp);
	return true;
}

/* Frees resources that are over 2^24 PSNs old, before their PSNs can compare as new. */
static void free_stale_resources(struct rxe_responder *resp)
{
	while (resp->oldest != resp->owed &&
	       resp->expected_psn - resource_end(resp, resource_at(resp, resp->oldest)) >
	       RXE_PSN_MASK)
		free_oldest_resource(resp);
}

static enum rxe_verdict execute_with_resource(struct rxe_responder *resp, struct rxe_packet *pkt)
{
	struct rxe_resource res = {
		.addr = pkt->addr,
		.rkey = pkt->rkey,
		.length = pkt->traits & RXE_IS_READ ? pkt->dma_len : 0,
		.first_psn = pkt->psn,
		.msn = resp->msn + 1,
		.atomic = !!(pkt->traits & RXE_HAS_ATOMIC_ETH),
	};
	enum rxe_verdict verdict;

	if (!make_resource_room(resp))
		return resp->num_resources && resp->quirks & RXE_QUIRK_EXCEEDS_RD_ATOMIC ?
		       RXE_DELAYED : RXE_NO_RESOURCE;
	verdict = resp->ops->execute(resp, pkt, &res.addr);
	if (verdict)
		return verdict;

	if (resp->oldest == resp->accepted) {
		resp->sent_psn = res.first_psn;
		resp->delivered_psn = res.first_psn;
	}
	*resource_at(resp, resp->accepted++) = res;
	resp->expected_psn = resource_end(resp, &res);
	resp->msn++;
	/* The response also acknowledges all earlier requests. */
	resp->ack_at = RXE_NEVER;
	return RXE_DONE;
}

/* Like TCP's quick ACK, this answers a message after a pause at once, to save a timer. */
static void delay_ack(struct rxe_responder *resp, u64 now)
{
	bool sparse = resp->message_at && now - resp->message_at > RXE_ACK_DELAY_NS / 2;

	/* An ACK in mid-repair would make the requester take the next packet as lost. */
	if (sparse && resp->state == RXE_RESPONDER_OPEN && !resp->ooo->count)
		resp->ack_at = now;
	resp->ack_at = min(resp->ack_at, now + RXE_ACK_DELAY_NS);
	resp->message_at = now;
}

static enum rxe_verdict execute_payload(struct rxe_responder *resp, struct rxe_packet *pkt, u64 now)
{
	enum rxe_verdict verdict = resp->ops->execute(resp, pkt, NULL);

	if (pkt->psn != resp->expected_psn)
		resp->ack_psn = pkt->psn - 1;
	resp->expected_psn = pkt->psn;
	if (unlikely(verdict))
		return verdict;

	if (pkt->traits & RXE_IS_LAST) {
		resp->msn++;
		if (!must_not_ack_early(resp))
			delay_ack(resp, now);
	}
	if (pkt->ack_req)
		resp->ack_at = now;
	return RXE_DONE;
}

static void enter_disorder(struct rxe_responder *resp, u64 now, u32 wait)
{
	resp->state = RXE_RESPONDER_DISORDER;
	resp->gap_at = now;
	resp->nak_at = now + wait;
}

static void shrink_reorder_window(struct rxe_responder *resp)
{
	resp->reo_wnd = max_t(u32, resp->reo_wnd - resp->reo_wnd / 4, MIN_REO_WND_NS);
}

/* The packet at @psn, which was missing or refused, has been executed. */
static void note_gap_progress(struct rxe_responder *resp, u32 psn, bool ack_req, u64 now)
{
	resp->nak = 0;
	if (resp->state == RXE_RESPONDER_DISORDER) {
		/* This may be a probe, which means that the NAK was delayed for too long. */
		if (ack_req)
			shrink_reorder_window(resp);
		enter_disorder(resp, now, resp->reo_wnd);
		return;
	}
	/* A repair has AckReq, so this may be the late original. A duplicate will prove it. */
	if (resp->state == RXE_RESPONDER_NAK_SENT && !ack_req) {
		resp->late_psn = psn;
		resp->late_by = clamp_t(u64, now - resp->gap_at, 1, MAX_REO_WND_NS / 2);
	}
	resp->state = RXE_RESPONDER_OPEN;
}

/* The range @pkt begins at the expected PSN. Returns whether all of it has been executed. */
static bool execute_in_order(struct rxe_responder *resp, struct rxe_packet *pkt, u64 now)
{
	enum rxe_verdict verdict;
	u32 psn = pkt->psn;

	/* Answer earlier READs first if possible, before this request changes the memory. */
	if (unlikely(resp->owed != resp->accepted) && pkt->traits & RXE_IS_FIRST) {
		send_responses(resp);
		if (resp->state == RXE_RESPONDER_FAILING)
			return false;
	}

	verdict = pkt->traits & (RXE_IS_SEND | RXE_IS_WRITE) ? execute_payload(resp, pkt, now) :
							       execute_with_resource(resp, pkt);
	if (unlikely(resp->state != RXE_RESPONDER_OPEN) && resp->expected_psn != psn)
		note_gap_progress(resp, psn, pkt->ack_req, now);

	if (likely(!verdict))
		return true;
	if (verdict == RXE_STALLED || verdict == RXE_DELAYED) {
		resp->state = RXE_RESPONDER_STALLED;
		resp->request_waits = verdict == RXE_STALLED;
		resp->nak = 0;
	} else if (verdict == RXE_NOT_READY) {
		resp->state = RXE_RESPONDER_RNR;
		resp->nak = RXE_AETH_RNR | resp->rnr_timer;
	} else {
		rxe_responder_abort(resp, verdict);
	}
	return false;
}

static void execute_queued(struct rxe_responder *resp, u64 now)
{
	struct rxe_ooo_entry *entry;

	while ((entry = rxe_ooo_first(resp->ooo))) {
		if (rxe_psn_before(resp->expected_psn, entry->order) ||
		    (entry->order == resp->expected_psn &&
		     !execute_in_order(resp, &entry->pkt, now)))
			return;
		rxe_ooo_remove_first(resp->ooo, now);
	}
}

/* The requester has asked for an ACK and is waiting, so NAK any remaining gap at once. */
static void report_known_gap(struct rxe_responder *resp, u64 now)
{
	if (resp->state == RXE_RESPONDER_OPEN && resp->ooo->count)
		enter_disorder(resp, now, 0);
}

static void receive_expected(struct rxe_responder *resp, struct rxe_packet *pkt, u64 now)
{
	bool reported = resp->state == RXE_RESPONDER_NAK_SENT;

	if (unlikely(!execute_in_order(resp, pkt, now))) {
		if (resp->state == RXE_RESPONDER_STALLED)
			rxe_ooo_add(resp->ooo, pkt, pkt->psn, now);
	} else if (unlikely(resp->ooo->count)) {
		u32 psn = resp->expected_psn;

		execute_queued(resp, now);
		/* As in TCP, a packet that fills a gap is acknowledged at once. */
		if (reported && !rxe_psn_before(resp->ack_psn, psn) &&
		    resp->ack_psn + 1 == resp->expected_psn)
			resp->ack_at = now;
		if (pkt->ack_req)
			report_known_gap(resp, now);
	}
	if (unlikely(resp->state == RXE_RESPONDER_DISORDER) && !resp->ooo->count)
		resp->state = RXE_RESPONDER_OPEN;
	if (unlikely(resp->state == RXE_RESPONDER_RNR))
		rxe_ooo_clear(resp->ooo);
}

static void receive_early(struct rxe_responder *resp, struct rxe_packet *pkt, u64 now)
{
	if (resp->state == RXE_RESPONDER_RNR || pkt->psn - resp->expected_psn >= RXE_MAX_WINDOW ||
	    (resp->state == RXE_RESPONDER_NAK_SENT && must_not_ack_early(resp)))
		resp->ops->count(resp, RXE_DROP_OUT_OF_SEQUENCE, pkt->psn, pkt->count);
	else
		rxe_ooo_add(resp->ooo, pkt, pkt->psn, now);

	if (resp->state == RXE_RESPONDER_OPEN)
		enter_disorder(resp, now, resp->reo_wnd);
}

static void schedule_replay(struct rxe_responder *resp, struct rxe_resource *res,
			    const struct rxe_packet *pkt)
{
	u32 end = pkt->psn + 1;

	if (pkt->traits & RXE_IS_READ) {
		end = pkt->psn + min(rxe_psn_span(pkt->dma_len, resp->mtu_shift),
				     resource_end(resp, res) - pkt->psn);
		/* A duplicate has its own address and key, which only a replay may use. */
		if (resource_answered(resp, res)) {
			res->addr = pkt->addr - ((pkt->psn - res->first_psn) << resp->mtu_shift);
			res->rkey = pkt->rkey;
		}
	}
	if (res->replay_psn != res->replay_end)
		end = rxe_psn_max(end, res->replay_end);
	res->replay_psn = pkt->psn;
	res->replay_end = end;
	res->replay_begun = false;
}

/* Replays a duplicate READ, atomic or FLUSH from its resource, or drops it if that is gone. */
static void receive_duplicate_read(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	u32 index;

	for (index = resp->oldest; index != resp->accepted; index++) {
		struct rxe_resource *res = resource_at(resp, index);

		/* A requester asks again from the oldest response that it lacks. */
		confirm_responses(resp, res, rxe_psn_min(pkt->psn, resp->sent_psn));
		if (!rxe_psn_within(pkt->psn, res->first_psn, resource_end(resp, res)))
			continue;
		if (res->atomic != !!(pkt->traits & RXE_HAS_ATOMIC_ETH))
			break;
		/* A PSN that has not been sent yet needs no replay. */
		if (rxe_psn_before(pkt->psn, resp->sent_psn)) {
			schedule_replay(resp, res, pkt);
			resp->owed = rxe_psn_min(resp->owed, index);
		}
		return;
	}
	resp->ops->count(resp, RXE_DROP_OUT_OF_SEQUENCE, pkt->psn, 1);
}

/* Skips the packets of @pkt that have been executed before. */
static void receive_duplicates(struct rxe_responder *resp, struct rxe_packet *pkt, u64 now)
{
	u32 count = min(pkt->count, resp->expected_psn - pkt->psn);

	resp->ops->count(resp, RXE_DUPLICATE_REQUEST, pkt->psn, count);
	if (resp->late_by && rxe_psn_within(resp->late_psn, pkt->psn, pkt->psn + count)) {
		resp->reo_wnd = max(resp->reo_wnd, 2 * resp->late_by);
		resp->late_by = 0;
	}

	if (!(pkt->traits & (RXE_IS_SEND | RXE_IS_WRITE))) {
		receive_duplicate_read(resp, pkt);
	} else if (pkt->ack_req && must_not_ack_early(resp)) {
		resp->duplicate_psn = pkt->psn;
		resp->duplicate_owed = true;
	} else if (pkt->ack_req) {
		resp->ack_at = now;
	}
	if (pkt->ack_req)
		report_known_gap(resp, now);
	rxe_packet_skip(pkt, count);
}

/**
 * rxe_responder_receive() - execute, queue or drop a range of request packets
 * @resp: the responder
 * @pkt: the range, which is consumed
 * @now: the current time
 */
void rxe_responder_receive(struct rxe_responder *resp, struct rxe_packet *pkt, u64 now)
{
	pkt->psn = rxe_psn_widen(pkt->psn, resp->expected_psn);
	resp->quirks = rxe_sender_quirks(pkt);
	if (unlikely(resp->fault_nak_at == RXE_NEVER))
		resp->fault_nak_at = 0;
	if (unlikely(resp->state >= RXE_RESPONDER_FAILING)) {
		resp->ops->count(resp, RXE_DROP_WRONG_STATE, pkt->psn, pkt->count);
		return;
	}

	if (unlikely(rxe_psn_before(pkt->psn, resp->expected_psn))) {
		receive_duplicates(resp, pkt, now);
		if (!pkt->count)
			return;
	}
	if (likely(pkt->psn == resp->expected_psn))
		receive_expected(resp, pkt, now);
	else
		receive_early(resp, pkt, now);
}

/* Retries a stalled request. Call this when the cause of the stall may have ended. */
void rxe_responder_resume(struct rxe_responder *resp, u64 now)
{
	if (resp->state != RXE_RESPONDER_STALLED)
		return;

	resp->state = RXE_RESPONDER_OPEN;
	execute_queued(resp, now);
	report_known_gap(resp, now);
	if (resp->state == RXE_RESPONDER_RNR)
		rxe_ooo_clear(resp->ooo);
}

static void drop_queued(struct rxe_responder *resp)
{
	resp->ops->count(resp, RXE_DROP_OUT_OF_SEQUENCE, resp->expected_psn,
			 rxe_ooo_clear(resp->ooo));
}

static void close_reorder_window(struct rxe_responder *resp)
{
	resp->state = RXE_RESPONDER_NAK_SENT;
	if (resp->nak_psn != resp->expected_psn)
		resp->nak = RXE_NAK_SEQUENCE;
	shrink_reorder_window(resp);
	if (must_not_ack_early(resp))
		drop_queued(resp);
}

/*
 * An ACK names the last SEND or WRITE packet, even if READs or atomics have followed it.
 * With the PSN of one of those, mainline would complete it without its data.
 */
static bool send_ack(struct rxe_responder *resp, u32 psn)
{
	return resp->ops->acknowledge(resp, RXE_ACK_NO_CREDITS, psn, resp->msn);
}

/* Sends all pending responses, ACKs and NAKs in PSN order. Returns false if that stalls. */
static bool answer_in_order(struct rxe_responder *resp, u64 now)
{
	if (resp->owed != resp->accepted && !send_responses(resp))
		return false;

	if (unlikely(resp->state == RXE_RESPONDER_FAILING)) {
		if (resp->ops->acknowledge(resp, fatal_syndrome(resp->failure), resp->expected_psn,
					   resp->msn)) {
			resp->state = RXE_RESPONDER_ERROR;
			resp->ops->fail(resp, resp->failure);
		}
		return false;
	}
	if (unlikely(resp->duplicate_owed)) {
		if (!send_ack(resp, resp->duplicate_psn))
			return false;
		resp->duplicate_owed = false;
	}

	if (unlikely(resp->state == RXE_RESPONDER_DISORDER) && now >= resp->nak_at)
		close_reorder_window(resp);
	if (unlikely(resp->nak)) {
		if (!resp->ops->acknowledge(resp, resp->nak, resp->expected_psn, resp->msn))
			return false;
		resp->ops->count(resp, resp->nak == RXE_NAK_SEQUENCE ? RXE_OUT_OF_SEQ_REQUEST :
				 RXE_SEND_RNR_ERR, resp->expected_psn, 1);
		resp->nak = 0;
		resp->nak_psn = resp->expected_psn;
	} else if (now < resp->ack_at) {
		return true;
	} else if (!send_ack(resp, resp->ack_psn)) {
		return false;
	}
	resp->ack_at = RXE_NEVER;
	return true;
}

/*
 * A requester that gets no reply runs out of retries, so a long page fault gets an RNR NAK, as
 * it would from a NIC. The RNR timer doubles each time, because rnr_retry may be small.
 */
static u64 answer_fault(struct rxe_responder *resp, u64 now)
{
	u8 timer;

	if (!resp->response_waits)
		note_fault(resp, resp->expected_psn);
	resp->fault_nak_at = resp->fault_nak_at ?: now + FAULT_NAK_DELAY_NS;
	if (now < resp->fault_nak_at)
		return resp->fault_nak_at;

	/* Code 0 is the longest. */
	timer = resp->rnr_timer ? max(resp->fault_timer, resp->rnr_timer) : 0;
	if (!resp->ops->acknowledge(resp, RXE_AETH_RNR | timer, resp->fault_psn, resp->msn))
		return RXE_NEVER;
	resp->ops->count(resp, RXE_SEND_RNR_ERR, resp->fault_psn, 1);
	resp->fault_timer = min(resp->fault_timer + 2, RXE_AETH_VALUE);
	resp->fault_nak_at = RXE_NEVER;
	if (!resp->response_waits) {
		resp->state = RXE_RESPONDER_RNR;
		drop_queued(resp);
	}
	return RXE_NEVER;
}

/**
 * rxe_responder_run() - send the responses, ACKs and NAKs that are due
 * @resp: the responder
 * @now: the current time
 *
 * Return: when to call this again if no packet arrives first, or RXE_NEVER.
 */
u64 rxe_responder_run(struct rxe_responder *resp, u64 now)
{
	u64 deadline = RXE_NEVER;

	if (unlikely(resp->state == RXE_RESPONDER_ERROR))
		return RXE_NEVER;

	if (answer_in_order(resp, now)) {
		deadline = resp->ack_at;
		if (unlikely(resp->state == RXE_RESPONDER_DISORDER))
			deadline = min(deadline, resp->nak_at);
		else if (unlikely(resp->state == RXE_RESPONDER_STALLED) && resp->request_waits)
			deadline = min(deadline, answer_fault(resp, now));
	} else if (resp->response_waits && resp->owed != resp->accepted) {
		deadline = answer_fault(resp, now);
	}
	free_stale_resources(resp);
	if (likely(!resp->ooo->count))
		return deadline;

	if (now >= rxe_ooo_expires_at(resp->ooo))
		drop_queued(resp);
	return min(deadline, rxe_ooo_expires_at(resp->ooo));
}

/* Stops the responder. A delayed ACK is sent first, so that executed requests complete. */
void rxe_responder_stop(struct rxe_responder *resp)
{
	if (resp->state != RXE_RESPONDER_ERROR && resp->ack_at != RXE_NEVER &&
	    resp->owed == resp->accepted)
		send_ack(resp, resp->ack_psn);
	resp->state = RXE_RESPONDER_ERROR;
}
