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

static u32 place_successors(struct rxe_rx *rx, struct rxe_cursor *cursor,
			    const struct rxe_packet *middle, u32 psn, u32 count)
{
	const u8 *payload = rx->piece + RXE_BTH_LEN;
	u32 placed;

	for (placed = 0; placed < count; placed++, payload += rx->segment_len) {
		if (unlikely(rxe_cursor_write(cursor, payload, middle->len))) {
			rxe_cursor_release(cursor);
			break;
		}
		trace_packet_rx(rx->dev, rxe_opcodes[middle->opcode].name, middle->qpn,
				psn + placed, middle->len);
	}
	rxe_rx_take_successors(rx, placed);
	return placed;
}

/* @middle has just been placed. Places up to @limit more, and returns how many. */
u32 rxe_stream_in(struct rxe_rx *rx, struct rxe_cursor *cursor, const struct rxe_packet *middle,
		  u32 limit)
{
	u32 placed = 0;

	while (placed < limit && cursor->region) {
		u32 psn = middle->psn + 1 + placed;
		u32 count = rxe_rx_successors(rx, psn, limit - placed);

		if (!count)
			break;
		placed += place_successors(rx, cursor, middle, psn, count);
	}
	return placed;
}
