// SPDX-License-Identifier: GPL-2.0-only

#include <kunit/test.h>

#include "../clt-message.h"

static const struct rtrs_attrs attrs = {
	.max_io_size = SZ_128K,
	.max_segments = 33,
};

/* The reply is given as bytes, so that this checks the layout on any byte order. */
static struct rnbd_wire_open_rsp good_reply(void)
{
	static const u8 bytes[56] = {
		3, 0, 0xaa, 0xaa,
		[4] = 7,			/* id */
		[8] = 0, 0, 0, 0, 1,		/* sectors */
		[20] = 0x11,			/* write zeroes */
		[24] = 0, 1,			/* discard */
		[28] = 0, 0x30,			/* granularity */
		[32] = 0, 0x40,			/* alignment */
		[36] = 0, 0x10,			/* physical */
		[38] = 0, 4,			/* logical */
		[42] = 1,			/* secure erase */
		[44] = 0xaa, 0xff, 0xaa,	/* cache, between reserved bytes */
	};
	struct rnbd_wire_open_rsp rsp;

	memcpy(&rsp, bytes, sizeof(rsp));
	return rsp;
}

static void open_reply(struct kunit *test)
{
	struct rnbd_wire_open_rsp rsp = good_reply();
	struct rnbd_export_info info;
	const struct rnbd_limits expected = {
		.logical_block_size = 1024,
		.physical_block_size = 4096,
		.max_sectors = 256,
		.max_segments = 33,
		.max_write_zeroes_sectors = 0x10,
		.max_discard_sectors = 256,
		.max_secure_erase_sectors = 256,
		.discard_granularity = 0x3000,
		.discard_alignment = 0x1000,
		.io_min = 4096,
	};

	KUNIT_ASSERT_EQ(test, rnbd_clt_decode_open(&rsp, &attrs, &info), 0);
	KUNIT_EXPECT_EQ(test, info.id, 7);
	KUNIT_EXPECT_TRUE(test, info.write_cache);
	KUNIT_EXPECT_EQ(test, info.sectors, 1ULL << 32);
	KUNIT_EXPECT_MEMEQ(test, &info.limits, &expected, sizeof(expected));
}

static void odd_hints_are_dropped(struct kunit *test)
{
	struct rnbd_wire_open_rsp rsp = good_reply();
	struct rnbd_export_info info;

	rsp.physical_block_size = cpu_to_le16(3000);
	rsp.discard_granularity = cpu_to_le32(U32_MAX);
	rsp.discard_alignment = cpu_to_le32(512);
	rsp.max_discard_sectors = cpu_to_le32(U32_MAX);
	rsp.cache = RNBD_CACHE_FUA;
	KUNIT_ASSERT_EQ(test, rnbd_clt_decode_open(&rsp, &attrs, &info), 0);
	KUNIT_EXPECT_EQ(test, info.limits.physical_block_size, 1024);
	KUNIT_EXPECT_EQ(test, info.limits.discard_granularity, 1024);
	KUNIT_EXPECT_EQ(test, info.limits.discard_alignment, 0);
	KUNIT_EXPECT_EQ(test, info.limits.max_discard_sectors, 0x7ffffe);
	KUNIT_EXPECT_FALSE(test, info.write_cache);
}

static void topology(struct kunit *test)
{
	static const struct {
		u32 flags, sent[3], taken[3];
	} rows[] = {
		{ RNBD_DESCRIBE_EXTENDED, { 8192, 24576, 1024 }, { 8192, 24576, 1024 } },
		{ RNBD_DESCRIBE_EXTENDED, { 512, 33553920, 512 }, { 4096, 0, 0 } },
		{ RNBD_DESCRIBE_EXTENDED, { SZ_2G, SZ_2G, 4096 }, { 4096, 0, 0 } },
		{ 0, { SZ_64K, SZ_64K, 1024 }, { 4096, 0, 0 } },
	};

	for (int i = 0; i < ARRAY_SIZE(rows); i++) {
		struct rnbd_wire_open_rsp open = good_reply();
		struct rnbd_wire_describe_rsp rsp = {
			.header.type = cpu_to_le16(RNBD_MSG_DESCRIBE),
			.flags = cpu_to_le32(rows[i].flags),
			.io_min = cpu_to_le32(rows[i].sent[0]),
			.io_opt = cpu_to_le32(rows[i].sent[1]),
			.alignment_offset = cpu_to_le32(rows[i].sent[2]),
		};
		struct rnbd_export_info info;

		KUNIT_ASSERT_EQ(test, rnbd_clt_decode_open(&open, &attrs, &info), 0);
		KUNIT_ASSERT_EQ(test, rnbd_clt_decode_describe(&rsp, &info), 0);
		KUNIT_EXPECT_EQ(test, info.limits.io_min, rows[i].taken[0]);
		KUNIT_EXPECT_EQ(test, info.limits.io_opt, rows[i].taken[1]);
		KUNIT_EXPECT_EQ(test, info.limits.alignment_offset, rows[i].taken[2]);
	}
}

