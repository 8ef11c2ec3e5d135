// SPDX-License-Identifier: GPL-2.0-only
/* Random direct I/O that sleeps instead of spinning. It overwrites the start of each device. */
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/measure.h"

#define BLOCKS 64
#define MAX_DEPTH 128
#define MAX_SIZE (1 << 20)
#define LIMIT_MS 60000

static const char usage[] =
	"usage: block-load read|write DEVICE[,DEVICE...] [NAME=NUMBER...]\n"
	"size            of a request, rounded down to 4 KiB (4096)\n"
	"depth           requests in flight, which are divided among the devices (16)\n"
	"paced           1 to run once for each line of input (0)\n"
	"warmup, ms      milliseconds before and of the run (30, 200)";

static uint32_t size = 4096, depth = 16, paced, warmup_ms = 30, duration_ms = 200;

static const struct setting settings[] = {
	{ "size", &size, 4096, MAX_SIZE },
	{ "depth", &depth, 1, MAX_DEPTH },
	{ "paced", &paced, 0, 1 },
	{ "warmup", &warmup_ms, 0, LIMIT_MS / 2 },
	{ "ms", &duration_ms, 1, LIMIT_MS / 2 },
	{}
};

static struct iocb requests[MAX_DEPTH];
static aio_context_t aio;
static int disks[MAX_DEPTH], disk_count;
/* The blocks are divided among the devices too, so that more devices need no longer set-up. */
static int blocks_per_disk;

static void submit(struct iocb *iocb)
{
	iocb->aio_offset = rand() % blocks_per_disk * size;
	if (syscall(SYS_io_submit, aio, 1, &iocb) != 1)
		err(1, "io_submit");
}

static void run(void *unused, uint64_t until_ns)
{
	struct io_event events[MAX_DEPTH];
	int in_flight = depth;

	for (int i = 0; i < depth; i++)
		submit(&requests[i]);
	while (in_flight) {
		long count = syscall(SYS_io_getevents, aio, 1, depth, events, NULL);
		bool more = clock_ns() < until_ns;

		if (count < 0)
			err(1, "io_getevents");
		for (int i = 0; i < count; i++) {
			if (events[i].res != size)
				errx(1, "I/O returned %lld", events[i].res);
			completed++;
			if (more)
				submit(&requests[events[i].data]);
			else
				in_flight--;
		}
	}
}

static void prepare(int index, int fd, bool write)
{
	char *buffer = allocate(size);

	if (write)
		fill_pattern(buffer, size);
	requests[index] = (struct iocb) {
		.aio_data = index,
		.aio_fildes = fd,
		.aio_lio_opcode = write ? IOCB_CMD_PWRITE : IOCB_CMD_PREAD,
		.aio_buf = (uintptr_t)buffer,
		.aio_nbytes = size,
	};
}

/* Compare what each request last read, or wrote, with the pattern. */
static void verify(bool write)
{
	for (int i = 0; i < depth; i++) {
		char *buffer = (char *)(uintptr_t)requests[i].aio_buf;

		if (write) {
			memset(buffer, 0, size);
			if (pread(requests[i].aio_fildes, buffer, size,
				  requests[i].aio_offset) != size)
				err(1, "read");
		}
		check_pattern(buffer, size);
	}
}

static void open_disks(char *paths)
{
	while (paths) {
		const char *path = strsep(&paths, ",");

		if (disk_count == depth)
			errx(2, "depth must be at least the number of devices");
		disks[disk_count] = open(path, O_RDWR | O_DIRECT | O_EXCL);
		if (disks[disk_count++] < 0)
			err(1, "%s", path);
	}
	blocks_per_disk = (BLOCKS + disk_count - 1) / disk_count;
}

/* The destination starts as zeroes, and the source as the pattern. */
static void fill_disks(bool write)
{
	char *block = allocate(size);

	if (!write)
		fill_pattern(block, size);
	for (int disk = 0; disk < disk_count; disk++)
		for (int i = 0; i < blocks_per_disk; i++)
			if (pwrite(disks[disk], block, size, i * size) != size)
				err(1, "write");
}

int main(int argc, char **argv)
{
	static const char * const operations[] = { "read", "write", NULL };
	struct workload workload;
	bool write;

	if (argc < 3)
		errx(2, "%s", usage);
	write = parse_choice(argv[1], operations, usage);
	parse_settings(argv + 3, settings, usage);
	size -= size % 4096;
	open_disks(argv[2]);
	check(syscall(SYS_io_setup, depth, &aio), "io_setup");
	fill_disks(write);
	for (int i = 0; i < depth; i++)
		prepare(i, disks[i % disk_count], write);

	mlockall(MCL_CURRENT);
	workload = (struct workload){
		.run = run, .paced = paced,
		.warmup_ms = warmup_ms, .duration_ms = duration_ms, .limit_ms = LIMIT_MS,
	};
	measure(&workload, "block");
	verify(write);
	return 0;
}
