// SPDX-License-Identifier: GPL-2.0-only
/* The successors of a Middle packet, in both directions. */
#include "transport/stream.h"

#include <trace/events/rxe.h>

/* @middle has just been committed. Sends up to @limit more; an error is the cursor's. */
int rxe_stream_out(struct rxe_tx *tx, struct rxe_cursor *cursor, const struct rxe_packet *middle,
		   u32 limit, u32 *sent)
{
	u32 psn = middle->psn, end = psn + min(limit, rxe_tx_successors_fit(tx));
	int err = 0;

	while (psn != end) {
		err = rxe_cursor_read(cursor, rxe_tx_reserve_successor(tx, psn + 1), middle->len);
		if (unlikely(err))
			break;
		rxe_tx_commit_successor(tx, ++psn);
		trace_packet_tx(tx->flow->dev, rxe_opcodes[middle->opcode].name, middle->qpn, psn,
				middle->len);
	}
	*sent = psn - middle->psn;
	return err;
}

/* @middle has just been placed. Places up to @limit more, and returns how many. */
u32 rxe_stream_in(struct rxe_rx *rx, struct rxe_cursor *cursor, const struct rxe_packet *middle,
		  u32 limit)
{
	u32 psn = middle->psn, end = psn + limit;

	while (psn != end) {
		const u8 *payload = rxe_rx_peek_successor(rx, psn + 1);

		if (!payload)
			break;
		if (unlikely(rxe_cursor_write(cursor, payload, middle->len))) {
			rxe_cursor_release(cursor);
			break;
		}
		rxe_rx_take_successor(rx);
		psn++;
		trace_packet_rx(rx->dev, rxe_opcodes[middle->opcode].name, middle->qpn, psn,
				middle->len);
	}
	return psn - middle->psn;
}
