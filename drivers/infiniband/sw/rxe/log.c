// SPDX-License-Identifier: GPL-2.0-only
/* Names of opcodes, statuses and states for logs and traces. Also defines the tracepoints. */
#include "log.h"

#define CREATE_TRACE_POINTS
#include <trace/events/rxe.h>

/* Each name is the constant's without its prefix. */
#define NAMED(prefix, name) \
	[prefix##name] = #name

static const char * const wr_names[] = {
	NAMED(IB_WR_, RDMA_WRITE),
	NAMED(IB_WR_, RDMA_WRITE_WITH_IMM),
	NAMED(IB_WR_, SEND),
	NAMED(IB_WR_, SEND_WITH_IMM),
	NAMED(IB_WR_, RDMA_READ),
	NAMED(IB_WR_, ATOMIC_CMP_AND_SWP),
	NAMED(IB_WR_, ATOMIC_FETCH_AND_ADD),
	NAMED(IB_WR_, BIND_MW),
	NAMED(IB_WR_, SEND_WITH_INV),
	NAMED(IB_WR_, RDMA_READ_WITH_INV),
	NAMED(IB_WR_, LOCAL_INV),
	NAMED(IB_WR_, FLUSH),
	NAMED(IB_WR_, ATOMIC_WRITE),
	NAMED(IB_WR_, REG_MR),
};

static const char * const status_names[] = {
	NAMED(IB_WC_, SUCCESS),
	NAMED(IB_WC_, LOC_LEN_ERR),
	NAMED(IB_WC_, LOC_QP_OP_ERR),
	NAMED(IB_WC_, LOC_PROT_ERR),
	NAMED(IB_WC_, WR_FLUSH_ERR),
	NAMED(IB_WC_, MW_BIND_ERR),
	NAMED(IB_WC_, BAD_RESP_ERR),
	NAMED(IB_WC_, LOC_ACCESS_ERR),
	NAMED(IB_WC_, REM_INV_REQ_ERR),
	NAMED(IB_WC_, REM_ACCESS_ERR),
	NAMED(IB_WC_, REM_OP_ERR),
	NAMED(IB_WC_, RETRY_EXC_ERR),
	NAMED(IB_WC_, RNR_RETRY_EXC_ERR),
	NAMED(IB_WC_, REM_ABORT_ERR),
	NAMED(IB_WC_, FATAL_ERR),
	NAMED(IB_WC_, RESP_TIMEOUT_ERR),
	NAMED(IB_WC_, GENERAL_ERR),
};

static const char * const state_names[] = {
	NAMED(IB_QPS_, RESET),
	NAMED(IB_QPS_, INIT),
	NAMED(IB_QPS_, RTR),
	NAMED(IB_QPS_, RTS),
	NAMED(IB_QPS_, SQD),
	NAMED(IB_QPS_, SQE),
	NAMED(IB_QPS_, ERR),
};

static const char * const type_names[] = {
	NAMED(IB_QPT_, GSI),
	NAMED(IB_QPT_, RC),
	NAMED(IB_QPT_, UC),
	NAMED(IB_QPT_, UD),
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

const char *rxe_type_name(enum ib_qp_type type)
{
	return look_up(type_names, ARRAY_SIZE(type_names), type);
}
