// SPDX-License-Identifier: GPL-2.0-only
/* Usage: buggy PROGRAM [DEVICE [DEVICE]]. After the program, it stays until its input ends. */
#include <arpa/inet.h>
#include <time.h>

#include "ends.h"

struct end a = { .cqe = 256, .depth = DEPTH }, b = { .cqe = 256, .depth = DEPTH };

void open_context(struct end *end)
{
	struct ibv_device **device = ibv_get_device_list(NULL);

	MUST(device);
	while (*device && strcmp(ibv_get_device_name(*device), end->device))
		device++;
	MUST(*device);
	end->context = ibv_open_device(*device);
	MUST(end->context);
}

static uint8_t find_ipv4_gid(struct end *end)
{
	for (int index = 0;; index++) {
		MUST(!ibv_query_gid(end->context, 1, index, &end->gid));
		if (IN6_IS_ADDR_V4MAPPED((struct in6_addr *)end->gid.raw))
			return index;
	}
}

void open_end(struct end *end, enum ibv_qp_type type)
{
	struct ibv_srq_init_attr srq = { .attr = { end->depth, 1 } };
	struct ibv_qp_init_attr init = { .cap = { end->depth, end->depth, 1, 1 }, .qp_type = type };

	open_context(end);
	end->buffer = calloc(1, BUFFER_LEN);
	end->pd = ibv_alloc_pd(end->context);
	end->cq = ibv_create_cq(end->context, end->cqe, NULL,
				end->notifies ? ibv_create_comp_channel(end->context) : NULL, 0);
	MUST(end->buffer && end->pd && end->cq);
	end->mr = ibv_reg_mr(end->pd, end->buffer, BUFFER_LEN, ALL_ACCESS);
	end->srq = end->shared ? ibv_create_srq(end->pd, &srq) : NULL;
	init.send_cq = end->cq;
	init.recv_cq = end->cq;
	init.srq = end->srq;
	end->qp = ibv_create_qp(end->pd, &init);
	MUST(end->mr && end->qp);

	end->attr = (struct ibv_qp_attr){
		.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = ALL_ACCESS,
		.path_mtu = IBV_MTU_1024, .sq_psn = 100000, .rq_psn = 100000, .min_rnr_timer = 20,
		.timeout = 14, .retry_cnt = 7, .rnr_retry = 7, .max_rd_atomic = 4,
		.max_dest_rd_atomic = 4, .qkey = QKEY,
		.ah_attr = { .is_global = 1, .port_num = 1, .grh.sgid_index = find_ipv4_gid(end) },
	};
	MUST(!ibv_modify_qp(end->qp, &end->attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			    (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)));
}

void aim(struct end *end, const union ibv_gid *gid, uint32_t qpn)
{
	end->attr.ah_attr.grh.dgid = *gid;
	end->attr.dest_qp_num = qpn;
}

void open_both(enum ibv_qp_type type)
{
	open_end(&a, type);
	open_end(&b, type);
	aim(&a, &b.gid, b.qp->qp_num);
	aim(&b, &a.gid, a.qp->qp_num);
	printf("a=%u b=%u\n", a.qp->qp_num, b.qp->qp_num);
}

void connect_end(struct end *end)
{
	int receive = IBV_QP_STATE, send = IBV_QP_STATE | IBV_QP_SQ_PSN;

	if (end->qp->qp_type == IBV_QPT_UD) {
		end->ah = ibv_create_ah(end->pd, &end->attr.ah_attr);
		MUST(end->ah);
	} else {
		receive |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		send |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC;
	}
	end->attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(end->qp, &end->attr, receive));
	end->attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(end->qp, &end->attr, send));
}

void connect_both(void)
{
	connect_end(&a);
	connect_end(&b);
}

void start(enum ibv_qp_type type)
{
	open_both(type);
	connect_both();
}

/* A signaled request between the starts of the two buffers. */
struct ibv_send_wr *prepare(struct request *request, enum ibv_wr_opcode opcode, uint32_t len)
{
	struct ibv_send_wr *wr = &request->wr;

	request->sge = (struct ibv_sge){ (uintptr_t)a.buffer, len, a.mr->lkey };
	*wr = (struct ibv_send_wr){
		.sg_list = &request->sge, .num_sge = 1, .opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
	};
	if (a.ah) {
		wr->wr.ud.ah = a.ah;
		wr->wr.ud.remote_qpn = a.attr.dest_qp_num;
		wr->wr.ud.remote_qkey = QKEY;
	} else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr->wr.atomic.remote_addr = (uintptr_t)b.buffer;
		wr->wr.atomic.rkey = b.mr->rkey;
		wr->wr.atomic.compare_add = 1;
	} else if (opcode != IBV_WR_SEND) {
		wr->wr.rdma.remote_addr = (uintptr_t)b.buffer;
		wr->wr.rdma.rkey = b.mr->rkey;
	}
	return wr;
}

void post(struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	MUST(!ibv_post_send(a.qp, wr, &bad));
}

void post_plain(enum ibv_wr_opcode opcode, uint32_t len)
{
	struct request request;

	post(prepare(&request, opcode, len));
}

/* Its wr_id is @offset. */
void post_receive(uint32_t offset, uint32_t len)
{
	struct ibv_sge sge = { (uintptr_t)b.buffer + offset, len, b.mr->lkey };
	struct ibv_recv_wr *bad, wr = { .wr_id = offset, .sg_list = &sge, .num_sge = 1 };

	MUST(!(b.srq ? ibv_post_srq_recv(b.srq, &wr, &bad) : ibv_post_recv(b.qp, &wr, &bad)));
}

bool poll_for(struct end *end, struct ibv_wc *wc, int ms)
{
	while (!ibv_poll_cq(end->cq, 1, wc)) {
		if (!ms--)
			return false;
		usleep(1000);
	}
	return true;
}

/* Waits for a completion, and prints it. */
struct ibv_wc complete(struct end *end)
{
	struct ibv_wc wc;

	MUST(poll_for(end, &wc, 60000));
	printf("%c: status=%d vendor_err=%u\n", end == &a ? 'a' : 'b', wc.status, wc.vendor_err);
	return wc;
}

long now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void await_line(const char *prompt)
{
	char line[80];

	puts(prompt);
	if (!fgets(line, sizeof(line), stdin))
		exit(0);
}

static const struct program *find_program(const struct program *program, const char *name)
{
	while (program->name && strcmp(program->name, name))
		program++;
	return program->name ? program : NULL;
}

int main(int argc, char **argv)
{
	const struct program *program = NULL;

	if (argc > 1)
		program = find_program(bugs, argv[1]) ?: find_program(loads, argv[1]) ?:
			  find_program(waits, argv[1]);
	if (!program)
		errx(2, "usage: buggy PROGRAM [DEVICE [DEVICE]]");
	a.device = argc > 2 ? argv[2] : "rxe0";
	b.device = argc > 3 ? argv[3] : a.device;
	setlinebuf(stdout);
	program->run();
	await_line("done");
	return 0;
}
