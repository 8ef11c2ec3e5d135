// SPDX-License-Identifier: GPL-2.0-only
/* Computes and checks the invariant CRC (ICRC) of RoCEv2 packets. */
#include <kunit/visibility.h>
#include <linux/bitops.h>
#include <linux/cache.h>
#include <linux/init.h>
#include <linux/uio.h>

#include "wire/crc.h"
#include "wire/icrc.h"

/* The CRC register after the eight 0xff bytes that replace the InfiniBand LRH. */
#define ICRC_AFTER_LRH		0xdebb20e3
#define BTH_VARIANT_BYTE	4

#define HEADERS_LEN		sizeof(union rxe_icrc_headers)
#define HEADERS_AT(member)	offsetof(union rxe_icrc_headers, member)

/* rxe_crc_headers_*() XOR the ID and the PSN into the last word of each half. */
static_assert(HEADERS_AT(v4.ip.id) == HEADERS_LEN / 2 - sizeof(u32));
static_assert(HEADERS_AT(v4.bth[RXE_BTH_PSN_OFFSET]) == HEADERS_LEN - sizeof(u32));
static_assert(HEADERS_AT(v4.udp) == HEADERS_AT(v6.udp));

/*
 * A CRC is linear, so the contribution of each nibble of the IPv4 ID can be looked up and XORed
 * into a seed's CRC. This halves the time that crc32_le() needs for a short packet.
 */
static u32 id_crc[4][16] __ro_after_init;

/*
 * From one packet of a range to the next, the ID and the PSN grow by one. That flips bits 0 to n,
 * where n is the lowest set bit of the new value. Entry n is what this does to the CRC register at
 * the end of the BTH.
 */
static u32 id_carry_crc[16] __ro_after_init;
static u32 psn_carry_crc[32] __ro_after_init;

/*
 * Updates @crc with the masked headers through the first word of the BTH. crc_by_library() reads
 * the rest from the packet.
 */
static u32 crc_of_seed(u32 crc, const union rxe_icrc_headers *masked, bool ipv4)
{
	size_t start = ipv4 ? HEADERS_AT(v4.ip) : HEADERS_AT(v6.ip);

	return crc32_le(crc, masked->bytes + start, HEADERS_AT(v4.bth[BTH_VARIANT_BYTE]) - start);
}

static void __init derive_carries(void)
{
	unsigned int bit;

	for (bit = 0; bit < ARRAY_SIZE(id_carry_crc); bit++) {
		union rxe_icrc_headers flipped = {};

		flipped.v4.ip.id = htons(GENMASK(bit, 0));
		id_carry_crc[bit] = crc32_le(0, flipped.bytes, HEADERS_LEN);
	}
	for (bit = 0; bit < ARRAY_SIZE(psn_carry_crc); bit++) {
		__be32 flipped = htonl(GENMASK(bit, 0));

		psn_carry_crc[bit] = crc32_le(0, (u8 *)&flipped, sizeof(flipped));
	}
}

void __init rxe_icrc_init(void)
{
	union rxe_icrc_headers headers = {};
	unsigned int nibble, value;

	rxe_crc_init();
	derive_carries();
	for (nibble = 0; nibble < 4; nibble++) {
		for (value = 0; value < 16; value++) {
			headers.v4.ip.id = htons(value << 4 * nibble);
			id_crc[nibble][value] = crc_of_seed(0, &headers, true);
		}
	}
}

/*
 * Copies the IP and UDP headers and masks their variant fields. The LRH is four 0xff bytes here,
 * because the engines start from 0. That gives the same CRC as eight 0xff bytes with an initial
 * value of all ones.
 */
static void mask_net_headers(union rxe_icrc_headers *masked, const union rxe_net_headers *net,
			     bool ipv4)
{
	if (ipv4) {
		memset(masked->v4.zeros, 0, sizeof(masked->v4.zeros));
		masked->v4.lrh = htonl(U32_MAX);
		memcpy(&masked->v4.ip, &net->v4.ip, sizeof(masked->v4.ip));
		masked->v4.ip.tos = 0xff;
		masked->v4.ip.id = 0;
		masked->v4.ip.ttl = 0xff;
		masked->v4.ip.check = CSUM_MANGLED_0;
		memcpy(&masked->v4.udp, &net->v4.udp, sizeof(masked->v4.udp));
	} else {
		masked->v6.lrh = htonl(U32_MAX);
		memcpy(&masked->v6.ip, &net->v6.ip, sizeof(masked->v6.ip));
		masked->v6.ip.priority = 0xf;
		memset(masked->v6.ip.flow_lbl, 0xff, sizeof(masked->v6.ip.flow_lbl));
		masked->v6.ip.hop_limit = 0xff;
		memcpy(&masked->v6.udp, &net->v6.udp, sizeof(masked->v6.udp));
	}
	masked->v4.udp.check = CSUM_MANGLED_0;
	memset(masked->v4.bth + RXE_BTH_PSN_OFFSET, 0, sizeof(__be32));
}

