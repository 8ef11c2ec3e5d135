/* SPDX-License-Identifier: GPL-2.0-only */
/* The RoCE port, open in each namespace that has a device or one of its addresses. */
#ifndef RXE_NET_SOCKET_H
#define RXE_NET_SOCKET_H

struct net;
struct sock;

int rxe_sockets_init(void);
void rxe_sockets_exit(void);
int rxe_sockets_get(struct net *net);
void rxe_sockets_put(struct net *net);
struct sock *rxe_socket_for_accounting(void);

#endif /* RXE_NET_SOCKET_H */
