// SPDX-License-Identifier: GPL-2.0-only
#include <sys/mman.h>
#include <zlib.h>

#include "generate.h"

#define PATTERN_STARTS	65521

static __thread unsigned short random_state[3];
static u8 *pattern_pool;

void random_seed(u64 seed, const char *name)
{
	seed ^= (u64)crc32(0, (const u8 *)name, strlen(name)) << 16;
	for (int i = 0; i < 3; i++)
		random_state[i] = seed >> (16 * i);
}

u64 random_u64(void)
{
	u64 high = (u32)jrand48(random_state);

	return high << 32 | (u32)jrand48(random_state);
}

u32 random_below(u32 bound)
{
	return (u64)(u32)jrand48(random_state) * bound >> 32;
}

bool one_in(u32 odds)
{
	return !random_below(odds);
}

u64 random_pick(const u64 *values, size_t size)
{
	return values[random_below(size / sizeof(*values))];
}

void *alloc_pages(size_t len)
{
	void *pages = mmap(NULL, len, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(pages != MAP_FAILED);
	return pages;
}

void pattern_init(void)
{
	size_t count = (PATTERN_MAX + PATTERN_STARTS) / sizeof(u32) + 1;
	u32 *words = alloc_pages(count * sizeof(u32));
	u64 state = 1;

	for (size_t i = 0; i < count; i++) {
		state = state * 6364136223846793005ULL + 1;
		words[i] = state >> 32;
	}
	pattern_pool = (u8 *)words;
}

const u8 *pattern(u32 number)
{
	return pattern_pool + number * 257ULL % PATTERN_STARTS;
}

bool untouched(const void *bytes, size_t len)
{
	return !len || (*(const u8 *)bytes == GUARD && !memcmp(bytes, bytes + 1, len - 1));
}
