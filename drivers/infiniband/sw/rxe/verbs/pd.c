// SPDX-License-Identifier: GPL-2.0-only
/* Protection domains. */
#include "verbs/objects.h"
#include "verbs/verbs.h"

static int rxe_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct rxe_pd *pd = to_rxe_pd(ibpd);

	pd->id = RXE_ID(to_rxe_dev(ibpd->device), "pd");
	return rxe_verb_done(alloc_pd, &pd->id,
			     rxe_reserve_with_pad(&pd->id.dev->pds, &pd->id, &pd->memcg_pad));
}

static int rxe_dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct rxe_pd *pd = to_rxe_pd(ibpd);

	rxe_pool_remove(&pd->id.dev->pds, &pd->id);
	kfree(pd->memcg_pad);
	return rxe_verb_done(dealloc_pd, &pd->id, 0);
}

const struct ib_device_ops rxe_pd_ops = {
	.alloc_pd = rxe_alloc_pd,
	.dealloc_pd = rxe_dealloc_pd,
	INIT_RDMA_OBJ_SIZE(ib_pd, rxe_pd, ibpd),
};
