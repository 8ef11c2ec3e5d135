// SPDX-License-Identifier: GPL-2.0-only
/* Tracks a work request from its post until it is freed. */
#include <stdio.h>

#include "requests.h"

/* A token is this value, "rxe" in ASCII, plus the request's serial number. */
#define TOKEN_BASE	0x7278650000000000
#define GRH_LEN		sizeof(struct ibv_grh)
#define MAX_MESSAGE_LEN	(2048 * MIB)

static struct range *tokens;

void queue_init(struct queue *queue, struct object *owner, struct ibv_pd *pd, uint32_t capacity,
		uint32_t max_sge)
{
	*queue = (struct queue){
		.owner = owner, .pd = pd, .capacity = capacity, .max_sge = max_sge,
		.suspicion = next_serial(),
	};
	list_init(&queue->requests);
}

/* Describes @request. Two static buffers alternate, so one message can name two requests. */
const char *request_name(const struct request *request)
{
	static const char * const opcodes[] = {
		NAMED(IBV_WR_RDMA_WRITE), NAMED(IBV_WR_RDMA_WRITE_WITH_IMM), NAMED(IBV_WR_SEND),
		NAMED(IBV_WR_SEND_WITH_IMM), NAMED(IBV_WR_RDMA_READ),
		NAMED(IBV_WR_ATOMIC_CMP_AND_SWP), NAMED(IBV_WR_ATOMIC_FETCH_AND_ADD),
		NAMED(IBV_WR_LOCAL_INV), NAMED(IBV_WR_BIND_MW), NAMED(IBV_WR_SEND_WITH_INV),
	};
	static char names[2][128];
	static bool turn;
	const char *opcode = request->opcode == OPCODE_RECEIVE ? "receive" : "request";
	const struct queue *queue = request->queue;
	char *name = names[turn ^= 1];
	int len;

	if (request->opcode >= 0 && request->opcode <= IBV_WR_SEND_WITH_INV)
		opcode = opcodes[request->opcode];
	len = sprintf(name, "the %s%s with wr_id %#lx",
		      request->flags & IBV_SEND_SIGNALED ? "" : "unsignaled ", opcode,
		      request->wr_id);
	if (queue && queue->qp)
		sprintf(name + len, " on QP %u", queue->qp->number);
	else if (queue)
		sprintf(name + len, " on an SRQ");
	return name;
}

struct request *request_create(struct queue *queue, uint64_t wr_id, int opcode, unsigned int flags)
{
	struct request *request = heap_zalloc(sizeof(*request));

	request->serial = next_serial();
	request->wr_id = wr_id;
	request->opcode = opcode;
	request->flags = flags;
	if (opcode == OPCODE_RECEIVE || queue->qp->signal_all)
		request->flags |= IBV_SEND_SIGNALED;
	if (needs_receive(request))
		queue->qp->num_messages++;
	request->posted = current;
	request->queue = queue;
	list_init(&request->in_queue);
	list_init(&request->in_ah);
	range_insert(&tokens, &request->token, TOKEN_BASE + request->serial,
		     TOKEN_BASE + request->serial + 1);
	return request;
}

struct request *request_find(uint64_t token)
{
	return (struct request *)range_exact(tokens, token, token + 1);
}

/*
 * Decides whether @request gets a bounce buffer. A fenced post blocks until earlier bounced READs
 * have finished, and that wait must not depend on the peer posting a receive. So a READ that is
 * queued behind a SEND or a WRITE with immediate is not bounced.
 */
static bool wants_bounce(const struct request *request)
{
	const struct queue *queue = request->queue;

	for (int i = 0; i < request->num_pieces; i++)
		if (request->pieces[i].length && !request->pieces[i].address)
			return false;
	if (!request->length || request->length > MAX_MESSAGE_LEN ||
	    (queue->qp && queue->qp->stopped))
		return false;
	return request->opcode == OPCODE_RECEIVE ||
	       (request->opcode == IBV_WR_RDMA_READ && !queue->qp->num_messages);
}

/*
 * Checks the SGEs of @request. Returns the list to pass to the provider, and updates *@num_sge. May
 * drop the lock temporarily.
 */
struct ibv_sge *request_set_sges(struct request *request, const struct ibv_sge *sges, int *num_sge)
{
	bool is_inline = request->flags & IBV_SEND_INLINE && !has_target(request);

	/* The provider will refuse such a list. */
	if (request->pieces || *num_sge <= 0 || (uint32_t)*num_sge > request->queue->max_sge)
		return (struct ibv_sge *)sges;

	request->num_pieces = *num_sge;
	request->pieces = heap_zalloc(*num_sge * sizeof(struct piece));
	for (int i = 0; i < *num_sge; i++) {
		struct piece *piece = &request->pieces[i];

		piece->request = request;
		piece->length = sges[i].length;
		list_init(&piece->in_region);
		request->length += piece->length;
		if (piece->length && is_inline)
			buffer_check_source(request, sges[i].addr, sges[i].addr + piece->length);
		else if (piece->length)
			key_check_local(piece, &sges[i]);
	}
	if (!wants_bounce(request))
		return (struct ibv_sge *)sges;

	request->bounce = bounce_get(request->queue->pd, request->length);
	if (!request->bounce) {
		report_note("unchecked", NULL, NULL,
			    "there is no bounce buffer for %s, so a write to its buffer would go unnoticed; see ulimit -l",
			    request_name(request));
		return (struct ibv_sge *)sges;
	}
	if (request->opcode == IBV_WR_RDMA_READ) {
		bounce_mark(request->bounce);
		request->queue->qp->num_bounced++;
	}
	*num_sge = 1;
	return &request->bounce->sge;
}

