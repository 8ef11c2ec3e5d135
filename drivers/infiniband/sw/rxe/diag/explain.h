/* SPDX-License-Identifier: GPL-2.0-only */
/* Works out why a QP's requests make no progress. */
#ifndef RXE_DIAG_EXPLAIN_H
#define RXE_DIAG_EXPLAIN_H

#include "transport/qp.h"

enum rxe_cause rxe_explain_stall(struct rxe_qp *qp, struct rxe_reason *reason);
void rxe_explain_failure(struct rxe_qp *qp, int error, u32 opcode);

#endif /* RXE_DIAG_EXPLAIN_H */
