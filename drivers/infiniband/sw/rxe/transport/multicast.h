/* SPDX-License-Identifier: GPL-2.0-only */
/* Which UD QPs are attached to which multicast groups. */
#ifndef RXE_TRANSPORT_MULTICAST_H
#define RXE_TRANSPORT_MULTICAST_H

#include "transport/qp.h"

struct rxe_group {
	struct list_head node;
	struct in6_addr addr;
	struct rxe_qp __rcu *members[RXE_MAX_MCAST_QPS];
	struct rcu_head rcu;
};

struct rxe_group *rxe_group_find(struct rxe_dev *dev, const struct in6_addr *addr);
int rxe_group_attach(struct rxe_qp *qp, const struct in6_addr *addr);
int rxe_group_detach(struct rxe_qp *qp, const struct in6_addr *addr);
void rxe_groups_detach_all(struct rxe_qp *qp);

#endif /* RXE_TRANSPORT_MULTICAST_H */
