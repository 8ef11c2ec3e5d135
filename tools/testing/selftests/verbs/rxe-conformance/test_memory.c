// SPDX-License-Identifier: GPL-2.0-only
/* Every kind of memory, behind every kind of region, gives the right data or a clean error. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "endpoint.h"
#include "suites.h"
#include "system.h"

#define PAGE		(4 * KIB)
#define AREA_LEN	(2 * PAGE)
#define HUGE_LEN	(2 * MIB)
#define READ_WRITE	(PROT_READ | PROT_WRITE)
/* Across the boundary of the two pages */
#define START		100
#define LEN		6000
#define VIDEO_ROM	0xc0000

enum rights { NOTHING, READS, READS_AND_WRITES };
enum region { PINNED, EXPLICIT, IMPLICIT };

struct kind {
	const char *name;
	u8 *(*make)(void);
	enum rights rights;
};

static struct endpoint a, b;

static u8 *map(size_t len, int protection, int flags, int fd, off_t offset)
{
	u8 *area = mmap(NULL, len, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, offset);

	CHECK(area != MAP_FAILED);
	return area;
}

static u8 *filled(u8 *area)
{
	return memcpy(area, pattern(random_u64()), AREA_LEN);
}

static int sized(int fd)
{
	CHECK(fd >= 0 && !ftruncate(fd, AREA_LEN));
	return fd;
}

static int file_with_data(void)
{
	int fd = sized(memfd_create("data", 0));

	CHECK_EQ(write(fd, pattern(3), AREA_LEN), AREA_LEN);
	return fd;
}

static u8 *secret(void)
{
	int fd = sized(syscall(SYS_memfd_secret, 0));

	return filled(map(AREA_LEN, READ_WRITE, MAP_SHARED, fd, 0));
}

static u8 *device(void)
{
	int fd = open("/dev/mem", O_RDWR);

	CHECK(fd >= 0);
	return map(AREA_LEN, READ_WRITE, MAP_SHARED, fd, VIDEO_ROM);
}

static u8 *hugetlb(void)
{
	override_file("/proc/sys/vm/nr_hugepages", "1");
	return filled(map(HUGE_LEN, READ_WRITE, MAP_PRIVATE | MAP_HUGETLB, -1, 0));
}

static u8 *thp(void)
{
	u8 *area = (u8 *)roundup((uintptr_t)alloc_pages(2 * HUGE_LEN), (uintptr_t)HUGE_LEN);

	CHECK(!madvise(area, HUGE_LEN, MADV_HUGEPAGE));
	filled(area);
	CHECK_GE(number_after(read_file("/proc/self/smaps_rollup"), "AnonHugePages:"), 2048);
	return area;
}

static u8 *dax(void)
{
	int fd = open(options.dax ?: "", O_RDWR);

	CHECK(fd >= 0);
	return filled(map(HUGE_LEN, READ_WRITE, MAP_SHARED, fd, 0));
}

static u8 *zero_page(void)
{
	return map(AREA_LEN, PROT_READ, MAP_PRIVATE, -1, 0);
}

static u8 *no_access(void)
{
	return map(AREA_LEN, PROT_NONE, MAP_PRIVATE, -1, 0);
}

static u8 *vdso(void)
{
	return (u8 *)getauxval(AT_SYSINFO_EHDR);
}

static u8 *shared_file(void)
{
	return map(AREA_LEN, READ_WRITE, MAP_SHARED, file_with_data(), 0);
}

static u8 *private_file(void)
{
	return map(AREA_LEN, READ_WRITE, MAP_PRIVATE, file_with_data(), 0);
}

static u8 *read_only_file(void)
{
	return map(AREA_LEN, PROT_READ, MAP_SHARED, file_with_data(), 0);
}

static u8 *truncated_file(void)
{
	int fd = file_with_data();
	u8 *area = filled(map(AREA_LEN, READ_WRITE, MAP_SHARED, fd, 0));

	CHECK(!ftruncate(fd, PAGE));
	return area;
}

static int watch(u8 *area, u64 features, u64 mode)
{
	struct uffdio_register range = { { (uintptr_t)area, AREA_LEN }, mode };
	struct uffdio_api api = { UFFD_API, features };
	int fd = syscall(SYS_userfaultfd, 0);

	CHECK(fd >= 0 && !ioctl(fd, UFFDIO_API, &api) && !ioctl(fd, UFFDIO_REGISTER, &range));
	return fd;
}

static u8 *userfaultfd_missing(void)
{
	u8 *area = alloc_pages(AREA_LEN);

	watch(area, UFFD_FEATURE_SIGBUS, UFFDIO_REGISTER_MODE_MISSING);
	return area;
}

static u8 *userfaultfd_filled(void)
{
	u8 *area = alloc_pages(AREA_LEN);
	struct uffdio_copy copy = { (uintptr_t)area, (uintptr_t)pattern(0), AREA_LEN };

	CHECK(!ioctl(watch(area, 0, UFFDIO_REGISTER_MODE_MISSING), UFFDIO_COPY, &copy));
	return area;
}

static u8 *userfaultfd_protected(void)
{
	u8 *area = filled(alloc_pages(AREA_LEN));
	struct uffdio_writeprotect range = { { (uintptr_t)area, AREA_LEN },
					     UFFDIO_WRITEPROTECT_MODE_WP };
	int fd = watch(area, UFFD_FEATURE_SIGBUS, UFFDIO_REGISTER_MODE_WP);

	CHECK(!ioctl(fd, UFFDIO_WRITEPROTECT, &range));
	return area;
}

