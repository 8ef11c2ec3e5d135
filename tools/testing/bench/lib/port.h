/* SPDX-License-Identifier: GPL-2.0-only */
/* QPs that are connected by hand, without rdma_cm. Every function exits on failure. */
#ifndef BENCH_PORT_H
#define BENCH_PORT_H

#include <infiniband/verbs.h>

#include "measure.h"

#define PORT_QKEY 0x11111111
#define PORT_INLINE 64
#define FOREVER (-1)

struct port {
	struct ibv_pd *pd;
	union ibv_gid gid;
	int gid_index;
	enum ibv_mtu mtu;
};

/* Open the RoCE device that has this IPv4 address. */
struct port port_open(const char *address);
struct ibv_mr *port_register(const struct port *port, void *buffer, size_t size);
struct ibv_ah_attr port_path(const struct port *port, union ibv_gid remote);

/* Each CQ has a completion channel of its own. */
struct ibv_cq *cq_create(const struct port *port, int entries);
void cq_destroy(struct ibv_cq *cq);
/* Sleeps until there are completions, or returns 0 after @timeout_ms, which may be 0. */
int cq_wait(struct ibv_cq *cq, struct ibv_wc *wcs, int room, int timeout_ms);
void check_completion(const struct ibv_wc *wc);

struct ibv_qp *qp_create(const struct port *port, enum ibv_qp_type type, struct ibv_cq *send_cq,
			 struct ibv_cq *recv_cq, uint32_t sends, uint32_t receives);
/* Moves the QP to RTS. A UD QP ignores the remote end. */
void qp_connect(const struct port *port, struct ibv_qp *qp, union ibv_gid remote, uint32_t qpn);
void qp_send(struct ibv_qp *qp, struct ibv_send_wr *wr);
void qp_receive(struct ibv_qp *qp, uint64_t id, struct ibv_sge sge);

#endif
