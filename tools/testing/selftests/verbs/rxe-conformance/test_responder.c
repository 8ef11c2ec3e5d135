// SPDX-License-Identifier: GPL-2.0-only
/* How a QP answers a peer that keeps the rules, over a network that does not. */
#include "peer.h"
#include "ring.h"
#include "suites.h"
#include "system.h"

static u64 subject_counter(const char *name)
{
	return counter(options.peer_device, name);
}

static void acknowledges_on_request(void)
{
	peer_start_default(IBV_QPT_RC);
	peer_put(WRITE_ONLY, 0, 8);
	peer_write_first(1, 2 * MTU + 5);
	peer_put(WRITE_MIDDLE, 2, MTU);
	peer_ask(WRITE_LAST, 3, 5);
	CHECK_EQ(EXPECT_ANSWER(ACK, 3).msn, 2);
	CHECK_BYTES(subject.buffer, message(MTU), 2 * MTU + 5);
	CHECK(untouched(subject.buffer + 2 * MTU + 5, 64));
}

/* A requester may leave AckReq off a message that nobody waits for. */
static void acknowledges_unasked_in_the_end(void)
{
	peer_start_default(IBV_QPT_RC);
	peer_put(WRITE_ONLY, 0, 8);
	EXPECT_ANSWER(ACK, 0);
}

/* The wait for the first ACK is the pause before the second message. */
static void acknowledges_at_once_after_a_pause(void)
{
	u64 since;

	need_counted_time();
	acknowledges_unasked_in_the_end();
	since = now_us();
	peer_put(WRITE_ONLY, 1, 8);
	EXPECT_ANSWER(ACK, 1);
	CHECK_LE(now_us() - since, 900);
}

/* However regular the exchange, an ACK that was asked for waits for no request of ours. */
static void acknowledges_at_once_in_any_rhythm(void)
{
	need_counted_time();
	peer_start_default(IBV_QPT_RC);
	for (u32 psn = 0; psn < 40; psn++) {
		u64 since = now_us();

		peer_ask(WRITE_ONLY, psn, 8);
		EXPECT_ANSWER(ACK, psn);
		CHECK_LE(now_us() - since, 900);
		post_op(&subject, IBV_WR_RDMA_WRITE, 8);
		CHECK(EXPECT_PACKET(WRITE_ONLY, psn).ack_request);
		peer_answer(ACK, psn);
		SEND_DONE(&subject);
	}
}

/* The gap is filled at once, as it is when one packet has overtaken another. */
static void brief_gap_draws_no_nak(const void *row)
{
	struct packet packets[2];

	need_batches();
	peer_is_mainline = row_is(row, "mainline");
	peer_start_default(IBV_QPT_RC);
	packets[0] = packet_for(WRITE_ONLY, 1, 8);
	packets[0].ack_request = true;
	packets[1] = packet_for(WRITE_ONLY, 0, 8);
	peer_send_batch(packets, ARRAY_SIZE(packets));
	EXPECT_ANSWER(ACK, 1);
	CHECK_BYTES(subject.buffer, message(MTU), 8);
}

static void accepts_any_source_port_and_limited_pkey(void)
{
	struct packet packet;

	peer_start_default(IBV_QPT_RC);
	envelope.source_port = 0;
	packet = packet_for(WRITE_ONLY, 0, 4);
	packet.pkey = 0x7fff;
	packet.ack_request = true;
	peer_send(&packet);
	EXPECT_ANSWER(ACK, 0);
}

static void empty_requests_need_no_key(void)
{
	struct packet packet;

	peer_start_default(IBV_QPT_RC);
	packet = packet_for(WRITE_ONLY, 0, 0);
	packet.rkey = 0;
	packet.address = 1;
	peer_send(&packet);
	packet.opcode = READ_REQUEST;
	packet.psn = 1;
	peer_send(&packet);
	CHECK_EQ(EXPECT_PACKET(READ_ONLY, 1).len, 0);
}

static void duplicate_is_not_executed(void)
{
	u64 duplicates = subject_counter("duplicate_request");

	peer_start_default(IBV_QPT_RC);
	post_recv(&subject, 0, 100);
	post_recv(&subject, 0, 100);
	peer_put(SEND_ONLY, 0, 100);
	peer_ask(WRITE_ONLY, 1, 100);
	EXPECT_ANSWER(ACK, 1);
	RECV_DONE(&subject);

	memset(subject.buffer, GUARD, 100);
	peer_ask(SEND_ONLY, 0, 100);
	EXPECT_ANSWER(ACK, 1);
	peer_put(WRITE_ONLY, 1, 100);
	peer_check_quiet(2);
	CHECK(untouched(subject.buffer, 100));
	CHECK(cq_is_empty(subject.recv_cq));
	CHECK_EQ(subject_counter("duplicate_request") - duplicates, 2);
}

