// SPDX-License-Identifier: GPL-2.0-only
/* A load generator for RC and TCP that sleeps unless told to spin, and checks its data. */
#include <err.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "load.h"

#define PORT "18600"
#define MAX_FLOWS 64

static const char usage[] =
	"usage: rdma-load serve ADDRESS\n"
	"       rdma-load write|read|send|ping FROM TO [NAME=NUMBER...]\n"
	"size, offset    of a message, and of its buffer in a page (65536, 0)\n"
	"depth, signal   messages in flight, and per completion (64, 16)\n"
	"qps, mrs        QPs and regions that messages take turns on (1, 1)\n"
	"rdma, tcp       flows of each kind (1, 0)\n"
	"window          1 to count for ms from the last flow's start, not to the end (0)\n"
	"stagger         milliseconds between their starts (0)\n"
	"spin, realtime  1 for a client that spins on its CQ, and for SCHED_FIFO (0, 0)\n"
	"paced           1 to run once for each line of input (0)\n"
	"messages        to send at most, if ms has not ended the run by then (no limit)\n"
	"warmup, ms, limit   milliseconds before, of and at most for the run (20, 200, 60000)";

static struct job job = { .size = 65536, .depth = 64, .signal = 16, .qps = 1, .mrs = 1 };
static uint32_t rdma_flows = 1, tcp_flows, warmup_ms = 20, duration_ms = 200, limit_ms = 60000;
static uint32_t window, stagger_ms, spin, realtime, paced, max_messages = UINT32_MAX;

static const struct setting settings[] = {
	{ "size", &job.size, 1, MAX_SIZE },
	{ "offset", &job.offset, 0, MAX_OFFSET },
	{ "depth", &job.depth, 1, MAX_DEPTH },
	{ "signal", &job.signal, 1, MAX_DEPTH },
	{ "qps", &job.qps, 1, MAX_QPS },
	{ "mrs", &job.mrs, 1, MAX_MRS },
	{ "rdma", &rdma_flows, 0, MAX_FLOWS },
	{ "tcp", &tcp_flows, 0, MAX_FLOWS },
	{ "window", &window, 0, 1 },
	{ "stagger", &stagger_ms, 0, MAX_MS },
	{ "spin", &spin, 0, 1 },
	{ "realtime", &realtime, 0, 1 },
	{ "paced", &paced, 0, 1 },
	{ "messages", &max_messages, 1, UINT32_MAX },
	{ "warmup", &warmup_ms, 0, MAX_MS },
	{ "ms", &duration_ms, 1, MAX_MS },
	{ "limit", &limit_ms, 1, MAX_MS },
	{}
};

/* The server calls this too, on the job that a client has sent. */
static void check_job(void)
{
	for (const struct setting *setting = settings; setting->name; setting++)
		if (*setting->value < setting->min || *setting->value > setting->max)
			errx(2, "%s is out of range", setting->name);
	if (job.operation >= OPERATIONS)
		errx(2, "%s", usage);
	if (stagger_ms && (warmup_ms || !window))
		errx(2, "stagger needs warmup=0 and window=1");
	if (job.depth % job.signal)
		errx(2, "depth must be a multiple of signal");
	if (max_messages != UINT32_MAX && (job.signal > 1 || job.operation == OP_PING))
		errx(2, "messages needs signal=1, and write, read or send");
	if (job.qps > 1 && (job.signal > 1 || job.operation > OP_READ))
		errx(2, "several QPs need signal=1, and write or read");
}

static struct addrinfo *resolve(const char *address, const char *port)
{
	struct addrinfo *found, hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST };

	if (getaddrinfo(address, port, &hints, &found))
		errx(2, "'%s' is not an IP address", address);
	return found;
}

