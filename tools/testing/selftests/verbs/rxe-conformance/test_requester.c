// SPDX-License-Identifier: GPL-2.0-only
/* What a QP puts on the wire, and how it takes a scripted responder's answers. */
#include <arpa/inet.h>

#include "peer.h"
#include "ring.h"
#include "suites.h"
#include "system.h"

#define RNR_82_MS	26

struct shape {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	u32 packets;
	u8 wire[3];
	bool solicits;
};

static const struct shape shapes[] = {
	{ "send", IBV_QPT_RC, IBV_WR_SEND, 3, { SEND_FIRST, SEND_MIDDLE, SEND_LAST }, true },
	{ "send_only", IBV_QPT_RC, IBV_WR_SEND, 1, { SEND_ONLY }, true },
	{ "send_imm", IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, 2, { SEND_FIRST, SEND_LAST_IMM }, true },
	{ "send_inv", IBV_QPT_RC, IBV_WR_SEND_WITH_INV, 2, { SEND_FIRST, SEND_LAST_INV }, true },
	{ "send_only_inv", IBV_QPT_RC, IBV_WR_SEND_WITH_INV, 1, { SEND_ONLY_INV }, true },
	{ "write", IBV_QPT_RC, IBV_WR_RDMA_WRITE, 3, { WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST } },
	{ "write_imm", IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, 2,
	  { WRITE_FIRST, WRITE_LAST_IMM }, true },
	{ "write_only_imm", IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, 1, { WRITE_ONLY_IMM }, true },
	{ "uc_send", IBV_QPT_UC, IBV_WR_SEND, 2, { UC | SEND_FIRST, UC | SEND_LAST }, true },
	{ "uc_write", IBV_QPT_UC, IBV_WR_RDMA_WRITE, 1, { UC | WRITE_ONLY } },
	{ "ud_send_imm", IBV_QPT_UD, IBV_WR_SEND_WITH_IMM, 1, { UD_SEND_IMM }, true },
};

static void start(const struct setup *setup)
{
	peer_start(setup);
	memcpy(subject.buffer, message(0), setup->buffer_len);
}

static void start_default(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);

	start(&setup);
}

static u64 subject_counter(const char *name)
{
	return counter(options.peer_device, name);
}

static void wire_format(const void *row)
{
	const struct shape *shape = row;
	struct setup setup = peer_setup(shape->type);
	u32 len = (shape->packets - 1) * MTU + 13;
	struct packet packet;
	struct request rq;

	setup.traffic_class = 0x68;
	setup.flow_label = 0x54321;
	start(&setup);
	prepare(&rq, &subject, shape->opcode, len);
	rq.wr.send_flags |= IBV_SEND_SOLICITED;
	if (shape->opcode == IBV_WR_SEND_WITH_INV)
		rq.wr.invalidate_rkey = IMMEDIATE;
	post(&subject, &rq);

	for (u32 psn = 0; psn < shape->packets; psn++) {
		bool last = psn == shape->packets - 1;

		packet = EXPECT_PACKET(shape->wire[psn], psn);
		CHECK_EQ(packet.len, last ? 13 : MTU);
		CHECK_BYTES(packet.payload, message(psn * MTU), packet.len);
		CHECK_EQ(packet.solicited, last && shape->solicits);
		CHECK_EQ(packet.pkey, 0xffff);
		CHECK_EQ(packet.version, 0);
		CHECK(packet.migrated);
		CHECK_EQ(packet.traffic_class, 0x68);
		CHECK_EQ(packet.flow_label, options.ipv6 ? 0x54321 : 0);
		CHECK_EQ(packet.hop_limit, 64);
		CHECK_GE(packet.source_port, 0xc000);
		CHECK(psn || packet.batch_len > 1 || !packet.udp_checksum);
		if (packet.rkey) {
			CHECK_EQ(packet.rkey, PEER_RKEY);
			CHECK_EQ(packet.address, PEER_ADDRESS);
			CHECK_EQ(packet.dma_len, len);
		}
	}
	if (shape->opcode != IBV_WR_SEND && shape->opcode != IBV_WR_RDMA_WRITE)
		CHECK_EQ(packet.immediate, IMMEDIATE);
	CHECK_EQ(packet.ack_request, shape->type == IBV_QPT_RC);
	if (shape->type == IBV_QPT_RC) {
		CHECK(cq_is_empty(subject.send_cq));
		peer_answer(ACK, packet.psn);
	}
	SEND_DONE(&subject);
}

