// SPDX-License-Identifier: GPL-2.0-only

#include "srv.h"

#include <linux/cleanup.h>
#include <linux/module.h>
#include <linux/nsproxy.h>

#define CREATE_TRACE_POINTS
#include <trace/events/rnbd_srv.h>

struct rnbd_srv_open_policy rnbd_srv_policy;
struct workqueue_struct *rnbd_srv_wq;

static struct rnbd_srv_allow_list rnbd_srv_allow_list;

/* At most one in each network namespace. All serve the same disks. */
struct rnbd_srv_listener {
	struct list_head node;
	struct rtrs_srv_ctx *rtrs;
	/* Only ever compared. RTRS holds it. */
	const struct net *net;
};

/* Protects the list while configfs is registered. */
static DEFINE_MUTEX(rnbd_srv_listeners_lock);
static LIST_HEAD(rnbd_srv_listeners);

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

static bool rnbd_srv_listens_here(void)
{
	const struct rnbd_srv_listener *listener;

	lockdep_assert_held(&rnbd_srv_listeners_lock);
	list_for_each_entry(listener, &rnbd_srv_listeners, node)
		if (listener->net == current->nsproxy->net_ns)
			return true;
	return false;
}

static int rnbd_srv_start_listening(void)
{
	struct rnbd_srv_listener *listener __free(kfree) = kzalloc(sizeof(*listener), GFP_KERNEL);
	struct rtrs_srv_ops ops = {
		.rdma_ev = rnbd_srv_request,
		.link_ev = rnbd_srv_link_event,
		.admit = rnbd_srv_admit,
		.extent = rnbd_srv_extent,
		.orphaned = rnbd_srv_close_handles,
		.join = rnbd_srv_join,
	};

	if (!listener)
		return -ENOMEM;
	listener->net = current->nsproxy->net_ns;
	listener->rtrs = rtrs_srv_open(&ops, port_nr);
	if (IS_ERR(listener->rtrs)) {
		pr_err("cannot listen on port %u: %pe\n", port_nr, listener->rtrs);
		return PTR_ERR(listener->rtrs);
	}
	list_add(&no_free_ptr(listener)->node, &rnbd_srv_listeners);
	return 0;
}

/*
 * In every namespace, since a deleted one cannot be entered. Ends every session, and
 * with it every handle. To clients that is an outage.
 */
static void rnbd_srv_stop_listening(void)
{
	struct rnbd_srv_listener *listener, *next;

	list_for_each_entry_safe(listener, next, &rnbd_srv_listeners, node) {
		rtrs_srv_close(listener->rtrs);
		list_del(&listener->node);
		kfree(listener);
	}
}

/* Returns whether it does in the caller's namespace, or -EINTR. */
int rnbd_srv_is_listening(void)
{
	bool listening;

	if (mutex_lock_killable(&rnbd_srv_listeners_lock))
		return -EINTR;
	listening = rnbd_srv_listens_here();
	mutex_unlock(&rnbd_srv_listeners_lock);
	return listening;
}

int rnbd_srv_set_listening(bool listening)
{
	int err = 0;

	if (mutex_lock_killable(&rnbd_srv_listeners_lock))
		return -EINTR;
	if (listening && !rnbd_srv_listens_here()) {
		err = rnbd_srv_start_listening();
	} else if (!listening && atomic_read(&rnbd_srv_nr_stuck)) {
		pr_err("listen: cannot stop while a disk is stuck\n");
		err = -EBUSY;
	} else if (!listening) {
		rnbd_srv_stop_listening();
	}
	mutex_unlock(&rnbd_srv_listeners_lock);
	return err;
}

static int __init rnbd_srv_init(void)
{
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

	err = rnbd_srv_start_listening();
	if (err)
		goto exit_sysfs;
	err = rnbd_srv_configfs_init();
	if (err)
		goto stop_listening;
	return 0;

stop_listening:
	rnbd_srv_stop_listening();
exit_sysfs:
	rnbd_srv_sysfs_exit();
exit_io:
	rnbd_srv_io_exit();
destroy_wq:
	destroy_workqueue(rnbd_srv_wq);
	rnbd_srv_claims_exit();
	return err;
}

/* Built in, block drivers come before the RDMA core and RTRS, which this listens through. */
late_initcall(rnbd_srv_init);

static void __exit rnbd_srv_exit(void)
{
	/* The table is empty, since each export holds the module. */
	rnbd_srv_configfs_exit();
	rnbd_srv_stop_listening();
	rnbd_srv_sysfs_exit();
	rnbd_srv_io_exit();
	destroy_workqueue(rnbd_srv_wq);
	rnbd_srv_claims_exit();
}
module_exit(rnbd_srv_exit);

MODULE_DESCRIPTION("RDMA network block device server");
MODULE_LICENSE("GPL");
MODULE_VERSION(RXE_SUITE_VERSION);