/* Nobody ever answers. Pinning would wait, as the process's own access would. */
static u8 *userfaultfd_silent(void)
{
	u8 *area = alloc_pages(AREA_LEN);

	watch(area, 0, UFFDIO_REGISTER_MODE_MISSING);
	return area;
}

static u8 *ring(void)
{
	struct setup setup = default_setup(IBV_QPT_RC);
	static struct endpoint owner;

	setup.map_rings = true;
	endpoint_open(&owner, options.near_device, &setup);
	CHECK_GE(owner.send_ring.slot_len * owner.send_ring.mask, AREA_LEN);
	return (u8 *)owner.send_ring.shared;
}

static const struct kind kinds[] = {
	{ "secret", secret, NOTHING },
	{ "device", device, NOTHING },
	{ "hugetlb", hugetlb, READS_AND_WRITES },
	{ "thp", thp, READS_AND_WRITES },
	{ "dax", dax, READS_AND_WRITES },
	{ "zero_page", zero_page, READS },
	{ "no_access", no_access, NOTHING },
	{ "vdso", vdso, READS },
	{ "shared_file", shared_file, READS_AND_WRITES },
	{ "private_file", private_file, READS_AND_WRITES },
	{ "read_only_file", read_only_file, READS },
	{ "truncated_file", truncated_file, NOTHING },
	{ "userfaultfd_missing", userfaultfd_missing, NOTHING },
	{ "userfaultfd_filled", userfaultfd_filled, READS_AND_WRITES },
	{ "userfaultfd_protected", userfaultfd_protected, READS },
	{ "userfaultfd_silent", userfaultfd_silent, NOTHING },
	{ "ring", ring, READS_AND_WRITES },
};

static struct ibv_mr *register_area(struct endpoint *owner, u8 *area, enum region region,
				    bool target)
{
	u32 access = (target ? ACCESS_ALL : IBV_ACCESS_REMOTE_READ) |
		     (region == PINNED ? 0 : IBV_ACCESS_ON_DEMAND);

	if (region == IMPLICIT)
		return ibv_reg_mr(owner->pd, NULL, SIZE_MAX, access);
	return ibv_reg_mr(owner->pd, area, AREA_LEN, access);
}

/* Between @bytes, which are @b's if @remote, and the other end's own buffer */
static void transfer(u8 *bytes, struct ibv_mr *mr, bool target, bool remote, bool works)
{
	u8 *other = remote ? a.buffer : b.buffer;
	struct request rq;

	memcpy(other, pattern(random_u64()), LEN);
	prepare(&rq, &a, target == remote ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, LEN);
	if (remote)
		aim(&rq, (uintptr_t)bytes, mr->rkey);
	else
		rq.sge = (struct ibv_sge){ (uintptr_t)bytes, LEN, mr->lkey };
	post(&a, &rq);
	if (works) {
		SEND_DONE(&a);
		CHECK_BYTES(bytes, other, LEN);
		return;
	}
	EXPECT_SEND(&a, remote ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_PROT_ERR);
	endpoint_reset(&a);
	endpoint_reset(&b);
	pair_connect(&a, &b);
}

static void use(const struct kind *kind, u8 *area, enum region region, bool target, bool remote)
{
	bool works = kind->rights >= (target ? READS_AND_WRITES : READS);
	struct ibv_mr *mr;

	step("region %d, as the %s %s", region, remote ? "remote" : "local",
	     target ? "target" : "source");
	mr = register_area(remote ? &b : &a, area, region, target);
	CHECK_EQ(!!mr, works || region != PINNED);
	if (!mr)
		return;
	transfer(area + START, mr, target, remote, works);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
}

static void kind(const void *row)
{
	const struct kind *kind = row;
	u8 *area = kind->make();

	pair_open_default(&a, &b, IBV_QPT_RC);
	for (int region = IMPLICIT; region >= PINNED + row_is(row, "userfaultfd_silent"); region--)
		for (int role = 0; role < 4; role++)
			use(kind, area, region, role / 2, role % 2);
}

/* A pinned region keeps the pages that the file has lost. An on-demand one must not. */
static void truncated_while_registered(void)
{
	pair_open_default(&a, &b, IBV_QPT_RC);
	for (int region = PINNED; region <= IMPLICIT; region++) {
		int fd = file_with_data();
		u8 *area = map(AREA_LEN, READ_WRITE, MAP_SHARED, fd, 0);
		struct ibv_mr *mr = register_area(&b, area, region, true);
		struct request rq;

		step("region %d", region);
		CHECK(mr);
		transfer(area + START, mr, true, true, true);
		CHECK(!ftruncate(fd, 0));
		if (region != PINNED) {
			transfer(area + START, mr, true, true, false);
			continue;
		}
		prepare(&rq, &a, IBV_WR_RDMA_READ, LEN);
		rq.sge.addr += LEN;
		aim(&rq, (uintptr_t)area + START, mr->rkey);
		post(&a, &rq);
		SEND_DONE(&a);
		CHECK_BYTES(a.buffer + LEN, a.buffer, LEN);
	}
}

void suite_memory(void)
{
	RUN_TABLE(kind, kinds);
	RUN(truncated_while_registered);
}
