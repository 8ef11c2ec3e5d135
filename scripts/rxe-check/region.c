// SPDX-License-Identifier: GPL-2.0-only
/* Tracks memory regions, and what happens to the memory that they cover. */
#include "requests.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

/* A part of a region that was unmapped. The device still uses the old pages there. */
struct hole {
	struct range range;
	struct call unmapped;
};

/* The regions that have pinned their pages, by address. */
static struct range *pinned;

static struct region *create(struct ibv_mr *handle, struct ibv_pd *pd)
{
	struct region *region = object_create(handle, MR, pd->context);

	if (!region)
		return NULL;
	region->pd = *pd;
	list_init(&region->pieces);
	key_add(region, handle->lkey, handle->rkey);
	return region;
}

static void describe(struct region *region, void *address, size_t length, uint64_t iova,
		     unsigned int access)
{
	region->address = (uintptr_t)address;
	region->length = length;
	region->iova = iova;
	region->access = access;
	region->foreign = access & IBV_ACCESS_ZERO_BASED;
	if (access & IBV_ACCESS_ON_DEMAND || !length)
		return;
	/* A GPU's memory can be registered, but not read. */
	region->opaque = !memory_is_readable(region->address, 1);
	range_insert(&pinned, &region->memory, region->address, region->address + length);
}

static struct ibv_mr *register_memory(struct ibv_pd *pd, void *address, size_t length,
				      uint64_t iova, unsigned int access, struct call call)
{
	bool on_stack = is_on_own_stack(address);
	struct region *region;
	struct ibv_mr *handle;

	if (object_refuses(pd, PD, call))
		return NULL;
	handle = REAL(ibv_reg_mr_iova2)(pd, address, length, iova, access);
	enter(call);
	region = create(handle, pd);
	if (region) {
		describe(region, address, length, iova, access);
		region->on_stack = on_stack;
	}
	leave();
	return handle;
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return register_memory(pd, addr, length, (uintptr_t)addr, access, THIS_CALL(__func__));
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				      int access)
{
	return register_memory(pd, addr, length, iova, access, THIS_CALL(__func__));
}

/* The ibv_reg_mr() macro calls this function if its access flags are not a constant. */
EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				       unsigned int access)
{
	return register_memory(pd, addr, length, iova, access, THIS_CALL("ibv_reg_mr"));
}

/* Record the keys of other kinds of region too, or they would be reported as invalid. */
static struct ibv_mr *foreign_created(struct ibv_mr *handle, struct ibv_pd *pd, struct call call)
{
	struct region *region;

	enter(call);
	region = create(handle, pd);
	if (region)
		region->foreign = true;
	leave();
	return handle;
}

struct ibv_mr *check_alloc_null_mr(struct ibv_pd *pd)
{
	return foreign_created(context_of(pd)->extended.alloc_null_mr(pd), pd,
			       THIS_CALL("ibv_alloc_null_mr"));
}

struct ibv_mr *check_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset, size_t length,
			       unsigned int access)
{
	return foreign_created(context_of(pd)->extended.reg_dm_mr(pd, dm, offset, length, access),
			       pd, THIS_CALL("ibv_reg_dm_mr"));
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access)
{
	return foreign_created(REAL(ibv_reg_dmabuf_mr)(pd, offset, length, iova, fd, access), pd,
			       THIS_CALL(__func__));
}

EXPORT struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t mr_handle)
{
	return foreign_created(REAL(ibv_import_mr)(pd, mr_handle), pd, THIS_CALL(__func__));
}

/* Headers before rdma-core 59 declare neither this verb nor its argument. */
struct ibv_mr_init_attr;

EXPORT struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attr)
{
	return foreign_created(REAL(ibv_reg_mr_ex)(pd, attr), pd, THIS_CALL(__func__));
}

EXPORT int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
			int access)
{
	struct call call = THIS_CALL(__func__);
	struct region *region, old;
	int err;

	if (object_refuses(mr, MR, call))
		return IBV_REREG_MR_ERR_INPUT;
	err = REAL(ibv_rereg_mr)(mr, flags, pd, addr, length, access);
	region = object_tracked(mr, MR);
	if (err || !region)
		return err;

	enter(call);
	region_destroying(&region->object);
	old = *region;
	create(mr, mr->pd);
	if (!(flags & IBV_REREG_MR_CHANGE_ACCESS))
		access = old.access;
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION)
		describe(region, addr, length, (uintptr_t)addr, access);
	else
		describe(region, (void *)old.address, old.length, old.iova, access);
	region->foreign |= old.foreign;
	region->on_stack = old.on_stack;
	leave();
	return 0;
}

