// SPDX-License-Identifier: GPL-2.0-only
/* Selects the CRC engine, and derives the engines' constants from the CRC polynomial P. */
#include <kunit/visibility.h>
#include <linux/cache.h>
#include <linux/crc32poly.h>
#include <linux/export.h>
#include <linux/init.h>
#include <linux/processor.h>

#include "wire/crc.h"

enum rxe_crc_engine rxe_crc_engine __read_mostly;
EXPORT_SYMBOL_IF_KUNIT(rxe_crc_engine);

#ifdef RXE_CRC_X86
u64 rxe_crc_factors[RXE_CRC_PAIRS][2] __ro_after_init __aligned(64);

/* Returns x^n modulo P. As in the CRC register, bit 0 is the highest term. */
static u32 __init power_of_x(unsigned int n)
{
	u32 power = BIT(31);

	while (n--)
		power = power >> 1 ^ (power & 1 ? CRC32_POLY_LE : 0);
	return power;
}

/*
 * Computes the two multipliers that fold a block forward by @bits. The first half of a block is 64
 * terms above the second. With reflected bit order, the product of a 64-bit and a 32-bit value
 * comes out 33 terms too high, so subtract 33.
 */
static void __init derive_fold(u64 *factors, unsigned int bits)
{
	factors[0] = power_of_x(bits + 64 - 33);
	factors[1] = power_of_x(bits - 33);
}

static void __init derive_factors(void)
{
	u64 *barrett = rxe_crc_factors[RXE_CRC_BARRETT];
	unsigned int i;

	derive_fold(rxe_crc_factors[RXE_CRC_BY_BLOCK], 128);
	derive_fold(rxe_crc_factors[RXE_CRC_BY_STRIDE], 128 * RXE_CRC_LANES);
	/*
	 * The final fold adds 32 bits for the CRC itself, and 32 more to move the result to the
	 * front of the block.
	 */
	for (i = 0; i < RXE_CRC_LANES; i++)
		derive_fold(rxe_crc_factors[RXE_CRC_TO_END + i],
			    128 * (RXE_CRC_LANES - 1 - i) + 64);

	/* Barrett constants: x^95 / P by long division, and P including its x^32 term. */
	for (i = 0; i < 64; i++)
		barrett[0] |= (u64)(power_of_x(31 + i) & 1) << i;
	barrett[1] = (u64)CRC32_POLY_LE << 1 | 1;
}

static enum rxe_crc_engine __init best_engine(void)
{
	if (!boot_cpu_has(X86_FEATURE_PCLMULQDQ) || !boot_cpu_has(X86_FEATURE_AVX) ||
	    !cpu_has_xfeatures(XFEATURE_MASK_SSE | XFEATURE_MASK_YMM, NULL))
		return RXE_CRC_LIBRARY;
	if (!boot_cpu_has(X86_FEATURE_VPCLMULQDQ) || !boot_cpu_has(X86_FEATURE_AVX2))
		return RXE_CRC_AVX;
	return RXE_CRC_VPCLMUL;
}
#endif

void __init rxe_crc_init(void)
{
#ifdef RXE_CRC_X86
	derive_factors();
	rxe_crc_engine = best_engine();
#endif
}
