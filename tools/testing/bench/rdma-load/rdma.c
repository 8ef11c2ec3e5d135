// SPDX-License-Identifier: GPL-2.0-only
/* The workloads over RC. They connect by rdma_cm, so iWARP runs them too. */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "load.h"

#define RECEIVES 2048
#define READS_IN_FLIGHT 64
#define ACK_TIMEOUT 14		/* 67 ms, as perftest sets */
#define RESOLVE_TIMEOUT_MS 10000

/* A process has one flow. */
static struct rdma_event_channel *events;
static struct ibv_comp_channel *channel;
static struct rdma_cm_id **ids;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static uint32_t *lkeys, *rkeys;
static uint32_t receive_lkey;
static uint64_t remote_address;
static uint64_t posted;

static struct rdma_cm_id *await(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	check(rdma_get_cm_event(events, &event), "rdma_get_cm_event");
	if (event->event != type)
		errx(1, "%s with status %d", rdma_event_str(event->event), event->status);
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static bool receives(const struct job *job)
{
	return job->operation == OP_SEND || job->operation == OP_PING;
}

static struct ibv_mr *register_buffer(const struct flow *flow, char *buffer)
{
	int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

	return need(ibv_reg_mr(pd, buffer, flow->job.size, access), "ibv_reg_mr");
}

/* Messages take turns among the job's regions, which all cover this buffer. */
static void open_device(const struct flow *flow, struct ibv_context *device, char *buffer)
{
	pd = need(ibv_alloc_pd(device), "ibv_alloc_pd");
	channel = need(ibv_create_comp_channel(device), "ibv_create_comp_channel");
	cq = need(ibv_create_cq(device, RECEIVES + MAX_DEPTH, NULL, channel, 0), "ibv_create_cq");
	receive_lkey = register_buffer(flow, flow->sink)->lkey;
	lkeys = need(calloc(flow->job.mrs, sizeof(*lkeys)), "calloc");
	rkeys = need(calloc(flow->job.mrs, sizeof(*rkeys)), "calloc");
	for (int i = 0; i < flow->job.mrs; i++) {
		struct ibv_mr *mr = register_buffer(flow, buffer);

		lkeys[i] = mr->lkey;
		rkeys[i] = htonl(mr->rkey);
	}
}

static void post_receive(const struct flow *flow, struct ibv_qp *qp)
{
	struct ibv_sge sge = { (uintptr_t)flow->sink, flow->job.size, receive_lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	check(ibv_post_recv(qp, &wr, &bad), "ibv_post_recv");
}

static void create_qp(const struct flow *flow, struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attributes = {
		.qp_type = IBV_QPT_RC,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {
			.max_send_wr = 2 * MAX(flow->job.depth, flow->job.signal),
			.max_recv_wr = receives(&flow->job) ? RECEIVES : 1,
			.max_send_sge = 1,
			.max_recv_sge = 1,
		},
	};
	uint8_t timeout = ACK_TIMEOUT;

	check(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout,
			      sizeof(timeout)), "rdma_set_option");
	check(rdma_create_qp(id, pd, &attributes), "rdma_create_qp");
	for (int i = 0; receives(&flow->job) && i < RECEIVES; i++)
		post_receive(flow, id->qp);
}

static struct rdma_conn_param parameters = {
	.responder_resources = READS_IN_FLIGHT,
	.initiator_depth = READS_IN_FLIGHT,
	.retry_count = 7,
	.rnr_retry_count = 7,
};

static void post(const struct flow *flow)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND, IBV_WR_SEND,
	};
	const struct job *job = &flow->job;
	char *buffer = job->operation == OP_READ ? flow->sink : flow->source;
	struct ibv_sge sge = { (uintptr_t)buffer, job->size, lkeys[posted % job->mrs] };
	struct ibv_send_wr *bad, wr = {
		.opcode = opcodes[job->operation],
		.sg_list = &sge,
		.num_sge = 1,
		.send_flags = (posted + 1) % job->signal ? 0 : IBV_SEND_SIGNALED,
		.wr.rdma = { remote_address, ntohl(rkeys[posted % job->mrs]) },
	};

	check(ibv_post_send(ids[posted++ % job->qps]->qp, &wr, &bad), "ibv_post_send");
}

