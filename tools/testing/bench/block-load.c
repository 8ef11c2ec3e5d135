// SPDX-License-Identifier: GPL-2.0-only
/*
 * Random direct I/O that blocks instead of spinning. It overwrites the start of
 * the device. With "gapped", a request's buffer is 2 KiB of each of its pages.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lib/measure.h"

#define DEPTH 16
#define BLOCKS 64
#define PIECE 2048
#define MAX_SIZE (1 << 20)

struct slot {
	struct iocb iocb;
	struct iovec pieces[MAX_SIZE / PIECE];
};

static struct slot slots[DEPTH];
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
		submit(&slots[i].iocb);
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
				submit(&slots[events[i].data].iocb);
			else
				in_flight--;
		}
	}
}

static void prepare_slot(int index, int fd, bool write, bool gapped, const char *block)
{
	struct slot *slot = &slots[index];
	size_t length = gapped ? PIECE : size;
	char *buffer = allocate(2 * size);

	slot->iocb = (struct iocb) {
		.aio_data = index,
		.aio_fildes = fd,
		.aio_lio_opcode = write ? IOCB_CMD_PWRITEV : IOCB_CMD_PREADV,
		.aio_buf = (uintptr_t)slot->pieces,
		.aio_nbytes = size / length,
	};
	for (size_t i = 0; i < size / length; i++) {
		slot->pieces[i] = (struct iovec) { buffer + 2 * i * length, length };
		if (write)
			memcpy(slot->pieces[i].iov_base, block + i * length, length);
	}
}

/* Compare what the last request of each slot read, or wrote, with the pattern. */
static void verify(int fd, bool write, char *block)
{
	for (struct slot *slot = slots; slot < slots + DEPTH; slot++) {
		size_t length = slot->pieces[0].iov_len;

		memset(block, 0, size);
		if (!write) {
			for (size_t i = 0; i < size / length; i++)
				memcpy(block + i * length, slot->pieces[i].iov_base, length);
		} else if (pread(fd, block, size, slot->iocb.aio_offset) != size) {
			err(1, "read");
		}
		check_pattern(block, size);
	}
}

int main(int argc, char **argv)
{
	struct workload workload = { .run = run, .warmup_ms = 30, .limit_ms = 60000 };
	char *block;
	bool write;
	int fd;

	if (argc != 6 || (strcmp(argv[2], "read") && strcmp(argv[2], "write")) ||
	    (strcmp(argv[4], "aligned") && strcmp(argv[4], "gapped")))
		errx(2, "usage: block-load DEVICE read|write SIZE aligned|gapped MILLISECONDS");
	write = !strcmp(argv[2], "write");
	size = parse_number("SIZE", argv[3], 4096, MAX_SIZE) / 4096 * 4096;
	workload.duration_ms = parse_number("MILLISECONDS", argv[5], 1, workload.limit_ms / 2);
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
	fill_pattern(block, size);
	for (int i = 0; i < DEPTH; i++)
		prepare_slot(i, fd, write, !strcmp(argv[4], "gapped"), block);

	mlockall(MCL_CURRENT);
	measure(&workload, "block");
	verify(fd, write, block);
	return 0;
}
