// SPDX-License-Identifier: GPL-2.0-only
/* Send one frame of an experimental EtherType, which marks the end of a capture. */
#include <arpa/inet.h>
#include <err.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/socket.h>

int main(int argc, char **argv)
{
	struct sockaddr_ll to = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(ETH_P_802_EX1),
		.sll_halen = ETH_ALEN,
	};
	char payload[ETH_ZLEN] = {};
	int fd;

	if (argc != 2)
		errx(2, "usage: mark_capture NETDEV");
	to.sll_ifindex = if_nametoindex(argv[1]);
	fd = socket(AF_PACKET, SOCK_DGRAM, 0);
	if (fd < 0 ||
	    sendto(fd, payload, sizeof(payload), 0, (struct sockaddr *)&to, sizeof(to)) < 0)
		err(1, "%s", argv[1]);
	return 0;
}
