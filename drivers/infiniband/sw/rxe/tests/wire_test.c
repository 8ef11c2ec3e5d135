// SPDX-License-Identifier: GPL-2.0-only
/* The ICRC, the headers and PSN arithmetic. */
#include <kunit/test.h>
#include <linux/hex.h>
#include <linux/random.h>

#include "wire/icrc.h"
#include "wire/packet.h"
#include "wire/psn.h"

struct icrc_vector {
	const char *name;
	const char *net_headers;
	const char *packet;	/* from the BTH to the ICRC */
};

/* From Scapy's RoCE tests. The second is the first with another IPv4 ID. */
static const struct icrc_vector icrc_vectors[] = {
	{ "CNP from a ConnectX-4 Lx",
	  "45c2003c718c4000401191610a0011010a001201000012b700280000",
	  "8100ffff40000118000000000000000000000000000000000000000082fd002a" },
	{ "CNP with the next ID",
	  "45c2003c718d4000401191610a0011010a001201000012b700280000",
	  "8100ffff400001180000000000000000000000000000000000000000110e3ee0" },
	{ "UC SEND over IPv4",
	  "45010040047840004011b4d5c0a80007c0a80007c00012b7002caca2",
	  "2460ffff000000d300cf17104630818be28935d90e9a95505401be885e50000078f353f3" },
	{ "UC SEND over IPv6",
	  "6e21face002c11ff2022000000000000000000000000102320230000000000000000000000001024c00012b7002ce7c5",
	  "2460ffff000000d300cf17104630818be28935d90e9a95505401be885e5000003e5b743b" },
};

KUNIT_ARRAY_PARAM_DESC(icrc, icrc_vectors, name);

static u8 *unhex(struct kunit *test, const char *text, u32 *len)
{
	u8 *bytes = kunit_kzalloc(test, strlen(text), GFP_KERNEL);

	*len = strlen(text) / 2;
	KUNIT_ASSERT_NOT_NULL(test, bytes);
	KUNIT_ASSERT_EQ(test, hex2bin(bytes, text, *len), 0);
	return bytes;
}

static void icrc_matches_vector(struct kunit *test)
{
	const struct icrc_vector *vector = test->param_value;
	u32 net_len, len;
	u8 *net = unhex(test, vector->net_headers, &net_len);
	u8 *wire = unhex(test, vector->packet, &len);
	bool ipv4 = net_len == rxe_net_headers_len(true);
	u16 ip_id = ipv4 ? ntohs(((struct iphdr *)net)->id) : 0;
	struct rxe_icrc_seed seed;

	rxe_icrc_make_seed(&seed, net, ipv4, wire, len);
	KUNIT_EXPECT_TRUE(test, rxe_icrc_is_right(&seed, ip_id, wire));
	wire[RXE_BTH_PSN_OFFSET + 3] ^= 1;
	KUNIT_EXPECT_FALSE(test, rxe_icrc_is_right(&seed, ip_id, wire));
}

