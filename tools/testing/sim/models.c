// SPDX-License-Identifier: GPL-2.0-only
/*
 * Peers that go back N, as the specification describes them. With mainline's habits they
 * send MigReq 0, ignore responses beyond a gap, acknowledge a duplicate with its own PSN,
 * follow an RNR NAK with a sequence NAK, and finish one answer before they begin the next.
 */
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
	       list_first_entry(&req->flow->queue, struct message, node);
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
		u32 end = rxe_psn_min(psn, message->end_psn);

		if (!message->reads && rxe_psn_before(req->una, end)) {
			req->una = end;
			req->gone_back = false;
			restart_timeout(req);
		}
		if (req->una != message->end_psn)
			break;
		flow_complete(req->flow, message->id);
	}
	req->psn = rxe_psn_max(req->psn, req->una);
}

static void go_back(struct requester *req)
{
	req->psn = req->una;
	req->gone_back = true;
	restart_timeout(req);
}

static void place_response(struct requester *req, const struct rxe_packet *pkt)
{
	const struct message *message = oldest_message(req);

	check(message->reads, "message %u got a response that it has no room for", message->id);
	if (message->opcode == ATOMIC)
		*(u64 *)message->local = pkt->operand;
	else
		memcpy(message->local + (req->una - message->first_psn) * MTU, pkt->payload,
		       pkt->len);
	req->gone_back = false;
	restart_timeout(req);
	advance(req, ++req->una);
}

static void receive_response(struct requester *req, const struct rxe_packet *pkt, u32 psn)
{
	bool data = pkt->opcode != IB_OPCODE_RC_ACKNOWLEDGE;
	bool ack = !data && pkt->syndrome == RXE_ACK_NO_CREDITS;
	const struct message *message;

	advance(req, psn + ack);
	if (data && psn == req->una) {
		place_response(req, pkt);
	} else if (!data && pkt->syndrome > RXE_NAK_SEQUENCE) {
		list_for_each_entry(message, &req->flow->queue, node)
			if (rxe_psn_within(psn, message->first_psn, message->end_psn))
				flow_fail(req->flow, message->id, pkt->syndrome == RXE_NAK_ACCESS ?
					  IB_WC_REM_ACCESS_ERR : IB_WC_REM_INV_REQ_ERR);
	} else if (!data && !ack) {
		go_back(req);
		if (pkt->syndrome != RXE_NAK_SEQUENCE)
			req->resume_at = now + rxe_rnr_delay_us(pkt->syndrome) * US;
	} else if (rxe_psn_before(req->una, psn + ack) && !req->mainline && !req->gone_back) {
		go_back(req);
	}
}

static void receive_responses(struct host *host)
{
	struct requester *req = requester_of(host);
	struct rxe_packet pkt;
	bool marked;

	while (host_receive(host, &pkt, &marked)) {
		for (; pkt.count && !req->flow->failed; rxe_packet_skip(&pkt, 1)) {
			u32 psn = rxe_psn_widen(pkt.psn, req->una);

			if (pkt.opcode != RXE_OPCODE_CNP &&
			    rxe_psn_within(psn, req->una, req->high))
				receive_response(req, &pkt, psn);
		}
	}
}

static u8 request_opcode(const struct message *message, bool first, bool last)
{
	u8 base = message->opcode == SEND ? IB_OPCODE_RC_SEND_FIRST : IB_OPCODE_RC_RDMA_WRITE_FIRST;

	if (message->opcode == READ)
		return IB_OPCODE_RC_RDMA_READ_REQUEST;
	if (message->reads)
		return message->opcode == ATOMIC ? IB_OPCODE_RC_FETCH_ADD : IB_OPCODE_RC_FLUSH;
	/* First, Middle, Last, Last with immediate, Only, Only with immediate. */
	if (!last)
		return base + !first;
	return base + (first ? 4 : 2) + (message->opcode == WRITE_IMM);
}

static void send_request(struct requester *req, const struct message *message)
{
	u32 offset = (req->psn - message->first_psn) * MTU;
	u32 end = message->reads ? message->end_psn : req->psn + 1;
	struct rxe_packet pkt = {
		.opcode = request_opcode(message, !offset, end == message->end_psn),
		.migrated = !req->mainline,
		.ack_req = end == message->end_psn || !(end % ACK_INTERVAL),
		.psn = req->psn,
		.addr = remote_address_of(message) + offset,
		.rkey = message->bad_key ? BAD_KEY : GOOD_KEY,
		.dma_len = message->length - offset,
		.len = message->reads ? 0 : min(message->length - offset, MTU),
		.payload = message->local + offset,
		.operand = 1,
		.flush_type = IB_FLUSH_GLOBAL,
	};

	flow_send_request(req->flow, &pkt);
	req->psn = end;
	req->high = rxe_psn_max(req->high, end);
}