static void answer_atomic(u32 psn, u64 original)
{
	struct packet packet = packet_for(ATOMIC_ACKNOWLEDGE, psn, 0);

	packet.original = original;
	peer_send(&packet);
}

static void atomic_and_flush_operands(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);
	struct packet packet;
	struct request rq;

	setup.map_rings = true;
	start(&setup);
	prepare(&rq, &subject, IBV_WR_ATOMIC_CMP_AND_SWP, 8);
	rq.wr.wr.atomic.compare_add = 0x0102030405060708;
	rq.wr.wr.atomic.swap = 0x1112131415161718;
	post(&subject, &rq);
	packet = EXPECT_PACKET(COMPARE_SWAP, 0);
	CHECK_EQ(packet.compare, 0x0102030405060708);
	CHECK_EQ(packet.swap_add, 0x1112131415161718);
	answer_atomic(0, 0x2122232425262728);
	CHECK_EQ(SEND_DONE(&subject).byte_len, 8);
	CHECK_EQ(*(u64 *)subject.buffer, 0x2122232425262728);

	post_flush(&subject, PEER_ADDRESS, PEER_RKEY, 70000, FLUSH_PERSISTENT, FLUSH_WHOLE_MR);
	packet = EXPECT_PACKET(FLUSH, 1);
	CHECK_EQ(packet.flush, 0x12);
	CHECK_EQ(packet.dma_len, 70000);
	peer_put(READ_ONLY, 1, 0);
	CHECK_EQ(SEND_DONE(&subject).opcode, WC_FLUSH);
	post_op(&subject, IBV_WR_SEND, 0);
	EXPECT_PACKET(SEND_ONLY, 2);
}

static void post_sends(u32 count)
{
	for (u32 psn = 0; psn < count; psn++)
		post_op(&subject, IBV_WR_SEND, 8);
	for (u32 psn = 0; psn < count; psn++)
		EXPECT_PACKET(SEND_ONLY, psn);
}

static void ack_covers_what_precedes_it(void)
{
	start_default();
	post_sends(4);
	peer_answer(ACK, 4);
	peer_answer(ACK, PSN_MASK);
	peer_answer(NAK_ACCESS, 100);
	peer_answer(NAK_ACCESS, PSN_MASK - 1);
	peer_check_quiet(0);
	CHECK(cq_is_empty(subject.send_cq));

	/* Credits may be anything. */
	peer_answer(0x05, 2);
	for (int i = 0; i < 3; i++)
		SEND_DONE(&subject);
	peer_check_quiet(1);
	CHECK(cq_is_empty(subject.send_cq));
	peer_answer(ACK, 3);
	SEND_DONE(&subject);
}

static void sequence_nak_resends_from_mid_message(void)
{
	struct packet packet;

	start_default();
	post_op(&subject, IBV_WR_RDMA_WRITE, 8 * MTU);
	while (peer_next_new().psn != 7)
		;
	peer_answer(NAK_SEQUENCE, 3);
	packet = EXPECT_RESEND(3);
	CHECK_EQ(packet.opcode, WRITE_MIDDLE);
	CHECK_BYTES(packet.payload, message(3 * MTU), MTU);

	/* A responder that kept nothing beyond the gap */
	for (u32 psn = 3; psn < 7; psn++) {
		peer_answer(ACK, psn);
		CHECK_BYTES(EXPECT_RESEND(psn + 1).payload, message((psn + 1) * MTU), MTU);
	}
	peer_answer(ACK, 7);
	SEND_DONE(&subject);
}

/* To a responder that keeps what follows a gap. A probe, too, would be the missing packet. */
static void only_the_gap_is_sent_again(void)
{
	struct packet packet;

	start_default();
	post_op(&subject, IBV_WR_RDMA_WRITE, 8 * MTU);
	while (peer_next_new().psn != 7)
		;
	peer_answer(NAK_SEQUENCE, 3);
	EXPECT_RESEND(3);
	peer_answer(ACK, 7);
	SEND_DONE(&subject);
	while (peer_poll(&packet, 0))
		CHECK_EQ(packet.psn, 3);
}