/**
 * rxe_icrc_update_seed() - Prepare a seed for packets like the one at @wire.
 * @seed: the seed
 * @net_headers: the IP and UDP headers; their length fields are ignored
 * @ipv4: the packets are IPv4
 * @wire: the BTH of a packet
 * @wire_len: packet length from the BTH through the ICRC
 *
 * @net_headers is read only if the seed is empty. To change the IP or UDP headers, set
 * seed->wire_len to 0 first.
 */
void rxe_icrc_update_seed(struct rxe_icrc_seed *seed, const void *net_headers, bool ipv4,
			  const u8 *wire, u32 wire_len)
{
	union rxe_icrc_headers *masked = &seed->headers;
	u16 udp_len = sizeof(struct udphdr) + wire_len;

	if (!seed->wire_len)
		mask_net_headers(masked, net_headers, ipv4);
	seed->ipv4 = ipv4;
	seed->wire_len = wire_len;
	seed->bth_head = get_unaligned((const u64 *)wire);

	if (ipv4)
		masked->v4.ip.tot_len = htons(sizeof(struct iphdr) + udp_len);
	else
		masked->v6.ip.payload_len = htons(udp_len);
	masked->v4.udp.len = htons(udp_len);
	put_unaligned(seed->bth_head, (u64 *)masked->v4.bth);
	masked->v4.bth[BTH_VARIANT_BYTE] = 0xff;

	seed->has_crc = !READ_ONCE(rxe_crc_engine);
	if (seed->has_crc)
		seed->crc = crc_of_seed(ICRC_AFTER_LRH, masked, ipv4);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc_update_seed);

static __always_inline u32 crc_by_library(const struct rxe_icrc_seed *seed, u16 ip_id,
					  const u8 *wire, u32 end)
{
	u32 crc = seed->has_crc ? seed->crc :
				  crc_of_seed(ICRC_AFTER_LRH, &seed->headers, seed->ipv4);

	crc ^= id_crc[0][ip_id & 15] ^ id_crc[1][ip_id >> 4 & 15] ^
	       id_crc[2][ip_id >> 8 & 15] ^ id_crc[3][ip_id >> 12];
	/* The register is XORed into the next bytes, so adjusting it masks the variant byte. */
	crc ^= wire[BTH_VARIANT_BYTE] ^ 0xff;
	return crc32_le(crc, wire + BTH_VARIANT_BYTE, end - BTH_VARIANT_BYTE);
}

/* Returns the CRC register after the first @end bytes of a packet, at least its whole BTH. */
static __always_inline u32 crc_up_to(enum rxe_crc_engine engine, const struct rxe_icrc_seed *seed,
				     u16 ip_id, const u8 *wire, u32 end)
{
#ifdef RXE_CRC_X86
	if (engine) {
		u32 crc = rxe_crc_call(engine, headers, seed->headers.bytes, swab16(ip_id),
				       get_unaligned_le32(wire + RXE_BTH_PSN_OFFSET));

		if (end == RXE_BTH_LEN)
			return crc;
		return rxe_crc_update(engine, crc, wire + RXE_BTH_LEN, end - RXE_BTH_LEN);
	}
#endif
	return crc_by_library(seed, ip_id, wire, end);
}

/* Returns the ICRC of the packet at @wire. Here and below, @seed must match the packet. */
__le32 rxe_icrc(const struct rxe_icrc_seed *seed, u16 ip_id, const u8 *wire)
{
	enum rxe_crc_engine engine = rxe_crc_begin();
	u32 icrc = ~crc_up_to(engine, seed, ip_id, wire, seed->wire_len - RXE_ICRC_LEN);

	rxe_crc_end(engine);
	return cpu_to_le32(icrc);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc);

/**
 * struct bth_crc - what the headers of one packet of a range tell about those of the next
 * @crc: the CRC register at the end of the packet's BTH
 * @next_word: the PSN word with which the next packet can reuse @crc. U64_MAX matches none.
 */
struct bth_crc {
	u32 crc;
	u64 next_word;
};

/* Returns the CRC register at the end of the BTH at @wire, whose packet follows that of @last. */
static __always_inline u32 next_bth_crc(enum rxe_crc_engine engine, struct bth_crc *last,
					const struct rxe_icrc_seed *seed, u16 ip_id, u16 id_step,
					const u8 *wire)
{
	u32 word = get_unaligned_be32(wire + RXE_BTH_PSN_OFFSET);

	if (likely(word == last->next_word)) {
		last->crc ^= psn_carry_crc[__ffs(word)];
		/* An ID that wraps to 0 flips the same bits as one that reaches 0x8000. */
		if (id_step)
			last->crc ^= id_carry_crc[__ffs(ip_id | BIT(15))];
	} else {
		last->crc = crc_up_to(engine, seed, ip_id, wire, RXE_BTH_LEN);
	}
	last->next_word = word + 1ULL;
	return last->crc;
}

