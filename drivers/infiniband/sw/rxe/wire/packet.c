// SPDX-License-Identifier: GPL-2.0-only
/* The opcode table, and the functions that parse and build headers from it. */
#include <kunit/visibility.h>
#include <linux/bitfield.h>
#include <linux/string.h>
#include <linux/unaligned.h>

#include "wire/packet.h"
#include "wire/psn.h"

struct rxe_bth {
	u8 opcode;
	u8 flags;
	__be16 pkey;
	__be32 qpn;
	__be32 psn;
} __packed;

#define BTH_SOLICITED	BIT(7)
#define BTH_MIGRATED	BIT(6)
#define BTH_PAD		GENMASK(5, 4)
#define BTH_VERSION	GENMASK(3, 0)
#define BTH_QPN_BECN	BIT(30)
#define BTH_PSN_ACK_REQ	BIT(31)

struct rxe_deth {
	__be32 qkey;
	__be32 src_qpn;
} __packed;

#define FETH_LEVEL	(RXE_FLUSH_LEVEL_MASK << 4)
#define FETH_TYPE	RXE_FLUSH_TYPE_MASK

struct rxe_reth {
	__be64 addr;
	__be32 rkey;
	__be32 len;
} __packed;

struct rxe_atomic_eth {
	__be64 addr;
	__be32 rkey;
	__be64 operand;
	__be64 compare;
} __packed;

#define AETH_SYNDROME	GENMASK(31, 24)
#define AETH_MSN	GENMASK(23, 0)

#define CNP_PAD_LEN	16

static_assert(sizeof(struct rxe_bth) == RXE_BTH_LEN);
static_assert(offsetof(struct rxe_bth, psn) == RXE_BTH_PSN_OFFSET);
static_assert(sizeof(struct rxe_deth) == 8);
static_assert(sizeof(struct rxe_reth) == 16);
static_assert(RXE_BTH_LEN + sizeof(struct rxe_atomic_eth) == RXE_MAX_HEADERS_LEN);

/* Builds a table row. The length of the headers is derived from the traits. */
#define LEN_IF(header, len, ...)	((__VA_ARGS__) & RXE_HAS_##header ? (len) : 0)
#define ROW(text, ...) {							\
	.name = text,								\
	.traits = (__VA_ARGS__),						\
	.headers_len = RXE_BTH_LEN +						\
		LEN_IF(DETH, sizeof(struct rxe_deth), __VA_ARGS__) +		\
		LEN_IF(FETH, sizeof(__be32), __VA_ARGS__) +			\
		LEN_IF(RETH, sizeof(struct rxe_reth), __VA_ARGS__) +		\
		LEN_IF(ATOMIC_ETH, sizeof(struct rxe_atomic_eth), __VA_ARGS__) +\
		LEN_IF(AETH, sizeof(__be32), __VA_ARGS__) +			\
		LEN_IF(ATOMIC_ACK, sizeof(__be64), __VA_ARGS__) +		\
		LEN_IF(IMM, sizeof(__be32), __VA_ARGS__) +			\
		LEN_IF(IETH, sizeof(__be32), __VA_ARGS__) +			\
		LEN_IF(CNP_PAD, CNP_PAD_LEN, __VA_ARGS__),			\
}

#define OP(name, traits)[IB_OPCODE_##name] = ROW(#name, traits)

#define ONLY	(RXE_IS_FIRST | RXE_IS_LAST)
#define SEND	(RXE_IS_SEND | RXE_HAS_PAYLOAD)
#define PUT	(RXE_IS_WRITE | RXE_HAS_PAYLOAD)
#define DATA	(RXE_IS_RESPONSE | RXE_HAS_PAYLOAD)