static void resend_uses_the_request_as_posted(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);
	struct rxe_send_wqe *wqe;
	struct packet packet;

	setup.map_rings = true;
	start(&setup);
	wqe = send_slot(&subject, IBV_WR_RDMA_WRITE, 100);
	submit_send_slot(&subject);
	EXPECT_PACKET(WRITE_ONLY, 0);
	memset(wqe, 0xff, subject.send_ring.slot_len);
	peer_discard();
	peer_answer(NAK_SEQUENCE, 0);
	packet = EXPECT_RESEND(0);
	CHECK_EQ(packet.rkey, PEER_RKEY);
	CHECK_BYTES(packet.payload, message(0), 100);
	peer_answer(ACK, 0);
	CHECK_EQ(SEND_DONE(&subject).wr_id, 1);
}

/* The timeout is over half an hour and there is no retry to spend, so only a probe can do it. */
static void lost_tail_is_probed(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);

	setup.timeout = 29;
	setup.retry_cnt = 0;
	start(&setup);
	post_sends(1);
	peer_answer(ACK, 0);
	SEND_DONE(&subject);

	post_op(&subject, IBV_WR_SEND, 8);
	EXPECT_PACKET(SEND_ONLY, 1);
	CHECK(EXPECT_RESEND(1).ack_request);
	peer_answer(ACK, 1);
	SEND_DONE(&subject);
}

static void rnr_wait_is_kept(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);
	u64 since;

	setup.retry_cnt = 0;
	start(&setup);
	post_sends(2);
	/* More often than any finite count allows */
	for (int i = 0; i < 9; i++) {
		since = now_us();
		peer_answer(RNR_NAK | RNR_82_MS, 0);
		/* A probe may have left before the NAK arrived. */
		peer_barrier();
		peer_discard();
		/* Mainline answers the next packet in flight like this. */
		peer_answer(NAK_SEQUENCE, 0);
		EXPECT_RESEND(0);
		CHECK_GE(now_us() - since, 81920);
	}
	peer_answer(ACK, 0);
	SEND_DONE(&subject);
}

static void progress_refills_the_budgets(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);

	setup.retry_cnt = 1;
	setup.rnr_retry = 1;
	start(&setup);
	for (u32 psn = 0; psn < 6; psn++) {
		post_op(&subject, IBV_WR_SEND, 8);
		EXPECT_PACKET(SEND_ONLY, psn);
		peer_answer(psn % 2 ? NAK_SEQUENCE : RNR_NAK | 1, psn);
		EXPECT_RESEND(psn);
		peer_answer(ACK, psn);
		SEND_DONE(&subject);
	}
}

static void rnr_retries_are_exact(void)
{
	u64 exceeded = subject_counter("retry_rnr_exceeded_err");
	u64 naks = subject_counter("rcvd_rnr_err");
	struct setup setup = peer_setup(IBV_QPT_RC);

	setup.rnr_retry = 3;
	start(&setup);
	post_sends(1);
	for (int i = 0; i < 3; i++) {
		peer_answer(RNR_NAK | 1, 0);
		EXPECT_RESEND(0);
	}
	CHECK(cq_is_empty(subject.send_cq));
	peer_answer(RNR_NAK | 1, 0);
	EXPECT_SEND(&subject, IBV_WC_RNR_RETRY_EXC_ERR);
	CHECK_EQ(subject_counter("rcvd_rnr_err") - naks, 4);
	CHECK_EQ(subject_counter("retry_rnr_exceeded_err") - exceeded, 1);
}

static void silence_lasts_the_whole_budget(void)
{
	u64 exceeded = subject_counter("retry_exceeded_err");
	struct setup setup = peer_setup(IBV_QPT_RC);
	u64 since;

	setup.timeout = 14;
	setup.retry_cnt = 3;
	start(&setup);
	since = now_us();
	post_op(&subject, IBV_WR_SEND, 8);
	EXPECT_SEND(&subject, IBV_WC_RETRY_EXC_ERR);
	CHECK_GE(now_us() - since, 4 * (4096 << 14) / 1000);
	EXPECT_PACKET(SEND_ONLY, 0);
	for (int i = 0; i < 3; i++)
		EXPECT_RESEND(0);
	CHECK_EQ(subject_counter("retry_exceeded_err") - exceeded, 1);
}

static void grace_time(const void *row)
{
	const char *seconds = row_name(row);
	struct setup setup = peer_setup(IBV_QPT_RC);
	u64 since;

	override_file("/sys/module/rdma_rxe/parameters/retry_grace", seconds);
	setup.timeout = 8;
	start(&setup);
	since = now_ms();
	post_op(&subject, IBV_WR_SEND, 8);
	if (atoi(seconds) >= 0) {
		EXPECT_SEND(&subject, IBV_WC_RETRY_EXC_ERR);
		CHECK_GE(now_ms() - since, atoi(seconds) * 1000);
		return;
	}
	since = subject_counter("completer_retry_err");
	WAIT_UNTIL(subject_counter("completer_retry_err") > since + 8);
	peer_answer(ACK, 0);
	SEND_DONE(&subject);
}

