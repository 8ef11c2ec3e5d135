/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Most packets of a long message are Middles that differ from the one before
 * only in PSN and payload. Once one has been through every check, these move
 * its successors with none but the ICRC's and the cursor's. They stop at the
 * first packet that is anything else, which takes the usual way.
 */
#ifndef RXE_TRANSPORT_STREAM_H
#define RXE_TRANSPORT_STREAM_H

#include "memory/cursor.h"
#include "net/receive.h"
#include "net/transmit.h"

int rxe_stream_out(struct rxe_tx *tx, struct rxe_cursor *cursor, const struct rxe_packet *middle,
		   u32 limit, u32 *sent);
u32 rxe_stream_in(struct rxe_rx *rx, struct rxe_cursor *cursor, const struct rxe_packet *middle,
		  u32 limit);

#endif /* RXE_TRANSPORT_STREAM_H */
