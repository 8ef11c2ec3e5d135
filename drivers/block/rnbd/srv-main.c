// SPDX-License-Identifier: GPL-2.0-only
/* Module init and exit of the RNBD server. */

#include "srv.h"

#include <linux/module.h>

static int __init rnbd_srv_init(void)
{
	int err;

	err = rnbd_srv_identity_init();
	if (err)
		return err;
	rnbd_srv_paths_init();
	err = rnbd_srv_store_init();
	if (err)
		return err;
	err = rnbd_srv_io_init();
	if (err)
		goto exit_store;
	err = rnbd_srv_disks_init();
	if (err)
		goto exit_io;
	err = rnbd_srv_listen_init();
	if (err)
		goto exit_disks;
	err = rnbd_srv_configfs_init();
	if (err)
		goto stop_listening;
	return 0;

stop_listening:
	rnbd_srv_stop_listening();
exit_disks:
	rnbd_srv_disks_exit();
exit_io:
	rnbd_srv_io_exit();
exit_store:
	rnbd_srv_store_exit();
	return err;
}

/*
 * When built in, block drivers are initialized before the RDMA core and RTRS. The
 * server needs both in order to listen, so it starts late.
 */
late_initcall(rnbd_srv_init);

static void __exit rnbd_srv_exit(void)
{
	/* No export is left, because each one holds a reference to the module. */
	rnbd_srv_configfs_exit();
	rnbd_srv_stop_listening();
	rnbd_srv_disks_exit();
	rnbd_srv_io_exit();
	rnbd_srv_store_exit();
}
module_exit(rnbd_srv_exit);

MODULE_DESCRIPTION("RDMA network block device server");
MODULE_LICENSE("GPL");
MODULE_VERSION(RXE_SUITE_VERSION);
