/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the peer of a QP, which may be on this host. */
#ifndef RXE_DIAG_PEER_H
#define RXE_DIAG_PEER_H

#include <linux/inet.h>

#include "transport/qp.h"

/**
 * struct rxe_peer - the other end of a QP
 * @dev: the peer's device, or NULL if it is not on this host
 * @qp: the peer's QP, or NULL if it is not on this host or does not exist
 * @qpn: the peer's QPN
 * @address: the peer's IP address, as text
 * @name: describes the peer in messages, such as "qp 17 (pid 42) on rxe1"
 *
 * The pointers are valid within the caller's RCU read section. @qp is not locked, so its fields may
 * change while they are read.
 */
struct rxe_peer {
	struct rxe_dev *dev;
	const struct rxe_qp *qp;
	u32 qpn;
	char address[INET6_ADDRSTRLEN];
	char name[64];
};

void rxe_peer_find(struct rxe_peer *peer, const struct rxe_qp *qp, const struct rxe_path *path,
		   u32 qpn);
void rxe_peer_of(struct rxe_peer *peer, const struct rxe_qp *qp);
const char *rxe_address_text(char text[INET6_ADDRSTRLEN], const struct in6_addr *address);

#endif /* RXE_DIAG_PEER_H */
