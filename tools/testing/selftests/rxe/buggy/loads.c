// SPDX-License-Identifier: GPL-2.0-only
/* Correct programs, which print what happens to them. */
#include <poll.h>

#include "ends.h"

#define MESSAGES	10
#define MESSAGE_LEN	3000
#define DATAGRAMS	40
#define SLOT_LEN	64
/* Nothing tells that a datagram, or an event, will never come. */
#define QUIET_MS	500

static void print_events(struct end *end, int ms)
{
	struct pollfd fd = { end->context->async_fd, POLLIN };
	struct ibv_async_event event;

	while (poll(&fd, 1, ms) > 0 && !ibv_get_async_event(end->context, &event)) {
		printf("%c: event=%s\n", end == &a ? 'a' : 'b',
		       ibv_event_type_str(event.event_type));
		ibv_ack_async_event(&event);
	}
}

static bool succeeds(struct end *end)
{
	struct ibv_wc wc;

	MUST(poll_for(end, &wc, 60000));
	if (wc.status)
		printf("%c: status=%d vendor_err=%u\n", end == &a ? 'a' : 'b', wc.status,
		       wc.vendor_err);
	return !wc.status;
}

/* Each is three packets. */
static void send_messages(void)
{
	int good;

	for (good = 0; good < MESSAGES; good++) {
		memset(a.buffer, 1 + good, MESSAGE_LEN);
		post_receive(0, MESSAGE_LEN);
		post_plain(IBV_WR_SEND, MESSAGE_LEN);
		if (!succeeds(&a) || !succeeds(&b))
			break;
		MUST(!memcmp(a.buffer, b.buffer, MESSAGE_LEN));
	}
	printf("good=%d\n", good);
}

static void messages(void)
{
	start(IBV_QPT_RC);
	send_messages();
}

static void events(void)
{
	b.shared = true;
	messages();
	print_events(&a, QUIET_MS);
	print_events(&b, 0);
	printf("new_pd=%d\n", ibv_alloc_pd(a.context) ? 0 : errno);
}

static void messages_on_request(void)
{
	start(IBV_QPT_RC);
	await_line("connected");
	send_messages();
}