/* Sleep until the CQ has an event. Return false if the TCP connection is readable instead. */
static bool sleep_on_cq(const struct flow *flow, bool server)
{
	struct pollfd fds[] = { { channel->fd, POLLIN }, { flow->socket, POLLIN } };
	struct ibv_cq *event_cq;
	void *context;

	/* A ping server skips poll(), because an empty SEND tells it to stop. */
	if (server && flow->job.operation != OP_PING && (poll(fds, 2, -1) < 0 || !fds[0].revents))
		return false;
	check(ibv_get_cq_event(channel, &event_cq, &context), "ibv_get_cq_event");
	ibv_ack_cq_events(cq, 1);
	return true;
}

static int poll_cq(struct ibv_wc *wcs, int room)
{
	int count = ibv_poll_cq(cq, room, wcs);

	check(count < 0 ? EIO : 0, "ibv_poll_cq");
	for (int i = 0; i < count; i++)
		if (wcs[i].status)
			errx(1, "completion: %s", ibv_wc_status_str(wcs[i].status));
	return count;
}

/*
 * Return the number of completions, or 0 when a server should stop. This sleeps unless
 * told to spin, so that waiting adds nothing to the instruction count.
 */
static int reap(const struct flow *flow, bool server, struct ibv_wc *wcs, int room)
{
	int count;

	while (!(count = poll_cq(wcs, room))) {
		if (flow->spins)
			continue;
		check(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
		count = poll_cq(wcs, room);
		if (count || !sleep_on_cq(flow, server))
			break;
	}
	return count;
}

static void serve_receives(const struct flow *flow)
{
	struct ibv_wc wcs[16];
	int count;

	while ((count = reap(flow, true, wcs, 16))) {
		for (int i = 0; i < count; i++) {
			if (wcs[i].opcode != IBV_WC_RECV)
				continue;
			if (!wcs[i].byte_len)
				return;
			if (flow->job.operation == OP_PING)
				post(flow);
			post_receive(flow, ids[0]->qp);
		}
	}
}

static void begin(const struct flow *flow)
{
	ids = need(calloc(flow->job.qps, sizeof(*ids)), "calloc");
	events = need(rdma_create_event_channel(), "rdma_create_event_channel");
	/* Lock the libraries in memory: a page fault would make the guest wait for its host. */
	mlockall(MCL_CURRENT);
}

static void socket_address(const struct flow *flow, bool remote, uint16_t port,
			   struct sockaddr_in6 *address)
{
	socklen_t length = sizeof(*address);

	check((remote ? getpeername : getsockname)(flow->socket, (struct sockaddr *)address,
						   &length), "socket address");
	/* IPv4's port is at the same offset. */
	address->sin6_port = port;
}

static void rdma_serve(struct flow *flow)
{
	const struct job *job = &flow->job;
	char *buffer = job->operation == OP_WRITE ? flow->sink : flow->source;
	struct sockaddr_in6 address;
	struct rdma_cm_id *listener;

	begin(flow);
	socket_address(flow, false, 0, &address);
	check(rdma_create_id(events, &listener, NULL, RDMA_PS_TCP), "rdma_create_id");
	check(rdma_bind_addr(listener, (struct sockaddr *)&address), "rdma_bind_addr");
	check(rdma_listen(listener, 1), "rdma_listen");
	if (!listener->verbs)
		errx(1, "no RDMA device has the server's address");
	open_device(flow, listener->verbs, buffer);
	send_word(flow, ntohs(rdma_get_src_port(listener)));
	send_word(flow, (uint64_t)(uintptr_t)buffer >> 32);
	send_word(flow, (uintptr_t)buffer);
	send_bytes(flow, rkeys, job->mrs * sizeof(*rkeys));

	for (int i = 0; i < job->qps; i++) {
		ids[i] = await(RDMA_CM_EVENT_CONNECT_REQUEST);
		create_qp(flow, ids[i]);
		check(rdma_accept(ids[i], &parameters), "rdma_accept");
		await(RDMA_CM_EVENT_ESTABLISHED);
		send_word(flow, i);
	}
	serve_receives(flow);
	receive_word(flow);
	if (job->operation != OP_READ)
		check_pattern(flow->sink, job->size);
	send_word(flow, 0);
	receive_word(flow);
}

static void run_stream(void *context, uint64_t until_ns)
{
	const struct flow *flow = context;
	const struct job *job = &flow->job;
	uint64_t first = posted;
	struct ibv_wc wcs[16];

	do {
		/* The time may be up before a busy host first runs us. */
		if (posted == first || clock_ns() < until_ns)
			while (posted - first - completed < job->depth &&
			       posted - first < flow->max_messages)
				post(flow);
		if (posted - first > completed)
			completed += reap(flow, false, wcs, 16) * job->signal;
	} while (posted - first > completed ||
		 (clock_ns() < until_ns && completed < flow->max_messages));
}

static void run_ping(void *context, uint64_t until_ns)
{
	const struct flow *flow = context;
	struct ibv_wc wc;

	do {
		post(flow);
		do {
			reap(flow, false, &wc, 1);
		} while (wc.opcode != IBV_WC_RECV);
		post_receive(flow, ids[0]->qp);
	} while (++completed % flow->job.signal || clock_ns() < until_ns);
}

static void rdma_connect_flow(struct flow *flow, struct workload *workload)
{
	const struct job *job = &flow->job;
	struct sockaddr_in6 source, target;

	begin(flow);
	socket_address(flow, false, 0, &source);
	socket_address(flow, true, htons(receive_word(flow)), &target);
	remote_address = (uint64_t)receive_word(flow) << 32;
	remote_address |= receive_word(flow);

	for (int i = 0; i < job->qps; i++) {
		check(rdma_create_id(events, &ids[i], NULL, RDMA_PS_TCP), "rdma_create_id");
		check(rdma_resolve_addr(ids[i], (struct sockaddr *)&source,
					(struct sockaddr *)&target, RESOLVE_TIMEOUT_MS), "resolve");
		await(RDMA_CM_EVENT_ADDR_RESOLVED);
		check(rdma_resolve_route(ids[i], RESOLVE_TIMEOUT_MS), "rdma_resolve_route");
		await(RDMA_CM_EVENT_ROUTE_RESOLVED);
		if (!i) {
			open_device(flow, ids[0]->verbs,
				    job->operation == OP_READ ? flow->sink : flow->source);
			receive_bytes(flow, rkeys, job->mrs * sizeof(*rkeys));
		}
		create_qp(flow, ids[i]);
		check(rdma_connect(ids[i], &parameters), "rdma_connect");
		await(RDMA_CM_EVENT_ESTABLISHED);
		receive_word(flow);
	}
	workload->run = job->operation == OP_PING ? run_ping : run_stream;
	workload->context = flow;
}

static void rdma_finish(struct flow *flow)
{
	struct ibv_send_wr *bad, empty = { .opcode = IBV_WR_SEND };

	if (flow->job.operation == OP_PING)
		check(ibv_post_send(ids[0]->qp, &empty, &bad), "ibv_post_send");
	if (flow->job.operation == OP_READ || flow->job.operation == OP_PING)
		check_pattern(flow->sink, flow->job.size);
	/* The server answers if its data is right, and exits on the next word. */
	send_word(flow, 0);
	receive_word(flow);
	send_word(flow, 0);
}

const struct transport rdma_transport = { "rdma", rdma_serve, rdma_connect_flow, rdma_finish };
