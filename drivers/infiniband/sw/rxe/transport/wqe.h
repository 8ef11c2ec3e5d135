/* SPDX-License-Identifier: GPL-2.0-only */
/* The driver's private copy of a send WQE. The transport never uses the ring slot itself. */
#ifndef RXE_TRANSPORT_WQE_H
#define RXE_TRANSPORT_WQE_H

#include <rdma/rdma_user_rxe.h>

#include "memory/region.h"
#include "transport/qp.h"

/**
 * struct rxe_wr_kind - properties of one work request opcode
 * @qp_types: bitmap of the &enum ib_qp_type values that support the opcode
 * @wc_opcode: opcode of its completion
 * @local: it changes a key and sends no packet
 * @carries_data: its SGEs or inline bytes are sent as payload
 * @awaits_reply: it needs a read or atomic response; an ACK does not complete it
 * @opcodes: its RC packet opcodes, indexed by [first packet][last packet]
 */
struct rxe_wr_kind {
	u8 qp_types;
	u8 wc_opcode;
	bool local;
	bool carries_data;
	bool awaits_reply;
	u8 opcodes[2][2];
};

/**
 * struct rxe_wqe - a validated copy of a send WQE
 * @request: the part that the RC protocol uses: list entry and PSNs
 * @kind: properties of @opcode
 * @wr_id: the consumer's work request ID
 * @slot: the ring slot, which stays occupied until the WQE completes
 * @opcode: an &enum ib_wr_opcode
 * @flags: IB_SEND_* flags; IB_SEND_INLINE is set whenever @data is used
 * @status: an error that is reported once all earlier WQEs have completed, or 0
 * @length: message length
 * @num_sge: number of entries in @sge
 * @bad_key: an SGE for the response has a bad key; the WQE fails when the response arrives
 * @due: strict mode: time when the delayed completion is due
 * @imm: immediate data
 * @invalidate_rkey: key to invalidate
 * @remote: operands of an RDMA, atomic or FLUSH request
 * @ud: destination of a datagram
 * @grant: operands of REG_MR or BIND_MW
 * @sge: the SGEs
 * @data: the inline data
 */
struct rxe_wqe {
	struct rxe_request request;
	const struct rxe_wr_kind *kind;
	u64 wr_id;
	u32 slot;
	u32 opcode;
	u32 flags;
	enum ib_wc_status status;
	u32 length;
	u32 num_sge;
	bool bad_key;
	u64 due;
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

/**
 * struct rxe_address_handle - the part of an AH that the send path looks up by number
 * @pd: the AH's PD
 * @path: the destination
 * @rcu: defers freeing until lookups have finished
 *
 * It is immutable: modify_ah replaces it with a new one.
 */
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
