/* SPDX-License-Identifier: GPL-2.0-only */
/* The little of the kernel that the protocol core uses: types, arithmetic and lists. */
#ifndef SIM_KERNEL_H
#define SIM_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef int32_t s32;
typedef unsigned long long u64;
typedef uint32_t __be32;

#define U32_MAX			UINT32_MAX
#define U64_MAX			(~0ULL)
#define NSEC_PER_USEC		1000L
#define NSEC_PER_MSEC		1000000L
#define NSEC_PER_SEC		1000000000L

#define BIT(bit)		(1UL << (bit))
#define BIT_ULL(bit)		(1ULL << (bit))
#define GENMASK(high, low)	((2UL << (high)) - (1UL << (low)))
#define ARRAY_SIZE(array)	(sizeof(array) / sizeof(*(array)))
#define likely(condition)	(condition)
#define unlikely(condition)	(condition)
#define div_u64(a, b)		((u64)(a) / (u32)(b))
#define div64_u64(a, b)		((u64)(a) / (u64)(b))
#define round_up(value, unit)	((((value) - 1) | ((unit) - 1)) + 1)

#define min(a, b)		({ __auto_type _a = (a); __auto_type _b = (b); _a < _b ? _a : _b; })
#define max(a, b)		({ __auto_type _c = (a); __auto_type _d = (b); _c > _d ? _c : _d; })
#define min3(a, b, c)		min(min(a, b), c)
#define max3(a, b, c)		max(max(a, b), c)
#define min_t(type, a, b)	min((type)(a), (type)(b))
#define max_t(type, a, b)	max((type)(a), (type)(b))
#define clamp_t(type, a, lo, hi) min_t(type, max_t(type, a, lo), hi)
#define swap(a, b)		({ __auto_type _was = (a); (a) = (b); (b) = _was; })

static inline s32 sign_extend32(u32 value, int sign_bit)
{
	return (s32)(value << (31 - sign_bit)) >> (31 - sign_bit);
}

#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

struct list_head {
	struct list_head *next, *prev;
};

static inline void INIT_LIST_HEAD(struct list_head *head)
{
	*head = (struct list_head){ head, head };
}

static inline bool list_empty(const struct list_head *head)
{
	return head->next == head;
}

static inline void list_add(struct list_head *node, struct list_head *after)
{
	*node = (struct list_head){ after->next, after };
	node->next->prev = node;
	after->next = node;
}

static inline void list_del(struct list_head *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	*node = (struct list_head){};
}

#define list_add_tail(node, head)		list_add(node, (head)->prev)
#define list_entry(node, type, member)		container_of(node, type, member)
#define list_first_entry(head, type, member)	list_entry((head)->next, type, member)
#define list_next_entry(at, member)		list_entry((at)->member.next, typeof(*(at)), member)
#define list_for_each_prev(at, head)		for (at = (head)->prev; at != (head); at = at->prev)
#define list_for_each_entry(at, head, member)						\
	for (at = list_first_entry(head, typeof(*at), member); &at->member != (head);	\
	     at = list_next_entry(at, member))

#endif
