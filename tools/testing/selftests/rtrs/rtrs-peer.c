// SPDX-License-Identifier: GPL-2.0-only
/*
 * One end of RC connections, worked by lines on standard input. It knows nothing
 * of RTRS, so that a test can make it say anything; peer.py has the protocol.
 *
 * Commands (numbers and data are hexadecimal; "-" is no data):
 *   listen IP PORT              connect CON SRC DST PORT DATA
 *   accept CON DATA             reject CON DATA               close CON
 *   send CON DATA               sendimm CON IMM DATA          sendinv CON RKEY
 *   write CON IMM ADDR RKEY DATA                              peek CON OFFSET LENGTH
 *   echo CON IMM REPLY          answer each write of IMM with one of REPLY
 *
 * Events, as "CON KIND VALUE DATA": listening, request, established, rejected,
 * closed, failed, send, sendimm, write, memory (the rkey of a region at
 * address 0 that the other end may write), peek.
 */

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_CONS	1024
#define FIRST_PASSIVE	512
#define SLOTS		16
#define SLOT_SIZE	2048
#define REGION_SIZE	(1 << 20)
#define SEND_ID		SLOTS

struct con {
	struct rdma_cm_id *id;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	unsigned char *slots;	/* the receives', then the sends' */
	unsigned int nr_sent;
	unsigned char hello[56];
	size_t hello_len;
	bool echoes;
	uint32_t echo_imm;
	uint32_t echo_reply;
};

static struct con cons[MAX_CONS];
static struct rdma_event_channel *events;
static struct ibv_pd *pd;
static struct ibv_mr *region;

static void report(struct con *con, const char *kind, uint32_t value, const void *data, size_t len)
{
	printf("%zx %s %x =", con - cons, kind, value);
	for (size_t i = 0; i < len; i++)
		printf("%02x", ((const unsigned char *)data)[i]);
	putchar('\n');
	fflush(stdout);
}

static const char *next_word(void)
{
	const char *word = strtok(NULL, " ");

	if (!word)
		errx(1, "an argument is missing");
	return word;
}

static uint64_t next_number(void)
{
	return strtoull(next_word(), NULL, 16);
}

static size_t next_data(unsigned char *data, size_t size)
{
	const char *word = next_word();
	size_t len = strlen(word) / 2;

	if (len > size)
		errx(1, "too much data");
	for (size_t i = 0; i < len; i++)
		if (sscanf(word + 2 * i, "%2hhx", &data[i]) != 1)
			errx(1, "bad data");
	return len;
}

static struct sockaddr_in address(const char *ip, uint16_t port)
{
	struct sockaddr_in addr = { .sin_family = AF_INET, .sin_port = htons(port) };

	if (inet_pton(AF_INET, ip, &addr.sin_addr) != 1)
		errx(1, "not IPv4: %s", ip);
	return addr;
}

static void post_recv(struct con *con, unsigned int slot)
{
	struct ibv_sge sge = { (uintptr_t)con->slots + slot * SLOT_SIZE, SLOT_SIZE, con->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 }, *bad;

	if (ibv_post_recv(con->id->qp, &wr, &bad))
		errx(1, "ibv_post_recv failed");
}

static void create_qp(struct con *con)
{
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = SLOTS, .max_recv_wr = SLOTS, .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};
	struct ibv_context *verbs = con->id->verbs;

	if (!pd) {
		void *memory = memset(aligned_alloc(REGION_SIZE, REGION_SIZE), 0xee, REGION_SIZE);

		pd = ibv_alloc_pd(verbs);
		if (pd)
			region = ibv_reg_mr_iova(pd, memory, REGION_SIZE, 0,
						 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
		if (!region)
			err(1, "region");
	}
	con->slots = calloc(2 * SLOTS, SLOT_SIZE);
	con->mr = ibv_reg_mr(pd, con->slots, 2 * SLOTS * SLOT_SIZE, IBV_ACCESS_LOCAL_WRITE);
	con->channel = ibv_create_comp_channel(verbs);
	con->cq = ibv_create_cq(verbs, 2 * SLOTS, NULL, con->channel, 0);
	attr.send_cq = con->cq;
	attr.recv_cq = con->cq;
	if (!con->mr || !con->cq || ibv_req_notify_cq(con->cq, 0) ||
	    fcntl(con->channel->fd, F_SETFL, O_NONBLOCK) || rdma_create_qp(con->id, pd, &attr))
		err(1, "queue pair");
	for (unsigned int slot = 0; slot < SLOTS; slot++)
		post_recv(con, slot);
	report(con, "memory", region->rkey, NULL, 0);
}

