/* SPDX-License-Identifier: GPL-2.0-only */
/* Executes RC and UC request packets. */
#ifndef RXE_TRANSPORT_EXECUTE_H
#define RXE_TRANSPORT_EXECUTE_H

#include "transport/qp.h"

enum rxe_verdict rxe_execute(struct rxe_qp *qp, struct rxe_packet *pkt, u64 *original);

#endif /* RXE_TRANSPORT_EXECUTE_H */
