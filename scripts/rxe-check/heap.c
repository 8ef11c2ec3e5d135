// SPDX-License-Identifier: GPL-2.0-only
/* The checker's allocator. It uses raw system calls, so that no hook in the program sees it. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base.h"

#define CHUNK_SIZE	MIB
/* Larger blocks go back to the system when they are freed. */
#define MAX_KEPT_SIZE	(16 * MIB)

static void *free_blocks[NUM_SIZE_CLASSES];

/* Returns the size class of @size, and its block size in *@rounded. Each power of two has four. */
size_t size_class(size_t size, size_t *rounded)
{
	size_t last = MAX(size, 128) - 1, shift = 61 - __builtin_clzll(last);

	*rounded = ((last >> shift) + 1) << shift;
	return 4 * shift + (last >> shift & 3);
}

void *pages_map(size_t size)
{
	void *pages = (void *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);

	if (pages == MAP_FAILED) {
		fprintf(stderr, "rxe check: cannot allocate %zu bytes\n", size);
		abort();
	}
	return pages;
}

void pages_unmap(void *pages, size_t size)
{
	syscall(SYS_munmap, pages, size);
}

void *heap_alloc(size_t size)
{
	static size_t left;
	static char *chunk;
	void **list = &free_blocks[size_class(size, &size)], **block = *list;

	if (block) {
		*list = *block;
		return block;
	}
	if (size > CHUNK_SIZE / 8)
		return pages_map(size);
	if (size > left) {
		chunk = pages_map(CHUNK_SIZE);
		left = CHUNK_SIZE;
	}
	left -= size;
	return chunk + left;
}

void *heap_zalloc(size_t size)
{
	return memset(heap_alloc(size), 0, size);
}

void heap_free(void *block, size_t size)
{
	void **list = &free_blocks[size_class(size, &size)];

	if (size > MAX_KEPT_SIZE) {
		pages_unmap(block, size);
		return;
	}
	*(void **)block = *list;
	*list = block;
}
