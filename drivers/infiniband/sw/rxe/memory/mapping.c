// SPDX-License-Identifier: GPL-2.0-only
/* Address translation for pinned MRs and fast-registration MRs. */
#include <linux/ioport.h>
#include <rdma/ib_umem.h>

#include "log.h"
#include "memory/mapping.h"

static bool is_persistent(struct page *page)
{
	return IS_ENABLED(CONFIG_ARCH_HAS_PMEM_API) &&
	       region_intersects(PFN_PHYS(page_to_pfn(page)), PAGE_SIZE, IORESOURCE_MEM,
				 IORES_DESC_PERSISTENT_MEMORY) == REGION_INTERSECTS;
}

static void release_pinned(struct rxe_region *region)
{
	kvfree(region->pinned.pages);
	ib_umem_release(region->pinned.umem);
}

/**
 * rxe_pinned_map() - Pin the pages of a user MR.
 * @region: an unpublished region, with its length and access set
 * @start: user address of the first byte
 *
 * After a failure, rxe_region_put() undoes the partial work.
 *
 * Context: Process context. May sleep.
 * Return: 0 or a negative errno.
 */
int rxe_pinned_map(struct rxe_region *region, u64 start)
{
	struct sg_page_iter iter;
	struct ib_umem *umem;
	struct page **pages;
	size_t memcg_pad;

	umem = ib_umem_get(&region->id.dev->ibdev, start, region->length, region->access);
	if (IS_ERR(umem))
		return rxe_refuse(&region->id, PTR_ERR(umem),
				  "cannot pin %#llx+%llu: %pe; the locked-memory limit is %lu",
				  start, region->length, umem, rlimit(RLIMIT_MEMLOCK));
	region->pinned.umem = umem;
	region->release = release_pinned;

	/* Pad the array to the size of the core's scatterlist; see RXE_MEMCG_PAD. */
	memcg_pad = min_t(size_t, umem->sgt_append.total_nents * sizeof(struct scatterlist), SZ_1G);
	pages = kvmalloc(max(ib_umem_num_pages(umem) * sizeof(*pages), memcg_pad), RXE_GFP_CHARGED);
	if (!pages)
		return rxe_refuse(&region->id, -ENOMEM, "no memory for a list of %zu pages",
				  ib_umem_num_pages(umem));
	region->pinned.pages = pages;
	region->offset = offset_in_page(start);

	for_each_sgtable_page(&umem->sgt_append.sgt, &iter, 0) {
		struct page *page = sg_page_iter_page(&iter);

		if (region->access & IB_ACCESS_FLUSH_PERSISTENT && !is_persistent(page))
			return rxe_refuse(&region->id, -EINVAL,
					  "%#llx+%llu is not all persistent memory",
					  start, region->length);
		*pages++ = page;
	}
	return 0;
}

static void release_fast(struct rxe_region *region)
{
	kvfree(region->fast.live.extents);
}

/* Allocates the live and staged extent lists of a fast-registration MR. May sleep. */
int rxe_fast_init(struct rxe_region *region, u32 capacity)
{
	struct rxe_extent *both = kvmalloc_array(2 * capacity, sizeof(*both), GFP_KERNEL);

	if (!both)
		return rxe_refuse(&region->id, -ENOMEM, "no memory for %u entries", capacity);
	region->fast.live.extents = both;
	region->fast.staged.extents = both + capacity;
	region->fast.capacity = capacity;
	region->release = release_fast;
	return 0;
}

/* Empties the staged extent list. */
void rxe_fast_clear(struct rxe_region *region)
{
	region->fast.staged.count = 0;
	region->fast.staged_offset = 0;
}

static u64 extent_start(const struct rxe_extent_list *list, u32 index)
{
	return index ? list->extents[index - 1].end : 0;
}

/*
 * Appends bytes to the staged list, and merges them with the last extent if they are adjacent.
 * Returns -ENOMEM if the list is full.
 */
int rxe_fast_append(struct rxe_region *region, u64 dma_addr, u32 length)
{
	struct rxe_extent_list *list = &region->fast.staged;
	u64 start = extent_start(list, list->count);
	u8 *addr = ib_virt_dma_to_ptr(dma_addr);

	if (list->count) {
		struct rxe_extent *last = &list->extents[list->count - 1];

		if (last->addr + (start - extent_start(list, list->count - 1)) == addr) {
			last->end += length;
			return 0;
		}
	}
	if (list->count == region->fast.capacity)
		return -ENOMEM;
	list->extents[list->count++] = (struct rxe_extent){ addr, start + length };
	return 0;
}

/*
 * Returns the kernel address of byte @offset in the live mapping, and stores the number of
 * contiguous bytes there in *@contiguous. The region's lock must be held.
 */
u8 *rxe_fast_address(const struct rxe_region *region, u64 offset, u64 *contiguous)
{
	const struct rxe_extent_list *list = &region->fast.live;
	u32 low = 0, high = list->count - 1;

	while (low < high) {
		u32 middle = (low + high) / 2;

		if (list->extents[middle].end <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	*contiguous = list->extents[low].end - offset;
	return list->extents[low].addr + (offset - extent_start(list, low));
}
