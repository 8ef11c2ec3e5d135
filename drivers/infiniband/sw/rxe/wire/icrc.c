// SPDX-License-Identifier: GPL-2.0-only
/* The invariant CRC of IBTA annex A17. */
#include <crypto/hash.h>
#include <kunit/visibility.h>
#include <linux/crc32.h>

#include "wire/icrc.h"

/* The register after the eight bytes of ones that stand in for an LRH. */
#define ICRC_AFTER_LRH		0xdebb20e3
/* The register after any packet and its right ICRC. */
#define ICRC_RESIDUE		0xdebb20e3
#define BTH_VARIANT_BYTE	4
/* Below this, saving the FPU state costs more than the table does. */
#define ACCELERATE_FROM		128

static struct crypto_shash *accelerator __read_mostly;

/*
 * A CRC is linear, so what each byte of the fields that vary within a flow adds
 * to a seed can be looked up, and added or taken out afterwards.
 */
static u32 id_share[sizeof(__be16)][256] __read_mostly;
static u32 psn_share[sizeof(__be32)][256] __read_mostly;
static u32 opcode_and_flags_share[sizeof(__be16)][256] __read_mostly;
static u32 ipv4_len_share[sizeof(__be16)][256] __read_mostly;
static u32 ipv6_len_share[sizeof(__be16)][256] __read_mostly;
static u32 udp_len_share[sizeof(__be16)][256] __read_mostly;

/* What each byte of the register has become after one Middle packet, for each MTU. */
static u32 carry_share[ilog2(RXE_MAX_MTU / RXE_MIN_MTU) + 1][sizeof(u32)][256] __read_mostly;

static const u8 zeros[RXE_BTH_LEN + RXE_ICRC_LEN];

/* For a field of @len bytes at @offset from the start of the IP header. */
static void tabulate_field(u32 share[][256], size_t len, size_t offset, bool ipv4)
{
	u8 bytes[sizeof(union rxe_net_headers) + RXE_BTH_LEN] = {};
	size_t i, end = rxe_net_headers_len(ipv4) + RXE_BTH_LEN;
	unsigned int value;

	for (i = 0; i < len; i++) {
		for (value = 0; value < 256; value++) {
			bytes[0] = value;
			share[i][value] = crc32_le(0, bytes, end - offset - i);
		}
	}
}

static void tabulate_carry(u32 *share, unsigned int byte, u32 mtu)
{
	unsigned int bit, value, done;

	for (bit = 1; bit < 256; bit *= 2) {
		u32 crc = bit << 8 * byte;

		for (done = 0; done <= mtu; done += sizeof(zeros))
			crc = crc32_le(crc, zeros, sizeof(zeros));
		for (value = 0; value < bit; value++)
			share[bit + value] = crc ^ share[value];
	}
}

static void tabulate_shares(void)
{
	size_t bth = rxe_net_headers_len(true);
	int i, byte;

	for (i = 0; i < ARRAY_SIZE(carry_share); i++)
		for (byte = 0; byte < sizeof(u32); byte++)
			tabulate_carry(carry_share[i][byte], byte, RXE_MIN_MTU << i);

	tabulate_field(id_share, sizeof(__be16), offsetof(struct iphdr, id), true);
	tabulate_field(psn_share, sizeof(__be32), bth + RXE_BTH_PSN_OFFSET, true);
	tabulate_field(opcode_and_flags_share, sizeof(__be16), bth, true);
	tabulate_field(ipv4_len_share, sizeof(__be16), offsetof(struct iphdr, tot_len), true);
	tabulate_field(ipv6_len_share, sizeof(__be16), offsetof(struct ipv6hdr, payload_len),
		       false);
	tabulate_field(udp_len_share, sizeof(__be16), offsetof(union rxe_net_headers, v4.udp.len),
		       true);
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

static __always_inline u32 crc32_bulk(u32 crc, const u8 *data, u32 len)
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

static u32 share_of(const u32 share[][256], u16 value)
{
	return share[0][value >> 8] ^ share[1][value & 0xff];
}

/* Makes @seed fit @wire. If it fitted another packet, that was behind the same @net_headers. */
void rxe_icrc_refit_seed(struct rxe_icrc_seed *seed, const void *net_headers, bool ipv4,
			 const u8 *wire, u32 wire_len)
{
	u64 change = get_unaligned_be64(&seed->bth_head) ^ get_unaligned_be64(wire);
	u16 old_len = sizeof(struct udphdr) + seed->wire_len;
	u16 new_len = sizeof(struct udphdr) + wire_len;

	if (!seed->wire_len || change << 16) {
		rxe_icrc_make_seed(seed, net_headers, ipv4, wire, wire_len);
		return;
	}

	seed->crc ^= share_of(opcode_and_flags_share, change >> 48) ^
		     share_of(udp_len_share, old_len ^ new_len);
	if (ipv4)
		seed->crc ^= share_of(ipv4_len_share, (old_len + sizeof(struct iphdr)) ^
						      (new_len + sizeof(struct iphdr)));
	else
		seed->crc ^= share_of(ipv6_len_share, old_len ^ new_len);
	seed->wire_len = wire_len;
	seed->bth_head = get_unaligned((const u64 *)wire);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc_refit_seed);

static inline u32 crc_after_bth(const struct rxe_icrc_seed *seed, u16 ip_id, const u8 *wire)
{
	const u8 *psn = wire + RXE_BTH_PSN_OFFSET;

	return seed->crc ^ share_of(id_share, ip_id) ^ psn_share[0][psn[0]] ^
	       psn_share[1][psn[1]] ^ psn_share[2][psn[2]] ^ psn_share[3][psn[3]];
}

/* @seed fits @wire. @ip_id is 0 for IPv6. */
__le32 rxe_icrc(const struct rxe_icrc_seed *seed, u16 ip_id, const u8 *wire)
{
	return cpu_to_le32(~crc32_bulk(crc_after_bth(seed, ip_id, wire), wire + RXE_BTH_LEN,
				       seed->wire_len - RXE_BTH_LEN - RXE_ICRC_LEN));
}
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc);

