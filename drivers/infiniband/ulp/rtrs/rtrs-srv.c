// SPDX-License-Identifier: GPL-2.0-only
/* The server module: its parameters, and listening. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/nsproxy.h>
#include <rdma/ib.h>
#include <rdma/rxe_suite.h>

#include "rtrs-srv-priv.h"

#define RTRS_SRV_BACKLOG	64

struct rtrs_srv_config rtrs_srv_config = {
	.always_invalidate = true,
	.chunk_size = SZ_128K,
	.queue_depth = 512,
	.max_sessions = 1024,
	.max_connections = RTRS_MAX_CONS,
	.setup_timeout_ms = 30000,
};

module_param_named(always_invalidate, rtrs_srv_config.always_invalidate, bool, 0444);
MODULE_PARM_DESC(always_invalidate, "Invalidate a chunk's rkey while its request runs (default Y)");
module_param_named(max_chunk_size, rtrs_srv_config.chunk_size, int, 0444);
MODULE_PARM_DESC(max_chunk_size,
		 "Bytes per request, 4096 of them for headers; a power of two (default 131072)");
module_param_named(sess_queue_depth, rtrs_srv_config.queue_depth, int, 0444);
MODULE_PARM_DESC(sess_queue_depth, "Requests in flight per session (1-65535, default 512)");
module_param_named(max_sessions, rtrs_srv_config.max_sessions, uint, 0644);
MODULE_PARM_DESC(max_sessions, "Sessions per listening port (default 1024)");
module_param_named(max_path_connections, rtrs_srv_config.max_connections, uint, 0644);
MODULE_PARM_DESC(max_path_connections, "Connections per path (default 4096)");
module_param_named(max_memory_mb, rtrs_srv_config.max_memory_mb, uint, 0644);
MODULE_PARM_DESC(max_memory_mb, "MiB for all chunks and connections (default 0: 3/4 of RAM)");
module_param_named(setup_timeout_ms, rtrs_srv_config.setup_timeout_ms, uint, 0644);
MODULE_PARM_DESC(setup_timeout_ms,
		 "Time allowed for path set-up after a connect request (default 30000)");

struct class rtrs_srv_class = { .name = "rtrs-server" };

/* Set-up and teardown */
struct workqueue_struct *rtrs_srv_wq;
/* Delivery of requests, on the CPU that received them */
struct workqueue_struct *rtrs_srv_io_wq;

/* A wildcard listener also covers devices that are added later. */
static struct rdma_cm_id *rtrs_srv_listen(struct rtrs_srv_ctx *ctx, int family, u16 port)
{
	struct sockaddr_storage addr = { .ss_family = family };
	struct rdma_cm_id *cm_id;
	int err = 0;

	rtrs_sockaddr_set_port(&addr, port);
	if (family == AF_IB)
		((struct sockaddr_ib *)&addr)->sib_pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL);

	cm_id = rdma_create_id(current->nsproxy->net_ns, rtrs_srv_listener_event, ctx,
			       family == AF_IB ? RDMA_PS_IB : RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(cm_id))
		return cm_id;
	if (family == AF_INET6)
		err = rdma_set_afonly(cm_id, 0);
	if (!err)
		err = rdma_bind_addr(cm_id, (struct sockaddr *)&addr);
	if (!err)
		err = rdma_listen(cm_id, RTRS_SRV_BACKLOG);
	/* rdma_cm returns -EADDRNOTAVAIL if the port of a wildcard address is in use. */
	if (err == -EADDRNOTAVAIL)
		err = -EADDRINUSE;
	if (err) {
		pr_err("cannot listen on port %u: %pe\n", port, ERR_PTR(err));
		rdma_destroy_id(cm_id);
		return ERR_PTR(err);
	}
	return cm_id;
}

/**
 * rtrs_srv_open() - start a server
 * @ops: the user's callbacks; copied
 * @port: where to listen, on every address of every present and future device
 *	in the caller's network namespace, which the server keeps alive
 *
 * There may be several servers, on different ports or in different namespaces.
 * They share the module's parameters, and one set of session names.
 *
 * Context: Sleeps.
 * Return: the server, or an ERR_PTR() such as -EADDRINUSE.
 */
