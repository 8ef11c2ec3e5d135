// SPDX-License-Identifier: GPL-2.0-only
/* The ways to fill a range of packets, and to check it. */
#ifdef HAS_LIBRARIES
#include <isa-l/crc.h>
#include <libdeflate.h>
#endif

#include "bench.h"
#include "wire/copy.h"
#include "wire/icrc.h"

typedef u32 (*copy_function)(u8 *to, const u8 *from, u32 len);
typedef u32 (*sum_function)(const u8 *bytes, u32 len);

/* A sender's seed lasts, and a receiver makes one for each skb. */
static struct rxe_icrc_seed sender_seed;

static u8 *payload(const struct message *message, u32 index)
{
	return message->wire + index * message->wire_len + RXE_BTH_LEN;
}

static __always_inline void send_by(const struct message *message, copy_function copy)
{
	u32 i, len = message->payload_len;

	for (i = 0; i < message->count; i++)
		put_unaligned_le32(copy(payload(message, i), message->source + i * len, len),
				   payload(message, i) + len);
}

static __always_inline bool check_by(const struct message *message, sum_function sum)
{
	u32 i, len = message->payload_len;

	for (i = 0; i < message->count; i++)
		if (sum(payload(message, i), len) != get_unaligned_le32(payload(message, i) + len))
			return false;
	return true;
}

static u32 kernel_copy(u8 *to, const u8 *from, u32 len)
{
	memcpy(to, from, len);
	return 0;
}

static void kernel_memcpy(const struct message *message)
{
	send_by(message, kernel_copy);
}

#ifdef __x86_64__
static u32 register_copy(u8 *to, const u8 *from, u32 len)
{
	memcpy_without_fsrm(to, from, len);
	return 0;
}

static void register_memcpy(const struct message *message)
{
	send_by(message, register_copy);
}

static u32 string_copy(u8 *to, const u8 *from, u32 len)
{
	rxe_copy(to, from, len);
	return 0;
}

static void string_move(const struct message *message)
{
	send_by(message, string_copy);
}
#endif

static u32 libc_copy(u8 *to, const u8 *from, u32 len)
{
	(memcpy)(to, from, len);
	return 0;
}

static void libc_memcpy(const struct message *message)
{
	send_by(message, libc_copy);
}

static void fit_sender_seed(const struct message *message)
{
	if (!rxe_icrc_seed_matches(&sender_seed, message->wire, message->wire_len))
		rxe_icrc_update_seed(&sender_seed, message->net_headers, true, message->wire,
				     message->wire_len);
}

static void copy_then_sum(const struct message *message)
{
	fit_sender_seed(message);
	kernel_memcpy(message);
	for (u32 i = 0; i < message->count; i++)
		rxe_icrc_store(&sender_seed, message->ip_id + i,
			       message->wire + i * message->wire_len);
}

/* Each page is a piece, as in a region whose pages are scattered. */
static void fused(const struct message *message)
{
	const u8 *from = message->source, *end = from + message->count * message->payload_len;
	struct rxe_icrc_copy copy = {
		.seed = &sender_seed,
		.wire = message->wire,
		.ip_id = message->ip_id,
		.id_step = 1,
		.headers_len = RXE_BTH_LEN,
		.payload_len = message->payload_len,
	};

	fit_sender_seed(message);
	while (from < end) {
		struct kvec pieces[PIECES_PER_CALL];
		u32 count, len;

		for (count = 0; count < ARRAY_SIZE(pieces) && from < end; count++, from += len) {
			len = min_t(size_t, end - from,
				    SOURCE_PAGE - (uintptr_t)from % SOURCE_PAGE);
			pieces[count] = (struct kvec){ (void *)from, len };
		}
		rxe_icrc_copy(&copy, pieces, count);
	}
}

