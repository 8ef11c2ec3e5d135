// SPDX-License-Identifier: GPL-2.0-only
/* Starts and stops the RTRS listeners, and checks new connections against allowed_clients. */

#include "srv.h"

#include <linux/cleanup.h>
#include <linux/moduleparam.h>
#include <linux/nsproxy.h>

static struct rnbd_srv_allow_list rnbd_srv_allow_list;

/* Each network namespace has at most one listener. All listeners serve the same disks. */
struct rnbd_srv_listener {
	struct list_head node;
	struct rtrs_srv_ctx *rtrs;
	/* Never dereferenced. RTRS holds the reference. */
	const struct net *net;
};

/* Protects the list. Module init and exit do not need it: configfs is not registered. */
static DEFINE_MUTEX(rnbd_srv_listeners_lock);
static LIST_HEAD(rnbd_srv_listeners);
/* Read without the lock, whose holder may be waiting for sessions to end. */
static bool rnbd_srv_stopped;

static ushort port_nr = RNBD_DEFAULT_PORT;
module_param(port_nr, ushort, 0444);
MODULE_PARM_DESC(port_nr, "Port to listen on (default: 1234)");

static char *allowed_clients = "";
module_param(allowed_clients, charp, 0444);
MODULE_PARM_DESC(allowed_clients,
		 "Comma-separated ADDRESS[/BITS] that may connect (default: anybody)");

static int rnbd_srv_admit(const struct sockaddr *client)
{
	if (rnbd_srv_allows(&rnbd_srv_allow_list, client))
		return 0;
	pr_warn_ratelimited("connection from %pISc refused: not in allowed_clients\n", client);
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
		.share_names = true,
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
	WRITE_ONCE(rnbd_srv_stopped, false);
	return 0;
}

/**
 * rnbd_srv_stop_listening() - stop all listeners, and end all their sessions
 *
 * This covers every network namespace, because the administrator cannot enter a deleted
 * namespace to stop its listener. Clients see an outage, and keep their claims.
 */
void rnbd_srv_stop_listening(void)
{
	struct rnbd_srv_listener *listener, *next;

	WRITE_ONCE(rnbd_srv_stopped, true);
	list_for_each_entry_safe(listener, next, &rnbd_srv_listeners, node) {
		rtrs_srv_close(listener->rtrs);
		list_del(&listener->node);
		kfree(listener);
	}
}

/**
 * rnbd_srv_is_listening() - check for a listener in the caller's network namespace
 *
 * Return: 1 if there is one, 0 if not, or -EINTR.
 */
int rnbd_srv_is_listening(void)
{
	bool listening;

	if (mutex_lock_killable(&rnbd_srv_listeners_lock))
		return -EINTR;
	listening = rnbd_srv_listens_here();
	mutex_unlock(&rnbd_srv_listeners_lock);
	return listening;
}

/**
 * rnbd_srv_set_listening() - start or stop listening
 * @listening: true to listen in the caller's network namespace; false to stop in all
 *
 * Return: 0, -EBUSY if a stuck disk prevents stopping, or another negative errno.
 */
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

/**
 * rnbd_srv_is_stopped() - check whether the server has been stopped, as during a
 *	restart
 *
 * Return: true if it listens in no network namespace.
 */
bool rnbd_srv_is_stopped(void)
{
	return READ_ONCE(rnbd_srv_stopped);
}

/**
 * rnbd_srv_listen_init() - parse allowed_clients, and start the first listener
 *
 * Return: 0 or a negative errno.
 */
int rnbd_srv_listen_init(void)
{
	int err;

	err = rnbd_srv_parse_allow_list(allowed_clients, &rnbd_srv_allow_list);
	if (err)
		return err;
	return rnbd_srv_start_listening();
}
