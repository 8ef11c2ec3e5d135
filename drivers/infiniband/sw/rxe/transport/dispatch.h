/* SPDX-License-Identifier: GPL-2.0-only */
/* Hands received packets to QPs. */
#ifndef RXE_TRANSPORT_DISPATCH_H
#define RXE_TRANSPORT_DISPATCH_H

#include "link/link.h"

bool rxe_receive(struct rxe_rx *rx, struct rxe_packet *pkt);

#endif /* RXE_TRANSPORT_DISPATCH_H */
