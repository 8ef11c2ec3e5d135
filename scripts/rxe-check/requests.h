/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Work requests, from their post until the program has polled their completion.
 *
 * The provider is given a unique token instead of each wr_id, so every completion identifies its
 * request. Receives and READs are also given a bounce buffer, which is copied to the program's
 * buffer when the completion is polled. Until then, only the program can change its buffer, so any
 * change is a bug.
 */
#ifndef RXE_CHECK_REQUESTS_H
#define RXE_CHECK_REQUESTS_H

#include "objects.h"

/* The opcode of a receive. It does not clash with enum ibv_wr_opcode. */
#define OPCODE_RECEIVE	(-1)

/*
 * The device reads a SOURCE and writes a TARGET. An IDLE buffer is no longer used by the device,
 * but may still get data from its bounce buffer.
 */
enum use { SOURCE, TARGET, IDLE, NUM_USES };

/* One SGE of a request. */
struct piece {
	struct request *request;
	uintptr_t address;		/* 0 if the library must not touch its memory */
	uint32_t length;
	struct region *region;
	struct list in_region;
	struct claim *claim;
	struct list in_claim;
};

struct bounce {
	struct pool *pool;
	struct bounce *next;		/* next in the free list */
	struct ibv_sge sge;
};

struct request {
	struct range token;
	uint64_t serial;
	uint64_t wr_id;
	int opcode;
	unsigned int flags;		/* includes IBV_SEND_SIGNALED for sq_sig_all */
	struct call posted;
	struct queue *queue;		/* NULL for an orphan */
	struct list in_queue;		/* or in its batch, or among orphans */
	bool begun;
	bool blamed;			/* an error has been reported for it already */
	bool released;			/* request_release() has been called */

	struct bounce *bounce;
	bool delivered;
	bool lost;			/* its buffer was freed, so do not copy to it */
	bool protected;			/* its buffer may not be writable */
	struct call revoked;		/* the call that freed or deregistered its memory */
	struct call twin;		/* the post of another receive with the same buffer */

	uint64_t remote_addr;
	uint32_t rkey;
	struct range remote;		/* in its QP's remote_reads, if its end is not 0 */
	struct list in_ah;

	uint64_t length;
	int num_pieces;
	struct piece *pieces;
};

static inline bool is_atomic(const struct request *request)
{
	return request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
	       request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static inline bool has_target(const struct request *request)
{
	return request->opcode == OPCODE_RECEIVE || request->opcode == IBV_WR_RDMA_READ ||
	       is_atomic(request);
}

static inline bool needs_receive(const struct request *request)
{
	return request->opcode == IBV_WR_SEND || request->opcode == IBV_WR_SEND_WITH_IMM ||
	       request->opcode == IBV_WR_SEND_WITH_INV ||
	       request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static inline struct request *first_request(const struct list *requests)
{
	return OWNER(requests->next, struct request, in_queue);
}

/* Returns true if a fence on @request's QP makes it wait for @earlier. */
static inline bool is_fenced_from(const struct request *request, const struct request *earlier)
{
	return earlier->queue == request->queue && request->queue->qp &&
	       earlier->serial < request->queue->qp->fenced_at;
}

/* request.c */
void queue_init(struct queue *queue, struct object *owner, struct ibv_pd *pd, uint32_t capacity,
		uint32_t max_sge);
void queue_visit(struct queue *queue, void (*visit)(struct request *request));
struct request *request_create(struct queue *queue, uint64_t wr_id, int opcode, unsigned int flags);
struct ibv_sge *request_set_sges(struct request *request, const struct ibv_sge *sges, int *num_sge);
void request_begin(struct request *request);
void request_verify(struct request *request);
void request_release(struct request *request);
void request_orphan(struct request *request, struct list *orphans);
void request_drop_buffers(struct request *request);
void request_free(struct request *request);
void requests_free(struct list *requests);
struct request *request_find(uint64_t token);
bool request_is_needed(const struct request *request);
const char *request_name(const struct request *request);

/* completion.c */
uint64_t completion_polled(struct cq *cq, const struct ibv_wc *wc);
void cq_adopt(struct cq *cq, struct request *request);

/* send.c */
bool send_has_room(struct qp *qp, uint64_t wr_id);
bool send_must_wait(const struct qp *qp, unsigned int flags);
void send_await_reads(struct qp *qp);
void send_set_ah(struct request *request, struct ibv_ah *handle);
void send_begin(struct request *request);

/* key.c */
void key_add(struct region *region, uint32_t lkey, uint32_t rkey);
void key_check_local(struct piece *piece, const struct ibv_sge *sge);
void key_check_remote(struct request *request);

/* region.c */
bool regions_overlap(uintptr_t start, uintptr_t end);
void regions_unmapped(uintptr_t start, uintptr_t end, uint64_t serial);
void regions_check_pages(uintptr_t start, uintptr_t end, uint64_t serial);
void regions_protected(uintptr_t start, uintptr_t end);
const struct call *region_hole(const struct region *region, uintptr_t start, uintptr_t end);
void regions_after_fork(void);

/* buffer.c */
void buffer_claim(struct piece *piece, uint32_t skip);
bool buffer_check_source(const struct request *request, uintptr_t start, uintptr_t end);
const char *buffer_write_check(const struct request *request);
void buffer_verify(struct piece *piece, bool cautious);
void buffer_release(struct piece *piece);
void buffer_make_idle(struct piece *piece);
void buffer_refresh(struct piece *piece);
struct request *buffer_owner(uintptr_t start, uintptr_t end);
void buffers_revoke(uintptr_t start, uintptr_t end, uint64_t serial, bool unmapped);
void buffers_protected(uintptr_t start, uintptr_t end);
void buffers_after_fork(void);

/* bounce.c */
struct bounce *bounce_get(struct ibv_pd *handle, size_t length);
void bounce_put(struct bounce *bounce);
void bounce_mark(struct bounce *bounce);
bool bounce_is_filled(const struct bounce *bounce, bool with_tail);
void bounce_deliver(struct request *request, size_t length);

#endif
