// SPDX-License-Identifier: GPL-2.0-only

#include <kunit/test.h>

#include "../srv-message.h"

/* A FUA write of 4 KiB to sector 2^32 + 8 of device 9, in class 2 at level 3. */
static const u8 write_msg[32] = {
	4, 0, 0xaa, 0xaa, 9, 0, 0, 0, 8, 0, 0, 0, 1, 0, 0, 0,
	1, 3, 0, 0x80, 0, 0x10, 0, 0, 3, 0x40, 0xaa, 0xaa, 0xaa, 0xaa, 0xaa, 0xaa,
};

static void io_message(struct kunit *test)
{
	struct rnbd_srv_raw raw = { write_msg, sizeof(write_msg), SZ_4K, WRITE };
	struct rnbd_srv_io_cmd cmd;

	KUNIT_EXPECT_EQ(test, rnbd_srv_msg_type(&raw), RNBD_MSG_IO);
	KUNIT_ASSERT_EQ(test, rnbd_srv_decode_io(&raw, &cmd), 0);
	KUNIT_EXPECT_EQ(test, cmd.device_id, 9);
	KUNIT_EXPECT_EQ(test, cmd.sector, (1ULL << 32) + 8);
	KUNIT_EXPECT_EQ(test, cmd.length, SZ_4K);
	KUNIT_EXPECT_TRUE(test, cmd.opf == (REQ_OP_WRITE | REQ_SYNC | REQ_FUA));
	KUNIT_EXPECT_EQ(test, cmd.ioprio, 0x4003);
}

static void short_io_messages(struct kunit *test)
{
	struct rnbd_srv_raw raw = { write_msg, 0, SZ_4K, WRITE };
	struct rnbd_srv_io_cmd cmd;

	for (; raw.msg_len < 28; raw.msg_len++)
		KUNIT_EXPECT_EQ(test, rnbd_srv_decode_io(&raw, &cmd), -EINVAL);
	for (; raw.msg_len < 32; raw.msg_len++) {
		KUNIT_ASSERT_EQ(test, rnbd_srv_decode_io(&raw, &cmd), 0);
		KUNIT_EXPECT_EQ(test, cmd.ioprio, 0x4003);
	}
}

static void operations(struct kunit *test)
{
	static const struct {
		u32 op_flags, length, data_len;
		int dir, err;
		blk_opf_t opf;
	} rows[] = {
		{ 0xf00, 512, 512, READ, 0, REQ_OP_READ | REQ_SYNC },
		{ 0x302, 0, 0, READ, 0, REQ_OP_WRITE | REQ_PREFLUSH | REQ_SYNC },
		{ 0x401, 0, 0, WRITE, 0, REQ_OP_WRITE | REQ_PREFLUSH },
		{ 0x603, 512, 0, WRITE, 0, REQ_OP_DISCARD },
		{ 0x004, 512, 0, WRITE, 0, REQ_OP_SECURE_ERASE },
		{ 0x805, 512, 0, WRITE, 0, REQ_OP_WRITE_ZEROES | REQ_NOUNMAP },
		{ 0x006, 512, 0, WRITE, -EOPNOTSUPP },
		{ 0x000, 512, 512, WRITE, -EINVAL },
		{ 0x001, 512, 512, READ, -EINVAL },
		{ 0x000, 512, 0, READ, -EINVAL },
		{ 0x001, 1024, 512, WRITE, -EINVAL },
		{ 0x001, 0, 0, WRITE, -EINVAL },
		{ 0x002, 512, 0, READ, -EINVAL },
		{ 0x003, 512, 512, WRITE, -EINVAL },
		{ 0x003, 0, 0, WRITE, -EINVAL },
	};

	for (int i = 0; i < ARRAY_SIZE(rows); i++) {
		const struct rnbd_wire_io msg = {
			.op_flags = cpu_to_le32(rows[i].op_flags),
			.length = cpu_to_le32(rows[i].length),
		};
		struct rnbd_srv_raw raw = { &msg, sizeof(msg), rows[i].data_len, rows[i].dir };
		struct rnbd_srv_io_cmd cmd;
		int err = rnbd_srv_decode_io(&raw, &cmd);

		KUNIT_EXPECT_EQ_MSG(test, err, rows[i].err, "row %d", i);
		if (!err)
			KUNIT_EXPECT_TRUE_MSG(test, cmd.opf == rows[i].opf, "row %d", i);
	}
}