void region_destroying(struct object *object)
{
	struct region *region = (struct region *)object;
	const struct queue *idle = NULL;

	for (struct list *node = region->pieces.next; node != &region->pieces; node = node->next) {
		struct request *request = OWNER(node, struct piece, in_region)->request;

		/* Querying a QP's state is expensive, so remember the last idle queue. */
		if (request->queue == idle || !request_is_needed(request)) {
			idle = request->queue;
			request->revoked = current;
			continue;
		}
		report_error("region_in_use", "posted", &request->posted,
			     "the ibv_mr with lkey %#x was deregistered before the completion of %s was polled",
			     (uint32_t)region->lkey.start, request_name(request));
		for (; node != &region->pieces; node = node->next)
			OWNER(node, struct piece, in_region)->request->blamed = true;
		break;
	}
}

void region_destroyed(struct object *object)
{
	struct region *region = (struct region *)object;

	while (!list_is_empty(&region->pieces)) {
		struct piece *piece = OWNER(region->pieces.next, struct piece, in_region);

		piece->region = NULL;
		list_remove(&piece->in_region);
	}
	while (region->holes) {
		struct range *hole = region->holes;

		range_remove(&region->holes, hole);
		heap_free(hole, sizeof(struct hole));
	}
	if (region->memory.end)
		range_remove(&pinned, &region->memory);
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	return object_destroy(mr, MR, REAL(ibv_dereg_mr), THIS_CALL(__func__));
}

bool regions_overlap(uintptr_t start, uintptr_t end)
{
	return range_next(pinned, start, end, NULL);
}

/*
 * Returns the call that has unmapped any of [@start, @end) since @region was registered, or NULL.
 */
const struct call *region_hole(const struct region *region, uintptr_t start, uintptr_t end)
{
	struct hole *hole = (struct hole *)range_next(region->holes, start, end, NULL);

	return hole ? &hole->unmapped : NULL;
}

static void add_hole(struct region *region, uintptr_t start, uintptr_t end)
{
	struct range *known = range_next(region->holes, start, end, NULL);
	struct hole *hole;

	if (known && known->start <= start && known->end >= end)
		return;
	hole = heap_alloc(sizeof(*hole));
	hole->unmapped = current;
	range_insert(&region->holes, &hole->range, start, end);
	report_note("unmapped_region", "registered", &region->object.created,
		    "%s has taken pages from under the ibv_mr with lkey %#x", current.function,
		    (uint32_t)region->lkey.start);
}

/* Records an unmapped range. Regions from @serial on were registered later, with the new pages. */
void regions_unmapped(uintptr_t start, uintptr_t end, uint64_t serial)
{
	for (struct range *range = NULL; (range = range_next(pinned, start, end, range));) {
		struct region *region = OWNER(range, struct region, memory);

		if (region->object.serial < serial)
			add_hole(region, MAX(start, range->start), MIN(end, range->end));
	}
}

/* A page that a region has pinned is resident for as long as it is mapped. */
static bool is_resident(uintptr_t page)
{
	unsigned char state = 0;

	syscall(SYS_mincore, page * getpagesize(), 1L, &state);
	return state & 1;
}

/* Returns the end of the resident part of a range. Allocators release the last pages first. */
static uintptr_t resident_end(uintptr_t start, uintptr_t end)
{
	uintptr_t low = start / getpagesize(), high = (end - 1) / getpagesize();

	if (is_resident(high))
		return end;
	while (low < high) {
		uintptr_t middle = low + (high - low) / 2;

		if (is_resident(middle))
			low = middle + 1;
		else
			high = middle;
	}
	return MAX(start, low * getpagesize());
}

/* Like regions_unmapped(), for a call that may or may not have dropped the pages. */
void regions_check_pages(uintptr_t start, uintptr_t end, uint64_t serial)
{
	for (struct range *range = NULL; (range = range_next(pinned, start, end, range));) {
		struct region *region = OWNER(range, struct region, memory);
		uintptr_t to = MIN(end, range->end), from;

		if (region->object.serial >= serial || region->opaque)
			continue;
		from = resident_end(MAX(start, range->start), to);
		if (from < to) {
			buffers_revoke(from, to, serial, true);
			add_hole(region, from, to);
		}
	}
}

void regions_protected(uintptr_t start, uintptr_t end)
{
	for (struct range *range = NULL; (range = range_next(pinned, start, end, range));)
		OWNER(range, struct region, memory)->opaque = true;
}

void regions_after_fork(void)
{
	pinned = NULL;
}
