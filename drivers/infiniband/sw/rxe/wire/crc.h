/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The Ethernet CRC-32, with the same results as crc32_le(), computed by the fastest engine that the
 * CPU supports.
 */
#ifndef RXE_WIRE_CRC_H
#define RXE_WIRE_CRC_H

#include <linux/crc32.h>
#include <linux/kasan-checks.h>
#include <linux/string.h>

/* A CPU that supports an engine also supports all earlier ones. */
enum rxe_crc_engine {
	RXE_CRC_LIBRARY,	/* the kernel's crc32_le() */
	RXE_CRC_AVX,		/* PCLMULQDQ on 16-byte registers */
	RXE_CRC_VPCLMUL,	/* VPCLMULQDQ on 32-byte registers */
};

/* The best engine that the CPU supports. Tests lower it to check the others. */
extern enum rxe_crc_engine rxe_crc_engine;

void rxe_crc_init(void);

#if defined(CONFIG_X86_64) && !defined(CONFIG_UML)
#include <asm/cpufeature.h>
#include <asm/simd.h>

#include "wire/crc_x86.h"

#define RXE_CRC_X86
#define RXE_CRC_BLOCK		16

/* Call the engine directly, because an indirect call may go through a retpoline. */
#define rxe_crc_call(engine, function, ...)						\
	((engine) == RXE_CRC_VPCLMUL ? rxe_crc_##function##_vpclmul(__VA_ARGS__) :	\
				       rxe_crc_##function##_avx(__VA_ARGS__))
#endif

/**
 * rxe_crc_begin() - Select a CRC engine, and acquire the FPU if it needs one.
 *
 * Context: Any context. Preemption may be disabled until rxe_crc_end(), so do not take a lock in
 *	between.
 * Return: The engine to pass to rxe_crc_update(), rxe_crc_copy() and rxe_crc_end().
 */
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

/* Returns @crc updated with @len bytes at @from. */
static __always_inline u32 rxe_crc_update(enum rxe_crc_engine engine, u32 crc, const u8 *from,
					  u32 len)
{
#ifdef RXE_CRC_X86
	if (engine && len >= RXE_CRC_BLOCK) {
		kasan_check_read(from, len);
		return rxe_crc_call(engine, update, crc, from, len);
	}
#endif
	return crc32_le(crc, from, len);
}

/*
 * Copies @len bytes and returns @crc updated with them. The CRC covers the bytes that were stored
 * at @to, even if the source changes during the copy.
 */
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