static void gap_draws_one_nak(void)
{
	u64 naks = subject_counter("out_of_seq_request");

	peer_start_default(IBV_QPT_RC);
	peer_write_first(0, 5 * MTU);
	peer_put(WRITE_MIDDLE, 2, MTU);
	EXPECT_ANSWER(NAK_SEQUENCE, 1);
	peer_put(WRITE_MIDDLE, 3, MTU);
	peer_barrier();
	CHECK(untouched(subject.buffer + MTU, 4 * MTU));

	/* Go back N, as a peer that knows no better does. */
	for (u32 psn = 1; psn < 4; psn++)
		peer_put(WRITE_MIDDLE, psn, MTU);
	EXPECT_ANSWER(ACK, 3);
	peer_ask(WRITE_LAST, 4, MTU);
	EXPECT_ANSWER(ACK, 4);
	peer_check_quiet(5);
	CHECK_BYTES(subject.buffer, message(0), 5 * MTU);
	CHECK_EQ(subject_counter("out_of_seq_request") - naks, 1);
}

static void ack_jumps_when_the_gap_fills(void)
{
	peer_start_default(IBV_QPT_RC);
	peer_write_first(0, 20 * MTU);
	for (u32 psn = 2; psn < 19; psn++)
		peer_put(WRITE_MIDDLE, psn, MTU);
	peer_ask(WRITE_LAST, 19, MTU);
	EXPECT_ANSWER(NAK_SEQUENCE, 1);
	peer_ask(WRITE_MIDDLE, 1, MTU);
	EXPECT_ANSWER(ACK, 19);
	peer_check_quiet(20);
	CHECK_BYTES(subject.buffer, message(0), 20 * MTU);
}

static void mainline_is_never_acknowledged_ahead(void)
{
	peer_is_mainline = true;
	peer_start_default(IBV_QPT_RC);
	peer_ask(WRITE_ONLY, 1, 8);
	EXPECT_ANSWER(NAK_SEQUENCE, 0);
	peer_ask(WRITE_ONLY, 2, 8);
	for (int pass = 0; pass < 2; pass++) {
		for (u32 psn = 0; psn < 3; psn++) {
			peer_ask(WRITE_ONLY, psn, 8);
			EXPECT_ANSWER(ACK, psn);
		}
	}
}

static void not_ready(const void *row)
{
	struct setup setup = peer_setup(IBV_QPT_RC);
	u64 naks = subject_counter("send_rnr_err");
	u8 opcode = row_is(row, "send") ? SEND_ONLY_IMM : WRITE_ONLY_IMM;

	setup.rnr_timer = 23;
	peer_start(&setup);
	peer_ask(opcode, 0, 100);
	EXPECT_ANSWER(RNR_NAK | 23, 0);
	peer_ask(WRITE_ONLY, 1, 0);
	peer_barrier();
	post_recv(&subject, 0, 100);
	peer_put(opcode, 0, 100);
	CHECK_EQ(RECV_DONE(&subject).imm_data, htobe32(IMMEDIATE));
	peer_check_quiet(1);
	CHECK_BYTES(subject.buffer, message(0), 100);
	CHECK_EQ(subject_counter("send_rnr_err") - naks, 1);
}

static void expect_read_data(u8 opcode, u32 psn, u32 offset, u32 len)
{
	struct packet packet = EXPECT_PACKET(opcode, psn);

	CHECK_EQ(packet.len, len);
	CHECK_BYTES(packet.payload, subject.buffer + offset, len);
}

/* The READ takes several runs of 256 packets, and the WRITE arrives in the first. */
static void read_is_answered_before_later_acks(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);
	struct packet requests[2];
	const u32 last = 900;

	setup.buffer_len = MIB;
	peer_start(&setup);
	memcpy(subject.buffer, message(0), MIB);
	requests[0] = packet_for(READ_REQUEST, 0, 0);
	requests[0].address += 3;
	requests[0].dma_len = last * MTU + 1;
	requests[1] = packet_for(WRITE_ONLY, last + 1, 0);
	requests[1].ack_request = true;
	peer_send_batch(requests, ARRAY_SIZE(requests));

	expect_read_data(READ_FIRST, 0, 3, MTU);
	for (u32 psn = 1; psn < last; psn++)
		expect_read_data(READ_MIDDLE, psn, 3 + psn * MTU, MTU);
	expect_read_data(READ_LAST, last, 3 + last * MTU, 1);
	CHECK_EQ(EXPECT_ANSWER(ACK, last + 1).msn, 2);
}

