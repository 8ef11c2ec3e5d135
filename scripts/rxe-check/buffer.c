// SPDX-License-Identifier: GPL-2.0-only
/*
 * Tracks the memory that outstanding requests have lent to the device. A claim represents one
 * address range, however many requests use it. While nothing may change the range, the claim keeps
 * a snapshot of its bytes, to detect writes by the program.
 */
#include "requests.h"

struct claim {
	struct range range;
	enum use use;
	struct list pieces;		/* oldest first */
	uint8_t *snapshot;
	bool shared;			/* the device may write here for another request */
	bool pageable;			/* its region uses on-demand paging */
};

static struct range *claims[NUM_USES];

static struct claim *next_claim(enum use use, uintptr_t start, uintptr_t end,
				const struct claim *after)
{
	return (struct claim *)range_next(claims[use], start, end, (const struct range *)after);
}

static size_t length_of(const struct claim *claim)
{
	return claim->range.end - claim->range.start;
}

static struct request *newest_request(const struct claim *claim)
{
	return OWNER(claim->pieces.prev, struct piece, in_claim)->request;
}

/* ASan intercepts memcpy() and memcmp(), so unpoison the buffer around them. */
static void take_snapshot(struct claim *claim)
{
	if (claim->use == TARGET)
		asan_unpoison(claim->range.start, length_of(claim));
	memcpy(claim->snapshot, (void *)claim->range.start, length_of(claim));
	if (claim->use == TARGET)
		asan_poison(claim->range.start, length_of(claim));
}

static void stop_watching(struct claim *claim)
{
	if (claim->snapshot)
		heap_free(claim->snapshot, length_of(claim));
	claim->snapshot = NULL;
	if (claim->use == TARGET)
		asan_unpoison(claim->range.start, length_of(claim));
}

/* Returns the name of the check that is violated by writing to the buffer of @request. */
const char *buffer_write_check(const struct request *request)
{
	if (request->opcode == OPCODE_RECEIVE)
		return "receive_buffer_written";
	return has_target(request) ? "read_buffer_written" : "send_buffer_changed";
}

static void report_change(struct claim *claim)
{
	const uint8_t *now = (uint8_t *)claim->range.start;
	struct request *request = newest_request(claim);
	size_t i = 0;

	while (i < length_of(claim) - 1 && now[i] == claim->snapshot[i])
		i++;
	report_error(buffer_write_check(request), "posted", &request->posted,
		     "the buffer of %s was changed before its completion was polled: byte %zu of %zu at %p was 0x%02x, and is 0x%02x",
		     request_name(request), i, length_of(claim), now, claim->snapshot[i], now[i]);
	take_snapshot(claim);
}

static bool has_changed(struct claim *claim, bool cautious)
{
	bool changed;

	if (!claim->snapshot || ((cautious || claim->pageable) &&
				 !memory_is_readable(claim->range.start, length_of(claim))))
		return false;
	if (claim->use == TARGET)
		asan_unpoison(claim->range.start, length_of(claim));
	changed = memcmp(claim->snapshot, (void *)claim->range.start, length_of(claim));
	if (claim->use == TARGET)
		asan_poison(claim->range.start, length_of(claim));
	return changed;
}

/*
 * Reports if the buffer has changed. Set @cautious for a request without a completion: its QP may
 * have failed long ago, and its memory may be gone.
 */
void buffer_verify(struct piece *piece, bool cautious)
{
	if (piece->claim && has_changed(piece->claim, cautious) &&
	    (!cautious || request_is_needed(piece->request)))
		report_change(piece->claim);
}

/* Takes a new snapshot after the checker itself has written to the buffer. */
void buffer_refresh(struct piece *piece)
{
	if (piece->claim && piece->claim->snapshot)
		take_snapshot(piece->claim);
}

static void share(struct claim *claim)
{
	if (claim->shared)
		return;
	if (has_changed(claim, false))
		report_change(claim);
	stop_watching(claim);
	claim->shared = true;
}

/* Returns true if @other is on a different QP that has failed, so its buffers may be reused. */
static bool is_abandoned(const struct request *other, const struct request *request)
{
	struct qp *qp = other->queue->qp;

	return qp && qp != request->queue->qp && qp_has_failed(qp);
}

