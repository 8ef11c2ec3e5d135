// SPDX-License-Identifier: GPL-2.0-only

#include "srv.h"

#include <linux/module.h>

#define CREATE_TRACE_POINTS
#include <trace/events/rnbd_srv.h>

struct rnbd_srv_open_policy rnbd_srv_policy;
struct workqueue_struct *rnbd_srv_wq;

static struct rnbd_srv_allow_list rnbd_srv_allow_list;
static struct rtrs_srv_ctx *rnbd_srv_listener;

static ushort port_nr = RNBD_DEFAULT_PORT;
module_param(port_nr, ushort, 0444);
MODULE_PARM_DESC(port_nr, "Port to listen on (default: 1234)");

static char dev_search_path[PATH_MAX] = "/";
module_param_string(dev_search_path, dev_search_path, sizeof(dev_search_path), 0444);
MODULE_PARM_DESC(dev_search_path,
		 "Directory that clients' paths start in; %SESSNAME% stands for the session's name (default: /)");

module_param_named(confine_symlinks, rnbd_srv_policy.confine, bool, 0444);
MODULE_PARM_DESC(confine_symlinks,
		 "Refuse symbolic links that lead out of dev_search_path (default: N)");

module_param_named(exclusive_open, rnbd_srv_policy.exclusive, bool, 0444);
MODULE_PARM_DESC(exclusive_open,
		 "Refuse devices that are mounted or claimed on this host (default: N)");

static char *allowed_clients = "";
module_param(allowed_clients, charp, 0444);
MODULE_PARM_DESC(allowed_clients,
		 "Comma-separated ADDRESS[/BITS] that may connect (default: anybody)");

static int rnbd_srv_admit(const struct sockaddr *client)
{
	if (rnbd_srv_allows(&rnbd_srv_allow_list, client))
		return 0;
	pr_debug_ratelimited("%pISc is not in allowed_clients\n", client);
	return -EACCES;
}

static int __init rnbd_srv_init(void)
{
	struct rtrs_srv_ops ops = {
		.rdma_ev = rnbd_srv_request,
		.link_ev = rnbd_srv_link_event,
		.admit = rnbd_srv_admit,
		.extent = rnbd_srv_extent,
		.orphaned = rnbd_srv_close_handles,
	};
	int err;

	dev_search_path[strcspn(dev_search_path, "\r\n")] = '\0';
	rnbd_srv_policy.search_path = dev_search_path;
	err = rnbd_srv_parse_allow_list(allowed_clients, &rnbd_srv_allow_list);
	if (err)
		return err;

	rnbd_srv_wq = alloc_workqueue("rnbd_server", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!rnbd_srv_wq)
		return -ENOMEM;
	err = rnbd_srv_io_init();
	if (err)
		goto destroy_wq;
	err = rnbd_srv_sysfs_init();
	if (err)
		goto exit_io;

	rnbd_srv_listener = rtrs_srv_open(&ops, port_nr);
	if (IS_ERR(rnbd_srv_listener)) {
		pr_err("cannot listen on port %u: %pe\n", port_nr,
		       rnbd_srv_listener);
		err = PTR_ERR(rnbd_srv_listener);
		goto exit_sysfs;
	}
	return 0;

exit_sysfs:
	rnbd_srv_sysfs_exit();
exit_io:
	rnbd_srv_io_exit();
destroy_wq:
	destroy_workqueue(rnbd_srv_wq);
	return err;
}

/* Built in, block drivers come before the RDMA core and RTRS, which this listens through. */
late_initcall(rnbd_srv_init);

static void __exit rnbd_srv_exit(void)
{
	/* Ends every session, and with it every handle. */
	rtrs_srv_close(rnbd_srv_listener);
	rnbd_srv_sysfs_exit();
	rnbd_srv_io_exit();
	destroy_workqueue(rnbd_srv_wq);
	rnbd_srv_claims_exit();
}
module_exit(rnbd_srv_exit);

MODULE_DESCRIPTION("RDMA network block device server");
MODULE_LICENSE("GPL");
MODULE_VERSION(RXE_SUITE_VERSION);
