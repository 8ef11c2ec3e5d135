// SPDX-License-Identifier: GPL-2.0-only
/*
 * Peers that go back N, as the specification describes them. With mainline's habits they
 * send MigReq 0, ignore responses beyond a gap, acknowledge a duplicate with its own PSN,
 * follow an RNR NAK with a sequence NAK, and finish one answer before they begin the next.
 */
#include <stdlib.h>

#include "flow.h"

#define WINDOW		128
#define ACK_INTERVAL	64
/* Responses that leave back to back. */
#define BURST		4

struct requester {
	struct host host;
	struct flow *flow;
	bool mainline;
	u32 una, psn, high;	/* @psn is sent next, and @high has never been */
	u32 end;		/* of the last message that has been fetched */
	bool gone_back;		/* for a gap, since the last progress */
	u64 timeout_at;
	u64 resume_at;
};

static struct requester *requester_of(struct host *host)
{
	return container_of(host, struct requester, host);
}

static struct message *oldest_message(struct requester *req)
{
	return list_empty(&req->flow->queue) ? NULL :
	       list_first_entry(&req->flow->queue, struct message, request.node);
}

static void restart_timeout(struct requester *req)
{
	req->timeout_at = now + (4096ULL << req->flow->work.attr.timeout);
}

/* The peer has executed all before @psn. */
static void advance(struct requester *req, u32 psn)
{
	struct message *message;

	while ((message = oldest_message(req))) {
		u32 end = rxe_psn_min(psn, message->request.end_psn);

		if (!message->request.reads && rxe_psn_before(req->una, end)) {
			req->una = end;
			req->gone_back = false;
			restart_timeout(req);
		}
		if (req->una != message->request.end_psn)
			break;
		flow_complete(req->flow, message);
	}
	req->psn = rxe_psn_max(req->psn, req->una);
}

static void go_back(struct requester *req)
{
	req->psn = req->una;
	req->gone_back = true;
	restart_timeout(req);
}

static void receive_response(struct requester *req, const struct rxe_packet *pkt, u32 psn)
{
	bool data = pkt->traits & (RXE_HAS_PAYLOAD | RXE_HAS_ATOMIC_ACK);
	bool ack = !data && pkt->syndrome == RXE_ACK_NO_CREDITS;
	struct rxe_request *request;

	advance(req, psn + ack);
	if (data && psn == req->una) {
		flow_place(req->flow, oldest_message(req), pkt);
		req->gone_back = false;
		restart_timeout(req);
		advance(req, ++req->una);
	} else if (pkt->syndrome == RXE_NAK_ACCESS) {
		list_for_each_entry(request, &req->flow->queue, node)
			if (rxe_psn_within(psn, request->first_psn, request->end_psn))
				flow_fail(req->flow, container_of(request, struct message, request),
					  RXE_REMOTE_ACCESS_ERROR);
	} else if (!data && !ack) {
		go_back(req);
		if (pkt->syndrome != RXE_NAK_SEQUENCE)
			req->resume_at = now + rxe_rnr_delay_us(pkt->syndrome) * US;
	} else if (rxe_psn_before(req->una, psn + ack) && !req->mainline && !req->gone_back) {
		go_back(req);
	}
}

static void receive_responses(struct host *host, struct rxe_packet *pkt, bool marked)
{
	struct requester *req = requester_of(host);

	for (; pkt->count && !req->flow->failed; rxe_packet_skip(pkt, 1)) {
		u32 psn = rxe_psn_widen(pkt->psn, req->una);

		if (rxe_psn_within(psn, req->una, req->high))
			receive_response(req, pkt, psn);
	}
}

static void ignore_cnp(struct host *host)
{
}

