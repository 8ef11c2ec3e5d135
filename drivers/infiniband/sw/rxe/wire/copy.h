/* SPDX-License-Identifier: GPL-2.0-only */
/* Copying a payload that is not summed on the way. */
#ifndef RXE_WIRE_COPY_H
#define RXE_WIRE_COPY_H

#include <linux/kasan-checks.h>
#include <linux/string.h>

#if defined(CONFIG_X86_64) && !defined(CONFIG_UML)
#include <asm/cpufeature.h>

/* From here on, a string move has made up for its start. */
#define RXE_STRING_MOVE_FROM	512

/*
 * Without FSRM, memcpy() moves everything through registers, however long it is.
 * copy_to_user() takes a string move on those CPUs too, and so does this.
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
