// SPDX-License-Identifier: GPL-2.0-only
/* Fills memory until the given number of MiB has been swapped out, then checks every page. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#define STEP_WORDS	(65536 / sizeof(long))
#define STRIDE		61

int main(int argc, char **argv)
{
	unsigned long *words;
	struct sysinfo info;
	size_t wanted, used = 0;

	if (argc != 2 || sysinfo(&info))
		errx(2, "usage: swap_hog MIB");
	wanted = strtoul(argv[1], NULL, 0);
	words = mmap(NULL, 2 * info.totalram, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (words == MAP_FAILED)
		err(1, "mmap");

	while (!sysinfo(&info) && (info.totalswap - info.freeswap) >> 20 < wanted)
		for (size_t end = used + STEP_WORDS; used < end; used += STRIDE)
			words[used] = ~used;

	/* The newest pages make room, so that the oldest can come back. */
	for (size_t i = used; i; ) {
		i -= STRIDE;
		if (words[i] != ~i)
			errx(1, "word %zu is wrong", i);
		if (i % STEP_WORDS < STRIDE)
			madvise(words + (i / STEP_WORDS + 1) * STEP_WORDS, 65536, MADV_DONTNEED);
	}
	printf("verified %zu MiB\n", used * sizeof(long) >> 20);
	return 0;
}
