/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Failure reports. The history keeps the most recent ones, even after their QP or device is gone.
 */
#ifndef RXE_DIAG_HISTORY_H
#define RXE_DIAG_HISTORY_H

#include "transport/qp.h"

struct seq_file;

void rxe_report_show(struct seq_file *file, const struct rxe_qp *qp, const char *error,
		     const struct rxe_reason *reason);
void rxe_history_add(const struct rxe_qp *qp, const char *error, const char *name,
		     const struct rxe_reason *reason);
void rxe_history_add_refusal(const struct rxe_id *id, const char *verb, const char *text);
bool rxe_history_find(const struct rxe_dev *dev, u32 qpn, u32 peer_qpn, struct rxe_reason *reason,
		      kuid_t *uid);
int rxe_history_show(struct seq_file *file, void *unused);

#endif /* RXE_DIAG_HISTORY_H */