static void close_con(struct con *con)
{
	if (con->cq) {
		rdma_disconnect(con->id);
		rdma_destroy_qp(con->id);
		ibv_destroy_cq(con->cq);
		ibv_destroy_comp_channel(con->channel);
		ibv_dereg_mr(con->mr);
		free(con->slots);
	}
	rdma_destroy_id(con->id);
	memset(con, 0, sizeof(*con));
}

static void post_send(struct con *con, struct ibv_send_wr *wr, bool with_data)
{
	unsigned char *data = con->slots + (SLOTS + con->nr_sent++ % SLOTS) * SLOT_SIZE;
	struct ibv_sge sge = { (uintptr_t)data, with_data ? next_data(data, SLOT_SIZE) : 0,
			       con->mr->lkey };
	struct ibv_send_wr *bad;

	wr->wr_id = SEND_ID;
	wr->sg_list = &sge;
	wr->num_sge = !!sge.length;
	if (ibv_post_send(con->id->qp, wr, &bad))
		report(con, "failed", 0, NULL, 0);
}

static void handle_completion(struct con *con, const struct ibv_wc *wc)
{
	const unsigned char *data = con->slots + wc->wr_id * SLOT_SIZE;
	uint32_t imm = ntohl(wc->imm_data);

	if (wc->status) {
		if (wc->status != IBV_WC_WR_FLUSH_ERR)
			report(con, "failed", wc->status, NULL, 0);
		return;
	}
	if (wc->wr_id == SEND_ID)
		return;

	if (wc->opcode != IBV_WC_RECV_RDMA_WITH_IMM) {
		bool has_imm = wc->wc_flags & IBV_WC_WITH_IMM;

		report(con, has_imm ? "sendimm" : "send", has_imm ? imm : 0, data, wc->byte_len);
	} else if (con->echoes && imm == con->echo_imm) {
		struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
					  .imm_data = htonl(con->echo_reply) };

		post_send(con, &wr, false);
	} else {
		report(con, "write", imm, NULL, 0);
	}
	post_recv(con, wc->wr_id);
}

static void handle_cq(struct con *con)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;

	if (!ibv_get_cq_event(con->channel, &cq, &context)) {
		ibv_ack_cq_events(cq, 1);
		ibv_req_notify_cq(cq, 0);
	}
	while (ibv_poll_cq(con->cq, 1, &wc) > 0)
		handle_completion(con, &wc);
}

static struct rdma_conn_param conn_param(const struct con *con)
{
	return (struct rdma_conn_param) { .private_data = con->hello,
					  .private_data_len = con->hello_len,
					  .retry_count = 7, .rnr_retry_count = 7 };
}

static void handle_cm(void)
{
	static unsigned int nr_passive;
	struct rdma_conn_param param;
	struct rdma_cm_event *event;
	struct con *con;

	if (rdma_get_cm_event(events, &event))
		err(1, "rdma_get_cm_event");
	con = event->id->context;
	param = event->param.conn;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		if (rdma_resolve_route(con->id, 2000))
			err(1, "rdma_resolve_route");
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		create_qp(con);
		param = conn_param(con);
		if (rdma_connect(con->id, &param))
			err(1, "rdma_connect");
		break;
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		con = &cons[FIRST_PASSIVE + nr_passive++ % (MAX_CONS - FIRST_PASSIVE)];
		con->id = event->id;
		con->id->context = con;
		report(con, "request", 0, param.private_data, param.private_data_len);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
	case RDMA_CM_EVENT_REJECTED:
		report(con, event->status ? "rejected" : "established", event->status,
		       param.private_data, param.private_data_len);
		break;
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
		break;
	default:
		report(con, "closed", event->event, NULL, 0);
	}
	rdma_ack_cm_event(event);
}

static void start_listening(void)
{
	const char *ip = next_word();
	struct sockaddr_in addr = address(ip, next_number());
	struct rdma_cm_id *id;

	if (rdma_create_id(events, &id, NULL, RDMA_PS_TCP) ||
	    rdma_bind_addr(id, (struct sockaddr *)&addr) || rdma_listen(id, 64))
		err(1, "listen");
	report(cons, "listening", 0, NULL, 0);
}

