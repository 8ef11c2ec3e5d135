/* SPDX-License-Identifier: GPL-2.0-only */
/* What the transport uses of the RDMA core, the network stack and the udp link. */
#ifndef SIM_RDMA_H
#define SIM_RDMA_H

#include <linux/version.h>
#include <netinet/in.h>

/* Before Linux 6.2, the union in struct rxe_send_wr lacks "flush". Add it after "rdma". */
#if LINUX_VERSION_MAJOR * 100 + LINUX_VERSION_PATCHLEVEL < 602
#include "../../../scripts/compat/flush_wr.h"
#else
#include <rdma/rdma_user_rxe.h>
#endif

#define MESSAGE_OPCODES(op)								\
	op##_FIRST, op##_MIDDLE, op##_LAST, op##_LAST_WITH_IMMEDIATE, op##_ONLY,	\
	op##_ONLY_WITH_IMMEDIATE

enum {
	IB_OPCODE_RC = 0x00,
	IB_OPCODE_BEFORE_RC = -1,
	MESSAGE_OPCODES(IB_OPCODE_RC_SEND),
	MESSAGE_OPCODES(IB_OPCODE_RC_RDMA_WRITE),
	IB_OPCODE_RC_RDMA_READ_REQUEST,
	IB_OPCODE_RC_RDMA_READ_RESPONSE_FIRST,
	IB_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE,
	IB_OPCODE_RC_RDMA_READ_RESPONSE_LAST,
	IB_OPCODE_RC_RDMA_READ_RESPONSE_ONLY,
	IB_OPCODE_RC_ACKNOWLEDGE,
	IB_OPCODE_RC_ATOMIC_ACKNOWLEDGE,
	IB_OPCODE_RC_COMPARE_SWAP,
	IB_OPCODE_RC_FETCH_ADD,
	IB_OPCODE_RC_SEND_LAST_WITH_INVALIDATE = 0x16,
	IB_OPCODE_RC_SEND_ONLY_WITH_INVALIDATE,
	IB_OPCODE_RC_FLUSH = 0x1c,
	IB_OPCODE_RC_ATOMIC_WRITE,
	IB_OPCODE_BEFORE_UC = 0x1f,
	MESSAGE_OPCODES(IB_OPCODE_UC_SEND),
	MESSAGE_OPCODES(IB_OPCODE_UC_RDMA_WRITE),
	IB_OPCODE_UD = 0x60,
	IB_OPCODE_UD_SEND_ONLY = 0x64,
	IB_OPCODE_UD_SEND_ONLY_WITH_IMMEDIATE,
};

/* Nothing outside the simulator sees the values of these. */
enum ib_wr_opcode {
	IB_WR_RDMA_WRITE, IB_WR_RDMA_WRITE_WITH_IMM, IB_WR_SEND, IB_WR_SEND_WITH_IMM,
	IB_WR_RDMA_READ, IB_WR_ATOMIC_CMP_AND_SWP, IB_WR_ATOMIC_FETCH_AND_ADD, IB_WR_BIND_MW,
	IB_WR_SEND_WITH_INV, IB_WR_RDMA_READ_WITH_INV, IB_WR_LOCAL_INV, IB_WR_FLUSH,
	IB_WR_ATOMIC_WRITE, IB_WR_REG_MR,
};

enum ib_wc_opcode {
	IB_WC_SEND, IB_WC_RDMA_WRITE, IB_WC_RDMA_READ, IB_WC_COMP_SWAP, IB_WC_FETCH_ADD,
	IB_WC_BIND_MW, IB_WC_LOCAL_INV, IB_WC_ATOMIC_WRITE, IB_WC_REG_MR, IB_WC_FLUSH,
	IB_WC_RECV = 128, IB_WC_RECV_RDMA_WITH_IMM,
};

enum ib_wc_status {
	IB_WC_SUCCESS, IB_WC_LOC_LEN_ERR, IB_WC_LOC_QP_OP_ERR, IB_WC_LOC_PROT_ERR,
	IB_WC_WR_FLUSH_ERR, IB_WC_MW_BIND_ERR, IB_WC_BAD_RESP_ERR, IB_WC_LOC_ACCESS_ERR,
	IB_WC_REM_INV_REQ_ERR, IB_WC_REM_ACCESS_ERR, IB_WC_REM_OP_ERR, IB_WC_RETRY_EXC_ERR,
	IB_WC_RNR_RETRY_EXC_ERR, IB_WC_REM_ABORT_ERR, IB_WC_FATAL_ERR, IB_WC_RESP_TIMEOUT_ERR,
	IB_WC_GENERAL_ERR,
};

enum ib_event_type {
	IB_EVENT_CQ_ERR, IB_EVENT_QP_FATAL, IB_EVENT_QP_REQ_ERR, IB_EVENT_QP_ACCESS_ERR,
	IB_EVENT_COMM_EST, IB_EVENT_SQ_DRAINED, IB_EVENT_QP_LAST_WQE_REACHED,
};

enum ib_qp_state {
	IB_QPS_RESET, IB_QPS_INIT, IB_QPS_RTR, IB_QPS_RTS, IB_QPS_SQD, IB_QPS_SQE, IB_QPS_ERR,
};

