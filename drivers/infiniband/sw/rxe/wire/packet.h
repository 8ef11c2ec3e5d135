/* SPDX-License-Identifier: GPL-2.0-only */
/* RoCE transport headers: the opcode table, and conversion between wire format and host order. */
#ifndef RXE_WIRE_PACKET_H
#define RXE_WIRE_PACKET_H

#include <linux/bits.h>
#include <linux/limits.h>
#include <linux/types.h>
#include <rdma/ib_pack.h>

#define RXE_BTH_LEN		12
#define RXE_BTH_PSN_OFFSET	8	/* the word that holds AckReq and the PSN */
#define RXE_ICRC_LEN		4
#define RXE_MIN_MTU		256
#define RXE_MAX_MTU		4096
#define RXE_MAX_HEADERS_LEN	40
#define RXE_MAX_PACKET_LEN	(RXE_MAX_HEADERS_LEN + RXE_MAX_MTU + RXE_ICRC_LEN)
#define RXE_MAX_MESSAGE_LEN	BIT_ULL(31)
#define RXE_QPN_MASK		GENMASK(23, 0)
#define RXE_FLUSH_TYPE_MASK	GENMASK(3, 0)
#define RXE_FLUSH_LEVEL_MASK	GENMASK(1, 0)
#define RXE_DEFAULT_PKEY	0xffff

/* A deadline that never expires. */
#define RXE_NEVER		U64_MAX

#define RXE_OPCODE_CNP		0x81
#define RXE_OPCODE_SERVICE	GENMASK(7, 5)

/* The headers that an opcode carries, listed in wire order, and the kind of packet it is. */
enum rxe_opcode_trait {
	RXE_HAS_DETH		= BIT(0),
	RXE_HAS_FETH		= BIT(1),
	RXE_HAS_RETH		= BIT(2),
	RXE_HAS_ATOMIC_ETH	= BIT(3),
	RXE_HAS_AETH		= BIT(4),
	RXE_HAS_ATOMIC_ACK	= BIT(5),
	RXE_HAS_IMM		= BIT(6),
	RXE_HAS_IETH		= BIT(7),
	RXE_HAS_CNP_PAD		= BIT(8),
	RXE_HAS_EXTENSION	= GENMASK(8, 0),

	RXE_HAS_PAYLOAD		= BIT(9),
	RXE_IS_FIRST		= BIT(10),
	RXE_IS_LAST		= BIT(11),
	RXE_IS_SEND		= BIT(12),
	RXE_IS_WRITE		= BIT(13),
	RXE_IS_RESPONSE		= BIT(14),
	RXE_IS_READ		= BIT(15),	/* a READ request */
};

/**
 * struct rxe_opcode - properties of one BTH opcode
 * @name: name for logs and tracepoints, or NULL if the opcode is not supported
 * @traits: mask of &enum rxe_opcode_trait
 * @headers_len: length of the BTH and its extension headers
 */
struct rxe_opcode {
	const char *name;
	u16 traits;
	u8 headers_len;
};

extern const struct rxe_opcode rxe_opcodes[256];

/* The syndrome byte of the AETH: three bits for the kind of response, and a five-bit value. */
enum rxe_syndrome {
	RXE_AETH_ACK			= 0x00,
	RXE_AETH_RNR			= 0x20,
	RXE_AETH_NAK			= 0x60,
	RXE_AETH_KIND			= 0xe0,
	RXE_AETH_VALUE			= 0x1f,

	RXE_ACK_NO_CREDITS		= RXE_AETH_ACK | 0x1f,
	RXE_NAK_SEQUENCE		= RXE_AETH_NAK | 0,
	RXE_NAK_INVALID_REQUEST		= RXE_AETH_NAK | 1,
	RXE_NAK_ACCESS			= RXE_AETH_NAK | 2,
	RXE_NAK_OPERATION		= RXE_AETH_NAK | 3,
};

struct rxe_cursor;

