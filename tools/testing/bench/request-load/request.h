/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef REQUEST_LOAD_H
#define REQUEST_LOAD_H

#include "../lib/measure.h"

#define MESSAGE_SIZE 64
#define MAX_CLIENTS 256

/* This says how both ends signal and wait for their send completions. */
enum signalling { UNSIGNALLED, SIGNALLED, AWAITED };

struct job {
	const char *from;
	const char *to;
	uint32_t clients;
	uint32_t signalling;
};

struct transport {
	const char *name;
	void (*connect)(const struct job *job);
	/* This is the server's thread, which echoes every request. */
	void *(*serve)(void *unused);
	/* A client's thread calls this. The reply overwrites the message. */
	void (*call)(uint32_t client, char *message);
};

extern const struct transport rdma_transport, tcp_transport;

#endif
