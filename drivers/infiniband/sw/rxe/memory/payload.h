/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Moving the payloads of a range of packets, which may still be in their sender's regions.
 *
 * Such a range has the sender's cursor as its source. That is opened only within these
 * functions, so the receiver's other locks never meet it. If it cannot be read, it keeps the
 * error for the sender, and the receiver goes on as if the range had ended there.
 */
#ifndef RXE_MEMORY_PAYLOAD_H
#define RXE_MEMORY_PAYLOAD_H

#include "memory/cursor.h"
#include "wire/packet.h"

int rxe_payload_probe(struct rxe_cursor *source, u32 offset, u32 len);
int rxe_payload_copy(struct rxe_packet *pkt, u8 *buffer);
u32 rxe_payload_pull(struct rxe_cursor *target, struct rxe_packet *pkt, u32 count, int *err);
int rxe_payload_write_last(struct rxe_cursor *target, struct rxe_packet *pkt);

/* Writes the payloads of the first @count packets of a range. Returns how many it has. */
static inline u32 rxe_payload_write(struct rxe_cursor *target, struct rxe_packet *pkt, u32 count,
				    int *err)
{
	u32 done, len = pkt->len;

	*err = 0;
	if (pkt->source)
		return rxe_payload_pull(target, pkt, count, err);

	for (done = 0; done < count; done++) {
		const u8 *from = rxe_packet_payload(pkt, done);

		if (likely(len && target->contiguous >= len)) {
			rxe_copy(rxe_cursor_step(target, len), from, len);
			continue;
		}
		*err = rxe_cursor_write(target, from, len);
		if (unlikely(*err))
			break;
	}
	return done;
}

#endif /* RXE_MEMORY_PAYLOAD_H */