/**
 * struct rxe_packet - a range of packets, with their headers in host order
 * @opcode: BTH opcode
 * @solicited: BTH solicited event bit
 * @migrated: BTH MigReq bit of a received packet; sent packets always have it set
 * @ack_req: BTH AckReq bit
 * @syndrome: AETH syndrome
 * @traits: the opcode's traits; set by rxe_packet_parse()
 * @pkey: BTH P_Key
 * @qpn: BTH destination QP
 * @psn: PSN of the first packet
 * @count: number of packets in the range
 * @msn: AETH message sequence number
 * @len: length of each payload, without padding
 * @offset: offset of the first payload in @source
 * @payload: the first payload; unused if @source is set
 * @wires: the BTH of each packet, if @count is above 1; unused if @source is set
 * @source: cursor over the sender's memory, or NULL if the payloads are in the packets
 * @addr: RETH or AtomicETH virtual address
 * @rkey: RETH or AtomicETH R_Key
 * @dma_len: RETH DMA length
 * @operand: AtomicETH swap or add value; in an atomic response, the original value
 * @compare: AtomicETH compare value
 * @qkey: DETH Q_Key
 * @src_qpn: DETH source QP
 * @imm: immediate data
 * @invalidate_rkey: IETH R_Key
 * @flush_type: FETH placement type
 * @flush_level: FETH selectivity level
 *
 * A range is a sequence of packets that differ only in their payloads and in their consecutive
 * PSNs. Only Middle packets form ranges of more than one. A header field is valid only if the
 * opcode carries that header.
 *
 * If @source is set, the payloads are still in the sender's memory, back to back in the cursor's
 * SGEs. The cursor is then either released or positioned at @offset.
 */
struct rxe_packet {
	u8 opcode;
	bool solicited;
	bool migrated;
	bool ack_req;
	u8 syndrome;
	u16 traits;
	u16 pkey;
	u32 qpn;
	u32 psn;
	u32 count;
	u32 msn;
	u32 len;
	u32 offset;
	const u8 *payload;
	const u8 *const *wires;
	struct rxe_cursor *source;
	u64 addr;
	u32 rkey;
	u32 dma_len;
	u64 operand;
	u64 compare;
	u32 qkey;
	u32 src_qpn;
	union {
		__be32 imm;
		u32 invalidate_rkey;
	};
	u8 flush_type;
	u8 flush_level;
};

enum rxe_parse_result {
	RXE_PARSE_OK,
	RXE_PARSE_BAD_LENGTH,
	RXE_PARSE_BAD_VERSION,
	RXE_PARSE_BAD_OPCODE,
};

/* Returns the length of one packet from the BTH through the ICRC. */
static inline u32 rxe_packet_wire_len(const struct rxe_packet *pkt)
{
	return rxe_opcodes[pkt->opcode].headers_len + round_up(pkt->len, 4) + RXE_ICRC_LEN;
}

static inline const u8 *rxe_packet_payload(const struct rxe_packet *pkt, u32 index)
{
	return index ? pkt->wires[index] + RXE_BTH_LEN : pkt->payload;
}

/* Removes the first @count packets from a range. */
static inline void rxe_packet_skip(struct rxe_packet *pkt, u32 count)
{
	pkt->psn += count;
	pkt->count -= count;
	if (pkt->source) {
		pkt->offset += count * pkt->len;
	} else if (pkt->count && count) {
		pkt->payload = rxe_packet_payload(pkt, count);
		pkt->wires += count;
	}
}

/*
 * Decodes the RNR timer in @syndrome. From code 2 on, the delay doubles every second code. Code 0
 * is the longest delay.
 */
static inline u32 rxe_rnr_delay_us(u8 syndrome)
{
	unsigned int code = syndrome & RXE_AETH_VALUE ?: 32;

	if (code == 1)
		return 10;
	return (code % 2 ? 15 : 10) << (code / 2);
}

enum rxe_parse_result rxe_packet_parse(struct rxe_packet *pkt, const u8 *wire, u32 wire_len);
u8 *rxe_packet_build(const struct rxe_packet *pkt, u8 *wire);
void rxe_packet_repeat(const u8 *first, u32 wire_len, u32 count, u8 *to);
void rxe_packet_extend(struct rxe_packet *pkt, const u8 *const *wires, u32 limit);

#endif /* RXE_WIRE_PACKET_H */
