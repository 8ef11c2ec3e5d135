// SPDX-License-Identifier: GPL-2.0-only
/*
 * The other design: tables for the headers and for checking a range in one pass.
 * Beneath it is Linux 6.12's accelerated CRC, or our engine if one is selected.
 */
#include "bench.h"

struct shash_desc {
	struct crypto_shash *tfm;
};

#define crypto_alloc_shash(...)		((struct crypto_shash *)contenders)
#define crypto_free_shash(...)
#define crypto_shash_descsize(...)	sizeof(u32)
#define shash_desc_ctx(desc)		((u32 *)((desc) + 1))
#define IS_ERR(...)			false

#ifdef __x86_64__
u32 crc32_pclmul_le_16(const u8 *bytes, size_t len, u32 crc);

/* It takes only aligned blocks, and at least four. */
static u32 linux_crc32(u32 crc, const u8 *bytes, u32 len)
{
	u32 head = -(uintptr_t)bytes % 16, tail = (len - head) % 16;

	if (head)
		crc = crc32_le(crc, bytes, head);
	kernel_fpu_begin();
	crc = crc32_pclmul_le_16(bytes + head, len - head - tail, crc);
	kernel_fpu_end();
	return tail ? crc32_le(crc, bytes + len - tail, tail) : crc;
}
#else
#define linux_crc32 crc32_le
#endif

/* The crypto API's own indirect call is left out. */
static int crypto_shash_update(struct shash_desc *desc, const u8 *bytes, u32 len)
{
	enum rxe_crc_engine engine = len < 128 ? RXE_CRC_LIBRARY : rxe_crc_begin();
	u32 *crc = shash_desc_ctx(desc);

	*crc = engine ? rxe_crc_update(engine, *crc, bytes, len) : linux_crc32(*crc, bytes, len);
	rxe_crc_end(engine);
	return 0;
}

#define rxe_icrc			tables_icrc
#define rxe_icrc_init			tables_init
#define rxe_icrc_refit_seed		tables_refit_seed
#define rxe_icrc_run_is_right		tables_run_is_right
#define rxe_icrc_sum_twice		tables_sum_twice
#define rxe_icrc_is_mainline_flush	tables_is_mainline_flush
#include "tables/icrc.c"

void tables_send(const struct message *message)
{
	static struct rxe_icrc_seed seed;
	u8 *wire = message->wire;
	u32 i;

	if (!rxe_icrc_seed_fits(&seed, wire, message->wire_len))
		rxe_icrc_refit_seed(&seed, message->net_headers, true, wire, message->wire_len);
	for (i = 0; i < message->count; i++, wire += message->wire_len) {
		memcpy(wire + RXE_BTH_LEN, message->source + i * message->payload_len,
		       message->payload_len);
		rxe_icrc_store(&seed, message->ip_id + i, wire);
	}
}

bool tables_check(const struct message *message)
{
	struct rxe_icrc_seed seed = {};

	rxe_icrc_refit_seed(&seed, message->net_headers, true, message->wire, message->wire_len);
	if (message->count == 1)
		return rxe_icrc_is_right(&seed, message->ip_id, message->wire);
	return rxe_icrc_run_is_right(&seed, message->ip_id, 1, message->wire, message->count);
}
