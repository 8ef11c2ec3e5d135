// SPDX-License-Identifier: GPL-2.0-only
/* Requests and replies as inline SENDs over RC. The server's QPs share their CQs. */
#include <string.h>

#include "../lib/port.h"
#include "request.h"

#define SENDS 64
#define RECEIVES 2
/* "unsignalled" still signals some sends, to free the slots of the send queue. */
#define SIGNAL_EVERY 16

struct end {
	struct ibv_qp *qp;
	uint32_t lkey;
	uint64_t posted;
	uint64_t done;
	char inbox[MESSAGE_SIZE];
};

static struct end clients[MAX_CLIENTS], served[MAX_CLIENTS];
static enum signalling signalling;

static void expect_message(struct end *end)
{
	qp_receive(end->qp, (uintptr_t)end,
		   (struct ibv_sge){ (uintptr_t)end->inbox, MESSAGE_SIZE, end->lkey });
}

/* Returns the end that has received a message. */
static struct end *receive_message(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	cq_wait(cq, &wc, 1, FOREVER);
	check_completion(&wc);
	return (struct end *)(uintptr_t)wc.wr_id;
}

static void reap_sends(struct ibv_cq *cq, int timeout_ms)
{
	struct ibv_wc wcs[16];
	int count = cq_wait(cq, wcs, 16, timeout_ms);

	for (int i = 0; i < count; i++) {
		check_completion(&wcs[i]);
		((struct end *)(uintptr_t)wcs[i].wr_id)->done +=
			signalling == UNSIGNALLED ? SIGNAL_EVERY : 1;
	}
}

static void send_message(struct end *end, const char *message)
{
	bool signal = !(++end->posted % SIGNAL_EVERY) || signalling != UNSIGNALLED;
	struct ibv_send_wr wr = {
		.wr_id = (uintptr_t)end,
		.opcode = IBV_WR_SEND,
		.sg_list = &(struct ibv_sge){ (uintptr_t)message, MESSAGE_SIZE },
		.num_sge = 1,
		.send_flags = IBV_SEND_INLINE | (signal ? IBV_SEND_SIGNALED : 0),
	};

	qp_send(end->qp, &wr);
	if (signal)
		reap_sends(end->qp->send_cq, 0);
	while (end->posted - end->done >= (signalling == AWAITED ? 1 : SENDS))
		reap_sends(end->qp->send_cq, FOREVER);
}

static void *rdma_serve(void *unused)
{
	while (true) {
		struct end *end = receive_message(served[0].qp->recv_cq);

		send_message(end, end->inbox);
		expect_message(end);
	}
	return NULL;
}

static void rdma_call(uint32_t client, char *message)
{
	struct end *end = &clients[client];

	send_message(end, message);
	receive_message(end->qp->recv_cq);
	memcpy(message, end->inbox, MESSAGE_SIZE);
	expect_message(end);
}

static void open_end(struct end *end, const struct port *port, struct ibv_cq *send_cq,
		     struct ibv_cq *recv_cq)
{
	end->qp = qp_create(port, IBV_QPT_RC, send_cq, recv_cq, SENDS, RECEIVES);
	end->lkey = port_register(port, end->inbox, MESSAGE_SIZE)->lkey;
	for (int i = 0; i < RECEIVES; i++)
		expect_message(end);
}

static void rdma_connect_all(const struct job *job)
{
	struct port near = port_open(job->from), far = port_open(job->to);
	struct ibv_cq *send_cq = cq_create(&far, job->clients * SENDS);
	struct ibv_cq *recv_cq = cq_create(&far, job->clients * RECEIVES);

	signalling = job->signalling;
	for (uint32_t i = 0; i < job->clients; i++) {
		open_end(&clients[i], &near, cq_create(&near, SENDS), cq_create(&near, RECEIVES));
		open_end(&served[i], &far, send_cq, recv_cq);
		qp_connect(&near, clients[i].qp, far.gid, served[i].qp->qp_num);
		qp_connect(&far, served[i].qp, near.gid, clients[i].qp->qp_num);
	}
}

const struct transport rdma_transport = { "rdma", rdma_connect_all, rdma_serve, rdma_call };
