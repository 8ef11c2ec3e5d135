// SPDX-License-Identifier: GPL-2.0-only
/* Tests of the cursor and of fast registration. */
#include "memory/cursor.h"
#include "tests/fixture.h"

static int read_from(struct rxe_cursor *cursor, u8 *to, u32 len)
{
	while (len) {
		u8 *from;
		int taken = rxe_cursor_take(cursor, len, &from);

		if (taken < 0)
			return taken;
		memcpy(to, from, taken);
		to += taken;
		len -= taken;
	}
	return 0;
}

static int read_through_cursor(struct kunit *test, const struct rxe_sge *sges, u32 num_sge,
			       u32 offset, u32 length, bool user)
{
	struct fixture *fixture = test->priv;
	struct rxe_id id = RXE_ID(to_rxe_dev(fixture->ibdev), "qp");
	struct rxe_cursor cursor = { .who = { .id = &id, .user = user } };
	int err;

	rcu_read_lock();
	local_bh_disable();
	rxe_cursor_seek(&cursor, fixture->pd, sges, num_sge, offset, 0);
	err = read_from(&cursor, fixture->target, length);
	rxe_cursor_release(&cursor);
	local_bh_enable();
	rcu_read_unlock();
	return err;
}

static void cursor_walks_sges_from_any_offset(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	u8 *source = fixture->source;
	struct ib_mr *mr = fixture_region(test, source + 10, 20);
	u32 dma = fixture->pd->local_dma_lkey, offset;
	const struct rxe_sge sges[] = {
		{ (uintptr_t)source, 11, dma },
		{ 0, 0, 0xbad },
		{ mr->iova + 1, 19, mr->lkey },
		{ (uintptr_t)source + 30, 1, dma },
	};

	for (offset = 0; offset <= 31; offset++) {
		KUNIT_ASSERT_EQ(test, 0,
				read_through_cursor(test, sges, 4, offset, 31 - offset, false));
		KUNIT_EXPECT_MEMEQ(test, fixture->target, source + offset, 31 - offset);
	}
	KUNIT_EXPECT_EQ(test, read_through_cursor(test, sges, 4, 0, 32, false), -EMSGSIZE);
}

static void cursor_keeps_to_what_a_key_covers(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	struct ib_mr *mr = fixture_region(test, fixture->source + 100, 100);
	struct rxe_sge dma = { (uintptr_t)fixture->source, 1, fixture->pd->local_dma_lkey };
	const struct rxe_sge refused[] = {
		{ mr->iova - 1, 2, mr->lkey },
		{ mr->iova + 99, 2, mr->lkey },
		{ mr->iova, 101, mr->lkey },
		{ mr->iova + 1, U32_MAX, mr->lkey },
		{ U64_MAX, 2, mr->lkey },
		{ mr->iova, 1, mr->lkey ^ 1 },
		{ mr->iova, 1, 0 },
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(refused); i++)
		KUNIT_EXPECT_EQ_MSG(test, read_through_cursor(test, &refused[i], 1, 0, 1, false),
				    -EACCES, "SGE %d", i);
	KUNIT_EXPECT_EQ(test, read_through_cursor(test, &dma, 1, 0, 1, true), -EACCES);
	KUNIT_EXPECT_EQ(test, fixture->target[0], 0);
}

static void gaps_make_one_region(struct kunit *test)
{
	static const struct { u32 offset, length; } ranges[] = {
		{ 9000, 1 }, { 3, 5000 }, { 5003, 7 }, { 70001, 4099 }, { 20000, 0 }, { 8191, 2 },
	};
	struct ib_mr *mr = fixture_mr(test, IB_MR_TYPE_SG_GAPS, ARRAY_SIZE(ranges));
	struct scatterlist sg[ARRAY_SIZE(ranges)];
	struct fixture *fixture = test->priv;
	u8 *source = fixture->source, *echo = source + SZ_64K;
	u32 i, done = 0;

	sg_init_table(sg, ARRAY_SIZE(sg));
	for (i = 0; i < ARRAY_SIZE(ranges); i++)
		fixture_set_range(&sg[i], fixture->target + ranges[i].offset, ranges[i].length);
	KUNIT_ASSERT_EQ(test, ib_map_mr_sg(mr, sg, i, NULL, SZ_4K), i);
	/* NFS rewrites the top half of the iova after mapping. */
	mr->iova = (u32)mr->iova | 0x1234ULL << 32;
	KUNIT_ASSERT_EQ(test, fixture_register(test, mr), IB_WC_SUCCESS);

	KUNIT_ASSERT_EQ(test, IB_WC_SUCCESS,
			fixture_rdma(test, IB_WR_RDMA_WRITE, source, mr->iova, mr->rkey,
				     mr->length));
	KUNIT_ASSERT_EQ(test, IB_WC_SUCCESS,
			fixture_rdma(test, IB_WR_RDMA_READ, echo, mr->iova, mr->rkey, mr->length));
	KUNIT_EXPECT_MEMEQ(test, echo, source, mr->length);

	for (i = 0; i < ARRAY_SIZE(ranges); done += ranges[i++].length) {
		u8 *range = fixture->target + ranges[i].offset;

		KUNIT_EXPECT_MEMEQ(test, range, source + done, ranges[i].length);
		memset(range, 0, ranges[i].length);
	}
	KUNIT_EXPECT_EQ(test, done, mr->length);
	KUNIT_EXPECT_NULL(test, memchr_inv(fixture->target, 0, FIXTURE_BUFFER_LEN));
}

