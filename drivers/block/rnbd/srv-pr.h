/* SPDX-License-Identifier: GPL-2.0-only */
/* The state machine of persistent reservations. The caller provides the locking. */
#ifndef RNBD_SRV_PR_H
#define RNBD_SRV_PR_H

#include "reservation.h"
#include "srv-store.h"

/* Used instead of an index into rnbd_reservation.registrants for a client that has no key. */
#define RNBD_UNREGISTERED	(-1)

int rnbd_pr_execute(struct rnbd_reservation *state, int sender,
		    const struct rnbd_registrant *candidate, const struct rnbd_wire_pr *cmd);
unsigned int rnbd_pr_denied(const struct rnbd_reservation *state, int client);
void rnbd_pr_report(const struct rnbd_reservation *state, struct rnbd_wire_pr_rsp *rsp);

#endif /* RNBD_SRV_PR_H */
