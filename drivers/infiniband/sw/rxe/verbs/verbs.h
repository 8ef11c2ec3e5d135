/* SPDX-License-Identifier: GPL-2.0-only */
/* Declarations shared by the verbs. Each file in verbs/ provides the ops for one object type. */
#ifndef RXE_VERBS_VERBS_H
#define RXE_VERBS_VERBS_H

#include <rdma/uverbs_ioctl.h>

#include "log.h"

#include <trace/events/rxe.h>

extern const struct ib_device_ops rxe_ah_ops;
extern const struct ib_device_ops rxe_context_ops;
extern const struct ib_device_ops rxe_cq_ops;
extern const struct ib_device_ops rxe_device_ops;
extern const struct ib_device_ops rxe_modify_qp_ops;
extern const struct ib_device_ops rxe_mr_ops;
extern const struct ib_device_ops rxe_multicast_ops;
extern const struct ib_device_ops rxe_mw_ops;
extern const struct ib_device_ops rxe_pd_ops;
extern const struct ib_device_ops rxe_port_ops;
extern const struct ib_device_ops rxe_post_ops;
extern const struct ib_device_ops rxe_qp_ops;
extern const struct ib_device_ops rxe_srq_ops;
extern const struct ib_device_ops rxe_stats_ops;
extern const struct ib_device_ops rxe_sysfs_ops;
extern const struct uapi_definition rxe_seed_definitions[];

/*
 * Every verb returns through this macro, which evaluates to @result. It emits the verb's tracepoint
 * and dynamic debug line. If @result is negative, it also logs an error with the reason that
 * rxe_refuse() has recorded.
 */
#define rxe_verb_done_key(verb, id, key, result) ({				\
	static DEFINE_RATELIMIT_STATE(__limit, DEFAULT_RATELIMIT_INTERVAL,	\
				      DEFAULT_RATELIMIT_BURST);			\
	int __result = (result);						\
	const struct rxe_id *__object = (id);					\
	u32 __key = (key);							\
										\
	trace_##verb(__object, __key, __result);				\
	rxe_dbg(__object, "call " #verb ": key=%#x result=%d", __key, __result);\
	if (unlikely(__result < 0))						\
		rxe_log_refusal(__object, #verb, __result, &__limit);		\
	__result;								\
})

#define rxe_verb_done(verb, id, result)	rxe_verb_done_key(verb, id, 0, result)

/**
 * struct rxe_context - a process's open device
 * @ibcontext: the RDMA core's context
 * @id: identifies the context
 * @qps_created: number of QPs created in this context so far
 * @seed: strict-mode seed for new QPs, or 0 (see verbs/seed.c)
 * @pager: handles page faults; NULL until the first on-demand MR is registered
 * @memcg_pad: see RXE_MEMCG_PAD
 */
struct rxe_context {
	struct ib_ucontext ibcontext;
	struct rxe_id id;
	atomic_t qps_created;
	u32 seed;
	struct rxe_pager *pager;
	void *memcg_pad;
};

static inline struct rxe_context *to_rxe_context(struct ib_ucontext *ibcontext)
{
	return container_of(ibcontext, struct rxe_context, ibcontext);
}

/* Returns the caller's user context, or NULL for a kernel consumer. */
static inline struct ib_ucontext *rxe_udata_context(struct ib_udata *udata)
{
	return udata ? &rdma_udata_to_drv_context(udata, struct rxe_context, ibcontext)->ibcontext :
		       NULL;
}

int rxe_sysfs_link_bus_dev(struct rxe_dev *dev);

int rxe_check_limit(const struct rxe_id *id, const char *name, u64 value, u64 min, u64 max);
int rxe_check_flags(const struct rxe_id *id, const char *name, u64 flags, u64 supported);
int rxe_check_port(const struct rxe_id *id, u32 port);
int rxe_check_udata(const struct rxe_id *id, const struct ib_udata *udata, size_t response_len);
int rxe_reserve_with_pad(struct rxe_pool *pool, struct rxe_id *id, void **memcg_pad);
int rxe_respond(const struct rxe_id *id, struct ib_udata *udata, const void *response, size_t len);

#endif /* RXE_VERBS_VERBS_H */
