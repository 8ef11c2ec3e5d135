// SPDX-License-Identifier: GPL-2.0-only
/* Pinned regions: address translation, and atomics on them. */
#include <pthread.h>
#include <sys/mman.h>

#include "ring.h"
#include "suites.h"

#define HUGE_LEN	(2UL * MIB)

static struct endpoint a, b;

/* Writes the region, whole and in part, and reads it back. */
static void check_region(u8 *start, u32 len, u64 iova)
{
	struct ibv_mr *mr = ibv_reg_mr_iova2(b.pd, start, len, iova, ACCESS_ALL);

	CHECK(mr);
	CHECK(mr->lkey && mr->lkey == mr->rkey);
	for (int i = 0; i < 4; i++) {
		u32 offset = i ? random_below(len) : 0, count = len - offset;
		const u8 *data = pattern(random_u64());
		struct request rq;

		memset(start - 1, GUARD, len + 2);
		memcpy(a.buffer, data, count);
		prepare(&rq, &a, IBV_WR_RDMA_WRITE, count);
		aim(&rq, iova + offset, mr->rkey);
		post(&a, &rq);
		SEND_DONE(&a);
		CHECK_BYTES(start + offset, data, count);
		CHECK(untouched(start - 1, offset + 1) && untouched(start + len, 1));

		memset(a.buffer, 0, count);
		rq.wr.opcode = IBV_WR_RDMA_READ;
		post(&a, &rq);
		SEND_DONE(&a);
		CHECK_BYTES(a.buffer, data, count);
	}
	CHECK_EQ(ibv_dereg_mr(mr), 0);
}

static void open_with_pages(u32 count)
{
	struct setup setup = default_setup(IBV_QPT_RC);

	setup.buffer_len = count * getpagesize();
	pair_open(&a, &b, &setup);
}

static void any_start_and_iova(void)
{
	const u32 page = getpagesize();

	open_with_pages(13);
	for (int i = 0; i < 12; i++) {
		u32 offset = page + RANDOM_OF(0, 1, page - 1, random_below(page));
		u32 len = RANDOM_OF(1, page, page + 1, 1 + random_below(10 * page));
		u64 base = RANDOM_OF(0, (uintptr_t)b.buffer + page, 1ULL << 63, -16ULL * page);

		step("%u bytes at offset %u, iova base %#llx", len, offset, base);
		check_region(b.buffer + offset, len, base + offset % page);
	}
}

static void pages_in_reverse_order(void)
{
	const u32 page = getpagesize(), count = 12;
	u8 *area = alloc_pages(count * page);
	int fd = memfd_create("pages", 0);

	CHECK(!ftruncate(fd, count * page));
	for (u32 i = 0; i < count; i++)
		CHECK(mmap(area + i * page, page, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd,
			   (count - 1 - i) * page) != MAP_FAILED);
	open_with_pages(count);
	check_region(area + 7, (count - 1) * page, (uintptr_t)area + 7);
}

static void across_huge_pages(void)
{
	u8 *area = (u8 *)roundup((uintptr_t)alloc_pages(3 * HUGE_LEN), HUGE_LEN);
	u8 *start = area + HUGE_LEN - 30001;

	CHECK(!madvise(area, 2 * HUGE_LEN, MADV_HUGEPAGE));
	pair_open_default(&a, &b, IBV_QPT_RC);
	check_region(start, 60000, (uintptr_t)start);
}

static void optional_access_bits_are_ignored(void)
{
	pair_open_default(&a, &b, IBV_QPT_RC);
	b.mr = register_range(&b, 0, 4000, ACCESS_ALL | IBV_ACCESS_RELAXED_ORDERING);
	pair_check_works(&a, &b);
}

static void read_only_memory_can_be_sent(void)
{
	u8 *page = memcpy(alloc_pages(KIB), pattern(0), KIB);

	CHECK(!mprotect(page, KIB, PROT_READ));
	pair_open_default(&a, &b, IBV_QPT_RC);
	CHECK(!ibv_reg_mr(a.pd, page, KIB, IBV_ACCESS_LOCAL_WRITE));
	a.buffer = page;
	a.mr = register_range(&a, 0, KIB, 0);
	post_op(&a, IBV_WR_RDMA_WRITE, KIB);
	SEND_DONE(&a);
	CHECK_BYTES(b.buffer, pattern(0), KIB);
}