static bool check(const struct message *message)
{
	static const u8 *wires[MAX_PACKETS];
	struct rxe_icrc_seed seed = {};

	for (u32 i = 0; i < message->count; i++)
		wires[i] = message->wire + i * message->wire_len;
	rxe_icrc_update_seed(&seed, message->net_headers, true, message->wire, message->wire_len);
	return rxe_icrc_range_is_valid(&seed, message->ip_id, 1, wires, message->count);
}

#ifdef HAS_LIBRARIES
static u32 isal_sum(const u8 *bytes, u32 len)
{
	return crc32_gzip_refl(0, bytes, len);
}

static u32 isal_copy(u8 *to, const u8 *from, u32 len)
{
	return isal_sum((memcpy)(to, from, len), len);
}

static void isal_send(const struct message *message)
{
	send_by(message, isal_copy);
}

static bool isal_check(const struct message *message)
{
	return check_by(message, isal_sum);
}

static u32 deflate_sum(const u8 *bytes, u32 len)
{
	return libdeflate_crc32(0, bytes, len);
}

static u32 deflate_copy(u8 *to, const u8 *from, u32 len)
{
	return deflate_sum((memcpy)(to, from, len), len);
}

static void deflate_send(const struct message *message)
{
	send_by(message, deflate_copy);
}

static bool deflate_check(const struct message *message)
{
	return check_by(message, deflate_sum);
}
#endif

#ifdef __aarch64__
/* A candidate, which the driver does not have. */
static __attribute__((target("+crc"))) u32 crc32x_copy(u8 *to, const u8 *from, u32 len)
{
	u32 i, crc = U32_MAX;

#pragma GCC unroll 4
	for (i = 0; i + sizeof(u64) <= len; i += sizeof(u64)) {
		u64 word = get_unaligned((const u64 *)(from + i));

		put_unaligned(word, (u64 *)(to + i));
		crc = __builtin_aarch64_crc32x(crc, word);
	}
	if (i < len)
		crc = crc32_le(crc, memcpy(to + i, from + i, len - i), len - i);
	return ~crc;
}

static void crc32x_send(const struct message *message)
{
	send_by(message, crc32x_copy);
}
#endif

const struct contender contenders[] = {
	{ "memcpy, kernel's", NOTHING, RXE_CRC_LIBRARY, kernel_memcpy },
	{ "memcpy, glibc's", NOTHING, RXE_CRC_LIBRARY, libc_memcpy },
#ifdef __x86_64__
	{ "no FSRM: memcpy", NOTHING, RXE_CRC_LIBRARY, register_memcpy },
	{ "no FSRM: rxe_copy", NOTHING, RXE_CRC_LIBRARY, string_move },
#endif
	{ "VPCLMULQDQ", ICRC, RXE_CRC_VPCLMUL, fused, check },
	{ "AVX", ICRC, RXE_CRC_AVX, fused, check },
	{ "crc32_le()", ICRC, RXE_CRC_LIBRARY, fused, check },
	{ "VPCLMULQDQ, not fused", ICRC, RXE_CRC_VPCLMUL, copy_then_sum },
	{ "AVX, not fused", ICRC, RXE_CRC_AVX, copy_then_sum },
	{ "tables, VPCLMULQDQ", ICRC, RXE_CRC_VPCLMUL, tables_send, tables_check },
	{ "tables, AVX", ICRC, RXE_CRC_AVX, tables_send, tables_check },
	{ "tables, crypto API", ICRC, RXE_CRC_LIBRARY, tables_send, tables_check },
#ifdef HAS_LIBRARIES
	{ "ISA-L", PAYLOAD_CRC, RXE_CRC_LIBRARY, isal_send, isal_check },
	{ "libdeflate", PAYLOAD_CRC, RXE_CRC_LIBRARY, deflate_send, deflate_check },
#endif
#ifdef __aarch64__
	{ "CRC32X, fused", PAYLOAD_CRC, RXE_CRC_LIBRARY, crc32x_send },
#endif
	{}
};
