// SPDX-License-Identifier: GPL-2.0-only
/* Mapping and registering memory. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/moduleparam.h>
#include <trace/events/rtrs.h>

#include "rtrs-mem.h"

/* The IOVA of every MR starts here. It is not 0, which some peers treat as no buffer. */
#define RTRS_IOVA_BASE	BIT_ULL(32)

static bool force_mem_reg;
module_param(force_mem_reg, bool, 0644);
MODULE_PARM_DESC(force_mem_reg,
		 "New paths use MEM_REG regions even if the device offers SG_GAPS (default N)");

/**
 * rtrs_dma_map() - map a buffer for DMA
 * @link: the link
 * @cpu: its kernel address
 * @size: its size
 * @dir: the DMA direction
 * @dma: receives the DMA address
 *
 * Return: 0, or -ENOMEM, which has failed the link.
 */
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

/**
 * rtrs_dma_map_sg() - map a scatterlist for DMA
 * @link: the link
 * @sg: the scatterlist
 * @nents: its number of entries
 * @dir: the DMA direction
 *
 * Return: the number of mapped entries, which may be less than @nents, or -ENOMEM.
 */
int rtrs_dma_map_sg(struct rtrs_link *link, struct scatterlist *sg, unsigned int nents,
		    enum dma_data_direction dir)
{
	int nr_mapped = ib_dma_map_sg(link->pd->device, sg, nents, dir);

	if (likely(nr_mapped > 0))
		return nr_mapped;
	trace_rtrs_dma_map_failed(link->name, nents, nr_mapped);
	rtrs_err(link, "cannot map %u segments for DMA", nents);
	return -ENOMEM;
}
EXPORT_SYMBOL_GPL(rtrs_dma_map_sg);

/**
 * rtrs_dma_take() - get the DMA address of the next buffer in a mapped scatterlist
 * @link: the link
 * @cursor: the position, which is advanced
 * @len: length of the buffer
 * @dma: receives the address
 *
 * Return: 0, or -EFAULT if the buffer is not contiguous for DMA. That fails the link.
 */
int rtrs_dma_take(struct rtrs_link *link, struct rtrs_dma_cursor *cursor, u32 len, u64 *dma)
{
	if (!cursor->nr_mapped || len > sg_dma_len(cursor->sg) - cursor->offset) {
		trace_rtrs_mr_translate_failed(link->name, cursor->taken, -EFAULT);
		return rtrs_link_abort(link, -EFAULT, "chunk %u is split for DMA", cursor->taken);
	}

	cursor->taken++;
	*dma = sg_dma_address(cursor->sg) + cursor->offset;
	cursor->offset += len;
	if (cursor->offset == sg_dma_len(cursor->sg)) {
		cursor->sg = sg_next(cursor->sg);
		cursor->nr_mapped--;
		cursor->offset = 0;
	}
	return 0;
}
EXPORT_SYMBOL_GPL(rtrs_dma_take);

/**
 * rtrs_buf_alloc() - allocate a zeroed buffer, and map it for DMA
 * @link: the link
 * @buf: receives the buffer
 * @size: its size
 * @dir: the DMA direction
 *
 * Return: 0, or -ENOMEM, which has failed the link.
 */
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

/**
 * rtrs_buf_free() - unmap and free a buffer
 * @link: the link
 * @buf: the buffer, which need not have been allocated
 */
void rtrs_buf_free(struct rtrs_link *link, struct rtrs_buf *buf)
{
	if (!buf->cpu)
		return;
	ib_dma_unmap_single(link->pd->device, buf->dma, buf->size, buf->dir);
	kfree(buf->cpu);
	buf->cpu = NULL;
}
EXPORT_SYMBOL_GPL(rtrs_buf_free);

/**
 * rtrs_mr_page_size() - choose the MR page size for a contiguous buffer
 * @attrs: the device's attributes
 * @len: length of the buffer, which may have any alignment
 *
 * Return: the supported size nearest to PAGE_SIZE with which the buffer fits in the
 * device's page list, or 0 if there is none.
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

/**
 * rtrs_mr_alloc() - allocate a fast-registration MR, with SG_GAPS if possible
 * @link: the link
 * @max_segments: size of its page list
 *
 * Return: the MR, or NULL after failing the link.
 */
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

/**
 * rtrs_mr_free() - deregister an MR, and log any error
 * @link: the link
 * @mr: the MR
 */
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

/**
 * rtrs_mr_map() - set an MR's page list
 * @link: the link
 * @mr: the MR
 * @sg: the DMA-mapped scatterlist
 * @nents: its number of mapped entries
 * @page_size: the MR page size
 *
 * Return: 0, or -EINVAL if the MR cannot cover all of @sg.
 */
int rtrs_mr_map(struct rtrs_link *link, struct ib_mr *mr, struct scatterlist *sg, int nents,
		unsigned int page_size)
{
	int mapped = ib_map_mr_sg(mr, sg, nents, NULL, page_size);

	if (likely(mapped == nents)) {
		/*
		 * Hide the DMA address from the peer: with a software provider it is a
		 * kernel pointer.
		 */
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
