/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * CRC-32 by carry-less multiplication, in three encodings from one text.
 *
 * A block of 16 bytes is a polynomial whose first bit is its highest term. The
 * CRC stays the same if a block is cleared, and the block times x^n modulo P is
 * added to the one n bits later. That is a fold: each half is multiplied by a
 * factor from crc.c. All is folded into 96 bits, which Barrett's method reduces.
 */
#include <linux/linkage.h>

#include "crc_x86.h"

#define FACTORS(pair)	rxe_crc_factors + 16 * (pair)(%rip)
#define STRIDE		(16 * RXE_CRC_LANES)

/* Both pointers are moved to the end, and the offset rises to 0. */
#define FROM		%rsi
#define OFFSET		%rdx
#define TO		%rcx

	.section .rodata
	.balign	64
/* Any 16 bytes of this make PSHUFB shift a block. */
.Lshifts:
	.fill	16, 1, 0x80
	.byte	0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	.fill	16, 1, 0x80

	.text

/* An instruction that has the same operands in both encodings. */
.macro	op	insn, operands:vararg
.if .Lvex
	v\insn	\operands
.else
	\insn	\operands
.endif
.endm

/* @to = @b @insn @a */
.macro	op3	insn, a, b, to
.if .Lvex
	v\insn	\a, \b, \to
.else
.ifnc \b, \to
	movdqa	\b, \to
.endif
	\insn	\a, \to
.endif
.endm

.macro	fold	lane, factors, spare
	op3	pclmullqlqdq, \factors, \lane, \spare
	op3	pclmulhqhqdq, \factors, \lane, \lane
	op3	pxor, \spare, \lane, \lane
.endm

/* The source is read once, so what is summed is what is stored. */
.macro	load	at, reg
	op	movdqu, \at(FROM, OFFSET), \reg
.if .Lcopy
	op	movdqu, \reg, \at(TO, OFFSET)
.endif
.endm

.macro	absorb	at, lane, spare
.if .Lcopy || !.Lvex
	load	\at, \spare
	op3	pxor, \spare, \lane, \lane
.else
	vpxor	\at(FROM, OFFSET), \lane, \lane
.endif
.endm

/* Folds the last blocks, which are in these registers, into %xmm0. */
.macro	merge_xmm lanes:vararg
.irp n, \lanes
	op	movdqa, FACTORS(RXE_CRC_TO_END + RXE_CRC_LANES - .Llanes + \n), %xmm8
	fold	%xmm\n, %xmm8, %xmm9
.if \n
	op3	pxor, %xmm\n, %xmm0, %xmm0
.endif
.endr
.endm

.macro	merge_ymm lanes:vararg
.irp n, \lanes
	vmovdqa	FACTORS(RXE_CRC_TO_END + RXE_CRC_LANES - .Llanes + 2 * \n), %ymm8
	fold	%ymm\n, %ymm8, %ymm9
.if \n
	vpxor	%ymm\n, %ymm0, %ymm0
.endif
.endr
	vextracti128 $1, %ymm0, %xmm1
	vpxor	%xmm1, %xmm0, %xmm0
	vzeroupper
.endm

/* The first 96 bits of %xmm0, less the quotient times P. */
.macro	return_remainder
	op	movdqa, FACTORS(RXE_CRC_BARRETT), %xmm8
	op3	pclmullqlqdq, %xmm8, %xmm0, %xmm1
	op3	pclmullqhqdq, %xmm8, %xmm1, %xmm1
	op3	pxor, %xmm1, %xmm0, %xmm0
	op	pextrd, $2, %xmm0, %eax
	RET
.endm

/* Whole strides, in registers of @size bytes: 0, and the @others. */
.macro	strides	reg, size, others:vararg
	absorb	0, %\reg\()0, %\reg\()9
.irp n, \others
	load	\n*\size, %\reg\n
.endr
	add	$STRIDE, OFFSET
	jz	2f
.if \size == 32
	vbroadcasti128 FACTORS(RXE_CRC_BY_STRIDE), %ymm8
