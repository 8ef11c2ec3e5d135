// SPDX-License-Identifier: GPL-2.0-only
/* Short runs of mixed RC requests, each on a fresh pair of QPs, and how each run ended. */
#include <arpa/inet.h>
#include <endian.h>
#include <err.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/port.h"

#define TCP_PORT 18601
#define REQUESTS 64
#define DEPTH 16
#define MAX_SIZE 8192
#define MAX_THREADS 64

static const char usage[] =
	"usage: stall-load serve ADDRESS\n"
	"       stall-load ask ADDRESS SERVER [NAME=NUMBER...]\n"
	"first, last     the runs, whose numbers are their seeds (1, 200)\n"
	"threads         runs at a time (8)\n"
	"fences          percent of requests that have one (0)\n"
	"quiet           milliseconds without a completion that make a stall (3000)";

static uint32_t next_run = 1, last_run = 200, threads = 8, fences, quiet_ms = 3000;

static const struct setting settings[] = {
	{ "first", &next_run, 1, 1000000 },
	{ "last", &last_run, 1, 1000000 },
	{ "threads", &threads, 1, MAX_THREADS },
	{ "fences", &fences, 0, 100 },
	{ "quiet", &quiet_ms, 1, MAX_MS },
	{}
};

/* Request i takes its data from source + i at one end, and leaves it in slots[i] at the other. */
struct memory {
	uint64_t counter;
	char slots[REQUESTS][MAX_SIZE];
	char source[MAX_SIZE + REQUESTS];
};

/* What each end tells the other, in big-endian numbers. */
struct greeting {
	union ibv_gid gid;
	uint64_t address;
	uint32_t rkey;
	uint32_t qpn;
	uint64_t seed;
};

struct run {
	int socket;
	struct greeting peer;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct memory *memory;
	struct request {
		enum ibv_wr_opcode opcode;
		uint32_t size;
		unsigned int flags;
	} plan[REQUESTS];
};

static struct port port;
static struct sockaddr_in server = { .sin_family = AF_INET };

static void plan(struct run *run, unsigned int seed)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_WRITE, IBV_WR_SEND, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
	};

	for (int i = 0; i < REQUESTS; i++) {
		struct request *request = &run->plan[i];

		request->opcode = opcodes[rand_r(&seed) % 4];
		request->size = request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ?
				sizeof(uint64_t) : 1 + rand_r(&seed) % MAX_SIZE;
		if (rand_r(&seed) % 2 || !((i + 1) % (DEPTH / 2)))
			request->flags |= IBV_SEND_SIGNALED;
		if (rand_r(&seed) % 100 < fences)
			request->flags |= IBV_SEND_FENCE;
	}
}

static void tell(const struct run *run, const void *data, size_t size)
{
	if (send(run->socket, data, size, MSG_NOSIGNAL) != size)
		err(1, "send");
}

static bool hear(const struct run *run, void *data, size_t size)
{
	return recv(run->socket, data, size, MSG_WAITALL) == size;
}

static void open_run(struct run *run, unsigned int seed)
{
	struct ibv_cq *cq = cq_create(&port, REQUESTS);

	plan(run, seed);
	run->memory = need(calloc(1, sizeof(*run->memory)), "calloc");
	fill_pattern(run->memory->source, sizeof(run->memory->source));
	run->mr = port_register(&port, run->memory, sizeof(*run->memory));
	run->qp = qp_create(&port, IBV_QPT_RC, cq, cq, DEPTH, REQUESTS);
}

static void greet(const struct run *run, unsigned int seed)
{
	struct greeting own = {
		port.gid, htobe64((uintptr_t)run->memory), htonl(run->mr->rkey),
		htonl(run->qp->qp_num), htobe64(seed),
	};

	tell(run, &own, sizeof(own));
}

static void close_run(struct run *run)
{
	struct ibv_cq *cq = run->qp->send_cq;

	close(run->socket);
	check(ibv_destroy_qp(run->qp), "ibv_destroy_qp");
	cq_destroy(cq);
	check(ibv_dereg_mr(run->mr), "ibv_dereg_mr");
	free(run->memory);
}

static bool is_fetch(const struct request *request)
{
	return request->opcode != IBV_WR_RDMA_WRITE && request->opcode != IBV_WR_SEND;
}

static void report_difference(const struct request *request, int index, const char *found,
			      const char *expected)
{
	uint32_t first = 0, end = request->size, zeroes = 0;

	while (found[first] == expected[first])
		first++;
	while (found[end - 1] == expected[end - 1])
		end--;
	for (uint32_t i = first; i < end; i++)
		zeroes += !found[i];
	warnx("request %d, opcode %d, %u bytes: wrong from %u to %u, with %u zeroes", index,
	      request->opcode, request->size, first, end, zeroes);
}

static bool data_is_right(const struct run *run, bool requester)
{
	const struct memory *memory = run->memory;
	uint64_t additions = 0;

	for (int i = 0; i < REQUESTS; i++) {
		const struct request *request = &run->plan[i];
		bool atomic = request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
		const void *expected = atomic ? (void *)&additions : memory->source + i;

		if (is_fetch(request) == requester &&
		    memcmp(memory->slots[i], expected, request->size)) {
			report_difference(request, i, memory->slots[i], expected);
			return false;
		}
		additions += atomic;
	}
	return requester || memory->counter == additions;
}

