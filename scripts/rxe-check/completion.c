// SPDX-License-Identifier: GPL-2.0-only
/* Processes a polled completion: finishes its request, and the unsignaled requests before it. */
#include "requests.h"

/* The vendor_err with which rdma_rxe marks an injected fault. */
#define RXE_VENDOR_ERR_INJECTED	31

/* Statuses that always mean a bug in the program. A dead peer causes different ones. */
static const char * const mistakes[IBV_WC_GENERAL_ERR] = {
	NAMED(IBV_WC_LOC_LEN_ERR), NAMED(IBV_WC_LOC_QP_OP_ERR), NAMED(IBV_WC_LOC_PROT_ERR),
	NAMED(IBV_WC_MW_BIND_ERR), NAMED(IBV_WC_LOC_ACCESS_ERR), NAMED(IBV_WC_REM_INV_REQ_ERR),
	NAMED(IBV_WC_REM_ACCESS_ERR),
};

/* Keeps a request until a poll finds its CQ empty, because its completion may still be queued. */
void cq_adopt(struct cq *cq, struct request *request)
{
	request_orphan(request, &cq->orphans);
	__atomic_store_n(&cq->newest_orphan, next_serial(), __ATOMIC_RELEASE);
}

static void verify(struct request *request)
{
	for (int i = 0; i < request->num_pieces; i++)
		buffer_verify(&request->pieces[i], false);
}

static void succeed(struct request *request, size_t length)
{
	verify(request);
	if (request->revoked.stack && !request->released && !request->blamed && length &&
	    request->opcode == OPCODE_RECEIVE && request->queue->qp &&
	    !qp_has_failed(request->queue->qp))
		report_error("region_in_use", "taken away", &request->revoked,
			     "a message came for %s, whose memory had been taken away",
			     request_name(request));
	if (request->bounce && !request->delivered)
		bounce_deliver(request, length);
}

/* A send completion implies that the unsignaled requests before it have completed too. */
static void retire_earlier(struct cq *cq, struct request *request)
{
	struct request *earlier;

	while ((earlier = first_request(&request->queue->requests)) != request) {
		if (earlier->flags & IBV_SEND_SIGNALED) {
			cq_adopt(cq, earlier);
			continue;
		}
		succeed(earlier, earlier->length);
		request_free(earlier);
	}
}

/*
 * A protocol on top of UD has its own acknowledgments, and may reuse a send buffer once one
 * arrives. Any received datagram could be one, so stop checking the buffers that were sent.
 */
static void release_datagrams(struct queue *queue)
{
	for (struct list *node = queue->requests.prev; node != &queue->requests;
	     node = node->prev) {
		struct request *request = OWNER(node, struct request, in_queue);

		if (request->released)
			break;
		verify(request);
		request_release(request);
	}
}

static void receive_data(struct request *request, uint32_t length)
{
	struct queue *queue = request->queue;

	if (queue && request->twin.stack && length) {
		queue->twice_had_data = true;
		if (queue->had_write_with_imm)
			report_error("posted_twice", "posted", &request->posted,
				     "a message came for %s, whose buffer was posted twice",
				     request_name(request));
	}
	if (queue && queue->qp && queue->datagrams)
		release_datagrams(&queue->qp->send);
	succeed(request, length);
}

/*
 * Handles a WRITE with immediate. It does not use the receive's buffer, but may have written to the
 * same memory.
 */
static void receive_immediate(struct queue *queue)
{
	if (!queue->had_write_with_imm && queue->suspected && !queue->twice_had_data)
		report_withdraw(queue->suspicion);
	queue->had_write_with_imm = true;
}

static void fail(struct request *request, const struct ibv_wc *wc)
{
	struct qp *qp = request->queue->qp;

	if (wc->status < IBV_WC_GENERAL_ERR && mistakes[wc->status] && !request->blamed &&
	    wc->vendor_err != RXE_VENDOR_ERR_INJECTED)
		report_error("failed_request", "posted", &request->posted,
			     "%s has completed with %s, and vendor_err %u", request_name(request),
			     mistakes[wc->status], wc->vendor_err);
	/*
	 * Ask for the state: a send error moves a UC or UD QP only to SQE, where it still receives.
	 */
	if (qp && qp_has_failed(qp))
		qp_stop(qp);
}

/* Processes one completion, and returns the program's original wr_id for it. */
uint64_t completion_polled(struct cq *cq, const struct ibv_wc *wc)
{
	struct request *request = request_find(wc->wr_id);
	uint64_t wr_id;

	if (!request)
		return wc->wr_id;
	wr_id = request->wr_id;
	if (object_is_inherited(request->serial))
		return wr_id;

	if (request->queue && request->opcode != OPCODE_RECEIVE)
		retire_earlier(cq, request);
	if (wc->status) {
		if (request->queue)
			fail(request, wc);
	} else if (request->opcode != OPCODE_RECEIVE) {
		succeed(request, request->length);
	} else if (wc->opcode != IBV_WC_RECV_RDMA_WITH_IMM) {
		receive_data(request, wc->byte_len);
	} else if (request->queue) {
		receive_immediate(request->queue);
	}
	request_free(request);
	return wr_id;
}
