// SPDX-License-Identifier: GPL-2.0-only
/* Memory regions. */
#include "memory/mapping.h"
#include "verbs/objects.h"
#include "verbs/verbs.h"

#define MR_ACCESS	(RXE_ACCESS_REMOTE | IB_ACCESS_LOCAL_WRITE | IB_ACCESS_MW_BIND |	\
			 IB_ZERO_BASED | IB_ACCESS_HUGETLB | IB_ACCESS_OPTIONAL)

static struct rxe_mr *create_mr(struct ib_pd *pd, enum rxe_region_kind kind, struct rxe_id *id)
{
	struct rxe_mr *mr = kzalloc(sizeof(*mr), RXE_GFP_CHARGED);
	struct rxe_region *region;

	if (!mr)
		return ERR_PTR(rxe_refuse(id, -ENOMEM, "no memory for the MR"));

	region = rxe_region_create(pd, kind, id);
	if (IS_ERR(region)) {
		kfree(mr);
		return ERR_CAST(region);
	}
	mr->region = region;
	mr->ibmr.lkey = region->key;
	mr->ibmr.rkey = region->key;
	return mr;
}

static void free_mr(struct rxe_mr *mr)
{
	rxe_region_put(mr->region);
	kfree(mr);
}

/* Publishes @mr if @err is 0. Otherwise destroys it and returns the error. */
static struct rxe_mr *finish_mr(struct rxe_mr *mr, int err)
{
	if (!err) {
		rxe_region_publish(mr->region);
		return mr;
	}
	rxe_region_retire(mr->region);
	free_mr(mr);
	return ERR_PTR(err);
}

/* Like rxe_verb_done() for a verb whose @result is a struct rxe_mr or an ERR_PTR(). */
#define mr_created(verb, id, result) ({							\
	struct rxe_mr *__mr = (result);							\
	const struct rxe_id *__mr_id = (id);						\
	int __err = PTR_ERR_OR_ZERO(__mr);						\
											\
	if (rxe_verb_done_key(verb, __mr_id, __err ? 0 : __mr->ibmr.lkey, __err))	\
		trace_mr_alloc_failed(__mr_id, 0, __err);				\
	__err ? ERR_PTR(__err) : &__mr->ibmr;						\
})

static struct rxe_mr *get_dma_mr(struct ib_pd *pd, struct rxe_id *id, int access)
{
	struct rxe_mr *mr;
	int err;

	err = rxe_check_flags(id, "access", (u32)access, MR_ACCESS & ~IB_ACCESS_FLUSH_PERSISTENT);
	if (err)
		return ERR_PTR(err);

	mr = create_mr(pd, RXE_REGION_DMA, id);
	if (IS_ERR(mr))
		return mr;
	mr->region->access = access;
	mr->region->length = ULONG_MAX;
	mr->region->valid = true;
	return finish_mr(mr, 0);
}

static struct ib_mr *rxe_get_dma_mr(struct ib_pd *pd, int access)
{
	struct rxe_id id = RXE_ID(to_rxe_dev(pd->device), "mr");

	return mr_created(get_dma_mr, &id, get_dma_mr(pd, &id, access));
}

static struct rxe_mr *reg_user_mr(struct ib_pd *pd, struct rxe_id *id, u64 start, u64 length,
				  u64 iova, int access, struct rxe_pager **pager)
{
	bool on_demand = access & IB_ACCESS_ON_DEMAND;
	u32 supported = MR_ACCESS;
	struct rxe_region *region;
	struct rxe_mr *mr;
	int err;

	/*
	 * The pages of an on-demand MR can change, so they cannot be guaranteed to be persistent.
	 */
	if (on_demand)
		supported = (MR_ACCESS | IB_ACCESS_ON_DEMAND) & ~IB_ACCESS_FLUSH_PERSISTENT;

	err = rxe_check_flags(id, "access", (u32)access, supported);
	if (err)
		return ERR_PTR(err);

	mr = create_mr(pd, on_demand ? RXE_REGION_ON_DEMAND : RXE_REGION_PINNED, id);
	if (IS_ERR(mr))
		return mr;

	region = mr->region;
	region->access = access;
	region->iova = access & IB_ZERO_BASED ? 0 : iova;
	region->length = length;
	region->valid = true;
	err = on_demand ? rxe_odp_map(region, start, pager) : rxe_pinned_map(region, start);
	return finish_mr(mr, err);
}