const struct rxe_opcode rxe_opcodes[256] = {
	OP(RC_SEND_FIRST,			SEND | RXE_IS_FIRST),
	OP(RC_SEND_MIDDLE,			SEND),
	OP(RC_SEND_LAST,			SEND | RXE_IS_LAST),
	OP(RC_SEND_LAST_WITH_IMMEDIATE,		SEND | RXE_IS_LAST | RXE_HAS_IMM),
	OP(RC_SEND_LAST_WITH_INVALIDATE,	SEND | RXE_IS_LAST | RXE_HAS_IETH),
	OP(RC_SEND_ONLY,			SEND | ONLY),
	OP(RC_SEND_ONLY_WITH_IMMEDIATE,		SEND | ONLY | RXE_HAS_IMM),
	OP(RC_SEND_ONLY_WITH_INVALIDATE,	SEND | ONLY | RXE_HAS_IETH),
	OP(RC_RDMA_WRITE_FIRST,			PUT | RXE_IS_FIRST | RXE_HAS_RETH),
	OP(RC_RDMA_WRITE_MIDDLE,		PUT),
	OP(RC_RDMA_WRITE_LAST,			PUT | RXE_IS_LAST),
	OP(RC_RDMA_WRITE_LAST_WITH_IMMEDIATE,	PUT | RXE_IS_LAST | RXE_HAS_IMM),
	OP(RC_RDMA_WRITE_ONLY,			PUT | ONLY | RXE_HAS_RETH),
	OP(RC_RDMA_WRITE_ONLY_WITH_IMMEDIATE,	PUT | ONLY | RXE_HAS_RETH | RXE_HAS_IMM),
	OP(RC_RDMA_READ_REQUEST,		ONLY | RXE_HAS_RETH | RXE_IS_READ),
	OP(RC_COMPARE_SWAP,			ONLY | RXE_HAS_ATOMIC_ETH),
	OP(RC_FETCH_ADD,			ONLY | RXE_HAS_ATOMIC_ETH),
	OP(RC_FLUSH,				ONLY | RXE_HAS_FETH | RXE_HAS_RETH),
	OP(RC_ATOMIC_WRITE,			ONLY | RXE_HAS_RETH | RXE_HAS_PAYLOAD),

	OP(RC_RDMA_READ_RESPONSE_FIRST,		DATA | RXE_HAS_AETH),
	OP(RC_RDMA_READ_RESPONSE_MIDDLE,	DATA),
	OP(RC_RDMA_READ_RESPONSE_LAST,		DATA | RXE_HAS_AETH),
	OP(RC_RDMA_READ_RESPONSE_ONLY,		DATA | RXE_HAS_AETH),
	OP(RC_ACKNOWLEDGE,			RXE_IS_RESPONSE | RXE_HAS_AETH),
	OP(RC_ATOMIC_ACKNOWLEDGE,		RXE_IS_RESPONSE | RXE_HAS_AETH |
						RXE_HAS_ATOMIC_ACK),

	OP(UC_SEND_FIRST,			SEND | RXE_IS_FIRST),
	OP(UC_SEND_MIDDLE,			SEND),
	OP(UC_SEND_LAST,			SEND | RXE_IS_LAST),
	OP(UC_SEND_LAST_WITH_IMMEDIATE,		SEND | RXE_IS_LAST | RXE_HAS_IMM),
	OP(UC_SEND_ONLY,			SEND | ONLY),
	OP(UC_SEND_ONLY_WITH_IMMEDIATE,		SEND | ONLY | RXE_HAS_IMM),
	OP(UC_RDMA_WRITE_FIRST,			PUT | RXE_IS_FIRST | RXE_HAS_RETH),
	OP(UC_RDMA_WRITE_MIDDLE,		PUT),
	OP(UC_RDMA_WRITE_LAST,			PUT | RXE_IS_LAST),
	OP(UC_RDMA_WRITE_LAST_WITH_IMMEDIATE,	PUT | RXE_IS_LAST | RXE_HAS_IMM),
	OP(UC_RDMA_WRITE_ONLY,			PUT | ONLY | RXE_HAS_RETH),
	OP(UC_RDMA_WRITE_ONLY_WITH_IMMEDIATE,	PUT | ONLY | RXE_HAS_RETH | RXE_HAS_IMM),

	OP(UD_SEND_ONLY,			SEND | ONLY | RXE_HAS_DETH),
	OP(UD_SEND_ONLY_WITH_IMMEDIATE,		SEND | ONLY | RXE_HAS_DETH | RXE_HAS_IMM),

	/* A CNP tells the sender to slow down, so it is routed like a response. */
	[RXE_OPCODE_CNP] = ROW("CNP", RXE_IS_RESPONSE | RXE_HAS_CNP_PAD),
};
EXPORT_SYMBOL_IF_KUNIT(rxe_opcodes);

