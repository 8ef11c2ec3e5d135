// SPDX-License-Identifier: GPL-2.0-only
/* How a QP adapts to its network: ECN, the window, batches that get lost, and held packets. */
#include "peer.h"
#include "suites.h"
#include "system.h"

#define MESSAGE_LEN	(32 * MTU)
#define HELD_PER_QP	1024
#define HELD_PER_DEVICE	(40 * MIB)

static u64 subject_counter(const char *name)
{
	return counter(options.peer_device, name);
}

static u64 subject_window(void)
{
	return number_after(qp_resource(options.peer_device, subject.qp->qp_num), "_window ");
}

static void mark_is_answered(const void *row)
{
	struct packet packet;
	bool answered = false;
	u64 sent = subject_counter("sent_cnps"), marked = subject_counter("ecn_marked_pkts");
	static const u8 zeros[16];

	peer_start_default(IBV_QPT_RC);
	envelope.traffic_class = ECT_0;
	peer_check_quiet(0);
	if (row_is(row, "response")) {
		post_op(&subject, IBV_WR_RDMA_READ, 8);
		EXPECT_PACKET(READ_REQUEST, 0);
	}
	envelope.traffic_class = ECN_CE;
	peer_put(row_is(row, "response") ? READ_ONLY : WRITE_ONLY, row_is(row, "request"), 8);
	while (!answered) {
		packet = peer_next();
		answered = packet.opcode == CNP;
	}
	CHECK(packet.becn && !packet.migrated && !packet.solicited);
	CHECK_EQ(packet.psn, 0);
	CHECK_EQ(packet.pkey, 0xffff);
	CHECK_EQ(packet.len, sizeof(zeros));
	CHECK_BYTES(packet.payload, zeros, sizeof(zeros));
	WAIT_UNTIL(subject_counter("sent_cnps") - sent == 1);
	CHECK_EQ(subject_counter("ecn_marked_pkts") - marked, 1);
	CHECK_BYTES(subject.buffer, message(row_is(row, "request") * MTU), 8);
}

/* An ACK may ride in a batch of requests, whose mark is for the peer's window. */
static void marked_ack_leaves_our_window(void)
{
	u64 marked = subject_counter("ecn_marked_pkts"), before;

	peer_start_default(IBV_QPT_RC);
	before = subject_window();
	post_op(&subject, IBV_WR_SEND, 8);
	EXPECT_PACKET(SEND_ONLY, 0);
	envelope.traffic_class = ECN_CE;
	peer_put(WRITE_ONLY, 0, 8);
	peer_answer(ACK, 0);
	SEND_DONE(&subject);
	CHECK_GE(subject_counter("ecn_marked_pkts") - marked, 1);
	CHECK_GE(subject_window(), before);
}

static void ecn_is_opt_in(const void *row)
{
	struct setup setup = peer_setup(IBV_QPT_RC);

	if (row_is(row, "by_switch"))
		override_file(device_file(options.peer_device, "ecn"), "1");
	setup.traffic_class = 0x20 | (row_is(row, "by_traffic_class") ? ECT_0 : NOT_ECT);
	peer_start(&setup);
	post_op(&subject, IBV_WR_SEND, 8);
	CHECK_EQ(EXPECT_PACKET(SEND_ONLY, 0).traffic_class,
		 0x20 | (row_is(row, "off") ? NOT_ECT : ECT_0));
}

/*
 * Plays a go-back-N responder for one message, behind a network that loses
 * what @lost picks. Returns the longest batch that the subject sent.
 */
static u32 take_message(bool (*lost)(const struct packet *packet))
{
	static u32 expected;
	static bool nak_sent;
	u64 since = now_ms();
	struct packet packet;
	u32 longest = 0;
	struct ibv_wc wc;

	post_op(&subject, IBV_WR_RDMA_WRITE, MESSAGE_LEN);
	while (!ibv_poll_cq(subject.send_cq, 1, &wc)) {
		CHECK_LE(now_ms() - since, PATIENCE_MS);
		if (!peer_poll(&packet, 1))
			continue;
		longest = MAX(longest, packet.batch_len);
		if (lost && lost(&packet))
			continue;
		if (packet.psn > expected) {
			if (!nak_sent)
				peer_answer(NAK_SEQUENCE, expected);
			nak_sent = true;
			continue;
		}
		if (packet.psn == expected) {
			expected++;
			nak_sent = false;
		}
		if (packet.ack_request)
			peer_answer(ACK, expected - 1);
	}
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	return longest;
}