static void *respond(void *socket)
{
	struct run run = { .socket = (intptr_t)socket };
	char right;

	if (!hear(&run, &run.peer, sizeof(run.peer))) {
		close(run.socket);
		return NULL;
	}
	open_run(&run, be64toh(run.peer.seed));
	for (int i = 0; i < REQUESTS; i++) {
		struct ibv_sge sge = { (uintptr_t)run.memory->slots[i], MAX_SIZE, run.mr->lkey };

		if (run.plan[i].opcode == IBV_WR_SEND)
			qp_receive(run.qp, i, sge);
	}
	qp_connect(&port, run.qp, run.peer.gid, ntohl(run.peer.qpn));
	greet(&run, 0);
	/* A requester that did not finish closes the connection and sends nothing. */
	if (hear(&run, &right, 1)) {
		right = data_is_right(&run, false);
		tell(&run, &right, 1);
	}
	close_run(&run);
	return NULL;
}

static void serve(void)
{
	int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
	pthread_t thread;
	intptr_t fd;

	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	check(bind(listener, (struct sockaddr *)&server, sizeof(server)), "bind");
	check(listen(listener, MAX_THREADS), "listen");
	dprintf(STDOUT_FILENO, "serving on TCP port %d\n", TCP_PORT);
	while ((fd = accept(listener, NULL, NULL)) >= 0) {
		check(pthread_create(&thread, NULL, respond, (void *)fd), "pthread_create");
		pthread_detach(thread);
	}
	err(1, "accept");
}

static void post(const struct run *run, int index)
{
	const struct request *request = &run->plan[index];
	uint64_t remote = be64toh(run->peer.address), local = (uintptr_t)run->memory;
	size_t from = offsetof(struct memory, source) + index;
	size_t to = offsetof(struct memory, slots) + index * MAX_SIZE;
	bool fetch = is_fetch(request);
	struct ibv_sge sge = { local + (fetch ? to : from), request->size, run->mr->lkey };
	struct ibv_send_wr wr = {
		.wr_id = index,
		.opcode = request->opcode,
		.sg_list = &sge,
		.num_sge = 1,
		.send_flags = request->flags,
		.wr.rdma = { remote + (fetch ? from : to), ntohl(run->peer.rkey) },
	};

	if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = remote + offsetof(struct memory, counter);
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = ntohl(run->peer.rkey);
	}
	qp_send(run->qp, &wr);
}

static const char *outcome(const struct run *run)
{
	struct ibv_wc wc;
	char right = 0;

	for (int posted = 0, done = 0; done < REQUESTS; done = wc.wr_id + 1) {
		while (posted < REQUESTS && posted - done < DEPTH)
			post(run, posted++);
		if (!cq_wait(run->qp->send_cq, &wc, 1, quiet_ms))
			return "stalled";
		if (wc.status) {
			warnx("completion: %s", ibv_wc_status_str(wc.status));
			return "failed";
		}
		if (wc.wr_id < done || wc.wr_id >= posted)
			return "corrupt";
	}
	tell(run, &right, 1);
	if (!hear(run, &right, 1))
		errx(1, "the server has gone");
	return right && data_is_right(run, true) ? "completed" : "corrupt";
}

static void *ask(void *unused)
{
	uint32_t seed;

	while ((seed = __atomic_fetch_add(&next_run, 1, __ATOMIC_RELAXED)) <= last_run) {
		struct run run = { .socket = socket(AF_INET, SOCK_STREAM, 0) };

		dprintf(STDOUT_FILENO, "run %u began\n", seed);
		check(connect(run.socket, (struct sockaddr *)&server, sizeof(server)), "connect");
		open_run(&run, seed);
		greet(&run, seed);
		if (!hear(&run, &run.peer, sizeof(run.peer)))
			errx(1, "the server has gone");
		qp_connect(&port, run.qp, run.peer.gid, ntohl(run.peer.qpn));
		dprintf(STDOUT_FILENO, "run %u %s\n", seed, outcome(&run));
		close_run(&run);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	bool serving = argc == 3 && !strcmp(argv[1], "serve");
	pthread_t askers[MAX_THREADS];

	if (!serving && (argc < 4 || strcmp(argv[1], "ask")))
		errx(2, "%s", usage);
	server.sin_port = htons(TCP_PORT);
	if (!inet_pton(AF_INET, argv[serving ? 2 : 3], &server.sin_addr))
		errx(2, "the server's address must be IPv4");
	port = port_open(argv[2]);
	if (serving)
		serve();

	parse_settings(argv + 4, settings, usage);
	for (uint32_t i = 0; i < threads; i++)
		check(pthread_create(&askers[i], NULL, ask, NULL), "pthread_create");
	for (uint32_t i = 0; i < threads; i++)
		pthread_join(askers[i], NULL);
	return 0;
}
