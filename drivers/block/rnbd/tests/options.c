// SPDX-License-Identifier: GPL-2.0-only

#include <kunit/test.h>
#include <linux/in.h>
#include <linux/in6.h>

#include "../clt-options.h"

#define REQUIRED "sessname=s device_path=/dev/d "

static struct rnbd_map_options *parse_bytes(struct kunit *test, const char *text,
					    size_t len, int expected)
{
	struct rnbd_map_options *opts = kunit_kmalloc(test, sizeof(*opts), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, opts);
	KUNIT_ASSERT_EQ_MSG(test, rnbd_clt_parse_options(text, len, opts), expected,
			    "for \"%s\"", text);
	return opts;
}

static struct rnbd_map_options *parse(struct kunit *test, const char *text,
				      int expected)
{
	return parse_bytes(test, text, strlen(text), expected);
}

static void defaults(struct kunit *test)
{
	struct rnbd_map_options *opts = parse(test, REQUIRED, 0);

	KUNIT_EXPECT_STREQ(test, opts->session, "s");
	KUNIT_EXPECT_STREQ(test, opts->device_path, "/dev/d");
	KUNIT_EXPECT_EQ(test, opts->access, RNBD_ACCESS_RW);
	KUNIT_EXPECT_EQ(test, opts->port, 1234);
	KUNIT_EXPECT_EQ(test, opts->nr_paths, 0);
	KUNIT_EXPECT_EQ(test, opts->nr_poll_queues, 0);
	KUNIT_EXPECT_EQ(test, opts->hold_time, 0);
}

static void any_order_and_spacing(struct kunit *test)
{
	static const char text[] =
		" \thold_time=7  access_mode=ro\tdevice_path=a=b nr_poll_queues=-1 sessname=x\r\n";
	struct rnbd_map_options *opts = parse(test, text, 0);

	KUNIT_EXPECT_STREQ(test, opts->session, "x");
	KUNIT_EXPECT_STREQ(test, opts->device_path, "a=b");
	KUNIT_EXPECT_EQ(test, opts->access, RNBD_ACCESS_RO);
	KUNIT_EXPECT_EQ(test, opts->nr_poll_queues, num_possible_cpus());
	KUNIT_EXPECT_EQ(test, opts->hold_time, 7);
}

static void port_applies_to_every_path(struct kunit *test)
{
	static const char text[] =
		REQUIRED "path=ip:192.0.2.1 dest_port=99 path=ip:2001:db8::1@ip:2001:db8::2";
	struct rnbd_map_options *opts = parse(test, text, 0);
	struct sockaddr_in6 *second = (struct sockaddr_in6 *)opts->paths[1].dst;
	struct sockaddr_in *first = (struct sockaddr_in *)opts->paths[0].dst;

	KUNIT_ASSERT_EQ(test, opts->nr_paths, 2);
	KUNIT_EXPECT_NULL(test, opts->paths[0].src);
	KUNIT_EXPECT_NOT_NULL(test, opts->paths[1].src);
	KUNIT_EXPECT_EQ(test, ntohs(first->sin_port), 99);
	KUNIT_EXPECT_EQ(test, ntohs(second->sin6_port), 99);
}

static void path_count(struct kunit *test)
{
	char text[256] = REQUIRED;

	for (int count = 1; count <= RNBD_MAX_PATHS + 1; count++) {
		strlcat(text, "path=ip:192.0.2.1 ", sizeof(text));
		parse(test, text, count <= RNBD_MAX_PATHS ? 0 : -EINVAL);
	}
}

static void long_names_are_refused_whole(struct kunit *test)
{
	char text[320];

	for (int len = 254; len <= 255; len++) {
		int expected = len == 254 ? 0 : -EINVAL;

		snprintf(text, sizeof(text), "sessname=s device_path=%0*d", len, 1);
		parse(test, text, expected);
		snprintf(text, sizeof(text), "device_path=d sessname=%0*d", len, 1);
		parse(test, text, expected);
	}
}

static void nul_bytes(struct kunit *test)
{
	static const char hidden[] = REQUIRED "\0access_mode=ro";

	parse_bytes(test, REQUIRED, sizeof(REQUIRED), 0);
	parse_bytes(test, hidden, sizeof(hidden) - 1, -EINVAL);
}

static void bad_text(struct kunit *test)
{
	static const char * const texts[] = {
		"", "sessname=s", "device_path=d", "sessname= device_path=d",
		"sessname device_path=d", "sessname=a.b device_path=d",
		"sessname=a/b device_path=d", "sessname=\033 device_path=d",
		"sessname=s device_path=", REQUIRED "sessname=t",
		REQUIRED "colour=red", REQUIRED "=", REQUIRED "path=",
		REQUIRED "path=192.0.2.1", REQUIRED "path=ip:192.0.2.256",
		REQUIRED "dest_port=65536", REQUIRED "dest_port=-1",
		REQUIRED "dest_port=1x", REQUIRED "access_mode=RO",
		REQUIRED "nr_poll_queues=-2", REQUIRED "nr_poll_queues=100000",
		REQUIRED "hold_time=-1", REQUIRED "hold_time=86401",
	};

	for (int i = 0; i < ARRAY_SIZE(texts); i++)
		parse(test, texts[i], -EINVAL);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(defaults),
	KUNIT_CASE(any_order_and_spacing),
	KUNIT_CASE(port_applies_to_every_path),
	KUNIT_CASE(path_count),
	KUNIT_CASE(long_names_are_refused_whole),
	KUNIT_CASE(nul_bytes),
	KUNIT_CASE(bad_text),
	{}
};

static struct kunit_suite suite = {
	.name = "rnbd_options",
	.test_cases = cases,
};

kunit_test_suite(suite);

MODULE_DESCRIPTION("KUnit tests for RNBD");
MODULE_IMPORT_NS(EXPORTED_FOR_KUNIT_TESTING);
MODULE_LICENSE("GPL");
MODULE_VERSION(RXE_SUITE_VERSION);
