/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Per-CPU I/O counters for a client's device or a server's handle.
 * Documentation/ABI/testing/sysfs-block-rnbd describes the attributes that show them.
 */
#ifndef RNBD_STATS_H
#define RNBD_STATS_H

#include <linux/blk_types.h>
#include <linux/math64.h>
#include <linux/percpu.h>
#include <linux/sysfs.h>
#include <linux/timekeeping.h>

#include "common.h"

/*
 * The latency histogram. The first bucket's upper bound is 16 us, each following bound
 * is twice the previous one, and the last bucket is unbounded.
 */
#define RNBD_FIRST_BUCKET_NS	16000
#define RNBD_BUCKETS		21

/* Recent latency is the mean over the current and the previous window, of 8.6 s each. */
#define RNBD_WINDOW_SHIFT	33

enum rnbd_stats_kind {
	RNBD_STATS_READ,
	RNBD_STATS_WRITE,
	RNBD_STATS_FLUSH,
	RNBD_STATS_OTHER,
	RNBD_STATS_KINDS
};

/**
 * struct rnbd_counters - the counters for one kind of request
 * @errors: number of failed requests, which the other members do not include
 * @bytes: total size
 * @ns: total latency
 * @buckets: the latency histogram
 */
struct rnbd_counters {
	u64 errors;
	u64 bytes;
	u64 ns;
	u64 buckets[RNBD_BUCKETS];
};

/**
 * struct rnbd_window - the successful requests of one time window
 * @number: the time in nanoseconds, shifted right by %RNBD_WINDOW_SHIFT
 * @requests: number of requests
 * @ns: their total latency
 */
struct rnbd_window {
	u64 number;
	u64 requests;
	u64 ns;
};

/**
 * struct rnbd_stats - one CPU's counters
 * @kinds: indexed by &enum rnbd_stats_kind
 * @windows: the current and the previous window, indexed by the low bit of their number
 */
struct rnbd_stats {
	struct rnbd_counters kinds[RNBD_STATS_KINDS];
	struct rnbd_window windows[2];
};

static inline enum rnbd_stats_kind rnbd_stats_kind(blk_opf_t opf, u32 bytes)
{
	if (!bytes)
		return RNBD_STATS_FLUSH;
	switch (opf & REQ_OP_MASK) {
	case REQ_OP_READ:
		return RNBD_STATS_READ;
	case REQ_OP_WRITE:
		return RNBD_STATS_WRITE;
	default:
		return RNBD_STATS_OTHER;
	}
}

static inline void rnbd_count_error(struct rnbd_stats __percpu *stats, blk_opf_t opf, u32 bytes)
{
	this_cpu_inc(stats->kinds[rnbd_stats_kind(opf, bytes)].errors);
}

/**
 * rnbd_count_success() - account for a successful request
 * @stats: the per-CPU counters
 * @opf: the request's operation and flags
 * @bytes: its length
 * @start: when it started, from ktime_get_ns()
 *
 * Context: Any context.
 */
static inline void rnbd_count_success(struct rnbd_stats __percpu *stats, blk_opf_t opf, u32 bytes,
				      u64 start)
{
	u64 now = ktime_get_ns(), ns = now - start, number = now >> RNBD_WINDOW_SHIFT;
	int bucket = min(fls64(div_u64(ns, RNBD_FIRST_BUCKET_NS)), RNBD_BUCKETS - 1);
	struct rnbd_counters *counters;
	struct rnbd_window *window;
	unsigned long flags;

	local_irq_save(flags);
	counters = &this_cpu_ptr(stats)->kinds[rnbd_stats_kind(opf, bytes)];
	counters->bytes += bytes;
	counters->ns += ns;
	counters->buckets[bucket]++;

	window = &this_cpu_ptr(stats)->windows[number & 1];
	if (unlikely(window->number != number))
		*window = (struct rnbd_window) { .number = number };
	window->requests++;
	window->ns += ns;
	local_irq_restore(flags);
}

static inline ssize_t rnbd_show_stats(struct rnbd_stats __percpu *stats, char *buf)
{
	static const char * const names[RNBD_STATS_KINDS] = { "read", "write", "flush", "other" };
	int len = 0, cpu;

	for (int kind = 0; kind < RNBD_STATS_KINDS; kind++) {
		struct rnbd_counters sum = {};

		for_each_possible_cpu(cpu) {
			const struct rnbd_counters *part = &per_cpu_ptr(stats, cpu)->kinds[kind];

			sum.errors += part->errors;
			sum.bytes += part->bytes;
			sum.ns += part->ns;
			for (int i = 0; i < RNBD_BUCKETS; i++)
				sum.buckets[i] += part->buckets[i];
		}
		len += sysfs_emit_at(buf, len, "%s %llu %llu %llu", names[kind], sum.errors,
				     sum.bytes, sum.ns);
		for (int i = 0; i < RNBD_BUCKETS; i++)
			len += sysfs_emit_at(buf, len, " %llu", sum.buckets[i]);
		len += sysfs_emit_at(buf, len, "\n");
	}
	return len;
}

static inline ssize_t rnbd_show_recent_latency(struct rnbd_stats __percpu *stats, char *buf)
{
	u64 number = ktime_get_ns() >> RNBD_WINDOW_SHIFT, requests = 0, ns = 0;
	int cpu;

	for_each_possible_cpu(cpu) {
		for (int i = 0; i < 2; i++) {
			struct rnbd_window window = per_cpu_ptr(stats, cpu)->windows[i];

			if (window.number + 1 < number)
				continue;
			requests += window.requests;
			ns += window.ns;
		}
	}
	return sysfs_emit(buf, "%llu\n", requests ? div64_u64(ns, requests) : 0);
}

#endif /* RNBD_STATS_H */
