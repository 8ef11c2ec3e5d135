// SPDX-License-Identifier: GPL-2.0-only
/* The invariant CRC of IBTA annex A17. */
#include <crypto/hash.h>
#include <linux/crc32.h>

#include "wire/icrc.h"
#include "wire/packet.h"

/* The register after the eight bytes of ones that stand in for an LRH. */
#define ICRC_AFTER_LRH		0xdebb20e3
#define BTH_VARIANT_BYTE	4
/* Below this, saving the FPU state costs more than the table does. */
#define ACCELERATE_FROM		128

static struct crypto_shash *accelerator __read_mostly;

/*
 * A CRC is linear, so the IPv4 ID's share of the seed can be added afterwards.
 * These are the shares of its high and its low byte.
 */
static u32 id_share[2][256] __read_mostly;

static void tabulate_id_shares(void)
{
	union rxe_net_headers zeros = {};
	unsigned int byte, value;

	for (byte = 0; byte < 2; byte++) {
		for (value = 0; value < 256; value++) {
			zeros.v4.ip.id = htons(byte ? value : value << 8);
			id_share[byte][value] = crc32_le(0, (u8 *)&zeros, sizeof(zeros.v4));
		}
	}
}

void rxe_icrc_init(void)
{
	struct crypto_shash *tfm = crypto_alloc_shash("crc32", 0, 0);

	tabulate_id_shares();

	/* The table gives the same answers, so doing without is no error. */
	if (IS_ERR(tfm))
		return;
	if (crypto_shash_descsize(tfm) == sizeof(u32))
		accelerator = tfm;
	else
		crypto_free_shash(tfm);
}

void rxe_icrc_exit(void)
{
	crypto_free_shash(accelerator);
}

static u32 crc32_bulk(u32 crc, const u8 *data, u32 len)
{
	/* SHASH_DESC_ON_STACK() would clear room for the largest hash, per packet. */
	u8 room[sizeof(struct shash_desc) + sizeof(u32)] __aligned(__alignof__(struct shash_desc));
	struct shash_desc *desc = (struct shash_desc *)room;
	u32 *state = shash_desc_ctx(desc);

	if (len < ACCELERATE_FROM || !accelerator)
		return crc32_le(crc, data, len);

	desc->tfm = accelerator;
	*state = crc;
	if (crypto_shash_update(desc, data, len))
		return crc32_le(crc, data, len);
	return *state;
}

/* The seed for packets of @wire_len bytes behind @net_headers, whatever its lengths say. */
u32 rxe_icrc_seed(const void *net_headers, bool ipv4, u32 wire_len)
{
	__be16 udp_len = htons(sizeof(struct udphdr) + wire_len);
	union rxe_net_headers masked;
	struct udphdr *udp;

	if (ipv4) {
		memcpy(&masked.v4, net_headers, sizeof(masked.v4));
		masked.v4.ip.tos = 0xff;
		masked.v4.ip.tot_len = htons(sizeof(masked.v4) + wire_len);
		masked.v4.ip.id = 0;
		masked.v4.ip.ttl = 0xff;
		masked.v4.ip.check = CSUM_MANGLED_0;
		udp = &masked.v4.udp;
	} else {
		memcpy(&masked.v6, net_headers, sizeof(masked.v6));
		masked.v6.ip.priority = 0xf;
		memset(masked.v6.ip.flow_lbl, 0xff, sizeof(masked.v6.ip.flow_lbl));
		masked.v6.ip.payload_len = udp_len;
		masked.v6.ip.hop_limit = 0xff;
		udp = &masked.v6.udp;
	}
	udp->len = udp_len;
	udp->check = CSUM_MANGLED_0;
	return crc32_le(ICRC_AFTER_LRH, (u8 *)&masked, rxe_net_headers_len(ipv4));
}

/* @ip_id is 0 for IPv6. @wire_len includes the ICRC's own place. */
__le32 rxe_icrc(u32 seed, u16 ip_id, const u8 *wire, u32 wire_len)
{
	u32 crc = seed ^ id_share[0][ip_id >> 8] ^ id_share[1][ip_id & 0xff];
	u8 bth[RXE_BTH_LEN] __aligned(4);

	memcpy(bth, wire, sizeof(bth));
	bth[BTH_VARIANT_BYTE] = 0xff;
	crc = crc32_le(crc, bth, sizeof(bth));
	crc = crc32_bulk(crc, wire + RXE_BTH_LEN, wire_len - RXE_BTH_LEN - RXE_ICRC_LEN);
	return cpu_to_le32(~crc);
}