/* With an endless grace time, either of these would never end if it had one. */
static void grace_is_only_for_seven_retries(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);

	override_file("/sys/module/rdma_rxe/parameters/retry_grace", "-1");
	setup.timeout = 8;
	setup.retry_cnt = 6;
	start(&setup);
	post_op(&subject, IBV_WR_SEND, 8);
	EXPECT_SEND(&subject, IBV_WC_RETRY_EXC_ERR);
}

static void no_grace_for_a_lost_peer_on_the_device(const void *row)
{
	struct setup setup = default_setup(IBV_QPT_RC);
	struct endpoint a, b;

	override_file("/sys/module/rdma_rxe/parameters/retry_grace", "-1");
	setup.timeout = 8;
	setup.retry_cnt = 7;
	endpoint_open(&a, options.peer_device, &setup);
	endpoint_open(&b, options.peer_device, &setup);
	pair_connect(&a, &b);
	pair_check_works(&a, &b);
	if (row_is(row, "destroyed"))
		endpoint_destroy_qp(&b);
	else
		set_qp_state(&b, IBV_QPS_ERR);
	post_op(&a, IBV_WR_SEND, 8);
	EXPECT_SEND(&a, IBV_WC_RETRY_EXC_ERR);
}

static void start_read(u32 packets)
{
	peer_start_default(IBV_QPT_RC);
	post_op(&subject, IBV_WR_RDMA_READ, packets * MTU);
	CHECK_EQ(EXPECT_PACKET(READ_REQUEST, 0).dma_len, packets * MTU);
}

/* Serves whatever is asked for, in the form that mainline gives a resumed READ or the right one. */
static void serve_read_until_done(u32 packets, u32 first_missing, bool mainline)
{
	struct ibv_wc wc;
	struct packet ask;
	u64 since = now_ms();

	while (!ibv_poll_cq(subject.send_cq, 1, &wc)) {
		u32 end;

		CHECK_LE(now_ms() - since, PATIENCE_MS);
		if (!peer_poll(&ask, 5) || ask.opcode != READ_REQUEST)
			continue;
		end = ask.psn + ask.dma_len / MTU;
		CHECK_RANGE(ask.psn, first_missing, packets - 1);
		CHECK_LE(end, packets);
		CHECK_EQ(ask.address, PEER_ADDRESS + ask.psn * MTU);
		for (u32 psn = ask.psn; psn < end; psn++) {
			bool first = psn == (mainline ? 0 : ask.psn), last = psn == end - 1;

			if (first)
				peer_put(last ? READ_ONLY : READ_FIRST, psn, MTU);
			else
				peer_put(last ? READ_LAST : READ_MIDDLE, psn, MTU);
		}
	}
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	CHECK_BYTES(subject.buffer, message(0), packets * MTU);
}

static void read_gap_is_asked_for_again(const void *row)
{
	start_read(6);
	peer_put(READ_FIRST, 0, MTU);
	peer_put(READ_MIDDLE, 1, MTU);
	peer_put(READ_MIDDLE, 3, MTU);
	peer_put(READ_LAST, 5, MTU);
	serve_read_until_done(6, 2, row_is(row, "mainline"));
}

/* Some responders replay nothing else, and ignore a shorter request. */
static void read_is_repeated_up_to_its_end(void)
{
	start_read(6);
	peer_put(READ_FIRST, 0, MTU);
	peer_put(READ_MIDDLE, 2, MTU);
	if (EXPECT_RESEND(1).dma_len != 5 * MTU)
		CHECK_EQ(EXPECT_RESEND(1).dma_len, 5 * MTU);
}

/* The responder may have been given a single resource, whatever our max_rd_atomic is. */
static void one_long_read_takes_one_resource(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);
	u32 barriers = 0;

	setup.rd_atomic = 16;
	setup.buffer_len = 256 * KIB;
	peer_start(&setup);
	post_op(&subject, IBV_WR_RDMA_READ, setup.buffer_len);
	for (u32 psn = 0; psn < setup.buffer_len / MTU;) {
		u32 first = psn, end = psn + EXPECT_PACKET(READ_REQUEST, psn).dma_len / MTU;

		peer_check_quiet(barriers++);
		for (; psn < end - 1; psn++)
			peer_put(psn == first ? READ_FIRST : READ_MIDDLE, psn, MTU);
		peer_put(psn == first ? READ_ONLY : READ_LAST, psn, MTU);
		psn++;
	}
	SEND_DONE(&subject);
	CHECK_BYTES(subject.buffer, message(0), setup.buffer_len);
}