static void ranges(struct kunit *test)
{
	static const struct {
		struct rnbd_srv_io_cmd cmd;
		bool read_only;
		int err;
	} rows[] = {
		{ { .sector = 56, .length = SZ_4K }, true, 0 },
		{ { .sector = 56, .length = SZ_8K }, false, -EINVAL },
		{ { .sector = U64_MAX - 7, .length = SZ_8K }, false, -EINVAL },
		{ { .sector = 1, .length = SZ_4K }, false, -EINVAL },
		{ { .length = 512 }, false, -EINVAL },
		{ { .length = SZ_4K, .opf = REQ_OP_WRITE }, true, -EROFS },
		{ { .length = SZ_4K, .opf = REQ_OP_DISCARD }, true, -EROFS },
		{ { .length = SZ_4K, .opf = REQ_OP_SECURE_ERASE }, true, -EROFS },
		{ { .length = SZ_4K, .opf = REQ_OP_WRITE_ZEROES }, true, -EROFS },
		{ { .opf = REQ_OP_WRITE | REQ_PREFLUSH }, true, 0 },
	};

	for (int i = 0; i < ARRAY_SIZE(rows); i++) {
		int err = rnbd_srv_check_io(&rows[i].cmd, 64, SZ_4K, rows[i].read_only);

		KUNIT_EXPECT_EQ_MSG(test, err, rows[i].err, "row %d", i);
	}
}

static void open_message(struct kunit *test)
{
	u8 msg[264] = { 2, 0, 0xaa, 0xaa, 2, 0xaa, 'd' };
	struct rnbd_srv_raw raw = { msg, sizeof(msg), 56, READ };
	struct rnbd_srv_admin_cmd cmd;

	KUNIT_ASSERT_EQ(test, rnbd_srv_decode_admin(&raw, RNBD_MSG_OPEN, &cmd), 0);
	KUNIT_EXPECT_EQ(test, cmd.access, RNBD_ACCESS_MIGRATION);
	KUNIT_EXPECT_STREQ(test, cmd.path, "d");

	msg[4] = 3;
	KUNIT_EXPECT_EQ(test, rnbd_srv_decode_admin(&raw, RNBD_MSG_OPEN, &cmd), -EINVAL);
	msg[4] = 0;
	memset(msg + 6, 'd', 255);
	KUNIT_EXPECT_EQ(test, rnbd_srv_decode_admin(&raw, RNBD_MSG_OPEN, &cmd), -EINVAL);
}

static void large_blocks(struct kunit *test)
{
	struct queue_limits lim = {
		.logical_block_size = SZ_4K,
		.physical_block_size = SZ_64K,
		.max_secure_erase_sectors = SZ_64K,
	};
	struct rnbd_wire_open_rsp rsp = {};

	KUNIT_ASSERT_EQ(test, rnbd_srv_encode_limits(&lim, &rsp), 0);
	KUNIT_EXPECT_EQ(test, le16_to_cpu(rsp.physical_block_size), SZ_32K);
	KUNIT_EXPECT_EQ(test, le16_to_cpu(rsp.secure_erase), 1);

	lim.logical_block_size = SZ_64K;
	KUNIT_EXPECT_EQ(test, rnbd_srv_encode_limits(&lim, &rsp), -EOPNOTSUPP);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(io_message),
	KUNIT_CASE(short_io_messages),
	KUNIT_CASE(operations),
	KUNIT_CASE(ranges),
	KUNIT_CASE(open_message),
	KUNIT_CASE(large_blocks),
	{}
};

static struct kunit_suite suite = {
	.name = "rnbd_srv_message",
	.test_cases = cases,
};

kunit_test_suite(suite);
