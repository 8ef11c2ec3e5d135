// SPDX-License-Identifier: GPL-2.0-only
/* Multicast verbs. The core has checked the QP type and the GID. RoCE does not use the LID. */
#include "transport/multicast.h"
#include "verbs/objects.h"
#include "verbs/verbs.h"

static int rxe_attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct rxe_qp *qp = to_rxe_qp(ibqp);

	return rxe_verb_done(attach_mcast, &qp->id, rxe_group_attach(qp, (struct in6_addr *)gid));
}

static int rxe_detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct rxe_qp *qp = to_rxe_qp(ibqp);

	return rxe_verb_done(detach_mcast, &qp->id, rxe_group_detach(qp, (struct in6_addr *)gid));
}

const struct ib_device_ops rxe_multicast_ops = {
	.attach_mcast = rxe_attach_mcast,
	.detach_mcast = rxe_detach_mcast,
};
