/* SPDX-License-Identifier: GPL-2.0-only */
/* Receive WQE handling that RC, UC and UD share. */
#ifndef RXE_TRANSPORT_RECV_QUEUE_H
#define RXE_TRANSPORT_RECV_QUEUE_H

#include "transport/qp.h"

enum rxe_verdict rxe_receive_take(struct rxe_qp *qp);
void rxe_receive_complete(struct rxe_qp *qp, struct ib_wc *wc, bool solicited);
void rxe_receive_report(struct rxe_qp *qp, enum rxe_verdict verdict);
u64 rxe_receives_flush(struct rxe_qp *qp);

#endif /* RXE_TRANSPORT_RECV_QUEUE_H */
