/* SPDX-License-Identifier: GPL-2.0-only */
/* Where faults are injected. Call these only if rxe_faults_on(), unless they say otherwise. */
#ifndef RXE_DEBUG_FAULT_H
#define RXE_DEBUG_FAULT_H

#include <linux/jump_label.h>
#include <rdma/ib_verbs.h>

struct rxe_half;
struct rxe_id;
struct rxe_packet;
struct rxe_qp;

DECLARE_STATIC_KEY_FALSE(rxe_faults_key);

static inline bool rxe_faults_on(void)
{
	return static_branch_unlikely(&rxe_faults_key);
}

/* fault.c */
int rxe_inject_create(const struct rxe_id *id);
enum ib_wc_status rxe_inject_request(struct rxe_qp *qp, struct rxe_half *half, const char *opcode);
bool rxe_inject_rnr(struct rxe_qp *qp);

/* impair.c */
bool rxe_impair_wants(struct rxe_half *half);
void rxe_impair_outgoing(struct rxe_half *half, const struct rxe_packet *pkt);
bool rxe_impair_incoming(struct rxe_half *half, const struct rxe_packet *pkt);
/* For a half with notes. Packets may still be held when the faults are off. */
void rxe_impair_release(struct rxe_half *half, bool all);

#endif /* RXE_DEBUG_FAULT_H */
