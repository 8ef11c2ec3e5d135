// SPDX-License-Identifier: GPL-2.0-only
/* Tests of the ICRC, run once with each engine. tools/testing/native also runs them on the host. */
#include <kunit/test.h>
#include <linux/hex.h>
#include <linux/random.h>
#include <linux/uio.h>

#include "wire/crc.h"
#include "wire/icrc.h"

#define RANGE_PACKETS	7
#define BUF_LEN		(RANGE_PACKETS * RXE_MAX_PACKET_LEN + 64)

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

/*
 * Packets with random headers and payloads. They end where their allocation ends, so that KASAN
 * catches an overrun.
 */
struct test_range {
	u8 net[sizeof(union rxe_net_headers)];
	struct rxe_icrc_seed seed;
	bool ipv4;
	u16 ip_id;
	u16 id_step;
	u32 len;
	u32 count;
	u8 *wire;
};

static u8 *random_buffer(struct kunit *test)
{
	u8 *buf = kunit_kmalloc(test, BUF_LEN, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, buf);
	get_random_bytes(buf, BUF_LEN);
	return buf;
}

static void make_range(struct test_range *range, u8 *buf, bool ipv4, u32 len, u32 count)
{
	u32 i;

	*range = (struct test_range){
		.ipv4 = ipv4,
		.ip_id = ipv4 ? U16_MAX - 2 : 0,
		.id_step = ipv4,
		.len = len,
		.count = count,
		.wire = buf + BUF_LEN - count * len,
	};
	get_random_bytes(range->net, sizeof(range->net));
	/* Emptying a seed clears only its length, so start with garbage in its headers. */
	get_random_bytes(&range->seed.headers, sizeof(range->seed.headers));
	for (i = 1; i < count; i++)
		memcpy(range->wire + i * len, range->wire, RXE_BTH_PSN_OFFSET);
	rxe_icrc_update_seed(&range->seed, range->net, ipv4, range->wire, len);
}

static void store_range(struct test_range *range)
{
	u32 i;

	for (i = 0; i < range->count; i++)
		rxe_icrc_store(&range->seed, range->ip_id + i * range->id_step,
			       range->wire + i * range->len);
}

static bool range_is_valid(const struct test_range *range)
{
	const u8 *wires[RANGE_PACKETS];
	u32 i;

	for (i = 0; i < range->count; i++)
		wires[i] = range->wire + i * range->len;
	return rxe_icrc_range_is_valid(&range->seed, range->ip_id, range->id_step, wires,
				       range->count);
}

