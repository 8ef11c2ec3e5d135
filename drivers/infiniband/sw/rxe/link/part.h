/* SPDX-License-Identifier: GPL-2.0-only */
/* The unit that the transport gives to a link: consecutive packets of one message. */
#ifndef RXE_LINK_PART_H
#define RXE_LINK_PART_H

#include <linux/minmax.h>

#include "wire/packet.h"

/**
 * enum rxe_tx_flags - how a link must treat a packet
 * @RXE_TX_CONTROL: It is an ACK or a CNP, and is not ECN-capable.
 * @RXE_TX_RELIABLE: RC resends it if it is lost, so it may be batched on any path, and may be ECN-
 *	capable.
 * @RXE_TX_BURSTY: Its sender has no window, or a large one, so the link must limit how much of the
 *	flow waits in this host's queues.
 * @RXE_TX_PLAIN: Send it alone and without a UDP checksum, so that it passes a path that drops
 *	batches or checksummed packets.
 * @RXE_TX_SUM_TWICE: It is a FLUSH, and gets the ICRC that mainline expects; see wire/icrc.c.
 * @RXE_TX_DATAGRAM: Its QP sends to other destinations too, which must not wait for this one.
 * @RXE_TX_NO_WAIT: The limit on queued packets does not apply to it.
 * @RXE_TX_DEFER: It must not be delivered before the sender has dropped its locks.
 * @RXE_TX_CORRUPT: It must arrive with a wrong ICRC, as an injected fault.
 */
enum rxe_tx_flags {
	RXE_TX_CONTROL		= BIT(0),
	RXE_TX_RELIABLE		= BIT(1),
	RXE_TX_BURSTY		= BIT(2),
	RXE_TX_PLAIN		= BIT(3),
	RXE_TX_SUM_TWICE	= BIT(4),
	RXE_TX_DATAGRAM		= BIT(5),
	RXE_TX_NO_WAIT		= BIT(6),
	RXE_TX_DEFER		= BIT(7),
	RXE_TX_CORRUPT		= BIT(8),
};

/**
 * struct rxe_part - consecutive packets of one message
 * @pkt: The headers that the packets share, and their source cursor if they have one.
 *	rxe_part_range() updates it to describe the next range.
 * @opcodes: indexed by whether a packet is the first and the last of its message. NULL if @pkt is
 *	the only packet and is already complete.
 * @service: the bits of each opcode that say RC, UC or UD
 * @first: the part begins its message
 * @last: the part ends its message
 * @ack_req: set AckReq in the part's final packet
 * @solicited: set the solicited event bit in the part's final packet
 * @psn: the PSN of the first packet
 * @count: the number of packets
 * @limit: how many of the packets to send now
 * @sent: how many of the packets have been sent
 * @mtu: the length of each payload but the final one
 * @final_len: the length of the final payload
 * @offset: where the first payload starts in the source cursor's SGE list
 * @data: the first payload, if there is no source cursor
 * @flags: apply to every packet, except that RXE_TX_PLAIN applies only to the first
 * @last_flags: further flags for the last packet of the message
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

/* A part of one packet. @packet is a complete struct rxe_packet whose count is 1. */
#define RXE_SINGLE_PART(packet, tx_flags) \
	((struct rxe_part){ .pkt = (packet), .count = 1, .limit = 1, .flags = (tx_flags) })

/**
 * rxe_part_range() - describe the next unsent range of a part in @part->pkt
 * @part: the part
 * @end: the range ends before the packet with this index, or earlier
 *
 * The packets of a range have one opcode and one length, so First and Last are ranges of one.
 *
 * Return: the flags for the range.
 */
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
