/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A host that runs the driver's own transport, with one RC QP. driver.c is what lies above the
 * transport: verbs, and a program that calls them. link.c is what lies below it.
 */
#ifndef SIM_DRIVER_H
#define SIM_DRIVER_H

#include "flow.h"
#include "transport/qp.h"

/* The QPs of one device need different numbers. */
#define REQUESTER_QPN	2
#define RESPONDER_QPN	3

#define MIN_TIMEOUT	(16 * MS)

struct driver {
	struct host host;
	struct flow *flow;
	struct rxe_dev *dev;	/* its own, or the requester's */
	struct rxe_qp *qp;
	struct ib_qp ibqp;
	struct ib_pd pd;
	struct rxe_cq cq;
	u32 first_psn;
	u64 fault_until;	/* of a page */
	u64 full_until;		/* of the host's queue */

	/* What the requester may have spent its retries for, since its last progress. */
	u32 una;
	u32 naks;
	u64 progress_at;
	u32 repair_psn;
	u64 first_repair_at;	/* of that PSN, or 0 if a probe came first */

	/* The responder's last sequence NAK. */
	bool nak_sent;
	u32 nak_psn;
	u32 highest_since_nak;	/* the PSN that has arrived */
};

static inline struct driver *driver_of(struct host *host)
{
	return container_of(host, struct driver, host);
}

static inline struct driver *driver_of_qp(const struct rxe_id *id)
{
	return container_of(container_of(id, struct rxe_qp, id)->ibqp, struct driver, ibqp);
}

void link_receive(struct host *host);

/* The chances that an atomic allocation fails, and that one for a held packet does. */
extern u32 allocation_failures, holding_failures;

#endif
