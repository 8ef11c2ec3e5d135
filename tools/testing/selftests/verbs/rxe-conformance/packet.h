/* SPDX-License-Identifier: GPL-2.0-only */
/* RoCEv2 packets as plain structures. Shares nothing with the driver, so that it can judge it. */
#ifndef CONFORMANCE_PACKET_H
#define CONFORMANCE_PACKET_H

#include "runner.h"

#define BTH_LEN		12
#define ICRC_LEN	4
#define UDP_LEN		8
#define ROCE_PORT	4791
#define MAX_PACKET	(4096 + 128)

enum wire_opcode {
	SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_LAST_IMM, SEND_ONLY, SEND_ONLY_IMM,
	WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, WRITE_LAST_IMM, WRITE_ONLY, WRITE_ONLY_IMM,
	READ_REQUEST, READ_FIRST, READ_MIDDLE, READ_LAST, READ_ONLY,
	ACKNOWLEDGE, ATOMIC_ACKNOWLEDGE, COMPARE_SWAP, FETCH_ADD,
	SEND_LAST_INV = 0x16, SEND_ONLY_INV,
	FLUSH = 0x1c, ATOMIC_WRITE,
	UC = 0x20,
	UD_SEND = 0x64, UD_SEND_IMM,
	CNP = 0x81,
};

enum syndrome {
	ACK = 0x1f,
	RNR_NAK = 0x20,
	NAK_SEQUENCE = 0x60, NAK_INVALID, NAK_ACCESS, NAK_OPERATION,
};

enum ecn { NOT_ECT, ECT_1, ECT_0, ECN_CE };

struct packet {
	u8 opcode;
	u8 version;
	bool solicited, migrated, becn, ack_request;
	u16 pkey;
	u32 qpn, psn;
	u64 address;
	u32 rkey, dma_len;
	u8 syndrome;
	u32 msn;
	u64 swap_add, compare, original;
	u32 qkey, source_qpn;
	u32 immediate;		/* or the key to invalidate */
	u32 flush;
	const u8 *payload;
	u32 len;

	/* From the layers below */
	u8 traffic_class, hop_limit;
	u32 flow_label;
	u16 source_port, udp_checksum;
	u32 batch_len, batch_index;
};

/* Both cover the BTH to the last byte of padding. Decoding fails the case on a malformed one. */
size_t packet_encode(const struct packet *packet, u8 *bytes);
void packet_decode(struct packet *packet, const u8 *bytes, size_t len);

/* @headers are the IP and UDP headers that the packet has on the wire. */
u32 packet_icrc(const u8 *headers, size_t headers_len, const u8 *bytes, size_t len);

#endif
