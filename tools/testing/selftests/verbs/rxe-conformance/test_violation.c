// SPDX-License-Identifier: GPL-2.0-only
/* A peer that breaks the protocol: what ends the connection, and how each side learns of it. */
#include "peer.h"
#include "ring.h"
#include "suites.h"

struct wire_step {
	u8 opcode;
	u32 len;
	u32 dma_len;
};

/* The last packet is the invalid one. */
struct invalid_request {
	const char *name;
	u32 count;
	struct wire_step steps[3];
	bool receive_in_use;
};

static const struct invalid_request invalid_requests[] = {
	{ "send_middle_alone", 1, { { SEND_MIDDLE, MTU } } },
	{ "send_last_alone", 1, { { SEND_LAST, 4 } } },
	{ "write_middle_alone", 1, { { WRITE_MIDDLE, MTU } } },
	{ "write_last_alone", 1, { { WRITE_LAST, 4 } } },
	{ "first_within_send", 2, { { SEND_FIRST, MTU }, { SEND_FIRST, MTU } }, true },
	{ "write_within_send", 2, { { SEND_FIRST, MTU }, { WRITE_LAST, 4 } }, true },
	{ "send_within_write", 2, { { WRITE_FIRST, MTU, 2 * MTU }, { SEND_LAST, 4 } } },
	{ "read_within_write", 2, { { WRITE_FIRST, MTU, 2 * MTU }, { READ_REQUEST, 0, 4 } } },
	{ "short_first", 1, { { WRITE_FIRST, MTU - 4, 2 * MTU } } },
	{ "short_middle", 2, { { SEND_FIRST, MTU }, { SEND_MIDDLE, MTU - 4 } }, true },
	{ "empty_last", 2, { { SEND_FIRST, MTU }, { SEND_LAST, 0 } }, true },
	{ "over_the_mtu", 1, { { WRITE_ONLY, MTU + 4, MTU + 4 } } },
	{ "write_longer_than_said", 1, { { WRITE_ONLY, 64, 60 } } },
	{ "write_shorter_than_said", 1, { { WRITE_ONLY, 60, 64 } } },
	{ "first_is_all_of_it", 1, { { WRITE_FIRST, MTU, 8 } } },
	{ "middle_beyond_the_end", 2, { { WRITE_FIRST, MTU, MTU + 8 }, { WRITE_MIDDLE, MTU } } },
	{ "last_beyond_the_end", 2, { { WRITE_FIRST, MTU, MTU + 8 }, { WRITE_LAST, 12 } } },
	{ "last_before_the_end", 2, { { WRITE_FIRST, MTU, MTU + 8 }, { WRITE_LAST, 4 } } },
	{ "read_with_payload", 1, { { READ_REQUEST, 4, 4 } } },
	{ "read_over_2_gib", 1, { { READ_REQUEST, 0, 0x80000001 } } },
	{ "atomic_with_payload", 1, { { FETCH_ADD, 8 } } },
	{ "atomic_write_of_4", 1, { { ATOMIC_WRITE, 4, 4 } } },
	{ "atomic_write_of_16", 1, { { ATOMIC_WRITE, 16, 16 } } },
};

struct bad_response {
	const char *name;
	enum ibv_wr_opcode request;
	u32 request_len;
	u8 opcode;
	u32 len;
	u8 syndrome;
	enum ibv_wc_status status;
};

static const struct bad_response bad_responses[] = {
	{ "nak_invalid", IBV_WR_SEND, 8, ACKNOWLEDGE, 0, NAK_INVALID, IBV_WC_REM_INV_REQ_ERR },
	{ "nak_access", IBV_WR_RDMA_READ, 8, ACKNOWLEDGE, 0, NAK_ACCESS, IBV_WC_REM_ACCESS_ERR },
	{ "nak_operation", IBV_WR_SEND, 8, ACKNOWLEDGE, 0, NAK_OPERATION, IBV_WC_REM_OP_ERR },
	{ "data_for_a_write", IBV_WR_RDMA_WRITE, 8, READ_ONLY, 8, ACK, IBV_WC_BAD_RESP_ERR },
	{ "atomic_for_a_send", IBV_WR_SEND, 8, ATOMIC_ACKNOWLEDGE, 0, ACK, IBV_WC_BAD_RESP_ERR },
	{ "atomic_for_a_read", IBV_WR_RDMA_READ, 8, ATOMIC_ACKNOWLEDGE, 0, ACK,
	  IBV_WC_BAD_RESP_ERR },
	{ "data_for_an_atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, 8, READ_ONLY, 8, ACK,
	  IBV_WC_BAD_RESP_ERR },
	{ "too_much_data", IBV_WR_RDMA_READ, 8, READ_ONLY, 12, ACK, IBV_WC_BAD_RESP_ERR },
	{ "too_little_data", IBV_WR_RDMA_READ, 8, READ_ONLY, 4, ACK, IBV_WC_BAD_RESP_ERR },
	{ "short_first", IBV_WR_RDMA_READ, 2 * MTU, READ_FIRST, 512, ACK, IBV_WC_BAD_RESP_ERR },
};

