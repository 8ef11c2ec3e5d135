// SPDX-License-Identifier: GPL-2.0-only
/*
 * Requests that fail between two QPs, seen from both: the status, the event,
 * the states, what is flushed, and that no byte moved.
 */
#include "mistake.h"
#include "suites.h"

static void check_responder(const struct mistake *mistake, struct endpoint *b)
{
	if (mistake->receive_status)
		EXPECT_RECV(b, mistake->receive_status);
	EXPECT_EVENTS(b, mistake->events);
	if (!mistake->receive_status && !mistake->events) {
		CHECK_EQ(qp_state(b), IBV_QPS_RTS);
		CHECK(cq_is_empty(b->recv_cq));
		return;
	}
	WAIT_UNTIL(qp_state(b) == IBV_QPS_ERR);
	if (!mistake->receive_status)
		EXPECT_RECV(b, IBV_WC_WR_FLUSH_ERR);
}

static void both_sides(const void *row)
{
	const struct mistake *mistake = row;
	struct scene scene;

	scene_open(&scene);
	post_recv(&scene.a, 0, 8);
	post_op(&scene.a, IBV_WR_RDMA_WRITE, 0);
	scene_post(&scene, mistake);
	post_op(&scene.a, IBV_WR_RDMA_WRITE, 8);

	SEND_DONE(&scene.a);
	CHECK_EQ(EXPECT_SEND(&scene.a, mistake->status).wr_id, scene.a.sends_posted - 1);
	EXPECT_SEND(&scene.a, IBV_WC_WR_FLUSH_ERR);
	EXPECT_RECV(&scene.a, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(qp_state(&scene.a), IBV_QPS_ERR);
	EXPECT_NO_EVENT(&scene.a);
	check_responder(mistake, &scene.b);

	CHECK_BYTES(scene.a.buffer, pattern(0), scene.a.setup.buffer_len);
	CHECK(untouched(scene.b.buffer + mistake->may_land,
			scene.b.setup.buffer_len - mistake->may_land));
}

static void qp_works_again_after_reset(void)
{
	struct endpoint a, b;
	struct request rq;

	pair_open_default(&a, &b, IBV_QPT_RC);
	for (int i = 0; i < 3; i++) {
		prepare(&rq, &a, IBV_WR_RDMA_READ, 8);
		rq.wr.wr.rdma.rkey++;
		post(&a, &rq);
		EXPECT_SEND(&a, IBV_WC_REM_ACCESS_ERR);
		EXPECT_EVENT(&b, IBV_EVENT_QP_ACCESS_ERR);
		a.setup.psn = random_below(PSN_MASK);
		b.setup.psn = a.setup.psn;
		endpoint_reset(&a);
		endpoint_reset(&b);
		pair_connect(&a, &b);
		pair_check_works(&a, &b);
	}
}

void suite_errors(void)
{
	run_table("both_sides", both_sides, mistakes, sizeof(*mistakes),
		  mistake_count * sizeof(*mistakes));
	RUN(qp_works_again_after_reset);
}