static void bad_open_replies(struct kunit *test)
{
	const struct rtrs_attrs tiny = { .max_io_size = 512, .max_segments = 1 };
	static const u16 block_sizes[] = { 0, 256, 513, 0xffff };
	struct rnbd_wire_open_rsp rsp = good_reply();
	struct rnbd_export_info info;

	KUNIT_EXPECT_EQ(test, rnbd_clt_decode_open(&rsp, &tiny, &info), -EOPNOTSUPP);
	for (int i = 0; i < ARRAY_SIZE(block_sizes); i++) {
		rsp.logical_block_size = cpu_to_le16(block_sizes[i]);
		KUNIT_EXPECT_EQ(test, rnbd_clt_decode_open(&rsp, &attrs, &info), -EPROTO);
	}

	rsp = good_reply();
	rsp.sectors = cpu_to_le64(1ULL << 54);
	KUNIT_EXPECT_EQ(test, rnbd_clt_decode_open(&rsp, &attrs, &info), -EPROTO);
	rsp = good_reply();
	rsp.header.type = cpu_to_le16(RNBD_MSG_OPEN);
	KUNIT_EXPECT_EQ(test, rnbd_clt_decode_open(&rsp, &attrs, &info), -EPROTO);
}

static void sess_info_reply(struct kunit *test)
{
	struct rnbd_wire_sess_info rsp = {};

	KUNIT_EXPECT_EQ(test, rnbd_clt_decode_sess_info(&rsp), -EPROTO);
	rsp.header.type = cpu_to_le16(1);
	KUNIT_EXPECT_EQ(test, rnbd_clt_decode_sess_info(&rsp), 0);
}

static void operations(struct kunit *test)
{
	static const struct {
		blk_opf_t opf;
		int wire;
	} rows[] = {
		{ REQ_OP_READ, 0x100 },
		{ REQ_OP_WRITE, 0x001 },
		{ REQ_OP_WRITE | REQ_SYNC, 0x101 },
		{ REQ_OP_WRITE | REQ_FUA, 0x301 },
		{ REQ_OP_FLUSH | REQ_PREFLUSH, 0x702 },
		{ REQ_OP_DISCARD, 0x003 },
		{ REQ_OP_SECURE_ERASE, 0x004 },
		{ REQ_OP_WRITE_ZEROES, 0x005 },
		{ REQ_OP_WRITE_ZEROES | REQ_NOUNMAP, 0x805 },
		{ REQ_OP_DRV_IN, -EOPNOTSUPP },
	};

	for (int i = 0; i < ARRAY_SIZE(rows); i++)
		KUNIT_EXPECT_EQ(test, rnbd_clt_encode_op(rows[i].opf), rows[i].wire);
}

static void statuses(struct kunit *test)
{
	KUNIT_EXPECT_TRUE(test, rnbd_clt_decode_status(0) == BLK_STS_OK);
	KUNIT_EXPECT_TRUE(test, rnbd_clt_decode_status(-ENOSPC) == BLK_STS_NOSPC);
	for (int err = 1; err < 512; err++) {
		blk_status_t status = rnbd_clt_decode_status(-err);

		KUNIT_EXPECT_FALSE(test, status == BLK_STS_OK ||
				   status == BLK_STS_AGAIN ||
				   status == BLK_STS_RESOURCE ||
				   status == BLK_STS_DEV_RESOURCE ||
				   status == BLK_STS_DM_REQUEUE);
	}
}

static void refusals_end(struct kunit *test)
{
	const unsigned long day = 86400UL * HZ;

	KUNIT_EXPECT_EQ(test, rnbd_clt_retry_timeout(-ENOMEM, day), 30 * HZ);
	KUNIT_EXPECT_EQ(test, rnbd_clt_retry_timeout(-ENOMEM, HZ), HZ);
	KUNIT_EXPECT_EQ(test, rnbd_clt_retry_timeout(-EAGAIN, day), day);
	KUNIT_EXPECT_EQ(test, rnbd_clt_retry_timeout(-EINVAL, day), 0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(open_reply),
	KUNIT_CASE(odd_hints_are_dropped),
	KUNIT_CASE(topology),
	KUNIT_CASE(bad_open_replies),
	KUNIT_CASE(sess_info_reply),
	KUNIT_CASE(operations),
	KUNIT_CASE(statuses),
	KUNIT_CASE(refusals_end),
	{}
};

static struct kunit_suite suite = {
	.name = "rnbd_clt_message",
	.test_cases = cases,
};

kunit_test_suite(suite);
