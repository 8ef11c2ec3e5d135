// SPDX-License-Identifier: GPL-2.0-only
#include <zlib.h>

#include "packet.h"

#define IPV4_LEN	20

/* Walks over a packet's fields, either writing them or reading them. */
struct walk {
	u8 *at;
	bool writing;
};

static u64 field(struct walk *walk, u64 value, int len)
{
	u64 read = 0;

	for (int i = len - 1; i >= 0; i--, walk->at++) {
		if (walk->writing)
			*walk->at = value >> (8 * i);
		read = read << 8 | *walk->at;
	}
	return read;
}

static void walk_extended_headers(struct walk *walk, struct packet *p)
{
	u32 reliable = p->opcode < 2 * UC ? BIT(p->opcode % UC) : 0;

	if (p->opcode == UD_SEND || p->opcode == UD_SEND_IMM) {
		p->qkey = field(walk, p->qkey, 4);
		p->source_qpn = field(walk, p->source_qpn, 4);
	}
	if (p->opcode == FLUSH)
		p->flush = field(walk, p->flush, 4);
	if (reliable & (BIT(WRITE_FIRST) | BIT(WRITE_ONLY) | BIT(WRITE_ONLY_IMM) |
			BIT(READ_REQUEST) | BIT(FLUSH) | BIT(ATOMIC_WRITE))) {
		p->address = field(walk, p->address, 8);
		p->rkey = field(walk, p->rkey, 4);
		p->dma_len = field(walk, p->dma_len, 4);
	}
	if (reliable & (BIT(COMPARE_SWAP) | BIT(FETCH_ADD))) {
		p->address = field(walk, p->address, 8);
		p->rkey = field(walk, p->rkey, 4);
		p->swap_add = field(walk, p->swap_add, 8);
		p->compare = field(walk, p->compare, 8);
	}
	if (reliable & (BIT(READ_FIRST) | BIT(READ_LAST) | BIT(READ_ONLY) | BIT(ACKNOWLEDGE) |
			BIT(ATOMIC_ACKNOWLEDGE))) {
		p->syndrome = field(walk, p->syndrome, 1);
		p->msn = field(walk, p->msn, 3);
	}
	if (p->opcode == ATOMIC_ACKNOWLEDGE)
		p->original = field(walk, p->original, 8);
	if (p->opcode == UD_SEND_IMM ||
	    reliable & (BIT(SEND_LAST_IMM) | BIT(SEND_ONLY_IMM) | BIT(WRITE_LAST_IMM) |
			BIT(WRITE_ONLY_IMM) | BIT(SEND_LAST_INV) | BIT(SEND_ONLY_INV)))
		p->immediate = field(walk, p->immediate, 4);
}

size_t packet_encode(const struct packet *packet, u8 *bytes)
{
	struct walk walk = { bytes, true };
	struct packet p = *packet;
	u32 pad = -p.len & 3;

	field(&walk, p.opcode, 1);
	field(&walk, p.solicited << 7 | p.migrated << 6 | pad << 4 | p.version, 1);
	field(&walk, p.pkey, 2);
	field(&walk, p.becn << 6, 1);
	field(&walk, p.qpn, 3);
	field(&walk, p.ack_request << 7, 1);
	field(&walk, p.psn, 3);
	walk_extended_headers(&walk, &p);
	if (p.len)
		walk.at = mempcpy(walk.at, p.payload, p.len);
	field(&walk, 0, pad);
	return walk.at - bytes;
}

void packet_decode(struct packet *p, const u8 *bytes, size_t len)
{
	struct walk walk = { (u8 *)bytes, false };
	u8 flags, pad;

	CHECK_GE(len, BTH_LEN);
	CHECK_EQ(len % 4, 0);
	p->opcode = field(&walk, 0, 1);
	flags = field(&walk, 0, 1);
	p->solicited = flags & 0x80;
	p->migrated = flags & 0x40;
	p->version = flags & 0x0f;
	pad = flags >> 4 & 3;
	p->pkey = field(&walk, 0, 2);
	flags = field(&walk, 0, 1);
	p->becn = flags & 0x40;
	CHECK_EQ(flags & 0x3f, 0);
	p->qpn = field(&walk, 0, 3);
	flags = field(&walk, 0, 1);
	p->ack_request = flags & 0x80;
	CHECK_EQ(flags & 0x7f, 0);
	p->psn = field(&walk, 0, 3);
	walk_extended_headers(&walk, p);

	CHECK_LE(walk.at - bytes + pad, len);
	p->payload = walk.at;
	p->len = len - (walk.at - bytes) - pad;
	walk.at += p->len;
	CHECK_EQ(field(&walk, 0, pad), 0);
	CHECK_EQ(p->source_qpn >> 24, 0);
}

u32 packet_icrc(const u8 *headers, size_t headers_len, const u8 *bytes, size_t len)
{
	u8 masked[8 + 40 + UDP_LEN + BTH_LEN];
	size_t bth_len = MIN(len, BTH_LEN);
	u8 *ip = masked + 8, *bth = ip + headers_len;

	memset(masked, 0xff, 8);
	memcpy(mempcpy(ip, headers, headers_len), bytes, bth_len);
	if (headers_len == IPV4_LEN + UDP_LEN) {
		ip[1] = 0xff;
		ip[8] = 0xff;
		memset(ip + 10, 0xff, 2);
	} else {
		ip[0] |= 0x0f;
		memset(ip + 1, 0xff, 3);
		ip[7] = 0xff;
	}
	memset(bth - 2, 0xff, 2);
	bth[4] = 0xff;
	return crc32(crc32(0, masked, bth + bth_len - masked), bytes + bth_len, len - bth_len);
}
