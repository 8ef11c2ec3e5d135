/* SPDX-License-Identifier: GPL-2.0-only */
/* A QP with its CQs and one registered buffer, and short ways to work it. */
#ifndef CONFORMANCE_ENDPOINT_H
#define CONFORMANCE_ENDPOINT_H

#include <infiniband/verbs.h>

#include "generate.h"

#define PSN_MASK	0xffffffU
#define QKEY		0x11223344
#define GRH_LEN		40
#define IMMEDIATE	0x01020304
#define MAX_SGE		32

/* Older libraries have no names for these, but pass them through. */
#define ACCESS_FLUSH_GLOBAL	(1 << 8)
#define ACCESS_FLUSH_PERSISTENT	(1 << 9)
#define WR_FLUSH		14
#define WC_FLUSH		8
#define ACCESS_FLUSH_IF_ANY	(options.no_flush ? 0 : ACCESS_FLUSH_GLOBAL)

static inline void need_flush(void)
{
	if (options.no_flush)
		skip("the kernel has no FLUSH");
}

#define ACCESS_REMOTE	(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | \
			 IBV_ACCESS_REMOTE_ATOMIC)
#define ACCESS_ALL	(IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE)

struct setup {
	enum ibv_qp_type type;
	enum ibv_mtu mtu;
	u32 psn;		/* the first in both directions */
	u32 depth;
	u32 cq_depth;
	u32 sges;
	u32 inline_len;
	u32 buffer_len;
	u32 qp_access;
	u32 mr_access;
	u8 timeout;
	u8 retry_cnt;
	u8 rnr_retry;
	u8 rnr_timer;
	u8 rd_atomic;
	u8 traffic_class;
	u32 flow_label;
	bool srq;
	bool signal_all;
	bool extended;		/* allow the ibv_wr_*() calls */
	bool channel;		/* give the CQs a completion channel */
	bool map_rings;
};

/* What one end has to know about the other. */
struct address {
	union ibv_gid gid;
	u32 qpn;
	u32 rkey;
	u64 buffer;
};

/* A queue's shared memory, with its geometry as first seen. */
struct ring {
	struct rxe_queue_buf *shared;
	u32 slot_len;
	u32 mask;
};

struct endpoint {
	struct setup setup;
	struct ibv_context *context;
	struct ibv_comp_channel *channel;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_cq *send_cq;
	struct ibv_cq *recv_cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	u8 *buffer;		/* starts out as GUARD */
	union ibv_gid gid;
	int gid_index;
	struct address remote;
	/* Work requests are numbered from 1, which lets completions be checked for order. */
	u64 sends_posted, last_send_done;
	u64 recvs_posted, last_recv_done;
	/* With setup.map_rings */
	struct ring send_ring, recv_ring, send_cq_ring, recv_cq_ring;
};

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sge;
};

void devices_init(void);
struct ibv_context *device_open(const char *name);

struct setup default_setup(enum ibv_qp_type type);
/* For a row named "rc", "uc" or "ud" */
enum ibv_qp_type service_of(const void *row);
u32 mtu_bytes(enum ibv_mtu mtu);

/* All three leave the QP in INIT. A sibling shares the PD, the buffer and the SRQ. */
void endpoint_open(struct endpoint *ep, const char *device, const struct setup *setup);
void endpoint_sibling(struct endpoint *ep, const struct endpoint *of, const struct setup *setup);
void endpoint_reset(struct endpoint *ep);
void endpoint_destroy_qp(struct endpoint *ep);
void endpoint_close(struct endpoint *ep);

struct address endpoint_address(const struct endpoint *ep);
struct ibv_qp_init_attr endpoint_qp_attr(const struct endpoint *ep);
struct ibv_ah_attr endpoint_ah_attr(const struct endpoint *ep, const union ibv_gid *gid);
void endpoint_to_init(struct endpoint *ep);
int endpoint_try_rtr(struct endpoint *ep, const struct address *remote);
void endpoint_to_rts(struct endpoint *ep);
void endpoint_connect(struct endpoint *ep, const struct address *remote);
/* Where a bad request may move the QP to ERR as soon as it is in RTR */
void endpoint_connect_under_fire(struct endpoint *ep, const struct address *remote);

/* @a is on the near device and @b on the far one. */
void pair_open(struct endpoint *a, struct endpoint *b, const struct setup *setup);
void pair_open_default(struct endpoint *a, struct endpoint *b, enum ibv_qp_type type);
/* Another connection, between the same PDs */
void pair_siblings(struct endpoint *a2, struct endpoint *b2, const struct endpoint *a,
		   const struct endpoint *b);
void pair_connect(struct endpoint *a, struct endpoint *b);
/* Sends a message and compares it, overwriting the start of both buffers. */
void pair_check_works(struct endpoint *a, struct endpoint *b);
/* The same with a long WRITE, a READ and an atomic as well. For RC. */
void pair_check_mix(struct endpoint *a, struct endpoint *b);

enum ibv_qp_state qp_state(const struct endpoint *ep);
void set_qp_state(struct endpoint *ep, enum ibv_qp_state state);
struct ibv_mr *register_range(struct endpoint *ep, u32 offset, u32 len, u32 access);
struct ibv_sge sge_at(const struct endpoint *ep, u32 offset, u32 len);

bool is_atomic(enum ibv_wr_opcode opcode);
/* A signalled request from the start of the buffer to the start of the remote one. */
void prepare(struct request *rq, struct endpoint *ep, enum ibv_wr_opcode opcode, u32 len);
void aim(struct request *rq, u64 address, u32 rkey);
void post(struct endpoint *ep, struct request *rq);
void post_op(struct endpoint *ep, enum ibv_wr_opcode opcode, u32 len);
void post_recv_list(struct endpoint *ep, struct ibv_sge *sges, int count);
void post_recv(struct endpoint *ep, u32 offset, u32 len);
/* Posts the bind of a type 2 window and returns the key it will have. */
u32 post_bind(struct endpoint *ep, struct ibv_mw *mw, const struct ibv_mw_bind_info *info);
struct ibv_mw *open_window(struct endpoint *ep, u32 offset, u32 len, u32 access);

struct ibv_wc next_completion(struct ibv_cq *cq);
bool cq_is_empty(struct ibv_cq *cq);
struct ibv_wc expect_send_at(const char *where, struct endpoint *ep,
			     enum ibv_wc_status status);
struct ibv_wc expect_recv_at(const char *where, struct endpoint *ep,
			     enum ibv_wc_status status);
#define EXPECT_SEND(ep, status) expect_send_at(HERE, ep, status)
#define EXPECT_RECV(ep, status) expect_recv_at(HERE, ep, status)
#define SEND_DONE(ep) EXPECT_SEND(ep, IBV_WC_SUCCESS)
#define RECV_DONE(ep) EXPECT_RECV(ep, IBV_WC_SUCCESS)

bool readable(int fd, int timeout_ms);
/* Takes the events in @mask, once each and in any order, and no others. */
void expect_events_at(const char *where, struct endpoint *ep, u64 mask);
#define EXPECT_EVENTS(ep, mask) expect_events_at(HERE, ep, mask)
#define EXPECT_EVENT(ep, type) EXPECT_EVENTS(ep, BIT(type))
#define EXPECT_NO_EVENT(ep) EXPECT_EVENTS(ep, 0)

#endif
