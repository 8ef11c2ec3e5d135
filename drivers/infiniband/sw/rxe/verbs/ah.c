// SPDX-License-Identifier: GPL-2.0-only
/* Address handles. A kernel consumer may create and destroy them in atomic context. */
#include "verbs/objects.h"
#include "verbs/verbs.h"

/* Validates the address @attr and converts it to @path. @id names the object in error messages. */
int rxe_path_from_attr(struct rxe_path *path, const struct rxe_id *id,
		       const struct rdma_ah_attr *attr)
{
	int err = rxe_check_port(id, rdma_ah_get_port_num(attr));

	if (err)
		return err;
	if (!(rdma_ah_get_ah_flags(attr) & IB_AH_GRH) || !attr->grh.sgid_attr)
		return rxe_refuse(id, -EINVAL, "the address has no GRH, which RoCE needs");
	return rxe_path_init(path, id, attr->grh.sgid_attr, &attr->grh, rdma_ah_get_sl(attr));
}

static int set_address(struct rxe_ah *ah, const struct rdma_ah_attr *attr, gfp_t gfp)
{
	size_t memcg_pad = gfp & __GFP_ACCOUNT ? RXE_MEMCG_PAD : 0;
	struct rxe_address_handle *handle = kmalloc(max(sizeof(*handle), memcg_pad), gfp);
	int err;

	if (!handle)
		return rxe_refuse(&ah->id, -ENOMEM, "no memory for the address");

	handle->pd = ah->ibah.pd;
	err = rxe_path_from_attr(&handle->path, &ah->id, attr);
	if (err) {
		kfree(handle);
		return err;
	}

	ah->attr = *attr;
	ah->attr.grh.sgid_attr = NULL;
	rxe_pool_publish(&ah->id.dev->ahs, &ah->id, handle);
	swap(ah->handle, handle);
	kfree_rcu(handle, rcu);
	return 0;
}

static void remove_ah(struct rxe_ah *ah)
{
	rxe_pool_remove(&ah->id.dev->ahs, &ah->id);
	kfree_rcu(ah->handle, rcu);
}

static int create_ah(struct rxe_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	gfp_t gfp = init->flags & RDMA_CREATE_AH_SLEEPABLE ? GFP_KERNEL : GFP_ATOMIC;
	struct rxe_create_ah_resp response = {};
	int err;

	if (udata)
		gfp = RXE_GFP_CHARGED;
	err = rxe_pool_reserve(&ah->id.dev->ahs, &ah->id, gfp);
	if (err)
		return err;

	response.ah_num = ah->id.num;
	err = set_address(ah, init->ah_attr, gfp);
	/* rdma-core before v39 has no room for the response, and does not use AH numbers. */
	if (!err && udata && udata->outlen >= sizeof(response))
		err = rxe_respond(&ah->id, udata, &response, sizeof(response));
	if (err)
		remove_ah(ah);
	return err;
}

static int rxe_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	struct rxe_ah *ah = to_rxe_ah(ibah);

	ah->id = RXE_ID(to_rxe_dev(ibah->device), "ah");
	return rxe_verb_done(create_ah, &ah->id, create_ah(ah, init, udata));
}

static int rxe_modify_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	struct rxe_ah *ah = to_rxe_ah(ibah);

	return rxe_verb_done(modify_ah, &ah->id, set_address(ah, attr, GFP_ATOMIC));
}

static int rxe_query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	struct rxe_ah *ah = to_rxe_ah(ibah);

	*attr = ah->attr;
	return rxe_verb_done(query_ah, &ah->id, 0);
}

static int rxe_destroy_ah(struct ib_ah *ibah, u32 flags)
{
	struct rxe_ah *ah = to_rxe_ah(ibah);

	remove_ah(ah);
	return rxe_verb_done(destroy_ah, &ah->id, 0);
}

const struct ib_device_ops rxe_ah_ops = {
	.create_ah = rxe_create_ah,
	.create_user_ah = rxe_create_ah,
	.modify_ah = rxe_modify_ah,
	.query_ah = rxe_query_ah,
	.destroy_ah = rxe_destroy_ah,
	INIT_RDMA_OBJ_SIZE(ib_ah, rxe_ah, ibah),
};
