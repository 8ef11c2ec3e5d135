/* SPDX-License-Identifier: GPL-2.0-only */
/* Payload copy for the paths that do not compute a CRC while they copy. */
#ifndef RXE_WIRE_COPY_H
#define RXE_WIRE_COPY_H

#include <linux/kasan-checks.h>
#include <linux/string.h>

#if defined(CONFIG_X86_64) && !defined(CONFIG_UML)
#include <asm/cpufeature.h>

/* From this length on, REP MOVSQ is faster despite its start-up cost. */
#define RXE_STRING_MOVE_FROM	512

/*
 * On CPUs without FSRM (fast short REP MOV), memcpy() copies through registers at any length. Use a
 * string move for long copies on those CPUs, as copy_to_user() does.
 */
static __always_inline void rxe_copy(u8 *to, const u8 *from, size_t len)
{
	if (len >= RXE_STRING_MOVE_FROM && !cpu_feature_enabled(X86_FEATURE_FSRM)) {
		size_t words = len / 8;

		kasan_check_read(from, len);
		kasan_check_write(to, len);
		asm volatile("rep movsq" : "+D" (to), "+S" (from), "+c" (words) : : "memory");
		len %= 8;
		if (likely(!len))
			return;
	}
	memcpy(to, from, len);
}
#else
#define rxe_copy memcpy
#endif

#endif /* RXE_WIRE_COPY_H */
