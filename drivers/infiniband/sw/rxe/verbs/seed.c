// SPDX-License-Identifier: GPL-2.0-only
/*
 * A driver-specific uverbs method that sets the strict-mode seed of a user context. "rxe check"
 * calls it. It needs no privilege, because it affects only the QPs that the caller's own context
 * creates afterwards.
 */
#include <rdma/ib_user_ioctl_cmds.h>

#include "verbs/verbs.h"

#define UVERBS_MODULE_NAME rxe
#include <rdma/uverbs_named_ioctl.h>

/* Use the last driver method ID, so that it will not clash if mainline rxe adds methods. */
enum { RXE_METHOD_SET_SEED = (1U << UVERBS_ID_NS_SHIFT) + 7 };
enum { RXE_ATTR_SEED = 1U << UVERBS_ID_NS_SHIFT };

static int UVERBS_HANDLER(RXE_METHOD_SET_SEED)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *context = ib_uverbs_get_ucontext(attrs);
	u64 seed;
	int err;

	if (IS_ERR(context))
		return PTR_ERR(context);
	err = uverbs_copy_from(&seed, attrs, RXE_ATTR_SEED);
	if (err)
		return err;
	if (seed > U32_MAX)
		return -EINVAL;
	WRITE_ONCE(to_rxe_context(context)->seed, seed);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(RXE_METHOD_SET_SEED,
			    UVERBS_ATTR_PTR_IN(RXE_ATTR_SEED, UVERBS_ATTR_TYPE(u64), UA_MANDATORY));

ADD_UVERBS_METHODS(device_methods, UVERBS_OBJECT_DEVICE, &UVERBS_METHOD(RXE_METHOD_SET_SEED));

const struct uapi_definition rxe_seed_definitions[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &device_methods),
	{}
};
