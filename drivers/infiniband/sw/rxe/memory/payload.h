/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Copying the payloads of a range of packets.
 *
 * With the local link, the payloads may still be in the sender's regions, and pkt->source is then
 * the sender's cursor. Only these functions open that cursor, so the receiver never takes its other
 * locks while a source region is locked. If the source cannot be read, the cursor records the error
 * for the sender, and the receiver continues as if the range had ended there.
 */
#ifndef RXE_MEMORY_PAYLOAD_H
#define RXE_MEMORY_PAYLOAD_H

#include "memory/cursor.h"
#include "wire/packet.h"

int rxe_payload_probe(struct rxe_cursor *source, u32 offset, u32 len);
int rxe_payload_copy(struct rxe_packet *pkt, u8 *buffer);
u32 rxe_payload_pull(struct rxe_cursor *target, struct rxe_packet *pkt, u32 count, int *err);
int rxe_payload_write_last(struct rxe_cursor *target, struct rxe_packet *pkt);

/**
 * rxe_payload_write() - Copy payloads to the receiver's memory.
 * @target: destination cursor
 * @pkt: range of packets
 * @count: number of packets to copy, starting with the first
 * @err: set to 0, or to the error that stopped the copy
 *
 * Context: The half that owns @target must be locked.
 * Return: The number of packets that were copied completely.
 */
static inline u32 rxe_payload_write(struct rxe_cursor *target, struct rxe_packet *pkt, u32 count,
				    int *err)
{
	u32 done, len = pkt->len;
	int result = 0;

	if (pkt->source)
		return rxe_payload_pull(target, pkt, count, err);

	for (done = 0; done < count; done++) {
		result = rxe_cursor_write(target, rxe_packet_payload(pkt, done), len);
		if (unlikely(result))
			break;
	}
	*err = result;
	return done;
}

#endif /* RXE_MEMORY_PAYLOAD_H */