enum ib_qp_type { IB_QPT_GSI, IB_QPT_RC, IB_QPT_UC, IB_QPT_UD };
enum ib_port_state { IB_PORT_ACTIVE };
enum ib_cq_notify_flags { IB_CQ_SOLICITED = 1, IB_CQ_NEXT_COMP };
enum { IB_SEND_FENCE = 1, IB_SEND_SIGNALED = 2, IB_SEND_SOLICITED = 4, IB_SEND_INLINE = 8 };
enum { IB_WC_GRH = 1, IB_WC_WITH_IMM = 2, IB_WC_WITH_INVALIDATE = 4 };
enum { IB_FLUSH_MR = 1, IB_FLUSH_GLOBAL = 1, IB_FLUSH_PERSISTENT = 2 };
enum { IB_QP1_QKEY, IB_QP_SET_QKEY, IB_MULTICAST_QPN, RDMA_NETWORK_IPV4 };

enum {
	IB_ACCESS_LOCAL_WRITE = 1, IB_ACCESS_REMOTE_WRITE = 2, IB_ACCESS_REMOTE_READ = 4,
	IB_ACCESS_REMOTE_ATOMIC = 8, IB_ACCESS_FLUSH_GLOBAL = 16, IB_ACCESS_FLUSH_PERSISTENT = 32,
};

struct ib_device {};
struct ib_pd {};
struct ib_gid_attr;
struct ib_ucontext;
struct rdma_user_mmap_entry;
union rdma_network_hdr {};

struct rdma_stat_desc {
	const char *name;
};

struct ib_event {
	struct ib_device *device;
	union {
		struct ib_cq *cq;
		struct ib_qp *qp;
	} element;
	enum ib_event_type event;
};

struct ib_cq {
	struct ib_device *device;
	void (*comp_handler)(struct ib_cq *cq, void *context);
	void (*event_handler)(struct ib_event *event, void *context);
	void *cq_context;
	struct ib_wc *wc;
	int cqe;
};

struct ib_qp {
	struct ib_device *device;
	void (*event_handler)(struct ib_event *event, void *context);
	void *qp_context;
	u32 qp_num;
};

#define WC_MEMBERS									\
	u64 wr_id;									\
	u32 status, opcode, vendor_err, byte_len, src_qp, wc_flags;			\
	union { __be32 imm_data; u32 invalidate_rkey; } ex;				\
	u8 port_num

struct ib_wc {
	WC_MEMBERS;
	u8 network_hdr_type;
	struct ib_qp *qp;
};

struct ib_uverbs_wc {
	WC_MEMBERS;
	u8 sl;
	u32 qp_num;
};

struct ib_sge {
	u64 addr;
	u32 length, lkey;
};

struct ib_recv_wr {
	struct ib_recv_wr *next;
	u64 wr_id;
	struct ib_sge *sg_list;
	int num_sge;
};

struct ib_qp_cap {
	u32 max_send_wr, max_send_sge, max_inline_data;
};

struct ib_qp_attr {
	struct ib_qp_cap cap;
	u32 qkey, dest_qp_num;
	int qp_access_flags;
	u8 en_sqd_async_notify, max_rd_atomic, max_dest_rd_atomic, min_rnr_timer;
	u8 timeout, retry_cnt, rnr_retry;
};

struct ib_global_route {
	union rxe_gid dgid;
	u32 flow_label;
	u8 sgid_index, hop_limit, traffic_class;
};

#define ib_virt_dma_to_ptr(address)	((u8 *)(address))
#define rdma_get_gid_attr(...)		ERR_PTR(-ENOENT)
#define rdma_put_gid_attr		nothing

/* The log and the tracepoints. Retransmissions show in the ladder. */
struct rxe_id;

void trace_retransmit(const struct rxe_id *id, u32 psn, u32 count, u32 window, const char *reason);

#define ibdev_err_ratelimited		nothing
#define ibdev_dbg			nothing
#define trace_complete_wr		nothing
#define trace_drop			nothing
#define trace_mr_translate_failed	nothing
#define trace_packet_rx			nothing
#define trace_post_wr			nothing
#define trace_qp_state			nothing
#define trace_drop_enabled()		false
#define trace_packet_rx_enabled()	false

/* The network stack, and the parts of the udp link that link/link.h names. */
struct net_device;
union rxe_net_headers;

struct rxe_udp {
	int cpu, route, guard;
};

#define IFNAMSIZ			16
#define INET_ECN_MASK			3
#define INET_ECN_is_ce(dsfield)		(((dsfield) & INET_ECN_MASK) == INET_ECN_MASK)
#define ipv6_addr_equal			IN6_ARE_ADDR_EQUAL
#define ipv6_addr_v4mapped		IN6_IS_ADDR_V4MAPPED
#define rxe_net_headers_len(ipv4)	((ipv4) ? 28 : 48)
#define rxe_route_forget		nothing
#define rxe_guard_delivered		nothing
#define rxe_guard_lost			nothing
#define rxe_udp_would_overtake(...)	false

#include "link/path.h"

#endif
