/* SPDX-License-Identifier: GPL-2.0-only */
/* The reports in /proc/driver/rdma_rxe. */
#ifndef RXE_DIAG_REPORTS_H
#define RXE_DIAG_REPORTS_H

void rxe_reports_init(void);
void rxe_reports_exit(void);

#endif /* RXE_DIAG_REPORTS_H */