/* Some peers drop whatever has a UDP checksum, as packets behind a batch do. */
static void repeated_ack_has_no_checksum(void)
{
	need_batches();
	peer_start_default(IBV_QPT_RC);
	peer_read(0, 0, 4 * MTU);
	for (u32 psn = 0; psn < 4; psn++)
		peer_next();
	peer_ask(WRITE_ONLY, 4, 0);
	CHECK(EXPECT_ANSWER(ACK, 4).udp_checksum);
	peer_ask(WRITE_ONLY, 4, 0);
	CHECK(!EXPECT_ANSWER(ACK, 4).udp_checksum);
	peer_ask(WRITE_ONLY, 5, 0);
	CHECK(!EXPECT_ANSWER(ACK, 5).udp_checksum);
}

/* Our own requests go out meanwhile, and no ACK may leave with them. */
static void stalled_read_holds_back_later_acks(void)
{
	struct packet packet, requests[2];
	const u32 last = 2000;
	struct ibv_mr *mr;
	u32 psn = 0;

	peer_start_default(IBV_QPT_RC);
	/* Each fault brings in 64 pages. */
	mr = ibv_reg_mr(subject.pd, alloc_pages(2 * MIB), 2 * MIB,
			IBV_ACCESS_REMOTE_READ | IBV_ACCESS_ON_DEMAND);
	CHECK(mr);
	requests[0] = packet_for(READ_REQUEST, 0, 0);
	requests[0].address = (uintptr_t)mr->addr;
	requests[0].rkey = mr->rkey;
	requests[0].dma_len = (last + 1) * MTU;
	requests[1] = packet_for(WRITE_ONLY, last + 1, 0);
	peer_send_batch(requests, ARRAY_SIZE(requests));
	post_op(&subject, IBV_WR_RDMA_WRITE, 8);

	while ((packet = peer_next_past_faults()).opcode != ACKNOWLEDGE)
		if (packet.opcode != WRITE_ONLY)
			CHECK_EQ(packet.psn, psn++);
	CHECK_EQ(psn, last + 1);
	CHECK_EQ(packet.psn, last + 1);
}

static void duplicate_read_sees_memory_again(void)
{
	peer_start_default(IBV_QPT_RC);
	peer_read(0, 0, 3 * MTU);
	EXPECT_PACKET(READ_FIRST, 0);
	EXPECT_PACKET(READ_MIDDLE, 1);
	EXPECT_PACKET(READ_LAST, 2);

	memcpy(subject.buffer, message(0), 3 * MTU);
	peer_read(2, 2 * MTU, MTU);
	expect_read_data(READ_ONLY, 2, 2 * MTU, MTU);
	peer_read(1, MTU, 2 * MTU);
	expect_read_data(READ_FIRST, 1, MTU, MTU);
	expect_read_data(READ_LAST, 2, 2 * MTU, MTU);
	peer_check_quiet(3);
}

static void duplicate_read_rechecks_the_key(void)
{
	struct packet packet;

	peer_start_default(IBV_QPT_RC);
	peer_read(0, 0, 8);
	EXPECT_PACKET(READ_ONLY, 0);
	packet = packet_for(READ_REQUEST, 0, 0);
	packet.dma_len = 8;
	packet.rkey = register_range(&subject, 0, 8, IBV_ACCESS_LOCAL_WRITE)->rkey;
	peer_send(&packet);
	EXPECT_ANSWER(NAK_ACCESS, 0);
}

static void duplicate_read_rechecks_the_qp(void)
{
	struct ibv_qp_attr attr = { .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };

	peer_start_default(IBV_QPT_RC);
	peer_read(0, 0, 8);
	EXPECT_PACKET(READ_ONLY, 0);
	CHECK_EQ(ibv_modify_qp(subject.qp, &attr, IBV_QP_ACCESS_FLAGS), 0);
	peer_read(0, 64, 8);
	EXPECT_ANSWER(NAK_INVALID, 0);
	peer_check_quiet(1);
}

static void fetch_add(u32 psn)
{
	struct packet packet = packet_for(FETCH_ADD, psn, 0);

	packet.swap_add = 0x0100000002;
	packet.ack_request = true;
	peer_send(&packet);
}

