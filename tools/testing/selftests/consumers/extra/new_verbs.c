// SPDX-License-Identifier: GPL-2.0-only
/* Prefetch, ATOMIC WRITE and FLUSH through a library that has them, on a QP wired to itself. */
#include <err.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGES	16
#define ACCESS	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_FLUSH_GLOBAL)

#define CHECK(cond) check(cond, #cond)

static void check(bool holds, const char *text)
{
	if (!holds)
		err(1, "%s", text);
}

static void connect_to_itself(struct ibv_qp *qp, int gid_index)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qp_access_flags = ACCESS,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.timeout = 14,
		.retry_cnt = 7,
		.ah_attr = { .is_global = 1, .port_num = 1, .grh.sgid_index = gid_index },
	};

	CHECK(!ibv_query_gid(qp->context, 1, gid_index, &attr.ah_attr.grh.dgid));
	CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			     IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
			     IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
			     IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			     IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void expect(struct ibv_cq *cq, enum ibv_wc_opcode opcode)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(cq, 1, &wc))
		;
	CHECK(wc.status == IBV_WC_SUCCESS && wc.opcode == opcode);
}

static int resident_pages(const struct ibv_mr *mr)
{
	unsigned char resident[PAGES];
	int count = 0;

	CHECK(!mincore(mr->addr, mr->length, resident));
	for (int i = 0; i < PAGES; i++)
		count += resident[i] & 1;
	return count;
}

static void prefetch(struct ibv_mr *mr)
{
	struct ibv_sge half = { (uintptr_t)mr->addr, mr->length / 2, mr->lkey };

	CHECK(resident_pages(mr) == 0);
	CHECK(!ibv_advise_mr(mr->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
			     &half, 1));
	CHECK(resident_pages(mr) == PAGES / 2);
}

static void write_and_flush(struct ibv_qp *qp, struct ibv_mr *mr)
{
	struct ibv_qp_ex *qpx = ibv_qp_to_qp_ex(qp);
	uint64_t value = 0x0123456789abcdef, *last = mr->addr + mr->length - sizeof(value);

	ibv_wr_start(qpx);
	qpx->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_atomic_write(qpx, mr->rkey, (uintptr_t)last, &value);
	ibv_wr_flush(qpx, mr->rkey, (uintptr_t)mr->addr, mr->length, IBV_FLUSH_GLOBAL,
		     IBV_FLUSH_RANGE);
	CHECK(!ibv_wr_complete(qpx));
	expect(qp->send_cq, IBV_WC_ATOMIC_WRITE);
	expect(qp->send_cq, IBV_WC_FLUSH);
	CHECK(*last == value);
}

int main(int argc, char **argv)
{
	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 4, .max_send_sge = 1 },
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_WRITE | IBV_QP_EX_WITH_FLUSH,
	};
	struct ibv_device **devices = ibv_get_device_list(NULL);
	size_t len = PAGES * getpagesize();
	struct ibv_context *context;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	void *memory;

	if (argc != 2)
		errx(2, "usage: new_verbs GID_INDEX");
	CHECK(devices && *devices);
	context = ibv_open_device(*devices);
	CHECK(context);
	init.pd = ibv_alloc_pd(context);
	init.send_cq = ibv_create_cq(context, 4, NULL, NULL, 0);
	init.recv_cq = init.send_cq;
	CHECK(init.pd && init.send_cq);
	qp = ibv_create_qp_ex(context, &init);
	CHECK(qp);
	connect_to_itself(qp, atoi(argv[1]));

	memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mr = ibv_reg_mr(init.pd, memory, len, ACCESS | IBV_ACCESS_ON_DEMAND);
	CHECK(mr);
	prefetch(mr);
	write_and_flush(qp, mr);
	puts("all three work");
	return 0;
}