static void every_advertised_page_size_works(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	unsigned long sizes = fixture->ibdev->attrs.page_size_cap;
	u8 *target = fixture->target + 777;
	u32 length = 40000, shift;
	struct scatterlist sg;

	KUNIT_ASSERT_NE(test, sizes, 0);
	sg_init_table(&sg, 1);
	fixture_set_range(&sg, target, length);
	for_each_set_bit(shift, &sizes, BITS_PER_LONG) {
		struct ib_mr *mr = fixture_mr(test, IB_MR_TYPE_MEM_REG, 11);
		u8 *source = fixture->source + shift;

		KUNIT_ASSERT_EQ(test, ib_map_mr_sg(mr, &sg, 1, NULL, BIT(shift)), 1);
		KUNIT_ASSERT_EQ(test, fixture_register(test, mr), IB_WC_SUCCESS);
		KUNIT_ASSERT_EQ(test, IB_WC_SUCCESS, fixture_rdma(test, IB_WR_RDMA_WRITE, source,
								  mr->iova, mr->rkey, length));
		KUNIT_EXPECT_EQ_MSG(test, memcmp(target, source, length), 0, "2^%u", shift);
	}
	KUNIT_EXPECT_EQ(test, target[-1] | target[length], 0);
}

static void pages_stop_at_a_gap_and_at_capacity(struct kunit *test)
{
	struct ib_mr *mr = fixture_mr(test, IB_MR_TYPE_MEM_REG, 2);
	struct fixture *fixture = test->priv;
	struct scatterlist sg[3];
	unsigned int offset = 0;

	sg_init_table(sg, 3);
	fixture_set_range(&sg[0], fixture->target + SZ_8K + 96, SZ_4K - 96);
	fixture_set_range(&sg[1], fixture->target, 100);
	fixture_set_range(&sg[2], fixture->target + 200, 100);
	KUNIT_EXPECT_EQ(test, ib_map_mr_sg(mr, sg, 3, NULL, SZ_4K), 2);
	KUNIT_ASSERT_EQ(test, mr->length, SZ_4K + 4);
	KUNIT_ASSERT_EQ(test, fixture_register(test, mr), IB_WC_SUCCESS);
	KUNIT_ASSERT_EQ(test, IB_WC_SUCCESS, fixture_rdma(test, IB_WR_RDMA_WRITE, fixture->source,
							  mr->iova, mr->rkey, mr->length));
	KUNIT_EXPECT_MEMEQ(test, fixture->target, fixture->source + SZ_4K - 96, 100);

	fixture_set_range(&sg[0], fixture->target, SZ_16K);
	KUNIT_EXPECT_EQ(test, ib_map_mr_sg(mr, sg, 1, &offset, SZ_4K), 0);
	KUNIT_EXPECT_EQ(test, offset, mr->length);
	KUNIT_EXPECT_LE(test, mr->length, SZ_8K);
}

static enum ib_wc_status invalidate(struct kunit *test, u32 key)
{
	struct ib_send_wr wr = { .opcode = IB_WR_LOCAL_INV, .ex.invalidate_rkey = key };
	struct fixture *fixture = test->priv;

	return fixture_run(test, fixture->responder, &wr);
}