static void ack_does_not_complete_a_read(void)
{
	start_read(2);
	post_op(&subject, IBV_WR_SEND, 0);
	EXPECT_PACKET(SEND_ONLY, 2);
	peer_answer(ACK, 2);
	serve_read_until_done(2, 0, false);
	peer_answer(ACK, 2);
	SEND_DONE(&subject);
}

static void nak_behind_received_responses_fails_the_read(void)
{
	start_read(4);
	peer_put(READ_FIRST, 0, MTU);
	peer_put(READ_MIDDLE, 1, MTU);
	peer_answer(NAK_ACCESS, 0);
	EXPECT_SEND(&subject, IBV_WC_REM_ACCESS_ERR);
}

static void reads_in_flight_are_limited(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);

	setup.rd_atomic = 3;
	start(&setup);
	for (int i = 0; i < 5; i++)
		post_op(&subject, i % 2 ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_RDMA_READ, 8);
	EXPECT_PACKET(READ_REQUEST, 0);
	EXPECT_PACKET(FETCH_ADD, 1);
	EXPECT_PACKET(READ_REQUEST, 2);
	peer_check_quiet(0);
	peer_put(READ_ONLY, 0, 8);
	EXPECT_PACKET(FETCH_ADD, 3);
	peer_check_quiet(1);
	answer_atomic(1, 0);
	EXPECT_PACKET(READ_REQUEST, 4);
}

static void fence_waits_for_reads(void)
{
	struct request rq;

	start_read(1);
	prepare(&rq, &subject, IBV_WR_SEND, MTU);
	rq.wr.send_flags |= IBV_SEND_FENCE;
	post(&subject, &rq);
	peer_check_quiet(0);
	peer_put(READ_ONLY, 0, MTU);
	CHECK_BYTES(EXPECT_PACKET(SEND_ONLY, 1).payload, message(0), MTU);
}

static void long_message_asks_for_acks(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);
	struct packet packet;

	setup.buffer_len = 2 * MIB;
	start(&setup);
	post_op(&subject, IBV_WR_RDMA_WRITE, 2 * MIB);
	for (u32 psn = 0; psn < 2 * MIB / MTU; psn++) {
		packet = peer_next_new();
		CHECK_EQ(packet.psn, psn);
		CHECK_BYTES(packet.payload, message(psn * MTU), MTU);
		if (packet.ack_request)
			peer_answer(ACK, psn);
	}
	SEND_DONE(&subject);
}

/* They use no PSNs, so the window does not bound what the driver copies of them. */
static void local_requests_pile_up_behind_a_send(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);
	struct request rq;
	struct ibv_mw *mw;

	setup.depth = 3000;
	peer_start(&setup);
	mw = ibv_alloc_mw(subject.pd, IBV_MW_TYPE_2);
	CHECK(mw);
	post_sends(1);
	prepare(&rq, &subject, IBV_WR_LOCAL_INV, 0);
	rq.wr.invalidate_rkey = mw->rkey;
	rq.wr.send_flags = 0;
	set_qp_state(&subject, IBV_QPS_SQD);
	for (u32 i = 2; i < setup.depth; i++)
		post(&subject, &rq);
	set_qp_state(&subject, IBV_QPS_RTS);
	post_op(&subject, IBV_WR_SEND, 8);
	peer_check_quiet(0);
	peer_answer(ACK, 0);
	EXPECT_PACKET(SEND_ONLY, 1);
}

static void qkey_with_the_top_bit_means_our_own(void)
{
	struct setup setup = peer_setup(IBV_QPT_UD);
	struct packet packet;
	struct request rq;

	start(&setup);
	prepare(&rq, &subject, IBV_WR_SEND, 4);
	rq.wr.wr.ud.remote_qkey = 0x1234;
	post(&subject, &rq);
	packet = EXPECT_PACKET(UD_SEND, 0);
	CHECK_EQ(packet.qkey, 0x1234);
	CHECK_EQ(packet.source_qpn, subject.qp->qp_num);
	rq.wr.wr.ud.remote_qkey = 0x80001234;
	post(&subject, &rq);
	CHECK_EQ(EXPECT_PACKET(UD_SEND, 1).qkey, QKEY);
}

