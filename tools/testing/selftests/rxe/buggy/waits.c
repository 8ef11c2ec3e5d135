// SPDX-License-Identifier: GPL-2.0-only
/* Programs whose mistake gives the device no trouble, or makes it refuse a verb. */
#include <pthread.h>
#include <rdma/rdma_cma.h>

#include "ends.h"

#define MANY		2000
#define RTR_BUT_TIMER	(IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | \
			 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC)

static void start_with_channel(void)
{
	a.notifies = true;
	start(IBV_QPT_RC);
}

static void not_armed(void)
{
	start_with_channel();
	post_plain(IBV_WR_RDMA_WRITE, 8);
}

static void armed_late(void)
{
	not_armed();
	await_line("posted");
	MUST(!ibv_req_notify_cq(a.cq, 0));
}

static void write_armed(int solicited_only)
{
	start_with_channel();
	MUST(!ibv_req_notify_cq(a.cq, solicited_only));
	post_plain(IBV_WR_RDMA_WRITE, 8);
}

static void armed_for_solicited(void)
{
	write_armed(1);
}

static void take_event(void)
{
	struct ibv_cq *cq;
	void *context;

	write_armed(0);
	MUST(!ibv_get_cq_event(a.cq->channel, &cq, &context));
}

static void not_armed_again(void)
{
	take_event();
	complete(&a);
	post_plain(IBV_WR_RDMA_WRITE, 8);
}

static void one_unsignaled(void)
{
	struct request request;

	start(IBV_QPT_RC);
	post_receive(64, 100);
	post_plain(IBV_WR_SEND, 5);
	complete(&a);
	complete(&b);
	prepare(&request, IBV_WR_RDMA_WRITE, 8)->send_flags = 0;
	request.wr.wr_id = 0x77;
	post(&request.wr);
}

static void unacked_cq_event(void)
{
	take_event();
	MUST(!ibv_destroy_qp(a.qp));
	puts("done");
	ibv_destroy_cq(a.cq);
}

static void unacked_async_event(void)
{
	struct ibv_async_event event;

	b.shared = true;
	start(IBV_QPT_RC);
	b.attr.qp_state = IBV_QPS_ERR;
	MUST(!ibv_modify_qp(b.qp, &b.attr, IBV_QP_STATE));
	MUST(!ibv_get_async_event(b.context, &event));
	puts("done");
	ibv_destroy_qp(b.qp);
}

static void unacked_cm_event(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	open_end(&a, IBV_QPT_RC);
	memcpy(&address.sin_addr, a.gid.raw + 12, sizeof(address.sin_addr));
	MUST(channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	MUST(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 60000));
	MUST(!rdma_get_cm_event(channel, &event));
	puts("done");
	rdma_destroy_id(id);
}

/* This one is correct: it waits on a condition of its own, which lies beside verbs objects. */
static void own_condition(void)
{
	static struct {
		struct end end;
		pthread_mutex_t mutex;
		pthread_cond_t cond;
	} state;

	start(IBV_QPT_RC);
	state.end = a;
	puts("done");
	pthread_mutex_lock(&state.mutex);
	pthread_cond_wait(&state.cond, &state.mutex);
}

static int move_a(enum ibv_qp_state state, int mask)
{
	open_both(IBV_QPT_RC);
	a.attr.qp_state = state;
	return ibv_modify_qp(a.qp, &a.attr, mask);
}

static void send_in_rtr(void)
{
	struct ibv_send_wr *bad;
	struct request request;

	MUST(!move_a(IBV_QPS_RTR, RTR_BUT_TIMER | IBV_QP_MIN_RNR_TIMER));
	MUST(ibv_post_send(a.qp, prepare(&request, IBV_WR_SEND, 8), &bad));
}

static void wrong_mask(void)
{
	MUST(move_a(IBV_QPS_RTR, RTR_BUT_TIMER | IBV_QP_SQ_PSN));
}

static void skipped_state(void)
{
	MUST(move_a(IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_SQ_PSN));
}

static void deregistered_key(void)
{
	struct request request;

	start(IBV_QPT_RC);
	prepare(&request, IBV_WR_RDMA_WRITE, 8);
	MUST(!ibv_dereg_mr(a.mr));
	post(&request.wr);
	complete(&a);
}

static void qp_without_access(void)
{
	start(IBV_QPT_RC);
	b.attr.qp_access_flags = IBV_ACCESS_REMOTE_READ;
	MUST(!ibv_modify_qp(b.qp, &b.attr, IBV_QP_ACCESS_FLAGS));
	post_plain(IBV_WR_RDMA_WRITE, 8);
	complete(&a);
}

static void many_stuck(void)
{
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1 }, .qp_type = IBV_QPT_RC };

	open_end(&a, IBV_QPT_RC);
	aim(&a, &a.gid, 9999);
	b = a;
	a.attr.timeout = 0;
	init.send_cq = a.cq;
	init.recv_cq = a.cq;
	for (int i = 0; i < MANY; i++) {
		a.qp = ibv_create_qp(a.pd, &init);
		a.attr.qp_state = IBV_QPS_INIT;
		MUST(a.qp && !ibv_modify_qp(a.qp, &a.attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX |
					    IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
		connect_end(&a);
		post_plain(IBV_WR_SEND, 8);
	}
}

const struct program waits[] = {
	PROGRAM(not_armed), PROGRAM(armed_late), PROGRAM(armed_for_solicited), PROGRAM(take_event),
	PROGRAM(not_armed_again), PROGRAM(start_with_channel), PROGRAM(one_unsignaled),
	PROGRAM(unacked_cq_event), PROGRAM(unacked_async_event), PROGRAM(unacked_cm_event),
	PROGRAM(own_condition), PROGRAM(send_in_rtr), PROGRAM(wrong_mask), PROGRAM(skipped_state),
	PROGRAM(deregistered_key), PROGRAM(qp_without_access), PROGRAM(many_stuck),
	{}
};
