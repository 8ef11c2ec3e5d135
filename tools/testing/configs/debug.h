/* SPDX-License-Identifier: GPL-2.0-only */
/* Comes first in the debug kernel's own checkers; see debug.mk. */
#ifndef DEBUG_KERNEL_CHECKERS_H
#define DEBUG_KERNEL_CHECKERS_H

/* Their per-CPU accesses are not checked for preemption. */
#undef CONFIG_DEBUG_PREEMPT
#include <linux/smp.h>
#ifdef _LINUX_SCHED_H
#error "struct task_struct has been laid out without CONFIG_DEBUG_PREEMPT"
#endif
#define CONFIG_DEBUG_PREEMPT 1

/* How much KASAN remembers of each allocation and each release. */
#ifdef STACK_FRAMES
#include <linux/stacktrace.h>
#define stack_trace_save(store, size, skip) \
	stack_trace_save(store, min_t(unsigned int, size, STACK_FRAMES), skip)
#endif

/* kmemleak would switch KASAN off around each word that it scans. */
#ifdef NO_KASAN_CALLS
#include <linux/kasan.h>
#define kasan_disable_current()
#define kasan_enable_current()
#endif

#endif
