// SPDX-License-Identifier: GPL-2.0-only
/*
 * Process start and exit, device contexts, PDs and AHs.
 *
 * The data path verbs are inline functions in verbs.h that call through function pointers in the
 * context, so they cannot be wrapped by name. Those pointers are replaced when the context is
 * opened.
 */
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "requests.h"

/* rdma_rxe's driver-specific method of UVERBS_OBJECT_DEVICE, and its attribute. */
#define RXE_METHOD_SET_SEED	0x1007
#define RXE_ATTR_SEED		0x1000

static uint32_t seed;

static __attribute__((constructor)) void at_start(void)
{
	seed = strtoul(getenv("RXE_CHECK_SEED") ?: "0", NULL, 10);
	report_init();
}

static __attribute__((destructor)) void at_exit(void)
{
	/* A signal handler may have called exit() while this thread had the lock. */
	if (in_library)
		return;
	enter((struct call){});
	objects_at_exit();
	leave();
}

static void before_fork(void)
{
	enter((struct call){});
}

static void in_child(void)
{
	objects_after_fork();
	regions_after_fork();
	buffers_after_fork();
	leave();
}

static void at_first_device(void)
{
	pthread_atfork(before_fork, leave, in_child);
	memory_start_watching();
}

/* Sets the strict-mode seed. Returns false on other drivers and on mainline rdma_rxe. */
static bool ask_for_worst_case(struct ibv_context *handle)
{
	union {
		struct ib_uverbs_ioctl_hdr header;
		char room[sizeof(struct ib_uverbs_ioctl_hdr) + sizeof(struct ib_uverbs_attr)];
	} command = { .header = {
		.length = sizeof(command),
		.object_id = UVERBS_OBJECT_DEVICE,
		.method_id = RXE_METHOD_SET_SEED,
		.num_attrs = 1,
		.driver_id = RDMA_DRIVER_RXE,
	} };

	command.header.attrs[0] = (struct ib_uverbs_attr){
		.attr_id = RXE_ATTR_SEED, .len = sizeof(uint64_t), .data = seed
	};
	return seed && !ioctl(handle->cmd_fd, RDMA_VERBS_IOCTL, &command);
}

static uint64_t device_number(const char *name)
{
	uint64_t hash = 0;

	while (*name)
		hash = scramble(hash + *name++);
	return hash >> 33 << 32;
}

static void intercept(struct context *context, struct ibv_context *handle)
{
	struct verbs_context *extended = verbs_get_ctx_op(handle, alloc_null_mr);

	context->ops = handle->ops;
	handle->ops.post_send = check_post_send;
	handle->ops.post_recv = check_post_recv;
	handle->ops.post_srq_recv = check_post_srq_recv;
	handle->ops.poll_cq = check_poll_cq;
	handle->ops.req_notify_cq = check_req_notify_cq;
	/* libibverbs 24 and later always sets these pointers, at least to a stub that fails. */
	if (!extended)
		return;
	context->extended = *extended;
	handle->ops.alloc_mw = check_alloc_mw;
	handle->ops.bind_mw = check_bind_mw;
	extended->create_cq_ex = check_create_cq_ex;
	extended->create_qp_ex = check_create_qp_ex;
	extended->create_srq_ex = check_create_srq_ex;
	extended->alloc_null_mr = check_alloc_null_mr;
	extended->reg_dm_mr = check_reg_dm_mr;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct ibv_context *handle = REAL(ibv_open_device)(device);
	typeof(ibv_query_qp) *query_qp = REAL(ibv_query_qp);
	struct context *context;

	if (!handle)
		return NULL;
	pthread_once(&once, at_first_device);
	enter(THIS_CALL(__func__));
	context = object_create(handle, CONTEXT, handle);
	list_init(&context->objects);
	list_init(&context->orphans);
	context->device = device_number(device->name);
	context->iwarp = device->transport_type == IBV_TRANSPORT_IWARP;
	context->query_qp = query_qp;
	intercept(context, handle);
	report_opened(ask_for_worst_case(handle));
	leave();
	return handle;
}

void context_destroyed(struct object *object)
{
	requests_free(&((struct context *)object)->orphans);
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
	return object_destroy(context, CONTEXT, REAL(ibv_close_device), THIS_CALL(__func__));
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct call call = THIS_CALL(__func__);
	struct ibv_pd *handle;

	if (object_refuses(context, CONTEXT, call))
		return NULL;
	handle = REAL(ibv_alloc_pd)(context);
	enter(call);
	object_create(handle, PD, context);
	leave();
	return handle;
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return object_destroy(pd, PD, REAL(ibv_dealloc_pd), THIS_CALL(__func__));
}

static struct ibv_ah *ah_created(struct ibv_ah *handle, struct ibv_pd *pd, struct call call)
{
	struct ah *ah;

	enter(call);
	ah = object_create(handle, AH, pd->context);
	if (ah)
		list_init(&ah->requests);
	leave();
	return handle;
}

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct call call = THIS_CALL(__func__);

	if (object_refuses(pd, PD, call))
		return NULL;
	return ah_created(REAL(ibv_create_ah)(pd, attr), pd, call);
}

EXPORT struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc,
					    struct ibv_grh *grh, uint8_t port_num)
{
	struct call call = THIS_CALL(__func__);

	if (object_refuses(pd, PD, call))
		return NULL;
	return ah_created(REAL(ibv_create_ah_from_wc)(pd, wc, grh, port_num), pd, call);
}

void ah_destroying(struct object *object)
{
	struct ah *ah = (struct ah *)object;

	while (!list_is_empty(&ah->requests)) {
		struct request *request = OWNER(ah->requests.next, struct request, in_ah);

		if (request_is_needed(request))
			report_error("destroyed_in_use", "posted", &request->posted,
				     "the ibv_ah of %s was destroyed before its completion was polled",
				     request_name(request));
		list_remove(&request->in_ah);
	}
}

EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
	return object_destroy(ah, AH, REAL(ibv_destroy_ah), THIS_CALL(__func__));
}
