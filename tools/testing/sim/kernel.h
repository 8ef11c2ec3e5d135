/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the transport uses of the kernel's core. There is one thread, so locks and barriers do
 * nothing. Timers and work items are events in virtual time.
 */
#ifndef SIM_KERNEL_H
#define SIM_KERNEL_H

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <linux/types.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __s16 s16;
typedef __u32 u32;
typedef __s32 s32;
typedef __u64 u64;
typedef __s64 s64;

/* Annotations and configuration. */
#define __acquires(lock)
#define __releases(lock)
#define __cold
#define __packed		__attribute__((packed))
#define __percpu
#define __printf(text, first)
#define ____cacheline_aligned_in_smp
#define CONFIG_INFINIBAND_ON_DEMAND_PAGING
#define IS_ENABLED(option)	0
#define EXPORT_SYMBOL_IF_KUNIT(name)
#define MODULE_PARM_DESC(name, text)
#define DECLARE_FLEX_ARRAY	__DECLARE_FLEX_ARRAY
#define DECLARE_STATIC_KEY_FALSE(name)	extern bool name
#define static_branch_unlikely(key)	(*(key))
#define likely(condition)	__builtin_expect(!!(condition), 1)
#define unlikely(condition)	__builtin_expect(!!(condition), 0)

/* Numbers. */
#define U8_MAX			UINT8_MAX
#define U32_MAX			UINT32_MAX
#define U64_MAX			(~0ULL)
#define NSEC_PER_USEC		1000L
#define NSEC_PER_MSEC		1000000L
#define NSEC_PER_SEC		1000000000L
#define SZ_1M			(1 << 20)
#define SZ_8M			(8 << 20)
#define SZ_32M			(32 << 20)
#define BITS_PER_LONG		64
#define BIT(bit)		(1UL << (bit))
#define BIT_ULL(bit)		(1ULL << (bit))
#define GENMASK(high, low)	((2UL << (high)) - (1UL << (low)))
#define FIELD_GET(mask, word)	(((word) & (mask)) >> __builtin_ctzl(mask))
#define FIELD_PREP(mask, value)	((u64)(value) << __builtin_ctzl(mask) & (mask))
#define ARRAY_SIZE(array)	(sizeof(array) / sizeof(*(array)))
#define IS_ALIGNED(value, unit)	(!((value) & ((unit) - 1)))
#define DIV_ROUND_CLOSEST(a, b)	(((a) + (b) / 2) / (b))
#define DIV_ROUND_UP(a, b)	(((a) + (b) - 1) / (b))
#define div_u64(a, b)		((u64)(a) / (u32)(b))
#define div64_u64(a, b)		((u64)(a) / (u64)(b))
#define round_up(value, unit)	((((value) - 1) | ((unit) - 1)) + 1)
#define round_down(value, unit)	((value) & ~((unit) - 1))
#define array_index_nospec(index, size)	(index)

#define min(a, b)		({ __auto_type _a = (a); __auto_type _b = (b); _a < _b ? _a : _b; })
#define max(a, b)		({ __auto_type _c = (a); __auto_type _d = (b); _c > _d ? _c : _d; })
#define min3(a, b, c)		min(min(a, b), c)
#define max3(a, b, c)		max(max(a, b), c)
#define clamp(a, low, high)	min(max(a, low), high)
#define min_t(type, a, b)	min((type)(a), (type)(b))
#define max_t(type, a, b)	max((type)(a), (type)(b))
#define clamp_t(type, a, lo, hi) min_t(type, max_t(type, a, lo), hi)
#define abs_diff(a, b)		(max(a, b) - min(a, b))
#define swap(a, b)		({ __auto_type _was = (a); (a) = (b); (b) = _was; })
#define set_bit(bit, word)	(*(word) |= BIT(bit))
#define for_each_set_bit(bit, word, size) \
	for (u64 _left = *(word); _left && (bit = __builtin_ctzl(_left), 1); _left &= _left - 1)

static inline s32 sign_extend32(u32 value, int sign_bit)
{
	return (s32)(value << (31 - sign_bit)) >> (31 - sign_bit);
}