/* Adds @change to the numbers of outstanding requests that include @request. */
static void count(const struct request *request, int change)
{
	struct queue *queue = request->queue;

	queue->count += change;
	if (queue->cq && request->opcode == OPCODE_RECEIVE)
		queue->cq->receives += change;
	else if (queue->cq && request->flags & IBV_SEND_SIGNALED)
		queue->cq->signaled += change;
}

static void check_cq_size(struct cq *cq, const struct request *request)
{
	unsigned int size = ((struct ibv_cq *)cq->object.handle)->cqe;

	if (cq->may_overrun || !(request->flags & IBV_SEND_SIGNALED))
		return;
	if (cq->signaled > size && request->opcode != OPCODE_RECEIVE) {
		report_error("cq_overflow", "created", &cq->object.created,
			     "with %s, %u signaled requests can complete before a poll, and the ibv_cq has room for %u",
			     request_name(request), cq->signaled, size);
	} else if (cq->signaled + cq->receives > size && !cq->was_too_small) {
		cq->was_too_small = true;
		report_note("small_cq", "created", &cq->object.created,
			    "more requests are posted than the %u for which the ibv_cq has room",
			    size);
	}
}

/*
 * Returns how many leading bytes are not checked. Few programs read a datagram's GRH, so many
 * receives may share one buffer for it.
 */
static uint32_t unused_bytes(const struct request *request)
{
	if (request->opcode != OPCODE_RECEIVE || !request->num_pieces)
		return 0;
	if (request->queue->datagrams ||
	    (!request->queue->qp && request->num_pieces > 1 && request->pieces->length == GRH_LEN))
		return GRH_LEN;
	return 0;
}

/* Marks @request as outstanding. Call it before passing the request to the provider. */
void request_begin(struct request *request)
{
	struct queue *queue = request->queue;
	uint32_t unused = unused_bytes(request);

	list_remove(&request->in_queue);
	list_append(&queue->requests, &request->in_queue);
	request->begun = true;
	count(request, 1);
	if (queue->qp && queue->qp->stopped) {
		request_release(request);
		return;
	}
	if (queue->cq)
		check_cq_size(queue->cq, request);
	for (int i = 0; i < request->num_pieces; i++) {
		uint32_t skip = MIN(unused, request->pieces[i].length);

		buffer_claim(&request->pieces[i], skip);
		unused -= skip;
	}
}

/* Returns true if the device may still access the request's memory. May query the provider. */
bool request_is_needed(const struct request *request)
{
	const struct queue *queue = request->queue;
	enum ibv_qp_state state;

	if (request->released || !request->begun)
		return false;
	if (!queue->qp)
		return ((struct srq *)queue->owner)->num_qps;
	state = qp_state(queue->qp);
	return state >= IBV_QPS_RTR && !qp_is_final(queue->qp, state);
}

/* Checks the buffers of a request that has no completion. */
void request_verify(struct request *request)
{
	for (int i = 0; i < request->num_pieces; i++) {
		const struct region *region = request->pieces[i].region;

		/*
		 * Skip stack buffers at exit, when their frames are gone. Also skip buffers that
		 * the peer's WRITEs with immediate may have changed.
		 */
		if (region && ((region->on_stack && !current.stack) ||
			       (request->queue->had_write_with_imm &&
				region->access & IBV_ACCESS_REMOTE_WRITE)))
			continue;
		buffer_verify(&request->pieces[i], true);
	}
}

/* Releases the buffers, regions and AH of @request, which the device no longer needs. */
void request_release(struct request *request)
{
	if (request->released)
		return;
	request->released = true;
	for (int i = 0; i < request->num_pieces; i++) {
		struct piece *piece = &request->pieces[i];

		if (request->bounce && !request->delivered)
			buffer_make_idle(piece);
		else
			buffer_release(piece);
		piece->region = NULL;
		list_remove(&piece->in_region);
	}
	list_remove(&request->in_ah);
	if (request->remote.end)
		range_remove(&request->queue->qp->remote_reads, &request->remote);
	request->remote.end = 0;
}

static void leave_queue(struct request *request)
{
	struct qp *qp = request->queue->qp;

	request_release(request);
	if (request->begun)
		count(request, -1);
	if (needs_receive(request))
		qp->num_messages--;
	if (request->opcode == IBV_WR_RDMA_READ && request->bounce && !request->delivered)
		qp->num_bounced--;
	request->queue = NULL;
}

/* Removes @request from its queue but keeps it, so that a late completion still gets its wr_id. */
void request_orphan(struct request *request, struct list *orphans)
{
	leave_queue(request);
	list_remove(&request->in_queue);
	list_append(orphans, &request->in_queue);
}

/* Frees the buffers of a request whose data will never be delivered. */
void request_drop_buffers(struct request *request)
{
	for (int i = 0; i < request->num_pieces; i++)
		buffer_release(&request->pieces[i]);
	if (request->bounce)
		bounce_put(request->bounce);
	request->bounce = NULL;
}

void request_free(struct request *request)
{
	if (request->queue)
		leave_queue(request);
	list_remove(&request->in_queue);
	request_drop_buffers(request);
	if (request->pieces)
		heap_free(request->pieces, request->num_pieces * sizeof(struct piece));
	range_remove(&tokens, &request->token);
	heap_free(request, sizeof(*request));
}

void requests_free(struct list *requests)
{
	while (!list_is_empty(requests))
		request_free(first_request(requests));
}

void queue_visit(struct queue *queue, void (*visit)(struct request *request))
{
	for (struct list *node = queue->requests.next; node != &queue->requests; node = node->next)
		visit(OWNER(node, struct request, in_queue));
}
