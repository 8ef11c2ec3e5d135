/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * CRC-32 by carry-less multiplication. The same macros generate an engine for 16-byte registers
 * (AVX with PCLMULQDQ) and one for 32-byte registers (VPCLMULQDQ).
 *
 * A 16-byte block is a polynomial whose first bit is its highest term. Let P be the CRC polynomial.
 * The CRC does not change if a block is cleared, and that block times x^n modulo P is added to the
 * block n bits later. This step is called a fold: each half of the block is multiplied by a
 * constant from crc.c. The whole input is folded into 96 bits, and Barrett reduction turns those
 * into the CRC.
 */
#include <linux/linkage.h>

#include "crc_x86.h"

#define FACTORS(pair)	rxe_crc_factors + 16 * (pair)(%rip)
#define STRIDE		(16 * RXE_CRC_LANES)

/* FROM and TO point to the ends of the buffers, and the negative OFFSET counts up to 0. */
#define FROM		%rsi
#define OFFSET		%rdx
#define TO		%rcx

	.section .rodata
	.balign	64
/* Any 16 consecutive bytes of this table form a PSHUFB mask that shifts a block. */
.Lshifts:
	.fill	16, 1, 0x80
	.byte	0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	.fill	16, 1, 0x80

	.text

.macro	fold	lane, factors, spare
	vpclmullqlqdq \factors, \lane, \spare
	vpclmulhqhqdq \factors, \lane, \lane
	vpxor	\spare, \lane, \lane
.endm

/* The source is read only once, so the CRC covers exactly the bytes that are stored. */
.macro	load	at, reg
	vmovdqu	\at(FROM, OFFSET), \reg
.if .Lcopy
	vmovdqu	\reg, \at(TO, OFFSET)
.endif
.endm

.macro	absorb	at, lane, spare
.if .Lcopy
	load	\at, \spare
	vpxor	\spare, \lane, \lane
.else
	vpxor	\at(FROM, OFFSET), \lane, \lane
.endif
.endm

/* Folds the last blocks, which are in the listed registers, into %xmm0. */
.macro	merge_xmm lanes:vararg
.irp n, \lanes
	vmovdqa	FACTORS(RXE_CRC_TO_END + RXE_CRC_LANES - .Llanes + \n), %xmm8
	fold	%xmm\n, %xmm8, %xmm9
.if \n
	vpxor	%xmm\n, %xmm0, %xmm0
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

/* Barrett reduction: returns the first 96 bits of %xmm0 modulo P. */
.macro	return_remainder
	vmovdqa	FACTORS(RXE_CRC_BARRETT), %xmm8
	vpclmullqlqdq %xmm8, %xmm0, %xmm1
	vpclmullqhqdq %xmm8, %xmm1, %xmm1
	vpxor	%xmm1, %xmm0, %xmm0
	vpextrd	$2, %xmm0, %eax
	RET
.endm

/* Processes whole strides in registers of @size bytes: register 0 and the @others. */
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
	vmovdqa	FACTORS(RXE_CRC_BY_STRIDE), %xmm8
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

/*
 * Bytes and blocks that do not fill a stride are processed first. %xmm0 holds the value to add to
 * the next block.
 */
.macro	update	copy
	.set	.Lcopy, \copy
	vmovd	%edi, %xmm0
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
	vmovdqa	FACTORS(RXE_CRC_BY_BLOCK), %xmm8
	and	$15, %eax
	jz	.Lblock\@

	/*
	 * Pad the leftover bytes with leading zeros to form a block. A copy stores 16 bytes here,
	 * and the next store overwrites the excess.
	 */
	lea	.Lshifts(%rip), %rdi
	vmovdqu	(%rdi, %rax), %xmm2
	vmovdqu	16(%rdi, %rax), %xmm3
	load	0, %xmm1
	vpxor	%xmm0, %xmm1, %xmm1
	vpshufb	%xmm2, %xmm1, %xmm1
	vpshufb	%xmm3, %xmm0, %xmm0
	fold	%xmm1, %xmm8, %xmm9
	vpxor	%xmm1, %xmm0, %xmm0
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

/* Loads the block that ends at offset @end, with @word XORed into its last four bytes. */
.macro	load_patched end, word, reg
	xor	\end-4(%rdi), \word
	vmovdqu	\end-16(%rdi), \reg
	vpinsrd	$3, \word, \reg, \reg
.endm

.macro	headers
	.set	.Llanes, 4
	vmovdqu	(%rdi), %xmm0
	load_patched 32, %esi, %xmm1
	vmovdqu	32(%rdi), %xmm2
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

#define ENGINE(name, wide)				\
	.set .Lwide, wide;				\
	SYM_FUNC_START(rxe_crc_update_##name);		\
	update 0;					\
	SYM_FUNC_END(rxe_crc_update_##name);		\
	SYM_FUNC_START(rxe_crc_copy_##name);		\
	update 1;					\
	SYM_FUNC_END(rxe_crc_copy_##name);		\
	SYM_FUNC_START(rxe_crc_headers_##name);		\
	headers;					\
	SYM_FUNC_END(rxe_crc_headers_##name)

ENGINE(avx, 0)
ENGINE(vpclmul, 1)
