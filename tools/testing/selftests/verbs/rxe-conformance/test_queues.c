// SPDX-License-Identifier: GPL-2.0-only
/* Completion queues and shared receive queues. */
#include "ring.h"
#include "suites.h"

static struct endpoint a, b;

static void open_pair_with(void (*adjust)(struct setup *setup))
{
	struct setup setup = default_setup(IBV_QPT_RC);

	adjust(&setup);
	pair_open(&a, &b, &setup);
}

static void with_channel(struct setup *setup)
{
	setup->channel = true;
}

static void with_small_cq(struct setup *setup)
{
	setup->cq_depth = 7;
	setup->map_rings = true;
}

static void with_srq(struct setup *setup)
{
	setup->srq = true;
}

static void send_message(u32 flags)
{
	struct request rq;

	prepare(&rq, &a, IBV_WR_SEND, 8);
	rq.wr.send_flags |= flags;
	post(&a, &rq);
	SEND_DONE(&a);
}

/* Leaves a completion in the responder's CQ. */
static void deliver(u32 flags)
{
	post_recv(&b, 0, 8);
	send_message(flags);
}

static void expect_notification(struct endpoint *ep, struct ibv_cq *expected)
{
	struct ibv_cq *cq;
	void *context;

	CHECK(readable(ep->channel->fd, PATIENCE_MS));
	CHECK_EQ(ibv_get_cq_event(ep->channel, &cq, &context), 0);
	CHECK(cq == expected);
	ibv_ack_cq_events(cq, 1);
}

/* The second message proves that the responder is done with the first. */
static void deliver_unnoticed(u32 flags)
{
	deliver(flags);
	deliver(0);
	CHECK(!readable(b.channel->fd, 0));
}

static void arming_is_one_shot(void)
{
	open_pair_with(with_channel);
	deliver_unnoticed(IBV_SEND_SOLICITED);
	CHECK_EQ(ibv_req_notify_cq(b.recv_cq, 0), 0);
	deliver(0);
	expect_notification(&b, b.recv_cq);
	deliver_unnoticed(IBV_SEND_SOLICITED);
}

static void solicited_only(void)
{
	open_pair_with(with_channel);
	CHECK_EQ(ibv_req_notify_cq(b.recv_cq, 1), 0);
	deliver_unnoticed(0);
	deliver(IBV_SEND_SOLICITED);
	expect_notification(&b, b.recv_cq);

	step("a solicited arm does not weaken a full one");
	CHECK_EQ(ibv_req_notify_cq(b.recv_cq, 0), 0);
	CHECK_EQ(ibv_req_notify_cq(b.recv_cq, 1), 0);
	deliver(0);
	expect_notification(&b, b.recv_cq);

	step("an error counts as solicited");
	CHECK_EQ(ibv_req_notify_cq(b.recv_cq, 1), 0);
	post_recv(&b, 0, 8);
	set_qp_state(&b, IBV_QPS_ERR);
	expect_notification(&b, b.recv_cq);
}

static void no_notification_is_lost(void)
{
	open_pair_with(with_channel);
	for (u32 i = 0; i < 300 * options.scale; i++) {
		struct ibv_wc wc;

		post_op(&a, IBV_WR_RDMA_READ, random_below(3000));
		while (!ibv_poll_cq(a.send_cq, 1, &wc)) {
			CHECK_EQ(ibv_req_notify_cq(a.send_cq, 0), 0);
			if (ibv_poll_cq(a.send_cq, 1, &wc))
				break;
			expect_notification(&a, a.send_cq);
		}
		CHECK_EQ(wc.wr_id, a.sends_posted);
	}
}

static void resize_keeps_completions_in_order(void)
{
	open_pair_with(with_small_cq);
	/* Wraps the ring first. */
	for (int i = 0; i < 11; i++) {
		deliver(0);
		if (i < 5)
			RECV_DONE(&b);
	}
	WAIT_UNTIL(ring_count(&b.recv_cq_ring) == 6);
	CHECK_EQ(ibv_resize_cq(b.recv_cq, 3), EINVAL);
	CHECK_EQ(ibv_resize_cq(b.recv_cq, 100), 0);
	CHECK_GE(b.recv_cq->cqe, 100);
	for (int i = 0; i < 40; i++)
		deliver(0);
	for (u32 id = 6; id <= 50; id++)
		CHECK_EQ(RECV_DONE(&b).wr_id, id);
	CHECK_EQ(ibv_resize_cq(b.recv_cq, 1), 0);
	CHECK_EQ(RECV_DONE(&b).wr_id, 51);
	pair_check_works(&a, &b);
}

