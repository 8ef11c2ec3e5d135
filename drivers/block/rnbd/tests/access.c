// SPDX-License-Identifier: GPL-2.0-only

#include <kunit/test.h>
#include <linux/inet.h>
#include <net/net_namespace.h>

#include "../srv-access.h"

static void full_paths(struct kunit *test)
{
	static const struct {
		const char *search, *session, *path, *full;
	} rows[] = {
		{ "/", "s", "/dev/sda", "/dev/sda" },
		{ "/dev/", "s", "//mapper///a", "/dev/mapper/a" },
		{ "/srv/%SESSNAME%", "s", "a", "/srv/s/a" },
		{ "/srv%SESSNAME%", "s", "a", "/srv/s/a" },
		{ "/srv/%SESSNAME%/disks", "s", "a", "/srv/s/disks/a" },
		{ "/srv", "s", "%SESSNAME%/%s", "/srv/%SESSNAME%/%s" },
		{ "/srv/%SESSNAME%", "%SESSNAME%", "a", "/srv/%SESSNAME%/a" },
		{ "/srv", "s", "../dev/sda" },
		{ "/srv", "s", "a..b" },
		{ "/srv/%SESSNAME%", "..", "a" },
		{ "/srv/%SESSNAME%", "", "other/a" },
	};

	for (int i = 0; i < ARRAY_SIZE(rows); i++) {
		char *full = rnbd_srv_full_path(rows[i].search, rows[i].session,
						rows[i].path);

		if (!rows[i].full) {
			KUNIT_EXPECT_EQ_MSG(test, PTR_ERR(full), -EINVAL, "row %d", i);
			continue;
		}
		KUNIT_ASSERT_NOT_ERR_OR_NULL(test, full);
		KUNIT_EXPECT_STREQ(test, full, rows[i].full);
		kfree(full);
	}
}

static void overlong_path(struct kunit *test)
{
	char *search = kunit_kzalloc(test, PATH_MAX, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, search);
	memset(search, 'a', PATH_MAX - 3);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rnbd_srv_full_path(search, "s", "ab")), -EINVAL);
}

static bool allows(struct kunit *test, const char *text, const char *client)
{
	struct rnbd_srv_allow_list *list = kunit_kmalloc(test, sizeof(*list), GFP_KERNEL);
	struct sockaddr_storage addr;

	KUNIT_ASSERT_NOT_NULL(test, list);
	KUNIT_ASSERT_EQ(test, rnbd_srv_parse_allow_list(text, list), 0);
	KUNIT_ASSERT_EQ(test, inet_pton_with_scope(&init_net, AF_UNSPEC, client,
						   NULL, &addr), 0);
	return rnbd_srv_allows(list, (struct sockaddr *)&addr);
}

static void allow_list(struct kunit *test)
{
	KUNIT_EXPECT_TRUE(test, allows(test, "", "192.0.2.1"));
	KUNIT_EXPECT_TRUE(test, allows(test, "192.0.2.1", "192.0.2.1"));
	KUNIT_EXPECT_TRUE(test, allows(test, "192.0.2.1", "::ffff:192.0.2.1"));
	KUNIT_EXPECT_FALSE(test, allows(test, "192.0.2.1", "192.0.2.2"));
	KUNIT_EXPECT_TRUE(test, allows(test, "192.0.2.0/25", "192.0.2.127"));
	KUNIT_EXPECT_FALSE(test, allows(test, "192.0.2.0/25", "192.0.2.128"));
	KUNIT_EXPECT_FALSE(test, allows(test, "0.0.0.0/0", "2001:db8::1"));
	KUNIT_EXPECT_TRUE(test, allows(test, "192.0.2.1, 2001:db8::/64\n", "2001:db8::9"));
	KUNIT_EXPECT_FALSE(test, allows(test, "2001:db8::/64", "2001:db8:0:1::9"));
}

static void bad_allow_lists(struct kunit *test)
{
	static const char * const texts[] = {
		",", "192.0.2.1,", "192.0.2", "192.0.2.1/", "192.0.2.1/33",
		"2001:db8::/129", "192.0.2.1 192.0.2.2", "host",
	};
	struct rnbd_srv_allow_list *list = kunit_kmalloc(test, sizeof(*list), GFP_KERNEL);
	char many[4 * (RNBD_SRV_MAX_NETWORKS + 1) + 1] = "::1";

	KUNIT_ASSERT_NOT_NULL(test, list);
	for (int i = 0; i < ARRAY_SIZE(texts); i++)
		KUNIT_EXPECT_EQ_MSG(test, rnbd_srv_parse_allow_list(texts[i], list),
				    -EINVAL, "for \"%s\"", texts[i]);

	for (int i = 1; i < RNBD_SRV_MAX_NETWORKS; i++)
		strlcat(many, ",::1", sizeof(many));
	KUNIT_EXPECT_EQ(test, rnbd_srv_parse_allow_list(many, list), 0);
	strlcat(many, ",::1", sizeof(many));
	KUNIT_EXPECT_EQ(test, rnbd_srv_parse_allow_list(many, list), -EINVAL);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(full_paths),
	KUNIT_CASE(overlong_path),
	KUNIT_CASE(allow_list),
	KUNIT_CASE(bad_allow_lists),
	{}
};

static struct kunit_suite suite = {
	.name = "rnbd_access",
	.test_cases = cases,
};

kunit_test_suite(suite);
