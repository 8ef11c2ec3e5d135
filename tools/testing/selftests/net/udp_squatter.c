// SPDX-License-Identifier: GPL-2.0-only
/* Holds the RoCEv2 port, for IPv4 or IPv6 alone, until it is killed. */
#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ROCE_PORT	4791

int main(int argc, char **argv)
{
	struct sockaddr_in6 any6 = { .sin6_family = AF_INET6, .sin6_port = htons(ROCE_PORT) };
	struct sockaddr_in any4 = { .sin_family = AF_INET, .sin_port = htons(ROCE_PORT) };
	int fd, failed, on = 1;

	if (argc != 2)
		errx(2, "usage: udp_squatter 4|6");
	if (!strcmp(argv[1], "6")) {
		fd = socket(AF_INET6, SOCK_DGRAM, 0);
		failed = setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on)) ||
			 bind(fd, (struct sockaddr *)&any6, sizeof(any6));
	} else {
		fd = socket(AF_INET, SOCK_DGRAM, 0);
		failed = bind(fd, (struct sockaddr *)&any4, sizeof(any4));
	}
	if (failed)
		err(1, "bind");
	puts("bound");
	fflush(stdout);
	return pause();
}