/* Two QPs have one CQ and one SRQ. */
static void events_on_request(void)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	struct ibv_qp *sibling;

	b.shared = true;
	start(IBV_QPT_RC);
	MUST(!ibv_query_qp(b.qp, &attr, IBV_QP_STATE, &init));
	sibling = ibv_create_qp(b.pd, &init);
	b.attr.qp_state = IBV_QPS_INIT;
	MUST(sibling && !ibv_modify_qp(sibling, &b.attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX |
				       IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	await_line("connected");
	print_events(&b, QUIET_MS);
	print_events(&a, 0);
}

static void endless(void)
{
	start(IBV_QPT_RC);
	puts("connected");
	do
		post_plain(IBV_WR_RDMA_WRITE, MESSAGE_LEN);
	while (succeeds(&a));
}

static void datagrams(void)
{
	long began, ended = 0;
	struct ibv_wc wc;

	b.depth = 2 * DATAGRAMS;
	start(IBV_QPT_UD);
	for (int i = 0; i < 2 * DATAGRAMS; i++)
		post_receive(i * SLOT_LEN, SLOT_LEN);
	began = now_us() / 1000;
	for (int i = 1; i <= DATAGRAMS; i++) {
		memset(a.buffer, i, 8);
		post_plain(IBV_WR_SEND, 8);
		MUST(succeeds(&a));
	}
	printf("arrived=");
	while (poll_for(&b, &wc, QUIET_MS)) {
		unsigned char *payload = b.buffer + wc.wr_id + GRH_LEN;

		MUST(!wc.status && !memcmp(payload, payload + 1, 7));
		printf("%d,", *payload);
		ended = now_us() / 1000;
	}
	printf("\nms=%ld\n", ended - began);
}

static void print_result(const char *name, const void *object)
{
	printf("%s=%d ", name, object ? 0 : errno);
}

/* It makes each kind twice, after the ones that it needs for that. */
static void objects(void)
{
	struct ibv_qp_init_attr qp = { .cap = { 1, 1, 1, 1 }, .qp_type = IBV_QPT_RC };
	struct ibv_srq_init_attr srq = { .attr = { 1, 1 } };

	open_end(&a, IBV_QPT_UD);
	aim(&a, &a.gid, 0);
	qp.send_cq = a.cq;
	qp.recv_cq = a.cq;
	for (int i = 0; i < 2; i++) {
		print_result("context", ibv_open_device(a.context->device));
		print_result("pd", ibv_alloc_pd(a.context));
		print_result("cq", ibv_create_cq(a.context, 1, NULL, NULL, 0));
		print_result("mr", ibv_reg_mr(a.pd, a.buffer, 1, 0));
		print_result("qp", ibv_create_qp(a.pd, &qp));
		print_result("mw", ibv_alloc_mw(a.pd, IBV_MW_TYPE_1));
		print_result("srq", ibv_create_srq(a.pd, &srq));
		print_result("ah", ibv_create_ah(a.pd, &a.attr.ah_attr));
	}
	puts("");
}

static void try_qp(const char *name, uint32_t *value, struct ibv_qp_init_attr *init, uint32_t limit)
{
	for (uint32_t asked = limit; asked <= limit + 1; asked++) {
		init->cap = (struct ibv_qp_cap){ 1, 1, 1, 1 };
		*value = asked;
		print_result(name, ibv_create_qp(a.pd, init));
	}
}

/* What is advertised; then each limit, and one more. The inline size is taken to be 8. */
static void limits(void)
{
	struct ibv_qp_init_attr qp = { .qp_type = IBV_QPT_RC };
	struct ibv_device_attr most;

	a.cqe = 1;
	open_end(&a, IBV_QPT_RC);
	MUST(!ibv_query_device(a.context, &most));
	printf("advertised=%d,%d,%d,%d,%d\n", most.max_sge, most.max_qp_rd_atom, most.max_qp_wr,
	       most.max_srq_wr, most.max_cqe);
	qp.send_cq = a.cq;
	qp.recv_cq = a.cq;
	try_qp("send_sge", &qp.cap.max_send_sge, &qp, most.max_sge);
	try_qp("recv_sge", &qp.cap.max_recv_sge, &qp, most.max_sge);
	try_qp("inline", &qp.cap.max_inline_data, &qp, 8);
	try_qp("send_wr", &qp.cap.max_send_wr, &qp, most.max_qp_wr);
	try_qp("recv_wr", &qp.cap.max_recv_wr, &qp, most.max_qp_wr);
	for (int more = 0; more < 2; more++) {
		struct ibv_srq_init_attr srq = { .attr = { most.max_srq_wr + more, 1 } };

		print_result("srq_wr", ibv_create_srq(a.pd, &srq));
		print_result("cqe", ibv_create_cq(a.context, most.max_cqe + more, NULL, NULL, 0));
	}
	qp.cap = (struct ibv_qp_cap){ 1, 1, most.max_sge, 1 };
	MUST(ibv_create_qp(a.pd, &qp));
	printf("\ngranted_inline=%u\n", qp.cap.max_inline_data);

	aim(&a, &a.gid, a.qp->qp_num);
	a.attr.qp_state = IBV_QPS_RTR;
	for (int more = 1; more >= 0; more--) {
		a.attr.max_dest_rd_atomic = most.max_qp_rd_atom + more;
		printf("reads=%d ", ibv_modify_qp(a.qp, &a.attr, IBV_QP_STATE | IBV_QP_AV |
			IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	}
	puts("");
}

const struct program loads[] = {
	PROGRAM(messages), PROGRAM(messages_on_request), PROGRAM(events),
	PROGRAM(events_on_request), PROGRAM(endless), PROGRAM(datagrams), PROGRAM(objects),
	PROGRAM(limits),
	{}
};
