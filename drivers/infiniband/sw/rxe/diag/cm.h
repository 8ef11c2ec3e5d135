/* SPDX-License-Identifier: GPL-2.0-only */
/* Records the outcome of recent connection attempts. */
#ifndef RXE_DIAG_CM_H
#define RXE_DIAG_CM_H

#include "transport/qp.h"

void rxe_cm_observe(struct rxe_dev *dev, const struct rxe_sge *sges, u32 num_sge,
		    const struct in6_addr *destination);
struct rxe_qp *rxe_cm_find_qp(struct rxe_dev *dev, const struct rxe_packet *pkt, bool incoming,
			      u32 *rank);
int rxe_cm_show(struct seq_file *file, void *unused);

#endif /* RXE_DIAG_CM_H */