static int bound_socket(const char *address, const char *port)
{
	struct addrinfo *local = resolve(address, port);
	int fd = socket(local->ai_family, SOCK_STREAM, 0);
	int on = 1;

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	if (bind(fd, local->ai_addr, local->ai_addrlen))
		err(1, "%s", address);
	freeaddrinfo(local);
	return fd;
}

static const struct transport *begin_flow(struct flow *flow)
{
	flow->job = job;
	flow->source = allocate(job.offset + job.size) + job.offset;
	flow->sink = allocate(job.offset + job.size) + job.offset;
	fill_pattern(flow->source, job.size);
	return job.tcp ? &tcp_transport : &rdma_transport;
}

static bool fork_child(void)
{
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (!pid)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return !pid;
}

static void serve(const char *address)
{
	int listener = bound_socket(address, PORT);
	struct flow flow = {};

	if (listen(listener, 2 * MAX_FLOWS))
		err(1, "listen");
	signal(SIGCHLD, SIG_IGN);
	dprintf(STDOUT_FILENO, "serving on %s, TCP port %s\n", address, PORT);
	while (true) {
		flow.socket = accept(listener, NULL, NULL);
		if (flow.socket < 0)
			err(1, "accept");
		if (fork_child())
			break;
		close(flow.socket);
	}
	close(listener);
	for (uint32_t *word = (uint32_t *)&job; word < (uint32_t *)(&job + 1); word++)
		*word = receive_word(&flow);
	check_job();
	begin_flow(&flow)->serve(&flow);
}

static void run_flow(const char *from, const char *to, int index, int barrier[2])
{
	struct workload workload = {
		.warmup_ms = warmup_ms, .duration_ms = duration_ms, .limit_ms = limit_ms,
		.windowed = window, .paced = paced,
		.lead_ms = (uint64_t)stagger_ms * (rdma_flows + tcp_flows - 1 - index),
	};
	struct flow flow = {
		.socket = bound_socket(from, NULL), .spins = spin, .max_messages = max_messages,
	};
	const struct transport *transport = begin_flow(&flow);
	struct addrinfo *server = resolve(to, PORT);
	int unsent = 2 * job.size;
	char nothing;

	/* A long backlog would let a TCP flow run on alone after the others have ended. */
	if (rdma_flows + tcp_flows > 1)
		setsockopt(flow.socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent, sizeof(unsent));
	if (connect(flow.socket, server->ai_addr, server->ai_addrlen))
		err(1, "%s", to);
	for (uint32_t *word = (uint32_t *)&job; word < (uint32_t *)(&job + 1); word++)
		send_word(&flow, *word);
	transport->connect(&flow, &workload);

	/* The read returns EOF once every flow has connected and closed its end. */
	close(barrier[1]);
	if (read(barrier[0], &nothing, 1))
		err(1, "barrier");
	if (stagger_ms)
		sleep_until(clock_ns() + index * NS_PER_MS * stagger_ms);
	if (realtime)
		check(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }), "SCHED_FIFO");
	measure(&workload, transport->name);
	transport->finish(&flow);
}

static int run_flows(const char *from, const char *to)
{
	int barrier[2], status;
	bool failed = false;

	if (pipe(barrier))
		err(1, "pipe");
	for (int i = 0; i < rdma_flows + tcp_flows; i++) {
		if (fork_child()) {
			job.tcp = i >= rdma_flows;
			run_flow(from, to, i, barrier);
			exit(0);
		}
	}
	close(barrier[1]);
	while (wait(&status) > 0)
		failed |= status != 0;
	return failed;
}

int main(int argc, char **argv)
{
	static const char * const operations[] = { "write", "read", "send", "ping", NULL };

	if (argc == 3 && !strcmp(argv[1], "serve")) {
		serve(argv[2]);
		return 0;
	}
	if (argc < 4)
		errx(2, "%s", usage);
	job.operation = parse_choice(argv[1], operations, usage);
	parse_settings(argv + 4, settings, usage);
	check_job();
	return run_flows(argv[2], argv[3]);
}
