// SPDX-License-Identifier: GPL-2.0-only
/* What each QP state allows, and what a change of state keeps. */
#include "ring.h"
#include "suites.h"

static struct endpoint a, b;

static void query(struct endpoint *ep, struct ibv_qp_attr *attr)
{
	struct ibv_qp_init_attr init_attr;

	memset(attr, 0, sizeof(*attr));
	CHECK_EQ(ibv_query_qp(ep->qp, attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_CAP, &init_attr), 0);
	CHECK_EQ(init_attr.cap.max_send_wr, attr->cap.max_send_wr);
}

static void query_returns_what_was_set(const void *row)
{
	struct setup setup = default_setup(service_of(row));
	struct ibv_qp_attr attr;

	setup.mtu = IBV_MTU_512;
	setup.timeout = 17;
	setup.retry_cnt = 5;
	setup.rnr_retry = 4;
	setup.rnr_timer = 9;
	setup.rd_atomic = 3;
	setup.traffic_class = 0x20;
	pair_open(&a, &b, &setup);
	query(&a, &attr);
	CHECK_EQ(attr.qp_state, IBV_QPS_RTS);
	CHECK_EQ(attr.sq_psn, setup.psn);
	CHECK_EQ(attr.port_num, 1);
	CHECK_GE(attr.cap.max_send_wr, setup.depth);
	CHECK_GE(attr.cap.max_recv_sge, setup.sges);
	CHECK_GE(attr.cap.max_inline_data, setup.inline_len);
	if (setup.type == IBV_QPT_UD) {
		CHECK_EQ(attr.qkey, QKEY);
		return;
	}
	CHECK_EQ(attr.path_mtu, IBV_MTU_512);
	CHECK_EQ(attr.rq_psn, setup.psn);
	CHECK_EQ(attr.dest_qp_num, b.qp->qp_num);
	CHECK_EQ(attr.qp_access_flags, setup.qp_access);
	CHECK_EQ(attr.ah_attr.grh.traffic_class, 0x20);
	CHECK_EQ(attr.ah_attr.grh.sgid_index, a.gid_index);
	CHECK_BYTES(&attr.ah_attr.grh.dgid, &b.gid, sizeof(b.gid));
	if (setup.type == IBV_QPT_UC)
		return;
	CHECK_EQ(attr.timeout, 17);
	CHECK_EQ(attr.retry_cnt, 5);
	CHECK_EQ(attr.rnr_retry, 4);
	CHECK_EQ(attr.min_rnr_timer, 9);
	CHECK_EQ(attr.max_rd_atomic, 3);
	CHECK_EQ(attr.max_dest_rd_atomic, 3);
}

static void failed_modify_changes_nothing(void)
{
	struct ibv_qp_attr before, after;
	struct ibv_qp_attr change = { .qp_state = IBV_QPS_SQD, .retry_cnt = 1, .timeout = 32 };

	pair_open_default(&a, &b, IBV_QPT_RC);
	set_qp_state(&a, IBV_QPS_SQD);
	query(&a, &before);
	CHECK_EQ(ibv_modify_qp(a.qp, &change, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS |
			       IBV_QP_RETRY_CNT | IBV_QP_TIMEOUT), EINVAL);
	query(&a, &after);
	after.sq_draining = before.sq_draining;
	CHECK_BYTES(&after, &before, sizeof(after));
	set_qp_state(&a, IBV_QPS_RTS);
	pair_check_works(&a, &b);
}

static void refused_send_is_never_sent(const void *row)
{
	struct setup setup = default_setup(service_of(row));
	struct address of_b, of_a;
	struct ibv_send_wr *bad;
	struct request rq;

	endpoint_open(&a, options.near_device, &setup);
	endpoint_open(&b, options.far_device, &setup);
	of_a = endpoint_address(&a);
	of_b = endpoint_address(&b);
	endpoint_connect(&b, &of_a);
	CHECK_EQ(endpoint_try_rtr(&a, &of_b), 0);
	prepare(&rq, &a, IBV_WR_SEND, 8);
	CHECK_EQ(ibv_post_send(a.qp, &rq.wr, &bad), EINVAL);
	endpoint_to_rts(&a);
	pair_check_works(&a, &b);
	CHECK(cq_is_empty(a.send_cq));
}

static void error_flushes_both_queues(const void *row)
{
	struct request rq;

	pair_open_default(&a, &b, service_of(row));
	set_qp_state(&a, IBV_QPS_SQD);
	prepare(&rq, &a, IBV_WR_SEND, 8);
	rq.wr.send_flags = 0;
	for (int i = 0; i < 20; i++) {
		post(&a, &rq);
		post_recv(&a, 0, 8);
	}
	set_qp_state(&a, IBV_QPS_ERR);
	for (u32 id = 1; id <= 20; id++) {
		CHECK_EQ(EXPECT_SEND(&a, IBV_WC_WR_FLUSH_ERR).wr_id, id);
		CHECK_EQ(EXPECT_RECV(&a, IBV_WC_WR_FLUSH_ERR).wr_id, id);
	}

	step("posting in ERR");
	post_recv(&a, 0, 8);
	post(&a, &rq);
	EXPECT_SEND(&a, IBV_WC_WR_FLUSH_ERR);
	EXPECT_RECV(&a, IBV_WC_WR_FLUSH_ERR);
}

