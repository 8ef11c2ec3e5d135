/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Ethernet's CRC-32, as crc32_le() has it, by the fastest engine that the CPU has.
 * Between rxe_crc_begin() and rxe_crc_end(), preemption may be off: take no lock.
 */
#ifndef RXE_WIRE_CRC_H
#define RXE_WIRE_CRC_H

#include <linux/crc32.h>
#include <linux/kasan-checks.h>
#include <linux/string.h>

/* A CPU that has one has all before it. */
enum rxe_crc_engine {
	RXE_CRC_LIBRARY,	/* the kernel's crc32_le() */
	RXE_CRC_SSE,		/* PCLMULQDQ */
	RXE_CRC_AVX,		/* the same, with three operands */
	RXE_CRC_VPCLMUL,	/* two blocks at a time */
};

/* The best that the CPU has. Tests lower it; all give the same sums. */
extern enum rxe_crc_engine rxe_crc_engine;

void rxe_crc_init(void);

#if defined(CONFIG_X86_64) && !defined(CONFIG_UML)
#include <asm/cpufeature.h>
#include <asm/simd.h>

#include "wire/crc_x86.h"

#define RXE_CRC_X86
#define RXE_CRC_BLOCK		16

/* Direct calls, since an indirect one may go through a retpoline. */
#define rxe_crc_call(engine, function, ...) ({						\
	enum rxe_crc_engine __engine = (engine);					\
											\
	__engine == RXE_CRC_VPCLMUL ? rxe_crc_##function##_vpclmul(__VA_ARGS__) :	\
	__engine == RXE_CRC_AVX ? rxe_crc_##function##_avx(__VA_ARGS__) :		\
	rxe_crc_##function##_sse(__VA_ARGS__);						\
})
#endif

static inline enum rxe_crc_engine rxe_crc_begin(void)
{
#ifdef RXE_CRC_X86
	enum rxe_crc_engine engine = READ_ONCE(rxe_crc_engine);

	if (engine && may_use_simd()) {
		kernel_fpu_begin();
		return engine;
	}
#endif
	return RXE_CRC_LIBRARY;
}

static inline void rxe_crc_end(enum rxe_crc_engine engine)
{
#ifdef RXE_CRC_X86
	if (engine)
		kernel_fpu_end();
#endif
}

static __always_inline u32 rxe_crc_update(enum rxe_crc_engine engine, u32 crc, const u8 *from,
					  u32 len)
{
#ifdef RXE_CRC_X86
	if (engine && len >= RXE_CRC_BLOCK) {
		kasan_check_read(from, len);
		return rxe_crc_call(engine, sum, crc, from, len);
	}
#endif
	return crc32_le(crc, from, len);
}

/* Sums the bytes that it has put at @to, even if those at @from change meanwhile. */
static __always_inline u32 rxe_crc_copy(enum rxe_crc_engine engine, u32 crc, u8 *to, const u8 *from,
					u32 len)
{
#ifdef RXE_CRC_X86
	if (engine && len >= RXE_CRC_BLOCK) {
		kasan_check_read(from, len);
		kasan_check_write(to, len);
		return rxe_crc_call(engine, copy, crc, from, len, to);
	}
#endif
	memcpy(to, from, len);
	return crc32_le(crc, to, len);
}

#endif /* RXE_WIRE_CRC_H */
