// SPDX-License-Identifier: GPL-2.0-only
/* A packet's data is its address: its message's number, then its offset. */
#include "flow.h"

void flow_start(struct flow *flow, u32 index, enum peer requester, enum peer responder, u32 psn)
{
	INIT_LIST_HEAD(&flow->queue);
	flow->ready_at = flow->work.start_at;
	flow->sent_psn = psn;
	flow->executed_psn = psn;
	flow->answered_psn = psn;
	flow->requester = requester == OURS ? our_requester(flow, psn) :
					      model_requester(flow, psn, requester == MAINLINE);
	flow->responder = responder == OURS ? our_responder(flow, psn) :
					      model_responder(flow, psn, responder == MAINLINE);
	flow->requester->peer = flow->responder;
	flow->requester->flow = index;
	flow->responder->peer = flow->requester;
	flow->responder->flow = index;
	flow->responder->responds = true;
	host_wake_at(flow->requester, flow->ready_at);
}

void flow_end(struct flow *flow)
{
	flow->requester->ops->free(flow->requester);
	flow->responder->ops->free(flow->responder);
}

bool flow_is_over(const struct flow *flow)
{
	return flow->failed || flow->completed == flow->work.messages;
}

static struct message *message_at(struct flow *flow, u32 id)
{
	return &flow->messages[id % MAX_DEPTH];
}

static u64 address_of(const struct message *message, u32 psn)
{
	return (u64)message->id << 32 | (psn - message->request.first_psn) << MTU_SHIFT;
}

static u32 choose_length(const struct workload *work, enum opcode opcode)
{
	u32 length = random_scale(work->min_packets, work->max_packets) * MTU;

	if (opcode > READ)
		return 0;
	return work->min_packets == work->max_packets || chance(30 * PERCENT) ? length :
	       length - random_below(MTU + (length == MTU));
}

struct message *flow_fetch(struct flow *flow, u32 psn)
{
	const struct workload *work = &flow->work;
	struct message *message = message_at(flow, flow->posted);
	enum opcode opcode;

	if ((work->messages && flow->posted == work->messages) ||
	    flow->posted - flow->completed == work->depth)
		return NULL;
	if (now < flow->ready_at || within(work->drain)) {
		host_wake_at(flow->requester,
			     within(work->drain) ? work->drain.until : flow->ready_at);
		return NULL;
	}
	if (now < network.heal_at && chance(work->think))
		flow->ready_at = now + random_below(work->think_time);

	do
		opcode = random_below(OPCODES);
	while (!(work->opcodes & BIT(opcode)));
	*message = (struct message){
		.id = flow->posted++,
		.opcode = opcode,
		.length = choose_length(work, opcode),
	};
	message->bad_key = flow->posted == work->bad_message;
	message->request = (struct rxe_request){
		.first_psn = psn,
		.end_psn = psn + (opcode == LOCAL ? 0 : rxe_psn_span(message->length, MTU_SHIFT)),
		.reads = opcode >= READ && opcode != LOCAL,
		.fenced = chance(work->fenced),
		.urgent = chance(work->signaled) ||
			  2 * (flow->posted - flow->completed) > work->depth,
	};
	list_add_tail(&message->request.node, &flow->queue);
	return message;
}

static u32 psns_of(const struct message *message)
{
	return message->request.end_psn - message->request.first_psn;
}

static void check_fence(struct flow *flow, const struct message *fenced)
{
	for (u32 id = flow->completed; id != fenced->id; id++) {
		const struct message *earlier = message_at(flow, id);

		check(!earlier->request.reads || earlier->placed == psns_of(earlier),
		      "message %u passed its fence", fenced->id);
	}
}

/* One packet. A READ's asks for @count responses. */
void flow_send(struct flow *flow, struct message *message, u32 psn, u32 count, bool ack_req,
	       bool migrated)
{
	static const u16 traits[] = {
		[SEND] = RXE_IS_SEND | RXE_HAS_PAYLOAD,
		[WRITE] = RXE_IS_WRITE | RXE_HAS_PAYLOAD,
		[WRITE_IMM] = RXE_IS_WRITE | RXE_HAS_PAYLOAD,
		[READ] = RXE_IS_READ | RXE_HAS_RETH,
		[ATOMIC] = RXE_HAS_ATOMIC_ETH,
		[FLUSH] = RXE_HAS_FETH | RXE_HAS_RETH,
	};
	const struct rxe_request *request = &message->request;
	u32 bytes = min(message->length - (psn - request->first_psn) * MTU, count * MTU);
	struct rxe_packet pkt = {
		.traits = traits[message->opcode],
		.migrated = migrated,
		.ack_req = ack_req,
		.psn = psn,
		.addr = address_of(message, psn),
		.dma_len = bytes,
		.len = request->reads ? 0 : bytes,
	};

	check(count && rxe_psn_within(psn, request->first_psn, request->end_psn) &&
	      request->end_psn - psn >= count, "PSN %u is not of message %u", psn, message->id);
	check(!rxe_psn_before(flow->sent_psn, psn), "PSN %u was skipped", flow->sent_psn);
	if (request->fenced)
		check_fence(flow, message);
	if (request->reads || psn == request->first_psn)
		pkt.traits |= RXE_IS_FIRST;
	if (request->reads || psn + 1 == request->end_psn)
		pkt.traits |= RXE_IS_LAST;

	if (psn != flow->sent_psn)
		flow->retransmitted += count;
	flow->sent_psn = rxe_psn_max(flow->sent_psn, psn + count);
	host_send(flow->requester, &pkt, pkt.addr);
}

