// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fills memory until the given number of MiB has been swapped out, then checks every page. With
 * "starve", it turns all free memory into reserves once swapping has begun.
 */
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define STEP_WORDS	(65536 / sizeof(long))
#define STRIDE		61

/* Leaves 1/4 of vm.min_free_kbytes free. An atomic allocation needs 3/8. */
static void starve(int min_free_kbytes, unsigned long free_bytes)
{
	if (dprintf(min_free_kbytes, "%lu\n", (free_bytes >> 10) * 4) < 0)
		err(1, "min_free_kbytes");
	close(min_free_kbytes);
}

int main(int argc, char **argv)
{
	bool starving = argc == 3 && !strcmp(argv[2], "starve");
	size_t wanted, used = 0;
	unsigned long *words;
	struct sysinfo info;
	int min_free_kbytes;

	if (argc != 2 + starving || sysinfo(&info))
		errx(2, "usage: swap_hog MIB [starve]");
	min_free_kbytes = open("/proc/sys/vm/min_free_kbytes", O_WRONLY);
	wanted = strtoul(argv[1], NULL, 0);
	words = mmap(NULL, 2 * info.totalram, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (words == MAP_FAILED)
		err(1, "mmap");

	while (!sysinfo(&info) && (info.totalswap - info.freeswap) >> 20 < wanted) {
		if (starving && info.freeswap < info.totalswap) {
			starve(min_free_kbytes, info.freeram);
			starving = false;
		}
		for (size_t end = used + STEP_WORDS; used < end; used += STRIDE)
			words[used] = ~used;
	}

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
