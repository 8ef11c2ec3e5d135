// SPDX-License-Identifier: GPL-2.0-only
/* Tests of header parsing and building, and of PSN arithmetic. */
#include <kunit/test.h>
#include <linux/hex.h>

#include "wire/packet.h"
#include "wire/psn.h"

static u8 *unhex(struct kunit *test, const char *text, u32 *len)
{
	u8 *bytes = kunit_kzalloc(test, strlen(text), GFP_KERNEL);

	*len = strlen(text) / 2;
	KUNIT_ASSERT_NOT_NULL(test, bytes);
	KUNIT_ASSERT_EQ(test, hex2bin(bytes, text, *len), 0);
	return bytes;
}

struct header_vector {
	const char *name;
	const char *headers;
	struct rxe_packet pkt;
};

#define COMMON	.pkey = 0xffff, .qpn = 0x010203, .psn = 0x0a0b0c

static const struct header_vector header_vectors[] = {
	{ "SEND Only, solicited, padded", "04f0ffff00010203800a0b0c",
	  { COMMON, .opcode = 0x04, .solicited = true, .ack_req = true, .len = 5 } },
	{ "SEND Last with invalidate", "1640ffff00010203000a0b0cdeadbeef",
	  { COMMON, .opcode = 0x16, .invalidate_rkey = 0xdeadbeef, .len = 8 } },
	{ "WRITE Only with immediate",
	  "0b40ffff00010203000a0b0c1122334455667788aabbccdd0000000401020304",
	  { COMMON, .opcode = 0x0b, .addr = 0x1122334455667788, .rkey = 0xaabbccdd, .dma_len = 4,
	    .imm = cpu_to_be32(0x01020304), .len = 4 } },
	{ "compare and swap",
	  "1340ffff00010203000a0b0c0000000000001000000000ff00000000000000020000000000000001",
	  { COMMON, .opcode = 0x13, .addr = 0x1000, .rkey = 0xff, .operand = 2, .compare = 1 } },
	{ "atomic acknowledge", "1240ffff00010203000a0b0c1f0000070102030405060708",
	  { COMMON, .opcode = 0x12, .syndrome = 0x1f, .msn = 7, .operand = 0x0102030405060708 } },
	{ "FLUSH", "1c40ffff00010203000a0b0c0000001200000000000020000000010000000040",
	  { COMMON, .opcode = 0x1c, .flush_level = 1, .flush_type = 2, .addr = 0x2000,
	    .rkey = 0x100, .dma_len = 64 } },
	{ "UD SEND", "6440ffff00010203000a0b0c8001000000000001",
	  { COMMON, .opcode = 0x64, .qkey = 0x80010000, .src_qpn = 1 } },
	{ "CNP", "8100ffff400001180000000000000000000000000000000000000000",
	  { .opcode = 0x81, .pkey = 0xffff, .qpn = 0x118 } },
};

KUNIT_ARRAY_PARAM_DESC(header, header_vectors, name);

static void headers_build_and_parse(struct kunit *test)
{
	const struct header_vector *vector = test->param_value;
	u32 len, wire_len = rxe_packet_wire_len(&vector->pkt);
	u8 *expected = unhex(test, vector->headers, &len);
	u8 wire[64], again[64];
	struct rxe_packet pkt = {};

	memset(wire, 0xee, sizeof(wire));
	KUNIT_ASSERT_PTR_EQ(test, rxe_packet_build(&vector->pkt, wire), &wire[len]);
	KUNIT_EXPECT_MEMEQ(test, wire, expected, len);
	KUNIT_EXPECT_NULL(test, memchr_inv(wire + len + vector->pkt.len, 0, -vector->pkt.len % 4));

	KUNIT_ASSERT_EQ(test, rxe_packet_parse(&pkt, wire, wire_len), RXE_PARSE_OK);
	KUNIT_EXPECT_EQ(test, pkt.len, vector->pkt.len);
	KUNIT_EXPECT_PTR_EQ(test, pkt.payload, (const u8 *)&wire[len]);
	rxe_packet_build(&pkt, again);
	KUNIT_EXPECT_MEMEQ(test, again, expected, len);
}

