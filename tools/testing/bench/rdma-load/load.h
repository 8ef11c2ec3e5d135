/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDMA_LOAD_H
#define RDMA_LOAD_H

#include <netinet/in.h>

#include "../lib/measure.h"

enum operation { OP_WRITE, OP_READ, OP_SEND, OP_PING, OPERATIONS };

/* The client sends this to the server, as big-endian words. */
struct job {
	uint32_t tcp;
	uint32_t operation;
	uint32_t size;
	uint32_t offset;
	uint32_t depth;
	uint32_t signal;
	uint32_t qps;
	uint32_t mrs;
};

#define MAX_SIZE (1 << 24)
#define MAX_OFFSET 4095
#define MAX_DEPTH 1024
#define MAX_QPS 10000
#define MAX_MRS 1000000

/* One end of one flow. Its TCP connection carries set-up, or the data of a TCP job. */
struct flow {
	struct job job;
	int socket;
	bool spins;
	/* The client stops sending after this many messages, even if it has time left. */
	uint32_t max_messages;
	char *source;
	char *sink;
};

/* A transport's client prepares the workload, and checks the data afterwards. */
struct transport {
	const char *name;
	void (*serve)(struct flow *flow);
	void (*connect)(struct flow *flow, struct workload *workload);
	void (*finish)(struct flow *flow);
};

extern const struct transport rdma_transport, tcp_transport;

/* These exit on failure. */
void send_bytes(const struct flow *flow, const void *data, size_t size);
void receive_bytes(const struct flow *flow, void *data, size_t size);
void send_word(const struct flow *flow, uint32_t word);
uint32_t receive_word(const struct flow *flow);

#endif