static void parse_extensions(struct rxe_packet *pkt, const u8 *at)
{
	if (pkt->traits & RXE_HAS_DETH) {
		const struct rxe_deth *deth = (const void *)at;

		pkt->qkey = be32_to_cpu(deth->qkey);
		pkt->src_qpn = be32_to_cpu(deth->src_qpn) & RXE_QPN_MASK;
		at += sizeof(*deth);
	}
	if (pkt->traits & RXE_HAS_FETH) {
		u32 feth = get_unaligned_be32(at);

		pkt->flush_level = FIELD_GET(FETH_LEVEL, feth);
		pkt->flush_type = FIELD_GET(FETH_TYPE, feth);
		at += sizeof(feth);
	}
	if (pkt->traits & RXE_HAS_RETH) {
		const struct rxe_reth *reth = (const void *)at;

		pkt->addr = be64_to_cpu(reth->addr);
		pkt->rkey = be32_to_cpu(reth->rkey);
		pkt->dma_len = be32_to_cpu(reth->len);
		at += sizeof(*reth);
	}
	if (pkt->traits & RXE_HAS_ATOMIC_ETH) {
		const struct rxe_atomic_eth *eth = (const void *)at;

		pkt->addr = be64_to_cpu(eth->addr);
		pkt->rkey = be32_to_cpu(eth->rkey);
		pkt->operand = be64_to_cpu(eth->operand);
		pkt->compare = be64_to_cpu(eth->compare);
	}
	if (pkt->traits & RXE_HAS_AETH) {
		u32 aeth = get_unaligned_be32(at);

		pkt->syndrome = FIELD_GET(AETH_SYNDROME, aeth);
		pkt->msn = FIELD_GET(AETH_MSN, aeth);
		at += sizeof(aeth);
	}
	if (pkt->traits & RXE_HAS_ATOMIC_ACK)
		pkt->operand = get_unaligned_be64(at);
	if (pkt->traits & RXE_HAS_IMM)
		memcpy(&pkt->imm, at, sizeof(pkt->imm));
	if (pkt->traits & RXE_HAS_IETH)
		pkt->invalidate_rkey = get_unaligned_be32(at);
}

/**
 * rxe_packet_parse() - Parse the transport headers of one packet.
 * @pkt: filled in as a range of one packet, whose payload points into @wire
 * @wire: the packet's BTH
 * @wire_len: packet length from the BTH through the ICRC
 *
 * The ICRC is not checked here.
 *
 * Return: RXE_PARSE_OK, or the reason why the packet is malformed.
 */
enum rxe_parse_result rxe_packet_parse(struct rxe_packet *pkt, const u8 *wire, u32 wire_len)
{
	const struct rxe_bth *bth = (const void *)wire;
	const struct rxe_opcode *row;
	u32 overhead, psn;
	u8 flags;

	if (wire_len < RXE_BTH_LEN + RXE_ICRC_LEN || wire_len % 4)
		return RXE_PARSE_BAD_LENGTH;

	pkt->opcode = bth->opcode;
	flags = bth->flags;
	row = &rxe_opcodes[pkt->opcode];
	if (flags & BTH_VERSION)
		return RXE_PARSE_BAD_VERSION;
	if (!row->name)
		return RXE_PARSE_BAD_OPCODE;

	overhead = row->headers_len + FIELD_GET(BTH_PAD, flags) + RXE_ICRC_LEN;
	if (wire_len < overhead)
		return RXE_PARSE_BAD_LENGTH;

	psn = be32_to_cpu(bth->psn);
	pkt->traits = row->traits;
	pkt->solicited = flags & BTH_SOLICITED;
	pkt->migrated = flags & BTH_MIGRATED;
	pkt->pkey = be16_to_cpu(bth->pkey);
	pkt->qpn = be32_to_cpu(bth->qpn) & RXE_QPN_MASK;
	pkt->ack_req = psn & BTH_PSN_ACK_REQ;
	pkt->psn = psn & RXE_PSN_MASK;
	pkt->count = 1;
	pkt->source = NULL;
	pkt->payload = wire + row->headers_len;
	pkt->len = wire_len - overhead;
	if (row->traits & RXE_HAS_EXTENSION)
		parse_extensions(pkt, wire + RXE_BTH_LEN);
	return RXE_PARSE_OK;
}
EXPORT_SYMBOL_IF_KUNIT(rxe_packet_parse);