#define be16_to_cpu		be16toh
#define be32_to_cpu		be32toh
#define be64_to_cpu		be64toh
#define cpu_to_be16		htobe16
#define cpu_to_be32		htobe32
#define cpu_to_be64		htobe64
#define unaligned(type, at)	(((struct { type value; } __packed *)(at))->value)
#define get_unaligned(at)		unaligned(typeof(*(at)), at)
#define put_unaligned(word, at)		(unaligned(typeof(*(at)), at) = (word))
#define get_unaligned_be32(at)		be32toh(unaligned(u32, at))
#define get_unaligned_be64(at)		be64toh(unaligned(u64, at))
#define put_unaligned_be32(word, at)	(unaligned(u32, at) = htobe32(word))
#define put_unaligned_be64(word, at)	(unaligned(u64, at) = htobe64(word))

/* Pointers. */
#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
#define offsetofend(type, member)	(offsetof(type, member) + sizeof(((type *)0)->member))
#define struct_size(at, member, count)	(sizeof(*(at)) + (count) * sizeof(*(at)->member))
#define ERR_PTR(err)			((void *)(long)(err))
#define IS_ERR(pointer)			((unsigned long)(pointer) > -4096UL)

/* Locks, barriers and other CPUs. The arguments of nothing() count as used. */
static inline int use_arguments(int first, ...)
{
	return 0;
}

#define nothing(...)		((void)(0 && use_arguments(0, ##__VA_ARGS__)))
#define guard(kind)		nothing
#define barrier			nothing
#define smp_mb			nothing
#define smp_wmb			nothing
#define wmb			nothing
#define spin_lock_init		nothing
#define spin_lock		nothing
#define spin_lock_bh		nothing
#define spin_unlock		nothing
#define spin_unlock_bh		nothing
#define spin_trylock(lock)	true
#define lockdep_assert_held	nothing
#define local_bh_disable	nothing
#define local_bh_enable		nothing
#define rcu_read_lock		nothing
#define rcu_read_unlock		nothing
#define rcu_barrier		nothing
#define cond_resched_rcu	nothing
#define call_rcu(head, free)	free(head)
#define in_hardirq()		false
#define irqs_disabled()		false
#define smp_processor_id()	0
#define for_each_possible_cpu(cpu)	for (cpu = 0; !cpu; cpu++)
#define DECLARE_PER_CPU(type, name)	extern type name
#define per_cpu_ptr(pointer, cpu)	(pointer)
#define this_cpu_ptr(pointer)		(pointer)
#define this_cpu_add(variable, amount)	((variable) += (amount))
#define READ_ONCE(variable)		(variable)
#define WRITE_ONCE(variable, value)	((variable) = (value))
#define smp_store_mb			WRITE_ONCE
#define smp_load_acquire(at)		(*(at))
#define smp_store_release(at, value)	(*(at) = (value))
#define xchg(at, value)			({ __auto_type _old = *(at); *(at) = (value); _old; })
#define cmpxchg(at, old, value)		({ __sync_val_compare_and_swap(at, old, value); })

typedef int kuid_t;
typedef int spinlock_t;
typedef int atomic_t;
typedef s64 atomic64_t;

#define atomic_read(at)			(*(at))
#define atomic_inc(at)			(++*(at))
#define atomic_dec(at)			(--*(at))
#define atomic_sub(amount, at)		(*(at) -= (amount))
#define atomic_add_return(amount, at)	(*(at) += (amount))
#define atomic_inc_return_release	atomic_inc
#define atomic64_inc_return		atomic_inc
#define atomic64_set_release(at, value)	(*(at) = (value))
#define atomic64_fetch_add(amount, at)	__sync_fetch_and_add(at, amount)
#define atomic64_cmpxchg		cmpxchg

struct rcu_head {};
struct kref {};
struct hlist_node {};
struct page;
struct ratelimit_state;
struct vm_area_struct;

/* Memory. An atomic allocation fails if allocation_fails() says so. */
typedef unsigned int gfp_t;

#define PAGE_SHIFT		12
#define PAGE_SIZE		BIT(PAGE_SHIFT)
#define TASK_COMM_LEN		16
#define GFP_ATOMIC		BIT(0)
#define __GFP_NOMEMALLOC	BIT(1)
#define __GFP_HIGH		0
#define __GFP_NOWARN		0
#define __GFP_ACCOUNT		0
#define __GFP_RETRY_MAYFAIL	0
#define GFP_KERNEL_ACCOUNT	0