static void start_connecting(struct con *con)
{
	struct sockaddr_in src = address(next_word(), 0);
	const char *ip = next_word();
	struct sockaddr_in dst = address(ip, next_number());

	con->hello_len = next_data(con->hello, sizeof(con->hello));
	if (rdma_create_id(events, &con->id, con, RDMA_PS_TCP) ||
	    rdma_resolve_addr(con->id, (struct sockaddr *)&src, (struct sockaddr *)&dst, 2000))
		err(1, "connect");
}

static void handle_transfer(struct con *con, const char *command)
{
	struct ibv_send_wr wr = {};

	if (!strcmp(command, "send")) {
		wr.opcode = IBV_WR_SEND;
	} else if (!strcmp(command, "sendimm")) {
		wr.opcode = IBV_WR_SEND_WITH_IMM;
		wr.imm_data = htonl(next_number());
	} else if (!strcmp(command, "sendinv")) {
		wr.opcode = IBV_WR_SEND_WITH_INV;
		wr.invalidate_rkey = next_number();
	} else if (!strcmp(command, "write")) {
		wr.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
		wr.imm_data = htonl(next_number());
		wr.wr.rdma.remote_addr = next_number();
		wr.wr.rdma.rkey = next_number();
	} else {
		errx(1, "unknown command %s", command);
	}
	post_send(con, &wr, wr.opcode != IBV_WR_SEND_WITH_INV);
}

static void handle_command(char *line)
{
	const char *command = strtok(line, " ");
	struct rdma_conn_param param;
	struct con *con;

	if (!strcmp(command, "listen")) {
		start_listening();
		return;
	}

	con = &cons[next_number() % MAX_CONS];
	if (!strcmp(command, "connect")) {
		start_connecting(con);
	} else if (!strcmp(command, "accept")) {
		con->hello_len = next_data(con->hello, sizeof(con->hello));
		create_qp(con);
		param = conn_param(con);
		if (rdma_accept(con->id, &param))
			report(con, "closed", 0, NULL, 0);
	} else if (!strcmp(command, "reject")) {
		rdma_reject(con->id, con->hello, next_data(con->hello, sizeof(con->hello)));
	} else if (!strcmp(command, "close")) {
		close_con(con);
	} else if (!strcmp(command, "echo")) {
		con->echoes = true;
		con->echo_imm = next_number();
		con->echo_reply = next_number();
	} else if (!strcmp(command, "peek")) {
		size_t offset = next_number();

		report(con, "peek", 0, region->addr + offset, next_number());
	} else {
		handle_transfer(con, command);
	}
}

/* Without stdio, whose buffer would hide lines from poll() */
static void handle_input(void)
{
	static char buf[4 * SLOT_SIZE];
	static size_t used;
	ssize_t len = read(STDIN_FILENO, buf + used, sizeof(buf) - used);
	char *end;

	if (len <= 0)
		exit(0);
	used += len;
	while ((end = memchr(buf, '\n', used))) {
		*end++ = '\0';
		handle_command(buf);
		used -= end - buf;
		memmove(buf, end, used);
	}
}

int main(void)
{
	static struct pollfd fds[2 + MAX_CONS];
	static struct con *polled[2 + MAX_CONS];

	events = rdma_create_event_channel();
	if (!events)
		err(1, "rdma_create_event_channel");

	for (;;) {
		int nr = 2;

		fds[0] = (struct pollfd) { .fd = STDIN_FILENO, .events = POLLIN };
		fds[1] = (struct pollfd) { .fd = events->fd, .events = POLLIN };
		for (struct con *con = cons; con < cons + MAX_CONS; con++) {
			if (!con->cq)
				continue;
			polled[nr] = con;
			fds[nr++] = (struct pollfd) { .fd = con->channel->fd, .events = POLLIN };
		}
		if (poll(fds, nr, -1) < 0)
			err(1, "poll");

		for (int i = 2; i < nr; i++)
			if (fds[i].revents)
				handle_cq(polled[i]);
		if (fds[1].revents)
			handle_cm();
		if (fds[0].revents)
			handle_input();
	}
}