/* Appends the ICRC to the packet being filled, and moves on to the next packet. */
static __always_inline void finish_packet(struct rxe_icrc_copy *copy, u32 crc)
{
	put_unaligned_le32(~crc, copy->wire + copy->seed->wire_len - RXE_ICRC_LEN);
	copy->wire += copy->seed->wire_len;
	copy->ip_id += copy->id_step;
}

/* Copies @len bytes, which must not go beyond the payload of the packet being filled. */
static void copy_within_packet(enum rxe_crc_engine engine, struct rxe_icrc_copy *copy,
			       const u8 *from, u32 len)
{
	u8 *to = copy->wire + copy->headers_len + copy->filled;
	u32 pad = -copy->payload_len % 4;

	if (!copy->filled)
		copy->crc = crc_up_to(engine, copy->seed, copy->ip_id, copy->wire,
				      copy->headers_len);
	copy->crc = rxe_crc_copy(engine, copy->crc, to, from, len);
	copy->filled += len;
	if (copy->filled < copy->payload_len)
		return;

	finish_packet(copy, pad ? crc32_le(copy->crc, to + len, pad) : copy->crc);
	copy->filled = 0;
}

/**
 * rxe_icrc_copy() - Copy payload bytes into packets, and append each packet's ICRC.
 * @copy: state of the copy
 * @pieces: the next payload bytes; a piece may start and end anywhere within a packet
 * @count: number of pieces
 *
 * Context: Any context. Preemption may be disabled during the call.
 */
void rxe_icrc_copy(struct rxe_icrc_copy *copy, const struct kvec *pieces, u32 count)
{
	bool only_bth = copy->seed->wire_len == RXE_BTH_LEN + copy->payload_len + RXE_ICRC_LEN;
	enum rxe_crc_engine engine = rxe_crc_begin();
	struct bth_crc last = { .next_word = U64_MAX };
	u32 payload_len = copy->payload_len;

	for (; count; count--, pieces++) {
		const u8 *from = pieces->iov_base, *end = from + pieces->iov_len;

		while (from != end) {
			u32 len = min_t(size_t, end - from, payload_len - copy->filled);

			/* Most packets are Middle packets whose payload is in one piece. */
			if (likely(len == payload_len && only_bth)) {
				u32 crc = next_bth_crc(engine, &last, copy->seed, copy->ip_id,
						       copy->id_step, copy->wire);

				finish_packet(copy, rxe_crc_copy(engine, crc,
								 copy->wire + RXE_BTH_LEN, from,
								 len));
			} else {
				copy_within_packet(engine, copy, from, len);
				last.next_word = U64_MAX;
			}
			from += len;
		}
	}
	rxe_crc_end(engine);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc_copy);

/* Returns true if each of the @count packets at @wires has a correct ICRC. */
bool rxe_icrc_range_is_valid(const struct rxe_icrc_seed *seed, u16 ip_id, u16 id_step,
			     const u8 *const *wires, u32 count)
{
	u32 len = seed->wire_len - RXE_BTH_LEN - RXE_ICRC_LEN, wrong = 0;
	enum rxe_crc_engine engine = rxe_crc_begin();
	struct bth_crc last = { .next_word = U64_MAX };

	for (; count; count--, ip_id += id_step, wires++) {
		u32 crc = next_bth_crc(engine, &last, seed, ip_id, id_step, *wires);

		wrong |= ~rxe_crc_update(engine, crc, *wires + RXE_BTH_LEN, len) ^
			 get_unaligned_le32(*wires + RXE_BTH_LEN + len);
	}
	rxe_crc_end(engine);
	return !wrong;
}
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc_range_is_valid);

/*
 * Mainline rxe computes a non-standard ICRC for FLUSH: after the masked headers, it feeds in the
 * transport headers again, unmasked. It drops a FLUSH that has the standard ICRC.
 */
static u32 mainline_icrc(u32 icrc, const u8 *wire, u32 wire_len)
{
	return ~crc32_le(~icrc, wire, wire_len - RXE_ICRC_LEN);
}

/* Replaces the standard ICRC of a FLUSH packet with the one that mainline rxe expects. */
void rxe_icrc_to_mainline(u8 *wire, u32 wire_len)
{
	u8 *icrc = wire + wire_len - RXE_ICRC_LEN;

	put_unaligned_le32(mainline_icrc(get_unaligned_le32(icrc), wire, wire_len), icrc);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc_to_mainline);

/* Returns true if the packet is a FLUSH with the ICRC that mainline rxe computes. */
bool rxe_icrc_is_mainline_flush(const struct rxe_icrc_seed *seed, u16 ip_id, const u8 *wire)
{
	return wire[0] == IB_OPCODE_RC_FLUSH &&
	       mainline_icrc(le32_to_cpu(rxe_icrc(seed, ip_id, wire)), wire, seed->wire_len) ==
	       get_unaligned_le32(wire + seed->wire_len - RXE_ICRC_LEN);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc_is_mainline_flush);