static void duplicate_atomic_gets_the_saved_result(void)
{
	const u32 count = 300, depth = 16;
	u64 *word;

	peer_start_default(IBV_QPT_RC);
	word = memset(subject.buffer, 0, sizeof(*word));
	for (u32 psn = 0; psn < count; psn++) {
		fetch_add(psn);
		CHECK_EQ(EXPECT_PACKET(ATOMIC_ACKNOWLEDGE, psn).original, psn * 0x0100000002);
	}
	for (u32 psn = count - depth; psn < count; psn++) {
		fetch_add(psn);
		CHECK_EQ(EXPECT_PACKET(ATOMIC_ACKNOWLEDGE, psn).original, psn * 0x0100000002);
	}
	/* Too old to be remembered */
	fetch_add(0);
	peer_check_quiet(count);
	CHECK_EQ(*word, count * 0x0100000002);
}

static void ack_never_names_a_read_or_atomic(void)
{
	peer_start_default(IBV_QPT_RC);
	peer_ask(WRITE_ONLY, 0, 8);
	EXPECT_ANSWER(ACK, 0);
	peer_read(1, 0, 2 * MTU);
	EXPECT_PACKET(READ_FIRST, 1);
	EXPECT_PACKET(READ_LAST, 2);
	fetch_add(3);
	EXPECT_PACKET(ATOMIC_ACKNOWLEDGE, 3);

	peer_ask(WRITE_ONLY, 0, 8);
	EXPECT_ANSWER(ACK, 0);
	peer_ask(WRITE_ONLY, 4, 8);
	EXPECT_ANSWER(ACK, 4);
	peer_ask(WRITE_ONLY, 0, 8);
	EXPECT_ANSWER(ACK, 4);
}

static void placement_requests_get_empty_read_responses(void)
{
	struct packet flush;

	need_flush();
	peer_start_default(IBV_QPT_RC);
	peer_ask(ATOMIC_WRITE, 0, 8);
	CHECK_EQ(EXPECT_PACKET(READ_ONLY, 0).len, 0);
	CHECK_BYTES(subject.buffer, message(0), 8);

	flush = packet_for(FLUSH, 1, 0);
	flush.flush = FLUSH_GLOBAL;
	flush.dma_len = 5000;
	flush.ack_request = true;
	for (int copy = 0; copy < 2; copy++) {
		peer_send(&flush);
		CHECK_EQ(EXPECT_PACKET(READ_ONLY, 1).len, 0);
	}

	memset(subject.buffer, GUARD, 8);
	peer_ask(ATOMIC_WRITE, 0, 8);
	EXPECT_PACKET(READ_ONLY, 0);
	CHECK(untouched(subject.buffer, 8));
	peer_check_quiet(2);
}

static void send_as_batch(u32 first_psn, u32 count)
{
	struct packet packets[32];

	for (u32 i = 0, psn = first_psn; i < count; i++, psn++)
		packets[i] = packet_for(psn ? SEND_MIDDLE : SEND_FIRST, psn, MTU);
	peer_send_batch(packets, count);
}

static void takes_batches(const void *row)
{
	need_batches();
	peer_start_default(IBV_QPT_RC);
	envelope.constant_id = row_is(row, "constant_id");
	post_recv(&subject, 0, 64 * KIB);
	send_as_batch(0, 32);
	send_as_batch(32, 2);
	peer_ask(SEND_LAST, 34, 1);
	EXPECT_ANSWER(ACK, 34);
	CHECK_EQ(RECV_DONE(&subject).byte_len, 34 * MTU + 1);
	CHECK_BYTES(subject.buffer, message(0), 34 * MTU + 1);
}

static void bad_icrc_in_a_batch_costs_one_packet(void)
{
	need_batches();
	peer_start_default(IBV_QPT_RC);
	post_recv(&subject, 0, 64 * KIB);
	envelope.bad_icrc = true;
	send_as_batch(0, 10);
	envelope.bad_icrc = false;
	peer_ask(SEND_LAST, 10, 1);
	EXPECT_ANSWER(NAK_SEQUENCE, 9);
}

/* GRO merges by addresses and ports alone, so one batch may serve several QPs. */
static void batch_for_two_qps(void)
{
	struct packet packets[6];
	struct address address;
	struct endpoint other;

	need_batches();
	peer_start_default(IBV_QPT_RC);
	address = peer_address();
	endpoint_sibling(&other, &subject, &subject.setup);
	endpoint_connect(&other, &address);
	for (u32 i = 0; i < ARRAY_SIZE(packets); i++) {
		struct endpoint *ep = i % 2 ? &other : &subject;

		post_recv(ep, 16 * i, 16);
		packets[i] = packet_for(SEND_ONLY, i / 2, 16);
		packets[i].qpn = ep->qp->qp_num;
		packets[i].payload = message(16 * i);
	}
	peer_send_batch(packets, ARRAY_SIZE(packets));
	for (u32 i = 0; i < ARRAY_SIZE(packets); i++)
		RECV_DONE(i % 2 ? &other : &subject);
	CHECK_BYTES(subject.buffer, message(0), 16 * ARRAY_SIZE(packets));
}

