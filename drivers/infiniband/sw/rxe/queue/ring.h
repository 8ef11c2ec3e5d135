/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ring buffer behind every queue, in the layout that rdma-core maps.
 *
 * A process can overwrite the whole mapping at any time. So the driver keeps private copies of the
 * geometry and of its own index, and masks the process's index whenever it reads it. Kernel
 * consumers use the same rings; the post and poll verbs then do what the library does for a
 * process. Callers must serialise the accesses to each end of a ring.
 */
#ifndef RXE_QUEUE_RING_H
#define RXE_QUEUE_RING_H

#include <rdma/rdma_user_rxe.h>

#include "device.h"

/**
 * struct rxe_ring - the driver's view of a ring
 * @buf: the shared header and slots; untrusted for a user ring
 * @mask: number of slots minus 1, which is also the capacity
 * @slot_shift: log2 of the slot size
 * @index: the driver's own index: the producer of a CQ, or the consumer of a work queue
 * @mapping: mmap entry of a user ring, or NULL for a kernel consumer
 */
struct rxe_ring {
	struct rxe_queue_buf *buf;
	u32 mask;
	u32 slot_shift;
	u32 index;
	struct rxe_ring_mapping *mapping;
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
	/* Pairs with the release that frees a slot. */
	return smp_load_acquire(&ring->buf->consumer_index) & ring->mask;
}

static inline u32 rxe_ring_set_producer(struct rxe_ring *ring, u32 index)
{
	/* Publish the slots before @index. Pairs with the consumer's acquire. */
	smp_store_release(&ring->buf->producer_index, index & ring->mask);
	return index & ring->mask;
}

static inline u32 rxe_ring_set_consumer(struct rxe_ring *ring, u32 index)
{
	/* Finish reading the slots before freeing them. Pairs with the producer's acquire. */
	smp_store_release(&ring->buf->consumer_index, index & ring->mask);
	return index & ring->mask;
}

/* Returns the number of WQEs that have been posted to a work queue and not yet consumed. */
static inline u32 rxe_ring_posted(const struct rxe_ring *ring)
{
	return (rxe_ring_producer(ring) - ring->index) & ring->mask;
}

/* Frees the slots of the oldest @count WQEs. */
static inline void rxe_ring_consume(struct rxe_ring *ring, u32 count)
{
	ring->index = rxe_ring_set_consumer(ring, ring->index + count);
}

/* Returns the slot for a kernel consumer's next WQE, or NULL if the ring is full. */
static inline void *rxe_ring_vacant_slot(const struct rxe_ring *ring)
{
	u32 producer = ring->buf->producer_index;

	if (((producer + 1) & ring->mask) == rxe_ring_consumer(ring))
		return NULL;
	return rxe_ring_slot(ring, producer);
}

/* Publishes the WQE that was written to rxe_ring_vacant_slot(). */
static inline void rxe_ring_post(struct rxe_ring *ring)
{
	rxe_ring_set_producer(ring, ring->buf->producer_index + 1);
}

#endif /* RXE_QUEUE_RING_H */
