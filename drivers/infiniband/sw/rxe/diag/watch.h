/* SPDX-License-Identifier: GPL-2.0-only */
/* Detects that one half of a QP has stalled. The caller holds that half's lock. */
#ifndef RXE_DIAG_WATCH_H
#define RXE_DIAG_WATCH_H

#include "transport/qp.h"

void rxe_watch_half(struct rxe_qp *qp, struct rxe_half *half);
void rxe_watch_count(struct rxe_qp *qp, struct rxe_half *half, enum rxe_counter counter, u32 psn,
		     u32 packets);
void rxe_watch_drop(struct rxe_qp *qp, enum rxe_counter counter, const struct rxe_packet *pkt,
		    const struct rxe_rx *rx);
const char *rxe_watch_diagnose(struct rxe_qp *qp, struct rxe_reason *reason);

#endif /* RXE_DIAG_WATCH_H */