struct rtrs_srv_ctx *rtrs_srv_open(struct rtrs_srv_ops *ops, u16 port)
{
	struct rtrs_srv_ctx *ctx = kzalloc(sizeof(*ctx), GFP_KERNEL);
	int err;

	if (!ctx)
		return ERR_PTR(-ENOMEM);
	ctx->ops = *ops;

	ctx->ip_listener = rtrs_srv_listen(ctx, IS_ENABLED(CONFIG_IPV6) ? AF_INET6 : AF_INET, port);
	err = PTR_ERR_OR_ZERO(ctx->ip_listener);
	if (!err) {
		ctx->ib_listener = rtrs_srv_listen(ctx, AF_IB, port);
		err = PTR_ERR_OR_ZERO(ctx->ib_listener);
	}
	if (err) {
		rtrs_srv_close(ctx);
		return ERR_PTR(err);
	}
	return ctx;
}
EXPORT_SYMBOL(rtrs_srv_open);

/**
 * rtrs_srv_close() - stop a server and free it
 * @ctx: the server
 *
 * Closes every session, which waits for the user to answer its requests.
 *
 * Context: Sleeps; not from a callback.
 */
void rtrs_srv_close(struct rtrs_srv_ctx *ctx)
{
	if (!IS_ERR_OR_NULL(ctx->ib_listener))
		rdma_destroy_id(ctx->ib_listener);
	if (!IS_ERR(ctx->ip_listener))
		rdma_destroy_id(ctx->ip_listener);
	rtrs_srv_sess_close_all(ctx);
	kfree(ctx);
}
EXPORT_SYMBOL(rtrs_srv_close);

static int __init rtrs_srv_check_config(const struct rtrs_srv_config *config)
{
	if (config->chunk_size < 2 * RTRS_SRV_HDR_SIZE || !is_power_of_2(config->chunk_size))
		pr_err("max_chunk_size must be a power of two, at least %d\n",
		       2 * RTRS_SRV_HDR_SIZE);
	else if (config->queue_depth < 1 || config->queue_depth > U16_MAX)
		pr_err("sess_queue_depth must be 1 to %d\n", U16_MAX);
	else if (!rtrs_chunks_addressable(config->queue_depth, config->chunk_size))
		pr_err("with sess_queue_depth %d, max_chunk_size must be at most %lu\n",
		       config->queue_depth, BIT(rtrs_offset_bits(config->queue_depth)));
	else
		return 0;
	return -EINVAL;
}

static int __init rtrs_srv_init(void)
{
	int err = rtrs_srv_check_config(&rtrs_srv_config);

	if (err)
		return err;

	rtrs_srv_wq = alloc_workqueue("rtrs_server", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!rtrs_srv_wq)
		return -ENOMEM;
	rtrs_srv_io_wq = alloc_workqueue("rtrs_server_io",
					 WQ_PERCPU | WQ_MEM_RECLAIM, 0);
	if (!rtrs_srv_io_wq) {
		err = -ENOMEM;
		goto destroy_wq;
	}
	err = class_register(&rtrs_srv_class);
	if (err)
		goto destroy_io_wq;
	return 0;

destroy_io_wq:
	destroy_workqueue(rtrs_srv_io_wq);
destroy_wq:
	destroy_workqueue(rtrs_srv_wq);
	return err;
}
module_init(rtrs_srv_init);

static void __exit rtrs_srv_exit(void)
{
	/* The work that ended the last session may still be releasing it. */
	destroy_workqueue(rtrs_srv_wq);
	destroy_workqueue(rtrs_srv_io_wq);
	class_unregister(&rtrs_srv_class);
	rtrs_srv_spares_exit();
}
module_exit(rtrs_srv_exit);

MODULE_DESCRIPTION("RDMA transport: server");
MODULE_LICENSE("GPL");
MODULE_VERSION(RXE_SUITE_VERSION);