static void invalid_request(const void *row)
{
	const struct invalid_request *request = row;
	u32 accepted = (request->count - 1) * MTU;

	peer_start_default(IBV_QPT_RC);
	post_recv(&subject, 0, 8 * MTU);
	for (u32 psn = 0; psn < request->count; psn++) {
		const struct wire_step *step = &request->steps[psn];
		struct packet packet = packet_for(step->opcode, psn, step->len);

		packet.dma_len = step->dma_len;
		peer_send(&packet);
	}
	EXPECT_ANSWER(NAK_INVALID, request->count - 1);
	EXPECT_RECV(&subject,
		    request->receive_in_use ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_WR_FLUSH_ERR);
	EXPECT_EVENTS(&subject, request->receive_in_use ? 0 : BIT(IBV_EVENT_QP_REQ_ERR));
	CHECK_EQ(qp_state(&subject), IBV_QPS_ERR);
	CHECK(untouched(subject.buffer + accepted, 8 * MTU));
}

static void read_without_resources(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);

	setup.rd_atomic = 0;
	peer_start(&setup);
	peer_read(0, 0, 8);
	EXPECT_ANSWER(NAK_INVALID, 0);
	EXPECT_EVENT(&subject, IBV_EVENT_QP_REQ_ERR);
}

/*
 * Sends many READs to a QP with one responder resource, and returns how many responses they ask
 * for. They go in one batch, so that they all arrive before the first is answered.
 */
static u32 start_with_too_many_reads(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);
	struct packet reads[60];

	setup.rd_atomic = 1;
	peer_start(&setup);
	for (u32 i = 0; i < ARRAY_SIZE(reads); i++) {
		reads[i] = packet_for(READ_REQUEST, 64 * i, 0);
		reads[i].dma_len = 64 * MTU;
	}
	peer_send_batch(reads, ARRAY_SIZE(reads));
	return 64 * ARRAY_SIZE(reads);
}

static void far_too_many_reads(void)
{
	u32 psn = 0, responses = start_with_too_many_reads();
	struct packet packet;

	while ((packet = peer_next()).opcode != ACKNOWLEDGE) {
		CHECK_EQ(packet.psn, psn++);
		CHECK(psn < responses);
	}
	CHECK_EQ(packet.syndrome, NAK_INVALID);
	EXPECT_EVENT(&subject, IBV_EVENT_QP_REQ_ERR);
}

/* Mainline can have more requests outstanding than its max_rd_atomic. */
static void mainline_waits_for_a_resource(void)
{
	struct packet packet;
	u32 responses;

	peer_is_mainline = true;
	responses = start_with_too_many_reads();
	for (u32 psn = 0; psn < responses; psn++) {
		packet = peer_next();
		CHECK(packet.opcode != ACKNOWLEDGE);
		CHECK_EQ(packet.psn, psn);
	}
	CHECK_EQ(qp_state(&subject), IBV_QPS_RTS);
}

static void bad_response(const void *row)
{
	const struct bad_response *response = row;
	struct packet packet;

	peer_start_default(IBV_QPT_RC);
	post_op(&subject, IBV_WR_SEND, 0);
	post_op(&subject, response->request, response->request_len);
	post_op(&subject, IBV_WR_SEND, 0);
	EXPECT_PACKET(SEND_ONLY, 0);
	CHECK_EQ(peer_next_new().psn, 1);

	packet = packet_for(response->opcode, 1, response->len);
	packet.syndrome = response->syndrome;
	peer_send(&packet);
	SEND_DONE(&subject);
	EXPECT_SEND(&subject, response->status);
	EXPECT_SEND(&subject, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(qp_state(&subject), IBV_QPS_ERR);
	CHECK(untouched(subject.buffer, 4 * MTU));
}

/* The NAK is for the second packet, because a probe may already have repaired the first. */
static void sequence_nak_spends_a_retry(void)
{
	struct setup setup = peer_setup(IBV_QPT_RC);

	setup.retry_cnt = 0;
	peer_start(&setup);
	post_op(&subject, IBV_WR_SEND, MTU + 8);
	EXPECT_PACKET(SEND_FIRST, 0);
	EXPECT_PACKET(SEND_LAST, 1);
	peer_answer(NAK_SEQUENCE, 1);
	EXPECT_SEND(&subject, IBV_WC_RETRY_EXC_ERR);
}

void suite_violation(void)
{
	RUN_TABLE(invalid_request, invalid_requests);
	RUN(read_without_resources);
	RUN(far_too_many_reads);
	RUN(mainline_waits_for_a_resource);
	RUN_TABLE(bad_response, bad_responses);
	RUN(sequence_nak_spends_a_retry);
}