static void reset_discards_without_completions(const void *row)
{
	pair_open_default(&a, &b, service_of(row));
	set_qp_state(&a, IBV_QPS_SQD);
	post_op(&a, IBV_WR_SEND, 8);
	post_recv(&a, 0, 8);
	set_qp_state(&a, IBV_QPS_RESET);
	CHECK(cq_is_empty(a.send_cq) && cq_is_empty(a.recv_cq));
	endpoint_reset(&a);
	endpoint_reset(&b);
	pair_connect(&a, &b);
	pair_check_works(&a, &b);
	pair_check_works(&b, &a);
	CHECK_EQ(a.last_send_done, 2);
	CHECK_EQ(a.last_recv_done, 2);
}

static void idle_queue_drains_at_once(const void *row)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	pair_open_default(&a, &b, service_of(row));
	CHECK_EQ(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
	EXPECT_EVENT(&a, IBV_EVENT_SQ_DRAINED);
	post_recv(&b, 0, 100);
	post_op(&a, IBV_WR_SEND, 8);
	pair_check_works(&b, &a);
	CHECK(cq_is_empty(a.send_cq));
	set_qp_state(&a, IBV_QPS_RTS);
	SEND_DONE(&a);
	RECV_DONE(&b);
}

static void send_error_stops_only_sends(const void *row)
{
	struct request rq;

	pair_open_default(&a, &b, service_of(row));
	prepare(&rq, &a, IBV_WR_SEND, 8);
	rq.sge.lkey ^= 1;
	post(&a, &rq);
	EXPECT_SEND(&a, IBV_WC_LOC_PROT_ERR);
	CHECK_EQ(qp_state(&a), IBV_QPS_SQE);
	post_op(&a, IBV_WR_SEND, 8);
	EXPECT_SEND(&a, IBV_WC_WR_FLUSH_ERR);
	pair_check_works(&b, &a);
	set_qp_state(&a, IBV_QPS_RTS);
	pair_check_works(&a, &b);
}

struct wrong_operation {
	const char *name;
	enum ibv_qp_type type;
	u32 opcode;
};

static void wrong_operation(const void *row)
{
	const struct wrong_operation *wrong = row;
	struct setup setup = default_setup(wrong->type);

	setup.map_rings = true;
	pair_open(&a, &b, &setup);
	send_slot(&a, wrong->opcode, 8);
	submit_send_slot(&a);
	EXPECT_SEND(&a, IBV_WC_LOC_QP_OP_ERR);
	CHECK_EQ(qp_state(&a), IBV_QPS_SQE);
}

static void chain_runs_up_to_the_bad_request(void)
{
	struct ibv_sge too_many[MAX_SGE + 1] = {};
	struct ibv_send_wr *bad = NULL;
	struct request rq[3];

	pair_open_default(&a, &b, IBV_QPT_RC);
	memcpy(a.buffer, pattern(0), 100);
	for (int i = 0; i < 3; i++) {
		prepare(&rq[i], &a, IBV_WR_RDMA_WRITE, 10 + 40 * i);
		rq[i].wr.wr_id = i + 1;
		rq[i].wr.next = i < 2 ? &rq[i + 1].wr : NULL;
	}
	rq[1].wr.sg_list = too_many;
	rq[1].wr.num_sge = ARRAY_SIZE(too_many);
	CHECK(ibv_post_send(a.qp, &rq[0].wr, &bad));
	CHECK(bad == &rq[1].wr);
	CHECK_EQ(SEND_DONE(&a).wr_id, 1);
	CHECK_BYTES(b.buffer, pattern(0), 10);
	CHECK(untouched(b.buffer + 10, 90));
}

static void every_send_signals_if_asked(void)
{
	struct setup setup = default_setup(IBV_QPT_RC);
	struct request rq;

	setup.signal_all = true;
	pair_open(&a, &b, &setup);
	prepare(&rq, &a, IBV_WR_RDMA_WRITE, 8);
	rq.wr.send_flags = 0;
	post(&a, &rq);
	CHECK_EQ(SEND_DONE(&a).opcode, IBV_WC_RDMA_WRITE);
}

void suite_states(void)
{
	static const char *const services[] = { "rc", "uc", "ud" };
	static const char *const unreliable[] = { "uc", "ud" };
	static const struct wrong_operation wrong_operations[] = {
		{ "uc_read", IBV_QPT_UC, IBV_WR_RDMA_READ },
		{ "uc_atomic", IBV_QPT_UC, IBV_WR_ATOMIC_FETCH_AND_ADD },
		{ "uc_send_inv", IBV_QPT_UC, IBV_WR_SEND_WITH_INV },
		{ "uc_flush", IBV_QPT_UC, WR_FLUSH },
		{ "ud_write", IBV_QPT_UD, IBV_WR_RDMA_WRITE },
		{ "ud_bind", IBV_QPT_UD, IBV_WR_BIND_MW },
	};

	RUN_TABLE(query_returns_what_was_set, services);
	RUN(failed_modify_changes_nothing);
	RUN_TABLE(refused_send_is_never_sent, services);
	RUN_TABLE(error_flushes_both_queues, services);
	RUN_TABLE(reset_discards_without_completions, services);
	RUN_TABLE(idle_queue_drains_at_once, services);
	RUN_TABLE(send_error_stops_only_sends, unreliable);
	RUN_TABLE(wrong_operation, wrong_operations);
	RUN(chain_runs_up_to_the_bad_request);
	RUN(every_send_signals_if_asked);
}
