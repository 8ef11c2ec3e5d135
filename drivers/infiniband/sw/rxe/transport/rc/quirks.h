/* SPDX-License-Identifier: GPL-2.0-only */
/* Workarounds for a peer that runs mainline's rdma_rxe, and how such a peer is recognised. */
#ifndef RXE_RC_QUIRKS_H
#define RXE_RC_QUIRKS_H

#include "wire/packet.h"

enum rxe_quirk {
	/* Its responder acknowledges only when asked, so every message sets AckReq. */
	RXE_QUIRK_ACKS_ON_REQUEST	= BIT(0),
	/*
	 * Its requester can stall for ever if an ACK is ahead of what it is resending. So we
	 * discard its out-of-order packets after a NAK, acknowledge each duplicate with that
	 * duplicate's PSN, and send an ACK only when it asks for one.
	 */
	RXE_QUIRK_STOPS_AT_EARLY_ACK	= BIT(1),
	/* It drops a FLUSH that has the standard's ICRC; see wire/icrc.c. */
	RXE_QUIRK_FLUSH_ICRC		= BIT(2),
	/* Its responder discards all packets after a gap, so a NAK means go-back-N. */
	RXE_QUIRK_GOES_BACK_N		= BIT(3),
	/* Its requester can send a FLUSH beyond max_rd_atomic. We wait for a free resource. */
	RXE_QUIRK_EXCEEDS_RD_ATOMIC	= BIT(4),
	RXE_MAINLINE_QUIRKS		= GENMASK(4, 0),
};

/* Mainline sends MigReq 0. We, and every card that has been captured, send 1. */
static inline u8 rxe_sender_quirks(const struct rxe_packet *pkt)
{
	return pkt->migrated ? 0 : RXE_MAINLINE_QUIRKS;
}

#endif /* RXE_RC_QUIRKS_H */
