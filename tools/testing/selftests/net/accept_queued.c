// SPDX-License-Identifier: GPL-2.0-only
/* Accepts every packet of netfilter's queue 0. With an argument, batches are queued whole. */
#include <arpa/inet.h>
#include <err.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink_queue.h>
#include <linux/netlink.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define FIRST_ATTRIBUTE	NLMSG_LENGTH(sizeof(struct nfgenmsg))

struct message {
	struct nlmsghdr header;
	struct nfgenmsg queue;
	char attributes[64];
};

static struct message message(int type)
{
	type |= NFNL_SUBSYS_QUEUE << 8;
	return (struct message){ { FIRST_ATTRIBUTE, type, NLM_F_REQUEST } };
}

static void add(struct message *to, int type, const void *data, size_t length)
{
	struct nlattr *attribute = (void *)to + to->header.nlmsg_len;

	*attribute = (struct nlattr){ NLA_HDRLEN + length, type };
	memcpy(attribute + 1, data, length);
	to->header.nlmsg_len += NLA_ALIGN(attribute->nla_len);
}

static void post(int fd, const struct message *request)
{
	if (send(fd, request, request->header.nlmsg_len, 0) < 0)
		err(1, "send");
}

int main(int argc, char **argv)
{
	struct nfqnl_msg_config_params copy = { .copy_mode = NFQNL_COPY_META };
	struct nfqnl_msg_config_cmd command = { NFQNL_CFG_CMD_BIND };
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER), on = 1;
	__be32 flags = htonl(argc > 1 ? NFQA_CFG_F_GSO : 0);
	struct message request = message(NFQNL_MSG_CONFIG);
	struct message packet[8];

	setsockopt(fd, SOL_NETLINK, NETLINK_NO_ENOBUFS, &on, sizeof(on));
	add(&request, NFQA_CFG_CMD, &command, sizeof(command));
	add(&request, NFQA_CFG_PARAMS, &copy, sizeof(copy));
	add(&request, NFQA_CFG_FLAGS, &flags, sizeof(flags));
	add(&request, NFQA_CFG_MASK, &flags, sizeof(flags));
	post(fd, &request);
	dprintf(1, "bound\n");

	while (recv(fd, packet, sizeof(packet), 0) > 0) {
		/* A packet's first attribute is its header, which starts with its id. */
		struct nfqnl_msg_verdict_hdr verdict = { htonl(NF_ACCEPT) };

		if (packet->header.nlmsg_type == NLMSG_ERROR)
			errx(1, "the kernel refused a request");
		memcpy(&verdict.id, packet->attributes + NLA_HDRLEN, sizeof(verdict.id));
		request = message(NFQNL_MSG_VERDICT);
		add(&request, NFQA_VERDICT_HDR, &verdict, sizeof(verdict));
		post(fd, &request);
	}
	err(1, "recv");
}
