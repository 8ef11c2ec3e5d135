/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Strict mode; see transport/strict.c. Unless noted otherwise, call these functions only if
 * rxe_is_strict() returns true, and with the relevant half locked.
 */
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

/**
 * struct rxe_strict - strict-mode state of a QP
 * @seed: selects the delays; 0 means the fixed delays of the device's "strict" switch
 * @draws: number of delays drawn so far, by kind; protected by the half that is delayed
 * @batch: send half: number of WQEs that wait for @start_at
 * @start_at: send half: time when those WQEs may start
 * @late: send half: finished WQEs whose completions are being delayed
 * @respond_at: receive half: time until which responses are delayed, or 0
 * @gap: receive half: delay between placing a WRITE's last bytes and its first; 0 if the WRITE is
 *	placed in order
 * @place_at: receive half: time when the rest of the WRITE is placed; 0 until its last bytes are
 * @head_len: receive half: length of @head
 * @head: receive half: payload of the WRITE's first packet, which is placed last
 */
struct rxe_strict {
	u32 seed;
	u32 draws[RXE_NUM_DELAYS];

	u32 batch;
	u64 start_at;
	struct list_head late;

	u64 respond_at;
	u64 gap;
	u64 place_at;
	u32 head_len;
	u8 head[];
};

/* Strict mode is built only with the diagnostics. */
static inline bool rxe_is_strict(const struct rxe_qp *qp)
{
	return IS_ENABLED(CONFIG_RDMA_RXE_DIAG) && unlikely(qp->strict);
}

/* These two need no lock and no strict QP, and may sleep. */
int rxe_strict_init(struct rxe_qp *qp, u32 seed);
void rxe_strict_wait(void);

/* Called with the send half locked. */
bool rxe_strict_holds_request(struct rxe_qp *qp);
bool rxe_strict_holds_completion(struct rxe_qp *qp, struct rxe_wqe *wqe);
void rxe_strict_complete(struct rxe_qp *qp, u64 until);

/* Called with the receive half locked. */
bool rxe_strict_admits(struct rxe_qp *qp, const struct rxe_packet *pkt);
bool rxe_strict_holds_responses(struct rxe_qp *qp);
void rxe_strict_resume(struct rxe_qp *qp);
bool rxe_strict_holds_first(struct rxe_qp *qp, struct rxe_packet *pkt);
int rxe_strict_write_last(struct rxe_qp *qp, struct rxe_packet *pkt);

/* Called with both halves locked. */
void rxe_strict_reset(struct rxe_qp *qp);

#endif /* RXE_TRANSPORT_STRICT_H */
