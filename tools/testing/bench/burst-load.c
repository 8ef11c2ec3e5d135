// SPDX-License-Identifier: GPL-2.0-only
/* Posts all its messages at once, and counts those that arrive. Both addresses are this host's. */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/port.h"

#define MAX_QPS 256
/* Each message starts at its own place in the pattern. */
#define SHIFTS 250

static const char usage[] =
	"usage: burst-load uc|ud|read FROM TO [NAME=NUMBER...]\n"
	"The data goes from FROM to TO, so it is TO that asks for a READ.\n"
	"size, count     of the messages (1024, 1000)\n"
	"qps             QPs that they take turns on (1)\n"
	"quiet           milliseconds without an arrival after which the rest are lost (2000)\n"
	"limit           milliseconds at most for the run (60000)";

enum service { UC, UD, READ };

static uint32_t size = 1024, count = 1000, qps = 1, quiet_ms = 2000, limit_ms = 60000;

static const struct setting settings[] = {
	{ "size", &size, 1, 1 << 24 },
	{ "count", &count, 1, 16384 },
	{ "qps", &qps, 1, MAX_QPS },
	{ "quiet", &quiet_ms, 1, MAX_MS },
	{ "limit", &limit_ms, 1, MAX_MS },
	{}
};

static struct side {
	struct port port;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct ibv_qp *qps[MAX_QPS];
} source, sink;

static enum service service;
static struct ibv_ah *ah;
static uint32_t header_size, faults;
static struct ibv_wc *arrivals;

static struct ibv_sge message(uint32_t index)
{
	return (struct ibv_sge){ (uintptr_t)source.mr->addr + index % SHIFTS, size,
				 source.mr->lkey };
}

static struct ibv_sge slot(uint64_t index)
{
	return (struct ibv_sge){ (uintptr_t)sink.mr->addr + index * (header_size + size),
				 header_size + size, sink.mr->lkey };
}

static void open_side(struct side *side, const char *address, size_t bytes)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_RC };
	uint32_t depth = (count + qps - 1) / qps;

	side->port = port_open(address);
	side->cq = cq_create(&side->port, count);
	side->mr = port_register(&side->port, allocate(bytes), bytes);
	for (uint32_t i = 0; i < qps; i++)
		side->qps[i] = qp_create(&side->port, types[service], side->cq, side->cq, depth,
					 depth);
}

static void prepare(const char *from, const char *to)
{
	struct ibv_ah_attr path;

	header_size = service == UD ? sizeof(struct ibv_grh) : 0;
	open_side(&source, from, size + SHIFTS);
	open_side(&sink, to, (size_t)count * (header_size + size));
	fill_pattern(source.mr->addr, size + SHIFTS);
	for (uint32_t i = 0; i < qps; i++) {
		qp_connect(&source.port, source.qps[i], sink.port.gid, sink.qps[i]->qp_num);
		qp_connect(&sink.port, sink.qps[i], source.port.gid, source.qps[i]->qp_num);
	}
	path = port_path(&source.port, sink.port.gid);
	ah = need(ibv_create_ah(source.port.pd, &path), "ibv_create_ah");
	for (uint32_t i = 0; service != READ && i < count; i++)
		qp_receive(sink.qps[i % qps], i, slot(i));
	arrivals = (struct ibv_wc *)allocate(count * sizeof(*arrivals));
}

static void post(uint32_t index)
{
	struct ibv_sge sge = message(index);
	struct ibv_send_wr wr = {
		.wr_id = index,
		.opcode = IBV_WR_SEND_WITH_IMM,
		.sg_list = &sge,
		.num_sge = 1,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = htonl(index),
		.wr.ud = { ah, sink.qps[index % qps]->qp_num, PORT_QKEY },
	};

	if (service == READ) {
		wr.opcode = IBV_WR_RDMA_READ;
		wr.wr.rdma.remote_addr = sge.addr;
		wr.wr.rdma.rkey = source.mr->rkey;
		sge = slot(index);
	}
	qp_send((service == READ ? &sink : &source)->qps[index % qps], &wr);
}

static void run(void *context, uint64_t until_ns)
{
	for (uint32_t i = 0; i < count; i++)
		post(i);
	while (completed < count && cq_wait(sink.cq, &arrivals[completed], 1, quiet_ms))
		completed++;
}

/* Counts an error. Only the first one is printed. */
static bool holds(bool condition, const char *fault)
{
	if (!condition && !faults++)
		warnx("%s", fault);
	return condition;
}

static bool succeeded(const struct ibv_wc *wc)
{
	return holds(!wc->status, ibv_wc_status_str(wc->status));
}

static void check_sends(void)
{
	struct ibv_wc wc;

	for (uint32_t i = 0; service != READ && i < count; i++) {
		if (!holds(cq_wait(source.cq, &wc, 1, limit_ms), "a send never completed"))
			return;
		succeeded(&wc);
	}
}

static bool is_intact(const struct ibv_wc *wc, uint32_t index)
{
	return (service == READ || wc->byte_len == header_size + size) &&
	       !memcmp((char *)(uintptr_t)slot(wc->wr_id).addr + header_size,
		       (char *)(uintptr_t)message(index).addr, size);
}

static uint32_t count_intact(void)
{
	bool *seen = need(calloc(count, sizeof(*seen)), "calloc");
	uint32_t intact = 0;

	for (const struct ibv_wc *wc = arrivals; wc < arrivals + completed; wc++) {
		uint32_t index = service == READ ? wc->wr_id : ntohl(wc->imm_data);

		if (succeeded(wc) && holds(index < count && !seen[index], "a stray message") &&
		    holds(is_intact(wc, index), "wrong data")) {
			seen[index] = true;
			intact++;
		}
	}
	free(seen);
	return intact;
}

int main(int argc, char **argv)
{
	static const char * const services[] = { "uc", "ud", "read", NULL };

	if (argc < 4)
		errx(2, "%s", usage);
	service = parse_choice(argv[1], services, usage);
	parse_settings(argv + 4, settings, usage);
	prepare(argv[2], argv[3]);
	/* Lock the libraries in memory: a page fault would make the guest wait for its host. */
	mlockall(MCL_CURRENT);

	measure(&(struct workload){ .run = run, .limit_ms = limit_ms }, "rdma");
	check_sends();
	dprintf(STDOUT_FILENO, "lost=%u\n", count - count_intact());
	dprintf(STDOUT_FILENO, "faults=%u\n", faults);
	return 0;
}
