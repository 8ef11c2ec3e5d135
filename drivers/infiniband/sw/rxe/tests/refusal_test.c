// SPDX-License-Identifier: GPL-2.0-only
/*
 * Tests of failures that only a kernel consumer can cause. Where the RDMA core would reject a call
 * first, the driver's op is called directly. A selftest also runs these cases, and checks the log
 * lines and trace events of each.
 */
#include "tests/fixture.h"

static const struct ib_device_ops *ops(struct kunit *test)
{
	return &((struct fixture *)test->priv)->ibdev->ops;
}

static void bad_port(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	struct ib_port_attr attr;

	KUNIT_EXPECT_EQ(test, ops(test)->query_port(fixture->ibdev, 2, &attr), -EINVAL);
}

static void bad_qp_port(struct kunit *test)
{
	struct ib_qp_attr attr = { .port_num = 3 };
	struct fixture *fixture = test->priv;

	KUNIT_EXPECT_EQ(test, ops(test)->modify_qp(fixture->requester, &attr, IB_QP_PORT, NULL),
			-EINVAL);
}

static void bad_pkey_index(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	u16 pkey;

	KUNIT_EXPECT_EQ(test, ops(test)->query_pkey(fixture->ibdev, 1, 5, &pkey), -EINVAL);
}

static void malformed_udata(struct kunit *test)
{
	struct ib_device_attr *attr = kunit_kzalloc(test, sizeof(*attr), GFP_KERNEL);
	struct ib_udata udata = { .inlen = 12 };
	struct fixture *fixture = test->priv;

	KUNIT_ASSERT_NOT_NULL(test, attr);
	KUNIT_EXPECT_EQ(test, ops(test)->query_device(fixture->ibdev, attr, &udata), -EINVAL);
}

static void unsupported_mask(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	struct ib_qp_attr attr = {};

	KUNIT_EXPECT_EQ(test, ib_modify_qp(fixture->requester, &attr, IB_QP_RATE_LIMIT),
			-EOPNOTSUPP);
}

static void cq_in_use(struct kunit *test)
{
	struct fixture *fixture = test->priv;

	KUNIT_EXPECT_EQ(test, ops(test)->destroy_cq(fixture->sends.cq, NULL), -EBUSY);
}

static void expect_refused(struct kunit *test, struct ib_send_wr *wr, int err)
{
	struct fixture *fixture = test->priv;
	const struct ib_send_wr *bad = NULL;

	KUNIT_EXPECT_EQ(test, ib_post_send(fixture->requester, wr, &bad), err);
	KUNIT_EXPECT_PTR_EQ(test, bad, (const struct ib_send_wr *)wr);
}

/* The request before the bad one runs, and the one after it does not. */
static void too_many_sges_in_a_chain(struct kunit *test)
{
	struct ib_sge sges[FIXTURE_SGES + 1] = {};
	struct ib_rdma_wr after = { .wr = { .wr_id = 3 } };
	struct ib_rdma_wr faulty = { .wr = { .next = &after.wr, .sg_list = sges, .num_sge = 5 } };
	struct ib_rdma_wr before = { .wr = { .next = &faulty.wr, .wr_id = 1 } };
	struct ib_rdma_wr later = { .wr = { .wr_id = 4 } };
	struct fixture *fixture = test->priv;
	const struct ib_send_wr *bad = NULL;

	KUNIT_EXPECT_EQ(test, ib_post_send(fixture->requester, &before.wr, &bad), -EINVAL);
	KUNIT_EXPECT_PTR_EQ(test, bad, (const struct ib_send_wr *)&faulty.wr);
	KUNIT_EXPECT_EQ(test, fixture_completion(test, &fixture->sends).wr_id, 1);
	KUNIT_ASSERT_EQ(test, ib_post_send(fixture->requester, &later.wr, NULL), 0);
	KUNIT_EXPECT_EQ(test, fixture_completion(test, &fixture->sends).wr_id, 4);
}

static void inline_too_long(struct kunit *test)
{
	struct ib_sge sge = fixture_sge(test, ((struct fixture *)test->priv)->source, 65);
	struct ib_send_wr wr = {
		.opcode = IB_WR_SEND,
		.send_flags = IB_SEND_INLINE,
		.sg_list = &sge,
		.num_sge = 1,
	};

	expect_refused(test, &wr, -EINVAL);
}

static void message_too_long(struct kunit *test)
{
	struct ib_sge sges[] = { { .length = SZ_2G }, { .length = SZ_2G } };
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = sges, .num_sge = 2 };

	expect_refused(test, &wr, -EINVAL);
}

static void refuse_atomic(struct kunit *test, u64 addr, u32 length)
{
	struct ib_sge sge = { .length = length };
	struct ib_atomic_wr wr = {
		.wr = { .opcode = IB_WR_ATOMIC_FETCH_AND_ADD, .sg_list = &sge, .num_sge = 1 },
		.remote_addr = addr,
	};

	expect_refused(test, &wr.wr, -EINVAL);
}

