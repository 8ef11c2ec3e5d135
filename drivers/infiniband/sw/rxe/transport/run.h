/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs the halves of a QP, whatever its service and its state. */
#ifndef RXE_TRANSPORT_RUN_H
#define RXE_TRANSPORT_RUN_H

#include "transport/qp.h"

void rxe_qp_init(struct rxe_qp *qp);
void rxe_qp_set_state(struct rxe_qp *qp, enum ib_qp_state state);
void rxe_qp_shut_down(struct rxe_qp *qp);
int rxe_qp_doorbell(struct rxe_qp *qp);
void rxe_sender_finish(struct rxe_qp *qp);
void rxe_receiver_finish(struct rxe_qp *qp);

#endif /* RXE_TRANSPORT_RUN_H */