static void start_with_timeout(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);

	setup.timeout = 14;
	peer_start(&setup);
}

static void cnp_shrinks_the_window(void)
{
	static const u8 zeros[16];
	u64 received = subject_counter("rcvd_cnps");
	struct packet cnp;
	u64 before;

	peer_start_default(IBV_QPT_RC);
	take_message(NULL);
	before = subject_window();
	cnp = packet_for(CNP, -subject.setup.psn, sizeof(zeros));
	cnp.payload = zeros;
	cnp.becn = true;
	peer_send(&cnp);
	WAIT_UNTIL(subject_counter("rcvd_cnps") - received == 1);
	WAIT_UNTIL(subject_window() < before);
	take_message(NULL);
}

static void window_bounds_what_is_in_flight(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);
	struct packet packet;
	u32 count = 0, window;

	setup.buffer_len = 8 * MIB;
	peer_start(&setup);
	/* Silence will shrink it. */
	window = subject_window();
	post_op(&subject, IBV_WR_RDMA_WRITE, setup.buffer_len);
	for (; count < window / 2; count++)
		peer_next_new();
	peer_ask(WRITE_ONLY, 0, 0);
	while ((packet = peer_next_new()).opcode != ACKNOWLEDGE)
		count++;
	CHECK_LE(count, window);
	CHECK_LE(count, setup.buffer_len / MTU / 2);
}

static bool whole_batches(const struct packet *packet)
{
	return packet->batch_len > 1;
}

static bool all_but_the_first(const struct packet *packet)
{
	return packet->batch_index;
}

static void falls_back_to_single_packets(const void *row)
{
	u64 before = subject_counter("batch_fallbacks");
	int messages = 0;

	need_batches();
	start_with_timeout();
	CHECK_GE(take_message(NULL), 2);
	while (subject_counter("batch_fallbacks") == before) {
		CHECK_LE(++messages, 20);
		take_message(row_is(row, "whole_batches") ? whole_batches : all_but_the_first);
	}
	CHECK_EQ(take_message(NULL), 1);
	if (options.scale > 1)
		WAIT_UNTIL(take_message(NULL) > 1);
}

static u32 outage_left;

static bool outage(const struct packet *packet)
{
	if (outage_left && !packet->batch_index && packet->ack_request)
		return outage_left--;
	return outage_left;
}

static void outage_is_no_reason_to_stop_batching(void)
{
	u64 before = subject_counter("batch_fallbacks");

	need_batches();
	start_with_timeout();
	for (int i = 0; i < 5; i++) {
		take_message(NULL);
		outage_left = 4;
		take_message(outage);
	}
	/* The outages may have left a window that is too small for batches. */
	WAIT_UNTIL(take_message(NULL) > 1);
	CHECK_EQ(subject_counter("batch_fallbacks"), before);
}

/*
 * One burst of loss leaves a long gap, of which the peer reports one packet at a time. New batches
 * keep arriving beyond the gap, but no ACK can say so.
 */
static void one_long_gap_is_no_reason_to_stop_batching(void)
{
	u64 before = subject_counter("batch_fallbacks");

	need_batches();
	peer_start_default(IBV_QPT_RC);
	post_op(&subject, IBV_WR_RDMA_WRITE, 6 * MTU);
	for (u32 psn = 0; psn < 6; psn++)
		CHECK_EQ(peer_next_new().psn, psn);
	for (u32 psn = 1; psn <= 4; psn++) {
		post_op(&subject, IBV_WR_RDMA_WRITE, 2 * MTU);
		/* This is the path's round trip. A shorter one would let probes interfere. */
		usleep(5000);
		peer_answer(NAK_SEQUENCE, psn);
		EXPECT_RESEND(psn);
	}
	CHECK_EQ(subject_counter("batch_fallbacks"), before);
}

static void switch_turns_batching_off(void)
{
	need_batches();
	override_file(device_file(options.peer_device, "batching"), "0");
	peer_start_default(IBV_QPT_RC);
	CHECK_EQ(take_message(NULL), 1);
}

static void unreliable_batches_stay_in_the_host(void)
{
	need_batches();
	peer_start_default(IBV_QPT_UC);
	post_op(&subject, IBV_WR_SEND, MESSAGE_LEN);
	for (u32 psn = 0; psn < MESSAGE_LEN / MTU; psn++)
		CHECK_EQ(peer_next().batch_len, 1);
}

