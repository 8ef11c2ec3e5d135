/* SPDX-License-Identifier: GPL-2.0-only */
/* As much of the kernel as the ICRC's sources use. It comes first in every file. */
#ifndef NATIVE_KERNEL_H
#define NATIVE_KERNEL_H

#include <asm/byteorder.h>
#include <assert.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;

#define CONFIG_CRC32_SLICEBY8
#define IB_OPCODE_RC_FLUSH	0x1c
#define CSUM_MANGLED_0		0xffff
#define U16_MAX			UINT16_MAX
#define U32_MAX			UINT32_MAX
#define U64_MAX			UINT64_MAX

#define __init
#define __read_mostly
#define __ro_after_init
#define __aligned(bytes)	__attribute__((aligned(bytes)))
#define likely(x)		__builtin_expect(x, 1)
#define unlikely(x)		__builtin_expect(x, 0)
#define EXPORT_SYMBOL_IF_KUNIT(...)
#define kasan_check_read(...)
#define kasan_check_write(...)

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof(*(array)))
#define BIT(n)			(1UL << (n))
#define GENMASK(high, low)	((2UL << (high)) - BIT(low))
#define READ_ONCE(x)		__atomic_load_n(&(x), __ATOMIC_RELAXED)
#define WRITE_ONCE(x, value)	__atomic_store_n(&(x), value, __ATOMIC_RELAXED)
#define __ffs(n)		__builtin_ctzl(n)
#define ilog2(n)		(31 - __builtin_clz(n))
#define min(a, b)		({ typeof(a) a_ = (a); typeof(b) b_ = (b); a_ < b_ ? a_ : b_; })
#define min_t(type, a, b)	min((type)(a), (type)(b))
#define round_up(n, step)	((((n) - 1) | ((step) - 1)) + 1)

#define swab16			__swab16
#define htons			__cpu_to_be16
#define ntohs			__be16_to_cpu
#define htonl			__cpu_to_be32
#define cpu_to_be32		__cpu_to_be32
#define cpu_to_le32		__cpu_to_le32
#define le32_to_cpu		__le32_to_cpu

#define get_unaligned(p)	({ __auto_type p_ = (p); typeof(*p_ + 0) v_; MOVE(&v_, p_); v_; })
#define put_unaligned(v, p)	({ __auto_type q_ = (p); typeof(*q_) w_ = (v); MOVE(q_, &w_); })
#define MOVE(to, from)		({ __auto_type to_ = (to); memcpy(to_, from, sizeof(*to_)); })
#define get_unaligned_le32(p)	__le32_to_cpu(get_unaligned((u32 *)(p)))
#define get_unaligned_be32(p)	__be32_to_cpu(get_unaligned((u32 *)(p)))
#define get_unaligned_be64(p)	__be64_to_cpu(get_unaligned((u64 *)(p)))
#define put_unaligned_le32(v, p) put_unaligned(__cpu_to_le32(v), (u32 *)(p))
#define put_unaligned_be16(v, p) put_unaligned(__cpu_to_be16(v), (u16 *)(p))
#define put_unaligned_be32(v, p) put_unaligned(__cpu_to_be32(v), (u32 *)(p))

struct kvec {
	void *iov_base;
	size_t iov_len;
};

u32 crc32_le(u32 crc, const u8 *bytes, size_t len);

#ifdef LINUX_CRC32
#define EXPORT_SYMBOL(...)
#define __force
#define __pure
#define __weak			__attribute__((weak))
#define __alias(name)		__attribute__((alias(#name)))
#define ____cacheline_aligned	__aligned(64)
#define MODULE_AUTHOR(...)
#define MODULE_DESCRIPTION(...)
#define MODULE_LICENSE(...)
/* The kernel defines only the order that it has. */
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#undef __LITTLE_ENDIAN
#endif
#endif

#define PF_KTHREAD		BIT(0)
#define TIF_NEED_FPU_LOAD	BIT(1)

/* Unless it has one of those flags, using the FPU saves its state first. */
extern struct task_struct {
	unsigned int flags;
} current[];

void return_to_user(void);

#ifdef __x86_64__
#define CONFIG_X86
#define CONFIG_X86_64

#define X86_FEATURE_PCLMULQDQ	"pclmul"
#define X86_FEATURE_AVX		"avx"
#define X86_FEATURE_AVX2	"avx2"
#define X86_FEATURE_VPCLMULQDQ	"vpclmulqdq"
#define boot_cpu_has		__builtin_cpu_supports
/* That test covers the operating system's support too. */
#define cpu_has_xfeatures(...)	__builtin_cpu_supports("avx")
/* Asked only about FSRM, without which the driver has a copy of its own to time and test. */
#define cpu_feature_enabled(...) false

bool may_use_simd(void);
void kernel_fpu_begin(void);
void kernel_fpu_end(void);

/* The kernel's, for all but the few bytes that the compiler moves itself. */
void *__memcpy(void *to, const void *from, size_t len);
void *memcpy_without_fsrm(void *to, const void *from, size_t len);
#define memcpy(to, from, len) ((__builtin_constant_p(len) ? memcpy : __memcpy)(to, from, len))
#endif

#endif /* NATIVE_KERNEL_H */