static u32 crc_bit_by_bit(u32 crc, const u8 *bytes, size_t len)
{
	int bit;

	while (len--)
		for (crc ^= *bytes++, bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
	return crc;
}

/* The vectors are too short to reach the accelerated CRC. */
static void icrc_is_right_at_any_length_and_alignment(struct kunit *test)
{
	static const u32 lengths[] = { 16, 20, 140, 144, 148, 1040, 1056, RXE_MAX_PACKET_LEN };
	u8 *room = kunit_kmalloc(test, RXE_MAX_PACKET_LEN + 16, GFP_KERNEL);
	u8 lrh[8], net[28];
	u32 i, shift;

	KUNIT_ASSERT_NOT_NULL(test, room);
	get_random_bytes(room, RXE_MAX_PACKET_LEN + 16);
	memset(lrh, 0xff, sizeof(lrh));
	/* All ones is already masked. */
	memset(net, 0xff, sizeof(net));

	for (i = 0; i < ARRAY_SIZE(lengths); i++) {
		for (shift = 0; shift < 16; shift++) {
			u32 got, crc, len = lengths[i];
			u16 ip_id = get_random_u16();
			struct rxe_icrc_seed seed;
			u8 *wire = room + shift;

			rxe_icrc_make_seed(&seed, net, true, wire, len);
			got = le32_to_cpu(rxe_icrc(&seed, ip_id, wire));

			put_unaligned_be16(28 + len, net + 2);
			put_unaligned_be16(ip_id, net + 4);
			put_unaligned_be16(8 + len, net + 24);
			wire[4] = 0xff;
			crc = crc_bit_by_bit(U32_MAX, lrh, sizeof(lrh));
			crc = crc_bit_by_bit(crc, net, sizeof(net));
			KUNIT_EXPECT_EQ(test, got, ~crc_bit_by_bit(crc, wire, len - RXE_ICRC_LEN));
		}
	}
}

static void a_refitted_seed_is_like_a_new_one(struct kunit *test)
{
	u8 net[sizeof(union rxe_net_headers)], bth[RXE_BTH_LEN];
	int ipv4, i;

	get_random_bytes(net, sizeof(net));
	get_random_bytes(bth, sizeof(bth));
	for (ipv4 = 0; ipv4 < 2; ipv4++) {
		struct rxe_icrc_seed seed = {}, new;

		for (i = 0; i < 200; i++) {
			u32 len = get_random_u32_inclusive(16, RXE_MAX_PACKET_LEN);

			/* The opcode and the flags; now and then the QP too */
			get_random_bytes(bth, i % 10 ? 2 : sizeof(bth));
			rxe_icrc_refit_seed(&seed, net, ipv4, bth, len);
			rxe_icrc_make_seed(&new, net, ipv4, bth, len);
			KUNIT_ASSERT_MEMEQ(test, &seed, &new, sizeof(new));
		}
	}
}

#define RUN_PACKETS	7

static void icrc_of_a_run(struct kunit *test, u8 *run, u32 len, u16 id_step)
{
	const u16 first_id = U16_MAX - 2;
	struct rxe_icrc_seed seed;
	u32 i, count;
	u8 net[28];

	get_random_bytes(net, sizeof(net));
	get_random_bytes(run, RUN_PACKETS * len);
	rxe_icrc_make_seed(&seed, net, true, run, len);
	for (i = 0; i < RUN_PACKETS; i++) {
		put_unaligned(seed.bth_head, (u64 *)(run + i * len));
		rxe_icrc_store(&seed, first_id + i * id_step, run + i * len);
	}

	for (count = 1; count <= RUN_PACKETS; count++)
		KUNIT_EXPECT_TRUE(test, rxe_icrc_run_is_right(&seed, first_id, id_step, run,
							      count));
	KUNIT_EXPECT_FALSE(test, rxe_icrc_run_is_right(&seed, first_id, !id_step, run, 2));

	/* One bit of each packet's PSN, payload and ICRC in turn */
	for (i = 0; i < 3 * RUN_PACKETS; i++) {
		u32 offsets[] = { RXE_BTH_LEN - 1, len / 2, len - 1 };
		u8 *byte = run + i / 3 * len + offsets[i % 3];

		*byte ^= BIT(i % 8);
		KUNIT_EXPECT_FALSE(test, rxe_icrc_run_is_right(&seed, first_id, id_step, run,
							       RUN_PACKETS));
		*byte ^= BIT(i % 8);
	}
}

static void icrc_of_runs_at_every_mtu(struct kunit *test)
{
	u8 *room = kunit_kmalloc(test, RUN_PACKETS * RXE_MAX_PACKET_LEN, GFP_KERNEL);
	u32 mtu;

	KUNIT_ASSERT_NOT_NULL(test, room);
	for (mtu = RXE_MIN_MTU; mtu <= RXE_MAX_MTU; mtu *= 2) {
		icrc_of_a_run(test, room, RXE_BTH_LEN + mtu + RXE_ICRC_LEN, 0);
		icrc_of_a_run(test, room + 4, RXE_BTH_LEN + mtu + RXE_ICRC_LEN, 1);
	}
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
		/* Padding, with no payload to pad. */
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
	KUNIT_CASE_PARAM(icrc_matches_vector, icrc_gen_params),
	KUNIT_CASE(icrc_is_right_at_any_length_and_alignment),
	KUNIT_CASE(a_refitted_seed_is_like_a_new_one),
	KUNIT_CASE(icrc_of_runs_at_every_mtu),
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