static void empty_sges_need_no_key(void)
{
	struct ibv_sge sges[3] = { { 1, 0, 0xdead }, {}, { -1, 0, 0 } };
	struct request rq;

	pair_open_default(&a, &b, IBV_QPT_RC);
	memcpy(a.buffer, pattern(0), 50);
	sges[1] = sge_at(&b, 0, 50);
	post_recv_list(&b, sges, 3);
	sges[1] = sge_at(&a, 0, 50);
	prepare(&rq, &a, IBV_WR_SEND, 0);
	rq.wr.sg_list = sges;
	rq.wr.num_sge = 3;
	post(&a, &rq);
	CHECK_EQ(RECV_DONE(&b).byte_len, 50);
	CHECK_BYTES(b.buffer, pattern(0), 50);
}

static void reregistration_takes_effect(const void *row)
{
	const u32 access = IBV_REREG_MR_CHANGE_ACCESS;
	struct ibv_mr *read_only;

	pair_open_default(&a, &b, IBV_QPT_RC);
	read_only = register_range(&b, 0, 8, 0);
	CHECK_EQ(uverbs_rereg_mr(read_only, access, b.pd, ACCESS_ALL), EOPNOTSUPP);
	CHECK_EQ(uverbs_rereg_mr(b.mr, IBV_REREG_MR_CHANGE_TRANSLATION, b.pd, 0), EOPNOTSUPP);
	CHECK_EQ(uverbs_rereg_mr(b.mr, access, b.pd, ACCESS_ALL), 0);
	pair_check_mix(&a, &b);
	if (row_is(row, "access"))
		CHECK_EQ(uverbs_rereg_mr(b.mr, access, b.pd, IBV_ACCESS_LOCAL_WRITE), 0);
	else
		CHECK_EQ(uverbs_rereg_mr(b.mr, IBV_REREG_MR_CHANGE_PD, ibv_alloc_pd(b.context), 0),
			 0);
	post_op(&a, IBV_WR_RDMA_READ, 8);
	EXPECT_SEND(&a, IBV_WC_REM_ACCESS_ERR);
}

static void *add_often(void *data)
{
	struct endpoint *ep = data;

	for (u32 i = 0; i < 20 * options.scale; i++) {
		for (int j = 0; j < 16; j++)
			post_op(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
		for (int j = 0; j < 16; j++)
			SEND_DONE(ep);
	}
	return NULL;
}

static void atomics_of_two_qps_do_not_collide(void)
{
	struct endpoint a2, b2;
	pthread_t thread;

	pair_open_default(&a, &b, IBV_QPT_RC);
	pair_siblings(&a2, &b2, &a, &b);
	memset(b.buffer, 0, 8);
	CHECK(!pthread_create(&thread, NULL, add_often, &a2));
	add_often(&a);
	CHECK(!pthread_join(thread, NULL));
	CHECK_EQ(*(u64 *)b.buffer, a.sends_posted + a2.sends_posted);
}

static void atomic_result_can_be_scattered(void)
{
	struct ibv_sge sges[2];
	struct request rq;

	pair_open_default(&a, &b, IBV_QPT_RC);
	memcpy(b.buffer, pattern(0), 8);
	sges[0] = sge_at(&a, 1, 3);
	sges[1] = sge_at(&a, getpagesize() - 2, 5);
	prepare(&rq, &a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	rq.wr.sg_list = sges;
	rq.wr.num_sge = 2;
	post(&a, &rq);
	SEND_DONE(&a);
	CHECK_BYTES(a.buffer + 1, pattern(0), 3);
	CHECK_BYTES(a.buffer + getpagesize() - 2, pattern(0) + 3, 5);
}

void suite_regions(void)
{
	static const char *const changes[] = { "access", "pd" };

	RUN(any_start_and_iova);
	RUN(pages_in_reverse_order);
	RUN(across_huge_pages);
	RUN(optional_access_bits_are_ignored);
	RUN(read_only_memory_can_be_sent);
	RUN(empty_sges_need_no_key);
	RUN_TABLE(reregistration_takes_effect, changes);
	RUN(atomics_of_two_qps_do_not_collide);
	RUN(atomic_result_can_be_scattered);
}
