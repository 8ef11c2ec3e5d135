/* SPDX-License-Identifier: GPL-2.0-only */
/* Tracks which UD QPs are attached to which multicast groups. */
#ifndef RXE_TRANSPORT_MULTICAST_H
#define RXE_TRANSPORT_MULTICAST_H

#include "transport/qp.h"

/**
 * struct rxe_member - the attachment of one QP to one multicast group
 * @node: entry in the hash table of all attachments
 * @addr: the group's GID
 * @qp: the QP; the core does not destroy a QP while it is attached
 * @rcu: defers freeing until lookups have finished
 */
struct rxe_member {
	struct hlist_node node;
	struct in6_addr addr;
	struct rxe_qp *qp;
	struct rcu_head rcu;
};

struct rxe_member *rxe_group_next(const struct rxe_dev *dev, const struct in6_addr *addr,
				  struct rxe_member *previous);
int rxe_group_attach(struct rxe_qp *qp, const struct in6_addr *addr);
int rxe_group_detach(struct rxe_qp *qp, const struct in6_addr *addr);

#endif /* RXE_TRANSPORT_MULTICAST_H */
