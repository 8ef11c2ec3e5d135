// SPDX-License-Identifier: GPL-2.0-only
/* Allocating and freeing memory windows. Binding is a work request; see memory/grant.c. */
#include "memory/region.h"
#include "verbs/verbs.h"

struct rxe_mw {
	struct ib_mw ibmw;
	struct rxe_region *region;
};

static int rxe_alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata)
{
	enum rxe_region_kind kind = ibmw->type == IB_MW_TYPE_1 ? RXE_REGION_WINDOW_1 :
								 RXE_REGION_WINDOW_2;
	struct rxe_id id = RXE_ID(to_rxe_dev(ibmw->device), "mw");
	struct rxe_region *region = rxe_region_create(ibmw->pd, kind, &id);

	if (!IS_ERR(region)) {
		container_of(ibmw, struct rxe_mw, ibmw)->region = region;
		ibmw->rkey = region->key;
		rxe_region_publish(region);
	}
	return rxe_verb_done_key(alloc_mw, &id, ibmw->rkey, PTR_ERR_OR_ZERO(region));
}

static int rxe_dealloc_mw(struct ib_mw *ibmw)
{
	struct rxe_region *region = container_of(ibmw, struct rxe_mw, ibmw)->region;

	/* This cannot fail, because windows are never bound to another window. */
	rxe_region_retire(region);
	rxe_verb_done_key(dealloc_mw, &region->id, region->key, 0);
	rxe_region_put(region);
	return 0;
}

const struct ib_device_ops rxe_mw_ops = {
	.alloc_mw = rxe_alloc_mw,
	.dealloc_mw = rxe_dealloc_mw,
	INIT_RDMA_OBJ_SIZE(ib_mw, rxe_mw, ibmw),
};
