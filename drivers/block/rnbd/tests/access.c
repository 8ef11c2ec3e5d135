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

static void rights(struct kunit *test)
{
	static const struct {
		const char *client;
		int right;
	} rows[] = {
		{ "::ffff:192.0.2.1", RNBD_ACCESS_RO },
		{ "::ffff:192.0.2.7", RNBD_NO_RIGHT },
		{ "::ffff:192.0.2.128", RNBD_ACCESS_RW },
		{ "::ffff:198.51.100.1", RNBD_NO_RIGHT },
		{ "2001:db8::9", RNBD_ACCESS_MIGRATION },
		{ "2001:db8:0:1::9", RNBD_NO_RIGHT },
	};
	static const char text[] =
		" 192.0.2.7\tnone,192.0.2.0/24 ro\r\n\n192.0.2.128/25  rw,2001:db8::/64 migration";
	struct rnbd_srv_rights *list = kunit_kmalloc(test, sizeof(*list), GFP_KERNEL);
	char shown[128];

	KUNIT_ASSERT_NOT_NULL(test, list);
	KUNIT_ASSERT_EQ(test, rnbd_srv_parse_rights(text, list), 0);
	for (int i = 0; i < ARRAY_SIZE(rows); i++) {
		struct in6_addr addr;

		KUNIT_ASSERT_EQ(test, in6_pton(rows[i].client, -1, addr.s6_addr, -1, NULL), 1);
		KUNIT_EXPECT_EQ_MSG(test, rnbd_srv_right_of(list, &addr), rows[i].right,
				    "for %s", rows[i].client);
	}
	rnbd_srv_print_rights(list, shown, sizeof(shown));
	KUNIT_EXPECT_STREQ(test, shown,
			   "192.0.2.7/32 none\n192.0.2.0/24 ro\n192.0.2.128/25 rw\n2001:db8::/64 migration\n");
}

static void bad_rights(struct kunit *test)
{
	static const char * const texts[] = {
		"192.0.2.1", "rw", "192.0.2.1 wo", "192.0.2.1 rw ro", "192.0.2.1/33 rw",
		"192.0.2.1 rw,192.0.2.1/32 ro", "192.0.2.0/24 rw,::ffff:192.0.2.9/120 none",
	};
	struct rnbd_srv_rights *list = kunit_kmalloc(test, sizeof(*list), GFP_KERNEL);
	char *many = kunit_kzalloc(test, SZ_1K, GFP_KERNEL);
	int len = 0;

	KUNIT_ASSERT_TRUE(test, list && many);
	for (int i = 0; i < ARRAY_SIZE(texts); i++)
		KUNIT_EXPECT_EQ_MSG(test, rnbd_srv_parse_rights(texts[i], list), -EINVAL,
				    "for \"%s\"", texts[i]);

	for (int i = 0; i < RNBD_SRV_MAX_NETWORKS; i++)
		len += sprintf(many + len, "::%d ro,", i);
	KUNIT_EXPECT_EQ(test, rnbd_srv_parse_rights(many, list), 0);
	strlcat(many, "::f ro", SZ_1K);
	KUNIT_EXPECT_EQ(test, rnbd_srv_parse_rights(many, list), -EINVAL);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(full_paths),
	KUNIT_CASE(overlong_path),
	KUNIT_CASE(allow_list),
	KUNIT_CASE(bad_allow_lists),
	KUNIT_CASE(rights),
	KUNIT_CASE(bad_rights),
	{}
};

static struct kunit_suite suite = {
	.name = "rnbd_access",
	.test_cases = cases,
};

kunit_test_suite(suite);
