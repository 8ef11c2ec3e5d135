/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ring behind every queue, in the layout that rdma-core maps.
 *
 * A process can write all of it at any time. So the geometry and the index
 * that the driver moves are kept here too, and the other index is masked when
 * it is read. A kernel consumer's ring is the same, with the verbs standing
 * where the library would. Callers serialise each end.
 */
#ifndef RXE_QUEUE_RING_H
#define RXE_QUEUE_RING_H

#include <rdma/rdma_user_rxe.h>

#include "device.h"

struct rxe_ring {
	struct rxe_queue_buf *buf;
	u32 mask;		/* slots - 1, which is also the capacity */
	u32 slot_shift;
	u32 index;		/* a CQ's producer index, a work queue's consumer index */
	struct rxe_ring_mapping *mapping;	/* NULL for a kernel consumer */
};

int rxe_ring_create(struct rxe_ring *ring, const struct rxe_id *owner, u32 capacity,
		    size_t slot_size, struct ib_ucontext *context, struct mminfo *info);
void rxe_ring_destroy(struct rxe_ring *ring);
void rxe_ring_copy(struct rxe_ring *to, const struct rxe_ring *from, u32 first, u32 count);
int rxe_ring_mmap(const struct rxe_id *owner, struct ib_ucontext *context,
		  struct vm_area_struct *vma);
void rxe_ring_mmap_free(struct rdma_user_mmap_entry *entry);

static inline void *rxe_ring_slot(const struct rxe_ring *ring, u32 index)
{
	return ring->buf->data + ((size_t)(index & ring->mask) << ring->slot_shift);
}

static inline u32 rxe_ring_producer(const struct rxe_ring *ring)
{
	/* Pairs with the release that publishes a filled slot. */
	return smp_load_acquire(&ring->buf->producer_index) & ring->mask;
}

static inline u32 rxe_ring_consumer(const struct rxe_ring *ring)
{
	/* Pairs with the release that gives a slot back. */
	return smp_load_acquire(&ring->buf->consumer_index) & ring->mask;
}

static inline u32 rxe_ring_set_producer(struct rxe_ring *ring, u32 index)
{
	/* The slots before @index are filled. */
	smp_store_release(&ring->buf->producer_index, index & ring->mask);
	return index & ring->mask;
}

static inline u32 rxe_ring_set_consumer(struct rxe_ring *ring, u32 index)
{
	/* The slots before @index have been read. */
	smp_store_release(&ring->buf->consumer_index, index & ring->mask);
	return index & ring->mask;
}

/* A work queue, from the driver's end. */

static inline u32 rxe_ring_posted(const struct rxe_ring *ring)
{
	return (rxe_ring_producer(ring) - ring->index) & ring->mask;
}

static inline void rxe_ring_consume(struct rxe_ring *ring, u32 count)
{
	ring->index = rxe_ring_set_consumer(ring, ring->index + count);
}

/* A kernel consumer's work queue, from the posting end. */

static inline void *rxe_ring_vacant_slot(const struct rxe_ring *ring)
{
	u32 producer = ring->buf->producer_index;

	if (((producer + 1) & ring->mask) == rxe_ring_consumer(ring))
		return NULL;
	return rxe_ring_slot(ring, producer);
}

static inline void rxe_ring_post(struct rxe_ring *ring)
{
	rxe_ring_set_producer(ring, ring->buf->producer_index + 1);
}

#endif /* RXE_QUEUE_RING_H */