bool allocation_fails(gfp_t gfp);

#define offset_in_page(address)		((address) & (PAGE_SIZE - 1))
#define page_address(page)		((u8 *)(page))
#define arch_wb_cache_pmem		nothing
#define kmalloc(size, gfp)		(allocation_fails(gfp) ? NULL : malloc(size))
#define kzalloc(size, gfp)		(allocation_fails(gfp) ? NULL : calloc(1, size))
#define kcalloc(count, size, gfp)	calloc(count, size)
#define kfree				free
#define kmalloc_size_roundup(size)	(2UL << (63 - __builtin_clzl((size) - 1)))
#define put_pid				nothing
#define mem_cgroup_put			nothing

struct kmem_cache {
	size_t size;
};

#define KMEM_CACHE(type, flags)	({ static struct kmem_cache _c = { sizeof(struct type) }; &_c; })
#define kmem_cache_zalloc(cache, gfp)	calloc(1, (cache)->size)
#define kmem_cache_free(cache, object)	free(object)
#define kmem_cache_destroy		nothing

static inline struct mem_cgroup *set_active_memcg(struct mem_cgroup *memcg)
{
	return NULL;
}

/* Module parameters keep their defaults. */
struct kernel_param;

struct kernel_param_ops {
	int (*set)(const char *text, const struct kernel_param *param);
	void *get;
};

#define param_get_int			NULL
#define kstrtoint(text, base, result)	(*(result) = atoi(text), 0)
#define module_param_cb(name, ops, variable, mode)	const void *parameter_##name = ops

/* Timers and work items. Neither runs while its host is @paused. */
struct period {
	u64 from, until;
};

struct work_struct {
	void (*function)(struct work_struct *work);
	const struct period *paused;
	bool pending;
};

enum hrtimer_restart { HRTIMER_NORESTART };

struct hrtimer {
	enum hrtimer_restart (*function)(struct hrtimer *timer);
	const struct period *paused;
	u64 expires;
};

extern u64 now;

void start_work(struct work_struct *work);
void start_timer(struct hrtimer *timer, u64 expires);

static inline u64 ktime_get_ns(void)
{
	return now;
}

#define jiffies					(now / NSEC_PER_MSEC)
#define ns_to_ktime(ns)				(ns)
#define INIT_WORK(work, run)			((work)->function = run)
#define queue_work(queue, work)			start_work(work)
#define queue_work_on(cpu, queue, work)		start_work(work)
#define cancel_work_sync(work)			((work)->pending = false)
#define hrtimer_init(timer, clock, mode)	((timer)->expires = 0)
#define hrtimer_start(timer, expires, mode)	start_timer(timer, expires)
#define hrtimer_cancel(timer)			((timer)->expires = 0)

/* A device has only a few objects of each kind. */
struct xarray {
	void *slots[4];
};

#define xa_load(array, index)	((index) < 4 ? (array)->slots[index] : NULL)
#define xa_for_each(array, index, entry) \
	for (index = 0; (entry = xa_load(array, index)); index++)

/* The interface of the kernel's red-black tree. Behind it is a treap. */
struct rb_node {
	struct rb_node *child[2];
};

struct rb_root {
	struct rb_node *top;
};

struct rb_root_cached {
	struct rb_root rb_root;
	struct rb_node *leftmost;
};

struct rb_node *rb_find(const void *key, const struct rb_root *root,
			int (*compare)(const void *key, const struct rb_node *node));
void rb_add_cached(struct rb_node *node, struct rb_root_cached *root,
		   bool (*less)(struct rb_node *a, const struct rb_node *b));
/* The driver erases only the first node. */
void rb_erase_cached(struct rb_node *node, struct rb_root_cached *root);

#define rb_entry				container_of
#define rb_entry_safe(node, type, member)	((node) ? rb_entry(node, type, member) : NULL)
#define rb_first_cached(root)			((root)->leftmost)

/* Lists. */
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
#define list_for_each_entry(at, head, member)						\
	for (at = list_first_entry(head, typeof(*at), member); &at->member != (head);	\
	     at = list_next_entry(at, member))

#endif
