/* SPDX-License-Identifier: GPL-2.0-only */
/* The device's only port. */
#ifndef RXE_VERBS_PORT_H
#define RXE_VERBS_PORT_H

#include "device.h"

void rxe_port_update(struct rxe_dev *dev, struct net_device *ndev);
void rxe_port_notify_fault(struct rxe_dev *dev);

#endif /* RXE_VERBS_PORT_H */