static bool send_next(struct requester *req)
{
	struct rxe_request *request;
	struct message *message;
	u32 count = 1, reads = 0;

	while (req->psn == req->end) {
		message = flow_fetch(req->flow, req->end);
		if (!message)
			return false;
		req->end = message->request.end_psn;
		advance(req, req->una);
	}
	list_for_each_entry(request, &req->flow->queue, node) {
		if (rxe_psn_before(req->psn, request->end_psn))
			break;
		reads += request->reads;
	}
	if (req->psn - req->una >= WINDOW || (request->fenced && reads) ||
	    (request->reads && reads == req->flow->work.attr.max_rd_atomic))
		return false;

	if (request->reads)
		count = request->end_psn - req->psn;
	if (req->psn == req->una)
		restart_timeout(req);
	flow_send(req->flow, container_of(request, struct message, request), req->psn, count,
		  req->psn + count == request->end_psn || !((req->psn + 1) % ACK_INTERVAL),
		  !req->mainline);
	req->psn += count;
	req->high = rxe_psn_max(req->high, req->psn);
	return true;
}

static u64 run_requester(struct host *host)
{
	struct requester *req = requester_of(host);

	if (req->flow->failed)
		return U64_MAX;
	if (now < req->resume_at)
		return req->resume_at;

	if (req->una != req->high && now >= req->timeout_at) {
		if (req->flow->refused) {
			flow_fail(req->flow, oldest_message(req), RXE_RETRY_EXCEEDED);
			return U64_MAX;
		}
		go_back(req);
	}
	while (send_next(req))
		;
	return req->una == req->high ? U64_MAX : req->timeout_at;
}

static void free_requester(struct host *host)
{
	free(requester_of(host));
}

struct host *model_requester(struct flow *flow, u32 psn, bool mainline)
{
	static const struct host_ops ops = {
		receive_responses, ignore_cnp, run_requester, free_requester
	};
	struct requester *req = malloc(sizeof(*req));

	*req = (struct requester){ .flow = flow, .mainline = mainline, psn, psn, psn, psn };
	host_init(&req->host, &ops);
	return &req->host;
}

/* Responses from @psn to @end, or with no resource an acknowledgment of @psn. */
struct answer {
	struct list_head node;
	struct rxe_resource resource;
	bool has_resource, begun, replay;
	u8 syndrome;
	u32 psn, end;
};

struct responder {
	struct host host;
	struct flow *flow;
	bool mainline;
	bool nak_sent;
	u32 expected;
	u32 accepted;
	struct list_head answers;
	u64 send_at;
	struct rxe_resource resources[];	/* exactly as many as were agreed */
};

static struct responder *responder_of(struct host *host)
{
	return container_of(host, struct responder, host);
}

static void add_answer(struct responder *resp, struct answer answer)
{
	struct answer *copy = malloc(sizeof(*copy));

	*copy = answer;
	list_add_tail(&copy->node, &resp->answers);
}

static void add_responses(struct responder *resp, const struct rxe_resource *res, u32 psn, u32 end,
			  bool replay)
{
	struct answer answer = {
		.resource = *res, .has_resource = true, .replay = replay, .psn = psn, .end = end
	};

	add_answer(resp, answer);
}

static void acknowledge(struct responder *resp, u8 syndrome, u32 psn)
{
	add_answer(resp, (struct answer){ .syndrome = syndrome, .psn = psn });
}

static void free_answer(struct answer *answer)
{
	list_del(&answer->node);
	free(answer);
}

static u32 resource_end(const struct rxe_resource *res)
{
	return res->first_psn + rxe_psn_span(res->length, MTU_SHIFT);
}

static void execute(struct responder *resp, const struct rxe_packet *pkt)
{
	struct rxe_resource res = {
		.addr = pkt->addr,
		.length = pkt->traits & RXE_IS_READ ? pkt->dma_len : 0,
		.first_psn = resp->expected,
		.atomic = !!(pkt->traits & RXE_HAS_ATOMIC_ETH),
	};
	enum rxe_verdict verdict = flow_execute(resp->flow, pkt, &res.addr);

	resp->nak_sent = verdict && !resp->mainline;
	if (verdict) {
		u8 rnr = RXE_AETH_RNR | resp->flow->work.rnr_timer;

		acknowledge(resp, verdict == RXE_NOT_READY ? rnr : RXE_NAK_ACCESS, resp->expected);
	} else if (pkt->traits & (RXE_IS_SEND | RXE_IS_WRITE)) {
		if (pkt->ack_req)
			acknowledge(resp, RXE_ACK_NO_CREDITS, resp->expected);
		resp->expected++;
	} else {
		resp->resources[resp->accepted++ % resp->flow->work.attr.max_rd_atomic] = res;
		resp->expected = resource_end(&res);
		add_responses(resp, &res, res.first_psn, resp->expected, false);
	}
}

