// SPDX-License-Identifier: GPL-2.0-only
/* The invariant CRC of IBTA annex A17. */
#include <crypto/hash.h>
#include <kunit/visibility.h>
#include <linux/crc32.h>

#include "wire/icrc.h"

/* The register after the eight bytes of ones that stand in for an LRH. */
#define ICRC_AFTER_LRH		0xdebb20e3
#define BTH_VARIANT_BYTE	4
/* Below this, saving the FPU state costs more than the table does. */
#define ACCELERATE_FROM		128

static struct crypto_shash *accelerator __read_mostly;

/*
 * A CRC is linear, so what the bytes of the IPv4 ID and of the PSN's word add to
 * a seed can be looked up, and added afterwards.
 */
static u32 id_share[sizeof(__be16)][256] __read_mostly;
static u32 psn_share[sizeof(__be32)][256] __read_mostly;

/* For a byte at @offset from the start of the IPv4 header. */
static void tabulate_share(u32 *share, size_t offset)
{
	u8 bytes[sizeof(struct iphdr) + sizeof(struct udphdr) + RXE_BTH_LEN] = {};
	unsigned int value;

	for (value = 0; value < 256; value++) {
		bytes[offset] = value;
		share[value] = crc32_le(0, bytes, sizeof(bytes));
	}
}

static void tabulate_shares(void)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(id_share); i++)
		tabulate_share(id_share[i], offsetof(struct iphdr, id) + i);
	for (i = 0; i < ARRAY_SIZE(psn_share); i++)
		tabulate_share(psn_share[i], rxe_net_headers_len(true) + RXE_BTH_PSN_OFFSET + i);
}

void rxe_icrc_init(void)
{
	struct crypto_shash *tfm = crypto_alloc_shash("crc32", 0, 0);

	tabulate_shares();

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

/* Makes the seed for packets like @wire behind @net_headers, whatever lengths those give. */
void rxe_icrc_make_seed(struct rxe_icrc_seed *seed, const void *net_headers, bool ipv4,
			const u8 *wire, u32 wire_len)
{
	u8 bytes[sizeof(union rxe_net_headers) + RXE_BTH_LEN] __aligned(8) = {};
	__be16 udp_len = htons(sizeof(struct udphdr) + wire_len);
	union rxe_net_headers *masked = (void *)bytes;
	u8 *bth = bytes + rxe_net_headers_len(ipv4);
	struct udphdr *udp;

	if (ipv4) {
		memcpy(&masked->v4, net_headers, sizeof(masked->v4));
		masked->v4.ip.tos = 0xff;
		masked->v4.ip.tot_len = htons(sizeof(masked->v4) + wire_len);
		masked->v4.ip.id = 0;
		masked->v4.ip.ttl = 0xff;
		masked->v4.ip.check = CSUM_MANGLED_0;
		udp = &masked->v4.udp;
	} else {
		memcpy(&masked->v6, net_headers, sizeof(masked->v6));
		masked->v6.ip.priority = 0xf;
		memset(masked->v6.ip.flow_lbl, 0xff, sizeof(masked->v6.ip.flow_lbl));
		masked->v6.ip.payload_len = udp_len;
		masked->v6.ip.hop_limit = 0xff;
		udp = &masked->v6.udp;
	}
	udp->len = udp_len;
	udp->check = CSUM_MANGLED_0;

	seed->wire_len = wire_len;
	seed->bth_head = get_unaligned((const u64 *)wire);
	put_unaligned(seed->bth_head, (u64 *)bth);
	bth[BTH_VARIANT_BYTE] = 0xff;
	seed->crc = crc32_le(ICRC_AFTER_LRH, bytes, bth + RXE_BTH_LEN - bytes);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc_make_seed);

/* @seed fits @wire. @ip_id is 0 for IPv6. */
__le32 rxe_icrc(const struct rxe_icrc_seed *seed, u16 ip_id, const u8 *wire)
{
	const u8 *psn = wire + RXE_BTH_PSN_OFFSET;
	u32 crc = seed->crc ^ id_share[0][ip_id >> 8] ^ id_share[1][ip_id & 0xff] ^
		  psn_share[0][psn[0]] ^ psn_share[1][psn[1]] ^ psn_share[2][psn[2]] ^
		  psn_share[3][psn[3]];

	return cpu_to_le32(~crc32_bulk(crc, wire + RXE_BTH_LEN,
				       seed->wire_len - RXE_BTH_LEN - RXE_ICRC_LEN));
}
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc);