static void build_extensions(const struct rxe_packet *pkt, u16 traits, u8 *at)
{
	if (traits & RXE_HAS_DETH) {
		struct rxe_deth *deth = (void *)at;

		deth->qkey = cpu_to_be32(pkt->qkey);
		deth->src_qpn = cpu_to_be32(pkt->src_qpn);
		at += sizeof(*deth);
	}
	if (traits & RXE_HAS_FETH) {
		put_unaligned_be32(FIELD_PREP(FETH_LEVEL, pkt->flush_level) |
				   FIELD_PREP(FETH_TYPE, pkt->flush_type), at);
		at += sizeof(__be32);
	}
	if (traits & RXE_HAS_RETH) {
		struct rxe_reth *reth = (void *)at;

		reth->addr = cpu_to_be64(pkt->addr);
		reth->rkey = cpu_to_be32(pkt->rkey);
		reth->len = cpu_to_be32(pkt->dma_len);
		at += sizeof(*reth);
	}
	if (traits & RXE_HAS_ATOMIC_ETH) {
		struct rxe_atomic_eth *eth = (void *)at;

		eth->addr = cpu_to_be64(pkt->addr);
		eth->rkey = cpu_to_be32(pkt->rkey);
		eth->operand = cpu_to_be64(pkt->operand);
		eth->compare = cpu_to_be64(pkt->compare);
	}
	if (traits & RXE_HAS_AETH) {
		put_unaligned_be32(FIELD_PREP(AETH_SYNDROME, pkt->syndrome) |
				   FIELD_PREP(AETH_MSN, pkt->msn), at);
		at += sizeof(__be32);
	}
	if (traits & RXE_HAS_ATOMIC_ACK)
		put_unaligned_be64(pkt->operand, at);
	if (traits & RXE_HAS_IMM)
		memcpy(at, &pkt->imm, sizeof(pkt->imm));
	if (traits & RXE_HAS_IETH)
		put_unaligned_be32(pkt->invalidate_rkey, at);
	if (traits & RXE_HAS_CNP_PAD)
		memset(at, 0, CNP_PAD_LEN);
}

/**
 * rxe_packet_build() - Write the transport headers and the padding of one packet.
 * @pkt: the headers; only the first packet of the range is written
 * @wire: buffer of at least rxe_packet_wire_len() bytes
 *
 * Copy the payload afterwards, because zeroing the padding may overwrite its last bytes.
 *
 * Return: The address at which the payload belongs.
 */
u8 *rxe_packet_build(const struct rxe_packet *pkt, u8 *wire)
{
	const struct rxe_opcode *row = &rxe_opcodes[pkt->opcode];
	u8 *payload = wire + row->headers_len;
	struct rxe_bth *bth = (void *)wire;
	u32 pad = -pkt->len % 4;

	bth->opcode = pkt->opcode;
	bth->flags = (pkt->solicited ? BTH_SOLICITED : 0) | BTH_MIGRATED | FIELD_PREP(BTH_PAD, pad);
	bth->pkey = cpu_to_be16(pkt->pkey);
	bth->qpn = cpu_to_be32(pkt->qpn);
	bth->psn = cpu_to_be32((pkt->ack_req ? BTH_PSN_ACK_REQ : 0) | (pkt->psn & RXE_PSN_MASK));
	if (row->traits & RXE_HAS_EXTENSION) {
		build_extensions(pkt, row->traits, wire + RXE_BTH_LEN);
		if (pkt->opcode == RXE_OPCODE_CNP) {
			bth->flags = 0;
			bth->qpn |= cpu_to_be32(BTH_QPN_BECN);
		}
	}
	if (pad)
		put_unaligned(0, (u32 *)(payload + round_down(pkt->len, 4)));
	return payload;
}
EXPORT_SYMBOL_IF_KUNIT(rxe_packet_build);

/**
 * rxe_packet_repeat() - Write the BTHs of further Middle packets in a range.
 * @first: the BTH of the range's first packet
 * @wire_len: length of each packet
 * @count: number of BTHs to write, each with the next PSN
 * @to: where the first of them goes
 */
void rxe_packet_repeat(const u8 *first, u32 wire_len, u32 count, u8 *to)
{
	u32 psn = get_unaligned_be32(first + RXE_BTH_PSN_OFFSET);
	u64 head = get_unaligned((const u64 *)first);

	for (; count; count--, to += wire_len) {
		put_unaligned(head, (u64 *)to);
		put_unaligned_be32(++psn & RXE_PSN_MASK, to + RXE_BTH_PSN_OFFSET);
	}
}

/**
 * rxe_packet_extend() - Extend a parsed Middle packet into a range.
 * @pkt: the result of parsing @wires[0]
 * @wires: the BTHs of received packets that have the same length
 * @limit: number of entries in @wires
 *
 * The range takes in the following packets for as long as their BTHs differ only by consecutive
 * PSNs. Other kinds of packet, and those that request an ACK, are left unchanged.
 */
void rxe_packet_extend(struct rxe_packet *pkt, const u8 *const *wires, u32 limit)
{
	u64 head = get_unaligned((const u64 *)wires[0]);
	u32 count;

	if (pkt->traits & (RXE_HAS_EXTENSION | RXE_IS_FIRST | RXE_IS_LAST) || pkt->ack_req)
		return;
	for (count = 1; count < limit; count++)
		if (get_unaligned((const u64 *)wires[count]) != head ||
		    get_unaligned_be32(wires[count] + RXE_BTH_PSN_OFFSET) !=
		    ((pkt->psn + count) & RXE_PSN_MASK))
			break;
	pkt->wires = wires;
	pkt->count = count;
}
