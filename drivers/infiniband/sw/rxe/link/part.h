/* SPDX-License-Identifier: GPL-2.0-only */
/* What a link is given to send. */
#ifndef RXE_LINK_PART_H
#define RXE_LINK_PART_H

#include <linux/minmax.h>

#include "wire/packet.h"

enum rxe_tx_flags {
	/* An ACK or a CNP. It is not ECN-capable. */
	RXE_TX_CONTROL		= BIT(0),
	/* Its loss would be repaired, so it may be in a batch anywhere, and be ECN-capable. */
	RXE_TX_RELIABLE		= BIT(1),
	/* Its sender has no window or a long one, so the link must keep it from filling a queue. */
	RXE_TX_BURSTY		= BIT(2),
	/* It goes alone and without a checksum, to pass wherever any packet can. */
	RXE_TX_PLAIN		= BIT(3),
	/* A FLUSH with the ICRC that mainline expects; see wire/icrc.c. */
	RXE_TX_SUM_TWICE	= BIT(4),
	/* Its QP serves other destinations too, which must not wait for this one. */
	RXE_TX_DATAGRAM		= BIT(5),
	/* No limit on queued packets holds it back. */
	RXE_TX_NO_WAIT		= BIT(6),
	/* It must not be delivered before the sender has dropped its locks. */
	RXE_TX_DEFER		= BIT(7),
	/* It is to arrive with a wrong ICRC. */
	RXE_TX_CORRUPT		= BIT(8),
};

/**
 * struct rxe_part - consecutive packets of one message
 * @pkt: The headers that they share, and their source cursor if they have one. It is also
 *	where rxe_part_range() puts a range.
 * @opcodes: by whether a packet is the message's first and its last. NULL if @pkt is the
 *	only packet, and is complete.
 * @service: the top bits of each opcode
 * @first: the part begins its message
 * @last: the part ends its message
 * @ack_req: for its final packet
 * @solicited: likewise
 * @psn: of its first packet
 * @count: how many packets it has
 * @limit: how many of them are to be sent now
 * @sent: how many have been
 * @mtu: the length of each payload but the final one
 * @final_len: the length of that
 * @offset: of the first payload in the source cursor's list
 * @data: the first payload, if there is no source cursor
 * @flags: for every packet, except that RXE_TX_PLAIN is for the first alone
 * @last_flags: more of them, for the message's last packet
 */
struct rxe_part {
	struct rxe_packet pkt;
	const u8 (*opcodes)[2];
	u8 service;
	bool first;
	bool last;
	bool ack_req;
	bool solicited;
	u32 psn;
	u32 count;
	u32 limit;
	u32 sent;
	u32 mtu;
	u32 final_len;
	u32 offset;
	const u8 *data;
	enum rxe_tx_flags flags;
	enum rxe_tx_flags last_flags;
};

/* @packet is a whole struct rxe_packet, whose count is 1. */
#define RXE_SINGLE_PART(packet, tx_flags) \
	((struct rxe_part){ .pkt = (packet), .count = 1, .limit = 1, .flags = (tx_flags) })

/* Makes @part->pkt the next range, which ends before packet @end at the latest. Gives its flags. */
static inline enum rxe_tx_flags rxe_part_range(struct rxe_part *part, u32 end)
{
	bool first = part->first && !part->sent, final = part->sent + 1 == part->count;
	enum rxe_tx_flags flags = part->sent ? part->flags & ~RXE_TX_PLAIN : part->flags;
	bool last = final && part->last;
	struct rxe_packet *pkt = &part->pkt;

	if (!part->opcodes)
		return flags;

	pkt->opcode = part->opcodes[first][last] | part->service;
	pkt->psn = part->psn + part->sent;
	pkt->count = first || final || flags & RXE_TX_PLAIN ? 1 :
		     min(end, part->count - 1) - part->sent;
	pkt->len = final ? part->final_len : part->mtu;
	pkt->ack_req = final && part->ack_req;
	pkt->solicited = final && part->solicited;
	if (pkt->source)
		pkt->offset = part->offset + part->sent * part->mtu;
	else
		pkt->payload = part->data + part->sent * part->mtu;
	return last ? flags | part->last_flags : flags;
}

#endif /* RXE_LINK_PART_H */
