// SPDX-License-Identifier: GPL-2.0-only
/* Parsing and printing addresses. */

#include <linux/ctype.h>
#include <linux/nsproxy.h>
#include <linux/sched.h>
#include <linux/string.h>
#include <rdma/ib.h>
#include <rdma/rdma_cm.h>

#include "rtrs-addr.h"

/**
 * rtrs_sockaddr_set_port() - set the port of an IP address, or the service ID of a GID
 * @addr: the address
 * @port: the port, in host byte order
 */
void rtrs_sockaddr_set_port(struct sockaddr_storage *addr, u16 port)
{
	struct sockaddr_ib *ib = (struct sockaddr_ib *)addr;

	switch (addr->ss_family) {
	case AF_INET:
		((struct sockaddr_in *)addr)->sin_port = htons(port);
		break;
	case AF_INET6:
		((struct sockaddr_in6 *)addr)->sin6_port = htons(port);
		break;
	case AF_IB:
		ib->sib_sid = cpu_to_be64(RDMA_IB_IP_PS_IB | port);
		ib->sib_sid_mask = cpu_to_be64(U64_MAX);
		break;
	}
}
EXPORT_SYMBOL_GPL(rtrs_sockaddr_set_port);

static int rtrs_parse_gid(const char *text, struct sockaddr_storage *addr)
{
	struct sockaddr_ib *ib = (struct sockaddr_ib *)addr;
	const char *end;

	if (!in6_pton(text, -1, ib->sib_addr.sib_raw, -1, &end) || *end)
		return -EINVAL;
	ib->sib_family = AF_IB;
	ib->sib_pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL);
	return 0;
}

static int rtrs_parse_ip(struct net *net, const char *text, struct sockaddr_storage *addr)
{
	/* With AF_UNSPEC, the parser would leave bytes from its failed IPv4 attempt in @addr. */
	int family = strchr(text, ':') ? AF_INET6 : AF_INET;

	/* inet_pton_with_scope() stops at a newline, and would ignore the text after it. */
	if (strchr(text, '\n') || inet_pton_with_scope(net, family, text, NULL, addr))
		return -EINVAL;
	return 0;
}

static int rtrs_parse_sockaddr(struct net *net, const char *str, size_t len, u16 port,
			       struct sockaddr_storage *addr)
{
	char text[RTRS_ADDR_TEXT_SIZE + IFNAMSIZ];
	int err;

	if (len >= sizeof(text))
		return -EINVAL;
	memcpy(text, str, len);
	text[len] = '\0';

	memset(addr, 0, sizeof(*addr));
	if (str_has_prefix(text, "ip:"))
		err = rtrs_parse_ip(net, text + strlen("ip:"), addr);
	else if (str_has_prefix(text, "gid:"))
		err = rtrs_parse_gid(text + strlen("gid:"), addr);
	else
		err = -EPROTONOSUPPORT;
	if (!err)
		rtrs_sockaddr_set_port(addr, port);
	return err;
}

/**
 * rtrs_parse_path() - parse "DESTINATION" or "SOURCE,DESTINATION" into the ends of a path
 * @net: the namespace in which an IPv6 scope is looked up
 * @str: the text, in which each address begins with "ip:" or "gid:"
 * @len: the text ends after this many bytes, or at a NUL before that
 * @port: the server's port
 * @addr: points to the caller's storage for both addresses. Its src becomes NULL if the text has no
 *	source.
 *
 * Return: 0, -EPROTONOSUPPORT if the destination has neither prefix, or -EINVAL.
 */
int rtrs_parse_path(struct net *net, const char *str, size_t len, u16 port, struct rtrs_addr *addr)
{
	const char *end = str + strnlen(str, len);
	const char *sep;

	while (str < end && isspace(*str))
		str++;
	while (str < end && isspace(end[-1]))
		end--;

	sep = memchr(str, ',', end - str) ?: memchr(str, '@', end - str);
	if (!sep) {
		addr->src = NULL;
		return rtrs_parse_sockaddr(net, str, end - str, port, addr->dst);
	}
	if (rtrs_parse_sockaddr(net, str, sep - str, 0, addr->src))
		return -EINVAL;
	return rtrs_parse_sockaddr(net, sep + 1, end - sep - 1, port, addr->dst);
}
EXPORT_SYMBOL_GPL(rtrs_parse_path);

