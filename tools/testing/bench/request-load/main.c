// SPDX-License-Identifier: GPL-2.0-only
/* One server thread, and clients that think between requests. Both addresses are this host's. */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "request.h"

#define STACK_SIZE (1 << 17)
/* Longer round trips share the last bucket. */
#define MAX_LATENCY_US 100000

static const char usage[] =
	"usage: request-load unsignalled|signalled|awaited FROM TO [NAME=NUMBER...]\n"
	"clients, think  how many, and their microseconds between requests (1, 0)\n"
	"tcp             1 for TCP instead of RC (0)\n"
	"paced           1 to run once for each line of input (0)\n"
	"warmup, ms, limit   milliseconds before, of and at most for the run (20, 100, 5000)";

static struct job job = { .clients = 1 };
static uint32_t think_us, tcp, paced, warmup_ms = 20, duration_ms = 100, limit_ms = 5000;

static const struct setting settings[] = {
	{ "clients", &job.clients, 1, MAX_CLIENTS },
	{ "think", &think_us, 0, 1000000 },
	{ "tcp", &tcp, 0, 1 },
	{ "paced", &paced, 0, 1 },
	{ "warmup", &warmup_ms, 0, MAX_MS },
	{ "ms", &duration_ms, 1, MAX_MS },
	{ "limit", &limit_ms, 1, MAX_MS },
	{}
};

static const struct transport *transport;
/* The clients and the main thread meet here before and after each run. */
static pthread_barrier_t barrier;
static uint64_t end_ns;
static _Atomic uint64_t total_latency_ns;
static _Atomic uint32_t histogram[MAX_LATENCY_US + 1];

static void ask_once(uint32_t client, uint32_t serial)
{
	uint32_t sent[MESSAGE_SIZE / 4], message[MESSAGE_SIZE / 4];
	uint64_t start, latency;

	for (int i = 0; i < MESSAGE_SIZE / 4; i++)
		sent[i] = (serial * MAX_CLIENTS + client) * (2 * i + 1);
	memcpy(message, sent, MESSAGE_SIZE);
	start = clock_ns();
	transport->call(client, (char *)message);
	latency = clock_ns() - start;
	if (memcmp(message, sent, MESSAGE_SIZE))
		errx(1, "wrong reply to request %u of client %u", serial, client);

	total_latency_ns += latency;
	histogram[latency / 1000 < MAX_LATENCY_US ? latency / 1000 : MAX_LATENCY_US]++;
	__atomic_fetch_add(&completed, 1, __ATOMIC_RELAXED);
	if (think_us)
		sleep_until(start + latency + think_us * 1000ULL);
}

static void *run_client(void *client)
{
	uint32_t serial = 0;

	while (true) {
		pthread_barrier_wait(&barrier);
		do {
			ask_once((uintptr_t)client, ++serial);
		} while (clock_ns() < end_ns);
		pthread_barrier_wait(&barrier);
	}
	return NULL;
}

static void run(void *context, uint64_t until_ns)
{
	end_ns = until_ns;
	total_latency_ns = 0;
	memset(histogram, 0, sizeof(histogram));
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
}

static void start_thread(void *(*function)(void *), uintptr_t argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	/* All memory is locked, so stacks are kept small. */
	pthread_attr_init(&attributes);
	check(pthread_attr_setstacksize(&attributes, STACK_SIZE), "pthread_attr_setstacksize");
	check(pthread_create(&thread, &attributes, function, (void *)argument), "pthread_create");
}

static void report_latency(void)
{
	uint64_t seen = 0;
	int us = 0;

	while (100 * seen < 99 * completed)
		seen += histogram[us++];
	dprintf(STDOUT_FILENO, "mean_us=%.2f\np99_us=%d\n", total_latency_ns / 1e3 / completed, us);
}

int main(int argc, char **argv)
{
	static const char * const modes[] = { "unsignalled", "signalled", "awaited", NULL };
	struct workload workload;

	if (argc < 4)
		errx(2, "%s", usage);
	job.signalling = parse_choice(argv[1], modes, usage);
	job.from = argv[2];
	job.to = argv[3];
	parse_settings(argv + 4, settings, usage);

	/* The usual slack would add up to 50 us to each think time. */
	check(prctl(PR_SET_TIMERSLACK, 1), "PR_SET_TIMERSLACK");
	transport = tcp ? &tcp_transport : &rdma_transport;
	transport->connect(&job);
	check(pthread_barrier_init(&barrier, NULL, job.clients + 1), "pthread_barrier_init");
	start_thread(transport->serve, 0);
	for (uint32_t i = 0; i < job.clients; i++)
		start_thread(run_client, i);
	/* Lock the libraries in memory: a page fault would make the guest wait for its host. */
	mlockall(MCL_CURRENT);

	workload = (struct workload){
		.run = run, .paced = paced,
		.warmup_ms = warmup_ms, .duration_ms = duration_ms, .limit_ms = limit_ms,
	};
	measure(&workload, transport->name);
	report_latency();
	return 0;
}
