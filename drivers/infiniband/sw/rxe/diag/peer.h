/* SPDX-License-Identifier: GPL-2.0-only */
/* The other end of a QP, which may be on this host. */
#ifndef RXE_DIAG_PEER_H
#define RXE_DIAG_PEER_H

#include <linux/inet.h>

#include "transport/qp.h"

/* It lasts for the caller's RCU section. No lock of @qp is held, so its values may change. */
struct rxe_peer {
	struct rxe_dev *dev;		/* NULL if it is on another host */
	const struct rxe_qp *qp;	/* or if there is no such QP */
	u32 qpn;
	char address[INET6_ADDRSTRLEN];
	char name[64];
};

void rxe_peer_find(struct rxe_peer *peer, const struct rxe_qp *qp, const struct rxe_path *path,
		   u32 qpn);
void rxe_peer_of(struct rxe_peer *peer, const struct rxe_qp *qp);
const char *rxe_address_text(char text[INET6_ADDRSTRLEN], const struct in6_addr *address);

#endif /* RXE_DIAG_PEER_H */
