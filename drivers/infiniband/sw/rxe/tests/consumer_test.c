// SPDX-License-Identifier: GPL-2.0-only
/* Tests of the verbs that only kernel consumers use, and of the contexts that they call from. */
#include "tests/fixture.h"

static void posts_with_interrupts_off(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	struct ib_sge sge = fixture_sge(test, fixture->source, 100000);
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };
	int err;

	fixture_post_receive(test, fixture->responder, fixture->target, 100000);
	local_irq_disable();
	err = ib_post_send(fixture->requester, &wr, NULL);
	local_irq_enable();
	KUNIT_ASSERT_EQ(test, err, 0);
	KUNIT_EXPECT_EQ(test, fixture_completion(test, &fixture->receives).byte_len, 100000);
	KUNIT_EXPECT_EQ(test, memcmp(fixture->target, fixture->source, 100000), 0);
}

static void inline_data_is_copied_by_the_post(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	char head[] = "in", tail[] = "line";
	struct ib_sge sges[] = { { (uintptr_t)head, 2 }, { (uintptr_t)tail, 5 } };
	struct ib_send_wr wr = {
		.opcode = IB_WR_SEND,
		.send_flags = IB_SEND_INLINE,
		.sg_list = sges,
		.num_sge = 2,
	};

	KUNIT_ASSERT_EQ(test, ib_post_send(fixture->requester, &wr, NULL), 0);
	memzero_explicit(tail, sizeof(tail));
	fixture_post_receive(test, fixture->responder, fixture->target, 7);
	KUNIT_EXPECT_EQ(test, fixture_completion(test, &fixture->receives).status, IB_WC_SUCCESS);
	KUNIT_EXPECT_STREQ(test, (char *)fixture->target, "inline");
}

static void atomics_work_in_host_order(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	u64 *word = (u64 *)fixture->target, *old = word + 1;
	struct ib_mr *mr = fixture_region(test, word, 8);
	struct ib_sge sge = fixture_sge(test, old, 8);
	struct ib_atomic_wr wr = {
		.wr = { .opcode = IB_WR_ATOMIC_FETCH_AND_ADD, .sg_list = &sge, .num_sge = 1 },
		.remote_addr = mr->iova,
		.rkey = mr->rkey,
		.compare_add = 0x100000001,
		.swap = 7,
	};

	KUNIT_ASSERT_EQ(test, fixture_run(test, fixture->requester, &wr.wr), IB_WC_SUCCESS);
	wr.wr.opcode = IB_WR_ATOMIC_CMP_AND_SWP;
	KUNIT_ASSERT_EQ(test, fixture_run(test, fixture->requester, &wr.wr), IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, *old, 0x100000001);
	KUNIT_EXPECT_EQ(test, *word, 7);
}

static void datagrams_say_where_they_came_from(struct kunit *test)
{
	struct ib_qp *qp = fixture_qp(test, IB_QPT_UD, NULL);
	struct rdma_ah_attr address = fixture_address(), queried;
	struct fixture *fixture = test->priv;
	struct ib_sge sge = fixture_sge(test, fixture->source, 33);
	struct ib_ud_wr wr = {
		.wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 },
		.ah = fixture_ah(test),
		.remote_qpn = qp->qp_num,
		.remote_qkey = FIXTURE_QKEY,
	};
	struct ib_grh *grh = (struct ib_grh *)fixture->target;
	struct ib_wc wc;

	address.grh.hop_limit = 9;
	KUNIT_ASSERT_EQ(test, rdma_modify_ah(wr.ah, &address), 0);
	KUNIT_ASSERT_EQ(test, rdma_query_ah(wr.ah, &queried), 0);
	KUNIT_EXPECT_EQ(test, queried.grh.hop_limit, 9);

	fixture_connect(test, qp, 0);
	fixture_post_receive(test, qp, fixture->target, 100);
	KUNIT_ASSERT_EQ(test, fixture_run(test, qp, &wr.wr), IB_WC_SUCCESS);
	wc = fixture_completion(test, &fixture->receives);
	KUNIT_EXPECT_EQ(test, wc.byte_len, 40 + 33);
	KUNIT_EXPECT_EQ(test, wc.src_qp, qp->qp_num);
	KUNIT_EXPECT_EQ(test, wc.wc_flags, IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE);
	KUNIT_EXPECT_EQ(test, wc.network_hdr_type, RDMA_NETWORK_IPV6);
	KUNIT_EXPECT_EQ(test, grh->hop_limit, 9);
	KUNIT_EXPECT_MEMEQ(test, &grh->sgid, &address.grh.dgid, sizeof(grh->sgid));
	KUNIT_EXPECT_MEMEQ(test, grh + 1, fixture->source, 33);
}

