/* SPDX-License-Identifier: GPL-2.0-only */
/* As much of KUnit as tests/icrc_test.c uses. Each case runs in a process of its own. */
#ifndef NATIVE_KUNIT_H
#define NATIVE_KUNIT_H

#include <err.h>
#include <stdlib.h>

#define EXIT_SKIPPED	4

struct kunit;

struct kunit_case {
	void (*run)(struct kunit *test);
	const char *name;
};

struct kunit_suite {
	const char *name;
	struct kunit_case *test_cases;
};

extern const struct kunit_suite *const suite;

#define KUNIT_CASE(function)		{ function, #function }
#define kunit_test_suite(name)		const struct kunit_suite *const suite = &(name)
#define kunit_skip(test, why)		((void)(test), errx(EXIT_SKIPPED, "%s", why))
#define kunit_add_action(test, action, data) ((void)(test), (void)(action), (void)(data), 0)
#define GFP_KERNEL			0

#define KUNIT_ASSERT_TRUE_MSG(test, condition, format, ...) \
	((condition) ? (void)(test) : \
		       errx(EXIT_FAILURE, "line %d: " format, __LINE__, ##__VA_ARGS__))
#define KUNIT_ASSERT_EQ_MSG(test, a, b, ...)	KUNIT_ASSERT_TRUE_MSG(test, (a) == (b), __VA_ARGS__)
#define KUNIT_ASSERT_TRUE(test, condition)	KUNIT_ASSERT_TRUE_MSG(test, condition, "not so")
#define KUNIT_ASSERT_FALSE(test, condition)	KUNIT_ASSERT_TRUE(test, !(condition))
#define KUNIT_ASSERT_EQ(test, a, b)		KUNIT_ASSERT_TRUE(test, (a) == (b))
#define KUNIT_ASSERT_NULL			KUNIT_ASSERT_FALSE
#define KUNIT_ASSERT_NOT_NULL			KUNIT_ASSERT_TRUE

#define get_random_bytes	arc4random_buf
#define get_random_u32		arc4random

void *kunit_kmalloc(struct kunit *test, size_t len, int flags);
int hex2bin(u8 *bytes, const char *text, size_t len);
const void *memchr_inv(const u8 *bytes, u8 value, size_t len);

#endif /* NATIVE_KUNIT_H */
