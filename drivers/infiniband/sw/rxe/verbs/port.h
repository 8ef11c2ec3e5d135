/* SPDX-License-Identifier: GPL-2.0-only */
/* The device's one port. */
#ifndef RXE_VERBS_PORT_H
#define RXE_VERBS_PORT_H

#include "device.h"

void rxe_port_follow(struct rxe_dev *dev, struct net_device *ndev);
void rxe_port_announce(struct rxe_dev *dev);

#endif /* RXE_VERBS_PORT_H */
