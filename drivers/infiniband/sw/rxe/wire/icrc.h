/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The invariant CRC (ICRC) at the end of every RoCE packet.
 *
 * The packets of a range all have the same length. Up to the end of the BTH they differ only in the
 * IPv4 ID, which grows by a step of 0 or 1, and in the word that holds the PSN. A seed caches the
 * header bytes that they share. For IPv6, the ID and the step are 0.
 */
#ifndef RXE_WIRE_ICRC_H
#define RXE_WIRE_ICRC_H

#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>
#include <linux/unaligned.h>

#include "wire/packet.h"

struct kvec;

/* The IP and UDP headers of a packet, in wire format. */
union rxe_net_headers {
	struct {
		struct iphdr ip;
		struct udphdr udp;
	} v4;
	struct {
		struct ipv6hdr ip;
		struct udphdr udp;
	} v6;
};

static inline size_t rxe_net_headers_len(bool ipv4)
{
	return (ipv4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr)) + sizeof(struct udphdr);
}

/*
 * The headers as the ICRC covers them, with the variant fields masked. Leading zeros pad IPv4 to 64
 * bytes, and do not change a CRC that starts from 0.
 */
union rxe_icrc_headers {
	u8 bytes[64];
	struct {
		u8 zeros[20];
		__be32 lrh;
		struct iphdr ip;
		struct udphdr udp;
		u8 bth[RXE_BTH_LEN];
	} v4;
	struct {
		__be32 lrh;
		struct ipv6hdr ip;
		struct udphdr udp;
		u8 bth[RXE_BTH_LEN];
	} v6;
};

/**
 * struct rxe_icrc_seed - cached headers for computing the ICRCs of similar packets
 * @bth_head: the first 8 bytes of the BTH, in wire format
 * @wire_len: packet length from the BTH through the ICRC; 0 marks the seed as empty
 * @crc: CRC of the headers through the first word of the BTH; only crc32_le() uses it
 * @has_crc: @crc is valid
 * @ipv4: the packets are IPv4
 * @headers: the masked headers, with the IPv4 ID and the PSN set to 0
 */
struct rxe_icrc_seed {
	u64 bth_head;
	u32 wire_len;
	u32 crc;
	bool has_crc;
	bool ipv4;
	union rxe_icrc_headers headers;
};

/**
 * struct rxe_icrc_copy - state for copying payloads into packets and appending their ICRCs
 * @seed: a seed that matches the packets
 * @wire: BTH of the packet being filled
 * @ip_id: IPv4 ID of that packet
 * @id_step: increment of the ID from one packet to the next
 * @headers_len: length of the BTH and its extension headers
 * @payload_len: payload length of each packet, without padding; must not be 0
 * @filled: payload bytes copied into the current packet so far
 * @crc: running CRC; valid only if @filled is not 0
 *
 * The packets are contiguous, and their headers and padding are already written. The caller sets
 * the first six members and zeroes the rest.
 */
struct rxe_icrc_copy {
	const struct rxe_icrc_seed *seed;
	u8 *wire;
	u16 ip_id;
	u16 id_step;
	u32 headers_len;
	u32 payload_len;
	u32 filled;
	u32 crc;
};

void rxe_icrc_init(void);
void rxe_icrc_update_seed(struct rxe_icrc_seed *seed, const void *net_headers, bool ipv4,
			  const u8 *wire, u32 wire_len);
__le32 rxe_icrc(const struct rxe_icrc_seed *seed, u16 ip_id, const u8 *wire);
void rxe_icrc_copy(struct rxe_icrc_copy *copy, const struct kvec *pieces, u32 count);
bool rxe_icrc_range_is_valid(const struct rxe_icrc_seed *seed, u16 ip_id, u16 id_step,
			     const u8 *const *wires, u32 count);
void rxe_icrc_to_mainline(u8 *wire, u32 wire_len);
bool rxe_icrc_is_mainline_flush(const struct rxe_icrc_seed *seed, u16 ip_id, const u8 *wire);

/* Returns true if @seed can be used unchanged for the packet whose BTH is at @wire. */
static inline bool rxe_icrc_seed_matches(const struct rxe_icrc_seed *seed, const u8 *wire,
					 u32 wire_len)
{
	return seed->wire_len == wire_len && seed->bth_head == get_unaligned((const u64 *)wire);
}

/* Computes the ICRC of the packet at @wire and stores it in the packet's last four bytes. */
static inline void rxe_icrc_store(const struct rxe_icrc_seed *seed, u16 ip_id, u8 *wire)
{
	put_unaligned(rxe_icrc(seed, ip_id, wire),
		      (__le32 *)(wire + seed->wire_len - RXE_ICRC_LEN));
}

static inline bool rxe_icrc_is_valid(const struct rxe_icrc_seed *seed, u16 ip_id, const u8 *wire)
{
	return rxe_icrc(seed, ip_id, wire) ==
	       get_unaligned((const __le32 *)(wire + seed->wire_len - RXE_ICRC_LEN));
}

#endif /* RXE_WIRE_ICRC_H */