/* Sends a new QP packets of 4 KiB beyond a gap, and returns how many of them the device kept. */
static u64 offer_beyond_a_gap(struct endpoint *ep, u32 count)
{
	u64 before = subject_counter("held_pkts");
	struct address address = peer_address();

	endpoint_sibling(ep, &subject, &subject.setup);
	endpoint_connect(ep, &address);
	for (u32 psn = 1; psn <= count; psn++) {
		struct packet packet = packet_for(WRITE_MIDDLE, psn, 4 * KIB);

		packet.qpn = ep->qp->qp_num;
		peer_send(&packet);
	}
	peer_barrier();
	return subject_counter("held_pkts") - before;
}

/* Peers die behind a gap, one after another. A copy takes twice its payload. */
static void held_packets_are_bounded(void)
{
	static struct endpoint qps[200];
	u64 held = 0, kept = HELD_PER_QP;
	u32 used = 0;

	need_counted_time();
	peer_start_default(IBV_QPT_RC);
	do {
		CHECK(used < ARRAY_SIZE(qps));
		kept = offer_beyond_a_gap(&qps[used++], kept + 10);
		CHECK_LE(kept, HELD_PER_QP);
		if (used <= 32)
			CHECK_GE(kept, 32);
		held += kept;
	} while (kept);
	CHECK_RANGE(held, HELD_PER_QP, HELD_PER_DEVICE / (8 * KIB));

	step("after giving the memory back");
	endpoint_destroy_qp(&qps[0]);
	CHECK(offer_beyond_a_gap(&qps[0], 10));
}

static u64 time_to_repeat(u32 psn)
{
	u64 since = now_us();

	for (int i = 0; i < 200; i++)
		peer_put(WRITE_ONLY, psn, 0);
	peer_barrier();
	return now_us() - since;
}

/* A peer fills the window behind a gap, and then repeats one packet of it. */
static void held_packets_are_found_quickly(void)
{
	u64 before = subject_counter("held_pkts"), newest;

	need_counted_time();
	peer_start_default(IBV_QPT_RC);
	for (u32 psn = 1; psn <= 4000; psn++)
		peer_put(WRITE_ONLY, psn, 0);
	peer_barrier();
	CHECK_EQ(subject_counter("held_pkts") - before, 4000);
	newest = time_to_repeat(4000);
	CHECK_LE(time_to_repeat(1), newest * 5 / 4);
	CHECK_LE(time_to_repeat(2000), newest * 5 / 4);
}

static void held_packets_expire(const void *row)
{
	u64 dropped = subject_counter("drop_out_of_sequence");
	struct packet packet;

	peer_start_default(IBV_QPT_RC);
	if (row_is(row, "requests")) {
		peer_ask(WRITE_ONLY, 1, 8);
		EXPECT_ANSWER(NAK_SEQUENCE, 0);
	} else {
		post_op(&subject, IBV_WR_RDMA_READ, 2 * MTU);
		EXPECT_PACKET(READ_REQUEST, 0);
		peer_put(READ_LAST, 1, MTU);
	}
	WAIT_UNTIL(subject_counter("drop_out_of_sequence") == dropped + 1);

	if (row_is(row, "requests")) {
		peer_check_quiet(0);
		peer_check_quiet(1);
		return;
	}
	peer_put(READ_ONLY, 0, MTU);
	packet = EXPECT_RESEND(1);
	CHECK_EQ(packet.dma_len, MTU);
	peer_put(READ_ONLY, 1, MTU);
	SEND_DONE(&subject);
	CHECK_BYTES(subject.buffer, message(0), 2 * MTU);
}

void suite_congestion(void)
{
	static const char *const marked[] = { "request", "response" };
	static const char *const choices[] = { "off", "by_switch", "by_traffic_class" };
	static const char *const losses[] = { "whole_batches", "all_but_the_first" };
	static const char *const halves[] = { "requests", "responses" };

	RUN_TABLE(mark_is_answered, marked);
	RUN(marked_ack_leaves_our_window);
	RUN_TABLE(ecn_is_opt_in, choices);
	RUN(cnp_shrinks_the_window);
	RUN(window_bounds_what_is_in_flight);
	RUN_TABLE(falls_back_to_single_packets, losses);
	RUN(outage_is_no_reason_to_stop_batching);
	RUN(one_long_gap_is_no_reason_to_stop_batching);
	RUN(switch_turns_batching_off);
	RUN(unreliable_batches_stay_in_the_host);
	run_case("timed/held_packets_are_bounded", held_packets_are_bounded);
	run_case("timed/held_packets_are_found_quickly", held_packets_are_found_quickly);
	RUN_TABLE(held_packets_expire, halves);
}
