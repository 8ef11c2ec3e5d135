/* SPDX-License-Identifier: GPL-2.0-only */
/* The addresses of a path. */
#ifndef RTRS_ADDR_H
#define RTRS_ADDR_H

#include <linux/inet.h>

#include "rtrs.h"

#define RTRS_ADDR_TEXT_SIZE	(sizeof("gid:") + INET6_ADDRSTRLEN)
#define RTRS_ROUTE_TEXT_SIZE	(2 * RTRS_ADDR_TEXT_SIZE)

/**
 * struct rtrs_route - the addresses of a path, the same on both hosts
 * @client: the client's address; AF_UNSPEC until it is resolved
 * @server: the server's address
 */
struct rtrs_route {
	struct sockaddr_storage client;
	struct sockaddr_storage server;
};

int rtrs_parse_path(struct net *net, const char *str, size_t len, u16 port, struct rtrs_addr *addr);
void rtrs_sockaddr_set_port(struct sockaddr_storage *addr, u16 port);
bool rtrs_route_equal(const struct rtrs_route *a, const struct rtrs_route *b);
void rtrs_route_to_str(const struct rtrs_route *route, char buf[RTRS_ROUTE_TEXT_SIZE]);

#endif /* RTRS_ADDR_H */
