/* SPDX-License-Identifier: GPL-2.0-only */
/* The private copy of a send WQE, which is all that the transport ever uses. */
#ifndef RXE_TRANSPORT_WQE_H
#define RXE_TRANSPORT_WQE_H

#include <rdma/rdma_user_rxe.h>

#include "memory/region.h"
#include "transport/qp.h"

/* One per work request opcode. */
struct rxe_wr_kind {
	u8 qp_types;		/* a bit for each enum ib_qp_type that has it */
	u8 wc_opcode;
	bool local;		/* acts on a key, and sends nothing */
	bool carries_data;	/* its SGEs or inline bytes are the payload */
	bool awaits_reply;	/* an ACK does not complete it */
	/* Its RC opcodes, by whether a packet is the message's first and its last. */
	u8 opcodes[2][2];
};

struct rxe_wqe {
	struct rxe_request request;
	const struct rxe_wr_kind *kind;
	u64 wr_id;
	u32 slot;			/* in the ring, which it occupies until it completes */
	u32 opcode;
	u32 flags;			/* IB_SEND_INLINE is set whenever @data is used */
	enum ib_wc_status status;	/* an error, reported when its turn comes */
	u32 length;
	u32 num_sge;
	bool bad_key;			/* for its result; it fails when that comes */
	u64 due;			/* of a completion that a strict QP holds back */
	union {
		__be32 imm;
		u32 invalidate_rkey;
	};
	union {
		struct {
			u64 addr;
			u64 operand;
			u64 compare;
			u32 rkey;
			u8 flush_type;
			u8 flush_level;
		} remote;
		struct {
			struct rxe_path path;
			u32 qpn;
			u32 qkey;
		} ud;
		struct rxe_grant grant;
	};
	union {
		DECLARE_FLEX_ARRAY(struct rxe_sge, sge);
		DECLARE_FLEX_ARRAY(u8, data);
	};
};

/* What an AH's number names. It is replaced, never changed, and freed through RCU. */
struct rxe_address_handle {
	const struct ib_pd *pd;
	struct rxe_path path;
	struct rcu_head rcu;
};

static inline struct rxe_wqe *to_rxe_wqe(struct rxe_request *request)
{
	return container_of(request, struct rxe_wqe, request);
}

static inline bool rxe_wqe_is_signaled(const struct rxe_qp *qp, const struct rxe_wqe *wqe)
{
	return wqe->flags & IB_SEND_SIGNALED || qp->signal_all;
}

const struct rxe_wr_kind *rxe_wr_kind(const struct rxe_qp *qp, u32 opcode);
struct rxe_wqe *rxe_wqe_copy(struct rxe_qp *qp, const struct rxe_send_wqe *slot);
void rxe_wqe_complete(struct rxe_qp *qp, struct rxe_wqe *wqe, enum ib_wc_status status);
bool rxe_sges_use_key(const struct rxe_sge *sges, u32 num_sge, u32 key);
bool rxe_sges_lost_key(const struct rxe_half *half, const struct rxe_sge *sges, u32 num_sge);

#endif /* RXE_TRANSPORT_WQE_H */
