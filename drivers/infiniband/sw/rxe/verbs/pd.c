// SPDX-License-Identifier: GPL-2.0-only
/* Protection domains. */
#include "verbs/objects.h"
#include "verbs/verbs.h"

static int rxe_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct rxe_pd *pd = to_rxe_pd(ibpd);

	pd->id = RXE_ID(to_rxe_dev(ibpd->device), "pd");
	mutex_init(&pd->qps_lock);
	INIT_LIST_HEAD(&pd->qps);
	return rxe_verb_done(alloc_pd, &pd->id,
			     rxe_pool_reserve(&pd->id.dev->pds, &pd->id, GFP_KERNEL));
}

static int rxe_dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct rxe_pd *pd = to_rxe_pd(ibpd);

	rxe_pool_remove(&pd->id.dev->pds, &pd->id);
	mutex_destroy(&pd->qps_lock);
	return rxe_verb_done(dealloc_pd, &pd->id, 0);
}

/* Fails the QPs that were in the middle of using @key, which no longer exists. */
void rxe_pd_revoke_key(struct rxe_pd *pd, u32 key)
{
	struct rxe_qp_handle *handle;

	guard(mutex)(&pd->qps_lock);
	list_for_each_entry(handle, &pd->qps, pd_node) {
		if (handle->qp->type == IB_QPT_GSI)
			continue;
		rxe_sender_revoke(&handle->qp->sender, key);
		rxe_responder_revoke(&handle->qp->responder, key);
		cond_resched();
	}
}

const struct ib_device_ops rxe_pd_ops = {
	.alloc_pd = rxe_alloc_pd,
	.dealloc_pd = rxe_dealloc_pd,
	INIT_RDMA_OBJ_SIZE(ib_pd, rxe_pd, ibpd),
};
