// SPDX-License-Identifier: GPL-2.0-only
/* Addresses to and from text. */

#include <kunit/test.h>
#include <rdma/ib.h>

#include "../rtrs-addr.h"

static const struct addr_case {
	const char *text;
	const char *printed;
	int err;
} addr_cases[] = {
	{ "ip:192.0.2.1", "ip:192.0.2.1" },
	{ " ip:192.0.2.1,ip:192.0.2.2\r\n", "ip:192.0.2.1@ip:192.0.2.2" },
	{ "ip:2001:DB8:0::1@ip:2001:db8::2", "ip:2001:db8::1@ip:2001:db8::2" },
	{ "ip:fe80::1%1", "ip:fe80::1" },
	{ "gid:fe80::2:3", "gid:fe80:0000:0000:0000:0000:0000:0002:0003" },
	{ "192.0.2.1", .err = -EPROTONOSUPPORT },
	{ "", .err = -EPROTONOSUPPORT },
	{ "ip:192.0.2.1@", .err = -EPROTONOSUPPORT },
	{ "192.0.2.1@ip:192.0.2.2", .err = -EINVAL },
	{ "ip:", .err = -EINVAL },
	{ "ip:192.0.2.256", .err = -EINVAL },
	{ "ip:192.0.2.1\nx", .err = -EINVAL },
	{ "ip:192.0.2.1:80", .err = -EINVAL },
	{ "ip:192.0.2.1,ip:192.0.2.2,ip:192.0.2.3", .err = -EINVAL },
	{ "gid:fe80::1x", .err = -EINVAL },
	{ "gid:0000:0000:0000:0000:0000:0000:0000:0000:0000:0000:0000:0000:0000", .err = -EINVAL },
};

static void addr_describe(const struct addr_case *c, char *desc)
{
	snprintf(desc, KUNIT_PARAM_DESC_SIZE, "%*pE", (int)strlen(c->text), c->text);
}

KUNIT_ARRAY_PARAM(addr, addr_cases, addr_describe);

static void parse_and_print(struct kunit *test)
{
	const struct addr_case *c = test->param_value;
	struct rtrs_route route;
	struct rtrs_addr addr = { &route.client, &route.server };
	char text[RTRS_ROUTE_TEXT_SIZE];

	KUNIT_ASSERT_EQ(test, rtrs_addr_to_sockaddr(c->text, strlen(c->text), 1, &addr), c->err);
	if (c->err)
		return;
	KUNIT_EXPECT_EQ(test, rtrs_addr_to_str(&addr, text, sizeof(text)), strlen(c->printed));
	KUNIT_EXPECT_STREQ(test, text, c->printed);
	KUNIT_EXPECT_EQ(test, rtrs_addr_to_str(&addr, text, 6), 5);
}

static void parse(struct kunit *test, const char *text, size_t len, struct rtrs_route *route)
{
	struct rtrs_addr addr = { &route->client, &route->server };

	KUNIT_ASSERT_EQ(test, rtrs_addr_to_sockaddr(text, len, 1234, &addr), 0);
}

static void ports(struct kunit *test)
{
	struct rtrs_route route;
	struct sockaddr_ib *ib = (struct sockaddr_ib *)&route.server;

	parse(test, "ip:192.0.2.1@ip:192.0.2.2 and more", 25, &route);
	KUNIT_EXPECT_EQ(test, ntohs(((struct sockaddr_in *)&route.client)->sin_port), 0);
	KUNIT_EXPECT_EQ(test, ntohs(((struct sockaddr_in *)&route.server)->sin_port), 1234);

	parse(test, "ip:fe80::1%1", 99, &route);
	KUNIT_EXPECT_EQ(test, ntohs(((struct sockaddr_in6 *)&route.server)->sin6_port), 1234);
	KUNIT_EXPECT_EQ(test, ((struct sockaddr_in6 *)&route.server)->sin6_scope_id, 1);

	parse(test, "gid:fe80::1", 99, &route);
	KUNIT_EXPECT_EQ(test, be64_to_cpu(ib->sib_sid), 0x013f0000 + 1234);
	KUNIT_EXPECT_EQ(test, be64_to_cpu(ib->sib_sid_mask), U64_MAX);
	KUNIT_EXPECT_EQ(test, be16_to_cpu(ib->sib_pkey), 0xffff);
}

static void equality(struct kunit *test)
{
	struct sockaddr other = { .sa_family = AF_UNIX };
	char text[RTRS_ADDR_TEXT_SIZE];
	struct rtrs_route a, b;

	parse(test, "ip:0.0.0.0@ip:0.0.0.0", 99, &a);
	parse(test, "ip:::@ip:::", 99, &b);
	KUNIT_EXPECT_FALSE(test, rtrs_route_equal(&a, &b));

	b = a;
	rtrs_sockaddr_set_port(&b.client, 9);
	KUNIT_EXPECT_TRUE(test, rtrs_route_equal(&a, &b));

	sockaddr_to_str(&other, text, sizeof(text));
	KUNIT_EXPECT_STREQ(test, text, "<invalid address family>");
}

static struct kunit_case addr_tests[] = {
	KUNIT_CASE_PARAM(parse_and_print, addr_gen_params),
	KUNIT_CASE(ports),
	KUNIT_CASE(equality),
	{}
};

static struct kunit_suite addr_suite = { .name = "rtrs-addr", .test_cases = addr_tests };
kunit_test_suite(addr_suite);