/* The first packet of @pkt is taken for the next response to @message. */
void flow_place(struct flow *flow, struct message *message, const struct rxe_packet *pkt)
{
	u32 psn = message->request.first_psn + message->placed++;
	u64 right = message->opcode == ATOMIC ? message->original : address_of(message, psn);

	check(message->request.reads && message->placed <= psns_of(message),
	      "message %u got a response that it has no room for", message->id);
	check(data_of(pkt) == right, "message %u got %#llx for %#llx", message->id, data_of(pkt),
	      right);
	flow->completed_packets++;
}

void flow_complete(struct flow *flow, struct message *message)
{
	check(message->id == flow->completed++, "message %u completed out of turn", message->id);
	check(!rxe_psn_before(flow->executed_psn, message->request.end_psn),
	      "message %u completed before it was executed", message->id);
	check(!message->request.reads || message->placed == psns_of(message),
	      "message %u completed without its data", message->id);
	list_del(&message->request.node);
	trace("%2u completes message %u", flow->requester->flow, message->id);
}

/* After a refusal the responder is silent, so a lost NAK leaves only the retries to end it. */
void flow_fail(struct flow *flow, struct message *message, enum rxe_requester_error error)
{
	check(flow->refused && (error == RXE_RETRY_EXCEEDED ||
				(error == RXE_REMOTE_ACCESS_ERROR && message->bad_key)),
	      "message %u failed with error %u", message->id, error);
	flow->failed = true;
}

static bool receive_is_ready(struct flow *flow)
{
	if (!flow->receive_at && now < network.heal_at && chance(flow->work.not_ready))
		flow->receive_at = now + random_below(flow->work.stall_time);
	if (now < flow->receive_at)
		return false;
	flow->receive_at = 0;
	return true;
}

/* The first packet of @pkt is taken for the next request. */
enum rxe_verdict flow_execute(struct flow *flow, const struct rxe_packet *pkt, u64 *original)
{
	struct message *message;
	u32 psns = 1;

	flow->executing = max(flow->executing, flow->completed);
	while (flow->executing != flow->posted &&
	       message_at(flow, flow->executing)->request.end_psn == flow->executed_psn)
		flow->executing++;
	message = message_at(flow, flow->executing);
	check(flow->executing != flow->posted && !flow->refused &&
	      data_of(pkt) == address_of(message, flow->executed_psn),
	      "%#llx was executed, where PSN %u was next", data_of(pkt), flow->executed_psn);

	if (message->bad_key) {
		flow->refused = true;
		return RXE_ACCESS_DENIED;
	}
	if (((message->opcode == SEND && pkt->traits & RXE_IS_FIRST) ||
	     (message->opcode == WRITE_IMM && pkt->traits & RXE_IS_LAST)) &&
	    !receive_is_ready(flow))
		return RXE_NOT_READY;

	if (message->opcode == READ)
		psns = rxe_psn_span(pkt->dma_len, MTU_SHIFT);
	if (message->opcode == ATOMIC) {
		message->original = flow->word++;
		*original = message->original;
	}
	flow->completed_packets += !message->request.reads;
	flow->executed_psn += psns;
	return RXE_DONE;
}

/* The oldest PSN whose response has never been sent, or else the next to be executed. */
static u32 oldest_unanswered(struct flow *flow)
{
	flow->answering = max(flow->answering, flow->completed);
	for (; flow->answering != flow->posted; flow->answering++) {
		const struct rxe_request *request = &message_at(flow, flow->answering)->request;

		if (request->reads && rxe_psn_before(flow->answered_psn, request->end_psn))
			return rxe_psn_min(rxe_psn_max(flow->answered_psn, request->first_psn),
					   flow->executed_psn);
	}
	return flow->executed_psn;
}

/* @edge is whether it is a First, a Last or an Only. */
void flow_respond(struct flow *flow, const struct rxe_resource *resource, u32 psn, bool edge,
		  bool migrated)
{
	u32 offset = (psn - resource->first_psn) * MTU, oldest = oldest_unanswered(flow);
	struct rxe_packet pkt = {
		.traits = RXE_IS_RESPONSE | (edge ? RXE_HAS_AETH : 0) |
			  (resource->atomic ? RXE_HAS_ATOMIC_ACK : RXE_HAS_PAYLOAD),
		.migrated = migrated,
		.psn = psn,
		.len = min(resource->length - offset, MTU),
	};

	check(rxe_psn_before(psn, flow->executed_psn), "PSN %u was answered, not executed", psn);
	check(!rxe_psn_before(oldest, psn), "response %u overtook response %u", psn, oldest);
	flow->answered_psn = rxe_psn_max(flow->answered_psn, psn + 1);
	host_send(flow->responder, &pkt, resource->addr + offset);
}

void flow_acknowledge(struct flow *flow, u8 syndrome, u32 psn, bool migrated)
{
	u32 oldest = oldest_unanswered(flow);
	struct rxe_packet pkt = {
		.traits = RXE_IS_RESPONSE | RXE_HAS_AETH,
		.migrated = migrated,
		.syndrome = syndrome,
		.psn = psn,
	};

	check(!rxe_psn_before(oldest, psn + (syndrome == RXE_ACK_NO_CREDITS)),
	      "the acknowledgment of %u overtook PSN %u", psn, oldest);
	flow->naks += syndrome == RXE_NAK_SEQUENCE;
	host_send(flow->responder, &pkt, 0);
}
