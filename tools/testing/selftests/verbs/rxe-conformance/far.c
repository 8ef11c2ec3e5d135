// SPDX-License-Identifier: GPL-2.0-only
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/socket.h>

#include "far.h"

#define SERVER_PORT	"18600"

enum far_action {
	FAR_CONNECT,
	FAR_STORE,
	FAR_LOAD,
	FAR_POST_RECV,
	FAR_NEXT_RECV,
	FAR_OPEN_WINDOW,
	FAR_JOIN,
};

/* Travels in both directions as it lies in memory: both hosts run the same binary. */
struct far_call {
	enum far_action action;
	bool ipv6;
	struct setup setup;
	struct address address;
	u32 offset;
	u32 len;
	struct layout layout;
	struct ibv_wc wc;
	u32 rkey;
};

static struct endpoint far;
static int control = -1;

void layout_to_sges(const struct layout *layout, const struct endpoint *ep, struct ibv_sge *sges)
{
	for (u32 i = 0; i < layout->count; i++)
		sges[i] = sge_at(ep, layout->piece[i].offset, layout->piece[i].len);
}

static void put(const void *bytes, size_t len)
{
	CHECK_EQ(send(control, bytes, len, MSG_NOSIGNAL), len);
}

static void get(void *bytes, size_t len)
{
	if (len)
		CHECK_EQ(recv(control, bytes, len, MSG_WAITALL), len);
}

static void *far_range(const struct far_call *call)
{
	CHECK_LE((u64)call->offset + call->len, far.setup.buffer_len);
	return far.buffer + call->offset;
}

static void execute(struct far_call *call)
{
	struct ibv_sge sges[MAX_SGE];

	switch (call->action) {
	case FAR_CONNECT:
		options.ipv6 = call->ipv6;
		endpoint_open(&far, options.far_device, &call->setup);
		endpoint_connect(&far, &call->address);
		call->address = endpoint_address(&far);
		break;
	case FAR_STORE:
		get(far_range(call), call->len);
		break;
	case FAR_LOAD:
		put(far_range(call), call->len);
		break;
	case FAR_POST_RECV:
		CHECK_LE(call->layout.count, MAX_SGE);
		layout_to_sges(&call->layout, &far, sges);
		post_recv_list(&far, sges, call->layout.count);
		break;
	case FAR_NEXT_RECV:
		call->wc = RECV_DONE(&far);
		break;
	case FAR_OPEN_WINDOW:
		call->rkey = open_window(&far, 0, far.setup.buffer_len, ACCESS_REMOTE)->rkey;
		break;
	case FAR_JOIN:
		CHECK_EQ(ibv_attach_mcast(far.qp, &call->address.gid, 0), 0);
		break;
	}
}

static int open_socket(const char *host, struct addrinfo **info)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST };
	int on = 1;
	int fd;

	CHECK_EQ(getaddrinfo(host, SERVER_PORT, &hints, info), 0);
	fd = socket((*info)->ai_family, SOCK_STREAM, 0);
	CHECK(fd >= 0);
	CHECK(!setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
	CHECK(!setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
	return fd;
}

void far_serve(const char *address)
{
	struct addrinfo *info;
	int listener = open_socket(address, &info);
	struct far_call call;

	CHECK(!bind(listener, info->ai_addr, info->ai_addrlen));
	CHECK(!listen(listener, 4));
	signal(SIGCHLD, SIG_IGN);
	for (;;) {
		control = accept(listener, NULL, NULL);
		CHECK(control >= 0);
		if (!fork())
			break;
		close(control);
	}

	close(listener);
	while (recv(control, &call, sizeof(call), MSG_WAITALL) == sizeof(call)) {
		execute(&call);
		put(&call, sizeof(call));
	}
	exit(EXIT_SUCCESS);
}

static void call_far(struct far_call *call)
{
	if (!options.server) {
		execute(call);
		return;
	}
	put(call, sizeof(*call));
	get(call, sizeof(*call));
}

void far_connect(struct endpoint *near, const struct setup *setup)
{
	struct far_call call = { .action = FAR_CONNECT, .ipv6 = options.ipv6, .setup = *setup };
	struct addrinfo *info;

	if (options.server) {
		control = open_socket(options.server, &info);
		WAIT_UNTIL(!connect(control, info->ai_addr, info->ai_addrlen));
		freeaddrinfo(info);
	}
	endpoint_open(near, options.near_device, setup);
	call.address = endpoint_address(near);
	call_far(&call);
	endpoint_connect(near, &call.address);
}

void far_store(u32 offset, const void *bytes, u32 len)
{
	struct far_call call = { .action = FAR_STORE, .offset = offset, .len = len };

	if (!options.server) {
		memcpy(far_range(&call), bytes, len);
		return;
	}
	put(&call, sizeof(call));
	put(bytes, len);
	get(&call, sizeof(call));
}

void far_load(u32 offset, void *bytes, u32 len)
{
	struct far_call call = { .action = FAR_LOAD, .offset = offset, .len = len };

	if (!options.server) {
		memcpy(bytes, far_range(&call), len);
		return;
	}
	put(&call, sizeof(call));
	get(bytes, len);
	get(&call, sizeof(call));
}

void far_post_recv(const struct layout *layout)
{
	struct far_call call = { .action = FAR_POST_RECV, .layout = *layout };

	call_far(&call);
}

struct ibv_wc far_next_recv(void)
{
	struct far_call call = { .action = FAR_NEXT_RECV };

	call_far(&call);
	return call.wc;
}

u32 far_open_window(void)
{
	struct far_call call = { .action = FAR_OPEN_WINDOW };

	call_far(&call);
	return call.rkey;
}

void far_join(const union ibv_gid *group)
{
	struct far_call call = { .action = FAR_JOIN, .address.gid = *group };

	call_far(&call);
}
