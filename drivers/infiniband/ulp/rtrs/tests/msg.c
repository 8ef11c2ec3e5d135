// SPDX-License-Identifier: GPL-2.0-only
/* Messages as bytes, so that these tests also hold on a big-endian host. */

#include <kunit/test.h>
#include <linux/module.h>
#include <linux/prandom.h>
#include <rdma/rxe_suite.h>

#include "../rtrs-msg.h"

#define CHUNK	64

static void immediates(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, rtrs_imm(RTRS_IMM_REQUEST, 3 << rtrs_offset_bits(512) | (4096 + 32)),
			0x00181020);
	KUNIT_EXPECT_EQ(test, rtrs_imm(RTRS_IMM_RESPONSE, rtrs_response_payload(3, -EIO)),
			0x10280003);
	KUNIT_EXPECT_EQ(test, rtrs_response_payload(0, -511), 511 << 19);
	KUNIT_EXPECT_EQ(test, rtrs_response_payload(0, -512), EIO << 19);
	KUNIT_EXPECT_EQ(test, rtrs_response_payload(0, INT_MIN), EIO << 19);
	KUNIT_EXPECT_EQ(test, rtrs_response_payload(0, 1), EIO << 19);

	KUNIT_EXPECT_TRUE(test, rtrs_chunks_addressable(1, BIT(28)));
	KUNIT_EXPECT_TRUE(test, rtrs_chunks_addressable(512, BIT(19)));
	KUNIT_EXPECT_FALSE(test, rtrs_chunks_addressable(513, BIT(19)));
	KUNIT_EXPECT_FALSE(test, rtrs_chunks_addressable(512, BIT(19) + 1));
	KUNIT_EXPECT_FALSE(test, rtrs_chunks_addressable(0, 1));

	KUNIT_EXPECT_TRUE(test, rtrs_attempt_after(0, 0xffff));
	KUNIT_EXPECT_FALSE(test, rtrs_attempt_after(0xffff, 0));
	KUNIT_EXPECT_FALSE(test, rtrs_attempt_after(7, 7));
}

static void connect_request(struct kunit *test)
{
	u8 bytes[56] = { [2] = 0xbd, 0x1b, 0, 2, 1, 0, 0, 16, 0x34, 0x12, 0xaa, [28] = 0xbb,
			 [44] = 1 };
	struct rtrs_wire_connect built;
	struct rtrs_connect req;

	KUNIT_ASSERT_NULL(test, rtrs_parse_connect(bytes, sizeof(bytes), &req));
	KUNIT_EXPECT_TRUE(test, req.cid == 1 && req.nr_cons == 4096 && req.attempt == 0x1234);
	KUNIT_EXPECT_TRUE(test, req.path_uuid.b[0] == 0xaa && req.sess_uuid.b[0] == 0xbb);
	rtrs_build_connect(&built, &req);
	KUNIT_EXPECT_EQ(test, memcmp(&built, bytes, sizeof(bytes)), 0);

	for (int bit = 0; bit < 8; bit++) {
		bytes[44] = BIT(bit);
		KUNIT_ASSERT_NULL(test, rtrs_parse_connect(bytes, sizeof(bytes), &req));
		KUNIT_EXPECT_EQ(test, req.may_create_sess, bit == 0 || bit == 7);
	}

	KUNIT_EXPECT_NOT_NULL(test, rtrs_parse_connect(bytes, sizeof(bytes) - 1, &req));
	bytes[8] = 1;
	KUNIT_EXPECT_NOT_NULL(test, rtrs_parse_connect(bytes, sizeof(bytes), &req));
}

