/* SPDX-License-Identifier: GPL-2.0-only */
/* The habits of mainline's rdma_rxe that need an answer, and how a peer is known to have them. */
#ifndef RXE_RC_QUIRKS_H
#define RXE_RC_QUIRKS_H

#include "wire/packet.h"

enum rxe_quirk {
	/* Its responder acknowledges only when asked, so every message asks. */
	RXE_QUIRK_ACKS_ON_REQUEST	= BIT(0),
	/*
	 * Its requester can stop for good when an ACK is ahead of what it is sending again. So
	 * from a NAK until the gap fills nothing of its is kept, its duplicates are acknowledged
	 * with their own PSN, and it gets no ACK that it has not asked for.
	 */
	RXE_QUIRK_STOPS_AT_EARLY_ACK	= BIT(1),
	/* It drops a FLUSH that has the standard's ICRC; see wire/icrc.c. */
	RXE_QUIRK_FLUSH_ICRC		= BIT(2),
	/* Its responder keeps nothing beyond a gap, so its NAK asks for all the rest. */
	RXE_QUIRK_GOES_BACK_N		= BIT(3),
	RXE_MAINLINE_QUIRKS		= GENMASK(3, 0),
};

/* Mainline sends MigReq 0. We, and every card that has been captured, send 1. */
static inline u8 rxe_sender_quirks(const struct rxe_packet *pkt)
{
	return pkt->migrated ? 0 : RXE_MAINLINE_QUIRKS;
}

#endif /* RXE_RC_QUIRKS_H */
