/* SPDX-License-Identifier: GPL-2.0-only */
/* The worst case. Call these only for a QP that is strict, with the half in question locked. */
#ifndef RXE_TRANSPORT_STRICT_H
#define RXE_TRANSPORT_STRICT_H

#include "transport/wqe.h"

enum rxe_delay {
	RXE_DELAY_START,
	RXE_DELAY_COMPLETION,
	RXE_DELAY_RESPONSE,
	RXE_DELAY_PLACEMENT,
	RXE_NUM_DELAYS
};

struct rxe_strict {
	u32 seed;			/* 0 for the fixed delays of a strict device */
	u32 draws[RXE_NUM_DELAYS];	/* each belongs to the half that it delays */

	/* Of the send half. */
	u32 batch;			/* WQEs that wait for @start_at */
	u64 start_at;
	struct list_head late;		/* WQEs that are done, and not due to be completed */

	/* Of the receive half. */
	u64 respond_at;			/* 0 if no response is held back */
	u64 gap;			/* from a WRITE's last bytes to its first; 0 if in order */
	u64 place_at;			/* 0 until the last bytes are in place */
	u32 head_len;
	u8 head[];			/* the payload of that WRITE's first packet */
};

/* The worst case is built with the diagnostics. */
static inline bool rxe_is_strict(const struct rxe_qp *qp)
{
	return IS_ENABLED(CONFIG_RDMA_RXE_DIAG) && unlikely(qp->strict);
}

/* These two are for any QP, and any process. */
int rxe_strict_init(struct rxe_qp *qp, u32 seed);
void rxe_strict_wait(void);

/* The send half. */
bool rxe_strict_holds_request(struct rxe_qp *qp);
bool rxe_strict_holds_completion(struct rxe_qp *qp, struct rxe_wqe *wqe);
void rxe_strict_complete(struct rxe_qp *qp, u64 until);

/* The receive half. */
bool rxe_strict_admits(struct rxe_qp *qp, const struct rxe_packet *pkt);
bool rxe_strict_holds_responses(struct rxe_qp *qp);
void rxe_strict_resume(struct rxe_qp *qp);
bool rxe_strict_holds_first(struct rxe_qp *qp, struct rxe_packet *pkt);
int rxe_strict_write_last(struct rxe_qp *qp, struct rxe_packet *pkt);

/* Both halves. */
void rxe_strict_reset(struct rxe_qp *qp);

#endif /* RXE_TRANSPORT_STRICT_H */