static void connect_reply(struct kunit *test)
{
	u8 bytes[56] = { 0xbd, 0x1b, 0, 2, 0, 0, 0, 2, 0, 0xf0, 1, 0, 0, 0x10, 0, 0, 2,
			 [52] = 9 };
	struct rtrs_wire_reply built;
	struct rtrs_limits limits;

	KUNIT_ASSERT_NULL(test, rtrs_parse_accept(bytes, sizeof(bytes), &limits));
	KUNIT_EXPECT_TRUE(test, limits.queue_depth == 512 && limits.max_io_size == 126976);
	KUNIT_EXPECT_TRUE(test, limits.max_hdr_size == 4096 && limits.new_rkey);
	KUNIT_EXPECT_EQ(test, limits.token, 0);

	memcpy(&bytes[48], "FENC", 4);
	KUNIT_ASSERT_NULL(test, rtrs_parse_accept(bytes, sizeof(bytes), &limits));
	KUNIT_EXPECT_EQ(test, limits.token, 9);
	KUNIT_EXPECT_FALSE(test, limits.has_nonce);

	memcpy(&bytes[28], "NONC\x07", 5);
	KUNIT_ASSERT_NULL(test, rtrs_parse_accept(bytes, sizeof(bytes), &limits));
	KUNIT_EXPECT_TRUE(test, limits.has_nonce && limits.nonce[0] == 7);
	rtrs_build_accept(&built, &limits);
	KUNIT_EXPECT_EQ(test, memcmp(&built, bytes, sizeof(bytes)), 0);
	KUNIT_EXPECT_NOT_NULL(test, rtrs_parse_accept(bytes, sizeof(bytes) - 1, &limits));

	rtrs_build_reject(&built, -EEXIST);
	KUNIT_EXPECT_EQ(test, memcmp(&built, "\xbd\x1b\x00\x02\xef\xff", 6), 0);
	KUNIT_EXPECT_EQ(test, rtrs_reject_errno(&built, sizeof(built)), -EEXIST);
	KUNIT_EXPECT_EQ(test, rtrs_reject_errno(&built, 5), -ECONNRESET);
	KUNIT_EXPECT_EQ(test, rtrs_reject_errno(NULL, 0), -ECONNRESET);
	rtrs_build_reject(&built, -ERESTARTSYS);
	KUNIT_EXPECT_EQ(test, rtrs_reject_errno(&built, sizeof(built)), -ECONNRESET);
}

static void info_request(struct kunit *test)
{
	struct rtrs_wire_info_req msg = {};
	char name[RTRS_NAME_SIZE];

	memset(msg.name, 'n', RTRS_NAME_SIZE - 1);
	KUNIT_ASSERT_NULL(test, rtrs_parse_info_req(&msg, sizeof(msg), name));
	KUNIT_EXPECT_EQ(test, strlen(name), RTRS_NAME_SIZE - 1);
	KUNIT_EXPECT_NOT_NULL(test, rtrs_parse_info_req(&msg, sizeof(msg) - 1, name));
	msg.name[RTRS_NAME_SIZE - 1] = 'n';
	KUNIT_EXPECT_NOT_NULL(test, rtrs_parse_info_req(&msg, sizeof(msg), name));
}

static void info_response(struct kunit *test)
{
	static const u8 bytes[] = {
		1, 0, 2, 0, 0, 0, 0, 0,
		0, 1, 0, 0, 0, 0, 0, 0,  7, 0, 0, 0,  2 * CHUNK, 0, 0, 0,
		0, 0, 0, 0, 0, 0, 0, 1,  0, 8, 0, 0,  CHUNK, 0, 0, 0,
	};
	struct rtrs_limits limits = { .queue_depth = 3, .max_io_size = 40, .max_hdr_size = 24 };
	const struct rtrs_wire_info_rsp *msg = (const void *)bytes;
	struct rtrs_remote_buf chunks[4];

	KUNIT_ASSERT_NULL(test, rtrs_parse_info_rsp(msg, sizeof(bytes), &limits, chunks));
	KUNIT_EXPECT_TRUE(test, chunks[1].addr == 256 + CHUNK && chunks[1].rkey == 7);
	KUNIT_EXPECT_TRUE(test, chunks[2].addr == BIT_ULL(56) && chunks[2].rkey == 0x800);

	for (size_t len = 0; len < sizeof(bytes); len++)
		KUNIT_EXPECT_NOT_NULL(test, rtrs_parse_info_rsp(msg, len, &limits, chunks));
	for (limits.queue_depth = 2; limits.queue_depth <= 4; limits.queue_depth += 2)
		KUNIT_EXPECT_NOT_NULL(test,
				      rtrs_parse_info_rsp(msg, sizeof(bytes), &limits, chunks));
}

