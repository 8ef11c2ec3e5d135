// SPDX-License-Identifier: GPL-2.0-only
/* The same requests over TCP, with epoll at the server. */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "request.h"

static int clients[MAX_CLIENTS], epoll;

static void send_message(int fd, const char *message)
{
	if (send(fd, message, MESSAGE_SIZE, MSG_NOSIGNAL) != MESSAGE_SIZE)
		err(1, "send");
}

static void receive_message(int fd, char *message)
{
	if (recv(fd, message, MESSAGE_SIZE, MSG_WAITALL) != MESSAGE_SIZE)
		errx(1, "the other end has gone");
}

static void *tcp_serve(void *unused)
{
	struct epoll_event events[16];
	char message[MESSAGE_SIZE];
	int count;

	while ((count = epoll_wait(epoll, events, 16, -1)) > 0) {
		for (int i = 0; i < count; i++) {
			receive_message(events[i].data.fd, message);
			send_message(events[i].data.fd, message);
		}
	}
	err(1, "epoll_wait");
}

static void tcp_call(uint32_t client, char *message)
{
	send_message(clients[client], message);
	receive_message(clients[client], message);
}

static int bound_socket(const char *address)
{
	struct sockaddr_in local = { .sin_family = AF_INET };
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	if (!inet_pton(AF_INET, address, &local.sin_addr))
		errx(2, "'%s' is not an IPv4 address", address);
	check(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "TCP_NODELAY");
	check(bind(fd, (struct sockaddr *)&local, sizeof(local)), address);
	return fd;
}

static void tcp_connect_all(const struct job *job)
{
	int listener = bound_socket(job->to);
	struct sockaddr_in server;
	socklen_t length = sizeof(server);

	epoll = epoll_create1(0);
	check(listen(listener, 1), "listen");
	check(getsockname(listener, (struct sockaddr *)&server, &length), "getsockname");
	for (uint32_t i = 0; i < job->clients; i++) {
		struct epoll_event event = { EPOLLIN };

		clients[i] = bound_socket(job->from);
		check(connect(clients[i], (struct sockaddr *)&server, length), job->to);
		event.data.fd = accept(listener, NULL, NULL);
		check(epoll_ctl(epoll, EPOLL_CTL_ADD, event.data.fd, &event), "accept");
	}
	close(listener);
}

const struct transport tcp_transport = { "tcp", tcp_connect_all, tcp_serve, tcp_call };
