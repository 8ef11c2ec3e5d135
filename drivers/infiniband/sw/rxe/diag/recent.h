/* SPDX-License-Identifier: GPL-2.0-only */
/* Reports a QP's most recent work requests, completions and states. */
#ifndef RXE_DIAG_RECENT_H
#define RXE_DIAG_RECENT_H

#include "transport/qp.h"

void rxe_recent_show(struct seq_file *file, struct rxe_qp *qp);

#endif /* RXE_DIAG_RECENT_H */
