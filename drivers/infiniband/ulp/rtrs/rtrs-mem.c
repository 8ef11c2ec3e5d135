// SPDX-License-Identifier: GPL-2.0-only
/* Mapping and registering memory. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/moduleparam.h>
#include <trace/events/rtrs.h>

#include "rtrs-mem.h"

/* Where regions appear to start. Some peers take address 0 for none. */
#define RTRS_IOVA_BASE	BIT_ULL(32)

static bool force_mem_reg;
module_param(force_mem_reg, bool, 0644);
MODULE_PARM_DESC(force_mem_reg,
		 "New paths use MEM_REG regions even if the device offers SG_GAPS (default N)");

int rtrs_dma_map(struct rtrs_link *link, void *cpu, size_t size, enum dma_data_direction dir,
		 u64 *dma)
{
	*dma = ib_dma_map_single(link->pd->device, cpu, size, dir);
	if (!ib_dma_mapping_error(link->pd->device, *dma))
		return 0;
	trace_rtrs_dma_map_failed(link->name, 1, 0);
	return rtrs_link_abort(link, -ENOMEM, "cannot map %zu bytes for DMA", size);
}
EXPORT_SYMBOL_GPL(rtrs_dma_map);

/* Returns the number of runs, which may be fewer than @nents, or -ENOMEM. */
int rtrs_dma_map_sg(struct rtrs_link *link, struct scatterlist *sg, unsigned int nents,
		    enum dma_data_direction dir)
{
	int nr_runs = ib_dma_map_sg(link->pd->device, sg, nents, dir);

	if (likely(nr_runs > 0))
		return nr_runs;
	trace_rtrs_dma_map_failed(link->name, nents, nr_runs);
	rtrs_err(link, "cannot map %u segments for DMA", nents);
	return -ENOMEM;
}
EXPORT_SYMBOL_GPL(rtrs_dma_map_sg);

/* Finds the address of the next @len bytes. Unless they are contiguous, ends the link. */
int rtrs_dma_take(struct rtrs_link *link, struct rtrs_dma_cursor *cursor, u32 len, u64 *dma)
{
	if (!cursor->nr_runs || len > sg_dma_len(cursor->sg) - cursor->offset) {
		trace_rtrs_mr_translate_failed(link->name, cursor->taken, -EFAULT);
		return rtrs_link_abort(link, -EFAULT, "chunk %u is split for DMA", cursor->taken);
	}

	cursor->taken++;
	*dma = sg_dma_address(cursor->sg) + cursor->offset;
	cursor->offset += len;
	if (cursor->offset == sg_dma_len(cursor->sg)) {
		cursor->sg = sg_next(cursor->sg);
		cursor->nr_runs--;
		cursor->offset = 0;
	}
	return 0;
}
EXPORT_SYMBOL_GPL(rtrs_dma_take);

/* The buffer is zeroed. Failure ends the link. */
int rtrs_buf_alloc(struct rtrs_link *link, struct rtrs_buf *buf, size_t size,
		   enum dma_data_direction dir)
{
	void *cpu = kzalloc(size, RTRS_GFP_BULK);
	int err;

	if (!cpu)
		return rtrs_link_abort(link, -ENOMEM, "cannot allocate %zu bytes", size);
	err = rtrs_dma_map(link, cpu, size, dir, &buf->dma);
	if (err) {
		kfree(cpu);
		return err;
	}
	buf->cpu = cpu;
	buf->size = size;
	buf->dir = dir;
	return 0;
}
EXPORT_SYMBOL_GPL(rtrs_buf_alloc);

void rtrs_buf_free(struct rtrs_link *link, struct rtrs_buf *buf)
{
	if (!buf->cpu)
		return;
	ib_dma_unmap_single(link->pd->device, buf->dma, buf->size, buf->dir);
	kfree(buf->cpu);
	buf->cpu = NULL;
}
EXPORT_SYMBOL_GPL(rtrs_buf_free);

/*
 * For a region of @len contiguous bytes, at any alignment: of the sizes that the
 * device offers and can list enough of, the nearest to the host's. 0 if there is none.
 */
unsigned long rtrs_mr_page_size(const struct ib_device_attr *attrs, u32 len)
{
	unsigned long best = 0;

	for (unsigned long size = SZ_4K; size <= len && best < PAGE_SIZE; size *= 2)
		if (attrs->page_size_cap & size && len / size < attrs->max_fast_reg_page_list_len)
			best = size;
	return best;
}
EXPORT_SYMBOL_GPL(rtrs_mr_page_size);

/* Failure ends the link, and gives NULL. */
struct ib_mr *rtrs_mr_alloc(struct rtrs_link *link, u32 max_segments)
{
	bool gaps = link->pd->device->attrs.kernel_cap_flags & IBK_SG_GAPS_REG &&
		    !READ_ONCE(force_mem_reg);
	struct ib_mr *mr;

	mr = ib_alloc_mr(link->pd, gaps ? IB_MR_TYPE_SG_GAPS : IB_MR_TYPE_MEM_REG, max_segments);
	if (!IS_ERR(mr))
		return mr;
	trace_rtrs_mr_alloc_failed(link->name, gaps, max_segments, PTR_ERR(mr));
	rtrs_link_abort(link, PTR_ERR(mr), "cannot allocate a region of %u segments", max_segments);
	return NULL;
}
EXPORT_SYMBOL_GPL(rtrs_mr_alloc);

void rtrs_mr_free(struct rtrs_link *link, struct ib_mr *mr)
{
	u32 rkey = mr->rkey;
	int err = ib_dereg_mr(mr);

	if (err) {
		trace_rtrs_mr_dereg_failed(link->name, rkey, err);
		rtrs_err(link, "cannot free the region with key %#x: %pe", rkey, ERR_PTR(err));
	}
}
EXPORT_SYMBOL_GPL(rtrs_mr_free);

/* Makes @mr cover all of @sg, or returns -EINVAL. */
int rtrs_mr_map(struct rtrs_link *link, struct ib_mr *mr, struct scatterlist *sg, int nents,
		unsigned int page_size)
{
	int mapped = ib_map_mr_sg(mr, sg, nents, NULL, page_size);

	if (likely(mapped == nents)) {
		/* With a software provider a DMA address is a kernel pointer. */
		mr->iova = RTRS_IOVA_BASE + (mr->iova & (page_size - 1));
		return 0;
	}

	trace_rtrs_mr_map_sg_failed(link->name, nents, mapped);
	if (mapped < 0)
		rtrs_err(link, "cannot register %d segments: %pe", nents, ERR_PTR(mapped));
	else
		rtrs_err(link, "could register only %d of %d segments", mapped, nents);
	return -EINVAL;
}
EXPORT_SYMBOL_GPL(rtrs_mr_map);
