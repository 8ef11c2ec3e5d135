// SPDX-License-Identifier: GPL-2.0-only
/* One direct operation on a block device. The exit status is its errno. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/hdreg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

static int show_geometry(int fd)
{
	struct hd_geometry geometry;

	if (ioctl(fd, HDIO_GETGEO, &geometry))
		return -1;
	return printf("%u %u %u\n", geometry.cylinders, geometry.heads, geometry.sectors);
}

static long run(const char *op, int fd, uint64_t offset, uint64_t length)
{
	struct iovec vec = { aligned_alloc(4096, length), length };
	uint64_t range[] = { offset, length };

	if (!vec.iov_base)
		return -1;
	memset(vec.iov_base, 'w', length);

	if (!strcmp(op, "read"))
		return preadv(fd, &vec, 1, offset);
	if (!strcmp(op, "write"))
		return pwritev(fd, &vec, 1, offset);
	if (!strcmp(op, "fua"))
		return pwritev2(fd, &vec, 1, offset, RWF_DSYNC);
	if (!strcmp(op, "flush"))
		return fsync(fd);
	if (!strcmp(op, "discard"))
		return ioctl(fd, BLKDISCARD, range);
	if (!strcmp(op, "erase"))
		return ioctl(fd, BLKSECDISCARD, range);
	if (!strcmp(op, "zero"))
		return ioctl(fd, BLKZEROOUT, range);
	if (!strcmp(op, "punch"))
		return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length);
	if (!strcmp(op, "geometry"))
		return show_geometry(fd);
	errx(EINVAL, "unknown operation %s", op);
}

int main(int argc, char **argv)
{
	int fd;

	if (argc != 5)
		errx(EINVAL, "usage: block_op OPERATION DEVICE OFFSET LENGTH");
	fd = open(argv[2], O_DIRECT | (strcmp(argv[1], "read") ? O_RDWR : O_RDONLY));
	if (fd < 0 || run(argv[1], fd, atoll(argv[3]), atoll(argv[4])) < 0)
		err(errno, "%s", argv[1]);
	return 0;
}
