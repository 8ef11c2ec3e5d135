/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Back-pressure: a limit on the bytes that one flow has in this host's queues.
 *
 * The flow's skbs are charged to a socket that has no other use. They keep that socket alive, and
 * neither the socket nor the skbs refer to the flow or to this module.
 */
#ifndef RXE_LINK_UDP_SNDBUF_H
#define RXE_LINK_UDP_SNDBUF_H

#include <linux/skbuff.h>

struct rxe_sndbuf;

struct rxe_sndbuf *rxe_sndbuf_create(struct work_struct *resume, bool reliable, gfp_t gfp);
void rxe_sndbuf_destroy(struct rxe_sndbuf *sndbuf);
u32 rxe_sndbuf_room(struct rxe_sndbuf *sndbuf);
void rxe_sndbuf_charge(struct rxe_sndbuf *sndbuf, struct sk_buff *skb);
void rxe_sndbuf_shrink(struct rxe_sndbuf *sndbuf);
bool rxe_sndbuf_is_empty(const struct rxe_sndbuf *sndbuf);

#endif /* RXE_LINK_UDP_SNDBUF_H */
