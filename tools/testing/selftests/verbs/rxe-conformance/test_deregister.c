// SPDX-License-Identifier: GPL-2.0-only
/*
 * Deregistering a region that a QP is using. The peer never helps, so whatever
 * happens afterwards is the deregistration's doing.
 */
#include "peer.h"
#include "suites.h"

#define RNR_655_MS	0

/* The region goes; its key stays known to the peer. */
static void deregister(void)
{
	static struct ibv_mr old;

	old = *subject.mr;
	CHECK_EQ(ibv_dereg_mr(subject.mr), 0);
	subject.mr = &old;
	memset(subject.buffer, GUARD, subject.setup.buffer_len);
}

static void check_left_alone(void)
{
	peer_barrier();
	CHECK(untouched(subject.buffer, subject.setup.buffer_len));
}

static void expect_failed_send(void)
{
	EXPECT_SEND(&subject, IBV_WC_LOC_PROT_ERR);
	CHECK_EQ(qp_state(&subject), IBV_QPS_ERR);
}

static void peer_is_silent(void)
{
	peer_start_default(IBV_QPT_RC);
	post_op(&subject, IBV_WR_RDMA_WRITE, 3 * MTU);
	post_op(&subject, IBV_WR_SEND, 0);
	EXPECT_PACKET(WRITE_FIRST, 0);
	deregister();
	expect_failed_send();
	EXPECT_SEND(&subject, IBV_WC_WR_FLUSH_ERR);
}

static void in_rnr_retry(void)
{
	peer_start_default(IBV_QPT_RC);
	post_op(&subject, IBV_WR_SEND, 100);
	EXPECT_PACKET(SEND_ONLY, 0);
	peer_answer(RNR_NAK | RNR_655_MS, 0);
	peer_barrier();
	deregister();
	expect_failed_send();
}

static void request_waits_behind_another(void)
{
	struct request rq;

	peer_start_default(IBV_QPT_RC);
	post_op(&subject, IBV_WR_RDMA_READ, 0);
	prepare(&rq, &subject, IBV_WR_SEND, 100);
	rq.wr.send_flags |= IBV_SEND_FENCE;
	post(&subject, &rq);
	EXPECT_PACKET(READ_REQUEST, 0);
	deregister();
	EXPECT_SEND(&subject, IBV_WC_WR_FLUSH_ERR);
	expect_failed_send();
}

static void amid_our_read(void)
{
	peer_start_default(IBV_QPT_RC);
	post_op(&subject, IBV_WR_RDMA_READ, 3 * MTU);
	EXPECT_PACKET(READ_REQUEST, 0);
	peer_put(READ_FIRST, 0, MTU);
	WAIT_UNTIL(!memcmp(subject.buffer, message(0), MTU));
	deregister();
	expect_failed_send();
	peer_put(READ_MIDDLE, 1, MTU);
	peer_put(READ_LAST, 2, MTU);
	check_left_alone();
}

static void amid_their_read(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);
	const u32 len = 1024 * MIB;
	struct packet packet;

	/* On demand, so that a read too long to finish needs no memory. */
	peer_start(&setup);
	subject.mr = ibv_reg_mr(subject.pd, alloc_pages(len), len,
				IBV_ACCESS_REMOTE_READ | IBV_ACCESS_ON_DEMAND);
	CHECK(subject.mr);
	packet = packet_for(READ_REQUEST, 0, 0);
	packet.address = (uintptr_t)subject.mr->addr;
	packet.dma_len = len;
	peer_send(&packet);
	packet = peer_next_past_faults();
	CHECK(packet.opcode == READ_FIRST && !packet.psn);
	deregister();
	EXPECT_EVENT(&subject, IBV_EVENT_QP_ACCESS_ERR);
	CHECK_EQ(qp_state(&subject), IBV_QPS_ERR);
	while ((packet = peer_next_past_faults()).opcode == READ_MIDDLE)
		;
	CHECK_EQ(packet.syndrome, NAK_ACCESS);
}

static void amid_their_write(void)
{
	peer_start_default(IBV_QPT_RC);
	peer_write_first(0, 3 * MTU);
	WAIT_UNTIL(!memcmp(subject.buffer, message(0), MTU));
	deregister();
	EXPECT_ANSWER(NAK_ACCESS, 1);
	EXPECT_EVENT(&subject, IBV_EVENT_QP_ACCESS_ERR);
	CHECK_EQ(qp_state(&subject), IBV_QPS_ERR);
	peer_put(WRITE_MIDDLE, 1, MTU);
	check_left_alone();
}

