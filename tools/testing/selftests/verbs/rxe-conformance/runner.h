/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Every case runs in a process of its own. A failed check ends that process,
 * and its exit releases whatever the case created.
 */
#ifndef CONFORMANCE_RUNNER_H
#define CONFORMANCE_RUNNER_H

#include <errno.h>
#include <limits.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <stdnoreturn.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;

#define __printf(a, b)	__attribute__((__format__(printf, a, b)))
#define ARRAY_SIZE(a)	(sizeof(a) / sizeof(*(a)))
#define BIT(n)		(1ULL << (n))
#define KIB		1024U
#define MIB		(1024U * KIB)

/* How long any awaited condition may take. The default suits the slowest machine. */
#define PATIENCE_MS	(options.patience * 1000)

struct options {
	const char *near_device;	/* makes the requests */
	const char *far_device;		/* answers them */
	const char *server;		/* or the host that does */
	const char *peer_device;	/* faces the scripted peer */
	const char *peer_netdev;	/* the other end of that device's veth */
	const char *scratch;		/* a file system that may be frozen */
	const char *dax;		/* a device that may be overwritten */
	bool ipv6;
	bool no_flush;
	bool no_fences;
	bool no_batches;		/* to or from the scripted peer */
	u64 seed;
	unsigned int patience;		/* in seconds */
	unsigned int prompt;		/* seconds for a teardown; 0: any time */
	unsigned int timeout;		/* of QPs, as an exponent */
	unsigned int scale;		/* multiplies the generators' work */
};

extern struct options options;

void run_case(const char *name, void (*fn)(void));
void run_row(const char *name, void (*fn)(const void *row), const void *row);
void run_table(const char *prefix, void (*fn)(const void *row), const void *rows,
	       size_t row_size, size_t table_size);

#define RUN(fn) run_case(#fn, fn)
/* The first member of a row is its name. */
#define RUN_TABLE(fn, rows) ({ __auto_type r_ = &(rows); \
			       run_table(#fn, fn, *r_, sizeof(**r_), sizeof(*r_)); })

static inline const char *row_name(const void *row)
{
	return *(const char *const *)row;
}

static inline bool row_is(const void *row, const char *name)
{
	return !strcmp(row_name(row), name);
}

noreturn void fail_at(const char *where, const char *fmt, ...) __printf(2, 3);
noreturn void skip(const char *why);
void note(const char *fmt, ...) __printf(1, 2);
/* Names the step of a long case, for the report should it fail. */
void step(const char *fmt, ...) __printf(1, 2);

void check_at(const char *where, const char *text, bool holds);
void check_range_at(const char *where, const char *text, long long value,
		    long long least, long long most);
void check_equal_at(const char *where, const char *text, long long value,
		    long long expected);
void check_bytes_at(const char *where, const void *got, const void *expected,
		    size_t len);

#define STRING(x)			#x
#define EXPANDED(x)			STRING(x)
#define HERE				(__FILE_NAME__ ":" EXPANDED(__LINE__))
#define FAIL(...)			fail_at(HERE, __VA_ARGS__)
#define CHECK(cond)			check_at(HERE, #cond, cond)
#define CHECK_EQ(value, expected)	check_equal_at(HERE, #value, value, expected)
#define CHECK_RANGE(value, least, most)	check_range_at(HERE, #value, value, least, most)
#define CHECK_GE(value, least)		CHECK_RANGE(value, least, LLONG_MAX)
#define CHECK_LE(value, most)		CHECK_RANGE(value, LLONG_MIN, most)
#define CHECK_BYTES(got, expected, len)	check_bytes_at(HERE, got, expected, len)

u64 now_us(void);
u64 now_ms(void);
void wait_step_at(const char *where, const char *text, u64 since_ms);

static inline void need_counted_time(void)
{
	if (!options.prompt)
		skip("this needs a clock that counts instructions");
}

#define PROMPTLY(statement)						\
	do {								\
		u64 since_ = now_ms();					\
									\
		statement;						\
		if (options.prompt)					\
			CHECK_LE(now_ms() - since_, options.prompt * 1000);	\
	} while (0)

#define WAIT_UNTIL(cond)					\
	do {							\
		u64 since_ = now_ms();				\
								\
		while (!(cond))					\
			wait_step_at(HERE, #cond, since_);	\
	} while (0)

#endif