/* Follows the steps of ib_drain_qp(), which posts a WRITE to a QP of any type. */
static void posts_in_err_flush_in_order(struct kunit *test)
{
	struct ib_rdma_wr wr = { .wr = { .opcode = IB_WR_RDMA_WRITE } };
	struct ib_qp *qp = fixture_qp(test, IB_QPT_UD, NULL);
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct fixture *fixture = test->priv;
	int i;

	fixture_connect(test, qp, 0);
	fixture_post_receive(test, qp, fixture->target, 1);
	for (i = 0; i < 2; i++)
		KUNIT_ASSERT_EQ(test, ib_modify_qp(qp, &attr, IB_QP_STATE), 0);
	fixture_post_receive(test, qp, fixture->target + 1, 1);

	KUNIT_EXPECT_EQ(test, fixture_run(test, qp, &wr.wr), IB_WC_WR_FLUSH_ERR);
	for (i = 0; i < 2; i++) {
		struct ib_wc wc = fixture_completion(test, &fixture->receives);

		KUNIT_EXPECT_EQ(test, wc.status, IB_WC_WR_FLUSH_ERR);
		KUNIT_EXPECT_EQ(test, wc.wr_id, (uintptr_t)fixture->target + i);
	}
}

static void an_srq_resizes_and_reports(struct kunit *test)
{
	struct ib_srq *srq = fixture_srq(test);
	struct ib_qp *qp = fixture_qp(test, IB_QPT_RC, srq);
	struct ib_srq_attr attr = { .max_wr = 100, .srq_limit = 2 };
	struct ib_qp_attr error = { .qp_state = IB_QPS_ERR };
	struct ib_send_wr wr = { .opcode = IB_WR_SEND };
	struct fixture *fixture = test->priv;

	fixture_connect(test, qp, qp->qp_num);
	fixture_post_receive(test, qp, fixture->target, 1);
	fixture_post_receive(test, qp, fixture->target + 1, 1);
	KUNIT_ASSERT_EQ(test, ib_modify_srq(srq, &attr, IB_SRQ_MAX_WR | IB_SRQ_LIMIT), 0);
	KUNIT_ASSERT_EQ(test, fixture_run(test, qp, &wr), IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, fixture_completion(test, &fixture->receives).wr_id,
			(uintptr_t)fixture->target);
	fixture_expect_event(test, IB_EVENT_SRQ_LIMIT_REACHED);
	KUNIT_ASSERT_EQ(test, ib_query_srq(srq, &attr), 0);
	KUNIT_EXPECT_GE(test, attr.max_wr, 100);
	KUNIT_EXPECT_EQ(test, attr.srq_limit, 0);

	KUNIT_ASSERT_EQ(test, ib_modify_qp(qp, &error, IB_QP_STATE), 0);
	fixture_expect_event(test, IB_EVENT_QP_LAST_WQE_REACHED);
}

static void a_cq_keeps_its_entries_when_resized(struct kunit *test)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct fixture *fixture = test->priv;
	struct ib_cq *cq = fixture->receives.cq;
	int i;

	for (i = 0; i < 3; i++)
		fixture_post_receive(test, fixture->responder, fixture->target + i, 1);
	KUNIT_ASSERT_EQ(test, ib_modify_qp(fixture->responder, &attr, IB_QP_STATE), 0);
	KUNIT_EXPECT_EQ(test, cq->device->ops.peek_cq(cq, 10), 3);
	KUNIT_EXPECT_EQ(test, ib_resize_cq(cq, 2), -EINVAL);
	KUNIT_ASSERT_EQ(test, ib_resize_cq(cq, 3), 0);
	for (i = 0; i < 3; i++)
		KUNIT_EXPECT_EQ(test, fixture_completion(test, &fixture->receives).wr_id,
				(uintptr_t)fixture->target + i);
}