/* A duplicate READ supersedes the replay that is under way. */
static void replay(struct responder *resp, const struct rxe_packet *pkt, u32 psn)
{
	u32 end = psn + (pkt->traits & RXE_IS_READ ? rxe_psn_span(pkt->dma_len, MTU_SHIFT) : 1);
	struct answer *first = list_first_entry(&resp->answers, struct answer, node);

	for (u32 i = 0; i < min(resp->accepted, resp->flow->work.attr.max_rd_atomic); i++) {
		struct rxe_resource *res = &resp->resources[i];

		if (rxe_psn_before(psn, res->first_psn) || rxe_psn_before(resource_end(res), end))
			continue;
		if (!resp->mainline && !list_empty(&resp->answers) && first->replay && first->begun)
			free_answer(first);
		add_responses(resp, res, psn, end, true);
		return;
	}
}

static void receive_requests(struct host *host, struct rxe_packet *pkt, bool marked)
{
	struct responder *resp = responder_of(host);

	if (marked && !resp->mainline)
		host_send_cnp(host);
	for (; pkt->count && !resp->flow->refused; rxe_packet_skip(pkt, 1)) {
		u32 psn = rxe_psn_widen(pkt->psn, resp->expected);

		if (psn == resp->expected) {
			execute(resp, pkt);
		} else if (rxe_psn_before(resp->expected, psn)) {
			if (!resp->nak_sent)
				acknowledge(resp, RXE_NAK_SEQUENCE, resp->expected);
			resp->nak_sent = true;
		} else if (!(pkt->traits & (RXE_IS_SEND | RXE_IS_WRITE))) {
			replay(resp, pkt, psn);
		} else if (pkt->ack_req) {
			acknowledge(resp, RXE_ACK_NO_CREDITS,
				    resp->mainline ? psn : resp->expected - 1);
		}
	}
}

static u64 run_responder(struct host *host)
{
	struct responder *resp = responder_of(host);
	u32 sent = 0;

	while (!list_empty(&resp->answers) && now >= resp->send_at) {
		struct answer *answer = list_first_entry(&resp->answers, struct answer, node);

		if (!answer->has_resource) {
			flow_acknowledge(resp->flow, answer->syndrome, answer->psn,
					 !resp->mainline);
			free_answer(answer);
			continue;
		}
		flow_respond(resp->flow, &answer->resource, answer->psn,
			     !answer->begun || answer->psn + 1 == answer->end, !resp->mainline);
		answer->begun = true;
		if (++answer->psn == answer->end)
			free_answer(answer);
		if (++sent == BURST)
			resp->send_at = now + BURST * packet_time();
	}
	return list_empty(&resp->answers) ? U64_MAX : resp->send_at;
}

static void free_responder(struct host *host)
{
	struct responder *resp = responder_of(host);

	while (!list_empty(&resp->answers))
		free_answer(list_first_entry(&resp->answers, struct answer, node));
	free(resp);
}

struct host *model_responder(struct flow *flow, u32 psn, bool mainline)
{
	static const struct host_ops ops = {
		receive_requests, NULL, run_responder, free_responder
	};
	struct responder *resp = calloc(1, sizeof(*resp) + flow->work.attr.max_rd_atomic *
					   sizeof(*resp->resources));

	resp->flow = flow;
	resp->mainline = mainline;
	resp->expected = psn;
	INIT_LIST_HEAD(&resp->answers);
	host_init(&resp->host, &ops);
	return &resp->host;
}
