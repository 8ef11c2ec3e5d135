// SPDX-License-Identifier: GPL-2.0-only
#include "flow.h"
#include "log.h"

void flow_start(struct flow *flow, u32 index, enum peer requester, enum peer responder, u32 psn)
{
	INIT_LIST_HEAD(&flow->queue);
	flow->ready_at = flow->work.start_at;
	flow->next_psn = psn;
	flow->sent_psn = psn;
	flow->answered_psn = psn;
	flow->requester = requester == OURS ? driver_host(flow, psn) :
					      model_requester(flow, psn, requester);
	flow->responder = responder == OURS ? driver_host(flow, psn) :
					      model_responder(flow, psn, responder);
	flow->requester->peer = flow->responder;
	flow->requester->flow = index;
	flow->responder->peer = flow->requester;
	flow->responder->flow = index;
	flow->responder->responds = true;
	host_wake_at(flow->requester, flow->ready_at);
	host_wake_at(flow->responder, now);
}

static void free_message(struct flow *flow, struct message *message)
{
	flow->reads -= message->reads;
	flow->completed++;
	list_del(&message->node);
	free(message->local);
	free(message->remote);
}

void flow_end(struct flow *flow)
{
	check(flow->failed || flow->completed != flow->posted || flow->word == flow->atomics,
	      "%llu atomics were executed for %llu", flow->word, flow->atomics);
	flow->responder->ops->free(flow->responder);
	flow->requester->ops->free(flow->requester);
	while (flow->completed != flow->posted)
		free_message(flow, message_at(flow, flow->completed));
}

bool flow_is_over(const struct flow *flow)
{
	return flow->failed || flow->completed == flow->work.messages;
}

/* The network may repeat a READ request long after it has completed, but nothing else counts. */
u8 *flow_memory(struct flow *flow, bool remote, u64 address, bool write)
{
	static u8 scratch[2 * PAGE_SIZE];
	struct message *message = message_at(flow, address >> 32);
	bool posted = (u32)(address >> 32) - flow->completed < flow->posted - flow->completed;

	if (address == WORD_ADDRESS)
		return (u8 *)&flow->word;
	check(posted || (remote && !write), "message %llu had its memory used after it completed",
	      address >> 32);
	if (!posted || !network.carries_data)
		return scratch + offset_in_page(address);
	return (remote ? message->remote : message->local) + (u32)address;
}

static u32 choose_length(const struct workload *work, enum opcode opcode)
{
	u32 length = random_scale(work->min_packets, work->max_packets) * MTU;

	if (opcode > READ)
		return opcode == ATOMIC ? sizeof(u64) : 0;
	if (work->min_packets == work->max_packets || chance(30 * PERCENT))
		return length;
	return length - random_below(MTU + (length == MTU));
}

/* Every 64 bytes of the source begin with their own address, and none of its bytes is 0. */
static void give_memory(struct message *message)
{
	u8 *source = memset(malloc(message->length + 1), 0xff, message->length);
	u8 *target = calloc(1, message->length + 1);

	for (u32 offset = 0; offset + sizeof(u64) <= message->length; offset += 64)
		*(u64 *)(source + offset) = ~(address_of(message) + offset);
	message->local = message->opcode == READ ? target : source;
	message->remote = message->opcode == READ ? source : target;
}

static bool takes_receive(const struct message *message)
{
	return message->opcode == SEND || message->opcode == WRITE_IMM;
}

/* Receives are posted in order, so a late one holds up the others. */
static void post_receives(void *argument)
{
	struct flow *flow = argument;
	struct host *host = flow->responder;

	for (; flow->prepared != flow->posted && now >= flow->receive_at; flow->prepared++) {
		const struct message *message = message_at(flow, flow->prepared);

		if (!takes_receive(message))
			continue;
		if (!flow->receive_at && now < network.heal_at && chance(flow->work.not_ready)) {
			flow->receive_at = now + 1 + random_below(flow->work.stall_time);
			schedule(flow->receive_at, post_receives, flow);
			return;
		}
		flow->receive_at = 0;
		if (host->ops->post_receive)
			host->ops->post_receive(host, message);
	}
}

static bool is_full(const struct flow *flow)
{
	const struct workload *work = &flow->work;

	return (work->messages && flow->posted == work->messages) ||
	       flow->posted - flow->completed == work->depth || flow->reads == work->reads;
}

/* The program's next message, if it has one now. */
struct message *flow_fetch(struct flow *flow)
{
	const struct workload *work = &flow->work;
	struct message *message = message_at(flow, flow->posted);
	enum opcode opcode;

	if (is_full(flow))
		return NULL;
	if (now < flow->ready_at) {
		host_wake_at(flow->requester, flow->ready_at);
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
		.first_psn = flow->next_psn,
		.reads = opcode >= READ && opcode != LOCAL,
		.fenced = chance(work->fenced),
		.original = flow->atomics,
	};
	flow->atomics += opcode == ATOMIC;
	flow->reads += message->reads;
	flow->next_psn += opcode == LOCAL ? 0 : rxe_psn_span(message->length, MTU_SHIFT);
	message->end_psn = flow->next_psn;
	message->signaled = chance(work->signaled) || is_full(flow);
	message->bad_key = flow->posted == work->bad_message && opcode != SEND && message->length;
	if (network.carries_data)
		give_memory(message);
	list_add_tail(&message->node, &flow->queue);
	post_receives(flow);
	return message;
}