/* No receive is ever posted, so the SEND would otherwise be retried forever. */
static void deregistering_fails_the_send_that_needs_it(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	struct ib_mr *mr = fixture_region(test, fixture->source, 8);
	struct ib_sge sge = { mr->iova, 8, mr->lkey };
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };

	KUNIT_ASSERT_EQ(test, ib_post_send(fixture->requester, &wr, NULL), 0);
	fixture_dereg_now(test, mr);
	KUNIT_EXPECT_EQ(test, fixture_completion(test, &fixture->sends).status, IB_WC_LOC_PROT_ERR);
}

/* Many kernel versions can query a QP for "rdma resource" after destroy_qp. Imitate that. */
static void a_destroyed_qp_can_be_queried(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	const struct ib_device_ops *ops = &fixture->ibdev->ops;
	struct ib_qp *qp = kunit_kzalloc(test, ops->size_ib_qp, GFP_KERNEL);
	struct ib_qp_init_attr init = {
		.send_cq = fixture->sends.cq,
		.recv_cq = fixture->receives.cq,
		.qp_type = IB_QPT_RC,
	};
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RTS };
	struct sk_buff *message;

	KUNIT_ASSERT_NOT_NULL(test, qp);
	qp->device = fixture->ibdev;
	qp->pd = fixture->pd;
	KUNIT_ASSERT_EQ(test, ops->create_qp(qp, &init, NULL), 0);
	KUNIT_ASSERT_EQ(test, ops->destroy_qp(qp, NULL), 0);
	rcu_barrier();

	KUNIT_EXPECT_EQ(test, ops->query_qp(qp, &attr, 0, &init), 0);
	KUNIT_EXPECT_EQ(test, attr.qp_state, IB_QPS_RESET);
	message = alloc_skb(SZ_1K, GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, message);
	KUNIT_EXPECT_EQ(test, ops->fill_res_qp_entry(message, qp), 0);
	KUNIT_EXPECT_EQ(test, message->len, 0);
	kfree_skb(message);
}

static void the_device_can_be_modified(struct kunit *test)
{
	struct ib_device_modify change = { .sys_image_guid = 0x1122, .node_desc = "renamed" };
	struct fixture *fixture = test->priv;
	struct ib_device *ibdev = fixture->ibdev;
	struct ib_port_modify port_change = {};

	KUNIT_ASSERT_EQ(test, 0, ib_modify_device(ibdev, IB_DEVICE_MODIFY_SYS_IMAGE_GUID |
							 IB_DEVICE_MODIFY_NODE_DESC, &change));
	KUNIT_EXPECT_EQ(test, be64_to_cpu(ibdev->attrs.sys_image_guid), 0x1122);
	KUNIT_EXPECT_STREQ(test, &ibdev->node_desc[0], "renamed");
	KUNIT_EXPECT_EQ(test, ib_modify_port(ibdev, 1, IB_PORT_RESET_QKEY_CNTR, &port_change), 0);
	KUNIT_EXPECT_EQ(test, ib_modify_port(ibdev, 1, IB_PORT_SHUTDOWN, &port_change),
			-EOPNOTSUPP);
}

static struct kunit_case consumer_cases[] = {
	KUNIT_CASE(posts_with_interrupts_off),
	KUNIT_CASE(inline_data_is_copied_by_the_post),
	KUNIT_CASE(atomics_work_in_host_order),
	KUNIT_CASE(datagrams_say_where_they_came_from),
	KUNIT_CASE(posts_in_err_flush_in_order),
	KUNIT_CASE(an_srq_resizes_and_reports),
	KUNIT_CASE(a_cq_keeps_its_entries_when_resized),
	KUNIT_CASE(deregistering_fails_the_send_that_needs_it),
	KUNIT_CASE(a_destroyed_qp_can_be_queried),
	KUNIT_CASE(the_device_can_be_modified),
	{}
};

static struct kunit_suite consumer_suite = FIXTURE_SUITE("rxe_consumer", consumer_cases);

kunit_test_suite(consumer_suite);
