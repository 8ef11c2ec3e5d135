/* SPDX-License-Identifier: GPL-2.0-only */
/* Ways round the library: the shared rings, and uverbs commands written by hand. */
#ifndef CONFORMANCE_RING_H
#define CONFORMANCE_RING_H

#include <netinet/in.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>

#include "endpoint.h"

/* FLUSH operands */
#define FLUSH_GLOBAL		1
#define FLUSH_PERSISTENT	2
#define FLUSH_RANGE		0
#define FLUSH_WHOLE_MR		1

/* wr.wr.flush, which older headers lack */
struct flush_operands {
	u64 remote_addr;
	u32 length;
	u32 rkey;
	u8 type;
	u8 level;
};

static inline struct flush_operands *flush_operands(struct rxe_send_wqe *wqe)
{
	return (void *)&wqe->wr.wr;
}

/*
 * Finds the @count rings mapped since the last call, smallest slot first.
 * The library keeps their addresses to itself.
 */
void rings_claim(struct ring *rings, int count);
void *ring_slot(const struct ring *ring, u32 index);
u32 ring_count(const struct ring *ring);
void ring_publish(const struct ring *ring);

/* Fill the next slot with a valid request, for the caller to alter and publish. */
struct rxe_send_wqe *send_slot(struct endpoint *ep, u32 opcode, u32 len);
struct rxe_send_wqe *bind_slot(struct endpoint *ep, const struct ibv_mw *mw, u32 len);
struct rxe_recv_wqe *recv_slot(struct endpoint *ep, u32 len);
int doorbell(const struct endpoint *ep);
void submit_send_slot(struct endpoint *ep);
void post_flush(struct endpoint *ep, u64 address, u32 rkey, u32 len, u8 placement, u8 level);

/* These return 0 or an errno. The first member of @cmd is set to @resp, if there is one. */
int uverbs_write(struct ibv_context *context, u32 command, const void *cmd, size_t cmd_len,
		 void *resp, size_t resp_len);
int uverbs_advise_mr(struct ibv_pd *pd, u32 advice, u32 flags, struct ibv_sge *sge);
int uverbs_rereg_mr(struct ibv_mr *mr, u32 flags, struct ibv_pd *pd, u32 access);

#endif