static bool has_its_data(const struct message *message)
{
	if (!network.carries_data)
		return true;
	if (message->opcode == ATOMIC)
		return *(u64 *)message->local == message->original;
	return !memcmp(message->local, message->remote, message->length);
}

static void check_fences(struct flow *flow, u32 psn)
{
	const struct message *message, *unfinished = NULL;

	list_for_each_entry(message, &flow->queue, node) {
		if (rxe_psn_before(psn, message->first_psn))
			return;
		check(!message->fenced || !unfinished, "message %u passed its fence", message->id);
		if (message->reads && !has_its_data(message))
			unfinished = message;
	}
}

void flow_send_request(struct flow *flow, const struct rxe_packet *pkt)
{
	bool read = pkt->opcode == IB_OPCODE_RC_RDMA_READ_REQUEST;
	u32 count = read ? rxe_psn_span(pkt->dma_len, MTU_SHIFT) : 1;

	check(!rxe_psn_before(flow->sent_psn, pkt->psn), "PSN %u was skipped", flow->sent_psn);
	if (pkt->psn != flow->sent_psn)
		flow->retransmitted += count;
	else if (flow->work.fenced)
		check_fences(flow, pkt->psn);
	flow->sent_psn = rxe_psn_max(flow->sent_psn, pkt->psn + count);
	host_send(flow->requester, pkt);
}

/* The completion of message @id stands for the unsignaled ones before it too. */
void flow_complete(struct flow *flow, u32 id)
{
	check(id - flow->completed < flow->posted - flow->completed,
	      "message %u completed out of turn", id);
	trace("%2u completes message %u", flow->requester->flow, id);
	while (flow->completed != id + 1) {
		struct message *message = message_at(flow, flow->completed);

		check(message->id == id || !message->signaled, "message %u completed out of turn",
		      id);
		check(has_its_data(message), "message %u completed without its data", message->id);
		check(!takes_receive(message) || (s32)(flow->received - message->id) > 0,
		      "message %u completed before it was executed", message->id);
		free_message(flow, message);
	}
}

/* The requester has checked that it was right to run out of retries, if that is what it did. */
void flow_fail(struct flow *flow, u32 id, enum ib_wc_status status)
{
	check(status == IB_WC_RETRY_EXC_ERR ||
	      (status == IB_WC_REM_ACCESS_ERR && message_at(flow, id)->bad_key),
	      "message %u failed with %s", id, rxe_status_name(status));
	flow->failed = true;
}

/* The message that the oldest posted receive is for, or NULL. */
struct message *flow_next_receive(struct flow *flow)
{
	for (u32 id = max(flow->received, flow->completed); id < flow->prepared; id++)
		if (takes_receive(message_at(flow, id)))
			return message_at(flow, id);
	return NULL;
}

/* A receive's completion promises that all earlier data is in place. */
void flow_complete_receive(struct flow *flow, u32 id, u32 length)
{
	const struct message *wanted = flow_next_receive(flow), *message;

	check(wanted && wanted->id == id && wanted->length == length,
	      "message %u was executed out of turn, or with %u bytes", id, length);
	flow->received = id + 1;
	list_for_each_entry(message, &flow->queue, node)
		check(message->id > id || message->reads || has_its_data(message),
		      "message %u was executed before the data of %u", id, message->id);
}

/* The oldest PSN whose response has never been sent, or else the next to be requested. */
static u32 oldest_unanswered(struct flow *flow)
{
	flow->answering = max(flow->answering, flow->completed);
	for (; flow->answering != flow->posted; flow->answering++) {
		const struct message *message = message_at(flow, flow->answering);

		if (message->reads && rxe_psn_before(flow->answered_psn, message->end_psn))
			return rxe_psn_max(flow->answered_psn, message->first_psn);
	}
	return flow->sent_psn;
}

void flow_send_response(struct flow *flow, const struct rxe_packet *pkt)
{
	bool acknowledges = pkt->opcode == IB_OPCODE_RC_ACKNOWLEDGE;
	u32 oldest = oldest_unanswered(flow);

	check(!rxe_psn_before(oldest,
			      pkt->psn + (acknowledges && pkt->syndrome == RXE_ACK_NO_CREDITS)),
	      "the answer to PSN %u overtook PSN %u", pkt->psn, oldest);
	if (!acknowledges)
		flow->answered_psn = rxe_psn_max(flow->answered_psn, pkt->psn + 1);
	flow->naks += acknowledges && pkt->syndrome == RXE_NAK_SEQUENCE;
	flow->refused |= acknowledges && pkt->syndrome == RXE_NAK_ACCESS;
	host_send(flow->responder, pkt);
}