static struct ib_mr *rxe_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
				     struct ib_udata *udata)
{
	struct rxe_id id = RXE_ID(to_rxe_dev(pd->device), "mr");
	struct rxe_pager **pager = udata ? &to_rxe_context(rxe_udata_context(udata))->pager : NULL;

	return mr_created(reg_user_mr, &id,
			  reg_user_mr(pd, &id, start, length, iova, access, pager));
}

static int rereg_user_mr(struct rxe_region *region, int flags, int access, const struct ib_pd *pd)
{
	/* These flags determined how the memory was mapped, so they cannot change. */
	int fixed = IB_ACCESS_ON_DEMAND | IB_ZERO_BASED | IB_ACCESS_FLUSH_PERSISTENT;
	int err;

	if (!(flags & IB_MR_REREG_ACCESS))
		access = region->access;

	err = rxe_check_flags(&region->id, "rereg flags", (u32)flags,
			      IB_MR_REREG_PD | IB_MR_REREG_ACCESS);
	if (err)
		return err;
	err = rxe_check_flags(&region->id, "changed access", (u32)(access ^ region->access),
			      MR_ACCESS & ~fixed);
	if (err)
		return err;
	if (ib_access_writable(access) && !ib_access_writable(region->access))
		return rxe_refuse(&region->id, -EOPNOTSUPP,
				  "access %#x needs write, but the memory is mapped for %#x",
				  access, region->access);
	return rxe_region_change(region, flags & IB_MR_REREG_PD ? pd : region->pd, access);
}

static struct ib_mr *rxe_rereg_user_mr(struct ib_mr *ibmr, int flags, u64 start, u64 length,
				       u64 iova, int access, struct ib_pd *pd,
				       struct ib_udata *udata)
{
	struct rxe_region *region = to_rxe_region(ibmr);

	/* Returning NULL tells the core that the MR was changed in place. */
	return ERR_PTR(rxe_verb_done_key(rereg_user_mr, &region->id, ibmr->lkey,
					 rereg_user_mr(region, flags, access, pd)));
}

static struct rxe_mr *alloc_mr(struct ib_pd *pd, struct rxe_id *id, enum ib_mr_type type,
			       u32 max_num_sg)
{
	struct rxe_mr *mr;
	int err;

	if (type != IB_MR_TYPE_MEM_REG && type != IB_MR_TYPE_SG_GAPS)
		return ERR_PTR(rxe_refuse(id, -EINVAL,
					  "MR type %u is not supported, only MEM_REG and SG_GAPS",
					  type));

	err = rxe_check_limit(id, "max_num_sg", max_num_sg, 0, RXE_MAX_FAST_REG_PAGES);
	if (err)
		return ERR_PTR(err);

	mr = create_mr(pd, RXE_REGION_FAST, id);
	if (IS_ERR(mr))
		return mr;
	return finish_mr(mr, rxe_fast_init(mr->region, max_num_sg));
}

static struct ib_mr *rxe_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_num_sg)
{
	struct rxe_id id = RXE_ID(to_rxe_dev(pd->device), "mr");

	return mr_created(alloc_mr, &id, alloc_mr(pd, &id, type, max_num_sg));
}

static int stage_page(struct ib_mr *ibmr, u64 addr)
{
	struct rxe_mr *mr = container_of(ibmr, struct rxe_mr, ibmr);

	/* Count pages even if their extents merge: consumers rely on the limit that they set. */
	if (mr->staged_pages == mr->region->fast.capacity)
		return -ENOMEM;
	mr->staged_pages++;
	return rxe_fast_append(mr->region, addr, ibmr->page_size);
}

static int map_pages(struct ib_mr *ibmr, struct scatterlist *sgl, int nents, unsigned int *offset)
{
	struct rxe_region *region = to_rxe_region(ibmr);
	int mapped;

	if (!is_power_of_2(ibmr->page_size) || !(ibmr->page_size & RXE_PAGE_SIZES))
		return rxe_refuse(&region->id, -EINVAL, "page size %u is not one of %#lx",
				  ibmr->page_size, RXE_PAGE_SIZES);

	container_of(ibmr, struct rxe_mr, ibmr)->staged_pages = 0;
	mapped = ib_sg_to_pages(ibmr, sgl, nents, offset, stage_page);
	region->fast.staged_offset = ibmr->iova & (ibmr->page_size - 1);
	return mapped;
}

