/* SPDX-License-Identifier: GPL-2.0-only */
/* Traces the packets that a link has accepted. */
#ifndef RXE_LINK_TRACE_H
#define RXE_LINK_TRACE_H

#include "device.h"
#include "wire/packet.h"

#include <trace/events/rxe.h>

/* Traces the first @count packets of the range @pkt. */
static inline void rxe_trace_sent(struct rxe_dev *dev, const struct rxe_packet *pkt, u32 count)
{
	u32 i;

	for (i = 0; trace_packet_tx_enabled() && i < count; i++)
		trace_packet_tx(dev, rxe_opcodes[pkt->opcode].name, pkt->qpn, pkt->psn + i,
				pkt->len);
}

#endif /* RXE_LINK_TRACE_H */