.else
	op	movdqa, FACTORS(RXE_CRC_BY_STRIDE), %xmm8
.endif
1:
.irp n, 0, \others
	fold	%\reg\n, %\reg\()8, %\reg\()9
	absorb	\n*\size, %\reg\n, %\reg\()9
.endr
	add	$STRIDE, OFFSET
	jnz	1b
2:
	.set	.Llanes, RXE_CRC_LANES
	merge_\reg 0, \others
.endm

/* Odd bytes and odd blocks come first. %xmm0 is what they add to the next block. */
.macro	sum	copy
	.set	.Lcopy, \copy
	op	movd, %edi, %xmm0
	add	OFFSET, FROM
.if .Lcopy
	add	OFFSET, TO
.endif
	mov	%edx, %eax
	neg	OFFSET
	test	$STRIDE - 1, %al
	jnz	.Lodd\@
.Lstrides\@:
.if .Lwide
	strides	ymm, 32, 1, 2, 3
.else
	strides	xmm, 16, 1, 2, 3, 4, 5, 6, 7
.endif
	return_remainder

.Lodd\@:
	op	movdqa, FACTORS(RXE_CRC_BY_BLOCK), %xmm8
	and	$15, %eax
	jz	.Lblock\@

	/* Zeros in front make a block of the odd bytes. The next store covers the others. */
	lea	.Lshifts(%rip), %rdi
	op	movdqu, (%rdi, %rax), %xmm2
	op	movdqu, 16(%rdi, %rax), %xmm3
	load	0, %xmm1
	op3	pxor, %xmm0, %xmm1, %xmm1
	op3	pshufb, %xmm2, %xmm1, %xmm1
	op3	pshufb, %xmm3, %xmm0, %xmm0
	fold	%xmm1, %xmm8, %xmm9
	op3	pxor, %xmm1, %xmm0, %xmm0
	add	%rax, OFFSET
.Lnext\@:
	test	$STRIDE - 1, OFFSET
	jz	.Lstrides\@
.Lblock\@:
	absorb	0, %xmm0, %xmm9
	add	$16, OFFSET
	jz	.Lshort\@
	fold	%xmm0, %xmm8, %xmm9
	jmp	.Lnext\@

.Lshort\@:
	.set	.Llanes, 1
	merge_xmm 0
	return_remainder
.endm

/* Loads the block that ends at @end, with @word added to its last four bytes. */
.macro	load_patched end, word, reg
	xor	\end-4(%rdi), \word
	op	movdqu, \end-16(%rdi), \reg
.if .Lvex
	vpinsrd	$3, \word, \reg, \reg
.else
	pinsrd	$3, \word, \reg
.endif
.endm

.macro	headers
	.set	.Llanes, 4
	op	movdqu, (%rdi), %xmm0
	load_patched 32, %esi, %xmm1
	op	movdqu, 32(%rdi), %xmm2
	load_patched 64, %edx, %xmm3
.if .Lwide
	vinserti128 $1, %xmm1, %ymm0, %ymm0
	vinserti128 $1, %xmm3, %ymm2, %ymm1
	merge_ymm 0, 1
.else
	merge_xmm 0, 1, 2, 3
.endif
	return_remainder
.endm

#define ENGINE(name, vex, wide)				\
	.set .Lvex, vex;				\
	.set .Lwide, wide;				\
	SYM_FUNC_START(rxe_crc_sum_##name);		\
	sum 0;						\
	SYM_FUNC_END(rxe_crc_sum_##name);		\
	SYM_FUNC_START(rxe_crc_copy_##name);		\
	sum 1;						\
	SYM_FUNC_END(rxe_crc_copy_##name);		\
	SYM_FUNC_START(rxe_crc_headers_##name);		\
	headers;					\
	SYM_FUNC_END(rxe_crc_headers_##name)

ENGINE(sse, 0, 0)
ENGINE(avx, 1, 0)
ENGINE(vpclmul, 1, 1)