static void overflow_is_fatal(const void *row)
{
	bool sends = row_is(row, "send");
	struct endpoint *victim = sends ? &a : &b;
	int capacity;

	open_pair_with(with_small_cq);
	capacity = a.send_cq->cqe;
	for (int i = 0; i <= capacity; i++) {
		struct request rq;

		prepare(&rq, &a, sends ? IBV_WR_RDMA_WRITE : IBV_WR_SEND, 8);
		rq.wr.send_flags = sends ? IBV_SEND_SIGNALED : 0;
		post_recv(&b, 0, 8);
		post(&a, &rq);
	}
	EXPECT_EVENTS(victim, BIT(IBV_EVENT_CQ_ERR) | BIT(IBV_EVENT_QP_FATAL));
	WAIT_UNTIL(qp_state(victim) == IBV_QPS_ERR);
	for (int id = 1; id <= capacity; id++)
		CHECK_EQ(next_completion(sends ? a.send_cq : b.recv_cq).wr_id, id);
}

/* Connects @a to a new QP of @b's that completes its receives in @cq. */
static void receive_into(struct ibv_cq_ex *cq)
{
	struct ibv_qp_init_attr attr;

	CHECK(cq);
	b.recv_cq = ibv_cq_ex_to_cq(cq);
	attr = endpoint_qp_attr(&b);
	b.qp = ibv_create_qp(b.pd, &attr);
	CHECK(b.qp);
	endpoint_reset(&a);
	endpoint_reset(&b);
	pair_connect(&a, &b);
}

static void overflow_can_be_ignored(void)
{
	struct ibv_cq_init_attr_ex cq_attr = {
		.cqe = 3,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
		.flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN,
	};

	pair_open_default(&a, &b, IBV_QPT_RC);
	receive_into(ibv_create_cq_ex(b.context, &cq_attr));
	for (int i = 0; i < 10; i++)
		deliver(0);
	CHECK_EQ(qp_state(&b), IBV_QPS_RTS);
	CHECK_EQ(RECV_DONE(&b).wr_id, 1);
	EXPECT_NO_EVENT(&b);
}

static void extended_cq_and_qp(void)
{
	struct ibv_cq_init_attr_ex cq_attr = { .cqe = 8, .wc_flags = IBV_WC_STANDARD_FLAGS };
	struct setup setup = default_setup(IBV_QPT_RC);
	struct ibv_poll_cq_attr poll_attr = {};
	struct ibv_sge sges[2];
	struct ibv_cq_ex *cq;
	struct ibv_qp_ex *qp;

	setup.extended = true;
	pair_open(&a, &b, &setup);
	cq = ibv_create_cq_ex(b.context, &cq_attr);
	receive_into(cq);

	/* The library sets no inline flag for the first, and a wrong total for the second. */
	memcpy(a.buffer, pattern(0), 1000);
	sges[0] = sge_at(&a, 30, 10);
	sges[1] = sge_at(&a, 40, 900);
	post_recv(&b, 0, 30);
	post_recv(&b, 30, 910);
	qp = ibv_qp_to_qp_ex(a.qp);
	ibv_wr_start(qp);
	qp->wr_flags = 0;
	ibv_wr_send_imm(qp, htobe32(IMMEDIATE));
	ibv_wr_set_inline_data(qp, a.buffer, 30);
	ibv_wr_send_imm(qp, htobe32(IMMEDIATE));
	ibv_wr_set_sge_list(qp, 2, sges);
	CHECK_EQ(ibv_wr_complete(qp), 0);

	for (u32 id = 1; id <= 2; id++) {
		WAIT_UNTIL(!ibv_start_poll(cq, &poll_attr));
		CHECK_EQ(cq->status, IBV_WC_SUCCESS);
		CHECK_EQ(cq->wr_id, id);
		CHECK_EQ(ibv_wc_read_byte_len(cq), id == 1 ? 30 : 910);
		CHECK_EQ(ibv_wc_read_imm_data(cq), htobe32(IMMEDIATE));
		ibv_end_poll(cq);
	}
	CHECK_BYTES(b.buffer, pattern(0), 940);
}