static void request(struct kunit *test)
{
	static const u8 read[] = { 3, 0, 5, 0, 1, 0, 1, 0,  1, 2, 0, 0, 0, 0, 0, 0,
				   3, 4, 0, 0,  35, 0, 0, 0 };
	u8 chunk[CHUNK] = {};
	struct rtrs_request req;

	memcpy(chunk + 40, read, sizeof(read));
	KUNIT_ASSERT_NULL(test, rtrs_parse_request(chunk, CHUNK, 40, &req));
	KUNIT_EXPECT_TRUE(test, req.read && req.invalidate && req.usr_len == 5);
	KUNIT_EXPECT_TRUE(test, req.data_len == 35 && req.reply_len == 35);
	KUNIT_EXPECT_TRUE(test, req.reply.addr == 0x201 && req.reply.rkey == 0x403);
	KUNIT_EXPECT_NOT_NULL(test, rtrs_parse_request(chunk, CHUNK - 1, 40, &req));
	chunk[60]++;
	KUNIT_EXPECT_NOT_NULL(test, rtrs_parse_request(chunk, CHUNK, 40, &req));

	memcpy(chunk + 60, "\x02\x00\x3c\x00", 4);
	KUNIT_ASSERT_NULL(test, rtrs_parse_request(chunk, CHUNK, 60, &req));
	KUNIT_EXPECT_TRUE(test, !req.read && !req.data_len && req.usr_len == 60);
	chunk[62]++;
	KUNIT_EXPECT_NOT_NULL(test, rtrs_parse_request(chunk, CHUNK, 60, &req));
}

/* Whatever is accepted lies within the chunk. KASAN watches for what is read. */
static void generated_requests(struct kunit *test)
{
	u8 *chunk = kunit_kmalloc(test, CHUNK, GFP_KERNEL);
	unsigned int reads = 0, writes = 0;
	struct rtrs_request req;
	struct rnd_state rnd;

	KUNIT_ASSERT_NOT_NULL(test, chunk);
	prandom_seed_state(&rnd, 1);
	for (int round = 0; round < 2000; round++) {
		/* Mostly zeroes and small values, as in a header */
		for (int i = 0; i < CHUNK; i++) {
			u32 r = prandom_u32_state(&rnd);

			chunk[i] = r & 3 ? 0 : (r >> 8) % (r & 4 ? 4 : CHUNK);
		}
		for (u32 offset = 0; offset < CHUNK + 4; offset++) {
			if (rtrs_parse_request(chunk, CHUNK, offset, &req))
				continue;
			KUNIT_ASSERT_EQ(test, (u64)req.data_len + req.usr_len, offset);
			KUNIT_ASSERT_LE(test, offset + (req.reply_len ? 24 : 4), CHUNK);
			KUNIT_ASSERT_LE(test, req.reply_len, req.data_len);
			reads += req.read;
			writes += !req.read;
		}
	}
	KUNIT_EXPECT_TRUE(test, reads && writes);
}

static struct kunit_case msg_tests[] = {
	KUNIT_CASE(immediates),
	KUNIT_CASE(connect_request),
	KUNIT_CASE(connect_reply),
	KUNIT_CASE(info_request),
	KUNIT_CASE(info_response),
	KUNIT_CASE(request),
	KUNIT_CASE(generated_requests),
	{}
};

static struct kunit_suite msg_suite = { .name = "rtrs-msg", .test_cases = msg_tests };
kunit_test_suite(msg_suite);

MODULE_DESCRIPTION("KUnit tests for RTRS");
MODULE_LICENSE("GPL");
MODULE_VERSION(RXE_SUITE_VERSION);
