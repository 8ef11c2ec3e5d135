/* SPDX-License-Identifier: GPL-2.0-only */
/* Every block of the torture test is one stamp, repeated. For the kernel and for userspace. */
#ifndef STAMP_H
#define STAMP_H

#include <linux/types.h>

#define STAMP_BLOCK_SIZE	4096
#define STAMP_MAX_BLOCKS	512

struct stamp {
	__u32 disk;
	__u32 block;
	__u64 generation;
};

static inline void stamp_fill(struct stamp *data, __u32 disk, __u32 block, __u64 generation)
{
	for (unsigned int i = 0; i < STAMP_BLOCK_SIZE / sizeof(*data); i++)
		data[i] = (struct stamp) { disk, block, generation };
}

/* Whether the block is whole, and was made for this place. */
static inline bool stamp_belongs(const struct stamp *data, __u32 disk, __u32 block)
{
	return data->disk == disk && data->block == block &&
	       !memcmp(data, data + 1, STAMP_BLOCK_SIZE - sizeof(*data));
}

#endif /* STAMP_H */