static void slot_is_free_when_its_completion_shows(void)
{
	struct setup setup = default_setup(IBV_QPT_RC);
	struct ibv_wc wc;

	setup.depth = 1;
	pair_open(&a, &b, &setup);
	for (u32 i = 0; i < 300 * options.scale; i++) {
		post_recv(&b, 0, 8);
		post_op(&a, IBV_WR_SEND, 8);
		while (!ibv_poll_cq(b.recv_cq, 1, &wc))
			;
		while (!ibv_poll_cq(a.send_cq, 1, &wc))
			;
		CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	}
}

static void srq_serves_several_qps(void)
{
	const u32 len = 5000;
	struct endpoint a2, b2;

	open_pair_with(with_srq);
	pair_siblings(&a2, &b2, &a, &b);
	memcpy(a.buffer, pattern(0), len);
	for (u32 i = 0; i < 8; i++) {
		post_op(i % 2 ? &a : &a2, IBV_WR_SEND, len);
		post_recv(&b, i * len, len);
	}
	for (u32 i = 0; i < 8; i++) {
		struct ibv_wc wc = RECV_DONE(i % 2 ? &b : &b2);

		CHECK_EQ(wc.byte_len, len);
	}
	for (u32 i = 0; i < 8; i++)
		CHECK_BYTES(b.buffer + i * len, pattern(0), len);
}

static void srq_limit_fires_once(void)
{
	struct ibv_srq_attr attr = { .srq_limit = 3 };

	open_pair_with(with_srq);
	for (int i = 0; i < 5; i++)
		post_recv(&b, 0, 8);
	CHECK_EQ(ibv_modify_srq(b.srq, &attr, IBV_SRQ_LIMIT), 0);
	for (int left = 4; left >= 0; left--) {
		send_message(0);
		RECV_DONE(&b);
		EXPECT_EVENTS(&b, left == 2 ? BIT(IBV_EVENT_SRQ_LIMIT_REACHED) : 0);
		CHECK_EQ(ibv_query_srq(b.srq, &attr), 0);
		CHECK_EQ(attr.srq_limit, left > 2 ? 3 : 0);
	}
}

static void srq_resize_keeps_receives_in_order(void)
{
	struct ibv_srq_attr attr = { .max_wr = 3 };

	open_pair_with(with_srq);
	for (int i = 0; i < 20; i++)
		pair_check_works(&a, &b);
	for (int i = 0; i < 25; i++)
		post_recv(&b, 8 * i, 8);
	CHECK_EQ(ibv_modify_srq(b.srq, &attr, IBV_SRQ_MAX_WR), EINVAL);
	attr.max_wr = 200;
	CHECK_EQ(ibv_modify_srq(b.srq, &attr, IBV_SRQ_MAX_WR), 0);
	CHECK_EQ(ibv_query_srq(b.srq, &attr), 0);
	CHECK_GE(attr.max_wr, 200);
	for (int i = 25; i < 60; i++)
		post_recv(&b, 8 * i, 8);
	for (int i = 0; i < 60; i++) {
		memcpy(a.buffer, pattern(0) + 8 * i, 8);
		send_message(0);
		CHECK_EQ(RECV_DONE(&b).wr_id, 21 + i);
	}
	CHECK_BYTES(b.buffer, pattern(0), 8 * 60);
}

static void srq_outlives_a_failed_qp(void)
{
	struct endpoint a2, b2;

	open_pair_with(with_srq);
	post_recv(&b, 0, 8);
	set_qp_state(&b, IBV_QPS_ERR);
	EXPECT_EVENT(&b, IBV_EVENT_QP_LAST_WQE_REACHED);
	set_qp_state(&b, IBV_QPS_ERR);

	pair_siblings(&a2, &b2, &a, &b);
	post_op(&a2, IBV_WR_SEND, 8);
	CHECK_EQ(RECV_DONE(&b2).wr_id, 1);
	CHECK(cq_is_empty(b.recv_cq));
	EXPECT_NO_EVENT(&b);
}

void suite_queues(void)
{
	static const char *const directions[] = { "send", "receive" };

	RUN(arming_is_one_shot);
	RUN(solicited_only);
	RUN(no_notification_is_lost);
	RUN(resize_keeps_completions_in_order);
	RUN_TABLE(overflow_is_fatal, directions);
	RUN(overflow_can_be_ignored);
	RUN(extended_cq_and_qp);
	RUN(slot_is_free_when_its_completion_shows);
	RUN(srq_serves_several_qps);
	RUN(srq_limit_fires_once);
	RUN(srq_resize_keeps_receives_in_order);
	RUN(srq_outlives_a_failed_qp);
}