static void malformed_headers_are_refused(struct kunit *test)
{
	struct rxe_packet pkt;
	u8 wire[64] = {};
	int opcode;

	for (opcode = 0; opcode < 256; opcode++) {
		u32 shortest = rxe_opcodes[opcode].headers_len + RXE_ICRC_LEN;

		wire[0] = opcode;
		wire[1] = 0;
		if (!rxe_opcodes[opcode].name) {
			KUNIT_EXPECT_EQ(test, rxe_packet_parse(&pkt, wire, 64),
					RXE_PARSE_BAD_OPCODE);
			continue;
		}
		KUNIT_EXPECT_EQ(test, rxe_packet_parse(&pkt, wire, shortest), RXE_PARSE_OK);
		KUNIT_EXPECT_EQ(test, rxe_packet_parse(&pkt, wire, shortest - 4),
				RXE_PARSE_BAD_LENGTH);
		KUNIT_EXPECT_EQ(test, rxe_packet_parse(&pkt, wire, shortest + 1),
				RXE_PARSE_BAD_LENGTH);
		/* A pad count without a payload is invalid. */
		wire[1] = 0x10;
		KUNIT_EXPECT_EQ(test, rxe_packet_parse(&pkt, wire, shortest),
				RXE_PARSE_BAD_LENGTH);
		wire[1] = 0x01;
		KUNIT_EXPECT_EQ(test, rxe_packet_parse(&pkt, wire, shortest),
				RXE_PARSE_BAD_VERSION);
	}
}

static void rnr_delays_are_the_standards(struct kunit *test)
{
	static const u32 delays_us[32] = {
		655360, 10, 20, 30, 40, 60, 80, 120, 160, 240, 320, 480, 640, 960, 1280, 1920, 2560,
		3840, 5120, 7680, 10240, 15360, 20480, 30720, 40960, 61440, 81920, 122880, 163840,
		245760, 327680, 491520,
	};
	int code;

	for (code = 0; code < 32; code++)
		KUNIT_EXPECT_EQ(test, rxe_rnr_delay_us(RXE_AETH_RNR | code), delays_us[code]);
}

static void psns_widen_across_both_wraps(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, rxe_psn_widen(0x000001, 0x00fffffe), 0x01000001);
	KUNIT_EXPECT_EQ(test, rxe_psn_widen(0xfffffe, 0x01000001), 0x00fffffe);
	KUNIT_EXPECT_EQ(test, rxe_psn_widen(0x000002, 0xffffffff), 0x00000002);
	KUNIT_EXPECT_EQ(test, rxe_psn_widen(0xffffff, 0), 0xffffffff);
	KUNIT_EXPECT_EQ(test, rxe_psn_widen(0x7fffff, 0), 0x007fffff);
	KUNIT_EXPECT_EQ(test, rxe_psn_widen(0x800000, 0), 0xff800000);
}

static void psns_compare_across_the_wrap(struct kunit *test)
{
	KUNIT_EXPECT_TRUE(test, rxe_psn_before(U32_MAX, 0));
	KUNIT_EXPECT_FALSE(test, rxe_psn_before(0, U32_MAX));
	KUNIT_EXPECT_FALSE(test, rxe_psn_before(5, 5));
	KUNIT_EXPECT_EQ(test, rxe_psn_min(1, U32_MAX), U32_MAX);
	KUNIT_EXPECT_EQ(test, rxe_psn_max(1, U32_MAX), 1);
	KUNIT_EXPECT_TRUE(test, rxe_psn_within(0, U32_MAX, 1));
	KUNIT_EXPECT_FALSE(test, rxe_psn_within(1, U32_MAX, 1));
	KUNIT_EXPECT_FALSE(test, rxe_psn_within(7, 7, 7));
}

static void messages_span_whole_packets(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, rxe_psn_span(0, 10), 1);
	KUNIT_EXPECT_EQ(test, rxe_psn_span(1024, 10), 1);
	KUNIT_EXPECT_EQ(test, rxe_psn_span(1025, 10), 2);
	KUNIT_EXPECT_EQ(test, rxe_psn_span(RXE_MAX_MESSAGE_LEN, 8), BIT(23));
}

static struct kunit_case wire_cases[] = {
	KUNIT_CASE_PARAM(headers_build_and_parse, header_gen_params),
	KUNIT_CASE(malformed_headers_are_refused),
	KUNIT_CASE(rnr_delays_are_the_standards),
	KUNIT_CASE(psns_widen_across_both_wraps),
	KUNIT_CASE(psns_compare_across_the_wrap),
	KUNIT_CASE(messages_span_whole_packets),
	{}
};

static struct kunit_suite wire_suite = { .name = "rxe_wire", .test_cases = wire_cases };

kunit_test_suite(wire_suite);
