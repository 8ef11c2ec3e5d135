// SPDX-License-Identifier: GPL-2.0-only
/* Reading payloads from their sender's regions. */
#include "memory/payload.h"

/* Programs poll the end of a buffer, and memcpy() promises no order. So this much comes last. */
#define END_LEN	8U

/* Closes @source, which has got as far as @offset. Returns @err. */
static int finish_reading(struct rxe_cursor *source, u32 offset, int err)
{
	rxe_cursor_release(source);
	source->target = NULL;
	source->failure = err;
	source->failed_at = offset;
	return err;
}

/* Whether the next @len bytes are sure to be there. Only on-demand pages can be missing. */
static bool has_bytes(const struct rxe_cursor *source, u32 len)
{
	return source->region && source->mr->kind != RXE_REGION_ON_DEMAND &&
	       len <= source->contiguous + source->unmapped;
}

/* Checks that @len bytes can be read now, and closes @source. If it is open, that is at @offset. */
int rxe_payload_probe(struct rxe_cursor *source, u32 offset, u32 len)
{
	u32 end = offset + len;

	if (!source->region)
		rxe_cursor_move_to(source, offset);
	while (offset != end && !has_bytes(source, end - offset)) {
		u8 *from;
		int taken = rxe_cursor_take(source, end - offset, &from);

		if (unlikely(taken < 0))
			return finish_reading(source, offset, taken);
		offset += taken;
	}
	return finish_reading(source, end, 0);
}

/*
 * Makes the range @pkt its first packet alone, with a copy of the payload in @buffer. No other
 * cursor than its source may be open.
 */
int rxe_payload_copy(struct rxe_packet *pkt, u8 *buffer)
{
	struct rxe_cursor *source = pkt->source;
	u32 done = 0;

	if (source) {
		rxe_cursor_move_to(source, pkt->offset);
		while (done < pkt->len) {
			u8 *from;
			int taken = rxe_cursor_take(source, pkt->len - done, &from);

			if (unlikely(taken < 0))
				return finish_reading(source, pkt->offset, taken);
			rxe_copy(buffer + done, from, taken);
			done += taken;
		}
		rxe_cursor_release(source);
	} else if (pkt->len) {
		rxe_copy(buffer, pkt->payload, pkt->len);
	}
	pkt->count = 1;
	pkt->payload = buffer;
	pkt->source = NULL;
	return 0;
}

/* Pages that a process has mapped twice are not noticed. A card defines no result for those. */
static bool lists_overlap(const struct rxe_cursor *a, const struct rxe_cursor *b)
{
	const struct rxe_sge *x, *y;

	if (a->who.process != b->who.process)
		return false;
	for (x = a->first_sge; x < a->end_sge; x++)
		for (y = b->first_sge; y < b->end_sge; y++)
			if (rxe_ranges_overlap(x->addr, x->length, y->addr, y->length))
				return true;
	return false;
}

/* Makes the next bytes of both cursors ready. The source's error goes to *@failure. */
static inline int advance_both(struct rxe_cursor *target, struct rxe_cursor *source, u32 offset,
			       int *failure)
{
	if (!target->contiguous) {
		int err;

		/* The target waits for the lock of its next region, and must be alone for that. */
		if (!target->unmapped)
			rxe_cursor_release(source);
		err = rxe_cursor_advance(target);
		if (unlikely(err))
			return err;
	}
	if (!source->contiguous) {
		if (!source->region)
			rxe_cursor_move_to(source, offset);
		*failure = rxe_cursor_advance(source);
	}
	return unlikely(*failure) ? -EAGAIN : 0;
}

/* rxe_payload_write() for a range that has a source, which is closed. */
u32 rxe_payload_pull(struct rxe_cursor *target, struct rxe_packet *pkt, u32 count, int *err)
{
	u32 offset = pkt->offset, end = offset + count * pkt->len;
	u32 stop = pkt->traits & RXE_IS_LAST ? end - min(pkt->len, END_LEN) : end;
	struct rxe_cursor *source = pkt->source;
	int failure = 0, result = 0;

	if (unlikely(lists_overlap(target, source))) {
		failure = -EBUSY;
		result = -EAGAIN;
	}
	source->target = target;
	while (offset != end && !result) {
		u32 len;

		if (offset == stop) {
			/* Pairs with the barrier in the program that polls. */
			smp_wmb();
			stop = end;
		}
		result = advance_both(target, source, offset, &failure);
		if (unlikely(result))
			break;

		len = min3(stop - offset, target->contiguous, source->contiguous);
		rxe_copy(rxe_cursor_step(target, len), rxe_cursor_step(source, len), len);
		offset += len;
	}
	finish_reading(source, offset, failure);

	*err = result;
	if (likely(!result))
		return count;
	count = offset == pkt->offset ? 0 : (offset - pkt->offset) / pkt->len;
	if (failure)
		pkt->count = count;
	return count;
}

/* Writes the payload of the packet that ends a message. */
int rxe_payload_write_last(struct rxe_cursor *target, struct rxe_packet *pkt)
{
	u32 body = pkt->len - min(pkt->len, END_LEN);
	int err;

	if (pkt->source) {
		rxe_payload_pull(target, pkt, 1, &err);
		return err;
	}
	err = rxe_cursor_write(target, pkt->payload, body);
	if (err)
		return err;
	/* Pairs with the barrier in the program that polls. */
	smp_wmb();
	return rxe_cursor_write(target, pkt->payload + body, pkt->len - body);
}