static void uc_keeps_its_receive_after_a_gap(void)
{
	struct ibv_wc wc;

	peer_start_default(IBV_QPT_UC);
	post_recv(&subject, 0, 4 * MTU);
	post_recv(&subject, 4 * MTU, 4 * MTU);
	peer_put(UC | SEND_FIRST, 0, MTU);
	peer_put(UC | SEND_LAST, 2, 10);
	peer_put(UC | SEND_LAST, 3, 10);
	peer_put(UC | SEND_FIRST, 9, MTU);
	peer_put(UC | SEND_LAST, 10, 7);
	wc = RECV_DONE(&subject);
	CHECK_EQ(wc.wr_id, 1);
	CHECK_EQ(wc.byte_len, MTU + 7);
	CHECK_BYTES(subject.buffer, message(9 * MTU), MTU + 7);
}

static void uc_drops_faulty_messages_silently(void)
{
	struct packet packet;

	peer_start_default(IBV_QPT_UC);
	packet = packet_for(UC | WRITE_ONLY, 0, 64);
	packet.rkey ^= 1;
	packet.ack_request = true;
	peer_send(&packet);
	peer_ask(UC | SEND_ONLY, 1, 64);
	peer_ask(UC | WRITE_MIDDLE, 2, MTU);
	peer_barrier();
	CHECK(untouched(subject.buffer, MTU));

	post_recv(&subject, 0, 64);
	peer_ask(UC | SEND_ONLY, 3, 64);
	RECV_DONE(&subject);
	CHECK_BYTES(subject.buffer, message(3 * MTU), 64);
	CHECK(!peer_poll(&packet, 0));
	EXPECT_NO_EVENT(&subject);
}

static void first_packet_in_rtr_establishes(const void *row)
{
	bool uc = row_is(row, "uc");
	struct setup setup = peer_setup(uc ? IBV_QPT_UC : IBV_QPT_RC);
	struct address address;

	peer_prepare(&setup);
	address = peer_address();
	CHECK_EQ(endpoint_try_rtr(&subject, &address), 0);
	EXPECT_NO_EVENT(&subject);
	for (u32 psn = 0; psn < 2; psn++) {
		post_recv(&subject, 0, 8);
		peer_put((uc ? UC : 0) | SEND_ONLY, psn, 8);
		RECV_DONE(&subject);
	}
	EXPECT_EVENT(&subject, IBV_EVENT_COMM_EST);
}

void suite_responder(void)
{
	static const char *const consumers[] = { "send", "write_imm" };
	static const char *const requesters[] = { "standard", "mainline" };
	static const char *const ids[] = { "rising_id", "constant_id" };
	static const char *const services[] = { "rc", "uc" };

	RUN(acknowledges_on_request);
	RUN(acknowledges_unasked_in_the_end);
	RUN(acknowledges_at_once_after_a_pause);
	RUN(acknowledges_at_once_in_any_rhythm);
	RUN_TABLE(brief_gap_draws_no_nak, requesters);
	RUN(accepts_any_source_port_and_limited_pkey);
	RUN(empty_requests_need_no_key);
	RUN(duplicate_is_not_executed);
	RUN(gap_draws_one_nak);
	RUN(ack_jumps_when_the_gap_fills);
	RUN(mainline_is_never_acknowledged_ahead);
	RUN_TABLE(not_ready, consumers);
	RUN(read_is_answered_before_later_acks);
	RUN(repeated_ack_has_no_checksum);
	RUN(stalled_read_holds_back_later_acks);
	RUN(duplicate_read_sees_memory_again);
	RUN(duplicate_read_rechecks_the_key);
	RUN(duplicate_read_rechecks_the_qp);
	RUN(duplicate_atomic_gets_the_saved_result);
	RUN(ack_never_names_a_read_or_atomic);
	RUN(placement_requests_get_empty_read_responses);
	RUN_TABLE(takes_batches, ids);
	RUN(bad_icrc_in_a_batch_costs_one_packet);
	RUN(batch_for_two_qps);
	RUN(uc_keeps_its_receive_after_a_gap);
	RUN(uc_drops_faulty_messages_silently);
	RUN_TABLE(first_packet_in_rtr_establishes, services);
}
