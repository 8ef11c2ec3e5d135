// SPDX-License-Identifier: GPL-2.0-only
/* Copies payloads that are still in the sender's regions; see memory/payload.h. */
#include "memory/payload.h"

/*
 * Programs poll the end of a buffer to see whether a message has arrived, but memcpy() may store
 * bytes in any order. So this many bytes at the end of a message are written last.
 */
#define END_LEN	8U

/* Releases @source, and records that it has stopped at @offset with @err. Returns @err. */
static int finish_reading(struct rxe_cursor *source, u32 offset, int err)
{
	rxe_cursor_release(source);
	source->target = NULL;
	source->failure = err;
	source->failed_at = offset;
	return err;
}

/*
 * Returns true if the next @len bytes are certain to be readable. Only on-demand pages can be
 * missing.
 */
static bool has_bytes(const struct rxe_cursor *source, u32 len)
{
	return source->region && source->mr->kind != RXE_REGION_ON_DEMAND &&
	       len <= source->contiguous + source->unmapped;
}

/**
 * rxe_payload_probe() - Check that a payload can be read, without copying it.
 * @source: the sender's cursor, either released or positioned at @offset
 * @offset: offset of the payload in the SGE list
 * @len: number of bytes
 *
 * The cursor is released on return.
 *
 * Context: The sender's half must be locked.
 * Return: 0, or the cursor's error, which is also stored in @source.
 */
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

/**
 * rxe_payload_copy() - Reduce a range to its first packet, with a private copy of the payload.
 * @pkt: the range; on success it refers only to @buffer
 * @buffer: room for pkt->len bytes
 *
 * Context: No cursor other than pkt->source may be open on this CPU.
 * Return: 0, or the source cursor's error.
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

/*
 * Returns true if two SGE lists of the same process overlap. Pages that are mapped at two addresses
 * are not detected; an HCA gives no defined result for those either.
 */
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

/*
 * Makes sure that both cursors have contiguous bytes. Returns the target's error, or -EAGAIN with
 * the source's error in *@failure.
 */
static inline int advance_both(struct rxe_cursor *target, struct rxe_cursor *source, u32 offset,
			       int *failure)
{
	if (!target->contiguous) {
		int err;

		/* The target may spin on its next region's lock, so release the source first. */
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

/*
 * Implements rxe_payload_write() for a range that has a source cursor. That cursor must be released
 * on entry, and is released on return. If it fails, @pkt is shortened to the packets that were
 * copied.
 */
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
			/*
			 * Write the last bytes last. Pairs with the polling program's read barrier.
			 */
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

/*
 * Copies the payload of a message's last packet, and stores the final bytes after all others.
 * Returns 0 or the cursor's error.
 */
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
	/* Write the last bytes last. Pairs with the polling program's read barrier. */
	smp_wmb();
	return rxe_cursor_write(target, pkt->payload + body, pkt->len - body);
}