static void note_sharing(const struct request *request, const struct request *other)
{
	report_note("shared_buffer", "posted", &other->posted,
		    "%s has the buffer of %s, which has not completed", request_name(request),
		    request_name(other));
}

/*
 * Checks that @request does not send from a buffer that a READ or atomic has yet to fill. Returns
 * true if another request may write to the buffer.
 */
bool buffer_check_source(const struct request *request, uintptr_t start, uintptr_t end)
{
	bool is_inline = request->flags & IBV_SEND_INLINE, shared = false;

	for (struct claim *claim = NULL; (claim = next_claim(TARGET, start, end, claim));) {
		const struct request *other = newest_request(claim);

		shared = true;
		if (is_inline)
			asan_unpoison(start, end - start);
		if (other->opcode == OPCODE_RECEIVE)
			note_sharing(request, other);
		else if ((is_inline || !is_fenced_from(request, other)) &&
			 !is_abandoned(other, request))
			report_error("missing_fence", "posted", &other->posted,
				     "%s sends from the buffer of %s, which has not completed; %s",
				     request_name(request), request_name(other),
				     is_inline ? "IBV_SEND_INLINE copies it at once" :
				     other->queue == request->queue ? "it needs IBV_SEND_FENCE" :
				     "nothing orders two QPs");
	}
	return shared;
}

static void report_twice(struct request *request, const struct request *other)
{
	struct queue *queue = request->queue;

	if (request->opcode != OPCODE_RECEIVE || other->opcode != OPCODE_RECEIVE) {
		report_error("posted_twice", "posted", &other->posted,
			     "%s has the buffer of %s, which has not completed",
			     request_name(request), request_name(other));
		return;
	}
	/*
	 * This is harmless if the receives are consumed only by IBV_WR_RDMA_WRITE_WITH_IMM, which
	 * does not use their buffers. So report it as a suspicion.
	 */
	request->twin = other->posted;
	if (queue->had_write_with_imm)
		return;
	queue->suspected = true;
	report_suspicion(queue->suspicion, "posted_twice", "posted", &other->posted,
			 "%s has the buffer of %s, which has not completed",
			 request_name(request), request_name(other));
}

/*
 * Checks that no other request uses the buffer that @request will fill. Returns true if another
 * request may write to it.
 */
static bool check_target(struct request *request, uintptr_t start, uintptr_t end)
{
	bool shared = false;
	struct claim *claim;

	for (claim = NULL; (claim = next_claim(TARGET, start, end, claim));) {
		const struct request *other = newest_request(claim);

		shared = true;
		if (!claim->shared && is_abandoned(other, request)) {
			stop_watching(claim);
			continue;
		}
		/* Programs that ignore the results of atomics send them all to one place. */
		if (is_atomic(request) && is_atomic(other))
			note_sharing(request, other);
		else if (other != request && !is_fenced_from(request, other))
			report_twice(request, other);
		share(claim);
	}
	/* Only a note: a reply often reuses its request's buffer, which has been sent by then. */
	for (claim = NULL; (claim = next_claim(SOURCE, start, end, claim));) {
		note_sharing(request, newest_request(claim));
		share(claim);
	}
	return shared;
}

static struct claim *join_claim(struct piece *piece, enum use use, uintptr_t start, uintptr_t end)
{
	struct claim *claim = (struct claim *)range_exact(claims[use], start, end);

	if (!claim) {
		claim = heap_zalloc(sizeof(*claim));
		claim->use = use;
		list_init(&claim->pieces);
		range_insert(&claims[use], &claim->range, start, end);
	} else if (has_changed(claim, false)) {
		report_change(claim);
	}
	piece->claim = claim;
	list_append(&claim->pieces, &piece->in_claim);
	return claim;
}

