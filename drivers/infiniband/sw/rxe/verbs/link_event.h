/* SPDX-License-Identifier: GPL-2.0-only */
/* Reports a change of the netdev's link state to the users of the RDMA device. */
#ifndef RXE_VERBS_LINK_EVENT_H
#define RXE_VERBS_LINK_EVENT_H

#include <rdma/ib_verbs.h>

/**
 * rxe_dispatch_link_event() - Dispatch IB_EVENT_PORT_ACTIVE or IB_EVENT_PORT_ERR.
 * @ibdev: The RDMA device.
 * @ndev: Its netdev, whose link state selects the event.
 */
static inline void rxe_dispatch_link_event(struct ib_device *ibdev, struct net_device *ndev)
{
	bool up = netif_running(ndev) && netif_carrier_ok(ndev);
	struct ib_event event = {
		.device = ibdev,
		.element.port_num = rdma_start_port(ibdev),
		.event = up ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR,
	};

	ib_dispatch_event(&event);
}

#endif /* RXE_VERBS_LINK_EVENT_H */