static int map_ranges(struct ib_mr *ibmr, struct scatterlist *sgl, int nents, unsigned int *offset)
{
	struct rxe_region *region = to_rxe_region(ibmr);
	unsigned int skip = offset ? *offset : 0;
	struct scatterlist *sg;
	int i;

	if (nents <= 0 || skip > sg_dma_len(sgl))
		return -EINVAL;

	ibmr->iova = sg_dma_address(sgl) + skip;
	ibmr->length = 0;
	for_each_sg(sgl, sg, nents, i) {
		u32 length = sg_dma_len(sg) - skip;

		if (length && rxe_fast_append(region, sg_dma_address(sg) + skip, length))
			break;
		ibmr->length += length;
		skip = 0;
	}
	if (offset)
		*offset = skip;
	return i ?: -ENOMEM;
}

/* Mapping fewer entries than requested is not an error. NFS then continues with another MR. */
static int rxe_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sgl, int nents,
			 unsigned int *offset)
{
	struct rxe_region *region = to_rxe_region(ibmr);
	int mapped;

	if (region->kind != RXE_REGION_FAST) {
		mapped = rxe_refuse(&region->id, -EINVAL, "it is not for fast registration");
	} else {
		rxe_fast_clear(region);
		mapped = ibmr->type == IB_MR_TYPE_SG_GAPS ? map_ranges(ibmr, sgl, nents, offset) :
							    map_pages(ibmr, sgl, nents, offset);
	}

	if (mapped != nents || mapped < 0) {
		trace_mr_map_sg_failed(&region->id, ibmr->lkey, nents, mapped);
		rxe_dbg(&region->id, "mapped %d of %d entries", max(mapped, 0), nents);
	}
	return rxe_verb_done_key(map_mr_sg, &region->id, ibmr->lkey, mapped);
}

static int rxe_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct rxe_mr *mr = container_of(ibmr, struct rxe_mr, ibmr);
	struct rxe_id id = mr->region->id;
	u32 key = ibmr->lkey;
	int err;

	err = rxe_region_retire(mr->region);
	if (err)
		trace_mr_dereg_failed(&id, key, err);
	else
		free_mr(mr);
	return rxe_verb_done_key(dereg_mr, &id, key, err);
}

static int prefetch_sge(struct rxe_pd *pd, const struct ib_sge *sge, bool fault, bool write)
{
	struct rxe_region *region;
	u64 start;
	int err;

	region = rxe_region_get_on_demand(&pd->id, &pd->ibpd, sge, write, &start);
	if (IS_ERR(region))
		return PTR_ERR(region);
	err = rxe_odp_prefetch(region, start, sge->length, fault, write);
	rxe_region_put(region);
	if (err)
		return rxe_refuse(&pd->id, err, "cannot prefetch %#llx+%u", start, sge->length);
	return 0;
}

/* The prefetch is always synchronous, which also satisfies IBV_ADVISE_MR_FLAG_FLUSH. */
static int rxe_advise_mr(struct ib_pd *ibpd, enum ib_uverbs_advise_mr_advice advice, u32 flags,
			 struct ib_sge *sges, u32 num_sge, struct uverbs_attr_bundle *attrs)
{
	struct rxe_pd *pd = to_rxe_pd(ibpd);
	int err = 0;
	u32 i;

	if (advice > IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		err = rxe_refuse(&pd->id, -EOPNOTSUPP, "advice %u is not supported", advice);
	for (i = 0; i < num_sge && !err; i++)
		err = prefetch_sge(pd, &sges[i],
				   advice != IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT,
				   advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE);
	return rxe_verb_done(advise_mr, &pd->id, err);
}

const struct ib_device_ops rxe_mr_ops = {
	.get_dma_mr = rxe_get_dma_mr,
	.reg_user_mr = rxe_reg_user_mr,
	.rereg_user_mr = rxe_rereg_user_mr,
	.alloc_mr = rxe_alloc_mr,
	.map_mr_sg = rxe_map_mr_sg,
	.dereg_mr = rxe_dereg_mr,
	.advise_mr = rxe_advise_mr,
};
