/* SPDX-License-Identifier: GPL-2.0-only */
/* Fault injection. The rxe_inject_*() functions are documented in struct rxe_hooks. */
#ifndef RXE_DIAG_FAULT_H
#define RXE_DIAG_FAULT_H

#include "diag/rule.h"

int rxe_inject_create(const struct rxe_id *id);
enum ib_wc_status rxe_inject_request(struct rxe_qp *qp, struct rxe_half *half, const char *opcode);
bool rxe_inject_rnr(struct rxe_qp *qp);
bool rxe_inject_covers_packets(struct rxe_tx *tx);
struct rxe_impairment rxe_inject_packet(struct rxe_tx *tx, const struct rxe_packet *pkt,
					bool incoming, u32 series, u32 index);

int rxe_fault_add(struct rxe_rule *rule);
void rxe_fault_remove(struct rxe_rule *rule);

#endif /* RXE_DIAG_FAULT_H */
