/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The invariant CRC. The packets of a run share their IP and UDP headers but
 * for the lengths and the IPv4 ID, so that part is summed once, into a seed.
 */
#ifndef RXE_WIRE_ICRC_H
#define RXE_WIRE_ICRC_H

#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>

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

void rxe_icrc_init(void);
void rxe_icrc_exit(void);
u32 rxe_icrc_seed(const void *net_headers, bool ipv4, u32 wire_len);
__le32 rxe_icrc(u32 seed, u16 ip_id, const u8 *wire, u32 wire_len);

#endif /* RXE_WIRE_ICRC_H */
