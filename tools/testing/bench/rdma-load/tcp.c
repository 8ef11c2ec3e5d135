// SPDX-License-Identifier: GPL-2.0-only
/* The flow's TCP connection, and the same workloads over it for comparison. */
#include <err.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "load.h"

/* A message's first byte tells the server whether to answer. The rest is the pattern. */
enum { MORE = 1, ANSWER, ANSWER_AND_END };

void send_bytes(const struct flow *flow, const void *data, size_t size)
{
	if (send(flow->socket, data, size, MSG_NOSIGNAL) != size)
		err(1, "send");
}

void receive_bytes(const struct flow *flow, void *data, size_t size)
{
	if (recv(flow->socket, data, size, MSG_WAITALL) != size)
		errx(1, "the other end has gone");
}

void send_word(const struct flow *flow, uint32_t word)
{
	word = htonl(word);
	send_bytes(flow, &word, sizeof(word));
}

uint32_t receive_word(const struct flow *flow)
{
	uint32_t word;

	receive_bytes(flow, &word, sizeof(word));
	return ntohl(word);
}

static size_t answer_size(const struct flow *flow)
{
	return flow->job.operation == OP_PING ? flow->job.size : 1;
}

static void tcp_serve(struct flow *flow)
{
	char kind;

	do {
		receive_bytes(flow, flow->sink, flow->job.size);
		kind = flow->sink[0];
		if (kind == ANSWER_AND_END) {
			flow->sink[0] = flow->source[0];
			check_pattern(flow->sink, flow->job.size);
		}
		if (kind != MORE)
			send_bytes(flow, flow->source, answer_size(flow));
	} while (kind != ANSWER_AND_END);
}

static void send_message(struct flow *flow, char kind)
{
	flow->source[0] = kind;
	send_bytes(flow, flow->source, flow->job.size);
	if (kind != MORE)
		receive_bytes(flow, flow->sink, answer_size(flow));
	completed++;
}

static void tcp_run(void *context, uint64_t until_ns)
{
	struct flow *flow = context;
	bool one_at_a_time = flow->job.operation == OP_PING || flow->job.depth == 1;

	do {
		for (int i = 0; i < flow->job.signal; i++)
			send_message(flow, one_at_a_time ? ANSWER : MORE);
	} while (clock_ns() < until_ns && completed + 1 < flow->max_messages);
	send_message(flow, ANSWER);
}

static void tcp_connect(struct flow *flow, struct workload *workload)
{
	workload->run = tcp_run;
	workload->context = flow;
}

static void tcp_finish(struct flow *flow)
{
	send_message(flow, ANSWER_AND_END);
}

const struct transport tcp_transport = { "tcp", tcp_serve, tcp_connect, tcp_finish };
