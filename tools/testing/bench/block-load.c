// SPDX-License-Identifier: GPL-2.0-only
/* Random direct I/O that sleeps instead of spinning. It overwrites the start of the device. */
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/measure.h"

#define DEPTH 16
#define BLOCKS 64
#define MAX_SIZE (1 << 20)

static struct iocb requests[DEPTH];
static aio_context_t aio;
static size_t size;

static void submit(struct iocb *iocb)
{
	iocb->aio_offset = rand() % BLOCKS * size;
	if (syscall(SYS_io_submit, aio, 1, &iocb) != 1)
		err(1, "io_submit");
}

static void run(void *unused, uint64_t until_ns)
{
	struct io_event events[DEPTH];
	int in_flight = DEPTH;

	for (int i = 0; i < DEPTH; i++)
		submit(&requests[i]);
	while (in_flight) {
		long count = syscall(SYS_io_getevents, aio, 1, DEPTH, events, NULL);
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
static void verify(int fd, bool write)
{
	for (int i = 0; i < DEPTH; i++) {
		char *buffer = (char *)(uintptr_t)requests[i].aio_buf;

		if (write) {
			memset(buffer, 0, size);
			if (pread(fd, buffer, size, requests[i].aio_offset) != size)
				err(1, "read");
		}
		check_pattern(buffer, size);
	}
}

int main(int argc, char **argv)
{
	struct workload workload = { .run = run, .warmup_ms = 30, .limit_ms = 60000 };
	char *block;
	bool write;
	int fd;

	if (argc != 5 || (strcmp(argv[2], "read") && strcmp(argv[2], "write")))
		errx(2, "usage: block-load DEVICE read|write SIZE MILLISECONDS");
	write = !strcmp(argv[2], "write");
	size = parse_number("SIZE", argv[3], 4096, MAX_SIZE) / 4096 * 4096;
	workload.duration_ms = parse_number("MILLISECONDS", argv[4], 1, workload.limit_ms / 2);
	fd = open(argv[1], O_RDWR | O_DIRECT | O_EXCL);
	if (fd < 0 || syscall(SYS_io_setup, DEPTH, &aio))
		err(1, "%s", argv[1]);

	/* The destination starts as zeroes, and the source as the pattern. */
	block = allocate(size);
	if (!write)
		fill_pattern(block, size);
	for (int i = 0; i < BLOCKS; i++)
		if (pwrite(fd, block, size, i * size) != size)
			err(1, "write");
	for (int i = 0; i < DEPTH; i++)
		prepare(i, fd, write);

	mlockall(MCL_CURRENT);
	measure(&workload, "block");
	verify(fd, write);
	return 0;
}
