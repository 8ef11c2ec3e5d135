// SPDX-License-Identifier: GPL-2.0-only
/* Registers and deregisters a page, in a PD that has connected QPs. */
#include <err.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/port.h"

#define PAGE 4096
#define WRITE_SIZE 64

static const char usage[] =
	"usage: region-load unused|used FROM TO [NAME=NUMBER...]\n"
	"A used region is the target of one WRITE from FROM. Both addresses are this host's.\n"
	"qps             QPs in the PD at TO (10)\n"
	"warmup, ms, limit   milliseconds before, of and at most for the run (5, 50, 60000)";

static uint32_t qps = 10, warmup_ms = 5, duration_ms = 50, limit_ms = 60000;

static const struct setting settings[] = {
	{ "qps", &qps, 1, 100000 },
	{ "warmup", &warmup_ms, 0, MAX_MS },
	{ "ms", &duration_ms, 1, MAX_MS },
	{ "limit", &limit_ms, 1, MAX_MS },
	{}
};

static struct port near, far;
static struct ibv_qp *writer;
static bool used;

static void write_to(const struct ibv_mr *mr)
{
	uint64_t words[WRITE_SIZE / 8] = { completed + 1 };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_RDMA_WRITE,
		.sg_list = &(struct ibv_sge){ (uintptr_t)words, sizeof(words) },
		.num_sge = 1,
		.send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)mr->addr, mr->rkey },
	};
	struct ibv_wc wc;

	qp_send(writer, &wr);
	cq_wait(writer->send_cq, &wc, 1, FOREVER);
	check_completion(&wc);
	if (memcmp(mr->addr, words, sizeof(words)))
		errx(1, "wrong data");
}

static void run(void *page, uint64_t until_ns)
{
	do {
		struct ibv_mr *mr = port_register(&far, page, PAGE);

		if (used)
			write_to(mr);
		check(ibv_dereg_mr(mr), "ibv_dereg_mr");
		completed++;
	} while (clock_ns() < until_ns);
}

static void create_qps(void)
{
	struct ibv_cq *near_cq = cq_create(&near, 1), *far_cq = cq_create(&far, 1);
	struct ibv_qp *qp = NULL;

	writer = qp_create(&near, IBV_QPT_RC, near_cq, near_cq, 1, 1);
	for (uint32_t i = 0; i < qps; i++) {
		qp = qp_create(&far, IBV_QPT_RC, far_cq, far_cq, 1, 1);
		qp_connect(&far, qp, near.gid, writer->qp_num);
	}
	qp_connect(&near, writer, far.gid, qp->qp_num);
}

int main(int argc, char **argv)
{
	static const char * const kinds[] = { "unused", "used", NULL };
	struct workload workload;

	if (argc < 4)
		errx(2, "%s", usage);
	used = parse_choice(argv[1], kinds, usage);
	parse_settings(argv + 4, settings, usage);
	near = port_open(argv[2]);
	far = port_open(argv[3]);
	/* Lock the libraries in memory: a page fault would make the guest wait for its host. */
	mlockall(MCL_CURRENT);
	create_qps();

	workload = (struct workload){
		.run = run, .context = allocate(PAGE),
		.warmup_ms = warmup_ms, .duration_ms = duration_ms, .limit_ms = limit_ms,
	};
	measure(&workload, "rdma");
	return 0;
}
