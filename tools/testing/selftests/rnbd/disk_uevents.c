// SPDX-License-Identifier: GPL-2.0-only
/* Prints ACTION@DEVPATH for each uevent of a block device. */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <linux/netlink.h>

int main(void)
{
	struct sockaddr_nl addr = { .nl_family = AF_NETLINK, .nl_groups = 1 };
	int fd = socket(AF_NETLINK, SOCK_DGRAM, NETLINK_KOBJECT_UEVENT);
	char event[4096] = {};

	if (fd < 0 || bind(fd, (struct sockaddr *)&addr, sizeof(addr)))
		err(1, "netlink");
	setlinebuf(stdout);
	puts("listening");
	while (recv(fd, event, sizeof(event) - 1, 0) > 0)
		if (strstr(event, "/block/"))
			puts(event);
	err(1, "recv");
}