static bool send_next(struct requester *req)
{
	const struct message *message;
	bool fenced = false;
	u32 reads = 0;

	while (req->psn == req->flow->next_psn) {
		if (!flow_fetch(req->flow))
			return false;
		advance(req, req->una);
	}
	list_for_each_entry(message, &req->flow->queue, node) {
		fenced |= message->fenced && reads;
		if (rxe_psn_before(req->psn, message->end_psn))
			break;
		reads += message->reads;
	}
	if (req->psn - req->una >= WINDOW || fenced ||
	    (message->reads && reads == req->flow->work.attr.max_rd_atomic))
		return false;

	if (req->psn == req->una)
		restart_timeout(req);
	send_request(req, message);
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
			flow_fail(req->flow, oldest_message(req)->id, IB_WC_RETRY_EXC_ERR);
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

struct host *model_requester(struct flow *flow, u32 psn, enum peer kind)
{
	static const struct host_ops ops = { receive_responses, run_requester, free_requester };
	struct requester *req = malloc(sizeof(*req));

	*req = (struct requester){ .flow = flow, .mainline = kind == MAINLINE, psn, psn, psn };
	host_init(&req->host, &ops);
	return &req->host;
}

/* An accepted READ, atomic or FLUSH. */
struct resource {
	u64 addr;		/* for an atomic, the old value */
	u32 length;
	u32 first_psn;
	bool atomic;
};

/* Responses from @psn to @end, or with no resource an acknowledgment of @psn. */
struct answer {
	struct list_head node;
	struct resource resource;
	bool has_resource, begun, replay;
	u8 syndrome;
	u32 psn, end;
};

struct responder {
	struct host host;
	struct flow *flow;
	enum peer kind;
	bool nak_sent, stopped;
	u32 expected;
	u64 start, next;	/* the addresses of the message in progress, and of its next byte */
	u32 accepted;
	struct list_head answers;
	u64 send_at;
	struct resource resources[];	/* exactly as many as were agreed */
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

static void add_responses(struct responder *resp, const struct resource *res, u32 psn, u32 end,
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

static u32 resource_end(const struct resource *res)
{
	return res->first_psn + rxe_psn_span(res->length, MTU_SHIFT);
}

static void execute_payload(struct responder *resp, const struct rxe_packet *pkt)
{
	const struct message *receive = flow_next_receive(resp->flow);
	bool takes_receive = pkt->traits & (RXE_IS_SEND | RXE_HAS_IMM);

	if (takes_receive && !receive) {
		resp->nak_sent = resp->kind != MAINLINE;
		acknowledge(resp, RXE_AETH_RNR | resp->flow->work.attr.min_rnr_timer,
			    resp->expected);
		return;
	}
	if (pkt->traits & RXE_IS_FIRST) {
		resp->start = pkt->traits & RXE_IS_SEND ? address_of(receive) : pkt->addr;
		resp->next = resp->start;
	}
	if (pkt->len)
		memcpy(flow_memory(resp->flow, true, resp->next, true), pkt->payload, pkt->len);
	resp->next += pkt->len;
	if (takes_receive && pkt->traits & RXE_IS_LAST)
		flow_complete_receive(resp->flow, receive->id, resp->next - resp->start);
	if (pkt->ack_req)
		acknowledge(resp, RXE_ACK_NO_CREDITS, resp->expected);
	resp->expected++;
}

static void execute(struct responder *resp, const struct rxe_packet *pkt)
{
	struct resource res = {
		.addr = pkt->addr,
		.length = pkt->traits & RXE_IS_READ ? pkt->dma_len : 0,
		.first_psn = resp->expected,
		.atomic = pkt->traits & RXE_HAS_ATOMIC_ETH,
	};

	resp->nak_sent = false;
	if (pkt->traits & (RXE_HAS_RETH | RXE_HAS_ATOMIC_ETH) && pkt->rkey == BAD_KEY) {
		resp->stopped = true;
		acknowledge(resp, RXE_NAK_ACCESS, resp->expected);
	} else if (pkt->traits & RXE_HAS_PAYLOAD) {
		execute_payload(resp, pkt);
	} else {
		if (res.atomic)
			res.addr = resp->flow->word++;
		resp->resources[resp->accepted++ % resp->flow->work.attr.max_dest_rd_atomic] = res;
		resp->expected = resource_end(&res);
		add_responses(resp, &res, res.first_psn, resp->expected, false);
	}
}

/* A duplicate READ supersedes the replay that is under way. */
static void replay(struct responder *resp, const struct rxe_packet *pkt, u32 psn)
{
	u32 end = psn + (pkt->traits & RXE_IS_READ ? rxe_psn_span(pkt->dma_len, MTU_SHIFT) : 1);
	struct answer *first = list_first_entry(&resp->answers, struct answer, node);

	for (u32 i = 0; i < min(resp->accepted, resp->flow->work.attr.max_dest_rd_atomic); i++) {
		struct resource *res = &resp->resources[i];

		if (rxe_psn_before(psn, res->first_psn) || rxe_psn_before(resource_end(res), end) ||
		    (resp->kind == TO_THE_END && end != resource_end(res)))
			continue;
		if (resp->kind != MAINLINE && !list_empty(&resp->answers) && first->replay &&
		    first->begun)
			free_answer(first);
		add_responses(resp, res, psn, end, true);
		return;
	}
}

static void receive_request(struct responder *resp, const struct rxe_packet *pkt)
{
	u32 psn = rxe_psn_widen(pkt->psn, resp->expected);

	if (psn == resp->expected) {
		execute(resp, pkt);
	} else if (rxe_psn_before(resp->expected, psn)) {
		if (!resp->nak_sent)
			acknowledge(resp, RXE_NAK_SEQUENCE, resp->expected);
		resp->nak_sent = true;
	} else if (!(pkt->traits & RXE_HAS_PAYLOAD)) {
		replay(resp, pkt, psn);
	} else if (pkt->ack_req) {
		acknowledge(resp, RXE_ACK_NO_CREDITS,
			    resp->kind == MAINLINE ? psn : resp->expected - 1);
	}
}

static void receive_requests(struct host *host)
{
	struct responder *resp = responder_of(host);
	struct rxe_packet pkt;
	bool marked;

	while (host_receive(host, &pkt, &marked)) {
		if (marked && resp->kind != MAINLINE)
			host_send_cnp(host);
		if (pkt.opcode == RXE_OPCODE_CNP)
			continue;
		for (; pkt.count && !resp->stopped; rxe_packet_skip(&pkt, 1))
			receive_request(resp, &pkt);
	}
}

/* Sends the next packet of @answer. Returns whether that was its last. */
static bool send_answer(struct responder *resp, struct answer *answer)
{
	static const u8 read_opcodes[2][2] = {
		{ IB_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE, IB_OPCODE_RC_RDMA_READ_RESPONSE_LAST },
		{ IB_OPCODE_RC_RDMA_READ_RESPONSE_FIRST, IB_OPCODE_RC_RDMA_READ_RESPONSE_ONLY },
	};
	const struct resource *res = &answer->resource;
	u32 offset = (answer->psn - res->first_psn) * MTU;
	bool last = !answer->has_resource || answer->psn + 1 == answer->end;
	struct rxe_packet pkt = {
		.opcode = IB_OPCODE_RC_ACKNOWLEDGE,
		.migrated = resp->kind != MAINLINE,
		.syndrome = answer->syndrome,
		.psn = answer->psn++,
		.operand = res->addr,
	};

	if (res->atomic) {
		pkt.opcode = IB_OPCODE_RC_ATOMIC_ACKNOWLEDGE;
	} else if (answer->has_resource) {
		pkt.opcode = read_opcodes[!answer->begun][last];
		pkt.len = min(res->length - offset, MTU);
		pkt.payload = flow_memory(resp->flow, true, res->addr + offset, false);
	}
	answer->begun = true;
	flow_send_response(resp->flow, &pkt);
	return last;
}

static u64 run_responder(struct host *host)
{
	struct responder *resp = responder_of(host);
	u32 sent = 0;

	while (!list_empty(&resp->answers) && now >= resp->send_at) {
		struct answer *answer = list_first_entry(&resp->answers, struct answer, node);

		if (answer->has_resource && ++sent == BURST)
			resp->send_at = now + BURST * packet_time();
		if (send_answer(resp, answer))
			free_answer(answer);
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

struct host *model_responder(struct flow *flow, u32 psn, enum peer kind)
{
	static const struct host_ops ops = { receive_requests, run_responder, free_responder };
	struct responder *resp = calloc(1, sizeof(*resp) + flow->work.attr.max_dest_rd_atomic *
					   sizeof(*resp->resources));

	resp->flow = flow;
	resp->kind = kind;
	resp->expected = psn;
	INIT_LIST_HEAD(&resp->answers);
	host_init(&resp->host, &ops);
	return &resp->host;
}
