// SPDX-License-Identifier: GPL-2.0-only
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <string.h>

#include "port.h"

#define ACK_TIMEOUT 14		/* 67 ms, as perftest sets */
#define RNR_TIMER 12		/* 0.64 ms, as perftest sets */
#define READS_IN_FLIGHT 16
#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

static bool find_gid(struct port *port, struct ibv_context *device)
{
	struct ibv_port_attr attributes;
	union ibv_gid gid;

	check(ibv_query_port(device, 1, &attributes), "ibv_query_port");
	port->mtu = attributes.active_mtu;
	for (port->gid_index = 0; port->gid_index < attributes.gid_tbl_len; port->gid_index++)
		if (!ibv_query_gid(device, 1, port->gid_index, &gid) &&
		    !memcmp(&gid, &port->gid, sizeof(gid)))
			return true;
	return false;
}

struct port port_open(const char *address)
{
	struct ibv_device **devices = need(ibv_get_device_list(NULL), "ibv_get_device_list");
	struct port port = { .gid.raw = { [10] = 0xff, 0xff } };

	if (!inet_pton(AF_INET, address, &port.gid.raw[12]))
		errx(2, "'%s' is not an IPv4 address", address);
	for (int i = 0; devices[i]; i++) {
		struct ibv_context *device = need(ibv_open_device(devices[i]), "ibv_open_device");

		if (find_gid(&port, device)) {
			ibv_free_device_list(devices);
			port.pd = need(ibv_alloc_pd(device), "ibv_alloc_pd");
			return port;
		}
		ibv_close_device(device);
	}
	errx(1, "no RDMA device has the address %s", address);
}

struct ibv_mr *port_register(const struct port *port, void *buffer, size_t size)
{
	return need(ibv_reg_mr(port->pd, buffer, size, IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS),
		    "ibv_reg_mr");
}

struct ibv_ah_attr port_path(const struct port *port, union ibv_gid remote)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = remote, .sgid_index = port->gid_index, .hop_limit = 64 },
		.is_global = 1,
		.port_num = 1,
	};
}

struct ibv_cq *cq_create(const struct port *port, int entries)
{
	struct ibv_context *device = port->pd->context;
	struct ibv_comp_channel *channel = need(ibv_create_comp_channel(device), "channel");

	return need(ibv_create_cq(device, entries, NULL, channel, 0), "ibv_create_cq");
}

void cq_destroy(struct ibv_cq *cq)
{
	struct ibv_comp_channel *channel = cq->channel;

	check(ibv_destroy_cq(cq), "ibv_destroy_cq");
	check(ibv_destroy_comp_channel(channel), "ibv_destroy_comp_channel");
}

static int cq_poll(struct ibv_cq *cq, struct ibv_wc *wcs, int room)
{
	int count = ibv_poll_cq(cq, room, wcs);

	check(count < 0 ? EIO : 0, "ibv_poll_cq");
	return count;
}

int cq_wait(struct ibv_cq *cq, struct ibv_wc *wcs, int room, int timeout_ms)
{
	struct pollfd event = { cq->channel->fd, POLLIN };
	void *context;
	int count;

	while (!(count = cq_poll(cq, wcs, room)) && timeout_ms) {
		check(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
		count = cq_poll(cq, wcs, room);
		if (count || (timeout_ms != FOREVER && !poll(&event, 1, timeout_ms)))
			break;
		check(ibv_get_cq_event(cq->channel, &cq, &context), "ibv_get_cq_event");
		ibv_ack_cq_events(cq, 1);
	}
	return count;
}

void check_completion(const struct ibv_wc *wc)
{
	if (wc->status)
		errx(1, "completion: %s", ibv_wc_status_str(wc->status));
}

struct ibv_qp *qp_create(const struct port *port, enum ibv_qp_type type, struct ibv_cq *send_cq,
			 struct ibv_cq *recv_cq, uint32_t sends, uint32_t receives)
{
	struct ibv_qp_init_attr init = {
		.qp_type = type,
		.send_cq = send_cq,
		.recv_cq = recv_cq,
		.cap = { sends, receives, 1, 1, PORT_INLINE },
	};
	struct ibv_qp_attr attributes = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qkey = PORT_QKEY,
		.qp_access_flags = REMOTE_ACCESS,
	};
	struct ibv_qp *qp = need(ibv_create_qp(port->pd, &init), "ibv_create_qp");

	check(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			    (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)), "INIT");
	return qp;
}

void qp_connect(const struct port *port, struct ibv_qp *qp, union ibv_gid remote, uint32_t qpn)
{
	int to_receive = IBV_QP_STATE, to_send = IBV_QP_STATE | IBV_QP_SQ_PSN;
	struct ibv_qp_attr attributes = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr = port_path(port, remote),
		.path_mtu = port->mtu,
		.dest_qp_num = qpn,
		.max_dest_rd_atomic = READS_IN_FLIGHT,
		.max_rd_atomic = READS_IN_FLIGHT,
		.min_rnr_timer = RNR_TIMER,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	if (qp->qp_type != IBV_QPT_UD)
		to_receive |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	if (qp->qp_type == IBV_QPT_RC) {
		to_receive |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		to_send |= IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			   IBV_QP_RNR_RETRY;
	}
	check(ibv_modify_qp(qp, &attributes, to_receive), "RTR");
	attributes.qp_state = IBV_QPS_RTS;
	check(ibv_modify_qp(qp, &attributes, to_send), "RTS");
}

void qp_send(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	check(ibv_post_send(qp, wr, &bad), "ibv_post_send");
}

void qp_receive(struct ibv_qp *qp, uint64_t id, struct ibv_sge sge)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 }, *bad;

	check(ibv_post_recv(qp, &wr, &bad), "ibv_post_recv");
}
