// SPDX-License-Identifier: GPL-2.0-only
/* The names that logs and traces use, and the tracepoints themselves. */
#include "log.h"

#define CREATE_TRACE_POINTS
#include <trace/events/rxe.h>

#define NAME(prefix, name)	[prefix##name] = #name

static const char * const wr_names[] = {
	NAME(IB_WR_, RDMA_WRITE),
	NAME(IB_WR_, RDMA_WRITE_WITH_IMM),
	NAME(IB_WR_, SEND),
	NAME(IB_WR_, SEND_WITH_IMM),
	NAME(IB_WR_, RDMA_READ),
	NAME(IB_WR_, ATOMIC_CMP_AND_SWP),
	NAME(IB_WR_, ATOMIC_FETCH_AND_ADD),
	NAME(IB_WR_, BIND_MW),
	NAME(IB_WR_, SEND_WITH_INV),
	NAME(IB_WR_, RDMA_READ_WITH_INV),
	NAME(IB_WR_, LOCAL_INV),
	NAME(IB_WR_, FLUSH),
	NAME(IB_WR_, ATOMIC_WRITE),
	NAME(IB_WR_, REG_MR),
};

static const char * const status_names[] = {
	NAME(IB_WC_, SUCCESS),
	NAME(IB_WC_, LOC_LEN_ERR),
	NAME(IB_WC_, LOC_QP_OP_ERR),
	NAME(IB_WC_, LOC_PROT_ERR),
	NAME(IB_WC_, WR_FLUSH_ERR),
	NAME(IB_WC_, MW_BIND_ERR),
	NAME(IB_WC_, BAD_RESP_ERR),
	NAME(IB_WC_, LOC_ACCESS_ERR),
	NAME(IB_WC_, REM_INV_REQ_ERR),
	NAME(IB_WC_, REM_ACCESS_ERR),
	NAME(IB_WC_, REM_OP_ERR),
	NAME(IB_WC_, RETRY_EXC_ERR),
	NAME(IB_WC_, RNR_RETRY_EXC_ERR),
	NAME(IB_WC_, FATAL_ERR),
};

static const char * const state_names[] = {
	NAME(IB_QPS_, RESET),
	NAME(IB_QPS_, INIT),
	NAME(IB_QPS_, RTR),
	NAME(IB_QPS_, RTS),
	NAME(IB_QPS_, SQD),
	NAME(IB_QPS_, SQE),
	NAME(IB_QPS_, ERR),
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
