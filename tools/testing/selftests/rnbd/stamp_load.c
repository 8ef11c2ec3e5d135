// SPDX-License-Identifier: GPL-2.0-only
/*
 * Writes stamped blocks, and checks those it reads against what has been acknowledged.
 * I/O may fail. No two requests in flight overlap, so each block has one history.
 *
 * For each line of input it prints "report N ACKNOWLEDGED FAILED", in requests. After
 * "stop" it prints "history BLOCK ACKNOWLEDGED ISSUED", in generations, for every block.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fault_disk/stamp.h"

#define THREADS		8
#define MAX_RUN		4
#define PAUSE_US	150000

struct run {
	unsigned int first, count;
};

/* An entry belongs to the thread that has set @busy. */
static struct {
	atomic_bool busy;
	__u64 acknowledged, issued;
} blocks[STAMP_MAX_BLOCKS];

static atomic_ulong acknowledged, failed;
static atomic_bool stopping;
static unsigned int disk;
static int fd;

static struct stamp *block_in(void *buffer, unsigned int index)
{
	return buffer + index * STAMP_BLOCK_SIZE;
}

static bool write_run(struct run run, void *buffer)
{
	size_t length = run.count * STAMP_BLOCK_SIZE;

	for (unsigned int block = run.first; block < run.first + run.count; block++)
		stamp_fill(block_in(buffer, block - run.first), disk, block,
			   ++blocks[block].issued);
	if (pwrite(fd, buffer, length, run.first * STAMP_BLOCK_SIZE) != length)
		return false;
	for (unsigned int block = run.first; block < run.first + run.count; block++)
		blocks[block].acknowledged = blocks[block].issued;
	return true;
}

static bool read_run(struct run run, void *buffer)
{
	size_t length = run.count * STAMP_BLOCK_SIZE;

	memset(buffer, 0xff, length);
	if (pread(fd, buffer, length, run.first * STAMP_BLOCK_SIZE) != length)
		return false;
	for (unsigned int block = run.first; block < run.first + run.count; block++) {
		struct stamp *data = block_in(buffer, block - run.first);

		if (stamp_belongs(data, disk, block) &&
		    data->generation >= blocks[block].acknowledged &&
		    data->generation <= blocks[block].issued)
			continue;
		errx(1, "disk %u, block %u, generation %llu to %llu: read %u, %u, %llu", disk,
		     block, blocks[block].acknowledged, blocks[block].issued, data->disk,
		     data->block, data->generation);
	}
	return true;
}

/* As much of @run as no other thread has. */
static struct run claim(struct run run)
{
	for (unsigned int i = 0; i < run.count; i++)
		if (atomic_exchange(&blocks[run.first + i].busy, true))
			run.count = i;
	return run;
}

static void *work(void *arg)
{
	void *buffer = aligned_alloc(STAMP_BLOCK_SIZE, MAX_RUN * STAMP_BLOCK_SIZE);
	unsigned int seed = (unsigned long)arg;
	struct run run = {};

	while (!stopping) {
		off_t size = lseek(fd, 0, SEEK_END) / STAMP_BLOCK_SIZE;
		bool done;

		/* A stale write shows when the same blocks are written again. */
		if (!run.count || rand_r(&seed) % 2)
			run = (struct run) { rand_r(&seed) % (size - MAX_RUN + 1),
					     1 + rand_r(&seed) % MAX_RUN };
		run = claim(run);
		if (!run.count)
			continue;
		done = rand_r(&seed) % 3 ? write_run(run, buffer) : read_run(run, buffer);
		for (unsigned int i = 0; i < run.count; i++)
			blocks[run.first + i].busy = false;
		atomic_fetch_add(done ? &acknowledged : &failed, 1);
		if (!done)
			usleep(PAUSE_US);
	}
	free(buffer);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];
	char line[32];

	if (argc != 4)
		errx(2, "usage: stamp_load DEVICE DISK SEED");
	fd = open(argv[1], O_RDWR | O_DIRECT);
	if (fd < 0)
		err(1, "%s", argv[1]);
	disk = atoi(argv[2]);
	for (int i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, work, (void *)(atol(argv[3]) + i)))
			errx(1, "cannot start a thread");

	while (fgets(line, sizeof(line), stdin) && strcmp(line, "stop\n")) {
		printf("report %d %lu %lu\n", atoi(line), acknowledged, failed);
		fflush(stdout);
	}
	stopping = true;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (unsigned int block = 0; block < STAMP_MAX_BLOCKS; block++)
		printf("history %u %llu %llu\n", block, blocks[block].acknowledged,
		       blocks[block].issued);
	return 0;
}