static void atomic_length(struct kunit *test)
{
	refuse_atomic(test, 8, 4);
}

static void atomic_alignment(struct kunit *test)
{
	refuse_atomic(test, 12, 8);
}

static void unsupported_opcode(struct kunit *test)
{
	struct ib_send_wr wr = { .opcode = IB_WR_LSO };

	expect_refused(test, &wr, -EINVAL);
}

static void send_before_rts(struct kunit *test)
{
	struct ib_send_wr wr = { .opcode = IB_WR_SEND };
	struct fixture *fixture = test->priv;

	fixture->requester = fixture_qp(test, IB_QPT_RC, NULL);
	expect_refused(test, &wr, -EINVAL);
}

/* With no receive posted, none of the SENDs completes. */
static void full_send_queue(struct kunit *test)
{
	struct ib_send_wr wr = { .opcode = IB_WR_SEND };
	struct fixture *fixture = test->priv;
	int i;

	for (i = 0; i < FIXTURE_DEPTH; i++)
		KUNIT_ASSERT_EQ(test, ib_post_send(fixture->requester, &wr, NULL), 0);
	expect_refused(test, &wr, -ENOMEM);
}

static void full_receive_queue(struct kunit *test)
{
	struct ib_recv_wr wrs[FIXTURE_DEPTH + 1] = {};
	struct fixture *fixture = test->priv;
	const struct ib_recv_wr *bad = NULL;
	int i;

	for (i = 0; i < FIXTURE_DEPTH; i++)
		wrs[i].next = &wrs[i + 1];
	KUNIT_EXPECT_EQ(test, ib_post_recv(fixture->responder, wrs, &bad), -ENOMEM);
	KUNIT_EXPECT_PTR_EQ(test, bad, (const struct ib_recv_wr *)&wrs[FIXTURE_DEPTH]);
}

static void receive_in_reset(struct kunit *test)
{
	struct ib_recv_wr wr = {};

	KUNIT_EXPECT_EQ(test, ib_post_recv(fixture_qp(test, IB_QPT_RC, NULL), &wr, NULL), -EINVAL);
}

static void too_many_srq_sges(struct kunit *test)
{
	struct ib_recv_wr wr = { .num_sge = FIXTURE_SGES + 1 };

	KUNIT_EXPECT_EQ(test, ib_post_srq_recv(fixture_srq(test), &wr, NULL), -EINVAL);
}

static void mr_too_large(struct kunit *test)
{
	struct fixture *fixture = test->priv;

	KUNIT_EXPECT_EQ(test, PTR_ERR(ib_alloc_mr(fixture->pd, IB_MR_TYPE_MEM_REG, 513)), -EINVAL);
}

static int map_two_ranges(struct kunit *test, enum ib_mr_type type, u32 page_size)
{
	struct fixture *fixture = test->priv;
	struct scatterlist sg[2];

	sg_init_table(sg, 2);
	fixture_set_range(&sg[0], fixture->target, 10);
	fixture_set_range(&sg[1], fixture->target + 20, 10);
	return ib_map_mr_sg(fixture_mr(test, type, 1), sg, 2, NULL, page_size);
}

static void bad_page_size(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, map_two_ranges(test, IB_MR_TYPE_MEM_REG, 512), -EINVAL);
}

static void short_mapping(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, map_two_ranges(test, IB_MR_TYPE_SG_GAPS, SZ_4K), 1);
}

static struct kunit_case refusal_cases[] = {
	KUNIT_CASE(bad_port),
	KUNIT_CASE(bad_qp_port),
	KUNIT_CASE(bad_pkey_index),
	KUNIT_CASE(malformed_udata),
	KUNIT_CASE(unsupported_mask),
	KUNIT_CASE(cq_in_use),
	KUNIT_CASE(too_many_sges_in_a_chain),
	KUNIT_CASE(inline_too_long),
	KUNIT_CASE(message_too_long),
	KUNIT_CASE(atomic_length),
	KUNIT_CASE(atomic_alignment),
	KUNIT_CASE(unsupported_opcode),
	KUNIT_CASE(send_before_rts),
	KUNIT_CASE(full_send_queue),
	KUNIT_CASE(full_receive_queue),
	KUNIT_CASE(receive_in_reset),
	KUNIT_CASE(too_many_srq_sges),
	KUNIT_CASE(mr_too_large),
	KUNIT_CASE(bad_page_size),
	KUNIT_CASE(short_mapping),
	{}
};

static struct kunit_suite refusal_suite = FIXTURE_SUITE("rxe_refusal", refusal_cases);

kunit_test_suite(refusal_suite);
