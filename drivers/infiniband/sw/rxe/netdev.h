/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Device creation and removal. "rdma link add" creates a device. It is removed by "rdma link del",
 * or when its netdev is unregistered.
 */
#ifndef RXE_NETDEV_H
#define RXE_NETDEV_H

struct net_device;

int rxe_netdevs_init(void);
void rxe_netdevs_exit(void);
int rxe_newlink(const char *name, struct net_device *ndev);

#endif /* RXE_NETDEV_H */
