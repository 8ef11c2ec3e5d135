/* SPDX-License-Identifier: GPL-2.0-only */
/* What crc_x86.S shares with C. */
#ifndef RXE_WIRE_CRC_X86_H
#define RXE_WIRE_CRC_X86_H

/* A stride is this many blocks of 16 bytes, each of which is folded in a lane of its own. */
#define RXE_CRC_LANES		8

/* Where the pairs of 64-bit factors lie in rxe_crc_factors. */
#define RXE_CRC_TO_END		0	/* one for each lane */
#define RXE_CRC_BY_STRIDE	RXE_CRC_LANES
#define RXE_CRC_BY_BLOCK	(RXE_CRC_LANES + 1)
#define RXE_CRC_BARRETT		(RXE_CRC_LANES + 2)
#define RXE_CRC_PAIRS		(RXE_CRC_LANES + 3)

#ifndef __ASSEMBLER__
#include <linux/types.h>

extern u64 rxe_crc_factors[RXE_CRC_PAIRS][2];

/* These need the FPU, and at least 16 bytes. */
u32 rxe_crc_sum_sse(u32 crc, const u8 *from, size_t len);
u32 rxe_crc_sum_avx(u32 crc, const u8 *from, size_t len);
u32 rxe_crc_sum_vpclmul(u32 crc, const u8 *from, size_t len);
u32 rxe_crc_copy_sse(u32 crc, const u8 *from, size_t len, u8 *to);
u32 rxe_crc_copy_avx(u32 crc, const u8 *from, size_t len, u8 *to);
u32 rxe_crc_copy_vpclmul(u32 crc, const u8 *from, size_t len, u8 *to);

/* The sum of 64 bytes from a register of 0, with a word added to the end of each half. */
u32 rxe_crc_headers_sse(const u8 *bytes, u32 first, u32 second);
u32 rxe_crc_headers_avx(const u8 *bytes, u32 first, u32 second);
u32 rxe_crc_headers_vpclmul(const u8 *bytes, u32 first, u32 second);
#endif

#endif /* RXE_WIRE_CRC_X86_H */
