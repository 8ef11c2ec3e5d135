/* SPDX-License-Identifier: GPL-2.0-only */
/* Declarations shared by crc_x86.S and the C code. */
#ifndef RXE_WIRE_CRC_X86_H
#define RXE_WIRE_CRC_X86_H

/* The main loop folds this many 16-byte blocks in parallel. Together they form a stride. */
#define RXE_CRC_LANES		8

/* Indices of the pairs of 64-bit multipliers in rxe_crc_factors. */
#define RXE_CRC_TO_END		0	/* one pair per lane */
#define RXE_CRC_BY_STRIDE	RXE_CRC_LANES
#define RXE_CRC_BY_BLOCK	(RXE_CRC_LANES + 1)
#define RXE_CRC_BARRETT		(RXE_CRC_LANES + 2)
#define RXE_CRC_PAIRS		(RXE_CRC_LANES + 3)

#ifndef __ASSEMBLER__
#include <linux/types.h>

extern u64 rxe_crc_factors[RXE_CRC_PAIRS][2];

/* The caller must own the FPU, and @len must be at least 16. */
u32 rxe_crc_update_avx(u32 crc, const u8 *from, size_t len);
u32 rxe_crc_update_vpclmul(u32 crc, const u8 *from, size_t len);
u32 rxe_crc_copy_avx(u32 crc, const u8 *from, size_t len, u8 *to);
u32 rxe_crc_copy_vpclmul(u32 crc, const u8 *from, size_t len, u8 *to);

/*
 * Returns the CRC of 64 bytes, starting from 0. @first is XORed into bytes 28 to 31, and @second
 * into bytes 60 to 63.
 */
u32 rxe_crc_headers_avx(const u8 *bytes, u32 first, u32 second);
u32 rxe_crc_headers_vpclmul(const u8 *bytes, u32 first, u32 second);
#endif

#endif /* RXE_WIRE_CRC_X86_H */