/* Records that the device owns the memory of @piece, except for its first @skip bytes. */
void buffer_claim(struct piece *piece, uint32_t skip)
{
	uintptr_t start = piece->address + skip, end = piece->address + piece->length;
	struct request *request = piece->request;
	bool target = has_target(request), shared;
	struct claim *claim;

	if (!piece->address || start == end)
		return;
	shared = target ? check_target(request, start, end) :
			  buffer_check_source(request, start, end);
	claim = join_claim(piece, target ? TARGET : SOURCE, start, end);
	claim->pageable |= piece->region && piece->region->access & IBV_ACCESS_ON_DEMAND;
	if (shared)
		share(claim);
	if (claim->shared || claim->snapshot)
		return;
	if (target && !request->bounce) {
		asan_poison(start, end - start);
		return;
	}
	claim->snapshot = heap_alloc(end - start);
	take_snapshot(claim);
}

void buffer_release(struct piece *piece)
{
	struct claim *claim = piece->claim;

	if (!claim)
		return;
	piece->claim = NULL;
	list_remove(&piece->in_claim);
	if (!list_is_empty(&claim->pieces))
		return;
	stop_watching(claim);
	range_remove(&claims[claim->use], &claim->range);
	heap_free(claim, sizeof(*claim));
}

/*
 * Returns the buffer to the program, but keeps tracking it: the CQ may still hold a completion
 * whose data must be copied there.
 */
void buffer_make_idle(struct piece *piece)
{
	struct range range;

	if (!piece->claim)
		return;
	range = piece->claim->range;
	buffer_release(piece);
	join_claim(piece, IDLE, range.start, range.end);
}

/* Returns a request that uses any of this memory, or NULL. */
struct request *buffer_owner(uintptr_t start, uintptr_t end)
{
	for (enum use use = 0; use < NUM_USES; use++) {
		struct claim *claim = next_claim(use, start, end, NULL);

		if (claim)
			return newest_request(claim);
	}
	return NULL;
}

struct revocation {
	bool unmapped;
	bool reported;
	const struct queue *idle;	/* the last queue that did not need its buffers */
};

static void revoke_piece(struct piece *piece, struct revocation *revocation)
{
	struct request *request = piece->request;

	if (!revocation->reported && !request->released && request->queue != revocation->idle) {
		revocation->reported = request_is_needed(request);
		revocation->idle = request->queue;
		if (revocation->reported)
			report_error(revocation->unmapped ? "buffer_unmapped" : "buffer_freed",
				     "posted", &request->posted,
				     "%s has taken the buffer of %s before its completion was polled",
				     current.function, request_name(request));
	}
	request->blamed |= revocation->reported;
	request->revoked = current;
	request->lost = true;
	buffer_release(piece);
}

/*
 * Handles memory that the program has freed or unmapped. Requests from @serial on are skipped,
 * because they were posted later and refer to a new allocation.
 */
void buffers_revoke(uintptr_t start, uintptr_t end, uint64_t serial, bool unmapped)
{
	struct revocation revocation = { unmapped };

	for (enum use use = 0; use < NUM_USES; use++) {
		struct claim *claim = next_claim(use, start, end, NULL), *next;

		for (; claim; claim = next) {
			struct piece *piece;
			bool last;

			next = next_claim(use, start, end, claim);
			/* The claim is freed with its last piece. */
			do {
				piece = OWNER(claim->pieces.next, struct piece, in_claim);
				last = piece->in_claim.next == &claim->pieces;
				if (piece->request->serial >= serial)
					break;
				revoke_piece(piece, &revocation);
			} while (!last);
		}
	}
}

/* Stops checking memory that mprotect() has restricted. That does not affect the device. */
void buffers_protected(uintptr_t start, uintptr_t end)
{
	for (enum use use = 0; use < NUM_USES; use++) {
		for (struct claim *claim = NULL; (claim = next_claim(use, start, end, claim));) {
			stop_watching(claim);
			claim->shared = true;
			for (struct list *node = claim->pieces.next; node != &claim->pieces;
			     node = node->next)
				OWNER(node, struct piece, in_claim)->request->protected = true;
		}
	}
}

/* After fork(), the child has its own copy of the memory, which no device owns. */
void buffers_after_fork(void)
{
	for (struct claim *claim = NULL; (claim = next_claim(TARGET, 0, UINTPTR_MAX, claim));)
		asan_unpoison(claim->range.start, length_of(claim));
	memset(claims, 0, sizeof(claims));
}