static u32 crc_bit_by_bit(u32 crc, const u8 *bytes, size_t len)
{
	int bit;

	while (len--)
		for (crc ^= *bytes++, bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
	return crc;
}

/* An independent, bit-by-bit reference implementation of the ICRC. */
static u32 standard_icrc(const struct test_range *range, u32 index)
{
	const u8 *wire = range->wire + index * range->len;
	u8 bytes[8 + sizeof(range->net) + RXE_BTH_LEN];
	u8 *ip = bytes + 8, *udp = ip + (range->ipv4 ? 20 : 40), *bth = udp + 8;

	memset(bytes, 0xff, 8);
	memcpy(ip, range->net, bth - ip);
	memcpy(bth, wire, RXE_BTH_LEN);
	if (range->ipv4) {
		ip[1] = 0xff;
		put_unaligned_be16(28 + range->len, ip + 2);
		put_unaligned_be16(range->ip_id + index * range->id_step, ip + 4);
		ip[8] = 0xff;
		memset(ip + 10, 0xff, 2);
	} else {
		ip[0] |= 0x0f;
		memset(ip + 1, 0xff, 3);
		put_unaligned_be16(8 + range->len, ip + 4);
		ip[7] = 0xff;
	}
	put_unaligned_be16(8 + range->len, udp + 4);
	memset(udp + 6, 0xff, 2);
	bth[4] = 0xff;
	return ~crc_bit_by_bit(crc_bit_by_bit(U32_MAX, bytes, bth + RXE_BTH_LEN - bytes),
			       wire + RXE_BTH_LEN, range->len - RXE_BTH_LEN - RXE_ICRC_LEN);
}

static void assert_standard(struct kunit *test, const struct test_range *range)
{
	u32 i;

	for (i = 0; i < range->count; i++) {
		u32 icrc = get_unaligned_le32(range->wire + (i + 1) * range->len - RXE_ICRC_LEN);

		KUNIT_ASSERT_EQ_MSG(test, icrc, standard_icrc(range, i), "packet %u of %u bytes",
				    i, range->len);
	}
}

static void vectors_are_valid(struct kunit *test)
{
	u8 *wire = random_buffer(test);
	u32 i;

	for (i = 0; i < ARRAY_SIZE(icrc_vectors); i++) {
		const struct icrc_vector *vector = &icrc_vectors[i];
		u32 net_len = strlen(vector->net_headers) / 2, len = strlen(vector->packet) / 2;
		bool ipv4 = net_len == rxe_net_headers_len(true);
		struct rxe_icrc_seed seed = {};
		union rxe_net_headers net;
		u16 ip_id;

		KUNIT_ASSERT_EQ(test, hex2bin((u8 *)&net, vector->net_headers, net_len), 0);
		KUNIT_ASSERT_EQ(test, hex2bin(wire, vector->packet, len), 0);
		ip_id = ipv4 ? ntohs(net.v4.ip.id) : 0;

		rxe_icrc_update_seed(&seed, &net, ipv4, wire, len);
		KUNIT_ASSERT_TRUE_MSG(test, rxe_icrc_is_valid(&seed, ip_id, wire), "%s",
				      vector->name);
		wire[RXE_BTH_PSN_OFFSET + 3] ^= 1;
		KUNIT_ASSERT_FALSE(test, rxe_icrc_is_valid(&seed, ip_id, wire));
	}
}

static void ranges_get_the_standard_icrc(struct kunit *test)
{
	static const u32 lengths[] = { 16, 20, 32, 80, 140, 272, 1040, 1056, RXE_MAX_PACKET_LEN };
	u8 *buf = random_buffer(test);
	struct test_range range;
	u32 i;

	for (i = 0; i < 4 * ARRAY_SIZE(lengths); i++) {
		make_range(&range, buf, i & 1, lengths[i / 4], i & 2 ? RANGE_PACKETS : 1);
		store_range(&range);
		assert_standard(test, &range);
		KUNIT_ASSERT_TRUE(test, range_is_valid(&range));
	}
}

static void an_updated_seed_is_like_a_new_one(struct kunit *test)
{
	u8 *buf = random_buffer(test);
	struct test_range range;
	u32 i;

	for (i = 0; i < 40; i++) {
		if (i % 20 == 0)
			make_range(&range, buf, i, 16, 1);
		range.len = 16 + get_random_u32() % 256 * 4;
		range.wire = buf + BUF_LEN - range.len;
		range.ip_id = range.ipv4 ? get_random_u32() : 0;
		rxe_icrc_update_seed(&range.seed, range.net, range.ipv4, range.wire, range.len);
		KUNIT_ASSERT_TRUE(test, rxe_icrc_seed_matches(&range.seed, range.wire, range.len));
		store_range(&range);
		assert_standard(test, &range);
	}
}

static void corruption_is_detected(struct kunit *test, struct test_range *range)
{
	u32 i, offsets[] = { RXE_BTH_LEN - 1, range->len / 2, range->len - 1 };

	store_range(range);
	KUNIT_ASSERT_TRUE(test, range_is_valid(range));

	/* Flip one bit in each packet's PSN, payload and ICRC in turn. */
	for (i = 0; i < 3 * range->count; i++) {
		u8 *byte = range->wire + i / 3 * range->len + offsets[i % 3];

		*byte ^= BIT(i % 8);
		KUNIT_ASSERT_FALSE(test, range_is_valid(range));
		*byte ^= BIT(i % 8);
	}

	range->id_step = !range->id_step;
	KUNIT_ASSERT_FALSE(test, range_is_valid(range));

	/* The same error in two packets must not cancel out. */
	range->id_step = !range->id_step;
	range->wire[RXE_BTH_LEN] ^= 1;
	range->wire[RXE_BTH_LEN + range->len] ^= 1;
	KUNIT_ASSERT_FALSE(test, range_is_valid(range));
}

static void corruption_is_detected_at_every_mtu(struct kunit *test)
{
	u8 *buf = random_buffer(test);
	struct test_range range;
	u32 mtu, id_step;

	for (mtu = RXE_MIN_MTU; mtu <= RXE_MAX_MTU; mtu *= 2) {
		for (id_step = 0; id_step < 2; id_step++) {
			make_range(&range, buf, true, RXE_BTH_LEN + mtu + RXE_ICRC_LEN,
				   RANGE_PACKETS);
			range.id_step = id_step;
			corruption_is_detected(test, &range);
		}
	}
}

static struct rxe_icrc_copy copy_into(const struct test_range *range, u32 headers_len,
				      u32 payload_len)
{
	return (struct rxe_icrc_copy){
		.seed = &range->seed,
		.wire = range->wire,
		.ip_id = range->ip_id,
		.id_step = range->id_step,
		.headers_len = headers_len,
		.payload_len = payload_len,
	};
}

static void copy_piece(struct rxe_icrc_copy *copy, const u8 *from, u32 len)
{
	rxe_icrc_copy(copy, &(struct kvec){ (void *)from, len }, 1);
}

/* Packets with consecutive PSNs share work, so let the PSN and the ID carry into every bit. */
static void consecutive_psns_are_correct(struct kunit *test)
{
	u8 *buf = random_buffer(test), *source = random_buffer(test);
	/* The fourth payload is in two pieces. */
	struct kvec pieces[] = {
		{ source, 3 * 256 + 9 },
		{ source, (RANGE_PACKETS - 3) * 256 - 9 },
	};
	struct test_range range;
	u32 bit, i, variant;

	for (bit = 0; bit <= 32; bit++) {
		for (variant = 0; variant < 3; variant++) {
			struct rxe_icrc_copy copy;

			make_range(&range, buf, variant, RXE_BTH_LEN + 256 + RXE_ICRC_LEN,
				   RANGE_PACKETS);
			range.ip_id = range.ipv4 ? BIT(bit % 17) - 2 : 0;
			range.id_step = variant == 1;
			for (i = 0; i < range.count; i++)
				put_unaligned_be32((1ULL << bit) - 2 + i,
						   range.wire + i * range.len + RXE_BTH_PSN_OFFSET);

			copy = copy_into(&range, RXE_BTH_LEN, 256);
			rxe_icrc_copy(&copy, pieces, ARRAY_SIZE(pieces));
			assert_standard(test, &range);
			KUNIT_ASSERT_TRUE(test, range_is_valid(&range));
			if (range.ipv4)
				corruption_is_detected(test, &range);
		}
	}
}

/* Covers every combination of leftover bytes, leftover blocks and up to three strides. */
static void every_length_is_correct(struct kunit *test)
{
	u8 *source = random_buffer(test), *buf = random_buffer(test);
	struct test_range range;
	u32 len;

	for (len = 1; len < 512; len++) {
		const u8 *from = source + BUF_LEN - len;
		struct rxe_icrc_copy copy;
		u8 before[64], *end;

		make_range(&range, buf, len & 4, RXE_BTH_LEN + len + RXE_ICRC_LEN, 1);
		store_range(&range);
		assert_standard(test, &range);

		/* The padding and the bytes around the packet must not change. */
		make_range(&range, buf, len & 4, RXE_BTH_LEN + round_up(len, 4) + RXE_ICRC_LEN, 2);
		range.count = 1;
		end = range.wire + RXE_BTH_LEN + len;
		memset(end, 0xee, range.wire + 2 * range.len - end);
		memcpy(before, range.wire + RXE_BTH_LEN - 64, 64);
		copy = copy_into(&range, RXE_BTH_LEN, len);
		copy_piece(&copy, from, len);

		assert_standard(test, &range);
		KUNIT_ASSERT_EQ(test, memcmp(end - len, from, len), 0);
		KUNIT_ASSERT_EQ(test, memcmp(end - len - 64, before, 64), 0);
		KUNIT_ASSERT_NULL(test, memchr_inv(end, 0xee, -len % 4));
		KUNIT_ASSERT_NULL(test, memchr_inv(range.wire + range.len, 0xee, range.len));
	}
}

static void payloads_come_in_any_pieces(struct kunit *test)
{
	static const u32 payloads[] = { 1, 15, 64, 258, 1023, 1024, 4096 };
	static const u32 longest_pieces[] = { 20, 700, 5000, BUF_LEN };
	u8 *source = random_buffer(test), *buf = random_buffer(test);
	struct test_range range;
	u32 i, done, piece;

	for (i = 0; i < 4 * ARRAY_SIZE(payloads); i++) {
		u32 headers_len = RXE_BTH_LEN + i % 3 * 8, payload_len = payloads[i / 4];
		u32 total = 3 * payload_len;
		const u8 *from = source + BUF_LEN - total;
		struct rxe_icrc_copy copy;

		make_range(&range, buf, i % 5, headers_len + round_up(payload_len, 4) + 4, 3);
		copy = copy_into(&range, headers_len, payload_len);
		for (done = 0; done < total; done += piece) {
			piece = min(total - done, 1 + get_random_u32() % longest_pieces[i % 4]);
			/*
			 * Make the FPU busy for some pieces, so that engines alternate within a
			 * packet.
			 */
			if (get_random_u32() % 4) {
				copy_piece(&copy, from + done, piece);
			} else {
				enum rxe_crc_engine other_user = rxe_crc_begin();

				copy_piece(&copy, from + done, piece);
				rxe_crc_end(other_user);
			}
		}

		assert_standard(test, &range);
		for (done = 0; done < range.count; done++, from += payload_len)
			KUNIT_ASSERT_EQ(test, memcmp(range.wire + done * range.len + headers_len,
						     from, payload_len), 0);
	}
}

/* A source that overlaps the packet is changed by the copy itself. */
static void a_changing_source_gets_a_valid_icrc(struct kunit *test)
{
	u8 *buf = random_buffer(test);
	struct test_range range;
	int shift;

	for (shift = -150; shift <= 4; shift += 7) {
		struct rxe_icrc_copy copy;

		get_random_bytes(buf + BUF_LEN - 1024, 1024);
		make_range(&range, buf, true, RXE_BTH_LEN + 700 + RXE_ICRC_LEN, 1);
		copy = copy_into(&range, RXE_BTH_LEN, 700);
		copy_piece(&copy, range.wire + RXE_BTH_LEN + shift, 700);
		assert_standard(test, &range);
	}
}

static void mainlines_flush_is_known(struct kunit *test)
{
	u8 *buf = random_buffer(test);
	struct test_range range;

	buf[BUF_LEN - 36] = IB_OPCODE_RC_FLUSH;
	make_range(&range, buf, true, 36, 1);
	store_range(&range);
	KUNIT_ASSERT_FALSE(test, rxe_icrc_is_mainline_flush(&range.seed, range.ip_id, range.wire));

	rxe_icrc_to_mainline(range.wire, range.len);
	KUNIT_ASSERT_EQ(test, get_unaligned_le32(range.wire + 32),
			~crc_bit_by_bit(~standard_icrc(&range, 0), range.wire, 32));
	KUNIT_ASSERT_TRUE(test, rxe_icrc_is_mainline_flush(&range.seed, range.ip_id, range.wire));
}

/* Imitates a softirq that has interrupted another user of the FPU. */
static void a_busy_fpu_is_left_alone(struct kunit *test)
{
	enum rxe_crc_engine outer, inner;
	struct test_range range;

	make_range(&range, random_buffer(test), true, 1040, 2);
	outer = rxe_crc_begin();
	inner = rxe_crc_begin();
	rxe_crc_end(inner);
	store_range(&range);
	rxe_crc_end(outer);

	KUNIT_ASSERT_EQ(test, outer, rxe_crc_engine);
	KUNIT_ASSERT_EQ(test, inner, RXE_CRC_LIBRARY);
	assert_standard(test, &range);
}

static void restore_engine(void *engine)
{
	WRITE_ONCE(rxe_crc_engine, (unsigned long)engine);
}

static void check_engine(struct kunit *test, enum rxe_crc_engine engine)
{
	unsigned long best = rxe_crc_engine;

	if (engine > best)
		kunit_skip(test, "the CPU lacks its instructions");
	KUNIT_ASSERT_EQ(test, kunit_add_action(test, restore_engine, (void *)best), 0);
	WRITE_ONCE(rxe_crc_engine, engine);

	vectors_are_valid(test);
	every_length_is_correct(test);
	consecutive_psns_are_correct(test);
	ranges_get_the_standard_icrc(test);
	an_updated_seed_is_like_a_new_one(test);
	corruption_is_detected_at_every_mtu(test);
	payloads_come_in_any_pieces(test);
	a_changing_source_gets_a_valid_icrc(test);
	mainlines_flush_is_known(test);
	a_busy_fpu_is_left_alone(test);
}

static void by_library(struct kunit *test)
{
	check_engine(test, RXE_CRC_LIBRARY);
}

static void by_avx(struct kunit *test)
{
	check_engine(test, RXE_CRC_AVX);
}

static void by_vpclmul(struct kunit *test)
{
	check_engine(test, RXE_CRC_VPCLMUL);
}

static struct kunit_case icrc_cases[] = {
	KUNIT_CASE(by_library),
	KUNIT_CASE(by_avx),
	KUNIT_CASE(by_vpclmul),
	{}
};

static struct kunit_suite icrc_suite = { .name = "rxe_icrc", .test_cases = icrc_cases };

kunit_test_suite(icrc_suite);
