/* SPDX-License-Identifier: GPL-2.0-only */
/* The RC operations of struct rxe_service. They connect rc/ to a QP's queues, memory and link. */
#ifndef RXE_TRANSPORT_RELIABLE_H
#define RXE_TRANSPORT_RELIABLE_H

#include "transport/qp.h"

void rxe_rc_start_sending(struct rxe_qp *qp, u32 psn);
void rxe_rc_receive_response(struct rxe_qp *qp, struct rxe_packet *pkt, const struct rxe_rx *rx);
u64 rxe_rc_run_sender(struct rxe_qp *qp);

void rxe_rc_start_receiving(struct rxe_qp *qp, u32 psn);
void rxe_rc_receive_request(struct rxe_qp *qp, struct rxe_packet *pkt, const struct rxe_rx *rx);
void rxe_rc_resume_receiver(struct rxe_qp *qp);
u64 rxe_rc_run_receiver(struct rxe_qp *qp);
void rxe_rc_stop_receiving(struct rxe_qp *qp);

#endif /* RXE_TRANSPORT_RELIABLE_H */
