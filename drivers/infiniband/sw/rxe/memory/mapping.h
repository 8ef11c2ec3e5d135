/* SPDX-License-Identifier: GPL-2.0-only */
/* Where the bytes of pinned and of fast-registered regions are. */
#ifndef RXE_MEMORY_MAPPING_H
#define RXE_MEMORY_MAPPING_H

#include "memory/region.h"

int rxe_pinned_map(struct rxe_region *region, u64 start);
void rxe_pinned_release(struct rxe_region *region);

int rxe_fast_init(struct rxe_region *region, u32 capacity);
void rxe_fast_release(struct rxe_region *region);
void rxe_fast_clear(struct rxe_region *region);
int rxe_fast_append(struct rxe_region *region, u64 dma_addr, u32 length);

/* These return the address of byte @offset, and how many bytes follow it directly. */
u8 *rxe_fast_address(const struct rxe_region *region, u64 offset, u64 *contiguous);

static inline u8 *rxe_pinned_address(const struct rxe_region *region, u64 offset, u64 *contiguous)
{
	*contiguous = PAGE_SIZE - offset_in_page(offset);
	return page_address(region->pinned.pages[offset >> PAGE_SHIFT]) + offset_in_page(offset);
}

#endif /* RXE_MEMORY_MAPPING_H */