/**
 * rtrs_addr_to_sockaddr() - parse a path
 * @str: ``dst``, ``src,dst`` or ``src@dst``, where an address is ``ip:`` and an
 *	IPv4 or IPv6 address, or ``gid:`` and a GID. White space around the
 *	whole is ignored.
 * @len: maximum length of @str
 * @port: the server's port
 * @addr: points at storage for both addresses. Its src becomes NULL if @str
 *	has none.
 *
 * A scope, as in ``ip:fe80::1%eth0``, is one of the caller's network namespace.
 *
 * Context: May sleep.
 * Return: 0, -EPROTONOSUPPORT if the destination has neither prefix, or -EINVAL.
 */
int rtrs_addr_to_sockaddr(const char *str, size_t len, u16 port, struct rtrs_addr *addr)
{
	return rtrs_parse_path(current->nsproxy->net_ns, str, len, port, addr);
}
EXPORT_SYMBOL(rtrs_addr_to_sockaddr);

/**
 * sockaddr_to_str() - print an address as rtrs_addr_to_sockaddr() reads it
 * @addr: the address; its port and scope are left out
 * @buf: receives the text
 * @len: the size of @buf
 *
 * Return: the number of characters written, without the terminator.
 */
int sockaddr_to_str(const struct sockaddr *addr, char *buf, size_t len)
{
	switch (addr->sa_family) {
	case AF_INET:
	case AF_INET6:
		return scnprintf(buf, len, "ip:%pISc", addr);
	case AF_IB:
		return scnprintf(buf, len, "gid:%pI6",
				 ((const struct sockaddr_ib *)addr)->sib_addr.sib_raw);
	default:
		return scnprintf(buf, len, "<invalid address family>");
	}
}
EXPORT_SYMBOL(sockaddr_to_str);

static int rtrs_print_pair(const struct sockaddr_storage *src, const struct sockaddr_storage *dst,
			   char *buf, size_t len)
{
	int used = 0;

	if (src) {
		used = sockaddr_to_str((const struct sockaddr *)src, buf, len);
		used += scnprintf(buf + used, len - used, "@");
	}
	return used + sockaddr_to_str((const struct sockaddr *)dst, buf + used, len - used);
}

/**
 * rtrs_addr_to_str() - print a path as ``src@dst``, or ``dst`` if it has no source
 * @addr: the path
 * @buf: receives the text
 * @len: the size of @buf
 *
 * Return: the number of characters written, without the terminator.
 */
int rtrs_addr_to_str(const struct rtrs_addr *addr, char *buf, size_t len)
{
	return rtrs_print_pair(addr->src, addr->dst, buf, len);
}
EXPORT_SYMBOL(rtrs_addr_to_str);

/**
 * rtrs_route_to_str() - print a path's addresses as in sysfs
 * @route: the addresses
 * @buf: receives the text
 */
void rtrs_route_to_str(const struct rtrs_route *route, char buf[RTRS_ROUTE_TEXT_SIZE])
{
	rtrs_print_pair(route->client.ss_family ? &route->client : NULL, &route->server, buf,
			RTRS_ROUTE_TEXT_SIZE);
}
EXPORT_SYMBOL_GPL(rtrs_route_to_str);

/**
 * rtrs_route_equal() - compare the addresses of two paths, ignoring ports
 * @a: one path
 * @b: the other
 *
 * Return: true if both would have the same name in sysfs.
 */
bool rtrs_route_equal(const struct rtrs_route *a, const struct rtrs_route *b)
{
	char a_text[RTRS_ROUTE_TEXT_SIZE], b_text[RTRS_ROUTE_TEXT_SIZE];

	rtrs_route_to_str(a, a_text);
	rtrs_route_to_str(b, b_text);
	return !strcmp(a_text, b_text);
}
EXPORT_SYMBOL_GPL(rtrs_route_equal);
