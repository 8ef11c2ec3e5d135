/* SPDX-License-Identifier: GPL-2.0-only */
/* The send queue, for all services. Callers hold the send half's lock, and are in a run. */
#ifndef RXE_TRANSPORT_SEND_QUEUE_H
#define RXE_TRANSPORT_SEND_QUEUE_H

#include "transport/wqe.h"

struct rxe_wqe *rxe_sq_fetch(struct rxe_qp *qp, u32 psn);
u32 rxe_sq_reads_posted(const struct rxe_qp *qp, u32 limit);
bool rxe_sq_run_local(struct rxe_qp *qp, struct rxe_wqe *wqe);
u32 rxe_sq_send(struct rxe_qp *qp, const struct rxe_segment *segment, enum rxe_tx_flags flags);
void rxe_sq_complete(struct rxe_qp *qp, enum ib_wc_status status);
void rxe_sq_blame(struct rxe_qp *qp, const struct rxe_wqe *wqe, enum ib_wc_status status);
void rxe_sq_flush(struct rxe_qp *qp);
void rxe_sq_discard(struct rxe_qp *qp);

static inline struct rxe_wqe *rxe_sq_oldest(const struct rxe_qp *qp)
{
	return list_first_entry(&qp->sender.wqes, struct rxe_wqe, request.node);
}

/* Marks @wqe as failed. It completes with @status after the WQEs before it. */
static inline void rxe_wqe_fail(struct rxe_wqe *wqe, enum ib_wc_status status)
{
	wqe->status = status;
	wqe->request.failed = true;
}

#endif /* RXE_TRANSPORT_SEND_QUEUE_H */
