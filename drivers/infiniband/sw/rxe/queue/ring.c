// SPDX-License-Identifier: GPL-2.0-only
/* Allocates rings, and maps them into processes. */
#include <kunit/visibility.h>
#include <linux/mm.h>
#include <linux/vmalloc.h>

#include "log.h"
#include "queue/ring.h"

#define RING_GFP	(RXE_GFP_CHARGED | __GFP_ZERO)

/*
 * Owns the memory of a user ring. It is reference-counted through @entry, because mmap() can race
 * with destroying the ring.
 */
struct rxe_ring_mapping {
	struct rdma_user_mmap_entry entry;
	void *memory;
};

static void *create_mapping(struct rxe_ring *ring, size_t size, struct ib_ucontext *context,
			    struct mminfo *info)
{
	struct rxe_ring_mapping *mapping = kzalloc(sizeof(*mapping), RXE_GFP_CHARGED);

	if (!mapping)
		return NULL;

	size = PAGE_ALIGN(size);
	mapping->memory = __vmalloc(size, RING_GFP);
	if (!mapping->memory || rdma_user_mmap_entry_insert(context, &mapping->entry, size)) {
		rxe_ring_mmap_free(&mapping->entry);
		return NULL;
	}
	*info = (struct mminfo){
		.offset = rdma_user_mmap_get_offset(&mapping->entry),
		.size = size,
	};
	ring->mapping = mapping;
	return mapping->memory;
}

/**
 * rxe_ring_create() - Allocate a ring.
 * @ring: the ring to initialise
 * @owner: the queue, for error messages
 * @capacity: minimum number of entries; the actual capacity is ring->mask
 * @slot_size: minimum size of an entry
 * @context: the user context that will map the ring, or NULL for a kernel consumer
 * @info: for a user ring, set to the offset and size to pass to mmap()
 *
 * Context: Process context. May sleep.
 * Return: 0 or -ENOMEM.
 */
int rxe_ring_create(struct rxe_ring *ring, const struct rxe_id *owner, u32 capacity,
		    size_t slot_size, struct ib_ucontext *context, struct mminfo *info)
{
	u64 slots = roundup_pow_of_two(capacity + 1);
	u32 slot_shift = order_base_2(slot_size);
	u64 size = sizeof(*ring->buf) + (slots << slot_shift);

	*ring = (struct rxe_ring){ .mask = slots - 1, .slot_shift = slot_shift };
	/* Use vmalloc: the size is just above a power of two, and kmalloc would double it. */
	if (size >> PAGE_SHIFT < totalram_pages() / 2)
		ring->buf = context ? create_mapping(ring, size, context, info) :
				      __vmalloc(size, RING_GFP);
	if (!ring->buf)
		return rxe_refuse(owner, -ENOMEM, "no memory for a ring of %llu bytes", size);

	ring->buf->log2_elem_size = slot_shift;
	ring->buf->index_mask = ring->mask;
	return 0;
}
EXPORT_SYMBOL_IF_KUNIT(rxe_ring_create);

/* Frees a ring. It is also safe on a zeroed ring, and after rxe_ring_create() has failed. */
void rxe_ring_destroy(struct rxe_ring *ring)
{
	if (ring->mapping)
		rdma_user_mmap_entry_remove(&ring->mapping->entry);
	else
		vfree(ring->buf);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_ring_destroy);

/*
 * Copies @count slots, starting at index @first, to the empty ring @to. The slot sizes must match.
 */
void rxe_ring_copy(struct rxe_ring *to, const struct rxe_ring *from, u32 first, u32 count)
{
	u32 i;

	for (i = 0; i < count; i++)
		memcpy(rxe_ring_slot(to, i), rxe_ring_slot(from, first + i),
		       BIT(from->slot_shift));
	rxe_ring_set_producer(to, count);
}
EXPORT_SYMBOL_IF_KUNIT(rxe_ring_copy);

/* Maps a ring. The VMA references only the pages, so it may outlive the ring and the module. */
int rxe_ring_mmap(const struct rxe_id *owner, struct ib_ucontext *context,
		  struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(context, vma);
	struct rxe_ring_mapping *mapping;
	unsigned long offset;
	int err = 0;

	if (!entry)
		return rxe_refuse(owner, -EINVAL, "no shared ring of %lu pages at page %#lx",
				  vma_pages(vma), vma->vm_pgoff);

	mapping = container_of(entry, struct rxe_ring_mapping, entry);
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	for (offset = 0; offset < vma->vm_end - vma->vm_start && !err; offset += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + offset,
				     vmalloc_to_page(mapping->memory + offset));
	rdma_user_mmap_entry_put(entry);
	return err ? rxe_refuse(owner, err, "cannot map the ring's pages") : 0;
}

void rxe_ring_mmap_free(struct rdma_user_mmap_entry *entry)
{
	struct rxe_ring_mapping *mapping = container_of(entry, struct rxe_ring_mapping, entry);

	vfree(mapping->memory);
	kfree(mapping);
}