static void remapping_leaves_the_live_mapping(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	u8 *first = fixture->target, *second = first + 1000;
	struct ib_mr *mr = fixture_region(test, first, 8);
	u32 old_key = mr->rkey;
	struct scatterlist sg;

	sg_init_table(&sg, 1);
	fixture_set_range(&sg, second, 8);
	ib_update_fast_reg_key(mr, ib_inc_rkey(old_key));
	KUNIT_ASSERT_EQ(test, ib_map_mr_sg(mr, &sg, 1, NULL, SZ_4K), 1);
	KUNIT_ASSERT_EQ(test, IB_WC_SUCCESS, fixture_rdma(test, IB_WR_RDMA_WRITE, fixture->source,
							  (uintptr_t)first, old_key, 8));
	KUNIT_EXPECT_MEMEQ(test, first, fixture->source, 8);

	KUNIT_ASSERT_EQ(test, invalidate(test, old_key), IB_WC_SUCCESS);
	KUNIT_ASSERT_EQ(test, invalidate(test, old_key), IB_WC_SUCCESS);
	KUNIT_ASSERT_EQ(test, fixture_register(test, mr), IB_WC_SUCCESS);
	KUNIT_ASSERT_EQ(test, IB_WC_SUCCESS,
			fixture_rdma(test, IB_WR_RDMA_WRITE, first, mr->iova, mr->rkey, 8));
	KUNIT_EXPECT_MEMEQ(test, second, fixture->source, 8);
	KUNIT_EXPECT_EQ(test, IB_WC_REM_ACCESS_ERR,
			fixture_rdma(test, IB_WR_RDMA_WRITE, first, mr->iova, old_key, 8));
	fixture_expect_event(test, IB_EVENT_QP_ACCESS_ERR);
}

static void a_send_invalidates_a_fast_mr(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	struct ib_mr *mr = fixture_region(test, fixture->target, 8);
	struct ib_send_wr wr = { .opcode = IB_WR_SEND_WITH_INV, .ex.invalidate_rkey = mr->rkey };
	struct ib_wc wc;

	fixture_post_receive(test, fixture->responder, fixture->target, 0);
	KUNIT_ASSERT_EQ(test, fixture_run(test, fixture->requester, &wr), IB_WC_SUCCESS);
	wc = fixture_completion(test, &fixture->receives);
	KUNIT_EXPECT_EQ(test, wc.wc_flags, IB_WC_WITH_INVALIDATE);
	KUNIT_EXPECT_EQ(test, wc.ex.invalidate_rkey, mr->rkey);
	KUNIT_EXPECT_EQ(test, fixture_register(test, mr), IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, fixture_register(test, mr), IB_WC_LOC_QP_OP_ERR);
}

/* The SEND gets RNR NAKs until a receive is posted, so its MR is read more than once. */
static void an_invalidate_waits_for_a_send_that_needs_the_key(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	struct ib_mr *mr = fixture_region(test, fixture->source, 3000);
	struct ib_sge sge = { mr->iova, 3000, mr->lkey };
	struct ib_send_wr inv = { .opcode = IB_WR_LOCAL_INV, .ex.invalidate_rkey = mr->lkey };
	struct ib_send_wr send = {
		.next = &inv,
		.opcode = IB_WR_SEND,
		.sg_list = &sge,
		.num_sge = 1,
	};
	struct ib_wc wc;

	KUNIT_ASSERT_EQ(test, ib_post_send(fixture->requester, &send, NULL), 0);
	fixture_post_receive(test, fixture->responder, fixture->target, 3000);
	KUNIT_EXPECT_EQ(test, fixture_completion(test, &fixture->sends).status, IB_WC_SUCCESS);
	wc = fixture_completion(test, &fixture->sends);
	KUNIT_EXPECT_EQ(test, wc.status, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, wc.opcode, IB_WC_LOCAL_INV);
	KUNIT_EXPECT_MEMEQ(test, fixture->target, fixture->source, 3000);
}

static void the_dma_key_has_no_remote_rights(struct kunit *test)
{
	struct fixture *fixture = test->priv;

	KUNIT_EXPECT_EQ(test, IB_WC_REM_ACCESS_ERR,
			fixture_rdma(test, IB_WR_RDMA_READ, fixture->target,
				     (uintptr_t)fixture->source, fixture->pd->local_dma_lkey, 64));
	KUNIT_EXPECT_NULL(test, memchr_inv(fixture->target, 0, 64));
}

static struct kunit_case memory_cases[] = {
	KUNIT_CASE(cursor_walks_sges_from_any_offset),
	KUNIT_CASE(cursor_keeps_to_what_a_key_covers),
	KUNIT_CASE(gaps_make_one_region),
	KUNIT_CASE(every_advertised_page_size_works),
	KUNIT_CASE(pages_stop_at_a_gap_and_at_capacity),
	KUNIT_CASE(remapping_leaves_the_live_mapping),
	KUNIT_CASE(a_send_invalidates_a_fast_mr),
	KUNIT_CASE(an_invalidate_waits_for_a_send_that_needs_the_key),
	KUNIT_CASE(the_dma_key_has_no_remote_rights),
	{}
};

static struct kunit_suite memory_suite = FIXTURE_SUITE("rxe_memory", memory_cases);

kunit_test_suite(memory_suite);