/* Far more wait for a neighbour than the QP may have queued, and the next is for another. */
static void dead_neighbour_holds_up_no_datagram(void)
{
	struct setup setup = peer_setup(IBV_QPT_UD);
	char *netdev = device_netdev(options.peer_device);
	char address[INET_ADDRSTRLEN];
	struct ibv_ah_attr attr;
	struct request rq;
	union ibv_gid gid;

	start(&setup);
	gid = envelope.source;
	gid.raw[15] = 77;
	inet_ntop(AF_INET, gid.raw + 12, address, sizeof(address));
	COMMAND("ip", "neigh", "replace", address, "dev", netdev, "lladdr", "02:00:00:00:00:77");
	attr = endpoint_ah_attr(&subject, &gid);
	prepare(&rq, &subject, IBV_WR_SEND, MTU);
	rq.wr.wr.ud.ah = ibv_create_ah(subject.pd, &attr);
	CHECK(rq.wr.wr.ud.ah);
	/* No timer ends this state. */
	COMMAND("ip", "neigh", "replace", address, "dev", netdev, "nud", "incomplete");

	for (u32 psn = 0; psn < 500; psn++) {
		post(&subject, &rq);
		SEND_DONE(&subject);
	}
	post_op(&subject, IBV_WR_SEND, 8);
	while (peer_next().len != 8)
		;
	COMMAND("ip", "neigh", "del", address, "dev", netdev);
}

static void drain(const void *row)
{
	bool notify = row_is(row, "with_event");
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = notify };
	struct ibv_qp_init_attr init_attr;

	start_default();
	post_sends(1);
	CHECK_EQ(ibv_modify_qp(subject.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
	post_op(&subject, IBV_WR_SEND, 8);
	peer_check_quiet(0);
	peer_answer(NAK_SEQUENCE, 0);
	EXPECT_RESEND(0);
	CHECK_EQ(ibv_query_qp(subject.qp, &attr, IBV_QP_STATE, &init_attr), 0);
	CHECK_EQ(attr.qp_state, IBV_QPS_SQD);
	CHECK(attr.sq_draining);
	EXPECT_NO_EVENT(&subject);

	peer_answer(ACK, 0);
	SEND_DONE(&subject);
	WAIT_UNTIL(!ibv_query_qp(subject.qp, &attr, IBV_QP_STATE, &init_attr) && !attr.sq_draining);
	peer_check_quiet(1);
	EXPECT_EVENTS(&subject, notify ? BIT(IBV_EVENT_SQ_DRAINED) : 0);

	set_qp_state(&subject, IBV_QPS_RTS);
	EXPECT_PACKET(SEND_ONLY, 1);
}

void suite_requester(void)
{
	static const char *const graces[] = { "0", "2", "-1" };
	static const char *const losses[] = { "destroyed", "failed" };
	static const char *const resumptions[] = { "standard", "mainline" };
	static const char *const notifications[] = { "with_event", "without_event" };

	RUN_TABLE(wire_format, shapes);
	RUN(atomic_and_flush_operands);
	RUN(ack_covers_what_precedes_it);
	RUN(sequence_nak_resends_from_mid_message);
	RUN(only_the_gap_is_sent_again);
	RUN(resend_uses_the_request_as_posted);
	RUN(lost_tail_is_probed);
	RUN(rnr_wait_is_kept);
	RUN(progress_refills_the_budgets);
	RUN(rnr_retries_are_exact);
	RUN(silence_lasts_the_whole_budget);
	RUN_TABLE(grace_time, graces);
	RUN(grace_is_only_for_seven_retries);
	RUN_TABLE(no_grace_for_a_lost_peer_on_the_device, losses);
	RUN(read_is_repeated_up_to_its_end);
	RUN(one_long_read_takes_one_resource);
	RUN_TABLE(read_gap_is_asked_for_again, resumptions);
	RUN(ack_does_not_complete_a_read);
	RUN(nak_behind_received_responses_fails_the_read);
	RUN(reads_in_flight_are_limited);
	RUN(fence_waits_for_reads);
	RUN(long_message_asks_for_acks);
	RUN(local_requests_pile_up_behind_a_send);
	RUN(qkey_with_the_top_bit_means_our_own);
	RUN(dead_neighbour_holds_up_no_datagram);
	RUN_TABLE(drain, notifications);
}
