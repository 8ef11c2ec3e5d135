/* SPDX-License-Identifier: GPL-2.0-only */
/* The kernel's assembler macros, for a host program. */
#define SYM_FUNC_START_LOCAL(name)	.balign 16; name:
#define SYM_FUNC_START(name)		.globl name; SYM_FUNC_START_LOCAL(name)
#define SYM_TYPED_FUNC_START		SYM_FUNC_START
#define SYM_FUNC_END(name)		.type name, %function; .size name, . - name
#define SYM_FUNC_ALIAS_MEMFUNC(...)
#define EXPORT_SYMBOL(name)

#ifdef __x86_64__
#define RET				ret
/* The one in memcpy(), as the kernel would patch it on this machine. */
#ifdef HAS_FSRM
#define ALTERNATIVE			#
#else
#define ALTERNATIVE			jmp memcpy_orig; #
#endif
#else
#define CPU_LE(...)			__VA_ARGS__
#define CPU_BE(...)
/* The CPU is taken to have the CRC instructions. */
#define alternative_if_not		.ifdef
#define alternative_else_nop_endif	.endif
#endif
