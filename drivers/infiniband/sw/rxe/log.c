// SPDX-License-Identifier: GPL-2.0-only
/* The names that logs and traces use, and the tracepoints themselves. */
#include "log.h"

#define CREATE_TRACE_POINTS
#include <trace/events/rxe.h>

static const char * const wr_names[] = {
	[IB_WR_RDMA_WRITE] = "RDMA_WRITE",
	[IB_WR_RDMA_WRITE_WITH_IMM] = "RDMA_WRITE_WITH_IMM",
	[IB_WR_SEND] = "SEND",
	[IB_WR_SEND_WITH_IMM] = "SEND_WITH_IMM",
	[IB_WR_RDMA_READ] = "RDMA_READ",
	[IB_WR_ATOMIC_CMP_AND_SWP] = "ATOMIC_CMP_AND_SWP",
	[IB_WR_ATOMIC_FETCH_AND_ADD] = "ATOMIC_FETCH_AND_ADD",
	[IB_WR_BIND_MW] = "BIND_MW",
	[IB_WR_SEND_WITH_INV] = "SEND_WITH_INV",
	[IB_WR_RDMA_READ_WITH_INV] = "RDMA_READ_WITH_INV",
	[IB_WR_LOCAL_INV] = "LOCAL_INV",
	[IB_WR_FLUSH] = "FLUSH",
	[IB_WR_ATOMIC_WRITE] = "ATOMIC_WRITE",
	[IB_WR_REG_MR] = "REG_MR",
};

static const char * const status_names[] = {
	[IB_WC_SUCCESS] = "SUCCESS",
	[IB_WC_LOC_LEN_ERR] = "LOC_LEN_ERR",
	[IB_WC_LOC_QP_OP_ERR] = "LOC_QP_OP_ERR",
	[IB_WC_LOC_PROT_ERR] = "LOC_PROT_ERR",
	[IB_WC_WR_FLUSH_ERR] = "WR_FLUSH_ERR",
	[IB_WC_MW_BIND_ERR] = "MW_BIND_ERR",
	[IB_WC_BAD_RESP_ERR] = "BAD_RESP_ERR",
	[IB_WC_LOC_ACCESS_ERR] = "LOC_ACCESS_ERR",
	[IB_WC_REM_INV_REQ_ERR] = "REM_INV_REQ_ERR",
	[IB_WC_REM_ACCESS_ERR] = "REM_ACCESS_ERR",
	[IB_WC_REM_OP_ERR] = "REM_OP_ERR",
	[IB_WC_RETRY_EXC_ERR] = "RETRY_EXC_ERR",
	[IB_WC_RNR_RETRY_EXC_ERR] = "RNR_RETRY_EXC_ERR",
	[IB_WC_FATAL_ERR] = "FATAL_ERR",
};

static const char * const state_names[] = {
	[IB_QPS_RESET] = "RESET",
	[IB_QPS_INIT] = "INIT",
	[IB_QPS_RTR] = "RTR",
	[IB_QPS_RTS] = "RTS",
	[IB_QPS_SQD] = "SQD",
	[IB_QPS_SQE] = "SQE",
	[IB_QPS_ERR] = "ERR",
};

static const char *look_up(const char * const *names, size_t count, u32 value)
{
	return value < count && names[value] ? names[value] : "UNKNOWN";
}

const char *rxe_wr_name(u32 opcode)
{
	return look_up(wr_names, ARRAY_SIZE(wr_names), opcode);
}

const char *rxe_status_name(enum ib_wc_status status)
{
	return look_up(status_names, ARRAY_SIZE(status_names), status);
}

const char *rxe_state_name(enum ib_qp_state state)
{
	return look_up(state_names, ARRAY_SIZE(state_names), state);
}
