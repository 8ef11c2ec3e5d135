/* SPDX-License-Identifier: GPL-2.0-only */
/* Address translation for pinned MRs and fast-registration MRs. */
#ifndef RXE_MEMORY_MAPPING_H
#define RXE_MEMORY_MAPPING_H

#include "memory/region.h"

int rxe_pinned_map(struct rxe_region *region, u64 start);

int rxe_fast_init(struct rxe_region *region, u32 capacity);
void rxe_fast_clear(struct rxe_region *region);
int rxe_fast_append(struct rxe_region *region, u64 dma_addr, u32 length);

u8 *rxe_fast_address(const struct rxe_region *region, u64 offset, u64 *contiguous);

#endif /* RXE_MEMORY_MAPPING_H */
