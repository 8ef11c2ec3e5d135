// SPDX-License-Identifier: GPL-2.0-only
/* rdma_rxe: RDMA verbs over UDP, as RoCEv2, on any Ethernet device. */
#include <linux/module.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rxe_suite.h>

#include "diag/diag.h"
#include "link/udp/socket.h"
#include "memory/pager.h"
#include "netdev.h"
#include "transport/qp.h"

static int __init rxe_init(void)
{
	int err;

	/* WQ_MEM_RECLAIM, because block devices write back dirty pages through this driver. */
	rxe_wq = alloc_workqueue("rxe", WQ_PERCPU | WQ_MEM_RECLAIM, 0);
	if (!rxe_wq)
		return -ENOMEM;
	rxe_icrc_init();

	err = rxe_pagers_init();
	if (err)
		goto destroy_wq;
	err = rxe_sockets_init();
	if (err)
		goto exit_pagers;
	err = rxe_qp_cache_init();
	if (err)
		goto exit_sockets;
	rxe_diag_init();
	err = rxe_netdevs_init();
	if (err)
		goto exit_diag;
	return 0;

exit_diag:
	rxe_diag_exit();
	rxe_qp_cache_exit();
exit_sockets:
	rxe_sockets_exit();
exit_pagers:
	rxe_pagers_exit();
destroy_wq:
	destroy_workqueue(rxe_wq);
	return err;
}

static void __exit rxe_exit(void)
{
	rxe_diag_exit();
	rxe_netdevs_exit();
	rxe_qp_cache_exit();
	rxe_sockets_exit();
	rxe_udp_free_pages();
	rxe_pagers_exit();
	destroy_workqueue(rxe_wq);
}

/* When built in, the driver must be initialised after IPv6. */
late_initcall(rxe_init);
module_exit(rxe_exit);

MODULE_DESCRIPTION("Software RoCEv2 provider");
MODULE_LICENSE("GPL");
MODULE_VERSION(RXE_SUITE_VERSION);
MODULE_ALIAS_RDMA_LINK("rxe");
