// SPDX-License-Identifier: GPL-2.0-only
/* Computes and checks the invariant CRC (ICRC) of RoCEv2 packets. */
#include <kunit/visibility.h>
#include <linux/cache.h>
#include <linux/init.h>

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
 * Updates @crc with the masked headers through the first word of the BTH. crc_by_library() reads
 * the rest from the packet.
 */
static u32 crc_of_seed(u32 crc, const union rxe_icrc_headers *masked, bool ipv4)
{
	size_t start = ipv4 ? HEADERS_AT(v4.ip) : HEADERS_AT(v6.ip);

	return crc32_le(crc, masked->bytes + start, HEADERS_AT(v4.bth[BTH_VARIANT_BYTE]) - start);
}

void __init rxe_icrc_init(void)
{
	union rxe_icrc_headers headers = {};
	unsigned int nibble, value;

	rxe_crc_init();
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

static __always_inline u32 packet_icrc(enum rxe_crc_engine engine, const struct rxe_icrc_seed *seed,
				       u16 ip_id, const u8 *wire)
{
	return ~crc_up_to(engine, seed, ip_id, wire, seed->wire_len - RXE_ICRC_LEN);
}

/* Returns the ICRC of the packet at @wire. Here and below, @seed must match the packet. */
__le32 rxe_icrc(const struct rxe_icrc_seed *seed, u16 ip_id, const u8 *wire)
{
	enum rxe_crc_engine engine = rxe_crc_begin();
	u32 icrc = packet_icrc(engine, seed, ip_id, wire);

	rxe_crc_end(engine);
	return cpu_to_le32(icrc);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc);

/* Returns the CRC register after the first @end bytes of the packet being filled. */
static __always_inline u32 extend_crc(enum rxe_crc_engine engine, const struct rxe_icrc_copy *copy,
				      u32 end)
{
	if (!copy->crc_len)
		return crc_up_to(engine, copy->seed, copy->ip_id, copy->wire, end);
	if (copy->crc_len == end)
		return copy->crc;
	return rxe_crc_update(engine, copy->crc, copy->wire + copy->crc_len, end - copy->crc_len);
}

/**
 * rxe_icrc_copy() - Copy payload bytes into packets, and append each packet's ICRC.
 * @copy: state of the copy
 * @from: the next payload bytes
 * @len: number of bytes; they may start and end anywhere within a packet
 *
 * Context: Any context. Preemption may be disabled during the call.
 */
void rxe_icrc_copy(struct rxe_icrc_copy *copy, const u8 *from, u32 len)
{
	enum rxe_crc_engine engine = rxe_crc_begin();
	u32 end = copy->seed->wire_len - RXE_ICRC_LEN;

	while (len) {
		u32 piece = min(len, copy->payload_len - copy->filled);
		u32 at = copy->headers_len + copy->filled;

		/* crc32_le() cannot copy, so call it only once, at the end of the packet. */
		if (engine) {
			copy->crc = rxe_crc_copy(engine, extend_crc(engine, copy, at),
						 copy->wire + at, from, piece);
			copy->crc_len = at + piece;
		} else {
			memcpy(copy->wire + at, from, piece);
		}
		from += piece;
		len -= piece;
		copy->filled += piece;
		if (copy->filled < copy->payload_len)
			break;

		put_unaligned_le32(~extend_crc(engine, copy, end), copy->wire + end);
		copy->wire += end + RXE_ICRC_LEN;
		copy->ip_id += copy->id_step;
		copy->filled = 0;
		copy->crc_len = 0;
	}
	rxe_crc_end(engine);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc_copy);

/* Returns true if each of the @count packets at @wires has a correct ICRC. */
bool rxe_icrc_range_is_valid(const struct rxe_icrc_seed *seed, u16 ip_id, u16 id_step,
			     const u8 *const *wires, u32 count)
{
	enum rxe_crc_engine engine = rxe_crc_begin();
	u32 wrong = 0;

	for (; count; count--, ip_id += id_step, wires++)
		wrong |= packet_icrc(engine, seed, ip_id, *wires) ^
			 get_unaligned_le32(*wires + seed->wire_len - RXE_ICRC_LEN);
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