static inline u32 carry(const u32 share[][256], u32 crc)
{
	return share[0][crc & 0xff] ^ share[1][crc >> 8 & 0xff] ^ share[2][crc >> 16 & 0xff] ^
	       share[3][crc >> 24];
}

/*
 * Checks @count Middle packets that lie end to end and all fit @seed, with one
 * pass of the accelerated CRC over all of them, their ICRCs included.
 *
 * At each payload but the first, the register then differs from what that
 * packet's own sum would start with. If all before it were right, the headers
 * alone give that drift, so the end result can be foretold. Damage to any one
 * packet shows exactly when it would show in that packet's own sum; damage to
 * several is missed once in 2^32 times, as it is within one.
 */
bool rxe_icrc_run_is_right(const struct rxe_icrc_seed *seed, u16 ip_id, u16 id_step,
			   const u8 *wire, u32 count)
{
	u32 mtu = seed->wire_len - RXE_BTH_LEN - RXE_ICRC_LEN;
	const u32 (*share)[256] = carry_share[ilog2(mtu / RXE_MIN_MTU)];
	u32 crc, per_packet, drift = 0;

	if (count == 1)
		return rxe_icrc_is_right(seed, ip_id, wire);

	crc = crc32_bulk(crc_after_bth(seed, ip_id, wire), wire + RXE_BTH_LEN,
			 count * seed->wire_len - RXE_BTH_LEN);

	/* The PSN adds the same to both sums, and so nothing to the drift. */
	per_packet = crc32_le(ICRC_RESIDUE, wire, RXE_BTH_PSN_OFFSET);
	per_packet = seed->crc ^ crc32_le(per_packet, zeros, RXE_BTH_LEN - RXE_BTH_PSN_OFFSET);
	while (--count) {
		ip_id += id_step;
		drift = carry(share, drift) ^ per_packet ^ share_of(id_share, ip_id);
	}
	/* A carry ends behind the next BTH. */
	return crc32_le(crc ^ ICRC_RESIDUE, zeros, RXE_BTH_LEN) == carry(share, drift);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc_run_is_right);

/*
 * Mainline's ICRC of a FLUSH is not the standard's: after the headers it sums
 * the transport headers once more, unmasked. It drops a FLUSH with any other.
 */
static __le32 summed_twice(__le32 icrc, const u8 *wire, u32 wire_len)
{
	return cpu_to_le32(~crc32_le(~le32_to_cpu(icrc), wire, wire_len - RXE_ICRC_LEN));
}

/* Turns the standard ICRC of a FLUSH into mainline's. */
void rxe_icrc_sum_twice(u8 *wire, u32 wire_len)
{
	__le32 *icrc = (__le32 *)(wire + wire_len - RXE_ICRC_LEN);

	put_unaligned(summed_twice(get_unaligned(icrc), wire, wire_len), icrc);
}

bool rxe_icrc_is_mainline_flush(const struct rxe_icrc_seed *seed, u16 ip_id, const u8 *wire)
{
	return wire[0] == IB_OPCODE_RC_FLUSH &&
	       summed_twice(rxe_icrc(seed, ip_id, wire), wire, seed->wire_len) ==
	       get_unaligned((const __le32 *)(wire + seed->wire_len - RXE_ICRC_LEN));
}
