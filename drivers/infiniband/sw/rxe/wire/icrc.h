/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The invariant CRC. A range is packets of one length. Up to
 * the end of the BTH they differ only in their IPv4 ID, which rises by a step,
 * and in the word with their PSN. A seed holds the rest. For IPv6, ID and step are 0.
 */
#ifndef RXE_WIRE_ICRC_H
#define RXE_WIRE_ICRC_H

#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>
#include <linux/unaligned.h>

#include "wire/packet.h"

/* The IP and UDP headers of a packet, as they lie in it. */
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

/* What is summed up to the end of the BTH, masked, behind zeros that add nothing. */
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

struct rxe_icrc_seed {
	u64 bth_head;			/* the BTH up to its PSN, as it lies in memory */
	u32 wire_len;			/* 0 if there is no seed */
	u32 crc;			/* up to the BTH's second word, if @summed */
	bool summed;			/* only the library has a use for that */
	bool ipv4;
	union rxe_icrc_headers headers;	/* with an ID and a PSN of 0 */
};

/*
 * Copies the payloads of a range into its packets, which lie end to end with their headers
 * and padding written, and gives each its ICRC. The caller sets the first six members.
 */
struct rxe_icrc_copy {
	const struct rxe_icrc_seed *seed;
	u8 *wire;		/* the packet being filled */
	u16 ip_id;		/* its ID */
	u16 id_step;
	u32 headers_len;	/* from the BTH on */
	u32 payload_len;	/* of each packet, without padding; not 0 */
	u32 filled;		/* bytes of this packet's payload */
	u32 summed;		/* bytes of this packet */
	u32 crc;		/* after those, if there are any */
};

void rxe_icrc_init(void);
void rxe_icrc_update_seed(struct rxe_icrc_seed *seed, const void *net_headers, bool ipv4,
			  const u8 *wire, u32 wire_len);
__le32 rxe_icrc(const struct rxe_icrc_seed *seed, u16 ip_id, const u8 *wire);
void rxe_icrc_copy(struct rxe_icrc_copy *copy, const u8 *from, u32 len);
bool rxe_icrc_range_is_valid(const struct rxe_icrc_seed *seed, u16 ip_id, u16 id_step,
			     const u8 *const *wires, u32 count);
void rxe_icrc_to_mainline(u8 *wire, u32 wire_len);
bool rxe_icrc_is_mainline_flush(const struct rxe_icrc_seed *seed, u16 ip_id, const u8 *wire);

static inline bool rxe_icrc_seed_matches(const struct rxe_icrc_seed *seed, const u8 *wire,
					 u32 wire_len)
{
	return seed->wire_len == wire_len && seed->bth_head == get_unaligned((const u64 *)wire);
}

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
