/* SPDX-License-Identifier: GPL-2.0-only */
/* Repeatable random numbers and test data. */
#ifndef CONFORMANCE_GENERATE_H
#define CONFORMANCE_GENERATE_H

#include "runner.h"

/* A case's numbers depend on the seed and its name alone, so it can be rerun alone. */
void random_seed(u64 seed, const char *name);
u64 random_u64(void);
u32 random_below(u32 bound);
bool one_in(u32 odds);
u64 random_pick(const u64 *values, size_t size);

#define RANDOM_OF(...) random_pick((const u64[]){ __VA_ARGS__ }, sizeof((u64[]){ __VA_ARGS__ }))

#define PATTERN_MAX	(2 * MIB)
/* What memory holds where nothing may be written. */
#define GUARD		0xa5

void pattern_init(void);
/* PATTERN_MAX bytes that differ from those of nearby numbers. */
const u8 *pattern(u32 number);
void *alloc_pages(size_t len);
bool untouched(const void *bytes, size_t len);

#endif
