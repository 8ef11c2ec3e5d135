/* SPDX-License-Identifier: GPL-2.0-only */
/* Devices come with "rdma link add", and go with "rdma link del" or with their netdev. */
#ifndef RXE_LINK_H
#define RXE_LINK_H

struct net_device;

int rxe_links_init(void);
void rxe_links_exit(void);
int rxe_link_add(const char *name, struct net_device *ndev);

#endif /* RXE_LINK_H */
