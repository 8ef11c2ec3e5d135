// SPDX-License-Identifier: GPL-2.0-only
/* The module that the RTRS client and server share. */

#include <linux/module.h>
#include <rdma/rxe_suite.h>

#include "rtrs-link.h"

#define CREATE_TRACE_POINTS
#include <trace/events/rtrs.h>

EXPORT_TRACEPOINT_SYMBOL_GPL(rtrs_clt_path_state);
EXPORT_TRACEPOINT_SYMBOL_GPL(rtrs_clt_request);
EXPORT_TRACEPOINT_SYMBOL_GPL(rtrs_clt_failover);
EXPORT_TRACEPOINT_SYMBOL_GPL(rtrs_clt_complete);
EXPORT_TRACEPOINT_SYMBOL_GPL(rtrs_srv_path_state);
EXPORT_TRACEPOINT_SYMBOL_GPL(rtrs_srv_hold);
EXPORT_TRACEPOINT_SYMBOL_GPL(rtrs_srv_request);
EXPORT_TRACEPOINT_SYMBOL_GPL(rtrs_srv_response);

struct workqueue_struct *rtrs_recovery_wq;
EXPORT_SYMBOL_GPL(rtrs_recovery_wq);

static int __init rtrs_core_init(void)
{
	rtrs_recovery_wq = alloc_workqueue("rtrs_recovery", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	return rtrs_recovery_wq ? 0 : -ENOMEM;
}
module_init(rtrs_core_init);

static void __exit rtrs_core_exit(void)
{
	destroy_workqueue(rtrs_recovery_wq);
}
module_exit(rtrs_core_exit);

MODULE_DESCRIPTION("RDMA transport: code shared by client and server");
MODULE_LICENSE("GPL");
MODULE_VERSION(RXE_SUITE_VERSION);
