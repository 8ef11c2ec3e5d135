// SPDX-License-Identifier: GPL-2.0-only
/* Module init, exit and parameters of the RNBD client. */

#include "clt.h"

#include <linux/module.h>

#define CREATE_TRACE_POINTS
#include <trace/events/rnbd_clt.h>

#define RNBD_MAX_ADMIN_TIMEOUT	86400

struct workqueue_struct *rnbd_clt_recovery_wq;
struct workqueue_struct *rnbd_clt_disk_wq;
unsigned int rnbd_clt_admin_timeout = 60;

static int rnbd_clt_set_admin_timeout(const char *text,
				      const struct kernel_param *param)
{
	return param_set_uint_minmax(text, param, 1, RNBD_MAX_ADMIN_TIMEOUT);
}

static const struct kernel_param_ops rnbd_clt_admin_timeout_ops = {
	.set = rnbd_clt_set_admin_timeout,
	.get = param_get_uint,
};

module_param_cb(admin_timeout, &rnbd_clt_admin_timeout_ops,
		&rnbd_clt_admin_timeout, 0644);
MODULE_PARM_DESC(admin_timeout,
		 "Seconds to wait for the server to open a device before resetting the path (default: 60)");

static int __init rnbd_clt_init(void)
{
	int err = -ENOMEM;

	rnbd_clt_recovery_wq = alloc_workqueue("rnbd_recovery",
					       WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!rnbd_clt_recovery_wq)
		return -ENOMEM;
	rnbd_clt_disk_wq = alloc_workqueue("rnbd_disk", WQ_UNBOUND, 0);
	if (!rnbd_clt_disk_wq)
		goto destroy_recovery_wq;
	err = rnbd_clt_sysfs_init();
	if (err)
		goto destroy_disk_wq;
	err = rnbd_clt_discover_init();
	if (err)
		goto exit_sysfs;
	return 0;

exit_sysfs:
	rnbd_clt_sysfs_stop_mapping();
	rnbd_clt_unmap_all();
	rnbd_clt_sysfs_exit();
destroy_disk_wq:
	destroy_workqueue(rnbd_clt_disk_wq);
destroy_recovery_wq:
	destroy_workqueue(rnbd_clt_recovery_wq);
	return err;
}
module_init(rnbd_clt_init);

static void __exit rnbd_clt_exit(void)
{
	rnbd_clt_discover_exit();
	rnbd_clt_sysfs_stop_mapping();
	rnbd_clt_unmap_all();
	rnbd_clt_sysfs_exit();
	destroy_workqueue(rnbd_clt_disk_wq);
	destroy_workqueue(rnbd_clt_recovery_wq);
}
module_exit(rnbd_clt_exit);

MODULE_DESCRIPTION("RDMA network block device client");
MODULE_LICENSE("GPL");
MODULE_VERSION(RXE_SUITE_VERSION);