static void amid_their_send(const void *row)
{
	struct setup setup = peer_setup(IBV_QPT_RC);

	setup.srq = row_is(row, "srq");
	peer_start(&setup);
	post_recv(&subject, 0, 3 * MTU);
	post_recv(&subject, 0, 3 * MTU);
	peer_put(SEND_FIRST, 0, MTU);
	WAIT_UNTIL(!memcmp(subject.buffer, message(0), MTU));
	deregister();
	EXPECT_RECV(&subject, IBV_WC_LOC_PROT_ERR);
	CHECK_RANGE(EXPECT_PACKET(ACKNOWLEDGE, 1).syndrome, NAK_ACCESS, NAK_OPERATION);
	if (setup.srq)
		EXPECT_EVENT(&subject, IBV_EVENT_QP_LAST_WQE_REACHED);
	else
		EXPECT_RECV(&subject, IBV_WC_WR_FLUSH_ERR);
	peer_put(SEND_MIDDLE, 1, MTU);
	check_left_alone();
	CHECK(cq_is_empty(subject.recv_cq));
	EXPECT_NO_EVENT(&subject);
}

/* Its tail was lost long ago, and nothing more of it will come. */
static void after_half_a_uc_write(void)
{
	u64 since;

	peer_start_default(IBV_QPT_UC);
	peer_write_first(0, 3 * MTU);
	WAIT_UNTIL(!memcmp(subject.buffer, message(0), MTU));
	deregister();
	/* An RC QP would have noticed by then. */
	since = now_ms();
	WAIT_UNTIL(qp_state(&subject) != IBV_QPS_RTS || now_ms() - since > 600);
	check_left_alone();
	CHECK_EQ(qp_state(&subject), IBV_QPS_RTS);
	EXPECT_NO_EVENT(&subject);
}

static void unused_receive_fails_only_when_used(void)
{
	peer_start_default(IBV_QPT_RC);
	post_recv(&subject, 0, 100);
	deregister();
	peer_check_quiet(0);
	CHECK(cq_is_empty(subject.recv_cq));
	peer_put(SEND_ONLY, 1, 100);
	EXPECT_RECV(&subject, IBV_WC_LOC_PROT_ERR);
	check_left_alone();
}

static void finished_work_holds_nothing(void)
{
	peer_start_default(IBV_QPT_RC);
	post_op(&subject, IBV_WR_SEND, 100);
	EXPECT_PACKET(SEND_ONLY, 0);
	peer_answer(ACK, 0);
	SEND_DONE(&subject);
	peer_read(0, 0, 100);
	EXPECT_PACKET(READ_ONLY, 0);
	peer_ask(WRITE_ONLY, 1, 100);
	EXPECT_ANSWER(ACK, 1);
	deregister();
	peer_check_quiet(2);
	CHECK_EQ(qp_state(&subject), IBV_QPS_RTS);
}

static void other_qps_carry_on(void)
{
	struct endpoint doomed;
	struct address address;

	peer_start_default(IBV_QPT_RC);
	address = peer_address();
	address.qpn++;
	endpoint_sibling(&doomed, &subject, &subject.setup);
	endpoint_connect(&doomed, &address);
	doomed.mr = register_range(&doomed, 0, 100, ACCESS_ALL);
	post_op(&doomed, IBV_WR_SEND, 100);
	post_op(&subject, IBV_WR_SEND, 100);
	peer_write_first(0, MTU + 1);
	EXPECT_PACKET(SEND_ONLY, 0);

	CHECK_EQ(ibv_dereg_mr(doomed.mr), 0);
	EXPECT_SEND(&doomed, IBV_WC_LOC_PROT_ERR);
	peer_answer(ACK, 0);
	SEND_DONE(&subject);
	peer_ask(WRITE_LAST, 1, 1);
	EXPECT_ANSWER(ACK, 1);
	CHECK_BYTES(subject.buffer, message(0), MTU + 1);
}

void suite_deregister(void)
{
	static const char *const queues[] = { "rq", "srq" };

	RUN(peer_is_silent);
	RUN(in_rnr_retry);
	RUN(request_waits_behind_another);
	RUN(amid_our_read);
	RUN(amid_their_read);
	RUN(amid_their_write);
	RUN_TABLE(amid_their_send, queues);
	RUN(after_half_a_uc_write);
	RUN(unused_receive_fails_only_when_used);
	RUN(finished_work_holds_nothing);
	RUN(other_qps_carry_on);
}
